//! Requests to the services of one project and region: renewing the token, trying again, and paging.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use reqwest::Method;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use super::connection::Session;
use super::reply::{LONGEST_PAUSE, Pauses, Reply, presentable};
use super::{Connection, Error, Service};
use crate::root_cause;

const TIMEOUT: Duration = Duration::from_mins(1);
const VERSION_HEADER: &str = "OpenStack-API-Version";
/// The first in which a listing shows that a cell is down, rather than leave its servers out.
const VERSION: &str = "compute 2.69";
const MOST_PAGES: usize = 1000;

/// Nova in one project and region, and the services that it takes ids from.
pub struct Nova {
    connection: Arc<Connection>,
    location: String,
}

pub(super) struct Request<'a> {
    pub service: Service,
    pub method: Method,
    pub path: &'a [&'a str],
    pub query: Vec<(&'a str, &'a str)>,
    pub body: Option<&'a Value>,
    /// Whether it may be sent again although it may have been carried out.
    pub is_repeatable: bool,
}

impl<'a> Request<'a> {
    /// A repeatable request to Nova.
    pub fn new(method: Method, path: &'a [&'a str]) -> Self {
        Self { service: Service::Nova, method, path, query: Vec::new(), body: None, is_repeatable: true }
    }
}

/// Something in a listing.
pub(super) trait Item: DeserializeOwned {
    fn id(&self) -> &str;
}

impl Connection {
    /// Nova where the credential leads now.
    pub async fn nova(self: &Arc<Self>) -> Result<Nova, Error> {
        Ok(self.nova_in(&self.session(None).await?.location))
    }

    /// Nova in a host or region. If the credential leads elsewhere, every call fails.
    pub fn nova_in(self: &Arc<Self>, location: &str) -> Nova {
        Nova { connection: self.clone(), location: location.into() }
    }
}

impl Nova {
    /// The id of its project and its region, in words.
    pub fn location(&self) -> &str {
        &self.location
    }

    pub(super) fn server_groups(&self) -> &super::spreading::Spreading {
        &self.connection.server_groups
    }

    /// Sends a request until it succeeds or another try would not help.
    pub(super) async fn send(&self, request: &Request<'_>) -> Result<Reply, Error> {
        let mut pauses = Pauses::default();
        let mut refused = None;
        loop {
            let quiet = self.connection.quiet(Duration::ZERO);
            if quiet > LONGEST_PAUSE {
                let fault = "the cloud's rate limit asks for a pause".into();
                return Err(Error::Unreachable(request.service, fault));
            }
            tokio::time::sleep(quiet).await;
            let session = self.connection.session(refused.as_ref()).await?;
            let (error, asked) = match Reply::to(self.build(&session, request)?).await {
                Ok(reply) if (200..300).contains(&reply.code) => return checked(request.service, reply),
                Ok(reply) if reply.code == 401 && refused.is_none() => {
                    refused = Some(session);
                    continue;
                }
                Ok(reply) if reply.code == 429 => (
                    refusal(request.service, &reply, &session),
                    Some(self.connection.quiet(reply.retry_after())),
                ),
                Ok(reply) => (
                    refusal(request.service, &reply, &session),
                    (reply.code >= 500).then(|| reply.retry_after()),
                ),
                Err(error) => {
                    let kind = if error.is_connect() { Error::Unreachable } else { Error::Unanswered };
                    (
                        kind(request.service, root_cause(&error)),
                        (!error.is_timeout()).then_some(Duration::ZERO),
                    )
                }
            };
            match asked.filter(|_| request.is_repeatable || !error.leaves_doubt()) {
                Some(asked) if pauses.take(asked).await => {}
                _ => return Err(error),
            }
        }
    }

    fn build(&self, session: &Session, request: &Request<'_>) -> Result<reqwest::RequestBuilder, Error> {
        if session.location != self.location {
            return Err(Error::Config(format!(
                "the credential leads to {}, not to {}",
                session.location, self.location
            )));
        }
        // A URL cannot carry these, and without its last part a path names something larger.
        if let Some(part) = request.path.iter().find(|part| matches!(**part, "" | "." | "..")) {
            return Err(Error::Config(format!("{part:?} cannot be part of a URL")));
        }
        let mut url = self.connection.endpoint(session, request.service)?;
        if let Ok(mut path) = url.path_segments_mut() {
            path.extend(request.path);
        }
        let mut built = self.connection.http.request(request.method.clone(), url).query(&request.query);
        built = built
            .timeout(TIMEOUT)
            .header("X-Auth-Token", &session.token)
            .header("Accept", "application/json");
        if request.service == Service::Nova {
            built = built.header(VERSION_HEADER, VERSION);
        }
        Ok(if let Some(body) = request.body { built.json(body) } else { built })
    }

    /// Every page of a listing, or an error. The first part of `path` is also the key of its items.
    pub(super) async fn list<T: Item>(
        &self,
        service: Service,
        path: &[&str],
        filter: &[(&str, &str)],
    ) -> Result<Vec<T>, Error> {
        let mut all = Vec::new();
        let mut ids = BTreeSet::new();
        let mut marker = None::<String>;
        let unusable = |fault: String| Error::Unanswered(service, fault);
        for _ in 0..MOST_PAGES {
            let query = filter.iter().copied().chain(marker.as_deref().map(|id| ("marker", id))).collect();
            let reply = self.send(&Request { service, query, ..Request::new(Method::GET, path) }).await?;
            let (items, has_more) = page::<T>(&reply, path.first().unwrap_or(&"")).map_err(unusable)?;
            // The link itself is not followed: it may name another host, which must not get the token.
            let last = items.last().map(|item| item.id().to_owned());
            let before = all.len();
            all.extend(items.into_iter().filter(|item| ids.insert(item.id().to_owned())));
            match last {
                Some(last) if has_more && all.len() > before => marker = Some(last),
                _ if has_more => break,
                _ => return Ok(all),
            }
        }
        Err(unusable("the pages of its listing do not end".into()))
    }
}

/// The items of a page, and whether another follows.
fn page<T: Item>(reply: &Reply, key: &str) -> Result<(Vec<T>, bool), String> {
    let fields: BTreeMap<String, Box<RawValue>> = reply.json()?;
    let items = fields.get(key).and_then(|items| serde_json::from_str(items.get()).ok());
    let value = |key: &str| fields.get(key).and_then(|raw| serde_json::from_str::<Value>(raw.get()).ok());
    let links = value(&format!("{key}_links")).unwrap_or_default();
    let has_link = links.as_array().is_some_and(|links| links.iter().any(|link| link["rel"] == "next"));
    let has_more = has_link || value("next").is_some_and(|next| next.is_string());
    Ok((items.ok_or_else(|| format!("it is no list of {key}"))?, has_more))
}

/// Nova's legacy endpoint ignores the version, and would silently drop the tags of a new server.
fn checked(service: Service, reply: Reply) -> Result<Reply, Error> {
    if service == Service::Nova && reply.headers.get(VERSION_HEADER).is_none_or(|given| given != VERSION) {
        let fault =
            format!("it does not confirm the version {VERSION}; the compute endpoint must be that of /v2.1");
        return Err(Error::Unanswered(service, fault));
    }
    Ok(reply)
}

fn refusal(service: Service, reply: &Reply, session: &Session) -> Error {
    let token = String::from_utf8_lossy(session.token.as_bytes());
    let message = reply.message().map(|message| presentable(&message.replace(&*token, "[hidden]")));
    Error::Status { service, code: reply.code, message }
}
