//! The mutating webhook for Nodes, and the validating one for groups and rules.

use std::sync::Arc;

use axum::Json;
use axum::extract::{FromRequest, Path, Request, State};
use nodeherd_control::{Control, Review};
use nodeherd_wire::admission::Review as NodeReview;
use nodeherd_wire::crd::{self, ObjectReview};
use nodeherd_wire::tree::MAX_VALUES;
use serde_json::Value;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::error::Reply;
use crate::extract::{Body, JsonText, LARGE, bad_body};
use crate::v1::InCluster;

pub fn routes() -> OpenApiRouter<Arc<Control>> {
    OpenApiRouter::new().routes(routes!(admit)).routes(routes!(review_object))
}

/// Answers an API server's `AdmissionReview` for a Node that registers. A failure is left to the
/// webhook's failure policy.
#[utoipa::path(post, path = "/admission/{cluster}", tag = "admission", security(()), params(InCluster), request_body = Object,
    responses((status = 200, description = "The AdmissionReview with its response", body = Object)))]
async fn admit(
    State(control): State<Arc<Control>>,
    Path(path): Path<InCluster>,
    Body(review): Body<NodeReview>,
) -> Reply<Json<Value>> {
    let patch = control.admission.admit(&path.cluster, &review.node().unwrap_or_default()).await?;
    Ok(Json(review.allow(&patch)))
}

/// Answers an API server's `AdmissionReview` for one of nodeherd's objects. It refuses one that is invalid by
/// itself, and warns of what a change would do. The cluster must be given by its uuid.
#[utoipa::path(post, path = "/admission/{cluster}/objects", tag = "admission", security(()), params(InCluster),
    request_body = Object,
    responses((status = 200, description = "The AdmissionReview with its response", body = Object)))]
async fn review_object(
    State(control): State<Arc<Control>>,
    Path(path): Path<InCluster>,
    request: Request,
) -> Reply<Json<Value>> {
    let state = control.applier.reviewed_cluster(&path.cluster).await?;
    // It holds the object twice, each with two specs.
    let JsonText(text) = JsonText::<LARGE, MAX_VALUES>::from_request(request, &()).await?;
    let review: ObjectReview =
        serde_json::from_slice(&text).map_err(|_| bad_body("is no AdmissionReview"))?;
    let Some(mut object) = review.subject().and_then(crd::read) else { return Ok(Json(review.allow(&[]))) };
    if review.is_deletion() {
        object.problems.clear();
    }
    let errors = object.problems.iter().filter(|problem| problem.is_error());
    let errors: Vec<_> = errors.take(20).map(|error| error.message.as_str()).collect();
    if !errors.is_empty() {
        return Ok(Json(review.deny(&errors.join("; "))));
    }
    let mut warnings: Vec<_> = object.problems.iter().map(|warning| warning.message.clone()).collect();
    match control.applier.review(&state, object, review.is_deletion()).await {
        Review::Planned(preview, doubts) => {
            warnings.extend(crd::warnings(&(*preview).into()));
            warnings.extend(doubts.into_iter().map(|doubt| doubt.message));
        }
        Review::Stalled(problems) => {
            warnings.extend(
                problems
                    .iter()
                    .map(|problem| format!("it is Stalled until this is mended: {}", problem.message)),
            );
        }
        Review::Unjudged(why) => {
            warnings.push(format!("could not judge it now, and will once it is stored: {why}"));
        }
    }
    Ok(Json(review.allow(&warnings)))
}
