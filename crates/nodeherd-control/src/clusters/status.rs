//! A cluster's status, of which nothing is green that has not been seen just now.

use std::sync::Arc;

use nodeherd_core::model::access::Caller;
use nodeherd_core::model::cluster::{ClusterState, LastChange};
use nodeherd_core::model::disruption::DrainPhase;
use nodeherd_core::model::node::Node;
use nodeherd_core::model::status::{ClusterStatus, Outage};
use nodeherd_core::plan::Desired;
use nodeherd_core::record;
use nodeherd_core::status::{NodeStatus, count_nodes};
use nodeherd_core::tracker::Tracker;

use super::Clusters;
use crate::connections::Purpose;
use crate::error::Error;
use crate::providers::merge_pools;

fn with_status(state: &ClusterState, status: ClusterStatus) -> Arc<ClusterState> {
    Arc::new(ClusterState { status: Arc::new(status), ..state.clone() })
}

fn during(state: &ClusterState, message: String) -> ClusterStatus {
    state.status.during(Outage { generation: state.cluster.generation, message, needs_new_plan: false })
}

impl Clusters {
    /// A stored status counts only while the loop that wrote it still watches. With no server it is this command's own
    /// loop that counts, since another command's writes for other objects.
    pub(super) fn as_watched(&self, state: Arc<ClusterState>) -> Arc<ClusterState> {
        let uuid = &state.cluster.uuid;
        if !self.context.is_server() {
            return self.loops.own_status(uuid).map_or(state.clone(), |status| {
                Arc::new(ClusterState { status, ..ClusterState::clone(&state) })
            });
        }
        let status = &state.status;
        let is_watched =
            self.loops.is_watching(uuid) || self.reconcilers.replicas.roster().a_peer_holds(uuid);
        if is_watched || status.generation == 0 || status.error.is_some() || status.waiting.is_some() {
            return state;
        }
        let waiting = Some("no server is watching its nodes just now".into());
        with_status(&state, ClusterStatus { waiting, ..ClusterStatus::clone(status) })
    }

    /// A cluster with a status that is true now. Where no loop keeps it so, this looks for itself.
    pub async fn with_current_status(&self, state: Arc<ClusterState>) -> Arc<ClusterState> {
        if self.context.is_server() || self.loops.is_running(&state.cluster.uuid) {
            return state;
        }
        self.look_now(&state).await.0
    }

    /// The same for its drains alone, given Nodes that have just been read.
    pub fn with_current_drains<'a>(
        &self,
        state: Arc<ClusterState>,
        nodes: impl Iterator<Item = &'a Node>,
    ) -> Arc<ClusterState> {
        if self.context.is_server() || self.loops.is_running(&state.cluster.uuid) {
            return state;
        }
        let concerned = nodes.filter(|node| node.is_out() || node.drain_request.is_some()).cloned().collect();
        let mut drains = Tracker::glance(Desired::new(&state), concerned, self.context.now()).drains;
        // A command that is still running knows more.
        for (node, drain) in drains.iter_mut().filter(|(_, drain)| drain.phase == DrainPhase::Evicting) {
            *drain = state
                .status
                .drains
                .get(node)
                .filter(|known| known.reason == drain.reason)
                .unwrap_or(drain)
                .clone();
        }
        with_status(&state, ClusterStatus { drains, ..ClusterStatus::clone(&state.status) })
    }

    /// The caller's clusters, or one of them, each read from its API server just now. With each comes its last change.
    pub async fn seen_now(
        &self,
        caller: &Caller,
        only: Option<&str>,
    ) -> Result<Vec<(Arc<ClusterState>, Option<LastChange>)>, Error> {
        let states = match only {
            Some(id) => vec![self.get(caller, id).await?],
            None => self.list(caller).await?,
        };
        let each = states.iter().map(|state| self.look_now(state));
        Ok(futures::future::join_all(each).await)
    }

    async fn look_now(&self, stored: &ClusterState) -> (Arc<ClusterState>, Option<LastChange>) {
        let mut state = stored.clone();
        if !self.gitops.has_files() {
            state.cluster.managed.dropped.clear();
        }
        let read = async { self.connections.reach(stored, Purpose::Read).await?.lease().await }.await;
        let read = match read {
            Err(error) if error.code() != Some(403) => {
                return (with_status(&state, during(stored, error.to_string())), None);
            }
            read => read.unwrap_or_default(),
        };
        if !self.context.is_server() && read.resource_version.is_some() {
            record::adopt(&mut state, read.record.as_ref());
            let is_served = read.lease.installation.is_some();
            state.cluster.holds =
                read.record.iter().filter(|_| is_served).flat_map(|known| known.holds.clone()).collect();
        }
        state.cluster.other_author.take_if(|_| self.context.is_server() || read.lease.installation.is_some());
        let refusal = self.context.lease_identity.refusal(&read.lease);
        let status = match refusal {
            Some(refusal) => during(&state, refusal),
            None if self.context.is_server()
                && (stored.status.error.is_some() || stored.status.waiting.is_some()) =>
            {
                ClusterStatus::clone(&stored.status)
            }
            None => self.count_now(&state).await.unwrap_or_else(|error| during(&state, error.to_string())),
        };
        (with_status(&state, status), read.record.and_then(|known| known.last_change))
    }

    async fn count_now(&self, state: &ClusterState) -> Result<ClusterStatus, Error> {
        let nodes = self.connections.nodes(state).await?;
        let verdict = |node: &Node, plan| {
            NodeStatus::of(plan).unless_failed(state.status.failure(&node.name).as_deref())
        };
        let verdicts: Vec<_> =
            nodes.iter().map(|(node, plan)| (node.name.as_str(), verdict(node, plan))).collect();
        let mut counted =
            count_nodes(state.cluster.generation, verdicts.iter().map(|(name, verdict)| (*name, verdict)));
        let reported = ClusterStatus::clone(&state.status);
        if self.context.is_server() {
            counted.take_schedule_from(&reported);
            // Only the loop knows of machines, drains and batches, and of those only up to its own generation.
            let ClusterStatus { all, sources, more_failures, .. } = counted;
            return Ok(ClusterStatus { all, sources, more_failures, ..reported });
        }
        let pools =
            self.providers.pools_now(state, &nodes.iter().map(|(node, _)| node).collect::<Vec<_>>()).await;
        let pools = merge_pools(pools, self.providers.capi_pools_now(state).await);
        let nodes: Vec<_> = nodes.into_iter().map(|(node, _)| node).collect();
        counted.take_drains_from(Tracker::glance(Desired::new(state), nodes, self.context.now()));
        Ok(ClusterStatus { pools, failing_since: reported.failing_since, ..counted })
    }
}
