//! What the machine planner reads.

use std::collections::HashMap;

use jiff::Timestamp;

use super::{MachineListings, StepHistory};
use crate::hosts::Fleet;
use crate::model::node::Node;
use crate::model::scope::WriteScope;

/// All that the planner reads, besides what is stored.
pub struct PlannerInput<'a> {
    /// The latest listing of each scope.
    pub listings: &'a MachineListings,
    /// The cluster's Nodes, by name.
    pub nodes: HashMap<&'a str, &'a Node>,
    /// The hosts.
    pub fleet: &'a Fleet,
    /// The steps that are under way.
    pub step_history: &'a StepHistory,
    /// The groups to plan for.
    pub scope: WriteScope,
    /// The time.
    pub now: Timestamp,
}

impl<'a> PlannerInput<'a> {
    /// Indexes the Nodes by name.
    pub fn new(
        listings: &'a MachineListings,
        nodes: impl IntoIterator<Item = &'a Node>,
        fleet: &'a Fleet,
        step_history: &'a StepHistory,
        now: Timestamp,
    ) -> Self {
        Self {
            listings,
            nodes: nodes.into_iter().map(|node| (node.name.as_str(), node)).collect(),
            fleet,
            step_history,
            scope: WriteScope::All,
            now,
        }
    }

    /// Leaves out the groups that are outside `scope`.
    #[must_use]
    pub fn limited_to(self, scope: &WriteScope) -> Self {
        Self { scope: scope.clone(), ..self }
    }
}
