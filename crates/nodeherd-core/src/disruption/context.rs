//! What holds for every Node of one review.

use std::cell::Cell;
use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::Powers;
use crate::model::disruption::MachineDemands;
use crate::model::machine_spec::Rollout;
use crate::model::name::Name;
use crate::model::node::Node;
use crate::model::scope::WriteScope;
use crate::model::window::next_opening;
use crate::plan::Desired;

/// What holds for every Node of one review.
pub(super) struct Context<'a> {
    pub desired: &'a Desired,
    pub powers: &'a Powers,
    pub demands: Option<&'a MachineDemands>,
    pub now: Timestamp,
    /// The groups whose windows are closed, each with its next opening.
    closed: BTreeMap<&'a Name, Timestamp>,
    default_rollout: Rollout,
    next_review: Cell<Option<Timestamp>>,
}

impl<'a> Context<'a> {
    pub fn new(
        desired: &'a Desired,
        powers: &'a Powers,
        demands: Option<&'a MachineDemands>,
        now: Timestamp,
    ) -> Self {
        let closed = desired
            .paces()
            .filter_map(|(group, pace)| Some((group, next_opening(&pace.rollout.windows, now)?)))
            .collect();
        Self {
            desired,
            powers,
            demands,
            now,
            closed,
            default_rollout: Rollout::default(),
            next_review: Cell::new(None),
        }
    }

    pub fn rollout(&self, group: &Name) -> &Rollout {
        self.desired.pace(group).map_or(&self.default_rollout, |pace| &pace.rollout)
    }

    pub fn is_paused(&self, group: &Name) -> bool {
        self.desired.pace(group).is_some_and(|pace| pace.is_paused)
    }

    /// When a group's next window opens, unless one is open.
    pub fn next_window(&self, group: &Name) -> Option<Timestamp> {
        self.closed.get(group).copied().inspect(|opening| self.review_at(*opening))
    }

    pub fn size_of(&self, group: &Name) -> Option<usize> {
        self.demands?.sizes.get(group).copied()
    }

    pub fn is_machine_down(&self, node: &Node) -> bool {
        self.demands.is_some_and(|demands| demands.down.contains(&node.name))
    }

    /// Whether this process answers for the drains that people ask for on a Node.
    pub fn serves_manual(&self, node: &Node) -> bool {
        *self.desired.scope() == WriteScope::All || self.powers.drained_node.as_ref() == Some(&node.name)
    }

    /// Asks for another review at that time.
    pub fn review_at(&self, time: Timestamp) {
        if self.now < time && time < self.next_review.get().unwrap_or(Timestamp::MAX) {
            self.next_review.set(Some(time));
        }
    }

    /// Whether a wait that began at `start` is over. If not, there is a review when it is.
    pub fn has_passed(&self, length: SignedDuration, start: Timestamp) -> bool {
        self.is_due(start.checked_add(length).unwrap_or(Timestamp::MAX))
    }

    /// The same for a wait that ends at `time`.
    pub fn is_due(&self, time: Timestamp) -> bool {
        self.review_at(time);
        time <= self.now
    }

    pub fn next_review(&self) -> Option<Timestamp> {
        self.next_review.get()
    }
}
