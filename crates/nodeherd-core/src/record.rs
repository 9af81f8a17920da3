//! What a cluster itself remembers, on its Lease, so that any process can go on from there.
//!
//! A store may be empty, stale or somebody else's. Whoever holds the Lease takes in the record with [`adopt`], and
//! writes back what [`updated`] gives.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::model::cluster::{Cluster, ClusterState, LastChange};
use crate::model::hold::StoredHold;
use crate::model::name::{Name, Owner};
use crate::model::operation::Orders;
use crate::model::status::NextBatch;
use crate::model::text::digest;
use crate::operation::{await_status, keep_latest_orders};

/// The record lives in an annotation, which has a size limit and is rewritten with each renewal.
const MOST_HOLDS: usize = 50;
const LONGEST_MESSAGE: usize = 500;
const MOST_MARKS: usize = 6000;

/// The annotation `nodeherd.io/record` of the Lease. Later releases add fields, so each has a default.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterRecord {
    /// The name that a `Cluster` object gave it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<Name>,
    /// Who last changed what is declared.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_change: Option<LastChange>,
    /// The groups whose rollouts are paused.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub paused: BTreeSet<Name>,
    /// When a pause last ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resumed_at: Option<Timestamp>,
    /// The groups that are between two batches.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub next_batches: BTreeMap<Name, NextBatch>,
    /// What has been ordered for each operation, and which have failed.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub orders: BTreeMap<Name, Orders>,
    /// The first few changes in the server's files that are not in force.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub holds: Vec<StoredHold>,
    /// A hash of those files' declarations, if `holds` is all that is held of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held_files: Option<String>,
    /// A [mark] of each group and rule that the server's files have declared.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from_files: Option<BTreeSet<String>>,
    /// Whether the server follows the objects in the cluster's API.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub follows_crds: bool,
    /// Those of `from_files` that came from objects in the cluster's API, by the UID of their CRD.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub from_custom: BTreeMap<String, BTreeSet<String>>,
    /// A [mark] of each group that a command has made.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub from_commands: BTreeSet<String>,
}

/// Stands for a group or rule in little room, since there can be thousands.
pub fn mark(owner: &Owner) -> String {
    digest(&owner.to_string(), 8)
}

impl ClusterRecord {
    /// Why files that call the cluster `name` are not for it, if they are not.
    pub fn refusal(&self, name: &Name) -> Option<String> {
        let recorded = self.name.as_ref().filter(|recorded| *recorded != name)?;
        Some(format!(
            "the kubeconfig leads to the cluster {recorded}, and not to {name}; \
             pass the right kubeconfig, or --take-over to give this cluster the new name"
        ))
    }

    /// The UID of the CRD that a group or rule was an object of, if it was one.
    pub fn definition_of(&self, owner: &Owner) -> Option<&String> {
        let mark = mark(owner);
        self.from_custom.iter().find(|(_, marks)| marks.contains(&mark)).map(|(definition, _)| definition)
    }

    /// Who has made a change that `state` may lack, if anyone has.
    pub fn missed_author<'a>(&'a self, state: &'a ClusterState) -> Option<&'a str> {
        self.unheard_change(&state.cluster)
            .map(|change| change.by.as_str())
            .or(state.cluster.other_author.as_deref())
    }

    fn unheard_change(&self, cluster: &Cluster) -> Option<&LastChange> {
        let own = cluster.last_change.as_ref().map(|(_, change)| change);
        self.last_change
            .as_ref()
            .filter(|change| ![own, cluster.recorded_change.as_ref()].contains(&Some(*change)))
    }
}

/// Takes the record's pauses into a state. One that was made or ended in this store since the last time stands,
/// and for the rest the record is right.
pub fn adopt(state: &mut ClusterState, record: Option<&ClusterRecord>) {
    let cluster = &mut state.cluster;
    let Some(record) = record else {
        // The Lease is new, or was deleted. That ends no pause.
        cluster.recorded_pauses.clear();
        return;
    };
    // This store's next change takes that one's place in the record, and makes it no less behind.
    if let Some(change) = record.unheard_change(cluster) {
        cluster.other_author = Some(change.by.clone());
    }
    // A change that no loop has reported on may have been in the record once already, as in a restored store. If the
    // record went back to it, each copy of this store would think that it had missed nothing. So it counts as later.
    if let (Some((generation, own)), Some(recorded)) = (&mut cluster.last_change, &record.last_change)
        && *generation > state.status.generation
        && own != recorded
    {
        own.at = own.at.max(recorded.at.saturating_add(SignedDuration::from_millis(1)).unwrap_or(own.at));
    }
    cluster.recorded_change.clone_from(&record.last_change);
    let is_ours =
        |group: &&Name| state.groups.contains_key(*group) || cluster.recorded_pauses.contains(*group);
    let recorded: BTreeSet<_> = record.paused.iter().filter(is_ours).cloned().collect();
    let made_here = &cluster.paused - &cluster.recorded_pauses;
    let ended_here = &cluster.recorded_pauses - &cluster.paused;
    let paused = &(&recorded | &made_here) - &ended_here;
    let is_news = paused != cluster.paused || record.resumed_at > cluster.resumed_at;
    cluster.paused = paused;
    cluster.recorded_pauses = recorded;
    cluster.resumed_at = cluster.resumed_at.max(record.resumed_at);
    if is_news {
        state.advance();
    }
    for (name, orders) in &record.orders {
        let is_later = state.cluster.orders.get(name).is_none_or(|own| own.at < orders.at);
        if is_later && state.cluster.operations.contains_key(name) {
            state.cluster.orders.insert(name.clone(), orders.clone());
            await_status(state, name);
        }
    }
}

/// Has a state remember the record that was written for it.
pub fn note_written(state: &mut ClusterState, record: &ClusterRecord) {
    state.cluster.recorded_change.clone_from(&record.last_change);
}

/// The record with only the pauses of a state that has adopted it.
pub fn with_pauses(record: &ClusterRecord, state: &ClusterState) -> ClusterRecord {
    let cluster = &state.cluster;
    let of_others = &record.paused - &cluster.recorded_pauses;
    ClusterRecord { paused: &of_others | &cluster.paused, resumed_at: cluster.resumed_at, ..record.clone() }
}

/// The record as the holder of the Lease leaves it. `state` has adopted it.
pub fn updated(
    record: &ClusterRecord,
    state: &ClusterState,
    next_batches: &BTreeMap<Name, NextBatch>,
    is_server: bool,
) -> ClusterRecord {
    let cluster = &state.cluster;
    let mut new = with_pauses(record, state);
    new.next_batches = next_batches.clone();
    new.next_batches.values_mut().for_each(|next| next.is_awaited = false);

    for (name, own) in &cluster.orders {
        if new.orders.get(name).is_none_or(|recorded| recorded.at < own.at) {
            new.orders.insert(name.clone(), own.clone());
        }
    }
    keep_latest_orders(&mut new.orders, |name| cluster.operations.contains_key(name));
    // Only what no loop has reported on yet is news. Anything older may have been overtaken by another store.
    let is_news = |generation: u64| generation > state.status.generation;
    if cluster.named_at.is_some_and(|generation| is_news(generation) || record.name.is_none()) {
        new.name = Some(cluster.name.clone());
    }
    if let Some((_, change)) = cluster.last_change.as_ref().filter(|(generation, _)| is_news(*generation)) {
        new.last_change = Some(change.clone());
    }
    for group in state.groups.values().filter(|group| is_news(group.history.generation)) {
        if group.in_force().is_some() && cluster.made_by_command.contains(&group.name) {
            new.from_commands.extend((new.from_commands.len() < MOST_MARKS).then(|| mark(&group.owner())));
        } else {
            new.from_commands.remove(&mark(&group.owner()));
        }
    }
    if is_server {
        let managed = &cluster.managed;
        new.holds = cluster.holds.iter().take(MOST_HOLDS).cloned().collect();
        for hold in &mut new.holds {
            hold.message.truncate(hold.message.floor_char_boundary(LONGEST_MESSAGE));
        }
        let is_whole = managed.is_partial && !new.holds.is_empty() && cluster.holds.len() <= MOST_HOLDS;
        new.held_files = managed.digest.clone().filter(|_| is_whole);
        if managed.digest.is_some() {
            // An object whose deletion is held, or whose keys are still being shed, is still the files' to prune.
            let was_theirs =
                |owner: &&Owner| record.from_files.as_ref().is_none_or(|marks| marks.contains(&mark(owner)));
            let unfinished =
                cluster.holds.iter().filter_map(|hold| hold.object.as_ref()).chain(&cluster.retired);
            let theirs = managed.owners.iter().chain(&managed.dropped).chain(unfinished.filter(was_theirs));
            let theirs: Vec<_> = theirs.take(MOST_MARKS).collect();
            new.from_files = Some(theirs.iter().copied().map(mark).collect());
            new.follows_crds = managed.follows_crds;
            new.from_custom.clear();
            for owner in theirs {
                let earlier = || record.definition_of(owner).filter(|_| !managed.owners.contains(owner));
                if let Some(definition) = managed.custom.get(owner).or_else(earlier) {
                    new.from_custom.entry(definition.clone()).or_default().insert(mark(owner));
                }
            }
        }
    }
    new
}
