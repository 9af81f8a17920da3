//! Which Nodes a pace applies to. One that is just arriving gets its keys at once.

use jiff::{SignedDuration, Timestamp};

use super::pace::Pace;
use super::{Change, Desired, NodePlan, Note};
use crate::model::keys::{Key, REVISION};
use crate::model::name::{Name, Owner};
use crate::model::node::Node;
use crate::model::window::next_opening;

/// How long a Node that registered after a change counts as new.
const YOUTH: SignedDuration = SignedDuration::from_mins(5);

impl Desired {
    /// The pace of a stored group, even one that is being deleted.
    pub fn pace(&self, group: &Name) -> Option<&Pace> {
        self.paces.get(group)
    }

    /// The pace of each stored group.
    pub(crate) fn paces(&self) -> impl Iterator<Item = (&Name, &Pace)> {
        self.paces.iter()
    }

    /// The note that a Node of this group is not taken out before its next window.
    pub(super) fn window_note(&self, group: &Name, now: Timestamp) -> Option<Note> {
        Some(Note::Window(group.clone(), next_opening(&self.pace(group)?.rollout.windows, now)?))
    }

    /// Whether a Node is arriving, so that nothing delays its keys. `is_witnessed` says that it was
    /// seen to register under the present declarations, whatever the clocks say.
    pub fn is_newcomer(&self, node: &Node, is_witnessed: bool, now: Timestamp) -> bool {
        // One that is being drained has pods, whatever its age.
        let is_young = now.duration_since(node.created_at) < YOUTH && !node.is_out();
        let has_join_settings = node.owned.is_none() && node.labels.get(REVISION).is_some();
        node.value(&Key::gate()).is_some()
            || (is_young && (is_witnessed || has_join_settings || self.changed_at < node.created_at))
    }

    /// The group whose pause or batches a plan waits for: the Node's own, or the one that it leaves.
    /// A rule waits for neither, except that a pause stops all evictions in its group.
    pub fn pacer(&self, plan: &NodePlan) -> Option<(&Name, &Pace)> {
        let own = self.paces.get_key_value(&plan.group);
        let changing =
            plan.changes.iter().filter(|change| change.is_felt()).filter_map(|change| match &change.owner {
                Owner::Group(name) => self.paces.get_key_value(name),
                Owner::Rule(_) | Owner::Operation(_) => {
                    own.filter(|(_, pace)| pace.is_paused && change.evicts())
                }
            });
        let braking = changing.filter(|(_, pace)| pace.is_paused || pace.rollout.batch.is_some());
        braking.min_by_key(|(name, pace)| (!pace.is_paused, **name != plan.group))
    }

    /// Adds the note that a plan will not be carried out at once.
    pub(super) fn note_pace(&self, node: &Node, plan: &mut NodePlan, now: Timestamp) {
        if plan.changes.iter().any(Change::evicts) && !node.is_out() && !self.is_newcomer(node, false, now) {
            plan.notes.extend(self.window_note(&plan.group, now));
        }
        let Some((group, pace)) = self.pacer(plan).filter(|_| !self.is_newcomer(node, false, now)) else {
            return;
        };
        plan.notes.push(match (pace.is_paused, pace.rollout.batch, pace.rollout.interval) {
            (false, Some(batch), Some(interval)) => {
                Note::Paced(group.clone(), format!("{batch}, {interval} apart"))
            }
            (false, Some(batch), None) => Note::Paced(group.clone(), batch.to_string()),
            _ => Note::GroupPaused(group.clone()),
        });
    }
}
