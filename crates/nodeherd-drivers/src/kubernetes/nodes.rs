//! Listing, reading and patching Nodes.

use std::collections::BTreeMap;

use http::Method;
use jiff::Timestamp;
use nodeherd_core::facts::{Edits, Facts};
use nodeherd_core::model::disruption::{Disruption, DrainRequest, NodeOptOut};
use nodeherd_core::model::keys::{
    CORDONED, DISRUPTION, DRAIN, EXCLUDE_FROM_LOAD_BALANCERS, Key, OPERATIONS, OUR_PREFIX, OWNED, PAUSED,
};
use nodeherd_core::model::name::Name;
use nodeherd_core::model::node::{
    Node, NodeCondition, NodeLabels, NodeTaint, Patch, Readiness, is_healthy_standard_condition,
};
use nodeherd_core::model::operation::Run;
use nodeherd_core::model::quantity::Resources;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Cluster, Error, MERGE_PATCH, escaped, optional};

/// Nodes per page. It bounds the memory that a listing takes beyond its result.
const PAGE: usize = 500;

/// A Node as the API server sends it, less all that the planner does not read.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NodeObject {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    conditions: Vec<Condition>,
    allocatable: Resources,
    node_info: NodeInfo,
    volumes_attached: Vec<AttachedVolume>,
    volumes_in_use: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeInfo {
    #[serde(rename = "bootID")]
    boot_id: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AttachedVolume {
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    #[serde(rename = "type")]
    kind: String,
    status: String,
    last_transition_time: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    uid: String,
    resource_version: String,
    creation_timestamp: Option<Timestamp>,
    labels: NodeLabels,
    annotations: Annotations,
    #[serde(rename = "continue")]
    next_page: String,
}

/// The annotations that nodeherd reads, and the size of all but its record of keys.
#[derive(Default, Deserialize)]
#[serde(from = "BTreeMap<String, String>")]
struct Annotations {
    owned: Option<String>,
    is_paused: bool,
    is_cordoned: bool,
    opt_outs: BTreeMap<NodeOptOut, bool>,
    disruption: Option<Box<Disruption>>,
    drain_request: Option<Box<DrainRequest>>,
    runs: BTreeMap<Name, Run>,
    other_size: usize,
    /// Those that are not nodeherd's own.
    rest: BTreeMap<String, String>,
}

/// An annotation that holds JSON. One that cannot be read counts as missing.
fn parsed<T: DeserializeOwned>(annotations: &BTreeMap<String, String>, key: &str) -> Option<T> {
    serde_json::from_str(annotations.get(key)?).ok()
}

/// The annotations that a drain or an operation writes, each with its text if the Node has it.
fn drain_annotations(node: &Node) -> Vec<(&'static str, Option<String>)> {
    let mut all = vec![
        (CORDONED, node.cordoned.then(|| "true".into())),
        (DISRUPTION, node.disruption.as_ref().map(|disruption| json!(disruption).to_string())),
        (DRAIN, node.drain_request.as_ref().map(|request| json!(request).to_string())),
        (OPERATIONS, (!node.runs.is_empty()).then(|| json!(node.runs).to_string())),
    ];
    all.extend(
        NodeOptOut::ALL.map(|opt_out| (opt_out.key(), node.opt_outs.get(&opt_out).map(ToString::to_string))),
    );
    all
}

impl From<BTreeMap<String, String>> for Annotations {
    fn from(mut all: BTreeMap<String, String>) -> Self {
        Self {
            owned: all.remove(OWNED),
            is_paused: all.contains_key(PAUSED),
            is_cordoned: all.contains_key(CORDONED),
            opt_outs: NodeOptOut::ALL
                .into_iter()
                .filter_map(|opt_out| Some((opt_out, all.get(opt_out.key())? == "true")))
                .collect(),
            disruption: parsed(&all, DISRUPTION),
            drain_request: parsed(&all, DRAIN),
            runs: parsed(&all, OPERATIONS).unwrap_or_default(),
            other_size: all.iter().map(|(key, value)| key.len() + value.len()).sum(),
            rest: all.into_iter().filter(|(key, _)| !key.starts_with(OUR_PREFIX)).collect(),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    taints: Vec<NodeTaint>,
    unschedulable: bool,
    #[serde(rename = "providerID")]
    provider_id: String,
}

#[derive(Deserialize)]
struct Page<T> {
    metadata: Metadata,
    items: Vec<T>,
}

impl From<NodeObject> for Node {
    fn from(NodeObject { metadata, spec, status }: NodeObject) -> Self {
        let Status { mut conditions, allocatable, node_info, volumes_attached, volumes_in_use } = status;
        let ready =
            conditions.extract_if(.., |condition| condition.kind == "Ready").next().unwrap_or_default();
        let mut notable = Vec::new();
        for Condition { kind, status, last_transition_time } in conditions {
            if !is_healthy_standard_condition(&kind, &status) {
                let since = last_transition_time.or(metadata.creation_timestamp).unwrap_or_default();
                notable.push(NodeCondition { kind, status, since });
            }
        }
        Self {
            readiness: match ready.status.as_str() {
                "True" => Readiness::Ready,
                "False" => Readiness::NotReady,
                _ => Readiness::Unknown,
            },
            readiness_since: ready.last_transition_time.or(metadata.creation_timestamp).unwrap_or_default(),
            unschedulable: spec.unschedulable,
            provider_id: spec.provider_id,
            cordoned: metadata.annotations.is_cordoned,
            allocatable,
            boot_id: node_info.boot_id,
            conditions: notable,
            attached_volumes: volumes_attached.len(),
            detaching_volumes: volumes_attached
                .iter()
                .filter(|volume| !volumes_in_use.contains(&volume.name))
                .count(),
            opt_outs: metadata.annotations.opt_outs,
            disruption: metadata.annotations.disruption,
            drain_request: metadata.annotations.drain_request,
            runs: metadata.annotations.runs,
            name: metadata.name,
            uid: metadata.uid,
            resource_version: metadata.resource_version,
            created_at: metadata.creation_timestamp.unwrap_or_default(),
            labels: metadata.labels,
            taints: spec.taints,
            owned: metadata.annotations.owned,
            annotations: metadata.annotations.rest,
            other_annotations_size: metadata.annotations.other_size,
            paused: metadata.annotations.is_paused,
        }
    }
}

/// All Nodes of a cluster at one moment.
#[derive(Debug, Default)]
pub struct Listing {
    /// The Nodes, by name.
    pub nodes: Vec<Node>,
    /// The moment, from which a watch can go on.
    pub resource_version: String,
}

fn path(name: &str) -> String {
    format!("/api/v1/nodes/{}", escaped(name))
}

impl Cluster {
    /// Lists every Node. A failure on any page fails the whole.
    pub async fn nodes(&self) -> Result<Listing, Error> {
        let mut nodes = Vec::new();
        let resource_version = self.each_node(|object: NodeObject| nodes.push(object.into())).await?;
        Ok(Listing { nodes, resource_version })
    }

    /// Hands over every Node in the shape `T`, and returns the moment of the listing.
    pub(super) async fn each_node<T: DeserializeOwned>(
        &self,
        mut take: impl FnMut(T),
    ) -> Result<String, Error> {
        let mut token = String::new();
        loop {
            let path = format!("/api/v1/nodes?limit={PAGE}&continue={}", escaped(&token));
            let page: Page<T> = self.parse(&self.list_page(&path).await?)?;
            page.items.into_iter().for_each(&mut take);
            token = page.metadata.next_page;
            if token.is_empty() {
                return Ok(page.metadata.resource_version);
            }
        }
    }

    /// Reads one Node, if it exists.
    pub async fn node(&self, name: &str) -> Result<Option<Node>, Error> {
        Ok(optional(self.get::<NodeObject>(&path(name)).await)?.map(Node::from))
    }

    /// Writes a patch, and returns the Node afterwards or `None` if it is gone. It fails with 409 if
    /// the Node has changed in any way since `node` was read.
    pub async fn patch_node(&self, node: &Node, patch: &Patch) -> Result<Option<Node>, Error> {
        let mut body = json!({"metadata": {"resourceVersion": node.resource_version}});
        if !patch.labels.is_empty() {
            body["metadata"]["labels"] = json!(patch.labels);
        }
        if !patch.annotations.is_empty() {
            body["metadata"]["annotations"] = json!(patch.annotations);
        }
        if patch.owned != node.owned {
            body["metadata"]["annotations"][OWNED] = json!(patch.owned);
        }
        if let Some(taints) = &patch.taints {
            body["spec"] = json!({"taints": taints});
        }
        let written = self.write::<NodeObject>(Method::PATCH, &path(&node.name), MERGE_PATCH, &body).await;
        Ok(optional(written)?.map(Node::from))
    }

    /// Writes the cordon and the other marks of a drain by which `after` differs from `node`. It returns and fails
    /// as [`Self::patch_node`] does.
    pub async fn mark_node(&self, node: &Node, after: &Node) -> Result<Option<Node>, Error> {
        let mut body = json!({"metadata": {"resourceVersion": node.resource_version}});
        for ((key, old), (_, new)) in drain_annotations(node).into_iter().zip(drain_annotations(after)) {
            if old != new {
                body["metadata"]["annotations"][key] = json!(new);
            }
        }
        let [was_excluded, is_excluded] =
            [node, after].map(|node| node.labels.get(EXCLUDE_FROM_LOAD_BALANCERS));
        if was_excluded != is_excluded {
            body["metadata"]["labels"] = json!({EXCLUDE_FROM_LOAD_BALANCERS: is_excluded});
        }
        if node.taints != after.taints {
            body["spec"]["taints"] = json!(after.taints);
        }
        if node.unschedulable != after.unschedulable {
            body["spec"]["unschedulable"] = json!(after.unschedulable.then_some(true));
        }
        let written = self.write::<NodeObject>(Method::PATCH, &path(&node.name), MERGE_PATCH, &body).await;
        Ok(optional(written)?.map(Node::from))
    }

    /// Sets the provider ID of the Node with this UID. The API server refuses to change one that is set.
    pub async fn set_provider_id(&self, name: &str, uid: &str, provider_id: &str) -> Result<(), Error> {
        let body = json!({"metadata": {"uid": uid}, "spec": {"providerID": provider_id}});
        optional(self.write::<NodeObject>(Method::PATCH, &path(name), MERGE_PATCH, &body).await).map(drop)
    }

    /// Reads all labels and annotations of a Node, if it exists.
    pub async fn node_metadata(&self, name: &str) -> Result<Option<Facts>, Error> {
        #[derive(Deserialize)]
        struct Object {
            metadata: Facts,
        }
        Ok(optional(self.get::<Object>(&path(name)).await)?.map(|object| object.metadata))
    }

    /// Sets and removes labels and annotations. It needs no guard, since it touches no list.
    pub async fn edit_node_metadata(
        &self,
        name: &str,
        labels: &Edits,
        annotations: &Edits,
    ) -> Result<(), Error> {
        let body = json!({"metadata": {"labels": labels, "annotations": annotations}});
        self.write::<NodeObject>(Method::PATCH, &path(name), MERGE_PATCH, &body).await.map(drop)
    }

    /// The field manager, other than nodeherd, that last set a key of a Node. With no key, that of
    /// nodeherd's annotation. Kubernetes records no manager for a removal.
    pub async fn manager_of(&self, name: &str, key: Option<&Key>) -> Result<Option<String>, Error> {
        let field = match key {
            Some(Key::Label(key)) => ["f:metadata".into(), "f:labels".into(), format!("f:{key}")].to_vec(),
            Some(Key::Annotation(key)) => {
                ["f:metadata".into(), "f:annotations".into(), format!("f:{key}")].to_vec()
            }
            Some(Key::Taint(..)) => ["f:spec".into(), "f:taints".into()].to_vec(),
            None => ["f:metadata".into(), "f:annotations".into(), format!("f:{OWNED}")].to_vec(),
        };
        let node: Value = self.get(&path(name)).await?;
        let entries = node["metadata"]["managedFields"].as_array().into_iter().flatten();
        let setters = entries
            .filter(|entry| field.iter().try_fold(&entry["fieldsV1"], |set, step| set.get(step)).is_some());
        let by_time: BTreeMap<_, _> = setters
            .filter_map(|entry| {
                Some((entry["time"].as_str(), entry["manager"].as_str().filter(|name| *name != "nodeherd")?))
            })
            .collect();
        Ok(by_time.into_values().next_back().map(Into::into))
    }
}
