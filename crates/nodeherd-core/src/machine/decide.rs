//! Which of a group's machines go, and how many come.
//!
//! ```text
//! keep what is wanted again -> dismiss the failed -> trim to size -> retire the outdated -> make up the size
//! ```

use std::collections::HashMap;

use jiff::Timestamp;

use super::group::{Cause, GroupMachines, Health, MachineState};
use super::steps::note_drained;
use super::{ProviderError, remove_failed_launch, start_removal};
use crate::model::cluster::ClusterState;
use crate::model::disruption::{DisruptionReason, DrainPhase, Wait};
use crate::model::machine::{HostId, Order, Stage};
use crate::model::node::Node;

pub(super) const SURPLUS: Cause<'_> = (DisruptionReason::ScaleDown, "the group is larger than its size");
pub(super) const REMOVED: Cause<'_> = (DisruptionReason::Delete, "its removal was asked for");
pub(super) const DELETED: Cause<'_> = (DisruptionReason::Delete, "its group is deleted");
/// The share of unhealthy machines, in percent, past which the fault is unlikely to be theirs.
const MOST_UNHEALTHY: usize = 40;
const LEAST_SIZE: usize = 3;

/// What holds a group back.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Limits {
    /// No machine can be made just now, so none that serves is given up in the hope of one.
    pub cannot_create: bool,
    /// A drain has timed out, so no further one begins.
    pub is_blocked: bool,
}

/// Changes the ledger and the members together.
pub(super) struct Decider<'a, 'h> {
    pub state: &'h mut ClusterState,
    pub group: &'h mut GroupMachines<'a>,
    pub now: Timestamp,
}

impl GroupMachines<'_> {
    pub fn count(&self, is: impl Fn(&MachineState<'_>) -> bool) -> usize {
        self.members.iter().filter(|member| is(member)).count()
    }

    /// How many of how many machines are unhealthy, if that is too many to go on replacing them.
    pub fn too_many_unhealthy(&self, size: usize) -> Option<(usize, usize)> {
        #[expect(clippy::redundant_closure_for_method_calls, reason = "the path would fix the lifetime")]
        let all = self.count(|member| member.stays());
        let ill = self
            .count(|member| member.stays() && matches!(member.health, Health::Unready | Health::Failed(_)));
        (size.min(all) >= LEAST_SIZE && ill * 100 > all * MOST_UNHEALTHY).then_some((ill, all))
    }

    /// The indexes of some machines, the most dispensable first: those that take no pods, then those
    /// from the most crowded failure domain, then the newest. Those that are paused, opted out or in an operation come last.
    pub fn ranked(&self, is: impl Fn(&MachineState<'_>) -> bool) -> Vec<usize> {
        let mut all: Vec<_> = self.members.iter().enumerate().filter(|(_, member)| is(member)).collect();
        all.sort_by_cached_key(|(_, member)| {
            (!member.is_schedulable(), &member.health, member.machine.created_at)
        });
        // Current machines that are not up for choice crowd their domain all the same.
        let mut others: HashMap<_, usize> = HashMap::new();
        for member in self.members.iter().filter(|member| is_current(member) && !is(member)) {
            *others.entry(neighbourhood(member)).or_default() += 1;
        }
        let mut crowds: HashMap<_, usize> = HashMap::new();
        let mut ranked = Vec::new();
        for (age, (index, member)) in all.into_iter().enumerate() {
            let others = others.get(&neighbourhood(member)).copied().unwrap_or(0);
            let crowd = crowds.entry(neighbourhood(member)).or_default();
            *crowd += 1;
            let reason = member.outdated.map_or(DisruptionReason::ScaleDown, |(reason, _)| reason);
            ranked.push((
                (!member.is_paused(), !member.is_reluctant(reason)),
                !member.is_schedulable(),
                &member.health,
                member.listing.is_some(),
                (others + *crowd, *crowd),
                age,
                index,
            ));
        }
        ranked.sort_unstable();
        ranked.into_iter().rev().map(|rank| rank.6).collect()
    }

    /// The same, but in no order if there are no more than `room`, since none then has to be chosen.
    pub fn ranked_if_over(&self, room: usize, is: impl Fn(&MachineState<'_>) -> bool) -> Vec<usize> {
        let all: Vec<_> = self
            .members
            .iter()
            .enumerate()
            .filter(|(_, member)| is(member))
            .map(|(index, _)| index)
            .collect();
        if all.len() > room { self.ranked(is) } else { all }
    }
}

/// What machines have in common that fail together: their domain, else their host, else their zone.
fn neighbourhood<'m>(member: &'m MachineState<'_>) -> (Option<&'m String>, Option<HostId>) {
    match &member.domain {
        Some(domain) => (Some(domain), None),
        None => (member.machine.zone.as_ref(), member.machine.location.host()),
    }
}

pub(super) fn is_current(member: &MachineState<'_>) -> bool {
    member.stays() && member.outdated.is_none()
}

impl Decider<'_, '_> {
    fn refresh(&mut self, index: usize) {
        if let Some(member) = self.group.members.get_mut(index)
            && let Some(machine) = self.state.machines.get(&member.machine.name)
        {
            member.machine = machine.clone();
        }
    }

    /// Returns whether it goes. A paused Node is left alone, whatever the reason.
    fn remove(&mut self, index: usize, cause: Cause<'_>) -> bool {
        let (_, reason) = cause;
        let Some(member) = self.group.members.get(index).filter(|member| !member.is_paused()) else {
            return false;
        };
        if member.failure().is_some()
            && !member.machine.has_joined
            && member.outdated.is_none()
            && member.failure() == Some(reason)
        {
            remove_failed_launch(self.state, &member.machine, &ProviderError::transient(reason), self.now);
        } else {
            start_removal(self.state, &member.machine, cause, self.now);
        }
        self.refresh(index);
        true
    }

    /// Dismisses each machine for which there is a reason.
    pub fn remove_each(&mut self, cause: impl for<'m> Fn(&'m MachineState<'_>) -> Option<Cause<'m>>) {
        let staying = self.group.members.iter().enumerate().filter(|(_, member)| member.stays());
        let going = staying
            .filter_map(|(index, member)| cause(member).map(|(reason, why)| (index, reason, why.to_owned())));
        for (index, reason, why) in going.collect::<Vec<_>>() {
            self.remove(index, (reason, &why));
        }
    }

    /// Takes note of the drains that are over. Returns whether any has timed out.
    pub fn review_drains(&mut self) -> bool {
        for index in 0..self.group.members.len() {
            let member = &self.group.members[index];
            if member.removal().is_some_and(|drain| drain.phase == DrainPhase::Drained) {
                note_drained(self.state, &member.machine.name);
                self.refresh(index);
            }
        }
        self.group.members.iter().filter_map(MachineState::removal).any(|drain| drain.has_failed)
    }

    fn take_back(&mut self, index: usize) {
        let name = self.group.members[index].machine.name.clone();
        self.state.change_machine(&name, |machine| machine.leaving = None);
        self.refresh(index);
    }

    /// Takes back the choice of a machine that cannot start, if another could go in its place.
    fn choose_again(&mut self) {
        for index in 0..self.group.members.len() {
            let member = &self.group.members[index];
            let Some(drain) = member.removal().filter(|drain| drain.wait() == Some(Wait::OptOut)) else {
                continue;
            };
            let can_stand_in = |other: &MachineState<'_>| {
                let is_alike = other.outdated.is_some() == member.outdated.is_some();
                other.stays() && is_alike && !other.is_paused() && !other.is_reluctant(drain.reason)
            };
            if self.group.members.iter().any(can_stand_in) {
                self.take_back(index);
            }
        }
    }

    /// Takes back drains of sound machines that a later change has made wanted again.
    fn cancel_drains(&mut self, size: usize) {
        let lacking = size.saturating_sub(self.group.count(is_current));
        let is_sound = |member: &MachineState<'_>| {
            let machine = &member.machine;
            machine.leaving.as_ref().is_some_and(|leaving| !leaving.is_drained)
                && (machine.order, member.outdated, &member.health) == (None, None, &Health::Ready)
        };
        for index in self.group.ranked(is_sound).into_iter().rev().take(lacking) {
            self.take_back(index);
        }
    }

    /// Decides who goes, and returns how many machines to make.
    pub fn keep_at(&mut self, size: usize, limits: Limits) -> usize {
        self.cancel_drains(size);
        self.choose_again();
        let has_too_many_unhealthy = self.group.too_many_unhealthy(size).is_some();
        self.remove_each(|member| match (member.machine.order, &member.health, member.outdated) {
            (Some(Order::Remove), ..) => Some(REMOVED),
            (Some(Order::Replace), Health::Unready | Health::Failed(_), cause) => {
                cause.map(|(_, why)| (DisruptionReason::Healing, why))
            }
            (_, _, Some(cause)) if member.has_never_served() => Some(cause),
            (_, Health::FailedBeforeJoin(why), _) => Some((DisruptionReason::Healing, why)),
            (_, Health::Failed(why), _) if !has_too_many_unhealthy => Some((DisruptionReason::Healing, why)),
            _ => None,
        });
        // One that is to be removed and is paused must not cost another its place.
        let current = self
            .group
            .ranked_if_over(size, |member| is_current(member) && member.machine.order != Some(Order::Remove));
        for index in current.iter().take(current.len().saturating_sub(size)) {
            self.remove(*index, SURPLUS);
        }

        let (surge, unavailable) = self.group.rollout.budget(size);
        // Outside a window no surge is made, since it would only stand idle.
        let is_open = self.group.next_window.is_none();
        let is_due = |member: &MachineState<'_>| {
            is_open
                && member.stays()
                && member.outdated.is_some()
                && (!has_too_many_unhealthy || member.machine.order.is_some())
        };
        let is_failing = self
            .state
            .cluster
            .pools
            .get(&self.group.name)
            .is_some_and(|pool| pool.backoff.as_ref().is_some_and(|backoff| self.now < backoff.until));
        if !limits.is_blocked {
            let least = size.saturating_sub(if limits.cannot_create || is_failing { 0 } else { unavailable });
            self.retire(&self.group.ranked(is_due), least);
        }

        // One on a host that does not answer cannot be deleted, and must not hold up its replacement.
        let takes_room = |member: &MachineState<'_>| {
            member.stays() || (!member.machine.is_gone() && member.listing.is_some())
        };
        let room = (size + surge).saturating_sub(self.group.count(takes_room));
        let lacking = size.saturating_sub(self.group.count(|member| member.stays() && !is_due(member)));
        if limits.cannot_create || is_failing {
            0
        } else {
            lacking.min(room).saturating_sub(self.group.schedulable_orphans())
        }
    }

    /// Dismisses outdated machines while at least `least` serve. One that takes no pods goes as soon
    /// as that many could serve without it, as in a Deployment.
    fn retire(&mut self, due: &[usize], least: usize) {
        let mut serving = self.group.count(|member| member.stays() && member.is_schedulable());
        let mut hoped = self
            .group
            .count(|member| member.stays() && (member.outdated.is_some() || member.is_schedulable()));
        for &index in due {
            let member = &self.group.members[index];
            let is_schedulable = member.is_schedulable();
            let Some(cause) = member.outdated else { continue };
            let can_go = member.listing.is_some()
                && member.machine.stage == Stage::Present
                && !member.node.is_some_and(Node::is_in_operation);
            // A listing may have missed it, so the word of its Node counts too.
            let may_serve =
                member.health == Health::Ready && member.node.is_some_and(|node| !node.is_closed());
            let is_spare = !may_serve || serving >= least + usize::from(is_schedulable);
            if can_go && hoped > least && is_spare && self.remove(index, cause) {
                hoped -= 1;
                serving -= usize::from(is_schedulable);
            }
        }
    }
}
