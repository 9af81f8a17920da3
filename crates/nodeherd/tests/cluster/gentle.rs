//! Drains through the real Eviction API. These pods have no kubelet and no grace period.

use serde_json::json;

use crate::common::{assert_says, eventually, group, rule};
use crate::world::World;

const PODS: &str = "/api/v1/namespaces/default/pods";
const BUDGET: &str = "/apis/policy/v1/namespaces/default/poddisruptionbudgets/web";
const HOLD: &str = "nodeherd.io/draining:NoSchedule";

fn evicting() -> String {
    group("g", "nodes: ['n*'], nodeTaints: ['out:NoExecute']")
}

/// Nodes `n1` and `n2` with a running pod each, under a budget that allows no disruption.
fn guarded() -> World {
    let world = World::disposable();
    let api = world.api();
    for node in ["n1", "n2"] {
        world.node(node, "");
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
    assert_says(
        &said,
        &["draining n", "pod default/web-n", "disruption budget web", "keeps the taint nodeherd.io/draining"],
    );
    let (held, other) = if world.taints("n1") == [HOLD] { ("n1", "n2") } else { ("n2", "n1") };
    assert_eq!((world.taints(held), world.taints(other), pods(&world)), (vec![HOLD.to_owned()], vec![], 2));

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
fn taking_the_change_back_drops_a_hold_that_was_left_behind() {
    let world = guarded();
    world.exits(1, "apply --yes --timeout 1", &evicting());
    world.colleague().apply(&group("g", "nodes: ['n*']"));
    assert_eq!((world.taints("n1"), world.taints("n2"), pods(&world)), (vec![], vec![], 2));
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
