//! Moving the ordinary instances off a host that is drained, and bringing them back.

use std::collections::BTreeMap;
use std::sync::Arc;

use nodeherd_core::evacuation::Relocation;
use nodeherd_core::hosts::instance::Address;
use nodeherd_core::hosts::moves::{identity, request_for, why_left_by_drain};
use nodeherd_core::hosts::placement::Load;
use nodeherd_core::hosts::{Host, Id};
use nodeherd_core::model::access::Caller;
use nodeherd_core::model::problem::Kind;

use super::instances::refuse_machine;
use super::moves::MoveOptions;
use super::survey::Planned;
use super::{Hosts, InstanceFilter, Located, Need, Scope};
use crate::error::Error;

impl Hosts {
    async fn locate_anywhere(&self, (project, name): &Address) -> Result<(Scope, Located), Error> {
        let scope = self.scope(Caller::LOCAL, Some(project)).await;
        let scope = scope.map_err(|_| Error::refused(Kind::Missing, "its project is its host's own"))?;
        let located = self.locate(&scope, name, Need::Ownership).await?;
        Ok((scope, located))
    }

    /// Where an instance would go, and whether it runs. `home` is the host that it is to go back to.
    async fn choose_destination(
        &self,
        address: &Address,
        home: Option<Id>,
        load: &mut Load,
        planned: &mut Planned,
    ) -> Result<(String, bool), Error> {
        let (mut scope, located) = self.locate_anywhere(address).await?;
        let instance = located.whole().await?;
        refuse_machine(&instance, "its cluster is not registered here")?;
        if let Some(why) = why_left_by_drain(&instance) {
            return Err(Error::refused(Kind::Invalid, why));
        }
        let mut target = String::new();
        if let Some(home) = home {
            // The plan is made before the host is opened again.
            Arc::make_mut(&mut scope.fleet).change_host(home, |host| {
                host.draining = false;
                target.clone_from(&host.name);
            });
        }
        let fits = self.destinations(&scope, &located, &instance, &target, planned).await?;
        let to = scope.placement(&scope.fleet, &target)?.knowing(&fits).choose(load)?;
        *load.entry(to).or_default() += 1;
        planned.entry(to).or_default().push(request_for(&instance));
        Ok((self.host(&scope.fleet, to).await?.name().into(), instance["status"] != "Stopped"))
    }

    /// The instances that a drain has moved off this host, and that are still elsewhere.
    pub(crate) async fn evacuated_from(&self, home: &Host) -> Result<Vec<Address>, Error> {
        let scope = self.scope(Caller::LOCAL, None).await?;
        let all = self
            .instances(&scope, &InstanceFilter { all_projects: true, ..InstanceFilter::default() })
            .await?;
        let away = all.iter().filter(|instance| {
            instance["location"] != home.name && home.evacuated.contains(&identity(instance))
        });
        Ok(away
            .map(|instance| (identity(instance).0, instance["name"].as_str().unwrap_or_default().into()))
            .collect())
    }

    /// Plans for these instances to leave their hosts, for `home` if there is one.
    pub(crate) async fn plan_relocations(
        &self,
        instances: Vec<Address>,
        home: Option<Id>,
    ) -> Result<Vec<Relocation>, Error> {
        let mut load = self.context.store.load_of_hosts().await?;
        let mut plan = Vec::new();
        let mut by_project = BTreeMap::<_, Planned>::new();
        for address in instances {
            let planned = by_project.entry(address.0.clone()).or_default();
            plan.push(match self.choose_destination(&address, home, &mut load, planned).await {
                Ok((host, is_running)) => Relocation { address, is_running, to: Ok(host) },
                Err(error) => Relocation { address, is_running: false, to: Err(error.to_string()) },
            });
        }
        Ok(plan)
    }

    /// Carries a plan out, one instance at a time. Only those that it says are running may be stopped.
    /// Returns what became of each that has not moved.
    pub(crate) async fn relocate(
        self: &Arc<Self>,
        plan: &[Relocation],
        host: Id,
        is_evacuation: bool,
    ) -> Vec<String> {
        let mut failures = Vec::new();
        for each in plan {
            let relocate = async {
                let target = each.to.as_ref().map_err(|why| Error::refused(Kind::Invalid, why))?;
                let (scope, located) = self.locate_anywhere(&each.address).await?;
                if scope.fleet.hosts.get(&host).is_none_or(|host| host.draining != is_evacuation) {
                    return Err(Error::refused(Kind::Invalid, "that has been called off"));
                }
                let options = MoveOptions { may_stop: each.is_running, is_evacuation };
                Box::pin(self.begin_move(&scope, &located, target, options).await?.run()).await
            };
            failures.extend(relocate.await.err().map(|error| format!("{}: {error}", each.name())));
        }
        failures
    }
}
