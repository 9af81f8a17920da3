//! The pods of one Node: listing and evicting them, and making those of operations.

use http::Method;
use nodeherd_core::disruption::StepPod;
use nodeherd_core::model::keys::DO_NOT_DISRUPT;
use nodeherd_core::model::pod::{CAPI_DRAIN, OPERATION, Pod, PodPhase, SAFE_TO_EVICT};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{Cluster, Error, JSON, escaped, only, optional};

fn text(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(Into::into)
}

/// A reason with its message, as statuses have them.
fn explanation(status: &Value) -> Option<String> {
    [text(&status["reason"]), text(&status["message"])]
        .into_iter()
        .flatten()
        .reduce(|reason, message| format!("{reason}: {message}"))
}

fn phase(status: &Value) -> PodPhase {
    let state = &status["containerStatuses"][0]["state"];
    let terminated = &state["terminated"];
    match status["phase"].as_str() {
        Some("Succeeded") => PodPhase::Ended { code: Some(0), output: String::new() },
        // A pod has a reason of its own if its kubelet has stopped it or turned it away.
        Some("Failed") => PodPhase::Ended {
            code: terminated["exitCode"]
                .as_i64()
                .and_then(|code| code.try_into().ok())
                .filter(|code| *code != 0 && status["reason"].is_null()),
            output: [text(&terminated["message"]), explanation(status)]
                .into_iter()
                .flatten()
                .collect::<Vec<_>>()
                .join("\n"),
        },
        Some("Running") => PodPhase::Running,
        _ => PodPhase::Pending(
            explanation(&state["waiting"]).filter(|_| state["waiting"]["reason"] != "ContainerCreating"),
        ),
    }
}

fn pod(object: &Value) -> Pod {
    let metadata = &object["metadata"];
    let time = |value: &Value| value.as_str().and_then(|time| time.parse().ok());
    let controller = metadata["ownerReferences"]
        .as_array()
        .into_iter()
        .flatten()
        .find(|owner| owner["controller"] == true);
    let volumes = object["spec"]["volumes"].as_array().into_iter().flatten();
    Pod {
        namespace: text(&metadata["namespace"]).unwrap_or_default(),
        name: text(&metadata["name"]).unwrap_or_default(),
        uid: text(&metadata["uid"]).unwrap_or_default(),
        controller: controller.and_then(|owner| text(&owner["uid"])),
        created_at: time(&metadata["creationTimestamp"]).unwrap_or_default(),
        started_at: time(&object["status"]["startTime"]),
        is_fixture: controller.is_some_and(|owner| owner["kind"] == "DaemonSet")
            || metadata["annotations"].get("kubernetes.io/config.mirror").is_some(),
        phase: phase(&object["status"]),
        deadline: time(&metadata["deletionTimestamp"]),
        tolerations: Deserialize::deserialize(&object["spec"]["tolerations"]).unwrap_or_default(),
        volumes: volumes
            .filter(|volume| volume.get("persistentVolumeClaim").or(volume.get("ephemeral")).is_some())
            .count(),
        do_not_disrupt: text(&metadata["annotations"][DO_NOT_DISRUPT]),
        safe_to_evict: text(&metadata["annotations"][SAFE_TO_EVICT]),
        capi_drain: text(&metadata["labels"][CAPI_DRAIN]),
        operation: text(&metadata["labels"][OPERATION]),
    }
}

fn manifest(pod: &StepPod, node: &str) -> Value {
    // Kubernetes expands $(NAME) and turns $$ into $.
    let command: Vec<_> = pod.command.iter().map(|word| word.replace('$', "$$")).collect();
    json!({
        "metadata": {"name": pod.name, "labels": {OPERATION: pod.operation, "app.kubernetes.io/managed-by": "nodeherd"}},
        "spec": {
            "nodeName": node,
            "restartPolicy": "Never",
            "activeDeadlineSeconds": pod.deadline_seconds,
            "hostPID": true,
            "hostNetwork": true,
            "dnsPolicy": "Default",
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            // With no time limit, so that a Node that is slow to come back does not lose it.
            "tolerations": [{"operator": "Exists"}],
            "volumes": [{"name": "host", "hostPath": {"path": "/", "type": "Directory"}}],
            "containers": [{
                "name": "step",
                "image": pod.image,
                "command": command,
                "env": [{"name": "NODE_NAME", "value": node}],
                "securityContext": {"privileged": true, "runAsUser": 0},
                "volumeMounts": [{"name": "host", "mountPath": "/host"}],
                // The kubelet then puts the end of a failed step's output into the pod's status.
                "terminationMessagePolicy": "FallbackToLogsOnError",
            }],
        },
    })
}

fn path(pod: &Pod) -> String {
    format!("/api/v1/namespaces/{}/pods/{}", escaped(&pod.namespace), escaped(&pod.name))
}

impl Cluster {
    /// The pods that are bound to a Node.
    pub async fn pods_on(&self, node: &str) -> Result<Vec<Pod>, Error> {
        let list: Value =
            self.get(&format!("/api/v1/pods?fieldSelector=spec.nodeName%3D{}", escaped(node))).await?;
        let items =
            list["items"].as_array().ok_or_else(|| self.unreachable("its list of pods has no items"))?;
        Ok(items.iter().map(pod).collect())
    }

    /// Asks for a pod's eviction. A disruption budget that stands in the way makes it fail with 429.
    pub async fn evict(&self, pod: &Pod) -> Result<(), Error> {
        let body = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.name, "namespace": pod.namespace},
            "deleteOptions": only(&json!(pod.uid)),
        });
        optional(
            self.write::<IgnoredAny>(Method::POST, &format!("{}/eviction", path(pod)), JSON, &body).await,
        )
        .map(drop)
    }

    /// Makes the pod for a step on a Node, unless it exists.
    pub async fn create_step_pod(&self, pod: &StepPod, node: &str) -> Result<(), Error> {
        let path = format!("/api/v1/namespaces/{}/pods", escaped(&pod.namespace));
        match self.write::<IgnoredAny>(Method::POST, &path, JSON, &manifest(pod, node)).await {
            Err(error) if error.code() == Some(409) => Ok(()),
            created => created.map(drop),
        }
    }

    /// Deletes this very pod, if it still exists.
    pub async fn delete_pod(&self, pod: &Pod) -> Result<(), Error> {
        match optional(
            self.write::<IgnoredAny>(Method::DELETE, &path(pod), JSON, &only(&json!(pod.uid))).await,
        ) {
            Err(error) if error.code() == Some(409) => Ok(()),
            deleted => deleted.map(drop),
        }
    }
}
