//! What every request passes before it is routed. A route is closed unless it is listed as public.

mod trace;

use axum::body::Body;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Uri, header};
use nodeherd_control::acting;
use nodeherd_core::history::Actor;
use nodeherd_core::model::access::{Caller, Consent};
use nodeherd_core::model::name::Name;
use nodeherd_wire::v1::{CONSENT, DRY_RUN, LOCAL_USER, Microversion, read_consent};
use tower::ServiceExt;

use self::trace::RequestId;
use crate::credential::Credential;
use crate::error::{Failure, Reply};
use crate::extract::Context;
use crate::{Api, Peer, console};

pub use self::trace::name_route;

const PUBLIC: [&str; 4] = ["/", "/v1", "/healthz", "/readyz"];
/// Routes that take a POST and change nothing.
const PREVIEWS: [&str; 4] = ["/v1/plan", "/v1/doctor", "/v1/sign-in", "/1.0/placement"];
/// How much of a path the audit log keeps.
const LONGEST_PATH: usize = 1024;
const VERSION: HeaderName = HeaderName::from_static("openstack-api-version");
const OLDEST: HeaderName = HeaderName::from_static("openstack-api-minimum-version");
const LATEST: HeaderName = HeaderName::from_static("openstack-api-maximum-version");

impl Api {
    /// Answers one request.
    pub async fn call(&self, peer: Peer, request: Request) -> Response {
        if request.method() == Method::GET {
            return self.clone().trace(peer, request).await;
        }
        // A task of its own, so that a client who hangs up cannot stop a write between commit and wake.
        let api = self.clone();
        tokio::spawn(api.trace(peer, request)).await.unwrap_or_else(|error| {
            tracing::error!("a request failed: {error}");
            Failure::new(StatusCode::INTERNAL_SERVER_ERROR, "the server failed; see its log").into_response()
        })
    }

    async fn answer(self, peer: Peer, mut request: Request) -> Response {
        *request.uri_mut() = without_trailing_slash(request.uri());
        request.extensions_mut().insert(peer);
        let path = request.uri().path();
        if console::serves(path) {
            return console::answer(self, peer, request).await;
        }
        let is_versioned = path == "/v1" || path.starts_with("/v1/");
        let is_lxd = path == "/1.0" || path.starts_with("/1.0/");
        let version = if is_versioned { version(request.headers()) } else { Ok(Microversion::OLDEST) };
        let request_id = request.extensions().get().map(|RequestId(id)| id.clone()).unwrap_or_default();
        let is_root = path == "/v1";
        let served = *version.as_ref().unwrap_or(&Microversion::OLDEST);
        let mut response =
            self.route(peer, request, version).await.unwrap_or_else(IntoResponse::into_response);
        match response.extensions_mut().remove::<Failure>() {
            Some(failure) if is_lxd => return failure.for_lxd(),
            Some(failure) => {
                *response.body_mut() = failure.for_magnum(&request_id).into_response().into_body();
                response.headers_mut().remove(header::CONTENT_LENGTH);
            }
            None => {}
        }
        if is_root {
            response.headers_mut().insert(CONSENT, HeaderValue::from_static(DRY_RUN));
        }
        if is_versioned {
            let headers = response.headers_mut();
            for (name, version) in
                [(VERSION, served), (OLDEST, Microversion::OLDEST), (LATEST, Microversion::LATEST)]
            {
                headers.extend(
                    HeaderValue::try_from(format!("container-infrastructure-management {version}"))
                        .map(|header| (name, header)),
                );
            }
            headers.insert(header::VARY, HeaderValue::from_static("OpenStack-API-Version"));
        }
        response
    }

    async fn route(self, peer: Peer, mut request: Request, version: Reply<Microversion>) -> Reply<Response> {
        let path = request.uri().path();
        let method = request.method();
        let mut actor = None;
        if PUBLIC.contains(&path)
            || path.starts_with("/admission/")
            || (method, path) == (&Method::POST, "/1.0/certificates")
        {
            version?;
        } else {
            let only_reads = !may_write(method, path) || PREVIEWS.contains(&path);
            let consent = consent(request.headers(), path, only_reads)?;
            let is_discovery = (method, path) == (&Method::GET, "/1.0");
            let credential = Credential::of(peer, request.headers(), request.extensions().get());
            match credential.holder(&self.control).await {
                Ok((caller, _)) if caller.grant.read_only && !only_reads => {
                    return Err(Failure::new(StatusCode::FORBIDDEN, "this token is read-only"));
                }
                Ok((caller, name)) => {
                    let name = local_user(request.headers())
                        .filter(|_| caller.local)
                        .map_or(name, |user| format!("local/{user}"));
                    let is_write = !only_reads && consent != Consent::DryRun;
                    let caller = Caller { consent, ..caller };
                    let request_id = || request.extensions().get().map(|RequestId(id)| id.clone());
                    let action = || format!("{method} {path:.LONGEST_PATH$}");
                    actor = is_write.then(|| Actor { name, action: action(), request_id: request_id() });
                    request.extensions_mut().insert(Context { caller, credential, version: version? });
                }
                // This is how `lxc` learns that it has yet to enrol.
                Err(_) if is_discovery => {}
                Err(failure) => return Err(failure),
            }
        }
        let Some(actor) = actor else {
            let Ok(response) = self.router.oneshot(request).await;
            return Ok(in_our_shape(response).await);
        };
        let (Ok(response), is_recorded) = acting(actor.clone(), self.router.oneshot(request)).await;
        let was_served =
            response.status().is_success() || response.status() == StatusCode::SWITCHING_PROTOCOLS;
        if was_served && !is_recorded {
            self.control.audit_log.audit_relayed(actor).await;
        }
        Ok(in_our_shape(response).await)
    }
}

/// The client's answer to hazards.
fn consent(headers: &HeaderMap, path: &str, only_reads: bool) -> Reply<Consent> {
    let Some(value) = headers.get(CONSENT).filter(|_| !only_reads) else { return Ok(Consent::CannotAsk) };
    let bad_request = |message| Failure::new(StatusCode::BAD_REQUEST, message);
    let consent =
        read_consent(&String::from_utf8_lossy(value.as_bytes())).map_err(|error| bad_request(error.0))?;
    // The other routes are passed on to a host, which would carry them out.
    let is_ours = ["/v1/", "/1.0/cluster/", "/1.0/projects"].iter().any(|start| path.starts_with(start));
    if consent == Consent::DryRun && !is_ours {
        return Err(bad_request("this route has no dry run".into()));
    }
    Ok(consent)
}

/// Whoever can reach the socket can write to the database too, so their word for who they are is as good as any.
fn local_user(headers: &HeaderMap) -> Option<Name> {
    percent_encoding::percent_decode(headers.get(LOCAL_USER)?.as_bytes()).decode_utf8().ok()?.parse().ok()
}

/// An SFTP session starts with a GET, and can change any file of its instance.
fn may_write(method: &Method, path: &str) -> bool {
    let opens_sftp = path.strip_prefix("/1.0/instances/").is_some_and(|rest| rest.ends_with("/sftp"));
    opens_sftp || !matches!(*method, Method::GET | Method::HEAD)
}

fn without_trailing_slash(uri: &Uri) -> Uri {
    let Some(path) = uri.path().strip_suffix('/').filter(|path| !path.is_empty()) else { return uri.clone() };
    let whole = uri.query().map_or(path.to_owned(), |query| format!("{path}?{query}"));
    whole.parse().unwrap_or_else(|_| uri.clone())
}

fn version(headers: &HeaderMap) -> Reply<Microversion> {
    let Some(value) = headers.get(VERSION) else { return Ok(Microversion::OLDEST) };
    let version = Microversion::from_header(&String::from_utf8_lossy(value.as_bytes()));
    version.map_err(|error| Failure::new(StatusCode::NOT_ACCEPTABLE, error.0))
}

/// The router and its extractors refuse in plain text, on which the stock client prints a KeyError.
async fn in_our_shape(response: Response) -> Response {
    let is_json = response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind == "application/json");
    if is_json || !response.status().is_client_error() {
        return response;
    }
    let (parts, body): (_, Body) = response.into_parts();
    let text = axum::body::to_bytes(body, 4096).await.unwrap_or_default();
    let message = if text.is_empty() {
        parts.status.canonical_reason().unwrap_or_default().into()
    } else {
        String::from_utf8_lossy(&text)
    };
    let mut response = Failure::new(parts.status, message).into_response();
    response
        .headers_mut()
        .extend(parts.headers.get(header::ALLOW).map(|allowed| (header::ALLOW, allowed.clone())));
    response
}
