//! Shapes that several resources share: errors, links, taints and microversions.

use std::collections::BTreeMap;

use jiff::Timestamp;
use nodeherd_core::model::label::Labels;
use nodeherd_core::model::name::Owner;
use nodeherd_core::model::problem::{Kind, Problem};
use nodeherd_core::model::taint::Taint;
use nodeherd_core::model::text::{Invalid, quoted};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A map of strings.
pub type Strings = BTreeMap<String, String>;

/// The body of every failure.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Errors {
    /// Always one entry.
    pub errors: Vec<ErrorBody>,
    /// For `/v1/plan` and `/v1/apply`: each thing wrong with the objects.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<ProblemBody>,
}

/// A failure, in Magnum's shape.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ErrorBody {
    /// The request's `X-Request-Id`, as in the log.
    pub request_id: String,
    /// `client` or `server`.
    pub code: String,
    /// The HTTP status.
    pub status: u16,
    /// The whole message, since it is all that the stock client prints.
    pub title: String,
    /// The same.
    pub detail: String,
    /// Always empty.
    pub links: Vec<Link>,
}

/// Something wrong or doubtful in the objects of a request.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ProblemBody {
    /// Whether it is only a warning.
    pub warning: bool,
    /// The index of the object that it is about.
    pub object: Option<usize>,
    /// The group or rule that it is about: `group/NAME` or `rule/NAME`.
    pub owner: Option<String>,
    /// The field of the object's `spec`, then keys or indexes. A first `..` stands for the object.
    pub path: Vec<String>,
    /// What is wrong and what to do.
    pub message: String,
}

impl ProblemBody {
    /// Shows a problem with the object at this index.
    pub fn new(object: Option<usize>, problem: &Problem) -> Self {
        Self {
            warning: !problem.is_error(),
            object,
            owner: problem.owner.as_ref().map(ToString::to_string),
            path: problem.path.clone(),
            message: problem.message.clone(),
        }
    }

    /// The problem that this shows.
    pub fn to_problem(&self) -> Problem {
        Problem {
            kind: if self.warning { Kind::Warning } else { Kind::Invalid },
            owner: self.owner.as_deref().and_then(|owner| owner.parse::<Owner>().ok()),
            path: self.path.clone(),
            message: self.message.clone(),
        }
    }
}

/// A link to a resource.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Link {
    /// The URL.
    pub href: String,
    /// `self` or `bookmark`.
    pub rel: String,
}

impl Link {
    /// Magnum's two links to `path`, which lacks the `/v1`.
    pub fn pair(base: &str, path: &str) -> Vec<Self> {
        vec![
            Self { href: format!("{base}/v1{path}"), rel: "self".into() },
            Self { href: format!("{base}{path}"), rel: "bookmark".into() },
        ]
    }
}

/// A taint.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct TaintBody {
    /// The key.
    #[schema(example = "dedicated")]
    pub key: String,
    /// The value, if one was given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    /// `NoSchedule`, `PreferNoSchedule` or `NoExecute`.
    #[schema(pattern = "^(NoSchedule|PreferNoSchedule|NoExecute)$")]
    pub effect: String,
}

impl From<&Taint> for TaintBody {
    fn from(taint: &Taint) -> Self {
        let value = taint.value.as_ref().map(ToString::to_string);
        Self { key: taint.key.to_string(), value, effect: taint.effect.to_string() }
    }
}

impl std::fmt::Display for TaintBody {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.value.as_deref().unwrap_or_default() {
            "" => write!(f, "{}:{}", self.key, self.effect),
            value => write!(f, "{}={value}:{}", self.key, self.effect),
        }
    }
}

pub(crate) fn strings(labels: &Labels) -> Strings {
    labels.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
}

pub(crate) fn texts<T: ToString>(items: &[T]) -> Vec<String> {
    items.iter().map(ToString::to_string).collect()
}

/// A time as Magnum writes it.
pub(super) fn time(time: Timestamp) -> String {
    format!("{time:.6}").replace('Z', "+00:00")
}

/// The minor number of a microversion `1.N`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Microversion(pub u32);

impl Microversion {
    /// The first, and the one meant by a request that names none.
    pub const OLDEST: Self = Self(1);
    /// The first with node groups.
    pub const NODEGROUPS: Self = Self(9);
    /// The first in which a group can be resized to zero.
    pub const ZERO_SIZE: Self = Self(10);
    /// The latest.
    pub const LATEST: Self = Self(14);

    /// Reads an `OpenStack-API-Version` header, which may name several services.
    pub fn from_header(header: &str) -> Result<Self, Invalid> {
        let ours = header.split(',').filter_map(|entry| entry.trim().split_once(' ')).find(|(service, _)| {
            ["container-infra", "container-infrastructure-management"]
                .iter()
                .any(|name| service.eq_ignore_ascii_case(name))
        });
        let version = ours.and_then(|(_, version)| match version.trim() {
            latest if latest.eq_ignore_ascii_case("latest") => Some(Self::LATEST),
            number => number.strip_prefix("1.")?.parse().ok().map(Self),
        });
        version.filter(|version| (Self::OLDEST..=Self::LATEST).contains(version)).ok_or_else(|| {
            Invalid(format!(
                "OpenStack-API-Version {} is not served; send container-infra with latest, or {} to {}",
                quoted(header),
                Self::OLDEST,
                Self::LATEST
            ))
        })
    }
}

impl std::fmt::Display for Microversion {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "1.{}", self.0)
    }
}
