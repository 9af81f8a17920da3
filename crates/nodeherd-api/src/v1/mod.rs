//! `/v1`: Magnum's dialect.

mod apply;
mod clusters;
mod doctor;
mod drains;
mod explain;
mod files;
mod history;
mod metrics;
mod nodegroups;
mod operations;
mod pods;
mod release;
mod rules;
mod sign_in;
mod status;
mod tokens;

use std::sync::Arc;

use http::{StatusCode, Uri};
use nodeherd_control::Control;
use nodeherd_wire::v1::ListQuery;
use utoipa_axum::router::OpenApiRouter;

pub use self::clusters::InCluster;
use crate::error::Failure;

type Routes = OpenApiRouter<Arc<Control>>;
type Service = axum::extract::State<Arc<Control>>;

const MAKES_NO_CLUSTERS: &str = "nodeherd makes no clusters and has no templates; \
    register a cluster that already runs with `nodeherd cluster add NAME --kubeconfig FILE`";

pub fn routes() -> Routes {
    apply::routes()
        .merge(clusters::routes())
        .merge(doctor::routes())
        .merge(drains::routes())
        .merge(pods::routes())
        .merge(explain::routes())
        .merge(files::routes())
        .merge(history::routes())
        .merge(metrics::routes())
        .merge(nodegroups::routes())
        .merge(operations::routes())
        .merge(release::routes())
        .merge(rules::routes())
        .merge(sign_in::routes())
        .merge(status::routes())
        .merge(tokens::routes())
}

/// Answers for every path that is no route.
pub async fn unserved(uri: Uri) -> Failure {
    match uri.path().split('/').collect::<Vec<_>>()[..] {
        ["", "v1", "clustertemplates", ..] => Failure::new(StatusCode::BAD_REQUEST, MAKES_NO_CLUSTERS),
        ["", "v1", "certificates", ..] => Failure::new(
            StatusCode::BAD_REQUEST,
            "nodeherd gives out no credentials for clusters; with Terraform, name the cluster in `cluster_id` and drop its data source",
        ),
        ["", "clusters" | "clustertemplates", ..] => {
            Failure::new(StatusCode::NOT_FOUND, "no such route; the endpoint must end in /v1")
        }
        _ => Failure::new(StatusCode::NOT_FOUND, "no such route; /v1/openapi.json lists them"),
    }
}

/// The URL of the next page of a list.
fn next_url(base: &str, path: &str, query: Option<ListQuery>) -> Option<String> {
    Some(format!("{base}/v1{path}?{}", serde_urlencoded::to_string(query?).ok()?))
}
