//! The checks of one cluster, and of the clouds where its machines are.

use futures::future::{join_all, try_join_all};
use jiff::Timestamp;
use nodeherd_core::doctor::{self, CheckResult, Duties, Finding, Need, Role, Unanswered, WantedWebhook};
use nodeherd_core::model::cluster::{ClusterState, Secret};
use nodeherd_core::model::machine::ProviderScope;
use nodeherd_drivers::kubernetes::checks::{OWN_WEBHOOK, certificates};
use nodeherd_drivers::kubernetes::{self, Cluster, kubeconfig};

use super::{Doctor, Examined, examined};

fn answer<T>(result: Result<T, kubernetes::Error>) -> Result<T, Unanswered> {
    result.map_err(|error| match error {
        kubernetes::Error::Denied { .. } => Unanswered::Forbidden,
        other if other.is_from_our_webhook() => Unanswered::WebhookFailed(other.to_string()),
        other => Unanswered::Failed(other.to_string()),
    })
}

fn expiry(kubeconfig: &Secret, now: Timestamp) -> impl Iterator<Item = Finding> {
    let (client, authorities) = kubeconfig::validities(kubeconfig);
    doctor::certificate(Role::Client, &client, now).into_iter().chain(doctor::certificate(
        Role::Authority,
        &authorities,
        now,
    ))
}

async fn rights(client: &Cluster, needs: &[Need]) -> Vec<Finding> {
    let user = client.user().await.ok();
    let mut findings = Vec::new();
    for need in needs {
        let allowed = answer(try_join_all(need.rights.iter().map(|right| client.may(right))).await);
        let refused = allowed.map(|allowed| {
            need.rights
                .iter()
                .zip(allowed)
                .filter(|(_, is_allowed)| !is_allowed)
                .map(|right| right.0.clone())
                .collect()
        });
        findings.push(need.judge(user.as_deref(), &refused));
        // An API server that has stopped answering would have each of the rest time out in turn.
        if matches!(refused, Err(Unanswered::Failed(_))) {
            break;
        }
    }
    findings
}

impl Doctor {
    pub(super) async fn examine_cluster(
        &self,
        name: &str,
        state: Option<&ClusterState>,
        kubeconfig: &Secret,
    ) -> Examined {
        let machines = async {
            match state {
                Some(state) => self.examine_drivers(state).await,
                None => Vec::new(),
            }
        };
        let (own, machines) = futures::join!(self.examine_api_server(state, kubeconfig), machines);
        let tokens = self.context.store.tokens().await.unwrap_or_default();
        let autoscaler = state.map(|state| {
            doctor::autoscaler(state, self.context.autoscaler_address(), &tokens, self.context.now())
        });
        examined(
            &format!("cluster/{name}"),
            own.into_iter().chain(machines).chain(autoscaler.into_iter().flatten()),
        )
    }

    async fn examine_api_server(&self, state: Option<&ClusterState>, kubeconfig: &Secret) -> Vec<Finding> {
        // A new client, since an open connection outlives the certificates that it was made with.
        let client = answer(Cluster::connect(kubeconfig).await);
        let uid = async { answer(client.as_ref().map_err(Clone::clone)?.uid().await) }.await;
        let address =
            kubeconfig::describe(kubeconfig).map(|description| description.server).unwrap_or_default();
        let reach = doctor::reach(&address, state, &uid);
        let client = client.ok().filter(|_| reach.verdict == CheckResult::Ok);
        let mut findings: Vec<_> =
            std::iter::once(reach).chain(expiry(kubeconfig, self.context.now())).collect();
        let Some(client) = client else { return findings };

        // This server has no duties in a cluster that is not registered with it.
        let serving = self.context.serving.as_ref().filter(|_| state.is_some());
        let webhook = serving.and_then(|serving| serving.webhook.as_ref());
        let duties = Duties {
            serves: serving.is_some(),
            operations_namespace: self.context.operations_namespace(),
            follows_crds: state.is_some_and(|state| self.admission.follows_crds_of(state)),
            installs_policy: serving.is_some_and(|serving| serving.installs_policy),
            webhook: webhook.map(|webhook| {
                webhook.foreign_configuration.as_deref().map_or((OWN_WEBHOOK, true), |name| (name, false))
            }),
        };
        let needs = doctor::needs(state, duties);
        let name = duties.webhook.map(|(name, _)| name);
        let (granted, lease, policy, hook) = futures::join!(
            rights(&client, &needs),
            client.seen_lease(),
            client.policy_in_force(),
            client.configured_hook(name)
        );
        let hook = answer(hook);
        let now = self.context.now();
        let wanted = webhook.zip(name).map(|(webhook, name)| WantedWebhook {
            configuration: name.into(),
            certificates: certificates(webhook.ca_bundle.as_bytes())
                .into_iter()
                .map(|certificate| certificate.0)
                .collect(),
        });
        findings.extend(granted);
        findings.push(doctor::lease(&self.context.lease_identity, state.is_some(), &answer(lease), now));
        findings.extend(state.filter(|_| duties.serves).map(doctor::progress));
        findings
            .extend(state.filter(|_| duties.serves).and_then(|state| doctor::holds(&state.cluster.holds)));
        findings.push(doctor::policy(duties.installs_policy, &answer(policy)));
        findings.push(doctor::hook(wanted.as_ref(), &hook, now));
        if let Ok(Some(hook)) = &hook {
            findings.push(doctor::probe(hook, &answer(client.probe_hook(hook).await)));
        }
        findings
    }

    async fn examine_drivers(&self, state: &ClusterState) -> Vec<Finding> {
        let clouds = state.scopes().into_iter().map(|scope| async move {
            let ProviderScope::Openstack(cloud) = &scope else { return None };
            Some(doctor::cloud(cloud, &self.providers.list_scope(state, &scope).await.errors))
        });
        let (clouds, listings) = futures::join!(join_all(clouds), self.providers.capi_listings(state));
        let mut findings: Vec<_> =
            doctor::credentials(state).into_iter().chain(clouds.into_iter().flatten()).collect();
        for (place, listing) in listings {
            let failure = listing.err();
            let listed =
                doctor::management(&place.namespace, failure.as_ref().map(|error| error.message.as_str()));
            let prefix = listed.check.clone();
            let mut more = Vec::new();
            if let Some(kubeconfig) = state.credentials.get(&place.credential) {
                more.extend(expiry(kubeconfig, self.context.now()));
                if failure.is_none_or(|error| !error.is_transient)
                    && let Ok(client) = self.connections.client(kubeconfig).await
                {
                    more.extend(rights(&client, &[doctor::management_need(&place.namespace)]).await);
                }
            }
            findings.push(listed);
            findings.extend(
                more.into_iter()
                    .map(|finding| Finding { check: format!("{prefix}/{}", finding.check), ..finding }),
            );
        }
        findings
    }
}
