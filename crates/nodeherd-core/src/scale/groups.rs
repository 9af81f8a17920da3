//! The groups that the autoscaler is offered.

use std::collections::{BTreeMap, HashMap};

use super::instances::Instance;
use super::pool::pool_of;
use crate::model::cluster::ClusterState;
use crate::model::machine::Machine;
use crate::model::name::Name;
use crate::model::problem::{Kind, Problem};
use crate::model::text::quoted;

/// An autoscaled group.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ScaledGroup {
    /// Its name.
    pub name: Name,
    /// Its least size.
    pub min: u32,
    /// Its greatest size.
    pub max: u32,
    /// Its size. During a roll it has more instances than this.
    pub size: u32,
    /// The size that the autoscaler is told, which leaves out what it is not shown. It would otherwise try to repair
    /// the difference in each loop, and do nothing else.
    pub target: u32,
    /// Its machines.
    pub instances: Vec<Instance>,
}

/// The autoscaled groups of one cluster.
#[derive(Debug, Clone, Default)]
pub struct ScaledGroups {
    groups: BTreeMap<Name, ScaledGroup>,
    by_instance: HashMap<String, Name>,
}

impl ScaledGroups {
    /// A group is among them once its machines have been listed, and so its size is known.
    pub fn new(state: &ClusterState) -> Self {
        let mut machines: BTreeMap<&Name, Vec<&Machine>> = BTreeMap::new();
        for machine in state.machines.values() {
            machines.entry(&machine.group).or_default().push(machine);
        }
        let mut all = Self::default();
        for (group, spec) in state.groups_in_force() {
            let is_offered = state.autoscales(&group.name, spec) && !state.releases_machines_of(&group.name);
            let Some((size, max)) = state.size_of(group).zip(spec.max_node_count).filter(|_| is_offered)
            else {
                continue;
            };
            let own = machines.remove(&group.name).unwrap_or_default();
            let Some(instances) = pool_of(state, group).instances(state, group, &own) else { continue };
            all.by_instance
                .extend(instances.iter().map(|instance| (instance.id.clone(), group.name.clone())));
            let scaled = ScaledGroup {
                name: group.name.clone(),
                min: spec.min_node_count,
                max,
                size,
                target: size.saturating_sub(super::instances::unshown(state, group, &own)),
                instances,
            };
            all.groups.insert(group.name.clone(), scaled);
        }
        all
    }

    /// All of them, by name.
    pub fn iter(&self) -> impl Iterator<Item = &ScaledGroup> {
        self.groups.values()
    }

    /// The one with this name.
    pub fn get(&self, name: &str) -> Result<&ScaledGroup, Problem> {
        self.groups
            .get(name)
            .ok_or_else(|| Problem::new(Kind::Missing, format!("no group {} is autoscaled", quoted(name))))
    }

    /// The group of the Node with this provider ID.
    pub fn of_node(&self, provider_id: &str) -> Option<&ScaledGroup> {
        self.groups.get(self.by_instance.get(provider_id)?)
    }
}
