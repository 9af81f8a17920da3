//! How many pods of one kind find a place if the scheduler does its very best for them.

use std::collections::HashMap;

use super::layout::Layout;
use super::neighbours::{Balance, Neighbours};
use super::obstacle::{self, Obstacle};
use super::queue::{Queue, Seekers};

/// The most that the emptiest domain can come to have, once other pods have landed.
fn highest_fewest(queue: &Queue, own: usize, balance: &Balance<'_>) -> usize {
    let mut counts = balance.tally.counts.clone();
    for (seekers, count) in queue.others(own, &balance.tally.kinds) {
        let mut reached: Vec<_> =
            seekers.reach.ones().filter_map(|node| balance.tally.domains[node]).collect();
        reached.sort_unstable();
        reached.dedup();
        for domain in reached {
            counts.entry(domain).and_modify(|own| *own += count);
        }
    }
    counts.into_values().min().filter(|_| !balance.lacks_domains).unwrap_or(0)
}

/// How many pods of a kind an open Node has room for, and what keeps out the next.
pub(super) fn copies(layout: &Layout<'_>, kind: usize, node: usize) -> Option<(usize, Obstacle)> {
    let kind = layout.kind(kind);
    let by_supply = kind.demand.iter().map(|(supply, amount)| {
        ((layout.free(node, *supply) / amount).try_into().unwrap_or(usize::MAX), Obstacle::Supply(*supply))
    });
    by_supply.chain(kind.spec.ports.first().map(|_| (1, Obstacle::Port(0)))).min()
}

/// The most pods that find a place, and what keeps out the next. None if no Node takes any.
pub(super) fn room(
    layout: &Layout<'_>,
    queue: &Queue,
    seekers: &Seekers,
    neighbours: &Neighbours<'_>,
) -> Option<(usize, Obstacle)> {
    let own = seekers.kind;
    let fewest: Vec<_> =
        neighbours.balances.iter().map(|balance| highest_fewest(queue, own, balance)).collect();
    let slack = |place: usize, node| {
        let balance = &neighbours.balances[place];
        balance.slack(balance.tally.at(node)?, fewest[place])
    };
    let may_get_company = neighbours
        .wanted
        .first()
        .is_some_and(|tally| queue.others(own, &tally.kinds).any(|(other, _)| other.kind != own));
    let is_possible = |node: &usize| {
        let has_company = if may_get_company {
            neighbours.wanted.iter().all(|tally| tally.at(*node).is_some())
        } else {
            neighbours.unmet_affinity(*node, 0).is_none()
        };
        has_company && (0..fewest.len()).all(|place| slack(place, *node).is_some())
    };
    let nodes: Vec<_> = seekers
        .open
        .iter()
        .copied()
        .filter(is_possible)
        .filter_map(|node| Some((node, copies(layout, own, node)?)))
        .collect();
    let each_up_to_all = || nodes.iter().map(|(node, (copies, _))| (*node, seekers.count.min(*copies)));
    let (_, (_, roomiest)) = nodes.iter().max_by_key(|(_, (copies, _))| *copies)?;

    let within_domains = |domains: &[Option<usize>], most: &dyn Fn(usize) -> usize| {
        let mut taken = HashMap::<_, usize>::new();
        for (node, copies) in each_up_to_all() {
            let sum = taken.entry(domains[node]).or_default();
            *sum = domains[node].map_or(usize::MAX, |_| most(node)).min(*sum + copies);
        }
        taken.into_values().sum::<usize>()
    };
    let apart = neighbours.avoided.iter().enumerate().filter(|(_, tally)| tally.share_of(own) == 1);
    let apart =
        apart.map(|(place, tally)| (within_domains(tally.domains, &|_| 1), Obstacle::AntiAffinity(place)));
    let spread =
        neighbours.balances.iter().enumerate().filter(|(_, balance)| balance.tally.share_of(own) == 1);
    let spread = spread.map(|(place, balance)| {
        (
            within_domains(balance.tally.domains, &|node| slack(place, node).map_or(0, |slack| slack + 1)),
            Obstacle::Spread(place),
        )
    });
    apart.chain(spread).chain([(each_up_to_all().map(|(_, copies)| copies).sum(), *roomiest)]).min()
}

/// A Node on which a kind would fit without the pods of lower priority, and the kind of one of those.
pub(super) fn preemption(layout: &Layout<'_>, neighbours: &Neighbours<'_>) -> Option<(usize, usize)> {
    let own = layout.kind(neighbours.kind);
    let priority = |kind: &usize| layout.kind(*kind).spec.priority;
    layout.suitable(own).into_iter().filter(|node| own.spec.may_preempt && layout.exists(*node)).find_map(
        |node| {
            let victims =
                || layout.residents[node].iter().copied().filter(|other| priority(other) < own.spec.priority);
            let mut others =
                layout.residents[node].iter().filter(|other| priority(other) >= own.spec.priority);
            let victim = victims().min_by_key(priority)?;
            let stays = |obstacle| match obstacle {
                Obstacle::Supply(supply) => {
                    let freed =
                        victims().map(|other| layout.kind(other).takes(supply)).fold(0, u64::saturating_add);
                    own.takes(supply)
                        > layout.free(node, supply).saturating_add(freed).min(layout.size(node, supply))
                }
                Obstacle::Port(_) => others.any(|other| own.shares_a_port_with(layout.kind(*other))),
                Obstacle::AntiAffinity(place) => {
                    let tally = &neighbours.avoided[place];
                    tally.at(node) > Some(victims().map(|other| tally.share_of(other)).sum())
                }
                Obstacle::Spread(place) => {
                    let balance = &neighbours.balances[place];
                    let left = balance.tally.at(node).map(|count| {
                        count.saturating_sub(victims().map(|other| balance.tally.share_of(other)).sum())
                    });
                    left.and_then(|left| balance.slack(left, balance.fewest.min(left))).is_none()
                }
                Obstacle::Selector
                | Obstacle::Taint
                | Obstacle::Volume(_)
                | Obstacle::VolumeZone(_)
                | Obstacle::Affinity => true,
            };
            let mut obstacles = obstacle::all(layout, neighbours, node).peekable();
            (obstacles.peek().is_some() && !obstacles.any(stays)).then_some((node, victim))
        },
    )
}
