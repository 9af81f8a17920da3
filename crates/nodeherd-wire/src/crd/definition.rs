//! The CustomResourceDefinitions, made from the schema of files.
//!
//! They check types and names of fields, and no more. Patterns and limits are left to nodeherd, whose messages say
//! what to do. Nor do they have defaults, which a GitOps tool would see as drift.

use serde_json::{Map, Value, json};

use crate::manifest::{SCHEMA, resolved};

/// The fields that only an admin sets. The API server takes them, so that nodeherd can say why it does not.
const REFUSED: [&str; 2] = ["bootstrap", "driver"];

/// Those of `NodeGroup`, `NodeRule` and `NodeOperation`.
pub fn definitions() -> [Value; 3] {
    ["NodeGroup", "NodeRule", "NodeOperation"].map(definition)
}

fn definition(kind: &str) -> Value {
    let singular = kind.to_lowercase();
    let mut spec = structural(&SCHEMA["definitions"][kind]);
    for field in REFUSED {
        if let Some(schema) = spec["properties"].get_mut(field) {
            let description = "Refused, but for `driver: existing`. An admin sets it on the Cluster, in the server's files.";
            *schema = json!({"description": description, "x-kubernetes-preserve-unknown-fields": true});
        }
    }
    let schema = json!({"type": "object", "description": spec["description"], "properties": {"spec": spec, "status": status()}});
    let column = |name: &str, kind: &str, path: &str| json!({"name": name, "type": kind, "jsonPath": path});
    let columns = [
        column("Nodes", "integer", ".status.nodes"),
        column(if kind == "NodeOperation" { "Done" } else { "In-Step" }, "integer", ".status.inStep"),
        column("State", "string", ".status.state"),
        column("Age", "date", ".metadata.creationTimestamp"),
        json!({"name": "Message", "type": "string", "jsonPath": r#".status.conditions[?(@.type=="Ready")].message"#, "priority": 1}),
    ];
    let mut subresources = json!({"status": {}});
    if kind == "NodeGroup" {
        subresources["scale"] =
            json!({"specReplicasPath": ".spec.nodeCount", "statusReplicasPath": ".status.nodes"});
    }
    json!({ "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": format!("{singular}s.nodeherd.io"),
            // Deleting a CRD deletes all its objects, so no tool is to do that in passing.
            "annotations": {
                "helm.sh/resource-policy": "keep",
                "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
                "kustomize.toolkit.fluxcd.io/prune": "disabled",
            },
        },
        "spec": {
            "group": "nodeherd.io",
            "scope": "Cluster",
            "names": {"kind": kind, "singular": singular, "plural": format!("{singular}s"), "categories": ["nodeherd"]},
            "versions": [{
                "name": "v1",
                "served": true,
                "storage": true,
                "subresources": subresources,
                "additionalPrinterColumns": columns,
                "schema": {"openAPIV3Schema": schema},
            }],
        },
    })
}

/// A part of the files' schema in the form that Kubernetes takes: no references, and one type for each value.
fn structural(field: &'static Value) -> Value {
    let schema = resolved(field);
    let types: Vec<_> = match &schema["type"] {
        Value::Array(types) => types.iter().filter_map(Value::as_str).collect(),
        one => one.as_str().into_iter().collect(),
    };
    let has = |name| types.contains(&name);
    let mut result = if has("array") {
        json!({"type": "array", "items": structural(&schema["items"])})
    } else if has("object") && has("string") {
        json!({"x-kubernetes-preserve-unknown-fields": true})
    } else if let Some(fields) = schema["properties"].as_object() {
        let fields: Map<_, _> =
            fields.iter().map(|(name, field)| (name.clone(), structural(field))).collect();
        json!({"type": "object", "properties": fields})
    } else if schema["additionalProperties"].get("$ref").is_some() {
        json!({"type": "object", "additionalProperties": structural(&schema["additionalProperties"])})
    } else if has("object") {
        // `key:` with nothing after it is the empty value, and would otherwise be dropped in silence.
        json!({"type": "object", "additionalProperties": {"type": "string", "nullable": true}})
    } else if has("integer") && has("string") {
        json!({"x-kubernetes-int-or-string": true})
    } else if has("string") || types.is_empty() {
        // kubectl has made 1.1 of an unquoted 1.10 before it sends it, so text must come as text.
        json!({"type": "string"})
    } else {
        json!({"type": types[0]})
    };
    if let Some(description) = describe(field, schema) {
        result["description"] = description.into();
    }
    result
}

fn describe(field: &Value, schema: &Value) -> Option<String> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    let listed = |label: &str, keyword: &str| {
        Some(format!(
            "{label} {}.",
            schema[keyword].as_array()?.iter().map(text).collect::<Vec<_>>().join("; ")
        ))
    };
    let is_telling = |default: &&Value| default.is_string() || default.is_number();
    let sentences = [
        field.get("description").or(schema.get("description")).map(text),
        listed("One of:", "enum"),
        listed("For example:", "examples"),
        field.get("default").filter(is_telling).map(|default| format!("The default is {}.", text(default))),
    ];
    sentences.into_iter().flatten().reduce(|all, next| format!("{all} {next}"))
}

fn status() -> Value {
    let field = |kind: &str, description: &str| json!({"type": kind, "description": description});
    let condition = json!({
        "type": "object",
        "required": ["type", "status"],
        "properties": {
            "type": field("string", "Ready, Reconciling, Stalled or Held."),
            "status": field("string", "True or False."),
            "reason": field("string", "Why, in one word."),
            "message": field("string", "Why, for people."),
            "observedGeneration": field("integer", "The generation that it is about."),
            "lastTransitionTime": {"type": "string", "format": "date-time", "description": "When its status last changed."},
        },
    });
    let hold = json!({
        "type": "object",
        "properties": {
            "hazard": field("string", "The kind of harm, if that is why it is held."),
            "approval": field("string", "The code for the annotation nodeherd.io/approve."),
            "message": field("string", "What the change would do, or what is wrong with it."),
        },
    });
    json!({
        "type": "object",
        "description": "How it stands. Only the server writes this.",
        // kstatus takes an object with no status for one that is ready.
        "default": {"observedGeneration": -1},
        "properties": {
            "observedGeneration": field("integer", "The generation that the server has last judged."),
            "cluster": field("string", "What the server calls this cluster."),
            "state": field("string", "Ready, Reconciling, Paused, Held or Stalled."),
            "nodes": field("integer", "How many Nodes it has."),
            "inStep": field("integer", "How many of those carry the spec that is in force, or have finished the operation."),
            "conditions": {
                "type": "array",
                "description": "Ready is True only once the Nodes carry this generation.",
                "x-kubernetes-list-type": "map",
                "x-kubernetes-list-map-keys": ["type"],
                "items": condition,
            },
            "holds": {"type": "array", "description": "Why the spec is not in force.", "items": hold},
            "specInForce": {
                "type": "object",
                "description": "The spec that the Nodes follow, which is an earlier one while this is held or invalid.",
                "x-kubernetes-preserve-unknown-fields": true,
            },
        },
    })
}
