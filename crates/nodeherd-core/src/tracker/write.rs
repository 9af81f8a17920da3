//! One write to a Node, and how it ended.

use super::{Event, Key};
use crate::model::node::{Node, Patch};
use crate::plan::{Change, KeyAction};
use crate::retry::WriteFailure;

/// One write to be made.
#[derive(Debug, Clone)]
pub struct NodeWrite {
    /// The Node as the plan saw it.
    pub node: Node,
    /// What to write.
    pub patch: Patch,
    /// What to tell on the Node once it is written.
    pub event: Option<Event>,
    pub(super) changes: Vec<Change>,
    pub(super) is_repair: bool,
}

impl NodeWrite {
    /// If this write puts right what someone else changed: the first such key that Kubernetes can still name the
    /// writer of. It records nobody for a label that is gone.
    pub fn repaired_key(&self) -> Option<&Key> {
        let has_writer = |change: &&Change| change.from.is_some() || matches!(change.key, Key::Taint(..));
        let mut repairs =
            self.changes.iter().filter(|change| self.is_repair && change.is_felt()).filter(has_writer);
        repairs
            .find(|change| matches!(change.action, KeyAction::Add | KeyAction::Change))
            .map(|change| &change.key)
    }
}

/// How a write ended.
#[derive(Debug, Clone)]
pub enum WriteOutcome {
    /// It was made, and this is the Node now.
    Written(Node),
    /// The Node had changed, to this.
    Outdated(Node),
    /// The Node no longer exists.
    Gone,
    /// It failed, for this reason.
    Failed(WriteFailure, String),
}
