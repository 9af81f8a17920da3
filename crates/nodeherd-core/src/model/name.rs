//! Names of stored objects, and patterns for the names of Nodes.

use std::fmt;
use std::str::FromStr;

use wildmatch::WildMatch;

use super::label::LabelValue;
use super::text::{Invalid, checked_text, digest, quoted, serde_as_text};

/// The group of every worker that no other group claims.
pub const DEFAULT_WORKER: &str = "default-worker";
/// The group of every control-plane Node.
pub const DEFAULT_MASTER: &str = "default-master";

checked_text!(
    /// The name of a cluster, group, rule, project or token: as in Magnum, nearly any text.
    Name,
    check_name
);

impl Name {
    /// A name that the code itself spells out.
    pub(crate) fn fixed(text: &'static str) -> Self {
        Self(text.into())
    }

    /// A name that the code has made up of letters, digits and dashes.
    pub(crate) fn generated(text: &str) -> Self {
        Self(text.into())
    }

    /// The project of a cluster that was given none.
    pub fn default_project() -> Self {
        Self::fixed("default")
    }

    /// Whether this names one of the two groups that every cluster has.
    pub fn is_default_group(&self) -> bool {
        matches!(self.as_str(), DEFAULT_WORKER | DEFAULT_MASTER)
    }

    /// The name as it stands in the `nodegroup` and `join` labels: itself if that is a valid value,
    /// else a readable start and a hash that keeps different names apart.
    pub fn label_value(&self) -> LabelValue {
        self.as_str().parse().unwrap_or_else(|_| {
            let start: String = LabelValue::sanitised(self.as_str()).as_str().chars().take(50).collect();
            LabelValue::sanitised(&format!("{start}-{}", digest(self.as_str(), 10)))
        })
    }
}

fn check_name(text: &str) -> Result<(), Invalid> {
    let fault = if text.is_empty() || text.chars().count() > 255 {
        "must have 1 to 255 characters"
    } else if text.chars().any(char::is_control) {
        "must not hold control characters"
    } else if text.trim() != text {
        "must not start or end with a space"
    } else if matches!(text, "." | "..") {
        "cannot be part of a URL; choose another"
    } else {
        return Ok(());
    };
    Err(Invalid(format!("name {} {fault}", quoted(text))))
}

/// The name of a Node, or a glob of them: `*` is any run of characters and `?` is any one.
#[derive(Debug, Clone, PartialEq)]
pub struct NodePattern(WildMatch);

impl NodePattern {
    /// Whether the whole of `name` fits.
    pub fn matches(&self, name: &str) -> bool {
        self.0.matches(name)
    }

    /// The one name that fits, if it has no wildcard.
    pub fn exact(&self) -> Option<String> {
        Some(self.to_string()).filter(|text| !text.contains(['*', '?']))
    }
}

impl FromStr for NodePattern {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let allowed =
            |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || matches!(c, '-' | '.' | '*' | '?');
        if text.is_empty() || text.len() > 253 || !text.chars().all(allowed) {
            return Err(Invalid(format!(
                "{} can match no Node; use 1 to 253 lower-case letters, digits, '-' and '.', with * and ? as wildcards",
                quoted(text)
            )));
        }
        Ok(Self(WildMatch::new(text)))
    }
}

impl fmt::Display for NodePattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

serde_as_text!(NodePattern);

/// An object for whose sake Nodes are written. It is spelt `group/NAME`, `rule/NAME` or `operation/NAME`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Owner {
    /// A node group.
    Group(Name),
    /// A node rule.
    Rule(Name),
    /// A node operation. It owns no keys.
    Operation(Name),
}

impl Owner {
    /// The name without the kind.
    pub fn name(&self) -> &Name {
        let (Self::Group(name) | Self::Rule(name) | Self::Operation(name)) = self;
        name
    }

    /// `NodeGroup`, `NodeRule` or `NodeOperation`.
    pub fn object_kind(&self) -> &'static str {
        match self {
            Self::Group(_) => "NodeGroup",
            Self::Rule(_) => "NodeRule",
            Self::Operation(_) => "NodeOperation",
        }
    }

    /// `group`, `rule` or `operation`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Group(_) => "group",
            Self::Rule(_) => "rule",
            Self::Operation(_) => "operation",
        }
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind(), self.name())
    }
}

impl FromStr for Owner {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text.split_once('/') {
            Some(("group", name)) => Ok(Self::Group(name.parse()?)),
            Some(("rule", name)) => Ok(Self::Rule(name.parse()?)),
            Some(("operation", name)) => Ok(Self::Operation(name.parse()?)),
            _ => Err(Invalid(format!(
                "owner {} is none of group/NAME, rule/NAME and operation/NAME",
                quoted(text)
            ))),
        }
    }
}

serde_as_text!(Owner);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_sanitise_alike_get_different_label_values() {
        let value = |name: &str| name.parse::<Name>().unwrap().label_value().to_string();
        assert_eq!(value("gpu"), "gpu");
        assert!(value("A b/é").starts_with("A-b-"));
        assert_ne!(value("a b"), value("a/b"));
        assert_eq!(value("池").len(), 10);
    }
}
