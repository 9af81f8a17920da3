//! A loop among replicas: standing by while another holds the Lease, and giving the Lease up.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use nodeherd_core::lease::{DURATION, Lease, VALID};
use nodeherd_core::model::status::ClusterStatus;
use nodeherd_core::status::is_at_rest;

use super::fault::Fault;
use super::{LOOK_AGAIN, Loop, POLL, RETRY};
use crate::connections::Purpose;
use crate::lock;

/// How often a replica reads a Lease that another holds. A take-over takes this and [`DURATION`].
const STANDING_BY: Duration = Duration::from_secs(2);
/// How long a Lease that can be taken is left to the replica whose turn it is.
const FIRST_REFUSAL: Duration = Duration::from_secs(3);
/// How long a cluster stays with a replica at least, so that replicas that start together settle first.
const SHORTEST_STAY: Duration = Duration::from_secs(5);
/// How long a cluster that was handed over, and that nobody took, is not offered again.
const UNWANTED_FOR: Duration = Duration::from_mins(5);

/// What one wait for the Lease has met so far.
#[derive(Default)]
pub(super) struct StandbyState {
    /// The last holder that was known to be a replica.
    peer: Option<String>,
    is_announced: bool,
    free_since: Option<Instant>,
}

impl Loop {
    /// Whether a Lease that can be taken is left to another replica for now.
    pub(super) fn leaves_to_another(&self, lease: &Lease, standby: &mut StandbyState) -> bool {
        lease.holder.as_ref() != Some(&self.services.context.lease_identity.identity)
            && self.services.replicas.roster().is_share_of_a_peer(&self.uuid)
            && standby.free_since.get_or_insert_with(Instant::now).elapsed() < FIRST_REFUSAL
    }

    /// Lets time pass while `holder` has the Lease, which has been unchanged for `age`.
    pub(super) async fn wait_for(
        &self,
        holder: &str,
        age: Duration,
        standby: &mut StandbyState,
    ) -> Result<(), Fault> {
        standby.free_since = None;
        let mut roster = self.services.replicas.watch_roster();
        let is_known = standby.peer.as_deref() == Some(holder);
        if !is_known {
            if !self.services.replicas.fresh_roster().await?.is_peer(holder) {
                return self.announce_wait(holder, standby).await;
            }
            tracing::info!("standing by, while the replica {} holds the Lease", holder.escape_debug());
            *standby = StandbyState { peer: Some(holder.into()), ..StandbyState::default() };
        }
        // The cluster is this installation's, so a take-over has nothing to do, and must not lie in wait.
        if age < VALID {
            self.signals.take_over.store(false, Ordering::Relaxed);
            let mut observed_lease = lock(&self.observed_lease);
            observed_lease.has_stood_by = true;
            observed_lease.offered_at = None;
        } else {
            self.announce_wait(holder, standby).await?;
        }
        let pause = STANDING_BY.min(DURATION.saturating_sub(age)).saturating_sub(LOOK_AGAIN);
        let is_let_go =
            async { while roster.changed().await.is_ok() && roster.borrow().a_peer_holds(&self.uuid) {} };
        tokio::time::timeout(pause, is_let_go).await.ok();
        Ok(())
    }

    async fn announce_wait(&self, holder: &str, standby: &mut StandbyState) -> Result<(), Fault> {
        if std::mem::replace(&mut standby.is_announced, true) {
            return Ok(());
        }
        let waiting = format!(
            "waiting for {} to release the Lease kube-system/nodeherd, or leave it for {} s",
            holder.escape_debug(),
            DURATION.as_secs()
        );
        tracing::info!("{waiting}");
        self.report_idle(|last, _| ClusterStatus { waiting: Some(waiting), error: None, ..last.clone() })
            .await
    }

    /// Ends when the Lease is better held by another replica.
    pub(super) async fn reason_to_yield(&self) -> Fault {
        if !self.services.context.is_server() || !self.services.context.store.is_shared() {
            return std::future::pending().await;
        }
        let mut since = Instant::now();
        loop {
            tokio::time::sleep(POLL).await;
            let read = async || tokio::time::timeout(POLL, self.state()).await.ok()?.ok();
            let is_unwanted =
                lock(&self.observed_lease).offered_at.is_some_and(|at| at.elapsed() < UNWANTED_FOR);
            if !self.signals.holds() {
                since = Instant::now();
            } else if self.services.replicas.out_of_touch_for() > DURATION && read().await.is_none() {
                // It would go on renewing, and keep the Nodes as they were declared long ago. A database
                // that only refuses writes still says what is declared.
                return Fault::CutOff;
            } else if since.elapsed() > SHORTEST_STAY
                && self.services.replicas.roster().is_to_hand_over(&self.uuid)
                && !is_unwanted
                && read().await.is_some_and(|state| is_at_rest(&state))
            {
                lock(&self.observed_lease).offered_at = Some(Instant::now());
                return Fault::HandedOver;
            }
        }
    }

    /// Turns every change down, until it comes with a take-over of its own or another replica has taken
    /// the cluster back.
    pub(super) async fn stand_aside(&self, fault: &Fault) {
        let is_over = async || {
            let state = self.state().await?;
            if !self.services.context.store.is_shared() {
                return Ok(false);
            }
            let lease = self.services.connections.reach(&state, Purpose::Write).await?.lease().await?.lease;
            Ok(lease.installation.is_some() && self.services.context.lease_identity.refusal(&lease).is_none())
        };
        loop {
            let is_woken = tokio::time::timeout(RETRY.longest, self.signals.wake.notified()).await.is_ok();
            if self.signals.take_over.load(Ordering::Relaxed)
                || matches!(is_over().await, Ok(true) | Err(Fault::Removed))
            {
                return;
            }
            if is_woken {
                self.report_outage(fault, false).await;
            }
        }
    }
}
