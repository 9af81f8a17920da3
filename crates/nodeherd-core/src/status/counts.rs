//! Judging each Node, and adding the verdicts up to a cluster's status.

use std::collections::{BTreeMap, HashMap};

use crate::model::name::Owner;
use crate::model::status::{ClusterStatus, NodeCounts};
use crate::plan::{NodePlan, Note, Severity};

/// How one Node stands.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum SyncState {
    /// It carries what it should.
    InStep,
    /// It carries what it should so far, and keeps the gate until its facts arrive.
    Gated,
    /// A write is due.
    Pending,
    /// A write is due, but it is paused.
    Paused,
    /// It cannot be brought into step, for this reason.
    Failed(String),
}

/// What a status needs to know of one Node.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NodeStatus {
    /// Its group and rules.
    pub owners: Vec<Owner>,
    /// Other owners that it still lists.
    pub former: Vec<Owner>,
    /// How it stands.
    pub sync_state: SyncState,
}

impl NodeStatus {
    /// Judges a plan.
    pub fn of(plan: &NodePlan) -> Self {
        let owners: Vec<_> = plan.owners().collect();
        let former = plan.recorded.iter().filter(|owner| !owners.contains(owner)).cloned().collect();
        let sync_state = if plan.notes.iter().any(|note| matches!(note, Note::Paused | Note::GroupPaused(_)))
        {
            SyncState::Paused
        } else if plan.patch.is_some() {
            SyncState::Pending
        } else if let Some(note) = plan.notes.iter().find(|note| note.severity() >= Severity::Failure) {
            SyncState::Failed(note.to_string())
        } else if plan.notes.contains(&Note::Gated) {
            SyncState::Gated
        } else {
            SyncState::InStep
        };
        Self { owners, former, sync_state }
    }

    /// Counts a write that is due as failed, if the last try at it failed for this reason.
    #[must_use]
    pub fn unless_failed(mut self, reason: Option<&str>) -> Self {
        if let Some(reason) = reason.filter(|_| self.sync_state == SyncState::Pending) {
            self.sync_state = SyncState::Failed(reason.into());
        }
        self
    }
}

/// The most failures that the status of one group or rule spells out.
const FAILURES_SHOWN: usize = 10;

/// Adds up the verdicts on all Nodes of a cluster.
pub fn count_nodes<'a>(
    generation: u64,
    verdicts: impl IntoIterator<Item = (&'a str, &'a NodeStatus)>,
) -> ClusterStatus {
    let mut status = ClusterStatus { generation, ..ClusterStatus::default() };
    let mut sources: HashMap<&Owner, NodeCounts> = HashMap::new();
    let mut failures = BTreeMap::new();
    for (node, verdict) in verdicts {
        status.all.nodes += 1;
        count_node(&mut status.all, node, &verdict.sync_state);
        for (index, owner) in verdict.owners.iter().chain(&verdict.former).enumerate() {
            let counts = sources.entry(owner).or_default();
            let is_member = index < verdict.owners.len();
            counts.nodes += usize::from(is_member);
            counts.leaving += usize::from(!is_member && verdict.sync_state != SyncState::InStep);
            count_node(counts, node, &verdict.sync_state);
        }
        if let SyncState::Failed(reason) = &verdict.sync_state {
            failures.insert(node, reason);
        }
    }
    status.sources = sources.into_iter().map(|(owner, counts)| (owner.clone(), counts)).collect();
    for (node, _) in status.sources.values().flat_map(|counts| &counts.failures) {
        failures.remove(node.as_str());
    }
    for (node, reason) in failures {
        status.add_failure(node, reason);
    }
    status
}

fn count_node(counts: &mut NodeCounts, node: &str, sync_state: &SyncState) {
    match sync_state {
        SyncState::InStep => {}
        SyncState::Gated => counts.gated += 1,
        SyncState::Pending => counts.pending += 1,
        SyncState::Paused => counts.paused += 1,
        SyncState::Failed(reason) => {
            counts.failed += 1;
            counts.failures.insert((node.into(), reason.clone()));
            if counts.failures.len() > FAILURES_SHOWN {
                counts.failures.pop_last();
            }
        }
    }
}
