//! The control loops that run in this process, as the rest of it sees them.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nodeherd_core::change::Mandate;
use nodeherd_core::model::cluster::{ClusterState, Secret};
use nodeherd_core::model::label::LabelKey;
use nodeherd_core::model::node::Node;
use nodeherd_core::model::scope::WriteScope;
use nodeherd_core::model::status::ClusterStatus;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::lock;

/// How long a replica that could read a Lease, and yet not serve its cluster, is given no share of it.
const SHUNNED_FOR: Duration = Duration::from_mins(1);

/// How long a loop has to hand over its Nodes. After that they are listed from the API server.
const ANSWER_WITHIN: Duration = Duration::from_secs(2);

/// What a loop and the use cases share.
#[derive(Default)]
pub(crate) struct Signals {
    pub wake: Notify,
    pub take_over: AtomicBool,
    /// Set while the Lease says that the cluster is another installation's.
    pub is_foreign: AtomicBool,
    /// Set from a fault in reaching the cluster until its Lease is next read.
    pub is_missed: AtomicBool,
    /// When it last failed with the Lease in hand, or was refused by the API server.
    pub failed_at: Mutex<Option<Instant>>,
    /// Set while a session has the Lease.
    pub deadline: Mutex<Option<Deadline>>,
    /// Set while a server's session watches the Nodes.
    pub watched: Mutex<Option<WatchedNodes>>,
    /// Set from a session's first report until it ends.
    pub has_reported: AtomicBool,
    /// With no server: what the command may write.
    pub mandate: Mutex<Option<Mandate>>,
    /// Whether a session has begun to carry out that mandate.
    pub had_turn: AtomicBool,
    /// With no server: what the loop last reported.
    pub own_status: Mutex<Arc<ClusterStatus>>,
}

impl Signals {
    pub fn misses(&self) -> bool {
        self.is_missed.load(Ordering::Relaxed)
            || lock(&self.failed_at).is_some_and(|at| at.elapsed() < SHUNNED_FOR)
    }

    /// Tells one mandate from the next.
    pub fn mandate_generation(&self) -> Option<u64> {
        lock(&self.mandate).as_ref().map(|mandate| mandate.state.cluster.generation)
    }

    /// The groups and rules that the loop writes for.
    pub fn scope(&self) -> WriteScope {
        lock(&self.mandate).as_ref().map(|mandate| mandate.scope.clone()).unwrap_or_default()
    }

    pub fn holds(&self) -> bool {
        lock(&self.deadline).as_ref().is_some_and(Deadline::holds)
    }
}

/// A running loop.
pub(crate) struct Handle {
    pub signals: Arc<Signals>,
    pub stop: CancellationToken,
    pub task: JoinHandle<()>,
}

impl Handle {
    /// Ends the loop, and waits for it to release its Lease.
    pub(crate) async fn stop(self) {
        self.stop.cancel();
        self.task.await.ok();
    }
}

/// Until when writes may start.
#[derive(Clone)]
pub(crate) struct Deadline(pub Arc<Mutex<Instant>>);

impl Deadline {
    pub fn holds(&self) -> bool {
        Instant::now() < *lock(&self.0)
    }
}

/// The way to ask a session for the Nodes that it watches.
#[derive(Clone)]
pub(crate) struct WatchedNodes {
    /// The kubeconfig that it watches through.
    pub kubeconfig: Secret,
    pub requests: mpsc::Sender<NodeRequest>,
}

/// A plan's wish for the Nodes.
pub(crate) struct NodeRequest {
    /// The annotations that it reads. A loop that does not keep them all gives no reply.
    pub annotations: std::collections::BTreeSet<LabelKey>,
    pub reply: oneshot::Sender<Vec<Node>>,
}

/// The loops of this process, by the uuid of their cluster.
#[derive(Default)]
pub(crate) struct Loops {
    handles: Mutex<HashMap<String, Handle>>,
}

impl Loops {
    /// The signals of a cluster's loop. If it has none, `start` starts one.
    pub fn ensure(&self, uuid: &str, start: impl FnOnce() -> Handle) -> Arc<Signals> {
        let mut handles = lock(&self.handles);
        handles.retain(|_, handle| !handle.task.is_finished());
        handles.entry(uuid.into()).or_insert_with(start).signals.clone()
    }

    pub fn is_running(&self, uuid: &str) -> bool {
        lock(&self.handles).contains_key(uuid)
    }

    pub async fn stop(&self, uuid: &str) {
        let handle = lock(&self.handles).remove(uuid);
        if let Some(handle) = handle {
            handle.stop().await;
        }
    }

    pub async fn stop_all(&self) {
        let stopping: Vec<_> = lock(&self.handles).drain().map(|(_, handle)| handle.stop()).collect();
        futures::future::join_all(stopping).await;
    }

    /// A cluster's Nodes as its loop has them, if that watches them through this very kubeconfig.
    pub async fn watched_nodes(&self, state: &ClusterState) -> Option<Vec<Node>> {
        let signals = lock(&self.handles).get(&state.cluster.uuid)?.signals.clone();
        let watched = lock(&signals.watched).clone()?;
        if watched.kubeconfig != state.kubeconfig || !signals.holds() {
            return None;
        }
        let (request, reply) = oneshot::channel();
        watched
            .requests
            .try_send(NodeRequest { annotations: state.declared_annotations(), reply: request })
            .ok()?;
        tokio::time::timeout(ANSWER_WITHIN, reply).await.ok()?.ok()
    }

    /// Whether a cluster has turned out to be another installation's.
    pub(crate) fn is_foreign(&self, uuid: &str) -> bool {
        lock(&self.handles).get(uuid).is_some_and(|handle| handle.signals.is_foreign.load(Ordering::Relaxed))
    }

    /// Whether the stored status of a cluster is that of a session which still runs here.
    pub(crate) fn is_watching(&self, uuid: &str) -> bool {
        let is_watching = |signals: &Signals| signals.holds() && signals.has_reported.load(Ordering::Relaxed);
        lock(&self.handles).get(uuid).is_some_and(|handle| is_watching(&handle.signals))
    }

    /// With no server: what a cluster's loop last reported, if it has one.
    pub(crate) fn own_status(&self, uuid: &str) -> Option<Arc<ClusterStatus>> {
        Some(lock(&lock(&self.handles).get(uuid)?.signals.own_status).clone())
    }

    /// Whether this process may write to a cluster just now.
    pub(crate) fn holds(&self, uuid: &str) -> bool {
        lock(&self.handles).get(uuid).is_some_and(|handle| handle.signals.holds())
    }

    /// The clusters that have a loop here, those whose Lease it holds, and those that it cannot serve.
    pub(crate) fn holdings(&self) -> [BTreeSet<String>; 3] {
        let tests: [fn(&Signals) -> bool; 3] = [|_| true, Signals::holds, Signals::misses];
        let loops = lock(&self.handles);
        tests.map(|test| {
            let picked =
                loops.iter().filter(|(_, handle)| !handle.task.is_finished() && test(&handle.signals));
            picked.map(|(uuid, _)| uuid.clone()).collect()
        })
    }
}
