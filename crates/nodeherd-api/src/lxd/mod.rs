//! `/1.0`: LXD's dialect. LXD's own API reference describes it, so it is not in the OpenAPI document.

mod groups;
mod hosts;
mod instances;
mod lookups;
mod operations;
mod projects;
mod relay;
mod server;
mod snapshots;
mod unserved;

use std::sync::Arc;

use axum::extract::{FromRequestParts, Query};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use axum::{Json, Router};
use http::request::Parts;
use http::{StatusCode, header};
use nodeherd_control::Control;
use nodeherd_control::hosts::Scope;
use nodeherd_wire::lxd::Envelope;
use serde::{Deserialize, Serialize};

use crate::error::{Failure, Reply};
use crate::extract::Context;

type Routes = Router<Arc<Control>>;
type Service = axum::extract::State<Arc<Control>>;

pub fn routes() -> Routes {
    let fleet = server::routes().merge(hosts::routes()).merge(groups::routes()).merge(projects::routes());
    let served = fleet
        .merge(instances::routes())
        .merge(snapshots::routes())
        .merge(lookups::routes())
        .merge(operations::routes());
    served.route("/1.0/{*rest}", any(unserved::answer)).method_not_allowed_fallback(unserved::answer)
}

/// The query parameters that LXD's clients put on any request. Those that do not apply are ignored.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Params {
    project: Option<String>,
    target: String,
    recursion: String,
    filter: String,
    all_projects: String,
    instance_type: String,
    timeout: String,
    path: String,
    secret: String,
}

impl Params {
    /// As in LXD, what is no number counts as 0.
    fn recursion(&self) -> u32 {
        self.recursion.parse().unwrap_or_default()
    }

    fn all_projects(&self) -> bool {
        matches!(self.all_projects.as_str(), "true" | "1")
    }

    /// A list: whole records with `recursion`, and else their URLs.
    fn list<T: Serialize>(&self, records: &[T], url: impl Fn(&T) -> String) -> Response {
        if self.recursion() > 0 { done(records) } else { done(records.iter().map(url).collect::<Vec<_>>()) }
    }
}

/// A request in the project that its query names.
struct InProject(Scope, Params);

impl FromRequestParts<Arc<Control>> for InProject {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, control: &Arc<Control>) -> Reply<Self> {
        let context = Context::from_request_parts(parts, control).await?;
        let Query(params) = Query::<Params>::try_from_uri(&parts.uri)
            .map_err(|error| Failure::new(StatusCode::BAD_REQUEST, error.body_text()))?;
        Ok(Self(control.hosts.scope(context.caller, params.project.as_deref()).await?, params))
    }
}

fn done(metadata: impl Serialize) -> Response {
    Json(Envelope::done(metadata)).into_response()
}

/// The answer to a write that has nothing to tell.
fn ok() -> Response {
    done(serde_json::json!({}))
}

fn tagged(etag: String, metadata: impl Serialize) -> Response {
    ([(header::ETAG, etag)], done(metadata)).into_response()
}

fn created(location: String, metadata: impl Serialize) -> Response {
    (StatusCode::CREATED, [(header::LOCATION, location)], done(metadata)).into_response()
}
