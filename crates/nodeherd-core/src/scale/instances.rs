//! A group's machines as the autoscaler is told of them.

use crate::model::cluster::{ClusterState, Group};
use crate::model::machine::{Machine, Order};
use crate::model::name::Name;

/// Starts the id of a machine that was asked for and could not be made.
const FAILED: &str = "nodeherd:///failed/";

/// Where an instance is in its life.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum InstanceState {
    /// Its Node has yet to be Ready.
    Creating,
    /// It has joined.
    Running,
    /// It is on its way out.
    Deleting,
    /// It could not be made.
    Failed {
        /// Why.
        reason: String,
        /// Whether a host is full or a quota is spent.
        is_out_of_room: bool,
    },
}

/// A machine, or the lack of one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Instance {
    /// Its Node's provider ID, byte for byte. The autoscaler deletes an instance that no Node matches.
    pub id: String,
    /// Where it is in its life.
    pub state: InstanceState,
}

/// Whether a machine counts towards its group's size.
pub(super) fn stays(machine: &Machine) -> bool {
    machine.leaving.is_none() && machine.order != Some(Order::Remove)
}

/// A machine's id for the autoscaler. One that has served has none until its Node is seen to carry one.
pub(super) fn instance_id(machine: &Machine) -> Option<String> {
    machine.provider_id.clone().or_else(|| machine.own_provider_id().filter(|_| !machine.has_joined))
}

impl Instance {
    pub(super) fn of(machine: &Machine) -> Option<Self> {
        let state = match machine.has_joined {
            _ if machine.is_gone() => return None,
            _ if !stays(machine) => InstanceState::Deleting,
            true => InstanceState::Running,
            false => InstanceState::Creating,
        };
        Some(Self { id: instance_id(machine)?, state })
    }
}

pub(super) fn is_failed_launch(group: &Name, id: &str) -> bool {
    id.starts_with(&format!("{FAILED}{group}/"))
}

/// How much of a group's size has no instance to show for it: machines whose Nodes have no provider ID, and failed
/// launches that the minimum asks for.
pub(super) fn unshown(state: &ClusterState, group: &Group, machines: &[&Machine]) -> u32 {
    let staying = || machines.iter().filter(|machine| stays(machine));
    let without_id = staying().filter(|machine| machine.has_joined && machine.provider_id.is_none()).count();
    let is_failing = state
        .cluster
        .pools
        .get(&group.name)
        .is_some_and(|pool| pool.backoff.is_some() || pool.obstacle.is_some());
    let least = if is_failing { group.effective_spec().min_node_count as usize } else { 0 };
    (without_id + least.saturating_sub(staying().count())).try_into().unwrap_or(u32::MAX)
}

/// One instance for each machine that the group lacks while launches fail. The autoscaler deletes them, and tries
/// another group.
///
/// Their ids name the size's last change, so a repeated deletion finds none of them. Those that the minimum asks for
/// are left out: they would come back at once, and the autoscaler ends each loop in which it deletes one.
pub(super) fn failed_launches(state: &ClusterState, group: &Group, machines: &[&Machine]) -> Vec<Instance> {
    let Some(pool) = state.cluster.pools.get(&group.name) else { return Vec::new() };
    let failure = match (&pool.backoff, &pool.obstacle) {
        (Some(backoff), _) => {
            InstanceState::Failed { reason: backoff.reason.clone(), is_out_of_room: backoff.is_out_of_room }
        }
        (None, Some(reason)) => InstanceState::Failed { reason: reason.clone(), is_out_of_room: false },
        (None, None) => return Vec::new(),
    };
    let staying = machines.iter().filter(|machine| stays(machine)).count();
    let least = staying.max(group.effective_spec().min_node_count as usize);
    let stamp = pool.scale.as_ref().map_or(0, |scale| scale.at.as_microsecond());
    let lacking = least..state.size_of(group).unwrap_or(0) as usize;
    lacking
        .map(|number| Instance {
            id: format!("{FAILED}{}/{stamp}/{number}", group.name),
            state: failure.clone(),
        })
        .collect()
}
