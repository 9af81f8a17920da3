//! Why a use case did not do what was asked.

use nodeherd_core::change::NotAdmitted;
use nodeherd_core::model::problem::{Kind, Located, Problem};
use nodeherd_core::model::text::quoted;
use nodeherd_core::preview::Preview;

/// Why a use case did not do what was asked. It has then changed nothing.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The request is wrong.
    #[error("{}", .0.iter().map(ToString::to_string).collect::<Vec<_>>().join("; "))]
    Refused(Vec<Problem>),
    /// A set of objects is wrong.
    #[error("{}", .0.iter().map(|(_, problem)| problem.to_string()).collect::<Vec<_>>().join("; "))]
    Input(Vec<Located>),
    /// The credential is missing or unknown.
    #[error("{0}")]
    Unauthenticated(&'static str),
    /// The credential does not allow it.
    #[error("{0}")]
    Forbidden(&'static str),
    /// What the request was based on has changed.
    #[error("{0}")]
    Stale(&'static str),
    /// What is declared has changed since the change was judged.
    #[error("what is stored has changed since the plan was made; plan again")]
    Outdated,
    /// The caller only wanted to see this.
    #[error("it is a dry run, so nothing was written")]
    DryRun(Box<Preview>),
    /// It has hazards that the caller has yet to agree to.
    #[error("{}", .0.clusters.iter().flat_map(|cluster| &cluster.harms).map(|harm| harm.message.as_str()).collect::<Vec<_>>().join("; "))]
    Unagreed(Box<Preview>),
    /// A cluster or Keystone cannot be asked. A retry may help.
    #[error("{0}")]
    Unavailable(String),
    /// It is for a host to do, and not for nodeherd.
    #[error("{0}")]
    NotServed(String),
    /// The store failed.
    #[error(transparent)]
    Store(#[from] nodeherd_store::Error),
}

impl Error {
    pub(crate) fn refused(kind: Kind, message: impl std::fmt::Display) -> Self {
        Problem::new(kind, message).into()
    }

    /// The answer to a dry run of a write that can have no hazard.
    pub(crate) fn dry_run(changes: Vec<String>) -> Self {
        Self::DryRun(Box::new(Preview { changes, ..Preview::default() }))
    }

    pub(crate) fn missing(what: &str, id: &str) -> Self {
        Self::refused(Kind::Missing, format!("{what} {} could not be found", quoted(id)))
    }

    /// Fails if any of the problems is an error, and else returns them as warnings.
    pub(crate) fn check(problems: Vec<Problem>) -> Result<Vec<Problem>, Self> {
        let (errors, warnings): (Vec<_>, Vec<_>) = problems.into_iter().partition(Problem::is_error);
        if errors.is_empty() { Ok(warnings) } else { Err(Self::Refused(errors)) }
    }
}

impl From<NotAdmitted> for Error {
    /// Only [`crate::changes::admit`] meets the other refusals, and it gives them their preview.
    fn from(_: NotAdmitted) -> Self {
        Self::Outdated
    }
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self::Refused(vec![problem])
    }
}
