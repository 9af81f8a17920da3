//! How far each operation is across its Nodes, and whose turn it is.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::context::Context;
use super::request::Request;
use super::subject::Subject;
use crate::model::disruption::{DrainStatus, Wait};
use crate::model::name::{Name, Owner};
use crate::model::node::Node;
use crate::model::operation::{Failure, OperationStatus, Step};
use crate::plan::{ActiveOperation, Need};

/// The most checks of one operation that run at a time.
const MOST_CHECKS: usize = 10;

/// The failure of each operation, with the revision and the retry that it is of. The Node that records one can be
/// deleted before the store has heard of it.
pub(super) type Failures = BTreeMap<Name, (String, Option<Timestamp>, Failure)>;

/// One operation, across its Nodes.
struct Rollout<'a> {
    operation: &'a ActiveOperation,
    status: OperationStatus,
    /// The groups that have a Node out for it.
    groups: BTreeSet<Name>,
    /// Whether a control-plane Node has yet to finish.
    awaits_control_plane: bool,
    checks: usize,
    /// Whether a Node waits for anything but a window.
    is_busy: bool,
}

/// All operations, in one review.
pub(super) struct Operations<'a>(BTreeMap<&'a Name, Rollout<'a>>);

impl Rollout<'_> {
    fn count(&mut self, subject: &Subject<'_>) {
        let Subject { node, context, .. } = *subject;
        let operation = self.operation;
        let run = node.runs.get(operation.name());
        let is_out =
            subject.disruption.as_ref().is_some_and(|disruption| disruption.owner == Some(operation.owner()));
        let is_own = |request: &Request<'_>| matches!(request, Request::Operation(own) if own.name() == operation.name());
        let is_member = subject.requests.iter().any(is_own);
        let outcome = operation.outcome_on(node, context.now).filter(|_| is_member && !is_out);
        self.status.running +=
            usize::from(is_out || (outcome.is_none() && run.is_some_and(|run| run.namespace.is_some())));
        self.checks += usize::from(run.is_some_and(|run| run.step == Step::Check && run.namespace.is_some()));
        if is_out || (is_member && subject.memory.may_be_out) {
            self.groups.insert(subject.group.clone());
        }
        if !is_member {
            return;
        }
        self.status.nodes += 1;
        self.status.done += usize::from(outcome == Some(Step::Done));
        self.status.skipped += usize::from(outcome == Some(Step::Skipped));
        self.awaits_control_plane |= outcome.is_none() && node.is_control_plane();
        if let (Need::Failed(step), Some(message)) =
            (operation.need(node, context.now), run.and_then(|run| run.failure.clone()))
        {
            self.status.failure.get_or_insert(Failure { node: node.name.clone(), step, message });
        }
    }
}

impl<'a> Operations<'a> {
    pub fn new(context: &Context<'a>, subjects: &[Subject<'_>], failures: &Failures) -> Self {
        let rollout = |operation: &'a ActiveOperation| {
            let orders = &operation.orders;
            let remembered = failures.get(operation.name()).filter(|(revision, attempt, _)| {
                *revision == operation.revision && *attempt == orders.retried_at
            });
            let stored = orders.stop.as_ref().and_then(|stop| stop.failure.as_ref());
            let status = OperationStatus {
                failure: stored.or(remembered.map(|(.., failure)| failure)).cloned(),
                is_off: context.powers.operations_namespace.is_none(),
                ..OperationStatus::default()
            };
            let mut rollout = Rollout {
                operation,
                status,
                groups: BTreeSet::new(),
                awaits_control_plane: false,
                checks: 0,
                is_busy: false,
            };
            for subject in subjects {
                rollout.count(subject);
            }
            (operation.name(), rollout)
        };
        Self(context.desired.operations().map(rollout).collect())
    }

    /// Whether an operation starts on no further Node.
    pub fn is_stopped(&self, operation: &ActiveOperation) -> bool {
        let status = self.0.get(operation.name()).map(|rollout| &rollout.status);
        operation.is_cancelled() || status.is_none_or(|status| status.is_off || status.failure.is_some())
    }

    /// Stops the others at once, before the failure is written to its Node.
    pub fn fail(&mut self, operation: &ActiveOperation, failure: Failure, output: Option<String>) {
        let node = failure.node.clone();
        if let Some(Rollout { status, .. }) = self.0.get_mut(operation.name())
            && status.failure.get_or_insert(failure).node == node
        {
            status.output = output;
        }
    }

    /// Takes one of the places for a check, if any is free.
    pub fn start_check(&mut self, operation: &ActiveOperation) -> bool {
        let rollout = self.0.get_mut(operation.name()).filter(|rollout| rollout.checks < MOST_CHECKS);
        rollout.map(|rollout| rollout.checks += 1).is_some()
    }

    /// Why it is not this Node's turn. The control plane goes first, and then one group at a time.
    pub fn turn_of(&self, operation: &ActiveOperation, node: &Node, group: &Name) -> Option<String> {
        let rollout = self.0.get(operation.name())?;
        if rollout.awaits_control_plane && !node.is_control_plane() {
            return Some("it waits for the control plane".into());
        }
        let other = rollout.groups.first().filter(|_| !rollout.groups.contains(group))?;
        Some(format!("it waits for group {other}"))
    }

    pub fn enter(&mut self, operation: &ActiveOperation, group: &Name) {
        if let Some(rollout) = self.0.get_mut(operation.name()) {
            rollout.groups.insert(group.clone());
        }
    }

    /// Takes note of what a Node does for an operation, or waits for.
    pub fn note(&mut self, node: &Node, drain: &DrainStatus) {
        let Some(Owner::Operation(name)) = drain.owners.first() else { return };
        let Some(Rollout { status, is_busy, .. }) = self.0.get_mut(name) else { return };
        match drain.wait() {
            Some(Wait::Window(opening)) => {
                status.next_window = Some(status.next_window.map_or(opening, |other| other.min(opening)));
            }
            Some(Wait::Turn) if !drain.has_failed => {}
            Some(Wait::Budget) => *is_busy = true,
            Some(Wait::Outage) => _ = status.obstacle.get_or_insert_with(|| drain.text.clone()),
            Some(Wait::OptOut | Wait::Pause | Wait::Turn) => {
                _ = status.obstacle.get_or_insert_with(|| drain.about(&node.name));
            }
            None => _ = status.activity.get_or_insert_with(|| drain.about(&node.name)),
        }
    }

    pub fn finish(self, failures: &mut Failures) -> BTreeMap<Name, OperationStatus> {
        failures.clear();
        let mut statuses = BTreeMap::new();
        for Rollout { operation, mut status, is_busy, .. } in self.0.into_values() {
            let name = operation.name().clone();
            if let Some(failure) = &status.failure {
                failures.insert(
                    name.clone(),
                    (operation.revision.clone(), operation.orders.retried_at, failure.clone()),
                );
            }
            let is_moving = is_busy || status.activity.is_some();
            status.obstacle.take_if(|_| is_moving);
            status.next_window.take_if(|_| is_moving || status.obstacle.is_some());
            statuses.insert(name, status);
        }
        statuses
    }
}
