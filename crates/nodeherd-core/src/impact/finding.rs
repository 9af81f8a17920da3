//! What a plan says of a workload that may be left without a place.

use std::fmt;

use super::cause::Cause;
use super::pod_index::WorkloadId;
use crate::model::name::Owner;

/// One of kube-scheduler's filters, by the name of its plugin.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Filter {
    /// Selectors and node affinity.
    NodeAffinity,
    /// Taints.
    TaintToleration,
    /// Cordons.
    NodeUnschedulable,
    /// The node affinity of a bound volume.
    VolumeBinding,
    /// The zone labels of a bound volume.
    VolumeZone,
    /// Host ports.
    NodePorts,
    /// Requests, and the number of pods.
    NodeResourcesFit,
    /// Attach limits.
    NodeVolumeLimits,
    /// Required pod affinity and anti-affinity.
    InterPodAffinity,
    /// Spread with `DoNotSchedule`.
    PodTopologySpread,
}

impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// What becomes of a workload's pods. A later one is graver.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outlook {
    /// It cannot be told.
    Unjudged,
    /// That depends on the scheduler's order and scores.
    MayNotFit,
    /// They fit only by preempting others.
    Preempts,
    /// Some find no place, whatever the scheduler does.
    NoRoom,
    /// No Node has the labels and taints that it needs.
    NoNode,
}

/// One reason for which a workload loses Nodes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StrandingReason {
    /// What happens to them.
    pub cause: Cause,
    /// The group or rule for whose sake it does.
    pub owner: Owner,
    /// How many they are. None are counted for a group that has yet to make its Nodes.
    pub nodes: usize,
}

/// The verdict on some pods that need a place.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Finding {
    /// What becomes of them.
    pub outlook: Outlook,
    /// The filter that stands in their way.
    pub filter: Option<Filter>,
    /// What they need and what there is, or why that cannot be told.
    pub detail: String,
    /// How many pods that is about.
    pub pods: usize,
}

/// A workload that has a place before a change, and is not sure of one afterwards.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Stranded {
    /// The workload.
    pub workload: WorkloadId,
    /// How many pods it has.
    pub pods: usize,
    /// The verdict.
    pub finding: Finding,
    /// Whether those pods run on for now, and need a place only once they are made again.
    pub runs_on: bool,
    /// What the change does that causes it.
    pub reasons: Vec<StrandingReason>,
    /// How many Nodes it would still fit, were they not cordoned or unwell.
    pub unavailable: usize,
}

impl Stranded {
    /// Whether some of its pods are sure to find no place.
    pub fn is_certain(&self) -> bool {
        self.finding.outlook >= Outlook::NoRoom
    }
}
