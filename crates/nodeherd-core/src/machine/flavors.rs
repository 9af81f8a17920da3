//! Learning an autoscaled group's capacity from its flavor, for as long as it has had no Node.

use std::collections::BTreeSet;

use super::listing::MachineListings;
use crate::model::cluster::ClusterState;
use crate::model::machine::{NodeShape, ProviderScope};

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
