//! A change in a server's files that is not in force, as it is stored and recorded.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::name::Owner;

/// The annotation by which an object approves changes: codes that `plan` prints, joined by commas.
pub const APPROVE: &str = "nodeherd.io/approve";

/// The kinds of harm that a change can do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum HazardKind {
    /// It adds a NoExecute taint, or removes a running pod.
    Evict,
    /// It leaves a workload with no Node.
    Strand,
    /// It takes a taint off more than half of a group.
    Untaint,
    /// It replaces a different value that someone else set.
    Overwrite,
    /// It takes Nodes from a group that it does not edit.
    Move,
    /// It deletes machines.
    Delete,
    /// It replaces machines.
    Replace,
    /// It looks like the renaming of a group.
    Rename,
    /// It runs commands as root on Nodes, or stops one that is running.
    Run,
    /// What it does cannot be told.
    Unknown,
}

impl HazardKind {
    /// Whether going back to an earlier revision does not make up for it.
    pub fn cannot_be_undone(self) -> bool {
        match self {
            Self::Evict | Self::Delete | Self::Replace | Self::Run | Self::Unknown => true,
            Self::Strand | Self::Untaint | Self::Overwrite | Self::Move | Self::Rename => false,
        }
    }
}

impl fmt::Display for HazardKind {
    /// The word that starts an approval code.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Why a change is not in force.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HoldReason {
    /// It has a hazard that the files do not approve.
    Hazard {
        /// The kind of harm.
        kind: HazardKind,
        /// The code that approves it.
        approval: String,
        /// Whether the files have the object. If not, any other can carry the approval.
        is_declared: bool,
    },
    /// What it does to pods cannot be told.
    Unjudged,
    /// The object is invalid.
    Invalid,
    /// It cannot go ahead without another change, which is held.
    Waits,
    /// It is no longer declared, Nodes still carry it, and the store has lost it.
    Dropped,
    /// The files cannot be read as objects, so nothing in them counts.
    FilesRefused,
}

impl HoldReason {
    /// One word for it: the kind of hazard, `invalid`, `waits`, `dropped` or `refused`.
    pub fn word(&self) -> String {
        match self {
            Self::Hazard { kind, .. } => kind.to_string(),
            Self::Unjudged => HazardKind::Unknown.to_string(),
            Self::Invalid => "invalid".into(),
            Self::Waits => "waits".into(),
            Self::Dropped => "dropped".into(),
            Self::FilesRefused => "refused".into(),
        }
    }
}

/// One reason for which one object's change is not in force. What was stored before stays.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredHold {
    /// The group or rule. With none, it is about the cluster's own settings or the files as a whole.
    pub object: Option<Owner>,
    /// Why.
    pub reason: HoldReason,
    /// What the change would do, or what is wrong with it.
    pub message: String,
    /// When it was first held.
    pub since: Timestamp,
    /// Whether Nodes carry the object and the store lacks it, so that new Nodes must keep their gate.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keeps_gate: bool,
    /// Every code that the annotation needs, joined by commas, if it needs more than this one's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub all_approvals: Option<String>,
}

impl StoredHold {
    /// One that keeps no gate, and needs no code but its own.
    pub fn new(object: Option<Owner>, reason: HoldReason, message: String, since: Timestamp) -> Self {
        Self { object, reason, message, since, keeps_gate: false, all_approvals: None }
    }

    /// The code that approves it, if any does.
    pub fn approval(&self) -> Option<&str> {
        if let HoldReason::Hazard { approval, .. } = &self.reason { Some(approval) } else { None }
    }

    /// What ends it.
    pub fn remedy(&self) -> String {
        match &self.reason {
            HoldReason::Unjudged => {
                "it is tried again, and goes ahead once pods and workloads can be listed".into()
            }
            HoldReason::Hazard { approval, is_declared, .. } => {
                let place = if *is_declared { "it" } else { "any object" };
                let codes = self.all_approvals.as_ref().unwrap_or(approval);
                format!("to approve, annotate {place} with `{APPROVE}: {codes}`")
            }
            HoldReason::Invalid => "mend its spec".into(),
            HoldReason::Waits => "it goes ahead with that one".into(),
            HoldReason::Dropped => {
                "put it back; to be rid of it, then delete it again, from files with --prune".into()
            }
            HoldReason::FilesRefused => {
                "`nodeherd validate` on the files, or the server's log, says why".into()
            }
        }
    }

    /// Whether the two are about the same thing, however their messages differ.
    pub fn is_same(&self, other: &Self) -> bool {
        self.object == other.object && self.reason == other.reason
    }
}

/// Each object's holds that have one remedy, as one.
pub fn merged(holds: &[StoredHold]) -> Vec<StoredHold> {
    let mut all: Vec<StoredHold> = Vec::new();
    for hold in holds {
        let is_alike =
            |other: &&mut StoredHold| other.object == hold.object && other.remedy() == hold.remedy();
        match hold.approval().and_then(|_| all.iter_mut().find(is_alike)) {
            Some(other) => other.message = format!("{}. {}", other.message, hold.message),
            None => all.push(hold.clone()),
        }
    }
    all
}

impl fmt::Display for StoredHold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; {}", self.message, self.remedy())
    }
}
