//! The `openstack` driver: a group's machines as Nova servers.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use futures::FutureExt;
use futures::future::BoxFuture;
use nodeherd_core::machine::metadata::{MetadataEdit, ownership_key};
use nodeherd_core::machine::{ErrorClass, MachineListing, ProviderError, StepOutcome, Template};
use nodeherd_core::model::cluster::{ClusterState, Secret};
use nodeherd_core::model::machine::{HostOrRegion, Machine, Quantities};
use nodeherd_core::model::machine_spec::{Driver, cloud_credential};
use nodeherd_core::model::spread::Spread;
use nodeherd_core::model::text::{digest, quoted};
use nodeherd_drivers::openstack::{Cloud, Connection, Creation, Error, Nova, Server};

use super::Provider;
use crate::lock;

const MOST_CONNECTIONS: usize = 256;
/// Nova lets an admin through a lock, so it is honoured here.
const LOCKED: &str = "its server is locked; `openstack server unlock` lets nodeherd go on";

/// Connections by the hash of their credential, so that a token serves many passes.
pub(crate) type Connections = Mutex<HashMap<String, Arc<Connection>>>;

/// The machines of one cluster in one cloud.
pub(super) struct OpenstackProvider {
    connection: Arc<Connection>,
    cloud: String,
    cluster: String,
    ownership_key: String,
}

fn classified(error: &Error) -> ProviderError {
    let class = match error {
        _ if error.is_over_quota() => ErrorClass::Quota,
        Error::Config(_) | Error::Status { code: 400..=407, .. } => ErrorClass::Config,
        Error::Keystone { .. } | Error::Unreachable(..) | Error::Unanswered(..) | Error::Status { .. } => {
            ErrorClass::Transient
        }
    };
    ProviderError { class, message: error.to_string() }
}

fn ended(result: Result<StepOutcome, Error>) -> StepOutcome {
    result.unwrap_or_else(|error| StepOutcome::Failed(classified(&error)))
}

impl OpenstackProvider {
    pub fn new(connections: &Connections, state: &ClusterState, cloud: &str) -> Result<Self, String> {
        let missing = || {
            format!("no credential is stored for cloud {}; apply a file that sets cloudsFile", quoted(cloud))
        };
        let secret = state.credentials.get(&cloud_credential(cloud)).ok_or_else(missing)?;
        let key = digest(secret.expose(), 64);
        let mut connections = lock(connections);
        let connection = if let Some(known) = connections.get(&key) {
            known.clone()
        } else {
            let new =
                Cloud::from_secret(secret).and_then(Connection::new).map_err(|error| error.to_string())?;
            if connections.len() >= MOST_CONNECTIONS {
                connections.clear();
            }
            connections.entry(key).or_insert(new).clone()
        };
        let ownership_key = ownership_key(&state.technical_id());
        Ok(Self { connection, cloud: cloud.into(), cluster: state.cluster.uid.clone(), ownership_key })
    }

    fn nova(&self, machine: &Machine) -> Result<Nova, Error> {
        let HostOrRegion::Cloud(location) = &machine.location else {
            return Err(Error::Config("it is in no cloud".into()));
        };
        Ok(self.connection.nova_in(location))
    }

    /// An empty server group costs nothing but quota, so a failure here holds no machine up.
    async fn tidy(&self, nova: &Nova) {
        if let Err(error) = nova.delete_empty_server_groups(&self.cluster).await {
            tracing::warn!(cloud = self.cloud, "cannot delete empty server groups: {error}");
        }
    }

    async fn list_servers(&self) -> Result<MachineListing, Error> {
        let nova = self.connection.nova().await?;
        let location = HostOrRegion::Cloud(nova.location().into());
        let mut listing = MachineListing::default();
        for server in nova.servers().await? {
            if server.poses(&self.ownership_key, &self.cluster) {
                listing.rivals.push(quoted(&server.name));
            } else {
                listing.machines.extend(
                    server
                        .observed_machine(location.clone())
                        .filter(|observed| observed.marks.cluster == self.cluster),
                );
            }
        }
        listing.reached.insert(location);
        Ok(listing)
    }

    /// The server as it is now, or the outcome of any step on one that cannot be touched.
    async fn find(&self, nova: &Nova, machine: &Machine) -> Result<Result<Server, StepOutcome>, Error> {
        let is_it = |server: &Server| {
            server
                .marks()
                .is_some_and(|marks| marks.cluster == self.cluster && marks.machine == machine.name.as_str())
        };
        let server = match &machine.id {
            Some(id) => nova.server(id).await?,
            None => nova.servers().await?.into_iter().find(is_it),
        };
        Ok(match server {
            Some(server) if is_it(&server) => Ok(server),
            Some(_) => Err(StepOutcome::Disowned),
            None => {
                self.tidy(nova).await;
                Err(StepOutcome::Absent)
            }
        })
    }

    async fn make(
        &self,
        machine: &Machine,
        template: &Template,
        user_data: &Secret,
    ) -> Result<String, Error> {
        let (Driver::Openstack(settings), Some(flavor), Some(image)) =
            (&template.driver, &template.flavor, &template.image)
        else {
            return Err(Error::Config("its group names no flavor or no image".into()));
        };
        let marks = &template.marks(machine);
        let zone = machine.zone.as_deref();
        let metadata = &template.metadata;
        let spreads = template.spread == Spread::Hosts;
        self.nova(machine)?
            .create(&Creation { marks, spreads, flavor, image, zone, settings, metadata, user_data })
            .await
    }
}

impl Provider for OpenstackProvider {
    fn list(&self) -> BoxFuture<'_, MachineListing> {
        let failed = |error| MachineListing {
            errors: vec![format!("cloud {}: {error}", self.cloud)],
            ..MachineListing::default()
        };
        self.list_servers().map(move |listing| listing.unwrap_or_else(failed)).boxed()
    }

    fn capacity<'a>(&'a self, flavor: Option<&'a str>) -> BoxFuture<'a, Option<Quantities>> {
        Box::pin(async move { self.connection.nova().await.ok()?.capacity(flavor?).await.ok() })
    }

    fn create<'a>(
        &'a self,
        machine: &'a Machine,
        template: &'a Template,
        user_data: &'a Secret,
    ) -> BoxFuture<'a, StepOutcome> {
        let outcome = |made: Result<String, Error>| match made {
            Ok(id) => StepOutcome::Created(Some(id)),
            Err(error) if error.leaves_doubt() => StepOutcome::Failed(classified(&error)),
            Err(error) => StepOutcome::Refused(classified(&error)),
        };
        Box::pin(async move {
            let outcome = outcome(self.make(machine, template, user_data).await);
            if let (StepOutcome::Refused(_), Ok(nova)) = (&outcome, self.nova(machine)) {
                self.tidy(&nova).await;
            }
            outcome
        })
    }

    /// Nova starts what it makes, so no listing asks for this.
    fn start<'a>(&'a self, _: &'a Machine) -> BoxFuture<'a, StepOutcome> {
        Box::pin(async { StepOutcome::Done })
    }

    fn probe<'a>(&'a self, machine: &'a Machine) -> BoxFuture<'a, StepOutcome> {
        let probe = async move {
            let found = self.find(&self.nova(machine)?, machine).await?;
            Ok(found
                .err()
                .unwrap_or_else(|| StepOutcome::Waiting("it exists, and is yet to be listed".into())))
        };
        probe.map(ended).boxed()
    }

    fn set_metadata<'a>(
        &'a self,
        machine: &'a Machine,
        edit: &'a MetadataEdit,
    ) -> BoxFuture<'a, StepOutcome> {
        let set = async move {
            let nova = self.nova(machine)?;
            let server = match self.find(&nova, machine).await? {
                Ok(server) if server.locked => return Ok(StepOutcome::Failed(ProviderError::config(LOCKED))),
                Ok(server) => server,
                Err(outcome) => return Ok(outcome),
            };
            match nova.edit(&server, edit).await {
                Err(error) if error.code() == Some(409) && server.is_busy() => {
                    Ok(StepOutcome::Waiting(format!("its metadata has to wait: {error}")))
                }
                edited => edited.map(|()| StepOutcome::Done),
            }
        };
        set.map(ended).boxed()
    }

    fn unmark<'a>(&'a self, machine: &'a Machine) -> BoxFuture<'a, StepOutcome> {
        let unmark = async move {
            let nova = self.nova(machine)?;
            match self.find(&nova, machine).await? {
                Ok(server) if server.locked => Ok(StepOutcome::Failed(ProviderError::config(LOCKED))),
                Ok(server) if server.is_busy() => {
                    Ok(StepOutcome::Waiting("Nova is busy with its server".into()))
                }
                Ok(server) => match server.why_tags_are_fixed() {
                    Some(why) => Ok(StepOutcome::Failed(ProviderError::config(why))),
                    None => nova.unmark(&server, &self.ownership_key).await.map(|()| StepOutcome::Done),
                },
                Err(outcome) => Ok(outcome),
            }
        };
        unmark.map(ended).boxed()
    }

    fn delete<'a>(&'a self, machine: &'a Machine) -> BoxFuture<'a, StepOutcome> {
        let delete = async move {
            let nova = self.nova(machine)?;
            match self.find(&nova, machine).await? {
                Ok(server) if server.locked => return Ok(StepOutcome::Failed(ProviderError::config(LOCKED))),
                Ok(server) => nova.delete(&server).await?,
                Err(outcome) => return Ok(outcome),
            }
            Ok(StepOutcome::Waiting("Nova is deleting its server".into()))
        };
        delete.map(ended).boxed()
    }
}
