//! What users order for an operation, besides declaring it.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use crate::model::cluster::{ClusterState, NodeOperation};
use crate::model::name::Name;
use crate::model::operation::{Failure, Orders, Stop};

/// The most orders that are kept. Those of deleted operations go first.
const MOST_ORDERS: usize = 64;

/// Changes an operation's orders.
pub(crate) fn change_orders(
    state: &mut ClusterState,
    name: &Name,
    now: Timestamp,
    change: impl FnOnce(&mut Orders),
) {
    let cluster = &mut state.cluster;
    let orders = cluster.orders.entry(name.clone()).or_default();
    orders.touch(now);
    change(orders);
    keep_latest_orders(&mut cluster.orders, |name| cluster.operations.contains_key(name));
}

pub(crate) fn keep_latest_orders(all: &mut BTreeMap<Name, Orders>, is_declared: impl Fn(&Name) -> bool) {
    while all.len() > MOST_ORDERS
        && let Some(oldest) = all
            .iter()
            .min_by_key(|(name, orders)| (is_declared(name), orders.at))
            .map(|(name, _)| name.clone())
    {
        all.remove(&oldest);
    }
}

/// Has an operation's status count only once a loop has seen what is stored now.
pub(crate) fn await_status(state: &mut ClusterState, name: &Name) {
    let generation = state.advance();
    if let Some(operation) = state.cluster.operations.get_mut(name) {
        Arc::make_mut(operation).history.generation = generation;
    }
}

/// Lets an operation go on from the step that failed or was cancelled. With `all`, finished Nodes start again too.
pub fn retry(state: &mut ClusterState, operation: &NodeOperation, all: bool, now: Timestamp) {
    change_orders(state, &operation.name, now, |orders| {
        orders.stop = None;
        orders.retried_at = Some(orders.at);
        orders.rerun_at = all.then_some(orders.at).or(orders.rerun_at);
    });
    await_status(state, &operation.name);
}

/// Stops an operation, and has its pods deleted and its cordons lifted.
pub fn cancel(state: &mut ClusterState, operation: &NodeOperation, now: Timestamp) {
    let stop = Stop { revision: operation.spec.revision(), failure: None };
    change_orders(state, &operation.name, now, |orders| orders.stop = Some(stop));
    await_status(state, &operation.name);
}

/// Keeps an operation stopped after a failure, even if the Node that records it is deleted.
pub(crate) fn note_failure(state: &mut ClusterState, name: &Name, failure: &Failure, now: Timestamp) {
    let operation = state.cluster.operations.get(name).filter(|operation| state.stop_of(operation).is_none());
    if let Some(revision) = operation.map(|operation| operation.spec.revision()) {
        let mut failure = failure.clone();
        // It goes into the cluster's record, which has little room.
        failure.message.truncate(failure.message.floor_char_boundary(500));
        let stop = Stop { revision, failure: Some(failure) };
        change_orders(state, name, now, |orders| orders.stop = Some(stop));
    }
}

/// What a user has ordered for an operation.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Order {
    Retry,
    Cancel,
}

impl std::fmt::Display for Order {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Retry => "retried",
            Self::Cancel => "cancelled",
        })
    }
}

/// The order by which two states differ.
pub(crate) fn order_given(before: &ClusterState, after: &ClusterState, name: &Name) -> Option<Order> {
    let old = before.cluster.orders.get(name).cloned().unwrap_or_default();
    let new = after.cluster.orders.get(name).filter(|new| new.at != old.at)?;
    match new.stop {
        Some(Stop { failure: None, .. }) => Some(Order::Cancel),
        _ => (new.retried_at != old.retried_at).then_some(Order::Retry),
    }
}
