//! The one way in which commands reach the API: remote, over the socket, or in this process.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use axum::body::Bytes;
use http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use nodeherd_api::{Api, Peer};
use nodeherd_control::{Clock, Control};
use nodeherd_core::model::access::Consent;
use nodeherd_core::model::cluster::Secret;
use nodeherd_drivers::root_cause;
use nodeherd_wire::lxd::{Envelope, url};
use nodeherd_wire::v1::{CONSENT, Errors, LOCAL_USER, Plan, ProblemBody, consent_header};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::data_dir::{Access, DataDir, read_text};
use crate::options::Options;
use crate::output;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Longer than the server's own waits for a cluster, so that its more telling error wins.
const REQUEST_TIMEOUT: Duration = Duration::from_mins(2);
const VERSION: (&str, &str) = ("openstack-api-version", "container-infra 1.14");

/// The API's refusal of a request.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub status: StatusCode,
    pub message: String,
    pub problems: Vec<ProblemBody>,
}

impl Refusal {
    /// Whether an error is a refusal with this status.
    pub fn has(error: &anyhow::Error, status: StatusCode) -> bool {
        error.downcast_ref::<Self>().is_some_and(|refusal| refusal.status == status)
    }
}

enum Transport {
    InProcess(Api, Arc<Control>),
    Http { http: reqwest::Client, base: String, _directory: Option<std::fs::File> },
}

pub struct Client {
    transport: Transport,
    /// Whether the server is reached over TCP, and so opens no path that it is sent.
    pub is_remote: bool,
    /// Whether it only shows the objects in a cluster's API, so that nothing can be changed through it.
    pub is_mirror: bool,
}

/// One request.
pub struct Call<'a> {
    pub method: Method,
    pub path: &'a str,
    pub body: Bytes,
    /// The version that the record must still have.
    pub etag: Option<&'a str>,
}

impl<'a> Call<'a> {
    pub fn bare(method: Method, path: &'a str) -> Self {
        Self { method, path, body: Bytes::new(), etag: None }
    }

    pub fn new(method: Method, path: &'a str, body: &impl Serialize) -> Result<Self> {
        Ok(Self { body: serde_json::to_vec(body)?.into(), ..Self::bare(method, path) })
    }

    fn headers(&self, consent: &Consent, is_remote: bool) -> Result<HeaderMap> {
        let mut headers = HeaderMap::new();
        headers.insert(VERSION.0, HeaderValue::from_static(VERSION.1));
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(header::IF_MATCH, self.etag.unwrap_or("*").parse()?);
        if let Some(consent) = consent_header(consent) {
            headers.insert(CONSENT, consent.parse()?);
            if let Some(user) = local_user().filter(|_| !is_remote) {
                headers.insert(LOCAL_USER, utf8_percent_encode(&user, NON_ALPHANUMERIC).to_string().parse()?);
            }
        }
        Ok(headers)
    }
}

/// An answer that is no refusal.
pub struct Answer {
    headers: HeaderMap,
    bytes: Bytes,
}

impl Answer {
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.bytes).context("the server's answer is not one of nodeherd's")
    }

    pub fn parse_lxd<T: DeserializeOwned + Default>(&self) -> Result<T> {
        Ok(self.parse::<Envelope<T>>()?.metadata.unwrap_or_default())
    }

    /// The plan of a write that was not carried out, since it is a dry run or has hazards.
    pub fn plan_instead(&self) -> Result<Option<Plan>> {
        self.headers.contains_key(CONSENT).then(|| self.parse()).transpose()
    }
}

/// The person who runs this command, even through sudo.
pub fn local_user() -> Option<String> {
    std::env::var("SUDO_USER").ok().filter(|user| !user.is_empty()).or_else(|| whoami::username().ok())
}

/// A path under `/v1`, with each segment escaped.
pub fn path(segments: &[&str]) -> String {
    segments.iter().fold("/v1".into(), |path, segment| {
        format!("{path}/{}", utf8_percent_encode(segment, NON_ALPHANUMERIC))
    })
}

fn without_password(base: &str) -> String {
    let Ok(mut url) = reqwest::Url::parse(base) else { return base.into() };
    url.set_password(None).ok();
    url.as_str().trim_end_matches('/').into()
}

impl Client {
    pub async fn connect(options: &Options, access: Access) -> Result<Self> {
        if let Some(client) = Self::to_server(options).await? {
            return Ok(client);
        }
        let store = Box::pin(DataDir::new(options)?.store(options, access)).await?;
        Ok(Self::in_process(Control::start(store, None, Clock::system()).await?))
    }

    /// A client of the server that is named, or that runs in the data directory, if there is one.
    pub async fn to_server(options: &Options) -> Result<Option<Self>> {
        let http = reqwest::Client::builder().connect_timeout(CONNECT_TIMEOUT).timeout(REQUEST_TIMEOUT);
        let http = http.redirect(reqwest::redirect::Policy::none());
        if let Some(server) = &options.server {
            let base = server.as_str().trim_end_matches('/').trim_end_matches("/v1").into();
            let http = remote(http, options)?.build().context("cannot set up TLS")?;
            return Ok(Some(Self {
                transport: Transport::Http { http, base, _directory: None },
                is_remote: true,
                is_mirror: false,
            }));
        }
        let directory = DataDir::new(options)?;
        if directory.socket().exists() {
            let (socket, held) = directory.short_path("unix.socket")?;
            match tokio::net::UnixStream::connect(&socket).await {
                Ok(_) => {
                    let http = http.unix_socket(socket).tls_certs_only([]).build()?;
                    let transport =
                        Transport::Http { http, base: "http://localhost".into(), _directory: held };
                    return Ok(Some(Self { transport, is_remote: false, is_mirror: false }));
                }
                // A server that was killed leaves its socket behind.
                Err(error) if matches!(error.kind(), ErrorKind::ConnectionRefused | ErrorKind::NotFound) => {}
                Err(error) => {
                    return Err(error)
                        .with_context(|| format!("cannot use {}", directory.socket().display()));
                }
            }
        }
        Ok(None)
    }

    /// A client that reads the objects in a cluster's API, and uses no data directory.
    pub async fn mirror(kubeconfig: &Secret) -> Result<Self> {
        let control =
            Box::pin(Control::mirror(kubeconfig, nodeherd_wire::crd::read, Clock::system())).await?;
        Ok(Self { is_mirror: true, ..Self::in_process(control) })
    }

    pub fn in_process(control: Arc<Control>) -> Self {
        Self {
            transport: Transport::InProcess(Api::new(control.clone()), control),
            is_remote: false,
            is_mirror: false,
        }
    }

    /// Whether the service ends with this command, so that nothing happens unless it waits.
    pub fn is_in_process(&self) -> bool {
        matches!(self.transport, Transport::InProcess(..))
    }

    /// Stops a service in this process, which releases its Leases.
    pub async fn close(&self) {
        if let Transport::InProcess(_, control) = &self.transport {
            control.stop().await;
        }
    }

    async fn read(&self, call: Call<'_>) -> Result<Answer> {
        self.exchange(&call, &Consent::CannotAsk).await
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.read(Call::bare(Method::GET, path)).await?.parse()
    }

    /// Posts to a route that changes nothing. Changes go through a [`crate::consent::Writer`].
    pub async fn preview<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        self.read(Call::new(Method::POST, path, body)?).await?.parse()
    }

    /// Whether the server heeds a dry run, and asks about hazards. An older one would ignore the header.
    pub async fn judges_changes(&self) -> Result<bool> {
        Ok(self.is_in_process()
            || self.read(Call::bare(Method::GET, "/v1")).await?.headers.contains_key(CONSENT))
    }

    /// Fetches every page of a list. `split` gives a page's items and its link to the next.
    pub async fn pages<P: DeserializeOwned, T>(
        &self,
        path: &str,
        split: impl Fn(P) -> (Vec<T>, Option<String>),
    ) -> Result<Vec<T>> {
        let (mut all, mut next) = split(self.get(path).await?);
        // Only the query is followed: behind a proxy, the link's host may not be the one to ask.
        while let Some((_, query)) = next.as_deref().and_then(|next| next.split_once('?')) {
            let (items, link) = split(self.get(&format!("{path}?{query}")).await?);
            all.extend(items);
            next = link;
        }
        Ok(all)
    }

    /// Reads a record of LXD's dialect, with its ETag.
    pub async fn lxd_get<T: DeserializeOwned + Default>(&self, path: &str) -> Result<(T, Option<String>)> {
        let answer = self.read(Call::bare(Method::GET, path)).await?;
        let etag = answer.headers.get(header::ETAG).and_then(|etag| etag.to_str().ok()).map(Into::into);
        Ok((answer.parse_lxd()?, etag))
    }

    /// Waits for an operation to end, and fails if it does.
    pub async fn finish_operation(&self, mut operation: Value, query: &str) -> Result<Value> {
        let path = format!(
            "{}?timeout=30&{query}",
            url(&["operations", operation["id"].as_str().unwrap_or_default(), "wait"])
        );
        while operation["status_code"].as_u64().is_some_and(|code| code < 200) {
            operation = self.lxd_get(&path).await?.0;
        }
        if operation["status_code"] != 200 {
            bail!("{}", operation["err"].as_str().unwrap_or_default());
        }
        Ok(operation)
    }

    /// Sends a request. What the API turns down comes back as a [`Refusal`].
    pub async fn exchange(&self, call: &Call<'_>, consent: &Consent) -> Result<Answer> {
        let Call { method, path, body, .. } = call;
        let sent_headers = call.headers(consent, self.is_remote)?;
        let (status, headers, bytes) = match &self.transport {
            Transport::InProcess(api, _) => {
                let mut request =
                    http::Request::builder().method(method).uri(*path).body(body.clone().into())?;
                *request.headers_mut() = sent_headers;
                let (parts, body) = Box::pin(api.call(Peer::Local, request)).await.into_parts();
                (parts.status, parts.headers, axum::body::to_bytes(body, usize::MAX).await?)
            }
            Transport::Http { http, base, .. } => {
                let unreachable = |error: reqwest::Error| {
                    let cause = root_cause(&error);
                    let hint =
                        if has_unknown_issuer(&error) { "; pass its certificate with --ca-file" } else { "" };
                    anyhow!(
                        "cannot reach the nodeherd server{}: {cause}{hint}",
                        if self.is_remote {
                            format!(" at {}", without_password(base))
                        } else {
                            String::new()
                        }
                    )
                };
                let request = http.request(method.clone(), format!("{base}{path}")).headers(sent_headers);
                let response = request.body(body.clone()).send().await.map_err(unreachable)?;
                (response.status(), response.headers().clone(), response.bytes().await.map_err(unreachable)?)
            }
        };
        for warning in headers.get_all(header::WARNING).iter().filter_map(|value| value.to_str().ok()) {
            let text = warning.trim_start_matches("299 - ");
            output::note(format_args!(
                "warning: {}",
                serde_json::from_str::<String>(text).as_deref().unwrap_or(text)
            ));
        }
        if status.is_success()
            || (status == StatusCode::PRECONDITION_REQUIRED && headers.contains_key(CONSENT))
        {
            return Ok(Answer { headers, bytes });
        }
        if let Some(envelope) =
            serde_json::from_slice::<Envelope<Value>>(&bytes).ok().filter(|envelope| envelope.kind == "error")
        {
            return Err(Refusal { status, message: envelope.error, problems: Vec::new() }.into());
        }
        let Errors { errors, problems } = serde_json::from_slice(&bytes)
            .map_err(|_| anyhow!("the server answered {status}; is it nodeherd?"))?;
        let mut message = errors.into_iter().map(|error| error.title).collect::<Vec<_>>().join("; ");
        if status == StatusCode::UNAUTHORIZED {
            message.push_str("; --token-file names the file that holds yours");
        }
        Err(Refusal { status, message, problems }.into())
    }
}

fn remote(mut http: reqwest::ClientBuilder, options: &Options) -> Result<reqwest::ClientBuilder> {
    if let Some(path) = &options.token_file {
        let mut value = HeaderValue::try_from(format!("Bearer {}", read_text(path)?))
            .map_err(|_| anyhow!("{} holds more than a token", path.display()))?;
        value.set_sensitive(true);
        http = http.default_headers(HeaderMap::from_iter([(header::AUTHORIZATION, value)]));
    }
    if let Some(path) = &options.ca_file {
        let bundle = reqwest::Certificate::from_pem_bundle(read_text(path)?.as_bytes())
            .ok()
            .filter(|bundle| !bundle.is_empty());
        http = http
            .tls_certs_only(bundle.with_context(|| format!("{} holds no PEM certificate", path.display()))?);
    }
    Ok(http)
}

/// Whether TLS failed because no trusted authority has signed the server's certificate.
fn has_unknown_issuer(error: &(dyn std::error::Error + 'static)) -> bool {
    // An I/O error does not give what it wraps as its source.
    let mut causes =
        std::iter::successors(Some(error), |error| match error.downcast_ref::<std::io::Error>() {
            Some(io) => io.get_ref().map(|inner| inner as _),
            None => error.source(),
        });
    causes.any(|cause| {
        matches!(
            cause.downcast_ref(),
            Some(rustls::Error::InvalidCertificate(rustls::CertificateError::UnknownIssuer))
        )
    })
}
