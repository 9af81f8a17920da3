//! A cluster on paper: its Nodes, the pods that stay on them, and the room that is left.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::kinds::{PodKind, PodKinds, Supply};
use crate::impact::classes::Matcher;
use crate::impact::fit::{HOSTNAME, SchedulerView};
use crate::impact::node_diffs::{Existence, NodeDiff};
use crate::plan::UNBORN;

/// Stands for a supply that has no limit, or none that is known.
pub(super) const PLENTY: u64 = 1 << 56;

/// Picks one side of a change.
pub(super) type Side = fn(&NodeDiff) -> Option<&SchedulerView>;

/// The Nodes and who is on them. A Node is known by the place of its diff.
pub(super) struct Layout<'a> {
    pub matcher: &'a Matcher<'a>,
    pub kinds: &'a PodKinds<'a>,
    pub side: Side,
    /// For each Node, the kind of each pod on it.
    pub residents: Vec<Vec<usize>>,
    /// For each kind, the Node of each of its pods.
    pub homes: Vec<Vec<usize>>,
    /// For each Node, how much of each supply is taken.
    used: Vec<Vec<u64>>,
    /// For each Node, how much of each it has.
    sizes: Vec<Vec<u64>>,
    attached: HashSet<(usize, &'a str)>,
    /// For each topology key, a number for the domain of each Node that has the key.
    domains: HashMap<&'a str, Vec<Option<usize>>>,
}

fn domains_of(key: &str, diffs: &[NodeDiff], side: Side) -> Vec<Option<usize>> {
    let mut first_with = HashMap::new();
    let domain = |(place, diff)| {
        let value = side(diff)?.labels.get(key)?;
        // Each machine that is yet to be made gets a name of its own.
        Some(if key == HOSTNAME && value == UNBORN {
            place
        } else {
            *first_with.entry(value).or_insert(place)
        })
    };
    diffs.iter().enumerate().map(domain).collect()
}

impl<'a> Layout<'a> {
    /// One side of the change, with no pods.
    pub fn new(matcher: &'a Matcher<'a>, kinds: &'a PodKinds<'a>, side: Side) -> Self {
        let diffs = &matcher.node_diffs.diffs;
        let size = |diff: &NodeDiff, supply: &Supply<'_>| match supply {
            Supply::Resource(name) => diff.allocatable.as_ref().map(|allocatable| allocatable.get(name)),
            Supply::Attachments(driver) => matcher.pod_index.storage.attach_limit(&diff.node, driver),
        };
        let keys: BTreeSet<_> = kinds.all.iter().flat_map(|kind| kind.spec.topology_keys()).collect();
        Self {
            matcher,
            kinds,
            side,
            residents: vec![Vec::new(); diffs.len()],
            homes: vec![Vec::new(); kinds.all.len()],
            used: vec![vec![0; kinds.supplies.len()]; diffs.len()],
            sizes: diffs
                .iter()
                .map(|diff| {
                    kinds.supplies.iter().map(|supply| size(diff, supply).unwrap_or(PLENTY)).collect()
                })
                .collect(),
            attached: HashSet::new(),
            domains: keys.into_iter().map(|key| (key, domains_of(key, diffs, side))).collect(),
        }
    }

    /// Puts a pod of some kind on a Node.
    pub fn add(&mut self, kind: usize, node: usize) {
        self.residents[node].push(kind);
        if self.diff(node).existence.is_certain() {
            self.homes[kind].push(node);
        }
        for (supply, amount) in &self.kinds.all[kind].demand {
            self.used[node][*supply] = self.used[node][*supply].saturating_add(*amount);
        }
    }

    /// The same for a pod of the index. A volume that several pods of a Node mount is attached once.
    pub fn add_pod(&mut self, pod: usize, node: usize) {
        self.add(self.kinds.of_pod[pod], node);
        let index = self.matcher.pod_index;
        for claim in index.claims_of(&index.pods[pod]).filter_map(|(_, claim)| claim) {
            let attachments = claim.volume.driver.as_deref().map(Supply::Attachments);
            let supply = self.kinds.supplies.iter().position(|supply| Some(*supply) == attachments);
            if let Some(supply) = supply.filter(|_| !self.attached.insert((node, claim.volume_name))) {
                self.used[node][supply] -= 1;
            }
        }
    }

    pub fn len(&self) -> usize {
        self.residents.len()
    }

    pub fn kind(&self, kind: usize) -> &'a PodKind<'a> {
        &self.kinds.all[kind]
    }

    pub fn diff(&self, node: usize) -> &'a NodeDiff {
        &self.matcher.node_diffs.diffs[node]
    }

    pub fn view(&self, node: usize) -> Option<&'a SchedulerView> {
        (self.side)(self.diff(node))
    }

    /// A Node, for people.
    pub fn name(&self, node: usize) -> String {
        match self.view(node) {
            Some(view) if view.name != UNBORN => view.name.clone(),
            _ => format!("a new node of group {}", self.diff(node).group),
        }
    }

    pub fn size(&self, node: usize, supply: usize) -> u64 {
        self.sizes[node][supply]
    }

    pub fn free(&self, node: usize, supply: usize) -> u64 {
        self.size(node, supply).saturating_sub(self.used[node][supply])
    }

    /// The domain of each Node under a topology key of some pod.
    pub fn domains(&self, key: &str) -> &[Option<usize>] {
        self.domains.get(key).map_or(&[], Vec::as_slice)
    }

    /// Whether the scheduler counts the Node, and its domain, at all.
    pub fn exists(&self, node: usize) -> bool {
        self.view(node).is_some()
            && matches!(self.diff(node).existence, Existence::Present | Existence::Planned)
    }

    /// The Nodes whose labels and taints let a kind in, in order.
    pub fn suitable(&self, kind: &PodKind<'_>) -> Vec<usize> {
        let classes = self.matcher.candidates(&kind.needs);
        let fitting =
            classes.filter(|class| (self.side)(class.diff).is_some_and(|view| kind.needs.fits(view)));
        let mut nodes: Vec<_> = fitting.flat_map(|class| class.members.iter().copied()).collect();
        nodes.sort_unstable();
        nodes
    }
}
