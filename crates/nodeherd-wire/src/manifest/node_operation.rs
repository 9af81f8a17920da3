//! The `spec` of a `NodeOperation`.

use nodeherd_core::model::operation::OperationSpec;
use nodeherd_core::validate::MAX_NAMES;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::collections::List;
use super::mirror::mirror;
use super::selector::Selector;
use super::text::{Argument, Image, NodeName, ObjectName, PositiveDuration};

/// The most words in one command.
const MAX_WORDS: usize = 128;

/// Commands that run as root on Nodes, within each group's budget and windows. A Node matches by any of nodes,
/// selector and groups.
#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename = "NodeOperation", rename_all = "camelCase", default, deny_unknown_fields)]
pub(crate) struct NodeOperationSpec {
    /// A registered or declared cluster. By default it is that of the command.
    pub cluster: Option<ObjectName>,
    /// Matches by name. * and ? are wildcards.
    nodes: List<NodeName, MAX_NAMES>,
    /// Matches by label.
    selector: Option<Selector>,
    /// Matches the members of these groups.
    groups: List<ObjectName, MAX_NAMES>,
    /// Whether control-plane Nodes can match. They go first.
    include_control_plane: bool,
    /// The image that the steps run in. It is required. The Node's own files are under /host.
    image: Option<Image>,
    /// A command that exits with 0 if the Node needs the operation, and with 1 if not. It runs before any cordon.
    check: List<Argument, MAX_WORDS>,
    /// The command that does the work.
    run: List<Argument, MAX_WORDS>,
    /// Whether the Node is then rebooted. That is done once its boot ID has changed and it is Ready.
    reboot: bool,
    /// A command that exits with 0 once the Node is well. It is tried until the timeout.
    verify: List<Argument, MAX_WORDS>,
    /// Whether the Node is cordoned and drained first. It counts against the budget in either case.
    drain: bool,
    /// How long each step may take.
    timeout: PositiveDuration,
    /// How often a Node is checked again. With none, it runs once for each Node and spec.
    every: Option<PositiveDuration>,
}

mirror!(
    default NodeOperationSpec => OperationSpec,
    both: [nodes, selector, groups, include_control_plane, image, check, run, reboot, verify, drain, timeout, every],
    only_written: [cluster],
);
