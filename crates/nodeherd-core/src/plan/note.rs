//! What a plan has to say about a Node, besides its changes.

use std::fmt;

use jiff::Timestamp;

use super::Dispute;
use crate::model::keys::{JOIN, Key, OWNED, PAUSED};
use crate::model::name::{Name, Owner};
use crate::model::owned::ANNOTATIONS_LIMIT;
use crate::model::text::quoted;

/// How much a note matters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// All is as designed.
    Info,
    /// Probably not what was meant.
    Warning,
    /// The Node cannot be brought into step.
    Failure,
    /// The declarations contradict each other on this Node, so `apply` refuses them.
    Error,
}

/// A remark about a Node. It does not name the Node, so that like notes can be shown once.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Note {
    /// Two sources give a key different values, so the Node keeps what it has.
    Conflict {
        /// The key.
        key: Key,
        /// The sources and their values.
        sides: [(Owner, String); 2],
        /// Whether the second source is known only from the Node's annotation.
        undeclared: bool,
    },
    /// Another writer keeps undoing a change.
    Disputed(Dispute),
    /// A later release wrote the annotation, in this version of the format.
    NewerRecord(u64),
    /// With our record, the Node's annotations would be past the API server's limit.
    RecordTooLarge,
    /// Only our own annotation or group label changes. The Node is then in this group.
    OnlyRecord(Name),
    /// The gate stays, since this group or rule is held and may have keys for the Node.
    GatedByHold(Owner),
    /// It is not put in the default group, since this group is held and may be for it.
    LeftForHold(Owner),
    /// The annotation is unreadable, and is written anew.
    DamagedRecord,
    /// The annotation lists an owner that is not declared here.
    Orphan(Owner),
    /// Two groups claim the Node in the same way.
    Overlap {
        /// The one that has it.
        winner: Owner,
        /// The one that does not.
        loser: Owner,
        /// Whether their priorities differ, so that someone has chosen.
        is_by_priority: bool,
    },
    /// A group that the files declare gets no Node, since a group that they lack outranks it wherever it matches.
    Outranked {
        /// The one that the files lack.
        winner: Owner,
        /// The one that they declare.
        loser: Owner,
    },
    /// This source matches, but does not reach the control plane.
    ControlPlane(Owner),
    /// A restricted label is not given, since the Node could have made itself match.
    Withheld(Owner, Key),
    /// The join label names no group.
    UnknownJoin(String),
    /// The revision label names no revision that this store has seen.
    UnknownRevision(String),
    /// This taint is added to a Node of Karpenter's, which plans with its NodePool's taints alone.
    UnknownToKarpenter(Key),
    /// The Node is out of step, and paused.
    Paused,
    /// The Node no longer matches this source, and keeps its keys until then.
    Leaving(Owner, Timestamp),
    /// The gate stays until the cluster's `gate_until` matches.
    Gated,
    /// The change waits, since this group is paused.
    GroupPaused(Name),
    /// The change comes in this group's batches, of the size and spacing given.
    Paced(Name, String),
    /// The Node is not taken out before this group's next window, which opens then.
    Window(Name, Timestamp),
}

impl Note {
    /// How much it matters.
    pub fn severity(&self) -> Severity {
        match self {
            Self::Conflict { .. } | Self::Outranked { .. } | Self::RecordTooLarge => Severity::Error,
            Self::Disputed(_) | Self::NewerRecord(_) | Self::GatedByHold(_) | Self::LeftForHold(_) => {
                Severity::Failure
            }
            Self::Overlap { is_by_priority: true, .. }
            | Self::OnlyRecord(_)
            | Self::Leaving(..)
            | Self::Gated
            | Self::Paced(..)
            | Self::Window(..)
            | Self::ControlPlane(Owner::Rule(_)) => Severity::Info,
            _ => Severity::Warning,
        }
    }
}

impl fmt::Display for Note {
    #[expect(clippy::too_many_lines, reason = "it is one sentence for each note")]
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Conflict { key, sides: [(one, value), (other, other_value)], undeclared } => {
                let remedy = if *undeclared {
                    format!("{other} is not declared here: declare it too, or drop it with --prune")
                } else {
                    "make them agree, or keep their nodes apart".into()
                };
                let kind = key.kind();
                let value = quoted(value);
                let other_value = quoted(other_value);
                write!(f, "{kind} {key} is {value} for {one} but {other_value} for {other}; {remedy}")
            }
            Self::Disputed(dispute) => dispute.fmt(f),
            Self::NewerRecord(version) => {
                write!(
                    f,
                    "left alone: a later nodeherd wrote its {OWNED} annotation (version {version}); upgrade"
                )
            }
            Self::DamagedRecord => {
                write!(
                    f,
                    "its {OWNED} annotation is unreadable and is written anew; keys it listed may stay behind"
                )
            }
            Self::Window(group, opening) => {
                write!(f, "waits for the next window of group {group}, which opens at {opening:.0}")
            }
            Self::Orphan(owner @ Owner::Operation(_)) => write!(
                f,
                "{owner} is not declared here, so its record and any cordon are left alone; --prune removes them"
            ),
            Self::Orphan(owner) => {
                write!(f, "{owner} is not declared here, so its keys are left alone; --prune removes them")
            }
            Self::RecordTooLarge => write!(
                f,
                "with those declared and {OWNED}, its annotations would be past the API server's limit of {} KiB; \
                 give it fewer keys, or shorten some annotations",
                ANNOTATIONS_LIMIT >> 10
            ),
            Self::Outranked { winner, loser } => write!(
                f,
                "{winner}, which is not in the files, outranks {loser} for all its nodes; if that is a rename, \
                 pass --prune or delete {winner}, and if not, set their priority"
            ),
            Self::OnlyRecord(group) => write!(
                f,
                "no key changes; nodeherd only updates its own record of the node, which is in group {group}"
            ),
            Self::LeftForHold(owner) => {
                write!(f, "left alone while {owner} is held, since this server has no earlier version of it")
            }
            Self::GatedByHold(owner) => {
                write!(
                    f,
                    "keeps the gate taint while {owner} is held, since this server has no earlier version of it"
                )
            }
            Self::Overlap { winner, loser, is_by_priority: true } => {
                write!(f, "{winner} and {loser} both match, and {winner} has the higher priority")
            }
            Self::Overlap { winner, loser, is_by_priority: false } => {
                write!(
                    f,
                    "{winner} and {loser} both match, and {winner} wins; narrow one, or set their priority"
                )
            }
            Self::ControlPlane(owner @ Owner::Group(_)) => write!(
                f,
                "{owner} matches, but control-plane nodes stay in default-master; \
                 label them by a NodeRule with includeControlPlane: true"
            ),
            Self::ControlPlane(owner) => {
                write!(
                    f,
                    "{owner} matches, but reaches the control plane only with includeControlPlane: true"
                )
            }
            Self::Withheld(owner, key) => {
                write!(
                    f,
                    "{key} of {owner} is withheld, since a kubelet could claim this membership; list the node by name"
                )
            }
            Self::UnknownJoin(name) => {
                write!(f, "its {JOIN} label names {}, which is no group here", quoted(name))
            }
            Self::UnknownRevision(revision) => {
                write!(
                    f,
                    "it registered with revision {}, unknown here, so keys dropped since then stay",
                    quoted(revision)
                )
            }
            Self::UnknownToKarpenter(key) => write!(
                f,
                "Karpenter made this node and knows only its NodePool's taints; add {key} there too, \
                 or Karpenter goes on making nodes for pods that the taint keeps off"
            ),
            Self::Paused => write!(f, "out of step, but left alone until its {PAUSED} annotation is removed"),
            Self::Leaving(owner, until) if *until == Timestamp::MAX => {
                write!(f, "no longer matches {owner}, and keeps its keys (leaveAfter: never)")
            }
            Self::Leaving(owner, until) => {
                write!(f, "no longer matches {owner}, and keeps its keys until {until:.0}")
            }
            Self::GroupPaused(group) => {
                write!(f, "waits, since group {group} is paused; `nodeherd nodegroup resume` goes on")
            }
            Self::Paced(group, batches) => {
                write!(f, "group {group} changes its nodes in batches of {batches}")
            }
            Self::Gated => f.write_str("keeps the gate taint until it matches the cluster's gateUntil"),
        }
    }
}
