//! The hazards that can be told from the Nodes alone.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::hazard::{Found, Hazard};
use crate::edit::EditOutcome;
use crate::input::Proposal;
use crate::model::keys::{Key, NODEGROUP, Policy};
use crate::model::name::Owner;
use crate::model::node::Node;
use crate::plan::{Change, Desired, KeyAction, NodePlan, Note, Summary};

/// A proposal's plan for the Nodes.
#[derive(Clone, Copy)]
pub(super) struct Planned<'a> {
    pub proposal: &'a Proposal,
    pub nodes: &'a [Node],
    pub desired: &'a Desired,
    pub summary: &'a Summary,
    /// What is carried out whether or not the proposal is stored.
    pub running: Option<&'a Desired>,
    pub now: Timestamp,
}

fn hazards_of(change: &Change) -> impl Iterator<Item = Hazard> {
    let evicts =
        change.to.clone().filter(|_| change.evicts()).map(|value| Hazard::Evicts(change.key.clone(), value));
    // The gate and the drain taint are nodeherd's own, and passing.
    let is_taint = matches!(change.key, Key::Taint(..)) && !matches!(change.key.policy(), Policy::Refused(_));
    let untaints =
        (is_taint && change.action == KeyAction::Remove).then(|| Hazard::Untaints(change.key.clone()));
    let overwrites = change.overwrites().then(|| Hazard::Overwrites(change.key.clone()));
    evicts.into_iter().chain(untaints).chain(overwrites)
}

/// Evictions, untaints, overwrites and moves.
pub(super) fn key_hazards(planned: Planned<'_>) -> Found {
    let Planned { nodes, desired, summary, running, now, .. } = planned;
    let changes = summary.sources.values().flat_map(|source| &source.changes);
    let touched =
        changes.filter(|(change, _)| hazards_of(change).next().is_some()).flat_map(|(_, nodes)| nodes);
    let moved = summary.sources.values().flat_map(|source| source.arriving.values().flatten());
    // A paused Node has no changes in the plan, and gets them as soon as it is resumed.
    let paused = summary.notes.get(&Note::Paused).into_iter().flatten();
    let suspects: BTreeSet<_> = touched.chain(moved).chain(paused).collect();

    let mut found = Found::new();
    // A Node behind the gate is still arriving, and has no pods to lose.
    for node in
        nodes.iter().filter(|node| suspects.contains(&node.name) && node.value(&Key::gate()).is_none())
    {
        let node = Node { paused: false, ..node.clone() };
        let due = running.map(|running| running.plan(&node, &[], now));
        let plan = desired.plan(&node, &[], now);
        let is_due = |change: &Change| {
            due.iter().flat_map(|due| &due.changes).any(|due| due.key == change.key && due.to == change.to)
        };
        let changes = plan.changes.iter().filter(|change| !is_due(change));
        let of_keys =
            changes.flat_map(|change| hazards_of(change).map(|hazard| (change.owner.clone(), hazard)));
        let is_moving_anyway = due.as_ref().is_some_and(|due| due.group == plan.group);
        let taken = move_hazard(planned, &node, &plan).filter(|_| !is_moving_anyway);
        for owner_and_hazard in of_keys.chain(taken) {
            let reach = found.entry(owner_and_hazard).or_default();
            reach.nodes.push(node.name.clone());
            reach.groups.insert(plan.group.label_value().to_string());
            reach.groups.extend(node.labels.get(NODEGROUP).map(String::from));
        }
    }
    found.retain(|(owner, hazard), reach| {
        !matches!(hazard, Hazard::Untaints(_)) || is_most_of_a_group(owner, &reach.nodes, summary, nodes)
    });
    found
}

/// A Node is taken, and not given, if its group is left as it is and would have kept it.
fn move_hazard(planned: Planned<'_>, node: &Node, plan: &NodePlan) -> Option<(Owner, Hazard)> {
    let Planned { proposal, desired, .. } = planned;
    let taker = Owner::Group(plan.group.clone());
    let is_former =
        |owner: &&Owner| matches!(owner, Owner::Group(name) if !name.is_default_group()) && **owner != taker;
    let former = plan.recorded.iter().find(is_former)?;
    let state = &proposal.after;
    let would_keep_it = if state.groups.contains_key(former.name()) {
        desired.group_matches(former.name(), node)
    } else {
        !state.cluster.retired.contains(former) && !state.is_released(former)
    };
    let is_taken = would_keep_it && proposal.changes(&taker) && !proposal.edits(former);
    is_taken.then(|| (taker, Hazard::Moves(former.name().clone())))
}

/// The keys that would change for no other reason than that the store is behind the Nodes. `stored` is the plan for
/// what it has now.
pub(super) fn undo_hazards(summary: &Summary, stored: &Summary, author: &str) -> Found {
    let mut found = Found::new();
    for (owner, source) in &stored.sources {
        // A key that is added may be one that the author took off.
        for change in
            source.changes.keys().filter(|change| change.to != change.from && change.key != Key::gate())
        {
            if let Some(nodes) = summary.sources.get(owner).and_then(|source| source.changes.get(change)) {
                let hazard = Hazard::Undoes(change.key.clone(), author.into());
                found.entry((owner.clone(), hazard)).or_default().nodes.extend(nodes.iter().cloned());
            }
        }
    }
    found
}

/// What a command changes by making a group that the Nodes already carry, from another store.
pub(super) fn namesake_hazards(proposal: &Proposal, summary: &Summary) -> Found {
    let was_ours =
        |owner: &Owner| proposal.before.as_ref().is_some_and(|stored| stored.cluster.retired.contains(owner));
    let mut found = Found::new();
    for (owner, source) in &summary.sources {
        if proposal.outcomes.get(owner) == Some(&EditOutcome::Created)
            && summary.recorded.contains(owner)
            && !was_ours(owner)
        {
            for (change, nodes) in source.changes.iter().filter(|(change, _)| change.undoes()) {
                let hazard = Hazard::Overwrites(change.key.clone());
                found.entry((owner.clone(), hazard)).or_default().nodes.extend(nodes.iter().cloned());
            }
        }
    }
    found
}

/// Whether `touched` are more than half of some group, as the groups are before the change.
fn is_most_of_a_group(owner: &Owner, touched: &[String], summary: &Summary, nodes: &[Node]) -> bool {
    let touched: BTreeSet<_> = touched.iter().collect();
    // A Node that carries nothing has no group label. A group's own taint rules that out for its
    // members, but a rule's does not, so there the plan says which group it is in.
    let groups = summary
        .sources
        .iter()
        .filter(|(source, _)| matches!((source, owner), (Owner::Group(_), Owner::Rule(_))));
    let planned: BTreeMap<_, _> = groups
        .flat_map(|(group, source)| source.nodes.iter().map(|node| (node, group.name().label_value())))
        .collect();
    let mut shares: BTreeMap<&str, (usize, usize)> = BTreeMap::new();
    for node in nodes {
        let group = node.labels.get(NODEGROUP).or_else(|| Some(planned.get(&node.name)?.as_str()));
        let (part, whole) = shares.entry(group.unwrap_or_default()).or_default();
        *part += usize::from(touched.contains(&node.name));
        *whole += 1;
    }
    shares.values().any(|(part, whole)| part * 2 > *whole)
}
