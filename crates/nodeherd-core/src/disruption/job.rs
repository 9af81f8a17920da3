//! What the engine asks of its executor, and what comes of it.

use super::Notice;
use crate::model::node::Node;
use crate::model::pod::Pod;
use crate::retry::WriteFailure;

/// One request, or a few of a kind, about one Node.
#[derive(Debug, Clone)]
pub struct Job {
    /// The Node as the engine saw it.
    pub node: Node,
    /// What to do.
    pub action: Action,
    /// What to tell on the Node once it is written.
    pub(super) notice: Option<Notice>,
}

/// What to do about a Node.
#[derive(Debug, Clone, PartialEq)]
pub enum Action {
    /// Make it this, unless it has changed. It ends as `Written` or `Seen`.
    Write(Box<Node>),
    /// Read it, since the answer to a write was lost. It ends as `Seen`.
    Read,
    /// List its pods. It ends as `Pods`.
    ListPods,
    /// Ask for the eviction of each of these. It ends as `Done` or `Refused`.
    Evict(Vec<Pod>),
    /// Make the pod for a step of an operation, unless it exists. It ends as `Done`.
    CreatePod(StepPod),
    /// Delete these pods of an operation. It ends as `Done`.
    DeletePods(Vec<Pod>),
}

/// A pod that runs one step as root on a Node.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StepPod {
    /// Its namespace.
    pub namespace: String,
    /// Its name, which any process works out alike.
    pub name: String,
    /// The value of its [`crate::model::pod::OPERATION`] label.
    pub operation: String,
    /// Its image.
    pub image: String,
    /// Its command, word for word.
    pub command: Vec<String>,
    /// After how many seconds its kubelet stops it, whether or not nodeherd still runs.
    pub deadline_seconds: i64,
}

/// An eviction that the API server has turned down for now.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Refusal {
    /// The pod.
    pub pod: Pod,
    /// What the API server said.
    pub message: String,
    /// Whether a disruption budget is the cause.
    pub is_by_budget: bool,
}

/// How a job ended. Any can end as `Gone` or `Failed`.
#[derive(Debug, Clone)]
pub enum JobOutcome {
    /// The write was made, and this is the Node now.
    Written(Node),
    /// Nothing was written, and this is the Node now.
    Seen(Node),
    /// The Node no longer exists.
    Gone,
    /// These are its pods.
    Pods(Vec<Pod>),
    /// It is done.
    Done,
    /// This is the first eviction that was refused. The others were asked for all the same.
    Refused(Box<Refusal>),
    /// It failed, for this reason.
    Failed(WriteFailure, String),
}
