//! The state of a cluster, group or rule, as one typed condition.

use jiff::{SignedDuration, Timestamp};

use crate::model::cluster::{ClusterState, Group, History, Lifecycle, NodeOperation, Rule};
use crate::model::keys::JOIN;
use crate::model::name::Owner;
use crate::model::operation::{OperationStatus, Stop};
use crate::model::status::{NodeCounts, PoolStatus};
use crate::model::text::count;

/// How long a fault that may pass has to last before [`Condition::lasting_phase`] calls it stalled.
const GRACE: SignedDuration = SignedDuration::from_mins(10);

/// What was last asked of an object.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    /// It has never been changed.
    Create,
    /// It has been changed.
    Update,
    /// It is being deleted.
    Delete,
}

/// How far that has come, in the words of kstatus.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// The Nodes and machines carry it.
    Ready,
    /// It is on its way.
    Reconciling,
    /// It will not finish until something is put right.
    Stalled,
}

/// Why an object is in its phase. The variant's name is the `reason` of a Kubernetes condition.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Reason {
    /// Nothing is left to do.
    Converged,
    /// The Nodes are yet to be compared with its last change.
    NotObserved,
    /// Nodes are yet to be written.
    NodesPending,
    /// Machines are yet to be made, changed or deleted.
    MachinesPending,
    /// An operation has yet to finish on some Nodes.
    OperationPending,
    /// An operation has been called off.
    Cancelled,
    /// A step of an operation has failed.
    OperationFailed,
    /// No server allows operations.
    OperationsOff,
    /// A drain that someone asked for waits for more than time.
    DrainBlocked,
    /// Its machines are spread unevenly. It is never a condition, since all that is declared is there.
    Uneven,
    ///  All that is left waits for a maintenance window.
    WaitingForWindow,
    /// All that is left waits for a paused group or Node.
    Paused,
    /// It is about to be forgotten.
    Deleting,
    /// It has a malformed label.
    InvalidSpec,
    /// A change to it in the server's files is not in force.
    Held,
    /// The cluster cannot be seen or written.
    ClusterUnreachable,
    /// Its machines cannot be brought to what is declared.
    MachinesStuck,
    /// Some Nodes cannot be brought into step.
    NodesFailed,
}

/// The state of one object.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Condition {
    /// What was last asked of it.
    pub operation: Operation,
    /// Why it is in its phase.
    pub reason: Reason,
    /// What is missing or wrong, for people.
    pub message: Option<String>,
    /// Since when it has been stalled, if the cause may pass by itself.
    pub stalled_since: Option<Timestamp>,
}

impl Reason {
    /// The phase of an object that has this reason.
    pub fn phase(self) -> Phase {
        match self {
            Reason::Converged | Reason::Uneven => Phase::Ready,
            Reason::NotObserved
            | Reason::NodesPending
            | Reason::MachinesPending
            | Reason::OperationPending
            | Reason::Cancelled
            | Reason::WaitingForWindow
            | Reason::Paused
            | Reason::Deleting => Phase::Reconciling,
            Reason::InvalidSpec
            | Reason::Held
            | Reason::ClusterUnreachable
            | Reason::OperationFailed
            | Reason::OperationsOff
            | Reason::DrainBlocked
            | Reason::MachinesStuck
            | Reason::NodesFailed => Phase::Stalled,
        }
    }
}

impl Condition {
    /// Its phase just now.
    pub fn phase(&self) -> Phase {
        self.reason.phase()
    }

    /// Its phase for clients that take a failure as final. Terraform is one: its next run would destroy the
    /// group with its machines. So a fault that may pass counts as work in progress at first.
    pub fn lasting_phase(&self, now: Timestamp) -> Phase {
        match self.stalled_since {
            Some(since) if self.phase() == Phase::Stalled && now.duration_since(since) < GRACE => {
                Phase::Reconciling
            }
            _ => self.phase(),
        }
    }
}

/// The condition of the cluster as a whole.
pub fn cluster_condition(state: &ClusterState) -> Condition {
    let unfinished = state.status.pools.iter().filter(|(_, pool)| pool.pending > 0);
    let worst = unfinished.max_by_key(|(_, pool)| (pool.stuck.is_some(), pool.is_busy()));
    let (reason, mut message) = judge(state, state.cluster.generation, None, worst.map(|(_, pool)| pool));
    if let (Reason::MachinesPending | Reason::MachinesStuck, Some((group, _))) = (reason, worst) {
        message = message.map(|message| format!("group {group}: {message}"));
    }
    Condition { operation: Operation::Update, reason, message, stalled_since: None }
}

/// The condition of a rule.
pub fn rule_condition(state: &ClusterState, rule: &Rule) -> Condition {
    let (reason, message) = judge(state, rule.history.generation, Some(&rule.owner()), None);
    Condition { operation: last_operation(&rule.history), reason, message, stalled_since: None }
}

/// The condition of an operation. It is ready once it has finished on every Node that it is for.
pub fn operation_condition(state: &ClusterState, operation: &NodeOperation) -> Condition {
    let owner = operation.owner();
    let status = state.status.operations.get(&operation.name);
    let (reason, message) = match (judge(state, operation.history.generation, Some(&owner), None), status) {
        (unseen @ (Reason::ClusterUnreachable | Reason::Held | Reason::NotObserved, _), _) => unseen,
        (_, None) => (Reason::NotObserved, Some("the nodes are yet to be checked".into())),
        (_, Some(status)) => judge_operation(status, state.stop_of(operation)),
    };
    Condition { operation: last_operation(&operation.history), reason, message, stalled_since: None }
}

fn judge_operation(status: &OperationStatus, stop: Option<&Stop>) -> (Reason, Option<String>) {
    let tally = format!("{} of {} done", status.done + status.skipped, count(status.nodes, "node"));
    let is_cancelled = stop.is_some_and(|stop| stop.failure.is_none());
    let (reason, detail) = match (&status.failure, status.next_window) {
        _ if is_cancelled && status.running > 0 => {
            (Reason::OperationPending, status.obstacle.clone().or(status.activity.clone()))
        }
        _ if is_cancelled => (Reason::Cancelled, Some("cancelled".into())),
        (Some(failure), _) => return (Reason::OperationFailed, Some(failure.to_string())),
        _ if status.pending() + status.running == 0 => return (Reason::Converged, None),
        _ if status.is_off => (Reason::OperationsOff, Some("no server runs operations".into())),
        (None, Some(opening)) => {
            (Reason::WaitingForWindow, Some(format!("the next window opens at {opening:.0}")))
        }
        (None, None) => (Reason::OperationPending, status.obstacle.clone().or(status.activity.clone())),
    };
    (reason, Some([tally].into_iter().chain(detail).collect::<Vec<_>>().join("; ")))
}

/// The condition of a group. It is ready only once its Nodes carry its last change.
pub fn group_condition(state: &ClusterState, group: &Group) -> Condition {
    if group.life != Lifecycle::Deleting
        && let Some(condition) = malformed_label(group)
    {
        return condition;
    }
    if group.life == Lifecycle::Declared && state.has_lost_user_data(&group.name, group.effective_spec()) {
        let message = Some(
            "its user data was lost with the key, so its machines are left alone; apply its file again"
                .into(),
        );
        let operation = last_operation(&group.history);
        return Condition { operation, reason: Reason::MachinesStuck, message, stalled_since: None };
    }
    let pool = state.status.pools.get(&group.name);
    let (reason, message) = judge(state, group.history.generation, Some(&group.owner()), pool);
    let stalled_since = state.status.failing_since.get(&group.name).copied();
    let mut condition =
        Condition { operation: last_operation(&group.history), reason, message, stalled_since };

    if group.life == Lifecycle::Deleting {
        condition.operation = Operation::Delete;
        if reason == Reason::Converged {
            condition.reason = Reason::Deleting;
        }
        return condition;
    }
    if state.cluster.paused.contains(&group.name) && condition.phase() != Phase::Stalled {
        if let Some(waiting) = waiting_for_resume(state, group) {
            condition.reason = Reason::Paused;
            condition.message = Some(format!("paused, with {waiting} still to change"));
        }
        condition.message.get_or_insert_with(|| "paused".into());
    }
    // Magnum's users expect machines to appear, and their client shows them only this message.
    if condition.message.is_none() && has_no_way_to_get_nodes(state, group) {
        let join = group.name.label_value();
        condition.message = Some(format!(
            "it makes no nodes and names none; give it a selector, or label nodes {JOIN}={join}"
        ));
    }
    condition
}

fn last_operation(history: &History) -> Operation {
    if history.version == 1 { Operation::Create } else { Operation::Update }
}

fn malformed_label(group: &Group) -> Option<Condition> {
    let fault = group.spec.label_faults().next()?;
    let (operation, meanwhile) = match group.in_force() {
        Some(_) => (Operation::Update, "the last valid revision stays in force"),
        None => (Operation::Create, "the group claims no nodes"),
    };
    let message = Some(format!("{fault}; until then {meanwhile}"));
    Some(Condition { operation, reason: Reason::InvalidSpec, message, stalled_since: None })
}

/// What a paused group has yet to change, such as `2 nodes and 1 machine`.
fn waiting_for_resume(state: &ClusterState, group: &Group) -> Option<String> {
    let nodes = state.status.sources.get(&group.owner()).map_or(0, |counts| counts.paused);
    let machines = state.status.pools.get(&group.name).map_or(0, |pool| pool.outdated);
    match (nodes, machines) {
        (0, 0) => None,
        (_, 0) => Some(count(nodes, "node")),
        (0, _) => Some(count(machines, "machine")),
        _ => Some(format!("{} and {}", count(nodes, "node"), count(machines, "machine"))),
    }
}

fn has_no_way_to_get_nodes(state: &ClusterState, group: &Group) -> bool {
    !state.status.sources.contains_key(&group.owner())
        && group.spec.selector.is_none()
        && group.spec.nodes.is_empty()
        && !group.name.is_default_group()
        && !state.driver_of(&group.name, &group.spec).makes_machines()
}

/// Judges the change of `generation` for a group or rule, or with no `owner` for the cluster.
fn judge(
    state: &ClusterState,
    generation: u64,
    owner: Option<&Owner>,
    pool: Option<&PoolStatus>,
) -> (Reason, Option<String>) {
    let status = &state.status;
    let no_nodes = NodeCounts::default();
    let counts = owner.map_or(Some(&status.all), |owner| status.sources.get(owner)).unwrap_or(&no_nodes);
    let unfinished_pool = pool.filter(|pool| pool.pending > 0);
    let is_observed = status.generation >= generation && status.waiting.is_none();
    // Ready means seen just now, so an outage leaves no object ready, even one that had nothing to do.
    if let Some(outage) =
        status.error.as_ref().filter(|outage| is_observed || outage.generation >= generation)
    {
        return (Reason::ClusterUnreachable, Some(outage.message.clone()));
    }
    let mut holds =
        state.cluster.holds.iter().filter(|hold| owner.is_none() || hold.object.as_ref() == owner);
    if let Some(hold) = holds.next() {
        let others = Some(holds.count()).filter(|others| *others > 0);
        let others =
            others.map(|others| format!(" (and {others} more; see `nodeherd status`)")).unwrap_or_default();
        return (Reason::Held, Some(format!("held: {hold}{others}")));
    }
    if !is_observed {
        let message = status.waiting.clone().unwrap_or_else(|| "the nodes are yet to be checked".into());
        return (Reason::NotObserved, Some(message));
    }
    let has_other_work = counts.pending > counts.scheduled || counts.failed > 0;
    if let Some(pool) = unfinished_pool.filter(|pool| pool.is_busy() || !has_other_work) {
        let waits = if pool.is_busy() { Reason::MachinesPending } else { Reason::WaitingForWindow };
        return (if pool.stuck.is_some() { Reason::MachinesStuck } else { waits }, pool.reason().cloned());
    }
    let failures = counts
        .failures
        .first()
        .map(|(node, error)| format!("{} out of step; {node}: {error}", count(counts.failed, "node")));
    if counts.pending > 0 && !status.is_blocked(owner) {
        let delay = status.delay(owner).map(|delay| format!("; {delay}")).unwrap_or_default();
        let reason = if counts.is_all_scheduled() { Reason::WaitingForWindow } else { Reason::NodesPending };
        let failures = failures.map(|failures| format!("; {failures}")).unwrap_or_default();
        return (reason, Some(format!("{} to write{delay}{failures}", count(counts.pending, "node"))));
    }
    if failures.is_some() {
        return (Reason::NodesFailed, failures);
    }
    if counts.paused > 0 {
        return (Reason::Paused, Some(format!("{} paused and out of step", count(counts.paused, "node"))));
    }
    (Reason::Converged, None)
}

/// The condition of a group, rule or operation, if the cluster has it.
pub fn condition_of(state: &ClusterState, owner: &Owner) -> Option<Condition> {
    match owner {
        Owner::Group(name) => state.groups.get(name).map(|group| group_condition(state, group)),
        Owner::Rule(name) => state.rules.get(name).map(|rule| rule_condition(state, rule)),
        Owner::Operation(name) => {
            state.cluster.operations.get(name).map(|operation| operation_condition(state, operation))
        }
    }
}
