//! Where a pod can run.

use nodeherd_core::impact::{GroupFit, PodExplanation};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::impact::WorkloadBody;

/// Why a pod can or cannot run in each group.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct PodExplanationBody {
    /// Its workload.
    pub workload: WorkloadBody,
    /// Its Node. The pod itself is taken off that before it is judged.
    pub node: Option<String>,
    /// What about it cannot be judged. Unless this is null, a Node that is listed may still refuse it.
    pub unjudged: Option<String>,
    /// Each group that has Nodes or makes them.
    pub nodegroups: Vec<GroupFitBody>,
}

/// What one group offers a pod.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct GroupFitBody {
    /// The group.
    pub name: String,
    /// How many Nodes it has.
    pub node_count: usize,
    /// Those that would take the pod now.
    pub fitting: Vec<String>,
    /// If none would: the plugin of kube-scheduler that stops it on the Node that comes nearest.
    pub filter: Option<String>,
    /// What it needs there, and what there is.
    pub reason: Option<String>,
    /// All that has to change for the group to take it.
    pub remedies: Vec<String>,
}

impl From<PodExplanation> for PodExplanationBody {
    fn from(PodExplanation { workload, node, doubt, groups }: PodExplanation) -> Self {
        let body = |GroupFit { group, nodes, fitting, filter, reason, remedies }| GroupFitBody {
            name: group.to_string(),
            node_count: nodes,
            fitting,
            filter: filter.map(|filter| filter.to_string()),
            reason,
            remedies,
        };
        Self {
            workload: workload.into(),
            node,
            unjudged: doubt,
            nodegroups: groups.into_iter().map(body).collect(),
        }
    }
}
