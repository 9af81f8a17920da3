//! The fields of a `NodeGroup` in requests and replies.
//!
//! REST spells a field as the store does. So a field that is added to the manifest can be posted, patched
//! and read back with no word here, unless it is to be an exception.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use nodeherd_core::input::Credential;
use nodeherd_core::model::label::parse_label;
use nodeherd_core::model::problem::Problem;
use nodeherd_core::model::spec::GroupSpec;
use nodeherd_core::validate::MAX_LABELS;
use serde_json::{Map, Value, json};
use utoipa::openapi::schema::{KnownFormat, ObjectBuilder, SchemaFormat, SchemaType, Type};
use utoipa::openapi::{Components, RefOr, Schema};

use crate::decode::{Fields, Report};
use crate::manifest::{self, NodeGroupSpec, SCHEMA, fields_of, resolved};

/// What no PATCH changes.
const IMMUTABLE: [&str; 7] =
    ["bootstrap", "docker_volume_size", "driver", "labels", "merge_labels", "node_count", "role"];
/// What a PATCH changes only in a group that makes machines.
const OF_MACHINES: [&str; 6] = ["flavor_id", "healing", "image_id", "machine_labels", "spread", "target"];
/// What [`super::NodeGroupBody`] spells out itself, with the cluster's defaults or without secrets.
const SPELT_OUT: [&str; 18] = [
    "bootstrap",
    "controller_labels",
    "driver",
    "flavor_id",
    "healing",
    "image_id",
    "labels",
    "machine_labels",
    "max_node_count",
    "merge_labels",
    "min_node_count",
    "node_count",
    "node_labels",
    "node_taints",
    "nodes",
    "role",
    "rollout",
    "selector",
];

/// Each field with its JSON Schema. In REST the cluster is part of the path.
static FIELDS: LazyLock<BTreeMap<String, &Value>> = LazyLock::new(|| {
    fields_of(&SCHEMA["definitions"]["NodeGroup"]).filter(|(name, _)| name != "cluster").collect()
});

fn plain() -> impl Iterator<Item = (&'static String, &'static &'static Value)> {
    FIELDS.iter().filter(|(name, _)| !SPELT_OUT.contains(&name.as_str()))
}

/// The fields that a reply shows just as they are stored.
pub(super) fn plain_fields(spec: &GroupSpec) -> Map<String, Value> {
    let mut stored = json!(spec);
    // The store leaves the default out.
    stored["spread"] = json!(spec.spread);
    plain().map(|(name, _)| (name.clone(), stored[name].take())).collect()
}

/// Adds those fields to the OpenAPI schemas of a group and of a request for one.
pub fn describe_plain_fields(components: &mut Components) {
    for name in ["NodeGroupBody", "NodeGroupPost"] {
        let mut schema = components.schemas.get_mut(name);
        if let Some(RefOr::T(Schema::AllOf(parts))) = schema {
            schema = parts.items.last_mut();
        }
        if let Some(RefOr::T(Schema::Object(object))) = schema {
            object.properties.extend(plain().map(|(name, field)| (name.clone(), openapi_schema(field))));
        }
    }
}

fn openapi_schema(field: &'static Value) -> RefOr<Schema> {
    let definition = resolved(field);
    let kind = match definition["type"].as_str().or(definition["type"][0].as_str()) {
        Some("integer") => Type::Integer,
        Some("boolean") => Type::Boolean,
        Some("object") => Type::Object,
        Some("array") => Type::Array,
        _ => Type::String,
    };
    let is_integer = kind == Type::Integer;
    let builder = ObjectBuilder::new()
        .description(field["description"].as_str())
        .format(is_integer.then_some(SchemaFormat::KnownFormat(KnownFormat::Int32)))
        .minimum(definition["minimum"].as_u64().filter(|_| is_integer))
        .schema_type(SchemaType::from_iter([kind, Type::Null]));
    builder.into()
}

/// The fields that a PATCH can change.
pub(super) fn mutable(makes_machines: bool) -> impl Iterator<Item = &'static str> {
    let names = FIELDS.keys().map(String::as_str);
    names.filter(move |name| !IMMUTABLE.contains(name) && (makes_machines || !OF_MACHINES.contains(name)))
}

/// One field of a stored spec, as a PATCH sees it. In a record every key is there, so that `replace` finds it.
pub(super) fn for_patch(stored: &Value, name: &str) -> Value {
    let mut value = stored[name].clone();
    if let Value::Object(entries) = &mut value {
        for (key, _) in FIELDS.get(name).into_iter().flat_map(|field| fields_of(field)) {
            entries.entry(key).or_insert(Value::Null);
        }
        if name == "node_labels" {
            entries.extend(stored["malformed_labels"].as_object().cloned().unwrap_or_default());
        }
    }
    value
}

/// Reads a group from a body. `read_own` first takes the fields that are no part of a spec.
///
/// Magnum stores a malformed label, and fails the group. So does this, unless it is `strict`.
pub(super) fn read<T>(
    mut body: Value,
    strict: bool,
    read_own: impl FnOnce(&mut Fields<'_>) -> Option<T>,
) -> Result<(T, GroupSpec, Vec<Credential>), Vec<Problem>> {
    let mut malformed_labels = BTreeMap::new();
    let labels = body.get_mut("node_labels").and_then(Value::as_object_mut);
    if let Some(labels) = labels.filter(|labels| !strict && labels.len() <= MAX_LABELS) {
        labels.retain(|key, value| {
            let malformed = value.as_str().filter(|value| parse_label(key, value).is_err());
            malformed_labels.extend(malformed.map(|value| (key.clone(), value.to_owned())));
            malformed.is_none()
        });
    }
    Report::body(&body, |fields| {
        let own = read_own(fields);
        let spec = manifest::read::<NodeGroupSpec>(fields, &["cluster"])?.finish(fields.place());
        Some((own?, GroupSpec { malformed_labels, ..spec }, fields.take_credentials()))
    })
}
