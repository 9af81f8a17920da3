//! The resources that are listed, and what stays unknown without each.

/// A kind of object that impact is judged from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resource {
    /// Pods.
    Pods,
    /// PodDisruptionBudgets.
    Budgets,
    /// Deployments.
    Deployments,
    /// StatefulSets.
    StatefulSets,
    /// DaemonSets.
    DaemonSets,
    /// ReplicaSets.
    ReplicaSets,
    /// ReplicationControllers.
    ReplicationControllers,
    /// Jobs.
    Jobs,
    /// CronJobs.
    CronJobs,
    /// PersistentVolumeClaims.
    Claims,
    /// PersistentVolumes.
    Volumes,
    /// CSINodes.
    CsiNodes,
    /// Namespaces.
    Namespaces,
}

impl Resource {
    /// Those that have a pod template.
    pub const WORKLOADS: [Self; 7] = [
        Self::Deployments,
        Self::StatefulSets,
        Self::DaemonSets,
        Self::ReplicaSets,
        Self::ReplicationControllers,
        Self::Jobs,
        Self::CronJobs,
    ];

    /// Those that say where a pod's volumes let it run.
    pub const STORAGE: [Self; 3] = [Self::Claims, Self::Volumes, Self::CsiNodes];

    /// Its API group, its name in URLs and in rights, and its kind.
    pub fn names(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Pods => ("", "pods", "Pod"),
            Self::Budgets => ("policy", "poddisruptionbudgets", "PodDisruptionBudget"),
            Self::Deployments => ("apps", "deployments", "Deployment"),
            Self::StatefulSets => ("apps", "statefulsets", "StatefulSet"),
            Self::DaemonSets => ("apps", "daemonsets", "DaemonSet"),
            Self::ReplicaSets => ("apps", "replicasets", "ReplicaSet"),
            Self::ReplicationControllers => ("", "replicationcontrollers", "ReplicationController"),
            Self::Jobs => ("batch", "jobs", "Job"),
            Self::CronJobs => ("batch", "cronjobs", "CronJob"),
            Self::Claims => ("", "persistentvolumeclaims", "PersistentVolumeClaim"),
            Self::Volumes => ("", "persistentvolumes", "PersistentVolume"),
            Self::CsiNodes => ("storage.k8s.io", "csinodes", "CSINode"),
            Self::Namespaces => ("", "namespaces", "Namespace"),
        }
    }

    pub(super) fn kind(self) -> &'static str {
        self.names().2
    }

    /// What cannot be judged without it.
    pub fn subject(self) -> String {
        match self {
            Self::Pods => "evictions, and the pods of no known workload".into(),
            Self::Budgets => "disruption budgets".into(),
            Self::Claims => "pods that have claims".into(),
            Self::Volumes => "where volumes can be reached".into(),
            Self::CsiNodes => "attach limits".into(),
            Self::Namespaces => "affinity across namespaces".into(),
            Self::DaemonSets | Self::CronJobs => format!("{}s", self.kind()),
            _ => format!("{}s that have no pods", self.kind()),
        }
    }
}

/// As `kubectl create clusterrole --resource` takes it.
impl std::fmt::Display for Resource {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.names() {
            ("", plural, _) => f.write_str(plural),
            (group, plural, _) => write!(f, "{plural}.{group}"),
        }
    }
}

/// A listing that failed.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Gap {
    /// What was asked for.
    pub resource: Resource,
    /// What went wrong. With none, the right to list it is lacking.
    pub error: Option<String>,
}
