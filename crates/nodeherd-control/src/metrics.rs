//! What Prometheus reads. No label is made of an error's text or of a request's own path.

use std::time::{Duration, Instant};

use nodeherd_core::machine::{Step, StepAction};
use nodeherd_core::model::access::Caller;
use nodeherd_core::model::cluster::ClusterState;
use nodeherd_core::model::disruption::DrainPhase;
use nodeherd_core::model::hold::HoldReason;
use nodeherd_core::model::machine::ProviderScope;
use nodeherd_core::model::status::ClusterStatus;
use nodeherd_store::Store;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use crate::Error;

const REQUEST_SECONDS: [f64; 9] = [0.001, 0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0];
const CONVERGE_SECONDS: [f64; 10] = [0.1, 0.5, 2.0, 10.0, 30.0, 120.0, 600.0, 1800.0, 7200.0, 28_800.0];

type Labels<const N: usize> = [(&'static str, String); N];
type Histograms<const N: usize> = Family<Labels<N>, Histogram, fn() -> Histogram>;

/// An outside service that nodeherd drives.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Driver {
    Kubernetes,
    Lxd,
    Openstack,
    Capi,
}

impl Driver {
    const ALL: [Self; 4] = [Self::Kubernetes, Self::Lxd, Self::Openstack, Self::Capi];

    fn labels(self) -> Labels<1> {
        let name = match self {
            Self::Kubernetes => "kubernetes",
            Self::Lxd => "lxd",
            Self::Openstack => "openstack",
            Self::Capi => "capi",
        };
        [("driver", name.into())]
    }
}

impl From<&ProviderScope> for Driver {
    fn from(scope: &ProviderScope) -> Self {
        match scope {
            ProviderScope::Lxd(_) => Self::Lxd,
            ProviderScope::Openstack(_) => Self::Openstack,
        }
    }
}

impl From<&Step> for Driver {
    fn from(step: &Step) -> Self {
        match step.action {
            StepAction::FindNode
            | StepAction::SetProviderId(_)
            | StepAction::DeleteNode(_)
            | StepAction::DeleteToken => Self::Kubernetes,
            StepAction::Create(_)
            | StepAction::Start
            | StepAction::Probe
            | StepAction::SetMetadata(_)
            | StepAction::Unmark
            | StepAction::Delete => (&step.machine.scope).into(),
        }
    }
}

/// The metrics of this process. Those of what is stored are worked out at each scrape.
pub struct Metrics {
    requests: Histograms<3>,
    converge: Histograms<1>,
    errors: Family<Labels<1>, Counter>,
    writes: Family<Labels<1>, Counter>,
    depth: Family<Labels<1>, Gauge>,
}

impl Default for Metrics {
    fn default() -> Self {
        let errors: Family<_, Counter> = Family::default();
        // A counter that starts at its first error hides that error from `rate`.
        for driver in Driver::ALL {
            errors.get_or_create(&driver.labels()).inc_by(0);
        }
        Self {
            requests: Family::new_with_constructor(|| Histogram::new(REQUEST_SECONDS)),
            converge: Family::new_with_constructor(|| Histogram::new(CONVERGE_SECONDS)),
            errors,
            writes: Family::default(),
            depth: Family::default(),
        }
    }
}

impl Metrics {
    /// Counts an answered request. `method` and `route` must come from small, fixed sets.
    pub fn count_request(&self, method: &str, route: &str, status: u16, took: Duration) {
        let labels = [("method", method.into()), ("route", route.into()), ("code", status.to_string())];
        self.requests.get_or_create(&labels).observe(took.as_secs_f64());
    }

    pub(crate) fn count_error(&self, driver: Driver) {
        self.errors.get_or_create(&driver.labels()).inc();
    }

    pub(crate) fn of_loop(&self, state: &ClusterState) -> LoopGauges<'_> {
        let cluster = of_cluster(state);
        let depth = self.depth.get_or_create_owned(&cluster);
        let writes = self.writes.get_or_create_owned(&cluster);
        let changed_at = (state.status.generation < state.cluster.generation).then(Instant::now);
        LoopGauges { metrics: self, cluster, depth, writes, changed_at }
    }
}

fn of_cluster(state: &ClusterState) -> Labels<1> {
    [("cluster", state.cluster.name.to_string())]
}

/// The metrics of a loop that holds its cluster's Lease. Its queue depth goes with it.
pub(crate) struct LoopGauges<'a> {
    metrics: &'a Metrics,
    cluster: Labels<1>,
    depth: Gauge,
    writes: Counter,
    /// When the oldest change that has yet to be carried out was taken in.
    changed_at: Option<Instant>,
}

impl LoopGauges<'_> {
    pub fn set_depth(&self, depth: usize) {
        self.depth.set(gauge(depth));
    }

    pub fn count_write(&self) {
        self.writes.inc();
    }

    pub fn begin_change(&mut self) {
        self.changed_at.get_or_insert_with(Instant::now);
    }

    pub fn note(&mut self, status: &ClusterStatus) {
        let is_done = status.all.pending + status.all.failed == 0
            && status.pools.values().all(|pool| pool.pending == 0);
        if let Some(since) = self.changed_at.take_if(|_| is_done) {
            self.metrics.converge.get_or_create(&self.cluster).observe(since.elapsed().as_secs_f64());
        }
    }
}

impl Drop for LoopGauges<'_> {
    fn drop(&mut self) {
        self.metrics.depth.remove(&self.cluster);
    }
}

fn gauge(number: usize) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

fn register_operations(registry: &mut Registry, clusters: &[std::sync::Arc<ClusterState>]) {
    let nodes: Family<Labels<3>, Gauge> = Family::default();
    let failed: Family<Labels<2>, Gauge> = Family::default();
    for state in clusters {
        let [cluster] = of_cluster(state);
        for (name, status) in &state.status.operations {
            let operation = ("operation", name.label_value().to_string());
            let is_cancelled = state
                .cluster
                .operations
                .get(name)
                .and_then(|stored| state.stop_of(stored))
                .is_some_and(|stop| stop.failure.is_none());
            failed
                .get_or_create(&[cluster.clone(), operation.clone()])
                .set((status.failure.is_some() && !is_cancelled).into());
            let waiting = status.pending().saturating_sub(status.running);
            for (step, value) in [
                ("waiting", waiting),
                ("running", status.running),
                ("done", status.done),
                ("skipped", status.skipped),
            ] {
                nodes
                    .get_or_create(&[cluster.clone(), operation.clone(), ("state", step.into())])
                    .set(gauge(value));
            }
        }
    }
    registry.register("operation_nodes", "The Nodes of an operation, by how far they are", nodes);
    registry.register("operation_failed", "1 while a failed step has an operation stopped", failed);
}

fn register_stored(registry: &mut Registry, clusters: &[std::sync::Arc<ClusterState>]) {
    let [nodes, up, blocked, machines]: [Family<Labels<1>, Gauge>; 4] = Default::default();
    let out_of_step: Family<Labels<2>, Gauge> = Family::default();
    let holds: Family<Labels<2>, Gauge> = Family::default();
    for state in clusters {
        let labels = of_cluster(state);
        let status = &state.status;
        let all = &state.status.all;
        for (family, value) in [
            (&nodes, all.nodes),
            (&up, status.error.is_none().into()),
            (
                &blocked,
                status
                    .drains
                    .values()
                    .filter(|drain| drain.is_blocked && drain.phase != DrainPhase::Acting)
                    .count(),
            ),
            (&machines, status.pools.values().map(|pool| pool.pending).sum()),
        ] {
            family.get_or_create(&labels).set(gauge(value));
        }
        let [cluster] = labels;
        // Every cluster has a series, so that a graph shows 0 rather than a gap.
        holds.get_or_create(&[cluster.clone(), ("reason", HoldReason::Invalid.word())]).set(0);
        for hold in &state.cluster.holds {
            holds.get_or_create(&[cluster.clone(), ("reason", hold.reason.word())]).inc();
        }
        for (reason, value) in [
            ("pending", all.pending.saturating_sub(all.queued + all.draining)),
            ("queued", all.queued),
            ("draining", all.draining),
            ("paused", all.paused),
            ("failed", all.failed),
        ] {
            out_of_step.get_or_create(&[cluster.clone(), ("reason", reason.into())]).set(gauge(value));
        }
    }
    register_operations(registry, clusters);
    registry.register("nodes", "Nodes in the cluster", nodes);
    registry.register("nodes_out_of_step", "Nodes that do not carry what is declared", out_of_step);
    registry.register("holds", "Changes in the server's files that are held, invalid or refused", holds);
    registry.register("cluster_up", "1 while the cluster can be seen and written", up);
    registry.register("evictions_blocked", "Nodes whose drain is blocked, as by a refused eviction", blocked);
    registry.register("machines_pending", "Machines that are yet to be made, changed or deleted", machines);
}

impl Metrics {
    /// All metrics, as OpenMetrics text. It answers without the database too, and then says so.
    pub(crate) async fn scrape(&self, store: &Store, caller: &Caller) -> Result<String, Error> {
        if caller.grant.project.is_some() {
            return Err(Error::Forbidden("the metrics are of all projects, so a tenant cannot see them"));
        }
        let mut registry = Registry::with_prefix("nodeherd");
        let clusters = tokio::time::timeout(Duration::from_secs(3), store.clusters()).await;
        let (clusters, database): (_, Gauge) = (clusters.ok().and_then(Result::ok), Gauge::default());
        database.set(clusters.is_some().into());
        registry.register("database_up", "1 if the database answered this scrape", database);
        register_stored(&mut registry, &clusters.unwrap_or_default());
        registry.register("queue_depth", "Node writes that are queued or under way", self.depth.clone());
        registry.register("node_writes", "Patches written to Nodes", self.writes.clone());
        registry.register(
            "converge_seconds",
            "From a change until Nodes and machines carry it",
            self.converge.clone(),
        );
        registry.register(
            "driver_errors",
            "Failed calls to Kubernetes, hosts and clouds",
            self.errors.clone(),
        );
        registry.register(
            "http_request_duration_seconds",
            "From a request until its headers",
            self.requests.clone(),
        );
        let mut text = String::new();
        let encoded = prometheus_client::encoding::text::encode(&mut text, &registry);
        encoded.map_err(|error| Error::Unavailable(format!("the metrics cannot be written: {error}")))?;
        Ok(text)
    }
}
