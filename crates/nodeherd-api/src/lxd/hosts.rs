//! Hosts.

use axum::extract::{Path, Query, State};
use axum::response::Response;
use axum::routing::{get, post};
use http::{HeaderMap, Method, StatusCode, Uri};
use nodeherd_control::hosts::{Enrolment, HostToken};
use nodeherd_control::{Drain, Occupants};
use nodeherd_core::hosts::placement::Load;
use nodeherd_core::hosts::{Fleet, check_name};
use nodeherd_core::model::cluster::Secret;
use nodeherd_wire::lxd::HostStatePost;
use nodeherd_wire::lxd::{
    EnrolledBody, HostBody, HostPost, HostWrite, Named, OccupantsBody, TrustToken, url,
};
use serde_json::Value;

use super::{Params, Routes, Service, created, done, ok, tagged};
use crate::error::{Failure, Reply};
use crate::extract::{Body, Context, require_match};
use crate::lxd::operations;

const LXD_PORT: u16 = 8443;

pub fn routes() -> Routes {
    let routes = Routes::new().route("/1.0/cluster/members", get(list).post(add));
    routes
        .route("/1.0/cluster/members/{name}", get(show).put(update).patch(update).post(rename).delete(remove))
        .route("/1.0/cluster/members/{name}/drain", post(drain).delete(drain))
        .route("/1.0/cluster/members/{name}/state", post(change_state))
}

fn location(name: &str) -> String {
    url(&["cluster", "members", name])
}

/// `https://HOST:PORT`, from that or from as little as `HOST`.
fn origin(text: &str) -> Option<String> {
    let uri: Uri =
        if text.contains("://") { text.parse() } else { format!("https://{text}").parse() }.ok()?;
    let is_bare = uri.scheme_str() == Some("https") && uri.path() == "/" && !text.contains(['@', '?']);
    Some(format!("https://{}:{}", uri.host()?, uri.port_u16().unwrap_or(LXD_PORT))).filter(|_| is_bare)
}

async fn list(State(control): Service, context: Context, Query(params): Query<Params>) -> Reply<Response> {
    let (fleet, load) = control.hosts.hosts(&context.caller).await?;
    let hosts: Vec<_> =
        fleet.hosts.iter().map(|(id, host)| HostBody::new(&fleet, *id, host, &load)).collect();
    Ok(params.list(&hosts, |host| location(&host.server_name)))
}

async fn add(State(control): Service, context: Context, Body(body): Body<HostPost>) -> Reply<Response> {
    let HostPost { server_name, url, token, member } = body;
    check_name("host", &server_name)?;
    let decoded = token.as_deref().map(TrustToken::decode).transpose()?;
    let as_url = |address: &String| {
        origin(address)
            .ok_or_else(|| Failure::new(StatusCode::BAD_REQUEST, "a host's URL is https://HOST[:PORT]"))
    };
    let advertised = decoded.as_ref().and_then(|decoded| decoded.addresses.as_ref()?.first());
    let enrolment = Enrolment {
        name: server_name.clone(),
        url: url.as_ref().map(as_url).transpose()?,
        advertised_url: advertised.filter(|_| url.is_none()).map(as_url).transpose()?,
        token: token.zip(decoded).map(|(text, decoded)| HostToken {
            text: Secret::new(TrustToken::bare(&text)),
            fingerprint: decoded.fingerprint,
            is_for_identity: !decoded.identity_type.is_empty(),
        }),
        member,
    };
    let found = control.hosts.add_host(&context.caller, enrolment).await?;
    let mut enrolled = EnrolledBody {
        server_name,
        renewed: found.is_renewed,
        projects: found.projects.into_iter().map(|name| (name, Vec::new())).collect(),
    };
    for (project, name) in found.instances {
        enrolled.projects.entry(project).or_default().push(name);
    }
    Ok(created(location(&enrolled.server_name), enrolled))
}

async fn show(State(control): Service, context: Context, Path(name): Path<String>) -> Reply<Response> {
    let (fleet, load) = control.hosts.hosts(&context.caller).await?;
    let (id, host) = fleet.host(&name)?;
    let host = HostBody::new(&fleet, id, host, &load);
    Ok(tagged(host.etag(), host))
}

async fn update(
    State(control): Service,
    context: Context,
    Path(name): Path<String>,
    method: Method,
    headers: HeaderMap,
    Body(body): Body<HostWrite>,
) -> Reply<Response> {
    let change = |fleet: &mut Fleet| {
        let (id, host) = fleet.host(&name)?;
        require_match(&headers, &HostBody::new(fleet, id, host, &Load::new()).etag())?;
        let edit = body.clone().edit(host, method == Method::PUT);
        Ok(fleet.edit_host(&name, edit)?)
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
    control.hosts.rename_host(&context.caller, &name, new.get()).await?;
    Ok(ok())
}

fn occupants(Occupants { machines, others, relocations, operation, still_trusts }: Occupants) -> Response {
    let instances = others.into_iter().map(|(project, name)| format!("{project}/{name}")).collect();
    let moving = relocations.into_iter().filter_map(|each| Some((each.name(), each.to.ok()?))).collect();
    let operation = operation.map(|operation| Value::clone(&operation.body));
    let mut body = OccupantsBody { instances, moving, operation, still_trusts, ..OccupantsBody::default() };
    for [cluster, group, name] in machines.into_iter().map(|names| names.map(|name| name.to_string())) {
        body.machines.entry(cluster).or_default().entry(group).or_default().push(name);
    }
    done(body)
}

#[derive(serde::Deserialize)]
struct DrainQuery {
    #[serde(default)]
    move_instances: bool,
}

async fn drain(
    State(control): Service,
    context: Context,
    Path(name): Path<String>,
    Query(query): Query<DrainQuery>,
    method: Method,
) -> Reply<Response> {
    let drain = Drain {
        closes: method == Method::POST,
        moves_instances: query.move_instances,
        awaits_machines: false,
    };
    Ok(occupants(control.host_maintenance.drain_host(&context.caller, &name, drain).await?))
}

/// `lxc cluster evacuate` and `restore`. The client has asked its user by itself.
async fn change_state(
    State(control): Service,
    context: Context,
    Path(name): Path<String>,
    Body(body): Body<HostStatePost>,
) -> Reply<Response> {
    let (closes, moves_instances) = match (body.action.as_str(), body.mode.as_str()) {
        ("evacuate", "" | "auto" | "migrate") => (true, true),
        ("restore", "") => (false, true),
        ("restore", "skip") => (false, false),
        _ => {
            let remedy = "a host is evacuated by moving its instances while they are stopped, or restored; drop --action";
            return Err(Failure::new(StatusCode::BAD_REQUEST, remedy));
        }
    };
    let drain = Drain { closes, moves_instances, awaits_machines: true };
    let occupants = control.host_maintenance.drain_host(&context.caller, &name, drain).await?;
    Ok(occupants
        .operation
        .as_ref()
        .map_or_else(|| operations::already_done("Restoring cluster member"), operations::started))
}

#[derive(serde::Deserialize)]
struct Removal {
    force: Option<String>,
}

async fn remove(
    State(control): Service,
    context: Context,
    Path(name): Path<String>,
    Query(removal): Query<Removal>,
) -> Reply<Response> {
    let force = matches!(removal.force.as_deref(), Some("1" | "true"));
    let lost = control.host_maintenance.remove_host(&context.caller, &name, force).await?;
    Ok(if lost.machines.is_empty() && !lost.still_trusts { ok() } else { occupants(lost) })
}
