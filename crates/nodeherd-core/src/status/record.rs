//! Storing what a control loop reports.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::{Phase, group_condition};
use crate::edit;
use crate::model::cluster::{ClusterState, Lifecycle};
use crate::model::name::{Name, Owner};
use crate::model::scope::WriteScope;
use crate::model::status::ClusterStatus;
use crate::operation::note_failure;

/// Records how the Nodes stand, and forgets the retired owners that no Node lists any more.
///
/// A status of an earlier generation, or of a cluster that could not be seen, forgets nothing. Nor does a
/// status say anything of what is outside the `scope` of its loop.
pub fn record_status(
    state: &mut ClusterState,
    mut status: ClusterStatus,
    scope: &WriteScope,
    now: Timestamp,
) {
    // The pod that had the output can be gone by the time that another process looks.
    for (name, operation) in &mut status.operations {
        let node = operation.failure.as_ref().map(|failure| &failure.node);
        let earlier = state.status.operations.get(name).filter(|earlier| {
            node.is_some() && earlier.failure.as_ref().map(|failure| &failure.node) == node
        });
        operation.output = operation.output.take().or_else(|| earlier?.output.clone());
    }
    let unseen = state.status.pools.iter().filter(|(group, _)| !scope.includes_group(group));
    status.pools.extend(unseen.map(|(group, pool)| (group.clone(), pool.clone())));
    if status.generation == state.cluster.generation && status.error.is_none() {
        let peopled: BTreeSet<_> = state.live_machines().map(|machine| machine.group.clone()).collect();
        let has_machines = |name: &Name| {
            peopled.contains(name) || status.pools.get(name).is_some_and(|pool| pool.pending > 0)
        };
        let retired = &mut state.cluster.retired;
        retired.retain(|owner| {
            !scope.includes(owner)
                || status.sources.contains_key(owner)
                || matches!(owner, Owner::Group(name) if has_machines(name))
        });
        state.groups.retain(|_, group| group.life != Lifecycle::Deleting || retired.contains(&group.owner()));
        state.cluster.paused.retain(|name| state.groups.contains_key(name));
        state.cluster.made_by_command.retain(|name| state.groups.contains_key(name));
        for (name, operation) in &status.operations {
            operation.failure.iter().for_each(|failure| note_failure(state, name, failure, now));
        }
    }
    edit::drop_unused_credentials(state);
    state.cluster.released = state.released();
    let before = std::mem::replace(&mut state.status, Arc::new(status));
    let failing_since = failing_groups(state, &before.failing_since, now);
    Arc::make_mut(&mut state.status).failing_since = failing_since;
}

/// The groups that fail now for a cause that may pass, each with the time at which it began to.
fn failing_groups(
    state: &ClusterState,
    before: &BTreeMap<Name, Timestamp>,
    now: Timestamp,
) -> BTreeMap<Name, Timestamp> {
    // A malformed label does not mend itself.
    let may_recover = state.groups.values().filter(|group| group.spec.malformed_labels.is_empty());
    let failing = may_recover.filter(|group| group_condition(state, group).phase() == Phase::Stalled);
    failing.map(|group| (group.name.clone(), before.get(&group.name).copied().unwrap_or(now))).collect()
}
