//! What is stored, as files; and how the server's own files stand.

use axum::Json;
use axum::extract::{Query, State};
use nodeherd_wire::v1::{Export, FilesBody};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::{Routes, Service};
use crate::error::Reply;
use crate::extract::Context;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(export)).routes(routes!(files))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Only {
    /// Only this cluster, by name or uuid, and no host groups or projects.
    cluster: Option<String>,
}

/// Returns the stored objects in the shape that files have, without credentials. A tenant gets only
/// what a tenant may apply: groups and rules.
#[utoipa::path(get, path = "/v1/export", tag = "apply", params(Only),
    responses((status = 200, description = "The objects", body = Export)))]
async fn export(State(control): Service, context: Context, Query(only): Query<Only>) -> Reply<Json<Export>> {
    let caller = &context.caller;
    let mut export = Export::default();
    let is_tenant = caller.grant.project.is_some();
    let clusters = match &only.cluster {
        Some(id) => vec![control.clusters.get(caller, id).await?],
        None => control.clusters.list(caller).await?,
    };
    if only.cluster.is_none() && !is_tenant {
        export.add_fleet(&*control.hosts.fleet(caller).await?);
    }
    for state in clusters {
        export.add_cluster(&state, caller);
    }
    Ok(Json(export))
}

/// Says how the files of `serve -f` stand. It is 404 if the server has none.
#[utoipa::path(get, path = "/v1/files", tag = "apply",
    responses((status = 200, description = "How they stand", body = FilesBody)))]
async fn files(State(control): Service, context: Context) -> Reply<Json<FilesBody>> {
    let status = control.gitops.files(&context.caller).await?;
    Ok(Json(FilesBody::new(status.reading, &status.dropped, control.admission.custom.borrow().is_some())))
}
