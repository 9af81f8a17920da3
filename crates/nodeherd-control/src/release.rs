//! `release`: ceasing to manage, and leaving what is there.
//!
//! ```text
//! release (store it, wake the loop) -> the loop clears the Nodes -> for a whole cluster: finish_release
//! ```

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use nodeherd_core::gitops::managed::refusal_to_release;
use nodeherd_core::lease::Lease;
use nodeherd_core::machine::adopt_machines;
use nodeherd_core::model::access::{Caller, Consent};
use nodeherd_core::model::cluster::ClusterState;
use nodeherd_core::model::keys::Key;
use nodeherd_core::model::name::Owner;
use nodeherd_core::model::node::Node;
use nodeherd_core::model::problem::Kind;
use nodeherd_core::plan::Desired;
use nodeherd_core::release::{
    Release, check_keeps_values, check_machines_can_go, check_not_released, check_release_is_done,
    release_keys,
};
use nodeherd_drivers::kubernetes::{self, Cluster};

use crate::Error;
use crate::auth::{require_admin, require_writer};
use crate::changes::{Changes, Edit, EditOptions};
use crate::connections::{Connections, Purpose};
use crate::context::{Context, commit, visible};
use crate::gitops::Gitops;
use crate::providers::Providers;
use crate::reconcile::Reconcilers;

/// The keys that stay on the Nodes, by the group or rule that had them.
pub type Kept = BTreeMap<Owner, BTreeSet<Key>>;

/// How a release goes about it.
#[derive(Debug, Clone, Copy, Default)]
pub struct ReleaseOptions {
    /// Write to a cluster that another installation serves.
    pub take_over: bool,
    /// Go ahead although other groups or rules would then change values, or machines are in the way.
    pub allow_changes: bool,
}

fn unavailable(error: impl std::fmt::Display) -> Error {
    Error::Unavailable(error.to_string())
}

/// Stops managing a cluster, a group, a rule or a key.
pub struct Releases {
    pub(crate) context: Arc<Context>,
    pub(crate) connections: Arc<Connections>,
    pub(crate) gitops: Arc<Gitops>,
    pub(crate) changes: Arc<Changes>,
    pub(crate) providers: Arc<Providers>,
    pub(crate) reconcilers: Arc<Reconcilers>,
}

impl Releases {
    /// Stores a release and wakes the loop. Returns the generation that carries it out.
    pub async fn release(
        &self,
        caller: &Caller,
        cluster: &str,
        release: &Release,
        options: ReleaseOptions,
    ) -> Result<(u64, Kept), Error> {
        let seen = self.context.cluster(caller, cluster).await?;
        require_writer(caller)?;
        if release.is_whole() || options.take_over {
            require_admin(caller, "only an admin releases a whole cluster, or takes over")?;
        }
        if release.is_whole() {
            self.gitops.guard_cluster(&seen)?;
        } else {
            check_not_released(&seen)?;
        }
        let client = self.connections.reach(&seen, Purpose::Write).await.map_err(unavailable)?;
        let listing = self.connections.list(&seen, &client).await.map_err(unavailable)?;
        let nodes = &listing.1.nodes;
        let mut found = ClusterState::clone(&seen);
        let machine_listings = self.providers.list_scopes(&seen).await;
        adopt_machines(&mut found, &machine_listings);
        let mut after = found.clone();
        let kept = release_keys(&mut after, release, nodes, self.context.now())?;
        let guarded = self.gitops.guard_files(&seen, &mut after);
        guarded.map_err(|error| refusal_to_release(&seen, kept.keys()).map_or(error, Into::into))?;
        // Without its marks a machine is an ordinary instance, whose tenant can read its join token.
        if after.live_machines().any(|machine| {
            after.releases_machines_of(&machine.group) && !found.releases_machines_of(&machine.group)
        }) {
            require_admin(caller, "only an admin releases machines")?;
        }
        if !release.is_whole() {
            Error::check(nodeherd_core::validate::together(&after))?;
        }
        if !options.allow_changes {
            check_machines_can_go(&after, nodes)?;
            self.check_keeps_values(&found, &after, nodes).await?;
        }

        let change = |edit: &mut Edit| {
            adopt_machines(&mut edit.state, &machine_listings);
            let kept = release_keys(&mut edit.state, release, nodes, self.context.now())?;
            edit.named.extend(kept.keys().cloned());
            Ok(kept)
        };
        let edit = EditOptions { take_over: options.take_over, is_only_stored: false };
        // This route is nodeherd's own, so its clients can answer, by `allow_changes`.
        let is_asked_by_field = caller.consent == Consent::CannotAsk && !options.allow_changes;
        let caller = if is_asked_by_field { caller.with(Consent::Ask(None)) } else { caller.clone() };
        match self.changes.make(&caller, &seen.cluster.uuid, edit, change).await {
            Err(harm @ Error::Unagreed(_)) if is_asked_by_field => {
                Err(Error::refused(Kind::Invalid, format!("{harm}; set allow_changes to accept it")))
            }
            made => made.map(|made| (made.state.cluster.generation, made.value)),
        }
    }

    async fn check_keeps_values(
        &self,
        before: &ClusterState,
        after: &ClusterState,
        nodes: &[Node],
    ) -> Result<(), Error> {
        let mut old = Desired::new(before);
        let mut new = Desired::new(after);
        let now = self.context.now();
        self.connections.load_launch_keys(before, &mut old, nodes.iter()).await?;
        self.connections.load_launch_keys(after, &mut new, nodes.iter()).await?;
        Ok(check_keeps_values(&old, &new, nodes, now)?)
    }

    /// Forgets a released cluster whose Nodes are clear, and deletes the webhook, the policy and the
    /// Lease. Returns what could not be deleted, each with the reason.
    pub async fn finish_release(&self, caller: &Caller, cluster: &str) -> Result<Vec<String>, Error> {
        let seen = self.context.cluster(caller, cluster).await?;
        require_admin(caller, "only an admin releases a whole cluster")?;
        check_release_is_done(&seen)?;
        let client = self.connections.reach(&seen, Purpose::Write).await.map_err(unavailable)?;

        // It is forgotten first, or a server would start its loop again and put everything back.
        let mut write = self.context.store.begin().await?;
        let state = visible(caller, write.cluster(&seen.cluster.uuid).await?, cluster)?;
        check_release_is_done(&state)?;
        write.remove_cluster(&state.cluster.uuid).await?;
        commit(caller, write).await?;
        self.reconcilers.stop_loop(&state).await;
        Ok(self.clear(&client).await)
    }

    async fn clear(&self, client: &Cluster) -> Vec<String> {
        let left = |what: &str, error: &kubernetes::Error| match error {
            kubernetes::Error::Status { message, .. } | kubernetes::Error::Denied { message, .. } => {
                format!("{what}: {message}")
            }
            other => format!("{what}: {other}"),
        };
        let lease = "the Lease kube-system/nodeherd";
        let read = match client.lease().await {
            Ok(read) => read,
            Err(error) => return vec![left(lease, &error)],
        };
        let is_held =
            read.lease.holder.as_ref().is_some_and(|holder| *holder != self.context.lease_identity.identity);
        if is_held || self.context.lease_identity.refusal(&read.lease).is_some() {
            return vec![format!(
                "{lease}, the webhook and the policy: another nodeherd has taken the cluster since"
            )];
        }
        let outcomes = [
            ("the MutatingWebhookConfiguration nodeherd-registration", client.remove_webhook().await),
            (
                "the ValidatingAdmissionPolicy nodeherd-annotations and its binding",
                client.remove_annotation_policy().await,
            ),
        ];
        // Whoever may not even look is no server, and most likely never had one that installed them.
        let is_blind = |error: &kubernetes::Error| matches!(error, kubernetes::Error::Denied { verb, .. } if verb == "get");
        let mut remains: Vec<_> = (outcomes.iter())
            .filter_map(|(what, outcome)| Some((what, outcome.as_ref().err()?)))
            .filter(|(_, error)| {
                !is_blind(error) || self.context.serving.as_ref().is_some_and(|server| server.installs_policy)
            })
            .map(|(what, error)| left(what, error))
            .collect();
        if read.resource_version.is_some()
            && let Err(error) = client.delete_lease(&read).await
        {
            // Emptied, it at least turns nobody away.
            client.write_lease(&read, &Lease::default()).await.ok();
            remains.push(left(lease, &error));
        }
        remains
    }
}
