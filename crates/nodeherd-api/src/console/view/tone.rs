//! The colour and shape that stand for a state.

use std::fmt::Display;

use maud::{Markup, html};
use nodeherd_wire::v1::{
    AttentionReason, KeyState, MachinePhase, MatchVerdict, NodeState, OperationStep, Severity,
};

/// How something stands. Each has a shape of its own as well as a colour.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tone {
    Bad,
    Warn,
    Held,
    Gated,
    Busy,
    Absent,
    Good,
    Plain,
}

impl Tone {
    pub fn class(self) -> &'static str {
        match self {
            Self::Bad => "bad",
            Self::Warn => "warn",
            Self::Held => "held",
            Self::Gated => "gated",
            Self::Busy => "busy",
            Self::Absent => "absent",
            Self::Good => "good",
            Self::Plain => "plain",
        }
    }

    pub fn badge(self, text: impl Display) -> Markup {
        html! { span.badge.(self.class()) { (text) } }
    }
}

impl From<NodeState> for Tone {
    fn from(state: NodeState) -> Self {
        match state {
            NodeState::Failed => Self::Bad,
            NodeState::Paused => Self::Held,
            NodeState::Gated => Self::Gated,
            NodeState::Pending => Self::Busy,
            NodeState::Absent => Self::Absent,
            NodeState::InStep => Self::Good,
        }
    }
}

impl From<AttentionReason> for Tone {
    fn from(reason: AttentionReason) -> Self {
        match reason {
            AttentionReason::Unreachable | AttentionReason::Failed | AttentionReason::Files => Self::Bad,
            AttentionReason::Blocked | AttentionReason::Uneven | AttentionReason::Certificate => Self::Warn,
            AttentionReason::Held | AttentionReason::Paused | AttentionReason::Scheduled => Self::Held,
            AttentionReason::InProgress => Self::Busy,
        }
    }
}

impl From<OperationStep> for Tone {
    fn from(step: OperationStep) -> Self {
        match step {
            OperationStep::Waiting => Self::Absent,
            OperationStep::Check
            | OperationStep::Drain
            | OperationStep::Run
            | OperationStep::Reboot
            | OperationStep::Verify => Self::Busy,
            OperationStep::Done | OperationStep::Skipped => Self::Good,
        }
    }
}

impl From<MachinePhase> for Tone {
    fn from(state: MachinePhase) -> Self {
        match state {
            MachinePhase::Failed | MachinePhase::Unready => Self::Bad,
            MachinePhase::Draining => Self::Warn,
            MachinePhase::Creating | MachinePhase::Booting | MachinePhase::Deleting => Self::Busy,
            MachinePhase::Ready => Self::Good,
        }
    }
}

impl From<Severity> for Tone {
    fn from(state: Severity) -> Self {
        match state {
            Severity::Error | Severity::Failure => Self::Bad,
            Severity::Warning => Self::Warn,
            Severity::Info => Self::Plain,
        }
    }
}

impl From<MatchVerdict> for Tone {
    fn from(state: MatchVerdict) -> Self {
        match state {
            MatchVerdict::Outranked | MatchVerdict::Excluded => Self::Warn,
            MatchVerdict::Holds => Self::Good,
            MatchVerdict::NoMatch => Self::Plain,
        }
    }
}

impl From<KeyState> for Tone {
    fn from(state: KeyState) -> Self {
        match state {
            KeyState::Blocked => Self::Bad,
            KeyState::Orphaned => Self::Warn,
            KeyState::AwaitsReplacement => Self::Held,
            KeyState::Pending | KeyState::Removing => Self::Busy,
            KeyState::Unknown => Self::Absent,
            KeyState::Arrived => Self::Good,
            KeyState::NotWritten | KeyState::Mark | KeyState::NotOurs => Self::Plain,
        }
    }
}
