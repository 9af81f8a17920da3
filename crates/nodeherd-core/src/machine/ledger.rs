//! Bringing the ledger into step with what drivers and the cluster report.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::SignedDuration;

use super::metadata::ownership_key;
use super::{MachineListings, ObservedMachine, PlannerInput};
use crate::hosts::Fleet;
use crate::model::cluster::{ClusterState, Group};
use crate::model::label::LabelValue;
use crate::model::machine::{Leaving, Machine, Pool, ProviderScope, Stage};
use crate::model::machine_name::group_mark;
use crate::model::machine_spec::JoinFormat;
use crate::model::name::Name;
use crate::model::node::Readiness;
use crate::model::spread::Topology;

/// How long a deleted machine stays on record. It outlasts any listing that was begun before.
const TOMBSTONE: SignedDuration = SignedDuration::from_mins(10);

/// The observed state of each machine, by its name.
pub(super) type ObservedByName<'a> = HashMap<&'a str, (&'a ProviderScope, &'a ObservedMachine)>;

/// Of two machines with the same marks, as after `lxc copy` to another host, the one on record is ours.
pub(super) fn observed_by_name<'a>(
    state: &ClusterState,
    listings: &'a MachineListings,
) -> ObservedByName<'a> {
    let mut by_name = ObservedByName::with_capacity(state.machines.len());
    for (scope, listing) in listings {
        for seen in listing.machines.iter().filter(|seen| seen.marks.cluster == state.cluster.uid) {
            let name = seen.marks.machine.as_str();
            let (is_candidate, is_exact) = state.machines.get(name).map_or((true, false), |known| {
                let is_there = known.location == seen.location;
                let has_moved = listing.reached.contains(&known.location) || known.is_gone();
                (known.scope == *scope && (is_there || has_moved), is_there && known.id == seen.id)
            });
            if is_candidate && (is_exact || !by_name.contains_key(name)) {
                by_name.insert(name, (scope, seen));
            }
        }
    }
    by_name
}

fn add_to_ledger(state: &mut ClusterState, listings: &MachineListings, by_name: &ObservedByName<'_>) {
    let with_site = |group: &Arc<Group>| {
        (state.scope_of(state.driver_of(&group.name, group.effective_spec())), group.clone())
    };
    let groups: BTreeMap<_, _> =
        state.groups.values().map(|group| (group_mark(&group.name), with_site(group))).collect();
    let ownership = ownership_key(&state.technical_id());
    for (&name, &(scope, seen)) in by_name {
        let group = groups.get(&seen.marks.group);
        // A group that now has another driver cannot look after it.
        let home = group.filter(|(own, _)| own.as_ref() == Some(scope)).map(|(_, group)| group);
        if let Some(known) = state.machines.get(name) {
            let is_old_news = matches!(known.stage, Stage::Gone(at) if listings.get(scope).is_none_or(|listing| listing.at <= at));
            let is_same = (known.stage, &known.location, &known.id)
                == (Stage::Present, &seen.location, &seen.id)
                && (seen.zone.is_none() || known.zone == seen.zone)
                && home.is_none_or(|group| group.name == known.group);
            if !is_old_news && !is_same {
                state.put_machine(seen_again(known, seen, home.map(|group| &group.name)));
            }
        } else if group.is_some() == home.is_some()
            && (matches!(scope, ProviderScope::Lxd(_)) || seen.metadata.contains_key(&ownership))
            && let (Ok(name), Ok(mark)) = (name.parse(), seen.marks.group.parse())
        {
            state.put_machine(Machine {
                name,
                group: home.map_or(mark, |group| group.name.clone()),
                scope: scope.clone(),
                location: seen.location.clone(),
                zone: seen.zone.clone(),
                id: seen.id.clone(),
                revision: seen.marks.revision.clone(),
                provider_id: None,
                topology: None,
                created_at: seen.created_at,
                stage: Stage::Present,
                has_joined: false,
                has_token: home.is_none_or(|group| {
                    state.bootstrap_of(group.effective_spec()).format == JoinFormat::Kubeadm
                }),
                node_missing_since: None,
                order: None,
                leaving: None,
            });
        }
    }
    super::flavors::learn_from_flavors(state, listings);
    let whole = listings.iter().filter(|(_, listing)| listing.errors.is_empty());
    state.cluster.listed_scopes.extend(whole.map(|(scope, _)| scope.clone()));
}

/// Adopts machines, notes what their Nodes have done, and drops what is no longer needed.
pub(super) fn sync_ledger<'a>(state: &mut ClusterState, input: &PlannerInput<'a>) -> ObservedByName<'a> {
    let by_name = observed_by_name(state, input.listings);
    add_to_ledger(state, input.listings, &by_name);
    locate_machines(state, input.fleet, &by_name);
    forget_released(state);
    for machine in state.machines.clone().values() {
        let node = input.nodes.get(machine.name.as_str());
        let has_joined = machine.has_joined || node.is_some_and(|node| node.readiness == Readiness::Ready);
        let missing = (has_joined && node.is_none() && !machine.is_gone())
            .then(|| machine.node_missing_since.unwrap_or(input.now));
        if (has_joined, missing) != (machine.has_joined, machine.node_missing_since) {
            state.change_machine(&machine.name, |machine| {
                machine.has_joined = has_joined;
                machine.node_missing_since = missing;
            });
        }
        if let Some(id) = node
            .map(|node| &node.provider_id)
            .filter(|id| !id.is_empty() && Some(*id) != machine.provider_id.as_ref())
        {
            state.change_machine(&machine.name, |machine| machine.provider_id = Some(id.clone()));
        }
        if has_joined != machine.has_joined
            && let Some(pool) = state.cluster.pools.get_mut(&machine.group)
        {
            pool.backoff = None;
        }
        let is_old = matches!(machine.stage, Stage::Gone(at) if input.now.duration_since(at) > TOMBSTONE);
        if is_old && machine.is_tombstone() && node.is_none() {
            state.forget_machine(&machine.name);
        }
    }
    let groups = &state.groups;

    state.cluster.pools.retain(|name, pool| groups.contains_key(name) && *pool != Pool::default());
    by_name
}

/// Takes marked machines into the ledger. What a listing lacks is left as it is.
pub fn adopt_machines(state: &mut ClusterState, listings: &MachineListings) {
    add_to_ledger(state, listings, &observed_by_name(state, listings));
}

fn locate_machines(state: &mut ClusterState, fleet: &Fleet, by_name: &ObservedByName<'_>) {
    for machine in state.machines.clone().values().filter(|machine| !machine.is_gone()) {
        let Some(spec) = state.groups.get(&machine.group).and_then(|group| group.in_force()) else {
            continue;
        };
        let in_cloud = || {
            let (_, seen) = by_name.get(machine.name.as_str())?;
            Some(Topology { host: LabelValue::sanitised(seen.host_id.as_ref()?), domain: None })
        };
        let topology = fleet.topology_at(&spec.spread, &machine.location).or_else(in_cloud);
        if topology.is_some() && topology != machine.topology {
            state.change_machine(&machine.name, |machine| machine.topology = topology);
        }
    }
}

/// Puts on record where each machine runs, so that a plan shows what that changes on its Node.
pub fn note_topology(state: &mut ClusterState, fleet: &Fleet, listings: &MachineListings) {
    locate_machines(state, fleet, &observed_by_name(state, listings));
}

/// One that was thought gone may have pods again, and so is drained anew.
fn seen_again(known: &Machine, seen: &ObservedMachine, group: Option<&Name>) -> Machine {
    let leaving = known
        .leaving
        .clone()
        .map(|leaving| Leaving { is_drained: leaving.is_drained && !known.is_gone(), ..leaving });
    Machine {
        group: group.unwrap_or(&known.group).clone(),
        location: seen.location.clone(),
        zone: seen.zone.clone().or_else(|| known.zone.clone()),
        id: seen.id.clone(),
        stage: Stage::Present,
        leaving,
        ..known.clone()
    }
}

/// A released machine that has vanished is nothing to clear up after: its Node stays too.
fn forget_released(state: &mut ClusterState) {
    for machine in state.machines.clone().values() {
        let is_idle = machine.is_gone() && machine.leaving.is_none() && !machine.has_token;
        if is_idle && state.releases_machines_of(&machine.group) {
            state.forget_machine(&machine.name);
        }
    }
}
