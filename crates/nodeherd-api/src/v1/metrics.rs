//! Metrics, for Prometheus.

use axum::extract::State;
use axum::response::IntoResponse;
use http::header;
use utoipa_axum::routes;

use super::{Routes, Service};
use crate::error::Reply;
use crate::extract::Context;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub fn routes() -> Routes {
    Routes::new().routes(routes!(metrics))
}

/// Returns this server's metrics. It takes any token that is not a tenant's.
#[utoipa::path(get, path = "/metrics", tag = "service",
    responses((status = 200, description = "The metrics", body = String, content_type = "application/openmetrics-text")))]
async fn metrics(State(control): Service, context: Context) -> Reply<impl IntoResponse> {
    Ok(([(header::CONTENT_TYPE, OPEN_METRICS)], control.scrape(&context.caller).await?))
}
