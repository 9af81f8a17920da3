//! What nodeherd has stopped managing in a cluster.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{ClusterState, Lifecycle};
use crate::model::keys::{Key, KeySet};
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
    /// The labels and taints that a group or rule in force declares.
    pub(crate) fn declared_keys(&self, owner: &Owner) -> KeySet {
        let keys = match owner {
            Owner::Group(name) => self.groups.get(name).and_then(|group| Some(group.in_force()?.keys())),
            Owner::Rule(name) => self.rules.get(name).map(|rule| rule.spec.keys()),
            Owner::Operation(_) => None,
        };
        keys.unwrap_or_default()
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
            keys.retain(|key| !declared.contains_key(key));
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
