//! What is remembered of one Node.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use super::{Event, EventReason, PodCheck, PodCheckResult, WriteFailure};
use crate::model::node::Node;
use crate::model::text::some_of;
use crate::plan::{Change, Contention};
use crate::retry::Backoff;
use crate::status::{NodeStatus, SyncState};

/// The time between two pod checks to a Node whose pods are on their way out.
const RECHECK: SignedDuration = SignedDuration::from_millis(500);
/// The same, when an eviction was refused.
const RECHECK_BLOCKED: SignedDuration = SignedDuration::from_secs(2);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum QueueState {
    Idle,
    Queued,
    Writing,
    RetryAt(Timestamp),
}

/// What was seen of a Node's beginnings.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Arrival {
    Unseen,
    /// It registered under the present declarations.
    Witnessed,
    /// It has been in step with some, so it may have pods however young it is.
    Over,
}

#[derive(Debug)]
pub(super) struct Tracked {
    pub node: Node,
    pub status: NodeStatus,
    pub queue_state: QueueState,
    pub attempts: u32,
    pub failure: Option<String>,
    /// How the last try failed, and whether that was a pod check.
    pub last_error: Option<(WriteFailure, bool)>,
    /// Whether its batch has begun, under the present declarations.
    pub is_admitted: bool,
    /// When its plan next changes by the passing of time.
    pub recheck_at: Option<Timestamp>,
    /// Whether it has been in step with the present declarations.
    pub was_in_step: bool,
    /// Whether this loop has written to it.
    pub was_written: bool,
    pub arrival: Arrival,
    pub contention: Contention,
    pub drain: Option<Box<Drain>>,
    pub delay: Option<Delay>,
}

impl Tracked {
    pub fn new(node: Node, arrival: Arrival) -> Self {
        Self {
            node,
            status: NodeStatus { owners: Vec::new(), former: Vec::new(), sync_state: SyncState::Pending },
            queue_state: QueueState::Idle,
            attempts: 0,
            failure: None,
            last_error: None,
            is_admitted: false,
            recheck_at: None,
            was_in_step: false,
            was_written: false,
            arrival,
            contention: Contention::default(),
            drain: None,
            delay: None,
        }
    }

    /// Forgets what held only under the earlier declarations.
    pub fn start_over(&mut self) {
        self.was_in_step = false;
        self.is_admitted = false;
        if self.arrival == Arrival::Witnessed {
            self.arrival = Arrival::Unseen;
        }
        self.forget_failures();
        if matches!(self.queue_state, QueueState::RetryAt(_)) {
            self.queue_state = QueueState::Idle;
        }
    }

    /// Returns what is worth a warning.
    pub fn take_pod_check(
        &mut self,
        pod_check: &PodCheck,
        finding: PodCheckResult,
        now: Timestamp,
    ) -> Option<Event> {
        // What is declared may have changed while the pod check was under way.
        let is_for = |drain: &&mut Box<Drain>| {
            let has = |key, value| {
                pod_check.taints.iter().any(|taint| taint.is(key) && Some(&taint.value) == value)
            };
            drain.changes.iter().all(|change| has(&change.key, change.to.as_ref()))
        };
        let drain = self.drain.as_mut().filter(is_for)?;
        let (pods, refusal) = match finding {
            PodCheckResult::Pods { pods, refusal } => (pods, refusal),
            PodCheckResult::PodsForbidden => {
                let reason = "its pods may not be listed, so it cannot be drained for a NoExecute taint; \
    grant the kubeconfig's user list on pods and create on pods/eviction";
                self.fail(WriteFailure::Refused, reason.into(), now);
                self.last_error = Some((WriteFailure::Refused, true));
                return None;
            }
            PodCheckResult::Failed(failure, reason) => {
                self.fail(failure, reason, now);
                self.last_error = Some((failure, true));
                return None;
            }
        };
        // That its pods can be listed says nothing of a write that has failed.
        if matches!(self.last_error, Some((_, true))) {
            self.attempts = 0;
            self.failure = None;
            self.last_error = None;
        }
        drain.pods = if pods.is_empty() { Pods::None } else { Pods::Some };
        if !pod_check.evicts || pods.is_empty() {
            return None;
        }
        drain.pods_to_evict.get_or_insert_with(|| pods.iter().map(|pod| pod.uid.clone()).collect());
        let pause = if refusal.is_some() { RECHECK_BLOCKED } else { RECHECK };
        self.queue_state = QueueState::RetryAt(now.checked_add(pause).unwrap_or(now));
        let is_news = |refusal: &&String| drain.obstacle.as_ref().is_none_or(|(old, _)| old != *refusal);
        let warning = refusal
            .as_ref()
            .filter(is_news)
            .map(|refusal| Event::new(&self.node, EventReason::EvictionBlocked, refusal.clone()));
        let names: Vec<_> = pods.iter().map(ToString::to_string).collect();
        drain.obstacle = Some(match refusal {
            Some(refusal) => (refusal, true),
            None => (format!("waiting for pod {} to end", some_of(&names, 3)), false),
        });
        warning
    }

    pub fn is_refused(&self) -> bool {
        self.last_error == Some((WriteFailure::Refused, false))
    }

    pub fn forget_failures(&mut self) {
        self.attempts = 0;
        self.failure = None;
        self.last_error = None;
    }

    /// Backs off. A failure that may pass is reported only once it has come again.
    pub fn fail(&mut self, failure: WriteFailure, reason: String, now: Timestamp) {
        self.attempts = self.attempts.saturating_add(1);
        self.last_error = Some((failure, false));
        let (reported_after, backoff) = match failure {
            WriteFailure::Refused => (1, Backoff::millis(1000, 60_000)),
            WriteFailure::Transient => (3, Backoff::millis(100, 30_000)),
            WriteFailure::Throttled => (u32::MAX, Backoff::millis(250, 4000)),
            // A writer who is merely busy is outlasted, so the Node stays pending.
            WriteFailure::Busy => (u32::MAX, Backoff::millis(5, 200)),
        };
        let pause = backoff.pause(self.attempts - 1);
        self.queue_state = QueueState::RetryAt(now.checked_add(pause).unwrap_or(now));
        if self.attempts >= reported_after {
            self.failure = Some(reason);
        }
    }
}

/// What is known of the pods that a Node's coming taints would evict.
#[derive(Debug, Clone, Default)]
pub(super) struct Drain {
    /// The changes that this is known for.
    pub changes: Vec<Change>,
    pub pods: Pods,
    /// The UIDs of those that were there when the drain taint began.
    pub pods_to_evict: Option<BTreeSet<String>>,
    /// What the last pod check under the drain taint left to wait for, and whether that is a refusal.
    pub obstacle: Option<(String, bool)>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Pods {
    #[default]
    Unknown,
    Some,
    None,
}

/// Why the whole of a plan is not written now.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Delay {
    /// Its group is paused.
    Pause,
    /// Its batch or its drain has yet to begin.
    Queued,
    /// It is being drained.
    Drain,
    /// Its drain cannot go on, or has taken too long, for this reason.
    DrainBlocked(String),
}
