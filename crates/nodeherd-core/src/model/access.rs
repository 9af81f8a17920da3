//! Who is asking, and what they may do.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::name::Name;

/// What a credential allows.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    /// The one project that it reaches. With none, it reaches all.
    pub project: Option<Name>,
    /// Whether it may only read.
    pub read_only: bool,
}

/// The sender of a request.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Caller {
    /// What they may do.
    pub grant: Grant,
    /// Whether they came over the unix socket or from this very process. Only then may a request
    /// name a file or a command.
    pub local: bool,
    /// What they say to a change that has a hazard.
    pub consent: Consent,
}

/// A door's answer to hazards. It is all that differs between the doors.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Consent {
    /// The client cannot be asked, as Magnum's and `lxc` cannot. The change is carried out, gently.
    #[default]
    CannotAsk,
    /// The user has passed `--yes`.
    Yes,
    /// Go ahead if there is no hazard, or if the hazards are still those of the plan with this `agreement`.
    Ask(Option<String>),
    /// Show what would happen, and change nothing.
    DryRun,
    /// Go ahead with each object whose hazards the files approve, and hold the others.
    Approvals,
}

impl Grant {
    /// Everything.
    pub const ADMIN: Self = Self { project: None, read_only: false };

    /// What a Keystone token allows. No Keystone role is nodeherd's admin, and writing takes the
    /// role `member`, which Keystone's `admin` and `manager` imply.
    pub fn from_keystone(project: Name, roles: &[String]) -> Option<Self> {
        let has = |names: &[&str]| {
            roles.iter().any(|role| names.iter().any(|name| role.eq_ignore_ascii_case(name)))
        };
        let writes = has(&["member", "_member_", "manager", "admin"]);
        (writes || has(&["reader"])).then_some(Self { project: Some(project), read_only: !writes })
    }
}

impl Caller {
    /// The owner of the data directory.
    pub const LOCAL: Self = Self { grant: Grant::ADMIN, local: true, consent: Consent::CannotAsk };

    /// The same caller, with another answer to hazards.
    #[must_use]
    pub fn with(&self, consent: Consent) -> Self {
        Self { consent, ..self.clone() }
    }

    /// Whether they may register clusters and manage tokens.
    pub fn is_admin(&self) -> bool {
        self.grant == Grant::ADMIN
    }

    /// Whether the things of `project` exist for them.
    pub fn sees(&self, project: &Name) -> bool {
        self.grant.project.as_ref().is_none_or(|own| own == project)
    }
}

/// Where a token for `lxc remote add` stands.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Enrolment {
    /// It can be used once, until this time.
    OpenUntil(Timestamp),
    /// It now stands for the client certificate with this fingerprint.
    Certificate(String),
}

/// A stored token, without its secret.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Token {
    /// Its name.
    pub name: Name,
    /// What it allows.
    pub grant: Grant,
    /// When it was made.
    pub created_at: Timestamp,
    /// For a token by which `lxc` enrols its certificate: how far that has come.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lxc: Option<Enrolment>,
    /// For the client certificate of a cluster autoscaler, which is good for nothing else.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub autoscaler: Option<AutoscalerGrant>,
}

/// What the certificate of a cluster autoscaler allows.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct AutoscalerGrant {
    /// The one cluster whose groups it scales.
    pub cluster: Name,
    /// That cluster's uuid, which tells it from a later one of the same name.
    pub cluster_uuid: String,
    /// When it stops working.
    pub expires_at: Timestamp,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keystone_roles_stay_inside_their_project() {
        let grant = |role: &str| Grant::from_keystone("p".parse().unwrap(), &[role.into()]);
        assert_eq!(grant("admin"), Some(Grant { project: "p".parse().ok(), read_only: false }));
        assert_eq!(grant("reader"), Some(Grant { project: "p".parse().ok(), read_only: true }));
        assert_eq!(grant("load-balancer_observer"), None);
    }
}
