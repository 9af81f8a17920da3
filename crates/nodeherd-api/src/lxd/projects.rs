//! Projects.

use axum::extract::{Path, Query, State};
use axum::response::Response;
use axum::routing::get;
use http::{HeaderMap, Method, StatusCode};
use nodeherd_control::Error;
use nodeherd_control::hosts::Usage;
use nodeherd_core::hosts::Fleet;
use nodeherd_wire::lxd::{Named, ProjectBody, ProjectWrite, url};
use serde_json::json;

use super::{Params, Routes, Service, created, done, ok, operations, tagged};
use crate::error::{Failure, Reply};
use crate::extract::{Body, Context, require_match};

pub fn routes() -> Routes {
    let routes = Routes::new()
        .route("/1.0/projects", get(list).post(create))
        .route("/1.0/projects/{name}/state", get(state));
    routes.route("/1.0/projects/{name}", get(show).put(update).patch(update).post(rename).delete(delete))
}

fn body_of(fleet: &Fleet, name: &str, usage: &Usage) -> Result<ProjectBody, Error> {
    Ok(ProjectBody::new(fleet, name, fleet.project(name)?, usage.get(name).map_or(&[], Vec::as_slice)))
}

async fn list(State(control): Service, context: Context, Query(params): Query<Params>) -> Reply<Response> {
    let fleet = control.hosts.fleet(&context.caller).await?;
    let usage = control.hosts.usage(&context.caller).await?;
    let projects =
        fleet.projects.keys().map(|name| body_of(&fleet, name, &usage)).collect::<Result<Vec<_>, _>>()?;
    Ok(params.list(&projects, |project| url(&["projects", &project.name])))
}

async fn create(
    State(control): Service,
    context: Context,
    Body(body): Body<ProjectWrite>,
) -> Reply<Response> {
    if [&body.storage, &body.network].into_iter().flatten().any(|name| !name.is_empty()) {
        let remedy = "a project takes its pool and network from each host's default profile; drop --storage and --network";
        return Err(Failure::new(StatusCode::BAD_REQUEST, remedy));
    }
    let name = body.name.clone().unwrap_or_default();
    let (description, config) = body.over(ProjectBody::default());
    control
        .hosts
        .edit_fleet(&context.caller, |fleet| Ok(fleet.add_project(&name, description, config)?))
        .await?;
    Ok(created(url(&["projects", &name]), ()))
}

async fn show(State(control): Service, context: Context, Path(name): Path<String>) -> Reply<Response> {
    let project = body_of(
        &*control.hosts.fleet(&context.caller).await?,
        &name,
        &control.hosts.usage(&context.caller).await?,
    )?;
    Ok(tagged(project.etag(), project))
}

/// A limit holds on each host by itself, so the whole has their sum.
async fn state(State(control): Service, context: Context, Path(name): Path<String>) -> Reply<Response> {
    let fleet = control.hosts.fleet(&context.caller).await?;
    let usage = body_of(&fleet, &name, &control.hosts.usage(&context.caller).await?)?.used_by.len();
    let limit = fleet
        .most_instances(fleet.project(&name).map_err(Error::from)?)
        .map_or(json!(-1), |most| json!(most));
    Ok(done(json!({"resources": {"instances": {"Limit": limit, "Usage": usage}}})))
}

async fn update(
    State(control): Service,
    context: Context,
    Path(name): Path<String>,
    method: Method,
    headers: HeaderMap,
    Body(body): Body<ProjectWrite>,
) -> Reply<Response> {
    let change = |fleet: &mut Fleet| {
        let before = body_of(fleet, &name, &Usage::new())?;
        require_match(&headers, &before.etag())?;
        let (description, config) =
            body.over(if method == Method::PUT { ProjectBody::default() } else { before });
        Ok(fleet.put_project(&name, description, config)?)
    };
    control.hosts.edit_fleet(&context.caller, change).await?;
    Ok(ok())
}

async fn rename(
    State(control): Service,
    context: Context,
    Path(name): Path<String>,
    Body(new): Body<Named>,
) -> Reply<Response> {
    control.hosts.move_project(&context.caller, &name, Some(new.get())).await?;
    Ok(operations::already_done("Renaming project"))
}

async fn delete(State(control): Service, context: Context, Path(name): Path<String>) -> Reply<Response> {
    control.hosts.move_project(&context.caller, &name, None).await?;
    Ok(ok())
}
