//! Reading all Nodes for an import, which needs other fields than the planner.

use std::collections::{BTreeMap, HashSet};

use nodeherd_core::adopt::NodeSnapshot;
use nodeherd_core::model::keys::{Key, OUR_PREFIX};
use nodeherd_core::model::node::{Node, NodeLabels, NodeTaint};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Cluster, Error};

/// The annotations in which Node Feature Discovery lists its labels and taints.
const DISCOVERED: [&str; 2] = ["nfd.node.kubernetes.io/feature-labels", "nfd.node.kubernetes.io/taints"];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Object {
    metadata: Metadata,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    labels: NodeLabels,
    annotations: BTreeMap<String, String>,
    managed_fields: Vec<ManagedFields>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ManagedFields {
    manager: String,
    fields_v1: Fields,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    #[serde(rename = "f:metadata")]
    metadata: MetadataFields,
}

#[derive(Default, Deserialize)]
#[serde(default)]
#[expect(clippy::zero_sized_map_values, reason = "the API server sends each set of keys as a map")]
struct MetadataFields {
    #[serde(rename = "f:labels")]
    labels: BTreeMap<String, IgnoredAny>,
    #[serde(rename = "f:annotations")]
    annotations: BTreeMap<String, IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    taints: Vec<NodeTaint>,
}

impl Cluster {
    /// Lists every Node's name and keys, and who manages those. A failure on any page fails the whole.
    pub async fn snapshot(&self) -> Result<NodeSnapshot, Error> {
        let mut snapshot = NodeSnapshot::default();
        // Most Nodes have the same managers for the same keys.
        let mut managed = HashSet::new();
        self.each_node(|Object { metadata, spec }| {
            let Metadata { name, labels, mut annotations, managed_fields } = metadata;
            snapshot.discovered.extend(DISCOVERED.iter().filter_map(|key| annotations.get(*key).cloned()));
            annotations.retain(|key, _| !key.starts_with(OUR_PREFIX));
            snapshot.nodes.push(Node { name, labels, annotations, taints: spec.taints, ..Node::default() });
            for ManagedFields { manager, fields_v1: Fields { metadata } } in managed_fields {
                managed.insert((
                    manager,
                    metadata.labels.into_keys().collect::<Vec<_>>(),
                    metadata.annotations.into_keys().collect::<Vec<_>>(),
                ));
            }
        })
        .await?;
        for (manager, labels, annotations) in managed {
            let name = |field: String| field.strip_prefix("f:")?.parse().ok();
            let labels = labels.into_iter().filter_map(name).map(Key::Label);
            for key in labels.chain(annotations.into_iter().filter_map(name).map(Key::Annotation)) {
                snapshot.managers.entry(key).or_default().insert(manager.clone());
            }
        }
        Ok(snapshot)
    }
}
