//! What users declare. These types are also the stored form: a new field needs a default.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::keys::{Annotations, Key, KeySet, key_set};
use super::label::{LabelKey, Labels, parse_label};
use super::machine_spec::{Bootstrap, Driver, Healing, MachineLabel, Rollout};
use super::name::{DEFAULT_MASTER, Name, NodePattern, Owner};
use super::operation::OperationSpec;
use super::selector::Selector;
use super::taint::Taint;
use super::text::Invalid;
use super::timeout::Timeout;
use crate::model::spread::Spread;

/// Magnum's `labels`: settings for a driver. They reach no Node.
pub type Settings = BTreeMap<String, String>;

/// The role of `default-master`. Any other role is a worker.
pub const MASTER_ROLE: &str = "master";
const LEAVE_AFTER: Timeout = Timeout::minutes(10);

/// A cluster's settings.
#[derive(Debug, Clone, PartialEq, SmartDefault, Serialize, Deserialize)]
#[serde(default)]
pub struct ClusterSpec {
    /// The settings that its groups inherit.
    pub labels: Settings,
    /// A new Node keeps the gate until it matches this.
    pub gate_until: Option<Selector>,
    /// How long after its creation a Node is let through without matching.
    #[default(Timeout::minutes(2))]
    pub gate_timeout: Timeout,
    /// The driver of the groups that name none.
    pub driver: Driver,
    /// Its name in the metadata of its machines.
    pub technical_id: Option<String>,
    /// The flavor of the groups that name none.
    pub flavor_id: Option<String>,
    /// The image of the groups that name none.
    pub image_id: Option<String>,
    /// How the machines of groups that say nothing of it join.
    pub bootstrap: Bootstrap,
}

/// A set of worker nodes with one definition.
#[derive(Debug, Clone, PartialEq, SmartDefault, Serialize, Deserialize)]
#[serde(default)]
pub struct GroupSpec {
    /// Free text.
    #[default("worker".into())]
    pub role: String,
    /// Members by name.
    pub nodes: Vec<NodePattern>,
    /// Members by label.
    pub selector: Option<Selector>,
    /// Among groups that claim one Node, the highest wins.
    pub priority: i32,
    /// How long a Node whose own labels stopped matching stays.
    #[default(LEAVE_AFTER)]
    pub leave_after: Timeout,
    /// Labels that a kubelet may register with.
    pub node_labels: Labels,
    /// Entries sent as `node_labels` that are no labels. While there are any, the spec is not in force.
    pub malformed_labels: BTreeMap<String, String>,
    /// Labels written after registration.
    pub controller_labels: Labels,
    /// Taints.
    pub node_taints: Vec<Taint>,
    /// Annotations. They are always changed in place.
    pub node_annotations: Annotations,
    /// The group's own settings. With none it has the cluster's.
    pub labels: Option<Settings>,
    /// Whether `labels` add to the cluster's rather than replace them.
    pub merge_labels: bool,
    /// The lower bound of a resize.
    pub min_node_count: u32,
    /// The upper bound of a resize. As in Magnum, 0 means none.
    pub max_node_count: Option<u32>,
    /// The size of its machines.
    pub flavor_id: Option<String>,
    /// The image of its machines.
    pub image_id: Option<String>,
    /// Magnum's field, in GB. It is stored and returned, and sizes nothing.
    pub docker_volume_size: Option<u32>,
    /// Where its machines run: a host or `@GROUP`.
    pub target: Option<String>,
    /// The failure domains over which its machines are kept even.
    // Approvals and batches hash the stored form, so the default must not appear in it.
    #[serde(skip_serializing_if = "Spread::is_default")]
    pub spread: Spread,
    /// Its own driver. With none it has the cluster's.
    pub driver: Option<Driver>,
    /// How many machines it keeps. With none it keeps as many as it is found with.
    pub node_count: Option<u32>,
    /// Whether the cluster autoscaler sets its size. `node_count` is then only the first.
    pub autoscale: bool,
    /// What each of its Nodes has for pods, where that is not to be learnt from a Node or the flavor.
    pub capacity: crate::model::machine::Quantities,
    /// How its machines join. With none, as the cluster says.
    pub bootstrap: Option<Bootstrap>,
    /// Metadata for its machines, besides its labels.
    pub machine_labels: Vec<MachineLabel>,
    /// How its machines are replaced.
    pub rollout: Rollout,
    /// When its machines count as failed.
    pub healing: Healing,
}

impl GroupSpec {
    /// The labels and taints that the group's Nodes carry.
    pub fn keys(&self) -> KeySet {
        key_set([&self.node_labels, &self.controller_labels], &self.node_taints)
    }

    /// The nearest size within its bounds.
    pub fn bounded(&self, size: u32) -> u32 {
        size.min(self.max_node_count.filter(|max| *max != 0).unwrap_or(u32::MAX)).max(self.min_node_count)
    }

    /// Why each of the malformed labels is no label.
    pub fn label_faults(&self) -> impl Iterator<Item = Invalid> {
        self.malformed_labels.iter().filter_map(|(key, value)| parse_label(key, value).err())
    }

    /// The settings that hold for the group, given its cluster's.
    pub fn settings(&self, inherited: &Settings) -> Settings {
        match &self.labels {
            None => inherited.clone(),
            Some(own) if self.merge_labels => inherited.clone().into_iter().chain(own.clone()).collect(),
            Some(own) => own.clone(),
        }
    }
}

/// Labels and taints that cut across groups. A Node matches by any of `nodes`, `selector`, `groups`.
#[derive(Debug, Clone, PartialEq, SmartDefault, Serialize, Deserialize)]
#[serde(default)]
pub struct RuleSpec {
    /// Matches by name.
    pub nodes: Vec<NodePattern>,
    /// Matches by label.
    pub selector: Option<Selector>,
    /// Matches the members of these groups.
    pub groups: Vec<Name>,
    /// Whether control-plane Nodes can match.
    pub include_control_plane: bool,
    /// How long a Node whose own labels stopped matching keeps the keys.
    #[default(LEAVE_AFTER)]
    pub leave_after: Timeout,
    /// Labels, with any valid key.
    pub node_labels: Labels,
    /// Taints.
    pub node_taints: Vec<Taint>,
    /// Annotations.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub node_annotations: Annotations,
    /// More Nodes that match, by name, each with keys of its own. Those go before the rule's.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub per_node: BTreeMap<String, NodeKeys>,
}

/// What a rule gives to one Node alone.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeKeys {
    /// Labels.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub node_labels: Labels,
    /// Taints.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub node_taints: Vec<Taint>,
    /// Annotations.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub node_annotations: Annotations,
}

impl NodeKeys {
    /// All of them, with their values.
    pub fn values(&self) -> BTreeMap<Key, String> {
        let keys = key_set([&self.node_labels], &self.node_taints)
            .into_iter()
            .map(|(key, value)| (key, value.to_string()));
        keys.chain(annotation_values(&self.node_annotations)).collect()
    }
}

/// Annotations as keys with their values.
pub fn annotation_values(annotations: &Annotations) -> impl Iterator<Item = (Key, String)> {
    annotations.iter().map(|(key, value)| (Key::Annotation(key.clone()), value.clone()))
}

impl RuleSpec {
    /// The labels and taints that all matching Nodes carry.
    pub fn keys(&self) -> KeySet {
        key_set([&self.node_labels], &self.node_taints)
    }

    /// The annotations that it gives to any Node. A key comes once for each time that it is given.
    pub fn annotation_keys(&self) -> impl Iterator<Item = &LabelKey> {
        self.node_annotations
            .keys()
            .chain(self.per_node.values().flat_map(|entry| entry.node_annotations.keys()))
    }
}

/// A named group, rule or operation, as a file declares it.
#[derive(Debug, Clone, PartialEq)]
pub enum Declared {
    /// A node group.
    Group(Name, Box<GroupSpec>),
    /// A node rule.
    Rule(Name, RuleSpec),
    /// A node operation.
    Operation(Name, Box<OperationSpec>),
}

impl Declared {
    /// Its kind and name.
    pub fn owner(&self) -> Owner {
        match self {
            Self::Group(name, _) => Owner::Group(name.clone()),
            Self::Rule(name, _) => Owner::Rule(name.clone()),
            Self::Operation(name, _) => Owner::Operation(name.clone()),
        }
    }
}

/// The spec of a group for which nothing is declared.
pub fn blank_spec(name: &Name) -> GroupSpec {
    let spec = GroupSpec::default();
    if name.as_str() == DEFAULT_MASTER { GroupSpec { role: MASTER_ROLE.into(), ..spec } } else { spec }
}
