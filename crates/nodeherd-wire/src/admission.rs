//! Kubernetes's `AdmissionReview`, for the creation of a Node.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use nodeherd_core::model::keys::OUR_PREFIX;
use nodeherd_core::model::node::{Node, NodeLabels, NodeTaint, Patch};
use serde::Deserialize;
use serde_json::{Value, json};

/// A request of the API server to the webhook.
#[derive(Debug, Deserialize)]
pub struct Review {
    request: Request,
}

#[derive(Debug, Deserialize)]
struct Request {
    uid: String,
    operation: String,
    object: Option<Object>,
}

#[derive(Debug, Deserialize)]
struct Object {
    kind: String,
    metadata: Metadata,
    spec: Option<Spec>,
}

#[derive(Debug, Deserialize)]
struct Metadata {
    #[serde(default)]
    name: String,
    labels: Option<NodeLabels>,
    annotations: Option<BTreeMap<String, String>>,
}

#[derive(Debug, Deserialize)]
struct Spec {
    taints: Option<Vec<NodeTaint>>,
}

impl Review {
    fn object(&self) -> Option<&Object> {
        self.request
            .object
            .as_ref()
            .filter(|object| self.request.operation == "CREATE" && object.kind == "Node")
    }

    /// The Node that is being created. Any other request is let through as it is.
    pub fn node(&self) -> Option<Node> {
        let Object { metadata, spec, .. } = self.object()?;
        let mut annotations = metadata.annotations.clone().unwrap_or_default();
        annotations.retain(|key, _| !key.starts_with(OUR_PREFIX));
        Some(Node {
            name: metadata.name.clone(),
            labels: metadata.labels.clone().unwrap_or_default(),
            other_annotations_size: annotations.iter().map(|(key, value)| key.len() + value.len()).sum(),
            annotations,
            taints: spec.as_ref().and_then(|spec| spec.taints.clone()).unwrap_or_default(),
            ..Node::default()
        })
    }

    /// Admits the request with a patch, and without any `nodeherd.io/` annotation that it came with.
    pub fn allow(&self, patch: &Patch) -> Value {
        // `add` sets a whole map or list whether or not it is there.
        let mut steps = Vec::new();
        let mut set =
            |path: &str, value: Value| steps.push(json!({"op": "add", "path": path, "value": value}));
        if let Some((object, node)) = self.object().zip(self.node()) {
            let patched = node.patched(patch);
            if !patch.labels.is_empty() {
                set("/metadata/labels", json!(patched.labels));
            }
            if patched.annotations.iter().ne(object.metadata.annotations.iter().flatten()) {
                set("/metadata/annotations", json!(patched.annotations));
            }
            match (&patch.taints, &object.spec) {
                (Some(taints), Some(_)) => set("/spec/taints", json!(taints)),
                (Some(taints), None) => set("/spec", json!({"taints": taints})),
                (None, _) => {}
            }
        }
        let mut response = json!({"uid": self.request.uid, "allowed": true});
        if !steps.is_empty() {
            response["patchType"] = json!("JSONPatch");
            response["patch"] = json!(BASE64_STANDARD.encode(Value::Array(steps).to_string()));
        }
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
    }
}
