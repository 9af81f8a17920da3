//! What a plan does to the pods of a cluster.

use nodeherd_core::impact::{
    self, BudgetUse, DaemonShift, Departure, Eviction, Gap, Impact, LIMITS, Stranded, WorkloadId,
};
use nodeherd_core::model::text::count;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::words::{BudgetPace, Outlook, PodRemoval};

/// What a plan does to the pods of one cluster.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct ImpactBody {
    /// The running pods that go, by workload.
    pub evictions: Vec<EvictionBody>,
    /// The disruption budgets that cover any of them.
    pub budgets: Vec<BudgetBody>,
    /// The pods that stay on Nodes which they no longer select. A kubelet that restarts fails them.
    pub until_restart: Vec<EvictionBody>,
    /// The workloads that have a place before, and are not sure of one after.
    pub stranded: Vec<StrandedBody>,
    /// The DaemonSets that lose or gain Nodes.
    pub daemon_sets: Vec<DaemonSetBody>,
    /// What could not be listed. Unless this is empty, the lists above may lack entries.
    pub unjudged: Vec<UnjudgedBody>,
    /// What it is judged by, as a sentence.
    pub limits: String,
}

/// The owner of some pods, or a pod that has none.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct WorkloadBody {
    /// `Deployment`, `CronJob`, `Pod` and so on. A kind that is not Kubernetes' own has its API group.
    pub kind: String,
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
}

/// The pods that one workload loses.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct EvictionBody {
    /// The workload.
    pub workload: WorkloadBody,
    /// How many pods it has.
    pub pod_count: usize,
    /// False for a pod that no controller would make again.
    pub has_controller: bool,
    /// The pods that go.
    pub pods: Vec<LeavingPod>,
}

/// One pod that goes.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct LeavingPod {
    /// Its name. It is in its workload's namespace.
    pub name: String,
    /// Its Node.
    pub node: String,
    /// How it goes.
    pub how: PodRemoval,
    /// If it is deleted: how long after its Node is written to.
    pub after_seconds: u64,
    /// Whether it has an `emptyDir`, whose data goes with it.
    pub has_empty_dir: bool,
    /// What happens to its Node, such as `taint a=b:NoExecute comes`.
    pub causes: Vec<String>,
}

/// What a plan asks of one PodDisruptionBudget.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct BudgetBody {
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// How many disruptions it allows now.
    pub allowed: usize,
    /// How many of its pods go.
    pub pod_count: usize,
    /// How many of those need its leave to be evicted.
    pub evicted: usize,
    /// How many of those are ready, and are deleted without it being asked.
    pub deleted: usize,
    /// Whether the two together are more than it allows.
    pub exceeded: bool,
    /// Whether deletions may take pods that it cannot spare.
    pub broken: bool,
    /// Whether it blocks a drain only until `rollout.forceDrain` ends that.
    pub overridden: bool,
    /// What it does to the evictions.
    pub pace: BudgetPace,
}

/// A workload that is not sure of a place.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct StrandedBody {
    /// The workload.
    pub workload: WorkloadBody,
    /// How many pods it has. Those that are not evicted run on, but cannot be replaced.
    pub pod_count: usize,
    /// What becomes of them.
    pub outlook: Outlook,
    /// How many of them that is about.
    pub unplaced_count: usize,
    /// Whether those run on for now, and need a place only once they are made again.
    pub runs_on: bool,
    /// The plugin of kube-scheduler that stands in their way, such as `NodeResourcesFit`.
    pub filter: Option<String>,
    /// What they need and what there is, or why that cannot be told.
    pub detail: String,
    /// What the change does that causes it.
    pub reasons: Vec<StrandingReason>,
    /// How many Nodes it would still fit, were they not cordoned or unwell.
    pub unavailable_node_count: usize,
}

/// One reason for which a workload loses Nodes.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct StrandingReason {
    /// What happens to them, such as `label a=b goes`.
    pub cause: String,
    /// For whose sake: `group/NAME` or `rule/NAME`.
    pub owner: String,
    /// How many they are. It is 0 for the Nodes that an autoscaler would have made.
    pub node_count: usize,
}

/// How the Nodes of one DaemonSet change.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct DaemonSetBody {
    /// The DaemonSet.
    pub workload: WorkloadBody,
    /// Nodes on which it runs no more.
    pub loses: Vec<String>,
    /// Nodes on which its pod stays under a new NoSchedule taint, and is not made again.
    pub lingers: Vec<String>,
    /// Nodes on which it starts to run.
    pub gains: Vec<String>,
    /// Why it loses them, or lingers.
    pub causes: Vec<String>,
}

/// A listing that failed.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct UnjudgedBody {
    /// What was asked for, such as `deployments.apps`.
    pub resource: String,
    /// What is unknown for want of it.
    pub subject: String,
    /// What went wrong. If null, the cluster's kubeconfig lacks the right to `list` it in all namespaces.
    pub error: Option<String>,
}

impl std::fmt::Display for WorkloadBody {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}

impl StrandedBody {
    /// Whether some of its pods are sure to find no place.
    pub fn is_certain(&self) -> bool {
        self.outlook >= Outlook::NoRoom
    }

    /// The verdict, the filter and the figure, as one line.
    pub fn finding(&self) -> String {
        let verdict = match self.outlook {
            Outlook::Unjudged => "not judged",
            Outlook::MayNotFit => "may not fit",
            Outlook::Preempts => "fit only by preempting",
            Outlook::NoRoom | Outlook::NoNode => "will not fit",
        };
        let when = if self.runs_on { ", once made again" } else { "" };
        let filter = self.filter.as_ref().map(|filter| format!(" ({filter})")).unwrap_or_default();
        format!(
            "{} of {} {verdict}{when}: {}{filter}",
            self.unplaced_count,
            count(self.pod_count, "pod"),
            self.detail
        )
    }
}

impl EvictionBody {
    /// What is lost for good with these pods.
    pub fn losses(&self) -> Vec<&'static str> {
        let has_data = self.pods.iter().any(|pod| pod.has_empty_dir);
        [
            (!self.has_controller).then_some("nothing makes it again"),
            has_data.then_some("emptyDir data is lost"),
        ]
        .into_iter()
        .flatten()
        .collect()
    }
}

fn all<T, B: From<T>>(items: Vec<T>) -> Vec<B> {
    items.into_iter().map(Into::into).collect()
}

impl From<Impact> for ImpactBody {
    fn from(impact: Impact) -> Self {
        Self {
            evictions: all(impact.evictions),
            budgets: all(impact.budgets),
            until_restart: all(impact.until_restart),
            stranded: all(impact.stranded),
            daemon_sets: all(impact.daemon_sets),
            unjudged: all(impact.gaps),
            limits: LIMITS.into(),
        }
    }
}

impl From<WorkloadId> for WorkloadBody {
    fn from(WorkloadId { namespace, kind, name }: WorkloadId) -> Self {
        Self { kind, namespace, name }
    }
}

impl From<Eviction> for EvictionBody {
    fn from(Eviction { workload, pods, departures }: Eviction) -> Self {
        Self {
            has_controller: !workload.is_bare(),
            workload: workload.into(),
            pod_count: pods,
            pods: all(departures),
        }
    }
}

impl From<Departure> for LeavingPod {
    fn from(Departure { name, node, manner, has_empty_dir, causes }: Departure) -> Self {
        let (how, after_seconds) = match manner {
            impact::PodRemoval::Evicted => (PodRemoval::Evicted, 0),
            impact::PodRemoval::Deleted(seconds) => (PodRemoval::Deleted, seconds),
        };
        Self {
            name,
            node,
            how,
            after_seconds,
            has_empty_dir,
            causes: causes.iter().map(ToString::to_string).collect(),
        }
    }
}

impl From<BudgetUse> for BudgetBody {
    fn from(budget: BudgetUse) -> Self {
        let exceeded = budget.is_exceeded();
        let broken = budget.is_broken();
        let BudgetUse { namespace, name, allowed, pods, evicted, deleted, pace, is_overridden } = budget;

        Self {
            namespace,
            name,
            allowed,
            pod_count: pods,
            evicted,
            deleted,
            exceeded,
            broken,
            overridden: is_overridden,
            pace: pace.into(),
        }
    }
}

impl From<Stranded> for StrandedBody {
    fn from(Stranded { workload, pods, finding, runs_on, reasons, unavailable }: Stranded) -> Self {
        Self {
            workload: workload.into(),
            pod_count: pods,
            outlook: finding.outlook.into(),
            unplaced_count: finding.pods,
            runs_on,
            filter: finding.filter.map(|filter| filter.to_string()),
            detail: finding.detail,
            reasons: all(reasons),
            unavailable_node_count: unavailable,
        }
    }
}

impl From<impact::StrandingReason> for StrandingReason {
    fn from(impact::StrandingReason { cause, owner, nodes }: impact::StrandingReason) -> Self {
        Self { cause: cause.to_string(), owner: owner.to_string(), node_count: nodes }
    }
}

impl From<DaemonShift> for DaemonSetBody {
    fn from(DaemonShift { workload, loses, lingers, gains, causes }: DaemonShift) -> Self {
        Self {
            workload: workload.into(),
            loses,
            lingers,
            gains,
            causes: causes.iter().map(ToString::to_string).collect(),
        }
    }
}

impl From<Gap> for UnjudgedBody {
    fn from(Gap { resource, error }: Gap) -> Self {
        Self { resource: resource.to_string(), subject: resource.subject(), error }
    }
}
