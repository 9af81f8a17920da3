//! Draining a host, and removing one.

use std::sync::Arc;

use nodeherd_core::change::Admitted;
use nodeherd_core::hosts::Fleet;
use nodeherd_core::hosts::instance::Address;
use nodeherd_core::model::access::Caller;
use nodeherd_core::model::cluster::ClusterState;
use nodeherd_core::model::name::{Name, Owner};
use nodeherd_core::model::scope::WriteScope;
use nodeherd_core::orders;
use nodeherd_store::Instances;

use crate::Error;
use crate::auth::require_admin;
use crate::changes::Changes;
use crate::context::Context;
use crate::hosts::Hosts;
use crate::reconcile::Reconcilers;

/// What a host has.
#[derive(Debug, Default)]
pub struct Occupants {
    /// The machines of groups: the cluster, the group and the name of each.
    pub machines: Vec<[Name; 3]>,
    /// The instances that nodeherd does not move.
    pub others: Vec<Address>,
}

/// Drains and removes hosts, which moves the machines of groups.
pub struct HostMaintenance {
    pub(crate) context: Arc<Context>,
    pub(crate) hosts: Arc<Hosts>,
    pub(crate) changes: Arc<Changes>,
    pub(crate) reconcilers: Arc<Reconcilers>,
}

impl HostMaintenance {
    /// Changes a host or a host group. A host that leaves a group can make node groups replace their machines.
    pub async fn edit_hosts(
        &self,
        caller: &Caller,
        change: impl Fn(&mut Fleet) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let agreed = self.changes.agree_to_hosts(caller, None, &change, |_| {}).await?;
        let mut edit = self.hosts.begin_edit(caller).await?.permitted(agreed.permit);
        change(&mut edit.after)?;
        edit.commit().await.map(drop)
    }

    /// Closes a host to new instances and has groups replace its machines elsewhere, or undoes that.
    pub async fn drain_host(&self, caller: &Caller, name: &str, draining: bool) -> Result<Occupants, Error> {
        require_admin(caller, "only an admin drains hosts")?;
        self.hosts.refresh_hosts().await?;
        let (id, _) = self.context.store.fleet().await?.host(name)?;
        let change = |fleet: &mut Fleet| {
            fleet.change_host(id, |host| host.draining = draining);
            Ok(())
        };
        let agreed = self.changes.agree_to_hosts(caller, Some(id), change, |_| {}).await?;
        let mut edit = self.hosts.begin_edit(caller).await?.permitted(agreed.permit.clone());
        edit.after.host(name)?;
        change(&mut edit.after)?;
        let mut occupants = Occupants::default();
        let mut woken = Vec::new();
        for before in edit.write.clusters().await? {
            let machines = orders::machines_on(&before, id);
            if !machines.is_empty() {
                let mut after = ClusterState::clone(&before);
                let groups = WriteScope::of(machines.iter().map(|(_, group)| Owner::Group(group.clone())));
                nodeherd_core::edit::retry(&mut after, &groups, self.context.now());
                after.advance();
                let each =
                    machines.into_iter().map(|(name, group)| [before.cluster.name.clone(), group, name]);
                occupants.machines.extend(each);
                woken.push(edit.write.save(Admitted::bookkeeping(Some(before), after)?).await?);
            }
        }
        let instances = edit.write.instances(Instances::On(id)).await?.into_iter().map(|entry| entry.address);
        let is_machine = |name: &str| occupants.machines.iter().any(|[.., own]| own.as_str() == name);
        occupants.others = instances.filter(|(_, name)| !is_machine(name)).collect();
        edit.commit().await?;
        for state in woken {
            self.reconcilers.carry_out(&state, false, agreed.mandate(&state));
        }
        Ok(occupants)
    }

    /// Forgets a host, whose instances go on running, and has it stop trusting nodeherd. One that has
    /// machines of groups must be dead, and they are then written off.
    pub async fn remove_host(&self, caller: &Caller, name: &str, force: bool) -> Result<Occupants, Error> {
        require_admin(caller, "only an admin removes hosts")?;
        if force {
            self.hosts.refresh_hosts().await?;
        }
        let fleet = self.context.store.fleet().await?;
        let (id, host) = fleet.host(name)?;
        for state in self.context.store.clusters().await? {
            orders::check_can_write_off(&state, id, host, force)?;
        }
        let remove = |fleet: &mut Fleet| Ok(fleet.remove_host(name, &[]).map(drop)?);
        let write_off = |state: &mut ClusterState| orders::write_off(state, id, self.context.now());
        let agreed = self.changes.agree_to_hosts(caller, Some(id), remove, write_off).await?;
        let mut edit = self.hosts.begin_edit(caller).await?.permitted(agreed.permit.clone());
        let users = edit.targeting(name).await?;
        let (id, host) = edit.after.remove_host(name, &users)?;
        let mut occupants = Occupants::default();
        let mut woken = Vec::new();
        for before in edit.write.clusters().await? {
            let machines = orders::machines_on(&before, id);
            if machines.is_empty() {
                continue;
            }
            orders::check_can_write_off(&before, id, &host, force)?;
            let each = machines.into_iter().map(|(name, group)| [before.cluster.name.clone(), group, name]);
            occupants.machines.extend(each);
            let mut after = ClusterState::clone(&before);
            after.advance();
            orders::write_off(&mut after, id, self.context.now());
            woken.push(edit.write.save(Admitted::bookkeeping(Some(before), after)?).await?);
        }
        let fleet = edit.commit().await?;

        for state in woken {
            self.reconcilers.carry_out(&state, false, agreed.mandate(&state));
        }
        self.hosts.disconnect(id, &host, &fleet).await?;
        Ok(occupants)
    }
}
