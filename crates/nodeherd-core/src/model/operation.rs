//! Node operations: what is declared, what people have ordered since, and what each Node records.

use std::fmt;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::json;
use smart_default::SmartDefault;

use crate::model::name::{Name, NodePattern};
use crate::model::node_labels::NodeLabels;
use crate::model::selector::Selector;
use crate::model::text::digest;
use crate::model::timeout::Timeout;

/// The most operations in one cluster. Each Node records them all in one annotation.
pub const MAX_OPERATIONS: usize = 32;

/// Commands that run as root on some Nodes, a few at a time.
#[derive(Debug, Clone, PartialEq, SmartDefault, Serialize, Deserialize)]
#[serde(default)]
pub struct OperationSpec {
    /// Matches by name.
    pub nodes: Vec<NodePattern>,
    /// Matches by label.
    pub selector: Option<Selector>,
    /// Matches the members of these groups.
    pub groups: Vec<Name>,
    /// Whether control-plane Nodes can match.
    pub include_control_plane: bool,
    /// The image that the steps run in.
    pub image: Option<String>,
    /// Says whether a Node needs it: 0 if so, and 1 if not.
    pub check: Vec<String>,
    /// What to do.
    pub run: Vec<String>,
    /// Whether the Node is rebooted then.
    pub reboot: bool,
    /// Says whether the Node is well. It is tried until it succeeds or times out.
    pub verify: Vec<String>,
    /// Whether the Node is cordoned and drained first.
    #[default(true)]
    pub drain: bool,
    /// How long each step may take.
    #[default(Timeout::minutes(30))]
    pub timeout: Timeout,
    /// How often a Node is checked again.
    pub every: Option<Timeout>,
}

impl OperationSpec {
    /// A hash of all that runs. Nodes record it, so it must not change.
    pub fn revision(&self) -> String {
        digest(&json!([self.image, self.check, self.run, self.reboot, self.verify]).to_string(), 10)
    }

    /// Whether it is for a Node of this name, with these labels, in this group.
    pub fn matches(&self, name: &str, labels: &NodeLabels, group: &Name) -> bool {
        let is_selected = self.groups.contains(group)
            || self.nodes.iter().any(|pattern| pattern.matches(name))
            || self.selector.as_ref().is_some_and(|selector| selector.matches(labels));
        is_selected && (self.include_control_plane || !labels.marks_control_plane())
    }

    /// The first step after `step` that it has.
    pub fn step_after(&self, step: Step) -> Step {
        let own = [
            (Step::Run, !self.run.is_empty()),
            (Step::Reboot, self.reboot),
            (Step::Verify, !self.verify.is_empty()),
        ];
        own.into_iter()
            .find(|(later, is_set)| *is_set && step < *later)
            .map_or(Step::Done, |(later, _)| later)
    }
}

/// Where a Node is in an operation.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Step {
    /// `check` runs.
    Check,
    /// It waits for its turn, or is being drained.
    Drain,
    /// `run` runs.
    Run,
    /// It is rebooted.
    Reboot,
    /// `verify` runs.
    Verify,
    /// All steps have passed.
    Done,
    /// `check` has said that it needs none.
    Skipped,
}

impl Step {
    /// Whether nothing follows it.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Done | Self::Skipped)
    }

    /// Whether it changes the Node, or follows a step that may have.
    pub fn is_past_drain(self) -> bool {
        matches!(self, Self::Run | Self::Reboot | Self::Verify)
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One entry of a Node's annotation `nodeherd.io/operations`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    /// The [`OperationSpec::revision`] that it is of.
    pub revision: String,
    /// The last retry that had been ordered by then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attempt: Option<Timestamp>,
    /// Its step.
    pub step: Step,
    /// When that began.
    pub since: Timestamp,
    /// The Node's boot ID when it was checked, or just before its reboot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub boot_id: Option<String>,
    /// Set while it may have pods: their namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Why its step has failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
    /// Whether this check comes only by `every`, so that the Node counts as done meanwhile.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_repeat: bool,
}

/// The step that has stopped an operation.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    /// Where.
    pub node: String,
    /// Which.
    pub step: Step,
    /// What happened.
    pub message: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} failed on {}: {}", self.step, self.node, self.message)
    }
}

/// Why an operation starts on no further Node.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stop {
    /// The revision that is stopped. A spec that runs something else starts afresh.
    pub revision: String,
    /// What has failed. With none, it was cancelled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
}

/// What has been ordered for an operation. It is no part of the spec, so files leave it as it is.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Orders {
    /// When they last changed. Of a store's and the cluster's, the later ones count.
    pub at: Timestamp,
    /// Failures from before this time are tried again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retried_at: Option<Timestamp>,
    /// Nodes that were done before this time are done again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rerun_at: Option<Timestamp>,
    /// Set once it has failed or been cancelled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stop: Option<Stop>,
}

impl Orders {
    /// Dates a change. It is later than the last, whatever the clocks of two replicas say.
    pub fn touch(&mut self, now: Timestamp) -> Timestamp {
        self.at = now.max(self.at.saturating_add(SignedDuration::from_millis(1)).unwrap_or(self.at));
        self.at
    }
}

/// How an operation stands.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct OperationStatus {
    /// How many Nodes it is for.
    pub nodes: usize,
    /// How many of those have passed every step.
    pub done: usize,
    /// How many did not need it.
    pub skipped: usize,
    /// How many are out for it, or have its pods.
    pub running: usize,
    /// The step that has stopped it.
    pub failure: Option<Failure>,
    /// The end of what that step printed. Only an admin sees it.
    pub output: Option<String>,
    /// Whether nothing runs it, since no server allows operations.
    pub is_off: bool,
    /// What its Nodes are doing, or wait for.
    pub activity: Option<String>,
    /// What keeps it from going on, if that does not pass by itself.
    pub obstacle: Option<String>,
    /// Set while all that is left waits for a window: when the first opens.
    pub next_window: Option<Timestamp>,
}

impl OperationStatus {
    /// How many Nodes have yet to finish.
    pub fn pending(&self) -> usize {
        self.nodes.saturating_sub(self.done + self.skipped)
    }
}
