//! Noticing a fight with another writer, so as to stop it.

use std::fmt;

use jiff::{SignedDuration, Timestamp};

use super::Change;
use crate::model::keys::{Key, OWNED};
use crate::model::node::Patch;
use crate::model::text::quoted;

const REWRITES: usize = 5;
const WINDOW: SignedDuration = SignedDuration::from_mins(1);
const BACK_OFF: SignedDuration = SignedDuration::from_mins(5);

/// A value that nodeherd has stopped writing for a while.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Dispute {
    /// The key. None stands for nodeherd's own annotation and group label.
    pub key: Option<Key>,
    /// The value that would not stay. Declaring another one ends the dispute.
    pub value: Option<String>,
    /// The other writer's field manager, if the Node tells.
    pub manager: Option<String>,
    /// When to try again.
    pub until: Timestamp,
}

impl Dispute {
    pub(super) fn covers(&self, key: &Key, value: Option<&str>) -> bool {
        self.key.as_ref() == Some(key) && self.value.as_deref() == value
    }
}

impl fmt::Display for Dispute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what =
            self.key.as_ref().map_or(format!("annotation {OWNED}"), |key| format!("{} {key}", key.kind()));
        let who = self.manager.as_ref().map_or("another writer or an admission webhook".into(), |name| {
            format!("field manager {}", quoted(name))
        });
        write!(
            f,
            "{who} keeps undoing {what}, so it is left alone until {:.0}; let only one of you set it",
            self.until
        )
    }
}

#[derive(Debug, Clone)]
struct Write {
    key: Option<Key>,
    value: Option<String>,
    at: Timestamp,
    is_rewrite: bool,
}

/// The recent writes to one Node, and the disputes that they led to.
#[derive(Debug, Clone, Default)]
pub struct Contention {
    writes: Vec<Write>,
    disputes: Vec<Dispute>,
}

impl Contention {
    /// Notes a patch that was written.
    ///
    /// `is_repair` says that the Node had been in step with the same
    /// declarations before, so that someone else must have changed it.
    pub fn wrote(&mut self, changes: &[Change], patch: &Patch, is_repair: bool, now: Timestamp) {
        let mut written: Vec<_> = changes
            .iter()
            .filter(|change| change.is_felt())
            .map(|change| (Some(change.key.clone()), change.to.clone()))
            .collect();
        if written.is_empty() {
            written.push((None, patch.owned.clone()));
        }
        for (key, value) in written {
            // Writing another value is a change of mind or of facts, and starts the count again.
            self.writes.retain(|write| write.key != key || write.value == value);
            let is_rewrite = is_repair || self.writes.iter().any(|write| write.key == key);
            self.writes.push(Write { key: key.clone(), value: value.clone(), at: now, is_rewrite });
            let recent = |write: &&Write| {
                write.key == key && write.is_rewrite && now.duration_since(write.at) < WINDOW
            };
            if self.writes.iter().filter(recent).count() >= REWRITES {
                self.writes.retain(|write| write.key != key);
                let until = now.checked_add(BACK_OFF).unwrap_or(Timestamp::MAX);
                self.disputes.push(Dispute { key, value, manager: None, until });
            }
        }
    }

    /// Forgets what no longer counts.
    pub fn expire(&mut self, now: Timestamp) {
        self.writes.retain(|write| now.duration_since(write.at) < WINDOW);
        self.writes.shrink_to_fit();
        self.disputes.retain(|dispute| now < dispute.until);
    }

    /// Forgets first writes, once the Node is seen to carry them. Whatever follows is then a repair.
    pub fn settle(&mut self) {
        self.writes.retain(|write| write.is_rewrite);
        self.writes.shrink_to_fit();
    }

    /// Ends the disputes that a plan no longer runs into, as when their key is not declared any more.
    pub fn keep_only(&mut self, is_noted: impl Fn(&Dispute) -> bool) {
        self.disputes.retain(is_noted);
    }

    /// The disputes in force.
    pub fn disputes(&self) -> &[Dispute] {
        &self.disputes
    }

    /// Names the other writer of a disputed key.
    pub fn blame(&mut self, key: Option<&Key>, manager: &str) {
        for dispute in self.disputes.iter_mut().filter(|dispute| dispute.key.as_ref() == key) {
            dispute.manager = Some(manager.into());
        }
    }
}
