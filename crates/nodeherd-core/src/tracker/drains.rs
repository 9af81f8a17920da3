//! The tracker's side of the disruption engine: when it reviews, and what its verdicts mean for the writes.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use super::tracked::{Tracked, Verdict};
use super::{Event, Tracker};
use crate::disruption::{Candidate, Job, JobOutcome, Standing};
use crate::model::disruption::{DisruptionReason, Drains, MachineDemands};
use crate::model::node::Node;

/// A review reads every Node, so one for each piece of news would cost the square of their number.
const REVIEW_GAP_PER_NODE: SignedDuration = SignedDuration::from_micros(50);
/// With no more Nodes than this, it is too cheap to put off.
const SMALL_CLUSTER: usize = 200;

fn verdict(standing: &Standing, node: &str) -> Verdict {
    let failed = standing
        .drains
        .by_node
        .get(node)
        .filter(|drain| drain.has_failed && drain.reason == DisruptionReason::Taint);
    match failed {
        _ if standing.cleared.contains(node) => Verdict::Cleared,
        Some(drain) if standing.refused.contains(node) && drain.wait().is_some() => {
            Verdict::Refused(drain.text.clone())
        }
        Some(drain) => Verdict::Failed(drain.text.clone()),
        None => Verdict::Waiting,
    }
}

fn candidate(tracked: &Tracked) -> Option<Candidate<'_>> {
    let status = &tracked.status;
    let taint = tracked.taint.as_ref().map(|taint| &taint.request);
    Some(Candidate {
        node: &tracked.node,
        group: status.owners.first()?.name(),
        owners: &status.owners,
        former: &status.former,
        taint,
    })
}

impl Tracker {
    /// Lets this process run operations, with their pods in this namespace.
    pub fn allow_operations(&mut self, namespace: &str) {
        self.engine.powers.operations_namespace = Some(namespace.into());
        self.needs_review = true;
    }

    /// Takes in what the machine planner has last decided. Returns whether that is news.
    pub fn set_demands(&mut self, demands: MachineDemands, now: Timestamp) -> bool {
        let is_news = self.engine.demands.as_ref() != Some(&demands);
        if is_news {
            self.engine.demands = Some(demands);
            self.needs_review = true;
            // A drain that has been taken back must not evict one more pod.
            self.review(now);
        }
        is_news
    }

    /// Takes in a listing, for a loop that does not watch. Nodes that have come since are no part of its plan.
    pub fn refresh(&mut self, nodes: Vec<Node>, now: Timestamp) {
        let listed: BTreeSet<_> = nodes.iter().map(|node| &node.uid).collect();
        let gone: Vec<_> = self.nodes().filter(|node| !listed.contains(&node.uid)).cloned().collect();
        for node in &gone {
            self.forget(node);
        }
        for node in nodes {
            if self.nodes.contains_key(&node.name) {
                self.see(node, now);
            }
        }
    }

    /// How the drains stood at the last review.
    pub fn drains(&self) -> &Drains {
        &self.engine.standing.drains
    }

    /// Brings the drains up to date with all that has been seen. It is due before they are reported or acted on.
    pub fn review(&mut self, now: Timestamp) {
        let is_due = self.engine.next_review.is_some_and(|time| time <= now);
        if !(self.needs_review || is_due) || self.unshown.is_some() {
            return;
        }
        self.needs_review = false;
        self.reviewed_at = now;
        let candidates: Vec<_> = self.nodes.values().filter_map(|tracked| candidate(tracked)).collect();
        self.engine.review(&self.desired, &candidates, now);
        let mut changed = Vec::new();
        for (name, tracked) in &mut self.nodes {
            let Some(taint) = &mut tracked.taint else { continue };
            let verdict = verdict(&self.engine.standing, name);
            if taint.verdict != verdict {
                taint.verdict = verdict;
                changed.push(name.clone());
            }
        }
        // Each goes to the front, so this leaves them in order.
        for name in changed.iter().rev() {
            self.replan(name, true, now);
        }
        self.take_notices(now);
    }

    /// When the next review is due, if any is.
    pub(super) fn next_review(&self) -> Option<Timestamp> {
        let nodes = if self.nodes.len() > SMALL_CLUSTER {
            self.nodes.len().try_into().unwrap_or(i32::MAX)
        } else {
            0
        };
        let earliest = self.reviewed_at.checked_add(REVIEW_GAP_PER_NODE * nodes).unwrap_or(self.reviewed_at);
        let wanted = if self.needs_review { Some(earliest) } else { self.engine.next_review };
        wanted.filter(|_| self.unshown.is_none()).map(|time| time.max(earliest))
    }

    pub(super) fn review_if_due(&mut self, now: Timestamp) {
        // A clock that has been set back must not put it off.
        if self.next_review().is_some_and(|time| time <= now || now < self.reviewed_at) {
            self.review(now);
        }
    }

    /// Takes in the end of a job.
    pub fn finish_job(&mut self, job: &Job, outcome: JobOutcome, now: Timestamp) {
        self.engine.finish(job, &outcome, now);
        self.needs_review = true;
        match outcome {
            JobOutcome::Written(node) | JobOutcome::Seen(node) if self.nodes.contains_key(&node.name) => {
                self.see(node, now);
            }
            JobOutcome::Gone => self.forget(&job.node),
            _ => {}
        }
        self.take_notices(now);
    }

    fn take_notices(&mut self, now: Timestamp) {
        for (name, notice) in std::mem::take(&mut self.engine.notices) {
            let tracked = self.nodes.get(&name).filter(|_| self.event_limits[1].take(now));
            self.events
                .extend(tracked.map(|tracked| Event::new(&tracked.node, notice.reason, notice.message)));
        }
    }
}
