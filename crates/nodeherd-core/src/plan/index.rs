//! Finding the few groups that may claim a Node, so that planning one does not cost a look at them all.
//!
//! Groups are given by their place in [`super::Desired::groups`], which is also the order of their claims.

use std::collections::{BTreeMap, HashMap};

use super::desired::Source;
use crate::label::{LabelKey, LabelValue};
use crate::name::{Name, NodePattern};
use crate::node::NodeLabels;
use crate::selector::{Selector, Test};

#[derive(Debug, Default)]
pub(super) struct Index {
    by_name: HashMap<Name, usize>,
    by_join_label: HashMap<LabelValue, Vec<usize>>,
    by_node: HashMap<String, Vec<usize>>,
    globs: Vec<(NodePattern, usize)>,
    /// Each selector that asks for some value of a label, under the label that the fewest others ask for.
    by_label: BTreeMap<LabelKey, HashMap<LabelValue, Vec<usize>>>,
    /// The selectors that ask for no value.
    loose: Vec<usize>,
    /// The groups that name their machines.
    pub makers: Vec<usize>,
}

fn in_order(mut places: Vec<usize>) -> Vec<usize> {
    places.sort_unstable();
    places.dedup();
    places
}

fn asked(group: &Source) -> impl Iterator<Item = (&LabelKey, &std::collections::BTreeSet<LabelValue>)> {
    let requirements = group.selector.iter().flat_map(Selector::requirements);
    requirements.filter_map(|it| if let Test::In(values) = &it.test { Some((&it.key, values)) } else { None })
}

impl Index {
    pub fn new(groups: &[Source]) -> Self {
        let mut demand: HashMap<_, usize> = HashMap::new();
        for (key, values) in groups.iter().flat_map(asked) {
            for value in values {
                *demand.entry((key, value)).or_default() += 1;
            }
        }
        let mut index = Self::default();
        for (place, group) in groups.iter().enumerate() {
            index.by_name.insert(group.owner.name().clone(), place);
            index.by_join_label.entry(group.label.clone()).or_default().push(place);
            index.makers.extend(group.maker.as_ref().and_then(|maker| maker.namer.as_ref()).map(|_| place));
            for pattern in &group.nodes {
                match pattern.exact() {
                    Some(node) => index.by_node.entry(node).or_default().push(place),
                    None => index.globs.push((pattern.clone(), place)),
                }
            }
            let rarest = asked(group)
                .min_by_key(|(key, values)| values.iter().filter_map(|it| demand.get(&(*key, it))).max());
            match rarest {
                Some((key, values)) => {
                    let by_value = index.by_label.entry(key.clone()).or_default();
                    for value in values {
                        by_value.entry(value.clone()).or_default().push(place);
                    }
                }
                None => index.loose.extend(group.selector.as_ref().map(|_| place)),
            }
        }
        index
    }

    /// The group of this name.
    pub fn named(&self, group: &str) -> Option<usize> {
        self.by_name.get(group).copied()
    }

    /// The groups that this value of the join label stands for.
    pub fn joined(&self, label: &str) -> &[usize] {
        self.by_join_label.get(label).map_or(&[], Vec::as_slice)
    }

    /// The groups that list this Node.
    pub fn naming(&self, node: &str) -> Vec<usize> {
        let globbed = self.globs.iter().filter(|(pattern, _)| pattern.matches(node)).map(|(_, place)| place);
        in_order(self.by_node.get(node).into_iter().flatten().chain(globbed).copied().collect())
    }

    /// All groups whose selectors match these labels, and some whose selectors do not.
    pub fn selecting(&self, labels: &NodeLabels) -> Vec<usize> {
        let found = labels.iter().filter_map(|(key, value)| self.by_label.get(key)?.get(value));
        in_order(found.flatten().chain(&self.loose).copied().collect())
    }
}
