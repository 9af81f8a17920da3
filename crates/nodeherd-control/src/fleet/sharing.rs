//! Operations across replicas.
//!
//! The replica that starts one stores that it exists. Each of the others then follows it on its host,
//! so none depends on the first staying alive. Its end is stored too, since a host forgets it in 5 s.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use nodeherd_core::fleet::instance::{Address, Entry};
use nodeherd_drivers::lxd::Path;
use nodeherd_store::replicas::{Moment, SharedOperation};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::{Notify, watch};

use super::operations::Origin;
use super::{Operation, Scope};
use crate::{Control, Error, lock};

/// How often the store is asked for new operations while somebody listens for events, and while nobody does.
const LISTENING: Duration = Duration::from_millis(100);
const IDLE: Duration = Duration::from_secs(1);
/// How long a host has to fill in what is not stored of an operation.
const FIRST_LOOK: Duration = Duration::from_secs(1);
/// What an exec says that may be secret. It stays on the host.
const UNSTORED: [&str; 3] = ["fds", "command", "environment"];

/// How far this process has read.
#[derive(Default)]
pub(super) struct Sharing {
    since: Mutex<Moment>,
    hurry: Notify,
}

impl Sharing {
    pub fn hurry(&self) {
        self.hurry.notify_one();
    }
}

/// How an operation began.
#[derive(Serialize, Deserialize)]
struct Start {
    project: String,
    by_tenant: bool,
    reservation: Option<(Address, Option<Timestamp>)>,
    body: Value,
}

fn storable(operation: &Operation) -> Value {
    let mut body = Value::clone(&operation.body);
    if let Some(metadata) = body.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.retain(|key, _| !UNSTORED.contains(&key.as_str()));
    }
    body
}

pub(super) fn start(operation: &Operation, reservation: Option<&Entry>) -> SharedOperation {
    let start = Start {
        project: operation.project.clone(),
        by_tenant: operation.by_tenant,
        reservation: reservation.map(|entry| (entry.address.clone(), entry.reserved_at)),
        body: storable(operation),
    };
    SharedOperation {
        id: operation.id().into(),
        host: operation.host.id,
        start: json!(start).to_string(),
        outcome: None,
    }
}

pub(super) fn end(start: SharedOperation, operation: &Operation) -> SharedOperation {
    SharedOperation { outcome: Some(storable(operation).to_string()), ..start }
}

pub(super) fn outcome(shared: &SharedOperation) -> Option<Arc<Value>> {
    serde_json::from_str(shared.outcome.as_ref()?).ok()
}

impl Control {
    /// A failure must not hide from the caller an operation that the host is already at work on.
    pub(super) async fn share(&self, shared: &SharedOperation) {
        if let Err(error) = self.store.share_operation(shared).await {
            tracing::warn!(operation = shared.id, "other replicas cannot hear of it: {error}");
        }
    }

    /// How an operation ended, if another replica saw that.
    pub(super) async fn shared_outcome(&self, id: &str) -> Option<Arc<Value>> {
        let (all, _) = self.store.shared_operations(Moment::default()).await.ok()?;
        outcome(all.iter().find(|shared| shared.id == id)?)
    }

    /// An operation of the caller's project, whichever replica started it. An admin finds any.
    pub async fn find_operation(
        self: &Arc<Self>,
        scope: &Scope,
        id: &str,
    ) -> Result<watch::Receiver<Operation>, Error> {
        if !self.hosts.operations.has(id) {
            self.learn_of_operations().await?;
        }
        self.operation(scope, id)
    }

    /// Starts to follow the operations that other replicas have started by now.
    pub async fn learn_of_operations(self: &Arc<Self>) -> Result<(), Error> {
        let since = *lock(&self.hosts.sharing.since);
        let (mut news, next) = self.store.shared_operations(since).await?;
        news.retain(|shared| !self.hosts.operations.has(&shared.id));
        join_all(news.into_iter().map(|shared| self.learn_of(shared)))
            .await
            .into_iter()
            .collect::<Result<(), _>>()?;
        *lock(&self.hosts.sharing.since) = next;
        Ok(())
    }

    async fn learn_of(self: &Arc<Self>, shared: SharedOperation) -> Result<(), Error> {
        let fleet = self.store.fleet().await?;
        // One that cannot be followed from here must not keep the rest from being.
        let (Ok(start), true) =
            (serde_json::from_str::<Start>(&shared.start), fleet.hosts.contains_key(&shared.host))
        else {
            return Ok(());
        };
        let (host, Start { project, by_tenant, reservation, mut body }) =
            (self.host(&fleet, shared.host).await?, start);
        if shared.outcome.is_none() && body["class"] == "websocket" {
            let path = Path::new(&["operations", &shared.id]).with("project", &project);
            if let Ok(Ok(whole)) = tokio::time::timeout(FIRST_LOOK, host.client().get(&path)).await {
                body["metadata"] = whole["metadata"].clone();
            }
        }
        let reservation =
            reservation.map(|(address, reserved_at)| Entry { host: host.id, address, reserved_at });
        let operation = Operation { host, project, by_tenant, body: Arc::new(body) };
        self.track(operation, Origin { shared, reservation, is_own: false });
        Ok(())
    }

    pub(crate) async fn follow_shared_operations(self: Arc<Self>) {
        let follow = async {
            loop {
                if let Err(error) = self.learn_of_operations().await {
                    tracing::debug!("cannot hear of other replicas' operations: {error}");
                }
                let pause = if self.hosts.operations.has_listeners() { LISTENING } else { IDLE };
                tokio::time::timeout(pause, self.hosts.sharing.hurry.notified()).await.ok();
            }
        };
        self.stop.run_until_cancelled(follow).await;
    }
}
