//! How much of a Node's plan is carried out now.
//!
//! ```text
//! paused? -> in a batch? -> a NoExecute taint? -> (the disruption engine clears the Node) -> the whole patch
//! ```
//!
//! Wherever a Node waits, the changes of the owners that it does not wait for are written all the same.

use jiff::Timestamp;

use super::batches::Batches;
use super::tracked::{Arrival, Delay, TaintWait, Tracked, Verdict};
use crate::disruption::TaintRequest;
use crate::model::disruption::DisruptionReason;
use crate::model::name::Owner;
use crate::model::node::Patch;
use crate::plan::{Change, Desired, NodePlan};

#[derive(Default)]
pub(super) struct NextStep {
    /// What to write now.
    pub write: Option<(Patch, Vec<Change>)>,
    pub delay: Option<Delay>,
}

fn is_group(owner: &Owner) -> bool {
    matches!(owner, Owner::Group(_))
}

impl Tracked {
    /// Decides, and keeps the Node's place in its batch and its request for a drain up to date.
    pub(super) fn next_step(
        &mut self,
        plan: &NodePlan,
        desired: &Desired,
        batches: &mut Batches,
        now: Timestamp,
    ) -> NextStep {
        let is_arriving = self.arrival != Arrival::Over
            && desired.is_newcomer(&self.node, self.arrival == Arrival::Witnessed, now);
        // A Node that is just arriving has no pods to protect, and must have its keys before it gets any.
        let skips_waiting = plan.patch.is_none() || is_arriving || self.node.is_gated();
        let evicting: Vec<_> =
            plan.changes.iter().filter(|change| !skips_waiting && change.evicts()).collect();
        let only_rules_evict = !evicting.is_empty() && evicting.iter().all(|change| !is_group(&change.owner));
        let is_draining = !evicting.is_empty() && self.is_out_for_taint();

        // A repair is no rollout, and a Node that is refused must not hold up the batches behind it.
        let is_exempt = self.was_in_step || (self.is_admitted && self.is_refused());
        let pacer = if skips_waiting { None } else { desired.pacer(plan) };
        let delay = match pacer {
            Some((_, pace)) if pace.is_paused && (!self.was_in_step || !evicting.is_empty()) => {
                Some(Delay::Pause)
            }
            Some((group, _)) if !is_exempt => {
                self.is_admitted = batches.enter(group, &self.node.name, is_draining && !only_rules_evict);
                (!self.is_admitted).then_some(Delay::Batch)
            }
            _ => None,
        };
        if pacer.is_none() || is_exempt || delay == Some(Delay::Pause) {
            batches.leave(&self.node.name);
        }

        // A rule waits for no batch.
        let is_held = delay == Some(Delay::Pause) || (delay.is_some() && !only_rules_evict);
        let taints = plan.patch.as_ref().and_then(|patch| patch.taints.as_deref()).unwrap_or_default();
        self.ask_for_drain(TaintRequest::new(&evicting, taints), is_held);
        let awaits_drain = self.taint.as_ref().is_some_and(|taint| taint.verdict != Verdict::Cleared);
        if delay.is_none() && !awaits_drain {
            return NextStep { write: plan.patch.clone().map(|patch| (patch, plan.changes.clone())), delay };
        }

        // A Node changes group in one step.
        let waiting: Vec<_> = evicting.iter().filter(|_| awaits_drain).map(|change| &change.owner).collect();
        let groups_wait = delay.is_some() || waiting.iter().any(|owner| is_group(owner));
        let (patch, changes) =
            plan.without(&self.node, |owner| waiting.contains(&owner) || (groups_wait && is_group(owner)));
        let delay = if awaits_drain && !is_held { Some(Delay::Drain) } else { delay };
        NextStep { write: patch.changes(&self.node).then_some((patch, changes)), delay }
    }

    /// The engine's verdict holds only for the very request that it was given.
    fn ask_for_drain(&mut self, mut request: Option<TaintRequest>, is_held: bool) {
        if let Some(request) = &mut request {
            request.is_held = is_held;
        }
        if self.taint.as_ref().map(|taint| &taint.request) != request.as_ref() {
            let earlier =
                self.taint.take().map(|taint| taint.verdict).filter(|verdict| *verdict != Verdict::Cleared);
            self.taint = request
                .map(|request| Box::new(TaintWait { request, verdict: earlier.unwrap_or(Verdict::Waiting) }));
        }
    }

    fn is_out_for_taint(&self) -> bool {
        let recorded = self.node.disruption.as_ref().map(|disruption| disruption.reason);
        self.node.is_out() && recorded.is_none_or(|reason| reason == DisruptionReason::Taint)
    }
}
