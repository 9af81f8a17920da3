//! Why a pod and a Node part.

use std::collections::BTreeSet;
use std::fmt;

use super::fit::{Constraints, HOSTNAME, SchedulerView, UNSCHEDULABLE};

/// What happens to a Node that a pod cannot live with.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    /// A label comes, goes or gets another value.
    Label {
        /// Its key.
        key: String,
        /// Its value before.
        from: Option<String>,
        /// Its value afterwards.
        to: Option<String>,
    },
    /// A taint comes.
    Taint {
        /// `KEY:EFFECT`.
        key: String,
        /// The whole of it, as kubectl spells it.
        text: String,
    },
    /// It is drained.
    Drained,
    /// Its machine is deleted.
    Deleted,
    /// Its machine is replaced, by one of another name.
    Replaced,
}

impl Cause {
    pub(super) fn taint(taint: &crate::model::node::NodeTaint) -> Self {
        if taint.key == UNSCHEDULABLE {
            return Self::Drained;
        }
        Self::Taint { key: format!("{}:{}", taint.key, taint.effect), text: taint.to_string() }
    }

    /// The label or taint, as [`crate::model::keys::Key`] spells it.
    pub(super) fn key(&self) -> Option<&str> {
        match self {
            Self::Label { key, .. } | Self::Taint { key, .. } => Some(key),
            Self::Drained | Self::Deleted | Self::Replaced => None,
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Label { key, from: Some(from), to: Some(to) } => {
                write!(f, "label {key}={from} becomes {key}={to}")
            }
            Self::Label { key, from: Some(from), to: None } => write!(f, "label {key}={from} goes"),
            Self::Label { key, from: None, to } => {
                write!(f, "label {key}={} comes", to.as_deref().unwrap_or_default())
            }
            Self::Taint { text, .. } => write!(f, "taint {text} comes"),
            Self::Drained => f.write_str("the node is drained"),
            Self::Deleted => f.write_str("the machine is deleted"),
            Self::Replaced => f.write_str("the machine is replaced"),
        }
    }
}

impl Constraints {
    /// Why a Node that it selected is selected no more. Empty if it still is.
    pub(super) fn deselection(&self, before: &SchedulerView, after: &SchedulerView) -> BTreeSet<Cause> {
        let mut causes = BTreeSet::new();
        if self.selects(after) {
            return causes;
        }
        for term in self.terms.iter().filter(|term| term.matches(before)) {
            causes.extend((!term.accepts_name(after)).then_some(Cause::Replaced));
            causes.extend(term.labels.iter().filter(|requirement| !after.meets(requirement)).map(
                |requirement| {
                    let key = requirement.key.as_str();
                    let [from, to] = [before, after].map(|shape| shape.labels.get(key).map(String::from));
                    if key == HOSTNAME { Cause::Replaced } else { Cause::Label { key: key.into(), from, to } }
                },
            ));
        }
        causes
    }

    /// Why it does not fit a Node that it did.
    pub(super) fn causes(&self, before: &SchedulerView, after: Option<&SchedulerView>) -> BTreeSet<Cause> {
        let Some(after) = after else { return [Cause::Deleted].into() };
        let mut causes = self.deselection(before, after);
        causes.extend(self.barred_by(after).filter(|taint| !before.has(taint)).map(Cause::taint));
        causes
    }
}
