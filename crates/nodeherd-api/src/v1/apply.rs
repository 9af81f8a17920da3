//! Whole sets of objects.

use axum::Json;
use axum::extract::State;
use nodeherd_control::{ApplyOptions, Error};
use nodeherd_core::preview::Preview;
use nodeherd_wire::crd;
use nodeherd_wire::tree::MAX_VALUES;
use nodeherd_wire::v1::{ApplyRequest, Plan, ProblemBody};
use utoipa_axum::routes;

use super::{Routes, Service};
use crate::error::{Failure, Reply};
use crate::extract::{Context, JsonText, LARGE, bad_body};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(plan)).routes(routes!(apply))
}

fn reply(preview: Preview, mut warnings: Vec<ProblemBody>) -> Json<Plan> {
    let plan = Plan::from(preview);
    warnings.extend(plan.warnings);
    Json(Plan { warnings, ..plan })
}

/// Previews a set of objects. It stores nothing, takes no Lease, and takes a read-only token.
#[utoipa::path(post, path = "/v1/plan", tag = "apply", request_body = ApplyRequest,
    responses((status = 200, description = "What an apply would do", body = Plan)))]
async fn plan(
    State(control): Service,
    context: Context,
    JsonText(body): JsonText<LARGE, MAX_VALUES>,
) -> Reply<Json<Plan>> {
    let (request, objects) = ApplyRequest::split(&body).map_err(bad_body)?;
    let (mut input, warnings) = request.decode_split(&objects).map_err(Failure::of_objects)?;
    input.spares_operations = context.caller.grant.project.is_some();
    let preview = if request.against_objects {
        control.applier.plan_against_objects(&context.caller, input, crd::read).await?
    } else {
        control.applier.plan(&context.caller, &input).await?
    };
    Ok(reply(preview, warnings))
}

/// Checks the end state of a set of objects, and commits it in one transaction.
#[utoipa::path(post, path = "/v1/apply", tag = "apply", request_body = ApplyRequest,
    responses((status = 200, description = "What has been set in motion", body = Plan)))]
async fn apply(
    State(control): Service,
    context: Context,
    JsonText(body): JsonText<LARGE, MAX_VALUES>,
) -> Reply<Json<Plan>> {
    let (request, objects) = ApplyRequest::split(&body).map_err(bad_body)?;
    let (mut input, warnings) = request.decode_split(&objects).map_err(Failure::of_objects)?;
    input.spares_operations = context.caller.grant.project.is_some();
    let options = ApplyOptions {
        take_over: request.take_over,
        allow_conflicts: request.allow_conflicts,
        confirm: request.confirm,
        skip: request.skip,
        ..ApplyOptions::default()
    };
    let with_warnings = |mut preview: Box<Preview>| {
        preview.problems.extend(warnings.iter().map(|warning| (warning.object, warning.to_problem())));
        preview
    };
    let preview =
        control.applier.apply(&context.caller, &input, &options).await.map_err(|error| match error {
            Error::DryRun(preview) => Error::DryRun(with_warnings(preview)),
            Error::Unagreed(preview) => Error::Unagreed(with_warnings(preview)),
            other => other,
        })?;
    Ok(reply(preview, warnings))
}
