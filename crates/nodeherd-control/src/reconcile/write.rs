//! Carries out what the tracker has decided for one Node: a guarded write, or a job of the disruption engine.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use nodeherd_core::disruption::{Job, JobOutcome};
use nodeherd_core::model::keys::Key;
use nodeherd_core::model::node::Node;
use nodeherd_core::retry::WriteFailure;
use nodeherd_core::tracker::{Event, NodeWrite, WriteOutcome};
use nodeherd_drivers::kubernetes::{Cluster, Error};

use super::fault::Fault;
use super::guard::guarded;
use crate::loops::Deadline;

/// What a task beside the loop comes back with.
pub(super) enum Done {
    Write(Box<NodeWrite>, WriteOutcome),
    Disruption(Box<Job>, JobOutcome),
    /// A Node, a disputed key, and the field manager that last set it.
    Blame(String, Option<Key>, Option<String>),
    Told,
}

/// Writes to one cluster, while its Lease holds.
#[derive(Clone)]
pub(super) struct Writer {
    client: Cluster,
    deadline: Deadline,

    /// Set once Events have been forbidden, which they may well be.
    is_mute: Arc<AtomicBool>,
}

/// How a failed request is retried. An expired credential ends the session.
fn judge(error: Error) -> Result<(WriteFailure, String), Fault> {
    let failure = match error.code() {
        Some(401) => return Err(error.into()),
        Some(429) => WriteFailure::Throttled,
        _ if error.is_transient() => WriteFailure::Transient,
        _ => WriteFailure::Refused,
    };
    Ok((failure, error.to_string()))
}

impl Writer {
    pub fn new(client: Cluster, deadline: Deadline) -> Self {
        Self { client, deadline, is_mute: Arc::default() }
    }

    /// Does other work on the cluster, for as long as the Lease holds.
    pub async fn guarded<'a, F: Future>(
        &'a self,
        work: impl FnOnce(&'a Cluster) -> F,
    ) -> Result<F::Output, Fault> {
        guarded(self.deadline.clone(), work(&self.client)).await
    }

    fn check_lease(&self) -> Result<(), Fault> {
        if self.deadline.holds() { Ok(()) } else { Err(Fault::LeaseLost) }
    }

    pub async fn write(self, mut job: Box<NodeWrite>) -> Result<Done, Fault> {
        // Only now does the Node tell who changed it. After this write, the field is listed as ours.
        if let Some(key) = job
            .repaired_key()
            .filter(|_| job.event.is_some() && !self.is_mute.load(Ordering::Relaxed))
            .cloned()
            && let Ok(Some(manager)) = self.client.manager_of(&job.node.name, Some(&key)).await
        {
            job.event = job.event.take().map(|event| event.blaming(&key, &manager));
        }
        self.check_lease()?;
        let found = |outcome: fn(Node) -> WriteOutcome| {
            move |node: Option<Node>| node.map_or(WriteOutcome::Gone, outcome)
        };
        let outcome = match self.client.patch_node(&job.node, &job.patch).await {
            Err(error) if error.code() == Some(409) => {
                self.client.node(&job.node.name).await.map(found(WriteOutcome::Outdated))
            }
            written => written.map(found(WriteOutcome::Written)),
        };
        let outcome =
            outcome.or_else(|error| judge(error).map(|(failure, why)| WriteOutcome::Failed(failure, why)))?;
        // Here and not later, since a one-shot command ends with its last write.
        if let (WriteOutcome::Written(_), Some(event)) = (&outcome, &job.event) {
            self.try_to_tell(event).await;
        }
        Ok(Done::Write(job, outcome))
    }

    pub async fn disrupt(self, job: Box<Job>) -> Result<Done, Fault> {
        let outcome = self.guarded(|client| super::drain::run(client, &job)).await?;
        let outcome =
            outcome.or_else(|error| judge(error).map(|(failure, why)| JobOutcome::Failed(failure, why)))?;
        Ok(Done::Disruption(job, outcome))
    }

    pub async fn tell(self, event: Event) -> Result<Done, Fault> {
        self.try_to_tell(&event).await;
        Ok(Done::Told)
    }

    async fn try_to_tell(&self, event: &Event) {
        if self.is_mute.load(Ordering::Relaxed) || !self.deadline.holds() {
            return;
        }
        if let Err(error) = self.client.tell(event).await {
            self.is_mute.fetch_or(error.code() == Some(403), Ordering::Relaxed);
            tracing::debug!(node = %event.name, "cannot write an Event: {error}");
        }
    }

    pub async fn blame(self, node: String, key: Option<Key>) -> Result<Done, Fault> {
        let manager = self.client.manager_of(&node, key.as_ref()).await.ok().flatten();
        Ok(Done::Blame(node, key, manager))
    }
}
