//! The `lxd` driver: a group's machines as instances on the enrolled hosts.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use http::Method;
use nodeherd_core::hosts::fit::Fits;
use nodeherd_core::hosts::instance::Entry;
use nodeherd_core::hosts::placement::Placement;
use nodeherd_core::hosts::{Fleet, Id};
use nodeherd_core::machine::metadata::MetadataEdit;
use nodeherd_core::machine::{
    MachineListing, Marks, ObservedMachine, Power, ProviderError, StepOutcome, Template,
};
use nodeherd_core::model::access::Caller;
use nodeherd_core::model::cluster::Secret;
use nodeherd_core::model::machine::{HostOrRegion, Machine, Quantities};
use nodeherd_core::model::problem::Kind;
use nodeherd_drivers::lxd::{self, Path, machines};

use super::Provider;
use crate::Error;
use crate::context::Context;
use crate::hosts::{HostClient, Hosts};

const HOSTS_AT_ONCE: usize = 32;

/// The machines of one cluster in one project.
pub(crate) struct LxdProvider {
    pub context: Arc<Context>,
    pub hosts: Arc<Hosts>,
    pub project: String,
    pub cluster: String,
}

/// The place of a machine in the index of instances, from when it is asked for until it is seen.
pub(crate) fn reservation(machine: &Machine) -> Option<Entry> {
    let (HostOrRegion::Host(host), nodeherd_core::model::machine::ProviderScope::Lxd(project)) =
        (&machine.location, &machine.scope)
    else {
        return None;
    };
    Some(Entry {
        host: *host,
        address: (project.clone(), machine.name.to_string()),
        reserved_at: Some(machine.created_at),
    })
}

fn ended(result: Result<StepOutcome, Error>) -> StepOutcome {
    result.unwrap_or_else(|error| StepOutcome::Failed(ProviderError::transient(error)))
}

impl LxdProvider {
    async fn host(&self, machine: &Machine) -> Result<HostClient, Error> {
        let HostOrRegion::Host(id) = machine.location else {
            return Err(Error::refused(Kind::Missing, "it is on no host"));
        };
        self.hosts.host(&*self.context.store.fleet().await?, id).await
    }

    async fn list_host(&self, fleet: &Fleet, id: Id) -> Result<Vec<ObservedMachine>, Error> {
        let host = self.hosts.host(fleet, id).await?;
        let path = Path::new(&["instances"]).with("recursion", "1").with("project", &self.project);
        let listed = match &host.host.offline {
            // A server keeps that up to date, and need not wait for the host to stay silent again.
            Some(why) if self.context.is_server() => Err(lxd::Error::Unreachable(why.clone())),
            _ => lxd::optional(host.client().instances(&path).await),
        };
        let instances = listed.map_err(|error| host.error(error))?.unwrap_or_default();
        let machines = instances
            .iter()
            .filter_map(|instance| machines::observed_machine(instance, HostOrRegion::Host(id)));
        Ok(machines.filter(|seen| seen.marks.cluster == self.cluster).collect())
    }

    /// The machine as it is now, or the outcome of any step on one that cannot be touched.
    async fn find(
        &self,
        host: &HostClient,
        machine: &Machine,
    ) -> Result<Result<ObservedMachine, StepOutcome>, Error> {
        let address = (self.project.clone(), machine.name.to_string());
        let failed = |error| host.error(error);
        // First, since an instance that is being made is in no list until its image has arrived.
        if !host.client().busy(&[&address]).await.map_err(failed)?.is_empty() {
            return Ok(Err(StepOutcome::Waiting(format!("host {} is at work on it", host.name()))));
        }
        let Some(instance) = host.client().instance(&address.0, &address.1).await.map_err(failed)? else {
            self.hosts.refresh_instances(host).await;
            return Ok(Err(StepOutcome::Absent));
        };
        let seen = machines::observed_machine(&instance, machine.location.clone());
        Ok(seen.filter(|seen| seen.marks.cluster == self.cluster).ok_or(StepOutcome::Disowned))
    }

    async fn make(&self, machine: &Machine, template: &Template, user_data: &Secret) -> StepOutcome {
        let mut body = machines::creation(template, &template.marks(machine), user_data);
        let prepare = async {
            let scope = self.hosts.scope(Caller::LOCAL, Some(&self.project)).await?;
            let host = self.host(machine).await?;
            self.hosts.ready(&scope, &scope.fleet, &host, &mut body).await?;
            Ok::<_, Error>(host)
        };
        let host = match prepare.await {
            Ok(host) => host,
            Err(error) => return StepOutcome::Refused(ProviderError::config(error)),
        };
        let path = host.client().aimed(Path::new(&["instances"]).with("project", &self.project));
        let made = async {
            host.client().finish(&self.project, host.client().start(Method::POST, &path, &body).await?).await
        };
        match made.await {
            Ok(()) => {
                self.hosts.refresh_instances(&host).await;
                StepOutcome::Created(None)
            }
            Err(error @ lxd::Error::Refused(..)) => {
                StepOutcome::Refused(ProviderError::config(host.error(error)))
            }
            Err(error) => StepOutcome::Failed(ProviderError::transient(host.error(error))),
        }
    }
}

impl Provider for LxdProvider {
    fn list(&self) -> BoxFuture<'_, MachineListing> {
        Box::pin(async {
            let mut listing = MachineListing::default();
            let fleet = match self.context.store.fleet().await {
                Ok(fleet) => fleet,
                Err(error) => return MachineListing { errors: vec![error.to_string()], ..listing },
            };
            let each: Vec<_> = fleet
                .hosts
                .keys()
                .map(|&id| self.list_host(&fleet, id).map(move |listed| (id, listed)))
                .collect();
            for (id, listed) in futures::stream::iter(each).buffered(HOSTS_AT_ONCE).collect::<Vec<_>>().await
            {
                match listed {
                    Ok(machines) => {
                        listing.reached.insert(HostOrRegion::Host(id));
                        listing.machines.extend(machines);
                    }
                    Err(error) => listing.errors.push(error.to_string()),
                }
            }
            listing
        })
    }

    /// Hosts are taken to agree on a profile, so the first that has it answers.
    fn capacity<'a>(&'a self, flavor: Option<&'a str>) -> BoxFuture<'a, Option<Quantities>> {
        Box::pin(async move {
            let fleet = self.context.store.fleet().await.ok()?;
            let online: Vec<_> =
                fleet.hosts.iter().filter(|(_, host)| host.offline.is_none()).map(|(id, _)| *id).collect();
            for id in online {
                if let Ok(host) = self.hosts.host(&fleet, id).await
                    && let Ok(Some(capacity)) = host.client().capacity(&self.project, flavor).await
                {
                    return Some(capacity);
                }
            }
            None
        })
    }

    fn fits<'a>(
        &'a self,
        template: &'a Template,
        reached: &'a BTreeSet<HostOrRegion>,
    ) -> BoxFuture<'a, Fits> {
        Box::pin(async move {
            let Ok(scope) = self.hosts.scope(Caller::LOCAL, Some(&self.project)).await else {
                return Fits::new();
            };
            let Ok(placement) = Placement::new(&scope.fleet, scope.project(), &template.target, true) else {
                return Fits::new();
            };
            let hosts =
                placement.eligible().filter(|id| reached.contains(&HostOrRegion::Host(*id))).collect();
            let request = machines::creation(template, &Marks::default(), &Secret::new(""));
            self.hosts.survey_lately(&scope, hosts, &request).await
        })
    }

    fn create<'a>(
        &'a self,
        machine: &'a Machine,
        template: &'a Template,
        user_data: &'a Secret,
    ) -> BoxFuture<'a, StepOutcome> {
        Box::pin(async move {
            let outcome = self.make(machine, template, user_data).await;
            if let StepOutcome::Refused(_) = outcome {
                self.hosts.record_instances(&[], reservation(machine).as_slice()).await.ok();
            }
            outcome
        })
    }

    fn start<'a>(&'a self, machine: &'a Machine) -> BoxFuture<'a, StepOutcome> {
        let start = async move {
            let host = self.host(machine).await?;
            match self.find(&host, machine).await? {
                Ok(seen) if seen.power == Power::Unstarted => {}
                Ok(_) => return Ok(StepOutcome::Done),
                Err(outcome) => return Ok(outcome),
            }
            match host.client().set_running(&self.project, machine.name.as_str(), true).await {
                Err(error @ lxd::Error::Refused(..)) => {
                    Ok(StepOutcome::Refused(ProviderError::config(host.error(error))))
                }
                started => started.map(|()| StepOutcome::Done).map_err(|error| host.error(error)),
            }
        };
        start.map(ended).boxed()
    }

    fn probe<'a>(&'a self, machine: &'a Machine) -> BoxFuture<'a, StepOutcome> {
        let probe = async move {
            let found = self.find(&self.host(machine).await?, machine).await?;
            Ok(found
                .err()
                .unwrap_or_else(|| StepOutcome::Waiting("it exists, and its host does not list it".into())))
        };
        probe.map(ended).boxed()
    }

    fn set_metadata<'a>(
        &'a self,
        machine: &'a Machine,
        edit: &'a MetadataEdit,
    ) -> BoxFuture<'a, StepOutcome> {
        let set = async move {
            let host = self.host(machine).await?;
            if let Err(outcome) = self.find(&host, machine).await? {
                return Ok(outcome);
            }
            let edited = host.client().edit_metadata(&self.project, machine.name.as_str(), edit).await;
            edited.map(|()| StepOutcome::Done).map_err(|error| host.error(error))
        };
        set.map(ended).boxed()
    }

    fn unmark<'a>(&'a self, machine: &'a Machine) -> BoxFuture<'a, StepOutcome> {
        let unmark = async move {
            let host = self.host(machine).await?;
            if let Err(outcome) = self.find(&host, machine).await? {
                return Ok(outcome);
            }
            let cleared = host.client().unmark(&self.project, machine.name.as_str()).await;
            cleared.map(|()| StepOutcome::Done).map_err(|error| host.error(error))
        };
        unmark.map(ended).boxed()
    }

    fn delete<'a>(&'a self, machine: &'a Machine) -> BoxFuture<'a, StepOutcome> {
        let delete = async move {
            let host = self.host(machine).await?;
            let name = machine.name.as_str();
            let seen = match self.find(&host, machine).await? {
                Ok(seen) => seen,
                Err(outcome) => return Ok(outcome),
            };
            if seen.power != Power::Unstarted {
                // It fails for one that is stopped. For any other, so does the deletion, saying why.
                host.client().set_running(&self.project, name, false).await.ok();
            }
            host.client().delete_instance(&self.project, name).await.map_err(|error| host.error(error))?;
            self.hosts.refresh_instances(&host).await;
            Ok(StepOutcome::Absent)
        };
        delete.map(ended).boxed()
    }
}
