//! The tracker's memory as a status.

use std::borrow::Cow;

use jiff::Timestamp;

use super::tracked::{Delay, Tracked};
use super::{Desired, Tracker};
use crate::model::disruption::{DisruptionReason, DrainPhase, DrainStatus, Wait};
use crate::model::node::Node;
use crate::model::status::{ClusterStatus, GroupWait};
use crate::status::{NodeStatus, SyncState, count_nodes};

/// The most drains that a status spells out.
const DRAINS_SHOWN: usize = 100;

/// Those that only wait for their turn are told for the group as a whole.
fn is_worth_listing(drain: &DrainStatus) -> bool {
    drain.reason == DisruptionReason::Manual
        || drain.has_failed
        || matches!(drain.wait(), None | Some(Wait::OptOut))
}

impl Tracker {
    /// How the Nodes stand, as the status of `generation`. The drains are as the last [`Self::review`] left them.
    pub fn status(&self, generation: u64) -> ClusterStatus {
        let standing = &self.engine.standing;
        let statuses: Vec<_> =
            self.nodes.iter().map(|(name, tracked)| (name.as_str(), self.node_status(tracked))).collect();
        let mut status = count_nodes(generation, statuses.iter().map(|(name, status)| (*name, &**status)));
        status.next_batches = self.batches.next_batches();
        for (name, tracked) in &self.nodes {
            let phase = match (tracked.delay, &tracked.status.sync_state) {
                // The batch that it waits behind does not end before its window.
                (Some(Delay::Batch), SyncState::Pending) => {
                    let waiting =
                        tracked.status.owners.first().and_then(|group| standing.waits.get(group.name()));
                    let is_own = |waiting: &&GroupWait| {
                        tracked.status.owners.first().is_some_and(|group| waiting.owners.contains(group))
                    };
                    waiting.filter(is_own).map(|waiting| DrainPhase::Waiting(waiting.wait))
                }
                // A Node that is out for something else waits for that to end.
                (Some(Delay::Drain), SyncState::Pending) => standing
                    .drains
                    .by_node
                    .get(name)
                    .filter(|drain| drain.reason == DisruptionReason::Taint || drain.wait().is_some())
                    .map(|drain| drain.phase),
                _ => continue,
            };
            status.all.count_delay(phase);
            for owner in tracked.status.owners.iter().chain(&tracked.status.former) {
                status.sources.entry(owner.clone()).or_default().count_delay(phase);
            }
        }
        let mut drains: Vec<_> =
            standing.drains.by_node.iter().filter(|(_, drain)| is_worth_listing(drain)).collect();
        drains.sort_by_key(|(_, drain)| (drain.reason != DisruptionReason::Manual, !drain.is_blocked));
        status.drains = drains
            .into_iter()
            .take(DRAINS_SHOWN)
            .map(|(name, drain)| (name.clone(), drain.clone()))
            .collect();
        status.waits.clone_from(&standing.waits);
        status.operations.clone_from(&standing.operations);
        status
    }

    /// How the drains stand, for a process that only looks. It has not seen the pods, so it says only which Nodes
    /// are out, and which wait for a window.
    pub fn glance(desired: Desired, nodes: Vec<Node>, now: Timestamp) -> ClusterStatus {
        let mut tracker = Self::new(desired, nodes, now);
        tracker.review(now);
        let mut status = tracker.status(0);
        status.drains.retain(|name, drain| {
            drain.reason == DisruptionReason::Manual
                || tracker.nodes.get(name).is_some_and(|tracked| tracked.node.is_out())
        });
        for drain in status
            .drains
            .values_mut()
            .filter(|drain| drain.phase != DrainPhase::Drained && drain.wait().is_none())
        {
            drain.text = "it goes on only while a server or the command that began it runs".into();
        }
        status
    }

    /// A Node is in step only once the marks of its drain are off again.
    fn node_status<'a>(&self, tracked: &'a Tracked) -> Cow<'a, NodeStatus> {
        let standing = &self.engine.standing;
        let name = &tracked.node.name;
        let mut status = Cow::Borrowed(&tracked.status);
        if status.sync_state == SyncState::InStep && standing.untidy.contains(name) {
            let failed = standing.drains.by_node.get(name).filter(|drain| drain.has_failed);
            status.to_mut().sync_state =
                failed.map_or(SyncState::Pending, |drain| SyncState::Failed(drain.text.clone()));
        }
        status
    }
}
