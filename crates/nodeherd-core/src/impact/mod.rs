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
mod fit;
mod node_diffs;
mod objects;
mod pod_index;
mod projection;
mod resource;
mod stranding;
mod template;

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

pub use self::node_diffs::NodeDiffs;
pub use self::objects::{BudgetObject, PodObject, PodSpec, WorkloadObject};
pub use self::projection::ProjectedState;
pub use self::resource::{Gap, Resource};
pub use self::stranding::{Stranded, StrandingReason};

/// What no verdict here covers.
pub const LIMITS: &str = "Capacity, volumes and inter-pod rules are not judged.";

/// What a change does to the pods of one cluster.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Impact {
    /// The running pods that go, by workload.
    pub evictions: Vec<Eviction>,
    /// The disruption budgets that cover any of them.
    pub budgets: Vec<BudgetUse>,
    /// The workloads that fit some Node before, and none after.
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
    /// Judges the pods and workloads of a pod index that was taken for this set of diffs.
    pub fn judge(&self, pod_index: &PodIndex) -> Impact {
        let matcher = classes::Matcher::new(self, pod_index);
        let stranded = matcher.stranded();
        let (daemon_sets, dropped) = matcher.daemon_sets();
        let going = eviction::going(self, pod_index, dropped);
        Impact {
            budgets: budget::uses(self, pod_index, &going, &stranded),
            evictions: eviction::by_workload(pod_index, going),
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

    /// Only the workloads that are stranded. The pod index may have been taken for any set of diffs.
    pub fn stranded(&self, pod_index: &PodIndex) -> Vec<Stranded> {
        classes::Matcher::new(self, pod_index).stranded()
    }
}
