//! The server's pod, with only the rights that the chart gives it.

use serde_json::{Value, json};

use crate::common::{TIMEOUT, assert_says, eventually, group};
use crate::pod::Pod;
use crate::release::{ADMISSION, GATE, NAMESPACE, Release};

const SERVER: &str = "deployments/nodeherd";

fn web(version: &str) -> String {
    group(
        "web",
        &format!("nodes: ['web-*'], nodeLabels: {{version: '{version}'}}, nodeTaints: ['web:NoSchedule']"),
    )
}

/// The version label that a Node would register with, or why it could not.
fn admitted(release: &Release, name: &str) -> Result<Value, String> {
    let node = release.api().create("/api/v1/nodes?dryRun=All", &json!({"metadata": {"name": name}}));
    node.map(|mut node| node["metadata"]["labels"]["version"].take()).map_err(|error| error.to_string())
}

#[test]
fn with_default_values_it_starts_where_every_node_is_gated_and_lifts_the_gate() {
    let release = Release::install("restricted", json!({}));
    release.add_node("only", &[GATE, "node-role.kubernetes.io/control-plane"]);
    let pod = Pod::of(&release, SERVER);
    let server = pod.start();
    let is_open =
        || release.api().taints("only").unwrap() == ["node-role.kubernetes.io/control-plane:NoSchedule"];
    server.wait_until("the gate to go", TIMEOUT, is_open).unwrap();
    assert_says(&pod.exec(&["nodegroup", "list", "local"]), &["default-worker"]);

    let service = release.api().get(&format!("{NAMESPACE}/services/nodeherd")).unwrap();
    nodeherd_drivers::install_tls();
    // A kubelet checks no certificate when it probes.
    let kubelet = reqwest::blocking::Client::builder()
        .no_proxy()
        .tls_danger_accept_invalid_certs(true)
        .build()
        .unwrap();
    for probe in ["startupProbe", "livenessProbe", "readinessProbe"] {
        let [scheme, path] =
            ["scheme", "path"].map(|it| pod.spec["containers"][0][probe]["httpGet"][it].as_str().unwrap());
        let url =
            format!("{scheme}://{}:{}{path}", service["spec"]["clusterIP"].as_str().unwrap(), release.port);
        assert_eq!(kubelet.get(url).send().unwrap().status(), 200, "{probe}");
    }

    for (method, path) in [
        ("DELETE", "/api/v1/nodes/only"),
        ("GET", "/api/v1/namespaces/herd/secrets"),
        ("DELETE", "/api/v1/namespaces/default/pods/any"),
        ("GET", "/api/v1/configmaps"),
        ("GET", "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-scheduler"),
        ("GET", &format!("{ADMISSION}/mutatingwebhookconfigurations/another")),
    ] {
        assert_eq!(pod.api().request(method, path, "", None).unwrap().0, 403, "{method} {path}");
    }
    let object = json!({"apiVersion": "nodeherd.io/v1", "kind": "NodeRule", "metadata": {"name": "a"}, "spec": {"nodes": ["none"], "nodeLabels": {"a": "b"}}});
    let rules = "/apis/nodeherd.io/v1/noderules";
    release.api().create(rules, &object).unwrap();
    eventually(|| release.api().get(&format!("{rules}/a")).unwrap()["status"]["state"].take(), "Ready");
    assert!(
        pod.api()
            .merge_patch(&format!("{rules}/a"), &json!({}))
            .is_err_and(|error| error.to_string().contains("403"))
    );
}

/// With only the one that is tainted, the server's own Deployment would be stranded, and the change held.
fn add_nodes(release: &Release) {
    release.add_node("web-1", &[]);
    release.add_node("spare", &[]);
}

#[test]
fn the_webhook_and_the_objects_outlast_an_upgrade_and_a_new_pod() {
    let installation = "it's \"$(HOME)\": {{ x }} #1";
    let values = |version| json!({"cluster": "prod", "installation": installation, "objects": web(version)});
    let release = Release::install("restricted", values("1.10"));
    add_nodes(&release);
    let pod = Pod::of(&release, SERVER);
    let server = pod.start();
    server.wait_until("the webhook", TIMEOUT, || admitted(&release, "web-2") == Ok(json!("1.10"))).unwrap();
    eventually(|| release.api().taints("web-1").unwrap(), ["web:NoSchedule"]);
    let lease =
        release.api().get("/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/nodeherd").unwrap();
    assert_eq!(lease["metadata"]["annotations"]["nodeherd.io/installation"], installation);

    release.upgrade(values("1.20"));
    assert_eq!(admitted(&release, "web-2"), Ok(json!("1.10")), "the upgrade keeps the CA bundle");
    pod.mount();
    eventually(|| release.api().labels("web-1").unwrap().remove("version"), Some("1.20".to_owned()));
    server.signal("TERM").unwrap();
    assert!(server.wait(TIMEOUT).unwrap().success());
    assert!(!server.log().contains("answered 403"), "{}", server.log());

    // The next pod has an empty store and a new certificate, and finds the only node tainted.
    let mut next = values("1.30");
    next["server"]["tolerations"] = json!([{"key": "web", "operator": "Exists"}]);
    release.upgrade(next);
    let pod = Pod::of(&release, SERVER);
    let server = pod.start();
    server.wait_until("the webhook", TIMEOUT, || admitted(&release, "web-2") == Ok(json!("1.30"))).unwrap();
    eventually(|| release.api().labels("web-1").unwrap().remove("version"), Some("1.30".to_owned()));
}

#[test]
fn a_webhook_that_fails_closed_lets_exempt_nodes_in_and_goes_with_the_policies_on_uninstall() {
    let webhook = json!({"failurePolicy": "Fail", "exemptNodes": ["cp-1"]});
    let release = Release::install("privileged", json!({"webhook": webhook, "agent": {"enabled": true}}));
    eventually(
        || admitted(&release, "web-1").is_err_and(|error| error.contains("failed calling webhook")),
        true,
    );
    assert_eq!(admitted(&release, "cp-1"), Ok(Value::Null));

    let names = || {
        let kinds = [
            "mutatingwebhookconfigurations",
            "validatingadmissionpolicies",
            "validatingadmissionpolicybindings",
        ];
        let lists = kinds.map(|kind| release.api().get(&format!("{ADMISSION}/{kind}")).unwrap());
        let objects = lists.iter().flat_map(|list| list["items"].as_array().into_iter().flatten());
        objects.map(|object| object["metadata"]["name"].clone()).collect::<Vec<_>>()
    };
    let policies = ["nodeherd-agent", "nodeherd-node-annotations"];
    assert_eq!(names(), [&["nodeherd-node-registration"][..], &policies, &policies].concat());
    release.helm(&["uninstall", "nodeherd"], &json!({}));
    assert_eq!(names(), [""; 0]);
    eventually(|| admitted(&release, "web-1"), Ok(Value::Null));
}

#[test]
fn without_the_webhook_it_serves_a_config_map_of_the_users_and_guards_the_annotations() {
    let values = json!({"webhook": {"enabled": false}, "existingConfigMap": "mine", "prune": true});
    let release = Release::install("restricted", values);
    let map = json!({"metadata": {"name": "mine"}, "data": {"web.yaml": web("1.10")}});
    release.api().create(&format!("{NAMESPACE}/configmaps"), &map).unwrap();
    add_nodes(&release);
    let pod = Pod::of(&release, SERVER);
    let server = pod.start();
    server
        .wait_until("the taint", TIMEOUT, || release.api().taints("web-1").unwrap() == ["web:NoSchedule"])
        .unwrap();
    assert_eq!(admitted(&release, "web-2"), Ok(Value::Null));

    let kubelet = release.lab.kubeconfig_for("system:node:web-1", &["system:nodes"]);
    let kubelet = nodeherd_lab::Kube::from_kubeconfig(kubelet).unwrap();
    let forged = json!({"metadata": {"annotations": {"nodeherd.io/owned": null}}});
    let patch = || kubelet.merge_patch("/api/v1/nodes/web-1/status?dryRun=All", &forged);
    eventually(|| patch().is_err_and(|error| error.to_string().contains("nodeherd-node-annotations")), true);
}
