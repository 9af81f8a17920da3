//! Drains through the real Eviction API. These pods have no kubelet and no grace period.

use serde_json::json;

use crate::common::{assert_says, eventually, group, rule};
use crate::world::World;

const PODS: &str = "/api/v1/namespaces/default/pods";
const BUDGET: &str = "/apis/policy/v1/namespaces/default/poddisruptionbudgets/web";

fn evicting() -> String {
    group("g", "nodes: ['n*'], nodeTaints: ['out:NoExecute']")
}

/// Nodes `n1` and `n2` with a running pod each, under a budget that allows no disruption.
fn guarded() -> World {
    let world = World::disposable();
    let api = world.api();
    for node in ["n1", "n2"] {
        world.node(node, "").make_ready(node);
        api.add_pod(&format!("web-{node}"), json!({"nodeName": node, "terminationGracePeriodSeconds": 0}))
            .unwrap();
        let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
        api.merge_patch(&format!("{PODS}/web-{node}/status"), &json!({"status": status})).unwrap();
    }
    let budget = json!({"metadata": {"name": "web"}, "spec": {"minAvailable": 2, "selector": {}}});
    api.create(BUDGET.trim_end_matches("/web"), &budget).unwrap();
    allow(&world, 0);
    world
}

/// Stands in for the disruption controller.
fn allow(world: &World, disruptions: u32) {
    let status = json!({"observedGeneration": 1, "disruptionsAllowed": disruptions, "currentHealthy": 2, "desiredHealthy": 2, "expectedPods": 2});
    world.api().merge_patch(&format!("{BUDGET}/status"), &json!({"status": status})).unwrap();
}

fn pods(world: &World) -> usize {
    world.api().get(PODS).unwrap()["items"].as_array().unwrap().len()
}

#[test]
fn a_blocked_eviction_is_shown_by_name_and_a_server_finishes_what_apply_began() {
    let world = guarded();
    let said = world.exits(1, "apply --yes --timeout 2", &evicting()).stderr;
    assert_says(&said, &["draining n", "pod default/web-n", "disruption budget web", "stays cordoned"]);
    let (held, other) = if world.is_cordoned("n1") { ("n1", "n2") } else { ("n2", "n1") };
    assert_eq!((world.is_cordoned(held), world.is_cordoned(other), pods(&world)), (true, false, 2));

    let server = world.user.serve(&[]);
    eventually(|| world.listed(held)["notes"].to_string().contains("disruption budget web"), true);
    let reason = || world.user.json(&["nodegroup", "show", "lab", "g"])["status_reason"].to_string();
    eventually(
        || reason().contains(&format!("2 nodes to write; draining {held}: pod default/web-{held}")),
        true,
    );
    allow(&world, 2);
    eventually(|| [world.taints("n1"), world.taints("n2")], [["out:NoExecute"]; 2]);
    assert_eq!(pods(&world), 0);
    let told = || world.lab.kubectl(&["describe", "node", held]).unwrap();
    eventually(|| told().contains("added taint out:NoExecute"), true);
    assert_says(&told(), &["Draining", "EvictionBlocked"]);
    server.stop();
}

#[test]
fn taking_the_change_back_lifts_a_cordon_that_was_left_behind() {
    let world = guarded();
    world.exits(1, "apply --yes --timeout 1", &evicting());
    world.colleague().apply(&group("g", "nodes: ['n*']"));
    assert_eq!((world.taints("n1"), world.taints("n2"), pods(&world)), (vec![], vec![], 2));
    assert!(!world.is_cordoned("n1") && !world.is_cordoned("n2"));
}

#[test]
fn with_no_server_the_end_of_a_pause_lets_a_rule_drain() {
    let (world, file) = (guarded(), group("g", "nodes: ['n*']"));
    allow(&world, 2);
    world.apply(&file);
    world.user.ok(&["nodegroup", "pause", "lab", "g"]);
    world.exits(0, "apply --yes", &(file + &rule("r", "nodes: [n1], nodeTaints: ['out:NoExecute']")));
    assert_eq!(pods(&world), 2);
    world.user.ok(&["nodegroup", "resume", "lab", "g", "--yes"]);
    assert_eq!((world.taints("n1"), pods(&world)), (vec!["out:NoExecute".to_owned()], 1));
}

#[test]
fn an_eviction_that_admission_denies_is_named_and_a_missing_right_fails_the_node() {
    let (world, path) = (guarded(), "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolic");
    let rules = json!([{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/eviction"]}]);
    let denial = json!({"expression": "false", "message": "not today", "reason": "Forbidden"});
    let spec = json!({"matchConstraints": {"resourceRules": rules}, "validations": [denial]});
    world.api().create(&format!("{path}ies"), &json!({"metadata": {"name": "no"}, "spec": spec})).unwrap();
    let spec = json!({"policyName": "no", "validationActions": ["Deny"]});
    world
        .api()
        .create(&format!("{path}ybindings"), &json!({"metadata": {"name": "no"}, "spec": spec}))
        .unwrap();
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "web-n1"}});
    let asked = || world.api().create(&format!("{PODS}/web-n1/eviction"), &eviction).unwrap_err().to_string();
    eventually(|| asked().contains("not today"), true);

    let file = |more: &str| group("g", &format!("nodes: [n1], nodeTaints: ['out:NoExecute'], {more}"));
    let said = world.exits(1, "apply --yes --timeout 1", &file("")).stderr;
    assert_says(&said, &["pod default/web-n1 cannot be evicted", "not today"]);
    world.exits(0, "apply --yes", &file("rollout: {drainTimeout: 1s, forceDrain: true}"));
    assert_eq!(world.taints("n1"), ["out:NoExecute"]);

    let kinds = ["nodes", "namespaces", "pods", "leases"];
    let rules = json!([{"apiGroups": ["", "coordination.k8s.io"], "resources": kinds, "verbs": ["*"]}]);
    world.api().grant("lister", rules).unwrap();
    let apply = format!("apply --yes --kubeconfig {}", world.lab.kubeconfig_for("lister", &[]).display());
    let said = world.exits(1, &apply, &evicting()).stderr;
    assert!(said.contains("pods/eviction") && !said.contains("cannot be evicted"), "{said}");
}

#[test]
fn node_drain_shows_its_pods_asks_keeps_to_the_budget_and_is_taken_back() {
    let world = guarded();
    world.runs(0, "cluster add lab");
    let before = world.snapshot();
    assert_says(&world.runs(0, "node drain lab n1 --dry-run").stdout, &["web-n1", "budget"]);
    assert_says(&world.runs(1, "node drain lab n1").stderr, &["--yes"]);
    assert_eq!(world.snapshot(), before);

    let said = world.runs(1, "node drain lab n1 --yes --timeout 2").stderr;
    assert_says(
        &said,
        &["pod default/web-n1", "disruption budget web", "add a replica", "node undrain lab n1"],
    );
    assert_says(&world.runs(1, "status").stdout, &["n1"]);
    allow(&world, 2);
    world.runs(0, "node drain lab n1 --yes --reason new-disk");
    assert_says(&world.listed("n1")["notes"].to_string(), &["drained", "new-disk"]);
    assert_eq!((world.is_cordoned("n1"), pods(&world)), (true, 1));
    assert_says(&world.runs(1, "node drain lab n2 --yes --timeout 1").stderr, &["n1 (out for `node drain`)"]);

    world.runs(0, "node undrain lab n1 --dry-run");
    assert!(world.is_cordoned("n1"));
    for node in ["n2", "n1"] {
        world.runs(0, &format!("node undrain lab {node}"));
    }
    assert_eq!((world.snapshot(), world.is_cordoned("n1"), pods(&world)), (before, false, 1));

    world.patch("n2", &json!({"spec": {"unschedulable": true}}));
    assert_says(&world.runs(1, "node undrain lab n2").stderr, &["someone else has cordoned it"]);
    world.runs(0, "node drain lab n2 --yes");
    assert_says(&world.runs(0, "node undrain lab n2").stderr, &["stays cordoned"]);
    assert_eq!((world.is_cordoned("n2"), pods(&world)), (true, 0));
}

#[test]
fn a_change_that_waits_for_a_window_says_when_it_starts_and_is_not_green() {
    let world = guarded();
    let opening = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(3);
    let (start, instant) = (opening.strftime("%H:%M"), opening.strftime("%FT%H:%M:00Z").to_string());
    let window = format!("rollout: {{windows: [{{start: '{start}', duration: 1h}}]}}");
    let file = group("g", &format!("nodes: ['n*'], nodeTaints: ['out:NoExecute'], {window}"));
    assert_says(&world.plan(&file), &[&instant]);
    assert_says(&world.exits(1, "apply --yes", &file).stderr, &[&instant]);
    let server = world.user.serve(&[]);
    assert_says(&world.exits(0, "apply --yes", &file).stderr, &[&instant]);
    assert_says(&world.user.run(&["status"]).stdout, &[&instant]);
    world.exits(3, "plan --check", &file);
    assert_eq!((world.taints("n1"), world.is_cordoned("n1"), pods(&world)), (vec![], false, 2));
    server.stop();
}

#[test]
fn a_drain_that_the_last_release_began_is_finished() {
    let world = guarded();
    world
        .patch("n2", &json!({"spec": {"taints": [{"key": "nodeherd.io/draining", "effect": "NoSchedule"}]}}));
    world.exits(1, "apply --yes --timeout 1", &evicting());
    assert_eq!([world.is_cordoned("n1"), world.is_cordoned("n2")], [false, true]);
    allow(&world, 2);
    world.exits(0, "apply --yes", &evicting());
    assert_eq!([world.taints("n1"), world.taints("n2")], [["out:NoExecute"]; 2]);
    assert!(!world.is_cordoned("n2"));
}
