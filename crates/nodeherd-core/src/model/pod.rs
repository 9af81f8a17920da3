//! The part of a pod that a drain reads.

use std::fmt;

use jiff::Timestamp;

use crate::model::toleration::Toleration;

/// Annotation of pods: the cluster autoscaler's opt-out.
pub const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
/// Label of pods: Cluster API's opt-out.
pub const CAPI_DRAIN: &str = "cluster.x-k8s.io/drain";
/// Label of the pods that run an operation's steps: the operation's name.
pub const OPERATION: &str = "nodeherd.io/operation";

/// A pod on a Node.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Pod {
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// Tells it from a later pod of the same name.
    pub uid: String,
    /// The UID of its controller.
    pub controller: Option<String>,
    /// When it was made, by the API server's clock.
    pub created_at: Timestamp,
    /// When its kubelet took it up.
    pub started_at: Option<Timestamp>,
    /// Whether it belongs to its Node: that of a DaemonSet, or the mirror of a static pod.
    pub is_fixture: bool,
    /// How far it has run.
    pub phase: PodPhase,
    /// When its grace period ends, if it is being deleted.
    pub deadline: Option<Timestamp>,
    /// Its tolerations.
    pub tolerations: Vec<Toleration>,
    /// How many persistent volumes it mounts.
    pub volumes: usize,
    /// The value of its [`crate::model::keys::DO_NOT_DISRUPT`] annotation.
    pub do_not_disrupt: Option<String>,
    /// The value of its [`SAFE_TO_EVICT`] annotation.
    pub safe_to_evict: Option<String>,
    /// The value of its [`CAPI_DRAIN`] label.
    pub capi_drain: Option<String>,
    /// The value of its [`OPERATION`] label.
    pub operation: Option<String>,
}

/// How far a pod has run.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum PodPhase {
    /// It has yet to start, perhaps for a reason that its kubelet gives.
    Pending(Option<String>),
    /// It runs.
    #[default]
    Running,
    /// It has succeeded or failed.
    Ended {
        /// The exit code of its first container. There is none if it was stopped from outside.
        code: Option<i32>,
        /// The end of what that printed, or else why it was stopped.
        output: String,
    },
}

impl Pod {
    /// Whether it has succeeded or failed.
    pub fn has_ended(&self) -> bool {
        matches!(self.phase, PodPhase::Ended { .. })
    }

    /// Whether it is being deleted.
    pub fn is_terminating(&self) -> bool {
        self.deadline.is_some()
    }
}

impl fmt::Display for Pod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}
