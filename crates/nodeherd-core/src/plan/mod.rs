//! The planner: what one Node should carry, given what is declared, what it has, and the time.
//!
//! ```text
//! claim (who holds the Node) -> diff (key by key) -> gate -> one Patch, or none
//! ```
//!
//! `plan`, the control loop and the webhook all call [`Desired::plan`].

mod admit;
mod affected;
mod claim;
mod contention;
mod desired;
mod diff;
pub mod explain;
mod globs;
mod index;
mod new_node;
mod newcomer;
mod note;
mod operation;
mod pace;
mod release;
mod rules;
mod scope;
mod source;
mod summary;

use jiff::Timestamp;

use crate::model::keys::Key;
use crate::model::name::{Name, Owner};
use crate::model::node::Patch;
use crate::model::taint::Effect;

pub(crate) use self::affected::Affected;
pub use self::claim::Membership;
pub use self::contention::{Contention, Dispute};
pub use self::desired::Desired;
pub(crate) use self::new_node::UNBORN;
pub use self::new_node::{NewNode, autoscaler_settings, keys_for_autoscaler};
pub use self::note::{Note, Severity};
pub use self::operation::{ActiveOperation, Need};
pub use self::pace::Pace;
pub use self::summary::{SourceSummary, Summary};

/// What happens to one key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum KeyAction {
    /// It is not on the Node, and is added.
    Add,
    /// It is ours, and gets another value.
    Change,
    /// Someone else put it there, and it becomes ours.
    TakeOver,
    /// It is ours and no longer declared, so it goes.
    Remove,
    /// It is no longer declared, and gets back the value that someone else had given it.
    Restore,
    /// It is no longer declared but stays, as someone else's.
    Release,
}

/// One step of a plan, with the group or rule that is its reason.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Change {
    /// The label, taint or annotation.
    pub key: Key,
    /// What happens to it.
    pub action: KeyAction,
    /// Its value now.
    pub from: Option<String>,
    /// Its value afterwards.
    pub to: Option<String>,
    /// Who declares it, or no longer does.
    pub owner: Owner,
}

impl Change {
    /// Whether running pods can be evicted by it. A new value can outrun a toleration, too.
    pub fn evicts(&self) -> bool {
        matches!(self.key, Key::Taint(_, Effect::NoExecute)) && self.to.is_some() && self.to != self.from
    }

    /// Whether it changes or removes a value that the Node has.
    pub fn undoes(&self) -> bool {
        self.from.is_some() && self.to != self.from && self.key != Key::gate()
    }

    /// Whether a pod that a selector or a toleration lets onto the Node can be barred by it.
    pub fn can_bar_pods(&self) -> bool {
        match self.key {
            Key::Label(_) => self.undoes(),
            Key::Annotation(_) => false,
            Key::Taint(_, effect) => {
                effect != Effect::PreferNoSchedule && self.to.is_some() && self.to != self.from
            }
        }
    }

    /// Whether it replaces a different value that someone else set.
    pub fn overwrites(&self) -> bool {
        self.action == KeyAction::TakeOver && self.to != self.from
    }
}

/// The plan for one Node.
#[derive(Debug, Clone, PartialEq)]
pub struct NodePlan {
    /// Its group.
    pub group: Name,
    /// Why that one.
    pub membership: Membership,
    /// The rules that it matches.
    pub rules: Vec<Name>,
    /// The owners that its annotations list now.
    pub recorded: Vec<Owner>,
    /// What happens to its keys.
    pub changes: Vec<Change>,
    /// What the user should know.
    pub notes: Vec<Note>,
    /// The write that does all of it. None if nothing differs, or the Node is not to be touched.
    pub patch: Option<Patch>,

    /// When the plan changes by the mere passing of time.
    pub recheck_at: Option<Timestamp>,
}

impl NodePlan {
    /// Its group and rules.
    pub fn owners(&self) -> impl Iterator<Item = Owner> {
        std::iter::once(Owner::Group(self.group.clone())).chain(self.rules.iter().cloned().map(Owner::Rule))
    }
}
