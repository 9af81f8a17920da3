//! Letting a group's Nodes through in batches. One enters together, once the last has left and the interval has passed.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use crate::model::name::Name;
use crate::model::status::NextBatch;
use crate::plan::{Desired, Pace};

#[derive(Debug, Default)]
struct BatchQueue {
    waiting: BTreeSet<String>,
    inside: BTreeSet<String>,
}

/// The queues of all groups. A Node is in at most one.
#[derive(Debug, Default)]
pub(super) struct Batches {
    queues: BTreeMap<Name, BatchQueue>,
    places: BTreeMap<String, Name>,
    /// The queues that may have room.
    dirty: BTreeSet<Name>,
    /// The groups that have let a batch in. The time is unknown until that batch has left.
    last: BTreeMap<Name, (u64, Option<Timestamp>)>,
}

impl Batches {
    /// Queues a Node, or with `is_in_already` counts it in whatever the room. Returns whether it is in.
    pub fn enter(&mut self, group: &Name, node: &str, is_in_already: bool) -> bool {
        if self.places.get(node) != Some(group) {
            self.leave(node);
            self.places.insert(node.into(), group.clone());
        }
        let queue = self.queues.entry(group.clone()).or_default();
        if is_in_already && queue.inside.insert(node.into()) {
            queue.waiting.remove(node);
            self.dirty.insert(group.clone());
        }
        let is_in = queue.inside.contains(node);
        if !is_in && queue.waiting.insert(node.into()) {
            self.dirty.insert(group.clone());
        }
        is_in
    }

    pub fn leave(&mut self, node: &str) {
        let Some(group) = self.places.remove(node) else { return };
        if let Some(queue) = self.queues.get_mut(&group) {
            queue.waiting.remove(node);
            queue.inside.remove(node);
        }
        self.dirty.insert(group);
    }

    /// Has every queue looked at again, since its size may have changed.
    pub fn mark_dirty(&mut self) {
        self.dirty.extend(self.queues.keys().cloned());
    }

    /// Lets in whoever there is room for, and names them. `size` counts a group's Nodes.
    pub fn admit(&mut self, desired: &Desired, size: impl Fn(&Name) -> usize, now: Timestamp) -> Vec<String> {
        let due = self.last.extract_if(.., |_, (_, at)| at.is_some_and(|at| at <= now));
        self.dirty.extend(due.map(|(group, _)| group));
        let mut admitted = Vec::new();
        while let Some(group) = self.dirty.pop_first() {
            let Some(mut queue) = self.queues.remove(&group) else { continue };
            let pace = desired.pace(&group).filter(|pace| self.opens(&group, pace, &queue, now));
            let room = pace.map_or(0, |pace| pace.rollout.batch_size(|| size(&group)));
            for node in std::iter::from_fn(|| queue.waiting.pop_first()).take(room) {
                queue.inside.insert(node.clone());
                admitted.push(node);
            }
            if !queue.waiting.is_empty() || !queue.inside.is_empty() {
                self.queues.insert(group, queue);
            }
        }
        admitted
    }

    /// Whether a group's next batch starts now. A new change to the group starts at once.
    fn opens(&mut self, group: &Name, pace: &Pace, queue: &BatchQueue, now: Timestamp) -> bool {
        if !queue.inside.is_empty() {
            // A drain that an earlier loop began is a batch too.
            self.last.entry(group.clone()).or_insert((pace.version, None)).1 = None;
            return false;
        }
        let last = self.last.remove(group).filter(|(version, _)| *version == pace.version);
        let rest =
            |(_, at): (u64, Option<Timestamp>)| at.or(pace.rollout.interval.map(|timeout| timeout.end(now)));
        let opens_at = last.and_then(rest).filter(|at| now < *at);
        // A pause empties the queue, and resuming must not cut the interval short.
        if opens_at.is_some() || !queue.waiting.is_empty() {
            self.last.insert(group.clone(), (pace.version, opens_at));
        }
        opens_at.is_none()
    }

    /// When the earliest interval ends.
    pub fn next_opening(&self) -> Option<Timestamp> {
        self.last.values().filter_map(|(_, at)| *at).min()
    }

    /// The intervals that are running.
    pub fn next_batches(&self) -> BTreeMap<Name, NextBatch> {
        let next = |(group, &(version, at)): (&Name, &(u64, Option<_>))| {
            let is_awaited = self.queues.get(group).is_some_and(|queue| !queue.waiting.is_empty());
            Some((group.clone(), NextBatch { version, at: at?, is_awaited }))
        };
        self.last.iter().filter_map(next).collect()
    }

    /// Takes over the intervals that an earlier loop began.
    pub fn resume(&mut self, earlier: &BTreeMap<Name, NextBatch>) {
        self.last.extend(earlier.iter().map(|(group, next)| (group.clone(), (next.version, Some(next.at)))));
    }
}
