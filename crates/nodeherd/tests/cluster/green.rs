//! Nothing is reported as done that has not been seen just now.

use serde_json::json;

use crate::common::{assert_says, eventually, group, rule};
use crate::world::{FILE, NONE, World, gpu};

const WAIT: &str = "wait -f groups.yaml --timeout 5";

#[test]
fn nothing_is_green_once_the_api_server_is_gone() {
    let world = World::disposable();
    world.node("n1", "chip=gpu").user.write(FILE, gpu());
    let server = world.user.serve(&["-f", FILE]);
    world.runs(0, WAIT);
    world.lab.kill_apiserver();
    for command in [WAIT, "status", "plan --check -f groups.yaml"] {
        let said = world.runs(1, command);
        assert!(!said.stderr.contains("has converged"), "{}", said.stderr);
        assert_says(&(said.stdout + &said.stderr), &["127.0.0.1"]);
    }
    eventually(|| server.get("/v1/clusters/lab")["status"].take(), "UPDATE_FAILED");
    assert_eq!(world.user.json(&["nodegroup", "show", "lab", "gpu"])["failing"], true);
}

#[test]
fn nor_once_another_installation_has_taken_the_cluster() {
    let world = World::new();
    world.node("n1", "chip=gpu").user.write(FILE, gpu());
    let _server = world.user.serve(&["-f", FILE]);
    world.runs(0, WAIT);
    world.colleague().exits(0, "apply --take-over", &gpu().replace("workload: gpu", "workload: other"));
    assert_says(&world.runs(1, WAIT).stderr, &["--take-over"]);
    world.runs(1, "status");
}

#[test]
fn with_no_server_status_looks_at_the_nodes() {
    let world = World::new();
    assert_says(&world.runs(1, "status").stderr, &["no cluster is registered"]);
    world.node("n1", "chip=gpu").apply(&gpu());
    world.runs(0, "status lab");
    world.label("n1", "workload", None);
    assert_says(&world.runs(1, "status").stdout, &["group/gpu", "1 node to write", "nodeherd apply"]);
    assert_says(&world.runs(0, "nodegroup list lab").stdout, &["IN_PROGRESS"]);
    world.annotate("n1", "nodeherd.io/paused", Some(""));
    world.exits(3, "plan --check", &gpu());
    world.exits(1, "wait --timeout 1", &gpu());
}

#[test]
fn a_renamed_group_that_gets_no_node_is_an_error_and_slips_get_a_warning() {
    let world = World::new();
    let named =
        |name: &str, tier: &str| group(name, &format!("selector: pool=web, nodeLabels: {{tier: {tier}}}"));
    world.node("n1", "pool=web").apply(&named("web", "a"));
    for command in ["apply --yes", "plan --check", "wait --timeout 1"] {
        assert_says(
            &world.exits(1, command, &named("www", "b")).stderr,
            &["group/web", "outranks group/www"],
        );
    }
    assert_says(
        &world.exits(0, "plan", &rule("r", "nodes: [n1, typo], nodeLabels: {a: b}")).stderr,
        &["warning", "typo"],
    );
    assert_says(
        &world.exits(0, "plan", &group("g", "nodes: [n1], labels: {tier: a}")).stderr,
        &["warning", "nodeLabels"],
    );
}

#[test]
fn a_conflict_blocks_only_what_it_concerns() {
    let world = World::new();
    let _server = world.user.serve(&[]);
    world.node("n1", "").node("n2", "").apply(
        &(rule("a", "selector: a, nodeLabels: {k: a}") + &rule("b", "selector: b, nodeLabels: {k: b}")),
    );
    world.patch("n1", &json!({"metadata": {"labels": {"a": "", "b": ""}}}));
    eventually(|| world.listed("n1")["state"].clone(), "failed");
    let said = world.exits(0, "apply", &rule("other", "nodes: [n2], nodeLabels: {x: y}"));
    assert_says(&said.stderr, &["other groups or rules have failed"]);
    world.patch("n1", &json!({"metadata": {"labels": {"a": null, "b": null}}}));
    eventually(|| world.user.run(&["status"]).code, Some(0));
}

#[test]
fn a_no_execute_taint_waits_while_pods_may_not_be_listed() {
    let world = World::new();
    let rights = json!([{"apiGroups": ["", "coordination.k8s.io"], "resources": ["nodes", "namespaces", "leases"], "verbs": ["*"]}]);
    world.api().grant("podless", rights).unwrap();
    let apply = format!("apply --kubeconfig {}", world.lab.kubeconfig_for("podless", &[]).display());
    world.node("n1", "").exits(0, &apply, &rule("r", "nodes: [n1], nodeLabels: {a: b}"));
    let said =
        world.exits(1, &format!("{apply} --yes"), &rule("out", "nodes: [n1], nodeTaints: ['out:NoExecute']"));
    assert_says(&said.stderr, &["n1", "list", "pods"]);
    assert_eq!(world.taints("n1"), NONE);
}

#[test]
fn a_server_at_rest_writes_nothing_but_its_lease() {
    let world = World::disposable();
    let files = gpu() + &rule("out", "nodes: [n1], nodeTaints: ['out:NoExecute']");
    world.node("n1", "chip=gpu").user.write(FILE, files);
    let _server = world.user.serve(&["-f", FILE]);
    eventually(|| world.events("Held").is_empty() || world.events("Updated").is_empty(), false);
    world.await_renewal();
    let writes = || {
        let metrics = world.api().get("/metrics").unwrap();
        let is_write = |line: &&str| {
            let is_ours = ["nodes", "events", "pods"]
                .iter()
                .any(|name| line.contains(&format!(r#",resource="{name}""#)))
                || line.contains("admissionregistration");
            line.starts_with("apiserver_request_total")
                && is_ours
                && !["GET", "LIST", "WATCH"].iter().any(|verb| line.contains(verb))
        };
        (
            metrics.as_str().unwrap().lines().filter(is_write).collect::<String>(),
            world.runs(0, "audit").stdout,
        )
    };
    let before = writes();
    world.await_renewal();
    world.await_renewal();
    assert_eq!(writes(), before);
}
