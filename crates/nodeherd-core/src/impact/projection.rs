//! Where a cluster's declarations lead one Node.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;

use crate::model::cluster::ClusterState;
use crate::model::keys::{Key, NODEGROUP};
use crate::model::machine_spec::Driver;
use crate::model::name::{Name, Owner};
use crate::model::node::Node;
use crate::model::owned;
use crate::plan::{Affected, Desired, NodePlan, Note, Summary};
use crate::registration::keys_stamp;

/// The group or rule for whose sake each key changes.
pub(super) type Authors = BTreeMap<String, Owner>;

/// A cluster's declarations, as the end that they lead its Nodes to.
pub struct ProjectedState<'a> {
    pub(super) state: &'a ClusterState,
    pub(super) desired: &'a Desired,
    /// For each group that makes machines, what stands for its present keys in a Node's record.
    stamps: BTreeMap<Owner, String>,
    /// The Nodes that are known to stay as they are, each with its group.
    settled: HashMap<&'a str, &'a Name>,
    pub(super) now: Timestamp,
}

/// Where one Node ends.
pub(super) struct ProjectedNode {
    /// The Node once it is written to.
    pub written: Node,
    /// The Node that takes its place, if it keeps its keys until it is replaced.
    pub successor: Option<Node>,
    /// The Node once `leaveAfter` has passed, if it is waiting for that.
    pub lapsed: Option<Node>,
    pub group: Name,
    pub authors: Authors,
    pub drain: Drain,
}

/// What comes before a NoExecute taint on a Node.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Drain {
    /// Nothing, since it is new.
    None,
    /// A drain that waits for its budgets.
    Patient,
    /// One that does so only until its timeout.
    Forced,
    /// No taint comes: someone drains the Node of all its pods.
    Whole,
}

impl<'a> ProjectedState<'a> {
    /// `desired` is that of `state`.
    pub fn new(state: &'a ClusterState, desired: &'a Desired, now: Timestamp) -> Self {
        let makers = state
            .groups_in_force()
            .filter(|(group, spec)| state.driver_of(&group.name, spec).makes_machines());
        let stamps = makers.map(|(group, spec)| (group.owner(), keys_stamp(&spec.keys()))).collect();
        Self { state, desired, stamps, settled: HashMap::new(), now }
    }

    /// Spares planning the Nodes again that `summary`, which is the plan of `planned`, leaves alone, and that these
    /// declarations treat the same. Most changes reach few Nodes.
    #[must_use]
    pub fn given(mut self, summary: &'a Summary, planned: &Desired, nodes: &'a [Node]) -> Self {
        let mut owners: HashMap<&str, Vec<&Owner>> = HashMap::with_capacity(nodes.len());
        for (owner, source) in &summary.sources {
            for node in &source.nodes {
                owners.entry(node).or_default().push(owner);
            }
        }
        for node in summary.written.iter().chain(summary.notes.values().flatten()) {
            owners.remove(node.as_str());
        }
        let affected = Affected::between(planned, self.desired);
        let settled = nodes.iter().filter_map(|node| {
            let owners = owners.get(node.name.as_str())?;
            let group = owners
                .iter()
                .find(|owner| matches!(owner, Owner::Group(_)) && !self.stamps.contains_key(owner))?;
            (!affected.includes(node, owners.iter().copied())).then(|| (node.name.as_str(), group.name()))
        });
        self.settled = settled.collect();
        self
    }

    pub(super) fn end(&self, node: &Node) -> ProjectedNode {
        let mut authors = Authors::new();
        if let Some(&group) = self.settled.get(node.name.as_str()) {
            let drain = self.drain(node, group);
            return ProjectedNode {
                written: node.clone(),
                successor: None,
                lapsed: None,
                group: group.clone(),
                authors,
                drain,
            };
        }
        let mut write = |node: &Node, now| {
            let plan = self.desired.plan(node, &[], now);
            authors.extend(authors_of(&plan));
            (plan.patch.as_ref().map_or_else(|| node.clone(), |patch| node.patched(patch)), plan)
        };
        let (written, NodePlan { group, notes, .. }) = write(node, self.now);
        let successor = self.without_revision_pin(&written, &group).map(|node| write(&node, self.now).0);
        let waits = notes.iter().filter_map(|note| match note {
            Note::Leaving(_, until) if *until < Timestamp::MAX => Some(*until),
            _ => None,
        });
        let lapsed = waits.max().map(|until| write(&written, until).0);
        let drain = self.drain(node, &group);
        ProjectedNode { written, successor, lapsed, group, authors, drain }
    }

    fn drain(&self, node: &Node, group: &Name) -> Drain {
        match self.desired.pace(group) {
            _ if self.desired.is_newcomer(node, false, self.now) => Drain::None,
            Some(pace) if pace.rollout.force_drain => Drain::Forced,
            _ => Drain::Patient,
        }
    }

    /// A Node that is held at the keys of an earlier revision, without the mark that holds it there.
    fn without_revision_pin(&self, node: &Node, group: &Name) -> Option<Node> {
        let (owner, stamp) = self.stamps.get_key_value(&Owner::Group(group.clone()))?;
        let text = node.owned.as_deref().filter(|text| !node.paused && !text.contains(stamp))?;
        let mut record = owned::read(text).ok()?;
        record.get_mut(owner)?.via.take().filter(|via| via.starts_with("keys-"))?;
        Some(Node { owned: owned::write(&record), ..node.clone() })
    }

    /// What decides the size of a group's machines.
    pub(super) fn machine_type(&self, group: &Name) -> Option<serde_json::Value> {
        let spec = self.state.groups.get(group)?.in_force()?;
        Some(match self.state.driver_of(group, spec) {
            Driver::Capi(driver) => serde_json::json!(driver.infrastructure_template),
            _ => serde_json::json!(spec.flavor_id.as_ref().or(self.state.cluster.spec.flavor_id.as_ref())),
        })
    }

    /// How large a group may grow.
    pub(super) fn most_nodes(&self, group: &Name) -> usize {
        let most = self.state.groups.get(group).and_then(|group| group.in_force()?.max_node_count);
        most.map_or(usize::MAX, |most| most as usize)
    }

    /// The groups that an autoscaler grows when a pod would fit them.
    pub(super) fn elastic(&self) -> impl Iterator<Item = &Name> {
        let groups = self.state.groups_in_force();
        groups.filter(|(group, spec)| self.state.autoscales(&group.name, spec)).map(|(group, _)| &group.name)
    }
}

/// Each key that a plan changes, with the group or rule for whose sake it does.
pub(super) fn authors_of(plan: &NodePlan) -> impl Iterator<Item = (String, Owner)> {
    // No pod is judged by the gate.
    let changes =
        plan.changes.iter().filter(|change| change.key != Key::gate() && change.key.affects_scheduling());
    let of_keys = changes.map(|change| (change.key.to_string(), change.owner.clone()));
    of_keys.chain(group_label_author(plan).map(|owner| (NODEGROUP.into(), owner)))
}

/// For whose sake a plan changes the group label, if it does: the group that the Node leaves, else the
/// one that it joins. In a default group the label comes with the first key and goes with the last.
fn group_label_author(plan: &NodePlan) -> Option<Owner> {
    let label = plan.patch.as_ref()?.labels.get(NODEGROUP)?;
    let group = Owner::Group(plan.group.clone());
    let is_left =
        |owner: &&Owner| matches!(owner, Owner::Group(name) if !name.is_default_group()) && **owner != group;
    let joined = (label.is_some() && !plan.group.is_default_group()).then_some(&group);
    let first = plan.changes.iter().find(|change| change.key != Key::gate()).map(|change| &change.owner);
    Some(plan.recorded.iter().find(is_left).or(joined).or(first).unwrap_or(&group).clone())
}
