//! What keeps a pod off a Node, and how to say that.

use std::cmp::Reverse;

use super::kinds::{PodKind, Supply};
use super::layout::Layout;
use super::neighbours::{Neighbours, Tally};
use crate::impact::finding::Filter;
use crate::impact::fit::UNSCHEDULABLE;
use crate::model::quantity::{PODS, spell, spell_amount};
use crate::model::text::count;

/// In the order in which they are tried. Each holds the place of what it is about, in the list that has it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Obstacle {
    Selector,
    Taint,
    Volume(usize),
    VolumeZone(usize),
    Port(usize),
    Supply(usize),
    AntiAffinity(usize),
    Affinity,
    Spread(usize),
}

/// The obstacles that a kind's volumes are.
pub(super) fn of_volumes<'a>(
    layout: &'a Layout<'a>,
    kind: &'a PodKind<'a>,
    node: usize,
) -> impl Iterator<Item = Obstacle> {
    kind.mounts.iter().enumerate().filter_map(move |(place, mount)| {
        let view = layout.view(node)?;
        if mount.reaches(view) {
            (!mount.is_in_zone(view)).then_some(Obstacle::VolumeZone(place))
        } else {
            Some(Obstacle::Volume(place))
        }
    })
}

/// The obstacles on a Node that suits a kind, which no further pod can remove.
pub(super) fn lasting<'a>(
    layout: &'a Layout<'a>,
    kind: &'a PodKind<'a>,
    avoided: &'a [Tally<'a>],
    node: usize,
) -> impl Iterator<Item = Obstacle> {
    let taken = move || layout.residents[node].iter().flat_map(|other| &layout.kind(*other).spec.ports);
    let ports = kind
        .spec
        .ports
        .iter()
        .enumerate()
        .filter(move |(_, port)| taken().any(|other| port.collides_with(other)));
    let short = kind.demand.iter().filter(move |(supply, amount)| *amount > layout.free(node, *supply));
    let near = avoided.iter().enumerate().filter(move |(_, tally)| tally.at(node) > Some(0));
    of_volumes(layout, kind, node)
        .chain(ports.map(|(place, _)| Obstacle::Port(place)))
        .chain(short.map(|(supply, _)| Obstacle::Supply(*supply)))
        .chain(near.map(|(place, _)| Obstacle::AntiAffinity(place)))
}

/// Every obstacle on a Node, as things are.
pub(super) fn all<'a>(
    layout: &'a Layout<'a>,
    neighbours: &'a Neighbours<'a>,
    node: usize,
) -> impl Iterator<Item = Obstacle> {
    let kind = layout.kind(neighbours.kind);
    let view = layout.view(node);
    let selector = view.is_none_or(|view| !kind.needs.selects(view)).then_some(Obstacle::Selector);
    let taint = view.and_then(|view| kind.needs.barred_by(view).next()).map(|_| Obstacle::Taint);
    let uneven = neighbours.balances.iter().enumerate().filter(move |(_, balance)| {
        balance.tally.at(node).and_then(|count| balance.slack(count, balance.fewest)).is_none()
    });
    (selector.into_iter().chain(taint))
        .chain(lasting(layout, kind, &neighbours.avoided, node))
        .chain(neighbours.unmet_affinity(node, 0).map(|_| Obstacle::Affinity))
        .chain(uneven.map(|(place, _)| Obstacle::Spread(place)))
}

/// Among some Nodes, the one that a kind gets furthest on, with what stops it there.
pub(super) fn nearest_miss(
    layout: &Layout<'_>,
    neighbours: &Neighbours<'_>,
    nodes: impl Iterator<Item = usize>,
) -> Option<(Obstacle, usize)> {
    let misses = nodes.filter_map(|node| Some((all(layout, neighbours, node).next()?, node)));
    misses.max_by_key(|(obstacle, node)| {
        let free = if let Obstacle::Supply(supply) = obstacle { layout.free(*node, *supply) } else { 0 };
        (*obstacle, free, Reverse(*node))
    })
}

impl Obstacle {
    pub fn filter(self, layout: &Layout<'_>, kind: &PodKind<'_>, node: usize) -> Filter {
        match self {
            Self::Selector => Filter::NodeAffinity,
            Self::Taint
                if layout.view(node).is_some_and(|view| {
                    kind.needs.barred_by(view).all(|taint| taint.key == UNSCHEDULABLE)
                }) =>
            {
                Filter::NodeUnschedulable
            }
            Self::Taint => Filter::TaintToleration,
            Self::Volume(_) => Filter::VolumeBinding,
            Self::VolumeZone(_) => Filter::VolumeZone,
            Self::Port(_) => Filter::NodePorts,
            Self::Supply(supply) => match layout.kinds.supplies[supply] {
                Supply::Resource(_) => Filter::NodeResourcesFit,
                Supply::Attachments(_) => Filter::NodeVolumeLimits,
            },
            Self::AntiAffinity(_) | Self::Affinity => Filter::InterPodAffinity,
            Self::Spread(_) => Filter::PodTopologySpread,
        }
    }

    /// What a pod needs that this is about.
    pub fn need(self, layout: &Layout<'_>, neighbours: &Neighbours<'_>) -> String {
        let kind = layout.kind(neighbours.kind);
        let some_workload = |tally: &Tally<'_>| {
            let present =
                tally.kinds.iter().find(|other| !layout.homes[**other].is_empty()).or(tally.kinds.first());
            present.map_or("pods that do not exist".into(), |other| layout.kind(*other).workload.to_string())
        };
        match self {
            Self::Selector => "needs a node that it selects".into(),
            Self::Taint => "needs a node whose taints it tolerates".into(),
            Self::Volume(place) | Self::VolumeZone(place) => {
                format!("needs the volume of claim {}", kind.mounts[place].claim)
            }
            Self::Port(place) => format!(
                "needs host port {}/{}",
                kind.spec.ports[place].number,
                kind.spec.ports[place].protocol()
            ),
            Self::Supply(supply) => match layout.kinds.supplies[supply] {
                Supply::Resource(PODS) => "needs room for 1 more pod".into(),
                Supply::Resource(name) => format!("needs {}", spell(name, kind.takes(supply))),
                Supply::Attachments(driver) => format!(
                    "needs {} of {driver}",
                    count(kind.takes(supply).try_into().unwrap_or(usize::MAX), "attachment")
                ),
            },
            Self::AntiAffinity(place) => {
                let tally = &neighbours.avoided[place];
                format!("must not share a {} with {}", tally.key, some_workload(tally))
            }
            Self::Affinity => {
                let each = neighbours
                    .wanted
                    .iter()
                    .map(|tally| format!("must share a {} with {}", tally.key, some_workload(tally)));
                each.collect::<Vec<_>>().join(", and ")
            }
            Self::Spread(place) => {
                let balance = &neighbours.balances[place];
                format!(
                    "must be spread over {} with a skew of at most {}",
                    balance.tally.key, balance.max_skew
                )
            }
        }
    }

    /// The need, and what the Node that comes nearest has.
    pub fn describe(self, layout: &Layout<'_>, neighbours: &Neighbours<'_>, node: usize) -> String {
        let name = layout.name(node);
        let has = match self {
            Self::Selector => "there is none".into(),
            Self::Taint => {
                let taint = layout
                    .view(node)
                    .and_then(|view| layout.kind(neighbours.kind).needs.barred_by(view).next());
                format!("{name} has {}", taint.map(ToString::to_string).unwrap_or_default())
            }
            Self::Volume(_) | Self::VolumeZone(_) => "no node that it may use can reach that".into(),
            Self::Port(_) => format!("that is taken on each node that is left, such as {name}"),
            Self::Supply(supply) => {
                let resource = if let Supply::Resource(resource) = layout.kinds.supplies[supply] {
                    resource
                } else {
                    ""
                };
                format!("the most free is {}, on {name}", spell_amount(resource, layout.free(node, supply)))
            }
            Self::AntiAffinity(_) => format!("each node that is left does, such as {name}"),
            Self::Affinity => "no node that is left does".into(),
            Self::Spread(place) => {
                let balance = &neighbours.balances[place];
                let skew = balance
                    .tally
                    .at(node)
                    .map(|count| (count + balance.weight).saturating_sub(balance.fewest));
                skew.map_or(format!("{name} lacks that label"), |skew| {
                    format!("on {name} it would be {skew}")
                })
            }
        };
        format!("{}; {has}", self.need(layout, neighbours))
    }
}
