//! The memory of a control loop: every Node of a cluster, which to write next, and when to retry.
//!
//! ```text
//! see / forget / declare / tick --> queue --next_work--> NodeWrite --(the caller writes)--> finish
//!                                                   '--> a disruption Job --------> finish_job
//! ```

mod batches;
mod drains;
mod event;
mod next_step;
mod report;
mod shown;
mod tracked;
mod write;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use jiff::Timestamp;

use self::batches::Batches;
use self::event::EventRateLimit;
use self::next_step::NextStep;
use self::tracked::{Arrival, Delay, QueueState, Tracked, Verdict};
use crate::disruption::{Engine, Job};
use crate::model::event_reason::EventReason;
use crate::model::keys::{Key, KeySet};
use crate::model::name::{Name, Owner};
use crate::model::node::Node;
use crate::model::status::NextBatch;
use crate::plan::{Affected, Desired, Dispute, Membership, NodePlan, Note};
use crate::retry::Attempts;
use crate::status::{NodeStatus, SyncState};

pub use self::event::Event;
pub use self::shown::ShownChanges;
pub use self::write::{NodeWrite, WriteOutcome};

/// What to do to one Node.
#[derive(Debug, Clone)]
pub enum Work {
    /// Write to it.
    Write(Box<NodeWrite>),
    /// Take it out of service, or put it back.
    Disruption(Box<Job>),
}

/// The Nodes of one cluster on their way to what is declared.
#[derive(Debug)]
pub struct Tracker {
    desired: Desired,
    /// Boxed, since a tree that is filled in order leaves half of its room empty.
    nodes: BTreeMap<String, Box<Tracked>>,
    queue: VecDeque<String>,
    timers: BTreeSet<(Timestamp, String)>,
    inquiries: BTreeSet<(String, Option<Key>)>,
    batches: Batches,
    engine: Engine,
    /// Whether the engine has yet to see some news.
    needs_review: bool,
    reviewed_at: Timestamp,
    /// For ordinary writes, and for drains and warnings, which those must not crowd out.
    event_limits: [EventRateLimit; 2],
    events: VecDeque<Event>,
    /// With no server: all that may be written.
    shown: Option<Arc<ShownChanges>>,
    unshown: Option<String>,
}

/// Whether `new` is known to be no later than `old`. A watch can lag behind the reply to a write.
///
/// The same version, read again, is news if it brings an annotation that was dropped before it was declared.
fn is_behind(new: &Node, old: &Node) -> bool {
    let version = |node: &Node| node.resource_version.parse::<u64>().ok();
    version(new)
        .zip(version(old))
        .is_some_and(|(this, last)| this < last || (this == last && new.annotations == old.annotations))
}

fn find_unshown(shown: &ShownChanges, tracked: &Tracked, plan: &NodePlan) -> Option<String> {
    let node = &tracked.node;
    let is_joining = node.is_gated() || plan.membership == Membership::Machine;
    let change = shown.first_unshown(node, &plan.changes, tracked.was_written, is_joining)?;
    Some(format!("{} {} of {} has changed since the plan was made", change.key.kind(), change.key, node.name))
}

impl Tracker {
    /// Starts from a whole listing.
    pub fn new(desired: Desired, nodes: Vec<Node>, now: Timestamp) -> Self {
        let (queue, timers, inquiries, batches, engine, event_limits, events) = Default::default();
        let mut tracker = Self {
            desired,
            nodes: BTreeMap::new(),
            queue,
            timers,
            inquiries,
            batches,
            engine,
            needs_review: true,
            reviewed_at: Timestamp::MIN,
            event_limits,
            events,
            shown: None,
            unshown: None,
        };
        // Each goes to the front, so this leaves them in order.
        for node in nodes.into_iter().rev() {
            tracker.take_in(node, Arrival::Unseen, now);
        }
        tracker
    }

    /// Goes on from the intervals that an earlier loop began, so that a restart cuts none short.
    pub fn resume(&mut self, next_batches: &BTreeMap<Name, NextBatch>) {
        self.batches.resume(next_batches);
    }

    /// The intervals that are running.
    pub fn next_batches(&self) -> BTreeMap<Name, NextBatch> {
        self.batches.next_batches()
    }

    /// Allows only the changes that a plan showed. At the first that it did not, all work stops.
    pub fn keep_to(&mut self, shown: Arc<ShownChanges>, now: Timestamp) {
        self.engine.powers.drained_node.clone_from(&shown.drained_node);

        // All are checked before any is written, so that a plan which is out of date is not half carried out.
        let mut pending =
            self.nodes.values().filter(|tracked| tracked.status.sync_state == SyncState::Pending);
        self.unshown = pending
            .find_map(|tracked| find_unshown(&shown, tracked, &self.desired.plan(&tracked.node, &[], now)));
        self.shown = Some(shown);
    }

    /// Why the work has stopped, if the cluster needs a change that was not shown.
    pub fn unshown(&self) -> Option<&str> {
        self.unshown.as_deref()
    }

    /// The Nodes, as last seen.
    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.values().map(|tracked| &tracked.node)
    }

    /// What the Nodes are compared with.
    pub fn desired(&self) -> &Desired {
        &self.desired
    }

    /// Adds the keys of an earlier revision. See [`Desired::unknown_revision`].
    pub fn remember(&mut self, revision: String, keys: KeySet) {
        self.desired.remember(revision, keys);
    }

    /// Takes in new declarations, and gives the failed Nodes another try. Returns how many Nodes it planned.
    ///
    /// A Node that is in step is planned again only if the change can affect it.
    pub fn declare(&mut self, desired: Desired, now: Timestamp) -> usize {
        let affected = Affected::between(&self.desired, &desired);
        let mut to_plan = Vec::new();
        for (name, tracked) in &mut self.nodes {
            let status = &tracked.status;
            let is_settled = status.sync_state == SyncState::InStep && tracked.recheck_at.is_none();
            if !is_settled || affected.includes(&tracked.node, status.owners.iter().chain(&status.former)) {
                tracked.start_over();
                to_plan.push(name.clone());
            }
        }
        self.desired = desired;
        for name in &to_plan {
            if let Some(tracked) =
                self.nodes.get_mut(name).filter(|tracked| !tracked.contention.disputes().is_empty())
            {
                let plan = self.desired.plan(&tracked.node, tracked.contention.disputes(), now);
                tracked.contention.keep_only(|dispute| plan.notes.contains(&Note::Disputed(dispute.clone())));
            }
            self.replan(name, false, now);
        }
        self.batches.mark_dirty();
        // At once, so that no job of the earlier declarations is still handed out.
        self.engine.start_over();
        self.needs_review = true;
        self.admit(now);
        self.review(now);
        to_plan.len()
    }

    /// Takes in a later ledger, and plans the Nodes of the machines that are new in it.
    pub fn set_machines(&mut self, machines: Arc<crate::model::machine::Ledger>, now: Timestamp) {
        for name in self.desired.set_machines(machines) {
            self.replan(&name, true, now);
        }
    }

    /// Takes in a new or changed Node, which goes ahead of any bulk of work. Returns whether anything
    /// that the planner reads has changed.
    pub fn see(&mut self, node: Node, now: Timestamp) -> bool {
        self.take_in(node, Arrival::Witnessed, now)
    }

    fn take_in(&mut self, mut node: Node, arrival: Arrival, now: Timestamp) -> bool {
        self.desired.forget_other_annotations(&mut node);
        let name = node.name.clone();
        match self.nodes.get_mut(&name) {
            Some(tracked) if is_behind(&node, &tracked.node) => return false,
            Some(tracked) if tracked.node.uid == node.uid => {
                tracked.node.resource_version.clone_from(&node.resource_version);
                if tracked.node == node {
                    return false;
                }
                tracked.node = node;
            }
            _ => {
                self.nodes.insert(name.clone(), Box::new(Tracked::new(node, arrival)));
            }
        }
        self.needs_review = true;
        self.replan(&name, true, now);
        true
    }

    /// Drops a deleted Node, unless a later one has taken its name.
    pub fn forget(&mut self, node: &Node) {
        if self.nodes.get(&node.name).is_some_and(|tracked| tracked.node.uid == node.uid) {
            self.remove(&node.name);
        }
    }

    fn remove(&mut self, name: &str) {
        self.nodes.remove(name);
        self.batches.leave(name);
        self.needs_review = true;
    }

    /// When [`Self::tick`] next has something to do.
    pub fn next_tick(&self) -> Option<Timestamp> {
        self.timers
            .first()
            .map(|(time, _)| *time)
            .into_iter()
            .chain(self.batches.next_opening())
            .chain(self.next_review())
            .min()
    }

    /// Plans the Nodes whose time has come.
    pub fn tick(&mut self, now: Timestamp) {
        while self.timers.first().is_some_and(|(time, _)| *time <= now)
            && let Some((_, name)) = self.timers.pop_first()
        {
            self.replan(&name, false, now);
        }
        self.admit(now);
        self.review_if_due(now);
    }

    /// Plans the Nodes whose batch can begin.
    fn admit(&mut self, now: Timestamp) {
        let is_in = |group: &Name, tracked: &Tracked| {
            matches!(tracked.status.owners.first(), Some(Owner::Group(own)) if own == group)
                || tracked
                    .status
                    .former
                    .iter()
                    .any(|owner| matches!(owner, Owner::Group(old) if old == group))
        };
        loop {
            let size = |group: &Name| self.nodes.values().filter(|tracked| is_in(group, tracked)).count();
            let admitted = self.batches.admit(&self.desired, size, now);
            if admitted.is_empty() {
                return;
            }
            for name in admitted {
                self.replan(&name, false, now);
            }
        }
    }

    /// The next thing to do, planned from the latest that is known. A Node has one at a time.
    pub fn next_work(&mut self, now: Timestamp) -> Option<Work> {
        loop {
            self.admit(now);
            self.review_if_due(now);
            if self.unshown.is_some() {
                return None;
            }
            if let Some(job) = self.engine.next_job() {
                return Some(Work::Disruption(Box::new(job)));
            }
            let name = self.queue.pop_front()?;
            let Some(tracked) =
                self.nodes.get(&name).filter(|tracked| tracked.queue_state == QueueState::Queued)
            else {
                continue;
            };
            let plan = self.desired.plan(&tracked.node, tracked.contention.disputes(), now);
            self.unshown = self.shown.as_ref().and_then(|shown| find_unshown(shown, tracked, &plan));
            let tracked = self.nodes.get_mut(&name).filter(|_| self.unshown.is_none())?;
            let write = tracked.next_step(&plan, &self.desired, &mut self.batches, now).write;
            tracked.queue_state = if write.is_some() { QueueState::Writing } else { QueueState::Idle };
            let Some((patch, changes)) = write else {
                self.needs_review = true;
                self.replan(&name, false, now);
                continue;
            };
            let event_limit = &mut self.event_limits[usize::from(tracked.taint.is_some())];
            let event = Event::of_write(&tracked.node, &changes).filter(|_| event_limit.take(now));
            let node = tracked.node.clone();
            let is_repair = tracked.was_in_step;
            return Some(Work::Write(Box::new(NodeWrite { node, patch, event, changes, is_repair })));
        }
    }

    /// The next Event to put on a Node.
    pub fn next_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    /// Takes in the end of a write.
    pub fn finish(&mut self, job: &NodeWrite, outcome: WriteOutcome, now: Timestamp) {
        let name = &job.node.name;
        let Some(tracked) = self.nodes.get_mut(name).filter(|tracked| tracked.node.uid == job.node.uid)
        else {
            return;
        };
        tracked.queue_state = QueueState::Idle;
        let latest = match outcome {
            WriteOutcome::Gone => {
                self.remove(name);
                return;
            }
            WriteOutcome::Written(node) => {
                tracked.attempts = Attempts::default();
                tracked.was_written = true;
                tracked.contention.wrote(&job.changes, &job.patch, job.is_repair, now);
                Some(node)
            }
            WriteOutcome::Outdated(node) => {
                tracked.queue_state =
                    tracked.attempts.conflict(now).map_or(QueueState::Idle, QueueState::RetryAt);
                Some(node)
            }
            WriteOutcome::Failed(failure, reason) => {
                tracked.queue_state = QueueState::RetryAt(tracked.attempts.fail(failure, reason, now));
                None
            }
        };
        if !latest.is_some_and(|node| self.see(node, now)) {
            self.replan(name, true, now);
        }
    }

    /// A Node and a disputed key that another writer has just changed again. Only now does the Node
    /// tell who that is: after a write of ours, the field is listed as ours.
    pub fn next_inquiry(&mut self) -> Option<(String, Option<Key>)> {
        self.inquiries.pop_first()
    }

    /// Names the other writer of a disputed key.
    pub fn blame(&mut self, node: &str, key: Option<&Key>, manager: &str, now: Timestamp) {
        if let Some(tracked) = self.nodes.get_mut(node) {
            tracked.contention.blame(key, manager);
            self.replan(node, false, now);
        }
    }

    /// Whether no write is waiting for its turn.
    pub fn is_idle(&self) -> bool {
        self.queue.is_empty() && self.engine.depth() == 0
    }

    /// How many Nodes are waiting for a write.
    pub fn depth(&self) -> usize {
        self.queue.len() + self.engine.depth()
    }

    fn replan(&mut self, name: &str, is_urgent: bool, now: Timestamp) {
        let Some(tracked) = self.nodes.get_mut(name) else { return };
        tracked.contention.expire(now);
        let plan = self.desired.plan(&tracked.node, tracked.contention.disputes(), now);
        if plan.patch.is_none() {
            tracked.attempts = Attempts::default();
        }
        let asked = tracked.taint.as_ref().map(|taint| taint.request.clone());
        let NextStep { write, delay } = tracked.next_step(&plan, &self.desired, &mut self.batches, now);
        let mut status = NodeStatus::of(&plan);
        if plan.patch.is_some() {
            status.sync_state = match (delay, tracked.verdict()) {
                (Some(Delay::Pause), _) => SyncState::Paused,
                (Some(Delay::Drain), Some(Verdict::Failed(reason) | Verdict::Refused(reason))) => {
                    SyncState::Failed(reason.clone())
                }
                _ => SyncState::Pending,
            };
        }
        let status = status.unless_failed(tracked.attempts.reason.as_deref());
        self.needs_review |= status.owners != tracked.status.owners
            || asked.as_ref() != tracked.taint.as_ref().map(|taint| &taint.request);
        // A drain evicts pods before any of its change is written.
        if let Some(shown) = self.shown.as_ref().filter(|_| tracked.taint.is_some() && self.unshown.is_none())
        {
            self.unshown = find_unshown(shown, tracked, &plan);
        }
        if let SyncState::Failed(reason) = &status.sync_state
            && !matches!(tracked.status.sync_state, SyncState::Failed(_))
            && self.event_limits[1].take(now)
        {
            self.events.push_back(Event::new(&tracked.node, EventReason::OutOfStep, reason.clone()));
        }
        tracked.status = status;
        tracked.delay = delay;
        if tracked.status.sync_state == SyncState::InStep {
            tracked.was_in_step = true;
            tracked.arrival = Arrival::Over;
            tracked.contention.settle();
        }
        if let Some(earlier) = std::mem::replace(&mut tracked.recheck_at, plan.recheck_at) {
            self.timers.remove(&(earlier, name.to_owned()));
        }
        self.timers.extend(plan.recheck_at.map(|time| (time, name.to_owned())));
        for note in &plan.notes {
            if let Note::Disputed(Dispute { key, manager: None, .. }) = note {
                self.inquiries.insert((name.into(), key.clone()));
            }
        }
        match tracked.queue_state {
            QueueState::Writing => {}
            _ if write.is_none()
                && tracked.taint.is_some()
                && matches!(tracked.queue_state, QueueState::RetryAt(time) if now < time) => {}
            _ if write.is_none() => tracked.queue_state = QueueState::Idle,
            QueueState::RetryAt(time) if now < time => drop(self.timers.insert((time, name.into()))),
            QueueState::Queued if !is_urgent => {}
            _ => {
                tracked.queue_state = QueueState::Queued;
                if is_urgent { self.queue.push_front(name.into()) } else { self.queue.push_back(name.into()) }
            }
        }
    }
}
