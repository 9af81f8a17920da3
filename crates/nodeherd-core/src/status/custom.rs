//! How an object in the Kubernetes API stands, in the terms that kstatus reads.

use super::condition::{Phase, Reason, group_condition, rule_condition};
use super::operation_condition;
use crate::model::cluster::ClusterState;
use crate::model::hold::{HoldReason, StoredHold, merged};
use crate::model::name::Owner;
use crate::model::status::NodeCounts;
use crate::model::text::count;

/// The status of one `NodeGroup`, `NodeRule` or `NodeOperation`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CustomStatus {
    /// Why it is in its phase.
    pub reason: Reason,
    /// The same, for people.
    pub message: String,
    /// How many Nodes it has.
    pub nodes: usize,
    /// How many of those carry the spec that is in force.
    pub in_step: usize,
    /// Why its spec is not in force.
    pub holds: Vec<StoredHold>,
    /// Whether its spec is the one in force.
    pub is_in_force: bool,
}

impl CustomStatus {
    /// For an object whose present spec has been judged, with `state` as the result.
    pub fn judged(state: &ClusterState, owner: &Owner) -> Self {
        if !state.cluster.managed.custom.contains_key(owner) {
            let message = "the server's files declare it too, and they count; take it out of them";
            return Self::unjudged(state, owner, Reason::InvalidSpec, message);
        }
        let holds: Vec<_> =
            state.cluster.holds.iter().filter(|hold| hold.object.as_ref() == Some(owner)).cloned().collect();
        if !holds.is_empty() {
            let is_invalid = holds.iter().any(|hold| hold.reason == HoldReason::Invalid);
            let told = merged(&holds)
                .into_iter()
                .map(|hold| if is_invalid { hold.message } else { hold.to_string() });
            let message = told.collect::<Vec<_>>().join(". ");
            let reason = if is_invalid { Reason::InvalidSpec } else { Reason::Held };
            return Self { holds, ..Self::unjudged(state, owner, reason, &message) };
        }
        let condition = match owner {
            Owner::Group(name) => state.groups.get(name).map(|group| group_condition(state, group)),
            Owner::Rule(name) => state.rules.get(name).map(|rule| rule_condition(state, rule)),
            Owner::Operation(name) => {
                state.cluster.operations.get(name).map(|operation| operation_condition(state, operation))
            }
        };
        let Some(condition) = condition else {
            return Self::unjudged(state, owner, Reason::NotObserved, "it is yet to be stored");
        };
        let status = Self::unjudged(state, owner, condition.reason, "");
        let word = if let Owner::Operation(_) = owner { "done" } else { "in step" };
        let message =
            condition.message.unwrap_or_else(|| format!("{} {word}", count(status.in_step, "node")));
        Self { message, is_in_force: true, ..status }
    }

    /// For an object whose present spec is not in force, for this reason.
    pub fn unjudged(state: &ClusterState, owner: &Owner, reason: Reason, message: &str) -> Self {
        let counts = match owner {
            Owner::Operation(name) => state.status.operations.get(name).map(|status| NodeCounts {
                nodes: status.nodes,
                pending: status.pending(),
                ..NodeCounts::default()
            }),
            Owner::Group(_) | Owner::Rule(_) => state.status.sources.get(owner).cloned(),
        };
        let counts = counts.unwrap_or_default();
        let in_step = counts.nodes.saturating_sub(counts.pending + counts.paused + counts.failed);
        Self {
            reason,
            message: message.into(),
            nodes: counts.nodes,
            in_step,
            holds: Vec::new(),
            is_in_force: false,
        }
    }

    /// How far it has come.
    pub fn phase(&self) -> Phase {
        self.reason.phase()
    }
}
