//! The snapshots of instances.

use axum::extract::{Path, State};
use axum::http::Method;
use axum::response::Response;
use axum::routing::get;
use nodeherd_control::hosts::Need;
use nodeherd_core::hosts::requests::check_snapshot_name;
use serde_json::Value;

use super::operations::started;
use super::{InProject, Routes, Service, done};
use crate::error::Reply;
use crate::extract::Body;

pub fn routes() -> Routes {
    Routes::new().route("/1.0/instances/{name}/snapshots", get(list).post(take)).route(
        "/1.0/instances/{name}/snapshots/{snapshot}",
        get(show).post(change).put(change).delete(delete),
    )
}

async fn list(
    State(control): Service,
    InProject(scope, params): InProject,
    Path(name): Path<String>,
) -> Reply<Response> {
    let instance = control.hosts.locate(&scope, &name, Need::Ownership).await?;
    Ok(done(instance.get(&["snapshots"], params.recursion() > 0).await?))
}

async fn take(
    State(control): Service,
    InProject(scope, _): InProject,
    Path(name): Path<String>,
    Body(body): Body<Value>,
) -> Reply<Response> {
    Ok(started(&control.hosts.take_snapshot(&scope, &name, body).await?))
}

async fn show(
    State(control): Service,
    InProject(scope, _): InProject,
    Path((name, snapshot)): Path<(String, String)>,
) -> Reply<Response> {
    check_snapshot_name(&snapshot)?;
    let instance = control.hosts.locate(&scope, &name, Need::Ownership).await?;
    Ok(done(instance.get(&["snapshots", &snapshot], false).await?))
}

async fn change(
    State(control): Service,
    InProject(scope, _): InProject,
    Path((name, snapshot)): Path<(String, String)>,
    method: Method,
    Body(body): Body<Value>,
) -> Reply<Response> {
    Ok(started(&control.hosts.change_snapshot(&scope, &name, &snapshot, method, &body).await?))
}

async fn delete(
    State(control): Service,
    InProject(scope, _): InProject,
    Path((name, snapshot)): Path<(String, String)>,
) -> Reply<Response> {
    Ok(started(&control.hosts.change_snapshot(&scope, &name, &snapshot, Method::DELETE, &Value::Null).await?))
}
