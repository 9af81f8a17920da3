//! Why each group and rule has a Node, or has not.

use jiff::Timestamp;

use super::{MatchExplanation, MatchVerdict};
use crate::model::cluster::{ClusterState, Lifecycle};
use crate::model::keys::JOIN;
use crate::model::name::{DEFAULT_MASTER, DEFAULT_WORKER, Name};
use crate::model::node::{Node, NodeLabels};
use crate::model::selector::Selector;
use crate::model::text::{quoted, some_of};
use crate::plan::claim::Claim;
use crate::plan::source::Source;
use crate::plan::{Desired, Membership, NodePlan, Note};

/// Names shown before "and N more".
const NAMES: usize = 4;

struct Case<'a> {
    state: &'a ClusterState,
    node: &'a Node,
    plan: &'a NodePlan,
    /// What selectors are matched against.
    labels: &'a NodeLabels,
}

/// The groups and the rules, each with those that have the Node first.
pub(super) fn candidacies(
    desired: &Desired,
    state: &ClusterState,
    node: &Node,
    plan: &NodePlan,
    claims: &[Claim<'_>],
) -> (Vec<MatchExplanation>, Vec<MatchExplanation>) {
    let labels = desired.labels_to_select_on(node);
    let case = Case { state, node, plan, labels: &labels };
    let asked = desired.groups_asked_for(node);
    let (own, others): (Vec<_>, Vec<_>) =
        desired.groups.iter().partition(|source| *source.owner.name() == plan.group);
    let mut groups = vec![case.own_group(own.first().copied())];
    groups.extend(others.into_iter().map(|group| {
        let asking = asked.iter().find(|(other, _)| other.owner == group.owner);
        case.other_group(group, asking.map(|(_, membership)| *membership))
    }));
    let idle = state.groups.values().filter(|group| group.in_force().is_none() && group.name != plan.group);
    groups.extend(idle.map(|group| {
        let why = match group.life {
            Lifecycle::Deleting => "it is being deleted",
            _ => "it has a malformed label, and claims no node until that is mended",
        };
        MatchExplanation { name: group.name.clone(), fit: MatchVerdict::Misses, reasons: vec![why.into()] }
    }));
    let mut rules: Vec<_> = desired.rules.sources.iter().map(|rule| case.rule(rule, claims)).collect();
    groups.sort_by_key(|group| group.fit);
    rules.sort_by_key(|rule| rule.fit);
    (groups, rules)
}

impl Case<'_> {
    fn own_group(&self, source: Option<&Source>) -> MatchExplanation {
        let reason = match (source, self.plan.membership) {
            (_, Membership::Machine) if source.is_none() => {
                "the group made its machine, and is being deleted".into()
            }
            _ if self.state.cluster.released.cluster => {
                "the cluster is released, so no group claims it".into()
            }
            (source, membership) => self.grounds(source, membership),
        };
        MatchExplanation { name: self.plan.group.clone(), fit: MatchVerdict::Holds, reasons: vec![reason] }
    }

    fn other_group(&self, group: &Source, asking: Option<Membership>) -> MatchExplanation {
        let selects = group.selector.as_ref().is_some_and(|selector| selector.matches(self.labels));
        let (fit, reasons) = match asking.or(selects.then_some(Membership::Selector)) {
            None => (MatchVerdict::Misses, self.group_misses(group)),
            Some(by) if self.plan.membership == Membership::ControlPlane => (
                MatchVerdict::Excluded,
                vec![
                    self.grounds(Some(group), by),
                    format!("but control-plane nodes stay in {DEFAULT_MASTER}"),
                ],
            ),
            Some(by) => (
                MatchVerdict::Outranked,
                vec![self.grounds(Some(group), by), self.ranking(group.owner.name(), by)],
            ),
        };
        MatchExplanation { name: group.owner.name().clone(), fit, reasons }
    }

    fn rule(&self, rule: &Source, claims: &[Claim<'_>]) -> MatchExplanation {
        let (fit, reasons) = match claims.iter().find(|claim| claim.source.owner == rule.owner) {
            Some(claim) => (MatchVerdict::Holds, vec![self.grounds(Some(rule), claim.membership)]),
            None if self.plan.notes.contains(&Note::ControlPlane(rule.owner.clone())) => (
                MatchVerdict::Excluded,
                vec!["it matches, but reaches the control plane only with includeControlPlane: true".into()],
            ),
            None if self.state.cluster.released.cluster => {
                (MatchVerdict::Misses, vec!["the cluster is released".into()])
            }
            None => {
                let mut reasons = self.misses(rule);
                if !rule.groups.is_empty() {
                    let groups: Vec<_> = rule.groups.iter().map(Name::as_str).collect();
                    reasons.push(format!(
                        "{} is not among its groups: {}",
                        self.plan.group,
                        some_of(&groups, NAMES)
                    ));
                }
                (MatchVerdict::Misses, reasons)
            }
        };
        MatchExplanation { name: rule.owner.name().clone(), fit, reasons }
    }

    /// Why a source matches in this way.
    fn grounds(&self, source: Option<&Source>, membership: Membership) -> String {
        let selector = source.and_then(|source| source.selector.as_ref());
        let pattern =
            source.and_then(|source| source.nodes.iter().find(|pattern| pattern.matches(&self.node.name)));
        match (membership, selector, pattern) {
            (Membership::ControlPlane, ..) => "the node is labelled as part of the control plane".into(),
            (Membership::Machine, ..) => "the group made its machine".into(),
            (Membership::Name, ..)
                if source.is_some_and(|source| source.per_node.contains_key(&self.node.name)) =>
            {
                "the node has an entry in its perNode".into()
            }
            (Membership::Name, _, Some(pattern)) => format!("the node's name matches {pattern}"),
            (Membership::Join, ..) => {
                format!("the node has the label {JOIN}={}", self.node.labels.get(JOIN).unwrap_or_default())
            }
            (Membership::Selector, Some(selector), _) if selector.matches(&self.node.labels) => {
                format!("the node matches {selector}")
            }
            (Membership::Selector, Some(selector), _) => {
                format!("the node matches {selector}, with the labels that it is about to be given")
            }
            (Membership::Group, ..) => format!("{} is among its groups", self.plan.group),
            (Membership::Leaving(left), ..) => {
                let until =
                    source.map(|source| source.leave_after.end(left)).filter(|end| *end < Timestamp::MAX);
                let until =
                    until.map_or("for good (leaveAfter: never)".into(), |end| format!("until {end:.0}"));
                let misses = source.map(|source| self.misses(source)).unwrap_or_default();
                let why =
                    if misses.is_empty() { "it has lost its join label".into() } else { misses.join("; ") };
                format!("the node stopped matching at {left:.0} ({why}), and stays {until}")
            }
            (Membership::Recorded, ..) => {
                "the node's annotation names this group, which is not declared here".into()
            }
            (Membership::Default, ..) => "no other group claims the node".into(),
            (Membership::Name | Membership::Selector, ..) => format!("it matches by {membership}"),
        }
    }

    /// Why the Node's group comes before one that matches it `by` this means.
    fn ranking(&self, loser: &Name, by: Membership) -> String {
        let winner = &self.plan.group;
        let own = self.plan.membership;
        let priority = |name: &Name| Some(self.state.groups.get(name)?.in_force()?.priority);
        match (priority(winner), priority(loser)) {
            _ if self.state.cluster.released.cluster => "but the cluster is released".into(),
            (Some(high), Some(low)) if own == by && high != low => {
                format!("but {winner} has the higher priority, {high} against {low}")
            }
            (Some(both), Some(_)) if own == by => {
                format!("but {winner} has the same priority, {both}, and its name comes first")
            }
            _ => format!("but {winner} claims it by {own}, which outranks a claim by {by}"),
        }
    }

    fn group_misses(&self, group: &Source) -> Vec<String> {
        let mut reasons = self.misses(group);
        match group.owner.name().as_str() {
            DEFAULT_MASTER => reasons.push("the node is not labelled as part of the control plane".into()),
            DEFAULT_WORKER => reasons.push("it takes only the workers that no other group claims".into()),
            _ if group.maker.as_ref().is_some_and(|maker| maker.namer.is_some()) => {
                reasons.push("the group did not make the node's machine".into());
            }
            _ if reasons.is_empty() => {
                reasons.push(format!("the node lacks the label {JOIN}={}", group.label));
            }
            _ => {}
        }
        reasons
    }

    /// Each requirement of the selector that fails, and that no pattern matches.
    fn misses(&self, source: &Source) -> Vec<String> {
        let unmet = source
            .selector
            .iter()
            .flat_map(Selector::requirements)
            .filter(|requirement| !requirement.holds(self.labels));
        let mut reasons: Vec<_> = unmet
            .map(|requirement| match self.labels.get(requirement.key.as_str()) {
                Some(value) => format!("{requirement} fails: the value is {}", quoted(value)),
                None => format!("{requirement} fails: the node has no such label"),
            })
            .collect();
        reasons.extend((!source.per_node.is_empty()).then(|| "the node has no entry in its perNode".into()));
        if !source.nodes.is_empty() {
            let patterns: Vec<_> = source.nodes.iter().map(ToString::to_string).collect();
            reasons.push(format!("the node's name does not match {}", some_of(&patterns, NAMES)));
        }
        reasons
    }
}
