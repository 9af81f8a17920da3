//! The disruption budgets that cover the pods which go, by the rules of the Eviction API.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::eviction::{Going, PodRemoval};
use super::finding::Stranded;
use super::objects::{BudgetObject, LabelSelector};
use super::pod_index::{Pod, PodIndex};
use super::projection::Drain;
use crate::model::selector::{Requirement, Test};

/// What a budget does to the evictions that ask it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum BudgetPace {
    /// It allows them all now.
    Free,
    /// Some wait until the pods that replace others are ready.
    Slowed,
    /// It allows none now.
    Exhausted,
    /// More pods do not come back than it can spare.
    Starved,
    /// A pod has another budget too, and the Eviction API refuses every such pod.
    Overlapped,
}

/// What a change asks of one budget.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BudgetUse {
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// How many disruptions it allows now.
    pub allowed: usize,
    /// How many of its pods go.
    pub pods: usize,
    /// How many of those need its leave to be evicted.
    pub evicted: usize,
    /// How many of those are ready, and are deleted without it being asked.
    pub deleted: usize,
    /// What it does to the evictions.
    pub pace: BudgetPace,
    /// Whether it blocks a drain that `forceDrain` then ends all the same.
    pub is_overridden: bool,
}

impl BudgetUse {
    /// Whether more pods go than it allows now.
    pub fn is_exceeded(&self) -> bool {
        self.evicted + self.deleted > self.allowed
    }

    /// Whether pods that it cannot spare may be deleted all the same.
    pub fn is_broken(&self) -> bool {
        self.is_overridden || (self.deleted > 0 && self.is_exceeded())
    }
}

/// Budgets by namespace and by a label that they require, so that a pod is tried against few.
#[derive(Default)]
struct Index<'a> {
    selectors: Vec<Option<Vec<Requirement>>>,
    by_label: HashMap<(&'a str, String, String), Vec<usize>>,
    others: HashMap<&'a str, Vec<usize>>,
}

impl<'a> Index<'a> {
    fn new(budgets: &'a [BudgetObject]) -> Self {
        let mut index = Self::default();
        for (place, BudgetObject { metadata, spec, .. }) in budgets.iter().enumerate() {
            let all = spec.selector.as_ref().and_then(LabelSelector::parsed);
            let required = all.iter().flatten().find_map(|requirement| match &requirement.test {
                Test::In(values) => Some((&requirement.key, values)),
                _ => None,
            });
            match required {
                Some((key, values)) => values.iter().for_each(|value| {
                    let label = (&*metadata.namespace, key.to_string(), value.to_string());
                    index.by_label.entry(label).or_default().push(place);
                }),
                None => index.others.entry(&metadata.namespace).or_default().push(place),
            }
            index.selectors.push(all);
        }
        index
    }

    fn covering(&self, pod: &'a Pod) -> Vec<usize> {
        let namespace = &*pod.controller.namespace;
        let by_label = pod
            .labels
            .iter()
            .filter_map(|(key, value)| self.by_label.get(&(namespace, key.into(), value.into())));
        let covers = |place: &usize| {
            let selector = self.selectors.get(*place).and_then(Option::as_ref);
            selector.is_some_and(|all| all.iter().all(|requirement| requirement.holds(&pod.labels)))
        };
        by_label.chain(self.others.get(namespace)).flatten().copied().filter(covers).collect()
    }
}

#[derive(Default)]
struct BudgetCounts {
    pods: usize,
    evicted: usize,
    deleted: usize,
    /// Evicted pods that nothing makes again, or that would find no Node.
    lost: usize,
    overlaps: bool,
    is_forced: bool,
}

fn needs_leave(pod: &Pod, BudgetObject { spec, status, .. }: &BudgetObject) -> bool {
    let spares_unready = spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
        || (status.current_healthy >= status.desired_healthy && status.desired_healthy > 0);
    !pod.is_pending && (pod.is_ready || !spares_unready)
}

pub(super) fn uses(pod_index: &PodIndex, going: &Going<'_>, stranded: &[Stranded]) -> Vec<BudgetUse> {
    let index = Index::new(&pod_index.budgets);
    let stranded: BTreeSet<_> =
        stranded.iter().filter(|stranded| stranded.is_certain()).map(|stranded| &stranded.workload).collect();
    let mut by_budget = BTreeMap::<_, (&BudgetObject, BudgetCounts)>::new();
    for (pod, diff, departure) in going {
        let covering = index.covering(pod);
        let root = pod_index.root(&pod.controller);
        for budget in covering.iter().filter_map(|place| pod_index.budgets.get(*place)) {
            let name = (&budget.metadata.namespace, &budget.metadata.name);
            let (_, counts) = by_budget.entry(name).or_insert_with(|| (budget, BudgetCounts::default()));
            let is_asked = departure.manner == PodRemoval::Evicted;
            let is_charged = is_asked && needs_leave(pod, budget);
            counts.pods += 1;
            counts.evicted += usize::from(is_charged);
            counts.deleted += usize::from(!is_asked && pod.is_ready);
            counts.lost += usize::from(is_charged && (root.is_bare() || stranded.contains(root)));
            counts.overlaps |= is_asked && !pod.is_pending && covering.len() > 1;
            counts.is_forced |= is_charged && diff.drain == Drain::Forced;
        }
    }
    let each = by_budget.into_iter().map(|((namespace, name), (budget, counts))| {
        let BudgetCounts { pods, evicted, deleted, lost, overlaps, is_forced } = counts;
        let allowed = budget.status.disruptions_allowed.try_into().unwrap_or(0);
        let pace = match () {
            () if overlaps => BudgetPace::Overlapped,
            () if evicted <= allowed => BudgetPace::Free,
            () if allowed == 0 => BudgetPace::Exhausted,
            () if lost > allowed => BudgetPace::Starved,
            () => BudgetPace::Slowed,
        };
        let is_overridden = is_forced && pace > BudgetPace::Slowed && evicted > allowed;
        let namespace = namespace.clone();
        let name = name.clone();
        BudgetUse { namespace, name, allowed, pods, evicted, deleted, pace, is_overridden }
    });
    each.collect()
}
