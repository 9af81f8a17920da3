//! Retrying, cancelling and deleting an operation. Files and objects declare it.

use std::sync::Arc;

use nodeherd_core::model::access::Caller;
use nodeherd_core::model::cluster::{ClusterState, NodeOperation};
use nodeherd_core::model::problem::{Kind, Problem};
use nodeherd_core::release::check_not_released;
use nodeherd_core::{edit, operation};

use crate::Error;
use crate::auth::require_admin;
use crate::changes::{Changes, Edit, EditOptions};
use crate::context::Context;

/// The operation with this name.
pub fn find_operation(state: &ClusterState, name: &str) -> Result<Arc<NodeOperation>, Error> {
    state.cluster.operations.get(name).cloned().ok_or_else(|| Error::missing("operation", name))
}

/// Gives orders to operations.
pub struct Operations {
    pub(crate) context: Arc<Context>,
    pub(crate) changes: Arc<Changes>,
}

impl Operations {
    /// Lets it go on from the step that failed or was cancelled. With `all`, finished Nodes start again too.
    pub async fn retry(
        &self,
        caller: &Caller,
        cluster: &str,
        name: &str,
        all: bool,
    ) -> Result<Arc<ClusterState>, Error> {
        self.order(caller, cluster, name, |state, stored| {
            if let Some(refusal) = self.context.operations_refusal() {
                return Err(Problem::new(Kind::Invalid, refusal).about(&stored.owner()));
            }
            operation::retry(state, stored, all, self.context.now());
            Ok(())
        })
        .await
    }

    /// Stops it, deletes its pods and lifts its cordons.
    pub async fn cancel(
        &self,
        caller: &Caller,
        cluster: &str,
        name: &str,
    ) -> Result<Arc<ClusterState>, Error> {
        self.order(caller, cluster, name, |state, stored| {
            operation::cancel(state, stored, self.context.now());
            Ok(())
        })
        .await
    }

    /// The same, and the Nodes forget that it has run.
    pub async fn delete(&self, caller: &Caller, cluster: &str, name: &str) -> Result<(), Error> {
        let retire = |state: &mut ClusterState, stored: &NodeOperation| {
            edit::retire(state, &stored.owner(), self.context.now());
            Ok(())
        };
        self.order(caller, cluster, name, retire).await.map(drop)
    }

    async fn order(
        &self,
        caller: &Caller,
        cluster: &str,
        name: &str,
        change: impl Fn(&mut ClusterState, &NodeOperation) -> Result<(), Problem>,
    ) -> Result<Arc<ClusterState>, Error> {
        self.context.cluster(caller, cluster).await?;
        require_admin(caller, "an operation is root on its Nodes, so only an admin gives it orders")?;
        let edit = |edit: &mut Edit| {
            check_not_released(&edit.state)?;
            let stored = find_operation(&edit.state, name)?;
            edit.named.push(stored.owner());
            Ok(change(&mut edit.state, &stored)?)
        };
        Ok(self.changes.make(caller, cluster, EditOptions::default(), edit).await?.state)
    }
}
