//! The answer to all that is left to the hosts: what to do in its place.

use axum::extract::State;
use axum::http::{Method, StatusCode, Uri};
use axum::response::Response;
use nodeherd_core::model::text::{quoted, some_of};

use super::{InProject, Service};
use crate::error::{Failure, Reply};

/// What can be done here instead, by the path under `/1.0`.
fn alternative(path: &[&str]) -> Option<&'static str> {
    match path {
        ["instances", _, "backups", ..] => {
            Some("keep a `snapshot` or a `copy`, or fetch its files with `file pull -r`")
        }
        ["instances", _, "logs", ..] => Some("read `console --show-log`"),
        ["instances", _, "rebuild"] => Some("delete it, and launch it again"),
        ["profiles", ..] => Some("set it on the instance, with `config set` or `config device`"),
        ["images", ..] => Some("launch from an image server, or `copy` an instance"),
        ["storage-pools", _, "volumes" | "buckets", ..] => Some("give the instance's root disk a `size`"),
        ["certificates" | "auth", ..] => Some("use `nodeherd token`"),
        _ => None,
    }
}

pub async fn answer(
    State(control): Service,
    InProject(scope, _): InProject,
    method: Method,
    uri: Uri,
) -> Reply<Response> {
    let path: Vec<_> = uri.path().split('/').skip(2).collect();
    let fleet = control.hosts.fleet(&scope.caller).await?;
    let only = match path[..] {
        ["instances" | "containers", name, ..] => Some(control.hosts.host_of(&scope, name).await?),
        _ => None,
    };
    let hosts = fleet.hosts.values().filter(|host| only.as_ref().is_none_or(|only| only.name() == host.name));
    let hosts: Vec<_> =
        hosts.map(|host| format!("{} {}", host.name, host.endpoint.url).trim().to_owned()).collect();
    let place = if hosts.is_empty() { "a host".into() } else { format!("the host: {}", some_of(&hosts, 5)) };
    let ask =
        if scope.is_tenant() { format!("ask an admin to do it on {place}") } else { format!("ask {place}") };
    let instead = alternative(&path).map(|instead| format!("{instead}, or ")).unwrap_or_default();
    let message = format!("nodeherd does not serve {method} {}; {instead}{ask}", quoted(uri.path()));
    Err(Failure::new(StatusCode::NOT_IMPLEMENTED, message))
}
