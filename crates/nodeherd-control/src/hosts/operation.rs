//! An operation that a host runs for one of our callers.

use std::sync::Arc;

use nodeherd_core::hosts::instance::Entry;
use nodeherd_drivers::lxd;
use nodeherd_store::replicas::SharedOperation;
use serde_json::Value;

use super::{HostClient, Scope};

/// An operation, as last seen.
#[derive(Clone)]
pub struct Operation {
    /// Its host.
    pub host: HostClient,
    /// Its project.
    pub project: String,
    /// Whether a tenant started it. The streams of an admin's exec are not the tenants' to join.
    pub(super) by_tenant: bool,
    /// False if nodeherd does the work, and the host knows nothing of it.
    pub(super) runs_on_host: bool,
    /// What LXD says of it.
    pub body: Arc<Value>,
}

impl Operation {
    /// Its id.
    pub fn id(&self) -> &str {
        self.body["id"].as_str().unwrap_or_default()
    }

    /// Whether a caller in its project may join its streams, and so know their secrets.
    pub fn is_open_to(&self, scope: &Scope) -> bool {
        !scope.caller.grant.read_only && (self.by_tenant || !scope.is_tenant())
    }

    /// The path on its host of the websocket that has this secret.
    pub fn stream_path(&self, secret: &str) -> lxd::Path {
        lxd::Path::new(&["operations", self.id(), "websocket"])
            .with("project", &self.project)
            .with("secret", secret)
    }

    /// Whether it has ended. LXD's codes below 200 are those of work under way.
    pub fn has_ended(&self) -> bool {
        self.body["status_code"].as_u64().is_none_or(|code| code >= 200)
    }
}

/// How this process came by an operation.
pub(super) struct OperationOrigin {
    /// What other replicas are told of it.
    pub shared: SharedOperation,
    /// What is freed if it fails.
    pub reservation: Option<Entry>,
    /// Whether this process started it.
    pub is_own: bool,
    pub worker: Worker,
}

/// Who does the work of an operation.
pub(super) enum Worker {
    Host,
    /// A task of this process.
    Task(tokio::task::JoinHandle<Result<(), crate::error::Error>>),
    /// The replica of this identity.
    Replica(String),
}
