//! Keeping the admission policy and the webhook's configuration in a cluster.

use std::sync::Arc;

use nodeherd_core::retry::Backoff;
use nodeherd_drivers::kubernetes::Cluster;

use super::Reconcilers;
use super::fault::Fault;

/// Soon at first, since a chart's objects can arrive a moment after its pod.
const RETRY: Backoff = Backoff::millis(1000, 60_000);

/// Puts the objects in place, and again now and then. It never ends: Nodes are managed without them.
pub(super) async fn keep(services: Arc<Reconcilers>, client: Cluster, cluster_uuid: String) -> Fault {
    let mut tries = 0;
    let mut said = Vec::new();
    loop {
        let bundle = || services.admission.webhook().map(|webhook| webhook.ca_bundle);
        let mut roster = services.replicas.watch_roster();
        let installed = bundle();
        let mut custom = services.admission.custom.subscribe();
        let followed_crds = custom.borrow().is_some();
        let warnings = install(&services, &client, &cluster_uuid).await;
        for warning in warnings.iter().filter(|warning| !said.contains(*warning)) {
            tracing::warn!("{warning}");
        }
        let outdated = async { while bundle() == installed && roster.changed().await.is_ok() {} };
        let pause = if warnings.is_empty() { RETRY.longest } else { RETRY.pause(tries) };
        tokio::select! {
            _ = tokio::time::timeout(pause, outdated) => {}
            () = async { drop(custom.wait_for(Option::is_some).await) }, if !followed_crds => {}
        }
        tries = tries.saturating_add(1);
        said = warnings;
    }
}

async fn install(services: &Reconcilers, client: &Cluster, cluster_uuid: &str) -> Vec<String> {
    let mut warnings = Vec::new();
    let Some(serving) = &services.context.serving else { return warnings };
    // What a release is about to delete must not be on its way to the API server.
    if services
        .context
        .store
        .cluster(cluster_uuid)
        .await
        .is_ok_and(|other| other.is_none_or(|state| state.cluster.released.cluster))
    {
        return warnings;
    }
    if !services.loops.holds(cluster_uuid) {
        return warnings;
    }
    match services.admission.webhook() {
        Some(webhook) => {
            if let Err(error) = client.install_webhook(&webhook, cluster_uuid).await {
                warnings
                    .push(format!("nodes register without the webhook, since it cannot be set up: {error}"));
            }
            let state = services.context.store.cluster(cluster_uuid).await.ok().flatten();
            if state.is_some_and(|state| services.admission.follows_crds_of(&state))
                && let Err(error) = client.install_objects_webhook(&webhook, cluster_uuid).await
            {
                warnings.push(format!(
                    "kubectl gets no warnings, since the validating webhook cannot be set up: {error}"
                ));
            }
        }
        // One left from an earlier start would call a server that no longer answers. Without the
        // right to look, none can have been installed.
        None => drop(client.remove_webhook().await),
    }
    if serving.installs_policy
        && let Err(error) = client.install_annotation_policy().await
    {
        warnings.push(format!("a kubelet can forge nodeherd's annotations, since the admission policy cannot be installed: {error}"));
    }
    warnings
}
