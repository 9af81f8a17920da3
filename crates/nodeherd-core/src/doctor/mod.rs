//! The verdicts of `doctor`: from what was seen to what it means, and how to mend it.

mod admission;
mod autoscaler;
mod certificates;
mod cluster;
mod rights;
mod store;

use std::fmt::Display;

pub use self::admission::{Hook, PROBE, WantedWebhook, answer_to_probe, hook, policy, probe};
pub use self::autoscaler::{autoscaler, autoscaler_certificates};
pub use self::certificates::{Role, Validity, certificate, server};
pub use self::cluster::{SeenLease, cloud, credentials, holds, host, lease, management, progress, reach};
pub use self::rights::{Duties, Need, Right, management_need, needs};
pub use self::store::{Encryption, KeyFacts, database, key};

/// How a check came out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CheckResult {
    /// All is well.
    Ok,
    /// It could not be checked.
    Skipped,
    /// Something optional is missing, or something will fail later.
    Warning,
    /// Something does not work.
    Failed,
}

/// The outcome of one check.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Finding {
    /// What was checked, such as `lease` or `rights/nodes`.
    pub check: String,
    /// How it came out.
    pub verdict: CheckResult,
    /// What was seen.
    pub message: String,
    /// How to mend it.
    pub remedy: Option<String>,
}

impl Finding {
    fn ok(check: &str, message: impl Display) -> Self {
        Self { check: check.into(), verdict: CheckResult::Ok, message: message.to_string(), remedy: None }
    }

    /// A finding that comes with a remedy.
    pub fn new(verdict: CheckResult, check: &str, message: impl Display, remedy: impl Display) -> Self {
        Self { check: check.into(), verdict, message: message.to_string(), remedy: Some(remedy.to_string()) }
    }
}

/// Why a question got no answer.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Unanswered {
    /// The user lacks the right to ask.
    Forbidden,
    /// The API server failed for want of an answer from our registration webhook, for this reason.
    WebhookFailed(String),
    /// It failed otherwise, for this reason.
    Failed(String),
}

impl Unanswered {
    /// `asking` says what was tried, such as `list admission policies`.
    fn finding(&self, check: &str, asking: &str) -> Finding {
        match self {
            Self::Forbidden => Finding::new(
                CheckResult::Skipped,
                check,
                format!("the kubeconfig's user may not {asking}"),
                "to check it, pass an admin's --kubeconfig",
            ),
            Self::Failed(why) | Self::WebhookFailed(why) => Finding::new(
                CheckResult::Failed,
                check,
                format!("cannot {asking}: {why}"),
                "try again; if it lasts, see the API server's log",
            ),
        }
    }
}
