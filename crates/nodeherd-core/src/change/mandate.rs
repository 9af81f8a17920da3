//! What a command with no server may write, and when it has to stop.

use std::sync::Arc;

use crate::history::revised_since;
use crate::model::cluster::ClusterState;
use crate::model::scope::WriteScope;
use crate::tracker::ShownChanges;

/// What the plan of a command showed. Its control loop writes that and nothing else.
#[derive(Debug, Clone)]
pub struct Mandate {
    /// The groups and rules that the command names.
    pub scope: WriteScope,
    /// The changes of keys in its plan.
    pub shown: Arc<ShownChanges>,
    /// What it stored.
    pub state: Arc<ClusterState>,
    /// How often the Lease had changed hands when the plan was made.
    pub lease_transitions: u32,
}

/// Why a command stops short of the end of its plan.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Stop {
    /// The cluster needs a change that the plan did not show. A new plan would show it.
    #[error("{0}, so nothing more was written; `nodeherd apply` plans again")]
    Outdated(String),
    /// A later command has had its turn. To go on could undo that one.
    #[error(
        "a later nodeherd command has changed the cluster since this one made its plan, so this one has stopped; \
             `nodeherd plan` shows what is left"
    )]
    Overtaken,
}

impl Mandate {
    /// Says whether the command may go on.
    ///
    /// `other_turns` is how many others have taken the Lease since the plan was made, and `had_turn` whether this
    /// command held it before them. `unshown` is what [`crate::tracker::Tracker::unshown`] says.
    pub fn check(
        &self,
        stored: &ClusterState,
        other_turns: u32,
        had_turn: bool,
        unshown: Option<&str>,
    ) -> Result<(), Stop> {
        let is_superseded =
            revised_since(stored, Some(&self.state)).iter().any(|owner| self.scope.includes(owner));
        if is_superseded || (other_turns > 0 && (had_turn || unshown.is_some())) {
            return Err(Stop::Overtaken);
        }
        unshown.map_or(Ok(()), |change| Err(Stop::Outdated(change.into())))
    }
}
