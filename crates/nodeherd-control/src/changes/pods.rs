//! Listing the pods and workloads of a cluster.

use std::sync::{Mutex, PoisonError};

use futures::future::{join, join_all};
use nodeherd_core::impact::{Gap, NodeDiffs, PodIndex, Resource};
use nodeherd_drivers::kubernetes::Cluster;
use serde::de::DeserializeOwned;

use crate::lock;

/// A listing that fails is noted in the index. Single pods are kept only for the Nodes that `node_diffs` rewrites.
pub(crate) async fn index_pods(client: &Cluster, node_diffs: &NodeDiffs) -> PodIndex {
    let pod_index = Mutex::new(PodIndex::new(node_diffs));
    let workloads = Resource::WORKLOADS.map(|resource| {
        list(client, &pod_index, resource, move |pod_index, workload| {
            pod_index.add_workload(resource, workload);
        })
    });
    join(list(client, &pod_index, Resource::Pods, PodIndex::add_pod), join_all(workloads)).await;
    if lock(&pod_index).can_touch_budgets() {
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
