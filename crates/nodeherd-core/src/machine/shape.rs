//! Learning what the Nodes of an autoscaled group are like, so that it is known while the group has none.

use std::collections::BTreeSet;

use super::group::{GroupMachines, MachineState};
use super::listing::MachineListings;
use crate::model::cluster::ClusterState;
use crate::model::machine::{NodeShape, ProviderScope};
use crate::model::quantity::CPU;

/// The labels that are the same on every Node of one flavor, and that no group declares.
const FACTS: [&str; 3] =
    ["kubernetes.io/arch", "node.kubernetes.io/instance-type", "topology.kubernetes.io/region"];

/// The flavors of the autoscaled groups in a scope whose capacity is not known. `None` is LXD's default profile.
pub fn flavors_to_look_up(state: &ClusterState, scope: &ProviderScope) -> BTreeSet<Option<String>> {
    let unknown = state.autoscaled_groups().filter(|(group, spec)| {
        state.scope_of(state.driver_of(&group.name, spec)).as_ref() == Some(scope)
            && state.capacity_of(&group.name, spec).is_none()
    });
    unknown.map(|(_, spec)| state.flavor_of(spec).cloned()).collect()
}

/// Takes the capacity from its flavor for each group that has no better word on it.
pub(super) fn learn_from_flavors(state: &mut ClusterState, listings: &MachineListings) {
    let mut learnt = Vec::new();
    for (group, spec) in
        state.autoscaled_groups().filter(|(group, spec)| state.capacity_of(&group.name, spec).is_none())
    {
        let flavor = state.flavor_of(spec).cloned();
        let listing =
            state.scope_of(state.driver_of(&group.name, spec)).and_then(|scope| listings.get(&scope));
        if let Some(capacity) = listing.and_then(|listing| listing.capacities.get(&flavor)) {
            learnt.push((
                group.name.clone(),
                NodeShape { flavor, capacity: capacity.clone(), ..NodeShape::default() },
            ));
        }
    }
    for (group, shape) in learnt {
        state.cluster.pools.entry(group).or_default().shape = Some(shape);
    }
}

/// What the oldest serving Node of this flavor is like. It has had the most time to report its devices.
pub(super) fn seen_shape(
    group: &GroupMachines<'_>,
    flavor: Option<&String>,
    revision: &str,
) -> Option<NodeShape> {
    let is_model = |member: &&MachineState<'_>| {
        member.is_schedulable() && has_same_flavor(&member.machine.revision, revision)
    };
    let nodes = group.members.iter().filter(is_model).filter_map(|member| member.node);
    let node = nodes
        .filter(|node| node.allocatable.get(CPU) > 0)
        .min_by_key(|node| (node.created_at, &node.name))?;
    let quantity = |(name, amount): (&str, u64)| {
        (name.into(), format!("{amount}{}", if name == CPU { "m" } else { "" }))
    };
    Some(NodeShape {
        flavor: flavor.cloned(),
        capacity: node.allocatable.iter().map(quantity).collect(),
        labels: FACTS
            .into_iter()
            .filter_map(|key| Some((key.into(), node.labels.get(key)?.into())))
            .collect(),
    })
}

/// A revision's parts are its version, then the hashes of the image and of the flavor.
fn has_same_flavor(one: &str, other: &str) -> bool {
    one.split('.').nth(2) == other.split('.').nth(2)
}
