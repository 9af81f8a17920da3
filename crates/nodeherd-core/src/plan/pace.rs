//! Which changes wait for a group's pause or pace, and what is written to a Node meanwhile.
//!
//! A plan is always the end state. [`crate::tracker`] decides how much of it is written now.

use jiff::Timestamp;

use super::{Change, KeyAction, NodePlan};
use crate::model::keys::Key;
use crate::model::machine_spec::Rollout;
use crate::model::name::Owner;
use crate::model::node::{Node, Patch};
use crate::model::owned;

/// How a group's changes go out.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pace {
    /// Its batches and drains.
    pub rollout: Rollout,
    /// Whether they are stopped.
    pub is_paused: bool,
    /// When a pause in its cluster last ended.
    pub resumed_at: Option<Timestamp>,
    /// Tells one change of the group from the next. A resize is none.
    pub version: u64,
}

impl Change {
    /// Whether pods or the scheduler can tell that it was made.
    pub fn is_felt(&self) -> bool {
        self.from != self.to
    }
}

impl NodePlan {
    /// The part of the plan that is not for a `withheld` owner. A taint is not taken off while another
    /// waits to go on, so that a Node is never bare in between.
    pub fn without(&self, node: &Node, withheld: impl Fn(&Owner) -> bool) -> (Patch, Vec<Change>) {
        let is_taint = |change: &Change| matches!(change.key, Key::Taint(..));
        let awaits_taint = self
            .changes
            .iter()
            .any(|change| withheld(&change.owner) && is_taint(change) && change.from.is_none());
        let passes = |change: &&Change| {
            let bares = awaits_taint && is_taint(change) && change.to.is_none();
            change.action == KeyAction::Release || (!withheld(&change.owner) && !bares)
        };
        let changes: Vec<_> = self.changes.iter().filter(passes).cloned().collect();
        let mut patch = Patch { owned: node.owned.clone(), ..Patch::default() };
        for change in &changes {
            patch.set(node, &change.key, change.to.as_deref());
        }

        // The record gains what is written, and loses only what goes or is let go of.
        let before = owned::read_or_empty(node.owned.as_deref());
        let mut after = before.clone();
        let end = owned::read_or_empty(self.patch.as_ref().and_then(|patch| patch.owned.as_deref()));
        for Change { key, action, owner, .. } in &changes {
            if let Some(owned_keys) = end.get(owner).filter(|owned_keys| owned_keys.keys.contains(key)) {
                let own = after.entry(owner.clone()).or_default();
                own.keys.insert(key.clone());
                own.keep.extend(owned_keys.keep.get(key).cloned());
                own.was.extend(owned_keys.was.get(key).map(|value| (key.clone(), value.clone())));
            } else if matches!(action, KeyAction::Remove | KeyAction::Restore | KeyAction::Release) {
                for owned_keys in after.values_mut() {
                    owned_keys.keys.remove(key);
                    owned_keys.keep.remove(key);
                    owned_keys.was.remove(key);
                }
            }
        }
        after.retain(|owner, own| {
            if let Some(owned_keys) = end.get(owner).filter(|_| !withheld(owner)) {
                own.via.clone_from(&owned_keys.via);
                own.left = owned_keys.left;
            }
            !own.keys.is_empty() || withheld(owner) || end.contains_key(owner)
        });
        if after != before {
            patch.owned = owned::write(&after);
        }
        (patch, changes)
    }
}
