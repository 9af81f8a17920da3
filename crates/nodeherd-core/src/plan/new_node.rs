//! What a new Node of a group will carry.
//!
//! The plan's check of empty groups, Cluster API's annotations for the autoscaler and
//! `bootstrap --format autoscaler` all ask [`Desired::new_node`], so they cannot disagree.

use jiff::Timestamp;

use super::{Desired, NodePlan};
use crate::model::cluster::{ClusterState, Group};
use crate::model::keys;
use crate::model::keys::{JOIN, KeySet, ZONE};
use crate::model::name::Name;
use crate::model::node::{Node, NodeLabels, Patch};
use crate::model::problem::Problem;
use crate::model::spread::Spread;
use crate::registration::{self, JoinSettings};

const OS: &str = "kubernetes.io/os";

/// Stands for the host and the failure domain of a machine that is yet to be placed.
const UNCHOSEN: &str = "not-chosen-yet";

/// A new Node, once it is complete.
pub struct NewNode {
    /// The Node.
    pub node: Node,
    /// The plan that completed it.
    pub plan: NodePlan,
}

/// The labels and taints that an autoscaler must assume of a new Node of a group in force.
pub fn keys_for_autoscaler(state: &ClusterState, group: &Name) -> Option<KeySet> {
    // An autoscaler adds this label by itself. It is here for the rules that select on it.
    let mut facts = NodeLabels::default();
    facts.set(OS, Some("linux"));
    let mut node = Desired::new(state).new_node(state, group, facts, Timestamp::UNIX_EPOCH)?.node;
    node.labels.edit([(OS, None), (keys::HOST, None), (keys::SPREAD_DOMAIN, None)]);
    let labels = node.labels.iter().map(|(key, value)| (key.to_owned(), value));
    let taints = node.taints.iter().map(|taint| (format!("{}:{}", taint.key, taint.effect), &*taint.value));
    Some(
        labels
            .chain(taints)
            .filter_map(|(key, value)| Some((key.parse().ok()?, value.parse().ok()?)))
            .collect(),
    )
}

impl Desired {
    /// A new Node of a group in force, with the keys of the group and of every rule that reaches it, its
    /// join label, and its zone if the group has only one.
    ///
    /// `facts` are the labels that its kubelet and its cloud are taken to set. `self` is that of `state`.
    pub fn new_node(
        &self,
        state: &ClusterState,
        group: &Name,
        facts: NodeLabels,
        now: Timestamp,
    ) -> Option<NewNode> {
        let spec = state.groups.get(group)?.in_force()?;
        let mut node = Node { name: UNBORN.into(), created_at: now, labels: facts, ..Node::default() };
        node.labels.set(JOIN, Some(group.label_value().as_str()));
        if let [zone] = &state.zones_of(group, spec)[..] {
            node.labels.set(ZONE, Some(zone));
        }
        // A Node is trusted with restricted labels if the ledger has its machine, as it will have this one's.
        let is_in_ledger = state.scope_of(state.driver_of(group, spec)).is_some();
        if is_in_ledger {
            // Its host is yet to be chosen, but a pod that spreads by these labels goes to no Node without them.
            node.labels.set(keys::HOST, Some(UNCHOSEN));
            node.labels
                .set(keys::SPREAD_DOMAIN, matches!(spec.spread, Spread::Setting(_)).then_some(UNCHOSEN));
        }
        let keys = if is_in_ledger { spec.keys() } else { registration::keys(spec) };
        let mut registration = Patch::default();
        for (key, value) in &keys {
            registration.set(&node, key, Some(value.as_str()));
        }
        let registered = node.patched(&registration);
        let plan = self.plan(&registered, &[], now);
        let node = plan.patch.as_ref().map_or_else(|| registered.clone(), |patch| registered.patched(patch));
        Some(NewNode { node, plan })
    }
}

/// What a Node of the group carries once it is complete, which is what an autoscaler must assume.
pub fn autoscaler_settings(state: &ClusterState, group: &Group) -> Result<JoinSettings, Problem> {
    registration::joinable(group)?;
    Ok(keys_for_autoscaler(state, &group.name).unwrap_or_default().into())
}

/// The name of a Node that is yet to be made. No Node can have it, and no pod can ask for it.
pub(crate) const UNBORN: &str = "(new)";
