//! Reading what a client asks of an instance that exists.

use serde_json::{Map, Value, json};

use super::instance::check_name;
use crate::model::problem::{Kind, Problem};
use crate::model::text::quoted;

fn text<'a>(body: &'a Value, field: &str) -> Option<&'a str> {
    body[field].as_str().filter(|text| !text.is_empty())
}

fn malformed<T>(message: impl std::fmt::Display) -> Result<T, Problem> {
    Err(Problem::new(Kind::Malformed, message))
}

/// What `POST /1.0/instances/NAME` asks for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum InstancePost {
    /// This new name.
    Rename(String),
    /// Another host.
    Move,
}

impl InstancePost {
    /// Reads the request about the instance `name`. `target` is empty if it names none.
    pub fn read(name: &str, target: &str, body: &Value) -> Result<Self, Problem> {
        let is_set = |field: &&str| match &body[*field] {
            Value::Null => false,
            Value::Bool(is_on) => *is_on,
            Value::String(text) => !text.is_empty(),
            Value::Array(items) => !items.is_empty(),
            other => other.as_object().is_none_or(|fields| !fields.is_empty()),
        };
        let changes =
            ["pool", "project", "instance_only", "container_only", "Config", "Devices", "Profiles", "target"];
        if let Some(field) = changes.into_iter().find(is_set) {
            return malformed(format!(
                "a move changes only the host, and this one sets {field}; use `copy`, or change that after the move"
            ));
        }
        match (target.is_empty(), text(body, "name")) {
            (true, _) if is_set(&"migration") => {
                malformed("an instance moves only among these hosts; name one with --target")
            }
            (true, new) => {
                check_name(new.unwrap_or_default()).map(|()| Self::Rename(new.unwrap_or_default().into()))
            }
            (false, Some(new)) if new != name => {
                malformed("a move keeps the name; rename the instance before or after it")
            }
            (false, _) => Ok(Self::Move),
        }
    }
}

/// Refuses a snapshot's name with which a host would reach another instance, or another snapshot: it decodes a name
/// in a URL twice, and one in a body not at all.
pub fn check_snapshot_name(name: &str) -> Result<(), Problem> {
    if name.is_empty() || name.contains(['/', '%', '+']) {
        malformed(format!("{} is no name of a snapshot here; use one without /, % and +", quoted(name)))
    } else {
        Ok(())
    }
}

/// The whole of an instance's settings, once a `PATCH` is laid over them.
pub fn patched(instance: &Value, patch: &Value) -> Value {
    let given = |field: &str| Some(&patch[field]).filter(|value| !value.is_null());
    let fields = ["architecture", "description", "ephemeral", "profiles"];
    let mut whole: Value =
        fields.into_iter().map(|field| (field, given(field).unwrap_or(&instance[field]).clone())).collect();
    for field in ["config", "devices"] {
        let layers = [instance, patch].into_iter().filter_map(|layer| layer[field].as_object().cloned());
        let mut merged: Map<_, _> = layers.flatten().collect();
        merged.retain(|_, value| value != "");
        whole[field] = merged.into();
    }
    whole
}

/// What a request for a new instance copies.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CopySource {
    /// The project of the original, if the request names one.
    pub project: Option<String>,
    /// The original.
    pub instance: String,
    /// The snapshot of it to start from.
    pub snapshot: Option<String>,
    /// Whether its snapshots are copied too.
    pub with_snapshots: bool,
}

impl CopySource {
    /// Reads the request's `source`.
    pub fn read(source: &Value) -> Result<Self, Problem> {
        if source["refresh"] == true {
            return malformed("a copy cannot be refreshed here; delete it, and copy again");
        }
        let whole = text(source, "source").unwrap_or_default();
        let (instance, snapshot) =
            whole.split_once('/').map_or((whole, None), |(instance, snapshot)| (instance, Some(snapshot)));
        snapshot.map_or(Ok(()), check_snapshot_name)?;
        Ok(Self {
            project: text(source, "project").map(Into::into),
            instance: instance.into(),
            snapshot: snapshot.map(Into::into),
            with_snapshots: source["instance_only"] != true && source["container_only"] != true,
        })
    }

    /// The `source` for a host that has the original, or whose cluster has.
    pub fn on_same_host(&self, project: &str) -> Value {
        let name = [Some(self.instance.as_str()), self.snapshot.as_deref()]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join("/");
        json!({"type": "copy", "source": name, "project": project, "instance_only": !self.with_snapshots})
    }
}

/// The request for a copy, with all that it leaves to the `original`: an instance, or a snapshot of `instance`.
pub fn copy_request(instance: &Value, original: &Value, body: &Value) -> Value {
    let mut request = patched(original, body);
    if let Some(config) = request["config"].as_object_mut() {
        // The rest would give the copy the addresses and the identity of the original.
        config.retain(|key, _| !key.starts_with("volatile.") || key == "volatile.base_image");
    }
    request["name"] = body["name"].clone();
    request["type"] = instance["type"].clone();
    request["architecture"] = instance["architecture"].clone();
    request
}
