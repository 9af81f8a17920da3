//! Taking, keeping and releasing a cluster's Lease.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nodeherd_core::lease::{Lease, LeaseIdentity, LeaseStep, RENEW, VALID};
use nodeherd_drivers::kubernetes::{self, Cluster, StoredLease};

use super::fault::Fault;
use super::guard::guarded;
use super::standby::StandbyState;
use super::{LOOK_AGAIN, Loop};
use crate::connections::Purpose;
use crate::lock;
use crate::loops::Deadline;

const RELEASE_TIMEOUT: Duration = Duration::from_secs(3);

/// What a loop has seen of its Lease. It outlasts a session, so that a stumble does not put a take-over off.
#[derive(Default)]
pub(super) struct LeaseObservation {
    /// Its version, and when that was first seen.
    version: Option<(Option<String>, Instant)>,
    /// Whether it has named this installation.
    was_ours: bool,
    /// Whether the session has seen another replica renew it.
    pub has_stood_by: bool,
    /// When it was last handed over, unless another replica has been seen to take it.
    pub offered_at: Option<Instant>,
}

/// A Lease that has just become ours.
pub(super) struct Acquired {
    pub deadline: Deadline,
    /// Whether that took waiting for someone.
    pub has_waited: bool,
    /// How often it has changed hands, this time included.
    pub transitions: u32,
}

impl Loop {
    /// Waits until the Lease is ours.
    pub(super) async fn acquire(&self, client: &Cluster) -> Result<Acquired, Fault> {
        let lease_identity = &self.services.context.lease_identity;
        let first = self.state().await?;
        let mut waited = false;
        let mut standby = StandbyState::default();
        loop {
            let read = client.lease().await?;
            // A wait can last for months, and a cluster that was removed meanwhile must not be claimed again.
            if waited && self.state().await?.kubeconfig != first.kubeconfig {
                return Err(Fault::Reconfigured);
            }
            let take_over = self.signals.take_over.load(Ordering::Relaxed);
            let age = self.look_at(&read, take_over)?;
            let step = lease_identity.step(&read.lease, age, take_over);
            match &step {
                LeaseStep::Refuse(refusal) => return Err(Fault::Refused(refusal.clone())),
                LeaseStep::Hold(_) if !take_over && self.leaves_to_another(&read.lease, &mut standby) => {
                    tokio::time::sleep(LOOK_AGAIN * 2).await;
                }
                LeaseStep::Hold(lease) | LeaseStep::TakeOver(lease) => {
                    if waited {
                        self.services.connections.reach(&first, Purpose::Write).await?;
                    }
                    let sent = Instant::now();
                    match client.write_lease(&read, lease).await {
                        Ok(written) if matches!(step, LeaseStep::Hold(_)) => {
                            // Our own turn is nobody else's.
                            if let Some(mandate) = lock(&self.signals.mandate).as_mut() {
                                mandate.lease_transitions +=
                                    written.transitions.saturating_sub(read.transitions);
                            }
                            return Ok(Acquired {
                                deadline: self.hold(sent),
                                has_waited: waited,
                                transitions: written.transitions,
                            });
                        }
                        Err(error) if error.code() != Some(409) => return Err(error.into()),
                        _ => {}
                    }
                }
                LeaseStep::Wait(holder) => self.wait_for(holder, age, &mut standby).await?,
            }
            waited = true;
            tokio::time::sleep(LOOK_AGAIN).await;
        }
    }

    /// Says for how long the Lease has been seen unchanged. It fails if the cluster was taken from us.
    fn look_at(&self, read: &StoredLease, take_over: bool) -> Result<Duration, Fault> {
        let lease_identity = &self.services.context.lease_identity;
        let mut observed_lease = lock(&self.observed_lease);
        // The replica that held the Lease is not the only one to have lost the cluster.
        let is_lost = observed_lease.was_ours && read.resource_version.is_some();
        let holder = if is_lost { Some(lease_identity.identity.clone()) } else { read.lease.holder.clone() };
        if let Some(why) =
            lease_identity.taken_over_by(&Lease { holder, ..read.lease.clone() }).filter(|_| !take_over)
        {
            return Err(Fault::TakenOver(why));
        }
        if lease_identity.refusal(&read.lease).is_none() {
            observed_lease.was_ours = lease_identity.server.is_some() && read.lease.installation.is_some();
            self.signals.is_missed.store(false, Ordering::Relaxed);
            self.signals.is_foreign.fetch_and(!observed_lease.was_ours, Ordering::Relaxed);
        }
        observed_lease.version.take_if(|(version, _)| *version != read.resource_version);
        Ok(observed_lease
            .version
            .get_or_insert_with(|| (read.resource_version.clone(), Instant::now()))
            .1
            .elapsed())
    }

    fn hold(&self, since: Instant) -> Deadline {
        let deadline = Deadline(Arc::new(Mutex::new(since + VALID)));
        // Once only, or two servers told to take over would do so by turns for ever.
        self.signals.take_over.store(false, Ordering::Relaxed);
        self.signals.is_foreign.store(false, Ordering::Relaxed);
        *lock(&self.signals.deadline) = Some(deadline.clone());
        lock(&self.observed_lease).was_ours = self.services.context.lease_identity.server.is_some();
        self.services.replicas.beat_soon();
        deadline
    }

    /// Frees the Lease if it is ours, so that the next writer need not wait it out.
    pub(super) async fn release(&self, client: Option<Cluster>) {
        let Some(client) = client else { return };
        let release = async {
            let read = client.lease().await?;
            if read.lease.holder.as_ref() == Some(&self.services.context.lease_identity.identity) {
                client.write_lease(&read, &Lease { holder: None, ..read.lease.clone() }).await?;
            }
            Ok::<_, kubernetes::Error>(())
        };
        if !matches!(tokio::time::timeout(RELEASE_TIMEOUT, release).await, Ok(Ok(()))) {
            tracing::warn!("cannot release the Lease; it expires by itself");
        }
    }
}

/// Renews the Lease until that fails for good.
pub(super) async fn keep(client: Cluster, lease_identity: LeaseIdentity, deadline: Deadline) -> Fault {
    let mut pause = RENEW;
    loop {
        tokio::time::sleep(pause).await;
        let sent = Instant::now();
        let end = *lock(&deadline.0);
        // A freeze can fall between the read and the write.
        let renewal = async { guarded(deadline.clone(), renew(&client, &lease_identity)).await? };
        match tokio::time::timeout_at(end.into(), renewal).await {
            Ok(Ok(())) => (*lock(&deadline.0), pause) = (sent + VALID, RENEW),
            Ok(Err(Fault::Cluster(error))) if error.is_transient() && Instant::now() + LOOK_AGAIN < end => {
                pause = LOOK_AGAIN;
            }
            outcome => {
                *lock(&deadline.0) = sent;
                return outcome.ok().and_then(Result::err).unwrap_or(Fault::LeaseLost);
            }
        }
    }
}

async fn renew(client: &Cluster, lease_identity: &LeaseIdentity) -> Result<(), Fault> {
    let read = client.lease().await?;
    if let Some(why) = lease_identity.taken_over_by(&read.lease) {
        return Err(Fault::TakenOver(why));
    }
    if read.lease.holder.as_ref() != Some(&lease_identity.identity) {
        return Err(Fault::LeaseLost);
    }
    client.write_lease(&read, &read.lease).await?;
    Ok(())
}
