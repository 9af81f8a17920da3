//! `doctor`: asks everything that nodeherd depends on, and writes nothing. The verdicts are the core's.

mod cluster;

use std::sync::Arc;

use futures::future::join_all;
use futures::{FutureExt, StreamExt};
use nodeherd_core::doctor::{self, CheckResult, Finding, Unanswered};
use nodeherd_core::hosts::Host;
use nodeherd_core::model::access::Caller;
use nodeherd_core::model::cluster::{ClusterState, Secret};
use nodeherd_drivers::kubernetes::checks::served_certificate;
use nodeherd_drivers::lxd::{self, ClientIdentity};
use nodeherd_store::{HOST_IDENTITY, SCHEMA_VERSION};

use crate::Error;
use crate::admission::Admission;
use crate::auth::require_admin;
use crate::connections::{Connections, describe_sent};
use crate::context::Context;
use crate::providers::Providers;

const AT_ONCE: usize = 64;

/// The findings about one thing.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Examined {
    /// `store`, `server`, `cluster/NAME` or `host/NAME`.
    pub subject: String,
    /// A finding for each check.
    pub findings: Vec<Finding>,
}

fn examined(subject: &str, findings: impl IntoIterator<Item = Finding>) -> Examined {
    Examined { subject: subject.into(), findings: findings.into_iter().collect() }
}

/// Checks everything that nodeherd depends on.
pub struct Doctor {
    pub(crate) context: Arc<Context>,
    pub(crate) admission: Arc<Admission>,
    pub(crate) connections: Arc<Connections>,
    pub(crate) providers: Arc<Providers>,
}

impl Doctor {
    /// Checks the store, this server, and every cluster and host. With a cluster or a kubeconfig named,
    /// that is the only cluster, and hosts are checked only if it has machines there.
    pub async fn doctor(
        &self,
        caller: &Caller,
        cluster: Option<&str>,
        kubeconfig: Option<&Secret>,
    ) -> Result<Vec<Examined>, Error> {
        require_admin(caller, "only an admin runs doctor")?;
        let context = kubeconfig
            .map(|kubeconfig| describe_sent(caller, kubeconfig))
            .transpose()?
            .map(|description| description.context);
        let (store, stored) = self.examine_store().await;
        let mut all = vec![store];
        if let Some((url, _)) = self.context.https().filter(|(url, _)| url.starts_with("https://")) {
            all.push(examined(
                "server",
                doctor::server(url, served_certificate(url).await, self.context.now()),
            ));
        }
        let is_readable = stored.is_some();
        let chosen = match (cluster, kubeconfig) {
            (Some(id), _) if is_readable => vec![self.context.cluster(caller, id).await?],
            (None, Some(kubeconfig)) => {
                let uid = async { self.connections.client(kubeconfig).await?.uid().await }.await.ok();
                stored
                    .into_iter()
                    .flatten()
                    .filter(|state| Some(&state.cluster.uid) == uid.as_ref())
                    .collect()
            }
            _ => stored.unwrap_or_default(),
        };
        let mut checks = Vec::new();
        for state in &chosen {
            let kubeconfig = kubeconfig.unwrap_or(&state.kubeconfig);
            checks.push(self.examine_cluster(state.cluster.name.as_str(), Some(state), kubeconfig).boxed());
        }
        if let Some((context, kubeconfig)) = context.as_ref().zip(kubeconfig).filter(|_| chosen.is_empty()) {
            checks.push(self.examine_cluster(context, None, kubeconfig).boxed());
        }
        if checks.is_empty() && is_readable {
            let remedy = "to check one that is not, pass --kubeconfig";
            all[0].findings.push(Finding::new(
                CheckResult::Skipped,
                "clusters",
                "none is registered",
                remedy,
            ));
        }
        let is_on_hosts = |state: &Arc<ClusterState>| {
            state
                .scopes()
                .iter()
                .any(|scope| matches!(scope, nodeherd_core::model::machine::ProviderScope::Lxd(_)))
        };
        let has_hosts =
            is_readable && ((cluster.is_none() && kubeconfig.is_none()) || chosen.iter().any(is_on_hosts));
        let clusters = futures::stream::iter(checks).buffered(AT_ONCE).collect::<Vec<_>>().boxed();
        let (clusters, hosts) = futures::join!(clusters, async {
            if has_hosts { self.examine_hosts().await } else { Ok(Vec::new()) }
        });
        Ok([all, clusters, hosts?].concat())
    }

    /// Also gives the clusters, if they can be read.
    async fn examine_store(&self) -> (Examined, Option<Vec<Arc<ClusterState>>>) {
        let failed = |error: nodeherd_store::Error| doctor::database(Err(error.to_string()));
        let facts = match self.context.store.key_facts().await {
            Ok(facts) => facts,
            Err(error) => return (examined("store", [failed(error)]), None),
        };
        let origin = self.context.store.origin();
        let key = doctor::key(&facts);
        let answers = doctor::database(Ok((&origin.name, origin.schema, SCHEMA_VERSION)));
        match self.context.store.clusters().await {
            Ok(clusters) => (examined("store", [answers, key]), Some(clusters)),
            Err(nodeherd_store::Error::Key(_)) if facts.fault.is_some() => {
                (examined("store", [answers, key]), None)
            }
            Err(error) => (examined("store", [failed(error), key]), None),
        }
    }

    async fn examine_hosts(&self) -> Result<Vec<Examined>, Error> {
        let fleet = self.context.store.fleet().await?;
        // Read, and not made at need as it is elsewhere.
        let identity = self.context.store.setting(HOST_IDENTITY).await;
        let identity = identity
            .map(|pem| pem.map(|pem| ClientIdentity(Secret::new(&pem))))
            .map_err(|error| error.to_string());
        let mut hosts: Vec<_> = fleet.hosts.values().collect();
        hosts.sort_by_key(|host| &host.name);
        let mut all = Vec::new();
        for hosts in hosts.chunks(AT_ONCE) {
            all.extend(join_all(hosts.iter().map(|host| examine_host(host, &identity))).await);
        }
        Ok(all)
    }
}

async fn examine_host(host: &Host, identity: &Result<Option<ClientIdentity>, String>) -> Examined {
    let failed = |error| match error {
        lxd::Error::Refused(403, _) => Unanswered::Forbidden,
        other => Unanswered::Failed(other.to_string()),
    };
    let answer = async {
        let identity = identity.as_ref().map_err(|why| Unanswered::Failed(why.clone()))?;
        let client = lxd::Host::new(&host.endpoint, identity.as_ref().ok_or(Unanswered::Forbidden)?);
        client
            .map_err(|error| Unanswered::Failed(error.to_string()))?
            .health()
            .await
            .map(drop)
            .map_err(failed)
    };
    examined(&format!("host/{}", host.name), [doctor::host(&host.name, &host.endpoint.url, &answer.await)])
}
