//! Draining a Node, and putting it back.

use axum::Json;
use axum::extract::{Path, State};
use http::StatusCode;
use nodeherd_wire::v1::{DrainAccepted, DrainPost, Undrained};
use utoipa_axum::routes;

use super::explain::InNode;
use super::{Routes, Service};
use crate::error::Reply;
use crate::extract::{Body, Context};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(drain_node)).routes(routes!(undrain_node))
}

/// Has a Node cordoned and emptied within its group's budget, and kept so. No window delays it.
#[utoipa::path(post, path = "/v1/clusters/{cluster}/nodes/{node}/actions/drain", tag = "clusters", params(InNode),
    request_body = DrainPost, responses((status = 202, description = "It is asked for", body = DrainAccepted)))]
async fn drain_node(
    State(control): Service,
    context: Context,
    Path(path): Path<InNode>,
    Body(body): Body<DrainPost>,
) -> Reply<(StatusCode, Json<DrainAccepted>)> {
    let generation =
        control.node_drains.drain(&context.caller, &path.cluster, &path.node, body.checked_reason()?).await?;
    Ok((StatusCode::ACCEPTED, Json(DrainAccepted { generation })))
}

/// Takes a drain back. It lifts only nodeherd's own cordon.
#[utoipa::path(post, path = "/v1/clusters/{cluster}/nodes/{node}/actions/undrain", tag = "clusters", params(InNode),
    responses((status = 200, description = "It is taken back", body = Undrained)))]
async fn undrain_node(
    State(control): Service,
    context: Context,
    Path(path): Path<InNode>,
) -> Reply<Json<Undrained>> {
    let node = control.node_drains.undrain(&context.caller, &path.cluster, &path.node).await?;
    Ok(Json(Undrained { cordoned: node.unschedulable }))
}
