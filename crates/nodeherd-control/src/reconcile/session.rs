//! One unbroken spell of holding the Lease: feeds the tracker, and does what it says.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use nodeherd_core::change::Mandate;
use nodeherd_core::disruption::JobOutcome;
use nodeherd_core::lease::RENEW;
use nodeherd_core::model::cluster::ClusterState;
use nodeherd_core::model::event_reason::EventReason;
use nodeherd_core::model::name::Name;
use nodeherd_core::model::node::Node;
use nodeherd_core::model::status::{ClusterStatus, NextBatch, PoolStatus};
use nodeherd_core::plan::Desired;
use nodeherd_core::tracker::{Tracker, Work, WriteOutcome};
use nodeherd_drivers::kubernetes::{Cluster, Event, Watch};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};
use tracing::Instrument;

use super::capi::Capi;
use super::fault::Fault;
use super::lease::{self, Acquired};
use super::machines::Machines;
use super::write::{Done, Writer};
use super::{Loop, POLL, admission};
use crate::connections::Purpose;
use crate::lock;
use crate::loops::{NodeRequest, WatchedNodes};
use crate::metrics::{Driver, LoopGauges};
use crate::providers::merge_pools;
use crate::record::Synced;

/// Writes in flight. More gain nothing from an API server, and crowd out its other clients.
const IN_FLIGHT: usize = 16;
/// The least time between two plans of all Nodes, so that a burst of changes costs one.
const RELOAD_GAP: Duration = Duration::from_millis(100);
/// How long a change in the Nodes waits to be reported. Most are put right sooner, and cost no write.
const REPORT_DELAY: Duration = Duration::from_millis(200);
/// A report counts every Node, so at a fixed pace the reports of a change would cost the square of their number.
const REPORT_DELAY_PER_NODE: Duration = Duration::from_micros(200);

/// How often a loop that does not watch lists the Nodes while it drains some, besides a pause for each Node.
const RELIST_GAP: Duration = Duration::from_secs(2);
const RELIST_GAP_PER_NODE: Duration = Duration::from_millis(2);
/// How many plans may wait for the Nodes at once. Any more list them for themselves.
const NODE_REQUESTS: usize = 64;

struct Session<'a> {
    cluster_loop: &'a Loop,
    writer: Writer,
    gauges: LoopGauges<'a>,
    state: Arc<ClusterState>,
    tracker: Tracker,
    /// With no server: what may be written.
    mandate: Option<Mandate>,
    /// The last pass over the cluster's record: when it was, the generation, and the intervals that it left there.
    synced: (Instant, u64, BTreeMap<Name, NextBatch>),
    /// Plans that want the Nodes.
    node_requests: mpsc::Receiver<NodeRequest>,
    /// By Node, the revision label that the store was asked for in vain.
    unknown_revisions: HashMap<String, String>,
    machines: Machines<'a>,
    capi: Capi,
    tasks: JoinSet<Result<Done, Fault>>,
    reported: Option<ClusterStatus>,
    report_at: Option<Instant>,
    /// When the status last failed to be stored, unless it has been since.
    unreported_at: Option<Instant>,
    /// When the Nodes were last listed, if they are not watched.
    listed_at: Option<Instant>,
    reloaded_at: Instant,
    reload_at: Instant,
}

impl Loop {
    /// Runs until a fault. `held` is given a client with which to release the Lease, and `reached`
    /// is set once the session has lasted long enough to count as a recovery.
    pub(super) async fn session(
        &self,
        held: &mut Option<Cluster>,
        reached: &mut bool,
    ) -> Result<Infallible, Fault> {
        let Err(fault) = self.hold_and_run(held, reached).await;
        if matches!(fault, Fault::Cluster(_)) {
            self.services.context.metrics.count_error(Driver::Kubernetes);
        }
        Err(fault)
    }

    /// Plans the Nodes, with the pauses and intervals that the cluster remembers.
    async fn start_tracking(
        &self,
        client: &Cluster,
        nodes: Vec<Node>,
        transitions: u32,
    ) -> Result<(Tracker, Option<Mandate>, Synced), Fault> {
        let synced = self.sync_record(client, None).await?;
        let state = &synced.state;
        let mut desired = Desired::new(state).limited_to(&self.signals.scope());
        self.services.connections.load_launch_keys(state, &mut desired, nodes.iter()).await?;
        let mut tracker = Tracker::new(desired, nodes, self.now());
        if let Some(namespace) = self.services.context.operations_namespace() {
            tracker.allow_operations(namespace);
        }
        // The store has them from a release that kept no record.
        tracker.resume(&state.status.next_batches);
        tracker.resume(&synced.record.next_batches);
        let mandate = self.take_up_mandate(&mut tracker, state, transitions)?;
        Ok((tracker, mandate, synced))
    }

    async fn hold_and_run(
        &self,
        held: &mut Option<Cluster>,
        reached: &mut bool,
    ) -> Result<Infallible, Fault> {
        let services = &self.services;
        let first = self.state().await?;
        let client = services.connections.reach(&first, Purpose::Write).await?;
        // A chart's configuration is this installation's alone, and Nodes register while a Lease is waited out.
        // A replica that has just woken knows only the certificates of those that were live before it froze.
        let is_informed = !services.context.store.is_shared() || services.replicas.is_in_touch();
        if let Some(webhook) = services
            .admission
            .webhook()
            .filter(|webhook| webhook.foreign_configuration.is_some() && is_informed)
        {
            client.install_webhook(&webhook, &self.uuid).await.ok();
        }
        *held = Some(client.clone());
        let Acquired { deadline, has_waited, transitions } =
            self.acquire(&client).await.inspect_err(|fault| {
                held.take_if(|_| !matches!(fault, Fault::TakenOver(_)));
            })?;
        let mut background = JoinSet::new();
        background.spawn(lease::keep(
            client.clone(),
            services.context.lease_identity.clone(),
            deadline.clone(),
        ));
        let has_lease_moved = lock(&self.signals.mandate)
            .as_ref()
            .is_some_and(|mandate| mandate.lease_transitions != transitions);
        if has_waited || has_lease_moved {
            services.connections.discard_listing(&first);
        }
        let (_, listing) = services.connections.list(&first, &client).await?;
        let (sender, events) = mpsc::channel(256);
        // A one-shot command watches too if it has to see Nodes join.
        let watches = services.context.is_server() || first.makes_machines();
        if watches {
            background.spawn(forward(client.watch_nodes(listing.resource_version).await?, sender.clone()));
        }
        if services.context.is_server() {
            tracing::info!(nodes = listing.nodes.len(), "holding the Lease and watching");
            background.spawn(
                admission::keep(services.clone(), client.clone(), self.uuid.clone()).in_current_span(),
            );
        }

        let (tracker, mandate, Synced { state, record, .. }) =
            self.start_tracking(&client, listing.nodes, transitions).await?;
        if state.kubeconfig != first.kubeconfig {
            return Err(Fault::Reconfigured);
        }
        let now = Instant::now();
        let (requests, node_requests) = mpsc::channel(NODE_REQUESTS);
        if services.context.is_server() {
            *lock(&self.signals.watched) =
                Some(WatchedNodes { kubeconfig: state.kubeconfig.clone(), requests });
        }
        let session = Session {
            node_requests,
            cluster_loop: self,
            machines: Machines::new(self, client.clone(), deadline.clone()),
            capi: Capi::start(self, deadline.clone(), &mut background),
            writer: Writer::new(client.clone(), deadline),
            gauges: services.context.metrics.of_loop(&state),
            synced: (now, state.cluster.generation, record.next_batches),
            mandate,
            state,
            tracker,
            unknown_revisions: HashMap::new(),
            tasks: JoinSet::new(),
            reported: None,
            report_at: Some(now),
            unreported_at: None,
            listed_at: (!watches).then_some(now),
            reloaded_at: now,
            reload_at: now + POLL,
        };
        let ended = Box::pin(session.run(events, background)).await;
        *reached = now.elapsed() > POLL;
        ended
    }
}

async fn forward(mut watch: Watch, events: mpsc::Sender<Event>) -> Fault {
    loop {
        match watch.next().await {
            Ok(event) => drop(events.send(event).await),
            Err(error) => return error.into(),
        }
    }
}

impl Session<'_> {
    async fn run(
        mut self,
        mut events: mpsc::Receiver<Event>,
        mut background: JoinSet<Fault>,
    ) -> Result<Infallible, Fault> {
        self.tend_machines().await?;
        loop {
            self.start_work();
            if let (Some(mandate), Some(unshown)) = (&self.mandate, self.tracker.unshown()) {
                mandate.check(&self.state, 0, false, Some(unshown))?;
            }
            let generation = self.state.cluster.generation;
            let is_awaited = self
                .reported
                .as_ref()
                .is_none_or(|status| status.generation != generation || status.all.pending > 0);
            let is_done = self.tasks.is_empty() && self.tracker.is_idle();
            // While pods are waited for, the loop is idle many times a second.
            let is_awaited = is_awaited
                && (self.tracker.drains().by_node.is_empty()
                    || self.reported.as_ref().is_none_or(|status| status.generation != generation));
            let report_at = self.report_at.map(|at| if is_awaited && is_done { Instant::now() } else { at });
            let report_at = report_at.map(|at| self.unreported_at.map_or(at, |failed| at.max(failed + POLL)));
            let tick_in = self
                .tracker
                .next_tick()
                .map(|time| self.cluster_loop.now().duration_until(time).try_into().unwrap_or_default());
            tokio::select! {
                Some(ended) = background.join_next() => return Err(ended?),
                Some(done) = self.tasks.join_next() => self.finish(done??).await?,
                Some(event) = events.recv() => self.observe(event).await?,
                Some(NodeRequest { annotations, reply }) = self.node_requests.recv() => {
                    // What the watch has delivered by now comes first.
                    while let Ok(event) = events.try_recv() {
                        self.observe(event).await?;
                    }
                    if annotations.is_subset(self.tracker.desired().annotations()) {
                        reply.send(self.tracker.nodes().cloned().collect()).ok();
                    }
                }
                due = self.machines.due() => {
                    due?;
                    self.tend_machines().await?;
                }
                true = self.capi.changed() => self.report_soon(),
                () = self.cluster_loop.signals.wake.notified() => self.reload_at = self.reloaded_at + RELOAD_GAP,
                () = sleep_until(self.reload_at) => self.reload(false).await?,
                () = sleep(tick_in.unwrap_or(POLL)), if tick_in.is_some() => {
                    // No batch starts before the cluster has been asked whether someone has paused its group.
                    if self.synced.2.values().any(|next| next.at <= self.cluster_loop.now() + POLL) {
                        self.reload(true).await?;
                    }
                    self.tracker.tick(self.cluster_loop.now());
                    self.machines.nudge();
                    self.report_soon();
                }
                () = sleep_until(report_at.unwrap_or(self.reload_at)), if report_at.is_some() => self.report().await?,
            }
        }
    }

    fn start_work(&mut self) {
        while self.tasks.len() < IN_FLIGHT
            && let Some(work) = self.tracker.next_work(self.cluster_loop.now())
        {
            match work {
                Work::Write(job) => self.tasks.spawn(self.writer.clone().write(job)),
                Work::Disruption(job) => self.tasks.spawn(self.writer.clone().disrupt(job)),
            };
        }
        while let Some((node, key)) = self.tracker.next_inquiry() {
            self.tasks.spawn(self.writer.clone().blame(node, key));
        }
        while let Some(event) = self.tracker.next_event() {
            // A Node that is out of step is logged as it is reported.
            if !event.reason.is_warning() {
                tracing::info!(node = %event.name, "{}", event.message);
            } else if event.reason != EventReason::OutOfStep {
                tracing::warn!(node = %event.name, "{}", event.message);
            }
            self.tasks.spawn(self.writer.clone().tell(event));
        }
        self.gauges.set_depth(self.tracker.depth() + self.tasks.len());
    }

    fn report_soon(&mut self) {
        let nodes =
            self.reported.as_ref().map_or(0, |status| status.all.nodes).try_into().unwrap_or(u32::MAX);
        self.report_at
            .get_or_insert_with(|| Instant::now() + REPORT_DELAY.max(REPORT_DELAY_PER_NODE * nodes));
    }

    async fn tend_machines(&mut self) -> Result<(), Fault> {
        let state = self.machines.pass(&mut self.tracker).await?;
        if !Arc::ptr_eq(&state.machines, &self.state.machines) {
            self.tracker.set_machines(state.machines.clone(), self.cluster_loop.now());
        }
        if self.reported.as_ref().is_none_or(|status| status.pools != self.machines.pools) {
            self.report_soon();
        }
        Ok(())
    }

    async fn load_launch_keys(&mut self, node: &Node) -> Result<(), Fault> {
        let Some(revision) = self.tracker.desired().unknown_revision(node) else { return Ok(()) };
        // A Node keeps a revision label that nobody knows, and each of its heartbeats would ask again.
        if self.unknown_revisions.get(&node.name).is_some_and(|asked| asked == revision) {
            return Ok(());
        }
        match self.cluster_loop.services.context.store.launch(&self.cluster_loop.uuid, revision).await? {
            Some(keys) => self.tracker.remember(revision.into(), keys),
            None => drop(self.unknown_revisions.insert(node.name.clone(), revision.into())),
        }
        Ok(())
    }

    async fn observe(&mut self, event: Event) -> Result<(), Fault> {
        match event {
            Event::Gone(node) => {
                self.unknown_revisions.remove(&node.name);
                self.tracker.forget(&node);
            }
            Event::Seen(node) => {
                self.load_launch_keys(&node).await?;
                if !self.tracker.see(node, self.cluster_loop.now()) {
                    return Ok(());
                }
            }
        }
        self.machines.nudge();
        self.report_soon();
        Ok(())
    }

    async fn finish(&mut self, done: Done) -> Result<(), Fault> {
        match done {
            Done::Write(job, outcome) => {
                let node = &job.node.name;
                match &outcome {
                    WriteOutcome::Written(_) => {
                        self.gauges.count_write();
                        tracing::debug!(%node, "written");
                    }
                    WriteOutcome::Outdated(latest) => self.load_launch_keys(latest).await?,
                    WriteOutcome::Failed(_, reason) => {
                        self.cluster_loop.services.context.metrics.count_error(Driver::Kubernetes);
                        tracing::debug!(%node, "{reason}");
                    }
                    WriteOutcome::Gone => {}
                }
                self.tracker.finish(&job, outcome, self.cluster_loop.now());
                self.machines.nudge();
            }
            Done::Disruption(job, outcome) => {
                match &outcome {
                    JobOutcome::Written(_) => self.gauges.count_write(),
                    JobOutcome::Failed(_, reason) => {
                        self.cluster_loop.services.context.metrics.count_error(Driver::Kubernetes);
                        tracing::debug!(node = %job.node.name, "{reason}");
                    }
                    _ => {}
                }
                self.tracker.finish_job(&job, outcome, self.cluster_loop.now());
                self.machines.nudge();
            }
            Done::Blame(node, key, Some(manager)) => {
                self.tracker.blame(&node, key.as_ref(), &manager, self.cluster_loop.now());
            }
            Done::Blame(_, _, None) | Done::Told => {}
        }
        self.report_soon();
        Ok(())
    }

    /// Goes over the cluster's record, and returns the state that this leaves. None if that failed for a cause that
    /// may pass: the Lease's own renewals decide when the cluster is out of reach.
    async fn sync_record(&mut self) -> Result<Option<Arc<ClusterState>>, Fault> {
        let next_batches = self.tracker.next_batches();
        match self.writer.guarded(|client| self.cluster_loop.sync_record(client, Some(&next_batches))).await?
        {
            Ok(Synced { state, record, .. }) => {
                self.synced = (Instant::now(), state.cluster.generation, record.next_batches);
                Ok(Some(state))
            }
            Err(Fault::Cluster(error)) if error.is_transient() => Ok(None),
            // On a full disk what is declared can still be read, so the Nodes can still be kept.
            Err(Fault::Store(_)) if self.cluster_loop.services.context.is_server() => Ok(None),
            Err(fault) => Err(fault),
        }
    }

    /// A budget counts Nodes that fail meanwhile, and a drain waits for volumes, so neither can go by an old listing.
    async fn relist_for_drains(&mut self) -> Result<(), Fault> {
        let nodes =
            self.reported.as_ref().map_or(0, |status| status.all.nodes).try_into().unwrap_or(u32::MAX);
        let is_due =
            self.listed_at.is_some_and(|time| time.elapsed() >= RELIST_GAP + RELIST_GAP_PER_NODE * nodes);
        if is_due && !self.tracker.drains().by_node.is_empty() {
            match self.writer.guarded(Cluster::nodes).await? {
                Ok(listing) => self.tracker.refresh(listing.nodes, self.cluster_loop.now()),
                Err(error) if error.is_transient() => {}
                Err(error) => return Err(error.into()),
            }
            self.listed_at = Some(Instant::now());
            self.report_soon();
        }
        Ok(())
    }

    async fn reload(&mut self, must_sync: bool) -> Result<(), Fault> {
        self.relist_for_drains().await?;
        self.reload_at = Instant::now() + POLL;
        // The Lease is ours, so a take-over has nothing to do now, and must not lie in wait for a successor.
        self.cluster_loop.signals.take_over.store(false, Ordering::Relaxed);
        let mut state = self.cluster_loop.state().await?;
        if state.kubeconfig != self.state.kubeconfig {
            return Err(Fault::Reconfigured);
        }
        let is_busy = self.reported.as_ref().is_none_or(|status| {
            status.all.pending > status.all.scheduled || status.pools.values().any(PoolStatus::is_busy)
        });
        let is_news = state.cluster.generation != self.synced.1
            || state.cluster.holds != self.state.cluster.holds
            || state.cluster.orders != self.state.cluster.orders;
        if must_sync || is_news || is_busy || self.synced.0.elapsed() >= RENEW {
            match self.sync_record().await? {
                Some(synced) => state = synced,
                // A change may be for a group that is paused, and is green only once the cluster has answered.
                None if is_news => return Ok(()),
                None => {}
            }
        }
        if let Some(mandate) = &self.mandate {
            mandate.check(&state, 0, false, None)?;
        }
        if state.cluster.generation != self.state.cluster.generation {
            let mut desired = self.tracker.desired().updated(&state);
            self.cluster_loop
                .services
                .connections
                .load_launch_keys(&state, &mut desired, self.tracker.nodes())
                .await?;
            // The tracker has dropped annotations that nobody declared, and a plan must see whose value it replaces.
            let has_new_annotations = !desired.annotations().is_subset(self.tracker.desired().annotations());
            let listing =
                if has_new_annotations { Some(self.writer.guarded(Cluster::nodes).await??) } else { None };
            self.tracker.declare(desired, self.cluster_loop.now());
            if let Some(listing) = listing {
                self.tracker.refresh(listing.nodes, self.cluster_loop.now());
            }
            self.gauges.begin_change();
            self.capi.wake();
            self.tend_machines().await?;
            self.reloaded_at = Instant::now();
            self.report_soon();
        } else if self.mandate.is_none()
            && !self.reported.as_ref().is_some_and(|reported| state.status.is_record_of(reported))
        {
            // Another process has written the status, while it waited for this Lease.
            self.reported = None;
            self.report_soon();
        }
        // The autoscaler changes sizes and the ledger with no new generation, so that other groups stay at rest.
        if state.cluster.pools != self.state.cluster.pools
            || !Arc::ptr_eq(&state.machines, &self.state.machines)
        {
            self.machines.nudge();
        }
        self.state = state;
        Ok(())
    }

    async fn report(&mut self) -> Result<(), Fault> {
        self.report_at = None;
        self.tracker.review(self.cluster_loop.now());
        let status = self.tracker.status(self.state.cluster.generation);
        let pools = merge_pools(self.machines.pools.clone(), self.capi.pools(&self.state));
        let status = ClusterStatus { pools, ..status };
        if self.reported.as_ref() == Some(&status) {
            return Ok(());
        }
        // First, since a command ends with this report, and the next process must find the interval.
        let times = |batches: &BTreeMap<Name, NextBatch>| {
            batches.iter().map(|(group, next)| (group.clone(), next.at)).collect::<Vec<_>>()
        };
        if times(&status.next_batches) != times(&self.synced.2) && self.sync_record().await?.is_none() {
            self.unreported_at = Some(Instant::now());
            self.report_soon();
            return Ok(());
        }
        match self.cluster_loop.report(&status).await {
            // On a full disk what is declared can still be read, so the Nodes can still be kept.
            Err(fault @ Fault::Store(_)) if self.cluster_loop.services.context.is_server() => {
                if self.unreported_at.replace(Instant::now()).is_none() {
                    tracing::warn!("the cluster's status stands still: {fault}");
                }
                self.report_soon();
                return Ok(());
            }
            stored => stored?,
        }
        self.unreported_at = None;
        let is_new = |failure: &&(String, String)| {
            self.reported.as_ref().is_none_or(|old| !old.all.failures.contains(failure))
        };
        for (node, reason) in status.all.failures.iter().filter(is_new) {
            tracing::warn!(%node, "out of step: {reason}");
        }
        self.gauges.note(&status);
        self.reported = Some(status);
        Ok(())
    }
}
