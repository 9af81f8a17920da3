//! Node groups that describe a cluster as it is, so that applying them changes no value.
//!
//! ```text
//! Nodes --by one label--> members --count--> shared keys (a group) + outliers + what is left out
//! ```

mod foreign;
mod split;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use wildmatch::WildMatch;

use self::foreign::Manager;
use crate::model::keys::{JOIN, Key, NODEGROUP, REVISION};
use crate::model::label::{LabelKey, LabelValue, kubelet_may_set};
use crate::model::name::Name;
use crate::model::node::Node;
use crate::model::selector::{Requirement, Selector, Test};
use crate::model::spec::{GroupSpec, NodeKeys};
use crate::model::taint::Taint;
use crate::model::text::{Invalid, closest, quoted};
use crate::validate::{MAX_LABELS, MAX_TAINTS};

pub use self::split::rules_of;

/// A cluster, as an import reads it.
#[derive(Debug, Clone, Default)]
pub struct NodeSnapshot {
    /// Its Nodes.
    pub nodes: Vec<Node>,
    /// The lists in which Node Feature Discovery names its own labels and taints, which can be under any domain.
    pub discovered: BTreeSet<String>,
    /// The field managers of each label and annotation, on any Node. Taints are one list, so theirs says nothing.
    pub managers: BTreeMap<Key, BTreeSet<String>>,
}

/// How to import.
#[derive(Debug, Clone)]
pub struct Options {
    /// The label whose values are the groups.
    pub by: LabelKey,
    /// Globs of keys to take although they look like someone else's.
    pub include: Vec<String>,
    /// Globs of keys to leave out.
    pub exclude: Vec<String>,
}

/// A key that not all of a group's Nodes agree on. The group does not get it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Outlier {
    /// The key.
    pub key: Key,
    /// What most of them have. None if most lack it.
    pub usual: Option<String>,
    /// The Nodes that differ, by what they have instead.
    pub others: BTreeMap<Option<String>, Vec<String>>,
}

/// One imported group.
#[derive(Debug, Clone, PartialEq)]
pub struct Adopted {
    /// Its name.
    pub name: Name,
    /// Its selector, and what all its Nodes share.
    pub spec: GroupSpec,
    /// How many Nodes it has.
    pub nodes: usize,
    /// Keys on which most of its Nodes agree, and taints that a few have.
    pub outliers: Vec<Outlier>,
    /// Labels and annotations on which its Nodes have no majority. Those go to [`Adoption::per_node`].
    pub varying: Vec<Key>,
}

/// What an import found.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Adoption {
    /// The groups, in order of value.
    pub groups: Vec<Adopted>,
    /// The keys whose values differ from Node to Node, for a rule.
    pub per_node: BTreeMap<String, NodeKeys>,
    /// The keys that are left out, by reason.
    pub left_out: BTreeMap<String, BTreeSet<Key>>,
    /// Workers without the label.
    pub ungrouped: Vec<String>,
    /// Control-plane Nodes, which no group can claim.
    pub control_plane: Vec<String>,
    /// Nodes that nodeherd manages already.
    pub managed: Vec<String>,
}

/// Decides which keys a group may take.
struct KeyFilter<'a> {
    managers: &'a BTreeMap<Key, BTreeSet<String>>,
    by: LabelKey,
    include: Vec<WildMatch>,
    exclude: Vec<WildMatch>,
    discovered: BTreeSet<Key>,
}

impl<'a> KeyFilter<'a> {
    /// Who sets a key, unless that is people. Its field managers decide, and its name only where they say nothing.
    fn setter(&self, key: &Key) -> Option<String> {
        let managers = || self.managers.get(key).into_iter().flatten();
        if let Some(controller) = managers().find(|name| Manager::named(name) == Manager::Controller) {
            return Some(format!("the field manager {}", quoted(controller)));
        }
        if foreign::can_be_declared(key) && managers().any(|name| Manager::named(name) == Manager::Person) {
            return None;
        }
        let known = foreign::setter(key).or(self.discovered.contains(key).then_some(foreign::DISCOVERY));
        // Nearly all annotations are some program's.
        known
            .or((!key.affects_scheduling()).then_some("no tool that people are known to use"))
            .map(Into::into)
    }

    fn new(snapshot: &'a NodeSnapshot, options: &Options) -> Self {
        let globs = |texts: &[String]| texts.iter().map(|text| WildMatch::new(text)).collect();
        let entries: BTreeSet<_> = snapshot.discovered.iter().flat_map(|list| list.split(',')).collect();
        let key = |entry: &str| match entry.parse::<Taint>() {
            Ok(taint) => Some(Key::Taint(taint.key, taint.effect)),
            Err(_) => entry.parse().ok(),
        };
        Self {
            managers: &snapshot.managers,
            by: options.by.clone(),
            include: globs(&options.include),
            exclude: globs(&options.exclude),
            discovered: entries.into_iter().filter_map(key).collect(),
        }
    }

    fn objection(&self, key: &Key) -> Option<String> {
        let name = key.name();
        let fits = |globs: &[WildMatch]| {
            globs.iter().any(|glob| glob.matches(name.as_str()) || glob.matches(&key.to_string()))
        };
        if fits(&self.exclude) {
            Some("excluded".into())
        } else if key.is_restricted() && !Key::Label(self.by.clone()).is_restricted() {
            Some("restricted, so only for groups that list their nodes".into())
        } else if !foreign::can_be_declared(key) || !fits(&self.include) {
            self.setter(key).map(|setter| format!("set by {setter}"))
        } else {
            None
        }
    }
}

impl NodeSnapshot {
    /// Makes one group of the workers with each value of a label.
    pub fn adopt(&self, options: &Options) -> Result<Adoption, Invalid> {
        let by = &options.by;
        if [NODEGROUP, REVISION].contains(&by.as_str()) {
            return Err(Invalid(format!(
                "nodeherd writes {by} itself; `nodeherd export` prints the groups behind it"
            )));
        }
        let mut adoption = Adoption::default();
        let (control_plane, workers): (Vec<_>, Vec<_>) =
            self.nodes.iter().partition(|node| node.is_control_plane());
        adoption.control_plane = control_plane.iter().map(|node| node.name.clone()).collect();
        let values: BTreeSet<_> = workers.iter().filter_map(|node| node.labels.get(by.as_str())).collect();
        if values.is_empty() {
            let keys: BTreeSet<_> =
                workers.iter().flat_map(|node| node.labels.iter()).map(|(key, _)| key).collect();
            let hint =
                closest(by.as_str(), keys).map(|key| format!("; did you mean {key}?")).unwrap_or_default();
            return Err(Invalid(format!("no worker has the label {}{hint}", quoted(by.as_str()))));
        }
        let names = names(by, &values)?;
        let joinable: BTreeMap<_, _> =
            names.iter().map(|(value, name)| (name.label_value(), *value)).collect();
        let mut members: BTreeMap<&str, Vec<&Node>> = BTreeMap::new();
        for node in workers {
            adoption.managed.extend(node.labels.get(NODEGROUP).map(|_| node.name.clone()));
            // The join label outranks a selector, so it decides here too.
            let joined = node.labels.get(JOIN).and_then(|group| joinable.get(group).copied());
            match joined.or_else(|| node.labels.get(by.as_str())) {
                Some(value) => members.entry(value).or_default().push(node),
                None => adoption.ungrouped.push(node.name.clone()),
            }
        }
        let filter = KeyFilter::new(self, options);
        for (value, nodes) in members {
            let Some(name) = names.get(value) else { continue };
            let test = Test::In([value.parse()?].into());
            let selector = Some(Selector::new([Requirement { key: by.clone(), test }])?);
            let spec = GroupSpec { selector, ..GroupSpec::default() };
            let mut group = Adopted {
                name: name.clone(),
                spec,
                nodes: nodes.len(),
                outliers: Vec::new(),
                varying: Vec::new(),
            };
            for (key, counts) in
                count_values(&nodes).into_iter().filter(|(key, _)| *key != Key::Label(by.clone()))
            {
                if let Some(reason) = filter.objection(&key).or_else(|| group.take(&key, counts, &nodes)) {
                    adoption.left_out.entry(reason).or_default().insert(key);
                }
            }
            for (node, key) in nodes.iter().flat_map(|node| group.varying.iter().map(move |key| (node, key)))
            {
                let Some(value) = node.value(key) else { continue };
                let entry = adoption.per_node.entry(node.name.clone()).or_default();
                if key.affects_scheduling() {
                    entry.node_labels.insert(key.name().clone(), value.parse()?);
                } else {
                    entry.node_annotations.insert(key.name().clone(), value.into());
                }
            }
            adoption.groups.push(group);
        }
        Ok(adoption)
    }
}

/// A group is named by its value, unless that is empty or the name of a default group.
fn names<'a>(by: &LabelKey, values: &BTreeSet<&'a str>) -> Result<BTreeMap<&'a str, Name>, Invalid> {
    let word = by.as_str().rsplit('/').next().unwrap_or_default();
    let name = |value: &str| {
        if let Some(name) = value.parse::<Name>().ok().filter(|name| !name.is_default_group()) {
            return Ok(name);
        }
        let mut name = format!("{word}-{}", if value.is_empty() { "empty" } else { value });
        while values.contains(name.as_str()) {
            name.push_str("-x");
        }
        name.parse()
    };
    values.iter().map(|value| Ok((*value, name(value)?))).collect()
}

/// How many Nodes have a key, its commonest value, and how many have that.
#[derive(Clone, Copy, Default)]
struct ValueCounts<'a> {
    carriers: usize,
    value: &'a str,
    agreeing: usize,
}

fn count_values<'a>(nodes: &[&'a Node]) -> BTreeMap<Key, ValueCounts<'a>> {
    // It stands where a taint has its effect.
    const ANNOTATION: &str = "annotation";
    let mut counts: HashMap<(&str, Option<&str>), BTreeMap<&'a str, usize>> = HashMap::new();
    for node in nodes {
        let labels = node.labels.iter().map(|(key, value)| ((key, None), value));
        let taints = node
            .taints
            .iter()
            .map(|taint| ((taint.key.as_str(), Some(taint.effect.as_str())), taint.value.as_str()));
        let annotations =
            node.annotations.iter().map(|(key, value)| ((key.as_str(), Some(ANNOTATION)), value.as_str()));
        for (key, value) in labels.chain(taints).chain(annotations) {
            *counts.entry(key).or_default().entry(value).or_default() += 1;
        }
    }
    let by_key = counts.into_iter().filter_map(|((name, effect), values)| {
        let key = match effect {
            Some(ANNOTATION) => Key::Annotation(name.parse().ok()?),
            Some(effect) => Key::Taint(name.parse().ok()?, effect.parse().ok()?),
            None => Key::Label(name.parse().ok()?),
        };
        let (value, agreeing) = values.iter().max_by_key(|(_, count)| **count)?;
        Some((key, ValueCounts { carriers: values.values().sum(), value, agreeing: *agreeing }))
    });
    by_key.collect()
}

impl Adopted {
    /// Declares a key that all Nodes share, or notes how they differ. Returns why it can do neither.
    fn take(&mut self, key: &Key, counts: ValueCounts<'_>, nodes: &[&Node]) -> Option<String> {
        if counts.agreeing == nodes.len() {
            let is_taken = self.declare(key, counts.value);
            return (!is_taken).then(|| "more than a group can hold".into());
        }
        let is_usual = counts.agreeing * 2 > nodes.len()
            || (matches!(key, Key::Taint(..)) && counts.carriers * 2 >= nodes.len());
        if !is_usual && !matches!(key, Key::Taint(..)) {
            self.varying.push(key.clone());
            return None;
        }
        let usual = is_usual.then_some(counts.value);
        let mut others: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for node in nodes.iter().filter(|node| node.value(key) != usual) {
            others.entry(node.value(key).map(String::from)).or_default().push(node.name.clone());
        }
        self.outliers.push(Outlier { key: key.clone(), usual: usual.map(String::from), others });
        None
    }

    fn declare(&mut self, key: &Key, text: &str) -> bool {
        let spec = &mut self.spec;
        match (key, text.parse::<LabelValue>()) {
            (Key::Annotation(key), _) => {
                spec.node_annotations.len() < MAX_LABELS
                    && spec.node_annotations.insert(key.clone(), text.into()).is_none()
            }
            (_, Err(_)) => false,
            (Key::Taint(..), _) if spec.node_taints.len() >= MAX_TAINTS => false,
            (Key::Taint(key, effect), Ok(value)) => {
                spec.node_taints.push(Taint { key: key.clone(), value: Some(value), effect: *effect });
                true
            }
            (Key::Label(key), Ok(value)) => {
                let labels = if kubelet_may_set(key.as_str()) {
                    &mut spec.node_labels
                } else {
                    &mut spec.controller_labels
                };
                labels.len() < MAX_LABELS && labels.insert(key.clone(), value).is_none()
            }
        }
    }
}
