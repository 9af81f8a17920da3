//! `pod explain`.

use std::sync::Arc;

use nodeherd_core::impact::{Gap, NodeDiffs, PodExplanation, ProjectedState, Resource};
use nodeherd_core::model::access::Caller;
use nodeherd_core::plan::Desired;

use crate::changes::{Changes, index_pods};
use crate::connections::Purpose;
use crate::context::Context;
use crate::error::Error;

/// Answers questions about pods.
pub struct Pods {
    pub(crate) context: Arc<Context>,
    pub(crate) changes: Arc<Changes>,
}

impl Pods {
    /// Why a pod can or cannot run in each group, as the Nodes are now.
    pub async fn explain(
        &self,
        caller: &Caller,
        cluster: &str,
        namespace: &str,
        name: &str,
    ) -> Result<PodExplanation, Error> {
        let state = self.context.cluster(caller, cluster).await?;
        let observed = self.changes.observe(&state, Purpose::Read).await?;
        let desired = Desired::new(&state);
        let node_diffs = NodeDiffs::as_they_are(
            observed.nodes(),
            &ProjectedState::new(&state, &desired, self.context.now()),
        );
        let pod_index = index_pods(&observed.client, &node_diffs).await;
        if let Some(Gap { error, .. }) =
            pod_index.gaps().into_iter().find(|gap| gap.resource == Resource::Pods)
        {
            let why =
                error.unwrap_or_else(|| "grant the kubeconfig's user list on pods, in all namespaces".into());
            return Err(Error::Unavailable(format!("pods cannot be listed: {why}")));
        }
        let explanation = node_diffs.explain_pod(&pod_index, namespace, name);
        explanation.ok_or_else(|| Error::missing("running or pending pod", &format!("{namespace}/{name}")))
    }
}
