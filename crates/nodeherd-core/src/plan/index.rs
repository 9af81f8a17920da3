//! Finding the few groups or rules that may claim a Node, so that planning one does not try them all.
//!
//! Each is given by its position in the list that was indexed, which is also the order of their claims.

use std::collections::{BTreeMap, HashMap};

use super::globs::GlobIndex;
use super::source::Source;
use crate::model::label::{LabelKey, LabelValue};
use crate::model::name::Name;
use crate::model::node::NodeLabels;
use crate::model::selector::{Selector, Test};

#[derive(Debug, Default)]
pub(super) struct Index {
    by_name: HashMap<Name, usize>,
    by_join_label: HashMap<LabelValue, Vec<usize>>,
    by_node: HashMap<String, Vec<usize>>,
    globs: GlobIndex,
    /// The rules that list each group.
    by_group: HashMap<Name, Vec<usize>>,
    /// Each selector that asks for some value of a label, under the label that the fewest others ask for.
    by_label: BTreeMap<LabelKey, HashMap<LabelValue, Vec<usize>>>,
    /// The selectors that ask for no value.
    loose: Vec<usize>,
    /// The groups that name their machines.
    pub makers: Vec<usize>,
}

pub(super) fn in_order(mut positions: Vec<usize>) -> Vec<usize> {
    positions.sort_unstable();
    positions.dedup();
    positions
}

fn asked(source: &Source) -> impl Iterator<Item = (&LabelKey, &std::collections::BTreeSet<LabelValue>)> {
    let requirements = source.selector.iter().flat_map(Selector::requirements);
    requirements.filter_map(|requirement| {
        if let Test::In(values) = &requirement.test { Some((&requirement.key, values)) } else { None }
    })
}

impl Index {
    pub fn new(sources: &[Source]) -> Self {
        let mut demand: HashMap<_, usize> = HashMap::new();
        for (key, values) in sources.iter().flat_map(asked) {
            for value in values {
                *demand.entry((key, value)).or_default() += 1;
            }
        }
        let mut index = Self::default();
        let mut globs = Vec::new();
        for (position, source) in sources.iter().enumerate() {
            index.by_name.insert(source.owner.name().clone(), position);
            index.by_join_label.entry(source.label.clone()).or_default().push(position);
            index
                .makers
                .extend(source.maker.as_ref().and_then(|maker| maker.namer.as_ref()).map(|_| position));
            for listed in &source.groups {
                index.by_group.entry(listed.clone()).or_default().push(position);
            }
            for node in source.per_node.keys() {
                index.by_node.entry(node.clone()).or_default().push(position);
            }
            for pattern in &source.nodes {
                match pattern.exact() {
                    Some(node) => index.by_node.entry(node).or_default().push(position),
                    None => globs.push((pattern.clone(), position)),
                }
            }
            let rarest = asked(source).min_by_key(|(key, values)| {
                values.iter().filter_map(|value| demand.get(&(*key, value))).max()
            });
            match rarest {
                Some((key, values)) => {
                    let by_value = index.by_label.entry(key.clone()).or_default();
                    for value in values {
                        by_value.entry(value.clone()).or_default().push(position);
                    }
                }
                None => index.loose.extend(source.selector.as_ref().map(|_| position)),
            }
        }
        Self { globs: GlobIndex::new(globs), ..index }
    }

    /// The rules that list this group.
    pub fn listing(&self, group: &Name) -> &[usize] {
        self.by_group.get(group).map_or(&[], Vec::as_slice)
    }

    /// The source of this name.
    pub fn named(&self, source: &str) -> Option<usize> {
        self.by_name.get(source).copied()
    }

    /// The groups that this value of the join label stands for.
    pub fn joined(&self, label: &str) -> &[usize] {
        self.by_join_label.get(label).map_or(&[], Vec::as_slice)
    }

    /// The sources that list this Node.
    pub fn naming(&self, node: &str) -> Vec<usize> {
        let exact = self.by_node.get(node).into_iter().flatten().copied();
        in_order(exact.chain(self.globs.matching(node)).collect())
    }

    /// All sources whose selectors match these labels, and some whose selectors do not.
    pub fn selecting(&self, labels: &NodeLabels) -> Vec<usize> {
        let found = labels
            .iter()
            .take_while(|_| !self.by_label.is_empty())
            .filter_map(|(key, value)| self.by_label.get(key)?.get(value));
        in_order(found.flatten().chain(&self.loose).copied().collect())
    }
}
