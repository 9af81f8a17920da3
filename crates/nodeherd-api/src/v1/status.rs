//! All that needs attention.

use axum::Json;
use axum::extract::{Query, State};
use nodeherd_wire::v1::StatusBody;
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use crate::error::Reply;
use crate::extract::Context;
use crate::v1::{Routes, Service};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(status))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Only {
    /// Only this cluster, by name or uuid.
    cluster: Option<String>,
}

/// Reads each cluster's Nodes and Lease, and lists all that is not as declared, with the remedy.
#[utoipa::path(get, path = "/v1/status", tag = "clusters", params(Only),
    responses((status = 200, description = "How the clusters stand", body = StatusBody)))]
async fn status(
    State(control): Service,
    context: Context,
    Query(only): Query<Only>,
) -> Reply<Json<StatusBody>> {
    let clusters = control.clusters.seen_now(&context.caller, only.cluster.as_deref()).await?;
    Ok(Json(crate::attention::gather(&control, &context.caller, clusters, only.cluster.is_none()).await?))
}
