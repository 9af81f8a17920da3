//! Carrying out one step on a machine or its Node. It has nothing left to choose.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use nodeherd_core::cluster::{ClusterState, Secret};
use nodeherd_core::launch::Discovery;
use nodeherd_core::machine::{Action, Machine, Outcome, Step, Template, drain, token_id, user_data};
use nodeherd_core::text::{digest, some_of};
use nodeherd_drivers::kubernetes::{Cluster, Error};

use super::write::evict;
use crate::machines::Provider;
use crate::{Control, ca_hashes, new_secret};

/// How long a bootstrap token lasts if its machine may take for ever to join.
const LONGEST_TOKEN: SignedDuration = SignedDuration::from_hours(24);

/// What a step needs.
pub(super) struct Errand {
    pub control: Arc<Control>,
    pub client: Cluster,
    pub state: Arc<ClusterState>,
}

impl Errand {
    pub async fn run(&self, Step { machine, action }: &Step) -> Outcome {
        let name = machine.name.as_str();
        let done = match action {
            Action::Drain { evicts } => self.drain(name, *evicts).await,
            Action::Uncordon => self.uncordon(name).await.map(|()| Outcome::Done),
            Action::DeleteNode(uid) => self.client.delete_node(name, uid).await.map(|()| Outcome::Done),
            Action::DeleteToken => match self.client.delete_token(name, &token_id(&machine.name)).await {
                // It expires by itself, and the cluster then deletes it.
                Err(error) if error.code() == Some(403) => Ok(Outcome::Done),
                deleted => deleted.map(|()| Outcome::Done),
            },
            _ => return self.ask_driver(machine, action).await,
        };
        done.unwrap_or_else(|error| match error.code() {
            Some(409) => Outcome::Waiting("its Node has just changed".into()),
            _ => Outcome::Failed(error.to_string()),
        })
    }

    async fn ask_driver(&self, machine: &Machine, action: &Action) -> Outcome {
        match (self.control.provider(&self.state, &machine.site), action) {
            (Ok(provider), Action::Create(template)) => self.create(&*provider, machine, template).await,
            (Ok(provider), Action::Start) => provider.start(machine).await,
            (Ok(provider), Action::SetMetadata(edit)) => provider.set_metadata(machine, edit).await,
            (Ok(provider), Action::Unmark) => provider.unmark(machine).await,
            (Ok(provider), Action::Delete) => provider.delete(machine).await,
            (Ok(provider), _) => provider.probe(machine).await,
            (Err(why), Action::Create(_)) => Outcome::Refused(why),
            (Err(why), _) => Outcome::Failed(why),
        }
    }

    async fn create(&self, provider: &dyn Provider, machine: &Machine, template: &Template) -> Outcome {
        let discovery = Discovery {
            api_address: self.state.cluster.api_address.clone(),
            ca_hashes: ca_hashes(&self.state),
        };
        let token = match template.bootstrap.credential() {
            Some(name) => {
                self.state.credentials.get(&name).cloned().ok_or_else(|| "no join token is stored".to_owned())
            }
            None if discovery.ca_hashes.is_empty() => {
                Err("the cluster's kubeconfig names no certificate authority for kubeadm to pin".into())
            }
            None => self
                .token(machine, template)
                .await
                .map_err(|error| format!("cannot make its bootstrap token: {error}")),
        };
        match token {
            Ok(token) => {
                let user_data = user_data::render(template, machine.name.as_str(), &discovery, &token);
                provider.create(machine, template, &user_data).await
            }
            Err(why) => Outcome::Refused(why),
        }
    }

    async fn token(&self, machine: &Machine, template: &Template) -> Result<Secret, Error> {
        let (id, now) = (token_id(&machine.name), Timestamp::now());
        let secret = Secret::new(&digest(new_secret().expose(), 16));
        let expiry =
            template.healing.join_timeout.end(now).min(now.checked_add(LONGEST_TOKEN).unwrap_or(now));
        self.client.create_token(machine.name.as_str(), &id, &secret, expiry).await?;
        Ok(Secret::new(&format!("{id}.{}", secret.expose())))
    }

    /// The Node is read anew, since it may have registered, or been paused, since the plan was made.
    async fn drain(&self, name: &str, evicts: bool) -> Result<Outcome, Error> {
        let Some(node) = self.client.node(name).await? else { return Ok(Outcome::Done) };
        if node.paused {
            return Ok(Outcome::Waiting("its Node is paused".into()));
        }
        if !node.unschedulable {
            self.client.cordon(&node, true).await?;
        }
        let pods = drain::in_the_way(node.readiness, self.client.pods_on(name).await?);
        let mut refusal = None;
        for pod in pods.iter().filter(|pod| evicts && !pod.is_terminating) {
            refusal = refusal.or(evict(&self.client, pod).await?);
        }
        let names: Vec<_> = pods.iter().map(ToString::to_string).collect();
        let waiting =
            || Outcome::Waiting(refusal.unwrap_or_else(|| format!("waiting for pod {}", some_of(&names, 3))));
        Ok(if pods.is_empty() { Outcome::Done } else { waiting() })
    }

    async fn uncordon(&self, name: &str) -> Result<(), Error> {
        match self.client.node(name).await?.filter(|node| node.cordoned && !node.paused) {
            Some(node) => self.client.cordon(&node, false).await,
            None => Ok(()),
        }
    }
}
