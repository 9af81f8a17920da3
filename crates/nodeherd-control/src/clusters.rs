//! Registering, finding and forgetting clusters.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use nodeherd_core::access::Caller;
use nodeherd_core::cluster::{ClusterState, Secret};
use nodeherd_core::input::{ClusterInput, Input};
use nodeherd_core::lease::{Lease, VALID};
use nodeherd_core::machine;
use nodeherd_core::name::Name;
use nodeherd_core::problem::Kind;
use nodeherd_core::spec::ClusterSpec;
use nodeherd_core::text::some_of;
use nodeherd_drivers::kubernetes;

use crate::auth::require_admin;
use crate::observe::Purpose;
use crate::{Control, Error, lock};

const LOOK_AGAIN: Duration = Duration::from_millis(250);

/// Another project's cluster does not exist for the caller.
pub(crate) fn visible(
    caller: &Caller,
    state: Option<Arc<ClusterState>>,
    id: &str,
) -> Result<Arc<ClusterState>, Error> {
    state.filter(|state| caller.sees(&state.cluster.project)).ok_or_else(|| Error::missing("cluster", id))
}

impl Control {
    /// The cluster with this name or uuid, as stored.
    pub async fn cluster(&self, caller: &Caller, id: &str) -> Result<Arc<ClusterState>, Error> {
        visible(caller, self.store.cluster(id).await?, id)
    }

    /// The caller's clusters, as stored.
    pub async fn clusters(&self, caller: &Caller) -> Result<Vec<Arc<ClusterState>>, Error> {
        let mut clusters = self.store.clusters().await?;
        clusters.retain(|state| caller.sees(&state.cluster.project));
        Ok(clusters)
    }

    /// Registers a cluster. Registering it again under its name replaces only its kubeconfig, and
    /// the settings that differ from the defaults.
    pub async fn add_cluster(
        self: &Arc<Self>,
        caller: &Caller,
        (name, kubeconfig, project, spec): (Name, Secret, Name, ClusterSpec),
        take_over: bool,
    ) -> Result<Arc<ClusterState>, Error> {
        require_admin(caller, "only an admin registers clusters")?;
        let mut cluster = ClusterInput { index: 0, name, kubeconfig: Some(kubeconfig), project, spec };
        let probes = self
            .probes(caller, &Input { clusters: vec![cluster.clone()], ..Input::default() }, Purpose::Write)
            .await?;
        if let Some(error) = probes.named.values().find_map(|probe| probe.error.as_ref()) {
            return Err(Error::refused(Kind::Invalid, error));
        }
        let propose = |cluster: &mut ClusterInput, stored: &[Arc<ClusterState>]| {
            if let Some(old) = stored.iter().find(|state| state.cluster.name == cluster.name) {
                cluster.fill_from(&old.cluster);
            }
            let input = Input { clusters: vec![cluster.clone()], ..Input::default() };
            let resolution = input.resolve(stored, &probes, Timestamp::now());
            Error::check(resolution.problems.into_iter().map(|(_, problem)| problem).collect())?;
            resolution
                .proposals
                .into_values()
                .next()
                .ok_or_else(|| Error::missing("cluster", cluster.name.as_str()))
        };
        // A server starts to write at once. A one-shot command only takes note of the cluster.
        if self.serving.is_some() && !take_over {
            let proposal = propose(&mut cluster.clone(), &self.store.clusters().await?)?;
            let lease = async { self.reach(&proposal.after, Purpose::Write).await?.lease().await };
            let lease = lease.await.map_err(|error| Error::refused(Kind::Invalid, error))?.lease;
            self.claimant
                .refusal(&lease)
                .map_or(Ok(()), |refusal| Err(Error::refused(Kind::Invalid, refusal)))?;
        }
        let mut write = self.store.begin().await?;
        let mut proposal = propose(&mut cluster, &write.clusters().await?)?;
        if let Some(before) = &proposal.before {
            self.guard_files(before, &mut proposal.after)?;
            // A new kubeconfig may be just what a release needs in order to finish.
            proposal.after.cluster.released.cluster = before.cluster.released.cluster;
        }
        Error::check(machine::check::change(
            proposal.before.as_deref(),
            &proposal.after,
            &*write.fleet().await?,
            caller,
        ))?;
        proposal.after.advance();
        let state = write.save(proposal.before.as_deref(), proposal.after).await?;
        write.commit().await?;
        if self.serving.is_some() {
            self.wake(&state, take_over);
        }
        Ok(state)
    }

    /// Forgets a cluster. Its Nodes keep what they have, and another installation may then manage it.
    pub async fn remove_cluster(&self, caller: &Caller, id: &str) -> Result<(), Error> {
        let mut write = self.store.begin().await?;
        let state = visible(caller, write.cluster(id).await?, id)?;
        require_admin(caller, "only an admin removes clusters")?;
        self.guard_cluster(&state)?;
        let making = state.status.pools.iter().filter(|(_, pool)| pool.machines > 0).map(|(group, _)| group);
        let groups: std::collections::BTreeSet<_> =
            state.live_machines().map(|it| &it.group).chain(making).map(Name::as_str).collect();
        if !groups.is_empty() {
            let groups = some_of(&Vec::from_iter(groups), 6);
            let message = format!(
                "it has machines, which would run on with nobody to look after them; first delete the groups {groups}, or use `nodeherd release`"
            );
            return Err(Error::refused(Kind::Invalid, message));
        }
        write.remove_cluster(&state.cluster.uuid).await?;
        write.commit().await?;
        self.let_go_of(&state).await;
        if let Err(error) = self.disown(&state).await {
            tracing::warn!(cluster = %state.cluster.name, "its Lease may still name this installation: {error}");
        }
        self.drop_client(&state.kubeconfig);
        Ok(())
    }

    /// Ends the loop of a cluster that is no longer stored, and waits for other replicas to end theirs.
    pub(crate) async fn let_go_of(&self, state: &ClusterState) {
        let handle = lock(&self.loops).remove(&state.cluster.uuid);
        if let Some(handle) = handle {
            handle.stop().await;
        }
        let is_held_by_a_replica = async || {
            let holder = self.client(&state.kubeconfig).await.ok()?.lease().await.ok()?.lease.holder?;
            Some(self.fresh_roster().await.ok()?.is_peer(&holder))
        };
        let released = async {
            while self.store.is_shared() && is_held_by_a_replica().await == Some(true) {
                tokio::time::sleep(LOOK_AGAIN).await;
            }
        };
        tokio::time::timeout(VALID, released).await.ok();
        self.drop_client(&state.kubeconfig);
        lock(&self.arranged).remove(&state.cluster.uuid);
    }

    async fn disown(&self, state: &ClusterState) -> Result<(), kubernetes::Error> {
        let client = self.reach(state, Purpose::Write).await?;
        let read = client.lease().await?;
        if read.lease.installation.is_some() && self.claimant.refusal(&read.lease).is_none() {
            client.write_lease(&read, &Lease { installation: None, ..read.lease.clone() }).await?;
            // Without the right to do this, none can have been installed.
            client.remove_webhook().await.ok();
        }
        Ok(())
    }
}
