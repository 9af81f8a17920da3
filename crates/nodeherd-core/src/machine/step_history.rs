//! The memory of the loop that carries steps out. Losing it costs only repeated, harmless steps.

use std::collections::{HashMap, HashSet};
use std::mem::{Discriminant, discriminant};

use jiff::{SignedDuration, Timestamp};

use super::{Step, StepAction, StepOutcome};
use crate::model::machine::Ledger;
use crate::model::name::Name;
use crate::retry::Backoff;

/// How long after a create call with no answer its machine may still appear.
pub(super) const SETTLE: SignedDuration = SignedDuration::from_secs(45);
const RETRY: Backoff = Backoff::millis(1000, 30_000);
const POLL: Backoff = Backoff::millis(1000, 5000);

/// How a machine's last step ended.
#[derive(Debug, Clone)]
pub(super) struct LastStep {
    action: Discriminant<StepAction>,
    pub outcome: StepOutcome,
    pub at: Timestamp,
    repeats: u32,
    again_at: Timestamp,
}

/// Which machines have a step under way, and how the last step of each ended.
#[derive(Debug, Clone, Default)]
pub struct StepHistory {
    busy: HashSet<Name>,
    last: HashMap<Name, LastStep>,
}

impl StepHistory {
    /// Notes that a step has begun. Its machine gets no other until it ends. Returns whether it is
    /// news, rather than another try.
    pub fn begin(&mut self, step: &Step) -> bool {
        self.busy.insert(step.machine.name.clone());

        self.last_try(&step.machine.name, &step.action).is_none_or(|last| last.outcome == StepOutcome::Done)
    }

    /// Notes the end of a step, which decides how soon it may be repeated.
    pub fn end(&mut self, step: &Step, outcome: StepOutcome, now: Timestamp) {
        let name = &step.machine.name;
        let action = discriminant(&step.action);
        self.busy.remove(name);

        let is_repeat = |last: &&LastStep| last.action == action && last.outcome != StepOutcome::Done;
        let repeats = self.last.get(name).filter(is_repeat).map_or(0, |last| last.repeats.saturating_add(1));
        let (action, pause) = match (&step.action, &outcome) {
            (StepAction::Create(_), StepOutcome::Failed(_)) => {
                (discriminant(&StepAction::Probe), SETTLE.unsigned_abs())
            }
            (_, StepOutcome::Failed(_)) => (action, RETRY.pause(repeats)),
            (_, StepOutcome::Waiting(_)) => (action, POLL.pause(repeats / 4)),
            _ => (action, RETRY.first),
        };
        let again_at = now.checked_add(pause).unwrap_or(now);
        self.last.insert(name.clone(), LastStep { action, outcome, at: now, repeats, again_at });
    }

    /// Forgets the machines that the ledger no longer has.
    pub fn tidy(&mut self, ledger: &Ledger) {
        self.last.retain(|name, _| ledger.contains_key(name));
    }

    pub(super) fn is_busy(&self, name: &Name) -> bool {
        self.busy.contains(name)
    }

    pub(super) fn last(&self, name: &Name) -> Option<&LastStep> {
        self.last.get(name)
    }

    /// How the last try at this same action ended.
    pub(super) fn last_try(&self, name: &Name, action: &StepAction) -> Option<&LastStep> {
        self.last(name).filter(|last| last.action == discriminant(action))
    }

    pub(super) fn allows(&self, name: &Name, action: &StepAction, now: Timestamp) -> bool {
        !self.is_busy(name) && self.last_try(name, action).is_none_or(|last| last.again_at <= now)
    }
}
