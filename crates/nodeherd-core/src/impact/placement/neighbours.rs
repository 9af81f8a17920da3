//! Where the pods are that one kind has to avoid, to join, or to be spread among.

use std::collections::{BTreeMap, HashMap};

use super::kinds::{PodKind, Selection};
use super::layout::Layout;
use crate::impact::pod_spec::Spread;

/// How many pods of some kinds each domain of one topology key has.
pub(super) struct Tally<'a> {
    pub key: &'a str,
    pub domains: &'a [Option<usize>],
    /// The kinds that count.
    pub kinds: Vec<usize>,
    pub counts: HashMap<usize, usize>,
}

impl<'a> Tally<'a> {
    fn new(
        layout: &'a Layout<'a>,
        key: &'a str,
        kinds: Vec<usize>,
        is_counted: impl Fn(usize) -> bool,
    ) -> Self {
        let domains = layout.domains(key);
        let mut counts = HashMap::new();
        for node in kinds.iter().flat_map(|kind| &layout.homes[*kind]).filter(|node| is_counted(**node)) {
            if let Some(domain) = domains[*node] {
                *counts.entry(domain).or_default() += 1;
            }
        }
        Self { key, domains, kinds, counts }
    }

    /// The count in a Node's domain. None if it lacks the key.
    pub fn at(&self, node: usize) -> Option<usize> {
        Some(self.counts.get(&self.domains[node]?).copied().unwrap_or(0))
    }

    /// How many of the pods that are counted a pod of this kind is.
    pub fn share_of(&self, kind: usize) -> usize {
        usize::from(self.kinds.contains(&kind))
    }
}

/// One spread constraint, with every domain that it counts, empty ones too.
pub(super) struct Balance<'a> {
    pub tally: Tally<'a>,
    pub max_skew: usize,
    /// 1 if the pod matches its own selector.
    pub weight: usize,
    /// Whether there are fewer domains than `minDomains`, so that the emptiest counts as 0 whatever it has.
    pub lacks_domains: bool,
    pub fewest: usize,
}

impl<'a> Balance<'a> {
    fn new(layout: &'a Layout<'a>, own: &'a PodKind<'a>, spread: &'a Spread, selection: &Selection) -> Self {
        let heeds_affinity = spread.node_affinity_policy.as_deref() != Some("Ignore");
        let heeds_taints = spread.node_taints_policy.as_deref() == Some("Honor");
        let keys: Vec<_> =
            own.spread.iter().map(|(spread, _)| layout.domains(&spread.topology_key)).collect();
        let is_eligible = |node| {
            layout.exists(node)
                && keys.iter().all(|domains| domains[node].is_some())
                && layout.view(node).is_some_and(|view| {
                    (!heeds_affinity || own.needs.selects(view))
                        && (!heeds_taints || own.needs.barred_by(view).next().is_none())
                })
        };
        let eligible: Vec<_> = (0..layout.len()).map(is_eligible).collect();
        let kinds = matching(layout, |other| own.counts(selection, other));
        let mut tally = Tally::new(layout, &spread.topology_key, kinds, |node| eligible[node]);
        for (domain, _) in tally.domains.iter().zip(eligible).filter(|(_, is_eligible)| *is_eligible) {
            if let Some(domain) = domain {
                tally.counts.entry(*domain).or_default();
            }
        }
        let lacks_domains = tally.counts.len() < spread.min_domains.unwrap_or(1);
        let fewest = tally.counts.values().copied().min().filter(|_| !lacks_domains).unwrap_or(0);
        Self {
            tally,
            max_skew: spread.max_skew,
            weight: selection.matches(&own.labels).into(),
            lacks_domains,
            fewest,
        }
    }

    /// How many more pods a domain with `count` can take first, and still take this one. None if it is too full now.
    pub fn slack(&self, count: usize, fewest: usize) -> Option<usize> {
        (fewest + self.max_skew).checked_sub(count + self.weight)
    }
}

fn matching(layout: &Layout<'_>, is_match: impl Fn(&PodKind<'_>) -> bool) -> Vec<usize> {
    layout.kinds.all.iter().enumerate().filter(|(_, kind)| is_match(kind)).map(|(id, _)| id).collect()
}

/// The pods that anti-affinity keeps a kind away from, whichever of the two has the term.
pub(super) fn avoided<'a>(layout: &'a Layout<'a>, own: &'a PodKind<'a>) -> Vec<Tally<'a>> {
    let mut by_key = BTreeMap::<_, Vec<_>>::new();
    for (id, other) in layout.kinds.all.iter().enumerate() {
        for key in own.keys_apart(other) {
            let kinds = by_key.entry(key).or_default();
            kinds.extend((kinds.last() != Some(&id)).then_some(id));
        }
    }
    by_key.into_iter().map(|(key, kinds)| Tally::new(layout, key, kinds, |_| true)).collect()
}

/// All that other pods mean to one kind.
pub(super) struct Neighbours<'a> {
    pub kind: usize,
    pub avoided: Vec<Tally<'a>>,
    /// One for each term of its affinity.
    pub wanted: Vec<Tally<'a>>,
    pub balances: Vec<Balance<'a>>,
}

impl<'a> Neighbours<'a> {
    pub fn new(layout: &'a Layout<'a>, kind: usize) -> Self {
        let own = layout.kind(kind);
        let wanted =
            |key| Tally::new(layout, key, matching(layout, |other| own.is_drawn_to(other)), |_| true);
        Self {
            kind,
            avoided: avoided(layout, own),
            wanted: own.affinity.iter().map(|term| wanted(term.key)).collect(),
            balances: own
                .spread
                .iter()
                .map(|(spread, selection)| Balance::new(layout, own, spread, selection))
                .collect(),
        }
    }

    /// Whether it may start a group of its own: it matches its own affinity, and no other pod does. `itself` is 1 if
    /// one of those that are counted is the pod that asks.
    pub fn is_first(&self, itself: usize) -> bool {
        self.wanted
            .iter()
            .all(|tally| tally.share_of(self.kind) == 1 && tally.counts.values().sum::<usize>() <= itself)
    }

    /// The term of its affinity that a Node does not meet.
    pub fn unmet_affinity(&self, node: usize, itself: usize) -> Option<&Tally<'a>> {
        let lacks_key = self.wanted.iter().find(|tally| tally.at(node).is_none());
        let lacks_pod =
            || self.wanted.iter().find(|tally| tally.at(node) <= Some(itself * tally.share_of(self.kind)));
        lacks_key.or_else(|| lacks_pod().filter(|_| !self.is_first(itself)))
    }

    /// Whether a pod that is on a Node would be let back on, as far as other pods go.
    pub fn let_back(&self, node: usize) -> bool {
        let is_alone = |tally: &Tally<'_>| tally.at(node) <= Some(tally.share_of(self.kind));
        let is_even = |balance: &Balance<'_>| {
            let others =
                balance.tally.at(node).map(|count| count.saturating_sub(balance.tally.share_of(self.kind)));
            others.is_some_and(|others| balance.slack(others, balance.fewest.min(others)).is_some())
        };
        self.avoided.iter().all(is_alone)
            && self.unmet_affinity(node, 1).is_none()
            && self.balances.iter().all(is_even)
    }
}
