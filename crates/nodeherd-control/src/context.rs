//! What every service shares: the store, the clock, and whether this process is a server.

use std::sync::Arc;

use jiff::Timestamp;
use nodeherd_core::lease::LeaseIdentity;
use nodeherd_core::model::access::{Caller, Consent};
use nodeherd_core::model::cluster::{ClusterState, Secret};
use nodeherd_drivers::kubernetes::Webhook;
use nodeherd_drivers::openstack::Keystone;
use nodeherd_store::{Store, Write};
use tokio_util::sync::CancellationToken;

use crate::metrics::Metrics;
use crate::{Clock, Error};

/// Another project's cluster does not exist for the caller.
pub(crate) fn visible(
    caller: &Caller,
    state: Option<Arc<ClusterState>>,
    id: &str,
) -> Result<Arc<ClusterState>, Error> {
    state.filter(|state| caller.sees(&state.cluster.project)).ok_or_else(|| Error::missing("cluster", id))
}

/// Commits a write that can have no hazard. For a dry run, it is taken back and its changes are returned.
pub(crate) async fn commit(caller: &Caller, write: Write<'_>) -> Result<(), Error> {
    if caller.consent == Consent::DryRun {
        return Err(Error::dry_run(write.changes().to_vec()));
    }
    Ok(write.commit().await?)
}

/// How a server differs from a one-shot command.
#[derive(Default)]
pub struct ServerOptions {
    /// The URL at which others reach it.
    pub url: String,
    /// The fingerprint of the certificate that it serves HTTPS with, if it does.
    pub fingerprint: Option<String>,
    /// The name under which it claims clusters. The store remembers it; at first it is a random id.
    pub installation: Option<String>,
    /// Whether it takes its clusters over from other installations as it starts.
    pub take_over: bool,
    /// Whether it installs the admission policy, rather than leave that to a chart.
    pub installs_policy: bool,
    /// How API servers call its webhook, if that is on.
    pub webhook: Option<Webhook>,
    /// The namespace for the pods of operations. With none, it runs no operation.
    pub operations_namespace: Option<String>,
    /// The host and port at which cluster autoscalers reach it, if it answers them.
    pub autoscaler_address: Option<String>,
    /// The token of its admin.
    pub admin_token: Option<Secret>,
    /// Who vouches for tokens that are not its own.
    pub keystone: Option<Keystone>,
}

/// The setting that holds the name under which this store's servers claim clusters.
pub(crate) const INSTALLATION: &str = "installation";

/// What every service shares.
pub(crate) struct Context {
    pub store: Store,
    /// Who this process is to a cluster's Lease.
    pub lease_identity: LeaseIdentity,
    /// None in a one-shot command, which runs only the loops that it wakes and watches nothing.
    pub serving: Option<ServerOptions>,
    pub metrics: Metrics,
    pub clock: Clock,
    /// Cancelled when the process stops.
    pub stop: CancellationToken,
}

impl Context {
    pub async fn new(store: Store, serving: Option<ServerOptions>, clock: Clock) -> Result<Self, Error> {
        if let Some(name) = serving.as_ref().and_then(|serving| serving.installation.as_ref()) {
            let mut write = store.begin().await?;
            write.set(INSTALLATION, name).await?;
            write.commit().await?;
        }
        let host = nodeherd_drivers::host::name().unwrap_or_default();
        let lease_identity = LeaseIdentity {
            identity: format!("{host}_{}_{}", std::process::id(), uuid::Uuid::new_v4().simple()),
            installation: store.setting_or(INSTALLATION, uuid::Uuid::new_v4().to_string()).await?,
            server: serving.as_ref().map(|serving| serving.url.clone()),
        };
        Ok(Self {
            store,
            lease_identity,
            serving,
            metrics: Metrics::default(),
            clock,
            stop: CancellationToken::new(),
        })
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    pub fn is_server(&self) -> bool {
        self.serving.is_some()
    }

    /// The namespace for the pods of operations, if this process runs those.
    pub fn operations_namespace(&self) -> Option<&str> {
        self.serving.as_ref()?.operations_namespace.as_deref()
    }

    /// Where cluster autoscalers reach this server, if it answers them.
    pub fn autoscaler_address(&self) -> Option<&str> {
        self.serving.as_ref()?.autoscaler_address.as_deref()
    }

    /// Why no operation may be started here, if none may.
    pub fn operations_refusal(&self) -> Option<&'static str> {
        self.operations_namespace().is_none().then_some(
            "operations are root on their Nodes, and so are off; only a server runs them, with \
            `nodeherd serve --allow-operations` or the chart's operations.enabled",
        )
    }

    /// This server's URL and certificate fingerprint, if it serves HTTPS.
    pub fn https(&self) -> Option<(&str, &str)> {
        let serving = self.serving.as_ref()?;
        Some((&serving.url, serving.fingerprint.as_deref()?))
    }

    /// The caller's cluster with this name or uuid, as stored.
    pub async fn cluster(&self, caller: &Caller, id: &str) -> Result<Arc<ClusterState>, Error> {
        visible(caller, self.store.cluster(id).await?, id)
    }

    /// The caller's clusters, as stored.
    pub async fn clusters(&self, caller: &Caller) -> Result<Vec<Arc<ClusterState>>, Error> {
        let mut clusters = self.store.clusters().await?;
        clusters.retain(|state| caller.sees(&state.cluster.project));
        Ok(clusters)
    }
}
