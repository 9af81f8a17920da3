//! Everything stored about one cluster. The `edit` module changes it, and the store saves what differs.

mod machines;
mod released;

pub use self::released::Released;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::capi;
use super::hold::StoredHold;
use super::machine::{Ledger, Pool, ProviderScope};
use super::name::{Name, Owner};
use super::operation::{OperationSpec, Orders, Stop};
use super::spec::{ClusterSpec, GroupSpec, RuleSpec};
use super::status::ClusterStatus;
use super::text::digest;

/// A credential. It has no `Display`, `Serialize` or telling `Debug`, so it cannot leak by accident.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(Arc<str>);

impl Secret {
    /// Wraps a credential.
    pub fn new(text: &str) -> Self {
        Self(text.into())
    }

    /// The credential itself.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

/// A Kubernetes cluster that someone else runs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Cluster {
    /// Its id in the API.
    pub uuid: String,
    /// Its name, unique in the store.
    pub name: Name,
    /// The UID of its `kube-system` namespace, which is what makes it this cluster.
    pub uid: String,
    /// The tenant that owns it.
    pub project: Name,
    /// The address of its API server.
    pub api_address: String,
    /// Its settings.
    pub spec: ClusterSpec,
    /// Grows with each request to converge. A status says which generation it describes.
    pub generation: u64,
    /// The last group id given out.
    pub last_group_id: u64,
    /// Owners that no longer exist and whose keys are being taken off the Nodes.
    pub retired: BTreeSet<Owner>,
    /// The scopes that have once been listed whole. Until then, a machine that is not seen may exist.
    #[serde(default, rename = "surveyed")]
    pub listed_scopes: BTreeSet<ProviderScope>,
    /// What is on record about each group's machines as a whole.
    #[serde(default)]
    pub pools: BTreeMap<Name, Pool>,
    /// What is on record about its MachineDeployments.
    #[serde(default)]
    pub capi: capi::CapiRecord,
    /// What a server's files have in it.
    #[serde(default)]
    pub managed: Managed,
    /// What is no longer managed, and stays as it is.
    #[serde(default)]
    pub released: Released,
    /// The groups whose rollouts are paused. It is no part of their specs, so files leave it as it is.
    #[serde(default)]
    pub paused: BTreeSet<Name>,
    /// When a pause last ended. Every drain is timed from then, since the group that a Node leaves stops it too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resumed_at: Option<Timestamp>,
    /// Those of the pauses that were last seen in the cluster's record. What differs from them is news.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub recorded_pauses: BTreeSet<Name>,
    /// Its operations. They are few, and so are stored with it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub operations: BTreeMap<Name, Arc<NodeOperation>>,
    /// What has been ordered for each. An entry outlives its operation, so that an older one cannot come back.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub orders: BTreeMap<Name, Orders>,
    /// The changes in a server's files that are not in force.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub holds: Vec<StoredHold>,
    /// The groups that were created by a command or through Magnum's API, and that no file has declared.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub made_by_command: BTreeSet<Name>,
    /// The generation at which a `Cluster` object last gave it its name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub named_at: Option<u64>,
    /// The last change to what is declared, with the generation that it made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_change: Option<(u64, LastChange)>,
    /// The last change in the cluster's record, as this store last found or left it. A copy of a store has the same
    /// ids, so only this tells a colleague's change from its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recorded_change: Option<LastChange>,
    /// The last author who was seen to change the cluster from another store. This one may be behind ever since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub other_author: Option<String>,
    /// When it was registered.
    pub created_at: Timestamp,
    /// When its settings last changed.
    pub updated_at: Option<Timestamp>,
}

/// Who last changed what is declared for a cluster.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LastChange {
    /// The user or source, as in the audit log.
    pub by: String,
    /// When.
    pub at: Timestamp,
    /// The first few of the groups and rules that it changed.
    pub objects: String,
}

/// When an object was made and changed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct History {
    /// 1 at creation, and one more for each change.
    pub version: u64,
    /// The cluster's generation at the last change.
    pub generation: u64,
    /// When it was made.
    pub created_at: Timestamp,
    /// When it last changed.
    pub updated_at: Option<Timestamp>,
}

impl History {
    /// When it was last changed, or else made.
    pub fn changed_at(&self) -> Timestamp {
        self.updated_at.unwrap_or(self.created_at)
    }
}

/// Where a group is in its life.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Lifecycle {
    /// A default group that nobody has declared. It says nothing about keys recorded in its name.
    Implied,
    /// Declared by a user.
    Declared,
    /// Deleted, and kept until its keys are off the Nodes.
    Deleting,
}

/// A stored node group.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Group {
    /// Its number in the cluster, in order of creation.
    pub id: u64,
    /// Its id in the API.
    pub uuid: String,
    /// Its name, unique in the cluster.
    pub name: Name,
    /// What was last asked for.
    pub spec: GroupSpec,
    /// While `spec` has malformed labels: the last spec that had none.
    pub last_valid: Option<Box<GroupSpec>>,
    /// Where it is in its life.
    pub life: Lifecycle,
    /// When it was made and changed.
    pub history: History,
}

impl Group {
    /// The spec that Nodes follow, if any.
    pub fn in_force(&self) -> Option<&GroupSpec> {
        self.valid_spec().filter(|_| self.life != Lifecycle::Deleting)
    }

    /// The last spec that was accepted, even while the group is being deleted. Whatever can disturb a pod
    /// or a machine reads this, since a user was told that a refused revision has no effect.
    pub fn valid_spec(&self) -> Option<&GroupSpec> {
        if self.spec.malformed_labels.is_empty() { Some(&self.spec) } else { self.last_valid.as_deref() }
    }

    /// The spec that says where its machines are: the valid one, or else the only one that it ever had.
    pub fn effective_spec(&self) -> &GroupSpec {
        self.valid_spec().unwrap_or(&self.spec)
    }

    /// Its kind and name.
    pub fn owner(&self) -> Owner {
        Owner::Group(self.name.clone())
    }
}

/// A stored node rule.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    /// Its name, unique in the cluster.
    pub name: Name,
    /// What was asked for.
    pub spec: RuleSpec,
    /// When it was made and changed.
    pub history: History,
}

impl Rule {
    /// Its kind and name.
    pub fn owner(&self) -> Owner {
        Owner::Rule(self.name.clone())
    }
}

/// A stored node operation.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NodeOperation {
    /// Its name, unique in the cluster.
    pub name: Name,
    /// What was asked for.
    pub spec: OperationSpec,
    /// When it was made and changed. An order counts as a change of its generation.
    pub history: History,
}

impl NodeOperation {
    /// Its kind and name.
    pub fn owner(&self) -> Owner {
        Owner::Operation(self.name.clone())
    }
}

/// A cluster with its groups and rules. Cheap to clone.
#[derive(Debug, Clone, PartialEq)]
pub struct ClusterState {
    /// The cluster itself.
    pub cluster: Cluster,
    /// How to reach it.
    pub kubeconfig: Secret,
    /// The credentials of its drivers and its join tokens, each under the name that a spec gives it.
    pub credentials: BTreeMap<String, Secret>,
    /// Its machines.
    pub machines: Arc<Ledger>,
    /// Its groups, always with the two default ones.
    pub groups: BTreeMap<Name, Arc<Group>>,
    /// Its rules. A change that leaves them alone keeps this `Arc`, so it costs nothing for each rule.
    pub rules: Arc<BTreeMap<Name, Arc<Rule>>>,
    /// How its Nodes stood when they were last looked at.
    pub status: Arc<ClusterStatus>,
}

impl ClusterState {
    /// Finds a group by name or uuid.
    pub fn group(&self, id: &str) -> Option<&Arc<Group>> {
        self.groups.get(id).or_else(|| self.groups.values().find(|group| group.uuid == id))
    }

    /// The groups that Nodes follow, each with the spec in force.
    pub fn groups_in_force(&self) -> impl Iterator<Item = (&Group, &GroupSpec)> {
        self.groups.values().filter_map(|group| Some((&**group, group.in_force()?)))
    }

    /// A hash of what is declared. It changes only when a plan made earlier would be out of date.
    pub fn fingerprint(&self) -> String {
        let groups: Vec<_> =
            self.groups_in_force().map(|(group, spec)| (&group.name, group.life, spec)).collect();
        let rules: Vec<_> = self.rules.values().map(|rule| (&rule.name, &rule.spec)).collect();
        let operations: Vec<_> =
            self.cluster.operations.values().map(|operation| (&operation.name, &operation.spec)).collect();
        digest(
            &serde_json::json!([self.cluster.uid, self.cluster.spec, groups, rules, operations]).to_string(),
            32,
        )
    }

    /// Its groups, then its rules, then its operations.
    pub fn owners(&self) -> impl Iterator<Item = Owner> {
        let groups = self.groups.values().map(|group| group.owner());
        let rules = self.rules.values().map(|rule| rule.owner());
        groups.chain(rules).chain(self.cluster.operations.values().map(|operation| operation.owner()))
    }

    /// Each rule and operation, with the groups that it lists.
    pub fn group_lists(&self) -> impl Iterator<Item = (Owner, &[Name])> {
        let rules = self.rules.values().map(|rule| (rule.owner(), &rule.spec.groups[..]));
        rules.chain(
            self.cluster.operations.values().map(|operation| (operation.owner(), &operation.spec.groups[..])),
        )
    }

    /// Why an operation starts on no further Node, if it does not.
    pub fn stop_of(&self, operation: &NodeOperation) -> Option<&Stop> {
        let stop = self.cluster.orders.get(&operation.name)?.stop.as_ref();
        stop.filter(|stop| stop.revision == operation.spec.revision())
    }

    /// Asks for a fresh pass over the Nodes, and returns the generation that will report on it.
    pub fn advance(&mut self) -> u64 {
        self.cluster.generation += 1;
        self.cluster.generation
    }
}

/// What a server's files have in one cluster.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Managed {
    /// Whether they declare the cluster's own settings.
    pub cluster: bool,
    /// Their groups and rules.
    pub owners: BTreeSet<Owner>,
    /// Their groups that have a `nodeCount` there.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub sized: BTreeSet<Name>,
    /// Groups and rules that they no longer have, and that are still as they left them.
    pub dropped: BTreeSet<Owner>,
    /// The [`Declarations::digest`] of what was last applied.
    pub digest: Option<String>,
    /// Whether some of those declarations are held.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_partial: bool,
    /// The digest of the files that were wholly in force before these. Going back to them is a revert.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous_digest: Option<String>,
    /// Whether the server follows the objects in the cluster's API.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub follows_crds: bool,
    /// Those of `owners` and `dropped` that came from objects in the cluster's API, each with the UID of its CRD.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub custom: BTreeMap<Owner, String>,
}
