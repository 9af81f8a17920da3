//! One look at the pods of a Node that is about to get a NoExecute taint.

use std::collections::BTreeSet;

use jiff::Timestamp;

use crate::machine::drain::Pod;
use crate::model::node::{Node, NodeTaint, Readiness};
use crate::model::toleration::PodFate;

/// A Node whose pods are to be listed, and perhaps evicted.
#[derive(Debug, Clone)]
pub struct PodCheck {
    /// The Node as the plan saw it.
    pub node: Node,
    /// Whether it is being drained, so that its pods are to be evicted and not merely counted.
    pub evicts: bool,
    /// The taints that it is to have.
    pub(super) taints: Vec<NodeTaint>,
    /// The UIDs of the pods that were there when the drain taint began, once they are known.
    pub(super) pods_to_evict: Option<BTreeSet<String>>,
}

/// How a pod check ended.
#[derive(Debug, Clone)]
pub enum PodCheckResult {
    /// These of [`PodCheck::in_the_way`] were there.
    Pods {
        /// The pods.
        pods: Vec<Pod>,
        /// The first whose eviction was refused, and why.
        refusal: Option<String>,
    },
    /// Pods may not be listed, so the taint waits.
    PodsForbidden,
    /// The API server failed, for this reason.
    Failed(super::WriteFailure, String),
}

impl PodCheck {
    /// The pods that have to go first: those that the taint would delete at once.
    ///
    /// A pod that tolerates the drain taint can come back for ever, so later arrivals are not waited for. Nor
    /// is a pod that is being deleted, if its kubelet cannot finish that or its grace period is over.
    pub fn in_the_way(&self, mut pods: Vec<Pod>, now: Timestamp) -> Vec<Pod> {
        pods.retain(|pod| {
            let is_awaited = self.evicts
                && self.node.readiness == Readiness::Ready
                && pod.deadline.is_some_and(|deadline| now < deadline);
            !pod.is_fixture
                && !pod.has_ended
                && (!pod.is_terminating || is_awaited)
                && self.pods_to_evict.as_ref().is_none_or(|pods_to_evict| pods_to_evict.contains(&pod.uid))
                && PodFate::of(&pod.tolerations, &self.taints) == PodFate::Now
        });
        pods
    }
}
