//! What a Node looks like while it waits, while it is out, and once it is back.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::request::Request;
use crate::model::disruption::{Disruption, DisruptionReason, DrainRequest, NodeOptOut};
use crate::model::keys::{DRAINING, EXCLUDE_FROM_LOAD_BALANCERS, EXCLUDED_BY_DRAIN};
use crate::model::name::{Name, Owner};
use crate::model::node::{Node, NodeTaint};
use crate::model::taint::Effect;

/// Why a Node is out, if it is. An earlier release left only a taint, or only its cordon.
pub(super) fn disruption_of(node: &Node, group: &Name, now: Timestamp) -> Option<Disruption> {
    if let Some(disruption) = &node.disruption {
        return Some(Disruption::clone(disruption));
    }
    let (reason, owner, since) = match node.drain_taint(Effect::NoSchedule) {
        Some(taint) => (
            DisruptionReason::Taint,
            None,
            taint.rest.get("timeAdded").and_then(|time| time.as_str()?.parse().ok()),
        ),
        None if node.cordoned => (DisruptionReason::Delete, Some(Owner::Group(group.clone())), None),
        None => return None,
    };
    let since = since.unwrap_or(now);
    Some(Disruption {
        reason,
        owner,
        goal: String::new(),
        since,
        newest_pod: None,
        is_drained: false,
        added: BTreeSet::new(),
    })
}

/// The record of a request that starts at `since`.
pub(super) fn starting(request: Request<'_>, since: Timestamp) -> Disruption {
    Disruption {
        reason: request.reason(),
        owner: request.owner(),
        goal: request.goal(),
        since,
        newest_pod: None,
        is_drained: false,
        added: BTreeSet::new(),
    }
}

/// The Node while it is out. A cordon or a label that someone else has set stays theirs.
pub(super) fn out(node: &Node, mut disruption: Disruption, is_cordoned: bool) -> Node {
    let mut after = back(node);
    if is_cordoned {
        // Pods that tolerate the cordon must not find this Node better than those that wait.
        after = with_waiting_mark(&after, Some(""));
        after.cordoned = !after.unschedulable;
        after.unschedulable = true;
        if after.labels.get(EXCLUDE_FROM_LOAD_BALANCERS).is_none() {
            after.labels.set(EXCLUDE_FROM_LOAD_BALANCERS, Some(EXCLUDED_BY_DRAIN));
        }
    }
    // To an autoscaler, an empty Node is one to delete.
    let is_operation = disruption.reason == DisruptionReason::Operation;
    let lacking =
        NodeOptOut::ALL.into_iter().filter(|opt_out| is_operation && !after.opt_outs.contains_key(opt_out));
    disruption.added = lacking.collect();
    after.opt_outs.extend(disruption.added.iter().map(|opt_out| (*opt_out, true)));
    after.disruption = Some(Box::new(disruption));
    after
}

/// The Node with all that a drain has put on it taken off, and nothing else.
pub(super) fn back(node: &Node) -> Node {
    let mut after = node.clone();
    after.taints.retain(|taint| taint.key != DRAINING);
    after.unschedulable &= !node.cordoned;
    after.cordoned = false;
    if after.labels.get(EXCLUDE_FROM_LOAD_BALANCERS) == Some(EXCLUDED_BY_DRAIN) {
        after.labels.set(EXCLUDE_FROM_LOAD_BALANCERS, None);
    }
    for opt_out in after.disruption.take().iter().flat_map(|disruption| &disruption.added) {
        after.opt_outs.remove(opt_out);
    }
    after
}

/// The Node with or without the taint that steers pods elsewhere. While the Node waits, its value says for whose sake.
pub(super) fn with_waiting_mark(node: &Node, value: Option<&str>) -> Node {
    let mut after = node.clone();
    let effect = Effect::PreferNoSchedule.to_string();
    after.taints.retain(|taint| taint.key != DRAINING || taint.effect != effect);
    after.taints.extend(value.map(|value| NodeTaint {
        key: DRAINING.into(),
        value: value.into(),
        effect,
        rest: BTreeMap::new(),
    }));
    after
}

/// The Node once someone has asked for it to be drained.
pub fn with_drain_request(node: &Node, request: DrainRequest) -> Node {
    Node { drain_request: Some(Box::new(request)), ..node.clone() }
}

/// The Node once they have taken that back. It stays out if something else has taken it over meanwhile.
pub fn without_drain_request(node: &Node) -> Node {
    let is_theirs =
        node.disruption.as_ref().is_some_and(|disruption| disruption.reason == DisruptionReason::Manual);
    Node { drain_request: None, ..if is_theirs { back(node) } else { node.clone() } }
}
