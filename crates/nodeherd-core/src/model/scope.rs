//! Which groups and rules a process may write for.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::model::name::{Name, Owner};

/// A server writes for all that it stores. A command with no server writes only for what it names, since the rest
/// of its store may be older than the cluster.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum WriteScope {
    /// Every stored group and rule.
    #[default]
    All,
    /// Only these, and the Nodes that enter or leave them.
    Named(Arc<BTreeSet<Owner>>),
}

impl WriteScope {
    /// The scope of these groups and rules.
    pub fn of(owners: impl IntoIterator<Item = Owner>) -> Self {
        Self::Named(Arc::new(owners.into_iter().collect()))
    }

    /// Whether a group or rule is within it.
    pub fn includes(&self, owner: &Owner) -> bool {
        match self {
            Self::All => true,
            Self::Named(owners) => owners.contains(owner),
        }
    }

    /// Whether the group of this name is within it.
    pub fn includes_group(&self, name: &Name) -> bool {
        self.includes(&Owner::Group(name.clone()))
    }
}
