//! Nodes that are taken out of service, and what they wait for.

use nodeherd_core::model::disruption::{DrainStatus, Wait};
use nodeherd_core::model::problem::{Kind, Problem};
use nodeherd_core::model::status::GroupWait;
use nodeherd_core::model::text::is_unprintable;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::words::{DrainPhase, DrainReason, WaitCause};

/// A Node that is out of service, or is about to be.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct DrainBody {
    /// Why.
    pub reason: DrainReason,
    /// How far that is.
    pub phase: DrainPhase,
    /// What it waits for, and what would free it.
    pub message: String,
    /// Whether that takes someone else's doing.
    pub blocked: bool,
    /// Whether it has timed out, or cannot go on.
    pub failed: bool,
}

impl From<&DrainStatus> for DrainBody {
    fn from(drain: &DrainStatus) -> Self {
        Self {
            reason: drain.reason.into(),
            phase: drain.phase.into(),
            message: drain.text.clone(),
            blocked: drain.is_blocked || drain.wait() == Some(Wait::Outage),
            failed: drain.has_failed,
        }
    }
}

/// The Nodes of a group that wait for its window or its budget.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct WaitBody {
    /// What they wait for.
    pub cause: WaitCause,
    /// The same, for people.
    pub message: String,
    /// The groups, rules and operations for whose sake they are to be taken out.
    pub objects: Vec<String>,
}

impl From<&GroupWait> for WaitBody {
    fn from(waiting: &GroupWait) -> Self {
        let cause = match waiting.wait {
            Wait::Window(_) => WaitCause::Window,
            Wait::Budget | Wait::Turn => WaitCause::Budget,
            Wait::Outage | Wait::OptOut | Wait::Pause => WaitCause::Outage,
        };
        Self {
            cause,
            message: waiting.text.clone(),
            objects: waiting.owners.iter().map(ToString::to_string).collect(),
        }
    }
}

/// A request to drain a Node.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DrainPost {
    /// Why, for whoever finds the Node cordoned: up to 200 characters.
    pub reason: Option<String>,
}

impl DrainPost {
    /// The reason, if it is fit to stand on a Node.
    pub fn checked_reason(self) -> Result<Option<String>, Problem> {
        match self.reason {
            Some(reason) if reason.chars().count() > 200 || reason.chars().any(is_unprintable) => {
                Err(Problem::new(Kind::Malformed, "write one line of up to 200 characters").at(&["reason"]))
            }
            reason => Ok(reason.filter(|reason| !reason.trim().is_empty())),
        }
    }
}

/// A drain that has been asked for.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct DrainAccepted {
    /// The generation from which `/v1/clusters/{cluster}/progress` has it under `drains`.
    pub generation: u64,
}

/// A Node whose drain has been taken back.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Undrained {
    /// Whether it is still cordoned, by someone else or for another reason.
    pub cordoned: bool,
}
