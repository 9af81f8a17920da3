//! The ledger: what is stored about the machines that groups make.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::disruption::DisruptionReason;
use super::name::Name;
use crate::model::spread::Topology;

/// The machines of a cluster, by name.
pub type Ledger = BTreeMap<Name, Arc<Machine>>;

/// Where a group's machines are looked for.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProviderScope {
    /// In this project, on every host.
    Lxd(String),
    /// In the cloud of this name.
    Openstack(String),
}

/// The part of a scope whose word on a machine is final.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HostOrRegion {
    /// One host.
    Host(HostId),
    /// A cloud's project and region. Credentials for another would make every server seem gone.
    Cloud(String),
}

impl HostOrRegion {
    /// The host, if it is one.
    pub fn host(&self) -> Option<HostId> {
        match self {
            Self::Host(id) => Some(*id),
            Self::Cloud(_) => None,
        }
    }
}

/// Whether a machine exists.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// Its driver has been asked for it, or is about to be. It is never asked twice.
    Requested,
    /// It has been seen.
    Present,
    /// Its driver said at this time that it does not exist.
    Gone(Timestamp),
}

/// What a user has asked for one machine.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// Replace it within the group's budget, however unhealthy the group is.
    Replace,
    /// Take it out now.
    Remove,
}

/// A machine's way out.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Leaving {
    /// Why it goes.
    pub reason: String,
    /// The kind of that reason.
    #[serde(default = "unknown_cause")]
    pub cause: DisruptionReason,
    /// When that was decided, or last asked for again.
    pub since: Timestamp,

    /// Whether it may be deleted. Until then it can still be kept.
    pub is_drained: bool,
}

/// An earlier release stored no cause, and had begun the drain by then.
fn unknown_cause() -> DisruptionReason {
    DisruptionReason::Delete
}

/// A VM or container that a group made.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Machine {
    /// Its name, which is also its Node's.
    pub name: Name,
    /// Its group, or the mark of one that is not declared here.
    pub group: Name,
    /// Where it is looked for.
    #[serde(rename = "site")]
    pub scope: ProviderScope,
    /// Who has it.
    #[serde(rename = "realm")]
    pub location: HostOrRegion,
    /// Its availability zone.
    pub zone: Option<String>,
    /// Its id, where its driver gives one.
    pub id: Option<String>,
    /// The hashes of what it was made from. See [`Template::revision`].
    pub revision: String,
    /// The `spec.providerID` of its Node, once that has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub provider_id: Option<String>,
    /// Where it runs, once that is known. Until then the labels of its Node are left as they are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topology: Option<Topology>,
    /// When it was asked for.
    pub created_at: Timestamp,
    /// Whether it exists.
    pub stage: Stage,
    /// Whether its Node has ever been Ready.
    pub has_joined: bool,
    /// Whether its bootstrap token may still exist.
    pub has_token: bool,
    /// Since when its Node, which had joined, is missing.
    pub node_missing_since: Option<Timestamp>,
    /// What a user has asked for it.
    pub order: Option<Order>,
    /// Set once it is on its way out.
    pub leaving: Option<Leaving>,
}

impl Machine {
    /// Whether its driver has said that it does not exist.
    pub fn is_gone(&self) -> bool {
        matches!(self.stage, Stage::Gone(_))
    }

    /// The provider ID for a Node that has none. In a cloud it is the one that the cloud's controller would set.
    pub fn own_provider_id(&self) -> Option<String> {
        match self.scope {
            ProviderScope::Lxd(_) => Some(format!("nodeherd:///{}", self.name)),
            ProviderScope::Openstack(_) => self.id.as_ref().map(|id| format!("openstack:///{id}")),
        }
    }

    /// Whether it is on record only so that an old listing cannot bring it back.
    pub fn is_tombstone(&self) -> bool {
        self.is_gone() && self.leaving.is_some() && !self.has_token
    }
}

/// The pause after machines that did not come up.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LaunchBackoff {
    /// How many tries in a row have failed.
    pub failures: u32,
    /// When the next may start.
    pub until: Timestamp,
    /// What went wrong last.
    pub reason: String,
    /// Whether that was a full host or a spent quota.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_out_of_room: bool,
    /// Where. The next try goes to another host, if there is one.
    #[serde(rename = "realm")]
    pub location: HostOrRegion,
}

/// A size that was set apart from the group's spec.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scale {
    /// How many machines the group keeps.
    pub size: u32,
    /// Who set it, as the audit log calls them. Nobody did if it is the size that the group was found with.
    pub by: Option<String>,
    /// When. It is later for each change, whatever the clocks say.
    pub at: Timestamp,
}

/// Amounts by resource, each as Kubernetes writes a quantity.
pub type Quantities = BTreeMap<String, String>;

/// What a group's Nodes have that nobody declares.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeShape {
    /// The flavor or profile that it holds for.
    pub flavor: Option<String>,
    /// What they have for pods.
    pub capacity: Quantities,
    /// The labels by which their kubelet and their cloud describe them.
    pub labels: BTreeMap<String, String>,
}

/// What is on record about a group's machines as a whole.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pool {
    /// The size that was found, for a group that has never been given one.
    pub size: Option<u32>,
    /// Set while its new machines fail.
    pub backoff: Option<LaunchBackoff>,
    /// The size that a resize or the autoscaler has given it. It goes before the spec's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scale: Option<Scale>,
    /// For an autoscaled group: what its Nodes are like.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shape: Option<NodeShape>,
    /// For an autoscaled group: why no machine can be asked for just now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub obstacle: Option<String>,
}

/// The id of an enrolled host.
pub type HostId = i64;
