//! Why a Node is where it is, and has what it has.
//!
//! ```text
//! the planner's claims and plan -> sources (each group and rule) -> keys (each label and taint)
//! ```
//!
//! Nothing is decided here. Every verdict is the planner's, and this only finds the words for it.

mod keys;
mod sources;

use std::fmt;

use jiff::Timestamp;

use super::{Desired, NodePlan};
use crate::model::cluster::ClusterState;
use crate::model::name::{Name, Owner};
use crate::model::node::Node;
use crate::model::owned::{self, Record};

/// All that there is to say of one Node.
#[derive(Debug, Clone, PartialEq)]
pub struct Explanation {
    /// Its plan.
    pub plan: NodePlan,
    /// Its own group, then each other one in the order in which they claim.
    pub groups: Vec<MatchExplanation>,
    /// Each rule.
    pub rules: Vec<MatchExplanation>,
    /// Each label that it has or is declared to have.
    pub labels: Vec<KeyExplanation>,
    /// Each such taint.
    pub taints: Vec<KeyExplanation>,
    /// Each annotation that is declared for it, or owned.
    pub annotations: Vec<KeyExplanation>,
}

/// How a group or rule stands to a Node.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum MatchVerdict {
    /// It has the Node.
    Holds,
    /// It matches, but another group comes first.
    Outranked,
    /// It matches, but does not reach the control plane.
    Excluded,
    /// It does not match.
    Misses,
}

/// Why a group or rule has a Node, or has not.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MatchExplanation {
    /// Its name.
    pub name: Name,
    /// The verdict.
    pub fit: MatchVerdict,
    /// The grounds for it.
    pub reasons: Vec<String>,
}

/// Whether a key is as it is declared, with what needs a look first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum KeyState {
    /// It is declared, and something keeps it from being written.
    Blocked,
    /// It is yet to be written.
    Pending,
    /// It is yet to be removed.
    Removing,
    /// It comes with the next machine.
    AwaitsReplacement,
    /// The machine cannot be seen.
    Unknown,
    /// It is as declared.
    Arrived,
    /// It is declared, and by design not written.
    NotWritten,
    /// Its owner is not declared here, so it is left alone.
    Orphaned,
    /// It is one of nodeherd's own marks.
    Mark,
    /// It is someone else's.
    Foreign,
}

/// Where a key is declared.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct KeySource {
    /// The group or rule.
    pub owner: Owner,
    /// The field, as REST spells it, if the key is still declared there.
    pub field: Option<String>,
}

/// A value that gives way.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Overridden {
    /// Where it is declared. With none, someone else wrote it.
    pub origin: Option<KeySource>,
    /// Its key, as it was declared.
    pub key: String,
    /// The value.
    pub value: String,
}

/// The story of one label, taint or metadata key.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct KeyExplanation {
    /// The key. That of a taint is `KEY:EFFECT`.
    pub key: String,
    /// The value that is there now.
    pub value: Option<String>,
    /// The value that should be there.
    pub wanted: Option<String>,
    /// How the two compare.
    pub arrival: KeyState,
    /// Who declares it, or did.
    pub origins: Vec<KeySource>,
    /// What it wins over.
    pub overrides: Vec<Overridden>,
    /// The text that the key or value was made from, if that had to be changed.
    pub sanitised_from: Option<String>,
    /// What else there is to know.
    pub remark: Option<String>,
}

impl KeyExplanation {
    /// A key that is someone else's.
    pub(crate) fn foreign(key: &str, value: Option<&str>) -> Self {
        Self {
            key: key.into(),
            value: value.map(Into::into),
            wanted: None,
            arrival: KeyState::Foreign,
            origins: Vec::new(),
            overrides: Vec::new(),
            sanitised_from: None,
            remark: None,
        }
    }

    /// This account with its verdict.
    pub(crate) fn is(self, arrival: KeyState, remark: impl fmt::Display) -> Self {
        Self { arrival, remark: Some(remark.to_string()), ..self }
    }
}

fn record_of(node: &Node) -> Record {
    owned::read_or_empty(node.owned.as_deref())
}

impl Desired {
    /// Explains the plan for a Node. `state` is what these declarations were made from.
    pub fn explain(&self, state: &ClusterState, node: &Node, now: Timestamp) -> Explanation {
        let plan = self.plan(node, &[], now);
        let mut claims = self.claims(node, &record_of(node), now, &mut Vec::new()).all;
        // A release takes a Node away from sources that would claim it.
        claims.retain(|claim| plan.owners().any(|owner| owner == claim.source.owner));
        let (groups, rules) = sources::candidacies(self, state, node, &plan, &claims);
        // The plan for a paused Node has no changes, and they are just what is asked about.
        let due = self.plan(&Node { paused: false, ..node.clone() }, &[], now);
        let [labels, taints, annotations] = keys::accounts(state, node, (&due, &claims));
        Explanation { plan, groups, rules, labels, taints, annotations }
    }
}
