//! What the server says of itself, and the enrolment of clients.

use axum::Extension;
use axum::extract::State;
use axum::response::Response;
use axum::routing::{get, post};
use http::StatusCode;
use nodeherd_wire::lxd::{CertificatePost, TrustToken, url};
use serde_json::json;

use super::{Routes, Service, created, done};
use crate::credential::ClientCertificate;
use crate::error::{Failure, Reply};
use crate::extract::{Body, Context};

/// Those that `lxc` or `incus` looks for before it sends a request that is served here, or that is answered with
/// what to do in its place.
const EXTENSIONS: &[&str] = &[
    "api_filtering",
    "certificate_project",
    "certificate_token",
    "cluster_internal_copy",
    "cluster_member_state",
    "clustering",
    "clustering_config",
    "clustering_description",
    "clustering_edit_roles",
    "clustering_evacuate_mode",
    "clustering_evacuation",
    "clustering_failure_domains",
    "clustering_groups",
    "clustering_groups_used_by",
    "console",
    "container_backup",
    "container_copy_project",
    "container_exec_recording",
    "container_exec_signal_handling",
    "container_exec_user_group_cwd",
    "container_full",
    "container_only_migration",
    "container_snapshot_stateful_migration",
    "directory_manipulation",
    "event_location",
    "event_project",
    "file_append",
    "file_delete",
    "file_get_symlink",
    "file_symlinks",
    "instance_all_projects",
    "instance_get_full",
    "instance_nic_network",
    "instances",
    "instances_rebuild",
    "metrics",
    "network",
    "operation_description",
    "project_usage",
    "projects",
    "projects_restricted_cluster_target",
    "projects_restrictions",
    "resources",
    "snapshot_expiry",
    "snapshot_expiry_creation",
    "storage",
    "virtual-machines",
];

pub fn routes() -> Routes {
    let routes = Routes::new().route("/1.0", get(server)).route("/1.0/certificates", post(enrol));
    routes.route(
        "/1.0/cluster",
        get(async || done(json!({"server_name": "nodeherd", "enabled": true, "member_config": []}))),
    )
}

async fn server(State(control): Service, context: Option<Extension<Context>>) -> Response {
    let mut server = json!({
        "api_extensions": EXTENSIONS, "api_status": "stable", "api_version": "1.0", "auth": "untrusted", "auth_methods": ["tls"], "public": false,
    });
    if let Some(Extension(context)) = context {
        server["auth"] = json!("trusted");
        server["config"] = json!({});
        server["environment"] = json!({
            "server": "nodeherd",
            "server_name": "nodeherd",
            "server_version": env!("CARGO_PKG_VERSION"),
            "server_clustered": true,
            "certificate_fingerprint": control.https().map(|(_, fingerprint)| fingerprint).unwrap_or_default(),
            "project": context.caller.grant.project.as_ref().map_or("default", |project| project.as_str()),
        });
    }
    done(server)
}

async fn enrol(
    State(control): Service,
    certificate: Option<Extension<ClientCertificate>>,
    Body(body): Body<CertificatePost>,
) -> Reply<Response> {
    let refused = |why| Failure::new(StatusCode::FORBIDDEN, why);
    let Extension(ClientCertificate(fingerprint)) =
        certificate.ok_or_else(|| refused("enrol over HTTPS, with a client certificate"))?;
    let token = [body.trust_token, body.password]
        .into_iter()
        .flatten()
        .find_map(|text| TrustToken::decode(&text).ok());
    let token = token.ok_or_else(|| {
        refused("there is no password; use a token from `nodeherd token create NAME --lxc`")
    })?;
    control.auth.enrol_certificate(&token.secret, &fingerprint).await?;
    Ok(created(url(&["certificates", &fingerprint]), ()))
}
