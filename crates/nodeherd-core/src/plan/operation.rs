//! An operation in force, and what it has yet to do on one Node.

use std::sync::Arc;

use jiff::Timestamp;

use crate::model::cluster::{ClusterState, NodeOperation};
use crate::model::name::{Name, Owner};
use crate::model::node::Node;
use crate::model::operation::{OperationSpec, Orders, Run, Step, Stop};

/// An operation with its orders.
#[derive(Debug, Clone)]
pub struct ActiveOperation {
    stored: Arc<NodeOperation>,
    /// The hash of what it runs.
    pub revision: String,
    /// What has been ordered. A stop of another revision is left out.
    pub orders: Orders,
}

/// What an operation has yet to do on a Node.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Need {
    /// Its check has yet to begin.
    Check {
        /// Whether the Node has been done, and `every` has come round.
        is_repeat: bool,
    },
    /// It goes on at this step, or is finished if that is a final one.
    At(Step),
    /// This step has failed, and nobody has ordered a retry.
    Failed(Step),
}

impl ActiveOperation {
    /// One of the operations of `state`.
    pub fn new(state: &ClusterState, stored: &Arc<NodeOperation>) -> Self {
        let orders = state.cluster.orders.get(&stored.name).cloned().unwrap_or_default();
        let orders = Orders { stop: state.stop_of(stored).cloned(), ..orders };
        Self { stored: stored.clone(), revision: stored.spec.revision(), orders }
    }

    /// Its name.
    pub fn name(&self) -> &Name {
        &self.stored.name
    }

    /// Its kind and name.
    pub fn owner(&self) -> Owner {
        self.stored.owner()
    }

    /// What is declared.
    pub fn spec(&self) -> &OperationSpec {
        &self.stored.spec
    }

    /// Whether someone has called it off.
    pub fn is_cancelled(&self) -> bool {
        matches!(self.orders.stop, Some(Stop { failure: None, .. }))
    }

    /// What a Node records of this very revision.
    pub fn run_on<'a>(&self, node: &'a Node) -> Option<&'a Run> {
        node.runs.get(self.name()).filter(|run| run.revision == self.revision)
    }

    /// When `every` has a Node that is finished start again.
    pub fn next_check(&self, run: &Run) -> Option<Timestamp> {
        Some(self.spec().every.filter(|_| run.step.is_final())?.end(run.since))
    }

    /// What is left to do on a Node that it is for.
    pub fn need(&self, node: &Node, now: Timestamp) -> Need {
        let start = |is_repeat| {
            if self.spec().check.is_empty() { Need::At(Step::Drain) } else { Need::Check { is_repeat } }
        };
        let Some(run) = self.run_on(node) else { return start(false) };
        if run.failure.is_some() && run.attempt >= self.orders.retried_at {
            return Need::Failed(run.step);
        }
        // A reboot by another hand may have done what the check asked for.
        let has_rebooted = run.boot_id.as_ref().is_some_and(|checked| *checked != node.boot_id);
        match run.step {
            Step::Check if run.failure.is_some() || run.namespace.is_none() => start(run.is_repeat),
            Step::Drain if has_rebooted && !node.is_in_operation() => start(false),
            Step::Done | Step::Skipped if run.attempt < self.orders.rerun_at => start(false),
            Step::Done | Step::Skipped if self.next_check(run).is_some_and(|due| due <= now) => start(true),
            step => Need::At(step),
        }
    }

    /// Whether it is for a Node in this group, and has yet to finish there.
    pub fn is_pending_on(&self, node: &Node, group: &Name, now: Timestamp) -> bool {
        self.spec().matches(&node.name, &node.labels, group) && self.outcome_on(node, now).is_none()
    }

    /// `Done` or `Skipped`, if the Node counts as finished. It does while it is merely checked again.
    pub fn outcome_on(&self, node: &Node, now: Timestamp) -> Option<Step> {
        let run = self.run_on(node)?;
        match self.need(node, now) {
            Need::Check { is_repeat: true } | Need::At(Step::Check) if run.is_repeat => Some(Step::Skipped),
            Need::Check { is_repeat: true } => Some(run.step),
            // It is finished only once its cordon and its pods are gone.
            Need::At(step) if step.is_final() && (run.namespace.is_none() || run.is_repeat) => Some(step),
            Need::Check { .. } | Need::At(_) | Need::Failed(_) => None,
        }
    }
}
