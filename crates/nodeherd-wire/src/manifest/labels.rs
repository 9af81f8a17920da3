//! Labels, taints, and the other mappings of text.

use std::borrow::Cow;
use std::fmt;

use nodeherd_core::capi::names::is_dns_label;
use nodeherd_core::model::label::{LabelKey, LabelValue, parse_label};
use nodeherd_core::model::taint;
use nodeherd_core::model::text::quoted;
use nodeherd_core::validate::{MAX_LABELS, MAX_TAINTS};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::MapAccessDeserializer;
use serde::de::{Deserializer, Error, MapAccess, Visitor};
use serde::{Deserialize, Serialize, Serializer};

use super::collections::{Entry, List, MAX_ITEMS, Map};
use super::mirror::Mirror;
use super::text::{ANY_SCALAR, AnyScalar, Wrong, expect};

const MAX_SETTING: usize = 4096;

pub(super) type Labels = Map<Label>;
pub(super) type Annotations = Map<Annotation>;
pub(super) type Settings = Map<Setting>;
pub(super) type Capacity = Map<Quantity>;
pub(super) type KubeletArgs = Map<KubeletArg>;
pub(super) type Taints = List<Taint, MAX_TAINTS>;

pub(super) fn key_schema() -> Schema {
    let pattern = "^([a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?$";
    json_schema!({"type": ANY_SCALAR, "pattern": pattern})
}

pub(super) fn value_schema() -> Schema {
    json_schema!({
        "description": "It is kept as typed, so 1.10 and no need no quotes.",
        "type": ["string", "number", "boolean", "null"],
        "pattern": "^([A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?)?$",
    })
}

/// Reads the value of a key. In a file, `key:` with nothing after it is the empty value, as role labels have.
struct ValueText<'k> {
    key: &'k str,
    /// A request's number has lost its spelling: `1.10` has become `1.1`. That is no label.
    takes_numbers: bool,
}

impl ValueText<'_> {
    fn typed<E: Error>(self, text: Result<String, E>) -> Result<String, E> {
        if self.takes_numbers {
            text
        } else {
            Err(E::invalid_type(serde::de::Unexpected::Other("no text"), &self))
        }
    }
}

impl Visitor<'_> for ValueText<'_> {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a value in quotes for {}, or \"\" for an empty one", quoted(self.key))
    }

    fn visit_str<E>(self, text: &str) -> Result<String, E> {
        Ok(text.into())
    }

    fn visit_unit<E>(self) -> Result<String, E> {
        Ok(String::new())
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<String, E> {
        self.typed(AnyScalar("").visit_bool(value))
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<String, E> {
        self.typed(AnyScalar("").visit_i64(number))
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<String, E> {
        self.typed(AnyScalar("").visit_u64(number))
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<String, E> {
        self.typed(AnyScalar("").visit_f64(number))
    }
}

pub(crate) struct Label;

impl Entry for Label {
    type Key = LabelKey;
    type Value = LabelValue;

    const NAME: &'static str = "labels";
    const LIMIT: usize = MAX_LABELS;

    fn read<'de, D: Deserializer<'de>>(key: &str, value: D) -> Result<(LabelKey, LabelValue), D::Error> {
        let value = value.deserialize_any(ValueText { key, takes_numbers: false })?;
        parse_label(key, &value).map_err(D::Error::custom)
    }

    fn schemas() -> [Schema; 2] {
        [key_schema(), value_schema()]
    }
}

pub(crate) struct Annotation;

impl Entry for Annotation {
    type Key = LabelKey;
    type Value = String;

    const NAME: &'static str = "annotations";
    const LIMIT: usize = MAX_LABELS;

    fn read<'de, D: Deserializer<'de>>(key: &str, value: D) -> Result<(LabelKey, String), D::Error> {
        let value = value.deserialize_any(ValueText { key, takes_numbers: false })?;
        Ok((key.parse().map_err(|error| D::Error::custom(format!("annotation {error}")))?, value))
    }

    fn schemas() -> [Schema; 2] {
        [
            key_schema(),
            json_schema!({"description": "Any text. Put a JSON document in quotes.", "type": ["string", "number", "boolean", "null"]}),
        ]
    }
}

/// One of Magnum's `labels`, or of a project's settings.
pub(crate) struct Setting;

impl Entry for Setting {
    type Key = String;
    type Value = String;

    const NAME: &'static str = "settings";
    const LIMIT: usize = MAX_LABELS;

    fn read<'de, D: Deserializer<'de>>(key: &str, value: D) -> Result<(String, String), D::Error> {
        let value = value.deserialize_any(ValueText { key, takes_numbers: true })?;
        if key.len() + value.len() > MAX_SETTING {
            return Err(
                Wrong::Expected(format!("a key and value of at most {MAX_SETTING} bytes")).into_error()
            );
        }
        Ok((key.into(), value))
    }

    fn schemas() -> [Schema; 2] {
        [true.into(), json_schema!({"type": ["string", "number", "boolean", "null"]})]
    }
}

pub(crate) struct Quantity;

impl Entry for Quantity {
    type Key = String;
    type Value = String;

    const NAME: &'static str = "quantities";
    const LIMIT: usize = 32;

    fn read<'de, D: Deserializer<'de>>(key: &str, value: D) -> Result<(String, String), D::Error> {
        let value = value.deserialize_any(ValueText { key, takes_numbers: true })?;
        key.parse::<LabelKey>().map_err(|invalid| Wrong::Invalid(invalid).into_error())?;
        if value.len() > 32 || nodeherd_core::model::quantity::thousandths(&value).is_none() {
            return Err(Wrong::Expected("a quantity, such as 8, 500m or 32Gi".into()).into_error());
        }
        Ok((key.into(), value))
    }

    fn schemas() -> [Schema; 2] {
        [key_schema(), json_schema!({"type": ["string", "number"]})]
    }
}

pub(crate) struct KubeletArg;

impl Entry for KubeletArg {
    type Key = String;
    type Value = String;

    const NAME: &'static str = "kubeletArgs";
    const LIMIT: usize = MAX_ITEMS;

    fn read<'de, D: Deserializer<'de>>(flag: &str, value: D) -> Result<(String, String), D::Error> {
        if matches!(flag, "node-labels" | "register-with-taints") {
            return Err(D::Error::custom(
                "nodeherd sets it, from the group's `node_labels` and `node_taints`",
            ));
        }
        if !is_dns_label(flag) {
            let fault = "name a flag of the kubelet without its leading dashes, such as cloud-provider";
            return Err(D::Error::custom(fault));
        }
        let value = String::deserialize(value)?;
        let value = expect(&value, (1..=1024).contains(&value.len()), "1 to 1024 bytes")
            .map_err(Wrong::into_error)?;
        Ok((flag.into(), value))
    }

    fn schemas() -> [Schema; 2] {
        [true.into(), json_schema!({"type": ANY_SCALAR})]
    }
}

/// `KEY[=VALUE]:EFFECT`, or `{key, value, effect}`.
pub(crate) struct Taint(taint::Taint);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TaintFields {
    key: String,
    value: Option<String>,
    effect: String,
}

struct TaintVisitor;

impl<'de> Visitor<'de> for TaintVisitor {
    type Value = taint::Taint;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("KEY[=VALUE]:EFFECT or {key, value, effect}")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<taint::Taint, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<taint::Taint, A::Error> {
        let TaintFields { key, value, effect } = TaintFields::deserialize(MapAccessDeserializer::new(map))?;
        taint::Taint::from_parts(&key, value.as_deref(), &effect).map_err(A::Error::custom)
    }
}

impl<'de> Deserialize<'de> for Taint {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TaintVisitor).map(Self)
    }
}

impl Serialize for Taint {
    /// The short spelling reads back with an empty value, so a taint that has none keeps the long one.
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.0.value.is_some() { serializer.collect_str(&self.0) } else { self.0.serialize(serializer) }
    }
}

impl JsonSchema for Taint {
    fn schema_name() -> Cow<'static, str> {
        "taint".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "KEY[=VALUE]:EFFECT, or these fields. NoExecute evicts running pods.",
            "type": ["string", "object"],
            "pattern": "^[A-Za-z0-9_./-]+(=[A-Za-z0-9_.-]*)?:(NoSchedule|PreferNoSchedule|NoExecute)$",
            "required": ["key", "effect"],
            "additionalProperties": false,
            "properties": {
                "key": key_schema(),
                "value": value_schema(),
                "effect": {"enum": ["NoSchedule", "PreferNoSchedule", "NoExecute"]},
            },
        })
    }
}

impl Mirror for Taint {
    type Stored = taint::Taint;

    fn into_stored(self) -> taint::Taint {
        self.0
    }

    fn from_stored(stored: &taint::Taint) -> Self {
        Self(stored.clone())
    }
}
