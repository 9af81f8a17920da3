//! Explaining a Node.

use axum::Json;
use axum::extract::{Path, State};
use nodeherd_control::clusters::Explained;
use nodeherd_wire::v1::ExplanationBody;
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::{Routes, Service};
use crate::error::Reply;
use crate::extract::Context;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(explain_node))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct InNode {
    /// The cluster's name or uuid.
    pub cluster: String,
    /// The name of the Node, or of a machine that has none.
    pub node: String,
}

/// Says why a Node is in its group and in no other, and where each label, taint and metadata key comes from.
#[utoipa::path(get, path = "/v1/clusters/{cluster}/nodes/{node}/explain", tag = "clusters", params(InNode),
    responses((status = 200, description = "The explanation", body = ExplanationBody)))]
async fn explain_node(
    State(control): Service,
    context: Context,
    Path(path): Path<InNode>,
) -> Reply<Json<ExplanationBody>> {
    let Explained { state, node, machine } =
        control.clusters.explain(&context.caller, &path.cluster, &path.node).await?;
    Ok(Json(ExplanationBody::new(&state.status, node, machine)))
}
