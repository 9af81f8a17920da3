//! What the machine planner reads.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;

use super::{MachineListings, StepHistory};
use crate::hosts::Fleet;
use crate::model::disruption::Drains;
use crate::model::node::Node;
use crate::model::scope::WriteScope;

static NO_DRAINS: Drains = Drains { by_node: BTreeMap::new(), opted_out: BTreeSet::new() };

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
    /// How the drains stand.
    pub drains: &'a Drains,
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
            drains: &NO_DRAINS,
            scope: WriteScope::All,
            now,
        }
    }

    /// Goes by these drains. With none, no machine is found to be drained.
    #[must_use]
    pub fn with_drains(self, drains: &'a Drains) -> Self {
        Self { drains, ..self }
    }

    /// Leaves out the groups that are outside `scope`.
    #[must_use]
    pub fn limited_to(self, scope: &WriteScope) -> Self {
        Self { scope: scope.clone(), ..self }
    }
}
