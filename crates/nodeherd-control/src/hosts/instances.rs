//! Finding instances, and passing requests about them to their hosts.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::join_all;
use http::Method;
use nodeherd_core::hosts::instance::{self, Address};
use nodeherd_core::hosts::{Id, missing, tenant};
use nodeherd_core::model::problem::Kind;
use nodeherd_drivers::lxd::{self, Path, machines};
use nodeherd_store::Instances;
use serde_json::{Value, json};

use super::{HostClient, Hosts, Need, Operation, Scope};
use crate::Error;
use crate::auth::require_writer;

/// Which instances to list, and how fully.
#[derive(Debug, Clone, Default)]
pub struct InstanceFilter {
    /// Those of every project that the caller may see.
    pub all_projects: bool,
    /// With their state and snapshots.
    pub is_full: bool,
    /// `container`, `virtual-machine`, or empty for both.
    pub kind: String,
    /// LXD's own filter expression.
    pub expression: String,
}

/// An instance and its host.
pub struct Located {
    /// The host.
    pub host: HostClient,
    /// The instance's project and name.
    pub address: Address,
}

impl Located {
    /// The path of the instance on its host, or of something under it.
    pub fn path(&self, under: &[&str]) -> Path {
        Path::new(&[&["instances", self.address.1.as_str()], under].concat()).with("project", &self.address.0)
    }

    /// Reads the instance, or something under it.
    pub async fn get(&self, under: &[&str], recursion: bool) -> Result<Value, Error> {
        let path = self.path(under).with("recursion", if recursion { "1" } else { "0" });
        let value = self.host.client().get(&path).await.map_err(|error| self.host.error(error))?;
        Ok(self.host.stamp(value))
    }

    /// Reads the instance itself, with its `ETag`.
    pub async fn get_with_etag(&self, recursion: bool) -> Result<(Value, String), Error> {
        let path = self.path(&[]).with("recursion", if recursion { "1" } else { "0" });
        let (value, etag) =
            self.host.client().get_with_etag(&path).await.map_err(|error| self.host.error(error))?;
        Ok((self.host.stamp(value), etag))
    }

    /// Refuses to change or reach inside an instance that is being moved, or for a tenant a group's machine.
    pub async fn require_changeable(&self, scope: &Scope) -> Result<(), Error> {
        if scope.fleet.move_of(&self.address).is_some() {
            let message =
                format!("instance {} is being moved; try again once that has ended", self.address.1);
            return Err(Error::refused(Kind::Invalid, message));
        }
        if scope.is_tenant() && machines::is_machine(&self.get(&[], false).await?) {
            return Err(Error::Forbidden(
                "this instance is a node group's machine, which a tenant may only look at",
            ));
        }
        Ok(())
    }
}

/// Refuses what would turn a node group's machine into something that its group does not know.
pub(super) fn refuse_machine(instance: &Value, remedy: &str) -> Result<(), Error> {
    if machines::is_machine(instance) {
        return Err(Error::refused(
            Kind::Invalid,
            format!("this instance is a node group's machine; {remedy}"),
        ));
    }
    Ok(())
}

impl HostClient {
    /// Gives an instance or an operation our name for its host, and hides a machine's user data.
    pub(super) fn stamp(&self, mut value: Value) -> Value {
        machines::hide_user_data(&mut value);
        if let Some(location) = value.get_mut("location") {
            *location = json!(self.name());
        }
        if let Some(Value::String(error)) = value.get_mut("err").filter(|error| **error != "") {
            *error = format!("{error} (on host {})", self.name());
        }
        value
    }
}

impl Hosts {
    /// The host that has an instance, whether or not it is online.
    pub async fn host_of(&self, scope: &Scope, name: &str) -> Result<HostClient, Error> {
        instance::check_name(name).map_err(|_| missing("instance", name))?;
        let mut entries = self.context.store.instances(Instances::Named(&scope.name, name)).await?;
        entries.retain(|entry| scope.fleet.owns(entry));
        match &entries[..] {
            [] => Err(missing("instance", name).into()),
            [entry] => self.host(&scope.fleet, entry.host).await,
            _ => {
                let hosts: Vec<_> = entries
                    .iter()
                    .filter_map(|entry| Some(scope.fleet.hosts.get(&entry.host)?.name.as_str()))
                    .collect();
                Err(Error::refused(
                    Kind::Invalid,
                    format!(
                        "hosts {} each have an instance {name}; rename one on its host",
                        hosts.join(" and ")
                    ),
                ))
            }
        }
    }

    /// Finds an instance on a host that is online. For a tenant, the project's restrictions are first
    /// put in place there.
    pub async fn locate(&self, scope: &Scope, name: &str, need: Need) -> Result<Located, Error> {
        let host = self.host_of(scope, name).await?;
        if host.host.offline.is_some() {
            return Err(Error::Unavailable(format!(
                "instance {name} is on host {}, which is offline",
                host.name()
            )));
        }
        if scope.project.is_restricted() {
            self.prepare(&host, &scope.name, if scope.is_tenant() { need } else { Need::Ownership }).await?;
        }
        Ok(Located { host, address: (scope.name.clone(), name.into()) })
    }

    /// Lists instances. Those of an offline host come from the index, in LXD's state `Error`.
    pub async fn instances(&self, scope: &Scope, filter: &InstanceFilter) -> Result<Vec<Value>, Error> {
        let is_all = filter.all_projects && !scope.is_tenant();
        let mut by_host: BTreeMap<Id, Vec<Address>> = BTreeMap::new();
        for entry in self
            .context
            .store
            .instances(if is_all { Instances::All } else { Instances::In(&scope.name) })
            .await?
        {
            if is_all || scope.fleet.owns(&entry) {
                by_host.entry(entry.host).or_default().push(entry.address);
            }
        }
        let path = Path::new(&["instances"]).with("recursion", if filter.is_full { "2" } else { "1" });
        let path = path.with("instance-type", &filter.kind).with("filter", &filter.expression);
        let path = if is_all { path.with("all-projects", "true") } else { path.with("project", &scope.name) };
        let lists = by_host
            .into_iter()
            .map(|(id, known)| self.instances_on(scope, id, known, &path, &filter.expression));
        Ok(join_all(lists.collect::<Vec<_>>()).await.into_iter().collect::<Result<Vec<_>, _>>()?.concat())
    }

    async fn instances_on(
        &self,
        scope: &Scope,
        id: Id,
        known: Vec<Address>,
        path: &Path,
        filter: &str,
    ) -> Result<Vec<Value>, Error> {
        let is_unfiltered = filter.is_empty();
        let asks_for_config =
            filter.to_lowercase().contains("config") && filter.to_lowercase().contains("user-data");
        let host = self.host(&scope.fleet, id).await?;
        let ask = async {
            // Someone else's project of the same name is not the tenant's to see.
            if scope.is_tenant()
                && scope
                    .project
                    .host_update(&scope.name, host.client().project(&scope.name).await?.as_ref())
                    .is_err()
            {
                return Ok(Vec::new());
            }
            host.client().instances(path).await
        };
        let listed =
            if host.host.offline.is_some() { Err(lxd::Error::Unreachable(String::new())) } else { ask.await };
        match listed {
            // The host matches a filter against the user data too, which could be guessed piece by piece.
            Ok(instances) => {
                let is_shown = |instance: &Value| !asks_for_config || !machines::is_machine(instance);
                let is_spare = |instance: &Value| {
                    let text = |field: &str| instance[field].as_str().unwrap_or_default().to_owned();
                    let under_way = scope.fleet.move_of(&(text("project"), text("name")));
                    under_way.is_some_and(|(from, under_way)| under_way.spare_host(from) == id)
                };
                Ok(instances
                    .into_iter()
                    .filter(|instance| is_shown(instance) && !is_spare(instance))
                    .map(|instance| host.stamp(instance))
                    .collect())
            }
            // The project is yet to be made there, for an instance that is only reserved.
            Err(lxd::Error::Refused(404, _)) => Ok(Vec::new()),
            Err(error @ lxd::Error::Refused(..)) => Err(host.error(error)),
            Err(lxd::Error::Unreachable(_)) => {
                let stub = |(project, name)| json!({"name": name, "project": project, "location": host.name(), "status": "Error", "status_code": 112});
                Ok(known.into_iter().filter(|_| is_unfiltered).map(stub).collect())
            }
        }
    }

    /// Starts, stops, restarts, freezes or thaws an instance.
    pub async fn change_state(
        self: &Arc<Self>,
        scope: &Scope,
        name: &str,
        body: Value,
    ) -> Result<Operation, Error> {
        let body = if scope.is_tenant() { tenant::state(&body)? } else { body };
        self.operate(scope, name, Method::PUT, &["state"], &body).await
    }

    /// Runs a command in an instance.
    pub async fn exec(self: &Arc<Self>, scope: &Scope, name: &str, body: Value) -> Result<Operation, Error> {
        let body = if scope.is_tenant() { tenant::exec(&body)? } else { body };
        self.operate(scope, name, Method::POST, &["exec"], &body).await
    }

    /// Attaches to an instance's console.
    pub async fn console(
        self: &Arc<Self>,
        scope: &Scope,
        name: &str,
        body: Value,
    ) -> Result<Operation, Error> {
        let body = if scope.is_tenant() { tenant::console(&body)? } else { body };
        self.operate(scope, name, Method::POST, &["console"], &body).await
    }

    /// Deletes an instance.
    pub async fn delete_instance(self: &Arc<Self>, scope: &Scope, name: &str) -> Result<Operation, Error> {
        self.operate(scope, name, Method::DELETE, &[], &Value::Null).await
    }

    pub(super) async fn operate(
        self: &Arc<Self>,
        scope: &Scope,
        name: &str,
        method: Method,
        under: &[&str],
        body: &Value,
    ) -> Result<Operation, Error> {
        require_writer(&scope.caller)?;
        let winds_down = method == Method::DELETE || body["action"] == "stop";
        let instance =
            self.locate(scope, name, if winds_down { Need::Ownership } else { Need::Restrictions }).await?;
        instance.require_changeable(scope).await?;
        let operation = instance
            .host
            .client()
            .start(method, &instance.path(under), body)
            .await
            .map_err(|error| instance.host.error(error))?;
        Ok(self.follow(instance.host, scope, operation, None).await)
    }
}
