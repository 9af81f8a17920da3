//! Listing, reading and patching Nodes.

use std::collections::BTreeMap;

use http::Method;
use jiff::Timestamp;
use nodeherd_core::facts::{Edits, Facts};
use nodeherd_core::model::keys::{CORDONED, Key, OWNED, PAUSED};
use nodeherd_core::model::node::{Node, NodeLabels, NodeTaint, Patch, Readiness};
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
#[serde(default)]
struct Status {
    conditions: Vec<Condition>,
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

/// nodeherd's own annotations, and the size of the rest.
#[derive(Default, Deserialize)]
#[serde(from = "BTreeMap<String, String>")]
struct Annotations {
    owned: Option<String>,
    is_paused: bool,
    is_cordoned: bool,
    other_size: usize,
}

impl From<BTreeMap<String, String>> for Annotations {
    fn from(mut all: BTreeMap<String, String>) -> Self {
        Self {
            owned: all.remove(OWNED),
            is_paused: all.contains_key(PAUSED),
            is_cordoned: all.contains_key(CORDONED),
            other_size: all.iter().map(|(key, value)| key.len() + value.len()).sum(),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    taints: Vec<NodeTaint>,
    unschedulable: bool,
}

#[derive(Deserialize)]
struct Page<T> {
    metadata: Metadata,
    items: Vec<T>,
}

impl From<NodeObject> for Node {
    fn from(NodeObject { metadata, spec, status }: NodeObject) -> Self {
        let ready =
            status.conditions.into_iter().find(|condition| condition.kind == "Ready").unwrap_or_default();
        Self {
            readiness: match ready.status.as_str() {
                "True" => Readiness::Ready,
                "False" => Readiness::NotReady,
                _ => Readiness::Unknown,
            },
            readiness_since: ready.last_transition_time.or(metadata.creation_timestamp).unwrap_or_default(),
            unschedulable: spec.unschedulable,
            cordoned: metadata.annotations.is_cordoned,
            name: metadata.name,
            uid: metadata.uid,
            resource_version: metadata.resource_version,
            created_at: metadata.creation_timestamp.unwrap_or_default(),
            labels: metadata.labels,
            taints: spec.taints,
            owned: metadata.annotations.owned,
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
        if patch.owned != node.owned {
            body["metadata"]["annotations"] = json!({OWNED: patch.owned});
        }
        if let Some(taints) = &patch.taints {
            body["spec"] = json!({"taints": taints});
        }
        let written = self.write::<NodeObject>(Method::PATCH, &path(&node.name), MERGE_PATCH, &body).await;
        Ok(optional(written)?.map(Node::from))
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
