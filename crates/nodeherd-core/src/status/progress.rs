//! Deciding when a wait for a rollout is over.

use std::time::Duration;

use crate::model::cluster::ClusterState;
use crate::model::status::PoolStatus;

/// How long a group that is stuck is given to delete what failed, before the wait ends.
const CLEAN_UP: Duration = Duration::from_secs(20);

/// One look at a cluster's status.
#[derive(Debug, Clone, Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub struct Observation {
    /// The generation that the Nodes were compared with.
    pub observed_generation: u64,
    /// The generation that could not be carried out, if the cluster is out of reach.
    pub outage_generation: Option<u64>,
    /// Whether nobody watches the Nodes just now, so that the counts may be out of date.
    pub is_unwatched: bool,
    /// How many Nodes are yet to be written, less those that wait for a window.
    pub pending_nodes: usize,
    /// Whether they all wait behind a drain that has failed.
    pub is_blocked: bool,
    /// Whether a Node waits for something that ends by itself: a pod's grace period, or its batch.
    pub has_timed_wait: bool,
    /// Whether a drain or an interval has begun since the last look.
    pub has_new_wait: bool,
    /// The groups that make machines.
    pub pools: Vec<PoolStatus>,
}

/// What a look means for the wait.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WaitOutcome {
    /// Nothing more will happen by itself. Nodes or groups may have failed.
    Settled,
    /// Look again.
    InProgress,
    /// The cluster could not be reached for this change.
    Unreachable,
    /// Nothing has moved for the whole timeout.
    Stalled,
}

/// Follows one generation. Its timeout counts from the last progress, so a long rollout never hits it.
#[derive(Debug)]
pub struct ProgressWatch {
    generation: u64,
    timeout: Duration,
    fewest_pending: usize,
    moved_at: Duration,
}

impl ProgressWatch {
    /// Starts to wait for a generation.
    pub fn new(generation: u64, timeout: Duration) -> Self {
        Self { generation, timeout, fewest_pending: usize::MAX, moved_at: Duration::ZERO }
    }

    /// Whether a status of this generation is about the change that is waited for.
    pub fn is_observed(&self, observed_generation: u64) -> bool {
        observed_generation >= self.generation
    }

    /// Whether a group's machines are still waited for, at `elapsed` since the wait began.
    pub fn waits_for(&self, pool: &PoolStatus, elapsed: Duration) -> bool {
        let is_cleaning_up = pool.is_working && elapsed.saturating_sub(self.moved_at) < CLEAN_UP;
        pool.is_busy() && (pool.stuck.is_none() || is_cleaning_up)
    }

    /// Judges a look that was taken at `elapsed` since the wait began.
    pub fn judge(&mut self, seen: &Observation, elapsed: Duration) -> WaitOutcome {
        let is_current = seen.outage_generation.is_none() && !seen.is_unwatched;
        if is_current && self.is_observed(seen.observed_generation) {
            let open: Vec<_> = seen.pools.iter().filter(|pool| self.waits_for(pool, elapsed)).collect();
            if (seen.pending_nodes == 0 || seen.is_blocked) && open.is_empty() {
                return WaitOutcome::Settled;
            }
            // Booting and draining machines have timeouts of their own, so they count as progress.
            let has_healthy_pool = open.iter().any(|pool| pool.fault.is_none() && pool.stuck.is_none());
            let is_on_its_way = has_healthy_pool || seen.has_timed_wait;
            if is_on_its_way || seen.has_new_wait || seen.pending_nodes < self.fewest_pending {
                self.moved_at = elapsed;
            }
            self.fewest_pending = self.fewest_pending.min(seen.pending_nodes);
        }
        if seen.outage_generation >= Some(self.generation) {
            WaitOutcome::Unreachable
        } else if elapsed.saturating_sub(self.moved_at) >= self.timeout {
            WaitOutcome::Stalled
        } else {
            WaitOutcome::InProgress
        }
    }
}

/// Whether nobody is waiting for this cluster, so that it can go to another replica. A hand-over takes a
/// second or two.
pub fn is_at_rest(state: &ClusterState) -> bool {
    let status = &state.status;
    status.generation == state.cluster.generation
        && status.all.pending == status.all.scheduled
        && status.pools.values().all(|pool| !pool.is_working)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcomes(looks: &[(u64, Observation)]) -> Vec<WaitOutcome> {
        let mut watch = ProgressWatch::new(2, Duration::from_mins(1));
        looks.iter().map(|(second, seen)| watch.judge(seen, Duration::from_secs(*second))).collect()
    }

    fn pending(pending_nodes: usize) -> Observation {
        Observation { observed_generation: 2, pending_nodes, ..Observation::default() }
    }

    #[test]
    fn the_timeout_counts_from_the_last_progress() {
        let looks = [(0, pending(3)), (59, pending(2)), (118, pending(2)), (119, pending(2))];
        let ends = outcomes(&looks);
        assert_eq!(ends[..3], [WaitOutcome::InProgress; 3]);
        assert_eq!(ends[3], WaitOutcome::Stalled);
    }

    #[test]
    fn a_status_of_an_earlier_generation_settles_nothing() {
        let stale = Observation { observed_generation: 1, outage_generation: Some(1), ..pending(0) };
        assert_eq!(outcomes(&[(0, stale), (1, pending(0))]), [WaitOutcome::InProgress, WaitOutcome::Settled]);
    }

    #[test]
    fn a_stuck_group_is_waited_for_only_while_it_cleans_up() {
        let pool = PoolStatus {
            pending: 1,
            stuck: Some("no room".into()),
            is_working: true,
            ..PoolStatus::default()
        };
        let stuck = Observation { pools: vec![pool], ..pending(0) };
        assert_eq!(
            outcomes(&[(0, stuck.clone()), (20, stuck)]),
            [WaitOutcome::InProgress, WaitOutcome::Settled]
        );
    }
}
