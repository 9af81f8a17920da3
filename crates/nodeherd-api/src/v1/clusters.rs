//! Clusters, their Nodes and their progress.

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::response::{IntoResponse, Response};
use futures::future::join_all;
use http::{StatusCode, Uri};
use nodeherd_wire::v1::{
    ClusterBody, ClusterList, ClusterPost, ListQuery, Microversion, NodeBody, NodeList, Progress, Resize,
};
use serde::Deserialize;
use serde_json::{Value, json};
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::{MAKES_NO_CLUSTERS, Routes, Service, next_url};
use crate::error::{Failure, Reply};
use crate::extract::{Base, Body, Context};

pub fn routes() -> Routes {
    (Routes::new().routes(routes!(list_clusters, add_cluster)).routes(routes!(show_cluster, remove_cluster)))
        .routes(routes!(resize))
        .routes(routes!(progress))
        .routes(routes!(list_nodes))
}

/// The path of a cluster.
#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct InCluster {
    /// The cluster's name or uuid.
    pub cluster: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct TakeOver {
    /// Manage the cluster although its Lease names another installation.
    take_over: Option<bool>,
}

/// Lists the caller's clusters.
#[utoipa::path(get, path = "/v1/clusters", tag = "clusters", params(ListQuery),
    responses((status = 200, description = "A page of clusters", body = ClusterList)))]
async fn list_clusters(
    State(control): Service,
    context: Context,
    Base(base): Base,
    Query(query): Query<ListQuery>,
) -> Reply<Json<ClusterList>> {
    let states = join_all(
        control
            .clusters
            .list(&context.caller)
            .await?
            .into_iter()
            .map(|state| control.clusters.with_current_status(state)),
    )
    .await;
    let all = states.iter().map(|state| ClusterBody::new(state, &base)).collect();
    let (clusters, next) = query.page(all, |cluster| &cluster.uuid, |_| true, |cluster| json!(cluster))?;
    Ok(Json(ClusterList { clusters, next: next_url(&base, "/clusters", next) }))
}

/// Registers a cluster that already runs, or gives a registered one a new kubeconfig. Admin only.
#[utoipa::path(post, path = "/v1/clusters", tag = "clusters", params(TakeOver), request_body = ClusterPost,
    responses((status = 201, description = "The cluster", body = ClusterBody)))]
async fn add_cluster(
    State(control): Service,
    context: Context,
    Base(base): Base,
    Query(query): Query<TakeOver>,
    Body(body): Body<Value>,
) -> Reply<(StatusCode, Json<ClusterBody>)> {
    if body.get("kubeconfig").is_none() {
        return Err(Failure::new(StatusCode::BAD_REQUEST, MAKES_NO_CLUSTERS));
    }
    let state = control
        .clusters
        .add_cluster(&context.caller, ClusterPost::decode(&body)?, query.take_over.unwrap_or_default())
        .await?;
    Ok((
        StatusCode::CREATED,
        Json(ClusterBody::new(&*control.clusters.with_current_status(state).await, &base)),
    ))
}

/// Shows a cluster. `detail` lists them all, as in Magnum, unless one has that name.
#[utoipa::path(get, path = "/v1/clusters/{cluster}", tag = "clusters", params(InCluster),
    responses((status = 200, description = "The cluster", body = ClusterBody)))]
async fn show_cluster(
    State(control): Service,
    context: Context,
    Base(base): Base,
    Path(path): Path<InCluster>,
    uri: Uri,
) -> Reply<Response> {
    let found = control.clusters.get(&context.caller, &path.cluster).await;
    if found.is_err() && path.cluster == "detail" {
        let query = Query::try_from_uri(&uri)
            .map_err(|error| Failure::new(StatusCode::BAD_REQUEST, error.body_text()))?;
        return Ok(list_clusters(State(control), context, Base(base), query).await?.into_response());
    }
    let state = control.clusters.with_current_status(found?).await;
    Ok(Json(ClusterBody::new(&state, &base)).into_response())
}

/// Forgets a cluster. Its Nodes keep their labels and taints. It is refused while it has machines. Admin only.
#[utoipa::path(delete, path = "/v1/clusters/{cluster}", tag = "clusters", params(InCluster),
    responses((status = 204, description = "It is forgotten")))]
async fn remove_cluster(
    State(control): Service,
    context: Context,
    Path(path): Path<InCluster>,
) -> Reply<StatusCode> {
    control.clusters.remove_cluster(&context.caller, &path.cluster).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Resizes a group. A group whose driver is `existing` refuses, saying why.
#[utoipa::path(post, path = "/v1/clusters/{cluster}/actions/resize", tag = "clusters", params(InCluster), request_body = Resize,
    responses((status = 202, description = "The cluster's uuid", body = Object)))]
async fn resize(
    State(control): Service,
    context: Context,
    Path(path): Path<InCluster>,
    Body(body): Body<Value>,
) -> Reply<(StatusCode, Json<Value>)> {
    let resize = Resize::decode(&body)?;
    if resize.node_count == 0 && context.version < Microversion::ZERO_SIZE {
        return Err(Failure::new(
            StatusCode::BAD_REQUEST,
            format!("a size of 0 needs microversion {}", Microversion::ZERO_SIZE),
        ));
    }
    let state = control
        .groups
        .resize(
            &context.caller,
            &path.cluster,
            resize.nodegroup.as_deref(),
            resize.node_count,
            &resize.nodes_to_remove.unwrap_or_default(),
        )
        .await?;
    Ok((StatusCode::ACCEPTED, Json(json!({"uuid": state.cluster.uuid}))))
}

/// Says how far the Nodes are from what is declared.
#[utoipa::path(get, path = "/v1/clusters/{cluster}/progress", tag = "clusters", params(InCluster),
    responses((status = 200, description = "The progress", body = Progress)))]
async fn progress(
    State(control): Service,
    context: Context,
    Path(path): Path<InCluster>,
) -> Reply<Json<Progress>> {
    Ok(Json(Progress::from(&*control.clusters.get(&context.caller, &path.cluster).await?)))
}

/// Lists the Nodes, read from the cluster just now, and the machines that have none.
#[utoipa::path(get, path = "/v1/clusters/{cluster}/nodes", tag = "clusters", params(InCluster),
    responses((status = 200, description = "The Nodes", body = NodeList)))]
async fn list_nodes(
    State(control): Service,
    context: Context,
    Path(path): Path<InCluster>,
) -> Reply<Json<NodeList>> {
    let state = control.clusters.get(&context.caller, &path.cluster).await?;
    let nodes = control.connections.nodes(&state).await?;
    let state = control.clusters.with_current_drains(state, nodes.iter().map(|(node, _)| node));
    let machines =
        control.providers.machines(&state, &nodes.iter().map(|(node, _)| node).collect::<Vec<_>>()).await?;
    let nodes = nodes.iter().map(|(node, plan)| {
        NodeBody::new(node, plan, state.status.failure(&node.name).as_deref())
            .draining(state.status.drains.get(&node.name))
    });
    Ok(Json(NodeList::new(nodes, machines)))
}
