//! Where a cluster's machines come from, with its defaults filled in, and access to its ledger.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{ClusterState, Group};
use crate::model::capi::ManagementNamespace;
use crate::model::machine::{Machine, NodeShape, ProviderScope, Quantities, Scale};
use crate::model::machine_spec::{Bootstrap, Driver, SEALED_USER_DATA};
use crate::model::name::{DEFAULT_MASTER, Name};
use crate::model::spec::GroupSpec;

impl ClusterState {
    /// The machines that exist, or may, or that something is left of.
    pub fn live_machines(&self) -> impl Iterator<Item = &Arc<Machine>> {
        self.machines.values().filter(|machine| !machine.is_tombstone())
    }

    /// Changes a machine. One that stays as it is keeps its `Arc`, and so is not stored again.
    pub fn change_machine(&mut self, name: &Name, change: impl FnOnce(&mut Machine)) {
        let Some(old) = self.machines.get(name) else { return };
        let mut new = Machine::clone(old);
        change(&mut new);
        if new != **old {
            self.put_machine(new);
        }
    }

    pub(crate) fn put_machine(&mut self, machine: Machine) -> Arc<Machine> {
        let machine = Arc::new(machine);
        Arc::make_mut(&mut self.machines).insert(machine.name.clone(), machine.clone());
        machine
    }

    pub(crate) fn forget_machine(&mut self, name: &Name) {
        Arc::make_mut(&mut self.machines).remove(name);
    }

    /// The driver of a group.
    pub fn driver_of<'a>(&'a self, name: &Name, spec: &'a GroupSpec) -> &'a Driver {
        match &spec.driver {
            Some(own) => own,
            None if name.as_str() == DEFAULT_MASTER => &Driver::Existing,
            None => &self.cluster.spec.driver,
        }
    }

    /// How a group's machines join.
    pub fn bootstrap_of<'a>(&'a self, spec: &'a GroupSpec) -> &'a Bootstrap {
        spec.bootstrap.as_ref().unwrap_or(&self.cluster.spec.bootstrap)
    }

    /// Whether the user data of a group's machines was lost with the key. None may then be made or replaced.
    pub fn has_lost_user_data(&self, name: &Name, spec: &GroupSpec) -> bool {
        match self.driver_of(name, spec) {
            Driver::Existing => false,
            Driver::Capi(driver) => driver.pre_kubeadm_commands == [SEALED_USER_DATA],
            Driver::Lxd(_) | Driver::Openstack(_) => {
                self.bootstrap_of(spec).cloud_init.as_deref() == Some(SEALED_USER_DATA)
            }
        }
    }

    /// The cluster's name in the metadata of its machines.
    pub fn technical_id(&self) -> String {
        self.cluster.spec.technical_id.clone().unwrap_or_else(|| format!("nodeherd--{}", self.cluster.uid))
    }

    /// Where a driver's machines are, if they are in the ledger.
    pub fn scope_of(&self, driver: &Driver) -> Option<ProviderScope> {
        match driver {
            Driver::Lxd(_) => Some(ProviderScope::Lxd(self.cluster.project.to_string())),
            Driver::Openstack(driver) => Some(ProviderScope::Openstack(driver.cloud.clone())),
            Driver::Existing | Driver::Capi(_) => None,
        }
    }

    /// Every scope that has, or may have, machines of this cluster.
    pub fn scopes(&self) -> BTreeSet<ProviderScope> {
        let own = self.groups.values().filter_map(|group| group.effective_spec().driver.as_ref());
        let mut scopes: BTreeSet<_> =
            own.chain([&self.cluster.spec.driver]).filter_map(|driver| self.scope_of(driver)).collect();
        for machine in self.live_machines() {
            if !scopes.contains(&machine.scope) {
                scopes.insert(machine.scope.clone());
            }
        }
        scopes
    }

    /// Whether any of its groups can make machines, or has some.
    pub fn makes_machines(&self) -> bool {
        let mut own = self.groups.values().filter_map(|group| group.effective_spec().driver.as_ref());
        self.cluster.spec.driver.makes_machines()
            || own.any(Driver::makes_machines)
            || !self.machines.is_empty()
    }

    /// The size that a group is kept at, if it makes machines and that is known.
    pub fn size_of(&self, group: &Group) -> Option<u32> {
        let spec = group.effective_spec();
        let set = self.scale_of(&group.name).map(|scale| scale.size);
        if self.autoscales(&group.name, spec) {
            // A MachineDeployment holds its own size.
            return set
                .map(|size| spec.bounded(size))
                .filter(|_| self.capi_place(&group.name, spec).is_none());
        }
        let found = || Some(spec.bounded(self.cluster.pools.get(&group.name)?.size?));
        set.or(spec.node_count).or_else(found).filter(|_| self.driver_of(&group.name, spec).makes_machines())
    }

    /// The size that a resize or the autoscaler has given a group.
    pub fn scale_of(&self, group: &Name) -> Option<&Scale> {
        self.cluster.pools.get(group)?.scale.as_ref()
    }

    /// The size that someone has asked of a group which is not autoscaled, in its spec or by a resize.
    pub(crate) fn fixed_size(&self, name: &Name) -> Option<u32> {
        let spec = self.groups.get(name)?.in_force().filter(|spec| !self.autoscales(name, spec))?;
        self.scale_of(name).map(|scale| scale.size).or(spec.node_count)
    }

    pub(crate) fn set_scale(&mut self, group: &Name, size: u32, by: Option<&str>, now: jiff::Timestamp) {
        let after_last = self
            .scale_of(group)
            .and_then(|last| last.at.checked_add(jiff::SignedDuration::from_micros(1)).ok());
        let scale = Scale { size, by: by.map(Into::into), at: now.max(after_last.unwrap_or(now)) };
        self.cluster.pools.entry(group.clone()).or_default().scale = Some(scale);
    }

    /// The flavor, or for LXD the profile, of a group's machines.
    pub fn flavor_of<'a>(&'a self, spec: &'a GroupSpec) -> Option<&'a String> {
        spec.flavor_id.as_ref().or(self.cluster.spec.flavor_id.as_ref())
    }

    /// What is known of the Nodes that a group makes with its present flavor.
    pub fn shape_of(&self, group: &Name, spec: &GroupSpec) -> Option<&NodeShape> {
        self.cluster
            .pools
            .get(group)?
            .shape
            .as_ref()
            .filter(|shape| shape.flavor.as_ref() == self.flavor_of(spec))
    }

    /// What a new Node of a group will have for pods. None unless its CPU and its memory are known.
    pub fn capacity_of(&self, group: &Name, spec: &GroupSpec) -> Option<Quantities> {
        let mut capacity = self.shape_of(group, spec).map(|shape| shape.capacity.clone()).unwrap_or_default();
        capacity.extend(spec.capacity.clone());
        (capacity.contains_key("cpu") && capacity.contains_key("memory")).then_some(capacity)
    }

    /// The groups in force whose machines are in the ledger, and whose size the cluster autoscaler sets.
    pub fn autoscaled_groups(&self) -> impl Iterator<Item = (&Group, &GroupSpec)> {
        self.groups_in_force().filter(|(group, spec)| {
            self.scope_of(self.driver_of(&group.name, spec)).is_some() && self.autoscales(&group.name, spec)
        })
    }

    /// The zones that a group's machines are made in, if it says.
    pub fn zones_of(&self, group: &Name, spec: &GroupSpec) -> Vec<String> {
        let setting = spec.settings(&self.cluster.spec.labels).remove("availability_zone");
        match (self.driver_of(group, spec), setting.filter(|zone| !zone.is_empty())) {
            (Driver::Openstack(_) | Driver::Capi(_), Some(zone)) => vec![zone],
            (Driver::Openstack(driver), None) => driver.availability_zones.clone(),
            (Driver::Capi(_), None) | (Driver::Existing | Driver::Lxd(_), _) => Vec::new(),
        }
    }

    /// Every place that has, or may have, objects of this cluster.
    pub fn capi_places(&self) -> BTreeSet<ManagementNamespace> {
        let own = self.groups.values().filter_map(|group| group.effective_spec().driver.as_ref());
        let declared = own.chain([&self.cluster.spec.driver]).filter_map(ManagementNamespace::of);
        declared.chain(self.cluster.capi.homes.values().cloned()).collect()
    }

    /// Where a group's objects belong, if its driver is `capi`.
    pub fn capi_place(&self, name: &Name, spec: &GroupSpec) -> Option<ManagementNamespace> {
        ManagementNamespace::of(self.driver_of(name, spec))
    }

    /// Whether a group has `autoscale`, or Magnum's label for it.
    pub(crate) fn asks_to_autoscale(&self, spec: &GroupSpec) -> bool {
        spec.autoscale
            || spec
                .settings(&self.cluster.spec.labels)
                .get("auto_scaling_enabled")
                .is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// Whether a group's size is the cluster autoscaler's to set.
    pub fn autoscales(&self, name: &Name, spec: &GroupSpec) -> bool {
        let can_scale = match self.driver_of(name, spec) {
            Driver::Existing => false,
            Driver::Capi(_) => true,
            Driver::Lxd(_) | Driver::Openstack(_) => spec.max_node_count.is_some_and(|max| max > 0),
        };
        can_scale && self.asks_to_autoscale(spec)
    }
}
