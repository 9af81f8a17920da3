//! JSON Patch on a node group.

use nodeherd_core::problem::{Kind, Problem};
use nodeherd_core::spec::GroupSpec;
use nodeherd_core::text::quoted;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::common::{strings, texts};
use super::nodegroup::node_labels;
use super::{HealingBody, MachineLabelBody, RolloutBody, TaintBody};
use crate::decode::{self, Report};
use crate::literal;

/// The most operations in one patch.
pub const MAX_OPERATIONS: usize = 1000;

/// One operation of a JSON Patch.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Operation {
    /// `add`, `replace`, `remove` or `test`.
    #[schema(pattern = "^(add|replace|remove|test)$")]
    pub op: String,
    /// A field, such as `/node_labels`, or one entry of it, such as `/node_labels/a.io~1b`.
    #[schema(example = "/node_labels")]
    pub path: String,
    /// Native JSON. For a whole map or list, also a string that holds JSON or a Python literal.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    pub value: Option<Value>,
}

/// Tells a null value from none.
fn present<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

/// The fields that a patch can change.
fn document(spec: &GroupSpec, makes_machines: bool) -> Value {
    let mut fields = json!({
        "node_labels": node_labels(spec),
        "node_taints": spec.node_taints.iter().map(TaintBody::from).collect::<Vec<_>>(),
        "controller_labels": strings(&spec.controller_labels),
        "selector": spec.selector,
        "nodes": texts(&spec.nodes),
        "priority": spec.priority,
        "leave_after": spec.leave_after,
        "min_node_count": spec.min_node_count,
        "max_node_count": spec.max_node_count,
        "rollout": RolloutBody::from(&spec.rollout),
    });
    if makes_machines {
        (fields["flavor_id"], fields["image_id"]) = (json!(spec.flavor_id), json!(spec.image_id));
        fields["target"] = json!(spec.target);
        fields["machine_labels"] =
            json!(spec.machine_labels.iter().map(MachineLabelBody::from).collect::<Vec<_>>());
        fields["healing"] = json!(HealingBody::from(&spec.healing));
    }
    fields
}

/// The spec after a patch. Either all of it applies or none.
pub fn patched(
    (spec, makes_machines): (&GroupSpec, bool),
    operations: &[Operation],
    strict: bool,
) -> Result<GroupSpec, Vec<Problem>> {
    if operations.len() > MAX_OPERATIONS {
        return Err(vec![Problem::new(
            Kind::Malformed,
            format!("a patch has at most {MAX_OPERATIONS} operations"),
        )]);
    }
    let (mut current, blank) =
        (document(spec, makes_machines), document(&GroupSpec::default(), makes_machines));
    for operation in operations {
        operate(&mut current, &blank, operation).map_err(|(kind, fault)| {
            vec![Problem::new(
                kind,
                format!("cannot {} {}: {fault}", quoted(&operation.op), quoted(&operation.path)),
            )]
        })?;
    }
    let mut new = Report::body(&current, strict, |fields| {
        let new = decode::mutable_group_fields(fields, spec.clone());
        Some(if makes_machines { decode::mutable_machine_fields(fields, new) } else { new })
    })?;
    // A selector or target that came as a Magnum label would otherwise go on showing there.
    for (key, has_changed) in
        [("selector", new.selector != spec.selector), ("target", new.target != spec.target)]
    {
        if let Some(labels) = new.labels.as_mut().filter(|_| has_changed) {
            labels.remove(key);
        }
    }
    Ok(new)
}

fn operate(document: &mut Value, blank: &Value, operation: &Operation) -> Result<(), (Kind, String)> {
    let malformed = |fault: String| (Kind::Malformed, fault);
    let Operation { op, path, value } = operation;
    let field = path.strip_prefix('/').and_then(|path| path.split('/').next()).unwrap_or_default();
    let Some(default) = blank.get(field) else {
        let mutable: Vec<_> =
            blank.as_object().into_iter().flatten().map(|(field, _)| format!("/{field}")).collect();
        return Err(malformed(format!("only {} can be changed", mutable.join(", "))));
    };
    let is_whole = path.len() == field.len() + 1;
    let value = match (op.as_str(), value) {
        ("remove", _) => Value::Null,
        ("add" | "replace" | "test", Some(Value::String(text)))
            if is_whole && (default.is_object() || default.is_array()) =>
        {
            literal::parse(text).map_err(|error| malformed(error.0))?
        }
        ("add" | "replace" | "test", Some(value)) => value.clone(),
        ("add" | "replace" | "test", None) => return Err(malformed("it needs a value".into())),
        _ => return Err(malformed("use add, replace, remove or test".into())),
    };
    if op == "test" {
        let holds = document.pointer(path) == Some(&value);
        return if holds { Ok(()) } else { Err((Kind::Invalid, "it has another value".into())) };
    }
    if is_whole {
        // A field is never absent, so `add` and `replace` both work after `remove`.
        document[field] = if value.is_null() { default.clone() } else { value };
        return Ok(());
    }
    let step = serde_json::from_value(json!({"op": op, "path": path, "value": value}));
    let step: json_patch::PatchOperation =
        step.map_err(|_| malformed("write ~ as ~0 and / as ~1 in a key".into()))?;
    json_patch::patch_unsafe(document, &[step])
        .map_err(|_| malformed("there is no such entry; a / inside a key is written ~1".into()))?;
    // Each step can nest a value inside the one before.
    if crate::tree::is_shallow(&document[field]) {
        Ok(())
    } else {
        Err(malformed("it nests too deeply".into()))
    }
}
