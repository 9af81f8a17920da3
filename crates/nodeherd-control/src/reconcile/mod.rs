//! The control loop: one task for each cluster, so that no cluster can hold up another.
//!
//! ```text
//! reach -> take the Lease -> list -> [watch, plan, patch, report] -> on any fault: report, back off, start again
//! ```

mod admission;
mod capi;
mod drain;
mod fault;
mod guard;
mod lease;
mod machines;
mod record;
mod session;
mod standby;
mod step_runner;
mod write;

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use nodeherd_core::change::{Admitted, Mandate, Stop};
use nodeherd_core::lease::{SessionEnd, VALID};
use nodeherd_core::model::cluster::ClusterState;
use nodeherd_core::model::status::{ClusterStatus, Outage};
use nodeherd_core::retry::Backoff;
use nodeherd_core::status::record_status;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use self::fault::Fault;
use crate::admission::Admission;
use crate::connections::Connections;
use crate::context::Context;
use crate::hosts::Hosts;
use crate::lock;
use crate::loops::{Handle, Loops, Signals};
use crate::providers::Providers;
use crate::replicas::Replicas;

/// How often the store is checked for what other processes have written.
const POLL: Duration = Duration::from_secs(1);
const RETRY: Backoff = Backoff::millis(200, 8000);
/// How often a Lease that someone else holds is read again.
const LOOK_AGAIN: Duration = Duration::from_millis(250);

/// What a loop knows of itself.
struct Loop {
    services: Arc<Reconcilers>,
    uuid: String,
    signals: Arc<Signals>,
    stop: CancellationToken,
    observed_lease: Mutex<lease::LeaseObservation>,
}

/// Starts and wakes the control loops, and holds the services that they use.
pub(crate) struct Reconcilers {
    pub context: Arc<Context>,
    pub loops: Arc<Loops>,
    pub replicas: Arc<Replicas>,
    pub connections: Arc<Connections>,
    pub admission: Arc<Admission>,
    pub hosts: Arc<Hosts>,
    pub providers: Arc<Providers>,
}

impl Reconcilers {
    /// Has a cluster's loop look at the store again, starting it if need be. With no server, no loop runs but for a
    /// `mandate`.
    pub(crate) fn carry_out(
        self: &Arc<Self>,
        state: &ClusterState,
        take_over: bool,
        mandate: Option<Mandate>,
    ) {
        if mandate.is_none() && !self.context.is_server() {
            return;
        }
        let signals = self.ensure_loop(state, take_over, mandate.clone());
        if mandate.as_ref().map(|mandate| mandate.state.cluster.generation) > signals.mandate_generation() {
            *lock(&signals.mandate) = mandate;
            signals.had_turn.store(false, Ordering::Relaxed);
        }
        signals.take_over.fetch_or(take_over, Ordering::Relaxed);
        signals.wake.notify_one();
    }

    fn ensure_loop(
        self: &Arc<Self>,
        state: &ClusterState,
        take_over: bool,
        mandate: Option<Mandate>,
    ) -> Arc<Signals> {
        self.loops.ensure(&state.cluster.uuid, || {
            let signals = Arc::new(Signals {
                take_over: take_over.into(),
                mandate: mandate.into(),
                ..Signals::default()
            });
            let uuid = state.cluster.uuid.clone();
            let stop = self.context.stop.child_token();
            let own = Loop {
                services: self.clone(),
                uuid,
                signals: signals.clone(),
                stop: stop.clone(),
                observed_lease: Mutex::default(),
            };
            // It outlives the request that starts it.
            let span = tracing::error_span!(parent: None, "cluster", cluster = %state.cluster.name);
            let task = tokio::spawn(own.run().instrument(span));
            Handle { signals, stop, task }
        })
    }

    /// Starts the loops of clusters that other processes register.
    pub(crate) async fn follow_store(self: Arc<Self>) {
        while self.context.stop.run_until_cancelled(tokio::time::sleep(POLL)).await.is_some() {
            let Ok(clusters) = self.context.store.clusters().await else { continue };
            for state in &clusters {
                self.ensure_loop(state, false, None);
            }
            self.admission.keep_only(|uuid| clusters.iter().any(|state| state.cluster.uuid == uuid));
        }
    }

    /// Ends the loop of a cluster that is no longer stored, and waits for other replicas to end theirs.
    pub(crate) async fn stop_loop(&self, state: &ClusterState) {
        self.loops.stop(&state.cluster.uuid).await;
        let is_held_by_a_replica = async || {
            let holder =
                self.connections.client(&state.kubeconfig).await.ok()?.lease().await.ok()?.lease.holder?;
            Some(self.replicas.fresh_roster().await.ok()?.is_peer(&holder))
        };
        let released = async {
            while self.context.store.is_shared() && is_held_by_a_replica().await == Some(true) {
                tokio::time::sleep(LOOK_AGAIN).await;
            }
        };
        tokio::time::timeout(VALID, released).await.ok();
        self.connections.drop_client(&state.kubeconfig);
        self.admission.keep_only(|uuid| uuid != state.cluster.uuid);
    }
}

impl Loop {
    async fn run(self) {
        let mut failures = 0_u32;
        let mut reported = None;
        let mut held = None;
        loop {
            let mut reached = false;
            let spell = async {
                tokio::select! {
                    Err(fault) = Box::pin(self.session(&mut held, &mut reached)) => fault,
                    fault = self.reason_to_yield() => fault,
                }
            };
            let fault = self.stop.run_until_cancelled(spell).await;
            let had_lease = lock(&self.signals.deadline).take().is_some();
            self.signals.has_reported.store(false, Ordering::Relaxed);
            let stopped_mandate = self.signals.mandate_generation();
            let Some(fault) = fault.filter(|fault| !matches!(fault, Fault::Removed)) else { break };
            let has_stood_by = std::mem::take(&mut lock(&self.observed_lease).has_stood_by);
            if reached || has_stood_by || matches!(fault, Fault::HandedOver) {
                failures = 0;
                reported = None;
            }
            let end = SessionEnd {
                source: fault.source_kind(self.services.context.store.is_shared()),
                is_transient: fault.is_transient(),
                earlier_failures: failures,
                had_lease,
            };
            self.take_note(&fault, end.failed_as_holder());
            if end.releases_lease(self.services.replicas.roster().a_peer_can_serve(&self.uuid)) {
                self.release(held.take()).await;
            }
            self.services.replicas.beat_soon();
            if end.is_outage() {
                if reported.replace(fault.to_string()) != reported {
                    tracing::warn!("{fault}");
                }
                self.stop.run_until_cancelled(self.report_outage(&fault, end.failed_as_holder())).await;
            } else if self.services.context.is_server() {
                tracing::info!("starting again: {fault}");
            }
            if matches!(fault, Fault::TakenOver(_)) {
                self.release(held.take()).await;
                self.stop.run_until_cancelled(self.stand_aside(&fault)).await;
            }
            if matches!(fault, Fault::Stopped(_)) {
                // Only a new plan can start it again.
                while self.signals.mandate_generation() == stopped_mandate {
                    if self.stop.run_until_cancelled(self.signals.wake.notified()).await.is_none() {
                        return;
                    }
                }
                reported = None;
                continue;
            }
            self.stop
                .run_until_cancelled(tokio::time::timeout(
                    RETRY.pause(failures),
                    self.signals.wake.notified(),
                ))
                .await;
            failures = failures.saturating_add(1);
        }
        self.release(held).await;
    }

    fn now(&self) -> Timestamp {
        self.services.context.now()
    }

    fn take_note(&self, fault: &Fault, fails_as_holder: bool) {
        if fails_as_holder || matches!(fault, Fault::Cluster(error) if error.code() == Some(403)) {
            *lock(&self.signals.failed_at) = Some(Instant::now());
        }
        let is_foreign = matches!(fault, Fault::Refused(_) | Fault::TakenOver(_));
        self.signals.is_foreign.fetch_or(is_foreign, Ordering::Relaxed);
        let is_missed =
            is_foreign || matches!(fault, Fault::Cluster(_) | Fault::Store(nodeherd_store::Error::Key(_)));
        self.signals.is_missed.fetch_or(is_missed, Ordering::Relaxed);
    }

    async fn state(&self) -> Result<Arc<ClusterState>, Fault> {
        self.services.context.store.cluster(&self.uuid).await?.ok_or(Fault::Removed)
    }

    /// Stores a status, for as long as the Lease holds. A process that wakes from a freeze knows only how things
    /// stood before it.
    async fn report(&self, status: &ClusterStatus) -> Result<(), Fault> {
        self.store_status(|_| self.signals.holds().then(|| status.clone()).ok_or(Fault::LeaseLost)).await?;
        if !self.services.context.is_server() {
            *lock(&self.signals.own_status) = Arc::new(status.clone());
        }
        self.signals.has_reported.store(true, Ordering::Relaxed);
        Ok(())
    }

    /// Says why the loop does not watch the Nodes. A command with no server tells only itself, since another may
    /// hold the Lease and report to the same store.
    async fn report_idle(
        &self,
        status: impl FnOnce(&ClusterStatus, u64) -> ClusterStatus,
    ) -> Result<(), Fault> {
        if self.services.context.is_server() {
            return self.store_status(|state| Ok(status(&state.status, state.cluster.generation))).await;
        }
        let generation = self.state().await?.cluster.generation;
        let mut own = lock(&self.signals.own_status);
        *own = Arc::new(status(&own, generation));
        Ok(())
    }

    /// Stores a status, unless that changes nothing.
    async fn store_status(
        &self,
        status: impl FnOnce(&ClusterState) -> Result<ClusterStatus, Fault>,
    ) -> Result<(), Fault> {
        let mut write = self.services.context.store.begin().await?;
        let before = write.cluster(&self.uuid).await?.ok_or(Fault::Removed)?;
        let mut after = ClusterState::clone(&before);
        record_status(&mut after, status(&before)?, &self.signals.scope(), self.now());
        if (&after.status, &after.cluster) != (&before.status, &before.cluster) {
            write.save(Admitted::bookkeeping(Some(before), after)?).await?;
        }
        Ok(write.commit().await?)
    }

    /// What keeps one replica from a cluster is no outage while another serves it, or is about to.
    async fn report_outage(&self, fault: &Fault, was_holder: bool) {
        let needs_new_plan = matches!(fault, Fault::Stopped(Stop::Outdated(_)));
        let status = |last: &ClusterStatus, generation| {
            last.during(Outage { generation, message: fault.to_string(), needs_new_plan })
        };
        let report = async {
            self.services.connections.drop_client(&self.state().await?.kubeconfig);
            let is_ours_to_tell =
                was_holder || (!fault.is_transient() && self.signals.is_foreign.load(Ordering::Relaxed));
            let roster = self.services.replicas.fresh_roster().await?;
            if roster.a_peer_holds(&self.uuid) || (!is_ours_to_tell && roster.a_peer_can_serve(&self.uuid)) {
                return Ok(());
            }
            self.report_idle(status).await
        };
        if let Err(error) = report.await {
            tracing::debug!("cannot store the outage: {error}");
        }
    }
}
