//! Whether a pod finds a place whatever the scheduler's order and scores.
//!
//! A pod stays Pending only if, once all else has landed, every Node refuses it. So the other pods are set against it
//! as an opponent would place them. If they cannot close all of its Nodes even then, it is sure of one. Each bound
//! here errs on the opponent's side.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use fixedbitset::FixedBitSet;

use super::layout::Layout;
use super::neighbours::{Balance, Neighbours, Tally};
use super::obstacle::Obstacle;
use super::queue::{Queue, Seekers};

/// Trying each domain by itself costs the domains times the kinds that move. Past this, it is not tried.
const MOST_TRIES: usize = 200_000;
/// What the mean room of a Node counts as, so that whole numbers can hold shares of it.
const WHOLE: u128 = 1 << 56;

/// A way to close Nodes other than by filling them: so many pods, each of which helps to close one domain.
struct Closer {
    pods: usize,
    /// For each Node of the set, its domain and how many pods close that. None if it cannot be closed so.
    costs: Vec<Option<(usize, usize)>>,
}

impl Closer {
    /// The most that the Nodes which it closes can be worth together.
    fn takes(&self, values: &[u128]) -> u128 {
        let mut domains = HashMap::<_, u128>::new();
        for (cost, value) in self.costs.iter().zip(values) {
            if let Some(cost) = cost.filter(|(_, pods)| *pods <= self.pods) {
                *domains.entry(cost).or_default() += value;
            }
        }
        // It closes no more domains than the cheapest allow, and those are worth no more than the dearest.
        let mut costs: Vec<_> = domains.keys().map(|(_, pods)| *pods).collect();
        costs.sort_unstable();
        let mut left = self.pods;
        let affordable = costs
            .into_iter()
            .take_while(|cost| left.checked_sub(*cost).map(|rest| left = rest).is_some())
            .count();
        let mut worth: Vec<_> = domains.into_values().collect();
        worth.sort_unstable();
        worth.into_iter().rev().take(affordable).sum()
    }
}

/// One kind against all others that need a place.
pub(super) struct Contest<'a> {
    pub layout: &'a Layout<'a>,
    pub queue: &'a Queue,
    pub seekers: &'a Seekers,
    pub neighbours: &'a Neighbours<'a>,
    /// The kinds that are known to find places.
    pub placed: &'a BTreeSet<usize>,
}

impl Contest<'_> {
    pub fn is_sure(&self) -> bool {
        let has_keys = |node: &usize| self.neighbours.wanted.iter().all(|tally| tally.at(*node).is_some());
        let is_known = |node: &usize| self.layout.diff(*node).allocatable.is_some();
        let nodes: Vec<_> = self.seekers.open.iter().copied().filter(is_known).filter(has_keys).collect();
        let Some(wanted) = self.neighbours.wanted.first() else { return self.is_spread_over(&nodes) };

        let beside_staying: Vec<_> = nodes
            .iter()
            .copied()
            .filter(|node| self.neighbours.wanted.iter().all(|tally| tally.at(*node) > Some(0)))
            .collect();
        if self.is_spread_over(&beside_staying) {
            return true;
        }
        // Otherwise it follows a pod that moves too, wherever that lands.
        let leaders: Vec<_> =
            self.queue.others(self.seekers.kind, &wanted.kinds).map(|(leaders, _)| leaders).collect();
        let is_first = self.neighbours.is_first(0);
        let has_leader = leaders.iter().any(|leaders| self.placed.contains(&leaders.kind));
        if !(has_leader || is_first && self.is_spread_over(&nodes)) {
            return false;
        }
        let place_of =
            |node: usize| self.neighbours.wanted.iter().map(|tally| tally.domains[node]).collect::<Vec<_>>();
        let mut places = BTreeMap::<_, Vec<_>>::new();
        for leaders in leaders {
            let landings =
                leaders.reach.ones().filter(|node| leaders.kind != self.seekers.kind || has_keys(node));
            places.extend(landings.map(|node| (place_of(node), Vec::new())));
        }
        for node in nodes {
            places.entry(place_of(node)).and_modify(|nodes| nodes.push(node));
        }
        places.len() * self.queue.all.len() <= MOST_TRIES
            && places.values().all(|nodes| self.is_spread_over(nodes))
    }

    /// The need that is likeliest to go unmet.
    pub fn tightest(&self) -> Option<Obstacle> {
        let own = self.layout.kind(self.seekers.kind);
        let open = &self.seekers.open;
        if self.keeps_one_of(open, Some(usize::MAX)) {
            let spread = self.neighbours.balances.first().map(|_| Obstacle::Spread(0));
            return self.neighbours.wanted.first().map(|_| Obstacle::Affinity).or(spread);
        }
        let is_contested =
            |tally: &Tally<'_>| self.queue.others(self.seekers.kind, &tally.kinds).next().is_some();
        let apart = self.neighbours.avoided.iter().position(is_contested).map(Obstacle::AntiAffinity);
        let port = self.queue.all.iter().any(|other| {
            other.besides(self.seekers.kind) > 0 && own.shares_a_port_with(self.layout.kind(other.kind))
        });
        let pressure = |(supply, _): &&(usize, u64)| {
            let rivals = self.queue.all.iter().filter(|other| !other.reach.is_disjoint(&self.seekers.reach));
            let asked: u128 = rivals
                .map(|other| other.count as u128 * u128::from(self.layout.kind(other.kind).takes(*supply)))
                .sum();
            asked * 1000
                / open.iter().map(|node| u128::from(self.layout.free(*node, *supply))).sum::<u128>().max(1)
        };
        apart.or(port.then_some(Obstacle::Port(0))).or(own
            .demand
            .iter()
            .max_by_key(pressure)
            .map(|(supply, _)| Obstacle::Supply(*supply)))
    }

    /// Whether one of these Nodes is sure to take it, within its spread.
    fn is_spread_over(&self, nodes: &[usize]) -> bool {
        let mut balances = self.neighbours.balances.iter().enumerate();
        self.keeps_one_of(nodes, None)
            || balances.any(|(place, balance)| self.keeps_up_with(nodes, place, balance))
    }

    /// The emptiest domain always takes a pod. So only a domain that the pod cannot be sure to enter holds it up, and
    /// only once all the others are too far ahead of that one.
    fn keeps_up_with(&self, nodes: &[usize], place: usize, balance: &Balance<'_>) -> bool {
        if balance.lacks_domains || balance.tally.counts.len() * self.queue.all.len() > MOST_TRIES {
            return false;
        }
        let mut members = HashMap::<_, Vec<_>>::new();
        for node in nodes {
            members.entry(balance.tally.domains[*node]).or_default().push(*node);
        }
        let is_sure = |domain: usize| {
            members.get(&Some(domain)).is_some_and(|nodes| self.keeps_one_of(nodes, Some(place)))
        };
        let (sure, unsure): (Vec<_>, Vec<_>) =
            balance.tally.counts.iter().partition(|(domain, _)| is_sure(**domain));
        let Some(fewest) = unsure.into_iter().map(|(_, count)| *count).min() else { return !sure.is_empty() };
        let to_fill: usize = sure
            .into_iter()
            .filter_map(|(_, count)| balance.slack(*count, fewest))
            .map(|slack| slack + 1)
            .sum();
        to_fill > self.pods_among(&balance.tally, nodes)
    }

    /// How many other pods that a tally counts can land in the domains of these Nodes.
    fn pods_among(&self, tally: &Tally<'_>, nodes: &[usize]) -> usize {
        let domains: HashSet<_> = nodes.iter().filter_map(|node| tally.domains[*node]).collect();
        let is_among = |node: usize| tally.domains[node].is_some_and(|domain| domains.contains(&domain));
        self.queue
            .others(self.seekers.kind, &tally.kinds)
            .filter(|(other, _)| other.reach.ones().any(is_among))
            .map(|(_, count)| count)
            .sum()
    }

    /// Whether the other pods have to leave one of these Nodes open. The caller sees to the spread at `ignored`, or with
    /// `usize::MAX` to all.
    fn keeps_one_of(&self, nodes: &[usize], ignored: Option<usize>) -> bool {
        let balances = self.neighbours.balances.iter().enumerate();
        let heeded: Vec<_> = balances
            .filter(|(place, _)| ignored.is_none_or(|ignored| ignored != *place && ignored != usize::MAX))
            .map(|(_, balance)| balance)
            .collect();
        let is_even = |node: &usize| {
            heeded.iter().all(|balance| {
                balance.tally.at(*node).and_then(|count| balance.slack(count, balance.fewest)).is_some()
            })
        };
        let mut nodes: Vec<_> = nodes.iter().copied().filter(is_even).collect();
        let Some(least) = nodes.iter().map(|node| self.queue.contenders[*node]).min() else { return false };
        if self.outlasts(&nodes, &heeded) {
            return true;
        }
        // Pods that would overflow the whole may still be unable to reach a part of it.
        let all = nodes.len();
        nodes.retain(|node| self.queue.contenders[*node] == least);
        nodes.len() < all && self.outlasts(&nodes, &heeded)
    }

    /// The ways to close these Nodes but by filling them, and the pods that can only fill.
    fn opponents(&self, nodes: &[usize], balances: &[&Balance<'_>]) -> (Vec<Closer>, Vec<(usize, usize)>) {
        let own = self.seekers.kind;
        let mut set = FixedBitSet::with_capacity(self.layout.len());
        set.extend(nodes.iter().copied());
        let rivals =
            self.queue.all.iter().filter(|other| other.besides(own) > 0 && !other.reach.is_disjoint(&set));
        let rivals = rivals.map(|other| (other.kind, other.besides(own)));
        let (on_port, mut filling): (Vec<_>, Vec<_>) =
            rivals.partition(|(other, _)| self.layout.kind(own).shares_a_port_with(self.layout.kind(*other)));

        let mut closers = Vec::new();
        let mut add = |pods: usize, cost: &dyn Fn(usize) -> Option<(usize, usize)>| {
            closers.extend(
                (pods > 0).then(|| Closer { pods, costs: nodes.iter().map(|node| cost(*node)).collect() }),
            );
        };
        add(on_port.iter().map(|(_, count)| count).sum(), &|node| Some((node, 1)));
        for tally in &self.neighbours.avoided {
            add(self.pods_among(tally, nodes), &|node| Some((tally.domains[node]?, 1)));
            // Such a pod closes the Node that it lands on, so what it takes there is of no account.
            if nodes.iter().all(|node| tally.domains[*node].is_some()) {
                filling.retain(|(other, _)| tally.share_of(*other) == 0);
            }
        }
        for balance in balances {
            let tally = &balance.tally;
            add(self.pods_among(tally, nodes), &|node| {
                Some((tally.domains[node]?, balance.slack(tally.at(node)?, balance.fewest)? + 1))
            });
        }
        for (group, machines) in &self.layout.matcher.node_diffs.unnamed_deletions {
            add(*machines, &|node| (self.layout.diff(node).group == *group).then_some((node, 1)));
        }
        (closers, filling)
    }

    /// Gives each Node the least worth of pods that fills it, and each pod the most that it is worth anywhere. If the
    /// Nodes that cannot be closed otherwise are worth more than all the pods, one stays open.
    fn outlasts(&self, nodes: &[usize], balances: &[&Balance<'_>]) -> bool {
        let (closers, filling) = self.opponents(nodes, balances);
        let takes = |kind: usize, supply: usize| u128::from(self.layout.kind(kind).takes(supply));
        // For each supply that the others could exhaust somewhere: how much of it fills each Node, and their sum.
        let contested = self.layout.kind(self.seekers.kind).demand.iter().filter_map(|&(supply, own)| {
            let asked: u128 = filling.iter().map(|(kind, count)| takes(*kind, supply) * *count as u128).sum();
            let to_fill: Vec<_> =
                nodes.iter().map(|node| u128::from(self.layout.free(*node, supply) - own) + 1).collect();
            to_fill.iter().any(|amount| *amount <= asked).then_some((supply, to_fill, asked))
        });
        let contested: Vec<_> = contested.collect();
        let is_worth_more = |pods: u128, worth: &dyn Fn(usize, u128) -> u128| {
            let of_node = |node: usize| {
                let fillable =
                    contested.iter().enumerate().filter(|(_, (_, to_fill, asked))| to_fill[node] <= *asked);
                fillable.map(|(place, (_, to_fill, _))| worth(place, to_fill[node])).fold(pods + 1, u128::min)
            };
            let values: Vec<_> = (0..nodes.len()).map(of_node).collect();
            values.iter().sum::<u128>()
                > pods + closers.iter().map(|closer| closer.takes(&values)).sum::<u128>()
        };

        // First each pod counts as one, as if all were the largest. That is exact where they are alike.
        let largest: Vec<_> = contested
            .iter()
            .map(|(supply, ..)| filling.iter().map(|(kind, _)| takes(*kind, *supply)).fold(1, u128::max))
            .collect();
        let competing =
            filling.iter().filter(|(kind, _)| contested.iter().any(|(supply, ..)| takes(*kind, *supply) > 0));
        if is_worth_more(competing.map(|(_, count)| *count as u128).sum(), &|place, amount| {
            amount.div_ceil(largest[place])
        }) {
            return true;
        }
        // Then each counts as its greatest share of a mean Node. That is near where they are small.
        let units: Vec<_> = contested
            .iter()
            .map(|(_, to_fill, _)| (WHOLE * nodes.len() as u128 / to_fill.iter().sum::<u128>()).max(1))
            .collect();
        let share = |kind: usize| {
            contested
                .iter()
                .zip(&units)
                .map(|((supply, ..), unit)| takes(kind, *supply) * unit)
                .max()
                .unwrap_or(0)
        };
        let pods = filling
            .iter()
            .map(|(kind, count)| share(*kind).saturating_mul(*count as u128))
            .fold(0, u128::saturating_add);
        pods < WHOLE << 32 && is_worth_more(pods, &|place, amount| amount * units[place])
    }
}
