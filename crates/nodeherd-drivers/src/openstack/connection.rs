//! A cloud that we are signed in to: its token, its catalog, and how long it wants to be left alone.

use std::collections::BTreeSet;
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use nodeherd_core::model::text::{quoted, some_of};
use reqwest::Url;
use reqwest::header::HeaderValue;
use serde::Deserialize;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::cloud::api_url;
use super::keystone::SUBJECT;
use super::reply::{Pauses, Reply};
use super::{Cloud, Error, Service};
use crate::root_cause;

const TIMEOUT: Duration = Duration::from_secs(20);
/// How long a refused credential is not tried again. Keystone may lock a user out for trying.
const AFTER_REFUSAL: Duration = Duration::from_mins(1);
/// How long any other failure stands, so that those who queued behind it share it.
const AFTER_FAILURE: Duration = Duration::from_secs(1);

#[derive(Deserialize)]
struct Issued {
    token: Token,
}

#[derive(Deserialize)]
struct Token {
    issued_at: Option<Timestamp>,
    expires_at: Timestamp,
    project: Option<Project>,
    #[serde(default)]
    catalog: Vec<Entry>,
}

#[derive(Deserialize)]
struct Project {
    id: String,
}

#[derive(Deserialize)]
struct Entry {
    #[serde(rename = "type")]
    kind: String,
    #[serde(default)]
    endpoints: Vec<Endpoint>,
}

#[derive(Deserialize)]
struct Endpoint {
    interface: String,
    region_id: Option<String>,
    region: Option<String>,
    url: String,
}

impl Endpoint {
    fn region(&self) -> &str {
        self.region_id.as_ref().or(self.region.as_ref()).map_or("", String::as_str)
    }
}

/// One token, and what came with it.
pub(super) struct Session {
    pub token: HeaderValue,
    /// The project and Nova's region. Machines are on record with this text, so it may not change.
    pub location: String,
    project: String,
    region: String,
    catalog: Vec<Entry>,
}

/// The last sign-in, and until when it stands.
type Standing = (Result<Arc<Session>, Error>, Instant);

/// A cloud's client. It signs in when it first needs to, and again when its token runs out.
pub struct Connection {
    cloud: Cloud,
    pub(super) http: reqwest::Client,
    pub(super) server_groups: super::spreading::Spreading,
    last: Mutex<Option<Standing>>,
    quiet_until: std::sync::Mutex<Instant>,
}

impl Connection {
    /// Makes a client, and sends nothing.
    pub fn new(cloud: Cloud) -> Result<Arc<Self>, Error> {
        Ok(Arc::new(Self {
            http: cloud.http()?,
            cloud,
            server_groups: super::spreading::Spreading::default(),
            last: Mutex::default(),
            quiet_until: Instant::now().into(),
        }))
    }

    /// The present session. A new one is begun if there is none, or if it is the one that was `refused`.
    pub(super) async fn session(&self, refused: Option<&Arc<Session>>) -> Result<Arc<Session>, Error> {
        let mut last = self.last.lock().await;
        let stands = |(session, until): &&Standing| {
            Instant::now() < *until
                && !session.as_ref().ok().zip(refused).is_some_and(|(a, b)| Arc::ptr_eq(a, b))
        };
        match last.as_ref().filter(stands) {
            Some((session, _)) => session.clone(),
            None => last.insert(self.sign_in().await).0.clone(),
        }
    }

    async fn sign_in(&self) -> Standing {
        let url = self.cloud.identity_url();
        let mut pauses = Pauses::default();
        // Keystone's own words are left out, since a 400 repeats what was sent.
        let fail = |fault, time| (Err(Error::Keystone { url: url.clone(), fault }), Instant::now() + time);
        loop {
            let request = self.http.post(format!("{url}/auth/tokens")).timeout(TIMEOUT);
            let reply = match Reply::to(request.json(&self.cloud.login())).await {
                Ok(reply) => reply,
                Err(error) => {
                    return fail(format!("cannot be reached: {}", root_cause(&error)), AFTER_FAILURE);
                }
            };
            match reply.code {
                200..300 => {
                    return self.begin(&reply).map_or_else(
                        |fault| fail(fault, AFTER_FAILURE),
                        |(session, life)| (Ok(Arc::new(session)), Instant::now() + life),
                    );
                }
                400 | 401 | 403 => {
                    let fault = format!(
                        "answered {} to the sign-in; check the credential and its project",
                        reply.code
                    );
                    return fail(fault, AFTER_REFUSAL);
                }
                429 | 500.. if pauses.take(reply.retry_after()).await => {}
                code => return fail(format!("answered {code}"), reply.retry_after().max(AFTER_FAILURE)),
            }
        }
    }

    /// The session, and how long to use it: most of its life by Keystone's clock, which ours need not match.
    fn begin(&self, reply: &Reply) -> Result<(Session, Duration), String> {
        let mut secret = reply.headers.get(SUBJECT).cloned().ok_or("gave no token; check auth_url")?;
        secret.set_sensitive(true);
        let Issued { token } = reply.json().map_err(|fault| format!("gave no usable answer: {fault}"))?;
        let project = token.project.ok_or("gave a token for no project; set project_name or project_id")?.id;
        let life = token.expires_at.duration_since(token.issued_at.unwrap_or_else(Timestamp::now));
        let compute = token.catalog.iter().filter(|entry| entry.kind == Service::Nova.kind());
        let regions: BTreeSet<_> = compute.flat_map(|entry| &entry.endpoints).map(Endpoint::region).collect();
        let region = match (self.cloud.of(Service::Nova, "region_name"), &Vec::from_iter(regions)[..]) {
            (Some(region), _) | (None, &[region]) => region.to_owned(),
            (None, []) => String::new(),
            (None, several) => {
                return Err(format!(
                    "has several regions; set region_name to one of {}",
                    some_of(several, 10)
                ));
            }
        };
        let location =
            format!("project {project}") + if region.is_empty() { "" } else { " of region " } + &region;
        let session = Session { token: secret, location, project, region, catalog: token.catalog };
        Ok((session, Duration::try_from(life).unwrap_or_default().mul_f32(0.9)))
    }

    /// The root of a service's API, with its version.
    pub(super) fn endpoint(&self, session: &Session, service: Service) -> Result<Url, Error> {
        let kind = service.kind();
        let setting = |key| self.cloud.of(service, key);
        let text = if let Some(own) = setting("endpoint_override").or_else(|| setting("endpoint")) {
            own.replace("%(project_id)s", &session.project)
        } else {
            let interface = setting("interface").unwrap_or("public");
            let region = setting("region_name").unwrap_or(&session.region);
            let all = || {
                session.catalog.iter().filter(|entry| entry.kind == kind).flat_map(|entry| &entry.endpoints)
            };
            let mut preferred = interface.split(',').map(|name| name.trim_end_matches("URL"));
            let found = preferred
                .find_map(|name| {
                    all().find(|endpoint| endpoint.interface == name && endpoint.region() == region)
                })
                .ok_or_else(|| {
                    let others: Vec<_> = all()
                        .map(|endpoint| format!("{} in {}", endpoint.interface, quoted(endpoint.region())))
                        .collect();
                    let others = if others.is_empty() {
                        String::new()
                    } else {
                        format!(", only {}", some_of(&others, 6))
                    };
                    Error::Config(format!(
                        "the catalog has no {interface} {kind} endpoint in region {}{others}",
                        quoted(region)
                    ))
                })?;
            found.url.clone()
        };
        let mut url =
            api_url(&text).map_err(|fault| Error::Config(format!("the {kind} endpoint {fault}")))?;
        let is_version =
            |part: &str| part.strip_prefix('v').is_some_and(|number| number.parse::<f32>().is_ok());
        let version = (!url.path().split('/').any(is_version)).then(|| service.version());
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(version);
        }
        Ok(url)
    }

    /// How much longer the cloud wants no request, after it has asked for at least `more`.
    pub(super) fn quiet(&self, more: Duration) -> Duration {
        let mut until = self.quiet_until.lock().unwrap_or_else(PoisonError::into_inner);
        let now = Instant::now();
        *until = (*until).max(now + more);
        *until - now
    }
}
