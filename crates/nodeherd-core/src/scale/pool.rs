//! The two homes of a group's machines: the ledger, and Cluster API.

use super::instances::{self, Instance};
use crate::capi::order_resize;
use crate::model::cluster::{ClusterState, Group};
use crate::model::machine::{Machine, Order};
use crate::model::problem::{Kind, Problem};
use crate::model::text::quoted;

/// What can be asked of the machines of a group that makes some.
pub(crate) trait MachinePool {
    /// Prepares for a new size. The machines in `remove` go first.
    fn resize(
        &self,
        state: &mut ClusterState,
        group: &Group,
        size: u32,
        remove: &[String],
    ) -> Result<(), Problem>;

    /// Whether the size that a resize gives is kept in the store.
    fn stores_size(&self, state: &ClusterState, group: &Group) -> bool;

    /// Has some of them replaced, or with none named all of them.
    fn replace(&self, state: &mut ClusterState, group: &Group, machines: &[String]) -> Result<(), Problem>;

    /// What the autoscaler is told of the group's `machines`. None if another provider speaks for them.
    fn instances(&self, state: &ClusterState, group: &Group, machines: &[&Machine]) -> Option<Vec<Instance>>;
}

pub(crate) fn pool_of(state: &ClusterState, group: &Group) -> &'static dyn MachinePool {
    if state.capi_place(&group.name, group.effective_spec()).is_some() { &ClusterApi } else { &Ledger }
}

struct Ledger;

/// Gives an order to machines of a group, each named as its Node or by its id in the cloud.
fn give_order(
    state: &mut ClusterState,
    group: &Group,
    machines: &[String],
    order: Order,
) -> Result<(), Problem> {
    for wanted in machines {
        let is_named =
            |machine: &Machine| machine.name.as_str() == wanted || machine.id.as_ref() == Some(wanted);
        let found = state.live_machines().find(|machine| machine.group == group.name && is_named(machine));
        let name = found.map(|machine| machine.name.clone()).ok_or_else(|| {
            let message =
                format!("{} is none of its machines; `nodeherd node list` shows them", quoted(wanted));
            Problem::new(Kind::Malformed, message).about(&group.owner())
        })?;
        state.change_machine(&name, |machine| {
            machine.order = machine.order.filter(|old| *old == Order::Remove).or(Some(order));
        });
    }
    Ok(())
}

impl MachinePool for Ledger {
    fn resize(
        &self,
        state: &mut ClusterState,
        group: &Group,
        _: u32,
        remove: &[String],
    ) -> Result<(), Problem> {
        give_order(state, group, remove, Order::Remove)
    }

    fn stores_size(&self, _: &ClusterState, _: &Group) -> bool {
        true
    }

    fn replace(&self, state: &mut ClusterState, group: &Group, machines: &[String]) -> Result<(), Problem> {
        if !machines.is_empty() {
            return give_order(state, group, machines, Order::Replace);
        }
        for machine in state
            .machines
            .clone()
            .values()
            .filter(|machine| machine.group == group.name && machine.leaving.is_none())
        {
            state.change_machine(&machine.name, |machine| {
                machine.order = machine.order.or(Some(Order::Replace));
            });
        }
        Ok(())
    }

    fn instances(&self, state: &ClusterState, group: &Group, machines: &[&Machine]) -> Option<Vec<Instance>> {
        let existing = machines.iter().copied().filter_map(Instance::of);
        Some(existing.chain(instances::failed_launches(state, group, machines)).collect())
    }
}

struct ClusterApi;

impl MachinePool for ClusterApi {
    fn resize(
        &self,
        state: &mut ClusterState,
        group: &Group,
        size: u32,
        remove: &[String],
    ) -> Result<(), Problem> {
        order_resize(state, &group.name, size, remove);
        Ok(())
    }

    /// The autoscaler writes to the MachineDeployment itself.
    fn stores_size(&self, state: &ClusterState, group: &Group) -> bool {
        !state.autoscales(&group.name, group.effective_spec())
    }

    fn replace(&self, _: &mut ClusterState, group: &Group, _: &[String]) -> Result<(), Problem> {
        let message = "Cluster API replaces its machines; delete the Machine there";
        Err(Problem::new(Kind::Malformed, message).about(&group.owner()))
    }

    fn instances(&self, _: &ClusterState, _: &Group, _: &[&Machine]) -> Option<Vec<Instance>> {
        None
    }
}
