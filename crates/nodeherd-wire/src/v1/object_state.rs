//! How an object in the Kubernetes API stands, in one word.

use nodeherd_core::status::{Phase, Reason};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// What is said of an object whose status is not about its present spec.
pub const NOT_JUDGED: &str = "no server has judged it yet, as `nodeherd serve --crds` does within seconds";

/// The word that `kubectl get` shows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub enum ObjectState {
    /// The Nodes carry this generation.
    Ready,
    /// It is on its way.
    #[default]
    Reconciling,
    /// What is left waits for a pause to end, for a window, or for a retry after it was cancelled.
    Paused,
    /// It waits for an approval.
    Held,
    /// It is invalid, or has failed.
    Stalled,
}

impl From<Reason> for ObjectState {
    fn from(reason: Reason) -> Self {
        match reason.phase() {
            Phase::Ready => Self::Ready,
            Phase::Reconciling
                if matches!(reason, Reason::Paused | Reason::Cancelled | Reason::WaitingForWindow) =>
            {
                Self::Paused
            }
            Phase::Reconciling => Self::Reconciling,
            Phase::Stalled if reason == Reason::Held => Self::Held,
            Phase::Stalled => Self::Stalled,
        }
    }
}
