//! Gathering the evidence on one proposal, for the core to find its hazards.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use nodeherd_core::change::{
    Evidence, Judgement, Mandate, PodEvidence, Predecessor, find_hazards, needs_pods,
};
use nodeherd_core::edit::EditOutcome;
use nodeherd_core::history::undo_target;
use nodeherd_core::hosts::Fleet;
use nodeherd_core::impact::{NodeDiffs, ProjectedState, is_invisible_to_pods};
use nodeherd_core::input::Proposal;
use nodeherd_core::machine::{Forecast, MachineListings, adopt_machines, machine_losses, note_topology};
use nodeherd_core::model::cluster::ClusterState;
use nodeherd_core::model::name::Owner;
use nodeherd_core::model::node::Node;
use nodeherd_core::model::problem::Problem;
use nodeherd_core::model::scope::WriteScope;
use nodeherd_core::plan::{Desired, Summary};
use nodeherd_core::preview::ClusterPreview;
use nodeherd_core::record::{self, ClusterRecord};
use nodeherd_core::scale::unknown_capacities;
use nodeherd_core::tracker::ShownChanges;
use nodeherd_core::validate;
use nodeherd_drivers::kubernetes::{self, Cluster, Listing, StoredLease};

use super::Changes;
use super::pods::index_pods;
use crate::connections::Purpose;
use crate::error::Error;
use crate::providers::forecast;

/// A cluster as it is just now.
pub(crate) struct Observed {
    pub client: Cluster,
    listing: (Instant, Listing),
    /// It is empty if there is none, or if a reader may not see it.
    pub lease: StoredLease,
}

impl Observed {
    pub fn nodes(&self) -> &[Node] {
        &self.listing.1.nodes
    }
}

/// How a proposal is to be judged.
#[derive(Clone, Copy)]
pub(crate) struct Judging<'a> {
    /// The hosts as they are stored.
    pub hosts_before: &'a Fleet,
    /// The hosts as the change leaves them.
    pub hosts_after: &'a Fleet,
    /// Whether a server keeps all that is stored in force. Else only what the proposal names is written.
    pub is_kept_in_force: bool,
    /// What someone will read about pods.
    pub impact: ImpactWanted,
    /// Which of the groups and rules that only the cluster knows of are deleted, if any.
    pub prunes: Option<&'a (dyn Fn(&Owner) -> bool + Sync)>,
    pub predecessor: Option<Predecessor<'a>>,
}

/// A proposal that has been judged.
pub(crate) struct Judged {
    pub preview: ClusterPreview,
    pub judgement: Judgement,
    pub warnings: Vec<Problem>,
    machine_listings: MachineListings,
    /// With no server: what the command's own loop has to know.
    one_shot: Option<OneShot>,
}

struct OneShot {
    scope: WriteScope,
    shown: Arc<ShownChanges>,
    record: Option<ClusterRecord>,
    lease_transitions: u32,
}

/// What a proposal does to machines.
struct MachineEffects {
    listings: MachineListings,
    forecast: Vec<Forecast>,
    /// The deletions and replacements that it causes.
    losses: Vec<Forecast>,
}

impl Judged {
    /// For a cluster that cannot be seen, or in which the proposal names nothing.
    pub fn unseen(proposal: &Proposal, why: String) -> Self {
        let judgement = Judgement::unseen(proposal, &why);
        let preview =
            ClusterPreview { harms: judgement.harms().to_vec(), ..ClusterPreview::new(proposal, Err(why)) };
        Self {
            preview,
            judgement,
            warnings: Vec::new(),
            machine_listings: MachineListings::new(),
            one_shot: None,
        }
    }

    /// The preview, whose plan for every Node is too large to copy for nothing. The rest of it stays here too.
    pub fn take_preview(&mut self) -> ClusterPreview {
        let summary = std::mem::replace(&mut self.preview.summary, Ok(Summary::default()));
        let impact = self.preview.impact.take();
        ClusterPreview { summary, impact, ..self.preview.clone() }
    }

    /// With no server: takes the cluster's pauses into a state. A server's loop does that by itself.
    pub fn adopt_record(&self, state: &mut ClusterState) {
        if let Some(one_shot) = &self.one_shot {
            record::adopt(state, one_shot.record.as_ref());
        }
    }

    /// Adds what was found in the cluster to the same proposal, as it has been made again inside a transaction.
    pub fn complete(&self, proposal: &mut Proposal, now: Timestamp) {
        adopt_machines(&mut proposal.after, &self.machine_listings);
        let deleted = self.preview.outcomes.iter().filter(|(_, outcome)| **outcome == EditOutcome::Deleted);
        proposal.prune(deleted.map(|(owner, _)| owner.clone()), now);
    }

    /// With no server: what may be written, now that `state` is stored.
    pub fn mandate(&self, state: &Arc<ClusterState>) -> Option<Mandate> {
        let OneShot { scope, shown, lease_transitions, .. } = self.one_shot.as_ref()?;
        Some(Mandate {
            scope: scope.clone(),
            shown: shown.clone(),
            state: state.clone(),
            lease_transitions: *lease_transitions,
        })
    }
}

impl Changes {
    /// Reads a cluster's Nodes and its Lease.
    pub(crate) async fn observe(&self, state: &ClusterState, purpose: Purpose) -> Result<Observed, Error> {
        let unavailable = |error: kubernetes::Error| Error::Unavailable(error.to_string());
        let client = self.connections.reach(state, purpose).await.map_err(unavailable)?;
        let (listing, lease) = self.connections.nodes_and_lease(state, &client).await.map_err(unavailable)?;
        let lease = match lease {
            Err(_) if purpose == Purpose::Read => StoredLease::default(),
            lease => lease.map_err(unavailable)?,
        };
        Ok(Observed { client, listing, lease })
    }

    /// Offers the Nodes to the loop of a command with no server, which then need not list them again.
    pub(crate) fn hand_on(&self, state: &ClusterState, observed: Observed) {
        self.connections.keep(state, observed.listing);
    }

    /// Plans every Node and machine, and finds the hazards. The proposal gains the machines and orphans that are found.
    pub(crate) async fn judge(
        &self,
        proposal: &mut Proposal,
        observed: &Observed,
        how: Judging<'_>,
    ) -> Result<Judged, Error> {
        let now = self.context.now();
        let nodes = observed.nodes();
        let machines = self.plan_machines(proposal, nodes, how).await?;
        proposal.find_deleted_objects(observed.lease.record.as_ref());
        let scope = if how.is_kept_in_force { WriteScope::All } else { proposal.named() };
        let proposal = &*proposal;
        let desired = self
            .with_launch_keys(&proposal.after, Desired::new(&proposal.after).limited_to(&scope), nodes)
            .await?;
        let mut summary = Summary::new(&desired, nodes, now);
        if let Some(files) = &proposal.declarations {
            summary.flag_outranked(|owner| files.has(owner));
        }
        let stored = match proposal.before.as_deref() {
            Some(state) => Some((state, self.with_launch_keys(state, desired.updated(state), nodes).await?)),
            None => None,
        };
        let running = stored.as_ref().filter(|_| how.is_kept_in_force);

        let mut impact = None;
        let mut pods = None;
        let states = proposal.before.as_deref().into_iter().chain([&proposal.after]);
        if !is_invisible_to_pods(&summary, &machines.losses, states) {
            let proposed =
                ProjectedState::new(&proposal.after, &desired, now).given(&summary, &desired, nodes);
            let projected = stored
                .as_ref()
                .map(|(state, own)| ProjectedState::new(state, own, now).given(&summary, &desired, nodes));
            let forecasts = (&machines.forecast[..], &machines.losses[..]);
            // Made only when needed, so that a large cluster is seldom in memory twice over.
            let caused =
                || NodeDiffs::of_change(nodes, (projected.as_ref(), &proposed), forecasts, running.is_some());
            let shown = match how.impact {
                ImpactWanted::None => NodeDiffs::default(),
                ImpactWanted::FromNow => {
                    NodeDiffs::from_now(nodes, (projected.as_ref(), &proposed), forecasts)
                }
                ImpactWanted::OfChange => NodeDiffs::of_change_with_evictions(
                    nodes,
                    (projected.as_ref(), &proposed),
                    forecasts,
                    running.is_some(),
                ),
            };
            let early = (!shown.matters()).then(caused);
            if early.as_ref().is_none_or(|caused| needs_pods(proposal, caused, how.predecessor)) {
                let pod_index = index_pods(&observed.client, &shown).await;
                impact = (how.impact != ImpactWanted::None).then(|| shown.judge(&pod_index));
                drop(shown);
                pods = Some((early.unwrap_or_else(caused), pod_index));
            }
        }

        let record = observed.lease.record.as_ref();
        let behind = stored.as_ref().filter(|_| !how.is_kept_in_force);
        let stored_plan = || behind.map(|(_, desired)| Summary::new(desired, nodes, now));
        let missed_author = behind.and_then(|(state, _)| match record {
            Some(record) => record.missed_author(state),
            // A release deletes the Lease.
            None => (observed.lease.resource_version.is_none() && state.status.generation > 0)
                .then_some("someone"),
        });
        let missed = missed_author.and_then(|author| Some((author, stored_plan()?)));
        let evidence = Evidence {
            nodes,
            desired: &desired,
            summary: &summary,
            running: running.map(|(_, desired)| desired),
            losses: &machines.losses,
            pods: pods.as_ref().map(|(node_diffs, pod_index)| PodEvidence { node_diffs, pod_index }),
            predecessor: how.predecessor,
            missed: missed.as_ref().map(|(author, plan)| (*author, plan)),
            now,
        };
        let mut judgement = find_hazards(proposal, evidence);
        if !judgement.harms().is_empty() {
            self.excuse_reverts(proposal, &mut judgement, stored_plan().as_ref()).await?;
        }

        let one_shot = (!how.is_kept_in_force).then(|| OneShot {
            scope,
            shown: Arc::new(ShownChanges::new(&summary, nodes)),
            record: record.cloned(),
            lease_transitions: observed.lease.transitions,
        });
        let preview = ClusterPreview {
            harms: judgement.harms().to_vec(),
            impact,
            machines: machines.forecast,
            managed_elsewhere: self.refusal(proposal, &observed.lease),
            ..ClusterPreview::new(proposal, Ok(summary))
        };
        let warnings = validate::unknown_nodes(&proposal.after, proposal.outcomes.keys(), nodes);
        Ok(Judged { preview, judgement, warnings, machine_listings: machines.listings, one_shot })
    }

    /// Why the cluster is not this proposal's to write to, unless it is taken over.
    fn refusal(&self, proposal: &Proposal, read: &StoredLease) -> Option<String> {
        let names_cluster = proposal.declarations.as_ref().is_some_and(|files| {
            files.has_cluster() || (files.is_cluster_named && proposal.before.is_none())
        });
        let of_name = read
            .record
            .as_ref()
            .filter(|_| names_cluster)
            .and_then(|record| record.refusal(&proposal.after.cluster.name));
        of_name.or_else(|| self.context.lease_identity.refusal(&read.lease))
    }

    async fn with_launch_keys(
        &self,
        state: &ClusterState,
        mut desired: Desired,
        nodes: &[Node],
    ) -> Result<Desired, Error> {
        self.connections.load_launch_keys(state, &mut desired, nodes.iter()).await?;
        Ok(desired)
    }

    async fn plan_machines(
        &self,
        proposal: &mut Proposal,
        nodes: &[Node],
        how: Judging<'_>,
    ) -> Result<MachineEffects, Error> {
        let now = self.context.now();
        let listings = self.providers.adopt_machines(&mut proposal.after, nodes).await?;
        note_topology(&mut proposal.after, how.hosts_after, &listings);
        if let Some(prunes) = how.prunes {
            proposal.prune_orphans(nodes, prunes, now);
        }
        self.providers.check_images(proposal, how.hosts_after).await?;
        Error::check(unknown_capacities(&proposal.after, |group| proposal.changes(&group.owner())))?;
        let (deployments, mut losses) =
            self.providers.capi_forecast(proposal, how.prunes, how.is_kept_in_force).await?;
        let scope = if how.is_kept_in_force { WriteScope::All } else { proposal.named() };

        let mut running = proposal
            .before
            .as_deref()
            .filter(|state| how.is_kept_in_force && state.makes_machines())
            .cloned();
        if let Some(state) = &mut running {
            adopt_machines(state, &listings);
        }
        let running = running.as_ref().map(|state| (state, how.hosts_before));
        losses.extend(machine_losses(
            &proposal.after,
            running,
            (&listings, nodes, how.hosts_after),
            &scope,
            now,
        ));
        let of_ledger = forecast(&proposal.after, &listings, nodes, how.hosts_after, &scope, now);
        Ok(MachineEffects { listings, forecast: [of_ledger, deployments].concat(), losses })
    }

    async fn excuse_reverts(
        &self,
        proposal: &Proposal,
        judgement: &mut Judgement,
        stored_plan: Option<&Summary>,
    ) -> Result<(), Error> {
        let Some(stored) = &proposal.before else { return Ok(()) };
        let harmful: BTreeSet<_> = judgement.harms().iter().map(|harm| harm.owner.clone()).collect();
        for owner in harmful.iter().filter(|owner| proposal.changes(owner)) {
            if let Ok((_, previous)) = undo_target(&self.context.store.revisions(stored, owner).await?, None)
            {
                judgement.excuse_revert(owner, &previous, stored_plan);
            }
        }
        Ok(())
    }
}

/// Which effects on pods a preview is to tell of.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum ImpactWanted {
    /// None, since nobody reads it.
    None,
    /// All that happens from now on, with what earlier changes have yet to do.
    #[default]
    FromNow,
    /// Only what this change adds to that.
    OfChange,
}
