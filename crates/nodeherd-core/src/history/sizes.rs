//! A group's size over time. Files set it in revisions, and resizes in the audit log.

use jiff::Timestamp;

use super::{AuditEntry, Definition, Revision};
use crate::model::cluster::{ClusterState, Group};

/// What every line of the audit log about a resize has in it.
pub const RESIZED_TO: &str = " resized to ";

/// One change of a group's size.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SizeChange {
    /// When.
    pub at: Timestamp,
    /// Who made it.
    pub by: String,
    /// The size from then on.
    pub size: u32,
}

/// The changes that `revisions` and `audit` tell of, oldest first.
pub fn size_history(
    state: &ClusterState,
    group: &Group,
    revisions: &[Revision],
    audit: &[AuditEntry],
) -> Vec<SizeChange> {
    let start = format!("cluster {}: {}{RESIZED_TO}", state.cluster.name, group.owner());
    let since_creation = audit.iter().filter(|entry| entry.at >= group.history.created_at);
    let resizes = since_creation.filter_map(|entry| {
        let size = entry.changes.iter().find_map(|line| line.strip_prefix(&start)?.parse().ok())?;
        Some(SizeChange { at: entry.at, by: entry.actor.name.clone(), size })
    });
    let mut changes: Vec<_> = resizes.collect();
    let mut declared = None;
    for revision in revisions {
        let Some(Definition::Group(spec)) = &revision.definition else { continue };
        // An autoscaled group takes only its first size from its spec.
        let is_in_force = declared.is_none() || !state.autoscales(&group.name, spec);
        if let Some(size) = spec.node_count.filter(|size| is_in_force && declared != Some(*size)) {
            changes.push(SizeChange { at: revision.at, by: revision.by.clone(), size });
            declared = Some(size);
        }
    }
    changes.sort_by_key(|change| change.at);
    changes.dedup_by_key(|change| change.size);
    changes
}
