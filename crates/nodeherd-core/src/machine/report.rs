//! How groups and machines stand, in words.

use super::decide::is_current;
use super::group::{GroupGoal, GroupMachines, Health, MachineState};
use super::ledger::observed_by_name;
use super::user_data::log_of;
use super::{PlannerInput, Step, StepOutcome};
use crate::model::cluster::ClusterState;
use crate::model::disruption::{DisruptionReason, DrainPhase, DrainStatus, Wait};
use crate::model::machine::{HostOrRegion, Stage};
use crate::model::name::Name;
use crate::model::node::{Node, Readiness};
use crate::model::status::PoolStatus;
use crate::model::text::{count, digest, some_of};

/// One machine, for a list.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MachineReport {
    /// Its name.
    pub name: Name,
    /// Its group.
    pub group: Name,
    /// Its id in the cloud, or else its name.
    pub id: String,
    /// Its host or zone.
    pub host: Option<String>,
    /// A short hash of what it was made from.
    pub revision: String,
    /// Where it is in its life.
    pub phase: MachinePhase,
    /// Why it has failed, is outdated or leaves.
    pub note: Option<String>,
}

/// Where a machine is in its life.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MachinePhase {
    /// Its driver has been asked for it.
    Creating,
    /// It exists, and its Node is yet to be Ready and complete.
    Booting,
    /// Its Node is Ready.
    Ready,
    /// Its Node is not Ready, and may yet recover.
    Unready,
    /// It is to be replaced.
    Failed,
    /// Its pods are being evicted.
    Draining,
    /// It is being deleted.
    Deleting,
}

fn phase(member: &MachineState<'_>) -> MachinePhase {
    match (&member.machine.leaving, &member.health) {
        (Some(leaving), _) if leaving.is_drained || member.machine.is_gone() => MachinePhase::Deleting,
        (Some(_), _) if member.removal().is_none_or(|drain| drain.wait().is_none()) => MachinePhase::Draining,
        _ if member.machine.stage == Stage::Requested => MachinePhase::Creating,
        (_, Health::Booting) => MachinePhase::Booting,
        (_, Health::Ready) => MachinePhase::Ready,
        (_, Health::Unready) => MachinePhase::Unready,
        (_, Health::FailedBeforeJoin(_) | Health::Failed(_)) => MachinePhase::Failed,
    }
}

/// Whether anything of it is left.
pub(super) fn remains(member: &MachineState<'_>) -> bool {
    !member.machine.is_tombstone() || member.node.is_some()
}

/// What the first such drain of a machine that is to go waits for.
fn first_drain(group: &GroupMachines<'_>, is: impl Fn(&DrainStatus) -> bool) -> Option<String> {
    let told = |member: &MachineState<'_>| {
        Some(format!("{}: {}", member.machine.name, member.removal().filter(|drain| is(drain))?.text))
    };
    group.members.iter().find_map(told)
}

fn names(group: &GroupMachines<'_>, is: impl Fn(&MachineState<'_>) -> bool) -> Option<String> {
    let names: Vec<_> =
        group.members.iter().filter(|member| is(member)).map(|member| member.machine.name.as_str()).collect();
    (!names.is_empty()).then(|| some_of(&names, 3))
}

impl PlannerInput<'_> {
    fn host_of(&self, member: &MachineState<'_>) -> Option<String> {
        match &member.machine.location {
            HostOrRegion::Host(id) => self.fleet.hosts.get(id).map(|host| host.name.clone()),
            HostOrRegion::Cloud(_) => member.machine.zone.clone(),
        }
    }

    /// The machines on record.
    pub fn machines(&self, state: &ClusterState) -> Vec<MachineReport> {
        let mut reports = Vec::new();
        for group in self.groups(state, &observed_by_name(state, self.listings)) {
            for member in group.members.iter().filter(|member| remains(member)) {
                let machine = &member.machine;
                let note = match (&group.goal, &machine.leaving, &member.health) {
                    (_, Some(leaving), _) => Some(leaving.reason.clone()),
                    (GroupGoal::Unknown, ..) => {
                        Some("its group is not declared here; --prune deletes it".into())
                    }
                    (GroupGoal::Keep(template, _), _, Health::Booting) if member.node.is_none() => {
                        Some(format!("it logs its join to {}", log_of(template.bootstrap.format)))
                    }
                    _ => member.failure().or(member.outdated.map(|(_, why)| why)).map(Into::into),
                };
                reports.push(MachineReport {
                    name: machine.name.clone(),
                    group: group.name.clone(),
                    id: machine.id.clone().unwrap_or_else(|| machine.name.to_string()),
                    host: self.host_of(member),
                    revision: digest(machine.revision.rsplit_once('.').map_or("", |(start, _)| start), 8),
                    phase: phase(member),
                    note,
                });
            }
        }
        reports
    }

    /// `obstacle` is why no machine can be made.
    pub(super) fn pool_status(
        &self,
        state: &ClusterState,
        group: &GroupMachines<'_>,
        due: &[Step],
        obstacle: Option<String>,
    ) -> PoolStatus {
        let orphan_nodes = group.schedulable_orphans();
        let mut status = PoolStatus {
            machines: group.count(|member| !member.machine.is_gone()),
            ready: orphan_nodes + group.count(|member| member.stays() && member.health == Health::Ready),
            outdated: group.count(|member| member.stays() && member.outdated.is_some()),
            ..PoolStatus::default()
        };
        let size = match &group.goal {
            GroupGoal::Unknown => return status,
            GroupGoal::Empty | GroupGoal::Release => 0,
            GroupGoal::Keep(template, size) => {
                status.size = *size;
                let listing = self.listings.get(&template.scope);
                let Some(size) = size.filter(|_| listing.is_some()) else {
                    let fault = listing.map(|listing| some_of(&listing.errors, 3));
                    return PoolStatus {
                        pending: 1,
                        activity: Some("listing its machines".into()),
                        fault,
                        ..status
                    };
                };
                size
            }
        };
        let is_settled = |member: &MachineState<'_>| is_current(member) && member.health == Health::Ready;
        let current = group.count(is_current);
        let settled = group.count(is_settled);
        let lacking = size.saturating_sub(current + orphan_nodes);
        let other_steps =
            due.iter().filter(|step| step.machine.leaving.is_none() && step.machine.has_joined).count();
        status.pending = lacking
            + orphan_nodes
            + settled.saturating_sub(size)
            + other_steps
            + group.count(|member| remains(member) && !is_settled(member));
        // What cannot be seen cannot be called converged.
        let unseen = self.unseen(group);
        status.pending = status.pending.max(unseen.is_some().into());
        if status.pending == 0 {
            return status;
        }
        let is_in = |member: &MachineState<'_>, phases: &[MachinePhase]| {
            remains(member) && phases.contains(&phase(member))
        };
        status.is_working = group.members.iter().any(|member| {
            is_in(member, &[MachinePhase::Creating, MachinePhase::Deleting])
                && member.listing.is_some()
                && !member.is_paused()
        }) || group.members.iter().any(|member| {
            is_in(member, &[MachinePhase::Draining]) && !member.machine.has_joined && !member.is_paused()
        });
        let is_scheduled = |member: &MachineState<'_>| match member.removal() {
            Some(drain) => matches!(drain.wait(), Some(Wait::Window(_))),
            None => member.stays() && member.outdated.is_some() && member.health == Health::Ready,
        };
        let staying = group.members.iter().filter(|member| member.stays()).count() + orphan_nodes;
        let is_all_scheduled =
            group.count(|member| remains(member) && !is_settled(member) && !is_scheduled(member)) == 0;
        status.next_window = group
            .next_window
            .filter(|_| is_all_scheduled && staying >= size && due.is_empty() && unseen.is_none());
        status.activity = Some(self.activity(group, due, &status));
        let failed = due.iter().find_map(|step| {
            match &self.step_history.last_try(&step.machine.name, &step.action)?.outcome {
                StepOutcome::Failed(why) => Some(format!("{}: {why}", step.machine.name)),
                _ => None,
            }
        });
        let unready = || {
            names(group, |member| is_in(member, &[MachinePhase::Unready]))
                .map(|names| format!("not Ready: {names}"))
        };
        let is_stalled =
            |drain: &DrainStatus| matches!(drain.wait(), Some(Wait::OptOut | Wait::Outage | Wait::Pause));
        status.fault = failed
            .or(unseen)
            .or_else(unready)
            .or_else(|| first_drain(group, is_stalled))
            .or_else(|| self.untimed_wait(state, group));
        status.stuck = self.stuck(state, group, due, size).or(obstacle.filter(|_| lacking > 0));
        status
    }

    /// What holds a group up with no timeout of its own.
    fn untimed_wait(&self, state: &ClusterState, group: &GroupMachines<'_>) -> Option<String> {
        if group.schedulable_orphans() > 0 {
            let names: Vec<_> = group.orphan_nodes.iter().map(|node| &node.name).collect();
            return Some(format!(
                "no host or cloud shows the machines of {}; enrol their hosts, or delete those Nodes",
                some_of(&names, 3)
            ));
        }
        let cluster = &state.cluster.spec;
        let is_overdue = |node: &Node| {
            let awaits_facts =
                cluster.gate_until.is_some() && self.now < cluster.gate_timeout.end(node.created_at);
            node.is_gated() && node.readiness == Readiness::Ready && !awaits_facts
        };
        let gated = names(group, |member| member.stays() && member.node.is_some_and(is_overdue));
        gated.map(|names| format!("the gate stays on {names}; `nodeherd node list` says why"))
    }

    fn unseen(&self, group: &GroupMachines<'_>) -> Option<String> {
        let member =
            group.members.iter().find(|member| !member.machine.is_gone() && member.listing.is_none())?;
        let listing = self.listings.get(&member.machine.scope);
        let why = match (&member.machine.location, listing.map(|listing| some_of(&listing.errors, 3))) {
            (_, None) => "it is yet to be listed".into(),
            (HostOrRegion::Host(_), Some(errors)) => {
                format!("{errors}; `nodeherd host remove --force` writes off a dead host")
            }
            (HostOrRegion::Cloud(location), Some(errors)) if errors.is_empty() => {
                format!("it is in {location}, and the cloud's credentials now lead elsewhere")
            }
            (HostOrRegion::Cloud(_), Some(errors)) => errors,
        };
        Some(format!("{} cannot be seen: {why}", member.machine.name))
    }

    fn waiting(&self, step: &Step) -> Option<String> {
        match &self.step_history.last_try(&step.machine.name, &step.action)?.outcome {
            StepOutcome::Waiting(what) => Some(format!("{}: {what}", step.machine.name)),
            _ => None,
        }
    }

    fn activity(&self, group: &GroupMachines<'_>, due: &[Step], status: &PoolStatus) -> String {
        let mut parts =
            vec![format!("{} of {} ready", status.ready, count(status.size.unwrap_or(0), "machine"))];
        let busy_phases = [
            (MachinePhase::Creating, "creating"),
            (MachinePhase::Booting, "booting"),
            (MachinePhase::Draining, "draining"),
            (MachinePhase::Deleting, "deleting"),
        ];
        for (busy_phase, word) in busy_phases {
            parts.extend(
                names(group, |member| remains(member) && phase(member) == busy_phase)
                    .map(|names| format!("{word} {names}")),
            );
        }
        parts.extend((status.outdated > 0).then(|| format!("{} to replace", status.outdated)));
        parts.extend(due.iter().find_map(|step| self.waiting(step)));
        let is_telling = |drain: &DrainStatus| {
            matches!(drain.phase, DrainPhase::Evicting | DrainPhase::Waiting(Wait::Budget))
        };
        parts.extend(
            first_drain(group, |drain| drain.is_blocked && is_telling(drain))
                .or_else(|| first_drain(group, is_telling)),
        );
        parts.extend(status.next_window.map(|opening| format!("its next window opens at {opening:.0}")));
        parts.join("; ")
    }

    fn stuck(
        &self,
        state: &ClusterState,
        group: &GroupMachines<'_>,
        due: &[Step],
        size: usize,
    ) -> Option<String> {
        if let Some(failed) = first_drain(group, |drain| drain.has_failed) {
            return Some(failed);
        }
        if let Some((ill, all)) = group.too_many_unhealthy(size) {
            return Some(format!(
                "{ill} of {all} machines are unhealthy, so the cause may lie elsewhere and none is replaced; \
                 `nodeherd nodegroup replace` goes ahead"
            ));
        }
        if let Some(backoff) = state.cluster.pools.get(&group.name).and_then(|pool| pool.backoff.as_ref()) {
            let next = if self.now < backoff.until {
                format!("next at {:.0}", backoff.until)
            } else {
                "trying again".into()
            };
            return Some(format!("{} (failed tries: {}; {next})", backoff.reason, backoff.failures));
        }
        let has_excess = group.count(is_current) > size;
        let has_to_go = |member: &MachineState<'_>| {
            has_excess || !is_current(member) || member.failure().is_some() || member.machine.order.is_some()
        };
        let is_held = |member: &MachineState<'_>| member.is_paused() && has_to_go(member);
        if !due.is_empty()
            || group.count(|member| {
                remains(member) && !member.is_paused() && phase(member) != MachinePhase::Ready
            }) > 0
        {
            return None;
        }
        let is_in_the_way = |member: &MachineState<'_>| {
            let is_held_out =
                member.drain.is_none_or(|drain| drain.has_failed || drain.reason == DisruptionReason::Manual);
            is_current(member) && is_held_out && member.node.is_some_and(|node| node.unschedulable)
        };
        let cordoned = names(group, is_in_the_way).filter(|_| {
            group.next_window.is_none()
                && group.count(|member| member.stays() && member.outdated.is_some()) > 0
                && group.count(|member| !member.stays() && remains(member)) == 0
        });
        let cordoned = cordoned.map(|names| {
            format!("no machine can go within the budget while others keep {names} cordoned; uncordon, or raise maxUnavailable")
        });
        names(group, is_held).map(|names| format!("paused, and so left alone: {names}")).or(cordoned)
    }
}
