//! Building the services, and starting and stopping them together.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use nodeherd_core::edit;
use nodeherd_core::model::access::{Caller, Consent};
use nodeherd_core::model::cluster::{ClusterState, Secret};
use nodeherd_core::model::problem::Kind;
use nodeherd_core::preview::Preview;
use nodeherd_drivers::kubernetes::{self, Cluster};
use nodeherd_store::{Location, Store};

use crate::Error;
use crate::admission::Admission;
use crate::apply::Applier;
use crate::audit::AuditLog;
use crate::auth::Auth;
use crate::autoscaler::Autoscaler;
use crate::changes::{Changes, admit};
use crate::clock::Clock;
use crate::clusters::Clusters;
use crate::connections::{Connections, Purpose};
use crate::context::{Context, INSTALLATION, ServerOptions};
use crate::custom::{self, ReadObject};
use crate::doctor::Doctor;
use crate::gitops::Gitops;
use crate::groups::Groups;
use crate::host_maintenance::HostMaintenance;
use crate::hosts::Hosts;
use crate::loops::Loops;
use crate::metrics::Metrics;
use crate::node_drains::NodeDrains;
use crate::operations::Operations;
use crate::pods::Pods;
use crate::providers::Providers;
use crate::reconcile::Reconcilers;
use crate::release::Releases;
use crate::replicas::Replicas;

/// How long a shared database has to take note that this replica leaves.
const LEAVE_WITHIN: Duration = Duration::from_secs(3);
/// How long the database has to answer a check of readiness.
const READY_WITHIN: Duration = Duration::from_secs(3);

/// The services behind the API.
pub struct Control {
    /// Answers the registration webhook.
    pub admission: Arc<Admission>,
    /// `plan` and `apply`.
    pub applier: Applier,
    /// Who changed what.
    pub audit_log: AuditLog,
    /// Tokens and console sessions.
    pub auth: Auth,
    /// Answers cluster autoscalers.
    pub autoscaler: Autoscaler,
    /// The path of every change.
    pub changes: Arc<Changes>,
    /// Registering and reading clusters.
    pub clusters: Clusters,
    /// Reading from API servers.
    pub connections: Arc<Connections>,
    /// `doctor`.
    pub doctor: Doctor,
    /// The files of `serve -f`.
    pub gitops: Arc<Gitops>,
    /// Changing one group or rule.
    pub groups: Groups,
    /// Draining and removing hosts.
    pub host_maintenance: HostMaintenance,
    /// Hosts, projects and instances.
    pub hosts: Arc<Hosts>,
    /// `node drain` and `undrain`.
    pub node_drains: NodeDrains,
    /// Questions about pods.
    pub pods: Pods,
    /// Retrying, cancelling and deleting operations.
    pub operations: Operations,
    /// Reading machines.
    pub providers: Arc<Providers>,
    /// `release`.
    pub releases: Releases,
    context: Arc<Context>,
    reconcilers: Arc<Reconcilers>,
}

impl Control {
    /// Starts the services. With `serving` this process is a server, and starts a loop for every cluster.
    pub async fn start(
        store: Store,
        serving: Option<ServerOptions>,
        clock: Clock,
    ) -> Result<Arc<Self>, Error> {
        let control = Self::build(Arc::new(Context::new(store, serving, clock).await?));
        if let Some(serving) = &control.context.serving {
            control.start_background_work(serving.take_over).await?;
        }
        Ok(Arc::new(control))
    }

    /// Services that know one cluster, as the objects in its API and their statuses show it. Their store is in memory.
    pub async fn mirror(kubeconfig: &Secret, read: ReadObject, clock: Clock) -> Result<Arc<Self>, Error> {
        let unavailable = |error: kubernetes::Error| Error::Unavailable(error.to_string());
        let client = Cluster::connect(kubeconfig).await.map_err(unavailable)?;
        let objects = custom::list(&client, read).await.map_err(unavailable)?;
        let store = Store::open(&Location::Memory).await?;
        // It speaks for the server, which is then no stranger to it.
        let read = client.lease().await.unwrap_or_default();
        if let Some(installation) = read.lease.installation {
            store.setting_or(INSTALLATION, installation.name).await?;
        }
        let control = Self::build(Arc::new(Context::new(store, None, clock).await?));
        control.connections.remember(kubeconfig, client);
        let mut registration =
            control.connections.probe(&Caller::LOCAL, kubeconfig, Purpose::Read).await?.registration;
        let reported =
            objects.objects.values().find_map(|object| Some(object.reported.as_ref()?.cluster.clone()));
        let record = read.record.filter(|record| record.follows_crds);
        if reported.is_none() && record.is_none() {
            let message =
                format!("no `nodeherd serve --crds` follows the cluster at {}", registration.api_address);
            return Err(Error::refused(Kind::Missing, message));
        }
        registration.name = reported.or(record.and_then(|record| record.name)).unwrap_or(registration.name);
        let state = objects.mirror(&edit::register(registration, control.now()), control.now());
        let mut write = control.context.store.begin().await?;
        write.save(admit(Vec::new(), None, &Consent::Yes, Preview::default)?.cover(None, state)?).await?;
        write.commit().await?;
        Ok(Arc::new(control))
    }

    fn build(context: Arc<Context>) -> Self {
        let loops = Arc::new(Loops::default());
        let replicas = Arc::new(Replicas::new(context.clone(), loops.clone()));
        let connections = Arc::new(Connections::new(context.clone(), loops.clone()));
        let admission = Arc::new(Admission::new(context.clone(), loops.clone(), replicas.clone()));
        let gitops = Arc::new(Gitops::new(context.clone(), replicas.clone()));
        let hosts = Arc::new(Hosts::new(context.clone(), replicas.clone(), gitops.clone()));
        let providers = Arc::new(Providers::new(context.clone(), connections.clone(), hosts.clone()));
        let reconcilers = Arc::new(Reconcilers {
            context: context.clone(),
            loops: loops.clone(),
            replicas: replicas.clone(),
            connections: connections.clone(),
            admission: admission.clone(),
            hosts: hosts.clone(),
            providers: providers.clone(),
        });
        let changes = Arc::new(Changes {
            context: context.clone(),
            connections: connections.clone(),
            gitops: gitops.clone(),
            providers: providers.clone(),
            reconcilers: reconcilers.clone(),
        });
        Self {
            applier: Applier {
                reviews: tokio::sync::Semaphore::new(2),
                context: context.clone(),
                connections: connections.clone(),
                gitops: gitops.clone(),
                changes: changes.clone(),
                reconcilers: reconcilers.clone(),
            },
            groups: Groups {
                context: context.clone(),
                connections: connections.clone(),
                changes: changes.clone(),
                providers: providers.clone(),
                reconcilers: reconcilers.clone(),
            },
            pods: Pods { context: context.clone(), changes: changes.clone() },
            node_drains: NodeDrains {
                context: context.clone(),
                changes: changes.clone(),
                reconcilers: reconcilers.clone(),
            },
            operations: Operations { context: context.clone(), changes: changes.clone() },
            releases: Releases {
                context: context.clone(),
                connections: connections.clone(),
                gitops: gitops.clone(),
                changes: changes.clone(),
                providers: providers.clone(),
                reconcilers: reconcilers.clone(),
            },
            clusters: Clusters {
                loops,
                context: context.clone(),
                connections: connections.clone(),
                gitops: gitops.clone(),
                changes: changes.clone(),
                providers: providers.clone(),
                reconcilers: reconcilers.clone(),
            },
            host_maintenance: HostMaintenance {
                context: context.clone(),
                hosts: hosts.clone(),
                changes: changes.clone(),
                reconcilers: reconcilers.clone(),
            },
            doctor: Doctor {
                admission: admission.clone(),
                context: context.clone(),
                connections: connections.clone(),
                providers: providers.clone(),
            },
            autoscaler: Autoscaler::new(context.clone(), reconcilers.clone()),
            audit_log: AuditLog { context: context.clone() },
            auth: Auth::new(context.clone(), replicas),
            admission,
            connections,
            gitops,
            changes,
            hosts,
            providers,
            context,
            reconcilers,
        }
    }

    async fn start_background_work(&self, take_over: bool) -> Result<(), Error> {
        if self.context.store.is_shared() {
            // First, so that other replicas know this one by the time it asks for a Lease.
            self.reconcilers.replicas.join().await?;
            tokio::spawn(self.reconcilers.replicas.clone().keep_beating());
            tokio::spawn(self.hosts.clone().follow_shared_operations());
        }
        for state in self.context.store.clusters().await? {
            self.reconcilers.carry_out(&state, take_over, None);
        }
        tokio::spawn(self.reconcilers.clone().follow_store());
        tokio::spawn(self.hosts.clone().watch_hosts());
        Ok(())
    }

    /// The time of day.
    pub fn now(&self) -> Timestamp {
        self.context.now()
    }

    /// Whether this server, or a replica of it, holds a cluster's Lease.
    pub fn serves(&self, state: &ClusterState) -> bool {
        let uuid = &state.cluster.uuid;
        self.reconcilers.loops.holds(uuid) || self.reconcilers.replicas.roster().a_peer_holds(uuid)
    }

    /// The metrics of this process.
    pub fn metrics(&self) -> &Metrics {
        &self.context.metrics
    }

    /// All metrics, as OpenMetrics text.
    pub async fn scrape(&self, caller: &Caller) -> Result<String, Error> {
        self.context.metrics.scrape(&self.context.store, caller).await
    }

    /// The URL and certificate fingerprint by which `lxc` knows this server, if it serves HTTPS.
    pub fn https(&self) -> Option<(&str, &str)> {
        self.context.https()
    }

    /// What this server and its replicas go by.
    pub fn installation(&self) -> &str {
        &self.context.lease_identity.installation
    }

    /// Why the service is not ready, if it is not.
    pub async fn unready(&self) -> Option<&'static str> {
        if self.context.stop.is_cancelled() {
            Some("the server is stopping")
        } else if self.gitops.awaits_files() {
            Some("the server's files have never been in force; its log says why")
        } else {
            let answer = tokio::time::timeout(READY_WITHIN, self.context.store.setting(INSTALLATION)).await;
            (!matches!(answer, Ok(Ok(_)))).then_some("the database does not answer")
        }
    }

    /// Stops every loop, releases the Leases and closes the store.
    pub async fn stop(&self) {
        self.context.stop.cancel();
        self.reconcilers.loops.stop_all().await;
        let leave = async {
            self.reconcilers.replicas.leave().await;
            self.context.store.close().await;
        };
        if self.context.store.is_shared() {
            // A database that does not answer must not keep the process from ending.
            tokio::time::timeout(LEAVE_WITHIN, leave).await.ok();
        } else {
            leave.await;
        }
    }
}
