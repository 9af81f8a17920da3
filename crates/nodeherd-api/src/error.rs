//! Failures, in the shape of either dialect.

use std::sync::Arc;

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::{HeaderValue, StatusCode, header};
use nodeherd_control::{Error, KeyError, StoreError};
use nodeherd_core::model::problem::{Kind, Problem};
use nodeherd_core::preview::Preview;
use nodeherd_wire::lxd::Envelope;
use nodeherd_wire::v1::{CONSENT, DRY_RUN, ErrorBody, Errors, Plan, ProblemBody};

/// A request that was not carried out.
#[derive(Debug, Clone)]
pub struct Failure {
    status: StatusCode,
    message: String,
    problems: Vec<ProblemBody>,
    /// For a dry run, and for a change that waits for the user's agreement: the answer in place of an error.
    plan: Option<Arc<Plan>>,
}

/// What a handler returns.
pub type Reply<T> = Result<T, Failure>;

impl Failure {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), problems: Vec::new(), plan: None }
    }

    fn with_plan(status: StatusCode, preview: Preview) -> Self {
        Self { plan: Some(Arc::new(preview.into())), ..Self::new(status, "") }
    }

    /// The failure in Magnum's shape.
    pub fn for_magnum(self, request_id: &str) -> Json<Errors> {
        let error = ErrorBody {
            request_id: request_id.into(),
            code: if self.status.is_server_error() { "server" } else { "client" }.into(),
            status: self.status.as_u16(),
            title: self.message.clone(),
            detail: self.message,
            links: Vec::new(),
        };
        Json(Errors { errors: vec![error], problems: self.problems })
    }

    /// The failure in LXD's envelope. LXD has no 401: an unknown client is simply not authorised.
    pub fn for_lxd(self) -> Response {
        let status =
            if self.status == StatusCode::UNAUTHORIZED { StatusCode::FORBIDDEN } else { self.status };
        (status, Json(Envelope::<()>::failed(status.as_u16(), self.message))).into_response()
    }

    /// A set of objects that cannot be taken.
    pub fn of_objects(problems: Vec<ProblemBody>) -> Self {
        let errors = problems.iter().filter(|problem| !problem.warning).take(20);
        let message = errors.map(|problem| problem.to_problem().to_string()).collect::<Vec<_>>().join("; ");
        Self { status: StatusCode::CONFLICT, message, problems, plan: None }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::DryRun(preview) => return Self::with_plan(StatusCode::OK, *preview),
            Error::Unagreed(preview) => return Self::with_plan(StatusCode::PRECONDITION_REQUIRED, *preview),
            Error::Store(StoreError::Key(KeyError::Required)) => StatusCode::CONFLICT,
            Error::Input(ref problems) => {
                return Self::of_objects(
                    problems.iter().map(|(index, problem)| ProblemBody::new(*index, problem)).collect(),
                );
            }
            Error::Refused(ref problems) => match problems.iter().map(|problem| problem.kind).min() {
                Some(Kind::Invalid) => StatusCode::CONFLICT,
                Some(Kind::Forbidden) => StatusCode::FORBIDDEN,
                Some(Kind::Missing) => StatusCode::NOT_FOUND,
                _ => StatusCode::BAD_REQUEST,
            },
            Error::Unauthenticated(_) => StatusCode::UNAUTHORIZED,
            Error::Forbidden(_) => StatusCode::FORBIDDEN,
            Error::Stale(_) | Error::Outdated => StatusCode::PRECONDITION_FAILED,
            Error::NotServed(_) => StatusCode::NOT_IMPLEMENTED,
            Error::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
            Error::Store(_) => {
                tracing::error!("{error}");
                StatusCode::SERVICE_UNAVAILABLE
            }
        };
        Self::new(status, error.to_string())
    }
}

impl From<Vec<Problem>> for Failure {
    fn from(problems: Vec<Problem>) -> Self {
        Error::Refused(problems).into()
    }
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        vec![problem].into()
    }
}

/// Magnum's shape. The failure rides along, for the front to add the request's id or to use LXD's shape.
impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        if let Some(plan) = &self.plan {
            return (self.status, [(CONSENT, DRY_RUN)], Json(&**plan)).into_response();
        }
        let mut response = (self.status, self.clone().for_magnum("")).into_response();
        response.extensions_mut().insert(self.clone());
        if self.status == StatusCode::UNAUTHORIZED {
            response
                .headers_mut()
                .insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer realm=\"nodeherd\""));
        }
        response
    }
}
