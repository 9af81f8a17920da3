//! A NoExecute taint among running pods.

use std::collections::BTreeMap;

use nodeherd_lab::{Kubelets, Process, tools};
use serde_json::{Value, json};

use crate::common::{Nodeherd, assert_says, eventually, group};

const BY_EVICTION: &str = "EvictionByEvictionAPI";
const BY_TAINT: &str = "DeletionByTaintManager";

fn template(app: &str, mut spec: Value) -> Value {
    spec["containers"] = json!([{"name": "main", "image": Kubelets::IMAGE}]);
    spec["terminationGracePeriodSeconds"] = 1.into();
    json!({"metadata": {"labels": {"app": app}}, "spec": spec})
}

fn workloads() -> Value {
    let owner = |kind: &str, app: &str, mut spec: Value, pod: Value| {
        (spec["selector"], spec["template"]) = (json!({"matchLabels": {"app": app}}), template(app, pod));
        json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": app}, "spec": spec})
    };
    let pod = |name: &str, node: &str, tolerations: Value| {
        let mut pod = template(name, json!({"nodeName": node, "tolerations": tolerations}));
        (pod["apiVersion"], pod["kind"], pod["metadata"]["name"]) = ("v1".into(), "Pod".into(), name.into());
        pod
    };
    let budget = json!({"minAvailable": 1, "selector": {"matchLabels": {"app": "web"}}});
    json!({"apiVersion": "v1", "kind": "List", "items": [
        owner("Deployment", "web", json!({"replicas": 2}), json!({})),
        owner("DaemonSet", "logs", json!({}), json!({})),
        pod("bare", "w1", json!([])),
        pod("elsewhere", "spare", json!([{"key": "bare", "operator": "Exists"}])),
        pod("tolerant", "w2", json!([{"key": "out", "operator": "Exists"}])),
        pod("lingering", "w2", json!([{"key": "out", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 2}])),
        pod("outdated", "w1", json!([{"key": "out", "value": "other"}])),
        {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "web"}, "spec": budget},
    ]})
}

fn get(lab: &Kubelets, what: &str) -> Value {
    serde_json::from_str(&lab.kubectl(&["get", what, "-o", "json"]).unwrap()).unwrap()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Logs each change of a pod, with the reason that Kubernetes gives if the pod is to go.
fn watch(lab: &Kubelets) -> Process {
    let line =
        r#"jsonpath={.metadata.name} {.status.conditions[?(@.type=="DisruptionTarget")].reason}{"\n"}"#;
    let mut kubectl = lab.command(tools::program("kubectl").unwrap());
    kubectl.env("KUBECONFIG", lab.kubeconfig()).args(["get", "pods", "--watch", "-o", line]);
    let watch = Process::spawn(&mut kubectl, lab.dir().join("pods.log")).unwrap();
    eventually(|| watch.log().lines().count() >= 10, true);
    watch
}

/// The pods that were sent away, each with the first reason given.
fn gone(watch: &Process) -> BTreeMap<String, String> {
    let log = watch.log();
    let lines = log.lines().rev().filter_map(|line| line.trim().split_once(' '));
    lines.map(|(pod, reason)| (pod.into(), reason.into())).collect()
}

fn healthy(lab: &Kubelets) -> Value {
    get(lab, "pdb/web")["status"]["currentHealthy"].take()
}

#[test]
fn the_pods_that_a_plan_names_are_those_that_go_and_a_budget_that_a_bare_taint_breaks_is_kept() {
    let lab = Kubelets::up().unwrap();
    for node in ["w1", "w2", "spare"] {
        lab.add_node(node, &[]).unwrap();
    }
    lab.kubectl(&["cordon", "spare"]).unwrap();
    lab.kubectl_stdin(&["create", "-f", "-"], &workloads().to_string()).unwrap();
    eventually(
        || items(&get(&lab, "pods")["items"]).filter(|it| it["status"]["phase"] == "Running").count(),
        10,
    );
    eventually(|| healthy(&lab), 2);
    // A replacement then has nowhere to go, until the spare takes pods.
    lab.kubectl(&["cordon", "w1", "w2"]).unwrap();

    let user = Nodeherd::inside(&lab).env("KUBECONFIG", lab.kubeconfig());
    user.write(
        "out.yaml",
        group("g", "nodes: ['w*'], nodeTaints: ['out:NoExecute'], rollout: {maxUnavailable: 2}"),
    );
    let impact = user.json(&["plan", "-f", "out.yaml"])["clusters"][0]["impact"].take();
    let entry = |pod: &Value| {
        let reason = if pod["how"] == "evicted" { BY_EVICTION } else { BY_TAINT };
        (pod["name"].as_str().unwrap().to_owned(), reason.to_owned())
    };
    let named: BTreeMap<_, _> =
        items(&impact["evictions"]).flat_map(|it| items(&it["pods"])).map(entry).collect();
    assert_eq!((named.len(), &impact["budgets"][0]["exceeded"]), (7, &json!(true)), "{impact:#}");

    let (server, pods) = (user.serve(&[]), watch(&lab));
    user.ok(&["apply", "--yes", "--no-wait", "-f", "out.yaml"]);
    let reason = || user.json(&["nodegroup", "show", "lab", "g"])["status_reason"].to_string();
    eventually(|| reason().contains("disruption budget web"), true);
    assert_says(&reason(), &["pod default/web-"]);
    eventually(|| healthy(&lab), 1);
    assert_eq!(gone(&pods).keys().filter(|name| name.starts_with("web-")).count(), 1);

    lab.kubectl(&["uncordon", "spare"]).unwrap();
    user.ok(&["wait", "-f", "out.yaml"]);
    eventually(|| gone(&pods), named);
    eventually(|| healthy(&lab), 2);

    // The same budget, and a taint by hand.
    lab.kubectl(&["taint", "node", "spare", "bare:NoExecute"]).unwrap();
    eventually(|| healthy(&lab), 0);
    server.stop();
}
