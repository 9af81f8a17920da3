//! The pages that need a session. Each asks the use cases that the API asks, as the same caller.

mod attention;
mod cluster;
mod draft;
mod fields;
mod group;
mod history;
mod hosts;
mod impact;
mod map;
mod node;
mod nodes;
mod operation;
mod overview;
mod preview;
mod progress;
mod source;
mod what_if;

use std::sync::Arc;

use axum::Router;
use axum::routing::get;
use http::StatusCode;
use nodeherd_control::Control;
use serde::Deserialize;

use super::view::layout::Html;
use super::viewer::Viewer;
use crate::console::view::paging::PageNumber;
use crate::error::{Failure, Reply};

type Service = axum::extract::State<Arc<Control>>;
type Who = axum::Extension<Viewer>;
type Page = Reply<Html>;

/// The query of a page that is little but a list.
#[derive(Deserialize)]
struct Place {
    #[serde(default)]
    page: PageNumber,
}

pub fn routes() -> Router<Arc<Control>> {
    Router::new()
        .route("/console", get(overview::show))
        .route("/console/clusters/{cluster}", get(cluster::show))
        .route("/console/clusters/{cluster}/groups/{name}", get(source::group))
        .route("/console/clusters/{cluster}/rules/{name}", get(source::rule))
        .route("/console/clusters/{cluster}/map", get(map::show))
        .route("/console/clusters/{cluster}/nodes", get(nodes::list))
        .route("/console/clusters/{cluster}/nodes/{node}", get(node::show))
        .route("/console/clusters/{cluster}/history", get(history::of_cluster))
        .route("/console/clusters/{cluster}/what-if", get(what_if::get).post(what_if::post))
        .route("/console/hosts", get(hosts::list))
        .route("/console/audit", get(history::audit))
        .route("/console/clusters/{cluster}/operations/{name}", get(operation::show))
        .fallback(async || Failure::new(StatusCode::NOT_FOUND, "there is no such page"))
}
