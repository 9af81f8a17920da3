//! Finding the hazards of a change, once, for every door.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::hazard::{Found, Harm, Hazard, Reach};
use super::keys::{Planned, key_hazards, namesake_hazards, undo_hazards};
use super::operations::operation_hazards;
use super::renames::rename_hazards;
use crate::history::{Definition, definition_of};
use crate::impact::{Impact, NodeDiffs, PodIndex};
use crate::input::Proposal;
use crate::machine::{Forecast, MachineFate};
use crate::model::cluster::ClusterState;
use crate::model::hold::{HazardKind, HoldReason, StoredHold};
use crate::model::name::{Name, Owner};
use crate::model::node::Node;
use crate::model::text::{count, some_of};
use crate::plan::{Change, Desired, Summary};

/// What has been seen of a cluster, and worked out for one proposal.
#[derive(Clone, Copy)]
pub struct Evidence<'a> {
    /// The Nodes as they are.
    pub nodes: &'a [Node],
    /// What the proposal declares.
    pub desired: &'a Desired,
    /// Its plan for the Nodes.
    pub summary: &'a Summary,
    /// What a server carries out anyway, which is therefore no hazard of this change. With no server, every write
    /// is this change's doing.
    pub running: Option<&'a Desired>,
    /// The machines that the change deletes or replaces.
    pub losses: &'a [Forecast],
    /// The pods, unless none could tell the change. See [`needs_pods`].
    pub pods: Option<PodEvidence<'a>>,
    /// What came of these same files earlier, if they have been judged before.
    pub predecessor: Option<Predecessor<'a>>,
    /// If the store has missed a change to the cluster: that change's author, and the plan for what is stored.
    pub missed: Option<(&'a str, &'a Summary)>,
    /// The time.
    pub now: Timestamp,
}

/// The pods and workloads of a cluster, beside its Nodes before and after a change.
#[derive(Clone, Copy)]
pub struct PodEvidence<'a> {
    /// Made by [`NodeDiffs::of_change`].
    pub node_diffs: &'a NodeDiffs,
    /// What has been listed.
    pub pod_index: &'a PodIndex,
}

/// An earlier verdict of this installation on the very same declarations.
#[derive(Clone, Copy)]
pub struct Predecessor<'a> {
    /// What it held. It put all the rest in force.
    pub holds: &'a [StoredHold],
}

/// A change with its hazards.
#[derive(Debug, Clone)]
pub struct Judgement {
    pub(super) before: Option<Arc<ClusterState>>,
    pub(super) after: ClusterState,
    pub(super) harms: Vec<Harm>,
    /// What the plan does to the keys of the groups and rules that are named, if it has any hazard.
    pub(super) changes: Vec<Change>,
}

/// Whether the pods have to be listed in order to find every hazard.
pub fn needs_pods(proposal: &Proposal, node_diffs: &NodeDiffs, predecessor: Option<Predecessor<'_>>) -> bool {
    node_diffs.matters()
        && node_diffs.owners().any(|owner| !is_already_in_force(proposal, predecessor, &owner))
}

/// A server that has lost its store finds every object new, and need not ask again for those that were in force.
fn is_already_in_force(proposal: &Proposal, predecessor: Option<Predecessor<'_>>, owner: &Owner) -> bool {
    let is_declared = proposal.declarations.as_ref().is_some_and(|files| files.objects.contains_key(owner));
    let was_passed =
        |earlier: Predecessor<'_>| earlier.holds.iter().all(|hold| hold.object.as_ref() != Some(owner));
    let is_by_its_status = proposal.in_force.contains_key(owner) && !proposal.changes(owner);
    is_by_its_status || (proposal.before.is_none() && is_declared && predecessor.is_some_and(was_passed))
}

/// Finds all that is dangerous about a proposal.
pub fn find_hazards(proposal: &Proposal, evidence: Evidence<'_>) -> Judgement {
    let Evidence { nodes, desired, summary, running, now, .. } = evidence;
    let planned = Planned { proposal, nodes, desired, summary, running, now };
    let mut found = key_hazards(planned);
    found.extend(operation_hazards(planned));
    for ((heir, hazard), reach) in rename_hazards(proposal, nodes, now) {
        // A rename says all that a move would.
        if let Hazard::Renames(old) = &hazard {
            found.remove(&(heir.clone(), Hazard::Moves(old.clone())));
        }
        found.insert((heir, hazard), reach);
    }
    found.extend(machine_hazards(evidence.losses));
    // Files say all that an object is, and their plan is shown. An edit starts from what is stored.
    if proposal.declarations.is_none() {
        found.extend(namesake_hazards(proposal, summary));
        found.extend(
            evidence.missed.into_iter().flat_map(|(author, stored)| undo_hazards(summary, stored, author)),
        );
    }
    if let Some(pods) = evidence.pods {
        found.extend(pod_hazards(proposal, pods));
        found.extend(unknown_hazards(summary, evidence.losses, pods));
    }
    found.retain(|(owner, _), _| !is_already_in_force(proposal, evidence.predecessor, owner));

    if running.is_some() && reverts_files(proposal) {
        found.retain(|(_, hazard), _| hazard.kind().cannot_be_undone());
    }
    let harm = |((owner, hazard), reach)| Harm::new(proposal.declarations.as_ref(), owner, &hazard, reach);
    let mut harms: Vec<_> = found.into_iter().map(harm).collect();
    harms.extend(earlier_strandings(proposal, evidence.predecessor, &harms));
    let named =
        proposal.outcomes.keys().filter(|_| !harms.is_empty()).filter_map(|owner| summary.sources.get(owner));
    let changes = named.flat_map(|source| source.changes.keys().cloned()).collect();
    Judgement { before: proposal.before.clone(), after: proposal.after.clone(), harms, changes }
}

/// Whether a server's files go back, as a whole, to what they were before. That can delete an object.
fn reverts_files(proposal: &Proposal) -> bool {
    let previous =
        proposal.before.as_ref().and_then(|stored| stored.cluster.managed.previous_digest.as_ref());
    previous.zip(proposal.declarations.as_ref()).is_some_and(|(previous, files)| *previous == files.digest())
}

fn pod_hazards(proposal: &Proposal, PodEvidence { node_diffs, pod_index }: PodEvidence<'_>) -> Found {
    let reach_of = |owner: &Owner| {
        // All that the owner changes, since the groups are in the code and pods must not be.
        let (nodes, reached) = node_diffs.reach(owner);
        // A plan with no store cannot tell that a rule changes a group which has no Nodes.
        let declared = proposal.declarations.as_ref().and_then(|files| files.objects.get(owner));
        let groups = declared.and_then(|declaration| declaration.groups.clone()).unwrap_or(reached);
        Reach { nodes, unnamed: 0, groups }
    };
    let mut stranded: BTreeMap<(Owner, bool), Vec<String>> = BTreeMap::new();
    for workload in node_diffs.stranded(pod_index) {
        for owner in workload.reasons.iter().map(|reason| &reason.owner).collect::<BTreeSet<_>>() {
            stranded
                .entry((owner.clone(), workload.is_certain()))
                .or_default()
                .push(workload.workload.to_string());
        }
    }
    let mut found = Found::new();
    for ((owner, is_certain), workloads) in stranded {
        let hazard = if is_certain { Hazard::Strands(workloads) } else { Hazard::MayStrand(workloads) };
        found.insert((owner.clone(), hazard), reach_of(&owner));
    }
    for (owner, loss) in node_diffs.daemon_losses(pod_index) {
        let workloads = loss.daemon_sets.iter().map(ToString::to_string).collect();
        let reach = Reach { nodes: loss.nodes.into_iter().collect(), ..reach_of(&owner) };
        found.insert((owner, Hazard::RemovesDaemons(workloads)), reach);
    }
    found
}

/// What cannot be judged is not safe. Without the right to look, only a change that can close a Node to some pod
/// counts, so that a user who may only label Nodes is not asked each time.
fn unknown_hazards(summary: &Summary, losses: &[Forecast], pods: PodEvidence<'_>) -> Found {
    let gaps = pods.pod_index.gaps();
    let failure =
        gaps.iter().find_map(|gap| Some(format!("listing {} failed: {}", gap.resource, gap.error.as_ref()?)));
    let resources: Vec<_> = gaps.iter().map(|gap| gap.resource.to_string()).collect();
    let closes_nodes = |owner: &Owner| {
        losses.iter().any(|loss| Owner::Group(loss.group.clone()) == *owner)
            || summary
                .sources
                .get(owner)
                .is_some_and(|source| source.changes.keys().any(Change::can_bar_pods))
    };
    let mut found = Found::new();
    for owner in pods.node_diffs.owners().filter(|_| !gaps.is_empty()).collect::<BTreeSet<_>>() {
        let forbidden = || format!("the kubeconfig's user may not list {}", some_of(&resources, 3));
        if let Some(why) = failure.clone().or_else(|| closes_nodes(&owner).then(forbidden)) {
            found.insert((owner, Hazard::Unknown(why)), Reach::default());
        }
    }
    found
}

fn machine_hazards(losses: &[Forecast]) -> Found {
    let mut lost: BTreeMap<_, Reach> = BTreeMap::new();
    for loss in losses {
        let reach = lost.entry((&loss.group, loss.fate)).or_default();
        reach.nodes.extend(loss.machines.iter().cloned());
        reach.unnamed += loss.count.saturating_sub(loss.machines.len());
    }
    let hazards = lost.into_iter().map(|((group, fate), reach)| {
        let machines = reach.nodes.len() + reach.unnamed;
        let hazard = if fate == MachineFate::Delete { Hazard::Deletes(machines) } else { Hazard::Rolls };
        ((Owner::Group(group.clone()), hazard), reach)
    });
    hazards.collect()
}

/// Pods come and go. A stranding that was seen holds its object until it is approved or the files change.
fn earlier_strandings(
    proposal: &Proposal,
    predecessor: Option<Predecessor<'_>>,
    harms: &[Harm],
) -> Vec<Harm> {
    const SEEN_EARLIER: &str = " (as seen earlier)";
    let again = |hold: &StoredHold| {
        let HoldReason::Hazard { kind: HazardKind::Strand, approval, is_declared } = &hold.reason else {
            return None;
        };
        let owner = hold.object.clone().filter(|owner| proposal.changes(owner))?;
        let is_found_anew = harms.iter().any(|harm| harm.owner == owner && harm.kind == HazardKind::Strand);
        let is_approved = proposal.declarations.as_ref()?.approves(&owner, approval);
        (!is_found_anew).then(|| Harm {
            owner,
            kind: HazardKind::Strand,
            message: format!("{}{SEEN_EARLIER}", hold.message.trim_end_matches(SEEN_EARLIER)),
            nodes: Vec::new(),
            approval: approval.clone(),
            is_declared: *is_declared,
            is_approved,
        })
    };
    predecessor.iter().flat_map(|earlier| earlier.holds).filter_map(again).collect()
}

impl Judgement {
    /// The verdict on a change to a cluster that cannot be seen, for the given reason.
    pub fn unseen(proposal: &Proposal, why: &str) -> Self {
        let hazard = Hazard::Unknown(why.into());
        let harm = |owner: &Owner| Harm::new(None, owner.clone(), &hazard, Reach::default());
        let harms = proposal.outcomes.keys().map(harm).collect();
        Self { before: proposal.before.clone(), after: proposal.after.clone(), harms, changes: Vec::new() }
    }

    /// The verdict on draining a Node by hand, given what that does to its pods.
    pub fn of_drain(state: &Arc<ClusterState>, node: &str, group: &Name, impact: &Impact) -> Self {
        let pods: usize = impact.evictions.iter().map(|eviction| eviction.departures.len()).sum();
        let [stranded, unsure] = [true, false].map(|is_certain| {
            let such = impact.stranded.iter().filter(|stranded| stranded.is_certain() == is_certain);
            such.map(|stranded| stranded.workload.to_string()).collect::<Vec<_>>()
        });
        let unlisted: Vec<_> = impact.gaps.iter().map(|gap| gap.resource.to_string()).collect();
        let found = [
            (HazardKind::Evict, pods > 0, format!("evicts {}", count(pods, "pod"))),
            (
                HazardKind::Strand,
                !stranded.is_empty(),
                format!("leaves {} with no node to run on", some_of(&stranded, 3)),
            ),
            (
                HazardKind::Strand,
                !unsure.is_empty(),
                format!("may leave {} without a place", some_of(&unsure, 3)),
            ),
            (
                HazardKind::Unknown,
                !unlisted.is_empty(),
                format!("may harm workloads: {} cannot be listed", some_of(&unlisted, 3)),
            ),
        ];
        let harms = found.into_iter().filter(|(_, is_found, _)| *is_found).map(|(kind, _, deed)| Harm {
            owner: Owner::Group(group.clone()),
            kind,
            message: format!("draining {node} {deed}"),
            nodes: vec![node.into()],
            approval: String::new(),
            is_declared: true,
            is_approved: false,
        });
        Self {
            before: Some(state.clone()),
            after: ClusterState::clone(state),
            harms: harms.collect(),
            changes: Vec::new(),
        }
    }

    /// The cluster that it is about.
    pub fn cluster(&self) -> &Name {
        &self.after.cluster.name
    }

    /// The hazards.
    pub fn harms(&self) -> &[Harm] {
        &self.harms
    }

    /// Lets a group or rule go back to `previous`, the revision that was in force before its present one, unless
    /// that evicts pods or deletes machines.
    ///
    /// With no server, `stored` is the plan for what is stored. If that would undo something on the Nodes, they
    /// carry a later change than this store knows of, and its previous revision is not theirs.
    pub fn excuse_revert(&mut self, owner: &Owner, previous: &Definition, stored: Option<&Summary>) {
        let due = stored.and_then(|summary| summary.sources.get(owner));
        let is_behind = due.is_some_and(|source| source.changes.keys().any(Change::undoes));
        let is_revert = definition_of(&self.after, owner)
            .is_some_and(|now| now.without_size() == previous.without_size());
        if is_revert && !is_behind {
            self.harms.retain(|harm| harm.owner != *owner || harm.kind.cannot_be_undone());
        }
    }
}
