//! The one executor of the disruption engine. It has nothing left to choose.

use nodeherd_core::disruption::{Action, Job, JobOutcome, Refusal};
use nodeherd_core::model::node::Node;
use nodeherd_core::model::pod::Pod;
use nodeherd_core::retry::WriteFailure;
use nodeherd_drivers::kubernetes::{Cluster, Error};

pub(super) async fn run(client: &Cluster, Job { node, action, .. }: &Job) -> Result<JobOutcome, Error> {
    match action {
        Action::Write(after) => match client.mark_node(node, after).await {
            Err(error) if error.code() == Some(409) => read(client, node).await,
            written => Ok(written?.map_or(JobOutcome::Gone, JobOutcome::Written)),
        },
        Action::Read => read(client, node).await,
        Action::ListPods => match client.pods_on(&node.name).await {
            Err(error) if error.code() == Some(403) => {
                let reason = "its pods may not be listed, so it cannot be drained; \
                    grant the kubeconfig's user list on pods and create on pods/eviction";
                Ok(JobOutcome::Failed(WriteFailure::Refused, reason.into()))
            }
            listed => listed.map(JobOutcome::Pods),
        },
        Action::Evict(pods) => {
            let mut first_refusal = None;
            for pod in pods {
                first_refusal = first_refusal.or(evict(client, pod).await?);
            }
            Ok(first_refusal.map_or(JobOutcome::Done, |refusal| JobOutcome::Refused(Box::new(refusal))))
        }
        Action::CreatePod(pod) => client.create_step_pod(pod, &node.name).await.map(|()| JobOutcome::Done),
        Action::DeletePods(pods) => {
            for pod in pods {
                client.delete_pod(pod).await?;
            }
            Ok(JobOutcome::Done)
        }
    }
}

async fn read(client: &Cluster, node: &Node) -> Result<JobOutcome, Error> {
    Ok(client.node(&node.name).await?.map_or(JobOutcome::Gone, JobOutcome::Seen))
}

/// Asks for a pod's eviction, and says why that is refused for now, if it is.
async fn evict(client: &Cluster, pod: &Pod) -> Result<Option<Refusal>, Error> {
    match client.evict(pod).await {
        // 429 is a disruption budget, and 500 two of them over one pod. The rest come from admission.
        // A 403 from RBAC is about more than one pod: the driver makes it `Error::Denied`, which is not matched.
        Err(Error::Status { code: code @ (400 | 403 | 409 | 422 | 429 | 500), message }) => {
            let is_by_budget = code == 429 && message.contains("disruption budget");
            Ok(Some(Refusal { pod: pod.clone(), message, is_by_budget }))
        }
        evicted => evicted.map(|()| None),
    }
}
