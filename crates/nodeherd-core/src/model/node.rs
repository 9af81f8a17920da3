//! The part of a Kubernetes Node that the planner reads, and the write that it asks for.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::keys::Key;

pub use crate::model::node_labels::NodeLabels;

/// A taint as the API server holds it. Taints are written as one list, so foreign ones must go back
/// exactly as they came.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NodeTaint {
    /// The key.
    pub key: String,
    /// The value.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub value: String,
    /// The effect.
    pub effect: String,
    /// `timeAdded`, and whatever later versions of Kubernetes add.
    #[serde(flatten)]
    pub rest: BTreeMap<String, serde_json::Value>,
}

impl NodeTaint {
    /// Whether `key` is this taint's identity.
    pub fn is(&self, key: &Key) -> bool {
        matches!(key, Key::Taint(key, effect) if key.as_str() == self.key && effect.as_str() == self.effect)
    }
}

impl std::fmt::Display for NodeTaint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{}", self.key, self.value, self.effect)
    }
}

/// What a Node's `Ready` condition says.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Readiness {
    /// Its kubelet is well.
    Ready,
    /// Its kubelet says that it is not.
    NotReady,
    /// Its kubelet has not been heard from.
    #[default]
    Unknown,
}

/// An observed Node.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Node {
    /// Its name.
    pub name: String,
    /// Tells it from an earlier Node of the same name.
    pub uid: String,
    /// Guards a write against changes since this observation.
    pub resource_version: String,
    /// When it registered.
    pub created_at: Timestamp,
    /// Its labels.
    pub labels: NodeLabels,
    /// Its taints, in order.
    pub taints: Vec<NodeTaint>,
    /// The text of its `nodeherd.io/owned` annotation.
    pub owned: Option<String>,
    /// The bytes in the keys and values of all its other annotations.
    pub other_annotations_size: usize,
    /// Whether it has the `nodeherd.io/paused` annotation.
    pub paused: bool,
    /// Its `Ready` condition.
    pub readiness: Readiness,
    /// When that last changed.
    pub readiness_since: Timestamp,
    /// Whether it is cordoned, by anyone.
    pub unschedulable: bool,
    /// Whether it has the `nodeherd.io/cordoned` annotation.
    pub cordoned: bool,
}

/// One write to a Node.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Patch {
    /// Labels to set, or with `None` to remove.
    pub labels: BTreeMap<String, Option<String>>,
    /// The whole new list of taints, if it differs.
    pub taints: Option<Vec<NodeTaint>>,
    /// What the `nodeherd.io/owned` annotation is afterwards.
    pub owned: Option<String>,
}

impl Node {
    /// The value of a label or taint.
    pub fn value(&self, key: &Key) -> Option<&str> {
        match key {
            Key::Label(key) => self.labels.get(key.as_str()),
            Key::Taint(..) => {
                self.taints.iter().find(|taint| taint.is(key)).map(|taint| taint.value.as_str())
            }
        }
    }

    /// Whether it is labelled as part of the control plane.
    pub fn is_control_plane(&self) -> bool {
        self.labels.marks_control_plane()
    }

    /// The Node as it is once `patch` is written.
    #[must_use]
    pub fn patched(&self, patch: &Patch) -> Self {
        let mut node = self.clone();
        node.labels.edit(patch.labels.iter().map(|(key, value)| (key.as_str(), value.as_deref())));
        if let Some(taints) = &patch.taints {
            node.taints.clone_from(taints);
        }
        node.owned.clone_from(&patch.owned);
        node
    }
}

impl Patch {
    /// Has the patch set a label or taint of `node`, or with `None` remove it.
    pub fn set(&mut self, node: &Node, key: &Key, value: Option<&str>) {
        match key {
            Key::Label(name) => self.set_label(node, name.as_str(), value),
            Key::Taint(..) if node.value(key) == value => {}
            Key::Taint(name, effect) => {
                let taints = self.taints.get_or_insert_with(|| node.taints.clone());
                match (taints.iter_mut().find(|taint| taint.is(key)), value) {
                    (Some(taint), Some(value)) => value.clone_into(&mut taint.value),
                    (None, Some(value)) => taints.push(NodeTaint {
                        key: name.to_string(),
                        value: value.into(),
                        effect: effect.to_string(),
                        rest: BTreeMap::new(),
                    }),
                    (_, None) => taints.retain(|taint| !taint.is(key)),
                }
            }
        }
    }

    /// Has the patch set a label of `node`, or with `None` remove it.
    pub fn set_label(&mut self, node: &Node, key: &str, value: Option<&str>) {
        if node.labels.get(key) != value {
            self.labels.insert(key.into(), value.map(Into::into));
        }
    }

    /// Whether it would change anything on `node`.
    pub fn changes(&self, node: &Node) -> bool {
        !self.labels.is_empty() || self.taints.is_some() || self.owned != node.owned
    }
}
