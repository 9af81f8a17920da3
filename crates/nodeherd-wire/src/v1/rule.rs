//! Node rules.

use nodeherd_core::model::cluster::{ClusterState, Rule};
use nodeherd_core::model::spec::NodeKeys;
use nodeherd_core::status::rule_condition;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::common::{strings, texts, time};
use super::status::magnum_status;
use super::{Strings, TaintBody};

/// Labels and taints that cut across groups.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct RuleBody {
    /// Its name.
    pub name: String,
    /// How many Nodes match.
    pub node_count: usize,
    /// Such as `UPDATE_COMPLETE`.
    pub status: String,
    /// What is missing or wrong.
    pub status_reason: Option<String>,
    /// The labels that it gives.
    pub node_labels: Strings,
    /// The taints that it gives.
    pub node_taints: Vec<TaintBody>,
    /// The annotations that it gives.
    #[serde(default)]
    pub node_annotations: Strings,
    /// More Nodes that match, by name, each with keys of its own.
    #[serde(default)]
    pub per_node: std::collections::BTreeMap<String, NodeKeysBody>,
    /// Matches by label.
    pub selector: Option<String>,
    /// Matches by name or glob.
    pub nodes: Vec<String>,
    /// Matches the members of these groups.
    pub groups: Vec<String>,
    /// Whether control-plane Nodes can match.
    pub include_control_plane: bool,
    /// How long a Node whose own labels stopped matching keeps the keys.
    pub leave_after: String,
    /// When it was made.
    pub created_at: String,
    /// When it last changed.
    pub updated_at: Option<String>,
}

/// What a rule gives to one Node alone.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct NodeKeysBody {
    /// Its labels.
    pub node_labels: Strings,
    /// Its annotations.
    pub node_annotations: Strings,
    /// Its taints.
    pub node_taints: Vec<TaintBody>,
}

fn annotations(annotations: &nodeherd_core::model::keys::Annotations) -> Strings {
    annotations.iter().map(|(key, value)| (key.to_string(), value.clone())).collect()
}

impl From<&NodeKeys> for NodeKeysBody {
    fn from(entry: &NodeKeys) -> Self {
        Self {
            node_labels: strings(&entry.node_labels),
            node_annotations: annotations(&entry.node_annotations),
            node_taints: entry.node_taints.iter().map(Into::into).collect(),
        }
    }
}

impl RuleBody {
    /// Shows a rule.
    pub fn new(state: &ClusterState, rule: &Rule) -> Self {
        let spec = &rule.spec;
        let condition = rule_condition(state, rule);
        Self {
            name: rule.name.to_string(),
            node_count: state.status.members(&rule.owner()),
            status: magnum_status(condition.operation, condition.phase()),
            status_reason: condition.message,
            node_labels: strings(&spec.node_labels),
            node_taints: spec.node_taints.iter().map(Into::into).collect(),
            node_annotations: annotations(&spec.node_annotations),
            per_node: spec.per_node.iter().map(|(node, entry)| (node.clone(), entry.into())).collect(),
            selector: spec.selector.as_ref().map(ToString::to_string),
            nodes: texts(&spec.nodes),
            groups: texts(&spec.groups),
            include_control_plane: spec.include_control_plane,
            leave_after: spec.leave_after.to_string(),
            created_at: time(rule.history.created_at),
            updated_at: rule.history.updated_at.map(time),
        }
    }
}

/// The rules of a cluster.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct RuleList {
    /// The rules, by name.
    pub rules: Vec<RuleBody>,
}
