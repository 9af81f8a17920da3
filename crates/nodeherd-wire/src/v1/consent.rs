//! The headers by which a client that can ask its user has a write judged first. They work on every route.

use nodeherd_core::model::access::Consent;
use nodeherd_core::model::text::{Invalid, quoted};

/// Says what to do about hazards: `ask`, `agreed=AGREEMENT`, `yes` or `dry-run`. With none, the write is carried
/// out. A server that knows this header sends it in its answer to `GET /v1`, and to a dry run.
pub const CONSENT: &str = "nodeherd-consent";

/// Names the user of a command on the server's own machine, percent-encoded, for the audit log.
pub const LOCAL_USER: &str = "nodeherd-user";

/// The value of [`CONSENT`] for a dry run.
pub const DRY_RUN: &str = "dry-run";

/// Reads the value of [`CONSENT`].
pub fn read_consent(text: &str) -> Result<Consent, Invalid> {
    match (text, text.strip_prefix("agreed=")) {
        ("ask", _) => Ok(Consent::Ask(None)),
        (_, Some(agreement)) => Ok(Consent::Ask(Some(agreement.into()))),
        ("yes", _) => Ok(Consent::Yes),
        (DRY_RUN, _) => Ok(Consent::DryRun),
        _ => Err(Invalid(format!(
            "Nodeherd-Consent {} is none of ask, agreed=AGREEMENT, yes and dry-run",
            quoted(text)
        ))),
    }
}

/// The value of [`CONSENT`], if the answer is one that a client can give.
pub fn consent_header(consent: &Consent) -> Option<String> {
    match consent {
        Consent::Ask(None) => Some("ask".into()),
        Consent::Ask(Some(agreement)) => Some(format!("agreed={agreement}")),
        Consent::Yes => Some("yes".into()),
        Consent::DryRun => Some(DRY_RUN.into()),
        Consent::CannotAsk | Consent::Approvals => None,
    }
}
