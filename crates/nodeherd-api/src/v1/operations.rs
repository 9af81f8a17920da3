//! Node operations. They are made and changed by `/v1/apply`.

use axum::Json;
use axum::extract::{Path, State};
use http::StatusCode;
use nodeherd_control::find_operation;
use nodeherd_core::model::cluster::ClusterState;
use nodeherd_core::plan::ActiveOperation;
use nodeherd_wire::v1::{OperationBody, OperationList, OperationNode, RetryPost};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::{InCluster, Routes, Service};
use crate::error::Reply;
use crate::extract::{Body, Context};

pub fn routes() -> Routes {
    let reading =
        Routes::new().routes(routes!(list_operations)).routes(routes!(show_operation, delete_operation));
    reading.routes(routes!(retry_operation)).routes(routes!(cancel_operation))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct InOperation {
    /// The cluster's name or uuid.
    cluster: String,
    /// The operation's name.
    operation: String,
}

type Accepted = Reply<(StatusCode, Json<OperationBody>)>;

fn accepted(state: &ClusterState, path: &InOperation, context: &Context) -> Accepted {
    let operation = find_operation(state, &path.operation)?;
    Ok((StatusCode::ACCEPTED, Json(OperationBody::new(state, &operation, &context.caller))))
}

/// Lists the operations of a cluster.
#[utoipa::path(get, path = "/v1/clusters/{cluster}/operations", tag = "operations", params(InCluster),
    responses((status = 200, description = "The operations", body = OperationList)))]
async fn list_operations(
    State(control): Service,
    context: Context,
    Path(path): Path<InCluster>,
) -> Reply<Json<OperationList>> {
    let state = control
        .clusters
        .with_current_status(control.clusters.get(&context.caller, &path.cluster).await?)
        .await;
    let operations = state
        .cluster
        .operations
        .values()
        .map(|operation| OperationBody::new(&state, operation, &context.caller));
    Ok(Json(OperationList { operations: operations.collect() }))
}

/// Shows an operation, with the step of each Node and the output of a step that has failed.
#[utoipa::path(get, path = "/v1/clusters/{cluster}/operations/{operation}", tag = "operations", params(InOperation),
    responses((status = 200, description = "The operation", body = OperationBody)))]
async fn show_operation(
    State(control): Service,
    context: Context,
    Path(path): Path<InOperation>,
) -> Reply<Json<OperationBody>> {
    let state = control
        .clusters
        .with_current_status(control.clusters.get(&context.caller, &path.cluster).await?)
        .await;
    let stored = find_operation(&state, &path.operation)?;
    let active = ActiveOperation::new(&state, &stored);
    let nodes = control.connections.nodes(&state).await?;
    let nodes = nodes
        .iter()
        .filter_map(|planned| OperationNode::new(&state, &active, planned, control.now()))
        .collect();
    Ok(Json(OperationBody { nodes: Some(nodes), ..OperationBody::new(&state, &stored, &context.caller) }))
}

/// Deletes an operation. Its pods, its cordons and its record on the Nodes go. Admin only.
#[utoipa::path(delete, path = "/v1/clusters/{cluster}/operations/{operation}", tag = "operations", params(InOperation),
    responses((status = 204, description = "It is deleted")))]
async fn delete_operation(
    State(control): Service,
    context: Context,
    Path(path): Path<InOperation>,
) -> Reply<StatusCode> {
    control.operations.delete(&context.caller, &path.cluster, &path.operation).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Lets an operation go on from the step that failed or was cancelled. Admin only.
#[utoipa::path(post, path = "/v1/clusters/{cluster}/operations/{operation}/actions/retry", tag = "operations",
    params(InOperation), request_body = RetryPost,
    responses((status = 202, description = "It goes on", body = OperationBody)))]
async fn retry_operation(
    State(control): Service,
    context: Context,
    Path(path): Path<InOperation>,
    Body(body): Body<RetryPost>,
) -> Accepted {
    let state = control.operations.retry(&context.caller, &path.cluster, &path.operation, body.all).await?;
    accepted(&state, &path, &context)
}

/// Stops an operation, deletes its pods and lifts its cordons. Admin only.
#[utoipa::path(post, path = "/v1/clusters/{cluster}/operations/{operation}/actions/cancel", tag = "operations",
    params(InOperation), responses((status = 202, description = "It is being stopped", body = OperationBody)))]
async fn cancel_operation(
    State(control): Service,
    context: Context,
    Path(path): Path<InOperation>,
) -> Accepted {
    let state = control.operations.cancel(&context.caller, &path.cluster, &path.operation).await?;
    accepted(&state, &path, &context)
}
