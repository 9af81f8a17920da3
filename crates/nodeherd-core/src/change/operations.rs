//! The hazards of operations, which are root on their Nodes.

use super::hazard::{Found, Hazard};
use super::keys::Planned;
use crate::model::name::Owner;
use crate::model::node::Node;
use crate::model::operation::{OperationSpec, Step};
use crate::operation::{Order, order_given};
use crate::plan::ActiveOperation;

/// What an operation does to a Node, as the middle of a sentence.
fn deeds(spec: &OperationSpec) -> String {
    let image = spec.image.as_deref().unwrap_or_default();
    let deeds = [(spec.drain, "drains"), (spec.reboot, "reboots")].into_iter().filter(|(is_set, _)| *is_set);
    let deeds: Vec<_> = deeds.map(|(_, deed)| deed).collect();
    match deeds.join(" and ") {
        others if others.is_empty() => format!("runs {image} as root"),
        others => format!("runs {image} as root, and {others}"),
    }
}

pub(super) fn operation_hazards(planned: Planned<'_>) -> Found {
    let Planned { proposal, nodes, desired, summary, .. } = planned;
    let mut found = Found::new();
    for operation in desired.operations().filter(|operation| operation.orders.stop.is_none()) {
        let owner = operation.owner();
        let hazard = Hazard::Runs(operation.name().clone(), deeds(operation.spec()));
        let pending = summary.sources.get(&owner).map(|source| source.nodes.clone()).unwrap_or_default();
        let order = proposal
            .before
            .as_ref()
            .and_then(|before| order_given(before, &proposal.after, operation.name()));
        if proposal.changes(&owner) || (proposal.outcomes.contains_key(&owner) && order == Some(Order::Retry))
        {
            found.entry((owner, hazard)).or_default().nodes = pending;
            continue;
        }
        let changes_members = proposal
            .outcomes
            .keys()
            .any(|other| !matches!(other, Owner::Operation(_)) && proposal.changes(other));
        let pending: std::collections::BTreeSet<_> = pending.iter().filter(|_| changes_members).collect();
        for node in nodes.iter().filter(|node| pending.contains(&node.name)) {
            if let Some(bringer) = bringer(planned, node, operation) {
                found.entry((bringer, hazard.clone())).or_default().nodes.push(node.name.clone());
            }
        }
    }
    for node in nodes.iter().filter(|node| node.is_in_operation()) {
        let running = node
            .runs
            .iter()
            .filter(|(_, run)| run.step == Step::Run && run.failure.is_none() && run.namespace.is_some());
        for (name, run) in running {
            let owner = Owner::Operation(name.clone());
            let goes_on = desired.operation(name).is_some_and(|operation| {
                operation.revision == run.revision
                    && !operation.is_cancelled()
                    && summary.sources.get(&owner).is_some_and(|source| source.nodes.contains(&node.name))
            });
            if !goes_on && proposal.outcomes.contains_key(&owner) {
                found.entry((owner, Hazard::Interrupts)).or_default().nodes.push(node.name.clone());
            }
        }
    }
    found
}

/// The group or rule whose change puts a Node under an operation that would not have reached it.
fn bringer(planned: Planned<'_>, node: &Node, operation: &ActiveOperation) -> Option<Owner> {
    let Planned { proposal, desired, running, now, .. } = planned;
    let running = running?;
    let due = running.plan(node, &[], now);
    if running.pending_operations(node, &due, now).contains(&operation.owner()) {
        return None;
    }
    let plan = desired.plan(node, &[], now);
    plan.owners().chain(due.owners()).find(|owner| proposal.changes(owner))
}
