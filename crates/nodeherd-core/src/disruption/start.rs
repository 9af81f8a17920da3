//! Whether a Node may be taken out now.
//!
//! ```text
//! paused? -> window? -> vacant? -> opted out? -> budget? -> a fresh look at its pods -> cordon
//! ```

use jiff::SignedDuration;

use super::decision::{Decision, Trouble};
use super::job::Action;
use super::marks;
use super::memory::Survey;
use super::pass::Pass;
use super::pods::{Treatment, start_blocker, treatment};
use super::request::Request;
use super::subject::Subject;
use crate::model::disruption::{DisruptionReason, DrainPhase, Wait};
use crate::model::event_reason::EventReason;
use crate::model::node::Readiness;

/// For how long a look at a Node's pods is acted on.
const FRESH: SignedDuration = SignedDuration::from_secs(5);

impl Subject<'_> {
    /// Takes the Node out for a request, or says what that waits for.
    pub(super) fn start(&mut self, request: Request<'_>, pass: &mut Pass<'_>) -> Decision {
        let mut decision = self.try_to_start(request, pass).unwrap_or_else(|waiting| *waiting);
        decision.cause = Some((request.reason(), request.owner()));
        decision
    }

    fn try_to_start(&mut self, request: Request<'_>, pass: &mut Pass<'_>) -> Result<Decision, Box<Decision>> {
        let reason = request.reason();
        if let Some(waiting) = self.wait_for_time(request) {
            // Pods come while it waits.
            self.memory.surveys.remove(&survey_goal(request));
            return Err(waiting.into());
        }
        let may_have_pods = !self.node.is_gated()
            && (self.node.readiness != Readiness::Unknown || reason == DisruptionReason::Taint);
        let needs_survey = reason.is_voluntary() && may_have_pods && self.disruption.is_none();
        let survey = self.memory.surveys.get(&survey_goal(request)).filter(|_| needs_survey);
        let is_fresh = survey.is_some_and(|survey| self.context.now.duration_since(survey.at) < FRESH);
        let look = || Decision::waiting(Wait::Turn, "looking at its pods").doing(Some(Action::ListPods));
        match survey {
            // With no pod in a taint's way, there is nothing to drain.
            Some(survey)
                if reason == DisruptionReason::Taint
                    && !survey.has_pods
                    && !self.context.has_passed(FRESH, survey.at) =>
            {
                return Ok(Decision {
                    is_cleared: true,
                    ..Decision::new(DrainPhase::Drained, "no pod is in the way")
                });
            }
            None | Some(Survey { has_pods: false, .. })
                if reason == DisruptionReason::Taint && needs_survey =>
            {
                return Err(look().into());
            }
            Some(Survey { blocker: Some(blocker), at, .. }) => {
                let look_again = self.context.has_passed(FRESH, *at).then_some(Action::ListPods);
                return Err(Decision::waiting(Wait::OptOut, blocker)
                    .with(Trouble::Blocked)
                    .doing(look_again)
                    .into());
            }
            _ => {}
        }
        if let Some(opt_out) = self.node.opt_out(reason) {
            let text = format!("it has {}=true; it goes on once that annotation is removed", opt_out.key());
            return Err(Decision::waiting(Wait::OptOut, text).with(Trouble::Blocked).into());
        }
        self.take_turn(request, pass)?;
        if needs_survey && !is_fresh {
            return Err(look().into());
        }
        let after = marks::out(self.node, marks::starting(request, self.context.now), request.drains());
        let decision = Decision::new(DrainPhase::Evicting, "cordoning it").writing(after);
        let message = format!("Evicting its pods, {}", request.purpose());
        Ok(if request.drains() { decision.telling(EventReason::Draining, message) } else { decision })
    }

    /// The pause or the window that a request waits for.
    fn wait_for_time(&self, request: Request<'_>) -> Option<Decision> {
        let group = self.group;
        if self.node.paused || self.is_held(request) {
            return Some(Decision::waiting(
                Wait::Pause,
                format!("it waits, since group {group} is paused or between two batches"),
            ));
        }
        // Behind the gate, a Node has no pods to disturb.
        let needs_window = request.reason().needs_window() && !self.node.is_gated();
        let opening = needs_window.then(|| self.context.next_window(group))??;
        Some(Decision::waiting(
            Wait::Window(opening),
            format!("the next window of group {group} opens at {opening:.0}"),
        ))
    }

    /// Whether a pause stops a request. A group that is paused still scales and heals.
    pub(super) fn is_held(&self, request: Request<'_>) -> bool {
        match request {
            Request::Taint(taint) => taint.is_held,
            Request::Operation(_) => self.context.is_paused(self.group),
            Request::Removal(_) | Request::Manual(_) => false,
        }
    }

    /// Takes a place in the budget. It is kept through the look at the pods, so that Nodes go in order.
    fn take_turn(&self, request: Request<'_>, pass: &mut Pass<'_>) -> Result<(), Box<Decision>> {
        let reason = request.reason();
        let is_urgent = matches!(reason, DisruptionReason::Manual | DisruptionReason::Healing);
        if !is_urgent && pass.timed_out.contains(&(self.group.clone(), request.owner())) {
            return Err(Decision::waiting(Wait::Turn, "another node's drain has timed out").into());
        }
        // Until then a group that lacks some machines would look complete.
        if self.context.demands.is_none() {
            return Err(Decision::waiting(Wait::Turn, "the size of its group is yet to be seen").into());
        }
        // One that is backing off lets others by.
        if self.memory.retry_at.is_some_and(|time| !self.context.is_due(time)) {
            return Err(Decision::waiting(Wait::Turn, "it is tried again shortly").into());
        }
        let taken = pass.budgets.take(self.context, self.node, self.group, reason);
        taken.map_err(|(wait, text)| Decision::waiting(wait, text))?;
        if let Request::Operation(operation) = request {
            pass.operations.enter(operation, self.group);
        }
        Ok(())
    }

    /// Reduces a new listing of a Node that is in service to what it says of each request.
    pub(super) fn survey(&mut self) {
        let Some(listing) = self.memory.listing.as_ref().filter(|listing| !listing.is_spent) else { return };
        let now = self.context.now;
        // With `forceDrain`, the drain's timeout outranks the opt-outs of pods.
        let heeds_pods = !self.context.rollout(self.group).force_drain;
        let survey = |&request: &Request<'_>| {
            let is_in_the_way = |pod| {
                matches!(treatment(pod, self.node, request, now), Treatment::Evict | Treatment::Blocked(_))
            };
            let blocker =
                listing.pods.iter().filter(|_| heeds_pods).find_map(|pod| start_blocker(pod, request, now));
            (
                survey_goal(request),
                Survey { at: listing.at, has_pods: listing.pods.iter().any(is_in_the_way), blocker },
            )
        };
        self.memory.surveys =
            self.requests.iter().filter(|request| request.reason().is_voluntary()).map(survey).collect();
        // A check needs the listing for its own pod.
        if self.node.runs.values().all(|run| run.namespace.is_none()) {
            self.memory.listing = None;
        }
    }
}

fn survey_goal(request: Request<'_>) -> String {
    format!("{}/{}", request.reason(), request.goal())
}
