//! A cluster's rules, indexed. There can be thousands, so a change to a group reuses this as it is.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::index::Index;
use super::source::Source;
use crate::model::cluster::Rule;
use crate::model::label::LabelKey;
use crate::model::name::Name;
use crate::model::selector::Selector;
use crate::model::spec::annotation_values;

#[derive(Debug)]
pub(super) struct Rules {
    /// What this was made from.
    pub stored: Arc<BTreeMap<Name, Arc<Rule>>>,
    /// In order of name.
    pub sources: Vec<Source>,
    pub index: Index,
    /// The labels that their selectors read.
    pub selected: BTreeSet<LabelKey>,
    /// The annotations that they declare.
    pub annotations: BTreeSet<LabelKey>,
    /// When one last changed.
    pub changed_at: Option<Timestamp>,
}

impl Rules {
    pub fn new(stored: Arc<BTreeMap<Name, Arc<Rule>>>) -> Self {
        let sources: Vec<_> = stored.values().map(|rule| source_of(rule)).collect();
        let selectors = sources.iter().filter_map(|source| source.selector.as_ref());
        Self {
            selected: selectors.flat_map(Selector::keys).cloned().collect(),
            annotations: stored.values().flat_map(|rule| rule.spec.annotation_keys()).cloned().collect(),
            index: Index::new(&sources),
            changed_at: stored.values().map(|rule| rule.history.changed_at()).max(),
            sources,
            stored,
        }
    }

    /// The rules at these positions of the index.
    pub fn at(&self, positions: impl IntoIterator<Item = usize>) -> impl Iterator<Item = &Source> {
        positions.into_iter().filter_map(|position| self.sources.get(position))
    }

    pub fn get(&self, name: &Name) -> Option<&Source> {
        self.sources.get(self.index.named(name.as_str())?)
    }
}

fn source_of(rule: &Rule) -> Source {
    let spec = &rule.spec;
    Source {
        groups: spec.groups.clone(),
        annotations: annotation_values(&spec.node_annotations).collect(),
        per_node: spec.per_node.iter().map(|(node, entry)| (node.clone(), entry.values())).collect(),
        include_control_plane: spec.include_control_plane,
        ..Source::new(rule.owner(), &spec.nodes, spec.selector.as_ref(), spec.leave_after, spec.keys())
    }
}
