//! A cluster's declarations, arranged for planning many Nodes.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::json;

use super::index::Index;
use super::rules::Rules;
use super::source::{Maker, Source};
use super::{ActiveOperation, NodePlan, Pace};
use crate::model::cluster::{ClusterState, Group, Lifecycle, Released};
use crate::model::keys::{Key, KeySet, REVISION};
use crate::model::label::LabelKey;
use crate::model::machine::{Ledger, Machine};
use crate::model::machine_name::Namer;
use crate::model::machine_spec::{Driver, Strategy};
use crate::model::name::{Name, Owner};
use crate::model::node::Node;
use crate::model::owned;
use crate::model::scope::WriteScope;
use crate::model::selector::Selector;
use crate::model::spec::{ClusterSpec, GroupSpec, annotation_values};
use crate::model::text::digest;
use crate::registration::{self, Launches, keys_stamp};

/// What the Nodes of one cluster should carry.
#[derive(Debug)]
pub struct Desired {
    /// In the order in which they claim: higher priority first, then by name.
    pub(super) groups: Vec<Source>,
    pub(super) index: Index,
    pub(super) rules: Arc<Rules>,
    /// The declared groups, and the groups and rules whose keys are being taken off. See [`Self::is_known`].
    pub(super) known: BTreeSet<Owner>,
    /// The labels that some selector reads.
    pub(super) selected: BTreeSet<LabelKey>,
    /// The annotations that some group or rule declares.
    annotations: BTreeSet<LabelKey>,
    pub(super) cluster: ClusterSpec,
    pub(super) launches: Launches,
    pub(super) machines: Arc<Ledger>,
    /// Deleted groups whose Nodes come by the join label and go with their machines, by that label.
    pub(super) dissolving: BTreeMap<String, Name>,
    pub(super) released: Released,
    pub(super) paces: BTreeMap<Name, Pace>,
    operations: BTreeMap<Name, ActiveOperation>,
    pub(super) scope: WriteScope,
    /// A held group or rule that Nodes carry and this store lacks. No Node can be called complete without it.
    pub(super) awaited: Option<Owner>,
    /// When a group or rule last changed.
    pub(super) changed_at: Timestamp,
}

fn pace(state: &ClusterState, group: &Group) -> Pace {
    let spec = group.effective_spec();
    // The status stores this beside the time of the next batch. A spec that differs in more than its size is a
    // new change, whose first batch starts at once.
    let version = spec.rollout.batch.and_then(|_| {
        let mut change = json!([group.life, GroupSpec { node_count: None, ..spec.clone() }]);
        // A rollout that an earlier release began must not look like a new change.
        if let Some(fields) = change[1].as_object_mut() {
            fields.retain(|field, value| match field.as_str() {
                "autoscale" | "capacity" | "spread" => false,
                "node_annotations" => *value != json!({}),
                _ => true,
            });
        }
        u64::from_str_radix(&digest(&change.to_string(), 12), 16).ok()
    });
    Pace {
        rollout: spec.rollout.clone(),
        is_paused: state.cluster.paused.contains(&group.name),
        resumed_at: state.cluster.resumed_at,
        version: version.unwrap_or(0),
    }
}

fn source_of(state: &ClusterState, group: &Group, spec: &GroupSpec) -> Source {
    let source =
        Source::new(group.owner(), &spec.nodes, spec.selector.as_ref(), spec.leave_after, spec.keys());
    let driver = state.driver_of(&group.name, spec);
    let is_capi = matches!(driver, Driver::Capi(_));
    let maker = (driver.makes_machines() && group.life == Lifecycle::Declared).then(|| Maker {
        namer: (!is_capi).then(|| Namer::new(&state.cluster.uid, &group.name)),
        stamp: keys_stamp(&source.keys),
        replaces: is_capi || spec.rollout.strategy == Strategy::Replace,
    });
    Source {
        priority: spec.priority,
        maker,
        annotations: annotation_values(&spec.node_annotations).collect(),
        ..source
    }
}

fn dissolving(state: &ClusterState) -> BTreeMap<String, Name> {
    let deleted = state.groups.values().filter(|group| group.life == Lifecycle::Deleting);
    deleted
        .filter(|group| matches!(state.driver_of(&group.name, group.effective_spec()), Driver::Capi(_)))
        .map(|group| (group.name.label_value().to_string(), group.name.clone()))
        .collect()
}

impl Desired {
    /// Arranges the declarations of a cluster.
    pub fn new(state: &ClusterState) -> Self {
        Self::with_rules(state, Arc::new(Rules::new(state.rules.clone())))
    }

    /// The same for a later state of this cluster. The rules are indexed again only if they have changed.
    #[must_use]
    pub fn updated(&self, state: &ClusterState) -> Self {
        let updated = if Arc::ptr_eq(&self.rules.stored, &state.rules) {
            Self::with_rules(state, self.rules.clone())
        } else {
            Self::new(state)
        };
        updated.limited_to(&self.scope)
    }

    /// Has plans leave alone the keys of every group and rule that is outside `scope`.
    #[must_use]
    pub fn limited_to(mut self, scope: &WriteScope) -> Self {
        self.released.owners.retain(|owner| scope.includes(owner));
        self.released.keys.retain(|owner, _| scope.includes(owner));
        Self { scope: scope.clone(), ..self }
    }

    /// The groups and rules that plans are for.
    pub fn scope(&self) -> &WriteScope {
        &self.scope
    }

    fn with_rules(state: &ClusterState, rules: Arc<Rules>) -> Self {
        let mut in_force: Vec<_> = state.groups_in_force().collect();
        in_force.sort_by_key(|(group, spec)| (Reverse(spec.priority), &group.name));

        let mut groups = Vec::new();
        let mut launches = Launches::new();
        let mut known = state.cluster.retired.clone();
        for (group, spec) in in_force {
            let keys = registration::keys(spec);
            let revision = registration::revision(&keys);
            groups.push(Source { revision: Some(revision.clone()), ..source_of(state, group, spec) });
            launches.insert(revision, keys);
            if group.life == Lifecycle::Declared {
                known.insert(group.owner());
            }
        }
        // A cluster that is being released has only their pods and cordons left to clear away.
        let operations = state.cluster.operations.iter().filter(|_| !state.cluster.released.cluster);
        let operations =
            operations.map(|(name, stored)| (name.clone(), ActiveOperation::new(state, stored))).collect();
        known.extend(state.cluster.operations.values().map(|operation| operation.owner()));
        let selectors = groups.iter().filter_map(|group| group.selector.as_ref());
        let selected = selectors.flat_map(Selector::keys).chain(&rules.selected).cloned().collect();
        let changes = state.groups.values().map(|group| group.history.changed_at()).chain(rules.changed_at);

        let annotations = groups
            .iter()
            .flat_map(|group| group.annotations.keys())
            .map(Key::name)
            .chain(&rules.annotations)
            .cloned()
            .collect();
        Self {
            annotations,
            changed_at: changes.max().unwrap_or(Timestamp::MAX),
            index: Index::new(&groups),
            groups,
            rules,
            known,
            selected,
            cluster: state.cluster.spec.clone(),
            launches,
            machines: state.machines.clone(),
            dissolving: dissolving(state),
            released: state.released(),
            operations,
            scope: WriteScope::All,
            awaited: state
                .cluster
                .holds
                .iter()
                .filter(|hold| hold.keeps_gate)
                .find_map(|hold| hold.object.clone()),
            paces: state.groups.values().map(|group| (group.name.clone(), pace(state, group))).collect(),
        }
    }

    /// Whether the keys that a Node records for this owner are this store's to keep or remove.
    pub(super) fn is_known(&self, owner: &Owner) -> bool {
        self.known.contains(owner) || matches!(owner, Owner::Rule(name) if self.rules.get(name).is_some())
    }

    /// Whether this process may change or remove what a Node records for this owner.
    pub(crate) fn answers_for(&self, owner: &Owner) -> bool {
        self.released.cluster || (self.is_known(owner) && self.scope.includes(owner))
    }

    pub(crate) fn is_released_whole(&self) -> bool {
        self.released.cluster
    }

    /// The operations in force.
    pub fn operations(&self) -> impl Iterator<Item = &ActiveOperation> {
        self.operations.values()
    }

    /// The one of this name.
    pub fn operation(&self, name: &Name) -> Option<&ActiveOperation> {
        self.operations.get(name)
    }

    /// The operations that have yet to finish on a Node, once its plan is written.
    pub(crate) fn pending_operations(&self, node: &Node, plan: &NodePlan, now: Timestamp) -> Vec<Owner> {
        let written =
            plan.patch.as_ref().filter(|_| !self.operations.is_empty()).map(|patch| node.patched(patch));
        let pending = self
            .operations()
            .filter(|operation| operation.is_pending_on(written.as_ref().unwrap_or(node), &plan.group, now));
        pending.map(ActiveOperation::owner).collect()
    }

    /// The group or rule in force.
    pub(super) fn source(&self, owner: &Owner) -> Option<&Source> {
        match owner {
            Owner::Group(name) => self.group(name.as_str()),
            Owner::Rule(name) => self.rules.get(name),
            Owner::Operation(_) => None,
        }
    }

    /// Takes in a later ledger, and returns the names of the machines that have come, or changed group or host.
    pub fn set_machines(&mut self, machines: Arc<Ledger>) -> Vec<String> {
        let old = std::mem::replace(&mut self.machines, machines);
        let is_news = |new: &Machine| {
            old.get(&new.name).is_none_or(|old| old.group != new.group || old.topology != new.topology)
        };
        self.machines
            .values()
            .filter(|machine| is_news(machine))
            .map(|machine| machine.name.to_string())
            .collect()
    }

    /// The revision that `node` registered with, if its keys have to be looked up and given to
    /// [`Self::remember`] before the Node is planned.
    pub fn unknown_revision<'a>(&self, node: &'a Node) -> Option<&'a str> {
        let revision = node.labels.get(REVISION)?;
        (!self.launches.contains_key(revision)).then_some(revision)
    }

    /// Adds the keys of an earlier revision.
    pub fn remember(&mut self, revision: String, keys: KeySet) {
        self.launches.insert(revision, keys);
    }

    /// The groups at these places of the index.
    pub(super) fn groups_at(&self, places: impl IntoIterator<Item = usize>) -> impl Iterator<Item = &Source> {
        places.into_iter().filter_map(|place| self.groups.get(place))
    }

    /// The group in force of this name.
    pub(super) fn group(&self, name: &str) -> Option<&Source> {
        self.groups.get(self.index.named(name)?)
    }

    /// The annotations that some group or rule declares.
    pub fn annotations(&self) -> &BTreeSet<LabelKey> {
        &self.annotations
    }

    /// Drops the annotations of a Node that no plan reads: those that are neither declared nor owned.
    pub(crate) fn forget_other_annotations(&self, node: &mut Node) {
        let owned = owned::annotations(node.owned.as_deref());
        let is_read = |name: &String| {
            self.annotations.contains(name.as_str()) || owned.iter().any(|key| key.name().as_str() == name)
        };
        // Collected anew, since a map that has been emptied keeps its memory.
        node.annotations =
            std::mem::take(&mut node.annotations).into_iter().filter(|(name, _)| is_read(name)).collect();
    }

    /// Whether some selector reads this key.
    pub(super) fn is_selected(&self, key: &Key) -> bool {
        matches!(key, Key::Label(key) if self.selected.contains(key))
    }
}
