//! The part of a session that looks after machines.
//!
//! ```text
//! list each scope now and then -> plan -> store the ledger -> start the steps -> put their ends on record
//! ```

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use nodeherd_core::change::Admitted;
use nodeherd_core::hosts::Fleet;
use nodeherd_core::hosts::placement::Load;
use nodeherd_core::machine::{
    MachineListing, MachineListings, Pass, PlannerInput, Step, StepAction, StepHistory, StepOutcome,
    record_outcome,
};
use nodeherd_core::model::cluster::ClusterState;
use nodeherd_core::model::disruption::MachineDemands;
use nodeherd_core::model::machine::ProviderScope;
use nodeherd_core::model::name::Name;
use nodeherd_core::model::status::PoolStatus;
use nodeherd_core::tracker::Tracker;
use nodeherd_drivers::kubernetes::Cluster;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};
use tracing::Instrument;

use super::Loop;
use super::fault::Fault;
use super::guard::guarded;
use super::step_runner::StepRunner;
use crate::loops::Deadline;
use crate::providers::reservation;

/// How long news waits for a pass, so that a burst of it costs one.
const GATHER: Duration = Duration::from_millis(100);
/// How often a pass is made while a group has not converged, for the sake of its timeouts.
const TICK: Duration = Duration::from_secs(1);

/// The least time between two listings. A cloud's is of the whole project, and no step waits for it.
fn listing_gap(scope: &ProviderScope) -> Duration {
    Duration::from_millis(if let ProviderScope::Lxd(_) = scope { 300 } else { 1500 })
}

/// The time between two listings. A cloud is asked less often than hosts of one's own.
fn listing_period(scope: &ProviderScope, is_at_rest: bool) -> Duration {
    Duration::from_secs(match (scope, is_at_rest) {
        (ProviderScope::Lxd(_), false) => 2,
        (ProviderScope::Lxd(_), true) | (ProviderScope::Openstack(_), false) => 5,
        (ProviderScope::Openstack(_), true) => 30,
    })
}

enum Done {
    Listing(ProviderScope, MachineListing),
    Step(Step, StepOutcome),
}

/// When a scope was last listed, and whether anything has happened there since that began.
#[derive(Default)]
struct Schedule {
    is_running: bool,
    ended_at: Option<Instant>,
    is_stale: bool,
}

pub(super) struct Machines<'a> {
    cluster_loop: &'a Loop,
    client: Cluster,
    deadline: Deadline,
    listings: MachineListings,
    schedules: HashMap<ProviderScope, Schedule>,
    step_history: StepHistory,
    tasks: JoinSet<Result<Done, Fault>>,
    ended: Vec<(Step, StepOutcome, Timestamp)>,
    pass_at: Option<Instant>,
    /// The generation of the last pass, and when it was first seen.
    generation: (u64, Timestamp),
    pub pools: BTreeMap<Name, PoolStatus>,
}

impl<'a> Machines<'a> {
    pub fn new(cluster_loop: &'a Loop, client: Cluster, deadline: Deadline) -> Self {
        let (listings, schedules, step_history, tasks, ended, pools) = Default::default();
        Self {
            cluster_loop,
            client,
            deadline,
            listings,
            schedules,
            step_history,
            tasks,
            ended,
            pass_at: None,
            generation: (0, Timestamp::MIN),
            pools,
        }
    }

    /// Asks for a pass, unless the cluster has nothing to do with machines.
    pub fn nudge(&mut self) {
        if !self.schedules.is_empty() {
            self.pass_by(Instant::now() + GATHER);
        }
    }

    fn pass_by(&mut self, time: Instant) {
        self.pass_at = Some(self.pass_at.map_or(time, |other| other.min(time)));
    }

    /// Ends when a pass is due. It can be dropped and called again without loss.
    pub async fn due(&mut self) -> Result<(), Fault> {
        loop {
            let done = tokio::select! {
                Some(done) = self.tasks.join_next() => done??,
                () = sleep_until(self.pass_at.unwrap_or_else(Instant::now)), if self.pass_at.is_some() => return Ok(()),
                else => std::future::pending().await,
            };
            match done {
                Done::Listing(scope, listing) => {
                    if !listing.errors.is_empty() {
                        self.cluster_loop.services.context.metrics.count_error((&scope).into());
                    }
                    let schedule = self.schedules.entry(scope.clone()).or_default();
                    schedule.is_running = false;
                    schedule.ended_at = Some(Instant::now());
                    self.listings.insert(scope, listing);
                }
                Done::Step(step, outcome) => {
                    let has_changed = matches!(outcome, StepOutcome::Done | StepOutcome::Created(_))
                        && matches!(
                            step.action,
                            StepAction::Create(_)
                                | StepAction::Start
                                | StepAction::SetMetadata(_)
                                | StepAction::Unmark
                        );
                    self.schedules.entry(step.machine.scope.clone()).or_default().is_stale |= has_changed;
                    self.ended.push((step, outcome, self.cluster_loop.now()));
                }
            }
            self.pass_by(Instant::now() + GATHER);
        }
    }

    /// Plans, stores what that changes, and starts the steps. Returns the state that it leaves.
    pub async fn pass(&mut self, tracker: &mut Tracker) -> Result<Arc<ClusterState>, Fault> {
        self.pass_at = None;
        let state = self.cluster_loop.state().await?;
        if !state.makes_machines() && state.cluster.pools.is_empty() {
            self.pools.clear();
            tracker.set_demands(MachineDemands::default(), self.cluster_loop.now());
            return Ok(state);
        }
        let ended = std::mem::take(&mut self.ended);
        for (step, outcome, at) in &ended {
            if let StepOutcome::Refused(error) | StepOutcome::Failed(error) = outcome {
                self.cluster_loop.services.context.metrics.count_error(step.into());
                tracing::warn!(machine = %step.machine.name, class = ?error.class, "{}: {error}", step.describe());
            }
            self.step_history.end(step, outcome.clone(), *at);
        }
        tracker.review(self.cluster_loop.now());
        let (state, pass) = self.plan_and_store(state, tracker, &ended).await?;
        if tracker.set_demands(pass.demands, self.cluster_loop.now()) {
            self.nudge();
        }
        self.step_history.tidy(&state.machines);
        for step in pass.steps {
            self.start(&state, step);
        }
        if state.cluster.generation != self.generation.0 {
            self.generation = (state.cluster.generation, self.cluster_loop.now());
            self.schedules.values_mut().for_each(|schedule| schedule.is_stale = true);
        }
        self.take_in(pass.pools);
        self.schedule(&state);
        Ok(state)
    }

    /// Most passes change nothing, and so need no transaction.
    async fn plan_and_store(
        &self,
        state: Arc<ClusterState>,
        tracker: &Tracker,
        ended: &[(Step, StepOutcome, Timestamp)],
    ) -> Result<(Arc<ClusterState>, Pass), Fault> {
        let store = &self.cluster_loop.services.context.store;
        let plan = |before: &ClusterState, fleet: &Fleet, load| {
            let mut after = before.clone();
            for (step, outcome, at) in ended {
                record_outcome(&mut after, step, outcome, *at);
            }
            let world = PlannerInput::new(
                &self.listings,
                tracker.nodes(),
                fleet,
                &self.step_history,
                self.cluster_loop.now(),
            );
            let pass = world.with_drains(tracker.drains()).limited_to(tracker.desired().scope()).plan(
                &mut after,
                load,
                &uuid::Uuid::new_v4().to_string(),
            );
            (after, pass)
        };
        let (after, pass) = plan(&state, &*store.fleet().await?, Load::new());
        if Arc::ptr_eq(&after.machines, &state.machines) && after.cluster == state.cluster {
            return Ok((state, pass));
        }
        let mut write = store.begin().await?;
        let before = write.cluster(&self.cluster_loop.uuid).await?.ok_or(Fault::Removed)?;
        if !self.deadline.holds() {
            return Err(Fault::LeaseLost);
        }
        let fleet = write.fleet().await?;
        let load = write.load_of_hosts().await?;
        let (after, pass) = plan(&before, &fleet, load);
        for step in pass.steps.iter().filter(|step| matches!(step.action, StepAction::Create(_))) {
            if let Some(entry) = reservation(&step.machine) {
                write.put_instance(&entry).await?;
            }
        }
        let after = write.save(Admitted::bookkeeping(Some(before), after)?).await?;
        write.commit().await?;
        Ok((after, pass))
    }

    fn start(&mut self, state: &Arc<ClusterState>, step: Step) {
        if self.step_history.begin(&step) {
            tracing::info!(machine = %step.machine.name, "{}", step.describe());
        }
        let runner = StepRunner {
            services: self.cluster_loop.services.clone(),
            client: self.client.clone(),
            state: state.clone(),
        };
        let work = async move {
            let outcome = runner.run(&step).await;
            Done::Step(step, outcome)
        };
        self.tasks.spawn(guarded(self.deadline.clone(), work).in_current_span());
    }

    /// Whoever waits for a generation wants word of the machines as they are since then.
    fn take_in(&mut self, mut pools: BTreeMap<Name, PoolStatus>) {
        if self.listings.values().any(|listing| listing.at < self.generation.1) {
            for pool in pools.values_mut().filter(|pool| pool.size.is_some()) {
                pool.pending = pool.pending.max(1);
                pool.stuck = None;
                pool.next_window = None;
                pool.activity.get_or_insert_with(|| "listing its machines".into());
            }
        }
        for (group, pool) in &pools {
            let was_stuck = self.pools.get(group).is_some_and(|old| old.stuck.is_some());
            if let Some(why) = pool.stuck.as_ref().filter(|_| !was_stuck) {
                tracing::warn!(%group, "{why}");
            }
        }
        self.pools = pools;
    }

    /// Starts the listings that are due, and sets the time of the next pass.
    fn schedule(&mut self, state: &Arc<ClusterState>) {
        let scopes = state.scopes();
        let now = Instant::now();
        self.listings.retain(|scope, _| scopes.contains(scope));
        self.schedules.retain(|scope, _| scopes.contains(scope));
        let is_at_rest = !self.pools.values().any(PoolStatus::is_busy);
        if !is_at_rest {
            self.pass_by(now + TICK);
        }
        for scope in scopes {
            let schedule = self.schedules.entry(scope.clone()).or_default();
            let pause =
                if schedule.is_stale { listing_gap(&scope) } else { listing_period(&scope, is_at_rest) };
            match schedule.ended_at.map(|ended| ended + pause).filter(|due| now < *due) {
                _ if schedule.is_running => {}
                Some(due) => self.pass_by(due),
                None => {
                    schedule.is_running = true;
                    schedule.is_stale = false;
                    let services = self.cluster_loop.services.clone();
                    let state = state.clone();
                    self.tasks.spawn(async move {
                        // No server keeps the health of hosts up to date.
                        if matches!(scope, ProviderScope::Lxd(_)) {
                            services.hosts.refresh_hosts().await.ok();
                        }
                        let listing = services.providers.list_scope(&state, &scope).await;
                        Ok(Done::Listing(scope, listing))
                    });
                }
            }
        }
    }
}
