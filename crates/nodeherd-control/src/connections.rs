//! Reaching a cluster, and looking at it without writing to it.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures::future::{OptionFuture, join, join_all};
use nodeherd_core::edit::Registration;
use nodeherd_core::input::{CredentialSource, Input, Probe, Probes};
use nodeherd_core::model::access::Caller;
use nodeherd_core::model::cluster::{ClusterState, Secret};
use nodeherd_core::model::node::Node;
use nodeherd_core::model::problem::Kind;
use nodeherd_core::model::text::digest;
use nodeherd_core::plan::{Desired, NodePlan};
use nodeherd_drivers::kubernetes::{self, Cluster, Listing, StoredLease, kubeconfig};

use crate::auth::require_admin;
use crate::context::Context;
use crate::loops::Loops;
use crate::{Error, lock};

const MOST_CLIENTS: usize = 256;
/// How long a one-shot command goes on using the listing that it has just made.
const FRESH: Duration = Duration::from_secs(5);

/// Whether a look leads to writes. One that does not can do without the right to read namespaces.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Read,
    Write,
}

/// Describes a kubeconfig that a caller sent, unless using it would open a path or run a command for a remote one.
pub(crate) fn describe_sent(caller: &Caller, kubeconfig: &Secret) -> Result<kubeconfig::Description, Error> {
    let description =
        kubeconfig::describe(kubeconfig).map_err(|error| Error::refused(Kind::Malformed, error))?;
    if !caller.local && !description.local_fields.is_empty() {
        let message = format!(
            "a kubeconfig sent over TCP must be self-contained, and this one has {}; \
                 give it a token or certificate data, or run the command on the server's machine",
            description.local_fields.join(", ")
        );
        return Err(Error::refused(Kind::Malformed, message));
    }
    Ok(description)
}

/// The clients for API servers, and what can be read through them.
pub struct Connections {
    context: Arc<Context>,
    loops: Arc<Loops>,
    /// By the hash of their kubeconfig, so that an exec plugin runs once and not for each request.
    clients: Mutex<HashMap<String, Cluster>>,
    /// By the cluster's UID. A one-shot command hands its listing from `plan` to `apply` to the loop.
    listings: Mutex<HashMap<String, (Instant, Listing)>>,
}

impl Connections {
    pub(crate) fn new(context: Arc<Context>, loops: Arc<Loops>) -> Self {
        Self { context, loops, clients: Mutex::default(), listings: Mutex::default() }
    }

    /// A client for a kubeconfig, which signs in only once.
    pub async fn client(&self, kubeconfig: &Secret) -> Result<Cluster, kubernetes::Error> {
        let key = digest(kubeconfig.expose(), 64);
        if let Some(client) = lock(&self.clients).get(&key) {
            return Ok(client.clone());
        }
        let client = Cluster::connect(kubeconfig).await?;
        self.remember(kubeconfig, client.clone());
        Ok(client)
    }

    pub(crate) fn remember(&self, kubeconfig: &Secret, client: Cluster) {
        let mut clients = lock(&self.clients);
        if clients.len() >= MOST_CLIENTS {
            clients.clear();
        }
        clients.insert(digest(kubeconfig.expose(), 64), client);
    }

    /// The minor version of a cluster's Kubernetes, if its API server says so in time.
    pub async fn kubernetes_minor(&self, state: &ClusterState) -> Option<u32> {
        let ask = async { self.client(&state.kubeconfig).await.ok()?.minor_version().await.ok()? };
        tokio::time::timeout(std::time::Duration::from_secs(3), ask).await.ok()?
    }

    /// Has the next use of a kubeconfig sign in anew.
    pub(crate) fn drop_client(&self, kubeconfig: &Secret) {
        lock(&self.clients).remove(&digest(kubeconfig.expose(), 64));
    }

    /// The cluster's UID, or `None` if a reader may not know it.
    async fn identify(
        &self,
        kubeconfig: &Secret,
        purpose: Purpose,
    ) -> Result<(Cluster, Option<String>), kubernetes::Error> {
        let client = self.client(kubeconfig).await?;
        match client.uid().await {
            Ok(uid) => Ok((client, Some(uid))),
            Err(error) if error.code() == Some(403) && purpose == Purpose::Read => Ok((client, None)),
            Err(error) => {
                self.drop_client(kubeconfig);
                Err(error)
            }
        }
    }

    /// A client for a stored cluster, once its address is known to lead to that same cluster still.
    pub(crate) async fn reach(
        &self,
        state: &ClusterState,
        purpose: Purpose,
    ) -> Result<Cluster, kubernetes::Error> {
        match self.identify(&state.kubeconfig, purpose).await? {
            (_, Some(uid)) if uid != state.cluster.uid => Err(kubernetes::Error::Config(format!(
                "{} now leads to another cluster than the one registered; if it was rebuilt, \
                 forget the old one with `nodeherd cluster remove`",
                state.cluster.api_address
            ))),
            (client, _) => Ok(client),
        }
    }

    /// Finds out which cluster a caller's kubeconfig leads to.
    pub(crate) async fn probe(
        &self,
        caller: &Caller,
        kubeconfig: &Secret,
        purpose: Purpose,
    ) -> Result<Probe, Error> {
        require_admin(
            caller,
            "only an admin may send a kubeconfig; name a registered cluster with --cluster",
        )?;
        let description = describe_sent(caller, kubeconfig)?;
        let name = description.context.parse();
        let name = name
            .map_err(|error| Error::refused(Kind::Malformed, format!("the kubeconfig's context {error}")))?;
        let (uid, error) = match self.identify(kubeconfig, purpose).await {
            Ok((_, uid)) => (uid.unwrap_or_default(), None),
            Err(error) => (String::new(), Some(error.to_string())),
        };
        let uuid = uuid::Uuid::new_v4().to_string();
        let kubeconfig = kubeconfig.clone();
        Ok(Probe {
            registration: Registration { uuid, name, uid, api_address: description.server, kubeconfig },
            error,
        })
    }

    /// Lists a cluster's Nodes, and says when that was.
    pub(crate) async fn list(
        &self,
        state: &ClusterState,
        client: &Cluster,
    ) -> Result<(Instant, Listing), kubernetes::Error> {
        if let Some(kept) =
            lock(&self.listings).remove(&state.cluster.uid).filter(|(at, _)| at.elapsed() < FRESH)
        {
            return Ok(kept);
        }
        let listing = client.nodes().await?;
        Ok((Instant::now(), listing))
    }

    /// Drops a listing that was offered, since it may be out of date.
    pub(crate) fn discard_listing(&self, state: &ClusterState) {
        lock(&self.listings).remove(&state.cluster.uid);
    }

    /// The Nodes to plan a change with, and the cluster's Lease.
    ///
    /// A server that watches the Nodes does not list them again. It reads the Lease first, which shows that the
    /// cluster answers and gives the watch a round trip in which to catch up.
    pub(crate) async fn nodes_and_lease(
        &self,
        state: &ClusterState,
        client: &Cluster,
    ) -> Result<((Instant, Listing), Result<StoredLease, kubernetes::Error>), kubernetes::Error> {
        if !self.context.is_server() {
            // An earlier plan may have been followed by a question.
            self.discard_listing(state);
            let (listing, lease) = join(self.list(state, client), client.lease()).await;
            return Ok((listing?, lease));
        }
        let lease = client.lease().await;
        let watched = if lease.is_ok() { self.loops.watched_nodes(state).await } else { None };
        let listing = match watched {
            Some(nodes) => (Instant::now(), Listing { nodes, resource_version: String::new() }),
            None => self.list(state, client).await?,
        };
        Ok((listing, lease))
    }

    /// Offers a listing to the next step of a one-shot command.
    pub(crate) fn keep(&self, state: &ClusterState, listing: (Instant, Listing)) {
        if !self.context.is_server() && !state.cluster.uid.is_empty() {
            lock(&self.listings).insert(state.cluster.uid.clone(), listing);
        }
    }

    /// Gives `desired` the keys of the earlier revisions that these Nodes registered with.
    pub(crate) async fn load_launch_keys<'a>(
        &self,
        state: &ClusterState,
        desired: &mut Desired,
        nodes: impl Iterator<Item = &'a Node>,
    ) -> Result<(), nodeherd_store::Error> {
        let revisions: std::collections::BTreeSet<_> =
            nodes.filter_map(|node| desired.unknown_revision(node)).collect();
        for revision in revisions {
            if let Some(keys) = self.context.store.launch(&state.cluster.uuid, revision).await? {
                desired.remember(revision.into(), keys);
            }
        }
        Ok(())
    }

    /// The Nodes of a cluster as they are now, each with its plan.
    pub async fn nodes(&self, state: &ClusterState) -> Result<Vec<(Node, NodePlan)>, Error> {
        let listed = async { self.reach(state, Purpose::Read).await?.nodes().await };
        self.with_plans(state, listed.await.map_err(|error| Error::Unavailable(error.to_string()))?.nodes)
            .await
    }

    /// The same from this server's own watch, if it has one. That is cheap enough to ask for every few seconds.
    pub async fn watched_nodes(&self, state: &ClusterState) -> Result<Vec<(Node, NodePlan)>, Error> {
        if let Some(outage) = &state.status.error {
            return Err(Error::Unavailable(outage.message.clone()));
        }
        match self.loops.watched_nodes(state).await {
            Some(nodes) => self.with_plans(state, nodes).await,
            None => self.nodes(state).await,
        }
    }

    async fn with_plans(
        &self,
        state: &ClusterState,
        nodes: Vec<Node>,
    ) -> Result<Vec<(Node, NodePlan)>, Error> {
        let mut desired = Desired::new(state);
        let now = self.context.now();
        self.load_launch_keys(state, &mut desired, nodes.iter()).await?;
        Ok(nodes
            .into_iter()
            .map(|node| (desired.plan(&node, &[], now), node))
            .map(|(plan, node)| (node, plan))
            .collect())
    }

    pub(crate) async fn probes(
        &self,
        caller: &Caller,
        input: &Input,
        purpose: Purpose,
    ) -> Result<Probes, Error> {
        for (_, credential) in &input.credentials {
            if let (CredentialSource::Kubeconfig { .. }, Some(kubeconfig)) =
                (&credential.origin, &credential.secret)
            {
                describe_sent(caller, kubeconfig)?;
            }
        }
        let default = OptionFuture::from(
            input.default_kubeconfig.as_ref().map(|secret| self.probe(caller, secret, purpose)),
        );
        let (names, named): (Vec<_>, Vec<_>) = (input.clusters.iter())
            .filter_map(|cluster| {
                Some((cluster.name.clone(), self.probe(caller, cluster.kubeconfig.as_ref()?, purpose)))
            })
            .unzip();
        let (default, named) = join(default, join_all(named)).await;
        let named = names.into_iter().zip(named).map(|(name, probe)| Ok((name, probe?)));
        Ok(Probes {
            default: default.transpose()?,
            named: named.collect::<Result<BTreeMap<_, _>, Error>>()?,
            refresh: !self.context.is_server() || input.is_served,
        })
    }
}
