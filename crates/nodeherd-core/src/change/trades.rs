//! Which objects of a change cannot go ahead without each other.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use crate::input::Proposal;
use crate::model::keys::NODEGROUP;
use crate::model::name::{DEFAULT_WORKER, Owner};
use crate::model::node::Node;
use crate::model::owned;
use crate::plan::Desired;

/// For each group or rule, those that it trades Nodes or keys with. Half of a trade would leave a Node between two
/// states: without the old group's taint, say, and without the new one's.
#[derive(Debug, Default)]
pub struct Trades(BTreeMap<Owner, BTreeSet<Owner>>);

impl Trades {
    /// The trades of a proposal from which nothing has been withheld.
    pub fn new(proposal: &Proposal, nodes: &[Node], now: Timestamp) -> Self {
        let mut trades = Self::default();
        let desired = Desired::new(&proposal.after);
        for node in nodes {
            let node = Node { paused: false, ..node.clone() };
            let plan = desired.plan(&node, &[], now);
            let Some(patch) = &plan.patch else { continue };
            let before = owned::read_or_empty(node.owned.as_deref());
            let after = owned::read_or_empty(patch.owned.as_deref());

            let recorded = before.keys().find(|owner| matches!(owner, Owner::Group(_))).cloned();
            let labelled =
                || node.labels.get(NODEGROUP).unwrap_or(DEFAULT_WORKER).parse().ok().map(Owner::Group);
            if let Some(former) = recorded.or_else(labelled) {
                trades.link(&former, &Owner::Group(plan.group.clone()));
            }
            for (giver, given) in &before {
                let is_kept = |key| after.get(giver).is_some_and(|kept| kept.keys.contains(key));
                for key in given.keys.iter().filter(|key| !is_kept(*key)) {
                    for (taker, _) in after.iter().filter(|(_, taken)| taken.keys.contains(key)) {
                        trades.link(giver, taker);
                    }
                }
            }
        }
        // A rule or an operation cannot list a group that is not there.
        for state in proposal.before.as_deref().into_iter().chain([&proposal.after]) {
            for (owner, groups) in state.group_lists() {
                let listed = groups.iter().cloned().map(Owner::Group);
                for group in listed.filter(|group| proposal.adds_or_deletes(group)) {
                    trades.link(&owner, &group);
                }
            }
        }
        trades
    }

    fn link(&mut self, one: &Owner, other: &Owner) {
        if one != other {
            self.0.entry(one.clone()).or_default().insert(other.clone());
            self.0.entry(other.clone()).or_default().insert(one.clone());
        }
    }

    /// Those that an object trades with.
    pub fn partners(&self, owner: &Owner) -> impl Iterator<Item = &Owner> {
        self.0.get(owner).into_iter().flatten()
    }
}
