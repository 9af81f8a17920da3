//! What a [`WriteScope`] comes to on one Node.

use crate::model::keys::{JOIN, Key, NODEGROUP};
use crate::model::name::{DEFAULT_WORKER, Name, Owner};
use crate::model::node::Node;
use crate::model::owned::Record;
use crate::model::scope::WriteScope;
use crate::plan::claim::Claims;
use crate::plan::desired::Desired;

/// The groups and rules that may be written for on one Node.
pub(super) struct NodeScope<'a> {
    desired: &'a Desired,
    /// If the Node enters or leaves a named group: both groups. They change in one step, named or not.
    moves_between: Vec<Name>,
    /// A Node that joins a named group needs all its keys before its gate can be lifted.
    is_joining: bool,
}

impl<'a> NodeScope<'a> {
    pub fn new(desired: &'a Desired, node: &Node, record: &Record, claims: &Claims<'_>) -> Self {
        let mut scope = Self { desired, moves_between: Vec::new(), is_joining: false };
        if desired.scope == WriteScope::All {
            return scope;
        }
        let enters_named = desired.scope.includes_group(&claims.group);
        scope.is_joining = enters_named && node.value(&Key::gate()).is_some();

        let label = node.labels.get(NODEGROUP);
        let recorded = record.keys().filter(|owner| matches!(owner, Owner::Group(_))).map(Owner::name);
        let labelled =
            desired.groups_at(desired.index.joined(label.unwrap_or(DEFAULT_WORKER)).iter().copied());
        // A released group is neither stored nor recorded any more, and only the label still names it.
        let released = desired.released.owners.iter().filter(
            |owner| matches!(owner, Owner::Group(name) if label == Some(name.label_value().as_str())),
        );
        let former = labelled.map(|group| &group.owner).chain(released).map(Owner::name).chain(recorded);
        let former: Vec<_> = former.filter(|name| **name != claims.group).cloned().collect();
        let leaves_named = former.iter().any(|name| desired.scope.includes_group(name));
        if leaves_named || (enters_named && !former.is_empty()) {
            scope.moves_between = former;
            scope.moves_between.push(claims.group.clone());
        }
        scope
    }

    pub fn includes(&self, owner: &Owner) -> bool {
        let follows_the_move = || match owner {
            Owner::Group(name) => self.moves_between.contains(name),
            Owner::Operation(_) => false,
            Owner::Rule(_) => self
                .desired
                .source(owner)
                .is_some_and(|rule| rule.groups.iter().any(|group| self.moves_between.contains(group))),
        };
        self.desired.scope.includes(owner) || self.is_joining || follows_the_move()
    }

    /// Whether this process can vouch that the Node is complete. `claims` are all that it has, in scope or not.
    pub fn may_lift_gate(&self, node: &Node, claims: &Claims<'_>) -> bool {
        let belongs_to_nothing_else = claims.group.is_default_group()
            && node.labels.get(JOIN).is_none_or(|join| join == claims.group.as_str())
            && claims.all.iter().all(|claim| {
                claim.source.values(&node.name).next().is_none() || self.includes(&claim.source.owner)
            });
        self.includes(&Owner::Group(claims.group.clone())) || belongs_to_nothing_else
    }
}
