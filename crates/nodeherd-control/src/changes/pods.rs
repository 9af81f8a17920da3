//! Listing the pods and workloads of a cluster.

use std::sync::{Mutex, PoisonError};

use futures::future::{join, join_all, join3};
use nodeherd_core::impact::{Gap, NodeDiffs, PodIndex, Resource};
use nodeherd_drivers::kubernetes::Cluster;
use serde::de::DeserializeOwned;

use crate::lock;

/// A listing that fails is noted in the index. What only some pods need is listed only if there are such pods.
pub(crate) async fn index_pods(client: &Cluster, node_diffs: &NodeDiffs) -> PodIndex {
    let pod_index = Mutex::new(PodIndex::default());
    let workloads = Resource::WORKLOADS.map(|resource| {
        list(client, &pod_index, resource, move |pod_index, workload| {
            pod_index.add_workload(resource, workload);
        })
    });
    join(list(client, &pod_index, Resource::Pods, PodIndex::add_pod), join_all(workloads)).await;
    if lock(&pod_index).has_claims() {
        join3(
            list(client, &pod_index, Resource::Claims, |pod_index, claim| pod_index.storage.add_claim(claim)),
            list(client, &pod_index, Resource::Volumes, |pod_index, volume| {
                pod_index.storage.add_volume(volume);
            }),
            list(client, &pod_index, Resource::CsiNodes, |pod_index, node| {
                pod_index.storage.add_csi_node(node);
            }),
        )
        .await;
    }
    if lock(&pod_index).needs_namespaces() {
        list(client, &pod_index, Resource::Namespaces, PodIndex::add_namespace).await;
    }
    if node_diffs.can_touch_budgets(&lock(&pod_index)) {
        list(client, &pod_index, Resource::Budgets, PodIndex::add_budget).await;
    }
    pod_index.into_inner().unwrap_or_else(PoisonError::into_inner)
}

async fn list<T: DeserializeOwned + Send + 'static>(
    client: &Cluster,
    pod_index: &Mutex<PodIndex>,
    resource: Resource,
    add: impl Fn(&mut PodIndex, T),
) {
    let take = |page: Vec<T>| {
        let mut pod_index = lock(pod_index);
        for object in page {
            add(&mut pod_index, object);
        }
    };
    if let Err(error) = client.each_page(resource, take).await {
        let error = (error.code() != Some(403)).then(|| error.to_string());
        lock(pod_index).add_gap(Gap { resource, error });
    }
}
