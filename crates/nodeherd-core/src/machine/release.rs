//! Letting machines go. They run on, and lose only our marks and their place in the ledger.

use std::collections::BTreeSet;

use super::group::MachineState;
use super::{Forecast, MachineFate, MachineListings, PlannerInput, StepAction, StepHistory};
use crate::hosts::Fleet;
use crate::model::cluster::ClusterState;
use crate::model::machine::Stage;
use crate::model::name::Name;
use crate::model::node::{Node, Readiness};
use crate::model::scope::WriteScope;

/// The machines that this state deletes or replaces, and that `before`, with its hosts, would have kept.
/// Both must have adopted the listings.
///
/// Every machine is taken for healthy and unpaused, since a pause or an outage only puts a
/// deletion off, and healing is no part of a change.
pub fn machine_losses(
    state: &ClusterState,
    before: Option<(&ClusterState, &Fleet)>,
    (listings, nodes, fleet): (&MachineListings, &[Node], &Fleet),
    scope: &WriteScope,
    now: jiff::Timestamp,
) -> Vec<Forecast> {
    if state.machines.is_empty() {
        return Vec::new();
    }
    let calm = |node: &Node| {
        let readiness =
            if state.machines.contains_key(node.name.as_str()) { Readiness::Ready } else { node.readiness };
        Node { paused: false, readiness, conditions: Vec::new(), ..node.clone() }
    };
    let (nodes, step_history): (Vec<_>, _) = (nodes.iter().map(calm).collect(), StepHistory::default());
    let losses = |(state, fleet): (&ClusterState, &Fleet)| {
        let mut all =
            PlannerInput::new(listings, &nodes, fleet, &step_history, now).limited_to(scope).forecast(state);
        all.retain(|forecast| matches!(forecast.fate, MachineFate::Replace | MachineFate::Delete));
        all
    };
    let due = before.map(losses).unwrap_or_default();
    let all = losses((state, fleet));
    let deleted = |losses: &[Forecast], group: &Name| -> usize {
        losses
            .iter()
            .filter(|forecast| (&forecast.group, forecast.fate) == (group, MachineFate::Delete))
            .map(|forecast| forecast.count)
            .sum()
    };
    let new = all.iter().cloned().filter_map(|mut loss| {
        // That a machine was to be replaced is no leave to delete it with none in its place.
        let shrinks =
            loss.fate == MachineFate::Delete && deleted(&all, &loss.group) > deleted(&due, &loss.group);
        let excuses = due.iter().filter(|forecast| {
            forecast.group == loss.group && (!shrinks || forecast.fate == MachineFate::Delete)
        });
        let doomed: BTreeSet<_> = excuses.flat_map(|forecast| &forecast.machines).collect();
        loss.machines.retain(|machine| !doomed.contains(machine));
        loss.count = loss.machines.len();
        (loss.count > 0).then_some(loss)
    });
    new.collect()
}

impl PlannerInput<'_> {
    /// The next step for a released machine that exists. It leaves the ledger as any machine does
    /// whose marks are gone: a listing lacks it, and a probe finds it disowned.
    pub(super) fn next_to_release(&self, member: &MachineState<'_>) -> Option<StepAction> {
        let listing = member.listing?;
        match member.observed {
            Some(_) if member.machine.stage == Stage::Present => Some(StepAction::Unmark),
            _ => self.is_news(&member.machine, listing.at).then_some(StepAction::Probe),
        }
    }
}
