//! Emptying a Node that is cordoned: its pods, then its volumes.

use jiff::{SignedDuration, Timestamp};

use super::decision::{Decision, Trouble};
use super::job::{Action, Refusal};
use super::marks;
use super::memory::DrainMemory;
use super::pass::Pass;
use super::pods::{Treatment, tolerates_cordon, treatment};
use super::request::Request;
use super::subject::Subject;
use crate::model::disruption::{Disruption, DisruptionReason, DrainPhase};
use crate::model::event_reason::EventReason;
use crate::model::node::Readiness;
use crate::model::pod::Pod;
use crate::model::text::{count, some_of};

/// The time between two listings of a Node whose pods are on their way out.
const POLL: SignedDuration = SignedDuration::from_millis(500);
/// The same, while the drain is blocked.
const POLL_BLOCKED: SignedDuration = SignedDuration::from_secs(2);
/// The same, once it has timed out and only looks.
const POLL_STOPPED: SignedDuration = SignedDuration::from_secs(5);
/// Kubernetes detaches a volume by force after 6 minutes, so a longer wait would gain nothing.
const VOLUME_TIMEOUT: SignedDuration = SignedDuration::from_mins(5);
/// A cordon that is lifted so often within [`FIGHT`] is left off until that has passed.
const MOST_UNCORDONS: usize = 3;
const FIGHT: SignedDuration = SignedDuration::from_mins(5);

/// How far a drain is.
pub(super) enum Progress {
    Drained,
    Working(Decision),
    TimedOut(Decision),
}

/// The pods that a drain has yet to see go.
#[derive(Default)]
struct Remaining {
    to_evict: Vec<Pod>,
    ending: Vec<String>,
    blocker: Option<String>,
    /// How many volumes the pods have that stay.
    staying_volumes: usize,
}

impl Refusal {
    fn text(&self) -> String {
        let remedy = if self.is_by_budget {
            "; it goes on once that budget has a pod to spare, so add a replica, mend one, or loosen it"
        } else {
            ""
        };
        format!("pod {} cannot be evicted: {}{remedy}", self.pod, self.message.trim_end_matches('.'))
    }
}

impl DrainMemory {
    /// Whether a pod has only taken the place of one that was evicted. To evict it too would go on for ever.
    fn is_comeback(&mut self, pod: &Pod, all: &[Pod], newest_at_cordon: Timestamp) -> bool {
        if pod.created_at <= newest_at_cordon {
            return false;
        }
        if tolerates_cordon(pod) {
            return true;
        }
        // It was being scheduled as the cordon came, or it names its Node. Only the second kind comes again.
        let Some(controller) = &pod.controller else { return false };
        let siblings = all.iter().filter(|other| other.controller == pod.controller);
        let newest = || siblings.map(|sibling| sibling.created_at).max().unwrap_or(pod.created_at);
        *self.chased.entry(controller.clone()).or_insert_with(newest) < pod.created_at
    }
}

impl Subject<'_> {
    /// The next step of a Node that is out for anything but an operation.
    pub(super) fn drain_for(
        &mut self,
        request: Request<'_>,
        disruption: &Disruption,
        pass: &mut Pass<'_>,
    ) -> Decision {
        match request {
            Request::Removal(removal) if removal.is_over => {
                // A machine that was thought gone can turn up again, with pods.
                self.memory.drain.is_over = false;
                return Decision::new(DrainPhase::Ending, "its machine is being deleted");
            }
            // `kubectl uncordon` is a person's word too.
            Request::Manual(_) if !self.node.unschedulable => {
                return Decision::new(DrainPhase::Ending, "putting it back")
                    .writing(marks::without_drain_request(self.node));
            }
            Request::Manual(asked) if disruption.is_drained => {
                return Decision::new(DrainPhase::Drained, format!("drained, since {asked}"));
            }
            _ => {}
        }
        match (self.drain(request, disruption), request) {
            (Progress::Working(decision), _) => decision,
            (Progress::TimedOut(decision), _) => {
                pass.timed_out.insert((self.group.clone(), request.owner()));
                decision
            }
            (Progress::Drained, Request::Manual(asked)) => {
                let after =
                    marks::out(self.node, Disruption { is_drained: true, ..disruption.clone() }, true);
                Decision::new(DrainPhase::Evicting, "its pods have gone")
                    .writing(after)
                    .telling(EventReason::Drained, format!("Drained, since {asked}"))
            }
            (Progress::Drained, _) => {
                let is_cleared = matches!(request, Request::Taint(taint) if !taint.is_held);
                Decision { is_cleared, ..Decision::new(DrainPhase::Drained, "its pods have gone") }
            }
        }
    }

    /// Keeps the Node cordoned, and evicts its pods.
    pub(super) fn drain(&mut self, request: Request<'_>, disruption: &Disruption) -> Progress {
        let context = self.context;
        if self.memory.drain.since != disruption.since {
            self.memory.drain = DrainMemory { since: disruption.since, ..DrainMemory::default() };
        }
        if let Some(marking) = self.keep_marks(request, disruption) {
            self.memory.drain.is_over = false;
            return Progress::Working(marking);
        }
        if self.memory.drain.is_over {
            return Progress::Drained;
        }
        if self.is_held(request) {
            self.memory.listing = None;
            return Progress::Working(Decision::new(
                DrainPhase::Evicting,
                format!("group {} is paused", self.group),
            ));
        }
        let rollout = context.rollout(self.group);
        let resumed_at = context.desired.pace(self.group).and_then(|pace| pace.resumed_at);
        let started_at =
            [request.asked_at(), resumed_at].into_iter().flatten().fold(disruption.since, Timestamp::max);
        let has_timed_out = context.is_due(rollout.drain_timeout.end(started_at));
        // Nothing follows a person's drain, so there is nothing to force.
        if has_timed_out && rollout.force_drain && request.reason() != DisruptionReason::Manual {
            return Progress::Drained;
        }
        let Some(remaining) = self.remaining(request, disruption) else {
            return Progress::Working(
                Decision::new(DrainPhase::Evicting, "evicting its pods").doing(Some(Action::ListPods)),
            );
        };
        if remaining.to_evict.is_empty() && remaining.ending.is_empty() && remaining.blocker.is_none() {
            return self.wait_for_volumes(request, remaining.staying_volumes);
        }
        self.memory.drain.emptied_at = None;
        // A machine's deletion and an operation cannot be undone, so they wait to be asked for again.
        let stops = has_timed_out && !matches!(request, Request::Taint(_) | Request::Manual(_));
        let decision = self.evict(remaining, disruption, stops);
        if !has_timed_out {
            return Progress::Working(decision);
        }
        let text = format!(
            "its drain has not ended within {}; {}; {}",
            rollout.drain_timeout,
            decision.text(),
            request.way_out()
        );
        Progress::TimedOut(
            Decision::new(DrainPhase::Evicting, text).with(Trouble::Failed).doing(decision.action),
        )
    }

    /// Puts back marks that are missing, and records a change in what the drain is for.
    fn keep_marks(&mut self, request: Request<'_>, disruption: &Disruption) -> Option<Decision> {
        let wanted = Disruption {
            reason: request.reason(),
            owner: request.owner(),
            goal: request.goal(),
            ..disruption.clone()
        };
        let after = marks::out(self.node, wanted, true);
        if self.node.unschedulable && after.disruption == self.node.disruption {
            return None;
        }
        let context = self.context;
        self.memory.drain.uncordons.retain(|time| !context.has_passed(FIGHT, *time));
        Some(if !self.node.unschedulable && self.memory.drain.uncordons.len() >= MOST_UNCORDONS {
            let text = "another writer keeps lifting its cordon, so no pod is evicted; stop that writer, or undo the change";
            Decision::new(DrainPhase::Evicting, text).with(Trouble::Failed)
        } else {
            Decision::new(DrainPhase::Evicting, "cordoning it").writing(after)
        })
    }

    /// None until the pods have been listed.
    fn remaining(&mut self, request: Request<'_>, disruption: &Disruption) -> Option<Remaining> {
        let pods = &self.memory.listing.as_ref()?.pods;
        let drain = &mut self.memory.drain;
        let newest = || pods.iter().map(|pod| pod.created_at).max().unwrap_or(Timestamp::UNIX_EPOCH);
        let newest_at_cordon =
            *drain.newest_pod.get_or_insert_with(|| disruption.newest_pod.unwrap_or_else(newest));
        let mut remaining = Remaining::default();
        for pod in pods {
            let is_comeback = drain.is_comeback(pod, pods, newest_at_cordon);
            match treatment(pod, self.node, request, self.context.now) {
                Treatment::Evict if !is_comeback => remaining.to_evict.push(pod.clone()),
                Treatment::Await => remaining.ending.push(pod.to_string()),
                Treatment::Blocked(blocker) => remaining.blocker = remaining.blocker.or(Some(blocker)),
                Treatment::Evict | Treatment::Leave if !pod.has_ended() && !pod.is_terminating() => {
                    remaining.staying_volumes += pod.volumes;
                }
                Treatment::Evict | Treatment::Leave => {}
            }
        }
        Some(remaining)
    }

    fn evict(&self, remaining: Remaining, disruption: &Disruption, only_looks: bool) -> Decision {
        let Remaining { to_evict, ending, blocker, .. } = remaining;
        let refusal = self
            .memory
            .drain
            .refusal
            .as_ref()
            .filter(|refusal| to_evict.iter().any(|pod| pod.uid == refusal.pod.uid));
        let (decision, interval) = if let Some(text) = refusal.map(Refusal::text).or(blocker) {
            (Decision::new(DrainPhase::Evicting, text).with(Trouble::Blocked), POLL_BLOCKED)
        } else {
            let names: Vec<_> = to_evict.iter().map(ToString::to_string).chain(ending).collect();
            (
                Decision::new(DrainPhase::Evicting, format!("waiting for pod {} to end", some_of(&names, 3))),
                POLL,
            )
        };
        if only_looks {
            return decision.doing(self.poll(POLL_STOPPED));
        }
        if to_evict.is_empty() {
            return decision.doing(self.poll(interval));
        }
        // The pod that comes back may be this very server, which must then know not to evict itself again.
        if disruption.newest_pod.is_none() && to_evict.iter().any(tolerates_cordon) {
            let newest_pod = self.memory.drain.newest_pod;
            return decision.writing(marks::out(
                self.node,
                Disruption { newest_pod, ..disruption.clone() },
                true,
            ));
        }
        decision.doing(self.act(Action::Evict(to_evict), interval))
    }

    /// If a machine stops before its volumes are known to be unmounted, their pods cannot start elsewhere for minutes.
    fn wait_for_volumes(&mut self, request: Request<'_>, staying: usize) -> Progress {
        let node = self.node;
        let emptied_at = *self.memory.drain.emptied_at.get_or_insert(self.context.now);
        let left = node.attached_volumes.saturating_sub(staying).max(node.detaching_volumes);
        let matters = request.reason() != DisruptionReason::Taint && node.readiness == Readiness::Ready;
        if left > 0 && matters && !self.context.has_passed(VOLUME_TIMEOUT, emptied_at) {
            let text = format!("waiting for {} to detach", count(left, "volume"));
            return Progress::Working(
                Decision::new(DrainPhase::Evicting, text).doing(self.poll(POLL_STOPPED)),
            );
        }
        self.memory.drain.is_over = true;
        self.memory.listing = None;
        Progress::Drained
    }
}
