//! The running pods that a change removes from their Nodes.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::cause::Cause;
use super::daemon::Dropped;
use super::fit::Constraints;
use super::node_diffs::{NodeDiff, NodeDiffs};
use super::pod_index::{Pod, PodIndex, WorkloadId};
use super::pod_spec::PodSpec;
use super::projection::Drain;
use crate::model::toleration::PodFate;

/// How a pod goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum PodRemoval {
    /// Through the Eviction API and within its budget, before the taint lands.
    Evicted,
    /// Kubernetes deletes it, so many seconds after its Node is written to, whatever its budget.
    Deleted(u64),
}

/// One pod that goes.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Departure {
    /// Its name.
    pub name: String,
    /// Its Node.
    pub node: String,
    /// How.
    pub manner: PodRemoval,
    /// Whether it has an `emptyDir`, whose data goes with it.
    pub has_empty_dir: bool,
    /// Why. Pods that go for the same reasons share the list.
    pub causes: Arc<[Cause]>,
}

/// The pods that one workload loses.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Eviction {
    /// The workload.
    pub workload: WorkloadId,
    /// How many pods it has.
    pub pods: usize,
    /// Those that go, by name.
    pub departures: Vec<Departure>,
}

pub(super) type Going<'a> = Vec<(&'a Pod, &'a NodeDiff, Departure)>;

/// How and why the taints that are written, or its DaemonSet, remove a pod. `dropped` is why the latter does.
fn removal(
    pod: &Pod,
    spec: &PodSpec,
    diff: &NodeDiff,
    dropped: Option<BTreeSet<Cause>>,
) -> Option<(PodRemoval, BTreeSet<Cause>)> {
    let before = diff.before.as_ref()?;
    let written = diff.written.as_ref()?;
    let [was, fate] = [before, written].map(|shape| PodFate::of(&spec.tolerations, &shape.taints));
    let manner = match (was, fate) {
        (PodFate::Now, _) => return None,
        _ if dropped.is_some() => PodRemoval::Deleted(0),
        (_, PodFate::Now) if pod.controller.is_daemon() || diff.drain == Drain::None => {
            PodRemoval::Deleted(0)
        }
        (_, PodFate::Now) => PodRemoval::Evicted,
        (PodFate::Stays, PodFate::After(seconds)) => PodRemoval::Deleted(seconds),
        // Kubernetes does not reset a clock that is running.
        _ => return None,
    };
    let mut causes = dropped.unwrap_or_default();
    let decides =
        |taint| fate != PodFate::Stays && PodFate::of(&spec.tolerations, std::slice::from_ref(taint)) == fate;
    causes.extend(
        written.taints.iter().filter(|taint| !before.has(taint) && decides(*taint)).map(Cause::taint),
    );
    Some((manner, causes))
}

/// Why a Node is drained of all its pods.
fn emptying(diff: &NodeDiff) -> Option<Cause> {
    match &diff.after {
        _ if diff.drain == Drain::Whole => Some(Cause::Drained),
        None => Some(Cause::Deleted),
        Some(after) => (after.name != diff.node).then_some(Cause::Replaced),
    }
}

/// The pods that go, and those that stay only until their kubelet restarts and admits them again.
pub(super) fn going<'a>(
    node_diffs: &'a NodeDiffs,
    pod_index: &'a PodIndex,
    mut dropped: Dropped,
) -> (Going<'a>, Going<'a>) {
    let mut shared = BTreeMap::<_, Arc<[Cause]>>::new();
    let mut constraints = HashMap::new();
    let mut going = Going::new();
    let mut deselected = Going::new();
    for (place, (pod, home)) in pod_index.pods.iter().zip(node_diffs.homes_of(&pod_index.pods)).enumerate() {
        let Some(diff) =
            home.map(|home| &node_diffs.diffs[home]).filter(|diff| diff.changes() && !pod.is_mirror)
        else {
            continue;
        };
        let spec = &pod_index.specs[pod.spec];
        let is_daemon = pod.controller.is_daemon();
        let drained =
            || emptying(diff).filter(|_| !is_daemon).map(|cause| (PodRemoval::Evicted, [cause].into()));
        let (list, (manner, causes)) = match (
            removal(pod, spec, diff, dropped.remove(&place)).or_else(drained),
            &diff.before,
            &diff.after,
        ) {
            (Some(removal), ..) => (&mut going, removal),
            (None, Some(before), Some(after)) if !is_daemon => {
                let needs = constraints.entry(pod.spec).or_insert_with(|| Constraints::new(spec));
                (&mut deselected, (PodRemoval::Deleted(0), needs.deselection(before, after)))
            }
            _ => continue,
        };
        if !causes.is_empty() {
            let causes = shared.entry(causes).or_insert_with_key(|all| all.iter().cloned().collect()).clone();
            list.push((
                pod,
                diff,
                Departure {
                    name: pod.name.clone(),
                    node: diff.node.clone(),
                    manner,
                    has_empty_dir: spec.has_empty_dir,
                    causes,
                },
            ));
        }
    }
    (going, deselected)
}

pub(super) fn by_workload(pod_index: &PodIndex, going: Going<'_>) -> Vec<Eviction> {
    let mut departures = BTreeMap::<_, Vec<_>>::new();
    for (pod, _, departure) in going {
        departures.entry(pod_index.root(&pod.controller)).or_default().push(departure);
    }
    let workloads = pod_index.workloads();
    let each = departures.into_iter().map(|(id, mut departures)| {
        departures.sort();
        departures.shrink_to_fit();
        Eviction {
            workload: id.clone(),
            pods: workloads.get(id).map_or(0, |workload| workload.pods),
            departures,
        }
    });
    each.collect()
}
