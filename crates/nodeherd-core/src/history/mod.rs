//! What is kept of past writes: the revisions of groups and rules, and the audit log.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::model::cluster::{ClusterState, Lifecycle};
use crate::model::keys::Key;
use crate::model::name::Owner;
use crate::model::operation::OperationSpec;
use crate::model::spec::{GroupSpec, RuleSpec};

mod changes;
mod sizes;
mod undo;

pub use self::changes::{cluster_changes, fleet_changes};
pub use self::sizes::{RESIZED_TO, SizeChange, size_history};
pub use self::undo::undo_target;

/// How many revisions of one group or rule are kept.
pub const REVISIONS_KEPT: u64 = 100;
/// How long an audit entry is kept.
pub const AUDIT_KEPT: SignedDuration = SignedDuration::from_hours(90 * 24);
/// Who made a change that no request asked for.
pub const ITSELF: &str = "nodeherd";

/// Who asks for a write, and how.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Actor {
    /// `local/USER`, `admin`, `files/PATH`, `token/NAME` or `keystone/USER`.
    pub name: String,
    /// The request's method and path. Queries and bodies can hold secrets, and are left out.
    pub action: String,
    /// The request's id, as in the log.
    pub request_id: Option<String>,
}

/// One write.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct AuditEntry {
    /// Its place in the log. Each is one more than the last.
    pub id: u64,
    /// When it was committed.
    pub at: Timestamp,
    /// Who asked.
    pub actor: Actor,
    /// The objects and fields that it changed, never their values.
    pub changes: Vec<String>,
}

/// What a group or rule was declared to be.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Definition {
    /// A group.
    Group(Box<GroupSpec>),
    /// A rule.
    Rule(RuleSpec),
    /// An operation.
    Operation(Box<OperationSpec>),
}

/// One state of a group or rule.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Revision {
    /// Whose it is.
    pub owner: Owner,
    /// 1 for the first of its name in the cluster, and one more for each change.
    pub number: u64,
    /// When it was stored.
    pub at: Timestamp,
    /// Who stored it. See [`Actor::name`].
    pub by: String,
    /// What was declared. With none, it was deleted.
    pub definition: Option<Definition>,
    /// Whether what it lacks was released, and so stays on the Nodes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_release: bool,
}

impl Definition {
    fn fields(&self) -> Value {
        match self {
            Self::Group(spec) => json!(spec),
            Self::Rule(spec) => json!(spec),
            Self::Operation(spec) => json!(spec),
        }
    }
}

/// What is declared for a group or rule, unless it is deleted or only implied.
pub fn definition_of(state: &ClusterState, owner: &Owner) -> Option<Definition> {
    match owner {
        Owner::Group(name) => (state.groups.get(name).filter(|group| group.life == Lifecycle::Declared))
            .map(|group| Definition::Group(Box::new(group.spec.clone()))),
        Owner::Rule(name) => state.rules.get(name).map(|rule| Definition::Rule(rule.spec.clone())),
        Owner::Operation(name) => state
            .cluster
            .operations
            .get(name)
            .map(|operation| Definition::Operation(Box::new(operation.spec.clone()))),
    }
}

/// Whether going from `before` to `after` releases a group or rule, or some of its keys.
pub fn is_release(before: Option<&ClusterState>, after: &ClusterState, owner: &Owner) -> bool {
    let Some(before) = before else { return false };
    let released = after.cluster.released.keys.get(owner);
    let declared = released.map(|_| after.declared_keys(owner)).unwrap_or_default();
    let is_let_go = |key: &Key| !declared.contains(key) && released.is_some_and(|keys| keys.contains(key));
    let has_grown = released != before.cluster.released.keys.get(owner);
    (after.is_released(owner) && !before.is_released(owner))
        || (has_grown && before.declared_keys(owner).iter().any(is_let_go))
}

/// The groups and rules that are declared otherwise here than in `before`.
pub fn revised_since(state: &ClusterState, before: Option<&ClusterState>) -> Vec<Owner> {
    let mut touched = BTreeSet::new();
    // An edit replaces the `Arc` of what it changes, which spares comparing the rest.
    for (one, other) in [(Some(state), before), (before, Some(state))] {
        let Some(one) = one else { continue };
        let groups = one.groups.iter().filter(|(name, group)| {
            !other
                .and_then(|state| state.groups.get(*name))
                .is_some_and(|other| std::sync::Arc::ptr_eq(other, group))
        });
        let has_same_rules = other.is_some_and(|other| std::sync::Arc::ptr_eq(&one.rules, &other.rules));
        let rules = one.rules.iter().take_while(|_| !has_same_rules).filter(|(name, rule)| {
            !other
                .and_then(|state| state.rules.get(*name))
                .is_some_and(|other| std::sync::Arc::ptr_eq(other, rule))
        });
        touched.extend(groups.map(|(_, group)| group.owner()).chain(rules.map(|(_, rule)| rule.owner())));
        touched.extend(one.cluster.operations.values().map(|operation| operation.owner()));
    }
    let differs =
        |owner: &Owner| definition_of(state, owner) != before.and_then(|state| definition_of(state, owner));
    touched.into_iter().filter(differs).collect()
}
