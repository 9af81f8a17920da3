//! What the planner asks for, and what comes of it.

use std::sync::Arc;

use jiff::Timestamp;

use super::Template;
use super::metadata::MetadataEdit;
use crate::model::cluster::ClusterState;
use crate::model::disruption::DisruptionReason;
use crate::model::machine::{LaunchBackoff, Leaving, Machine, Stage};
use crate::model::name::Name;

/// Doublings of a group's backoff.
const DOUBLINGS: u32 = 6;

/// One thing to do to a machine or its Node.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum StepAction {
    /// Make its token, then the machine. It ends as `Created`, `Refused` or `Failed`.
    Create(Arc<Template>),
    /// Start it for the first time. It ends as `Done`, `Refused` or `Failed`.
    Start,
    /// Ask for it directly, since a listing lacks it. It ends as `Absent`, `Disowned`, `Waiting` or `Failed`.
    Probe,
    /// Change its metadata.
    SetMetadata(MetadataEdit),
    /// Give its Node, if that has this UID, the machine's own provider ID.
    SetProviderId(String),
    /// Take our marks off it, and change nothing else.
    Unmark,
    /// Ask for its Node, which has not been seen. It is `Done` if there is none to drain.
    FindNode,
    /// Delete it, if it still bears its marks. It ends as `Probe` does.
    Delete,
    /// Delete its Node, if that has this UID.
    DeleteNode(String),
    /// Delete its bootstrap token.
    DeleteToken,
}

/// An action on one machine.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Step {
    /// The machine.
    pub machine: Arc<Machine>,
    /// What to do.
    pub action: StepAction,
}

/// How a step ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum StepOutcome {
    /// It is done.
    Done,
    /// The machine exists, with this id if its driver gives one.
    Created(Option<String>),
    /// The driver says that the machine does not exist.
    Absent,
    /// The machine exists, and someone has taken our marks off it.
    Disowned,
    /// The driver will not make or start the machine, for this reason.
    Refused(ProviderError),
    /// It is under way, and waits for this.
    Waiting(String),
    /// It failed, or its answer was lost. It may have been done all the same.
    Failed(ProviderError),
}

/// What it takes for a failed call to succeed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorClass {
    /// A change to the group, its credentials or the provider.
    Config,
    /// A higher quota, or fewer machines.
    Quota,
    /// Perhaps only another try.
    Transient,
}

/// Why a host, a cloud or the cluster did not carry out a step.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ProviderError {
    /// What it takes to succeed.
    pub class: ErrorClass,
    /// What happened, for people.
    pub message: String,
}

impl ProviderError {
    /// An error that needs a change to the group, its credentials or the provider.
    pub fn config(message: impl std::fmt::Display) -> Self {
        Self { class: ErrorClass::Config, message: message.to_string() }
    }

    /// Whether a host is full or a quota is spent. LXD, and Nova's scheduler, say so only in words.
    fn is_out_of_room(&self) -> bool {
        const WORDS: [&str; 5] =
            ["reached maximum", "no space left", "cannot allocate memory", "no valid host", "quota exceeded"];
        let message = self.message.to_lowercase();
        self.class == ErrorClass::Quota || WORDS.iter().any(|words| message.contains(words))
    }

    /// An error that another try may get past.
    pub fn transient(message: impl std::fmt::Display) -> Self {
        Self { class: ErrorClass::Transient, message: message.to_string() }
    }
}

impl Step {
    /// What is done and why, for a log.
    pub fn describe(&self) -> String {
        let why = self.machine.leaving.as_ref().map_or("", |leaving| &leaving.reason);
        match &self.action {
            StepAction::Create(template) => format!("creating it for group {}", template.group),
            StepAction::Start => "starting it".into(),
            StepAction::Probe => "looking for it, since a listing lacks it".into(),
            StepAction::SetMetadata(_) => "updating its metadata".into(),
            StepAction::SetProviderId(_) => "giving its Node a provider ID".into(),
            StepAction::Unmark => "taking our marks off it, since it is released".into(),
            StepAction::FindNode => format!("looking for a Node to drain, since {why}"),
            StepAction::Delete => format!("deleting it, since {why}"),
            StepAction::DeleteNode(_) => "deleting its Node".into(),
            StepAction::DeleteToken => "deleting its bootstrap token".into(),
        }
    }
}

/// Puts the end of a step on record.
pub fn record_outcome(state: &mut ClusterState, step: &Step, outcome: &StepOutcome, now: Timestamp) {
    let Some(machine) = state.machines.get(&step.machine.name).cloned() else { return };
    let name = &machine.name;
    match (&step.action, outcome) {
        (_, StepOutcome::Created(id)) if !machine.is_gone() => {
            state.change_machine(name, |machine| (machine.stage, machine.id) = (Stage::Present, id.clone()));
        }
        (action, StepOutcome::Refused(error)) => {
            if matches!(action, StepAction::Create(_)) {
                state.change_machine(name, |machine| machine.stage = Stage::Gone(now));
            }
            // The refusal of an old template says nothing of the change that may have mended it.
            let template = state.groups.get(&machine.group).and_then(|group| Template::new(state, group));
            if template.is_some_and(|template| template.revision != machine.revision) {
                start_removal(state, &machine, (DisruptionReason::Healing, &error.message), now);
            } else {
                remove_failed_launch(state, &machine, error, now);
            }
        }
        // It may have been seen elsewhere in the meantime.
        (_, StepOutcome::Absent)
            if (&machine.location, machine.stage) == (&step.machine.location, step.machine.stage) =>
        {
            state.change_machine(name, |machine| machine.stage = Stage::Gone(now));
            if machine.stage == Stage::Requested {
                start_removal(state, &machine, (DisruptionReason::Healing, "it was never made"), now);
            }
        }
        (_, StepOutcome::Disowned) => state.forget_machine(name),
        (StepAction::FindNode, StepOutcome::Done) => note_drained(state, name),
        (StepAction::DeleteToken, StepOutcome::Done) => {
            state.change_machine(name, |machine| machine.has_token = false);
        }
        _ => {}
    }
}

/// Lets a machine that is on its way out be deleted.
pub(super) fn note_drained(state: &mut ClusterState, name: &Name) {
    state.change_machine(name, |machine| {
        machine.leaving = machine.leaving.take().map(|leaving| Leaving { is_drained: true, ..leaving });
    });
}

/// Sends a machine on its way out.
pub(crate) fn start_removal(
    state: &mut ClusterState,
    machine: &Machine,
    (cause, reason): (DisruptionReason, &str),
    now: Timestamp,
) {
    state.change_machine(&machine.name, |machine| {
        machine.leaving.get_or_insert_with(|| Leaving {
            reason: reason.into(),
            cause,
            since: now,
            is_drained: false,
        });
    });
}

/// Dismisses a machine that did not come up, and has its group pause. Failures during one pause
/// count once, since they are of one try.
pub(crate) fn remove_failed_launch(
    state: &mut ClusterState,
    machine: &Machine,
    error: &ProviderError,
    now: Timestamp,
) {
    start_removal(state, machine, (DisruptionReason::Healing, &error.message), now);
    let Some(group) = state.groups.get(&machine.group) else { return };
    let first = group.effective_spec().healing.backoff;
    let pool = state.cluster.pools.entry(machine.group.clone()).or_default();
    let (failures, until) = match &pool.backoff {
        Some(old) if now < old.until => (old.failures, old.until),
        old => {
            let before = old.as_ref().map_or(0, |old| old.failures);
            (before.saturating_add(1), (0..1 << before.min(DOUBLINGS)).fold(now, |end, _| first.end(end)))
        }
    };
    let reason = format!("{}: {error}", machine.name);
    let location = machine.location.clone();
    pool.backoff =
        Some(LaunchBackoff { failures, until, reason, is_out_of_room: error.is_out_of_room(), location });
}
