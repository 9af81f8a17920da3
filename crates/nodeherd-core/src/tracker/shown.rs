//! Holding a command with no server to the plan that it showed.

use std::collections::{HashMap, HashSet};

use crate::model::keys::Key;
use crate::model::node::Node;
use crate::plan::{Change, Summary};

type ShownChange = (Change, HashSet<String>);

/// The changes of keys that a plan showed. The cluster can change between the plan and the writes.
#[derive(Debug, Default)]
pub struct ShownChanges {
    /// By key and new value: each change, with the Nodes that it is for.
    changes: HashMap<(Key, Option<String>), Vec<ShownChange>>,
    /// The UIDs of the Nodes that the plan saw.
    seen: HashSet<String>,
    /// The Node whose drain, or the end of it, the plan was for.
    pub(super) drained_node: Option<String>,
}

impl ShownChanges {
    /// Takes note of the plan for these Nodes.
    pub fn new(summary: &Summary, nodes: &[Node]) -> Self {
        let mut changes: HashMap<_, Vec<_>> = HashMap::new();
        for (change, names) in summary.sources.values().flat_map(|source| &source.changes) {
            changes
                .entry((change.key.clone(), change.to.clone()))
                .or_default()
                .push((change.clone(), names.iter().cloned().collect()));
        }
        Self { changes, seen: nodes.iter().map(|node| node.uid.clone()).collect(), drained_node: None }
    }

    /// For a command that drains or undrains one Node, and changes no key.
    pub fn of_drain(node: &str) -> Self {
        Self { drained_node: Some(node.into()), ..Self::default() }
    }

    /// The first of a Node's changes that was not shown.
    ///
    /// Once the Node `was_written`, a key that another writer undoes may be written again. A Node that `is_joining`
    /// has no pods yet, and the plan showed it as a machine to be made.
    pub(super) fn first_unshown<'c>(
        &self,
        node: &Node,
        changes: &'c [Change],
        was_written: bool,
        is_joining: bool,
    ) -> Option<&'c Change> {
        if is_joining && !self.seen.contains(&node.uid) {
            return None;
        }
        let was_shown = |change: &Change| {
            self.changes.get(&(change.key.clone(), change.to.clone())).into_iter().flatten().any(
                |(shown, nodes)| {
                    let starts_alike = shown.from == change.from
                        || (was_written && !change.evicts() && !change.overwrites());
                    // The same value may have become someone else's meanwhile.
                    let is_no_worse = shown.overwrites() || !change.overwrites();
                    starts_alike && is_no_worse && nodes.contains(&node.name)
                },
            )
        };
        changes.iter().find(|change| change.is_felt() && change.key != Key::gate() && !was_shown(change))
    }
}
