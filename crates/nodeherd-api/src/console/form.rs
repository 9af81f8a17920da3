//! The body of a POST from a form.

use std::time::Duration;

use axum::extract::{FromRequest, Request};
use http::StatusCode;
use serde::de::DeserializeOwned;

use crate::error::{Failure, Reply};

const LIMIT: usize = 256 << 10;
const TIMEOUT: Duration = Duration::from_secs(30);

pub struct Form<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequest<S> for Form<T> {
    type Rejection = Failure;

    async fn from_request(request: Request, _: &S) -> Reply<Self> {
        let bytes = tokio::time::timeout(TIMEOUT, axum::body::to_bytes(request.into_body(), LIMIT))
            .await
            .map_err(|_| Failure::new(StatusCode::REQUEST_TIMEOUT, "the form did not arrive in time"))?
            .map_err(|_| {
                let why = format!("the form broke off, or is past the limit of {} KiB", LIMIT >> 10);
                Failure::new(StatusCode::PAYLOAD_TOO_LARGE, why)
            })?;
        // The reader's message could quote a token.
        let unreadable = |_| Failure::new(StatusCode::BAD_REQUEST, "this is not the form of this page");
        serde_urlencoded::from_bytes(&bytes).map(Self).map_err(unreadable)
    }
}
