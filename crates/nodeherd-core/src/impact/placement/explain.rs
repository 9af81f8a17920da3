//! Why one pod can or cannot run in each group.

use std::collections::BTreeMap;

use super::kinds::{PodKinds, Supply};
use super::layout::Layout;
use super::moves::{AFTER, Moves};
use super::neighbours::Neighbours;
use super::obstacle::{self, Obstacle, nearest_miss};
use crate::impact::classes::Matcher;
use crate::impact::finding::Filter;
use crate::impact::fit::{SchedulerView, is_condition};
use crate::impact::pod_index::WorkloadId;
use crate::model::name::Name;
use crate::model::quantity::spell;
use crate::model::selector::{Requirement, Test};

/// What one group offers a pod.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct GroupFit {
    /// The group.
    pub group: Name,
    /// How many Nodes it has.
    pub nodes: usize,
    /// Those that would take the pod now.
    pub fitting: Vec<String>,
    /// If none would: the filter that stops it on the Node that comes nearest.
    pub filter: Option<Filter>,
    /// What it needs there, and what there is.
    pub reason: Option<String>,
    /// All that has to change for that Node to take it.
    pub remedies: Vec<String>,
}

/// Where a pod can run.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PodExplanation {
    /// Its workload.
    pub workload: WorkloadId,
    /// Its Node, if it has one.
    pub node: Option<String>,
    /// Why this may not be the whole truth.
    pub doubt: Option<String>,
    /// Each group.
    pub groups: Vec<GroupFit>,
}

fn to_meet(requirement: &Requirement) -> String {
    let key = &requirement.key;
    match &requirement.test {
        Test::In(values) => {
            format!("give it the label {key}={}", values.first().map(ToString::to_string).unwrap_or_default())
        }
        Test::Exists => format!("give it the label {key}"),
        Test::NotIn(_) | Test::DoesNotExist => format!("take the label {key} off it"),
        Test::Gt(_) | Test::Lt(_) => format!("give it a label that meets {requirement}"),
    }
}

fn remedies(
    layout: &Layout<'_>,
    neighbours: &Neighbours<'_>,
    node: usize,
    view: &SchedulerView,
) -> Vec<String> {
    let kind = layout.kind(neighbours.kind);
    let grow = || vec!["add a node".to_owned()];
    let each = obstacle::all(layout, neighbours, node).flat_map(|obstacle| match obstacle {
        Obstacle::Selector => {
            let terms = kind.needs.terms.iter().filter(|term| term.accepts_name(view));
            let unmet = terms.map(|term| {
                term.labels
                    .iter()
                    .filter(|requirement| !view.meets(requirement))
                    .map(to_meet)
                    .collect::<Vec<_>>()
            });
            unmet
                .min_by_key(Vec::len)
                .unwrap_or_else(|| vec!["change the pod, which asks for another node by name".into()])
        }
        Obstacle::Taint => {
            let each = kind.needs.barred_by(view).map(|taint| {
                if is_condition(taint) {
                    format!("uncordon or mend {}", view.name)
                } else {
                    format!("take the taint {taint} off it, or have the pod tolerate that")
                }
            });
            each.collect()
        }
        Obstacle::Volume(place) | Obstacle::VolumeZone(place) => {
            vec![format!("give it a node that can reach the volume of claim {}", kind.mounts[place].claim)]
        }
        Obstacle::Supply(supply) => match layout.kinds.supplies[supply] {
            Supply::Resource(name) if kind.takes(supply) > layout.size(node, supply) => {
                vec![format!("give it nodes with at least {}", spell(name, kind.takes(supply)))]
            }
            Supply::Resource(_) | Supply::Attachments(_) => grow(),
        },
        Obstacle::Port(_) => grow(),
        Obstacle::AntiAffinity(place) => {
            vec![format!("add a node with another {}", neighbours.avoided[place].key)]
        }
        Obstacle::Affinity => {
            vec![format!("have the pods that it follows run there: it {}", obstacle.need(layout, neighbours))]
        }
        Obstacle::Spread(place) => match &neighbours.balances[place].tally {
            tally if tally.at(node).is_none() => vec![format!("give it the label {}", tally.key)],
            tally => vec![format!("add a node in the {} that has the fewest of its pods", tally.key)],
        },
    });
    let mut remedies: Vec<_> = each.collect();
    remedies.dedup();
    remedies
}

fn group_fit(layout: &Layout<'_>, neighbours: &Neighbours<'_>, group: &Name, members: &[usize]) -> GroupFit {
    let present: Vec<_> = members.iter().copied().filter(|node| layout.exists(*node)).collect();
    let is_fitting = |node: &&usize| obstacle::all(layout, neighbours, **node).next().is_none();
    let fitting: Vec<_> = present.iter().filter(is_fitting).map(|node| layout.name(*node)).collect();
    let mut fit = GroupFit {
        group: group.clone(),
        nodes: present.len(),
        fitting,
        filter: None,
        reason: None,
        remedies: Vec::new(),
    };
    if !fit.fitting.is_empty() {
        return fit;
    }
    let judged = if present.is_empty() { members } else { &present };
    let changes = |node: usize| {
        layout.view(node).map(|view| remedies(layout, neighbours, node, view)).unwrap_or_default()
    };
    let fewest = judged.iter().map(|node| changes(*node).len()).min();
    if let Some((obstacle, node)) = nearest_miss(
        layout,
        neighbours,
        judged.iter().copied().filter(|node| Some(changes(*node).len()) == fewest),
    ) {
        fit.filter = Some(obstacle.filter(layout, layout.kind(neighbours.kind), node));
        fit.reason = Some(obstacle.describe(layout, neighbours, node));
        fit.remedies = changes(node);
    }
    if present.is_empty() {
        fit.reason.get_or_insert_with(|| "it has no node".into());
        fit.remedies.push("add a node".into());
    }
    fit
}

/// None if there is no such pod, or it has ended.
pub(in crate::impact) fn explain(
    matcher: &Matcher<'_>,
    namespace: &str,
    name: &str,
) -> Option<PodExplanation> {
    let index = matcher.pod_index;
    let (place, pod) = index
        .pods
        .iter()
        .enumerate()
        .find(|(_, pod)| pod.name == name && pod.controller.namespace == namespace)?;
    let kinds = PodKinds::new(index);
    let layout = Moves::new(matcher, &kinds).layout(AFTER, |other| other != place);
    let kind = kinds.of_daemon_set.get(&*pod.controller).unwrap_or(&kinds.of_pod[place]);
    let neighbours = Neighbours::new(&layout, *kind);
    let mut members = BTreeMap::<_, Vec<_>>::new();
    for (node, diff) in matcher.node_diffs.diffs.iter().enumerate() {
        members.entry(&diff.group).or_default().push(node);
    }
    Some(PodExplanation {
        workload: index.root(&pod.controller).clone(),
        node: Some(pod.node.to_string()).filter(|node| !node.is_empty()),
        doubt: layout.kind(*kind).doubt.clone(),
        groups: members
            .iter()
            .map(|(group, members)| group_fit(&layout, &neighbours, group, members))
            .collect(),
    })
}
