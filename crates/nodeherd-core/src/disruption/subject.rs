//! One Node in one review: what is wanted of it, and what is remembered.

use jiff::SignedDuration;

use super::context::Context;
use super::decision::{Decision, Trouble};
use super::job::{Action, Job};
use super::memory::Memory;
use super::request::{Candidate, Request};
use super::{Notice, marks};
use crate::model::disruption::{Disruption, DisruptionReason, DrainPhase, DrainStatus};
use crate::model::event_reason::EventReason;
use crate::model::name::Name;
use crate::model::node::Node;
use crate::model::taint::Effect;

pub(super) struct Subject<'a> {
    pub context: &'a Context<'a>,
    pub node: &'a Node,
    pub group: &'a Name,
    pub candidate: &'a Candidate<'a>,
    /// Why it is out, if it is.
    pub disruption: Option<Disruption>,
    /// What is wanted of it, the most final first.
    pub requests: Vec<Request<'a>>,
    pub memory: Memory,
}

impl<'a> Subject<'a> {
    /// None for a Node that the engine has nothing to do with, as most are.
    pub fn new(
        context: &'a Context<'a>,
        candidate: &'a Candidate<'a>,
        memory: Option<Memory>,
    ) -> Option<Self> {
        let Candidate { node, group, .. } = *candidate;
        let removal = context.demands.and_then(|demands| demands.leaving.get(&node.name));
        let manual = node.drain_request.as_deref().filter(|_| !context.desired.is_released_whole());
        let operations = context
            .desired
            .operations()
            .filter(|operation| operation.spec().matches(&node.name, &node.labels, group));
        let mut requests = Vec::from_iter(removal.map(Request::Removal));
        requests.extend(manual.map(Request::Manual));
        requests.extend(operations.map(Request::Operation));
        requests.extend(candidate.taint.map(Request::Taint));
        let is_marked = node.is_out()
            || node.drain_request.is_some()
            || !node.runs.is_empty()
            || node.drain_taint(Effect::PreferNoSchedule).is_some();
        let is_next = context.demands.is_some_and(|demands| demands.outdated.contains(&node.name));
        (memory.is_some() || is_marked || is_next || !requests.is_empty()).then(|| Self {
            context,
            node,
            group,
            candidate,
            disruption: marks::disruption_of(node, group, context.now),
            requests,
            memory: memory.unwrap_or_else(|| Memory::new(node)),
        })
    }

    /// Nodes that are out come first, since what has failed there stops others. The control plane comes before workers.
    pub fn turn(&self) -> (bool, Option<DisruptionReason>, bool, &'a Name) {
        let is_pending = |request: &&Request<'_>| match request {
            Request::Operation(operation) => operation.outcome_on(self.node, self.context.now).is_none(),
            Request::Removal(_) | Request::Manual(_) | Request::Taint(_) => true,
        };
        let reason = self.requests.iter().find(is_pending).map(|request| request.reason());
        (self.disruption.is_none(), reason, !self.node.is_control_plane(), self.group)
    }

    /// Lists the Node's pods, unless that was done less than `interval` ago.
    pub fn poll(&self, interval: SignedDuration) -> Option<Action> {
        self.memory
            .listing
            .as_ref()
            .is_none_or(|listing| self.context.has_passed(interval, listing.at))
            .then_some(Action::ListPods)
    }

    /// Acts on a listing once, and then waits for the next.
    pub fn act(&self, action: Action, interval: SignedDuration) -> Option<Action> {
        if self.memory.listing.as_ref().is_some_and(|listing| !listing.is_spent) {
            Some(action)
        } else {
            self.poll(interval)
        }
    }

    pub fn status(&self, decision: &Decision) -> Option<DrainStatus> {
        let failure = self.memory.attempts.reason.as_ref();
        let tidying = (DrainPhase::Ending, String::new());
        let (phase, text) =
            decision.state.as_ref().or(failure.filter(|_| decision.is_tidying).map(|_| &tidying))?;
        let (reason, owner) = decision.cause.clone().unwrap_or((DisruptionReason::Taint, None));
        let mut owners: Vec<_> = owner.into_iter().collect();
        if reason == DisruptionReason::Taint {
            owners = self.candidate.owners.iter().chain(self.candidate.former).cloned().collect();
        }
        Some(DrainStatus {
            owners,
            reason,
            phase: *phase,
            text: failure.unwrap_or(text).clone(),
            is_blocked: failure.is_some() || decision.trouble != Trouble::None,
            has_failed: failure.is_some() || decision.trouble == Trouble::Failed,
        })
    }

    /// The warning for a drain that is newly blocked.
    pub fn warning(&mut self, decision: &Decision) -> Option<Notice> {
        let message = decision.text();
        let is_news = decision.trouble == Trouble::Blocked
            && !self.node.paused
            && self.memory.warning.as_deref() != Some(message);
        is_news.then(|| Notice {
            reason: EventReason::EvictionBlocked,
            message: self.memory.warning.insert(message.into()).clone(),
        })
    }

    pub fn job(&self, decision: Decision) -> Option<Job> {
        let action = if self.memory.may_be_out { Action::Read } else { decision.action? };
        let is_due = self.memory.retry_at.is_none_or(|time| self.context.is_due(time));
        (is_due && !self.memory.is_busy).then(|| Job {
            node: self.node.clone(),
            action,
            notice: decision.notice,
        })
    }
}
