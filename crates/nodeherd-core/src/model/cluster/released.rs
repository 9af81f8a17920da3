//! What nodeherd has stopped managing in a cluster.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{ClusterState, Lifecycle};
use crate::model::keys::{Annotations, Key, KeySet};
use crate::model::label::LabelKey;
use crate::model::machine_name::group_mark;
use crate::model::name::{Name, Owner};

/// What has been let go in a cluster. An entry stays until it is declared again, since a Node can
/// join with old settings, or be resumed, at any time.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Released {
    /// Everything. The cluster is stored only until its Nodes are clear of our marks.
    pub cluster: bool,
    /// Whole groups and rules.
    pub owners: BTreeSet<Owner>,
    /// The keys of each group or rule.
    pub keys: BTreeMap<Owner, BTreeSet<Key>>,
}

impl ClusterState {
    /// The keys that a group or rule in force declares, for any Node.
    pub(crate) fn declared_keys(&self, owner: &Owner) -> BTreeSet<Key> {
        let all = |keys: KeySet, annotations: &Annotations| -> BTreeSet<_> {
            keys.into_keys().chain(annotations.keys().cloned().map(Key::Annotation)).collect()
        };
        let keys = match owner {
            Owner::Group(name) => self
                .groups
                .get(name)
                .and_then(|group| group.in_force())
                .map(|spec| all(spec.keys(), &spec.node_annotations)),
            Owner::Rule(name) => self.rules.get(name).map(|rule| {
                let of_entries = rule.spec.per_node.values().flat_map(|entry| entry.values().into_keys());
                all(rule.spec.keys(), &rule.spec.node_annotations).into_iter().chain(of_entries).collect()
            }),
            Owner::Operation(_) => None,
        };
        keys.unwrap_or_default()
    }

    /// The annotations that any group or rule in force declares.
    pub fn declared_annotations(&self) -> BTreeSet<LabelKey> {
        let of_groups = self.groups_in_force().flat_map(|(_, spec)| spec.node_annotations.keys());
        of_groups.chain(self.rules.values().flat_map(|rule| rule.spec.annotation_keys())).cloned().collect()
    }

    /// Whether a whole group or rule has been let go, and not declared again since.
    pub(crate) fn is_released(&self, owner: &Owner) -> bool {
        let is_declared = match owner {
            Owner::Group(name) => self.groups.get(name).is_some_and(|group| group.life != Lifecycle::Implied),
            Owner::Rule(name) => self.rules.contains_key(name),
            Owner::Operation(name) => self.cluster.operations.contains_key(name),
        };
        !is_declared && self.cluster.released.owners.contains(owner)
    }

    /// What has been let go and not declared again since.
    pub fn released(&self) -> Released {
        let mut released = self.cluster.released.clone();
        released.owners.retain(|owner| self.is_released(owner));
        released.keys.retain(|owner, keys| {
            let declared = self.declared_keys(owner);
            keys.retain(|key| !declared.contains(key));
            !keys.is_empty()
        });
        released
    }

    /// Whether the machines of a group are let go. One that is found later is known only by its mark.
    pub fn releases_machines_of(&self, group: &Name) -> bool {
        let released = &self.cluster.released;
        let is_it = |owner: &Owner| {
            matches!(owner, Owner::Group(name) if name == group || group_mark(name) == group.as_str())
                && self.is_released(owner)
        };
        released.cluster || released.owners.iter().any(is_it)
    }
}
