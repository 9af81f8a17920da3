//! What a drain does about each pod. Each opt-out has the meaning that its owner gives it.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::request::Request;
use crate::model::disruption::DisruptionReason;
use crate::model::keys::DO_NOT_DISRUPT;
use crate::model::node::{Node, NodeTaint, Readiness};
use crate::model::pod::{CAPI_DRAIN, Pod, SAFE_TO_EVICT};
use crate::model::taint::Effect;
use crate::model::toleration::PodFate;

/// How long after its grace period a pod is given up on. Its kubelet has killed it by then.
const STUCK_AFTER: SignedDuration = SignedDuration::from_mins(1);

/// What a drain does about one pod.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Treatment {
    /// Nothing.
    Leave,
    Evict,
    /// It waits for the pod to end, which is under way.
    Await,
    /// It waits, for this reason.
    Blocked(String),
}

/// Whether the scheduler can put the pod straight back on a cordoned Node.
pub(super) fn tolerates_cordon(pod: &Pod) -> bool {
    let key = "node.kubernetes.io/unschedulable".into();
    let cordon = NodeTaint {
        key,
        value: String::new(),
        effect: Effect::NoSchedule.to_string(),
        rest: BTreeMap::new(),
    };
    pod.tolerations.iter().any(|toleration| toleration.tolerates(&cordon))
}

/// Whether a request would end the pod. A taint is for the pods that it would delete at once, but for those that
/// would only come back.
fn is_affected(pod: &Pod, request: Request<'_>) -> bool {
    let is_struck = |taints| !pod.is_fixture && PodFate::of(&pod.tolerations, taints) == PodFate::Now;
    !pod.has_ended() && pod.operation.is_none() && request.taints().is_none_or(is_struck)
}

/// Karpenter's annotation holds `true`, or for how long after its start a pod is protected.
fn karpenter_blocker(pod: &Pod, now: Timestamp) -> Option<String> {
    let value = pod.do_not_disrupt.as_deref()?;
    let remedy = if value == "true" {
        "it goes on once the pod ends or loses that annotation".to_owned()
    } else {
        let length = value.parse::<SignedDuration>().ok().filter(SignedDuration::is_positive)?;
        let until =
            pod.started_at.unwrap_or(pod.created_at).checked_add(length).ok().filter(|until| now < *until)?;
        format!("it goes on at {until:.0}, or once the pod ends")
    };
    Some(format!("pod {pod} has {DO_NOT_DISRUPT}={value}; {remedy}"))
}

/// Why a pod keeps its Node from starting for a voluntary reason.
pub(super) fn start_blocker(pod: &Pod, request: Request<'_>, now: Timestamp) -> Option<String> {
    if !is_affected(pod, request) || pod.is_terminating() {
        return None;
    }
    let keeps_node = |value: &&str| {
        request.reason() == DisruptionReason::ScaleDown && matches!(*value, "false" | "on-completion")
    };
    match pod.safe_to_evict.as_deref().filter(keeps_node) {
        Some(value) => Some(format!(
            "pod {pod} has {SAFE_TO_EVICT}={value}; it goes on once the pod ends or loses that annotation"
        )),
        None => karpenter_blocker(pod, now),
    }
}

pub(super) fn treatment(pod: &Pod, node: &Node, request: Request<'_>, now: Timestamp) -> Treatment {
    let reason = request.reason();
    // Nothing can be done for the pods of a kubelet that does not answer, and deleting its Node frees them.
    let is_past_help = node.readiness == Readiness::Unknown && reason.is_removal();
    if !is_affected(pod, request) || is_past_help {
        return Treatment::Leave;
    }
    if let Some(deadline) = pod.deadline {
        // A taint deletes nothing that has not been deleted already, so it need not wait for the kubelet.
        let patience = if reason == DisruptionReason::Taint { SignedDuration::ZERO } else { STUCK_AFTER };
        let can_end = node.readiness == Readiness::Ready && now.duration_since(deadline) < patience;
        return if can_end && !pod.is_fixture { Treatment::Await } else { Treatment::Leave };
    }
    // As in Karpenter, a Node that has failed is repaired whatever its pods say.
    if let Some(blocker) = karpenter_blocker(pod, now).filter(|_| reason != DisruptionReason::Healing) {
        return Treatment::Blocked(blocker);
    }
    match pod.capi_drain.as_deref() {
        _ if pod.is_fixture => Treatment::Leave,
        Some("skip") => Treatment::Leave,
        Some("wait-completed") => Treatment::Blocked(format!(
            "pod {pod} has {CAPI_DRAIN}=wait-completed; it goes on once the pod ends or loses that label"
        )),
        _ => Treatment::Evict,
    }
}
