//! `plan` and `apply`: a whole set of objects, previewed or committed in one transaction.

mod compare;
mod preview;
mod review;
mod served;

pub use self::review::Review;

use std::collections::BTreeMap;
use std::sync::Arc;

use nodeherd_core::change::Permit;
use nodeherd_core::edit;
use nodeherd_core::gitops::managed;
use nodeherd_core::hosts::Fleet;
use nodeherd_core::input::{Input, Proposal};
use nodeherd_core::model::access::Caller;
use nodeherd_core::model::scope::WriteScope;
use nodeherd_core::preview::Preview;
use nodeherd_core::release::check_not_released;

use self::preview::{Planned, Request, resolve};
use crate::auth::{require_admin, require_writer};
use crate::changes::{ATTEMPTS, Changes, ImpactWanted, Judged, admit};
use crate::connections::{Connections, Purpose};
use crate::context::Context;
use crate::error::Error;
use crate::gitops::Gitops;
use crate::reconcile::Reconcilers;

/// How an apply goes about it.
#[derive(Debug, Clone, Default)]
pub struct ApplyOptions {
    /// Write to clusters that another installation serves, or that have another name on record.
    pub take_over: bool,
    /// Go ahead although some Nodes have a conflict.
    pub allow_conflicts: bool,
    /// The fingerprint of the plan that the user agreed to.
    pub confirm: Option<String>,
    /// Clusters to leave out, each with the reason to report.
    pub skip: BTreeMap<String, String>,
    /// Which effects on pods the preview tells of.
    pub impact: ImpactWanted,
}

/// Previews and commits whole sets of objects.
pub struct Applier {
    pub(crate) context: Arc<Context>,
    pub(crate) connections: Arc<Connections>,
    pub(crate) gitops: Arc<Gitops>,
    pub(crate) changes: Arc<Changes>,
    pub(crate) reconcilers: Arc<Reconcilers>,
    /// The turns of the validating webhook.
    pub(crate) reviews: tokio::sync::Semaphore,
}

impl Applier {
    /// Previews a set of objects. It stores nothing, takes no Lease and needs only the right to read.
    pub async fn plan(&self, caller: &Caller, input: &Input) -> Result<Preview, Error> {
        self.plan_with(caller, input, &ApplyOptions::default()).await
    }

    /// The same, with only the harm to pods that these objects add to what is under way.
    pub async fn plan_own_impact(&self, caller: &Caller, input: &Input) -> Result<Preview, Error> {
        self.plan_with(
            caller,
            input,
            &ApplyOptions { impact: ImpactWanted::OfChange, ..ApplyOptions::default() },
        )
        .await
    }

    async fn plan_with(
        &self,
        caller: &Caller,
        input: &Input,
        options: &ApplyOptions,
    ) -> Result<Preview, Error> {
        let probes = self.connections.probes(caller, input, Purpose::Read).await?;
        let request = Request { caller, input, probes: &probes, options, purpose: Purpose::Read };
        Ok(self.plan_all(request, &self.context.clusters(caller).await?).await?.preview)
    }

    /// Commits a set of objects and wakes the loops. A cluster that cannot be seen, or that another installation
    /// serves, is left out and reported.
    ///
    /// Anything wrong with the objects stops it all, unless they are a server's own files. There an object that is
    /// invalid or has an unapproved hazard is held, and what is stored from them is closed to other writers.
    pub async fn apply(
        &self,
        caller: &Caller,
        input: &Input,
        options: &ApplyOptions,
    ) -> Result<Preview, Error> {
        require_writer(caller)?;
        if !input.clusters.is_empty() || !input.fleet.is_empty() || options.take_over {
            require_admin(
                caller,
                "only an admin declares clusters, host groups and projects, or takes over",
            )?;
        }
        let probes = self.connections.probes(caller, input, Purpose::Write).await?;
        let request = Request { caller, input, probes: &probes, options, purpose: Purpose::Write };
        for _ in 0..ATTEMPTS {
            match self.try_to_apply(request).await {
                Err(Error::Outdated) if options.confirm.is_none() => {}
                outcome => return outcome,
            }
        }
        Err(Error::Outdated)
    }

    async fn try_to_apply(&self, request: Request<'_>) -> Result<Preview, Error> {
        let Request { caller, input, options, .. } = request;
        let mut planned = self.plan_all(request, &self.context.clusters(caller).await?).await?;
        let clusters = &planned.preview.clusters;
        let errors: Vec<_> =
            clusters.iter().flat_map(|cluster| input.locate(&cluster.name, cluster.errors())).collect();
        if !errors.is_empty() && !options.allow_conflicts {
            return Err(Error::Input(errors));
        }
        if options.confirm.as_ref().is_some_and(|confirmed| *confirmed != planned.preview.fingerprint) {
            return Err(Error::Outdated);
        }
        for cluster in &mut planned.preview.clusters {
            if let Some(refusal) = cluster.managed_elsewhere.take().filter(|_| !options.take_over) {
                cluster.summary = Err(refusal);
                cluster.harms.clear();
                cluster.holds.clear();
                cluster.impact = None;
                planned.judged.remove(&cluster.name);
            }
        }
        let judgements = planned.judged.values().map(|judged| judged.judgement.clone()).collect();
        let permit = admit(judgements, planned.hosts.as_ref(), &caller.consent, || planned.preview.clone())?;
        self.commit(request, &permit, planned).await
    }

    async fn commit(
        &self,
        request: Request<'_>,
        permit: &Permit,
        planned: Planned,
    ) -> Result<Preview, Error> {
        let Request { caller, input, options, .. } = request;
        let Planned { mut preview, judged, hosts, stored_fingerprint } = planned;
        let mut write = self.context.store.begin().await?;
        let mut stored = write.clusters().await?;
        stored.retain(|state| caller.sees(&state.cluster.project));
        let fleet = write.fleet().await?;
        let mut after = Fleet::clone(&fleet);
        preview.fleet = after.declare(&input.fleet).map_err(Error::Input)?;
        let mut resolution = resolve(&self.context, request, &stored, &after)?;
        // The holds were found before the transaction, and must still be the whole truth.
        if (input.is_served || options.confirm.is_some())
            && stored_fingerprint != preview::fingerprint(input, &resolution, &fleet)
        {
            return Err(Error::Outdated);
        }

        let changes_hosts = hosts.is_some() && after != *fleet;
        if changes_hosts {
            if !input.is_served {
                self.gitops.guard_fleet(&fleet, &after)?;
            }
            write.save_fleet(permit.cover_hosts(fleet, after)?).await?;
        }
        if input.is_served {
            self.gitops.follow_input(&mut write, input, &stored, &resolution).await?;
        }
        let mut saved = Vec::new();
        for cluster in &mut preview.clusters {
            let (Some(judged), Some(mut proposal)) =
                (judged.get(&cluster.name), resolution.proposals.remove(&cluster.name))
            else {
                continue;
            };
            if let Some(before) = proposal.before.as_ref().filter(|_| !caller.is_admin()) {
                // An apply calls a release off, and only an admin can have begun it.
                check_not_released(before)?;
            }
            if !self.make_ready(&mut proposal, judged, input, changes_hosts)? {
                continue;
            }
            cluster.generation = Some(proposal.after.cluster.generation);
            let state = write.save(permit.cover(proposal.before, proposal.after)?).await?;
            saved.push((judged.mandate(&state), state));
        }
        write.commit().await?;
        for (mandate, state) in saved {
            self.reconcilers.carry_out(&state, options.take_over, mandate);
        }
        Ok(preview)
    }

    /// Readies a proposal to be saved, and says whether it is to be.
    fn make_ready(
        &self,
        proposal: &mut Proposal,
        judged: &Judged,
        input: &Input,
        changes_hosts: bool,
    ) -> Result<bool, Error> {
        let now = self.context.now();
        let holds = &judged.preview.holds;
        proposal.withhold(holds, now);
        judged.complete(proposal, now);
        judged.adopt_record(&mut proposal.after);
        let files = proposal.declarations.clone().unwrap_or_default();
        let before = proposal.before.clone();
        if input.is_served {
            managed::mark_managed(&mut proposal.after, &files, holds.clone());
            if self.gitops.has_judged_files() && before.as_deref() == Some(&proposal.after) {
                return Ok(false);
            }
            // Files name every group each time. Only what can mend a group gives it another try.
            if changes_hosts || before.is_some_and(|before| before.credentials != proposal.after.credentials)
            {
                edit::retry(&mut proposal.after, &WriteScope::All, now);
            }
        } else {
            before.map_or(Ok(()), |before| self.gitops.guard_files(&before, &mut proposal.after))?;
            let named = proposal.named();
            edit::retry(&mut proposal.after, &named, now);
        }
        let generation = proposal.after.advance();
        if files.has_cluster() {
            proposal.after.cluster.named_at = Some(generation);
        }
        Ok(true)
    }
}
