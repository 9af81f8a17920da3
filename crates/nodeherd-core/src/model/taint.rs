//! Taints, and their `KEY[=VALUE]:EFFECT` spelling.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::label::{LabelKey, LabelValue};
use super::text::{Invalid, closest, quoted};

/// What a taint does to pods that do not tolerate it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Effect {
    /// New pods stay away.
    NoSchedule,
    /// New pods stay away if they can.
    PreferNoSchedule,
    /// New pods stay away and running ones are evicted.
    NoExecute,
}

impl Effect {
    const ALL: [Self; 3] = [Self::NoSchedule, Self::PreferNoSchedule, Self::NoExecute];

    /// The name that Kubernetes uses.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::NoSchedule => "NoSchedule",
            Self::PreferNoSchedule => "PreferNoSchedule",
            Self::NoExecute => "NoExecute",
        }
    }
}

impl FromStr for Effect {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        Self::ALL.into_iter().find(|effect| effect.as_str() == text).ok_or_else(|| {
            let remedy = match closest(text, Self::ALL.map(Self::as_str)) {
                Some(effect) => format!("did you mean {effect}?"),
                None => "use NoSchedule, PreferNoSchedule or NoExecute".into(),
            };
            Invalid(format!("effect {} is unknown; {remedy}", quoted(text)))
        })
    }
}

impl fmt::Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// A well-formed taint. Its identity is its key and effect.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Taint {
    /// The key.
    pub key: LabelKey,
    /// The value. Kubernetes treats none as empty, but Magnum's clients get back what they sent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<LabelValue>,
    /// The effect.
    pub effect: Effect,
}

impl Taint {
    /// Parses the three fields of a taint object.
    pub fn from_parts(key: &str, value: Option<&str>, effect: &str) -> Result<Self, Invalid> {
        let about = |error: Invalid| Invalid(format!("taint {}: {error}", quoted(key)));
        Ok(Self {
            key: key.parse().map_err(|error| Invalid(format!("taint {error}")))?,
            value: value.map(str::parse).transpose().map_err(about)?,
            effect: effect.parse().map_err(about)?,
        })
    }
}

impl FromStr for Taint {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let Some((pair, effect)) = text.rsplit_once(':') else {
            return Err(Invalid(format!(
                "taint {} has no effect; write KEY[=VALUE]:EFFECT, such as dedicated=gpu:NoSchedule",
                quoted(text)
            )));
        };
        if effect.ends_with('-') {
            return Err(Invalid(format!(
                "{} is how kubectl removes a taint; here, leave it out",
                quoted(text)
            )));
        }
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        Self::from_parts(key, Some(value), effect)
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.value.as_ref().map_or("", LabelValue::as_str) {
            "" => write!(f, "{}:{}", self.key, self.effect),
            value => write!(f, "{}={value}:{}", self.key, self.effect),
        }
    }
}
