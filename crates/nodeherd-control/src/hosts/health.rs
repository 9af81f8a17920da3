//! Keeping up with the health and the instances of hosts.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use nodeherd_core::hosts::instance::Entry;
use nodeherd_core::hosts::placement::Load;
use nodeherd_core::hosts::{Config, DEFAULT_PROJECT, Fleet, Host, Id, is_marked};
use nodeherd_core::model::access::Caller;
use nodeherd_store::{Instances, Write};
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;

use super::{HostClient, Hosts};
use crate::Error;
use crate::metrics::Driver;

const CHECK_EVERY: Duration = Duration::from_secs(5);
const RECHECK_TIMEOUT: Duration = Duration::from_secs(2);
const CHECKS_AT_ONCE: usize = 64;

/// Those of a host's projects that are someone else's.
pub(super) fn foreign(projects: &BTreeMap<String, Config>) -> Vec<String> {
    let unmarked = projects.iter().filter(|(name, config)| *name != DEFAULT_PROJECT && !is_marked(config));
    unmarked.map(|(name, _)| name.clone()).collect()
}

impl Hosts {
    /// The hosts that the caller may know of, as they are now, and how many instances each has.
    pub async fn hosts(self: &Arc<Self>, caller: &Caller) -> Result<(Arc<Fleet>, Load), Error> {
        self.refresh_hosts().await?;
        Ok((self.fleet(caller).await?, self.context.store.load_of_hosts().await?))
    }

    /// Checks every host again and again. One whose last check still runs is passed over, not waited for.
    /// Only the eldest replica checks, or one that cannot reach a host would have it flap.
    pub(crate) async fn watch_hosts(self: Arc<Self>) {
        let mut checks = HashMap::<Id, JoinHandle<()>>::new();
        let turns = Arc::new(Semaphore::new(CHECKS_AT_ONCE));
        loop {
            checks.retain(|_, check| !check.is_finished());
            let fleet = self.context.store.fleet().await.unwrap_or_default();
            self.tidy_links(&fleet).await;
            let is_eldest = self.replicas.is_eldest();
            if is_eldest && fleet.moves().next().is_some() {
                let hosts = self.clone();
                let fleet = fleet.clone();
                tokio::spawn(async move {
                    hosts.context.stop.run_until_cancelled(hosts.finish_lapsed_moves(&fleet)).await
                });
            }
            for &id in fleet.hosts.keys().filter(|_| is_eldest) {
                let hosts = self.clone();
                let turns = turns.clone();
                let check = async move {
                    let _turn = turns.acquire().await;
                    if let Some(Err(error)) =
                        hosts.context.stop.run_until_cancelled(hosts.check_host(id, Duration::MAX)).await
                    {
                        tracing::debug!("cannot check a host: {error}");
                    }
                };
                checks.entry(id).or_insert_with(|| tokio::spawn(check));
            }
            if self.context.stop.run_until_cancelled(tokio::time::sleep(CHECK_EVERY)).await.is_none() {
                return;
            }
        }
    }

    /// Makes what is stored about hosts true now, where no server keeps it so.
    pub(crate) async fn refresh_hosts(self: &Arc<Self>) -> Result<(), Error> {
        if self.context.is_server() {
            return Ok(());
        }
        let fleet = self.context.store.fleet().await?;
        Box::pin(self.finish_lapsed_moves(&fleet)).await;
        let ids: Vec<_> = fleet.hosts.keys().copied().collect();
        let checks = futures::stream::iter(ids).map(|id| self.check_host(id, RECHECK_TIMEOUT));
        checks.buffer_unordered(CHECKS_AT_ONCE).collect::<Vec<_>>().await.into_iter().collect()
    }

    /// A host that is known to be down is waited for no longer than `patience`.
    async fn check_host(&self, id: Id, patience: Duration) -> Result<(), Error> {
        let host = self.host(&*self.context.store.fleet().await?, id).await?;
        let was_offline = host.host.offline.is_some();
        let health =
            tokio::time::timeout(if was_offline { patience } else { Duration::MAX }, host.client().health());
        let Ok(health) = health.await else { return Ok(()) };
        if health.is_ok() {
            self.refresh_instances(&host).await;
        } else {
            self.context.metrics.count_error(Driver::Lxd);
        }
        // A replica that was frozen in mid-check would take the silence for the host's.
        if health.is_err() == was_offline || (self.context.is_server() && !self.replicas.is_eldest()) {
            return Ok(());
        }
        self.set_offline(&host, health.err().map(|error| error.to_string())).await
    }

    pub(super) async fn set_offline(&self, host: &HostClient, offline: Option<String>) -> Result<(), Error> {
        if let Some(why) = &offline {
            tracing::warn!(host = host.name(), "offline: {why}");
        } else {
            tracing::info!(host = host.name(), "online");
        }
        self.note_of_host(host, |host| host.offline = offline).await
    }

    async fn note_of_host(&self, host: &HostClient, change: impl FnOnce(&mut Host)) -> Result<(), Error> {
        let mut edit = self.begin_edit(&Caller::LOCAL).await?;
        edit.after.change_host(host.id, change);
        edit.commit().await.map(drop)
    }

    /// Brings the index into step with a host's instances. A failure changes nothing.
    pub(crate) async fn refresh_instances(&self, host: &HostClient) {
        let listing = async {
            let _turn = host.link.refreshing.lock().await;
            let began = self.context.store.moment().await?;
            let known = self.context.store.instances(Instances::On(host.id)).await?;
            let now = self.context.now();
            let reserved: Vec<_> = known
                .iter()
                .filter(|entry| entry.reserved_at.is_some())
                .map(|entry| &entry.address)
                .collect();
            let inventory = host.client().inventory(&reserved).await.map_err(|error| host.error(error))?;
            // After the instances, and stored before them, so that none is ever taken for a tenant's.
            let others = foreign(&host.client().projects().await.map_err(|error| host.error(error))?);
            if self
                .context
                .store
                .fleet()
                .await?
                .hosts
                .get(&host.id)
                .is_some_and(|stored| stored.foreign_projects != others)
            {
                self.note_of_host(host, |host| host.foreign_projects = others).await?;
            }
            let (found, gone) = inventory.differences(host.id, &known, now);
            if found.is_empty() && gone.is_empty() {
                return Ok(());
            }
            let mut write = self.context.store.begin().await?;
            // Another replica may have stored a later reading in the meantime.
            if let Some(began) = began
                && !write.is_latest_listing(host.id, began).await?
            {
                return Ok(());
            }
            record(write, &found, &gone).await
        };
        if let Err(error) = listing.await {
            tracing::debug!(host = host.name(), "cannot list its instances: {error}");
        }
    }

    pub(crate) async fn record_instances(&self, found: &[Entry], gone: &[Entry]) -> Result<(), Error> {
        if found.is_empty() && gone.is_empty() {
            return Ok(());
        }
        record(self.context.store.begin().await?, found, gone).await
    }
}

async fn record(mut write: Write<'_>, found: &[Entry], gone: &[Entry]) -> Result<(), Error> {
    for entry in found {
        write.put_instance(entry).await?;
    }
    for entry in gone {
        write.drop_instance(entry).await?;
    }
    Ok(write.commit().await?)
}
