//! Reading the objects in a cluster's API, for a process that does not follow them.

use std::sync::Arc;

use nodeherd_core::input::{CustomResource, CustomResources};
use nodeherd_drivers::kubernetes::{self, Cluster};
use serde_json::Value;

/// Reads one object as an API server gives it.
pub type ReadObject = fn(&Value) -> Option<CustomResource>;

/// All groups and rules in a cluster's API. There are none if the CRDs are not installed.
pub(crate) async fn list(client: &Cluster, read: ReadObject) -> Result<CustomResources, kubernetes::Error> {
    let listed = client.list_custom().await?;
    let objects = listed.iter().filter_map(|object| read(object));
    let objects = objects.map(|object| (object.declared.owner(), Arc::new(object))).collect();
    Ok(CustomResources { objects, ..CustomResources::default() })
}
