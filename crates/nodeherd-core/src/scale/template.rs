//! The Node that an autoscaled group would make next.

use jiff::Timestamp;

use crate::model::cluster::{ClusterState, Group};
use crate::model::machine::Quantities;
use crate::model::name::Name;
use crate::model::node::{NodeLabels, NodeTaint};
use crate::model::problem::{Kind, Problem};
use crate::model::quantity::PODS;
use crate::plan::Desired;

/// The kubelet's default for `max-pods`.
const MAX_PODS: &str = "110";

/// A Node that is yet to be made.
#[derive(Debug, Clone, PartialEq)]
pub struct TemplateNode {
    /// A name to go by.
    pub name: String,
    /// Its labels, once it is complete.
    pub labels: NodeLabels,
    /// Its taints, once it is complete.
    pub taints: Vec<NodeTaint>,
    /// What it has for pods.
    pub capacity: Quantities,
}

fn unknown_capacity(group: &Group) -> Problem {
    let message = "the autoscaler has to know the CPU and memory of its Nodes, and neither a Node nor its flavor or \
                   profile says; set both here, or start it with a `node_count` of 1";
    Problem::new(Kind::Invalid, message).about(&group.owner()).at(&["capacity"])
}

/// The next Node of a group in force. `desired` is that of `state`.
pub fn template_node(
    state: &ClusterState,
    desired: &Desired,
    name: &Name,
    now: Timestamp,
) -> Result<TemplateNode, Problem> {
    let missing = || Problem::new(Kind::Missing, format!("group {name} is not in force"));
    let group = state.groups.get(name).ok_or_else(missing)?;
    let spec = group.in_force().ok_or_else(missing)?;
    let mut capacity = state.capacity_of(name, spec).ok_or_else(|| unknown_capacity(group))?;
    let max_pods = state.bootstrap_of(spec).kubelet_args.get("max-pods").map_or(MAX_PODS, String::as_str);
    capacity.entry(PODS.into()).or_insert_with(|| max_pods.into());

    let node_name = format!("template-{}", name.label_value());
    let mut facts = NodeLabels::default();
    // The architecture is the one that the autoscaler's own providers assume, until a Node has shown it.
    facts.edit([
        ("kubernetes.io/os", Some("linux")),
        ("kubernetes.io/arch", Some("amd64")),
        ("kubernetes.io/hostname", Some(node_name.as_str())),
    ]);
    let seen = state.shape_of(name, spec).into_iter().flat_map(|shape| &shape.labels);
    facts.edit(seen.map(|(key, value)| (key.as_str(), Some(value.as_str()))));
    let node = desired.new_node(state, name, facts, now).ok_or_else(missing)?.node;
    Ok(TemplateNode { name: node_name, labels: node.labels, taints: node.taints, capacity })
}

/// An error for each of these groups that the autoscaler could not wake, since nothing says what its Nodes have.
/// `state` has adopted its listings.
pub fn unknown_capacities(state: &ClusterState, is_named: impl Fn(&Group) -> bool) -> Vec<Problem> {
    let unknown = state.autoscaled_groups().filter(|(group, spec)| {
        let has_machines = || state.live_machines().any(|machine| machine.group == group.name);
        let first_size = spec.bounded(spec.node_count.unwrap_or(0));
        let will_have_nodes =
            state.size_of(group).map_or_else(|| first_size > 0 || has_machines(), |size| size > 0);
        is_named(group) && !will_have_nodes && state.capacity_of(&group.name, spec).is_none()
    });
    unknown.map(|(group, _)| unknown_capacity(group)).collect()
}
