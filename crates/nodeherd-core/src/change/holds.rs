//! Which objects of a server's files are held, so that the rest can go ahead.
//!
//! The rest is judged again by itself, since it can have hazards that the whole did not.

use std::collections::BTreeSet;

use jiff::Timestamp;

use crate::change::hazard::Harm;
use crate::change::trades::Trades;
use crate::edit::EditOutcome;
use crate::input::Proposal;
use crate::model::hold::{HazardKind, HoldReason, StoredHold};
use crate::model::name::Owner;
use crate::model::node::Node;
use crate::model::owned;
use crate::model::problem::Problem;

/// The holds on one proposal, as they are found.
#[derive(Debug, Clone)]
pub struct Holds {
    all: Vec<StoredHold>,
    now: Timestamp,
}

impl Holds {
    /// None so far.
    pub fn new(now: Timestamp) -> Self {
        Self { all: Vec::new(), now }
    }

    /// The holds so far.
    pub fn all(&self) -> &[StoredHold] {
        &self.all
    }

    fn add(&mut self, object: Option<Owner>, reason: HoldReason, message: String) {
        self.push(StoredHold::new(object, reason, message, self.now));
    }

    fn push(&mut self, hold: StoredHold) {
        if !self.all.iter().any(|other| other.is_same(&hold)) {
            self.all.push(hold);
        }
    }

    /// Holds the objects that these problems are about.
    pub fn add_invalid<'a>(&mut self, problems: impl IntoIterator<Item = &'a Problem>) {
        for problem in problems {
            self.add(problem.owner.clone(), HoldReason::Invalid, problem.to_string());
        }
    }

    /// Takes note of a group or rule that was once declared here, and that only the Nodes still have.
    pub fn add_dropped(&mut self, owner: &Owner) {
        if self.all.iter().all(|hold| hold.object.as_ref() != Some(owner)) {
            self.add(
                Some(owner.clone()),
                HoldReason::Dropped,
                format!("{owner} is no longer declared, and nodes still carry its keys"),
            );
        }
    }

    /// Holds the objects whose hazards are not approved.
    pub fn add_unapproved(&mut self, harms: &[Harm]) {
        for harm in harms.iter().filter(|harm| !harm.is_approved) {
            let reason = match harm.kind {
                HazardKind::Unknown => HoldReason::Unjudged,
                kind => HoldReason::Hazard {
                    kind,
                    approval: harm.approval.clone(),
                    is_declared: harm.is_declared,
                },
            };
            // Writing the annotation replaces it, so it must name the codes that are there already too.
            let own = harms.iter().filter(|other| other.owner == harm.owner && !other.approval.is_empty());
            let codes = Vec::from_iter(own.map(|other| other.approval.as_str()).collect::<BTreeSet<_>>());
            self.push(StoredHold {
                all_approvals: (codes.len() > 1).then(|| codes.join(",")),
                ..StoredHold::new(Some(harm.owner.clone()), reason, harm.message.clone(), self.now)
            });
        }
    }

    /// Holds the changes that cannot go ahead without one that is held.
    pub fn add_partners(&mut self, proposal: &Proposal, trades: &Trades) {
        let mut held: BTreeSet<_> = self.all.iter().filter_map(|hold| hold.object.clone()).collect();
        let mut unvisited: Vec<_> = held.iter().cloned().collect();
        while let Some(owner) = unvisited.pop() {
            for partner in trades.partners(&owner).filter(|partner| proposal.changes(partner)) {
                if held.insert(partner.clone()) {
                    let message = format!("{partner} waits for {owner}, with which it trades nodes or keys");
                    self.add(Some(partner.clone()), HoldReason::Waits, message);
                    unvisited.push(partner.clone());
                }
            }
        }
        // A group's machines take their image and their join from the cluster.
        let is_roll =
            |hold: &&StoredHold| matches!(hold.reason, HoldReason::Hazard { kind: HazardKind::Replace, .. });
        if let Some(group) = self.all.iter().find(is_roll).and_then(|hold| hold.object.clone())
            && proposal.outcome == EditOutcome::Updated
        {
            self.add(None, HoldReason::Waits, format!("the cluster's settings wait for {group}"));
        }
    }

    /// Holds all that `rest` still changes, when a fault cannot be laid to any one of those changes.
    pub fn add_rest(&mut self, rest: &Proposal) {
        let first = self.all.iter().find_map(|hold| hold.object.as_ref());
        let cause = first.map_or("what is held".into(), ToString::to_string);
        for owner in rest.outcomes.keys().filter(|owner| rest.changes(owner)) {
            self.add(Some(owner.clone()), HoldReason::Waits, format!("{owner} waits for {cause}"));
        }
        if rest.outcome == EditOutcome::Updated {
            self.add(None, HoldReason::Waits, format!("the cluster's settings wait for {cause}"));
        }
    }

    /// Whether any of them stops a change that `proposal` still has.
    pub fn stop_more_of(&self, proposal: &Proposal) -> bool {
        self.all.iter().any(|hold| match &hold.object {
            Some(owner) => proposal.changes(owner),
            None => proposal.outcome == EditOutcome::Updated,
        })
    }

    /// The holds as they are stored beside `rest`. One that is among the `earlier` keeps its time.
    pub fn into_stored(self, rest: &Proposal, nodes: &[Node], earlier: &[StoredHold]) -> Vec<StoredHold> {
        let records: BTreeSet<_> =
            nodes.iter().filter(|_| !self.all.is_empty()).map(|node| node.owned.as_deref()).collect();
        let on_nodes: BTreeSet<_> =
            records.into_iter().flat_map(|text| owned::read_or_empty(text).into_keys()).collect();
        let is_missing = |owner: &Owner| {
            on_nodes.contains(owner) && crate::history::definition_of(&rest.after, owner).is_none()
        };
        let stored = self.all.into_iter().map(|hold| StoredHold {
            since: earlier.iter().find(|old| old.is_same(&hold)).map_or(hold.since, |old| old.since),
            keeps_gate: hold.reason != HoldReason::Dropped && hold.object.as_ref().is_some_and(is_missing),
            ..hold
        });
        stored.collect()
    }
}
