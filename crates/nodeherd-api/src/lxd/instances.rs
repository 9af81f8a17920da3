//! Instances: placed here, and run by their hosts.

use axum::extract::{Path, Request, State};
use axum::http::Method;
use axum::response::Response;
use axum::routing::{get, post};
use http::{HeaderMap, StatusCode, header};
use nodeherd_control::Control;
use nodeherd_control::hosts::{InstanceEdit, Operation};
use nodeherd_control::hosts::{InstanceFilter, Located, Need, Scope};
use nodeherd_core::hosts::requests::InstancePost;

use nodeherd_wire::lxd::{PlacementBody, instance_url};
use serde_json::Value;

use super::operations::started;
use super::{InProject, Routes, Service, done, relay};
use crate::error::{Failure, Reply};
use crate::extract::Body;
use crate::lxd::{ok, tagged};

pub fn routes() -> Routes {
    let part = |under: &'static str| {
        get(
            async move |State(control): Service,
                        InProject(scope, params): InProject,
                        Path(name): Path<String>|
                        -> Reply<Response> {
                Ok(done(
                    control
                        .hosts
                        .locate(&scope, &name, Need::Ownership)
                        .await?
                        .get(&[under], params.recursion() > 0)
                        .await?,
                ))
            },
        )
    };
    Routes::new()
        .route("/1.0/placement", post(place))
        .route("/1.0/instances", get(list).post(create))
        .route("/1.0/instances/{name}", get(show).put(edit).patch(edit).post(rename_or_move).delete(delete))
        .route("/1.0/instances/{name}/state", part("state").put(change_state))
        .route("/1.0/instances/{name}/console", get(console_log).post(console).delete(console_log))
        .route("/1.0/instances/{name}/backups", part("backups"))
        .route("/1.0/instances/{name}/exec", post(exec))
        .route("/1.0/instances/{name}/files", get(files).post(files).delete(files))
        .route("/1.0/instances/{name}/sftp", get(sftp))
}

async fn place(
    State(control): Service,
    InProject(scope, params): InProject,
    Body(body): Body<Value>,
) -> Reply<Response> {
    Ok(done(PlacementBody::from(control.hosts.preview_launch(&scope, &params.target, body).await?)))
}

async fn list(State(control): Service, InProject(scope, params): InProject) -> Reply<Response> {
    let filter = InstanceFilter {
        all_projects: params.all_projects(),
        is_full: params.recursion() > 1,
        kind: params.instance_type.clone(),
        expression: params.filter.clone(),
    };
    let url = |instance: &Value| {
        instance_url(
            instance["project"].as_str().unwrap_or_default(),
            instance["name"].as_str().unwrap_or_default(),
        )
    };
    Ok(params.list(&control.hosts.instances(&scope, &filter).await?, url))
}

async fn create(
    State(control): Service,
    InProject(scope, params): InProject,
    Body(body): Body<Value>,
) -> Reply<Response> {
    Ok(started(&control.hosts.launch(&scope, &params.target, body).await?))
}

async fn show(
    State(control): Service,
    InProject(scope, params): InProject,
    Path(name): Path<String>,
) -> Reply<Response> {
    let located = control.hosts.locate(&scope, &name, Need::Ownership).await?;
    let (instance, etag) = located.get_with_etag(params.recursion() > 0).await?;
    Ok(tagged(etag, instance))
}

async fn edit(
    State(control): Service,
    InProject(scope, _): InProject,
    Path(name): Path<String>,
    method: Method,
    headers: HeaderMap,
    Body(body): Body<Value>,
) -> Reply<Response> {
    let if_match =
        headers.get(header::IF_MATCH).map(|etag| String::from_utf8_lossy(etag.as_bytes()).into_owned());
    let is_patch = method == Method::PATCH;
    let edit = InstanceEdit { body, is_patch, if_match: if_match.filter(|etag| !etag.is_empty()) };
    let operation = control.hosts.edit_instance(&scope, &name, edit).await?;
    if !is_patch {
        return Ok(started(&operation));
    }
    // A host answers a PATCH only once it is done.
    let mut progress = control.hosts.operation(&scope, operation.id())?;
    let error = progress.wait_for(Operation::has_ended).await.map(|ended| ended.body["err"].clone());
    match error.as_ref().map_or(Some("the server is stopping"), Value::as_str) {
        None | Some("") => Ok(ok()),
        Some(error) => Err(Failure::new(StatusCode::BAD_REQUEST, error)),
    }
}

async fn rename_or_move(
    State(control): Service,
    InProject(scope, params): InProject,
    Path(name): Path<String>,
    Body(body): Body<Value>,
) -> Reply<Response> {
    Ok(started(&match InstancePost::read(&name, &params.target, &body)? {
        InstancePost::Rename(new) => control.hosts.rename_instance(&scope, &name, &new).await?,
        InstancePost::Move => control.hosts.move_instance(&scope, &name, &params.target).await?,
    }))
}

async fn console(
    State(control): Service,
    InProject(scope, _): InProject,
    Path(name): Path<String>,
    Body(body): Body<Value>,
) -> Reply<Response> {
    Ok(started(&control.hosts.console(&scope, &name, body).await?))
}

async fn console_log(
    State(control): Service,
    InProject(scope, _): InProject,
    Path(name): Path<String>,
    request: Request,
) -> Reply<Response> {
    let instance = enter(&control, &scope, &name).await?;
    relay::file(&instance.host, &instance.path(&["console"]), request).await
}

async fn delete(
    State(control): Service,
    InProject(scope, _): InProject,
    Path(name): Path<String>,
) -> Reply<Response> {
    Ok(started(&control.hosts.delete_instance(&scope, &name).await?))
}

async fn change_state(
    State(control): Service,
    InProject(scope, _): InProject,
    Path(name): Path<String>,
    Body(body): Body<Value>,
) -> Reply<Response> {
    Ok(started(&control.hosts.change_state(&scope, &name, body).await?))
}

async fn exec(
    State(control): Service,
    InProject(scope, _): InProject,
    Path(name): Path<String>,
    Body(body): Body<Value>,
) -> Reply<Response> {
    Ok(started(&control.hosts.exec(&scope, &name, body).await?))
}

async fn files(
    State(control): Service,
    InProject(scope, params): InProject,
    Path(name): Path<String>,
    request: Request,
) -> Reply<Response> {
    let instance = enter(&control, &scope, &name).await?;
    relay::file(&instance.host, &instance.path(&["files"]).with("path", &params.path), request).await
}

async fn sftp(
    State(control): Service,
    InProject(scope, _): InProject,
    Path(name): Path<String>,
    request: Request,
) -> Reply<Response> {
    let instance = enter(&control, &scope, &name).await?;
    relay::upgrade(&instance.host, &instance.path(&["sftp"]), request).await
}

/// Finds an instance whose files the caller may read and write.
async fn enter(control: &Control, scope: &Scope, name: &str) -> Reply<Located> {
    if scope.caller.grant.read_only {
        return Err(Failure::new(StatusCode::FORBIDDEN, "a read-only token does not reach inside instances"));
    }
    let instance = control.hosts.locate(scope, name, Need::Restrictions).await?;
    instance.require_changeable(scope).await?;
    Ok(instance)
}
