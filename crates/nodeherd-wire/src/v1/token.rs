//! Tokens.

use nodeherd_core::model::access::{Enrolment, Grant, Token};
use nodeherd_core::model::name::Name;
use nodeherd_core::model::problem::{Kind, Problem};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::common::time;
use crate::decode::{Place, Report};

/// A new token.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct TokenPost {
    /// Its name.
    pub name: String,
    /// The one project that it reaches. With none, it reaches all.
    pub project: Option<String>,
    /// Whether it may only read.
    pub read_only: Option<bool>,
    /// Whether it is for `lxc remote add`, which trades it for trust in its certificate within a day.
    pub lxc: Option<bool>,
}

impl TokenPost {
    /// Reads a body of this shape.
    pub fn decode(body: &Value) -> Result<(Name, Grant, bool), Vec<Problem>> {
        Report::body(body, |fields| {
            let name = fields.require("name").and_then(|name| name.parse(Kind::Malformed));
            let project = fields.read("project", |project| project.parse(Kind::Malformed));
            let read_only = fields.read("read_only", Place::flag).unwrap_or_default();
            let lxc = fields.read("lxc", Place::flag).unwrap_or_default();
            Some((name?, Grant { project, read_only }, lxc))
        })
    }
}

/// A token.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct TokenBody {
    /// Its name.
    pub name: String,
    /// The one project that it reaches. With none, it reaches all.
    pub project: Option<String>,
    /// Whether it may only read.
    pub read_only: bool,
    /// `bearer`, `autoscaler`, `lxc` before it is used, or `certificate` after.
    pub kind: String,
    /// When it was made.
    pub created_at: String,
    /// For an autoscaler's certificate: the one cluster that it scales.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    /// For an autoscaler's certificate: when it stops working.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<String>,
    /// The token itself, only in the reply that makes it. Only its hash is stored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
}

impl From<&Token> for TokenBody {
    fn from(token: &Token) -> Self {
        Self {
            name: token.name.to_string(),
            project: token.grant.project.as_ref().map(ToString::to_string),
            read_only: token.grant.read_only,
            kind: match token.lxc {
                None if token.autoscaler.is_some() => "autoscaler",
                None => "bearer",
                Some(Enrolment::OpenUntil(_)) => "lxc",
                Some(Enrolment::Certificate(_)) => "certificate",
            }
            .into(),
            created_at: time(token.created_at),
            cluster: token.autoscaler.as_ref().map(|grant| grant.cluster.to_string()),
            expires_at: token.autoscaler.as_ref().map(|grant| time(grant.expires_at)),
            token: None,
        }
    }
}

/// All tokens.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct TokenList {
    /// The tokens, by name.
    pub tokens: Vec<TokenBody>,
}

/// A request for an autoscaler's certificate.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct AutoscalerPost {
    /// For how many days it is good, from 1 to 3650. The default is 365.
    pub days: Option<u32>,
}

impl AutoscalerPost {
    /// Reads a body of this shape, and gives the days.
    pub fn decode(body: &Value) -> Result<u32, Vec<Problem>> {
        Report::body(body, |fields| {
            let days = fields.read("days", |days| {
                let number: u32 = days.number(1)?;
                if number > 3650 { days.expected("at most 3650") } else { Some(number) }
            });
            Some(days.unwrap_or(365))
        })
    }
}

/// All that a cluster autoscaler needs to connect.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct AutoscalerBody {
    /// The token under which its certificate is listed and revoked.
    pub token: TokenBody,
    /// The host and port to connect to.
    pub address: String,
    /// The authority of the servers' certificates, in PEM.
    pub ca_certificate: String,
    /// Its own certificate, in PEM.
    pub certificate: String,
    /// That certificate's key, in PEM. It is in this reply and nowhere else.
    pub key: String,
}
