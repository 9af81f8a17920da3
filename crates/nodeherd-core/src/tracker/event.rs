//! What is told on a Node as a Kubernetes Event.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::keys::Key;
use crate::node::Node;
use crate::plan::{Action, Change};
use crate::text::some_of;

/// The longest message that the API server takes for a new kind of Event.
const LONGEST: usize = 1024;
/// So many Events may come at once, and then one for each [`GAP`].
const BURST: i32 = 100;
const GAP: SignedDuration = SignedDuration::from_millis(200);

/// One Event.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Event {
    /// The Node's name.
    pub node: String,
    /// The Node's UID.
    pub uid: String,
    /// `Updated`, `Draining`, `EvictionBlocked`, `TaintedBlind` or `OutOfStep`.
    pub reason: &'static str,
    /// Whether someone should look.
    pub is_warning: bool,
    /// What happened.
    pub message: String,
}

impl Event {
    pub(super) fn new(node: &Node, reason: &'static str, is_warning: bool, mut message: String) -> Self {
        message.truncate(message.floor_char_boundary(LONGEST));
        Self { node: node.name.clone(), uid: node.uid.clone(), reason, is_warning, message }
    }

    /// What a write did, if it changed any label or taint.
    pub(super) fn of_write(node: &Node, changes: &[Change]) -> Option<Self> {
        let mut by_owner = BTreeMap::<_, Vec<_>>::new();
        for Change { key, action, from, to, owner } in changes.iter().filter(|change| change.is_felt()) {
            if *key == Key::draining() {
                let message = format!("Evicting its pods, before {owner} gives it a NoExecute taint");
                return Some(Self::new(node, "Draining", false, message));
            }
            let verb = match action {
                Action::Add => "added",
                Action::Remove => "removed",
                Action::Change | Action::TakeOver | Action::Release => "set",
            };
            let spelt = key.with_value(to.as_ref().or(from.as_ref()).map_or("", String::as_str));
            by_owner.entry(owner).or_default().push(format!("{verb} {} {spelt}", key.kind()));
        }
        let parts = by_owner.iter().map(|(owner, done)| format!("{owner}: {}", some_of(done, 6)));
        Some(Self::new(node, "Updated", false, parts.reduce(|all, next| format!("{all}; {next}"))?))
    }
}

/// Keeps a change to thousands of Nodes from costing the API server twice as many writes.
#[derive(Debug, Default)]
pub(super) struct Allowance {
    /// The time up to which it has been spent.
    spent_until: Option<Timestamp>,
}

impl Allowance {
    pub fn take(&mut self, now: Timestamp) -> bool {
        let start = self.spent_until.max(now.checked_sub(GAP * BURST).ok());
        let end = start.and_then(|start| start.checked_add(GAP).ok()).filter(|end| *end <= now);
        self.spent_until = end.or(self.spent_until);
        end.is_some()
    }
}
