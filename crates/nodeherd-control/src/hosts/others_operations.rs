//! Following the operations that other replicas started.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use nodeherd_core::hosts::instance::Entry;
use nodeherd_drivers::lxd::Path;
use nodeherd_store::replicas::SharedOperation;
use tokio::sync::watch;

use super::operation::{OperationOrigin, Worker};
use super::sharing::Start;
use super::{Hosts, Operation, Scope};
use crate::{Error, lock};

/// How often the store is asked for new operations while somebody listens for events, and while nobody does.
const LISTENING: Duration = Duration::from_millis(100);
const IDLE: Duration = Duration::from_secs(1);
/// How long a host has to fill in what is not stored of an operation.
const FIRST_LOOK: Duration = Duration::from_secs(1);

impl Hosts {
    /// An operation of the caller's project, whichever replica started it. An admin finds any.
    pub async fn find_operation(
        self: &Arc<Self>,
        scope: &Scope,
        id: &str,
    ) -> Result<watch::Receiver<Operation>, Error> {
        if !self.operations.has(id) {
            self.learn_of_operations().await?;
        }
        self.operation(scope, id)
    }

    /// Starts to follow the operations that other replicas have started by now.
    pub async fn learn_of_operations(self: &Arc<Self>) -> Result<(), Error> {
        let since = *lock(&self.sharing.since);
        let (mut news, next) = self.context.store.shared_operations(since).await?;
        news.retain(|shared| !self.operations.has(&shared.id));
        join_all(news.into_iter().map(|shared| self.learn_of(shared)))
            .await
            .into_iter()
            .collect::<Result<(), _>>()?;
        *lock(&self.sharing.since) = next;
        Ok(())
    }

    async fn learn_of(self: &Arc<Self>, shared: SharedOperation) -> Result<(), Error> {
        let fleet = self.context.store.fleet().await?;
        // One that cannot be followed from here must not keep the rest from being.
        let (Ok(start), true) =
            (serde_json::from_str::<Start>(&shared.start), fleet.hosts.contains_key(&shared.host))
        else {
            return Ok(());
        };
        let host = self.host(&fleet, shared.host).await?;
        let Start { project, by_tenant, reservation, mut body, replica } = start;
        if shared.outcome.is_none() && body["class"] == "websocket" {
            let path = Path::new(&["operations", &shared.id]).with("project", &project);
            if let Ok(Ok(whole)) = tokio::time::timeout(FIRST_LOOK, host.client().get(&path)).await {
                body["metadata"] = whole["metadata"].clone();
            }
        }
        let reservation =
            reservation.map(|(address, reserved_at)| Entry { host: host.id, address, reserved_at });
        let operation =
            Operation { host, project, by_tenant, runs_on_host: replica.is_none(), body: Arc::new(body) };
        self.track(
            operation,
            OperationOrigin {
                shared,
                reservation,
                is_own: false,
                worker: replica.map_or(Worker::Host, Worker::Replica),
            },
        );
        Ok(())
    }

    pub(crate) async fn follow_shared_operations(self: Arc<Self>) {
        let follow = async {
            loop {
                if let Err(error) = self.learn_of_operations().await {
                    tracing::debug!("cannot hear of other replicas' operations: {error}");
                }
                let pause = if self.operations.has_listeners() { LISTENING } else { IDLE };
                tokio::time::timeout(pause, self.sharing.hurry.notified()).await.ok();
            }
        };
        self.context.stop.run_until_cancelled(follow).await;
    }
}
