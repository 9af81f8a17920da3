//! Learning what the Nodes of an autoscaled group are like, so that it is known while the group has none.

use super::group::{GroupMachines, MachineState};
use crate::model::machine::NodeShape;
use crate::model::quantity::CPU;

/// The labels that are the same on every Node of one flavor, and that no group declares.
const FACTS: [&str; 3] =
    ["kubernetes.io/arch", "node.kubernetes.io/instance-type", "topology.kubernetes.io/region"];

/// What the oldest serving Node of this flavor is like. It has had the most time to report its devices.
pub(super) fn seen_shape(
    group: &GroupMachines<'_>,
    flavor: Option<&String>,
    revision: &str,
) -> Option<NodeShape> {
    let is_model = |member: &&MachineState<'_>| {
        member.is_schedulable() && has_same_flavor(&member.machine.revision, revision)
    };
    let nodes = group.members.iter().filter(is_model).filter_map(|member| member.node);
    let node = nodes
        .filter(|node| node.allocatable.get(CPU) > 0)
        .min_by_key(|node| (node.created_at, &node.name))?;
    let quantity = |(name, amount): (&str, u64)| {
        (name.into(), format!("{amount}{}", if name == CPU { "m" } else { "" }))
    };
    Some(NodeShape {
        flavor: flavor.cloned(),
        capacity: node.allocatable.iter().map(quantity).collect(),
        labels: FACTS
            .into_iter()
            .filter_map(|key| Some((key.into(), node.labels.get(key)?.into())))
            .collect(),
    })
}

/// A revision's parts are its version, then the hashes of the image and of the flavor.
fn has_same_flavor(one: &str, other: &str) -> bool {
    one.split('.').nth(2) == other.split('.').nth(2)
}
