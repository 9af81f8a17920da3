//! What one review comes to for one Node.

use super::Notice;
use super::job::Action;
use crate::model::disruption::{DisruptionReason, DrainPhase, Wait};
use crate::model::event_reason::EventReason;
use crate::model::name::Owner;
use crate::model::node::Node;

/// Whether a Node's drain needs someone.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Trouble {
    #[default]
    None,
    /// It goes on once someone else acts.
    Blocked,
    /// It has timed out, or cannot go on.
    Failed,
}

#[derive(Debug, Default)]
pub(super) struct Decision {
    pub action: Option<Action>,
    /// What to tell on the Node once the action has written it.
    pub notice: Option<Notice>,
    /// The reason and the owner that `state` is about.
    pub cause: Option<(DisruptionReason, Option<Owner>)>,
    /// The phase, and what the Node waits for in it.
    pub state: Option<(DrainPhase, String)>,
    pub trouble: Trouble,
    /// Whether the Node's NoExecute taints may be written.
    pub is_cleared: bool,
    /// Whether the action takes off marks that nothing calls for any more.
    pub is_tidying: bool,
}

impl Decision {
    pub fn new(phase: DrainPhase, text: impl Into<String>) -> Self {
        Self { state: Some((phase, text.into())), ..Self::default() }
    }

    pub fn waiting(wait: Wait, text: impl Into<String>) -> Self {
        Self::new(DrainPhase::Waiting(wait), text)
    }

    pub fn doing(self, action: Option<Action>) -> Self {
        Self { action, ..self }
    }

    pub fn writing(self, after: Node) -> Self {
        self.doing(Some(Action::Write(Box::new(after))))
    }

    pub fn telling(self, reason: EventReason, message: String) -> Self {
        Self { notice: Some(Notice { reason, message }), ..self }
    }

    pub fn with(self, trouble: Trouble) -> Self {
        Self { trouble, ..self }
    }

    pub fn phase(&self) -> Option<DrainPhase> {
        self.state.as_ref().map(|(phase, _)| *phase)
    }

    pub fn text(&self) -> &str {
        self.state.as_ref().map_or("", |(_, text)| text)
    }
}
