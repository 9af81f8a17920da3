//! A Node's registration: the settings that it is given, and the webhook that it passes.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use nodeherd_core::input::{CustomResources, Input};
use nodeherd_core::model::cluster::ClusterState;
use nodeherd_core::model::node::{Node, Patch};
use nodeherd_core::plan::Desired;
use nodeherd_drivers::kubernetes::{Webhook, kubeconfig};
use tokio::sync::watch;

use crate::context::Context;
use crate::loops::Loops;
use crate::replicas::Replicas;
use crate::{Error, lock};

/// The hashes by which a joining Node can pin the CA of a cluster. They are no secret.
pub fn ca_hashes(state: &ClusterState) -> Vec<String> {
    kubeconfig::ca_hashes(&state.kubeconfig)
}

/// What a server with `--crds` has last read, against which one more change is judged.
pub struct CustomSource {
    /// The UID of the cluster that has the objects.
    pub cluster_uid: String,
    /// The input of its files alone.
    pub files: Input,
    /// How many objects those have.
    pub file_objects: usize,
    /// The objects.
    pub resources: CustomResources,
}

impl CustomSource {
    /// The whole input, with these objects.
    pub fn input(&self, resources: CustomResources) -> Input {
        self.files.clone().with_custom(resources, self.file_objects)
    }
}

/// Answers the registration webhook.
pub struct Admission {
    context: Arc<Context>,
    loops: Arc<Loops>,
    replicas: Arc<Replicas>,
    /// Each cluster's declarations, arranged once for each generation and not for each Node.
    desired_cache: Mutex<HashMap<String, (u64, Arc<Desired>)>>,
    /// Set by a server with `--crds`.
    pub custom: watch::Sender<Option<Arc<CustomSource>>>,
}

impl Admission {
    pub(crate) fn new(context: Arc<Context>, loops: Arc<Loops>, replicas: Arc<Replicas>) -> Self {
        Self { context, loops, replicas, desired_cache: Mutex::default(), custom: watch::Sender::default() }
    }

    /// Whether this server follows the objects in a cluster's API.
    pub(crate) fn follows_crds_of(&self, state: &ClusterState) -> bool {
        self.custom.borrow().as_ref().is_some_and(|source| source.cluster_uid == state.cluster.uid)
    }

    /// Forgets the clusters that are no longer stored, given by uuid.
    pub(crate) fn keep_only(&self, is_stored: impl Fn(&str) -> bool) {
        lock(&self.desired_cache).retain(|uuid, _| is_stored(uuid));
    }

    /// How API servers call the webhook, if it is on. They must trust whichever replica answers.
    pub(crate) fn webhook(&self) -> Option<Webhook> {
        let own = self.context.serving.as_ref()?.webhook.as_ref()?;
        let roster = self.replicas.roster();
        let others = roster.peers().filter_map(|card| card.webhook_certificate.as_deref());
        let all: BTreeSet<_> = others.chain([own.ca_bundle.as_str()]).collect();
        Some(Webhook { ca_bundle: all.into_iter().collect(), ..own.clone() })
    }

    /// What to add to a Node that is registering in a cluster. The API server brings no credential,
    /// so this answers only where the webhook is turned on, and it changes nothing.
    pub async fn admit(&self, cluster: &str, node: &Node) -> Result<Patch, Error> {
        let is_on = self.context.serving.as_ref().is_some_and(|serving| serving.webhook.is_some());
        let state = if is_on { self.context.store.cluster(cluster).await? } else { None };
        let state = state.ok_or_else(|| Error::missing("a webhook for cluster", cluster))?;
        let uuid = &state.cluster.uuid;
        let generation = state.cluster.generation;
        if self.loops.is_foreign(uuid) {
            return Ok(Patch::default());
        }
        if let Some(patch) = nodeherd_core::doctor::answer_to_probe(node) {
            return Ok(patch);
        }
        let cached = lock(&self.desired_cache).get(uuid).cloned();
        let desired = match cached {
            Some((cached_generation, desired)) if cached_generation == generation => desired,
            outdated => {
                let desired =
                    Arc::new(outdated.map_or_else(|| Desired::new(&state), |(_, old)| old.updated(&state)));
                lock(&self.desired_cache).insert(uuid.clone(), (generation, desired.clone()));
                desired
            }
        };
        Ok(desired.admit(node, self.context.now()))
    }
}
