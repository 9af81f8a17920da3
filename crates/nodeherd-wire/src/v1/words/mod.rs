//! The fields of replies that take one of a few fixed words.
//!
//! They are part of the API, so they are spelt out here and do not follow a rename in the core.

mod from_core;

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Declares enums whose variants are kebab-case words, both in JSON and when displayed.
macro_rules! words {
    ($($(#[$attribute:meta])* enum $name:ident $variants:tt)*) => {$(
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
        #[serde(rename_all = "kebab-case")]
        $(#[$attribute])*
        pub enum $name $variants

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(f)
            }
        }
    )*};
}

words! {
    /// What happens to a stored object.
    #[derive(Default)]
    enum ObjectAction {
        /// It is new.
        Create,
        /// It changes.
        Update,
        /// It is deleted.
        Delete,
        /// It stays as it is.
        #[default]
        None,
    }

    /// What becomes of a workload's pods. A later one is graver.
    #[derive(Default)]
    enum Outlook {
        /// It cannot be told.
        Unjudged,
        /// That depends on the scheduler's order and scores.
        MayNotFit,
        /// They fit only by preempting others.
        Preempts,
        /// Some find no place, whatever the scheduler does.
        NoRoom,
        /// No Node has the labels and taints that it needs.
        #[default]
        NoNode,
    }

    /// What Nodes are written for.
    enum SourceKind {
        /// A node group.
        Group,
        /// A node rule.
        Rule,
        /// A node operation.
        Operation,
    }

    /// What a key is.
    enum KeyKind {
        /// A label.
        Label,
        /// A taint.
        Taint,
        /// An annotation.
        Annotation,
    }

    /// What happens to a key.
    enum KeyAction {
        /// It is added.
        Add,
        /// It gets another value.
        Change,
        /// Someone else put it there, and it becomes nodeherd's.
        TakeOver,
        /// It is removed.
        Remove,
        /// It gets back the value that someone else had given it.
        Restore,
        /// It stays, and is no longer nodeherd's.
        Release,
    }

    /// How much a note matters.
    enum Severity {
        /// All is as designed.
        Info,
        /// It is probably not what was meant.
        Warning,
        /// The Nodes stay out of step.
        Failure,
        /// An apply would be refused.
        Error,
    }

    /// What happens to machines.
    enum MachineAction {
        /// They are made.
        Create,
        /// They are deleted, and others are made.
        Replace,
        /// They are deleted.
        Delete,
        /// Their metadata changes.
        Update,
        /// They are only reported.
        Keep,
    }

    /// Where a machine is in its life.
    enum MachinePhase {
        /// Its driver has been asked for it.
        Creating,
        /// Its Node is yet to be Ready.
        Booting,
        /// Its Node is Ready.
        Ready,
        /// Its Node is not Ready, and may recover.
        Unready,
        /// It is to be replaced.
        Failed,
        /// Its pods are being evicted.
        Draining,
        /// It is being deleted.
        Deleting,
    }

    /// How a Node stands.
    #[derive(Default)]
    enum NodeState {
        /// It carries what it should.
        InStep,
        /// It keeps the gate until its facts arrive.
        Gated,
        /// A write is due.
        Pending,
        /// A write is due, but it is paused.
        Paused,
        /// It cannot be brought into step.
        Failed,
        /// It is a machine that has no Node.
        #[default]
        Absent,
    }

    /// What is dangerous about a change. Its approval code starts with this word.
    enum HazardKind {
        /// It adds a NoExecute taint, or removes the pods of a DaemonSet.
        Evict,
        /// It takes a taint off most of a group.
        Untaint,
        /// It looks like the renaming of a group.
        Rename,
        /// It deletes machines.
        Delete,
        /// It replaces machines.
        Replace,
        /// It leaves a workload with no Node.
        Strand,
        /// It replaces a different value that someone else set.
        Overwrite,
        /// It takes Nodes from a group that it does not edit.
        Move,
        /// It runs commands as root on Nodes, or stops one that is running.
        Run,
        /// What it does to pods cannot be told.
        Unknown,
    }

    /// Why a Node is taken out of service.
    enum DrainReason {
        /// Someone has run `node drain`.
        Manual,
        /// Its machine is deleted.
        Removal,
        /// An operation runs on it.
        Operation,
        /// It is to get a NoExecute taint.
        Taint,
    }

    /// How far a Node is on its way out and back.
    enum DrainPhase {
        /// It is still in service.
        Waiting,
        /// It is cordoned, and its pods or volumes have yet to go.
        Evicting,
        /// They have gone.
        Drained,
        /// A step of an operation runs on it.
        Acting,
        /// It is being put back.
        Ending,
    }

    /// What the Nodes of a group wait for.
    enum WaitCause {
        /// Its next window.
        Window,
        /// Nodes that nodeherd is working on.
        Budget,
        /// Nodes that are out, and that nothing is bringing back.
        Outage,
    }

    /// How an operation stands.
    enum OperationState {
        /// Its Nodes have not been seen since it last changed.
        Unknown,
        /// A change to it waits for an approval, or is invalid.
        Held,
        /// No server allows operations.
        Off,
        /// It has yet to finish on some Nodes.
        Running,
        /// All that is left waits for a window.
        Scheduled,
        /// A step has failed.
        Failed,
        /// Someone has called it off.
        Cancelled,
        /// It has finished on every Node.
        Done,
    }

    /// Where a Node is in an operation.
    enum OperationStep {
        /// It waits for its check or its turn.
        Waiting,
        /// Its check.
        Check,
        /// Its drain.
        Drain,
        /// The command `run`.
        Run,
        /// Its reboot.
        Reboot,
        /// The command `verify`.
        Verify,
        /// Every step has passed.
        Done,
        /// Its check has said that it needs none.
        Skipped,
    }

    /// Why a change in a server's files is not in force.
    enum HeldReason {
        /// It has a hazard that the files do not approve.
        Hazard,
        /// What it does to pods cannot be told.
        Unjudged,
        /// The object is invalid.
        Invalid,
        /// It trades Nodes or keys with a change that is held.
        Waits,
        /// It is no longer declared, and Nodes still carry it.
Dropped,
/// The files cannot be read as objects.
        FilesRefused,
    }

    /// Why something needs attention.
    enum AttentionReason {
        /// A change in the server's files is not in force.
        Held,
        /// The server's files are refused, or cannot be applied.
        Files,
        /// The cluster cannot be seen or written, or a host does not answer.
        Unreachable,
        /// Nodes or machines cannot be brought into step.
        Failed,
        /// Something keeps a drain from going on, or an instance from being used.
        Blocked,
        /// A pause keeps Nodes out of step.
        Paused,
        /// A change waits for a maintenance window.
        Scheduled,
        /// A change is still on its way.
        InProgress,
        /// A group's machines are spread unevenly.
        Uneven,
        /// An autoscaler's certificate has expired, or is about to.
        Certificate,
    }

    /// How a pod goes.
    enum PodRemoval {
        /// Within its budget, before the taint lands.
        Evicted,
        /// By Kubernetes, whatever its budget.
        Deleted,
    }

    /// What a disruption budget does to evictions.
    enum BudgetPace {
        /// It allows them all.
        Free,
        /// Some have to wait.
        Slowed,
        /// It allows none.
        Exhausted,
        /// Too many pods do not come back.
        Starved,
        /// A pod has two budgets.
        Overlapped,
    }

    /// How a group or rule stands to a Node.
    enum MatchVerdict {
        /// It has the Node.
        Holds,
        /// Another group comes first.
        Outranked,
        /// It does not reach the control plane.
        Excluded,
        /// It does not match.
        NoMatch,
    }

    /// Whether a key is as it is declared.
    enum KeyState {
        /// Something keeps it from being written.
        Blocked,
        /// It is yet to be written.
        Pending,
        /// It is yet to be removed.
        Removing,
        /// It comes with the next machine.
        AwaitsReplacement,
        /// The machine cannot be seen.
        Unknown,
        /// It is as declared.
        Arrived,
        /// It is declared, and by design not written.
        NotWritten,
        /// Its owner is not declared here.
        Orphaned,
        /// It is one of nodeherd's own marks.
        Mark,
        /// It is someone else's.
        NotOurs,
    }

    /// What a revision did.
    enum RevisionAction {
        /// It made the object.
        Created,
        /// It changed the object.
        Changed,
        /// It deleted the object.
        Deleted,
        /// It let go of the object, or of some keys, which stay on the Nodes.
        Released,
        /// The revision before it is no longer kept.
        Oldest,
    }
}

impl AttentionReason {
    /// Whether it ends only if a person acts.
    pub fn needs_a_person(self) -> bool {
        !matches!(self, Self::Scheduled | Self::InProgress)
    }
}
