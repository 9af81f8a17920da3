//! Operations across replicas.
//!
//! The replica that starts one stores that it exists. Each of the others then follows it on its host,
//! so none depends on the first staying alive. Its end is stored too, since a host forgets it in 5 s.

use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use nodeherd_core::hosts::instance::{Address, Entry};
use nodeherd_store::replicas::{Moment, SharedOperation};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::{Hosts, Operation};

/// What an exec says that may be secret. It stays on the host.
const UNSTORED: [&str; 3] = ["fds", "command", "environment"];

/// How far this process has read.
#[derive(Default)]
pub(super) struct Sharing {
    pub(super) since: Mutex<Moment>,
    pub(super) hurry: Notify,
}

impl Sharing {
    pub fn hurry(&self) {
        self.hurry.notify_one();
    }
}

/// How an operation began.
#[derive(Serialize, Deserialize)]
pub(super) struct Start {
    pub(super) project: String,
    pub(super) by_tenant: bool,
    pub(super) reservation: Option<(Address, Option<Timestamp>)>,
    pub(super) body: Value,
    /// The replica that does the work, unless the host does.
    #[serde(default)]
    pub(super) replica: Option<String>,
}

fn storable(operation: &Operation) -> Value {
    let mut body = Value::clone(&operation.body);
    if let Some(metadata) = body.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.retain(|key, _| !UNSTORED.contains(&key.as_str()));
    }
    body
}

pub(super) fn start(
    operation: &Operation,
    reservation: Option<&Entry>,
    replica: Option<&str>,
) -> SharedOperation {
    let start = Start {
        project: operation.project.clone(),
        by_tenant: operation.by_tenant,
        reservation: reservation.map(|entry| (entry.address.clone(), entry.reserved_at)),
        body: storable(operation),
        replica: replica.map(Into::into),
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

impl Hosts {
    /// A failure must not hide from the caller an operation that the host is already at work on.
    pub(super) async fn share(&self, shared: &SharedOperation) {
        if let Err(error) = self.context.store.share_operation(shared).await {
            tracing::warn!(operation = shared.id, "other replicas cannot hear of it: {error}");
        }
    }

    /// How an operation ended, if another replica saw that.
    pub(super) async fn shared_outcome(&self, id: &str) -> Option<Arc<Value>> {
        let (all, _) = self.context.store.shared_operations(Moment::default()).await.ok()?;
        outcome(all.iter().find(|shared| shared.id == id)?)
    }
}
