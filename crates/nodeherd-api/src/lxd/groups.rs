//! Host groups.

use axum::extract::{Path, Query, State};
use axum::response::Response;
use axum::routing::get;
use http::{HeaderMap, Method};
use nodeherd_control::Error;
use nodeherd_control::hosts::Targets;
use nodeherd_core::hosts::Fleet;
use nodeherd_wire::lxd::{GroupBody, GroupWrite, Named, url};

use super::{Params, Routes, Service, created, ok, tagged};
use crate::error::Reply;
use crate::extract::{Body, Context, require_match};

pub fn routes() -> Routes {
    let routes = Routes::new().route("/1.0/cluster/groups", get(list).post(create));
    routes
        .route("/1.0/cluster/groups/{name}", get(show).put(update).patch(update).post(rename).delete(delete))
}

fn location(name: &str) -> String {
    url(&["cluster", "groups", name])
}

fn body_of(fleet: &Fleet, name: &str, targets: &Targets) -> Result<GroupBody, Error> {
    let (id, _) = fleet.group(name)?;
    Ok(GroupBody::all(fleet, |other| other == id, |target| targets.get(target).map_or(&[], Vec::as_slice))
        .pop()
        .unwrap_or_default())
}

async fn list(State(control): Service, context: Context, Query(params): Query<Params>) -> Reply<Response> {
    let fleet = control.hosts.fleet(&context.caller).await?;
    let targets = control.hosts.targets(&context.caller).await?;
    let groups = GroupBody::all(&fleet, |_| true, |target| targets.get(target).map_or(&[], Vec::as_slice));
    Ok(params.list(&groups, |group| location(&group.name)))
}

async fn create(State(control): Service, context: Context, Body(body): Body<GroupWrite>) -> Reply<Response> {
    let name = body.name.get().to_owned();
    control.hosts.edit_fleet(&context.caller, |fleet| Ok(fleet.add_group(&name, body.edit(false))?)).await?;
    Ok(created(location(&name), ()))
}

async fn show(State(control): Service, context: Context, Path(name): Path<String>) -> Reply<Response> {
    let group = body_of(
        &*control.hosts.fleet(&context.caller).await?,
        &name,
        &control.hosts.targets(&context.caller).await?,
    )?;
    Ok(tagged(group.etag(), group))
}

async fn update(
    State(control): Service,
    context: Context,
    Path(name): Path<String>,
    method: Method,
    headers: HeaderMap,
    Body(body): Body<GroupWrite>,
) -> Reply<Response> {
    let change = |fleet: &mut Fleet| {
        require_match(&headers, &body_of(fleet, &name, &Targets::new())?.etag())?;
        Ok(fleet.edit_group(&name, body.clone().edit(method == Method::PUT))?)
    };
    control.host_maintenance.edit_hosts(&context.caller, change).await?;
    Ok(ok())
}

async fn rename(
    State(control): Service,
    context: Context,
    Path(name): Path<String>,
    Body(new): Body<Named>,
) -> Reply<Response> {
    control.hosts.rename_host_group(&context.caller, &name, new.get()).await?;
    Ok(created(location(new.get()), ()))
}

async fn delete(State(control): Service, context: Context, Path(name): Path<String>) -> Reply<Response> {
    control.hosts.delete_host_group(&context.caller, &name).await?;
    Ok(ok())
}
