//! Working out what a set of objects does, in every cluster that it reaches.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::join_all;
use nodeherd_core::change::{agreement, can_move_machines};
use nodeherd_core::hosts::Fleet;
use nodeherd_core::input::{Input, Probes, Proposal, Resolution};
use nodeherd_core::model::access::Caller;
use nodeherd_core::model::cluster::ClusterState;
use nodeherd_core::model::machine::ProviderScope;
use nodeherd_core::model::name::{Name, Owner};
use nodeherd_core::model::problem::Located;
use nodeherd_core::preview::{ClusterPreview, Preview};
use nodeherd_core::record;

use super::{Applier, ApplyOptions};
use crate::changes::{ImpactWanted, Judged, Judging, Observed};
use crate::connections::Purpose;
use crate::context::Context;
use crate::error::Error;

/// One `plan` or `apply`.
#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    pub caller: &'a Caller,
    pub input: &'a Input,
    pub probes: &'a Probes,
    pub options: &'a ApplyOptions,
    pub purpose: Purpose,
}

/// A request that has been judged.
pub(super) struct Planned {
    pub preview: Preview,
    /// The clusters that could be planned.
    pub judged: BTreeMap<Name, Judged>,
    /// The hosts as the request leaves them, unless that change has to wait.
    pub hosts: Option<Fleet>,
    pub stored_fingerprint: String,
}

/// A proposal, with its cluster or why that cannot be seen.
pub(super) type Seen = (Proposal, Result<Observed, String>);

/// `fleet` is the hosts as the input leaves them.
pub(super) fn resolve(
    context: &Context,
    request: Request<'_>,
    stored: &[Arc<ClusterState>],
    fleet: &Fleet,
) -> Result<Resolution, Error> {
    let Request { caller, input, probes, .. } = request;
    let mut resolution = input.resolve(stored, probes, context.now());
    resolution.problems.extend(input.check_machines(&resolution, fleet, caller));
    // A plan with no server is for a server elsewhere, which may well allow them.
    let refusal =
        context.operations_refusal().filter(|_| context.is_server() || request.purpose == Purpose::Write);
    resolution.problems.extend(input.check_operations(&resolution, caller, refusal));
    resolution.problems.extend(input.invalid.iter().cloned());
    let stops_all =
        |located: &Located| located.1.is_error() && !(input.is_served && input.is_of_one_member(located));
    if resolution.problems.iter().any(stops_all) {
        return Err(Error::Input(resolution.problems));
    }
    Ok(resolution)
}

pub(super) fn fingerprint(input: &Input, resolution: &Resolution, fleet: &Fleet) -> String {
    resolution.fingerprint() + &fleet.fingerprint(&input.fleet)
}

impl Applier {
    pub(super) async fn plan_all(
        &self,
        request: Request<'_>,
        stored: &[Arc<ClusterState>],
    ) -> Result<Planned, Error> {
        let Request { caller, input, .. } = request;
        if !input.fleet.is_empty() && caller.grant.project.is_some() {
            return Err(Error::Forbidden("a tenant cannot plan host groups or projects"));
        }
        let hosts_before = self.context.store.fleet().await?;
        let mut hosts_after = Fleet::clone(&hosts_before);
        let fleet = hosts_after.declare(&input.fleet).map_err(Error::Input)?;
        let resolution = resolve(&self.context, request, stored, &hosts_after)?;
        let stored_fingerprint = fingerprint(input, &resolution, &hosts_before);
        let Resolution { mut proposals, mut problems } = resolution;

        // Nobody is to be asked about a change that would then be refused.
        for proposal in proposals.values().filter(|_| request.purpose == Purpose::Write && !input.is_served) {
            proposal
                .before
                .as_ref()
                .map_or(Ok(()), |before| self.gitops.guard_files(before, &mut proposal.after.clone()))?;
        }
        let moves_machines = can_move_machines(&hosts_before, &hosts_after);
        let is_on_hosts = |state: &&Arc<ClusterState>| {
            state.live_machines().any(|machine| matches!(machine.scope, ProviderScope::Lxd(_)))
        };
        for state in stored.iter().filter(|_| moves_machines).filter(is_on_hosts) {
            proposals
                .entry(state.cluster.name.clone())
                .or_insert_with(|| input.bystander(state))
                .name_machine_groups();
        }
        let seen =
            join_all(proposals.into_values().map(|proposal| self.observe_one(proposal, request))).await;
        let how = Judging {
            hosts_before: &hosts_before,
            hosts_after: &hosts_after,
            is_kept_in_force: self.context.is_server(),
            impact: if input.is_served { ImpactWanted::None } else { request.options.impact },
            prunes: None,
            predecessor: None,
        };
        let (outcomes, hosts_go_ahead) = if input.is_served {
            Box::pin(self.judge_served(&seen, request, &problems, how)).await
        } else {
            (join_all(seen.iter().map(|seen| self.judge_one(seen, input, how))).await, true)
        };

        let mut judged = BTreeMap::new();
        let mut clusters = Vec::new();
        for ((proposal, observed), outcome) in seen.into_iter().zip(outcomes) {
            if let Ok(observed) = observed {
                self.changes.hand_on(&proposal.after, observed);
            }
            match outcome {
                Ok(mut verdict) => {
                    problems
                        .extend(input.locate(&verdict.preview.name, std::mem::take(&mut verdict.warnings)));
                    clusters.push(verdict.take_preview());
                    judged.insert(proposal.after.cluster.name, verdict);
                }
                Err(error) => clusters.push(ClusterPreview::new(&proposal, Err(error))),
            }
        }
        // With a cluster left out, nobody can say what the hosts' change does to its machines.
        let is_unjudged = |cluster: &ClusterPreview| {
            cluster.summary.is_err()
                && stored.iter().filter(is_on_hosts).any(|state| state.cluster.name == cluster.name)
        };
        let hosts_go_ahead = hosts_go_ahead && !(moves_machines && clusters.iter().any(is_unjudged));
        let agreement = agreement(judged.values().map(|judged: &Judged| &judged.judgement));
        let fingerprint = stored_fingerprint.clone() + agreement.as_deref().unwrap_or_default();
        let preview = Preview {
            fingerprint,
            agreement,
            changes: Vec::new(),
            problems,
            stops: Vec::new(),
            clusters,
            fleet,
        };
        Ok(Planned { preview, judged, hosts: hosts_go_ahead.then_some(hosts_after), stored_fingerprint })
    }

    async fn observe_one(&self, proposal: Proposal, request: Request<'_>) -> Seen {
        let skipped = request.options.skip.get(proposal.after.cluster.name.as_str());
        let observed = match proposal.error.as_ref().or(skipped) {
            Some(error) => Err(error.clone()),
            None => self
                .changes
                .observe(&proposal.after, request.purpose)
                .await
                .map_err(|error| error.to_string()),
        };
        (proposal, observed)
    }

    async fn judge_one(
        &self,
        (proposal, observed): &Seen,
        input: &Input,
        how: Judging<'_>,
    ) -> Result<Judged, String> {
        let observed = observed.as_ref()?;
        let cluster_record = observed.lease.record.as_ref();
        let mut proposal = proposal.clone();
        if !how.is_kept_in_force {
            record::adopt(&mut proposal.after, cluster_record);
        }
        let is_compared = input.compared.contains_key(&proposal.after.cluster.name);
        let prunes = |owner: &Owner| match cluster_record {
            _ if !input.may_prune(owner) => false,
            Some(known) => {
                !known.from_commands.contains(&record::mark(owner))
                    && known.definition_of(owner).is_some() == is_compared
            }
            None => !is_compared,
        };
        let how = Judging {
            prunes: if input.prune { Some(&prunes) } else { None },
            is_kept_in_force: how.is_kept_in_force || is_compared,
            ..how
        };
        self.changes.judge(&mut proposal, observed, how).await.map_err(|error| error.to_string())
    }
}
