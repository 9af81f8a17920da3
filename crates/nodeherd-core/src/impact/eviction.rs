//! The running pods that a change removes from their Nodes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::cause::Cause;
use super::daemon::Dropped;
use super::node_diffs::NodeDiffs;
use super::pod_index::{Pod, PodIndex, WorkloadId};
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

pub(super) type Going<'a> = Vec<(&'a Pod, Departure)>;

pub(super) fn going<'a>(node_diffs: &NodeDiffs, pod_index: &'a PodIndex, mut dropped: Dropped) -> Going<'a> {
    let mut shared = BTreeMap::<_, Arc<[Cause]>>::new();
    let each = pod_index.pods.iter().enumerate().filter_map(|(place, pod)| {
        let diff = node_diffs.diffs.get(pod.diff)?;
        let tolerations = &pod_index.specs.get(pod.spec)?.tolerations;
        let before = diff.before.as_ref()?;
        let written = diff.written.as_ref()?;
        let [was, fate] = [before, written].map(|shape| PodFate::of(tolerations, &shape.taints));
        if diff.drain == Drain::Whole {
            let departure = Departure {
                name: pod.name.clone(),
                node: before.name.clone(),
                manner: PodRemoval::Evicted,
                causes: [Cause::Drained].into(),
            };
            return (!pod.controller.is_daemon()).then_some((pod, departure));
        }
        let manner = match (was, fate) {
            (PodFate::Now, _) => return None,
            _ if dropped.contains_key(&place) => PodRemoval::Deleted(0),
            (_, PodFate::Now) if pod.controller.is_daemon() || diff.drain == Drain::None => {
                PodRemoval::Deleted(0)
            }
            (_, PodFate::Now) => PodRemoval::Evicted,
            (PodFate::Stays, PodFate::After(seconds)) => PodRemoval::Deleted(seconds),
            // Kubernetes does not reset a clock that is running.
            _ => return None,
        };
        let mut causes: BTreeSet<_> = dropped.remove(&place).unwrap_or_default();
        let decides =
            |taint| fate != PodFate::Stays && PodFate::of(tolerations, std::slice::from_ref(taint)) == fate;
        causes.extend(
            written.taints.iter().filter(|taint| !before.has(taint) && decides(*taint)).map(Cause::taint),
        );
        let causes = shared.entry(causes).or_insert_with_key(|all| all.iter().cloned().collect()).clone();
        let name = pod.name.clone();
        let node = before.name.clone();
        Some((pod, Departure { name, node, manner, causes }))
    });
    each.collect()
}

pub(super) fn by_workload(pod_index: &PodIndex, going: Going<'_>) -> Vec<Eviction> {
    let mut departures = BTreeMap::<_, Vec<_>>::new();
    for (pod, departure) in going {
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
