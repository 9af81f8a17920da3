//! Use cases and the control loops.
//!
//! A use case validates, commits, then wakes the cluster's loop, which is the only writer of Nodes.
//! The loop reports back through the store, so any process can tell how far a change has come.

mod admission;
mod apply;
mod auth;
mod clusters;
pub mod doctor;
mod error;
pub mod explain;
pub mod fleet;
mod groups;
pub mod history;
mod impact;
mod machines;
pub mod metrics;
mod observe;
mod reconcile;
mod release;
pub mod replicas;
pub mod sessions;
mod unattended;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use nodeherd_core::cluster::Secret;
use nodeherd_core::lease::Claimant;
use nodeherd_core::unattended::Strandings;
use nodeherd_drivers::kubernetes::Webhook;
use nodeherd_drivers::openstack::Keystone;
use nodeherd_store::Store;
use tokio_util::sync::CancellationToken;

pub use self::admission::ca_hashes;
pub use self::apply::{ApplyOptions, Preview};
pub use self::auth::new_secret;
pub use self::error::Error;
pub use self::groups::{Written, find_group, find_rule};
pub use self::release::{Kept, ReleaseOptions};
pub use self::unattended::{FilesStatus, Footing};

const INSTALLATION: &str = "installation";
const PARTING: Duration = Duration::from_secs(3);
/// How long the database has to answer a check of readiness.
const READY_WITHIN: Duration = Duration::from_secs(3);

/// How a server differs from a one-shot command.
#[derive(Default)]
pub struct Serving {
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
    /// The token of its admin.
    pub admin_token: Option<Secret>,
    /// Who vouches for tokens that are not its own.
    pub keystone: Option<Keystone>,
}

/// The service behind the API.
pub struct Control {
    store: Store,
    claimant: Claimant,
    /// None in a one-shot command, which runs only the loops that it wakes and watches nothing.
    serving: Option<Serving>,
    loops: Mutex<HashMap<String, reconcile::Handle>>,
    clients: observe::Clients,
    clouds: machines::Connections,
    listings: observe::Listings,
    vouched: auth::Vouched,
    arranged: admission::Arranged,
    awaits_files: AtomicBool,
    strandings: Mutex<Strandings>,
    files: unattended::Files,
    hosts: fleet::Hosts,
    metrics: metrics::Metrics,
    replicas: replicas::Replicas,
    stop: CancellationToken,
}

impl Control {
    /// Starts the service. A server starts a loop for every cluster.
    pub async fn start(store: Store, serving: Option<Serving>) -> Result<Arc<Self>, Error> {
        if let Some(name) = serving.as_ref().and_then(|serving| serving.installation.as_ref()) {
            let mut write = store.begin().await?;
            write.set(INSTALLATION, name).await?;
            write.commit().await?;
        }
        let claimant = Claimant {
            identity: format!(
                "{}_{}_{}",
                nodeherd_drivers::host::name().unwrap_or_default(),
                std::process::id(),
                uuid::Uuid::new_v4().simple()
            ),
            installation: store.setting_or(INSTALLATION, uuid::Uuid::new_v4().to_string()).await?,
            server: serving.as_ref().map(|serving| serving.url.clone()),
        };
        let control = Arc::new(Self {
            store,
            claimant,
            serving,
            loops: Mutex::default(),
            clients: observe::Clients::default(),
            clouds: machines::Connections::default(),
            listings: observe::Listings::default(),
            vouched: auth::Vouched::default(),
            arranged: admission::Arranged::default(),
            awaits_files: AtomicBool::new(false),
            strandings: Mutex::default(),
            files: unattended::Files::default(),
            hosts: fleet::Hosts::default(),
            metrics: metrics::Metrics::default(),
            replicas: replicas::Replicas::default(),
            stop: CancellationToken::new(),
        });
        if let Some(serving) = &control.serving {
            if control.store.is_shared() {
                control.join().await?;
                tokio::spawn(control.clone().keep_beating());
                tokio::spawn(control.clone().follow_shared_operations());
            }
            for state in control.store.clusters().await? {
                control.wake(&state, serving.take_over);
            }
            tokio::spawn(control.clone().follow_store());
            tokio::spawn(control.clone().watch_hosts());
        }
        Ok(control)
    }

    /// Says whether the server has files that have yet to come into force for the first time.
    pub fn set_awaits_files(&self, awaits: bool) {
        self.awaits_files.store(awaits, Ordering::Relaxed);
    }

    /// Why the service is not ready, if it is not.
    pub async fn unready(&self) -> Option<&'static str> {
        if self.stop.is_cancelled() {
            Some("the server is stopping")
        } else if self.awaits_files.load(Ordering::Relaxed) {
            Some("the server's files have never been in force; its log says why")
        } else {
            let answer = tokio::time::timeout(READY_WITHIN, self.store.setting(INSTALLATION)).await;
            (!matches!(answer, Ok(Ok(_)))).then_some("the database does not answer")
        }
    }

    /// The URL and certificate fingerprint by which `lxc` knows this server, if it serves HTTPS.
    pub fn https(&self) -> Option<(&str, &str)> {
        let serving = self.serving.as_ref()?;
        Some((&serving.url, serving.fingerprint.as_deref()?))
    }

    /// Stops every loop, releases the Leases and closes the store.
    pub async fn stop(&self) {
        self.stop.cancel();
        let handles: Vec<_> = lock(&self.loops).drain().map(|(_, handle)| handle.stop()).collect();
        futures::future::join_all(handles).await;
        // A database that does not answer must not keep the process from ending.
        let part = async {
            self.leave().await;
            self.store.close().await;
        };
        if self.store.is_shared() {
            tokio::time::timeout(PARTING, part).await.ok();
        } else {
            part.await;
        }
    }
}

/// No lock here guards an invariant that a panic could break.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
