//! A client for the few Kubernetes resources that nodeherd reads and writes.
//!
//! Requests are plain JSON, so that a Node is parsed straight into the few fields that matter, and
//! every one has a timeout.

mod admission;
mod capi;
pub mod checks;
mod custom;
mod error;
mod events;
pub mod kubeconfig;
mod lease;
mod machines;
mod nodes;
mod pods;
mod snapshot;
mod transport;
mod watch;
pub mod workloads;

use std::sync::Arc;
use std::time::Duration;

use http::{Method, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming as Body;
use nodeherd_core::model::cluster::Secret;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use self::transport::Transport;
use crate::root_cause;

pub use self::admission::{Webhook, annotation_policy};
pub use self::custom::{CUSTOM_KINDS, CustomEvent};
pub use self::error::Error;
pub use self::lease::StoredLease;
pub use self::nodes::{Listing, NodeObject};
pub use self::watch::{Event, Watch};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Longer than the 10 s for which the API server waits for a webhook, so that its own error wins.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(12);
const LIST_TIMEOUT: Duration = Duration::from_secs(30);
/// How long to wait before each new try of a page that the API server failed to list.
const LIST_PAUSES: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];
/// How long a read waits in all for an API server that says that it is too busy.
const BUSY_WAIT: Duration = Duration::from_secs(5);
/// An exec plugin may wait for someone to sign in.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(45);
const JSON: &str = "application/json";
const MERGE_PATCH: &str = "application/merge-patch+json";

/// The options that confine a deletion to the object with this UID.
fn only(uid: &Value) -> Value {
    serde_json::json!({"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": {"uid": uid}})
}

/// Turns a 404 into `None`.
fn optional<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if error.code() == Some(404) => Ok(None),
        other => other.map(Some),
    }
}

#[derive(Deserialize)]
struct Status {
    code: u16,
    message: String,
}

#[derive(Deserialize)]
struct Refusal {
    #[serde(flatten)]
    status: Status,
    #[serde(default)]
    details: Value,
}

impl Refusal {
    /// Only the cause of a refused eviction names the disruption budget.
    fn whole_message(self) -> String {
        let mut causes = self.details["causes"].as_array().into_iter().flatten();
        let budget = causes.find(|cause| cause["reason"] == "DisruptionBudget");
        budget.and_then(|cause| cause["message"].as_str()).map_or(self.status.message, Into::into)
    }
}

/// A connection to one cluster. Cheap to clone.
#[derive(Clone)]
pub struct Cluster {
    transport: Arc<Transport>,
    server: Arc<str>,
}

impl Cluster {
    /// Makes a client for the current context of a kubeconfig, running its exec plugin if it has one.
    pub async fn connect(kubeconfig: &Secret) -> Result<Self, Error> {
        if kubeconfig.expose().is_empty() {
            let remedy =
                "its kubeconfig was lost with the key; give it again with `nodeherd cluster add` or `apply`";
            return Err(Error::Config(remedy.into()));
        }
        let selected = kubeconfig::Selected::current(kubeconfig)?;
        let server = selected.server()?;
        match tokio::time::timeout(LOGIN_TIMEOUT, Box::pin(Transport::open(&selected, &server))).await {
            Ok(Ok(transport)) => Ok(Self { transport: Arc::new(transport), server: server.into() }),
            Ok(Err(fault)) => Err(Error::Config(format!("the kubeconfig is unusable: {fault}"))),
            Err(_) => Err(Error::Config(format!(
                "the kubeconfig's exec plugin gave no credential within {} s",
                LOGIN_TIMEOUT.as_secs()
            ))),
        }
    }

    /// The UID of the `kube-system` namespace, by which a cluster is known.
    pub async fn uid(&self) -> Result<String, Error> {
        let namespace: Value = self.get("/api/v1/namespaces/kube-system").await?;
        let uid = namespace.pointer("/metadata/uid").and_then(Value::as_str);
        uid.map(Into::into)
            .ok_or_else(|| self.unreachable("its answer is not that of a Kubernetes API server"))
    }

    /// The minor version of its Kubernetes, such as 34. Some distributions add to it, as in `34+`.
    pub async fn minor_version(&self) -> Result<Option<u32>, Error> {
        let version: Value = self.get("/version").await?;
        Ok(version["minor"].as_str().and_then(|minor| minor.trim_end_matches('+').parse().ok()))
    }

    fn unreachable(&self, cause: impl Into<String>) -> Error {
        Error::Unreachable { server: self.server.to_string(), cause: cause.into() }
    }

    async fn within<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let late = |_| Err(self.unreachable(format!("no answer within {} s", limit.as_secs())));
        tokio::time::timeout(limit, work).await.unwrap_or_else(late)
    }

    async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Error> {
        self.within(REQUEST_TIMEOUT, self.exchange(Method::GET, path, None)).await
    }

    async fn write<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        kind: &str,
        body: &Value,
    ) -> Result<T, Error> {
        self.within(REQUEST_TIMEOUT, self.exchange(method, path, Some((kind, body)))).await
    }

    async fn exchange<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Option<(&str, &Value)>,
    ) -> Result<T, Error> {
        self.parse(&self.read(self.send(method, path, body).await?).await?)
    }

    /// One page of a list. Failing one fails the whole list, so it is tried again.
    async fn list_page(&self, path: &str) -> Result<Vec<u8>, Error> {
        let mut pauses = LIST_PAUSES.into_iter();
        loop {
            let fetch = async { self.read(self.send(Method::GET, path, None).await?).await };
            match (self.within(LIST_TIMEOUT, fetch).await, pauses.next()) {
                (Err(Error::Status { code: 500.., .. }), Some(pause)) => tokio::time::sleep(pause).await,
                (outcome, _) => return outcome,
            }
        }
    }

    fn parse<T: DeserializeOwned>(&self, bytes: &[u8]) -> Result<T, Error> {
        serde_json::from_slice(bytes)
            .map_err(|error| self.unreachable(format!("its answer is unreadable: {error}")))
    }

    async fn read(&self, response: Response<Body>) -> Result<Vec<u8>, Error> {
        let mut body = response.into_body();
        let mut bytes = Vec::new();
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|error| self.unreachable(root_cause(&error)))?;
            bytes.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
        }
        Ok(bytes)
    }

    async fn send_once(
        &self,
        method: Method,
        path: &str,
        body: Option<(&str, &Value)>,
    ) -> Result<Response<Body>, Error> {
        // The API server takes the field manager's name from the user agent.
        let request = (Request::builder().method(method).uri(path))
            .header(header::USER_AGENT, concat!("nodeherd/", env!("CARGO_PKG_VERSION")))
            .header(header::ACCEPT, JSON);
        let request = match body {
            Some((kind, body)) => {
                request.header(header::CONTENT_TYPE, kind).body(body.to_string().into_bytes().into())
            }
            None => request.body(Full::default()),
        };
        let request = request
            .map_err(|error| Error::Config(format!("cannot ask for {}: {error}", path.escape_debug())))?;
        Box::pin(self.transport.send(request)).await.map_err(|cause| self.unreachable(cause))
    }

    /// Sends a request, and returns a successful response with its body unread. A read is sent again after
    /// a 429. A write is not, since its caller must first check that it still holds the Lease.
    async fn send(
        &self,
        method: Method,
        path: &str,
        body: Option<(&str, &Value)>,
    ) -> Result<Response<Body>, Error> {
        let mut response = self.send_once(method.clone(), path, body).await?;
        let mut waited = Duration::ZERO;
        while method == Method::GET && response.status() == StatusCode::TOO_MANY_REQUESTS {
            let asked = response
                .headers()
                .get(header::RETRY_AFTER)
                .and_then(|header| header.to_str().ok()?.parse().ok());
            let pause = Duration::from_secs(asked.unwrap_or(1).max(1));
            waited = waited.saturating_add(pause);
            if waited > BUSY_WAIT {
                break;
            }
            tokio::time::sleep(pause).await;
            response = self.send_once(Method::GET, path, None).await?;
        }
        if response.status().is_success() {
            return Ok(response);
        }
        let status = response.status();
        let message =
            serde_json::from_slice::<Refusal>(&self.read(response).await?).map(Refusal::whole_message);
        match message {
            Ok(message) => Err(Error::from_status(status.as_u16(), message)),
            // A proxy's 404 must not pass for the API server's word that something is gone.
            Err(_) if status.as_u16() == 404 => {
                Err(self.unreachable("its answer is not that of a Kubernetes API server"))
            }
            Err(_) => Err(Error::Status {
                code: status.as_u16(),
                message: status.canonical_reason().unwrap_or_default().into(),
            }),
        }
    }
}

/// Escapes a name or token for use in a URL.
fn escaped(text: &str) -> impl std::fmt::Display {
    const KEPT: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    percent_encoding::utf8_percent_encode(text, KEPT)
}
