//! The part of a Kubernetes Node that the planner reads, and the write that it asks for.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::disruption::{Disruption, DisruptionReason, DrainRequest, NodeOptOut};
use super::keys::{DRAINING, GATE, Key};
use super::name::{Name, Owner};
use super::operation::Run;
use super::quantity::Resources;
use super::taint::Effect;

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
    /// Its annotations that are not nodeherd's own. A loop keeps only those that are declared or owned.
    pub annotations: BTreeMap<String, String>,
    /// The bytes in the keys and values of all its annotations but `nodeherd.io/owned`.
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
    /// What it has for pods.
    pub allocatable: Resources,
    /// Its `spec.providerID`. It is empty until someone sets it, and then never changes.
    pub provider_id: String,
    /// Changes with each start of its machine.
    pub boot_id: String,
    /// Its other conditions, less the kubelet's own while those are well.
    pub conditions: Vec<NodeCondition>,
    /// How many volumes are attached to it.
    pub attached_volumes: usize,
    /// How many of those its kubelet no longer uses.
    pub detaching_volumes: usize,
    /// The opt-out annotations that it has, and whether each says `true`.
    pub opt_outs: BTreeMap<NodeOptOut, bool>,
    /// Its `nodeherd.io/disruption` annotation.
    pub disruption: Option<Box<Disruption>>,
    /// Its `nodeherd.io/drain` annotation.
    pub drain_request: Option<Box<DrainRequest>>,
    /// Its `nodeherd.io/operations` annotation, by operation.
    pub runs: BTreeMap<Name, Run>,
}

/// One of a Node's conditions.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NodeCondition {
    /// Such as `KernelDeadlock`.
    pub kind: String,
    /// `True`, `False` or `Unknown`.
    pub status: String,
    /// When that last changed.
    pub since: Timestamp,
}

/// Whether this is one of the conditions that every Node has, with the status that says all is well.
pub fn is_healthy_standard_condition(kind: &str, status: &str) -> bool {
    status == "False"
        && matches!(kind, "MemoryPressure" | "DiskPressure" | "PIDPressure" | "NetworkUnavailable")
}

/// One write to a Node.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Patch {
    /// Labels to set, or with `None` to remove.
    pub labels: BTreeMap<String, Option<String>>,
    /// Annotations to set, or with `None` to remove.
    pub annotations: BTreeMap<String, Option<String>>,
    /// The whole new list of taints, if it differs.
    pub taints: Option<Vec<NodeTaint>>,
    /// What the `nodeherd.io/owned` annotation is afterwards.
    pub owned: Option<String>,
}

impl Node {
    /// The value of a label, taint or annotation.
    pub fn value(&self, key: &Key) -> Option<&str> {
        match key {
            Key::Label(key) => self.labels.get(key.as_str()),
            Key::Annotation(key) => self.annotations.get(key.as_str()).map(String::as_str),
            Key::Taint(..) => {
                self.taints.iter().find(|taint| taint.is(key)).map(|taint| taint.value.as_str())
            }
        }
    }

    /// Whether it is labelled as part of the control plane.
    pub fn is_control_plane(&self) -> bool {
        self.labels.marks_control_plane()
    }

    /// Whether it still has the gate taint.
    pub fn is_gated(&self) -> bool {
        self.taints.iter().any(|taint| taint.key == GATE)
    }

    /// Whether it is cordoned, or closed by the taint with which the cluster autoscaler drains a Node.
    pub fn is_closed(&self) -> bool {
        self.unschedulable || self.taints.iter().any(|taint| taint.key == "ToBeDeletedByClusterAutoscaler")
    }

    /// Whether a cloud's controller has yet to describe it. That also gives it its provider ID.
    pub fn awaits_cloud_controller(&self) -> bool {
        self.taints.iter().any(|taint| taint.key == "node.cloudprovider.kubernetes.io/uninitialized")
    }

    /// Whether nodeherd has taken it out. The cordon or the drain taint alone is what an earlier release left.
    pub fn is_out(&self) -> bool {
        self.disruption.is_some() || self.cordoned || self.drain_taint(Effect::NoSchedule).is_some()
    }

    /// Its `nodeherd.io/draining` taint of this effect.
    pub fn drain_taint(&self, effect: Effect) -> Option<&NodeTaint> {
        self.taints.iter().find(|taint| taint.key == DRAINING && taint.effect == effect.as_str())
    }

    /// Whether an operation has it out, and has not failed on it.
    pub fn is_in_operation(&self) -> bool {
        match self.disruption.as_ref().and_then(|disruption| disruption.owner.as_ref()) {
            Some(Owner::Operation(name)) => self.runs.get(name).is_some_and(|run| run.failure.is_none()),
            _ => false,
        }
    }

    /// The annotation that someone has set to keep it from being taken out for this reason.
    pub fn opt_out(&self, reason: DisruptionReason) -> Option<NodeOptOut> {
        let is_ours =
            |opt_out| self.disruption.as_ref().is_some_and(|disruption| disruption.added.contains(opt_out));
        let mut set = self.opt_outs.iter().filter(|(opt_out, is_true)| **is_true && !is_ours(*opt_out));
        set.find_map(|(opt_out, _)| opt_out.forbids(reason).then_some(*opt_out))
    }

    /// The Node as it is once `patch` is written.
    #[must_use]
    pub fn patched(&self, patch: &Patch) -> Self {
        let mut node = self.clone();
        node.labels.edit(patch.labels.iter().map(|(key, value)| (key.as_str(), value.as_deref())));
        if let Some(taints) = &patch.taints {
            node.taints.clone_from(taints);
        }
        node.other_annotations_size = patch.other_annotations_size(self);
        for (key, value) in &patch.annotations {
            node.annotations.remove(key);
            node.annotations.extend(value.clone().map(|value| (key.clone(), value)));
        }
        node.owned.clone_from(&patch.owned);
        node
    }
}

impl Patch {
    /// What [`Node::other_annotations_size`] is once it is written.
    pub(crate) fn other_annotations_size(&self, node: &Node) -> usize {
        self.annotations.iter().fold(node.other_annotations_size, |total, (key, value)| {
            let size = |value: Option<&String>| value.map_or(0, |value| key.len() + value.len());
            (total + size(value.as_ref())).saturating_sub(size(node.annotations.get(key)))
        })
    }

    /// Has the patch set a key of `node`, or with `None` remove it.
    pub fn set(&mut self, node: &Node, key: &Key, value: Option<&str>) {
        match key {
            Key::Label(name) => self.set_label(node, name.as_str(), value),
            Key::Taint(..) | Key::Annotation(_) if node.value(key) == value => {}
            Key::Annotation(name) => drop(self.annotations.insert(name.to_string(), value.map(Into::into))),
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
        !self.labels.is_empty()
            || !self.annotations.is_empty()
            || self.taints.is_some()
            || self.owned != node.owned
    }
}
