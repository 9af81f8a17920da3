//! Registering, finding and forgetting clusters.

mod explain;
mod status;

pub use self::explain::Explained;

use std::sync::Arc;

use nodeherd_core::change::Admitted;
use nodeherd_core::edit::{self, EditOutcome};
use nodeherd_core::input::{ClusterInput, Input, Proposal};
use nodeherd_core::lease::Lease;
use nodeherd_core::model::access::Caller;
use nodeherd_core::model::cluster::{ClusterState, Secret};
use nodeherd_core::model::name::Name;
use nodeherd_core::model::problem::Kind;
use nodeherd_core::model::scope::WriteScope;
use nodeherd_core::model::spec::ClusterSpec;
use nodeherd_core::model::text::some_of;
use nodeherd_core::validate;
use nodeherd_drivers::kubernetes;

use crate::Error;
use crate::auth::require_admin;
use crate::changes::{Changes, Edit, EditOptions};
use crate::connections::{Connections, Purpose};
use crate::context::{Context, commit, visible};
use crate::gitops::Gitops;
use crate::loops::Loops;
use crate::providers::Providers;
use crate::reconcile::Reconcilers;

/// Registers, reads and forgets clusters.
pub struct Clusters {
    pub(crate) context: Arc<Context>,
    pub(crate) loops: Arc<Loops>,
    pub(crate) connections: Arc<Connections>,
    pub(crate) gitops: Arc<Gitops>,
    pub(crate) changes: Arc<Changes>,
    pub(crate) providers: Arc<Providers>,
    pub(crate) reconcilers: Arc<Reconcilers>,
}

impl Clusters {
    /// The cluster with this name or uuid, with the last status that still holds.
    pub async fn get(&self, caller: &Caller, id: &str) -> Result<Arc<ClusterState>, Error> {
        Ok(self.as_watched(self.context.cluster(caller, id).await?))
    }

    /// The same for all of the caller's clusters.
    pub async fn list(&self, caller: &Caller) -> Result<Vec<Arc<ClusterState>>, Error> {
        Ok(self.context.clusters(caller).await?.into_iter().map(|state| self.as_watched(state)).collect())
    }

    /// Registers a cluster. Registering it again under its name replaces only its kubeconfig, and
    /// the settings that differ from the defaults.
    pub async fn add_cluster(
        &self,
        caller: &Caller,
        (name, kubeconfig, project, spec): (Name, Secret, Name, ClusterSpec),
        take_over: bool,
    ) -> Result<Arc<ClusterState>, Error> {
        require_admin(caller, "only an admin registers clusters")?;
        let cluster = ClusterInput { index: 0, name, kubeconfig: Some(kubeconfig), uid: None, project, spec };
        let probes = self
            .connections
            .probes(caller, &Input { clusters: vec![cluster.clone()], ..Input::default() }, Purpose::Write)
            .await?;
        if let Some(error) = probes.named.values().find_map(|probe| probe.error.as_ref()) {
            return Err(Error::refused(Kind::Invalid, error));
        }
        let propose = |stored: &[Arc<ClusterState>]| {
            let mut cluster = cluster.clone();
            if let Some(old) = stored.iter().find(|state| state.cluster.name == cluster.name) {
                cluster.fill_from(&old.cluster);
            }
            let input = Input { clusters: vec![cluster.clone()], ..Input::default() };
            let resolution = input.resolve(stored, &probes, self.context.now());
            Error::check(resolution.problems.into_iter().map(|(_, problem)| problem).collect())?;
            resolution
                .proposals
                .into_values()
                .next()
                .ok_or_else(|| Error::missing("cluster", cluster.name.as_str()))
        };
        let proposal = propose(&self.context.store.clusters().await?)?;
        // A server starts to write at once. A one-shot command only takes note of the cluster.
        if self.context.is_server() && !take_over {
            let lease =
                async { self.connections.reach(&proposal.after, Purpose::Write).await?.lease().await };
            let lease = lease.await.map_err(|error| Error::refused(Kind::Invalid, error))?.lease;
            self.context
                .lease_identity
                .refusal(&lease)
                .map_or(Ok(()), |refusal| Err(Error::refused(Kind::Invalid, refusal)))?;
        }
        if proposal.before.is_none() && !take_over {
            let read = Box::pin(async {
                self.connections.reach(&proposal.after, Purpose::Read).await?.lease().await
            })
            .await;
            let refusal = read.ok().and_then(|read| read.record?.refusal(&cluster.name));
            refusal.map_or(Ok(()), |refusal| Err(Error::refused(Kind::Invalid, refusal)))?;
        }
        if proposal.outcome == EditOutcome::Updated {
            // Groups take their image and their driver from these settings.
            let change = |edit: &mut Edit| {
                let is_released = edit.state.cluster.released.cluster;
                edit.state = propose(&[Arc::new(edit.state.clone())])?.after;
                edit.state.cluster.released.cluster = is_released;
                Ok(())
            };
            let options = EditOptions { take_over, is_only_stored: true };
            return Ok(Box::pin(self.changes.make(caller, &proposal.after.cluster.uuid, options, change))
                .await?
                .state);
        }

        let mut write = self.context.store.begin().await?;
        let Proposal { before, mut after, .. } = propose(&write.clusters().await?)?;
        // A new kubeconfig may be just what a release, or a group that has failed, needs in order to finish.
        after.cluster.released.cluster =
            before.as_ref().is_some_and(|before| before.cluster.released.cluster);
        edit::retry(&mut after, &WriteScope::All, self.context.now());
        Error::check(validate::machines::change(before.as_deref(), &after, &*write.fleet().await?, caller))?;
        after.advance();
        let state = write.save(Admitted::bookkeeping(before, after)?).await?;
        commit(caller, write).await?;
        self.reconcilers.carry_out(&state, take_over, None);
        Ok(state)
    }

    /// Forgets a cluster. Its Nodes keep what they have, and another installation may then manage it.
    pub async fn remove_cluster(&self, caller: &Caller, id: &str) -> Result<(), Error> {
        let mut write = self.context.store.begin().await?;
        let state = visible(caller, write.cluster(id).await?, id)?;
        require_admin(caller, "only an admin removes clusters")?;
        self.gitops.guard_cluster(&state)?;
        let making = state.status.pools.iter().filter(|(_, pool)| pool.machines > 0).map(|(group, _)| group);
        let groups: std::collections::BTreeSet<_> =
            state.live_machines().map(|machine| &machine.group).chain(making).map(Name::as_str).collect();
        if !groups.is_empty() {
            let groups = some_of(&Vec::from_iter(groups), 6);
            let message = format!(
                "it has machines, which would run on with nobody to look after them; first delete the groups {groups}, or use `nodeherd release`"
            );
            return Err(Error::refused(Kind::Invalid, message));
        }
        write.remove_cluster(&state.cluster.uuid).await?;
        commit(caller, write).await?;
        self.reconcilers.stop_loop(&state).await;
        if let Err(error) = self.disown(&state).await {
            tracing::warn!(cluster = %state.cluster.name, "its Lease may still name this installation: {error}");
        }
        self.connections.drop_client(&state.kubeconfig);
        Ok(())
    }

    async fn disown(&self, state: &ClusterState) -> Result<(), kubernetes::Error> {
        let client = self.connections.reach(state, Purpose::Write).await?;
        let read = client.lease().await?;
        if read.lease.installation.is_some() && self.context.lease_identity.refusal(&read.lease).is_none() {
            client.write_lease(&read, &Lease { installation: None, ..read.lease.clone() }).await?;
            // Without the right to do this, none can have been installed.
            client.remove_webhook().await.ok();
        }
        Ok(())
    }
}
