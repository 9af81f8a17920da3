//! What is remembered of one Node.

use jiff::Timestamp;

use crate::disruption::TaintRequest;
use crate::model::node::Node;
use crate::plan::Contention;
use crate::retry::Attempts;
use crate::status::{NodeStatus, SyncState};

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
    pub attempts: Attempts,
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
    pub taint: Option<Box<TaintWait>>,
    pub delay: Option<Delay>,
}

impl Tracked {
    pub fn new(node: Node, arrival: Arrival) -> Self {
        Self {
            node,
            status: NodeStatus { owners: Vec::new(), former: Vec::new(), sync_state: SyncState::Pending },
            queue_state: QueueState::Idle,
            attempts: Attempts::default(),
            is_admitted: false,
            recheck_at: None,
            was_in_step: false,
            was_written: false,
            arrival,
            contention: Contention::default(),
            taint: None,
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
        self.attempts = Attempts::default();
        if matches!(self.queue_state, QueueState::RetryAt(_)) {
            self.queue_state = QueueState::Idle;
        }
    }

    /// Whether the API server has turned down its last write, or its cordon.
    pub fn is_refused(&self) -> bool {
        self.attempts.is_refused() || matches!(self.verdict(), Some(Verdict::Refused(_)))
    }

    pub fn verdict(&self) -> Option<&Verdict> {
        self.taint.as_ref().map(|taint| &taint.verdict)
    }
}

/// NoExecute taints that are due, and what the disruption engine has last said of them.
#[derive(Debug)]
pub(super) struct TaintWait {
    pub request: TaintRequest,
    pub verdict: Verdict,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Verdict {
    Waiting,
    /// The drain has timed out, or cannot go on, for this reason.
    Failed(String),
    /// The API server will not let it begin, for this reason.
    Refused(String),
    /// No pod is in the way.
    Cleared,
}

/// Why the whole of a plan is not written now.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Delay {
    /// Its group is paused.
    Pause,
    /// Its batch has yet to begin.
    Batch,
    /// Its pods have to go first.
    Drain,
}
