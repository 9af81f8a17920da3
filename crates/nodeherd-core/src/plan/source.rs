//! A group or rule, in the one form that the planner reads.

use std::collections::BTreeMap;

use crate::model::keys::{Key, KeySet};
use crate::model::label::LabelValue;
use crate::model::machine_name::Namer;
use crate::model::name::{Name, NodePattern, Owner};
use crate::model::selector::Selector;
use crate::model::text::digest;
use crate::model::timeout::Timeout;

/// How a group that makes machines knows their Nodes.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Maker {
    /// None for Cluster API, which names machines itself; their Nodes come by the join label.
    pub namer: Option<Namer>,
    /// Stands for the group's keys in the annotation of a Node that has been given them.
    pub stamp: String,
    /// Whether a Node keeps the keys that it was first given.
    pub replaces: bool,
}

/// A group or rule in force.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Source {
    pub owner: Owner,
    /// Its name, as the group and join labels spell it.
    pub label: LabelValue,
    pub nodes: Vec<NodePattern>,
    pub selector: Option<Selector>,
    pub selector_hash: Option<String>,
    /// For a group: the highest wins a Node that several claim in the same way.
    pub priority: i32,
    /// For a rule: the groups whose members it matches.
    pub groups: Vec<Name>,
    pub include_control_plane: bool,
    pub leave_after: Timeout,
    /// Its labels and taints.
    pub keys: KeySet,
    pub annotations: BTreeMap<Key, String>,
    /// For a rule: the keys of each Node that it lists under `per_node`.
    pub per_node: BTreeMap<String, BTreeMap<Key, String>>,
    /// For a group: its present revision, under which its kubelet-allowed keys are found.
    pub revision: Option<String>,
    pub maker: Option<Maker>,
}

impl Source {
    pub fn new(
        owner: Owner,
        nodes: &[NodePattern],
        selector: Option<&Selector>,
        leave_after: Timeout,
        keys: KeySet,
    ) -> Self {
        Self {
            label: owner.name().label_value(),
            owner,
            nodes: nodes.to_vec(),
            selector: selector.cloned(),
            selector_hash: selector.map(|selector| digest(&selector.to_string(), 8)),
            priority: 0,
            groups: Vec::new(),
            include_control_plane: false,
            leave_after,
            keys,
            annotations: BTreeMap::new(),
            per_node: BTreeMap::new(),
            revision: None,
            maker: None,
        }
    }

    pub fn names(&self, node: &str) -> bool {
        self.per_node.contains_key(node) || self.nodes.iter().any(|pattern| pattern.matches(node))
    }

    /// All that it gives to a Node that matches.
    pub fn values<'a>(&'a self, node: &str) -> impl Iterator<Item = (&'a Key, &'a str)> + use<'a> {
        let own = self.per_node.get(node);
        let text = |(key, value): (&'a Key, &'a String)| (key, value.as_str());
        let shared = self
            .keys
            .iter()
            .map(|(key, value)| (key, value.as_str()))
            .chain(self.annotations.iter().map(text));
        shared
            .filter(move |(key, _)| own.is_none_or(|own| !own.contains_key(key)))
            .chain(own.into_iter().flatten().map(text))
    }
}
