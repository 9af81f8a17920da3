//! Node groups.

use jiff::Timestamp;
use nodeherd_core::input::Credential;
use nodeherd_core::model::cluster::{ClusterState, Group};
use nodeherd_core::model::machine_spec::Rollout;
use nodeherd_core::model::name::Name;
use nodeherd_core::model::problem::{Kind, Problem};
use nodeherd_core::model::spec::{GroupSpec, Settings};
use nodeherd_core::status::{Phase, group_condition};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::common::{strings, texts, time};
use super::status::magnum_status;
use super::{
    HealingBody, JoinBody, Link, MachineLabelBody, PoolBody, RolloutBody, Strings, TaintBody, group_fields,
};

/// A node group, as lists show it.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct NodeGroupItem {
    /// Its id.
    pub uuid: String,
    /// Its name.
    pub name: String,
    /// `master`, or any other word for a worker.
    pub role: String,
    /// Its size, or if it makes no machines, how many Nodes belong to it.
    pub node_count: usize,
    /// The lower bound of a resize.
    pub min_node_count: u32,
    /// The upper bound of a resize.
    pub max_node_count: Option<u32>,
    /// The size of its machines.
    pub flavor_id: Option<String>,
    /// The image of its machines.
    pub image_id: Option<String>,
    /// Whether it is `default-master` or `default-worker`.
    pub is_default: bool,
    /// Whether its `labels` add to the cluster's.
    pub merge_labels: bool,
    /// Always null.
    pub stack_id: Option<String>,
    /// Such as `UPDATE_COMPLETE`, which it is only once its Nodes carry its last change.
    pub status: String,
    /// What is missing or wrong.
    pub status_reason: Option<String>,
    /// Whether it fails now. A fault that may pass makes `status` `*_FAILED` only after ten minutes.
    #[serde(default)]
    pub failing: bool,
}

impl NodeGroupItem {
    /// Shows a group in brief.
    pub fn new(state: &ClusterState, group: &Group, now: Timestamp) -> Self {
        let spec = &group.spec;
        let condition = group_condition(state, group);
        let defaults =
            Some(&state.cluster.spec).filter(|_| state.driver_of(&group.name, spec).makes_machines());
        let found = || state.status.pools.get(&group.name)?.size;
        let size = state.size_of(group).map(|size| size as usize).or_else(found);
        Self {
            uuid: group.uuid.clone(),
            name: group.name.to_string(),
            role: spec.role.clone(),
            node_count: size.unwrap_or_else(|| state.status.members(&group.owner())),
            min_node_count: spec.min_node_count,
            max_node_count: spec.max_node_count,
            flavor_id: spec.flavor_id.clone().or_else(|| defaults?.flavor_id.clone()),
            image_id: spec.image_id.clone().or_else(|| defaults?.image_id.clone()),
            is_default: group.name.is_default_group(),
            merge_labels: spec.merge_labels,
            stack_id: None,
            status: magnum_status(condition.operation, condition.lasting_phase(now)),
            failing: condition.phase() == Phase::Stalled,
            status_reason: condition.message,
        }
    }
}

/// A page of node groups.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct NodeGroupList {
    /// The groups.
    pub nodegroups: Vec<NodeGroupItem>,
    /// The URL of the next page, if there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
}

/// A node group in full.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct NodeGroupBody {
    /// What lists show too.
    #[serde(flatten)]
    pub item: NodeGroupItem,
    /// Labels that its Nodes can register with.
    pub node_labels: Strings,
    /// Its Nodes' taints.
    pub node_taints: Vec<TaintBody>,
    /// Labels written after registration.
    pub controller_labels: Strings,
    /// Members by label.
    pub selector: Option<String>,
    /// Members by name or glob.
    pub nodes: Vec<String>,
    /// The fields that are shown just as they are stored, such as `priority`.
    #[serde(flatten)]
    #[schema(ignore)]
    pub plain: serde_json::Map<String, Value>,
    /// Where its Nodes come from.
    pub driver: String,

    /// Metadata for its machines, besides its labels.
    pub machine_labels: Vec<MachineLabelBody>,
    /// How its machines join, if it makes any.
    pub bootstrap: Option<JoinBody>,
    /// How a change reaches its Nodes and machines, if it makes any or that is set.
    pub rollout: Option<RolloutBody>,
    /// Whether its rollout is paused.
    #[serde(default)]
    pub paused: bool,
    /// When its machines count as failed, if it makes any.
    pub healing: Option<HealingBody>,
    /// How its machines stand, if it makes any.
    pub machines: Option<PoolBody>,
    /// Who last set its size by a resize, or as its autoscaler.
    #[serde(default)]
    pub resized_by: Option<String>,
    /// When.
    #[serde(default)]
    pub resized_at: Option<String>,
    /// The settings that hold for it.
    pub labels: Strings,
    /// Its settings that the cluster lacks.
    pub labels_added: Strings,
    /// The cluster's settings that it gives another value, with the cluster's value.
    pub labels_overridden: Strings,
    /// The cluster's settings that it lacks.
    pub labels_skipped: Strings,

    /// Always empty. `/v1/clusters/{cluster}/nodes` lists the members.
    pub node_addresses: Vec<String>,
    /// Its number in the cluster.
    pub id: u64,
    /// Its cluster's uuid.
    pub cluster_id: String,
    /// The tenant that owns it.
    pub project_id: String,
    /// Always null.
    pub version: Option<String>,
    /// Links to it.
    pub links: Vec<Link>,
    /// When it was made.
    pub created_at: String,
    /// When it last changed.
    pub updated_at: Option<String>,
}

/// `node_labels` as they were sent, malformed ones included.
fn node_labels(spec: &GroupSpec) -> Strings {
    strings(&spec.node_labels).into_iter().chain(spec.malformed_labels.clone()).collect()
}

fn those_of(settings: &Settings, keep: impl Fn(&String, &String) -> bool) -> Strings {
    settings
        .iter()
        .filter(|(key, value)| keep(key, value))
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect()
}

impl NodeGroupBody {
    /// Shows a group. `base` is the server's URL.
    pub fn new(state: &ClusterState, group: &Group, base: &str, now: Timestamp) -> Self {
        let cluster = &state.cluster;
        let spec = &group.spec;
        let inherited = &cluster.spec.labels;
        let labels = spec.settings(&cluster.spec.labels);
        let driver = state.driver_of(&group.name, spec);
        let making = Some(spec).filter(|_| driver.makes_machines());
        Self {
            item: NodeGroupItem::new(state, group, now),
            node_labels: node_labels(spec),
            node_taints: spec.node_taints.iter().map(Into::into).collect(),
            controller_labels: strings(&spec.controller_labels),
            selector: spec.selector.as_ref().map(ToString::to_string),
            nodes: texts(&spec.nodes),
            plain: group_fields::plain_fields(spec),
            driver: driver.name().into(),
            machine_labels: spec.machine_labels.iter().map(Into::into).collect(),
            bootstrap: making.map(|spec| state.bootstrap_of(spec).into()),
            rollout: (making.is_some() || spec.rollout != Rollout::default()).then(|| (&spec.rollout).into()),
            paused: cluster.paused.contains(&group.name),
            resized_by: state.scale_of(&group.name).and_then(|scale| scale.by.clone()),
            resized_at: state
                .scale_of(&group.name)
                .filter(|scale| scale.by.is_some())
                .map(|scale| time(scale.at)),
            healing: making.map(|spec| (&spec.healing).into()),
            machines: making.and(state.status.pools.get(&group.name)).map(Into::into),

            labels_added: those_of(&labels, |key, _| !inherited.contains_key(key)),
            labels_overridden: those_of(inherited, |key, value| {
                labels.get(key).is_some_and(|own| own != value)
            }),
            labels_skipped: those_of(inherited, |key, _| !labels.contains_key(key)),
            labels,

            node_addresses: Vec::new(),
            id: group.id,
            cluster_id: cluster.uuid.clone(),
            project_id: cluster.project.to_string(),
            version: None,
            links: Link::pair(base, &format!("/clusters/{}/nodegroups/{}", cluster.uuid, group.uuid)),
            created_at: time(group.history.created_at),
            updated_at: group.history.updated_at.map(time),
        }
    }
}

/// The ETag of a group. It follows what is declared, and not the status.
pub fn etag(group: &Group) -> String {
    format!("\"{}-{}\"", group.uuid, group.history.version)
}

/// A new node group.
// The fields here only describe Magnum's to OpenAPI. The typed manifest adds the rest, and reads the request.
#[derive(Debug, Clone, Default, Serialize, ToSchema)]
pub struct NodeGroupPost {
    /// Its name.
    #[schema(min_length = 1, max_length = 255)]
    pub name: String,
    /// Any word but `master`. The default is `worker`.
    pub role: Option<String>,
    /// Labels that its Nodes can register with.
    pub node_labels: Option<Strings>,
    /// Its Nodes' taints. A string `KEY[=VALUE]:EFFECT` is taken for an object too.
    pub node_taints: Option<Vec<TaintBody>>,
    /// Labels written after registration.
    pub controller_labels: Option<Strings>,
    /// Members by label. An object with `matchLabels` and `matchExpressions` is taken too.
    pub selector: Option<String>,
    /// Members by name or glob.
    pub nodes: Option<Vec<String>>,

    /// Its size; by default 1. For a group that makes no machines it is only checked against the bounds.
    pub node_count: Option<u32>,
    /// The lower bound of a resize.
    pub min_node_count: Option<u32>,
    /// The upper bound of a resize.
    pub max_node_count: Option<u32>,
    /// Settings. `selector` and `target` here stand for the fields of those names.
    pub labels: Option<Strings>,
    /// Whether `labels` add to the cluster's rather than replace them.
    pub merge_labels: Option<bool>,
    /// The size of its machines.
    pub flavor_id: Option<String>,
    /// The image of its machines.
    pub image_id: Option<String>,

    /// Its own driver, in place of the cluster's. Admin only. An object as in files is taken too.
    #[schema(pattern = "^(existing|lxd)$")]
    pub driver: Option<String>,
    /// Metadata for its machines, besides its labels.
    pub machine_labels: Option<Vec<MachineLabelBody>>,
    /// How its machines join.
    pub bootstrap: Option<JoinBody>,
    /// How a change reaches its Nodes and machines.
    pub rollout: Option<RolloutBody>,
    /// When its machines count as failed.
    pub healing: Option<HealingBody>,
}

impl NodeGroupPost {
    /// Reads a body of this shape: the name, the spec, and the join token if it has one.
    pub fn decode(body: &Value, strict: bool) -> Result<(Name, GroupSpec, Vec<Credential>), Vec<Problem>> {
        group_fields::read(body.clone(), strict, |fields| fields.require("name")?.parse(Kind::Malformed))
    }
}
