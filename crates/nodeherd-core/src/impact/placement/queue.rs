//! The pods that look for a place at the same time, and where each could land.

use std::collections::BTreeMap;

use fixedbitset::FixedBitSet;

use super::layout::Layout;
use super::neighbours::avoided;
use super::obstacle;

/// The pods of one kind that need a place.
pub(super) struct Seekers {
    pub kind: usize,
    pub count: usize,
    /// The Nodes that would take one, but for affinity and spread, if no other pod came.
    pub open: Vec<usize>,
    /// Those, and the Nodes that one could land on while the change is under way, and stay.
    pub reach: FixedBitSet,
}

/// All that need a place.
pub(super) struct Queue {
    pub all: Vec<Seekers>,
    /// For each Node, how many could land on it.
    pub contenders: Vec<usize>,
}

impl Queue {
    /// `counts` has the number of pods of each kind.
    pub fn new(layout: &Layout<'_>, counts: &BTreeMap<usize, usize>) -> Self {
        let mut contenders = vec![0; layout.len()];
        let mut all = Vec::new();
        for (&id, &count) in counts {
            let kind = layout.kind(id);
            let avoided = avoided(layout, kind);
            let is_open = |node: &usize| {
                layout.diff(*node).existence.is_certain()
                    && obstacle::lasting(layout, kind, &avoided, *node).next().is_none()
            };
            let open: Vec<_> = layout.suitable(kind).into_iter().filter(is_open).collect();
            let mut reach = FixedBitSet::with_capacity(layout.len());
            reach.extend(open.iter().copied());
            let closing =
                layout.matcher.candidates(&kind.needs).filter(|class| class.diff.keeps_but_bars(&kind.needs));
            reach.extend(closing.flat_map(|class| class.members.iter().copied()));
            for node in reach.ones() {
                contenders[node] += count;
            }
            all.push(Seekers { kind: id, count, open, reach });
        }
        Self { all, contenders }
    }

    /// The seekers of some kinds, each with how many they are besides one pod of the kind `own`.
    pub fn others<'q>(
        &'q self,
        own: usize,
        kinds: &'q [usize],
    ) -> impl Iterator<Item = (&'q Seekers, usize)> {
        let find =
            |kind: &usize| self.all.get(self.all.binary_search_by_key(kind, |seekers| seekers.kind).ok()?);
        kinds
            .iter()
            .filter_map(find)
            .map(move |seekers| (seekers, seekers.besides(own)))
            .filter(|(_, count)| *count > 0)
    }
}

impl Seekers {
    /// How many they are, besides one pod of the kind `own`.
    pub fn besides(&self, own: usize) -> usize {
        self.count - usize::from(self.kind == own)
    }
}
