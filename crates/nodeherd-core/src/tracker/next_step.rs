//! How much of a Node's plan is carried out now.
//!
//! ```text
//! paused? -> in a batch? -> pods in the way? -> a drain's turn? -> drain taint -> evict -> the whole patch
//! ```
//!
//! Wherever a Node waits, the changes of the owners that it does not wait for are written all the same.

use jiff::Timestamp;
use serde_json::json;

use super::pod_check::PodCheck;
use super::slots::{Purpose, RolloutSlots};
use super::tracked::{Arrival, Delay, Drain, Pods, QueueState, Tracked};
use crate::model::keys::Key;
use crate::model::machine_spec::Rollout;
use crate::model::name::Owner;
use crate::model::node::{Node, Patch};
use crate::model::owned;
use crate::plan::{Change, Desired, KeyAction, NodePlan, Pace};

const TIME_ADDED: &str = "timeAdded";

/// What to do to a Node now.
pub(super) enum NodeStep {
    Write(Patch, Vec<Change>),
    PodCheck(Box<PodCheck>),
}

#[derive(Default)]
pub(super) struct NextStep {
    pub step: Option<NodeStep>,
    pub delay: Option<Delay>,
}

/// How a Node stands while it cannot have its whole plan.
#[derive(Clone, Copy)]
struct Waiting {
    /// Whether its groups' other changes wait too, for a batch or a pause.
    groups_wait: bool,
    /// Whether it is to have the drain taint meanwhile.
    wants_drain_taint: bool,
}

fn draining_since(node: &Node) -> Option<Timestamp> {
    let drain_taint = node.taints.iter().find(|taint| taint.is(&Key::draining()))?;
    drain_taint.rest.get(TIME_ADDED)?.as_str()?.parse().ok()
}

fn is_group(owner: &Owner) -> bool {
    matches!(owner, Owner::Group(_))
}

impl Tracked {
    /// Decides, and keeps the Node's places in the queues up to date.
    pub(super) fn next_step(
        &mut self,
        plan: &NodePlan,
        desired: &Desired,
        slots: &mut RolloutSlots,
        now: Timestamp,
    ) -> NextStep {
        let name = self.node.name.clone();
        let is_arriving = self.arrival != Arrival::Over
            && desired.is_newcomer(&self.node, self.arrival == Arrival::Witnessed, now);
        // A Node that is just arriving has no pods to protect, and must have its keys before it gets any.
        let skips_waiting = plan.patch.is_none() || is_arriving || self.node.value(&Key::gate()).is_some();
        let evicting: Vec<_> =
            plan.changes.iter().filter(|change| !skips_waiting && change.evicts()).cloned().collect();
        let is_draining = self.is_draining() && !evicting.is_empty();
        let only_rules_evict = !evicting.is_empty() && evicting.iter().all(|change| !is_group(&change.owner));
        if self.drain.as_ref().map_or(&[][..], |drain| &drain.changes) != evicting {
            self.drain =
                (!evicting.is_empty()).then(|| Box::new(Drain { changes: evicting, ..Drain::default() }));
        }

        // A repair is no rollout, and a Node that is refused must not hold up the batches behind it.
        let is_exempt = self.was_in_step || (self.is_admitted && self.is_refused());
        let pacer = if skips_waiting { None } else { desired.pacer(plan) };
        let delay = match pacer {
            Some((_, pace)) if pace.is_paused && (!self.was_in_step || self.drain.is_some()) => {
                Some(Delay::Pause)
            }
            Some((group, _)) if !is_exempt => {
                self.is_admitted =
                    slots.enter(Purpose::Batch, group, &name, is_draining && !only_rules_evict);
                (!self.is_admitted).then_some(Delay::Queued)
            }
            _ => None,
        };
        if pacer.is_none() || is_exempt || delay == Some(Delay::Pause) {
            slots.leave(Purpose::Batch, &name);
        }
        // A rule waits for no batch.
        if delay.is_none() || (delay == Some(Delay::Queued) && only_rules_evict) {
            return self.past_pods(plan, desired.pace(&plan.group), slots, delay, now);
        }
        // Pods come while it waits.
        if let Some(drain) = self.drain.as_mut().filter(|drain| drain.pods != Pods::Some) {
            drain.pods = Pods::Unknown;
        }
        slots.leave(Purpose::Drain, &name);
        let waiting = Waiting { groups_wait: true, wants_drain_taint: is_draining };
        NextStep { step: self.partial_write(plan, waiting, now), delay }
    }

    /// The next step of a Node that only its pods can hold up. With a `delay`, its groups' changes wait even then.
    fn past_pods(
        &mut self,
        plan: &NodePlan,
        pace: Option<&Pace>,
        slots: &mut RolloutSlots,
        delay: Option<Delay>,
        now: Timestamp,
    ) -> NextStep {
        let is_draining = self.is_draining() && self.drain.is_some();
        let groups_wait = delay.is_some();
        let pods = self.drain.as_ref().map_or(Pods::None, |drain| drain.pods);
        // One that refuses the drain taint has lost no pod, and lets others by until its next try.
        let stands_aside =
            self.is_refused() && matches!(self.queue_state, QueueState::RetryAt(time) if now < time);
        if !is_draining && (pods != Pods::Some || stands_aside) {
            slots.leave(Purpose::Drain, &self.node.name);
        } else if !slots.enter(Purpose::Drain, &plan.group, &self.node.name, is_draining) {
            let waiting = Waiting { groups_wait, wants_drain_taint: false };
            return NextStep { step: self.partial_write(plan, waiting, now), delay: Some(Delay::Queued) };
        }
        let blocker = self.blocker(pace, now);
        let is_forced = blocker.is_some() && pace.is_some_and(|pace| pace.rollout.force_drain);
        match pods {
            Pods::Unknown if !is_draining => NextStep { step: self.pod_check(plan, false), delay },
            Pods::Unknown | Pods::Some if !is_forced => {
                // The drain taint goes on before any eviction, or the evicted pods could come straight back.
                let waiting = Waiting { groups_wait, wants_drain_taint: true };
                let step = self
                    .partial_write(plan, waiting, now)
                    .or_else(|| self.pod_check(plan, is_draining).filter(|_| is_draining));
                let drain = if is_draining || !stands_aside { Delay::Drain } else { Delay::Queued };
                NextStep {
                    step,
                    delay: Some(blocker.or_else(|| self.dispute()).map_or(drain, Delay::DrainBlocked)),
                }
            }
            _ if groups_wait => {
                let (mut patch, changes) = plan.without(&self.node, is_group);
                self.lift_drain_taint(plan, &mut patch);
                NextStep { step: Some(NodeStep::Write(patch, changes)), delay }
            }
            _ => NextStep {
                step: plan.patch.clone().map(|patch| NodeStep::Write(patch, plan.changes.clone())),
                delay,
            },
        }
    }

    fn lift_drain_taint(&self, plan: &NodePlan, patch: &mut Patch) {
        if plan.keeps_drain_taint || !self.is_draining() {
            return;
        }
        patch.set(&self.node, &Key::draining(), None);
        let mut record = owned::read_or_empty(patch.owned.as_deref());
        for owned_keys in record.values_mut() {
            owned_keys.draining = false;
        }
        patch.owned = owned::write(&record);
    }

    fn is_draining(&self) -> bool {
        self.node.value(&Key::draining()).is_some()
    }

    /// What a drain that has timed out still waits for. A pause sets its clock back.
    fn blocker(&self, pace: Option<&Pace>, now: Timestamp) -> Option<String> {
        let timeout =
            pace.map_or_else(|| Rollout::default().drain_timeout, |pace| pace.rollout.drain_timeout);
        let (obstacle, _) = self.drain.as_ref()?.obstacle.as_ref()?;
        let since =
            draining_since(&self.node)?.max(pace.and_then(|pace| pace.resumed_at).unwrap_or(Timestamp::MIN));
        (timeout.end(since) <= now).then(|| {
            format!("its drain has not ended within {timeout}; {obstacle}; mend that, undo the change, or set rollout.forceDrain")
        })
    }

    /// Who keeps taking the drain taint off, if it is off.
    fn dispute(&self) -> Option<String> {
        let drain_taint =
            Some(Key::draining()).filter(|drain_taint| self.node.value(drain_taint).is_none())?;
        let mut disputes = self.contention.disputes().iter();
        disputes.find(|dispute| dispute.key.as_ref() == Some(&drain_taint)).map(ToString::to_string)
    }

    fn pod_check(&self, plan: &NodePlan, evicts: bool) -> Option<NodeStep> {
        let taints = plan.patch.as_ref()?.taints.clone()?;
        let pods_to_evict = self.drain.as_ref()?.pods_to_evict.clone().filter(|_| evicts);
        Some(NodeStep::PodCheck(Box::new(PodCheck {
            node: self.node.clone(),
            evicts,
            taints,
            pods_to_evict,
        })))
    }

    /// The part of a plan that can be written while its NoExecute taints wait.
    fn partial_write(
        &mut self,
        plan: &NodePlan,
        Waiting { groups_wait, wants_drain_taint }: Waiting,
        now: Timestamp,
    ) -> Option<NodeStep> {
        let evicting: Vec<_> =
            self.drain.iter().flat_map(|drain| &drain.changes).map(|change| &change.owner).collect();
        // A Node changes group in one step.
        let groups_wait = groups_wait || evicting.iter().any(|owner| is_group(owner));
        let withheld = |owner: &Owner| evicting.contains(&owner) || (groups_wait && is_group(owner));
        let (mut patch, mut changes) = plan.without(&self.node, withheld);

        let drain_taint = Key::draining();
        if !wants_drain_taint {
            self.lift_drain_taint(plan, &mut patch);
        } else if self.node.value(&drain_taint).is_none() && self.dispute().is_none() {
            patch.set(&self.node, &drain_taint, Some(""));
            // The Node is the record of when its drain began.
            for taint in patch.taints.iter_mut().flatten().filter(|taint| taint.is(&drain_taint)) {
                taint.rest.insert(TIME_ADDED.into(), json!(format!("{now:.0}")));
            }
            let owner =
                evicting.first().map_or_else(|| Owner::Group(plan.group.clone()), |owner| (*owner).clone());
            let mut record = owned::read_or_empty(patch.owned.as_deref());
            record.entry(owner.clone()).or_default().draining = true;
            patch.owned = owned::write(&record);
            changes.push(Change {
                key: drain_taint,
                action: KeyAction::Add,
                from: None,
                to: Some(String::new()),
                owner,
            });
            if let Some(drain) = &mut self.drain {
                drain.pods_to_evict = None;
                drain.obstacle = None;
            }
        }
        patch.changes(&self.node).then_some(NodeStep::Write(patch, changes))
    }
}
