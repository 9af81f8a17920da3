//! The `spec` of a `NodeRule`.

use nodeherd_core::model::spec::RuleSpec;
use nodeherd_core::validate::MAX_NAMES;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::collections::List;
use super::labels::{Labels, Taints};
use super::mirror::mirror;
use super::selector::Selector;
use super::text::{Duration, NodeName, ObjectName};

/// Keys that cut across groups. A Node matches by any of nodes, selector, groups and perNode.
#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename = "NodeRule", rename_all = "camelCase", default, deny_unknown_fields)]
pub(crate) struct NodeRuleSpec {
    /// A registered or declared cluster. By default it is that of the command.
    pub cluster: Option<ObjectName>,
    /// Matches by name. * and ? are wildcards.
    nodes: List<NodeName, MAX_NAMES>,
    /// Matches by label.
    selector: Option<Selector>,
    /// Matches the members of these groups.
    groups: List<ObjectName, MAX_NAMES>,
    /// Whether control-plane Nodes can match.
    include_control_plane: bool,
    /// How long a Node keeps the keys once its own labels stop matching.
    leave_after: Duration,
    /// Labels, with any valid key.
    node_labels: Labels,
    /// Taints for the Nodes that match.
    node_taints: Taints,
    /// Annotations for the Nodes that match.
    node_annotations: super::labels::Annotations,
    /// More Nodes that match, by name, each with nodeLabels, nodeAnnotations and nodeTaints of its own. Those go before the rule's.
    per_node: super::per_node::PerNode,
}

mirror!(
    default NodeRuleSpec => RuleSpec,
    both: [nodes, selector, groups, include_control_plane, leave_after, node_labels, node_taints, node_annotations, per_node],
    only_written: [cluster],
);
