//! The one engine that takes Nodes out of service, whatever the reason, within one budget for each group.
//!
//! ```text
//! waiting (PreferNoSchedule) -> cordon -> evict -> volumes -> act -> verify -> uncordon
//!    window, opt-outs, budget                                 '- a taint, a deletion, or an operation's steps
//! ```
//!
//! It is level-triggered. [`Engine::review`] reads every Node and decides one [`Job`] for each that needs one.
//! What must outlive a process is on the Nodes, in the annotations of [`crate::model::disruption`]. What is only in
//! memory costs a second look at a Node's pods if it is lost.

mod budget;
mod context;
mod decide;
mod decision;
mod drain;
mod job;
mod marks;
mod memory;
mod operation;
mod pass;
mod pods;
mod progress;
mod request;
mod start;
mod subject;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use jiff::Timestamp;

use self::budget::Budgets;
use self::context::Context;
use self::memory::Memory;
use self::pass::Pass;
use self::progress::Operations;
use self::subject::Subject;
use crate::model::disruption::{DrainPhase, Drains, MachineDemands, Wait};
use crate::model::event_reason::EventReason;
use crate::model::name::Name;
use crate::model::operation::OperationStatus;
use crate::model::status::GroupWait;
use crate::plan::Desired;

pub use self::budget::budget_use;
pub use self::job::{Action, Job, JobOutcome, Refusal, StepPod};
pub use self::marks::{with_drain_request, without_drain_request};
pub(crate) use self::request::{Candidate, TaintRequest};

/// The most listings of pods that one review asks for. Each is kept until the next.
const MOST_LISTINGS: usize = 256;

/// What a process may do besides its [`crate::model::scope::WriteScope`].
#[derive(Debug, Clone, Default)]
pub(crate) struct Powers {
    /// The namespace for the pods of operations, if it may run those.
    pub operations_namespace: Option<String>,
    /// With no server: the Node that the command drains or undrains.
    pub drained_node: Option<String>,
}

/// Something to tell on a Node.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Notice {
    pub reason: EventReason,
    pub message: String,
}

/// How things stood at the last review.
#[derive(Debug, Default)]
pub(crate) struct Standing {
    pub drains: Drains,
    /// The Nodes whose NoExecute taints may be written now.
    pub cleared: BTreeSet<String>,
    /// The Nodes whose last write was refused.
    pub refused: BTreeSet<String>,
    /// The Nodes from which marks have yet to be taken.
    pub untidy: BTreeSet<String>,
    pub waits: BTreeMap<Name, GroupWait>,
    pub operations: BTreeMap<Name, OperationStatus>,
}

/// The disruptions of one cluster.
#[derive(Debug, Default)]
pub(crate) struct Engine {
    pub powers: Powers,
    /// None until the machine planner has had its first say.
    pub demands: Option<MachineDemands>,
    pub standing: Standing,
    /// When something changes by the mere passing of time.
    pub next_review: Option<Timestamp>,
    /// What has been found since the caller last took it, by Node.
    pub notices: Vec<(String, Notice)>,
    memories: BTreeMap<String, Memory>,
    failures: progress::Failures,
    jobs: VecDeque<Job>,
}

impl Engine {
    /// Decides anew for every Node. Jobs that have not been handed out are dropped, since they may be out of date.
    pub fn review(&mut self, desired: &Desired, candidates: &[Candidate<'_>], now: Timestamp) {
        self.jobs.clear();
        self.standing = Standing::default();
        let context = Context::new(desired, &self.powers, self.demands.as_ref(), now);
        let mut memories = std::mem::take(&mut self.memories);
        let mut subjects = Vec::new();
        for candidate in candidates {
            let memory =
                memories.remove(&candidate.node.name).filter(|memory| memory.uid == candidate.node.uid);
            subjects.extend(Subject::new(&context, candidate, memory));
        }
        let operations = Operations::new(&context, &subjects, &self.failures);
        let taken = subjects
            .iter()
            .filter(|subject| subject.memory.may_be_out)
            .map(|subject| subject.node.name.as_str());
        let budgets = if subjects.is_empty() {
            Budgets::default()
        } else {
            Budgets::new(&context, candidates, &taken.collect())
        };
        let mut pass = Pass { budgets, operations, timed_out: BTreeSet::new() };
        subjects.sort_by_cached_key(Subject::turn);
        let mut listings = 0;
        for mut subject in subjects {
            let decision = subject.decide(&mut pass);
            let name = &subject.node.name;
            if let Some(status) = subject.status(&decision) {
                if let DrainPhase::Waiting(wait @ (Wait::Window(_) | Wait::Budget | Wait::Outage)) =
                    status.phase
                {
                    let new = || GroupWait { owners: BTreeSet::new(), wait, text: status.text.clone() };
                    let waiting = self.standing.waits.entry(subject.group.clone()).or_insert_with(new);
                    waiting.owners.extend(status.owners.iter().cloned());
                }
                pass.operations.note(subject.node, &status);
                self.standing.drains.by_node.insert(name.clone(), status);
            }
            self.standing.cleared.extend(decision.is_cleared.then(|| name.clone()));
            self.standing.untidy.extend(decision.is_tidying.then(|| name.clone()));
            self.standing.refused.extend(subject.memory.attempts.is_refused().then(|| name.clone()));
            self.standing.drains.opted_out.extend(subject.memory.is_opted_out(now).then(|| name.clone()));
            self.notices.extend(subject.warning(&decision).map(|notice| (name.clone(), notice)));
            if let Some(job) = subject.job(decision) {
                listings += usize::from(job.action == Action::ListPods);
                if job.action != Action::ListPods || listings <= MOST_LISTINGS {
                    self.jobs.push_back(job);
                }
            }
            if let Some(memory) = subject.memory.if_needed(now) {
                self.memories.insert(name.clone(), memory);
            }
        }
        self.standing.operations = pass.operations.finish(&mut self.failures);
        self.next_review = context.next_review();
    }

    /// The next thing to do. A Node has one at a time.
    pub fn next_job(&mut self) -> Option<Job> {
        let job = self.jobs.pop_front()?;
        self.memories.entry(job.node.name.clone()).or_insert_with(|| Memory::new(&job.node)).begin(&job);
        Some(job)
    }

    /// Takes in the end of a job. The caller then passes on any Node in the outcome, and asks for a review.
    pub fn finish(&mut self, job: &Job, outcome: &JobOutcome, now: Timestamp) {
        if let Some(memory) =
            self.memories.get_mut(&job.node.name).filter(|memory| memory.uid == job.node.uid)
        {
            memory.end(job, outcome, now);
        }
        if matches!(outcome, JobOutcome::Written(_)) {
            self.notices.extend(job.notice.clone().map(|notice| (job.node.name.clone(), notice)));
        }
    }

    /// Forgets the failures so far, so that each is tried again at once.
    pub fn start_over(&mut self) {
        self.memories.values_mut().for_each(Memory::forget_failures);
    }

    /// How many jobs wait to be handed out.
    pub fn depth(&self) -> usize {
        self.jobs.len()
    }
}
