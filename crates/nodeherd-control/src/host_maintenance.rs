//! Draining a host, and removing one.

use std::sync::Arc;
use std::time::Duration;

use nodeherd_core::change::Admitted;
use nodeherd_core::evacuation::{Relocation, add_to_preview, consent_for_machines};
use nodeherd_core::hosts::attention::{HostConcern, concerns};
use nodeherd_core::hosts::instance::{Address, Entry};
use nodeherd_core::hosts::{Fleet, Id};
use nodeherd_core::model::access::{Caller, Consent};
use nodeherd_core::model::cluster::ClusterState;
use nodeherd_core::model::machine::ProviderScope;
use nodeherd_core::model::name::{Name, Owner};
use nodeherd_core::model::scope::WriteScope;
use nodeherd_core::model::text::count;
use nodeherd_core::orders;
use nodeherd_core::status::{Condition, Phase, Reason, group_condition};
use nodeherd_store::Instances;

use crate::Error;
use crate::auth::require_admin;
use crate::changes::Changes;
use crate::context::Context;
use crate::hosts::{Hosts, Operation};
use crate::reconcile::Reconcilers;

/// What a host has.
#[derive(Default)]
pub struct Occupants {
    /// The machines of groups: the cluster, the group and the name of each.
    pub machines: Vec<[Name; 3]>,
    /// The instances that nodeherd does not move.
    pub others: Vec<Address>,
    /// What is to become of ordinary instances, if they are to move.
    pub relocations: Vec<Relocation>,
    /// The operation that moves them.
    pub operation: Option<Operation>,
    /// Whether a host that is removed could not be told to stop trusting nodeherd.
    pub still_trusts: bool,
}

/// What is asked of a drain.
#[derive(Debug, Clone, Copy)]
pub struct Drain {
    /// Whether the host is closed, or opened again.
    pub closes: bool,
    /// Whether its ordinary instances leave, or those that left come back.
    pub moves_instances: bool,
    /// Whether the operation lasts until the machines have left too, for a client that waits for nothing else.
    pub awaits_machines: bool,
}

/// Those instances that are no group's machines.
async fn ordinary_instances(context: &Context, which: Instances<'_>) -> Result<Vec<Entry>, Error> {
    let clusters = context.store.clusters().await?;
    let is_machine = |Entry { host, address: (project, name), .. }: &Entry| {
        let mut namesakes = clusters.iter().filter_map(|state| state.machines.get(name.as_str()));
        namesakes.any(|machine| {
            machine.location.host() == Some(*host) && machine.scope == ProviderScope::Lxd(project.clone())
        })
    };
    let mut found = context.store.instances(which).await?;
    found.retain(|entry| !is_machine(entry));
    Ok(found)
}

/// Returns once a host has no machines, or with the reason why they will not leave soon.
async fn await_machines(context: &Context, host: Id) -> Result<(), Error> {
    loop {
        if context.store.fleet().await?.hosts.get(&host).is_none_or(|host| !host.draining) {
            return Err(Error::Unavailable("the drain has been called off".into()));
        }
        let mut has_machines = false;
        for state in context.store.clusters().await? {
            for (machine, group) in orders::machines_on(&state, host) {
                has_machines = true;
                let condition = state.groups.get(&group).map(|group| group_condition(&state, group));
                let waits = |condition: &Condition| {
                    condition.phase() == Phase::Stalled
                        || matches!(condition.reason, Reason::WaitingForWindow | Reason::Paused)
                };
                if condition.as_ref().is_none_or(waits) {
                    let why = condition
                        .and_then(|condition| condition.message)
                        .unwrap_or("its group is not declared".into());
                    return Err(Error::Unavailable(format!("the machine {machine} is still there: {why}")));
                }
            }
        }
        if !has_machines {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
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

    /// What needs an admin among the hosts' instances.
    pub async fn concerns(&self, caller: &Caller, fleet: &Fleet) -> Result<Vec<HostConcern>, Error> {
        if caller.grant.project.is_some() {
            return Ok(Vec::new());
        }
        Ok(concerns(fleet, &ordinary_instances(&self.context, Instances::All).await?))
    }

    /// Closes a host to new instances and has groups replace its machines elsewhere, or undoes that.
    pub async fn drain_host(&self, caller: &Caller, name: &str, drain: Drain) -> Result<Occupants, Error> {
        require_admin(caller, "only an admin drains hosts")?;
        self.hosts.refresh_hosts().await?;
        let scope = self.hosts.scope(caller.clone(), None).await?;
        let (id, _) = scope.fleet.host(name)?;
        let host = self.hosts.host(&scope.fleet, id).await?;
        if host.host.offline.is_none() {
            self.hosts.refresh_instances(&host).await;
        }
        if !drain.moves_instances {
            return self.set_draining(caller, id, name, drain.closes).await;
        }
        let plan = self.plan_relocations(&scope.fleet, id, drain.closes).await?;
        let for_machines = Caller { consent: consent_for_machines(&caller.consent, &plan), ..caller.clone() };
        let mut occupants = match self.set_draining(&for_machines, id, name, drain.closes).await {
            Err(Error::DryRun(mut preview) | Error::Unagreed(mut preview)) => {
                add_to_preview(&mut preview, &plan);
                return Err(if caller.consent == Consent::DryRun {
                    Error::DryRun(preview)
                } else {
                    Error::Unagreed(preview)
                });
            }
            other => other?,
        };
        occupants
            .others
            .retain(|address| !plan.iter().any(|each| each.address == *address && each.to.is_ok()));
        occupants.relocations.clone_from(&plan);

        let hosts = self.hosts.clone();
        let context = self.context.clone();
        let work = async move {
            let mut failures = hosts.relocate(&plan, id, drain.closes).await;
            let left = if drain.closes {
                ordinary_instances(&context, Instances::On(id)).await?
            } else {
                Vec::new()
            };
            let late = left
                .into_iter()
                .map(|entry| entry.address)
                .filter(|address| plan.iter().all(|each| each.address != *address));
            failures.extend(late.map(|(project, name)| {
                format!("{project}/{name}: it came after the plan was made; drain again")
            }));
            if !failures.is_empty() {
                return Err(Error::Unavailable(format!(
                    "{} did not move:\n  {}",
                    count(failures.len(), "instance"),
                    failures.join("\n  ")
                )));
            }
            if drain.closes && drain.awaits_machines { await_machines(&context, id).await } else { Ok(()) }
        };
        let description = if drain.closes { "Evacuating cluster member" } else { "Restoring cluster member" };
        occupants.operation =
            Some(self.hosts.run_operation(host, &scope, description, None, Box::pin(work)).await);
        Ok(occupants)
    }

    async fn plan_relocations(&self, fleet: &Fleet, id: Id, closes: bool) -> Result<Vec<Relocation>, Error> {
        if let Some(home) = fleet.hosts.get(&id).filter(|_| !closes) {
            return self.hosts.plan_relocations(self.hosts.evacuated_from(home).await?, Some(id)).await;
        }
        let (own, foreign): (Vec<_>, Vec<_>) = ordinary_instances(&self.context, Instances::On(id))
            .await?
            .into_iter()
            .partition(|entry| fleet.owns(entry));
        let mut plan =
            self.hosts.plan_relocations(own.into_iter().map(|entry| entry.address).collect(), None).await?;
        plan.extend(foreign.into_iter().map(|entry| Relocation {
            address: entry.address,
            is_running: false,
            to: Err("its project is its host's own".into()),
        }));
        plan.sort_by(|one, other| one.address.cmp(&other.address));
        Ok(plan)
    }

    async fn set_draining(
        &self,
        caller: &Caller,
        id: Id,
        name: &str,
        draining: bool,
    ) -> Result<Occupants, Error> {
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
        edit.after.check_has_no_moves(id, force)?;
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
        occupants.still_trusts = !self.hosts.disconnect(id, &host, &fleet).await?;
        Ok(occupants)
    }
}
