//! The memory of a control loop: every Node of a cluster, which to write next, and when to retry.
//!
//! ```text
//! see / forget / declare / tick --> queue --next_work--> NodeWrite --(the caller writes)--> finish
//!                                                   '--> PodCheck --(lists, evicts)--> finish_pod_check
//! ```

mod event;
mod next_step;
mod pod_check;
mod report;
mod shown;
mod slots;
mod tracked;
mod write;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use jiff::Timestamp;

use self::event::EventRateLimit;
use self::next_step::{NextStep, NodeStep};
use self::slots::{Purpose, RolloutSlots};
use self::tracked::{Arrival, Delay, Pods, QueueState, Tracked};
use crate::model::keys::{Key, KeySet};
use crate::model::name::{Name, Owner};
use crate::model::node::Node;
use crate::model::status::NextBatch;
use crate::plan::{Affected, Desired, Dispute, Membership, NodePlan, Note};
use crate::status::{NodeStatus, SyncState};

pub use self::event::{Event, EventReason};
pub use self::pod_check::{PodCheck, PodCheckResult};
pub use self::shown::ShownChanges;
pub use self::write::{NodeWrite, WriteFailure, WriteOutcome};

/// Conflicts in a row that are retried without a pause.
const EAGER_RETRIES: u32 = 8;

/// What to do to one Node.
#[derive(Debug, Clone)]
pub enum Work {
    /// Write to it.
    Write(Box<NodeWrite>),
    /// See to its pods.
    PodCheck(Box<PodCheck>),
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
    slots: RolloutSlots,
    /// For ordinary writes, and for drains and warnings, which those must not crowd out.
    event_limits: [EventRateLimit; 2],
    events: Vec<Event>,
    /// With no server: all that may be written.
    shown: Option<Arc<ShownChanges>>,
    unshown: Option<String>,
}

/// Whether `new` is known to be no later than `old`. A watch can lag behind the reply to a write.
fn is_behind(new: &Node, old: &Node) -> bool {
    let version = |node: &Node| node.resource_version.parse::<u64>().ok();
    version(new).zip(version(old)).is_some_and(|(new, old)| new <= old)
}

impl Tracker {
    /// Starts from a whole listing.
    pub fn new(desired: Desired, nodes: Vec<Node>, now: Timestamp) -> Self {
        let (queue, timers, inquiries, slots, event_limits, events) = Default::default();
        let mut tracker = Self {
            desired,
            nodes: BTreeMap::new(),
            queue,
            timers,
            inquiries,
            slots,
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
        self.slots.resume(next_batches);
    }

    /// The intervals that are running.
    pub fn next_batches(&self) -> BTreeMap<Name, NextBatch> {
        self.slots.next_batches()
    }

    /// Allows only the changes that a plan showed. At the first that it did not, all work stops.
    pub fn keep_to(&mut self, shown: Arc<ShownChanges>, now: Timestamp) {
        self.shown = Some(shown);
        // All are checked before any is written, so that a plan which is out of date is not half carried out.
        let mut pending =
            self.nodes.values().filter(|tracked| tracked.status.sync_state == SyncState::Pending);
        self.unshown = pending
            .find_map(|tracked| self.find_unshown(tracked, &self.desired.plan(&tracked.node, &[], now)));
    }

    /// Why the work has stopped, if the cluster needs a change that was not shown.
    pub fn unshown(&self) -> Option<&str> {
        self.unshown.as_deref()
    }

    fn find_unshown(&self, tracked: &Tracked, plan: &NodePlan) -> Option<String> {
        let node = &tracked.node;
        let is_joining = node.value(&Key::gate()).is_some() || plan.membership == Membership::Machine;
        let change =
            self.shown.as_ref()?.first_unshown(node, &plan.changes, tracked.was_written, is_joining)?;
        Some(format!(
            "{} {} of {} has changed since the plan was made",
            change.key.kind(),
            change.key,
            node.name
        ))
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
        self.slots.mark_dirty();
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

    fn take_in(&mut self, node: Node, arrival: Arrival, now: Timestamp) -> bool {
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
        self.slots.leave(Purpose::Batch, name);
        self.slots.leave(Purpose::Drain, name);
    }

    /// When [`Self::tick`] next has something to do.
    pub fn next_tick(&self) -> Option<Timestamp> {
        self.timers.first().map(|(time, _)| *time).into_iter().chain(self.slots.next_opening()).min()
    }

    /// Plans the Nodes whose time has come.
    pub fn tick(&mut self, now: Timestamp) {
        while self.timers.first().is_some_and(|(time, _)| *time <= now)
            && let Some((_, name)) = self.timers.pop_first()
        {
            self.replan(&name, false, now);
        }
        self.admit(now);
    }

    /// Plans the Nodes whose batch or drain can begin.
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
            let admitted = self.slots.admit(&self.desired, size, now);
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
            if self.unshown.is_some() {
                return None;
            }
            let name = self.queue.pop_front()?;
            let Some(tracked) =
                self.nodes.get(&name).filter(|tracked| tracked.queue_state == QueueState::Queued)
            else {
                continue;
            };
            let plan = self.desired.plan(&tracked.node, tracked.contention.disputes(), now);
            self.unshown = self.find_unshown(tracked, &plan);
            let tracked = self.nodes.get_mut(&name).filter(|_| self.unshown.is_none())?;
            let step = tracked.next_step(&plan, &self.desired, &mut self.slots, now).step;
            tracked.queue_state = if step.is_some() { QueueState::Writing } else { QueueState::Idle };
            match step {
                Some(NodeStep::PodCheck(pod_check)) => return Some(Work::PodCheck(pod_check)),
                Some(NodeStep::Write(patch, changes)) => {
                    let event_limit = &mut self.event_limits[usize::from(tracked.drain.is_some())];
                    let event = Event::of_write(&tracked.node, &changes).filter(|_| event_limit.take(now));
                    let node = tracked.node.clone();
                    let is_repair = tracked.was_in_step;
                    return Some(Work::Write(Box::new(NodeWrite { node, patch, event, changes, is_repair })));
                }
                None => self.replan(&name, false, now),
            }
        }
    }

    /// Takes in the end of a pod check.
    pub fn finish_pod_check(&mut self, pod_check: &PodCheck, finding: PodCheckResult, now: Timestamp) {
        let name = &pod_check.node.name;
        let Some(tracked) = self.nodes.get_mut(name).filter(|tracked| tracked.node.uid == pod_check.node.uid)
        else {
            return;
        };
        tracked.queue_state = QueueState::Idle;
        let warning = tracked.take_pod_check(pod_check, finding, now);
        self.events.extend(warning.filter(|_| self.event_limits[1].take(now)));
        self.replan(name, true, now);
    }

    /// The next warning to put on a Node.
    pub fn next_event(&mut self) -> Option<Event> {
        self.events.pop()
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
                tracked.forget_failures();
                tracked.was_written = true;
                tracked.contention.wrote(&job.changes, &job.patch, job.is_repair, now);
                Some(node)
            }
            WriteOutcome::Outdated(node) if tracked.attempts < EAGER_RETRIES => {
                tracked.attempts += 1;
                Some(node)
            }
            WriteOutcome::Outdated(node) => {
                tracked.fail(WriteFailure::Busy, String::new(), now);
                Some(node)
            }
            WriteOutcome::Failed(failure, reason) => {
                tracked.fail(failure, reason, now);
                // Pods may come before the next try.
                tracked.drain.take_if(|drain| drain.pods == Pods::None && drain.pods_to_evict.is_none());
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
        self.queue.is_empty()
    }

    /// How many Nodes are waiting for a write.
    pub fn depth(&self) -> usize {
        self.queue.len()
    }

    fn replan(&mut self, name: &str, is_urgent: bool, now: Timestamp) {
        let Some(tracked) = self.nodes.get_mut(name) else { return };
        tracked.contention.expire(now);
        let plan = self.desired.plan(&tracked.node, tracked.contention.disputes(), now);
        if plan.patch.is_none() {
            tracked.forget_failures();
        }
        let NextStep { step, delay } = tracked.next_step(&plan, &self.desired, &mut self.slots, now);
        let mut status = NodeStatus::of(&plan);
        if plan.patch.is_some() {
            status.sync_state = match &delay {
                Some(Delay::Pause) => SyncState::Paused,
                Some(Delay::DrainBlocked(reason)) => SyncState::Failed(reason.clone()),
                _ => SyncState::Pending,
            };
        }
        let status = status.unless_failed(tracked.failure.as_deref());
        if let SyncState::Failed(reason) = &status.sync_state
            && !matches!(tracked.status.sync_state, SyncState::Failed(_))
            && self.event_limits[1].take(now)
        {
            self.events.push(Event::new(&tracked.node, EventReason::OutOfStep, reason.clone()));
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
            _ if step.is_none() => tracked.queue_state = QueueState::Idle,
            QueueState::RetryAt(time) if now < time => drop(self.timers.insert((time, name.into()))),
            QueueState::Queued if !is_urgent => {}
            _ => {
                tracked.queue_state = QueueState::Queued;
                if is_urgent { self.queue.push_front(name.into()) } else { self.queue.push_back(name.into()) }
            }
        }
    }
}
