//! A session's part in the cluster's record, and in the mandate of a command with no server.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use nodeherd_core::change::Mandate;
use nodeherd_core::model::cluster::ClusterState;
use nodeherd_core::model::name::Name;
use nodeherd_core::model::status::NextBatch;
use nodeherd_core::record::{ClusterRecord, updated};
use nodeherd_core::tracker::{Event, Tracker};
use nodeherd_drivers::kubernetes::Cluster;

use crate::lock;
use crate::reconcile::Loop;
use crate::reconcile::fault::Fault;
use crate::record::{Synced, sync};

impl Loop {
    /// Takes in the pauses of others, and records what this store has to add. With no `next_batches`, those on
    /// record stay. Each new hold gets an Event.
    pub(super) async fn sync_record(
        &self,
        client: &Cluster,
        next_batches: Option<&BTreeMap<Name, NextBatch>>,
    ) -> Result<Synced, Fault> {
        let context = &self.services.context;
        let update = |found: &ClusterRecord, state: &ClusterState| {
            let managed = &state.cluster.managed;
            let files = managed.digest.clone().filter(|_| context.is_server() && !managed.is_partial);
            (updated(found, state, next_batches.unwrap_or(&found.next_batches), context.is_server()), files)
        };
        let synced = sync(&context.store, client, &self.uuid, update).await?;
        for hold in
            synced.record.holds.iter().filter(|hold| !synced.found.holds.iter().any(|old| old.is_same(hold)))
        {
            if let Err(error) = client.tell(&Event::of_hold(&synced.state.cluster, hold)).await {
                tracing::debug!("cannot write an Event: {error}");
            }
        }
        Ok(synced)
    }

    /// With no server: holds a new tracker to the command's plan, or stops the command. The Lease has just changed
    /// hands for the `transitions`th time.
    pub(super) fn take_up_mandate(
        &self,
        tracker: &mut Tracker,
        state: &ClusterState,
        transitions: u32,
    ) -> Result<Option<Mandate>, Fault> {
        let mut guard = lock(&self.signals.mandate);
        let Some(mandate) = guard.as_mut() else { return Ok(None) };
        tracker.keep_to(mandate.shown.clone(), self.now());
        let other_turns = transitions.abs_diff(mandate.lease_transitions);
        mandate.check(
            state,
            other_turns,
            self.signals.had_turn.load(Ordering::Relaxed),
            tracker.unshown(),
        )?;
        mandate.lease_transitions = transitions;
        self.signals.had_turn.store(true, Ordering::Relaxed);
        Ok(Some(mandate.clone()))
    }
}
