//! Nodes sorted into kinds, within which no constraint of the cluster can tell one from another.

use std::cell::Cell;
use std::collections::{BTreeSet, HashMap};

use super::fit::{Constraints, HOSTNAME, SchedulerView, Term};
use super::node_diffs::{NodeDiff, NodeDiffs};
use super::pod_index::PodIndex;

/// Diffs that are alike both before and after.
pub(super) struct NodeClass<'a> {
    /// Any one of them.
    pub diff: &'a NodeDiff,
    /// Their places in the set of diffs.
    pub members: Vec<usize>,
}

/// A set of diffs and a pod index, arranged for trying the one's constraints on the other's Nodes.
pub(super) struct Matcher<'a> {
    pub node_diffs: &'a NodeDiffs,
    pub pod_index: &'a PodIndex,
    /// For constraints that read neither name nor hostname.
    kinds: Vec<NodeClass<'a>>,
    /// For the others, each diff is a kind of its own.
    singles: Vec<NodeClass<'a>>,
    /// The places of the diffs that have a name or hostname.
    named: HashMap<&'a str, Vec<usize>>,
    pub trials: Cell<usize>,
}

type Look<'a> = (bool, Vec<(&'a str, &'a str)>, Vec<[&'a str; 3]>);

fn look<'a>(shape: &'a SchedulerView, keys: &BTreeSet<&str>) -> Look<'a> {
    let labels = shape.labels.iter().filter(|(key, _)| keys.contains(key));
    let taints = shape.taints.iter().map(|taint| [&*taint.key, &*taint.value, &*taint.effect]);
    (shape.is_template(), labels.collect(), taints.collect())
}

impl<'a> Matcher<'a> {
    pub fn new(node_diffs: &'a NodeDiffs, pod_index: &'a PodIndex) -> Self {
        let mut keys = BTreeSet::new();
        for spec in &pod_index.specs {
            let expressions = spec.terms.iter().flatten().flat_map(|term| &term.match_expressions);
            keys.extend(
                spec.node_selector
                    .keys()
                    .chain(expressions.map(|expression| &expression.key))
                    .map(String::as_str),
            );
            keys.extend(spec.required_keys());
        }
        keys.remove(HOSTNAME);

        let mut places = HashMap::new();
        let mut kinds = Vec::<NodeClass<'a>>::new();
        let mut singles = Vec::new();
        let mut named = HashMap::<_, Vec<_>>::new();
        for (index, diff) in node_diffs.diffs.iter().enumerate() {
            let looks = [&diff.before, &diff.after, &diff.lasting]
                .map(|node| node.as_deref().map(|shape| look(shape, &keys)));
            let is_apart = diff.changes() || diff.after.as_deref().is_some_and(SchedulerView::is_template);
            let identity = (looks, is_apart.then_some((&diff.group, &diff.authors)));
            let place = *places.entry(identity).or_insert(kinds.len());
            match kinds.get_mut(place) {
                Some(kind) => kind.members.push(index),
                None => kinds.push(NodeClass { diff, members: vec![index] }),
            }
            singles.push(NodeClass { diff, members: vec![index] });
            for shape in diff.before.iter().chain(&diff.after) {
                for name in [&*shape.name].into_iter().chain(shape.labels.get(HOSTNAME)) {
                    named.entry(name).or_default().push(index);
                }
            }
        }
        Self { node_diffs, pod_index, kinds, singles, named, trials: Cell::new(0) }
    }

    /// The kinds of Node that a constraint could fit. One that is pinned to some Nodes is tried on no others.
    pub fn candidates(&self, needs: &Constraints) -> impl Iterator<Item = &NodeClass<'a>> + Clone {
        let pins: Option<Vec<_>> = needs.terms.iter().map(Term::pins).collect();
        let (all, places): (&[_], BTreeSet<_>) = match pins {
            Some(pins) => (
                &[],
                pins.iter().flatten().filter_map(|name| self.named.get(name)).flatten().copied().collect(),
            ),
            None if needs.reads_identity() => (&self.singles, BTreeSet::new()),
            None => (&self.kinds, BTreeSet::new()),
        };
        let pinned: Vec<_> = places.into_iter().filter_map(|place| self.singles.get(place)).collect();
        all.iter().chain(pinned).inspect(|_| self.trials.set(self.trials.get() + 1))
    }
}
