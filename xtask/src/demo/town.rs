//! The Nodes and workloads of the demo that is kept. No controller runs, so each object is made as one would
//! have left it.

use anyhow::Result;
use nodeherd_lab::Kube;
use serde_json::{Value, json};

const APPS: &str = "/apis/apps/v1/namespaces/default";
const PODS: &str = "/api/v1/namespaces/default/pods";
const BUDGETS: &str = "/apis/policy/v1/namespaces/default/poddisruptionbudgets";

/// The start of their names, how many there are, and their labels.
type Rack = (&'static str, usize, &'static [(&'static str, &'static str)]);

const RACKS: [Rack; 6] = [
    ("cp", 3, &[("node-role.kubernetes.io/control-plane", "")]),
    ("web", 48, &[]),
    ("gpu", 12, &[("accelerator", "nvidia"), ("disk", "nvme")]),
    ("spot", 24, &[("capacity", "spot")]),
    ("db", 6, &[("disk", "nvme")]),
    ("misc", 7, &[]),
];

/// Its name, the start of its Nodes' names, the `workload` that it selects, its pods, and the disruptions
/// that its budget allows.
const WORKLOADS: [(&str, &str, &str, usize, Option<usize>); 5] = [
    ("storefront", "web", "web", 12, Some(2)),
    ("checkout", "web", "web", 4, Some(1)),
    ("trainer", "gpu", "gpu", 6, None),
    ("inference", "gpu", "gpu", 3, Some(1)),
    ("postgres", "db", "database", 3, Some(1)),
];

pub fn register_nodes(api: &Kube) -> Result<()> {
    for (start, count, labels) in RACKS {
        for number in 1..=count {
            let name = format!("{start}-{number:02}");
            let own = [
                ("kubernetes.io/hostname", name.as_str()),
                ("topology.kubernetes.io/zone", ["eu-1a", "eu-1b", "eu-1c"][number % 3]),
                ("kairos.io/boot-state", if name == "web-17" { "passive" } else { "active" }),
            ];
            api.add_node(&name, &[labels, &own].concat())?;
        }
    }
    // Two groups select this one, and the priority decides.
    api.label("gpu-12", "capacity", Some("spot")).map(drop)
}

pub fn add_workloads(api: &Kube) -> Result<()> {
    for (name, rack, workload, replicas, allowed) in WORKLOADS {
        let selector = json!({"matchLabels": {"app": name}});
        let spec = json!({
            "containers": [{"name": "main", "image": "lab.local/busybox:1"}],
            "nodeSelector": {"workload": workload},
            "tolerations": [{"key": "dedicated", "value": workload, "effect": "NoSchedule"}],
        });
        let template = json!({"metadata": {"labels": {"app": name}}, "spec": spec});
        let owning = json!({"replicas": replicas, "selector": selector, "template": template});
        let deployment =
            api.create(&format!("{APPS}/deployments"), &json!({"metadata": {"name": name}, "spec": owning}))?;
        let set = json!({"metadata": owned(&format!("{name}-1"), name, &deployment), "spec": owning});
        let set = api.create(&format!("{APPS}/replicasets"), &set)?;
        for number in 1..=replicas {
            let pod = format!("{name}-{number}");
            let mut object = json!({"metadata": owned(&pod, name, &set), "spec": spec});
            object["spec"]["nodeName"] = format!("{rack}-{number:02}").into();
            api.create(PODS, &object)?;
            let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
            api.merge_patch(&format!("{PODS}/{pod}/status"), &json!({"status": status}))?;
        }
        let Some(allowed) = allowed else { continue };
        api.create(
            BUDGETS,
            &json!({"metadata": {"name": name}, "spec": {"maxUnavailable": allowed, "selector": selector}}),
        )?;
        let status = json!({
            "observedGeneration": 1,
            "disruptionsAllowed": allowed,
            "currentHealthy": replicas,
            "desiredHealthy": replicas - allowed,
            "expectedPods": replicas,
        });
        api.merge_patch(&format!("{BUDGETS}/{name}/status"), &json!({"status": status}))?;
    }
    Ok(())
}

fn owned(name: &str, app: &str, owner: &Value) -> Value {
    let reference = json!({
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": owner["metadata"]["name"],
        "uid": owner["metadata"]["uid"],
        "controller": true,
    });
    json!({"name": name, "labels": {"app": app}, "ownerReferences": [reference]})
}
