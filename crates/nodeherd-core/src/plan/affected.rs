//! Which Nodes a change of declarations can affect, so that only those are planned again.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::desired::Desired;
use super::source::Source;
use crate::model::keys::{JOIN, REVISION};
use crate::model::name::Owner;
use crate::model::node::Node;

/// With more changed groups and rules than this, it is cheaper to plan every Node than to try each on it.
const MOST_CHANGES: usize = 32;

/// The difference between two sets of declarations.
pub(crate) struct Affected<'a> {
    before: &'a Desired,
    after: &'a Desired,
    is_everything: bool,
    /// The groups and rules that are new, changed or gone.
    owners: BTreeSet<&'a Owner>,
    /// Those of them that are in force afterwards.
    sources: Vec<&'a Source>,
}

impl<'a> Affected<'a> {
    pub fn between(before: &'a Desired, after: &'a Desired) -> Self {
        let mut owners: BTreeSet<_> = before.known.symmetric_difference(&after.known).collect();
        let mut candidates: Vec<_> = before.groups.iter().chain(&after.groups).collect();
        if !Arc::ptr_eq(&before.rules, &after.rules) {
            candidates.extend(before.rules.sources.iter().chain(&after.rules.sources));
        }
        let changed = candidates.into_iter().map(|source| &source.owner);
        owners.extend(changed.filter(|owner| before.source(owner) != after.source(owner)));

        // These reach Nodes that no changed group or rule has.
        let is_everything = before.cluster != after.cluster
            || before.released != after.released
            || before.scope != after.scope
            || before.dissolving != after.dissolving
            || before.selected != after.selected
            || owners.len() > MOST_CHANGES;
        let sources = owners.iter().filter_map(|owner| after.source(owner)).collect();
        Self { before, after, is_everything, owners, sources }
    }

    /// Whether the plan can differ for a Node that was in step. `owners` are its group, its rules, and
    /// whoever else its annotation lists.
    pub fn includes<'o>(&self, node: &Node, mut owners: impl Iterator<Item = &'o Owner> + Clone) -> bool {
        self.is_everything
            || node.labels.get(REVISION).is_some()
            || self.has_changed_machine(node)
            || self.sources.iter().any(|source| self.may_claim(source, node, owners.clone()))
            || owners.any(|owner| self.owners.contains(owner))
    }

    fn has_changed_machine(&self, node: &Node) -> bool {
        let machine = self.after.machines.get(node.name.as_str());
        machine != self.before.machines.get(node.name.as_str())
            || machine.is_some_and(|machine| self.owners.contains(&Owner::Group(machine.group.clone())))
    }

    /// Every way in which [`Desired::claims`] can give a Node a new owner.
    fn may_claim<'o>(
        &self,
        source: &Source,
        node: &Node,
        mut owners: impl Iterator<Item = &'o Owner>,
    ) -> bool {
        let namer = source.maker.as_ref().and_then(|maker| maker.namer.as_ref());
        source.names(&node.name)
            || node.labels.get(JOIN) == Some(source.label.as_str())
            || namer.is_some_and(|namer| namer.made(&node.name))
            || owners.any(|owner| matches!(owner, Owner::Group(group) if source.groups.contains(group)))
            || source
                .selector
                .as_ref()
                .is_some_and(|selector| selector.matches(&self.after.labels_to_select_on(node)))
    }
}
