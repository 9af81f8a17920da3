//! One pass over a cluster's machines.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::decide::{DELETED, Decider, Limits, is_current};
use super::group::{GroupGoal, GroupMachines, Health, MachineState};
use super::ledger::sync_ledger;
use super::metadata::MetadataEdit;
use super::step_history::SETTLE;
use super::{PlannerInput, Power, Step, StepAction, Template, ownership_conflict};
use crate::hosts::placement::Load;
use crate::model::cluster::ClusterState;
use crate::model::disruption::{MachineDemands, Removal};
use crate::model::machine::{HostOrRegion, Leaving, Machine, ProviderScope, Stage};
use crate::model::machine_spec::JoinFormat;
use crate::model::name::Name;
use crate::model::node::{Node, Readiness};
use crate::model::status::PoolStatus;
use crate::model::text::some_of;

/// Create calls of one group that may be under way.
const CREATES: usize = 10;
/// Other steps of one group that may be under way, so that no group starves the rest.
const STEPS: usize = 16;

/// What a pass has decided. Its steps may start only once the ledger that it changed is stored.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Pass {
    /// What to start now.
    pub steps: Vec<Step>,
    /// How each group stands.
    pub pools: BTreeMap<Name, PoolStatus>,
    /// What the drains are to do.
    pub demands: MachineDemands,
}

fn add_demands(group: &GroupMachines<'_>, demands: &mut MachineDemands) {
    match group.goal {
        GroupGoal::Keep(_, size) => demands.sizes.extend(size.map(|size| (group.name.clone(), size))),
        GroupGoal::Empty => drop(demands.sizes.insert(group.name.clone(), 0)),
        GroupGoal::Release => return,
        GroupGoal::Unknown => {}
    }
    for member in group.members.iter().filter(|member| member.node.is_some()) {
        let machine = &member.machine;
        let name = || machine.name.to_string();
        // A listing can miss a machine, and then the word of its Node counts.
        let has_stopped = machine.is_gone() || (member.observed.is_some() && !member.runs());
        demands.down.extend(has_stopped.then(name));
        demands.outdated.extend((member.outdated.is_some() && group.next_window.is_none()).then(name));
        if let Some(Leaving { reason: why, cause: reason, since, is_drained }) = machine.leaving.clone() {
            let is_over = is_drained || machine.is_gone();
            demands
                .leaving
                .insert(name(), Removal { group: group.name.clone(), reason, why, since, is_over });
        }
    }
}

/// Puts on record what the autoscaler is told, so that any replica can answer it.
fn note_for_autoscaler(state: &mut ClusterState, group: &GroupMachines<'_>, obstacle: Option<&str>) {
    let GroupGoal::Keep(template, Some(_)) = &group.goal else { return };
    let spec = state.groups.get(&group.name).and_then(|stored| stored.in_force());
    if spec.is_some_and(|spec| state.autoscales(&group.name, spec)) {
        let pool = state.cluster.pools.entry(group.name.clone()).or_default();
        pool.obstacle = obstacle.map(Into::into);
        pool.shape = super::shape::seen_shape(group, template.flavor.as_ref(), &template.revision)
            .or(pool.shape.take());
    }
}

/// The step for a Node that has no provider ID, and that no cloud's controller is about to give one.
fn provider_id_step(member: &MachineState<'_>) -> Option<StepAction> {
    let node = member.node.filter(|node| node.provider_id.is_empty() && !node.awaits_cloud_controller())?;
    member.machine.own_provider_id().map(|_| StepAction::SetProviderId(node.uid.clone()))
}

impl<'a> PlannerInput<'a> {
    /// Updates the ledger and says what to do. `load` counts the instances of each host, and `seed`
    /// must be new and random, since the names of new machines come from it.
    pub fn plan(&self, state: &mut ClusterState, mut load: Load, seed: &str) -> Pass {
        let by_name = sync_ledger(state, self);
        let mut pass = Pass::default();
        for mut group in self.groups(state, &by_name) {
            self.pin_size(state, &mut group);
            let is_paused = state.cluster.paused.contains(&group.name);
            let ignored = if is_paused { self.ignore_drift_while_paused(&mut group) } else { 0 };
            let mut decider = Decider { state, group: &mut group, now: self.now };
            let is_blocked = decider.review_drains();
            let mut obstacle = None;
            match &decider.group.goal {
                GroupGoal::Keep(template, Some(size)) if self.listings.contains_key(&template.scope) => {
                    let template = template.clone();
                    let size = *size;
                    let locations = self.locations(decider.state, &template);
                    let lacking =
                        decider.keep_at(size, Limits { cannot_create: locations.is_err(), is_blocked });
                    let asked = group.count(|member| member.machine.stage == Stage::Requested);
                    for number in 0..lacking.min(CREATES.saturating_sub(asked)) {
                        let seed = format!("{seed}/{}/{number}", group.name);
                        let locations = locations.as_deref().unwrap_or_default();
                        pass.steps
                            .extend(self.request(state, &mut group, &template, locations, &mut load, &seed));
                    }
                    obstacle = locations.err();
                }
                GroupGoal::Empty => decider.remove_each(|_| Some(DELETED)),
                GroupGoal::Keep(..) => drop(pass.demands.undecided.insert(group.name.clone())),
                GroupGoal::Release | GroupGoal::Unknown => {}
            }
            add_demands(&group, &mut pass.demands);
            note_for_autoscaler(state, &group, obstacle.as_deref());
            let mut due = self.due(&group);
            due.retain(|step| !(is_paused && matches!(step.action, StepAction::SetMetadata(_))));
            let mut status = self.pool_status(state, &group, &due, obstacle);
            if let GroupGoal::Keep(template, _) = &group.goal
                && status.pending == 0
            {
                status.imbalance =
                    self.imbalance(&group, template, &self.locations(state, template).unwrap_or_default());
            }
            pass.pools
                .insert(group.name.clone(), PoolStatus { outdated: status.outdated + ignored, ..status });
            let room =
                STEPS.saturating_sub(group.count(|member| self.step_history.is_busy(&member.machine.name)));
            let ready = due.into_iter().filter(|step| self.can_start(step));
            pass.steps.extend(ready.take(room));
        }
        pass
    }

    /// Has a paused group treat its outdated machines as current, so that it still scales and heals, and
    /// returns how many those are. An order to replace a machine or to drain a host still holds.
    fn ignore_drift_while_paused(&self, group: &mut GroupMachines<'_>) -> usize {
        let is_ordered = |machine: &Machine| {
            machine.order.is_some()
                || matches!(machine.location, HostOrRegion::Host(id) if self.fleet.hosts.get(&id).is_some_and(|host| host.draining))
        };
        let members = group.members.iter_mut().filter(|member| !is_ordered(&member.machine));
        members.filter_map(|member| member.outdated.take().filter(|_| member.stays())).count()
    }

    fn pin_size(&self, state: &mut ClusterState, group: &mut GroupMachines<'_>) {
        if matches!(&group.goal, GroupGoal::Keep(template, None) if state.cluster.listed_scopes.contains(&template.scope))
        {
            let spec = state.groups.get(&group.name).and_then(|stored| stored.in_force());
            if let Some(size) =
                spec.filter(|spec| state.autoscales(&group.name, spec)).map(|spec| group.first_size(spec))
            {
                state.set_scale(&group.name, size, None, self.now);
            } else {
                state.cluster.pools.entry(group.name.clone()).or_default().size =
                    group.found_size().try_into().ok();
            }
            let size = state.groups.get(&group.name).and_then(|group| state.size_of(group));
            if let GroupGoal::Keep(_, unknown) = &mut group.goal {
                *unknown = size.map(|size| size as usize);
            }
        }
    }

    /// Where a machine can be made just now, or why nowhere.
    pub(super) fn locations(
        &self,
        state: &ClusterState,
        template: &Template,
    ) -> Result<Vec<HostOrRegion>, String> {
        let listing = self.listings.get(&template.scope).ok_or("its machines are yet to be listed")?;
        let errors = some_of(&listing.errors, 3);
        if !state.cluster.listed_scopes.contains(&template.scope) {
            return Err(format!("it may have machines that cannot be seen: {errors}"));
        }
        if let Some(refusal) = ownership_conflict(state, listing) {
            return Err(refusal);
        }
        let mut locations: Vec<_> = listing.reached.iter().cloned().collect();
        if let ProviderScope::Lxd(_) = template.scope {
            let placement = self.placement(template).map_err(|problem| problem.message)?;
            placement.choose(&Load::new()).map_err(|problem| problem.message)?;
            locations = placement
                .eligible()
                .map(HostOrRegion::Host)
                .filter(|host| listing.reached.contains(host))
                .collect();
        }
        match (locations.is_empty(), errors.is_empty()) {
            (false, _) => Ok(locations),
            (true, true) => Err("its hosts are yet to be listed".into()),
            (true, false) => Err(errors),
        }
    }

    /// Puts a new machine on record, in the failure domain or zone that has the fewest of its group.
    fn request(
        &self,
        state: &mut ClusterState,
        group: &mut GroupMachines<'a>,
        template: &Arc<Template>,
        locations: &[HostOrRegion],
        load: &mut Load,
        seed: &str,
    ) -> Option<Step> {
        let name = template.namer.name(seed);
        if state.machines.contains_key(&name) || self.nodes.contains_key(name.as_str()) {
            return None;
        }
        let last_failed =
            state.cluster.pools.get(&group.name).and_then(|pool| Some(&pool.backoff.as_ref()?.location));
        let location = self.best_location(group, template, locations, last_failed, load)?.clone();
        let topology = self.fleet.topology_at(&template.spread, &location);
        let domain = self.fleet.domain_at(&template.spread, &location);
        let own_template =
            topology.as_ref().map_or_else(|| template.clone(), |topology| Arc::new(template.at(topology)));
        if let HostOrRegion::Host(id) = location {
            *load.entry(id).or_default() += 1;
        }
        let crowd = |zone: &&String| {
            group.count(|member| is_current(member) && member.machine.zone.as_ref() == Some(zone))
        };
        let machine = state.put_machine(Machine {
            name,
            group: group.name.clone(),
            scope: template.scope.clone(),
            location,
            zone: template.zones.iter().min_by_key(crowd).cloned(),
            id: None,
            revision: template.revision.clone(),
            topology,
            provider_id: None,
            created_at: self.now,
            stage: Stage::Requested,
            has_joined: false,
            has_token: template.bootstrap.format == JoinFormat::Kubeadm,
            node_missing_since: None,
            order: None,
            leaving: None,
        });
        let listing = self.listings.get(&template.scope);
        let health = Health::Booting;
        group.members.push(MachineState {
            machine: machine.clone(),
            node: None,
            observed: None,
            listing,
            health,
            drain: None,
            has_opted_out_pod: false,
            domain,
            outdated: None,
        });
        Some(Step { machine, action: StepAction::Create(own_template) })
    }

    /// The next step of each machine, whether or not it can start now.
    fn due(&self, group: &GroupMachines<'_>) -> Vec<Step> {
        let step = |member: &MachineState<'_>| {
            Some(Step { action: self.next(group, member)?, machine: member.machine.clone() })
        };
        let mut due: Vec<_> = group.members.iter().filter_map(step).collect();
        if let GroupGoal::Keep(template, _) = &group.goal {
            due.extend(group.orphan_nodes.iter().filter_map(|node| self.delete_orphan_node(template, node)));
        }
        // Those that have waited longest go first.
        due.sort_by_cached_key(|step| self.step_history.last(&step.machine.name).map(|last| last.at));
        due
    }

    fn next(&self, group: &GroupMachines<'_>, member: &MachineState<'_>) -> Option<StepAction> {
        let machine = &member.machine;
        let is_over = machine.has_joined
            || (machine.is_gone() && (!member.stays() || matches!(group.goal, GroupGoal::Release)));
        if matches!(group.goal, GroupGoal::Unknown) && member.stays() {
            return None;
        } else if machine.has_token && is_over {
            return Some(StepAction::DeleteToken);
        } else if member.is_paused() {
            return None;
        } else if matches!(group.goal, GroupGoal::Release) && !machine.is_gone() {
            return self.next_to_release(member);
        }
        match (machine.stage, &machine.leaving, member.observed) {
            (Stage::Gone(_), leaving, _) => {
                member.node.filter(|_| leaving.is_some()).map(|node| StepAction::DeleteNode(node.uid.clone()))
            }
            (Stage::Requested, ..) => member.listing.map(|_| StepAction::Probe),
            (_, Some(leaving), _) if leaving.is_drained => member.listing.map(|_| StepAction::Delete),
            (_, _, None) if member.listing.is_some_and(|listing| self.is_news(machine, listing.at)) => {
                Some(StepAction::Probe)
            }
            (_, Some(_), _) => member.node.is_none().then_some(StepAction::FindNode),
            (_, _, Some(seen)) if seen.power == Power::Unstarted => Some(StepAction::Start),
            (_, _, seen) => {
                let GroupGoal::Keep(template, _) = &group.goal else { return None };
                if let Some(action) = provider_id_step(member) {
                    return Some(action);
                }
                // An outdated machine keeps the metadata that it was made with, until it is replaced.
                let seen = seen.filter(|_| member.outdated.is_none() && member.failure().is_none())?;
                let mut edit = MetadataEdit::new(&template.metadata, &template.key_marks, seen)?;
                edit.remove.retain(|key| !template.released.contains(key));
                Some(StepAction::SetMetadata(edit))
            }
        }
    }

    /// Whether a listing was begun after the machine's last step ended.
    pub(super) fn is_news(&self, machine: &Machine, listed_at: Timestamp) -> bool {
        self.step_history.last(&machine.name).is_none_or(|last| last.at < listed_at)
    }

    fn can_start(&self, step: &Step) -> bool {
        let machine = &step.machine;
        let is_timely = match step.action {
            StepAction::Probe if machine.stage == Stage::Requested => {
                self.now.duration_since(machine.created_at) >= SETTLE
            }
            StepAction::Start | StepAction::SetMetadata(_) | StepAction::Unmark => {
                self.listings.get(&machine.scope).is_some_and(|listing| self.is_news(machine, listing.at))
            }
            _ => true,
        };
        is_timely && self.step_history.allows(&machine.name, &step.action, self.now)
    }

    /// Deletes the long-dead Node of a machine that is in no host or region, as is left if the store is lost
    /// between deleting a machine and deleting its Node.
    fn delete_orphan_node(&self, template: &Template, node: &Node) -> Option<Step> {
        let listing = self.listings.get(&template.scope).filter(|listing| listing.errors.is_empty())?;
        let is_dead = node.readiness != Readiness::Ready
            && template.healing.unready_timeout.end(node.readiness_since) <= self.now.min(listing.at);
        let machine = Machine {
            name: node.name.parse().ok().filter(|_| is_dead && !node.paused)?,
            group: template.group.clone(),
            scope: template.scope.clone(),
            location: listing.reached.first()?.clone(),
            zone: None,
            id: None,
            revision: String::new(),
            topology: None,
            provider_id: None,
            created_at: node.created_at,
            stage: Stage::Gone(listing.at),
            has_joined: true,
            has_token: false,
            node_missing_since: None,
            order: None,
            leaving: None,
        };
        Some(Step { machine: Arc::new(machine), action: StepAction::DeleteNode(node.uid.clone()) })
    }
}
