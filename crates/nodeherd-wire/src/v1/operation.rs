//! Node operations.

use jiff::Timestamp;
use nodeherd_core::model::access::Caller;
use nodeherd_core::model::cluster::{ClusterState, NodeOperation};
use nodeherd_core::model::node::Node;
use nodeherd_core::model::operation::Step;
use nodeherd_core::plan::{ActiveOperation, Need, NodePlan};
use nodeherd_core::status::{Reason, operation_condition};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::words::{OperationState, OperationStep};
use crate::file::encode;

/// Commands that run as root on Nodes.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct OperationBody {
    /// Its name.
    pub name: String,
    /// How it stands.
    pub state: OperationState,
    /// The same, for people.
    pub message: Option<String>,
    /// Whether it cannot go on until someone acts.
    pub blocked: bool,
    /// How many Nodes it is for.
    pub node_count: usize,
    /// How many of those have passed every step.
    pub done: usize,
    /// How many did not need it.
    pub skipped: usize,
    /// How many are out for it, or have its pods.
    pub running: usize,
    /// The step that has stopped it.
    pub failure: Option<FailureBody>,
    /// What is declared, as in a file. A tenant gets null.
    #[schema(value_type = Option<Object>)]
    pub spec: Option<Value>,
    /// Each of its Nodes, read from the cluster just now. A list of operations leaves them out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nodes: Option<Vec<OperationNode>>,
}

/// A step that has failed.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct FailureBody {
    /// The Node.
    pub node: String,
    /// The step.
    pub step: OperationStep,
    /// What happened.
    pub message: String,
    /// The end of what the step printed. Only an admin gets it.
    pub output: Option<String>,
}

/// One Node in an operation.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct OperationNode {
    /// Its name.
    pub name: String,
    /// Its group.
    pub nodegroup: String,
    /// Where it is.
    pub step: OperationStep,
    /// Whether that step has failed.
    pub failed: bool,
    /// When that step began.
    pub since: Option<String>,
    /// What it waits for, or why it has failed.
    pub message: Option<String>,
}

/// The operations of a cluster.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct OperationList {
    /// The operations, by name.
    pub operations: Vec<OperationBody>,
}

/// A request to let an operation go on.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RetryPost {
    /// Whether the Nodes that are done start again too.
    pub all: bool,
}

impl OperationBody {
    /// Shows an operation.
    pub fn new(state: &ClusterState, operation: &NodeOperation, caller: &Caller) -> Self {
        let condition = operation_condition(state, operation);
        let status = state.status.operations.get(&operation.name).cloned().unwrap_or_default();
        let output = status.output.filter(|_| caller.is_admin());
        let spec = || encode::operation(&state.cluster.name, &operation.name, &operation.spec)["spec"].take();
        Self {
            name: operation.name.to_string(),
            state: match condition.reason {
                Reason::Converged => OperationState::Done,
                Reason::OperationPending => OperationState::Running,
                Reason::WaitingForWindow => OperationState::Scheduled,
                Reason::OperationFailed => OperationState::Failed,
                Reason::Cancelled => OperationState::Cancelled,
                Reason::OperationsOff => OperationState::Off,
                Reason::Held => OperationState::Held,
                _ => OperationState::Unknown,
            },
            message: condition.message,
            blocked: status.obstacle.is_some(),
            node_count: status.nodes,
            done: status.done,
            skipped: status.skipped,
            running: status.running,
            failure: status.failure.map(|failure| FailureBody {
                node: failure.node,
                step: failure.step.into(),
                message: failure.message,
                output,
            }),
            spec: caller.grant.project.is_none().then(spec),
            nodes: None,
        }
    }
}

impl OperationNode {
    /// None unless the operation is for this Node.
    pub fn new(
        state: &ClusterState,
        operation: &ActiveOperation,
        (node, plan): &(Node, NodePlan),
        now: Timestamp,
    ) -> Option<Self> {
        if !operation.spec().matches(&node.name, &node.labels, &plan.group) {
            return None;
        }
        let owner = operation.owner();
        let is_out =
            node.disruption.as_ref().is_some_and(|disruption| disruption.owner.as_ref() == Some(&owner));
        let is_drained = node.disruption.as_ref().is_some_and(|disruption| disruption.is_drained);
        let run = operation.run_on(node);
        let need = operation.need(node, now);
        let step = match need {
            Need::Failed(step) | Need::At(step @ (Step::Check | Step::Done | Step::Skipped)) => step.into(),
            Need::At(step) if is_out => {
                if is_drained {
                    step.into()
                } else {
                    OperationStep::Drain
                }
            }
            Need::At(_) | Need::Check { .. } => OperationStep::Waiting,
        };
        let failed = matches!(need, Need::Failed(_));
        let drain = state
            .status
            .drains
            .get(&node.name)
            .filter(|drain| drain.owners.contains(&owner))
            .map(|drain| &drain.text);
        let waiting = state
            .status
            .waits
            .get(&plan.group)
            .filter(|waiting| step == OperationStep::Waiting && waiting.owners.contains(&owner));
        let failure = run.and_then(|run| run.failure.as_ref()).filter(|_| failed);
        Some(Self {
            name: node.name.clone(),
            nodegroup: plan.group.to_string(),
            step,
            failed,
            since: run.filter(|_| step != OperationStep::Waiting).map(|run| format!("{:.0}", run.since)),
            message: failure.or(drain).or(waiting.map(|waiting| &waiting.text)).cloned(),
        })
    }
}
