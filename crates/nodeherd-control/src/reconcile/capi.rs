//! The part of a session that keeps Cluster API's objects. It is a task of its own, so that a slow
//! management cluster holds up no Node.
//!
//! ```text
//! list -> plan -> store the record -> write -> tell the session -> pause
//! ```

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use nodeherd_core::capi::{CapiError, GroupPlan, Plan, RepeatedWrites, capi_groups, unlisted_pool};
use nodeherd_core::change::Admitted;
use nodeherd_core::model::capi::CapiRecord;
use nodeherd_core::model::cluster::ClusterState;
use nodeherd_core::model::name::Name;
use nodeherd_core::model::scope::WriteScope;
use nodeherd_core::model::status::PoolStatus;
use nodeherd_core::retry::Backoff;
use nodeherd_drivers::kubernetes::Cluster;
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tracing::Instrument;

use super::fault::Fault;
use super::guard::guarded;
use super::{Loop, Reconcilers};
use crate::loops::Deadline;

/// The pause between passes while a group has work to do. It grows while there is no news.
const BUSY: Backoff = Backoff::millis(100, 5000);
const PAUSE_AT_REST: Duration = Duration::from_secs(15);

type Pools = BTreeMap<Name, PoolStatus>;

/// The session's end of the task.
pub(super) struct Capi {
    wake: Arc<Notify>,
    /// The generation of the last pass, and what it found.
    found: watch::Receiver<(u64, Pools)>,
    scope: WriteScope,
}

struct Runner {
    services: Arc<Reconcilers>,
    uuid: String,
    wake: Arc<Notify>,
    found: watch::Sender<(u64, Pools)>,
    scope: WriteScope,
}

impl Capi {
    pub fn start(cluster_loop: &Loop, deadline: Deadline, background: &mut JoinSet<Fault>) -> Self {
        let wake = Arc::<Notify>::default();
        let (sender, found) = watch::channel((0, Pools::new()));
        let runner = Runner {
            services: cluster_loop.services.clone(),
            uuid: cluster_loop.uuid.clone(),
            wake: wake.clone(),
            found: sender,
            scope: cluster_loop.signals.scope(),
        };
        let task = async move {
            let (Ok(Err(fault)) | Err(fault)) = guarded(deadline, runner.run()).await;
            fault
        };
        background.spawn(task.in_current_span());
        Self { wake, found, scope: cluster_loop.signals.scope() }
    }

    /// Has the task look at a new generation.
    pub fn wake(&self) {
        self.wake.notify_one();
    }

    /// Ends when there is news, or with false if the task has ended.
    pub async fn changed(&mut self) -> bool {
        self.found.changed().await.is_ok()
    }

    /// How the groups stand. They are pending until this generation has been looked at.
    pub fn pools(&self, state: &ClusterState) -> Pools {
        let (generation, pools) = &*self.found.borrow();
        let mut pools = pools.clone();
        if *generation < state.cluster.generation {
            pools.extend(
                capi_groups(state)
                    .into_iter()
                    .filter(|name| self.scope.includes_group(name))
                    .map(|name| (name.clone(), unlisted_pool(state, name))),
            );
        }
        pools
    }
}

impl Runner {
    async fn run(self) -> Result<Infallible, Fault> {
        let mut quiet_passes = 0_u32;
        let mut repeats = RepeatedWrites::default();
        loop {
            let state = self.state().await?;
            let Some(plan) = self.plan(&state).await? else { continue };
            repeats.count(state.cluster.generation, &plan);
            let each = plan.groups.into_iter().map(|(name, group)| {
                let is_undone = repeats.is_undone(&group);
                let carried_out = self.carry_out(&state, group, is_undone);
                async move { (name, carried_out.await) }
            });
            let pools: Pools = join_all(each).await.into_iter().collect();
            let is_at_rest = pools.values().all(|pool| pool.pending == 0);
            let is_news = self.tell(state.cluster.generation, pools);
            quiet_passes = if is_news { 0 } else { quiet_passes.saturating_add(1) };
            let pause = BUSY.pause(quiet_passes);
            if state.capi_places().is_empty() {
                self.wake.notified().await;
            } else {
                tokio::time::timeout(if is_at_rest { PAUSE_AT_REST } else { pause }, self.wake.notified())
                    .await
                    .ok();
            }
        }
    }

    async fn state(&self) -> Result<Arc<ClusterState>, Fault> {
        self.services.context.store.cluster(&self.uuid).await?.ok_or(Fault::Removed)
    }

    /// None if what is declared has changed during the listing.
    async fn plan(&self, state: &ClusterState) -> Result<Option<Plan>, Fault> {
        let plan = Plan::new(
            state,
            &self.services.providers.capi_listings(state).await,
            self.services.context.now(),
        );
        let is_current = if plan.record == state.cluster.capi {
            self.state().await?.cluster.generation == state.cluster.generation
        } else {
            self.store(state.cluster.generation, &plan.record).await?
        };
        Ok(is_current.then(|| plan.limited_to(&self.scope)))
    }

    async fn store(&self, generation: u64, record: &CapiRecord) -> Result<bool, Fault> {
        let mut write = self.services.context.store.begin().await?;
        let before = write.cluster(&self.uuid).await?.ok_or(Fault::Removed)?;
        let is_current = before.cluster.generation == generation;
        if is_current {
            let mut after = ClusterState::clone(&before);
            after.cluster.capi = record.clone();
            write.save(Admitted::bookkeeping(Some(before), after)?).await?;
        }
        write.commit().await?;
        Ok(is_current)
    }

    async fn carry_out(&self, state: &ClusterState, group: GroupPlan, is_undone: bool) -> PoolStatus {
        let GroupPlan { writes, mut status, .. } = group;
        for write in &writes {
            let send = |client: Cluster| async move { client.capi_write(write).await };
            match self.services.providers.on_management(state, &write.place, &write.to_string(), send).await {
                Ok(()) => tracing::info!("{write}"),
                Err(failure) => {
                    self.services.context.metrics.count_error(crate::metrics::Driver::Capi);
                    failure.mark(&mut status);
                    return status;
                }
            }
        }
        if let Some(write) = writes.last().filter(|_| is_undone) {
            let message = format!(
                "something undoes each try to {write}; `kubectl get --show-managed-fields` shows who"
            );
            CapiError { message, is_transient: true }.mark(&mut status);
        }
        status
    }

    /// Returns whether it is news.
    fn tell(&self, generation: u64, pools: Pools) -> bool {
        self.found.send_if_modified(|found| {
            for (group, pool) in &pools {
                let old = found.1.get(group).and_then(|old| old.stuck.as_ref());
                if let Some(why) = pool.stuck.as_ref().filter(|why| old != Some(why)) {
                    tracing::warn!(%group, "{why}");
                }
            }
            let new = (generation, pools);
            std::mem::replace(found, new) != *found
        })
    }
}
