//! Judging a change to one object of the Kubernetes API, before the API server stores it.

use std::sync::Arc;
use std::time::Duration;

use nodeherd_core::input::CustomResource;
use nodeherd_core::model::access::Caller;
use nodeherd_core::model::cluster::ClusterState;
use nodeherd_core::model::problem::{Kind, Problem};
use nodeherd_core::preview::ClusterPreview;

use super::Applier;
use crate::admission::CustomSource;
use crate::changes::{ImpactWanted, Judging};
use crate::connections::Purpose;
use crate::error::Error;

/// The API server waits 10 s.
const ANSWER_WITHIN: Duration = Duration::from_secs(7);

/// What would come of a change to one object.
#[derive(Debug)]
pub enum Review {
    /// It does not fit with the rest, which may yet change.
    Stalled(Vec<Problem>),
    /// Its plan, as if nothing else changed.
    Planned(Box<ClusterPreview>, Vec<Problem>),
    /// It could not be judged, for this reason.
    Unjudged(String),
}

impl Applier {
    /// The cluster whose objects the webhook is asked about. An API server brings no credential, and the answer names
    /// pods, so only the uuid will do, which it has from the webhook's configuration.
    pub async fn reviewed_cluster(&self, uuid: &str) -> Result<Arc<ClusterState>, Error> {
        let state = self.context.store.cluster(uuid).await?;
        let is_right = |state: &Arc<ClusterState>| {
            state.cluster.uuid == uuid && self.reconcilers.admission.follows_crds_of(state)
        };
        state
            .filter(is_right)
            .ok_or_else(|| Error::refused(Kind::Missing, "this server follows no objects of such a cluster"))
    }

    /// Judges writing an object, or deleting it. It changes nothing.
    pub async fn review(&self, state: &ClusterState, object: CustomResource, is_deletion: bool) -> Review {
        let source = self.reconcilers.admission.custom.borrow().clone();
        let Some(source) = source else {
            return Review::Unjudged("the server has yet to read the objects".into());
        };
        let judge = async {
            // Each holds a plan of every Node, so few are made at once.
            let _turn = self.reviews.acquire().await;
            self.judge_change(&source, state, object, is_deletion).await
        };
        match tokio::time::timeout(ANSWER_WITHIN, Box::pin(judge)).await {
            Ok(review) => review.unwrap_or_else(|error| Review::Unjudged(error.to_string())),
            Err(_) => Review::Unjudged(format!("that took more than {} s", ANSWER_WITHIN.as_secs())),
        }
    }

    async fn judge_change(
        &self,
        source: &CustomSource,
        state: &ClusterState,
        object: CustomResource,
        is_deletion: bool,
    ) -> Result<Review, Error> {
        let owner = object.declared.owner();
        let mut resources = source.resources.clone();
        if is_deletion {
            resources.objects.remove(&owner);
            resources.parting_approvals.extend(object.approvals);
        } else {
            resources.objects.insert(owner.clone(), Arc::new(object));
        }
        let input = source.input(resources);
        let now = self.context.now();
        let probes = self.connections.probes(&Caller::LOCAL, &input, Purpose::Read).await?;
        let hosts = self.context.store.fleet().await?;
        let mut resolution = input.resolve(&self.context.store.clusters().await?, &probes, now);
        let of_machines = input.check_machines(&resolution, &hosts, &Caller::LOCAL);
        let of_operations =
            input.check_operations(&resolution, &Caller::LOCAL, self.context.operations_refusal());
        let problems = resolution
            .problems
            .into_iter()
            .chain(of_machines)
            .chain(of_operations)
            .map(|(_, problem)| problem);
        let mut problems: Vec<_> =
            problems.filter(|problem| problem.owner.as_ref() == Some(&owner)).collect();
        if problems.iter().any(Problem::is_error) {
            return Ok(Review::Stalled(problems));
        }
        let proposal = resolution.proposals.remove(&state.cluster.name);
        let mut proposal = proposal.ok_or_else(|| Error::missing("cluster", state.cluster.name.as_str()))?;
        proposal.keep_only(&owner, now);
        proposal.outcomes.retain(|other, _| *other == owner);
        let observed = self.changes.observe(&proposal.after, Purpose::Read).await?;
        let how = Judging {
            hosts_before: &hosts,
            hosts_after: &hosts,
            is_kept_in_force: true,
            impact: ImpactWanted::FromNow,
            prunes: None,
            predecessor: None,
        };
        let judged = self.changes.judge(&mut proposal, &observed, how).await?;
        problems.extend(judged.warnings);
        Ok(Review::Planned(Box::new(judged.preview), problems))
    }
}
