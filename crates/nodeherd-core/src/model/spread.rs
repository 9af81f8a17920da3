//! How a group's machines are spread over failure domains, and how their Nodes say where they are.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::keys::{HOST, SPREAD_DOMAIN};
use super::label::LabelValue;
use super::text::{Invalid, quoted, serde_as_text};

/// The failure domains over which a group's machines are kept even.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Spread {
    /// Each host is one.
    #[default]
    Hosts,
    /// There are none: a machine is placed like any other instance.
    None,
    /// Each value of this host setting is one. The hosts that lack the setting make up one more.
    Setting(String),
}

impl Spread {
    /// Whether it is what a group has that says nothing.
    pub fn is_default(&self) -> bool {
        *self == Self::Hosts
    }
}

impl FromStr for Spread {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let is_key =
            |key: &str| (1..=250).contains(&key.len()) && key.bytes().all(|byte| byte.is_ascii_graphic());
        match text {
            "hosts" => Ok(Self::Hosts),
            "none" => Ok(Self::None),
            _ if text.strip_prefix("user.").is_some_and(is_key) => Ok(Self::Setting(text.into())),
            _ => Err(Invalid(format!(
                "{} is not hosts, none, or a host setting such as user.rack",
                quoted(text)
            ))),
        }
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Hosts => "hosts",
            Self::None => "none",
            Self::Setting(key) => key,
        })
    }
}

serde_as_text!(Spread);

/// Where a machine runs, as the labels of its Node say it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Topology {
    /// Its host's name, or the id by which a cloud tells its hosts apart.
    pub host: LabelValue,
    /// Its host's value of the setting that its group spreads by.
    pub domain: Option<LabelValue>,
}

impl Topology {
    /// Each label with its value. One with none must not be on the Node.
    pub fn labels(&self) -> [(&'static str, Option<&LabelValue>); 2] {
        [(HOST, Some(&self.host)), (SPREAD_DOMAIN, self.domain.as_ref())]
    }
}

/// A group that has at least two more machines in one failure domain than in another that could take them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Imbalance {
    /// Each failure domain, with how many of the group's machines it has.
    pub domains: Vec<(String, usize)>,
    /// The fewest machines whose replacement evens it.
    pub surplus: Vec<String>,
}

impl fmt::Display for Imbalance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts: Vec<_> =
            self.domains.iter().map(|(domain, count)| format!("{domain} has {count}")).collect();
        write!(f, "its machines are spread unevenly: {}", super::text::some_of(&counts, 6))
    }
}
