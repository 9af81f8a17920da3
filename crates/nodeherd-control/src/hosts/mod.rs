//! Hosts, host groups, projects, and the instances that hosts run for them.
//!
//! ```text
//! launch: place and reserve (one transaction) -> prepare the project on the host -> forward -> follow the operation
//! ```

mod catalog;
mod copy;
mod edit;
mod enrolment;
mod evacuation;
mod health;
mod instance_edits;
mod instances;
mod launch;
mod moves;
mod operation;
mod operations;
mod others_operations;
mod prepare;
mod sharing;
mod survey;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use nodeherd_core::hosts::fit::Fit;
use nodeherd_core::hosts::{DEFAULT_PROJECT, Endpoint, Fleet, Host, Id, Project};
use nodeherd_core::model::access::Caller;
use nodeherd_core::model::cluster::Secret;
use nodeherd_core::model::problem::Kind;
use nodeherd_drivers::lxd::{self, ClientIdentity};

use crate::context::Context;
use crate::gitops::Gitops;
use crate::replicas::Replicas;
use crate::{Error, lock};

pub use nodeherd_drivers::lxd::{Path as HostPath, TrustToken as HostToken, fingerprint};

pub use self::edit::{Targets, Usage};
pub use self::enrolment::{Enrolled, Enrolment};
pub use self::instance_edits::InstanceEdit;
pub use self::instances::{InstanceFilter, Located};

pub use self::operation::Operation;
pub use self::prepare::Need;

const CHANGED_MEANWHILE: &str = "it has changed since it was read; read it again";

const IDENTITY: &str = "lxd_client_identity";

/// The way to one host.
struct Link {
    client: lxd::Host,
    /// Where the client leads. A restore can give the host's id to another.
    endpoint: Endpoint,
    /// Held while its instances are read and stored, so that an older reading never follows a newer.
    refreshing: tokio::sync::Mutex<()>,
    /// Held while a project is put in place on it.
    preparing: tokio::sync::Mutex<()>,
    /// How it lately suited the machines of groups, by the hash of their request.
    fits: Mutex<HashMap<String, (Instant, Fit)>>,
}

/// One host, ready to be asked.
#[derive(Clone)]
pub struct HostClient {
    id: Id,
    pub(crate) host: Arc<Host>,
    link: Arc<Link>,
}

impl HostClient {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.host.name
    }

    /// The client for its LXD.
    pub fn client(&self) -> &lxd::Host {
        &self.link.client
    }

    /// Names the host in one of its errors. LXD answers many a user's mistake with 500.
    pub fn error(&self, error: lxd::Error) -> Error {
        let name = self.name();
        match error {
            lxd::Error::Unreachable(why) => {
                Error::Unavailable(format!("host {name} cannot be reached: {why}"))
            }
            lxd::Error::Refused(412, _) => Error::Stale(CHANGED_MEANWHILE),
            lxd::Error::Refused(code, why) => {
                let kind = match code {
                    403 => Kind::Forbidden,
                    404 => Kind::Missing,
                    409 => Kind::Invalid,
                    _ => Kind::Malformed,
                };
                Error::refused(kind, format!("{why} (on host {name})"))
            }
        }
    }
}

/// A caller at work in one project.
pub struct Scope {
    /// The caller.
    pub caller: Caller,
    /// The project's name.
    pub name: String,
    project: Arc<Project>,
    pub(crate) fleet: Arc<Fleet>,
}

impl Scope {
    /// Whether the caller is confined to this project.
    pub fn is_tenant(&self) -> bool {
        self.caller.grant.project.is_some()
    }

    /// The settings of its project.
    pub fn project(&self) -> &Project {
        &self.project
    }
}

/// The enrolled hosts, their groups and projects, and the instances that they run.
pub struct Hosts {
    context: Arc<Context>,
    replicas: Arc<Replicas>,
    gitops: Arc<Gitops>,
    identity: Mutex<Option<ClientIdentity>>,
    links: Mutex<HashMap<Id, Arc<Link>>>,
    operations: operations::Registry,
    sharing: sharing::Sharing,
}

impl Hosts {
    pub(crate) fn new(context: Arc<Context>, replicas: Arc<Replicas>, gitops: Arc<Gitops>) -> Self {
        Self {
            context,
            replicas,
            gitops,
            identity: Mutex::default(),
            links: Mutex::default(),
            operations: operations::Registry::default(),
            sharing: sharing::Sharing::default(),
        }
    }

    /// The hosts, groups and projects that the caller may know of.
    pub async fn fleet(&self, caller: &Caller) -> Result<Arc<Fleet>, Error> {
        Ok(self.context.store.fleet().await?.seen_by(caller)?)
    }

    /// Enters a project. With none named, it is the caller's own, or `default`.
    pub async fn scope(&self, caller: Caller, project: Option<&str>) -> Result<Scope, Error> {
        let own = caller.grant.project.as_ref().map(nodeherd_core::model::name::Name::as_str);
        let name = project.filter(|name| !name.is_empty()).or(own).unwrap_or(DEFAULT_PROJECT).to_owned();
        if own.is_some_and(|own| own != name) {
            return Err(Error::Forbidden("this credential does not reach that project"));
        }
        let fleet = self.context.store.fleet().await?;
        let project = fleet.clone().seen_by(&caller)?.project(&name)?.clone();
        Ok(Scope { caller, name, project, fleet })
    }

    /// The certificate by which hosts know this installation. It is made at first need.
    async fn identity(&self) -> Result<ClientIdentity, Error> {
        if let Some(known) = lock(&self.identity).clone() {
            return Ok(known);
        }
        let new = ClientIdentity::generate()
            .map_err(|error| Error::Unavailable(format!("cannot make a certificate: {error}")))?;
        let stored = ClientIdentity(Secret::new(
            &self.context.store.setting_or(IDENTITY, new.0.expose().into()).await?,
        ));
        Ok(lock(&self.identity).insert(stored).clone())
    }

    /// Drops the ways to hosts that another process has made useless, by removing them or by replacing
    /// the certificate.
    async fn tidy_links(&self, fleet: &Fleet) {
        lock(&self.links).retain(|id, _| fleet.hosts.contains_key(id));
        let Some(known) = lock(&self.identity).clone() else { return };
        if self
            .context
            .store
            .setting(IDENTITY)
            .await
            .is_ok_and(|stored| stored.as_deref() != Some(known.0.expose()))
        {
            *lock(&self.identity) = None;
            lock(&self.links).clear();
        }
    }

    /// Has a host that was removed stop trusting nodeherd, unless another member of its cluster is still enrolled.
    /// Returns false if it could not be told.
    pub(crate) async fn disconnect(&self, id: Id, host: &Host, fleet: &Fleet) -> Result<bool, Error> {
        lock(&self.links).remove(&id);
        let is_last =
            !fleet.hosts.values().any(|other| other.endpoint.fingerprint == host.endpoint.fingerprint);
        if is_last
            && let Err(error) = self.dial(&host.endpoint).await?.withdraw(&self.identity().await?).await
        {
            tracing::warn!(host = host.name, "it still trusts nodeherd's certificate: {error}");
            return Ok(false);
        }
        Ok(true)
    }

    async fn dial(&self, endpoint: &Endpoint) -> Result<lxd::Host, Error> {
        lxd::Host::new(endpoint, &self.identity().await?)
            .map_err(|error| Error::Unavailable(error.to_string()))
    }

    pub(crate) async fn host(&self, fleet: &Fleet, id: Id) -> Result<HostClient, Error> {
        let host = fleet
            .hosts
            .get(&id)
            .ok_or_else(|| Error::refused(Kind::Missing, "the host has been removed"))?
            .clone();
        let is_current = |link: &Arc<Link>| link.endpoint == host.endpoint;
        if let Some(link) = lock(&self.links).get(&id).cloned().filter(is_current) {
            return Ok(HostClient { id, host, link });
        }
        let client = self.dial(&host.endpoint).await?;
        let endpoint = host.endpoint.clone();
        let (refreshing, preparing, fits) = Default::default();
        let mut links = lock(&self.links);
        let link = links.remove(&id).filter(is_current);
        let link = link.unwrap_or_else(|| Arc::new(Link { client, endpoint, refreshing, preparing, fits }));
        links.insert(id, link.clone());
        Ok(HostClient { id, host, link })
    }
}
