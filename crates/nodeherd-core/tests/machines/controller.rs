//! The control loop, played by hand, with a fault wherever the dice or a test want one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use nodeherd_core::disruption::{Action, Job, JobOutcome};
use nodeherd_core::edit::{self, Registration};
use nodeherd_core::hosts::placement::Load;
use nodeherd_core::hosts::{Endpoint, Fleet};
use nodeherd_core::machine::{
    MachineFate, MachineListing, MachineListings, Pass, PlannerInput, ProviderError, Step, StepAction,
    StepHistory, StepOutcome, record_outcome,
};
use nodeherd_core::model::cluster::{ClusterState, Secret};
use nodeherd_core::model::disruption::DisruptionReason;
use nodeherd_core::model::machine::{HostOrRegion, ProviderScope};
use nodeherd_core::model::name::Name;
use nodeherd_core::model::operation::OperationSpec;
use nodeherd_core::model::spec::GroupSpec;
use nodeherd_core::model::status::{ClusterStatus, PoolStatus};
use nodeherd_core::plan::Desired;
use nodeherd_core::registration::{self, Launches};
use nodeherd_core::retry::WriteFailure;
use nodeherd_core::tracker::{Tracker, Work, WriteOutcome};
use nodeherd_core::validate;
use serde_json::{Value, json};

use crate::checker::{Bounds, Checker};
use crate::dice::Dice;
use crate::reality::Reality;

/// Seconds between two passes.
const TICK: i64 = 5;
/// Reads and calls are late by at most so many passes.
const LATEST: usize = 4;

pub fn pool() -> Name {
    "pool".parse().unwrap()
}

#[derive(Debug, Clone)]
struct Flight {
    step: Step,
    outcome: Option<StepOutcome>,
    age: usize,
    /// Its caller has crashed, and it reaches the driver all the same.
    is_orphan: bool,
}

/// The tracker, with the declarations that it was last given. A copy of a controller is another process, and has none.
#[derive(Debug, Default)]
struct Session(Option<(Tracker, ClusterState)>);

impl Clone for Session {
    fn clone(&self) -> Self {
        Self(None)
    }
}

#[derive(Debug, Clone)]
pub struct Controller {
    pub reality: Reality,
    pub checker: Checker,
    pub state: ClusterState,
    pub fleet: Fleet,
    pub last: Pass,
    pub dice: Dice,
    /// How many in a hundred reads and calls go wrong.
    pub fault_rate: usize,
    /// The moment at which to crash, and whether the store is lost too.
    pub crash_at: Option<(usize, bool)>,
    /// Whether a crash by chance always leaves the store.
    pub keeps_store: bool,
    /// The moments so far at which it could have crashed.
    pub moments: usize,
    /// Whether it prints all that happens.
    pub is_traced: bool,
    /// Why each Node was taken out.
    pub taken_out: Vec<DisruptionReason>,
    /// The operation `patch`, if the files have one.
    operation: Option<OperationSpec>,
    fields: Value,
    launches: Launches,
    step_history: StepHistory,
    listings: MachineListings,
    listing: Option<(MachineListing, usize)>,
    session: Session,
    /// For how many passes the watch has been silent.
    watch_lag: usize,
    flights: Vec<Flight>,
    passes: usize,
}

fn fresh_state() -> ClusterState {
    let (uuid, uid, api_address) = ("u".into(), "k".into(), "https://k".into());
    let registration = Registration { uuid, name: pool(), uid, api_address, kubeconfig: Secret::new("") };
    edit::register(registration, Timestamp::UNIX_EPOCH)
}

impl Controller {
    /// Three hosts, and the group `pool` with these fields of its stored form.
    pub fn new(fields: &Value) -> Self {
        let mut fleet = Fleet::default();
        for host in ["h1", "h2", "h3"] {
            fleet
                .add_host(host, Endpoint { fingerprint: host.into(), ..Endpoint::default() }, String::new())
                .unwrap();
        }
        let (reality, checker, last, step_history, listings, session, flights) = Default::default();
        let mut controller = Self {
            reality,
            checker,
            state: fresh_state(),
            fleet,
            last,
            dice: Dice(0),
            fault_rate: 0,
            crash_at: None,
            keeps_store: false,
            moments: 0,
            is_traced: false,
            fields: json!({"driver": {"lxd": {}}, "image_id": "one", "node_labels": {"tier": "a"}}),
            launches: Launches::new(),
            step_history,
            listings,
            listing: None,
            session,
            watch_lag: 0,
            taken_out: Vec::new(),
            operation: None,
            flights,
            passes: 0,
        };
        controller.change(fields);
        controller
    }

    /// The same, once it has converged.
    pub fn settled(fields: &Value) -> Self {
        let mut controller = Self::new(fields);
        controller.settle();
        controller
    }

    pub fn trace(&self, event: std::fmt::Arguments<'_>) {
        if self.is_traced {
            println!("{:>5} s: {event}", self.reality.now.as_second());
        }
    }

    /// Replaces some fields of the group.
    pub fn change(&mut self, fields: &Value) {
        self.trace(format_args!("the user changes {fields}"));
        self.fields.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        let spec: GroupSpec = serde_json::from_value(self.fields.clone()).unwrap();
        let size = spec.node_count.map_or(self.machines().len(), |size| size as usize);
        let amount = |field: &str, default: &str, rounding: usize| {
            let text = self.fields["rollout"][field].as_str().unwrap_or(default);
            text.strip_suffix('%').map_or_else(
                || text.parse().unwrap(),
                |it| (size * it.parse::<usize>().unwrap() + rounding) / 100,
            )
        };
        let (surge, unavailable) = (amount("max_surge", "1", 99), amount("max_unavailable", "0", 0));
        let least_serving = size.saturating_sub(if surge == 0 { unavailable.max(1) } else { unavailable });
        let bounds = Bounds {
            most_machines: size + surge,
            least_serving,
            least_serving_without_surge: size.saturating_sub(unavailable.max(1)),
            open_minutes: self.fields["rollout"]["windows"][0]["duration"]
                .as_str()
                .map_or(60, |text| text.trim_end_matches('m').parse().unwrap()),
            may_kill_pods: spec.rollout.force_drain,
        };
        self.checker.declare(bounds, self.reality.now);
        self.launches.insert(registration::revision(&registration::keys(&spec)), registration::keys(&spec));
        edit::put_group(&mut self.state, &pool(), spec, self.reality.now);
        if let Some(operation) = self.operation.clone() {
            edit::put_operation(&mut self.state, &"patch".parse().unwrap(), operation, self.reality.now);
        }
        self.state.advance();
        assert_eq!(validate::together(&self.state), []);
    }

    /// Declares the operation `patch`, from its stored form.
    pub fn operate(&mut self, fields: Value) {
        self.trace(format_args!("the user declares the operation {fields}"));
        self.operation = Some(serde_json::from_value(fields).unwrap());
        self.change(&json!({}));
    }

    /// How the Nodes, their drains and the operation stand.
    pub fn node_status(&self) -> ClusterStatus {
        self.session.0.as_ref().map(|(tracker, _)| tracker.status(0)).unwrap_or_default()
    }

    /// The keys of the annotations that the tracker keeps, of all Nodes.
    pub fn annotations_in_memory(&self) -> Vec<&str> {
        self.session
            .0
            .iter()
            .flat_map(|(tracker, _)| tracker.nodes())
            .flat_map(|node| node.annotations.keys())
            .map(String::as_str)
            .collect()
    }

    pub fn status(&self) -> &PoolStatus {
        &self.last.pools[&pool()]
    }

    /// The names of the group's instances.
    pub fn machines(&self) -> BTreeSet<String> {
        self.reality.instances.keys().filter(|name| name.starts_with("pool-")).cloned().collect()
    }

    pub fn each<T>(&self, read: impl Fn(&crate::reality::Instance) -> T) -> Vec<T> {
        self.machines().iter().map(|name| read(&self.reality.instances[name])).collect()
    }

    pub fn fresh_listings(&self) -> MachineListings {
        [(scope(), self.reality.list(self.fleet.hosts.keys().copied()))].into()
    }

    /// What `plan` would say.
    pub fn forecast(&self) -> Vec<(MachineFate, usize, String)> {
        let listings = self.fresh_listings();
        let world = PlannerInput::new(
            &listings,
            self.reality.nodes.values(),
            &self.fleet,
            &self.step_history,
            self.reality.now,
        );
        world.forecast(&self.state).into_iter().map(|it| (it.fate, it.count, it.reason)).collect()
    }

    pub fn run(&mut self, seconds: i64) {
        for _ in 0..seconds / TICK {
            self.tick();
        }
    }

    #[track_caller]
    pub fn run_until(&mut self, is_done: impl Fn(&Self) -> bool) {
        for _ in 0..2000 {
            self.tick();
            if is_done(self) {
                return;
            }
        }
        panic!("it never got there: {:#?}\n{:#?}\n{:#?}", self.last, self.node_status(), self.state.machines);
    }

    /// Runs until the group says that it has converged.
    #[track_caller]
    pub fn settle(&mut self) {
        self.tick();
        self.run_until(|it| {
            let nodes = it.node_status();
            let is_busy =
                nodes.all.pending > 0 || nodes.operations.values().any(|operation| operation.pending() > 0);
            it.flights.is_empty()
                && !it.listings.is_empty()
                && it.last.pools.values().all(|pool| pool.pending == 0)
                && it.session.0.is_some()
                && !is_busy
        });
    }

    /// Forgets all that is in memory and, if `loses_store`, all else too. The files are then applied again.
    pub fn crash(&mut self, loses_store: bool) {
        self.trace(format_args!("crash; the store is lost: {loses_store}"));
        let (dice, flights) = (&mut self.dice, &mut self.flights);
        flights.retain(|it| {
            it.outcome.is_none() && matches!(it.step.action, StepAction::Create(_)) && dice.below(2) == 0
        });
        for flight in flights.iter_mut() {
            flight.is_orphan = true;
        }
        (self.step_history, self.listings, self.listing) = Default::default();
        self.session = Session::default();
        if loses_store {
            // Nobody could know of a call that is still on its way after the store has been made anew.
            for flight in std::mem::take(&mut self.flights) {
                self.reality.perform(&flight.step);
            }
            (self.state, self.launches) = (fresh_state(), Launches::new());
            self.change(&json!({}));
        }
    }

    fn is_unlucky(&mut self) -> bool {
        self.dice.below(100) < self.fault_rate
    }

    /// A moment at which the process can die. Returns whether it did.
    fn dies(&mut self) -> bool {
        self.moments += 1;
        let by_chance = (self.is_unlucky() && self.dice.below(8) == 0)
            .then(|| self.dice.below(4) == 0 && !self.keeps_store);
        let planned =
            self.crash_at.filter(|(moment, _)| *moment == self.moments).map(|(_, loses_store)| loses_store);
        planned.or(by_chance).map(|loses_store| self.crash(loses_store)).is_some()
    }

    pub fn tick(&mut self) {
        self.reality.pass(TICK);
        self.checker.watch(&self.reality);
        self.reality.publish();
        self.observe();
        if self.work() && self.plan() && self.work() {
            self.fly();
        }
    }

    /// A listing can arrive late, or lack a machine. Events of Nodes can be missed for a while.
    fn observe(&mut self) {
        let (mut listing, age) =
            self.listing.take().unwrap_or_else(|| (self.reality.list(self.fleet.hosts.keys().copied()), 0));
        if age < LATEST && self.is_unlucky() {
            self.listing = Some((listing, age + 1));
        } else {
            if self.state.cluster.listed_scopes.contains(&scope()) && self.is_unlucky() {
                listing.machines.pop_if(|seen| self.state.machines.contains_key(seen.marks.machine.as_str()));
            }
            self.listings.insert(scope(), listing);
        }
        let is_late = self.watch_lag < LATEST && self.is_unlucky();
        self.watch_lag = if is_late { self.watch_lag + 1 } else { 0 };
        self.follow(is_late);
    }

    /// Brings the tracker up to date with the store, and unless the watch `is_late`, with the Nodes.
    fn follow(&mut self, is_late: bool) {
        let now = self.reality.now;
        let nodes = &self.reality.nodes;
        let desired = || {
            let mut desired = Desired::new(&self.state);
            for (revision, keys) in self.launches.clone() {
                desired.remember(revision, keys);
            }
            desired
        };
        let (tracker, declared) = self.session.0.get_or_insert_with(|| {
            let mut tracker = Tracker::new(desired(), nodes.values().cloned().collect(), now);
            tracker.allow_operations("ops");
            (tracker, self.state.clone())
        });
        let declarations = |state: &ClusterState| {
            (
                state.cluster.generation,
                state.cluster.paused.clone(),
                state.cluster.released.clone(),
                state.groups.clone(),
            )
        };
        if declarations(declared) != declarations(&self.state) {
            tracker.declare(desired(), now);
            declared.clone_from(&self.state);
        }
        tracker.set_machines(self.state.machines.clone(), now);
        if !is_late {
            let gone: Vec<_> =
                tracker.nodes().filter(|node| !nodes.contains_key(&node.name)).cloned().collect();
            for node in &gone {
                tracker.forget(node);
            }
            for node in nodes.values() {
                tracker.see(node.clone(), now);
            }
        }
        tracker.tick(now);
    }

    fn tracker(&mut self) -> &mut Tracker {
        &mut self.session.0.as_mut().unwrap().0
    }

    /// Does what is due to the Nodes. A call can fail, or take effect and lose its answer. Returns whether the
    /// process lives.
    fn work(&mut self) -> bool {
        let now = self.reality.now;
        let lost = || "its answer was lost".to_owned();
        while let Some(work) = self.tracker().next_work(now) {
            let is_lost = self.is_unlucky();
            let is_sent = !is_lost || self.dice.below(2) == 0;
            let mut has_written = is_sent;
            match work {
                Work::Write(write) => {
                    let outcome = is_sent.then(|| self.reality.write(&write)).filter(|_| !is_lost);
                    self.tracker().finish(
                        &write,
                        outcome.unwrap_or(WriteOutcome::Failed(WriteFailure::Transient, lost())),
                        now,
                    );
                }
                Work::Disruption(job) => {
                    has_written &= !matches!(job.action, Action::Read | Action::ListPods);
                    let outcome = is_sent.then(|| self.disrupt(&job)).filter(|_| !is_lost);
                    self.tracker().finish_job(
                        &job,
                        outcome.unwrap_or(JobOutcome::Failed(WriteFailure::Transient, lost())),
                        now,
                    );
                }
            }
            if has_written && self.dies() {
                return false;
            }
        }
        while self.tracker().next_event().is_some() {}
        true
    }

    fn disrupt(&mut self, job: &Job) -> JobOutcome {
        let node = self
            .reality
            .nodes
            .get(&job.node.name)
            .filter(|node| node.resource_version == job.node.resource_version);
        if let (Action::Write(after), Some(before)) = (&job.action, node) {
            self.trace(format_args!("{}: {:?} {:?}", after.name, after.disruption, after.runs));
            self.taken_out.extend(self.checker.admit_write(&self.reality, before, after));
        }
        self.reality.disrupt(job)
    }

    /// Returns whether the process lives.
    fn plan(&mut self) -> bool {
        let (mut after, now) = (self.state.clone(), self.reality.now);
        let (ended, flying) =
            std::mem::take(&mut self.flights).into_iter().partition(|it| it.outcome.is_some());
        self.flights = flying;
        for Flight { step, outcome, .. } in Vec::into_iter(ended).filter(|it: &Flight| !it.is_orphan) {
            let (outcome, at) = (outcome.unwrap(), now - jiff::SignedDuration::from_secs(1));
            record_outcome(&mut after, &step, &outcome, at);
            self.step_history.end(&step, outcome, at);
        }
        let mut load = Load::new();
        for machine in after.live_machines() {
            let HostOrRegion::Host(host) = machine.location else { panic!() };
            *load.entry(host).or_default() += 1;
        }
        self.passes += 1;
        let (tracker, _) = self.session.0.as_mut().unwrap();
        tracker.review(now);
        let world = PlannerInput::new(&self.listings, tracker.nodes(), &self.fleet, &self.step_history, now);
        self.last = world.with_drains(tracker.drains()).plan(&mut after, load, &self.passes.to_string());
        let has_changed = !Arc::ptr_eq(&after.machines, &self.state.machines);
        if has_changed && self.dies() {
            return false;
        }
        self.state = after;
        if has_changed && self.dies() {
            return false;
        }
        let demands = self.last.demands.clone();
        self.tracker().set_demands(demands, now);
        for step in self.last.steps.clone() {
            self.trace(format_args!("{}: {}", step.machine.name, step.describe()));
            self.step_history.begin(&step);
            self.flights.push(Flight { step, outcome: None, age: 0, is_orphan: false });
        }
        true
    }

    /// A call can be slow, fail, be refused, or take effect and lose its answer.
    fn fly(&mut self) {
        for index in 0..self.flights.len() {
            let Flight { step, age, .. } = self.flights[index].clone();
            let fault = self.is_unlucky().then(|| self.dice.below(4));
            let outcome = match fault {
                Some(0) if age < LATEST => None,
                Some(1) => Some(StepOutcome::Failed(ProviderError::transient("it was not sent"))),
                Some(2) if matches!(step.action, StepAction::Create(_) | StepAction::Start) => {
                    Some(StepOutcome::Refused(ProviderError::config("no room")))
                }
                _ => {
                    self.checker.admit(&self.reality, &step);
                    let outcome = self.reality.perform(&step);
                    Some(if fault == Some(3) {
                        StepOutcome::Failed(ProviderError::transient("its answer was lost"))
                    } else {
                        outcome
                    })
                }
            };
            self.trace(format_args!("{}: {outcome:?}", step.machine.name));
            (self.flights[index].outcome, self.flights[index].age) = (outcome, age + 1);
            if self.dies() {
                return;
            }
        }
    }

    /// What a user would see, without the names and hosts that chance decides.
    pub fn end_state(&self) -> Vec<String> {
        let describe = |name: &String| {
            let (instance, node) = (self.reality.instances.get(name), self.reality.nodes.get(name));
            let mut labels = node.map(|node| BTreeMap::from(node.labels.clone())).unwrap_or_default();
            // It stays on a Node that joins with a revision which only a lost store knew.
            labels.remove("nodeherd.io/revision");
            // Which host a machine lands on depends on the faults, but its Node has to name that one.
            let host = instance.and_then(|it| self.fleet.hosts.get(&it.seen.location.host()?));
            if let Some(host) = host.filter(|_| node.is_some()) {
                assert_eq!(labels.remove("nodeherd.io/host").as_ref(), Some(&host.name));
            }
            let machine =
                instance.map(|it| (&it.image, &it.seen.power, &it.seen.metadata, &it.seen.marks.revision));
            format!(
                "{machine:?} {labels:?} {:?}",
                node.map(|it| (&it.taints, it.readiness, it.unschedulable, it.cordoned, &it.owned))
            )
        };
        let names: BTreeSet<_> = self.reality.instances.keys().chain(self.reality.nodes.keys()).collect();
        let mut lines: Vec<_> = names.into_iter().map(describe).collect();
        lines.sort();
        lines
    }

    /// Asserts that a further pass asks for nothing and changes nothing.
    #[track_caller]
    pub fn assert_at_rest(&mut self) {
        let before: Vec<_> = self.state.live_machines().cloned().collect();
        self.tick();
        assert_eq!(self.last.steps, []);
        assert_eq!(self.state.live_machines().cloned().collect::<Vec<_>>(), before);
    }
}

fn scope() -> ProviderScope {
    ProviderScope::Lxd("default".into())
}
