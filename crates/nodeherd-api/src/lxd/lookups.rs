//! The images, profiles, networks and pools of the hosts, to read.

use axum::extract::{Path, State};
use axum::response::Response;
use axum::routing::get;
use nodeherd_core::hosts::catalog::Catalog;
use nodeherd_wire::lxd::url;

use super::{InProject, Routes, Service, done};
use crate::error::Reply;

pub fn routes() -> Routes {
    Catalog::ALL.into_iter().fold(Routes::new(), |routes, kind| {
        let list = async move |State(control): Service, InProject(scope, params): InProject| -> Response {
            let records = control.hosts.catalog(&scope, kind).await;
            params.list(&records, |record| url(&[kind.path(), &[kind.name_of(record)]].concat()))
        };
        let show = async move |State(control): Service,
                               InProject(scope, params): InProject,
                               Path(name): Path<String>|
                    -> Reply<Response> {
            Ok(done(control.hosts.look_up(&scope, &params.target, kind, &name).await?))
        };
        routes.route(&url(kind.path()), get(list)).route(&format!("{}/{{name}}", url(kind.path())), get(show))
    })
}
