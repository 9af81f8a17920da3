//! Enrolling a host, and trusting one again after its certificate or ours has changed.

use nodeherd_core::hosts::instance::{Address, Entry};
use nodeherd_core::hosts::{Endpoint, Host, TRUST_TOKEN_COMMANDS};
use nodeherd_core::model::access::{Caller, Consent};
use nodeherd_core::model::problem::Kind;
use nodeherd_drivers::lxd::{self, TrustToken};

use super::Hosts;
use super::health::foreign;
use crate::Error;
use crate::auth::require_admin;

/// A request to enrol a host.
pub struct Enrolment {
    /// The name that it gets.
    pub name: String,
    /// The URL of its API, if the user gave one.
    pub url: Option<String>,
    /// The URL that its token names. It counts for a new host with no `url`.
    pub advertised_url: Option<String>,
    /// A trust token of the host. None for a further member of a cluster.
    pub token: Option<TrustToken>,
    /// The member to enrol, if the host is a cluster.
    pub member: Option<String>,
}

/// What a host had when it was enrolled.
#[derive(Debug)]
pub struct Enrolled {
    /// Its projects.
    pub projects: Vec<String>,
    /// Its instances, which count towards its load.
    pub instances: Vec<Address>,
    /// Whether it was enrolled before, and only the trust is new.
    pub is_renewed: bool,
}

fn cannot_enrol(endpoint: &Endpoint, fault: impl std::fmt::Display) -> Error {
    Error::refused(Kind::Malformed, format!("cannot enrol the host at {}: {fault}", endpoint.url))
}

impl Enrolment {
    /// Whether it is about a host that is enrolled already, at the same address.
    fn is_about(&self, host: &Host) -> bool {
        let is_same_url = self.url.as_ref().is_none_or(|url| *url == host.endpoint.url);
        let is_same_member = self.member.is_none() || self.member == host.endpoint.member;
        self.name == host.name && is_same_url && is_same_member
    }
}

impl Hosts {
    /// Enrols a host. Nothing is written to it but our certificate.
    pub async fn add_host(&self, caller: &Caller, enrolment: Enrolment) -> Result<Enrolled, Error> {
        require_admin(caller, "only an admin enrols hosts")?;
        let fleet = self.context.store.fleet().await?;
        // A token works once, so a dry run cannot try it.
        if caller.consent == Consent::DryRun {
            let is_known = fleet.hosts.values().any(|host| enrolment.is_about(host));
            if !is_known {
                fleet.check_host_name(&enrolment.name)?;
            }
            let what = if is_known { "trusted again" } else { "created" };
            return Err(Error::dry_run(vec![format!(
                "host {}: {what}, if it takes the token",
                enrolment.name
            )]));
        }
        if let Some(host) = fleet.hosts.values().find(|host| enrolment.is_about(host))
            && let Some(token) = &enrolment.token
            && let Some(enrolled) = self.renew_trust(caller, host, token).await?
        {
            return Ok(enrolled);
        }
        let Enrolment { name, url, advertised_url, token, member } = enrolment;
        let url = url.or(advertised_url).ok_or_else(|| {
            let remedy =
                "hosts do not join; enrol one with `nodeherd host add NAME --url URL --token TRUST_TOKEN`";
            Error::refused(Kind::Malformed, remedy)
        })?;
        let sibling = fleet.hosts.values().find(|host| host.endpoint.url == url);
        let fingerprint = match (&token, sibling) {
            (Some(token), _) => token.fingerprint.clone(),
            (None, Some(sibling)) => sibling.endpoint.fingerprint.clone(),
            (None, None) => {
                let remedy =
                    format!("a trust token is needed; on the host, {TRUST_TOKEN_COMMANDS} prints one");
                return Err(Error::refused(Kind::Malformed, remedy));
            }
        };
        let endpoint = Endpoint { url, fingerprint, member };
        // A token works once, so all that can be refused without it is refused first.
        fleet.check_host_name(&name)?;
        fleet.check_endpoint(&endpoint)?;
        self.add_new_host(caller, &name, endpoint, token.as_ref()).await
    }

    async fn add_new_host(
        &self,
        caller: &Caller,
        name: &str,
        endpoint: Endpoint,
        token: Option<&TrustToken>,
    ) -> Result<Enrolled, Error> {
        let client = self.dial(&endpoint).await?;
        if let Some(token) = token {
            client.enrol(token).await.map_err(|error| cannot_enrol(&endpoint, error))?;
        }
        let server = client.server().await.map_err(|error| cannot_enrol(&endpoint, error))?;
        // Withdrawing the certificate would cost the user a new token for each slip.
        let refuse = |fault: String| {
            let left =
                "it trusts nodeherd now, so the same token will do; `config trust remove` there undoes that";
            cannot_enrol(&endpoint, format!("{fault} ({left})"))
        };
        if server.server_clustered && endpoint.member.is_none() {
            let member = server.server_name;
            return Err(refuse(format!(
                "it is a cluster; enrol each member by itself, as with --member {member}"
            )));
        }
        if !server.server_clustered && endpoint.member.is_some() {
            return Err(refuse("it is no cluster; drop --member".into()));
        }
        let failed = |error: lxd::Error| refuse(error.to_string());
        let architecture = client.health().await.map_err(failed)?;
        let projects = client.projects().await.map_err(failed)?;
        let instances = client.inventory(&[]).await.map_err(failed)?.present;

        let mut edit = self.begin_edit(caller).await?;
        let host = edit.after.add_host(name, endpoint, architecture)?;
        edit.after.change_host(host, |host| host.foreign_projects = foreign(&projects));
        let entry = |address: &Address| Entry { host, address: address.clone(), reserved_at: None };
        edit.commit_with(&instances.iter().map(entry).collect::<Vec<_>>()).await?;
        Ok(Enrolled {
            projects: projects.into_keys().collect(),
            instances: instances.into_iter().collect(),
            is_renewed: false,
        })
    }

    /// Spends a token on a host that has a new certificate, or no longer trusts ours. The host keeps its
    /// groups, settings and machines. Gives `None`, and spends nothing, if neither is the case.
    async fn renew_trust(
        &self,
        caller: &Caller,
        host: &Host,
        token: &TrustToken,
    ) -> Result<Option<Enrolled>, Error> {
        let endpoint = Endpoint { fingerprint: token.fingerprint.clone(), ..host.endpoint.clone() };
        let client = self.dial(&endpoint).await?;
        let has_new_certificate = endpoint != host.endpoint;
        if has_new_certificate {
            self.context.store.fleet().await?.check_endpoint(&endpoint)?;
        } else if !matches!(client.server().await, Err(lxd::Error::Refused(403, _))) {
            return Ok(None);
        }
        let failed = |error| {
            let fault =
                format!("a host {} already exists, and the token does not work there: {error}", host.name);
            cannot_enrol(&endpoint, fault)
        };
        client.enrol(token).await.map_err(failed)?;
        let projects = client.projects().await.map_err(failed)?;
        let instances = client.inventory(&[]).await.map_err(failed)?.present;
        if has_new_certificate {
            let mut edit = self.begin_edit(caller).await?;
            edit.after.replace_fingerprint(&host.endpoint.fingerprint, &endpoint.fingerprint);
            edit.commit().await?;
        }
        Ok(Some(Enrolled {
            projects: projects.into_keys().collect(),
            instances: instances.into_iter().collect(),
            is_renewed: true,
        }))
    }
}
