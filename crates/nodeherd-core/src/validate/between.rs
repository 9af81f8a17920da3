//! The rules that hold between the groups and rules of one cluster.

use std::collections::{BTreeMap, BTreeSet};

use super::{Check, machines};
use crate::model::cluster::{ClusterState, Lifecycle};
use crate::model::keys::{self, Policy};
use crate::model::label::{LabelKey, Labels};
use crate::model::name::{Name, Owner};
use crate::model::problem::{Kind, Problem};
use crate::model::selector::Selector;
use crate::model::spec::{Declared, GroupSpec, RuleSpec};
use crate::model::text::{closest, quoted};

/// One group or rule, as the feedback check sees it.
struct Source<'a> {
    owner: Owner,
    selector: Option<&'a Selector>,
    by_group: bool,
    labels: Vec<(&'static str, &'a Labels)>,
}

impl<'a> Source<'a> {
    fn group(name: &Name, spec: &'a GroupSpec) -> Self {
        let labels = vec![("node_labels", &spec.node_labels), ("controller_labels", &spec.controller_labels)];
        Self { owner: Owner::Group(name.clone()), selector: spec.selector.as_ref(), by_group: false, labels }
    }

    fn rule(name: &Name, spec: &'a RuleSpec) -> Self {
        let of_entries = spec.per_node.values().map(|entry| ("per_node", &entry.node_labels));
        let labels = [("node_labels", &spec.node_labels)].into_iter().chain(of_entries).collect();
        Self {
            owner: Owner::Rule(name.clone()),
            selector: spec.selector.as_ref(),
            by_group: !spec.groups.is_empty(),
            labels,
        }
    }
}

/// Writing a label must not change who matches, or Nodes could change sides for ever.
fn feedback(sources: &[Source<'_>]) -> Vec<Problem> {
    let mut readers: BTreeMap<&LabelKey, &Owner> = BTreeMap::new();
    for source in sources {
        for key in source.selector.iter().flat_map(|selector| selector.keys()) {
            readers.entry(key).or_insert(&source.owner);
        }
    }
    let mut problems = Vec::new();
    for source in sources {
        let mut reported = BTreeSet::new();
        for &(field, labels) in &source.labels {
            for (key, value) in labels {
                let Some(reader) = readers.get(key) else { continue };
                let pinned = !source.by_group
                    && field != "per_node"
                    && source.selector.is_some_and(|selector| selector.pins(key, value));
                if !pinned
                    && keys::label_policy(key.as_str()) != Policy::NeverWritten
                    && reported.insert((field, key))
                {
                    let without = if source.by_group { " and drop `groups`" } else { "" };
                    let message = format!(
                        "the selector of {reader} reads {key}, so writing it would change who matches; \
                         write another key, or select on {key}={value} here{without}"
                    );
                    problems.push(
                        Problem::new(Kind::Invalid, message).about(&source.owner).at(&[field, key.as_str()]),
                    );
                }
            }
        }
    }
    problems
}

/// The problems among objects of one cluster that no stored object could mend.
pub fn among<'a>(objects: impl IntoIterator<Item = &'a Declared>) -> Vec<Problem> {
    let sources = objects.into_iter().filter_map(|object| match object {
        Declared::Group(name, spec) => Some(Source::group(name, spec)),
        Declared::Rule(name, spec) => Some(Source::rule(name, spec)),
        Declared::Operation(..) => None,
    });
    feedback(&sources.collect::<Vec<_>>())
}

/// The problems between the groups and rules of a cluster. Each is assumed sound by itself.
pub fn together(state: &ClusterState) -> Vec<Problem> {
    let groups = state.groups_in_force().map(|(group, spec)| Source::group(&group.name, spec));
    let rules = state.rules.values().map(|rule| Source::rule(&rule.name, &rule.spec));
    let mut problems = feedback(&groups.chain(rules).collect::<Vec<_>>());
    for (group, spec) in state.groups_in_force() {
        problems.extend(machines::group(state, group, spec));
        if spec.selector.is_none() && spec.nodes.is_empty() && !spec.controller_labels.is_empty() {
            let mut check = Check { owner: group.owner(), problems: Vec::new() };
            let by_label_alone = state.scope_of(state.driver_of(&group.name, spec)).is_none();
            check.restricted(
                "controller_labels",
                &keys::key_set([&spec.controller_labels], &[]),
                by_label_alone,
            );
            problems.extend(check.problems);
        }
    }
    for (owner, groups) in state.group_lists() {
        let kind = owner.kind();
        for (index, name) in groups.iter().enumerate() {
            let fault = match state.groups.get(name) {
                Some(group) if group.life != Lifecycle::Deleting => continue,
                Some(_) => format!("would be deleted; take it out of this {kind} first"),
                None => match closest(name.as_str(), state.groups.keys().map(Name::as_str)) {
                    Some(other) => format!("does not exist; did you mean {other}?"),
                    None => format!("does not exist; declare it, or take it out of this {kind}"),
                },
            };
            let problem = Problem::new(Kind::Invalid, format!("group {} {fault}", quoted(name.as_str())));
            problems.push(problem.about(&owner).at(&["groups", &index.to_string()]));
        }
    }
    for (group, spec) in state.groups_in_force().filter(|_| state.cluster.spec.gate_until.is_none()) {
        let fact = spec.selector.iter().flat_map(Selector::keys).find(|key| keys::is_fact(key));
        if let Some(fact) = fact.filter(|_| !spec.node_taints.is_empty()) {
            let message = format!(
                "{fact} arrives after a Node registers, so pods can land before the group's taints; \
                 set `gate_until` on the cluster"
            );
            problems.push(Problem::new(Kind::Warning, message).about(&group.owner()).at(&["selector"]));
        }
    }
    problems
}
