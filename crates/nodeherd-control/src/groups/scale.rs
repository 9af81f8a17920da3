//! Resizing a group, and replacing its machines.

use std::sync::Arc;

use nodeherd_core::model::access::Caller;
use nodeherd_core::model::cluster::{ClusterState, Group};
use nodeherd_core::model::name::DEFAULT_WORKER;
use nodeherd_core::orders;

use super::Groups;
use crate::changes::Edit;
use crate::{Error, find_group};

impl Groups {
    /// Sets the size of a group, by default of `default-worker`.
    pub async fn resize(
        &self,
        caller: &Caller,
        cluster: &str,
        group: Option<&str>,
        size: u32,
        remove: &[String],
    ) -> Result<Arc<ClusterState>, Error> {
        let id = group.unwrap_or(DEFAULT_WORKER);
        crate::auth::require_writer(caller)?;
        let stored = self.context.cluster(caller, cluster).await?;
        let remove = &self.providers.to_remove(&stored, &*find_group(&stored, id)?, size, remove).await?;
        let change = |edit: &mut Edit, group: &Group| {
            Ok(orders::resize(
                &mut edit.state,
                group,
                size,
                remove,
                &nodeherd_store::actor().name,
                self.context.now(),
            )?)
        };
        Ok(self.edit_group(caller, cluster, id, change).await?.state)
    }

    /// Has some of a group's machines replaced within its budget, or with none named all of them.
    pub async fn replace_machines(
        &self,
        caller: &Caller,
        cluster: &str,
        group: &str,
        machines: &[String],
    ) -> Result<Arc<ClusterState>, Error> {
        let change = |edit: &mut Edit, group: &Group| Ok(orders::replace(&mut edit.state, group, machines)?);
        Ok(self.edit_group(caller, cluster, group, change).await?.state)
    }
}
