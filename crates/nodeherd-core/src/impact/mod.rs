//! What a plan does to the pods of a cluster.
//!
//! ```text
//! Nodes --plan--> NodeDiffs: each Node before and after --+
//!                                                     +--judge--> Impact
//! pods, workloads, budgets --page by page--> PodIndex --+
//! ```
//!
//! Nothing here takes Nodes times pods: pods share their constraints, and each distinct constraint is
//! tried on each distinct kind of Node.

mod budget;
mod cause;
mod classes;
mod daemon;
mod eviction;
mod finding;
mod fit;
mod node_diffs;
mod objects;
mod placement;
mod pod_index;
mod pod_spec;
mod projection;
mod resource;
mod storage;
mod stranding;
mod template;
mod workload_objects;

use std::collections::BTreeMap;

use crate::machine::Forecast;
use crate::model::cluster::ClusterState;
use crate::model::name::Owner;
use crate::plan::{Note, Summary};

pub use self::budget::{BudgetPace, BudgetUse};
pub use self::cause::Cause;
pub use self::daemon::{DaemonLoss, DaemonShift};
pub use self::eviction::{Departure, Eviction, PodRemoval};
pub use self::pod_index::{PodIndex, WorkloadId};

pub use self::finding::{Filter, Finding, Outlook, Stranded, StrandingReason};
pub use self::node_diffs::NodeDiffs;
pub use self::objects::{BudgetObject, NamespaceObject};
pub use self::placement::{GroupFit, PodExplanation};
pub use self::pod_spec::PodSpec;
pub use self::projection::ProjectedState;
pub use self::resource::{Gap, Resource};
pub use self::storage::{ClaimObject, CsiNodeObject, Storage, VolumeObject};
pub use self::workload_objects::{PodObject, WorkloadObject};

/// What no verdict here covers.
pub const LIMITS: &str = "This is by kube-scheduler's default filters, for the pods that exist now.";

/// What a change does to the pods of one cluster.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Impact {
    /// The running pods that go, by workload.
    pub evictions: Vec<Eviction>,
    /// The disruption budgets that cover any of them.
    pub budgets: Vec<BudgetUse>,
    /// The pods that stay on Nodes which they no longer select. A kubelet that restarts fails them.
    pub until_restart: Vec<Eviction>,
    /// The workloads that have a place before, and are not sure of one after.
    pub stranded: Vec<Stranded>,
    /// The DaemonSets that lose or gain Nodes.
    pub daemon_sets: Vec<DaemonShift>,
    /// What could not be listed. The rest is then not the whole truth.
    pub gaps: Vec<Gap>,
    /// How often a constraint was tried on a kind of Node, which is what judging costs.
    pub trials: usize,
}

/// Whether no pod could tell a change, so that pods need not be listed.
///
/// `losses` are the machines that it deletes or replaces. Where a group makes machines, the Nodes that it has
/// yet to make can change although no Node is written.
pub fn is_invisible_to_pods<'a>(
    summary: &Summary,
    losses: &[Forecast],
    before_and_after: impl IntoIterator<Item = &'a ClusterState>,
) -> bool {
    let has_deferred_writes =
        summary.notes.keys().any(|note| matches!(note, Note::Paused | Note::Leaving(..)));
    let makes_machines = |state: &ClusterState| {
        state.groups_in_force().any(|(group, spec)| state.driver_of(&group.name, spec).makes_machines())
    };
    summary.written.is_empty()
        && !has_deferred_writes
        && losses.is_empty()
        && !before_and_after.into_iter().any(makes_machines)
}

impl NodeDiffs {
    /// Judges the pods and workloads of a cluster.
    pub fn judge(&self, pod_index: &PodIndex) -> Impact {
        let matcher = classes::Matcher::new(self, pod_index);
        let stranded = all_stranded(&matcher);
        let (daemon_sets, dropped) = matcher.daemon_sets();
        let (going, deselected) = eviction::going(self, pod_index, dropped);
        Impact {
            budgets: budget::uses(pod_index, &going, &stranded),
            evictions: eviction::by_workload(pod_index, going),
            until_restart: eviction::by_workload(pod_index, deselected),
            stranded,
            daemon_sets,
            gaps: pod_index.gaps(),
            trials: matcher.trials.get(),
        }
    }

    /// The pods that DaemonSets lose since a label changes, by the group or rule that changes it.
    pub fn daemon_losses(&self, pod_index: &PodIndex) -> BTreeMap<Owner, DaemonLoss> {
        classes::Matcher::new(self, pod_index).daemon_losses()
    }

    /// Only the workloads that are stranded.
    pub fn stranded(&self, pod_index: &PodIndex) -> Vec<Stranded> {
        all_stranded(&classes::Matcher::new(self, pod_index))
    }

    /// Why a pod can or cannot run in each group. None if there is no such pod, or it has ended.
    pub fn explain_pod(&self, pod_index: &PodIndex, namespace: &str, name: &str) -> Option<PodExplanation> {
        placement::explain(&classes::Matcher::new(self, pod_index), namespace, name)
    }
}

fn all_stranded(matcher: &classes::Matcher<'_>) -> Vec<Stranded> {
    let mut stranded = matcher.stranded();
    let unplaced =
        placement::unplaced(matcher, &stranded.iter().map(|stranded| &stranded.workload).collect());
    stranded.extend(unplaced);
    stranded
}
