//! A rule's `perNode`.

use std::borrow::Cow;
use std::collections::BTreeMap;

use nodeherd_core::capi::names::is_subdomain;
use nodeherd_core::model::name::NodePattern;
use nodeherd_core::model::spec::NodeKeys;
use nodeherd_core::validate::MAX_NAMES;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{Deserializer, Error};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::json;

use super::collections::{Entry, Map};
use super::labels::{Annotations, Labels, Taints};
use super::mirror::{Mirror, mirror};

/// What a rule gives to one Node alone.
#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename = "nodeKeys", rename_all = "camelCase", default, deny_unknown_fields)]
#[expect(clippy::struct_field_names, reason = "they are the fields of a rule")]
struct NodeKeysSpec {
    /// Its labels.
    node_labels: Labels,
    /// Its annotations.
    node_annotations: Annotations,
    /// Its taints.
    node_taints: Taints,
}

mirror!(default NodeKeysSpec => NodeKeys, both: [node_labels, node_annotations, node_taints]);

struct NodeEntry;

impl Entry for NodeEntry {
    type Key = String;
    type Value = NodeKeys;

    const NAME: &'static str = "perNode";
    const LIMIT: usize = MAX_NAMES;

    fn read<'de, D: Deserializer<'de>>(key: &str, value: D) -> Result<(String, NodeKeys), D::Error> {
        let name = key.parse::<NodePattern>().map_err(D::Error::custom)?.exact();
        let name =
            name.ok_or_else(|| D::Error::custom("an entry is for one Node; put a wildcard in `nodes`"))?;
        if !is_subdomain(&name) {
            return Err(D::Error::custom(
                "no Node has such a name; use letters and digits, with '-' or '.' between them",
            ));
        }
        Ok((name, NodeKeysSpec::deserialize(value)?.into_stored()))
    }

    fn schemas() -> [Schema; 2] {
        [json_schema!({"pattern": "^[a-z0-9.-]{1,253}$"}), true.into()]
    }
}

pub(super) struct PerNode(BTreeMap<String, NodeKeys>);

impl<'de> Deserialize<'de> for PerNode {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Map::<NodeEntry>::deserialize(deserializer).map(|entries| Self(entries.0))
    }
}

impl Serialize for PerNode {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(node, entry)| {
            let mut written = json!(NodeKeysSpec::from_stored(entry));
            if let Some(fields) = written.as_object_mut() {
                fields.retain(|_, value| *value != json!({}) && *value != json!([]));
            }
            (node, written)
        }))
    }
}

impl JsonSchema for PerNode {
    fn schema_name() -> Cow<'static, str> {
        NodeEntry::NAME.into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let [name, _] = NodeEntry::schemas();
        let entry = generator.subschema_for::<NodeKeysSpec>();
        json_schema!({"type": ["object", "null"], "maxProperties": NodeEntry::LIMIT, "propertyNames": name, "additionalProperties": entry})
    }
}

impl Mirror for PerNode {
    type Stored = BTreeMap<String, NodeKeys>;

    fn into_stored(self) -> Self::Stored {
        self.0
    }

    fn from_stored(stored: &Self::Stored) -> Self {
        Self(stored.clone())
    }
}
