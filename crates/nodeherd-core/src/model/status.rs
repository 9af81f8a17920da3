//! What is stored about how far the Nodes and machines are from what is declared.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::disruption::{DisruptionReason, DrainPhase, DrainStatus, Wait};
use super::name::{Name, Owner};
use super::operation::OperationStatus;
use crate::model::spread::Imbalance;

/// Stands for the reason of a Node that there is no room for.
const UNSPELT: &str = "it has failed, and there are too many different reasons to keep them all";

/// How many different reasons are kept beyond those that groups and rules list.
const MOST_REASONS: usize = 100;

/// Stands for a Node's name in a reason, so that Nodes which fail alike share one.
const ANY_NODE: &str = "{node}";

/// How a set of Nodes stands.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeCounts {
    /// How many belong to it.
    pub nodes: usize,
    /// How many are yet to be written, counting those that are leaving it.
    #[serde(skip_serializing_if = "is_zero")]
    pub pending: usize,
    /// How many are leaving it, and are not among its `nodes`. Each also counts as pending, paused or failed.
    #[serde(skip_serializing_if = "is_zero")]
    pub leaving: usize,
    /// How many of the pending ones wait for their batch, or for their turn to be drained.
    #[serde(skip_serializing_if = "is_zero")]
    pub queued: usize,
    /// How many of the queued ones wait for a maintenance window.
    #[serde(skip_serializing_if = "is_zero")]
    pub scheduled: usize,
    /// How many of the pending ones are being drained.
    #[serde(skip_serializing_if = "is_zero")]
    pub draining: usize,
    /// How many keep the gate until their facts arrive.
    #[serde(skip_serializing_if = "is_zero")]
    pub gated: usize,
    /// How many are out of step and paused.
    #[serde(skip_serializing_if = "is_zero")]
    pub paused: usize,
    /// How many cannot be brought into step.
    #[serde(skip_serializing_if = "is_zero")]
    pub failed: usize,
    /// The first few of those, each with its reason.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub failures: BTreeSet<(String, String)>,
}

impl NodeCounts {
    /// How many of those that belong to it carry all that is declared.
    pub fn in_step(&self) -> usize {
        (self.nodes + self.leaving).saturating_sub(self.pending + self.gated + self.paused + self.failed)
    }

    /// Whether nothing is written before a window opens. The batches behind a Node that waits for one wait too.
    pub fn is_all_scheduled(&self) -> bool {
        self.scheduled > 0 && self.pending == self.scheduled
    }

    /// Counts a pending Node that waits for its batch, or is in this phase of a drain.
    pub(crate) fn count_delay(&mut self, phase: Option<DrainPhase>) {
        let is_queued = matches!(phase, None | Some(DrainPhase::Waiting(_)));
        self.queued += usize::from(is_queued);
        self.draining += usize::from(!is_queued);
        self.scheduled += usize::from(matches!(phase, Some(DrainPhase::Waiting(Wait::Window(_)))));
    }
}

/// When a group's next batch starts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct NextBatch {
    /// Stands for the change that the last batch was of.
    pub version: u64,
    /// The time.
    pub at: Timestamp,
    /// Whether any Node waits for it.
    #[serde(default)]
    pub is_awaited: bool,
}

/// The Nodes of one group that wait for its window or its budget.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct GroupWait {
    /// The groups, rules and operations for whose sake they are to be taken out.
    pub owners: BTreeSet<Owner>,
    /// What they wait for.
    pub wait: Wait,
    /// The same, for people.
    pub text: String,
}

/// Why the Nodes of a cluster cannot be seen or written.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outage {
    /// The generation that was to be carried out.
    pub generation: u64,
    /// What is wrong.
    pub message: String,
    /// Whether a command has stopped only since its plan is out of date.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub needs_new_plan: bool,
}

/// How the Nodes of a cluster stood when they were last looked at.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ClusterStatus {
    /// The generation that the Nodes were compared with.
    pub generation: u64,
    /// All Nodes.
    pub all: NodeCounts,
    /// Each group or rule that some Node belongs to or lists.
    pub sources: BTreeMap<Owner, NodeCounts>,
    /// The Nodes that have failed and that no group or rule has room for, by their reason.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub more_failures: BTreeMap<String, BTreeSet<String>>,
    /// Each group that makes machines, or has some.
    pub pools: BTreeMap<Name, PoolStatus>,
    /// The groups that are between two batches.
    pub next_batches: BTreeMap<Name, NextBatch>,
    /// Some of the Nodes that are out, blocked, or asked for by a person. The blocked ones come before others.
    pub drains: BTreeMap<String, DrainStatus>,
    /// The groups whose Nodes wait for a window or for the budget.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub waits: BTreeMap<Name, GroupWait>,
    /// Each operation.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub operations: BTreeMap<Name, OperationStatus>,
    /// Set while the cluster cannot be seen. The counts are then the last ones known.
    pub error: Option<Outage>,
    /// The groups that fail for a cause that may pass, and since when.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub failing_since: BTreeMap<Name, Timestamp>,
    /// Set while nobody watches the Nodes, as when another writer's Lease is being waited out.
    pub waiting: Option<String>,
}

impl ClusterStatus {
    /// This status, as it stands while the cluster cannot be seen.
    #[must_use]
    pub fn during(&self, outage: Outage) -> Self {
        Self { error: Some(outage), waiting: None, ..self.clone() }
    }

    /// Takes over how many Nodes wait for a window, which a mere count of the Nodes cannot tell.
    pub fn take_schedule_from(&mut self, other: &Self) {
        let own =
            self.sources.iter_mut().filter_map(|(owner, counts)| Some((counts, other.sources.get(owner)?)));
        for (counts, other) in own.chain([(&mut self.all, &other.all)]) {
            counts.scheduled = other.scheduled.min(counts.pending);
            counts.queued = counts.scheduled;
        }
    }

    /// Takes over that, and all else about drains.
    pub fn take_drains_from(&mut self, other: Self) {
        self.take_schedule_from(&other);
        self.drains = other.drains;
        self.waits = other.waits;
        self.operations = other.operations;
    }

    /// Whether this is what was stored for `reported`. The store adds what it knows from earlier reports.
    pub fn is_record_of(&self, reported: &Self) -> bool {
        let mut stored = Self { failing_since: reported.failing_since.clone(), ..self.clone() };
        for (name, operation) in &mut stored.operations {
            operation.output = reported.operations.get(name).and_then(|own| own.output.clone());
        }
        stored == *reported
    }

    /// Why a Node is out of step, if it has failed.
    pub fn failure(&self, node: &str) -> Option<String> {
        let mut failures = self.sources.values().flat_map(|counts| &counts.failures);
        let own = failures.find(|(name, _)| name == node).map(|(_, reason)| reason.clone());
        let shared = || self.more_failures.iter().find(|(_, nodes)| nodes.contains(node));
        own.or_else(|| shared().map(|(reason, _)| reason.replace(ANY_NODE, node)))
    }

    /// Keeps the reason of a Node that no group or rule lists.
    pub(crate) fn add_failure(&mut self, node: &str, reason: &str) {
        let reason = reason.replace(node, ANY_NODE);
        let has_room = self.more_failures.len() < MOST_REASONS || self.more_failures.contains_key(&reason);
        self.more_failures
            .entry(if has_room { reason } else { UNSPELT.into() })
            .or_default()
            .insert(node.into());
    }

    /// The drains that a change of labels and taints waits for.
    pub fn taint_drains(&self) -> impl Iterator<Item = (&String, &DrainStatus)> {
        self.drains.iter().filter(|(_, drain)| drain.reason == DisruptionReason::Taint)
    }

    /// The intervals that some Node is waiting out.
    pub fn awaited_batches(&self) -> impl Iterator<Item = (&Name, &NextBatch)> {
        self.next_batches.iter().filter(|(_, next)| next.is_awaited)
    }

    /// Whether all that is pending for a group or rule, or with none named in the cluster, waits behind a
    /// drain that has failed.
    pub fn is_blocked(&self, owner: Option<&Owner>) -> bool {
        let Some(counts) = owner.map_or(Some(&self.all), |owner| self.sources.get(owner)) else {
            return false;
        };
        let is_failed_drain = |(node, _): &(String, String)| self.drains.contains_key(node);
        // A rule's Nodes can be in any group, so any group's next batch may move it on.
        let moves_it = |group: &Name| !matches!(owner, Some(Owner::Group(own)) if own != group);
        counts.pending == counts.queued
            && !self.awaited_batches().any(|(group, _)| moves_it(group))
            && counts.failures.iter().any(is_failed_drain)
    }

    /// What the pending Nodes of a group or rule wait for, or with none named those of the cluster.
    pub fn delay(&self, owner: Option<&Owner>) -> Option<String> {
        let drains =
            self.taint_drains().filter(|(_, drain)| owner.is_none_or(|owner| drain.owners.contains(owner)));
        if let Some((node, drain)) = drains.min_by_key(|(_, drain)| !drain.is_blocked) {
            return Some(drain.about(node));
        }
        let mut waits = self.waits.values();
        if let Some(wait) = waits.find(|wait| owner.is_none_or(|owner| wait.owners.contains(owner))) {
            return Some(wait.text.clone());
        }
        let own = self
            .awaited_batches()
            .filter(|(group, _)| owner.is_none_or(|owner| *owner == Owner::Group((*group).clone())));
        let (group, next) = own.min_by_key(|(_, next)| next.at)?;
        Some(format!("the next batch of group {group} starts at {:.0}", next.at))
    }

    /// How many Nodes belong to a group or rule.
    pub fn members(&self, owner: &Owner) -> usize {
        self.sources.get(owner).map_or(0, |counts| counts.nodes)
    }
}

/// How a group's machines stand.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PoolStatus {
    /// Its size, once that is known.
    pub size: Option<usize>,
    /// How many machines exist.
    pub machines: usize,
    /// How many are Ready Nodes, and stay.
    pub ready: usize,
    /// How many are yet to be replaced.
    pub outdated: usize,
    /// How many are yet to be made, to join, to be changed or to go. At 0 the group has converged.
    pub pending: usize,
    /// What is under way.
    pub activity: Option<String>,
    /// What is wrong, and may pass.
    pub fault: Option<String>,
    /// Why the group cannot converge as it is declared.
    pub stuck: Option<String>,
    /// Whether a machine is being made or deleted just now.
    pub is_working: bool,
    /// Set while all that is pending waits for a maintenance window: when that opens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_window: Option<Timestamp>,
    /// Set if it has converged, and its machines are spread unevenly.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub imbalance: Option<Imbalance>,
}

impl PoolStatus {
    /// Whether it has something to do before its next window.
    pub fn is_busy(&self) -> bool {
        self.pending > 0 && self.next_window.is_none()
    }

    /// What there is to say of a group that has not converged.
    pub fn reason(&self) -> Option<&String> {
        self.stuck.as_ref().or(self.fault.as_ref()).or(self.activity.as_ref())
    }
}

#[expect(clippy::trivially_copy_pass_by_ref, reason = "serde passes a reference")]
fn is_zero(count: &usize) -> bool {
    *count == 0
}
