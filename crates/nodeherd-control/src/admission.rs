//! A Node's registration: the settings that it is given, and the webhook that it passes.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use nodeherd_core::cluster::ClusterState;
use nodeherd_core::node::{Node, Patch};
use nodeherd_core::plan::Desired;
use nodeherd_drivers::kubernetes::{Webhook, kubeconfig};

use crate::{Control, Error, lock};

/// Each cluster's declarations, arranged once per generation rather than once per Node.
pub(crate) type Arranged = Mutex<HashMap<String, (u64, Arc<Desired>)>>;

/// The hashes by which a joining Node can pin the CA of a cluster. They are no secret.
pub fn ca_hashes(state: &ClusterState) -> Vec<String> {
    kubeconfig::ca_hashes(&state.kubeconfig)
}

impl Control {
    /// How API servers call the webhook, if it is on. They must trust whichever replica answers.
    pub(crate) fn webhook(&self) -> Option<Webhook> {
        let (own, roster) = (self.serving.as_ref()?.webhook.as_ref()?, self.roster());
        let others = roster.peers().filter_map(|card| card.webhook_certificate.as_deref());
        let all: BTreeSet<_> = others.chain([own.ca_bundle.as_str()]).collect();
        Some(Webhook { ca_bundle: all.into_iter().collect(), ..own.clone() })
    }

    /// What to add to a Node that is registering in a cluster. The API server brings no credential,
    /// so this answers only where the webhook is turned on, and it changes nothing.
    pub async fn admit(&self, cluster: &str, node: &Node) -> Result<Patch, Error> {
        let is_on = self.serving.as_ref().is_some_and(|serving| serving.webhook.is_some());
        let state = if is_on { self.store.cluster(cluster).await? } else { None };
        let state = state.ok_or_else(|| Error::missing("a webhook for cluster", cluster))?;
        let (uuid, generation) = (&state.cluster.uuid, state.cluster.generation);
        if self.is_turned_away(uuid) {
            return Ok(Patch::default());
        }
        if let Some(patch) = nodeherd_core::doctor::answer_to_probe(node) {
            return Ok(patch);
        }
        let known = lock(&self.arranged)
            .get(uuid)
            .filter(|(of, _)| *of == generation)
            .map(|(_, desired)| desired.clone());
        let desired = known.unwrap_or_else(|| {
            let desired = Arc::new(Desired::new(&state));
            lock(&self.arranged).insert(uuid.clone(), (generation, desired.clone()));
            desired
        });
        Ok(desired.admit(node, Timestamp::now()))
    }
}
