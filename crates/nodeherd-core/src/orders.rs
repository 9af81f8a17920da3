//! What users ask of machines directly: resizing, replacing, and writing off a host.

use jiff::Timestamp;

use crate::hosts::{Host, Id};
use crate::machine::start_removal;
use crate::model::cluster::{ClusterState, Group, Lifecycle};
use crate::model::disruption::DisruptionReason;
use crate::model::machine::{HostOrRegion, Stage};
use crate::model::name::Name;
use crate::model::problem::{Kind, Problem};
use crate::model::spec::GroupSpec;
use crate::model::text::{count, some_of};
use crate::scale::pool_of;
use crate::{edit, validate};

fn check_orderable(state: &ClusterState, group: &Group) -> Result<(), Problem> {
    if !state.driver_of(&group.name, group.effective_spec()).makes_machines() {
        return Err(validate::not_resizable(&group.name));
    }
    if group.life == Lifecycle::Deleting || !group.spec.malformed_labels.is_empty() {
        return Err(Problem::new(Kind::Invalid, "it is being deleted, or has a malformed label")
            .about(&group.owner()));
    }
    Ok(())
}

/// Sets a group's size. The machines in `remove` go, even if others then have to be made.
pub fn resize(
    state: &mut ClusterState,
    group: &Group,
    size: u32,
    remove: &[String],
    by: &str,
    now: Timestamp,
) -> Result<(), Problem> {
    check_orderable(state, group)?;
    if let Some(problem) = validate::size(&group.name, &group.spec, size) {
        return Err(Problem { kind: Kind::Malformed, ..problem });
    }
    pool_of(state, group).resize(state, group, size, remove)?;
    if pool_of(state, group).stores_size(state, group) {
        state.set_scale(&group.name, size, Some(by), now);
    }
    // It asks for machines in the name of a default group that nobody has declared.
    edit::put_group(state, &group.name, group.spec.clone(), now);
    edit::note_resize(state, &group.name, now);
    Ok(())
}

/// Has some of a group's machines replaced, or with none named all of them.
pub fn replace(state: &mut ClusterState, group: &Group, machines: &[String]) -> Result<(), Problem> {
    if !state.driver_of(&group.name, group.effective_spec()).makes_machines() {
        let message =
            "others make its nodes, so it has no machines to replace; replace them where they are made";
        return Err(Problem::new(Kind::Malformed, message).about(&group.owner()));
    }
    check_orderable(state, group)?;
    pool_of(state, group).replace(state, group, machines)
}

/// The machines that a host has, or may have.
pub fn machines_on(state: &ClusterState, host: Id) -> Vec<(Name, Name)> {
    let there = state
        .machines
        .values()
        .filter(|machine| machine.location == HostOrRegion::Host(host) && !machine.is_gone());
    there.map(|machine| (machine.name.clone(), machine.group.clone())).collect()
}

/// Refuses to forget a host that has machines of this cluster, unless it is dead and that `is_forced`.
pub fn check_can_write_off(
    state: &ClusterState,
    id: Id,
    host: &Host,
    is_forced: bool,
) -> Result<(), Problem> {
    let machines = machines_on(state, id);
    if machines.is_empty() || (is_forced && host.offline.is_some()) {
        return Ok(());
    }
    let names: Vec<_> = machines.iter().map(|(name, _)| name.as_str()).collect();
    let remedy = match host.offline {
        Some(_) => "if it is dead for good, --force writes them off",
        None => "it answers, so move them with `nodeherd host drain`",
    };
    let has = count(names.len(), "machine");
    let message = format!(
        "host {} has {has} of cluster {} ({}); {remedy}",
        host.name,
        state.cluster.name,
        some_of(&names, 3)
    );
    Err(Problem::new(Kind::Invalid, message))
}

/// Counts a dead host's machines as gone, so that their Nodes are deleted and others are made.
pub fn write_off(state: &mut ClusterState, host: Id, now: Timestamp) {
    for (name, _) in machines_on(state, host) {
        state.change_machine(&name, |machine| machine.stage = Stage::Gone(now));
        if let Some(machine) = state.machines.get(&name).cloned() {
            start_removal(state, &machine, (DisruptionReason::Healing, "its host was written off"), now);
        }
    }
}

/// Settles the size of a group that is created through Magnum's API, and returns what is wrong with it.
///
/// Magnum's clients always send a size, and expect 1 if they do not. If others make the group's Nodes, the
/// size is only checked against its bounds.
pub fn set_initial_size(state: &ClusterState, name: &Name, spec: &mut GroupSpec) -> Option<Problem> {
    if !state.driver_of(name, spec).makes_machines() {
        let asked = spec.node_count.take()?;
        return validate::size(name, spec, asked);
    }
    if spec.selector.is_none() && spec.nodes.is_empty() {
        spec.node_count = spec.node_count.or(Some(spec.bounded(1)));
    }
    None
}
