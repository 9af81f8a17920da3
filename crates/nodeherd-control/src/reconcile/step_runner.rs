//! Carrying out one step on a machine or its Node. It has nothing left to choose.

use std::sync::Arc;

use jiff::SignedDuration;
use nodeherd_core::machine::{ProviderError, Step, StepAction, StepOutcome, Template, user_data};
use nodeherd_core::model::cluster::{ClusterState, Secret};
use nodeherd_core::model::machine::Machine;
use nodeherd_core::model::machine_name::token_id;
use nodeherd_core::model::text::digest;
use nodeherd_core::registration::Discovery;
use nodeherd_drivers::kubernetes::{Cluster, Error};

use super::Reconcilers;
use crate::providers::Provider;
use crate::{ca_hashes, new_secret};

/// How long a bootstrap token lasts if its machine may take for ever to join.
const LONGEST_TOKEN: SignedDuration = SignedDuration::from_hours(24);

/// What a step needs.
pub(super) struct StepRunner {
    pub services: Arc<Reconcilers>,
    pub client: Cluster,
    pub state: Arc<ClusterState>,
}

/// The outcome of a step that only the cluster takes part in.
fn of_cluster(result: Result<StepOutcome, Error>) -> StepOutcome {
    match result {
        Ok(outcome) => outcome,
        Err(error) if error.code() == Some(409) => StepOutcome::Waiting("its Node has just changed".into()),
        Err(error) if error.is_transient() => StepOutcome::Failed(ProviderError::transient(error)),
        Err(error) => StepOutcome::Failed(ProviderError::config(error)),
    }
}

impl StepRunner {
    pub async fn run(&self, Step { machine, action }: &Step) -> StepOutcome {
        let name = machine.name.as_str();
        match action {
            StepAction::FindNode => {
                let found = |_| StepOutcome::Waiting("its Node has just registered".into());
                of_cluster(self.client.node(name).await.map(|node| node.map_or(StepOutcome::Done, found)))
            }
            StepAction::DeleteNode(uid) => {
                of_cluster(self.client.delete_node(name, uid).await.map(|()| StepOutcome::Done))
            }
            StepAction::SetProviderId(uid) => {
                let id = machine.own_provider_id().unwrap_or_default();
                of_cluster(self.client.set_provider_id(name, uid, &id).await.map(|()| StepOutcome::Done))
            }
            StepAction::DeleteToken => match self.client.delete_token(name, &token_id(&machine.name)).await {
                // It expires by itself, and the cluster then deletes it.
                Err(error) if error.code() == Some(403) => StepOutcome::Done,
                deleted => of_cluster(deleted.map(|()| StepOutcome::Done)),
            },
            StepAction::Create(template) => match self.provider(machine) {
                Ok(provider) => self.create(&*provider, machine, template).await,
                Err(error) => StepOutcome::Refused(error),
            },
            StepAction::Start => self.ask(machine, async |provider| provider.start(machine).await).await,
            StepAction::Probe => self.ask(machine, async |provider| provider.probe(machine).await).await,
            StepAction::SetMetadata(edit) => {
                self.ask(machine, async |provider| provider.set_metadata(machine, edit).await).await
            }
            StepAction::Unmark => self.ask(machine, async |provider| provider.unmark(machine).await).await,
            StepAction::Delete => self.ask(machine, async |provider| provider.delete(machine).await).await,
        }
    }

    fn provider(&self, machine: &Machine) -> Result<Box<dyn Provider>, ProviderError> {
        self.services.providers.provider(&self.state, &machine.scope).map_err(ProviderError::config)
    }

    async fn ask<F: Future<Output = StepOutcome>>(
        &self,
        machine: &Machine,
        call: impl FnOnce(Box<dyn Provider>) -> F,
    ) -> StepOutcome {
        match self.provider(machine) {
            Ok(provider) => call(provider).await,
            Err(error) => StepOutcome::Failed(error),
        }
    }

    async fn create(&self, provider: &dyn Provider, machine: &Machine, template: &Template) -> StepOutcome {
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
            Err(why) => StepOutcome::Refused(ProviderError::config(why)),
        }
    }

    async fn token(&self, machine: &Machine, template: &Template) -> Result<Secret, Error> {
        let id = token_id(&machine.name);
        let now = self.services.context.now();
        let secret = Secret::new(&digest(new_secret().expose(), 16));
        let expiry =
            template.healing.join_timeout.end(now).min(now.checked_add(LONGEST_TOKEN).unwrap_or(now));
        self.client.create_token(machine.name.as_str(), &id, &secret, expiry).await?;
        Ok(Secret::new(&format!("{id}.{}", secret.expose())))
    }
}
