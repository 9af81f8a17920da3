//! Taking a Node out of service: why, what the Node records of it, and how it stands.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::keys::DO_NOT_DISRUPT;
use super::name::{Name, Owner};

/// Why a Node is taken out. When Nodes compete for a budget, an earlier reason goes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DisruptionReason {
    /// Someone has run `node drain`.
    Manual,
    /// Its machine has failed.
    Healing,
    /// Its group is deleted, or a resize has named its machine.
    Delete,
    /// The cluster autoscaler has drained it, and named its machine.
    Autoscaler,
    /// Someone has asked for its machine to be replaced, or for its host to be drained.
    Replace,
    /// Its machine is older than `maxAge`.
    Expiry,
    /// Its machine is not as its group now declares.
    Drift,
    /// Its group is larger than its size.
    ScaleDown,
    /// An operation runs on it.
    Operation,
    /// It is to get a NoExecute taint.
    Taint,
}

impl DisruptionReason {
    /// Whether its machine is deleted afterwards.
    pub fn is_removal(self) -> bool {
        !matches!(self, Self::Manual | Self::Operation | Self::Taint)
    }

    /// Whether it starts only inside a maintenance window.
    pub fn needs_window(self) -> bool {
        !matches!(self, Self::Manual | Self::Healing | Self::Autoscaler)
    }

    /// Whether nothing calls for this very Node now, so that an opt-out keeps it from starting.
    pub fn is_voluntary(self) -> bool {
        matches!(self, Self::Drift | Self::ScaleDown | Self::Operation | Self::Taint)
    }

    /// Whether the group has, or makes, a machine to take the Node's place.
    pub fn has_surge(self) -> bool {
        matches!(self, Self::Replace | Self::Expiry | Self::Drift | Self::ScaleDown)
    }
}

impl fmt::Display for DisruptionReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// An annotation by which a Node asks others to leave it alone.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum NodeOptOut {
    /// Karpenter's.
    DoNotDisrupt,
    /// The cluster autoscaler's.
    ScaleDownDisabled,
}

impl NodeOptOut {
    /// Each of them.
    pub const ALL: [Self; 2] = [Self::DoNotDisrupt, Self::ScaleDownDisabled];

    /// The annotation's key.
    pub fn key(self) -> &'static str {
        match self {
            Self::DoNotDisrupt => DO_NOT_DISRUPT,
            Self::ScaleDownDisabled => "cluster-autoscaler.kubernetes.io/scale-down-disabled",
        }
    }

    /// Whether it keeps a Node from being chosen for this reason.
    pub fn forbids(self, reason: DisruptionReason) -> bool {
        match self {
            Self::DoNotDisrupt => reason.is_voluntary(),
            Self::ScaleDownDisabled => reason == DisruptionReason::ScaleDown,
        }
    }
}

/// The annotation `nodeherd.io/disruption`: this Node is out, and counts against its group's budget.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Disruption {
    /// Why.
    pub reason: DisruptionReason,
    /// The group, rule or operation for whose sake. A person's drain has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<Owner>,
    /// Tells one request of that owner from the next.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub goal: String,
    /// When it was taken out.
    pub since: Timestamp,
    /// When the newest pod was made that was there at the cordon. It is set only if some pod can come back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub newest_pod: Option<Timestamp>,
    /// Whether its drain is over. It is set only where the Node then stays out for long.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_drained: bool,
    /// The opt-outs that nodeherd has put on it meanwhile.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub added: BTreeSet<NodeOptOut>,
}

/// The annotation `nodeherd.io/drain`: someone wants this Node drained, and kept so.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct DrainRequest {
    /// Who.
    pub by: String,
    /// When they asked.
    pub at: Timestamp,
    /// Why, in their words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

impl fmt::Display for DrainRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} asked for it", self.by)?;
        self.reason.as_ref().map_or(Ok(()), |reason| write!(f, " ({reason})"))
    }
}

/// What keeps a Node from being taken out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Wait {
    /// Its group's next window, which opens then.
    Window(Timestamp),
    /// Its group's budget, which Nodes use that nodeherd is working on.
    Budget,
    /// Nodes that are out, and that nothing is bringing back.
    Outage,
    /// An opt-out on it, or on one of its pods.
    OptOut,
    /// A pause.
    Pause,
    /// Other work that has to end first.
    Turn,
}

/// How far a Node is on its way out and back.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DrainPhase {
    /// It is still in service.
    Waiting(Wait),
    /// It is cordoned, and its pods or volumes have yet to go.
    #[default]
    Evicting,
    /// They have gone.
    Drained,
    /// A step of an operation runs on it.
    Acting,
    /// It is being put back.
    Ending,
}

/// A Node that is out, or waits to be taken out.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct DrainStatus {
    /// Its groups and rules, and its operation.
    pub owners: Vec<Owner>,
    /// Why it is taken out.
    #[serde(default = "taint")]
    pub reason: DisruptionReason,
    /// How far that is.
    #[serde(default)]
    pub phase: DrainPhase,
    /// What it waits for, and what would free it.
    pub text: String,
    /// Whether that takes someone else's doing, as a refused eviction does.
    pub is_blocked: bool,
    /// Whether it has timed out, or cannot go on.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_failed: bool,
}

/// A status that names no reason is from a release that listed only the drains for taints.
fn taint() -> DisruptionReason {
    DisruptionReason::Taint
}

impl DrainStatus {
    /// What keeps it from starting, if it has yet to.
    pub fn wait(&self) -> Option<Wait> {
        if let DrainPhase::Waiting(wait) = self.phase { Some(wait) } else { None }
    }

    /// All that there is to say of it, but for the Node's name.
    pub fn summary(&self) -> String {
        match self.phase {
            DrainPhase::Evicting => format!("draining: {}", self.text),
            DrainPhase::Waiting(_) | DrainPhase::Drained | DrainPhase::Acting | DrainPhase::Ending => {
                self.text.clone()
            }
        }
    }

    /// The same, of the Node with this name.
    pub fn about(&self, node: &str) -> String {
        let doing = if self.phase == DrainPhase::Evicting { "draining " } else { "" };
        format!("{doing}{node}: {}", self.text)
    }
}

/// What the machine planner reads of the drains.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Drains {
    /// Each Node that is out, or waits to be.
    pub by_node: BTreeMap<String, DrainStatus>,
    /// The Nodes that a pod's opt-out has lately kept from starting.
    pub opted_out: BTreeSet<String>,
}

/// What the machine planner asks of the drains.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct MachineDemands {
    /// The size of each group that has one.
    pub sizes: BTreeMap<Name, usize>,
    /// By Node, the machines that are to go.
    pub leaving: BTreeMap<String, Removal>,
    /// The Nodes whose machines are replaced next.
    pub outdated: BTreeSet<String>,
    /// The Nodes whose machines do not run, whatever the Nodes still say.
    pub down: BTreeSet<String>,
    /// The groups for which nothing has been decided yet. Their cordons stay.
    pub undecided: BTreeSet<Name>,
}

/// A machine that is to go.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Removal {
    /// Its group.
    pub group: Name,
    /// Why it goes.
    pub reason: DisruptionReason,
    /// The same, for people.
    pub why: String,
    /// When that was decided, or last asked for again.
    pub since: Timestamp,
    /// Whether it is past its drain.
    pub is_over: bool,
}
