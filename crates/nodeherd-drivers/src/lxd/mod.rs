//! A client for the LXD or Incus of one host.

mod calls;
pub mod machines;
mod migration;
mod operations;
mod pin;
mod survey;
mod trust;

use std::time::Duration;

use http::{HeaderMap, Method};
use nodeherd_core::hosts::{DEFAULT_PROJECT, Endpoint};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::Value;

use crate::root_cause;

pub use self::calls::Server;
pub use self::pin::{ClientIdentity, fingerprint};
pub use self::trust::TrustToken;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a host has to answer a read. One that takes longer counts as offline.
const READ_TIMEOUT: Duration = Duration::from_secs(10);
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);

/// Why a request to a host failed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// There was no answer, or none of LXD's. A write may have been made all the same.
    #[error("{0}")]
    Unreachable(String),
    /// LXD said no, with this HTTP status.
    #[error("{1}")]
    Refused(u16, String),
}

/// A path under `/1.0` with its query. Each part is escaped, so none can lead to another route.
#[derive(Debug, Clone)]
pub struct Path {
    segments: Vec<String>,
    query: Vec<(&'static str, String)>,
}

impl Path {
    /// The path of these segments.
    pub fn new(segments: &[&str]) -> Self {
        Self { segments: segments.iter().map(ToString::to_string).collect(), query: Vec::new() }
    }

    /// Adds a query parameter.
    #[must_use]
    pub fn with(mut self, key: &'static str, value: &str) -> Self {
        self.query.push((key, value.into()));
        self
    }

    fn project(&self) -> &str {
        let named = self.query.iter().find(|(key, _)| *key == "project");
        named.map_or(DEFAULT_PROJECT, |(_, project)| project)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Envelope {
    /// `sync`, `async` or `error`.
    #[serde(rename = "type")]
    kind: String,
    error_code: u16,
    error: String,
    metadata: Value,
}

/// A connection to one host. Cheap to clone.
#[derive(Clone)]
pub struct Host {
    http: reqwest::Client,
    endpoint: Endpoint,
}

fn unreachable(error: &reqwest::Error) -> Error {
    Error::Unreachable(if error.is_timeout() {
        "it gave no answer in time".into()
    } else {
        root_cause(error)
    })
}

/// Turns a 404 into `None`.
pub fn optional<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(Error::Refused(404, _)) => Ok(None),
        other => other.map(Some),
    }
}

impl Host {
    /// Makes a client that talks only to the holder of the endpoint's certificate.
    pub fn new(endpoint: &Endpoint, identity: &ClientIdentity) -> Result<Self, Error> {
        let tls = pin::config(&endpoint.fingerprint, identity)
            .map_err(|error| Error::Unreachable(error.to_string()))?;
        let http = reqwest::Client::builder().tls_backend_preconfigured(tls).https_only(true).no_proxy();
        let http = http.connect_timeout(CONNECT_TIMEOUT).redirect(reqwest::redirect::Policy::none());
        // LXD closes connections that have been idle for 30 s.
        let http = http.pool_idle_timeout(Duration::from_secs(20)).build();
        Ok(Self { http: http.map_err(|error| unreachable(&error))?, endpoint: endpoint.clone() })
    }

    fn request(&self, method: Method, path: &Path) -> Result<reqwest::RequestBuilder, Error> {
        // A URL parser resolves these even when they are escaped.
        if path.segments.iter().any(|segment| matches!(segment.as_str(), "" | "." | "..")) {
            return Err(Error::Refused(404, "not found".into()));
        }
        let escaped = path.segments.iter().map(|segment| utf8_percent_encode(segment, ESCAPED).to_string());
        let url =
            [format!("{}/1.0", self.endpoint.url)].into_iter().chain(escaped).collect::<Vec<_>>().join("/");
        Ok(self.http.request(method, url).query(&path.query))
    }

    async fn answer(request: reqwest::RequestBuilder) -> Result<Envelope, Error> {
        Self::open(request.send().await.map_err(|error| unreachable(&error))?).await
    }

    async fn open(response: reqwest::Response) -> Result<Envelope, Error> {
        let status = response.status();
        let bytes = response.bytes().await.map_err(|error| unreachable(&error))?;
        let envelope: Envelope = serde_json::from_slice(&bytes)
            .map_err(|_| Error::Unreachable("its answer is not LXD's".into()))?;
        if !status.is_success() {
            return Err(Error::Refused(status.as_u16(), envelope.error));
        }
        // A host that waits sends its 200 first, and can only report an error in the body.
        if envelope.kind == "error" {
            return Err(Error::Refused(envelope.error_code, envelope.error));
        }
        Ok(envelope)
    }

    /// Reads a resource.
    pub async fn get(&self, path: &Path) -> Result<Value, Error> {
        Ok(Self::answer(self.request(Method::GET, path)?.timeout(READ_TIMEOUT)).await?.metadata)
    }

    /// Reads a record, with the `ETag` by which a later write can insist that it is unchanged.
    pub async fn get_with_etag(&self, path: &Path) -> Result<(Value, String), Error> {
        let request = self.request(Method::GET, path)?.timeout(READ_TIMEOUT);
        let response = request.send().await.map_err(|error| unreachable(&error))?;
        let etag = response.headers().get(reqwest::header::ETAG).and_then(|etag| etag.to_str().ok());
        let etag = etag.unwrap_or_default().to_owned();
        Ok((Self::open(response).await?.metadata, etag))
    }

    /// Writes a resource, and returns once that is done. What one release does at once, a later one may do
    /// in the background.
    pub async fn send(&self, method: Method, path: &Path, body: &Value) -> Result<(), Error> {
        let answer = self.write(method, path, body).await?;
        if answer.kind != "async" {
            return Ok(());
        }
        let finished =
            tokio::time::timeout(WRITE_TIMEOUT, self.finish(path.project(), answer.metadata)).await;
        finished.map_err(|_| Error::Unreachable("its operation did not end in time".into()))?
    }

    async fn write(&self, method: Method, path: &Path, body: &Value) -> Result<Envelope, Error> {
        let request = self.request(method, path)?.timeout(WRITE_TIMEOUT);
        Self::answer(if body.is_null() { request } else { request.json(body) }).await
    }

    /// Makes a request whose body and answer are streams, or which upgrades its connection.
    pub async fn stream(
        &self,
        method: Method,
        path: &Path,
        headers: HeaderMap,
        body: Option<reqwest::Body>,
    ) -> Result<reqwest::Response, Error> {
        let request = self.request(method, path)?.headers(headers);
        let sent = match body {
            Some(body) => request.body(body).send().await,
            None => tokio::time::timeout(WRITE_TIMEOUT, request.send())
                .await
                .map_err(|_| Error::Unreachable("it gave no answer in time".into()))?,
        };
        let response = sent.map_err(|error| unreachable(&error))?;
        match response.status().as_u16() {
            code @ 400.. => Err(match Self::open(response).await {
                Err(refusal @ Error::Refused(..)) => refusal,
                _ => Error::Refused(code, "the request was refused".into()),
            }),
            _ => Ok(response),
        }
    }
}

const ESCAPED: &percent_encoding::AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
