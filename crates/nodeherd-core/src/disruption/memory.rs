//! What the engine remembers of one Node. Any of it can be lost.

use std::collections::BTreeMap;
use std::mem::{Discriminant, discriminant};

use jiff::{SignedDuration, Timestamp};

use super::job::{Action, Job, JobOutcome, Refusal};
use crate::model::node::Node;
use crate::model::pod::Pod;
use crate::retry::{Attempts, WriteFailure};

/// For how long a Node whose pod has opted out is passed over when a group chooses a machine.
const OPT_OUT_REMEMBERED: SignedDuration = SignedDuration::from_mins(5);

/// The pods of a Node at one moment.
#[derive(Debug)]
pub(super) struct Listing {
    pub at: Timestamp,
    pub pods: Vec<Pod>,
    /// Whether some have been evicted, made or deleted since.
    pub is_spent: bool,
}

/// What a listing said of a Node that has yet to start. Thousands may wait, so their pods are not kept.
#[derive(Debug)]
pub(super) struct Survey {
    pub at: Timestamp,
    pub has_pods: bool,
    /// The opt-out that keeps the Node from starting.
    pub blocker: Option<String>,
}

/// What is known of the drain that is under way.
#[derive(Debug, Default)]
pub(super) struct DrainMemory {
    /// When its Node was taken out, which tells it from the next.
    pub since: Timestamp,
    /// When the newest pod was made that the first listing had.
    pub newest_pod: Option<Timestamp>,
    /// For each controller whose pods come in spite of the cordon, the newest that is still evicted.
    pub chased: BTreeMap<String, Timestamp>,
    pub refusal: Option<Refusal>,
    /// When the last pod was seen to be gone.
    pub emptied_at: Option<Timestamp>,
    pub is_over: bool,
    /// When someone has lately lifted its cordon.
    pub uncordons: Vec<Timestamp>,
}

/// What is known of the step of an operation that is under way.
#[derive(Debug, Default)]
pub(super) struct StepMemory {
    /// The name of its pod.
    pub pod: String,
    pub has_seen_pod: bool,
    /// Why its pod may not be made.
    pub refusal: Option<String>,
    /// When a `verify` that has failed is tried again.
    pub again_at: Option<Timestamp>,
    /// What its pod printed as it last failed.
    pub output: Option<String>,
}

#[derive(Debug, Default)]
pub(super) struct Memory {
    /// The UID of the Node.
    pub uid: String,
    /// Whether a job is under way.
    pub is_busy: bool,
    /// Whether a write that takes it out is under way, or has lost its answer.
    pub may_be_out: bool,
    pub attempts: Attempts,
    pub retry_at: Option<Timestamp>,
    failed_action: Option<Discriminant<Action>>,
    pub listing: Option<Listing>,
    /// By request.
    pub surveys: BTreeMap<String, Survey>,
    pub drain: DrainMemory,
    pub steps: BTreeMap<String, StepMemory>,
    /// The last warning that was told on the Node.
    pub warning: Option<String>,
    /// Whether the last review had anything to say of the Node.
    pub is_in_use: bool,
}

impl Memory {
    pub fn new(node: &Node) -> Self {
        Self { uid: node.uid.clone(), ..Self::default() }
    }

    pub fn begin(&mut self, job: &Job) {
        self.is_busy = true;
        if let Action::Write(after) = &job.action {
            self.may_be_out = after.is_out() && !job.node.is_out();
        }
    }

    pub fn end(&mut self, job: &Job, outcome: &JobOutcome, now: Timestamp) {
        self.is_busy = false;
        match (&job.action, outcome) {
            (Action::CreatePod(pod), JobOutcome::Failed(WriteFailure::Refused, reason)) => {
                self.steps.entry(pod.operation.clone()).or_default().refusal = Some(reason.clone());
                return;
            }
            (action, JobOutcome::Failed(failure, reason)) => {
                self.may_be_out &= *failure == WriteFailure::Transient || *action == Action::Read;
                self.retry_at = Some(self.attempts.fail(*failure, reason.clone(), now));
                self.failed_action = Some(discriminant(action));
                return;
            }
            (Action::Write(_), JobOutcome::Seen(_)) => {
                self.may_be_out = false;
                self.retry_at = self.attempts.conflict(now);
                return;
            }
            (_, JobOutcome::Written(after)) => {
                if job.node.cordoned && !job.node.unschedulable && after.unschedulable {
                    self.drain.uncordons.push(now);
                }
                self.may_be_out = false;
                // Only a listing that follows the cordon can show that a Node is empty.
                self.listing = None;
            }
            (_, JobOutcome::Seen(_) | JobOutcome::Gone) => self.may_be_out = false,
            (_, JobOutcome::Pods(pods)) => {
                self.listing = Some(Listing { at: now, pods: pods.clone(), is_spent: false });
            }
            (_, JobOutcome::Done) => self.spend_listing(None, now),
            (_, JobOutcome::Refused(refusal)) => self.spend_listing(Some(Refusal::clone(refusal)), now),
        }
        // That its pods can be listed says nothing of a write that has failed.
        let is_a_look = matches!(job.action, Action::Read | Action::ListPods);
        if !is_a_look || self.failed_action == Some(discriminant(&job.action)) {
            self.forget_failures();
        }
    }

    fn spend_listing(&mut self, refusal: Option<Refusal>, now: Timestamp) {
        self.drain.refusal = refusal;
        if let Some(listing) = &mut self.listing {
            listing.at = now;
            listing.is_spent = true;
        }
    }

    pub fn forget_failures(&mut self) {
        self.attempts = Attempts::default();
        self.retry_at = None;
        self.failed_action = None;
    }

    pub fn is_opted_out(&self, now: Timestamp) -> bool {
        self.surveys
            .values()
            .any(|survey| survey.blocker.is_some() && now.duration_since(survey.at) < OPT_OUT_REMEMBERED)
    }

    /// None if nothing in it will be asked for again.
    pub fn if_needed(self, now: Timestamp) -> Option<Self> {
        if self.is_in_use || self.is_busy || self.may_be_out {
            return Some(self);
        }
        self.is_opted_out(now).then(|| Self { uid: self.uid, surveys: self.surveys, ..Self::default() })
    }
}
