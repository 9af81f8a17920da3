//! Revisions, undoing and pausing, and the audit log.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, Query, State};
use http::StatusCode;
use nodeherd_control::{Control, find_group};
use nodeherd_core::history::{Revision, undo_target};
use nodeherd_core::model::cluster::ClusterState;
use nodeherd_core::model::name::{Name, Owner};
use nodeherd_core::model::text::quoted;
use nodeherd_wire::v1::{AuditList, NodeGroupBody, RevisionBody, RevisionList, UndoBody};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::clusters::InCluster;
use super::nodegroups::InGroup;
use super::rules::InRule;
use super::{Routes, Service};
use crate::error::{Failure, Reply};
use crate::extract::{Base, Context};

const PAGE: u32 = 100;
const LONGEST_PAGE: u32 = 1000;

pub fn routes() -> Routes {
    (Routes::new().routes(routes!(cluster_history)).routes(routes!(audit)))
        .routes(routes!(nodegroup_history))
        .routes(routes!(nodegroup_undo))
        .routes(routes!(rule_history))
        .routes(routes!(rule_undo))
        .routes(routes!(pause))
        .routes(routes!(resume))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Latest {
    /// How many at most: by default 100, and never more than 1000.
    limit: Option<u32>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Earlier {
    /// Only entries with a lower id.
    before: Option<u64>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Target {
    /// The revision. By default it is the latest that differs from the present one in more than its size.
    to: Option<u64>,
}

impl Latest {
    fn size(&self) -> u32 {
        self.limit.unwrap_or(PAGE).min(LONGEST_PAGE)
    }
}

/// A group or rule, which may have been deleted, with its revisions.
struct Subject {
    state: Arc<ClusterState>,
    owner: Owner,
    revisions: Vec<Revision>,
}

impl Subject {
    async fn find(
        control: &Control,
        context: &Context,
        cluster: &str,
        kind: fn(Name) -> Owner,
        id: &str,
    ) -> Reply<Self> {
        let state = control.clusters.get(&context.caller, cluster).await?;
        let unknown = |_| Failure::new(StatusCode::NOT_FOUND, format!("{} could not be found", quoted(id)));
        let mut owner = kind(id.parse().map_err(unknown)?);
        if let (Owner::Group(_), Some(group)) = (&owner, state.group(id)) {
            owner = group.owner();
        }
        Ok(Self { revisions: control.groups.revisions(&state, &owner).await?, state, owner })
    }

    fn undo(&self, context: &Context, to: Option<u64>) -> Reply<Json<UndoBody>> {
        let target = undo_target(&self.revisions, to).map_err(|problem| problem.about(&self.owner))?;
        Ok(Json(UndoBody::new(&self.state.cluster.name, &self.owner, target, &context.caller)?))
    }
}

/// Lists the latest revisions of all groups and rules of a cluster.
#[utoipa::path(get, path = "/v1/clusters/{cluster}/history", tag = "history", params(InCluster, Latest),
    responses((status = 200, description = "The revisions", body = RevisionList)))]
async fn cluster_history(
    State(control): Service,
    context: Context,
    Path(path): Path<InCluster>,
    Query(latest): Query<Latest>,
) -> Reply<Json<RevisionList>> {
    let state = control.clusters.get(&context.caller, &path.cluster).await?;
    let pairs = control.groups.latest_revisions(&state, latest.size(), 0).await?;
    let revisions =
        pairs.iter().map(|(revision, earlier)| RevisionBody::new(revision, earlier.as_ref())).collect();
    Ok(Json(RevisionList { revisions }))
}

/// Lists the revisions of a group, which may have been deleted: who, when, and what differed.
#[utoipa::path(get, path = "/v1/clusters/{cluster}/nodegroups/{nodegroup}/history", tag = "history", params(InGroup),
    responses((status = 200, description = "The revisions", body = RevisionList)))]
async fn nodegroup_history(
    State(control): Service,
    context: Context,
    Path(path): Path<InGroup>,
) -> Reply<Json<RevisionList>> {
    let subject = Subject::find(&control, &context, &path.cluster, Owner::Group, &path.nodegroup).await?;
    Ok(Json(RevisionList::of_one(&subject.revisions)))
}

/// Returns the object that takes a group back to an earlier revision, for `/v1/plan` and `/v1/apply`.
#[utoipa::path(get, path = "/v1/clusters/{cluster}/nodegroups/{nodegroup}/undo", tag = "history", params(InGroup, Target),
    responses((status = 200, description = "The object", body = UndoBody)))]
async fn nodegroup_undo(
    State(control): Service,
    context: Context,
    Path(path): Path<InGroup>,
    Query(target): Query<Target>,
) -> Reply<Json<UndoBody>> {
    Subject::find(&control, &context, &path.cluster, Owner::Group, &path.nodegroup)
        .await?
        .undo(&context, target.to)
}

/// Lists the revisions of a rule, which may have been deleted.
#[utoipa::path(get, path = "/v1/clusters/{cluster}/rules/{rule}/history", tag = "history", params(InRule),
    responses((status = 200, description = "The revisions", body = RevisionList)))]
async fn rule_history(
    State(control): Service,
    context: Context,
    Path(path): Path<InRule>,
) -> Reply<Json<RevisionList>> {
    let subject = Subject::find(&control, &context, &path.cluster, Owner::Rule, &path.rule).await?;
    Ok(Json(RevisionList::of_one(&subject.revisions)))
}

/// Returns the object that takes a rule back to an earlier revision, for `/v1/plan` and `/v1/apply`.
#[utoipa::path(get, path = "/v1/clusters/{cluster}/rules/{rule}/undo", tag = "history", params(InRule, Target),
    responses((status = 200, description = "The object", body = UndoBody)))]
async fn rule_undo(
    State(control): Service,
    context: Context,
    Path(path): Path<InRule>,
    Query(target): Query<Target>,
) -> Reply<Json<UndoBody>> {
    Subject::find(&control, &context, &path.cluster, Owner::Rule, &path.rule).await?.undo(&context, target.to)
}

type Accepted = Reply<(StatusCode, Json<NodeGroupBody>)>;

async fn set_paused(
    control: &Arc<Control>,
    context: &Context,
    base: &str,
    path: &InGroup,
    is_paused: bool,
) -> Accepted {
    let state = control.groups.set_paused(&context.caller, &path.cluster, &path.nodegroup, is_paused).await?;
    Ok((
        StatusCode::ACCEPTED,
        Json(NodeGroupBody::new(&state, &*find_group(&state, &path.nodegroup)?, base, control.now())),
    ))
}

/// Stops a group's rollout where it is. New Nodes still get its keys, and it still scales and heals.
#[utoipa::path(post, path = "/v1/clusters/{cluster}/nodegroups/{nodegroup}/actions/pause", tag = "nodegroups", params(InGroup),
    responses((status = 202, description = "It is paused", body = NodeGroupBody)))]
async fn pause(
    State(control): Service,
    context: Context,
    Base(base): Base,
    Path(path): Path<InGroup>,
) -> Accepted {
    set_paused(&control, &context, &base, &path, true).await
}

/// Lets a group's rollout go on.
#[utoipa::path(post, path = "/v1/clusters/{cluster}/nodegroups/{nodegroup}/actions/resume", tag = "nodegroups", params(InGroup),
    responses((status = 202, description = "It goes on", body = NodeGroupBody)))]
async fn resume(
    State(control): Service,
    context: Context,
    Base(base): Base,
    Path(path): Path<InGroup>,
) -> Accepted {
    set_paused(&control, &context, &base, &path, false).await
}

/// Lists the latest writes. A tenant cannot.
#[utoipa::path(get, path = "/v1/audit", tag = "history", params(Latest, Earlier),
    responses((status = 200, description = "A page of the audit log", body = AuditList)))]
async fn audit(
    State(control): Service,
    context: Context,
    Query(latest): Query<Latest>,
    Query(earlier): Query<Earlier>,
) -> Reply<Json<AuditList>> {
    let entries = control.audit_log.audit(&context.caller, earlier.before, latest.size()).await?;
    Ok(Json(AuditList { entries: entries.into_iter().map(Into::into).collect() }))
}
