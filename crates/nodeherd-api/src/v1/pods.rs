//! Questions about pods.

use axum::Json;
use axum::extract::{Path, State};
use nodeherd_wire::v1::PodExplanationBody;
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::{Routes, Service};
use crate::error::Reply;
use crate::extract::Context;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(explain_pod))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct InPod {
    /// The cluster's name or uuid.
    cluster: String,
    /// The pod's namespace.
    namespace: String,
    /// Its name.
    pod: String,
}

/// Says for each group why a pod can or cannot run there, and what would let it.
#[utoipa::path(get, path = "/v1/clusters/{cluster}/pods/{namespace}/{pod}/explain", tag = "clusters", params(InPod),
    responses((status = 200, description = "The explanation", body = PodExplanationBody)))]
async fn explain_pod(
    State(control): Service,
    context: Context,
    Path(path): Path<InPod>,
) -> Reply<Json<PodExplanationBody>> {
    Ok(Json(control.pods.explain(&context.caller, &path.cluster, &path.namespace, &path.pod).await?.into()))
}
