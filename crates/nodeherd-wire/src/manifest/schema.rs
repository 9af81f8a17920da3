//! The JSON Schema of a file, and what else is learnt from it.

use std::sync::LazyLock;

use heck::ToSnakeCase;
use nodeherd_core::model::hold::APPROVE;
use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, Transform};
use serde_json::{Map, Value, json};

use super::NodeOperationSpec;
use super::cluster::ClusterSpec;
use super::hosts::{HostGroupSpec, ProjectSpec};
use super::node_group::NodeGroupSpec;
use super::node_rule::NodeRuleSpec;
use super::text::ShortText;

/// The `apiVersion` of every object.
pub const API_VERSION: &str = "nodeherd.io/v1";
/// The `kind` of each object.
pub const KINDS: [&str; 6] = ["Cluster", "NodeGroup", "NodeRule", "NodeOperation", "HostGroup", "Project"];
/// What kustomize or an API server adds to `metadata`. It is read and ignored.
pub(crate) const IGNORED_METADATA: [&str; 12] = [
    "labels",
    "namespace",
    "uid",
    "resourceVersion",
    "generation",
    "generateName",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "finalizers",
    "ownerReferences",
    "managedFields",
];

/// The JSON Schema of one document of a file.
pub static SCHEMA: LazyLock<Value> = LazyLock::new(|| {
    let object = json!({"$ref": "#/definitions/object"});
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "nodeherd object",
        "description": "One document of a file for nodeherd. `nodeherd validate` checks what a schema cannot.",
        "if": {"type": "array"},
        "then": {"items": object},
        "else": {
            "if": {"type": "object", "required": ["kind"], "properties": {"kind": {"const": "List"}}},
            "then": {"required": ["items"], "properties": {"items": {"type": "array", "items": object}}},
            "else": object,
        },
        "definitions": definitions(),
    })
});

fn definitions() -> Map<String, Value> {
    let mut generator = SchemaSettings::draft07().into_generator();
    generator.subschema_for::<ClusterSpec>();
    generator.subschema_for::<NodeGroupSpec>();
    generator.subschema_for::<NodeRuleSpec>();
    generator.subschema_for::<NodeOperationSpec>();
    generator.subschema_for::<HostGroupSpec>();
    generator.subschema_for::<ProjectSpec>();
    let name = generator.subschema_for::<ShortText>();

    let mut definitions = generator.take_definitions(false);
    for definition in definitions.values_mut().flat_map(<&mut Schema>::try_from) {
        RecursiveTransform(simplify).transform(definition);
    }
    definitions.insert("object".into(), envelope(&name));
    definitions
}

/// A null counts as absent, so an optional field needs no choice between its type and null, nor a default.
fn simplify(schema: &mut Schema) {
    let Some(schema) = schema.as_object_mut() else { return };
    if let Some(choices) = schema.remove("anyOf") {
        schema.extend(choices[0].as_object().cloned().unwrap_or_default());
    }
    schema.retain(|keyword, value| keyword != "format" && !value.is_null());
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.replace('\n', " ");
    }
}

fn envelope(name: &Schema) -> Value {
    let ignored = json!({"description": "Ignored."});
    let mut metadata: Map<_, _> =
        IGNORED_METADATA.iter().map(|field| ((*field).into(), ignored.clone())).collect();
    let approve = json!({
        "description": "The codes, joined by commas, of the changes that `serve -f` may make although it would hold \
                        them. `nodeherd plan` prints them.",
        "type": ["string", "null"],
    });
    metadata.insert("name".into(), json!(name));
    metadata
        .insert("annotations".into(), json!({"type": ["object", "null"], "properties": {APPROVE: approve}}));
    metadata
        .insert("labels".into(), json!({"description": "Ignored. A Node's labels go in spec.nodeLabels."}));

    let spec_of = |kind: &str| {
        let required = if matches!(kind, "HostGroup" | "Project") { json!([]) } else { json!(["spec"]) };
        json!({
            "if": {"required": ["kind"], "properties": {"kind": {"const": kind}}},
            "then": {"required": required, "properties": {"spec": {"$ref": format!("#/definitions/{kind}")}}},
        })
    };
    json!({
        "type": ["object", "null"],
        "required": ["apiVersion", "kind", "metadata"],
        "additionalProperties": false,
        "properties": {
            "apiVersion": {"const": API_VERSION},
            "kind": {"enum": KINDS},
            "metadata": {"type": "object", "required": ["name"], "additionalProperties": false, "properties": metadata},
            "spec": {"type": ["object", "null"]},
            "status": ignored,
        },
        "allOf": KINDS.map(spec_of),
    })
}

/// The definition that a schema refers to, or else the schema itself.
pub(crate) fn resolved(schema: &'static Value) -> &'static Value {
    schema["$ref"].as_str().and_then(|path| SCHEMA.pointer(path.strip_prefix('#')?)).unwrap_or(schema)
}

/// The fields of a struct's schema, under their REST names.
pub(crate) fn fields_of(schema: &'static Value) -> impl Iterator<Item = (String, &'static Value)> {
    let fields = resolved(schema)["properties"].as_object().into_iter().flatten();
    fields.map(|(name, field)| (name.to_snake_case(), field))
}

/// Takes the fields that are at their defaults out of a value, however deep they are.
pub(crate) fn without_defaults(mut value: Value, schema: &'static Value) -> Value {
    let schema = resolved(schema);
    match &mut value {
        Value::Array(items) => {
            for item in items {
                *item = without_defaults(item.take(), &schema["items"]);
            }
        }
        Value::Object(fields) if schema["properties"].is_object() => fields.retain(|name, field| {
            let field_schema = &schema["properties"][name];
            // As in kubectl's output, a namespace is spelt out.
            let is_default = field.is_null() || (*field == field_schema["default"] && name != "namespace");
            *field = without_defaults(field.take(), field_schema);
            !is_default
        }),
        _ => {}
    }
    value
}
