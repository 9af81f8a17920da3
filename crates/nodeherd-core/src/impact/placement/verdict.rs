//! The verdict on each kind of pod that needs a place.

use std::collections::{BTreeMap, BTreeSet};

use super::best_case::{copies, preemption, room};
use super::layout::Layout;
use super::neighbours::Neighbours;
use super::obstacle::{self, Obstacle, nearest_miss};
use super::queue::Queue;
use super::worst_case::Contest;
use crate::impact::finding::{Finding, Outlook};
use crate::impact::node_diffs::Existence;
use crate::impact::pod_spec::Unknown;
use crate::model::text::count;

/// Judges `asked`, which is a part of `seeking`. Each has the number of pods of each kind. A kind that is sure of its
/// places has no finding.
pub(super) fn judge(
    layout: &Layout<'_>,
    seeking: &BTreeMap<usize, usize>,
    asked: &BTreeMap<usize, usize>,
) -> BTreeMap<usize, Finding> {
    let queue = Queue::new(layout, seeking);
    let mut order: Vec<_> =
        queue.all.iter().filter_map(|seekers| Some((seekers, *asked.get(&seekers.kind)?))).collect();
    // Those that follow other pods need to know that those find a place.
    order.sort_by_key(|(seekers, _)| !layout.kind(seekers.kind).affinity.is_empty());
    let mut placed = BTreeSet::new();
    let mut findings = BTreeMap::new();
    for (seekers, pods) in order {
        let neighbours = Neighbours::new(layout, seekers.kind);
        match verdict(
            &Contest { layout, queue: &queue, seekers, neighbours: &neighbours, placed: &placed },
            pods,
        ) {
            Some(finding) => _ = findings.insert(seekers.kind, finding),
            None => _ = placed.insert(seekers.kind),
        }
    }
    findings
}

fn verdict(contest: &Contest<'_>, pods: usize) -> Option<Finding> {
    let Contest { layout, queue, seekers, neighbours, .. } = *contest;
    let kind = layout.kind(seekers.kind);
    let unjudged = |detail| Finding { outlook: Outlook::Unjudged, filter: None, detail, pods };
    let doubt = kind.doubt.clone().map(unjudged);
    if matches!(kind.spec.unknown, Some(Unknown::Scheduler(_))) {
        return doubt;
    }
    if contest.is_sure() {
        return doubt;
    }
    let growth = room_by_growing(layout, neighbours);
    if growth >= seekers.count {
        return doubt;
    }
    let finding = |outlook, obstacle: Obstacle, node, detail, pods| Finding {
        outlook,
        filter: Some(obstacle.filter(layout, kind, node)),
        detail,
        pods,
    };
    let some_node = seekers.open.first().copied().unwrap_or_default();
    let mut certain = match room(layout, queue, seekers, neighbours) {
        Some((room, obstacle)) if room < pods => {
            let detail = format!(
                "{}; there is room for {room} of {}",
                obstacle.need(layout, neighbours),
                count(pods, "pod")
            );
            finding(Outlook::NoRoom, obstacle, some_node, detail, pods - room)
        }
        Some((_, limit)) => {
            if let Some(node) = seekers.open.iter().find(|node| layout.diff(**node).allocatable.is_none()) {
                return Some(unjudged(format!(
                    "the size of the new machines of group {} is not known",
                    layout.diff(*node).group
                )));
            }
            let obstacle = contest.tightest().unwrap_or(limit);
            let rivals = queue.all.iter().filter(|other| !other.reach.is_disjoint(&seekers.reach));
            let others = count(rivals.map(|other| other.besides(seekers.kind)).sum(), "other pod");
            let detail = format!(
                "{}; {others} can get to its {} first",
                obstacle.need(layout, neighbours),
                count(seekers.open.len(), "node")
            );
            return Some(finding(Outlook::MayNotFit, obstacle, some_node, detail, pods));
        }
        None => match nearest_miss(layout, neighbours, (0..layout.len()).filter(|node| layout.exists(*node)))
        {
            Some((obstacle, node)) => {
                finding(Outlook::NoRoom, obstacle, node, obstacle.describe(layout, neighbours, node), pods)
            }
            None => Finding { outlook: Outlook::NoRoom, ..unjudged("no node is left".into()) },
        },
    };
    if let Some((node, victim)) = preemption(layout, neighbours) {
        certain.outlook = Outlook::Preempts;
        certain.detail = format!(
            "{}; it can preempt {} on {}",
            certain.detail,
            layout.kind(victim).workload,
            layout.name(node)
        );
    } else if growth > 0 {
        certain.outlook = Outlook::MayNotFit;
        certain.detail = format!("{}; autoscaling can make room for {growth} more", certain.detail);
    }
    Some(certain)
}

/// How many pods of a kind the Nodes take that one group can still add by itself.
fn room_by_growing(layout: &Layout<'_>, neighbours: &Neighbours<'_>) -> usize {
    let kind = layout.kind(neighbours.kind);
    let room = |node: usize| {
        let Existence::Spare(nodes) = layout.diff(node).existence else { return None };
        // Nobody knows the topology of a group that has no Node.
        let is_template = layout.view(node)?.is_template();
        let is_open = obstacle::all(layout, neighbours, node)
            .all(|obstacle| is_template && obstacle >= Obstacle::Affinity);
        let (copies, _) = copies(layout, neighbours.kind, node).filter(|_| is_open)?;
        Some(nodes.saturating_mul(if kind.keys_apart(kind).next().is_some() { 1 } else { copies }))
    };
    (0..layout.len()).filter_map(room).max().unwrap_or(0)
}
