//! Where pods run.

use nodeherd_lab::Kubelets;
use serde_json::{Value, json};

use crate::common::{Nodeherd, assert_says, eventually, group};

const GATE: &str =
    "--register-with-taints=startup-taint.cluster-autoscaler.kubernetes.io/nodeherd:NoSchedule";

fn create_pod(lab: &Kubelets, name: &str, mut spec: Value) {
    spec["containers"] = json!([{"name": "main", "image": Kubelets::IMAGE}]);
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec});
    lab.kubectl_stdin(&["create", "-f", "-"], &pod.to_string()).unwrap();
}

fn field(lab: &Kubelets, object: &str, template: &str) -> String {
    lab.kubectl(&["get", object, "-o", &format!("jsonpath={template}")]).unwrap()
}

fn place(lab: &Kubelets, pod: &str) -> String {
    field(lab, &format!("pod/{pod}"), "{.status.phase}@{.spec.nodeName}")
}

#[test]
fn only_tolerating_pods_run_on_the_nodes_of_a_tainted_group() {
    let lab = Kubelets::up().unwrap();
    lab.add_node("gpu-1", &["--node-labels=chip=gpu"]).unwrap();
    let user = Nodeherd::inside(&lab).env("KUBECONFIG", lab.kubeconfig());
    let spec = "selector: chip=gpu, nodeLabels: {workload: gpu}, nodeTaints: ['dedicated=gpu:NoSchedule'], \
                controllerLabels: {node-role.kubernetes.io/gpu: ''}";
    user.write("groups.yaml", group("gpu", spec));
    user.ok(&["apply", "-f", "groups.yaml"]);

    let tolerations = json!([{"key": "dedicated", "value": "gpu", "effect": "NoSchedule"}]);
    create_pod(&lab, "plain", json!({}));
    create_pod(&lab, "tolerant", json!({"nodeSelector": {"workload": "gpu"}, "tolerations": tolerations}));
    eventually(|| place(&lab, "tolerant"), "Running@gpu-1");
    eventually(|| field(&lab, "pod/plain", "{.status.conditions[0].reason}"), "Unschedulable");
    assert_says(&field(&lab, "pod/plain", "{.status.conditions[0].message}"), &["untolerated taint"]);

    // The group grows while a pod waits for any node at all. The gate keeps it off the new one.
    let server = user.serve(&[]);
    let selector = json!({"kubernetes.io/hostname": "gpu-2", "node-role.kubernetes.io/gpu": ""});
    create_pod(&lab, "second", json!({"nodeSelector": selector, "tolerations": tolerations}));
    lab.add_node("gpu-2", &["--node-labels=chip=gpu", GATE]).unwrap();
    eventually(|| place(&lab, "second"), "Running@gpu-2");
    assert_eq!(place(&lab, "plain"), "Pending@");

    user.ok(&["nodegroup", "delete", "lab", "gpu", "--yes"]);
    eventually(|| place(&lab, "plain").starts_with("Running@"), true);
    server.stop();
}
