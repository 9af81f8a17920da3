//! Whether a pod fits a Node, as kube-scheduler's filters for names, affinity, taints and cordons have it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::objects::{Expression, TermObject, requirements};
use super::pod_spec::PodSpec;
use crate::model::keys::{GATE, OUR_PREFIX, Policy, REVISION, label_policy};
use crate::model::node::{Node, NodeLabels, NodeTaint};
use crate::model::selector::{Requirement, Test};
use crate::model::taint::Effect;
use crate::model::toleration::Toleration;
use crate::plan::UNBORN;

pub(super) const HOSTNAME: &str = "kubernetes.io/hostname";
pub(super) const UNSCHEDULABLE: &str = "node.kubernetes.io/unschedulable";

/// What the scheduler reads of a Node.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct SchedulerView {
    pub name: String,
    pub labels: NodeLabels,
    /// Only those that keep pods away, and none that nodeherd lifts by itself.
    pub taints: Arc<[NodeTaint]>,
    /// If it stands for the Nodes of a group that has none: all that was guessed of their kubelets' labels,
    /// for this template and for its fellows.
    pub guesses: Option<Arc<[NodeLabels]>>,
}

/// Whether a taint tells of a Node's state, such as a cordon, rather than of what the Node is for.
pub(super) fn is_condition(taint: &NodeTaint) -> bool {
    ["node.kubernetes.io/", "node.cloudprovider.kubernetes.io/"]
        .iter()
        .any(|prefix| taint.key.starts_with(prefix))
}

impl SchedulerView {
    pub fn of(node: &Node) -> Self {
        let matters = |taint: &&NodeTaint| {
            taint.effect != Effect::PreferNoSchedule.as_str()
                && taint.key != GATE
                && !taint.key.starts_with(OUR_PREFIX)
        };
        let mut taints: Vec<_> = node.taints.iter().filter(matters).cloned().collect();
        // The scheduler does not wait for the controller that adds this taint.
        taints.extend(node.unschedulable.then(|| NodeTaint {
            key: UNSCHEDULABLE.into(),
            value: String::new(),
            effect: Effect::NoSchedule.to_string(),
            rest: BTreeMap::new(),
        }));
        let mut labels = node.labels.clone();
        if labels.get(REVISION).is_some() {
            labels.set(REVISION, None);
        }
        Self { name: node.name.clone(), labels, taints: taints.into(), guesses: None }
    }

    pub fn is_template(&self) -> bool {
        self.guesses.is_some()
    }

    /// The same Node on a new machine.
    pub fn on_new_machine(mut self) -> Self {
        self.labels.set(HOSTNAME, Some(UNBORN));
        let taints = self.taints.iter().filter(|taint| !is_condition(taint)).cloned().collect();
        Self { name: UNBORN.into(), taints, ..self }
    }

    pub fn has(&self, taint: &NodeTaint) -> bool {
        self.taints.iter().any(|other| {
            (&other.key, &other.value, &other.effect) == (&taint.key, &taint.value, &taint.effect)
        })
    }

    pub fn meets(&self, requirement: &Requirement) -> bool {
        let key = requirement.key.as_str();
        let is_open = |guesses: &[NodeLabels]| {
            if self.labels.get(key).is_none() {
                return matches!(label_policy(key), Policy::NeverWritten | Policy::NeverRemoved);
            }
            // What a pod asks for and no Node has, such as another architecture, may be this group's.
            guesses.iter().any(|labels| labels.get(key).is_some())
                && !guesses.iter().any(|labels| requirement.holds(labels))
        };
        requirement.holds(&self.labels) || self.guesses.as_deref().is_some_and(is_open)
    }
}

/// One way to fit: all of it must hold.
#[derive(Debug)]
pub(super) struct Term {
    pub labels: Vec<Requirement>,
    /// Names that the Node must have (true) or must not have.
    pub names: Vec<(String, bool)>,
}

impl Term {
    /// None for a term that is empty or cannot be parsed, which matches no Node.
    fn new(selector: &BTreeMap<String, String>, term: &TermObject) -> Option<Self> {
        let name = |field: &Expression| match (field.key.as_str(), field.operator.as_str(), &field.values[..])
        {
            ("metadata.name", operator @ ("In" | "NotIn"), [name]) => Some((name.clone(), operator == "In")),
            _ => None,
        };
        if term.match_expressions.is_empty() && term.match_fields.is_empty() {
            return None;
        }
        Some(Self {
            labels: requirements(selector, &term.match_expressions)?,
            names: term.match_fields.iter().map(name).collect::<Option<_>>()?,
        })
    }

    pub fn accepts_name(&self, shape: &SchedulerView) -> bool {
        self.names.iter().all(|(name, is_wanted)| (*name == shape.name) == *is_wanted)
    }

    pub fn matches(&self, shape: &SchedulerView) -> bool {
        self.accepts_name(shape) && self.labels.iter().all(|requirement| shape.meets(requirement))
    }

    /// The names or hostnames of which a Node must have one, if the term is that narrow.
    pub fn pins(&self) -> Option<Vec<&str>> {
        let by_name =
            self.names.iter().find(|(_, is_wanted)| *is_wanted).map(|(name, _)| vec![name.as_str()]);
        by_name.or_else(|| {
            self.labels.iter().find_map(|requirement| match &requirement.test {
                Test::In(values) if requirement.key.as_str() == HOSTNAME => {
                    Some(values.iter().map(crate::model::label::LabelValue::as_str).collect())
                }
                _ => None,
            })
        })
    }
}

/// A pod's constraints, parsed.
#[derive(Debug)]
pub(super) struct Constraints {
    /// Each includes the node selector. One must match.
    pub terms: Vec<Term>,
    pub tolerations: Vec<Toleration>,
    /// Whether it names its Node, and so passes no scheduler. A kubelet heeds only NoExecute.
    is_placed: bool,
}

impl Constraints {
    pub fn new(spec: &PodSpec) -> Self {
        let mut terms: Vec<_> = match &spec.terms {
            Some(terms) => terms.iter().filter_map(|term| Term::new(&spec.node_selector, term)).collect(),
            None => Vec::from_iter(
                requirements(&spec.node_selector, &[]).map(|labels| Term { labels, names: Vec::new() }),
            ),
        };
        let is_placed = !spec.node_name.is_empty();
        for term in terms.iter_mut().filter(|_| is_placed) {
            term.names.push((spec.node_name.clone(), true));
        }
        Self { terms, tolerations: spec.tolerations.clone(), is_placed }
    }

    /// With the topology keys that its spread and its pod affinity need a Node to have. Every Node has a hostname.
    pub fn with_topology_keys(spec: &PodSpec) -> Self {
        let mut needs = Self::new(spec);
        let keys = spec.required_keys().filter(|key| *key != HOSTNAME && !needs.is_placed);
        let required: Vec<_> =
            keys.filter_map(|key| Requirement::from_parts(key, "Exists", &[]).ok()).collect();
        for term in &mut needs.terms {
            term.labels.extend(required.iter().cloned());
        }
        needs
    }

    /// With the tolerations that the DaemonSet controller gives each of its pods.
    pub fn of_daemon(spec: &PodSpec) -> Self {
        let mut needs = Self { is_placed: false, ..Self::new(spec) };
        let evicting = ["not-ready", "unreachable"].map(|key| (key, Effect::NoExecute));
        let barring = ["disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"].into_iter();
        let barring = barring.chain(spec.host_network.then_some("network-unavailable"));
        let added = barring.map(|key| (key, Effect::NoSchedule)).chain(evicting);
        needs.tolerations.extend(added.map(|(key, effect)| Toleration {
            key: format!("node.kubernetes.io/{key}"),
            operator: "Exists".into(),
            effect: effect.to_string(),
            ..Toleration::default()
        }));
        needs
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.terms.iter().flat_map(|term| &term.labels).map(|requirement| requirement.key.as_str())
    }

    /// Whether it can tell two Nodes apart that differ in name alone.
    pub fn reads_identity(&self) -> bool {
        self.terms.iter().any(|term| !term.names.is_empty()) || self.keys().any(|key| key == HOSTNAME)
    }

    pub fn selects(&self, shape: &SchedulerView) -> bool {
        self.terms.iter().any(|term| term.matches(shape))
    }

    /// The taints that keep it off a Node.
    pub fn barred_by<'a>(&'a self, shape: &'a SchedulerView) -> impl Iterator<Item = &'a NodeTaint> {
        let binds = |taint: &&NodeTaint| !self.is_placed || taint.effect == Effect::NoExecute.as_str();
        shape
            .taints
            .iter()
            .filter(binds)
            .filter(|taint| !self.tolerations.iter().any(|toleration| toleration.tolerates(taint)))
    }

    /// Whether it could be scheduled there now.
    pub fn fits(&self, shape: &SchedulerView) -> bool {
        self.selects(shape) && self.barred_by(shape).next().is_none()
    }

    /// Whether it could once the Node is uncordoned and well.
    pub fn suits(&self, shape: &SchedulerView) -> bool {
        self.selects(shape) && self.barred_by(shape).all(is_condition)
    }
}

impl PodSpec {
    /// Whether kube-scheduler would bind a pod with this spec to the Node, given room. The taints that
    /// nodeherd lifts by itself are left out of account.
    pub fn fits(&self, node: &Node) -> bool {
        Constraints::new(self).fits(&SchedulerView::of(node))
    }
}
