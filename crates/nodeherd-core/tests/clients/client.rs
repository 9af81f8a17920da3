//! A command with no server, played by hand in the order that `nodeherd-control` keeps.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use nodeherd_core::change::{
    Evidence, Judgement, Mandate, PodEvidence, Stop, admit, agreement, find_hazards,
};
use nodeherd_core::disruption::{Action, JobOutcome};
use nodeherd_core::history::revised_since;
use nodeherd_core::impact::{NodeDiffs, ProjectedState};
use nodeherd_core::input::Proposal;
use nodeherd_core::lease::{LeaseIdentity, LeaseStep, VALID};
use nodeherd_core::model::access::Consent;
use nodeherd_core::model::cluster::{ClusterState, LastChange};
use nodeherd_core::model::node::Node;
use nodeherd_core::plan::{Desired, Summary};
use nodeherd_core::preview::ClusterPreview;
use nodeherd_core::record;
use nodeherd_core::status::{Observation, ProgressWatch, WaitOutcome, record_status};
use nodeherd_core::tracker::{ShownChanges, Tracker, Work, WriteOutcome};

use crate::checker::Understanding;
use crate::cluster::Cluster;
use crate::dice::Dice;
use crate::requests::Request;
use crate::world::{World, keys};

/// What keeps each promise.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Guard {
    /// The loop writes only what the plan showed, and stops once it is overtaken.
    Mandate,
    /// A change with a hazard is stored only once that is agreed to.
    Admission,
    /// A status counts only while the Lease holds.
    Freshness,
}

/// A change that is stored, and has yet to reach the Nodes.
struct Command {
    understanding: Understanding,
    mandate: Mandate,
    had_turn: bool,
    session: Option<Session>,
}

/// One unbroken spell of holding the Lease.
struct Session {
    tracker: Tracker,
    listed_at: Timestamp,
    valid_until: Timestamp,
    /// Planned, and yet to be sent.
    work: Option<Work>,
}

pub struct Client {
    pub store: ClusterState,
    identity: LeaseIdentity,
    without: Option<Guard>,
    frozen_for: usize,
    /// A request that waits at its prompt, with the hazards that the user has said yes to.
    asking: Option<(Request, Judgement)>,
    command: Option<Command>,
}

fn empty_store(uuid: String) -> ClusterState {
    let mut state = World::new().state;
    state.cluster.uuid = uuid;
    state
}

impl Client {
    pub fn new(number: usize, without: Option<Guard>) -> Self {
        let name = format!("user{number}");
        let identity = LeaseIdentity { identity: name.clone(), installation: name.clone(), server: None };
        Self { store: empty_store(name), identity, without, frozen_for: 0, asking: None, command: None }
    }

    pub fn freeze(&mut self, seconds: usize) {
        self.frozen_for = seconds;
    }

    pub fn crash(&mut self) {
        self.asking = None;
        self.command = None;
    }

    pub fn restore(&mut self, store: ClusterState) {
        self.crash();
        self.store = store;
    }

    pub fn lose_store(&mut self, now: Timestamp) {
        self.restore(empty_store(format!("{} {now}", self.identity.identity)));
    }

    pub fn live_a_second(&mut self, cluster: &mut Cluster, dice: &mut Dice) {
        if self.frozen_for > 0 {
            self.frozen_for -= 1;
        } else if let Some(command) = self.command.take() {
            self.command = self.go_on(command, cluster);
        } else if let Some((request, agreed)) = self.asking.take() {
            self.submit(request, Some(&agreed), cluster, dice);
        } else if dice.below(8) == 0 {
            self.submit(Request::random(dice), None, cluster, dice);
        }
    }

    fn judge(proposal: &Proposal, desired: &Desired, summary: &Summary, cluster: &Cluster) -> Judgement {
        let nodes = &cluster.list();
        let now = cluster.now;
        let before = proposal.before.as_deref().unwrap();
        let stored = desired.updated(before);
        let projected = ProjectedState::new(before, &stored, now).given(summary, desired, nodes);
        let projections = (
            Some(&projected),
            &ProjectedState::new(&proposal.after, desired, now).given(summary, desired, nodes),
        );
        let node_diffs = &NodeDiffs::of_change(nodes, projections, (&[], &[]), false);
        let pods = Some(PodEvidence { node_diffs, pod_index: &cluster.pods() });
        let stored_plan = Summary::new(&stored, nodes, now);
        let missed =
            cluster.record.as_ref().and_then(|record| Some((record.missed_author(before)?, &stored_plan)));
        find_hazards(
            proposal,
            Evidence {
                nodes,
                desired,
                summary,
                running: None,
                losses: &[],
                pods,
                predecessor: None,
                missed,
                now,
            },
        )
    }

    /// Plans a request, and stores it or asks.
    fn submit(
        &mut self,
        request: Request,
        agreed: Option<&Judgement>,
        cluster: &mut Cluster,
        dice: &mut Dice,
    ) {
        let user = &self.identity.identity;
        let now = cluster.now;
        let nodes = cluster.list();
        let Some(mut proposal) = request.propose(&World { state: self.store.clone(), now }) else { return };
        if matches!(request, Request::Apply(_, true)) {
            proposal.prune_orphans(&nodes, |_| true, now);
        }
        record::adopt(&mut proposal.after, cluster.record.as_ref());
        let scope = proposal.named();
        let desired = Desired::new(&proposal.after).limited_to(&scope);
        let summary = Summary::new(&desired, &nodes, now);
        if !ClusterPreview::new(&proposal, Ok(summary.clone())).errors().is_empty() {
            return;
        }
        let judgement = Self::judge(&proposal, &desired, &summary, cluster);
        let consent = if self.without == Some(Guard::Admission) {
            Consent::Yes
        } else {
            Consent::Ask(agreement(agreed))
        };
        let Ok(permit) = admit(vec![judgement.clone()], None, &consent) else {
            let says_yes = dice.below(3) > 0;
            cluster.note(
                user,
                if says_yes { "agreed" } else { "declined" },
                format_args!("{:?}", judgement.harms()),
            );
            self.asking = says_yes.then_some((request, judgement));
            return;
        };
        let (before, mut after) = permit.cover(proposal.before, proposal.after).unwrap().into_states();
        let generation = after.advance();
        if !revised_since(&after, before.as_deref()).is_empty() {
            let change = LastChange { by: user.clone(), at: now, objects: String::new() };
            after.cluster.last_change = Some((generation, change));
        }
        cluster.note(user, "stored", format_args!("in {}: {request:?}", after.cluster.uuid));
        self.store = after;

        let changes = summary.sources.values().flat_map(|source| &source.changes);
        let plan = changes.flat_map(|(change, nodes)| {
            nodes.iter().map(|node| (node.clone(), change.key.to_string(), change.to.clone()))
        });
        let agreed = agreed.map(|judgement| judgement.harms().to_vec()).unwrap_or_default();
        let understanding = Understanding { request, plan: plan.collect(), agreed };
        let shown = Arc::new(ShownChanges::new(&summary, &nodes));
        let mandate = Mandate {
            scope,
            shown,
            state: Arc::new(self.store.clone()),
            lease_transitions: cluster.transitions,
        };
        self.command = Some(Command { understanding, mandate, had_turn: false, session: None });
    }

    /// Takes a command one step further, and returns it unless it has ended.
    fn go_on(&mut self, mut command: Command, cluster: &mut Cluster) -> Option<Command> {
        let outcome = match command.session.take() {
            None => self.take_lease(&mut command, cluster).map(|()| false),
            Some(session) => self.work(&mut command, session, cluster),
        };
        let user = &self.identity.identity;
        match outcome {
            Ok(false) => return Some(command),
            Ok(true) => {}
            Err(Stop::Overtaken) => cluster.note(user, "overtaken", ""),
            Err(Stop::Outdated(why)) => cluster.note(user, "outdated", why),
        }
        cluster.lease.holder.take_if(|holder| holder == user);
        None
    }

    fn take_lease(&mut self, command: &mut Command, cluster: &mut Cluster) -> Result<(), Stop> {
        let now = cluster.now;
        let age = now.duration_since(cluster.renewed_at).unsigned_abs();
        let LeaseStep::Hold(lease) = self.identity.step(&cluster.lease, age, false) else { return Ok(()) };
        let other_turns = cluster.transitions - command.mandate.lease_transitions;
        cluster.transitions += u32::from(lease.holder != cluster.lease.holder);
        cluster.lease = lease;
        cluster.renewed_at = now;

        record::adopt(&mut self.store, cluster.record.as_ref());
        let found = cluster.record.clone().unwrap_or_default();
        let written = cluster.record.insert(record::updated(&found, &self.store, &found.next_batches, false));
        record::note_written(&mut self.store, written);
        let mut tracker =
            Tracker::new(Desired::new(&self.store).limited_to(&command.mandate.scope), cluster.list(), now);
        if self.without != Some(Guard::Mandate) {
            tracker.keep_to(command.mandate.shown.clone(), now);
            command.mandate.check(&self.store, other_turns, command.had_turn, tracker.unshown())?;
        }
        command.mandate.lease_transitions = cluster.transitions;
        command.had_turn = true;
        command.session = Some(Session { tracker, listed_at: now, valid_until: now + VALID, work: None });
        Ok(())
    }

    /// Plans one write, sends one, or reports. Returns whether the command is done.
    fn work(
        &mut self,
        command: &mut Command,
        mut session: Session,
        cluster: &mut Cluster,
    ) -> Result<bool, Stop> {
        let user = &self.identity.identity;
        let now = cluster.now;
        let holds = now < session.valid_until;
        if holds {
            session.valid_until = now + VALID;
            cluster.renewed_at = now;
        }
        let tracker = &mut session.tracker;
        tracker.tick(now);
        match session.work.take() {
            Some(_) if !holds => {}
            Some(Work::Disruption(job)) => {
                let current = cluster.nodes[&job.node.name].clone();
                let outcome = match &job.action {
                    Action::ListPods => JobOutcome::Pods(Vec::new()),
                    Action::Write(after) if current.resource_version == job.node.resource_version => {
                        JobOutcome::Written(cluster.put(Node::clone(after)))
                    }
                    _ => JobOutcome::Seen(current),
                };
                tracker.finish_job(&job, outcome, now);
            }
            Some(Work::Write(job)) => {
                let current = cluster.nodes[&job.node.name].clone();
                let outcome = if current.resource_version == job.node.resource_version {
                    let written = cluster.put(current.patched(&job.patch));
                    command.understanding.check_write(cluster, &self.store.cluster.uuid, &current, &written);
                    cluster.note(
                        user,
                        "written",
                        format_args!("{}: {} {:?}", written.name, keys(&written), cluster.violations.clone()),
                    );
                    WriteOutcome::Written(written)
                } else {
                    WriteOutcome::Outdated(current)
                };
                tracker.finish(&job, outcome, now);
            }
            None => {
                session.work = tracker.next_work(now);
                command.mandate.check(&self.store, 0, false, tracker.unshown())?;
                if session.work.is_none() && self.report(command, &session, holds, cluster) {
                    return Ok(true);
                }
            }
        }
        if holds {
            command.session = Some(session);
        } else {
            cluster.note(&self.identity.identity, "lease lost", "");
        }
        Ok(false)
    }

    /// Returns whether the wait for the Nodes is over.
    fn report(&mut self, command: &Command, session: &Session, holds: bool, cluster: &mut Cluster) -> bool {
        let generation = self.store.cluster.generation;
        let status = session.tracker.status(generation);
        let seen = Observation {
            observed_generation: generation,
            is_unwatched: !holds && self.without != Some(Guard::Freshness),
            pending_nodes: status.all.pending,
            ..Observation::default()
        };
        if ProgressWatch::new(generation, Duration::MAX).judge(&seen, Duration::ZERO) != WaitOutcome::Settled
        {
            return false;
        }
        if status.all.failed == 0 {
            command.understanding.check_green(cluster, session.listed_at);
            cluster.note(
                &self.identity.identity,
                "converged",
                format_args!("{:?}", cluster.violations.clone()),
            );
        }
        record_status(&mut self.store, status, &command.mandate.scope, cluster.now);
        true
    }
}
