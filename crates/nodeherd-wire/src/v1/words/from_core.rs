//! The word for each of the core's values.

use nodeherd_core::model::keys::Key;
use nodeherd_core::model::name::Owner;
use nodeherd_core::model::{disruption, hold, operation};
use nodeherd_core::plan::{self, explain};
use nodeherd_core::status::{Reason, SyncState};
use nodeherd_core::{edit, impact, machine};

use super::{
    AttentionReason, BudgetPace, DrainPhase, DrainReason, HazardKind, KeyAction, KeyKind, KeyState,
    MachineAction, MachinePhase, MatchVerdict, NodeState, ObjectAction, OperationStep, Outlook, Severity,
    SourceKind,
};

impl From<edit::EditOutcome> for ObjectAction {
    fn from(outcome: edit::EditOutcome) -> Self {
        match outcome {
            edit::EditOutcome::Created => Self::Create,
            edit::EditOutcome::Updated => Self::Update,
            edit::EditOutcome::Deleted => Self::Delete,
            edit::EditOutcome::Unchanged => Self::None,
        }
    }
}

impl From<&Owner> for SourceKind {
    fn from(owner: &Owner) -> Self {
        match owner {
            Owner::Group(_) => Self::Group,
            Owner::Rule(_) => Self::Rule,
            Owner::Operation(_) => Self::Operation,
        }
    }
}

impl From<&Key> for KeyKind {
    fn from(key: &Key) -> Self {
        match key {
            Key::Label(_) => Self::Label,
            Key::Taint(..) => Self::Taint,
            Key::Annotation(_) => Self::Annotation,
        }
    }
}

impl From<plan::KeyAction> for KeyAction {
    fn from(action: plan::KeyAction) -> Self {
        match action {
            plan::KeyAction::Add => Self::Add,
            plan::KeyAction::Change => Self::Change,
            plan::KeyAction::TakeOver => Self::TakeOver,
            plan::KeyAction::Remove => Self::Remove,
            plan::KeyAction::Restore => Self::Restore,
            plan::KeyAction::Release => Self::Release,
        }
    }
}

impl From<plan::Severity> for Severity {
    fn from(severity: plan::Severity) -> Self {
        match severity {
            plan::Severity::Info => Self::Info,
            plan::Severity::Warning => Self::Warning,
            plan::Severity::Failure => Self::Failure,
            plan::Severity::Error => Self::Error,
        }
    }
}

impl From<machine::MachineFate> for MachineAction {
    fn from(fate: machine::MachineFate) -> Self {
        match fate {
            machine::MachineFate::Create => Self::Create,
            machine::MachineFate::Replace => Self::Replace,
            machine::MachineFate::Delete => Self::Delete,
            machine::MachineFate::Update => Self::Update,
            machine::MachineFate::Keep => Self::Keep,
        }
    }
}

impl From<machine::MachinePhase> for MachinePhase {
    fn from(phase: machine::MachinePhase) -> Self {
        match phase {
            machine::MachinePhase::Creating => Self::Creating,
            machine::MachinePhase::Booting => Self::Booting,
            machine::MachinePhase::Ready => Self::Ready,
            machine::MachinePhase::Unready => Self::Unready,
            machine::MachinePhase::Failed => Self::Failed,
            machine::MachinePhase::Draining => Self::Draining,
            machine::MachinePhase::Deleting => Self::Deleting,
        }
    }
}

impl From<&SyncState> for NodeState {
    fn from(sync_state: &SyncState) -> Self {
        match sync_state {
            SyncState::InStep => Self::InStep,
            SyncState::Gated => Self::Gated,
            SyncState::Pending => Self::Pending,
            SyncState::Paused => Self::Paused,
            SyncState::Failed(_) => Self::Failed,
        }
    }
}

impl From<hold::HazardKind> for HazardKind {
    fn from(kind: hold::HazardKind) -> Self {
        match kind {
            hold::HazardKind::Evict => Self::Evict,
            hold::HazardKind::Strand => Self::Strand,
            hold::HazardKind::Untaint => Self::Untaint,
            hold::HazardKind::Overwrite => Self::Overwrite,
            hold::HazardKind::Move => Self::Move,
            hold::HazardKind::Delete => Self::Delete,
            hold::HazardKind::Replace => Self::Replace,
            hold::HazardKind::Rename => Self::Rename,
            hold::HazardKind::Run => Self::Run,
            hold::HazardKind::Unknown => Self::Unknown,
        }
    }
}

impl From<Reason> for AttentionReason {
    fn from(reason: Reason) -> Self {
        match reason {
            Reason::Held => Self::Held,
            Reason::ClusterUnreachable => Self::Unreachable,
            Reason::InvalidSpec
            | Reason::MachinesStuck
            | Reason::NodesFailed
            | Reason::OperationFailed
            | Reason::OperationsOff => Self::Failed,
            Reason::DrainBlocked => Self::Blocked,
            Reason::Paused | Reason::Cancelled => Self::Paused,
            Reason::WaitingForWindow => Self::Scheduled,
            Reason::Uneven => Self::Uneven,
            Reason::Converged
            | Reason::NotObserved
            | Reason::NodesPending
            | Reason::MachinesPending
            | Reason::OperationPending
            | Reason::Deleting => Self::InProgress,
        }
    }
}

impl From<impact::BudgetPace> for BudgetPace {
    fn from(pace: impact::BudgetPace) -> Self {
        match pace {
            impact::BudgetPace::Free => Self::Free,
            impact::BudgetPace::Slowed => Self::Slowed,
            impact::BudgetPace::Exhausted => Self::Exhausted,
            impact::BudgetPace::Starved => Self::Starved,
            impact::BudgetPace::Overlapped => Self::Overlapped,
        }
    }
}

impl From<explain::MatchVerdict> for MatchVerdict {
    fn from(fit: explain::MatchVerdict) -> Self {
        match fit {
            explain::MatchVerdict::Holds => Self::Holds,
            explain::MatchVerdict::Outranked => Self::Outranked,
            explain::MatchVerdict::Excluded => Self::Excluded,
            explain::MatchVerdict::Misses => Self::NoMatch,
        }
    }
}

impl From<explain::KeyState> for KeyState {
    fn from(arrival: explain::KeyState) -> Self {
        match arrival {
            explain::KeyState::Blocked => Self::Blocked,
            explain::KeyState::Pending => Self::Pending,
            explain::KeyState::Removing => Self::Removing,
            explain::KeyState::AwaitsReplacement => Self::AwaitsReplacement,
            explain::KeyState::Unknown => Self::Unknown,
            explain::KeyState::Arrived => Self::Arrived,
            explain::KeyState::NotWritten => Self::NotWritten,
            explain::KeyState::Orphaned => Self::Orphaned,
            explain::KeyState::Mark => Self::Mark,
            explain::KeyState::Foreign => Self::NotOurs,
        }
    }
}

impl From<disruption::DisruptionReason> for DrainReason {
    fn from(reason: disruption::DisruptionReason) -> Self {
        use disruption::DisruptionReason as Core;
        match reason {
            Core::Manual => Self::Manual,
            Core::Healing
            | Core::Autoscaler
            | Core::Delete
            | Core::Replace
            | Core::Expiry
            | Core::Drift
            | Core::ScaleDown => Self::Removal,
            Core::Operation => Self::Operation,
            Core::Taint => Self::Taint,
        }
    }
}

impl From<disruption::DrainPhase> for DrainPhase {
    fn from(phase: disruption::DrainPhase) -> Self {
        match phase {
            disruption::DrainPhase::Waiting(_) => Self::Waiting,
            disruption::DrainPhase::Evicting => Self::Evicting,
            disruption::DrainPhase::Drained => Self::Drained,
            disruption::DrainPhase::Acting => Self::Acting,
            disruption::DrainPhase::Ending => Self::Ending,
        }
    }
}

impl From<operation::Step> for OperationStep {
    fn from(step: operation::Step) -> Self {
        match step {
            operation::Step::Check => Self::Check,
            operation::Step::Drain => Self::Drain,
            operation::Step::Run => Self::Run,
            operation::Step::Reboot => Self::Reboot,
            operation::Step::Verify => Self::Verify,
            operation::Step::Done => Self::Done,
            operation::Step::Skipped => Self::Skipped,
        }
    }
}

impl From<impact::Outlook> for Outlook {
    fn from(outlook: impact::Outlook) -> Self {
        match outlook {
            impact::Outlook::Unjudged => Self::Unjudged,
            impact::Outlook::MayNotFit => Self::MayNotFit,
            impact::Outlook::Preempts => Self::Preempts,
            impact::Outlook::NoRoom => Self::NoRoom,
            impact::Outlook::NoNode => Self::NoNode,
        }
    }
}
