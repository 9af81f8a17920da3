//! The rules that declarations must keep, alone and together.

mod between;
pub mod machines;
pub mod operation;
mod size;

pub use self::between::{among, together};
pub use self::size::{not_resizable, size};

use std::collections::{BTreeSet, HashSet};

use crate::model::cluster::ClusterState;
use crate::model::control_plane;
use crate::model::keys::{self, Key, KeySet, Policy};
use crate::model::label::{LabelKey, Labels, kubelet_may_set};
use crate::model::machine_spec::UnhealthyCondition;
use crate::model::name::{DEFAULT_MASTER, Name, NodePattern, Owner};
use crate::model::node::{Node, is_healthy_standard_condition};
use crate::model::owned::ANNOTATIONS_LIMIT;
use crate::model::problem::{Kind, Problem};
use crate::model::selector::Selector;
use crate::model::spec::{Declared, GroupSpec, MASTER_ROLE, RuleSpec, Settings};
use crate::model::taint::Taint;
use crate::model::text::{quoted, some_of};
use crate::model::timeout::Timeout;
use crate::model::window::LONGEST_WINDOW;

/// The most entries in one map of labels or settings.
pub const MAX_LABELS: usize = 256;
/// The most taints in one group or rule.
pub const MAX_TAINTS: usize = 64;
/// The most entries in `nodes` or `groups`.
pub const MAX_NAMES: usize = 5000;

/// The least `maxAge`.
const YOUNGEST: Timeout = Timeout::minutes(60);

/// Collects the problems of one group or rule.
struct Check {
    owner: Owner,
    problems: Vec<Problem>,
}

impl Check {
    fn add(&mut self, kind: Kind, path: &[&str], message: impl std::fmt::Display) {
        self.problems.push(Problem::new(kind, message).about(&self.owner).at(path));
    }

    fn label(&mut self, field: &str, key: &str, needs_kubelet: bool) {
        let (kind, fault) = match keys::label_policy(key) {
            Policy::Refused(why) => (Kind::Invalid, format!("is reserved: {why}; use a key of your own")),
            Policy::NeverWritten => (Kind::Warning, "is the kubelet's to set, and is never written".into()),
            _ if needs_kubelet && !kubelet_may_set(key) => (
                Kind::Invalid,
                "is restricted: a kubelet given it refuses to start; move it to `controller_labels`".into(),
            ),
            _ => return,
        };
        self.add(kind, &[field, key], format!("label {} {fault}", quoted(key)));
    }

    /// A worker that was given such a label would leave its group, lose the label, and come back.
    fn control_plane_values(&mut self, field: &str, labels: &Labels) {
        for (key, value) in labels {
            if control_plane::is_marking_value(key.as_str(), value.as_str()) {
                let message = format!("label {key}={value} is reserved: it marks the control plane");
                self.add(Kind::Invalid, &[field, key.as_str()], message);
            }
        }
    }

    fn taints(&mut self, taints: &[Taint]) {
        let mut seen = BTreeSet::new();
        for (index, taint) in taints.iter().enumerate() {
            let key = Key::Taint(taint.key.clone(), taint.effect);
            let path = ["node_taints", &index.to_string()];
            if let Policy::Refused(why) = key.policy() {
                self.add(
                    Kind::Invalid,
                    &path,
                    format!("taint {key} is reserved: {why}; use a key of your own"),
                );
            } else if !seen.insert(key.clone()) {
                self.add(
                    Kind::Invalid,
                    &path,
                    format!("taint {key} is given twice; keep one per key and effect"),
                );
            }
        }
    }

    fn annotations(&mut self, annotations: &keys::Annotations) {
        for key in annotations.keys() {
            if let Policy::Refused(why) = Key::Annotation(key.clone()).policy() {
                self.add(
                    Kind::Invalid,
                    &["node_annotations", key.as_str()],
                    format!("annotation {key} is reserved: {why}; use a key of your own"),
                );
            }
        }
        let size: usize = annotations.iter().map(|(key, value)| key.as_str().len() + value.len()).sum();
        if size > ANNOTATIONS_LIMIT {
            let message = format!(
                "they come to {size} bytes, and a Node takes {} KiB of annotations",
                ANNOTATIONS_LIMIT >> 10
            );
            self.add(Kind::Invalid, &["node_annotations"], message);
        }
    }

    /// The keys of a rule, or of one of its entries.
    fn keys(&mut self, labels: &Labels, taints: &[Taint], annotations: &keys::Annotations) {
        self.control_plane_values("node_labels", labels);
        for key in labels.keys() {
            self.label("node_labels", key.as_str(), false);
        }
        self.taints(taints);
        self.annotations(annotations);
    }

    /// A group's windows, `maxAge` and unhealthy conditions.
    fn times(&mut self, spec: &GroupSpec) {
        if spec.rollout.windows.iter().any(|window| !window.duration.is_at_most(LONGEST_WINDOW)) {
            self.add(
                Kind::Invalid,
                &["rollout", "windows"],
                format!("a window lasts at most {LONGEST_WINDOW}; for no limit, leave `windows` out"),
            );
        }
        if spec.rollout.max_age.is_some_and(|age| !YOUNGEST.is_at_most(age)) {
            self.add(
                Kind::Invalid,
                &["rollout", "max_age"],
                format!("with a `max_age` under {YOUNGEST}, the group would never stop rolling"),
            );
        }
        for UnhealthyCondition { kind, status, .. } in &spec.healing.conditions {
            let fault = match kind.as_str() {
                "Ready" => "`unready_timeout` is for the condition Ready; set that".into(),
                _ if is_healthy_standard_condition(kind, status) => {
                    format!("every sound Node has {kind}={status}; write status: \"True\"")
                }
                _ => continue,
            };
            self.add(Kind::Invalid, &["healing", "conditions"], fault);
        }
    }

    fn selector(&mut self, selector: Option<&Selector>) {
        let ours = [keys::NODEGROUP, keys::REVISION];
        for key in
            selector.iter().flat_map(|selector| selector.keys()).filter(|key| ours.contains(&key.as_str()))
        {
            let message =
                format!("nodeherd writes {key}, so it cannot be selected on; use a rule with `groups`");
            self.add(Kind::Invalid, &["selector"], message);
        }
    }

    /// A kubelet can set most of its own labels, so matching them must not earn a label it cannot set.
    fn restricted(&mut self, field: &str, declared: &KeySet, forgeable: bool) {
        for key in declared.keys().filter(|key| forgeable && key.is_restricted()) {
            let message = format!(
                "any kubelet could make itself match and so gain {key}; match by `nodes`, \
                 or by a selector that requires a node-restriction.kubernetes.io/ label"
            );
            self.add(Kind::Invalid, &[field, &key.to_string()], message);
        }
    }
}

/// The problems that a group has by itself.
pub fn group(name: &Name, spec: &GroupSpec) -> Vec<Problem> {
    let mut check = Check { owner: Owner::Group(name.clone()), problems: Vec::new() };
    let is_master = name.as_str() == DEFAULT_MASTER;
    let carried = [
        ("node_labels", !spec.node_labels.is_empty() || !spec.malformed_labels.is_empty()),
        ("node_taints", !spec.node_taints.is_empty()),
        ("controller_labels", !spec.controller_labels.is_empty()),
        ("node_annotations", !spec.node_annotations.is_empty()),
    ];
    for (field, _) in carried.iter().filter(|(_, set)| *set && (is_master || spec.role == MASTER_ROLE)) {
        let message =
            "only worker groups take it; reach the control plane by a rule with `include_control_plane`";
        check.add(Kind::Invalid, &[field], message);
    }
    if is_master != (spec.role == MASTER_ROLE) && check.problems.is_empty() {
        let message =
            format!("{DEFAULT_MASTER} alone has the role {MASTER_ROLE}: nodeherd makes no control planes");
        check.add(Kind::Malformed, &["role"], message);
    }
    for (field, set) in [("selector", spec.selector.is_some()), ("nodes", !spec.nodes.is_empty())] {
        if set && name.is_default_group() {
            check.add(
                Kind::Invalid,
                &[field],
                "a default group holds the Nodes that no other claims; remove the field",
            );
        }
    }
    if let Some(max) = spec.max_node_count.filter(|max| *max != 0 && *max < spec.min_node_count) {
        let message = format!("{max} is less than `min_node_count`, which is {}", spec.min_node_count);
        check.add(Kind::Invalid, &["max_node_count"], message);
    }
    if spec.rollout.max_surge.is_zero() && spec.rollout.max_unavailable.is_zero() {
        check.add(
            Kind::Invalid,
            &["rollout"],
            "with `max_surge` and `max_unavailable` both 0 no machine could be replaced",
        );
    }
    let fault = match (spec.rollout.batch, spec.rollout.interval) {
        (Some(batch), _) if batch.is_zero() => Some((
            "batch",
            "a batch of 0 would change no Node; to stop a rollout, use `nodeherd nodegroup pause`",
        )),
        (_, Some(interval)) if interval.whole_seconds().is_none() => Some((
            "interval",
            "with that `interval` the second batch would never come; to stop a rollout, use `nodeherd nodegroup pause`",
        )),
        (None, Some(_)) => Some(("interval", "`interval` is the pause between batches, so set `batch` too")),
        _ => None,
    };
    if let Some((field, message)) = fault {
        check.add(Kind::Invalid, &["rollout", field], message);
    }
    check.times(spec);
    let malformed = spec.malformed_labels.keys().map(String::as_str);
    for key in spec.node_labels.keys().map(LabelKey::as_str).chain(malformed) {
        check.label("node_labels", key, true);
    }
    check.control_plane_values("node_labels", &spec.node_labels);
    check.control_plane_values("controller_labels", &spec.controller_labels);
    for key in spec.controller_labels.keys() {
        check.label("controller_labels", key.as_str(), false);
        if spec.node_labels.contains_key(key) {
            let message = format!("label {key} is in `node_labels` too; keep one");
            check.add(Kind::Invalid, &["controller_labels", key.as_str()], message);
        }
    }
    check.taints(&spec.node_taints);
    check.annotations(&spec.node_annotations);
    check.selector(spec.selector.as_ref());
    // With neither a selector nor names, it depends on the driver, which may be the cluster's.
    let forgeable = spec.selector.as_ref().is_some_and(|selector| !selector.is_trusted());
    check.restricted("controller_labels", &keys::key_set([&spec.controller_labels], &[]), forgeable);
    check.problems
}

/// A warning for entries of a group's `labels` that set nothing. In a file they were probably meant for Nodes.
pub fn idle_settings(spec: &GroupSpec) -> Option<Problem> {
    const STEERING: [&str; 4] = ["availability_zone", "auto_scaling_enabled", "selector", "target"];
    let idle: Vec<_> =
        spec.labels.iter().flat_map(Settings::keys).filter(|key| !STEERING.contains(&key.as_str())).collect();
    let message = format!(
        "nodeherd has no setting {}, and `labels` reach no node; to label nodes, write `node_labels`",
        some_of(&idle, 5)
    );
    (!idle.is_empty()).then(|| Problem::new(Kind::Warning, message).at(&["labels"]))
}

/// A warning for each of these groups and rules that lists names which no Node has.
pub fn unknown_nodes<'a>(
    state: &ClusterState,
    owners: impl Iterator<Item = &'a Owner>,
    nodes: &[Node],
) -> Vec<Problem> {
    let names: HashSet<_> = nodes.iter().map(|node| node.name.as_str()).collect();
    let warning = |owner: &Owner| {
        let patterns = match owner {
            Owner::Group(name) => &state.groups.get(name)?.in_force()?.nodes,
            Owner::Rule(name) => &state.rules.get(name)?.spec.nodes,
            Owner::Operation(name) => &state.cluster.operations.get(name)?.spec.nodes,
        };
        let listed = state
            .rules
            .get(owner.name())
            .filter(|_| matches!(owner, Owner::Rule(_)))
            .map(|rule| rule.spec.per_node.keys());
        let exact =
            patterns.iter().filter_map(NodePattern::exact).chain(listed.into_iter().flatten().cloned());
        let unknown: Vec<_> = exact.filter(|name| !names.contains(name.as_str())).collect();
        let message = format!("no node of cluster {} is named {}", state.cluster.name, some_of(&unknown, 5));
        (!unknown.is_empty()).then(|| {
            Problem::new(Kind::Warning, message).about(owner).at(&[if patterns.is_empty() {
                "per_node"
            } else {
                "nodes"
            }])
        })
    };
    owners.filter_map(warning).collect()
}

/// The problems that a rule has by itself.
pub fn rule(name: &Name, spec: &RuleSpec) -> Vec<Problem> {
    let mut check = Check { owner: Owner::Rule(name.clone()), problems: Vec::new() };
    if spec.nodes.is_empty() && spec.selector.is_none() && spec.groups.is_empty() && spec.per_node.is_empty()
    {
        check.add(Kind::Invalid, &[], "it matches nothing; give it `nodes`, `selector` or `groups`");
    }
    if !spec.include_control_plane && spec.groups.iter().any(|group| group.as_str() == DEFAULT_MASTER) {
        let message = format!("{DEFAULT_MASTER} is reached only with `include_control_plane`: true");
        check.add(Kind::Invalid, &["groups"], message);
    }
    check.keys(&spec.node_labels, &spec.node_taints, &spec.node_annotations);
    for (node, entry) in &spec.per_node {
        let first = check.problems.len();
        check.keys(&entry.node_labels, &entry.node_taints, &entry.node_annotations);
        for problem in check.problems.iter_mut().skip(first) {
            problem.path.splice(..0, ["per_node".into(), node.clone()]);
        }
    }
    check.selector(spec.selector.as_ref());
    let forgeable = spec.selector.as_ref().is_some_and(|selector| !selector.is_trusted());
    check.restricted("node_labels", &spec.keys(), forgeable);
    check.problems
}

/// The problems that a group or rule has by itself.
pub fn declared(object: &Declared) -> Vec<Problem> {
    match object {
        Declared::Group(name, spec) => group(name, spec),
        Declared::Rule(name, spec) => rule(name, spec),
        Declared::Operation(name, spec) => operation::alone(name, spec),
    }
}
