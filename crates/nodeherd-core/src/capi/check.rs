//! The rules for groups whose driver is `capi`.

use super::render::DesiredDeployment;
use crate::model::cluster::{ClusterState, Group};
use crate::model::machine_spec::Healing;
use crate::model::problem::{Kind, Problem};
use crate::model::spec::GroupSpec;

/// The longest value of a kubelet argument in Cluster API's schema.
const ARGUMENT_LIMIT: usize = 1024;

/// The problems of a group that makes machines, with this driver or another.
pub(crate) fn group(state: &ClusterState, group: &Group, spec: &GroupSpec) -> Vec<Problem> {
    let mut problems = Vec::new();
    let mut add = |kind, field, message: &str| problems.push(Problem::new(kind, message).at(&[field]));
    let Some(wanted) = DesiredDeployment::new(state, group) else { return problems };
    let size = wanted.node_labels().len();
    if size > ARGUMENT_LIMIT {
        let message = format!(
            "with nodeherd's own two they come to {size} bytes, and Cluster API takes {ARGUMENT_LIMIT}; \
             move some to `controller_labels`"
        );
        add(Kind::Invalid, "node_labels", &message);
    }
    if spec.bootstrap.is_some() {
        let message = "Cluster API joins its machines; remove it, and see the driver's `kubelet_args` and `pre_kubeadm_commands`";
        add(Kind::Invalid, "bootstrap", message);
    }
    let ignored = [
        ("flavor_id", spec.flavor_id.is_some()),
        ("image_id", spec.image_id.is_some()),
        ("docker_volume_size", spec.docker_volume_size.is_some()),
        ("machine_labels", !spec.machine_labels.is_empty()),
        ("capacity", !spec.capacity.is_empty()),
    ];
    for (field, _) in ignored.into_iter().filter(|(_, is_set)| *is_set) {
        add(Kind::Warning, field, "the capi driver ignores it; set it in the infrastructure template");
    }
    if !spec.rollout.windows.is_empty() {
        add(
            Kind::Invalid,
            "rollout",
            "Cluster API rolls its machines at any hour, so `windows` could not be kept; remove them",
        );
    }
    if spec.rollout.max_age.is_some() {
        add(
            Kind::Invalid,
            "rollout",
            "Cluster API replaces no machine for its age; remove `max_age`, and set spec.rollout.after on its MachineDeployment",
        );
    }
    if !spec.healing.conditions.is_empty() {
        add(
            Kind::Invalid,
            "healing",
            "Cluster API heals its machines; remove `conditions`, and put them in a MachineHealthCheck",
        );
    } else if spec.healing != (Healing { join_timeout: spec.healing.join_timeout, ..Healing::default() }) {
        let message =
            "the capi driver reads only `join_timeout`, and replaces no machine; use a MachineHealthCheck";
        add(Kind::Warning, "healing", message);
    }
    problems
}
