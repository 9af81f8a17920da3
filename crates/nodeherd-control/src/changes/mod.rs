//! The path that every door takes.
//!
//! ```text
//! propose -> observe the cluster -> judge -> admit -> in one transaction: propose again, and save -> wake the loop
//! ```
//!
//! No cluster is read inside a transaction. If what is declared has changed by then, all of it starts again.

mod hosts;
mod judge;
mod pods;
mod restore;

use std::sync::Arc;

use nodeherd_core::change::{self, Judgement, NotAdmitted, Permit};
use nodeherd_core::history::{cluster_changes, revised_since};
use nodeherd_core::hosts::Fleet;
use nodeherd_core::input::Proposal;
use nodeherd_core::model::access::{Caller, Consent};
use nodeherd_core::model::cluster::ClusterState;
use nodeherd_core::model::name::Owner;
use nodeherd_core::model::problem::{Kind, Problem};
use nodeherd_core::preview::Preview;
use nodeherd_core::{edit, record, validate};

pub use self::judge::ImpactWanted;
pub(crate) use self::judge::{Judged, Judging, Observed};
pub(crate) use self::pods::index_pods;
use crate::auth::require_writer;
use crate::connections::{Connections, Purpose};
use crate::context::{Context, visible};
use crate::error::Error;
use crate::gitops::Gitops;
use crate::providers::Providers;
use crate::reconcile::Reconcilers;

/// How often a change is judged before it gives way to other writers. In each round one of them gets through.
pub(crate) const ATTEMPTS: usize = 32;

/// Judges, admits and stores changes.
pub struct Changes {
    pub(crate) context: Arc<Context>,
    pub(crate) connections: Arc<Connections>,
    pub(crate) gitops: Arc<Gitops>,
    pub(crate) providers: Arc<Providers>,
    pub(crate) reconcilers: Arc<Reconcilers>,
}

/// An edit of one stored cluster, while it is being made.
pub(crate) struct Edit {
    pub state: ClusterState,
    /// The groups and rules that the request is about, whether or not they change.
    pub named: Vec<Owner>,
    pub problems: Vec<Problem>,
}

/// How an edit is made.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct EditOptions {
    /// Write to a cluster that another installation serves.
    pub take_over: bool,
    /// With no server, only store it. The command does not wait for Nodes.
    pub is_only_stored: bool,
}

/// An edit that has been stored.
pub(crate) struct Made<T> {
    pub state: Arc<ClusterState>,
    pub warnings: Vec<Problem>,
    pub value: T,
}

/// Applies the one policy. A change that may not go ahead comes back as an error with its `preview`.
pub(crate) fn admit(
    judgements: Vec<Judgement>,
    hosts: Option<&Fleet>,
    consent: &Consent,
    preview: impl FnOnce() -> Preview,
) -> Result<Permit, Error> {
    let agreement = change::agreement(&judgements);
    change::admit(judgements, hosts, consent).map_err(|refusal| {
        let preview = Box::new(Preview { agreement, ..preview() });
        match refusal {
            NotAdmitted::DryRun => Error::DryRun(preview),
            NotAdmitted::Unagreed => Error::Unagreed(preview),
            NotAdmitted::Unjudged => Error::Outdated,
        }
    })
}

impl Changes {
    /// Makes an edit of one cluster, and wakes its loop. `change` may be called more than once.
    pub(crate) async fn make<T>(
        &self,
        caller: &Caller,
        cluster: &str,
        options: EditOptions,
        change: impl Fn(&mut Edit) -> Result<T, Error>,
    ) -> Result<Made<T>, Error> {
        for _ in 0..ATTEMPTS {
            match self.try_to_make(caller, cluster, options, &change).await {
                Err(Error::Outdated) => {}
                outcome => return outcome,
            }
        }
        Err(Error::Outdated)
    }

    async fn try_to_make<T>(
        &self,
        caller: &Caller,
        cluster: &str,
        options: EditOptions,
        change: &impl Fn(&mut Edit) -> Result<T, Error>,
    ) -> Result<Made<T>, Error> {
        // A client that cannot be asked gets its answer from the store alone, as it would from Magnum.
        let (permit, judged) = if self.context.is_server() && caller.consent == Consent::CannotAsk {
            (admit(Vec::new(), None, &caller.consent, Preview::default)?, None)
        } else {
            let (permit, judged) = Box::pin(self.judge_edit(caller, cluster, options, change)).await?;
            (permit, Some(judged))
        };

        let mut write = self.context.store.begin().await?;
        let before = visible(caller, write.cluster(cluster).await?, cluster)?;
        let mut base = ClusterState::clone(&before);
        if let Some(judged) = &judged {
            judged.adopt_record(&mut base);
        }
        let (mut proposal, mut problems, value) = self.propose(caller, before, base, change)?;
        if proposal.after.makes_machines() {
            let fleet = write.fleet().await?;
            problems.extend(validate::machines::change(
                proposal.before.as_deref(),
                &proposal.after,
                &fleet,
                caller,
            ));
        }
        let mut warnings = Error::check(problems)?;
        let now = self.context.now();
        if let Some(judged) = &judged {
            judged.complete(&mut proposal, now);
            warnings.extend(judged.warnings.iter().cloned());
        }
        let named = proposal.named();
        edit::retry(&mut proposal.after, &named, now);
        // Even if nothing differs, whoever waits for this write wants word of the Nodes as they are now.
        proposal.after.advance();
        let state = write.save(permit.cover(proposal.before, proposal.after)?).await?;
        write.commit().await?;

        let mandate = judged.and_then(|judged| judged.mandate(&state)).filter(|_| !options.is_only_stored);
        self.reconcilers.carry_out(&state, options.take_over, mandate);
        Ok(Made { state, warnings, value })
    }

    /// `base` is `before` with what has been learnt from the cluster.
    fn propose<T>(
        &self,
        caller: &Caller,
        before: Arc<ClusterState>,
        base: ClusterState,
        change: &impl Fn(&mut Edit) -> Result<T, Error>,
    ) -> Result<(Proposal, Vec<Problem>, T), Error> {
        require_writer(caller)?;
        let mut edit = Edit { state: base, named: Vec::new(), problems: Vec::new() };
        let value = change(&mut edit)?;
        let Edit { mut state, named, mut problems } = edit;
        self.gitops.guard_files(&before, &mut state)?;
        if !state.cluster.released.cluster {
            problems.extend(validate::together(&state));
        }
        Ok((Proposal::of_edit(before, state, named), problems, value))
    }

    async fn judge_edit<T>(
        &self,
        caller: &Caller,
        cluster: &str,
        options: EditOptions,
        change: &impl Fn(&mut Edit) -> Result<T, Error>,
    ) -> Result<(Permit, Judged), Error> {
        let before = self.context.cluster(caller, cluster).await?;
        let fleet = self.context.store.fleet().await?;
        let (mut proposal, mut problems, _) =
            self.propose(caller, before.clone(), ClusterState::clone(&before), change)?;
        problems.extend(validate::machines::change(Some(&before), &proposal.after, &fleet, caller));
        Error::check(problems)?;

        let look = async {
            let observed = self.observe(&proposal.after, Purpose::Write).await?;
            if !self.context.is_server() {
                let mut base = ClusterState::clone(&before);
                record::adopt(&mut base, observed.lease.record.as_ref());
                proposal = self.propose(caller, before.clone(), base, change)?.0;
            }
            let judged =
                self.judge(&mut proposal, &observed, self.judging(&fleet, &fleet, &caller.consent)).await?;
            self.hand_on(&proposal.after, observed);
            Ok(judged)
        };
        let looked = Box::pin(look).await;
        let mut judged = match looked {
            // A server can carry the change out later, if the user takes the risk.
            Err(Error::Unavailable(why)) if self.context.is_server() || options.is_only_stored => {
                Judged::unseen(&proposal, why)
            }
            looked => looked?,
        };
        let writes = self.context.is_server() || !options.is_only_stored;
        judged.preview.managed_elsewhere.take_if(|_| options.take_over);
        if let Some(refusal) = judged.preview.managed_elsewhere.as_ref().filter(|_| writes) {
            return Err(Error::refused(Kind::Invalid, refusal));
        }
        let revised = revised_since(&proposal.after, Some(&before));
        // A conflict among what is stored must not stand in the way of the edit that may be part of mending it.
        let mut errors = judged.preview.errors();
        errors.retain(|error| error.owner.as_ref().is_some_and(|owner| revised.contains(owner)));
        Error::check(errors)?;

        let preview = || Preview {
            changes: cluster_changes(Some(&before), &proposal.after, &revised),
            problems: judged.warnings.iter().map(|warning| (None, warning.clone())).collect(),
            clusters: vec![judged.preview.clone()],
            ..Preview::default()
        };
        Ok((admit(vec![judged.judgement.clone()], None, &caller.consent, preview)?, judged))
    }

    /// How this process judges an edit.
    fn judging<'a>(&self, hosts_before: &'a Fleet, hosts_after: &'a Fleet, consent: &Consent) -> Judging<'a> {
        Judging {
            hosts_before,
            hosts_after,
            is_kept_in_force: self.context.is_server(),
            impact: if matches!(consent, Consent::Ask(_) | Consent::DryRun) {
                ImpactWanted::FromNow
            } else {
                ImpactWanted::None
            },
            prunes: None,
            predecessor: None,
        }
    }
}
