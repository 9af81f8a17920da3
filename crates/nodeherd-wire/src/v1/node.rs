//! Nodes, as nodeherd sees them.

use nodeherd_core::machine::MachineReport;
use nodeherd_core::model::disruption::DrainStatus;
use nodeherd_core::model::node::Node;
use nodeherd_core::plan::{Change, NodePlan};
use nodeherd_core::status::NodeStatus;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Strings;
use super::common::texts;
use super::drain::DrainBody;
use super::words::{MachinePhase, NodeState};

/// A Node.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct NodeBody {
    /// Its name.
    pub name: String,
    /// Its group.
    pub nodegroup: String,
    /// Why: `control-plane`, `machine`, `name`, `join-label`, `selector`, `leaving`, `default` or `undeclared`.
    pub membership: String,
    /// The rules that it matches.
    pub rules: Vec<String>,
    /// How it stands.
    pub state: NodeState,
    /// What there is to know about it.
    pub notes: Vec<String>,
    /// All of its labels.
    pub labels: Strings,
    /// All of its taints, as `KEY[=VALUE]:EFFECT`.
    pub taints: Vec<String>,
    /// If a group made it: its machine's id in the cloud, or its instance's name.
    pub machine: Option<String>,
    /// Its machine's host or availability zone.
    pub host: Option<String>,
    /// A short hash of what its machine was made from.
    pub revision: Option<String>,
    /// Its machine's phase.
    pub phase: Option<MachinePhase>,
    /// Set while it is out of service, or blocked on its way there.
    #[serde(default)]
    pub drain: Option<DrainBody>,
}

impl NodeBody {
    /// Shows a Node with its plan, and why its last write failed if it did.
    pub fn new(node: &Node, plan: &NodePlan, failure: Option<&str>) -> Self {
        let state = NodeState::from(&NodeStatus::of(plan).unless_failed(failure).sync_state);
        let failure = failure.filter(|_| plan.patch.is_some()).map(String::from);
        let is_queued =
            state == NodeState::Pending && plan.changes.iter().any(Change::evicts) && !node.is_out();
        let queued = is_queued.then(|| {
            "a NoExecute taint is due; if pods are in the way, it waits its turn to be drained".into()
        });
        Self {
            name: node.name.clone(),
            nodegroup: plan.group.to_string(),
            membership: plan.membership.to_string(),
            rules: texts(&plan.rules),
            state,
            notes: failure.into_iter().chain(queued).chain(texts(&plan.notes)).collect(),
            labels: node.labels.clone().into(),
            taints: texts(&node.taints),
            ..Self::default()
        }
    }

    /// Adds how its drain stands, if it has one.
    #[must_use]
    pub fn draining(mut self, drain: Option<&DrainStatus>) -> Self {
        let is_news = |drain: &&DrainStatus| !self.notes.contains(&drain.text);
        self.notes.extend(drain.filter(is_news).map(DrainStatus::summary));
        Self { drain: drain.map(Into::into), ..self }
    }
}

/// The Nodes of a cluster.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct NodeList {
    /// The Nodes, by name.
    pub nodes: Vec<NodeBody>,
}

impl NodeList {
    /// Joins Nodes with their machines. A machine that has no Node gets an entry of its own.
    pub fn new(nodes: impl Iterator<Item = NodeBody>, machines: Vec<MachineReport>) -> Self {
        let mut all: std::collections::BTreeMap<_, _> = nodes.map(|node| (node.name.clone(), node)).collect();
        for MachineReport { name, group, id, host, revision, phase, note } in machines {
            let node = all.entry(name.to_string()).or_insert_with(|| NodeBody {
                name: name.to_string(),
                nodegroup: group.to_string(),
                membership: "machine".into(),
                state: NodeState::Absent,
                ..NodeBody::default()
            });
            node.machine = Some(id);
            node.host = host;
            node.revision = Some(revision);
            node.phase = Some(phase.into());
            node.notes.extend(note);
        }
        Self { nodes: all.into_values().collect() }
    }
}
