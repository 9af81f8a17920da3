//! The three calls by which the autoscaler changes a size. Each is carried out whole, or refused.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::groups::{ScaledGroup, ScaledGroups};
use super::instances::{instance_id, is_failed_launch, stays};
use crate::machine::start_removal;
use crate::model::cluster::ClusterState;
use crate::model::disruption::DisruptionReason;
use crate::model::machine::{Machine, Order};
use crate::model::machine_spec::MAX_SIZE;
use crate::model::name::Name;
use crate::model::problem::{Kind, Problem};
use crate::model::text::{count, quoted};

/// A Node as the autoscaler names it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct NodeToDelete {
    /// Its provider ID.
    pub provider_id: String,
    /// Whether it has the annotation `nodeherd.io/paused`.
    pub is_paused: bool,
}

fn refusal(group: &ScaledGroup, message: impl std::fmt::Display) -> Problem {
    Problem::new(Kind::Invalid, format!("group {}: {message}", group.name))
}

fn staying(state: &ClusterState, group: &Name) -> u32 {
    let all = state.machines.values().filter(|machine| machine.group == *group && stays(machine));
    all.count().try_into().unwrap_or(u32::MAX)
}

/// Raises a group's size. Its next launch starts at once, so that an old failure is not taken for this one's.
pub fn increase(
    state: &mut ClusterState,
    group: &str,
    delta: i32,
    by: &str,
    now: Timestamp,
) -> Result<(), Problem> {
    let groups = ScaledGroups::new(state);
    let group = groups.get(group)?;
    let most = group.max.min(MAX_SIZE);
    let size = group.size.checked_add_signed(delta).filter(|size| delta > 0 && *size <= most);
    let size = size.ok_or_else(|| {
        refusal(group, format!("it cannot grow by {delta} from {}; its maximum is {most}", group.size))
    })?;
    state.set_scale(&group.name, size, Some(by), now);
    state.cluster.pools.entry(group.name.clone()).or_default().backoff = None;
    Ok(())
}

/// Lowers a group's size by machines that it does not have.
pub fn decrease_target(
    state: &mut ClusterState,
    group: &str,
    delta: i32,
    by: &str,
    now: Timestamp,
) -> Result<(), Problem> {
    let groups = ScaledGroups::new(state);
    let group = groups.get(group)?;
    let machines = staying(state, &group.name);
    let size =
        group.size.checked_add_signed(delta).filter(|size| delta < 0 && *size >= machines.max(group.min));
    let size = size.ok_or_else(|| {
        let has = count(machines as usize, "machine");
        refusal(
            group,
            format!(
                "its size of {} cannot change by {delta}; it has {has}, and its minimum is {}",
                group.size, group.min
            ),
        )
    })?;
    state.set_scale(&group.name, size, Some(by), now);
    Ok(())
}

fn is_in_operation(state: &ClusterState, machine: &Machine) -> bool {
    let drain = state.status.drains.get(machine.name.as_str());
    drain.is_some_and(|drain| drain.reason == DisruptionReason::Operation && drain.wait().is_none())
}

/// Has exactly these machines removed, and lowers the size by as many. One that is going already counts for nothing,
/// so a repeated call shrinks once.
///
/// The autoscaler has counted on a roll's surge to take the pods. So while the group has more machines than its size,
/// the surplus is used up first.
pub fn delete_nodes(
    state: &mut ClusterState,
    group: &str,
    nodes: &[NodeToDelete],
    by: &str,
    now: Timestamp,
) -> Result<(), Problem> {
    let groups = ScaledGroups::new(state);
    let group = groups.get(group)?;
    let ledger = state.machines.clone();
    let mut going = BTreeSet::new();
    let mut failed = BTreeSet::new();
    for NodeToDelete { provider_id, is_paused } in nodes {
        if is_failed_launch(&group.name, provider_id) {
            failed.extend(groups.of_node(provider_id).map(|_| provider_id));
            continue;
        }
        let is_named = |machine: &Machine| {
            machine.group == group.name && instance_id(machine).as_ref() == Some(provider_id)
        };
        let machine =
            ledger.values().filter(|machine| is_named(machine)).max_by_key(|machine| stays(machine));
        let machine = machine
            .ok_or_else(|| refusal(group, format!("{} is none of its machines", quoted(provider_id))))?;
        if stays(machine) && (*is_paused || is_in_operation(state, machine)) {
            let what = if *is_paused { "paused" } else { "in an operation" };
            return Err(refusal(group, format!("{} is {what}, and so is left alone", machine.name)));
        }
        going.extend(stays(machine).then_some(&machine.name));
    }
    let [going_count, failed_count] =
        [going.len(), failed.len()].map(|number| u32::try_from(number).unwrap_or(u32::MAX));
    let surplus = staying(state, &group.name).saturating_sub(group.size);
    let size = group.size.saturating_sub(going_count.saturating_sub(surplus)).saturating_sub(failed_count);
    if size < group.min {
        return Err(refusal(group, format!("that would leave {size}, and its minimum is {}", group.min)));
    }
    for machine in going.into_iter().filter_map(|name| ledger.get(name)) {
        state.change_machine(&machine.name, |machine| machine.order = Some(Order::Remove));
        start_removal(
            state,
            machine,
            (DisruptionReason::Autoscaler, "the autoscaler has no need of it"),
            now,
        );
    }
    if size != group.size {
        state.set_scale(&group.name, size, Some(by), now);
    }
    Ok(())
}
