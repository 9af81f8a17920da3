//! The `spec` of a `NodeGroup`.

use nodeherd_core::model::problem::Kind;
use nodeherd_core::model::spec::GroupSpec;
use nodeherd_core::validate::{MAX_LABELS, MAX_NAMES};
use schemars::JsonSchema;
use serde::de::value::{self, StrDeserializer};
use serde::{Deserialize, Serialize};

use super::collections::List;
use super::driver::Driver;
use super::labels::{Labels, Settings, Taints};
use super::machines::{Bootstrap, Healing, MachineLabel, Rollout};
use super::mirror::{Mirror, mirror};
use super::selector::Selector;
use super::text::{Duration, NodeName, ObjectName, Positive, ShortText};
use crate::decode::Place;

/// A set of worker nodes with one definition. A Node is in exactly one.
#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename = "NodeGroup", rename_all = "camelCase", default, deny_unknown_fields)]
pub(crate) struct NodeGroupSpec {
    /// A registered or declared cluster. By default it is that of the command.
    pub cluster: Option<ObjectName>,
    /// Members by name. * and ? are wildcards.
    nodes: List<NodeName, MAX_NAMES>,
    /// Members by label.
    selector: Option<Selector>,
    /// Among groups that claim one Node, the highest wins.
    priority: i32,
    /// How long a Node stays once its own labels stop matching.
    leave_after: Duration,
    /// Labels that a kubelet may register with.
    node_labels: Labels,
    /// Labels that a kubelet may not set, such as node-role.kubernetes.io/gpu.
    controller_labels: Labels,
    /// Taints for its Nodes.
    node_taints: Taints,
    /// Annotations for its Nodes. They are always changed in place.
    node_annotations: super::labels::Annotations,
    /// Any text but master is a worker.
    role: ShortText,
    /// Magnum's settings. They reach no Node: see nodeLabels.
    labels: Option<Settings>,
    /// Whether labels add to the cluster's rather than replace them.
    merge_labels: bool,
    /// Where its Nodes come from. By default it is the cluster's.
    driver: Option<Driver>,
    /// How many machines it keeps. If it is omitted, the size stays as it is.
    node_count: Option<u32>,
    /// Whether the cluster autoscaler sets its size, within the bounds. nodeCount is then only the first size.
    autoscale: bool,
    /// What each Node has for pods, such as cpu and memory. By default it is learnt from a Node, the flavor or the profile.
    capacity: super::labels::Capacity,
    /// The lower bound of a resize.
    min_node_count: u32,
    /// The upper bound of a resize. 0 is none.
    max_node_count: Option<u32>,
    /// The size of its machines.
    flavor_id: Option<ShortText>,
    /// The image of its machines.
    image_id: Option<ShortText>,
    /// Magnum's field, in GB. It is stored and returned, and sizes nothing.
    docker_volume_size: Option<Positive>,
    /// Where its machines run: a host, or @GROUP.
    target: Option<ShortText>,
    /// What its machines are kept even over: `hosts`, `none`, or a host setting such as `user.rack`.
    spread: super::text::Spread,
    /// How its machines join. By default it is as the cluster says.
    bootstrap: Option<Bootstrap>,
    /// Metadata for its machines, besides its labels.
    machine_labels: List<MachineLabel, MAX_LABELS>,
    rollout: Rollout,
    healing: Healing,
}

mirror!(
    default NodeGroupSpec => GroupSpec,
    both: [
        nodes, selector, priority, leave_after, node_labels, controller_labels, node_taints, node_annotations, role, labels,
        merge_labels, driver, node_count, autoscale, capacity, min_node_count, max_node_count, flavor_id, image_id,
        docker_volume_size, target, spread, bootstrap, machine_labels, rollout, healing,
    ],
    only_written: [cluster],
    only_stored: [malformed_labels],
);

impl NodeGroupSpec {
    /// The stored form of the spec that was read at `place`. It reports fields that contradict each other,
    /// and notes the credentials that are named.
    pub fn finish(self, place: &Place<'_>) -> GroupSpec {
        Driver::note_credential(self.driver.as_ref(), place);
        Bootstrap::check(self.bootstrap.as_ref(), place);
        let mut spec = self.into_stored();

        // The stock client cannot send our own fields, so two of them are taken from `labels` too.
        let labels = place.field("labels").filter(|_| spec.labels.is_some());
        let setting = |name: &str, is_given_as_field: bool| {
            let setting = labels.as_ref()?.field(name)?;
            if is_given_as_field {
                setting.refuse(Kind::Invalid, format!("{name} is given as a field too; keep one"));
                return None;
            }
            Some(setting)
        };
        if let Some(selector) = setting("selector", spec.selector.is_some()) {
            spec.selector = selector.parse(Kind::Invalid);
        }
        if let Some(target) = setting("target", spec.target.is_some()) {
            let read = |text| ShortText::deserialize(StrDeserializer::<value::Error>::new(text)).ok();
            let text = target
                .text()
                .and_then(|text| read(text).or_else(|| target.expected("1 to 255 printable characters")));
            spec.target = text.into_stored();
        }
        spec
    }
}
