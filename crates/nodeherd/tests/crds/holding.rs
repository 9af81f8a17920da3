//! A harmful change waits for its approval.

use serde_json::json;

use crate::common::{Terminal, assert_says, eventually, group, rule};
use crate::site::{EVICTING, Site, TAINT, gpu};

#[test]
fn a_held_object_keeps_its_last_spec_through_a_restart_and_goes_on_by_its_annotation() {
    let site = Site::new();
    let pod = site.serve();
    site.declare(&gpu("1a", TAINT));
    site.sends(0, "apply", &gpu("2a", EVICTING));
    assert_says(&site.reaches("nodegroups/gpu", "Held"), &["evicts pods", "nodeherd.io/approve: evict-"]);
    site.runs(0, "wait --for=condition=Held nodegroup/gpu");
    eventually(|| site.runs(0, "events --for nodegroup/gpu").stdout.contains("Held"), true);
    site.declare(&group("web", "nodes: [w1], nodeLabels: {v: web}"));
    let holds = site.object("nodegroups/gpu")["status"]["holds"].take();

    pod.server.stop();
    let _pod = site.serve();
    site.api().add_node("g2", &[("chip", "gpu")]).unwrap();
    eventually(|| site.carried("g2"), format!("1a {TAINT}"));
    assert_eq!(site.carried("g1"), format!("1a {TAINT}"));

    let codes: Vec<_> =
        holds.as_array().unwrap().iter().map(|hold| hold["approval"].as_str().unwrap()).collect();
    site.runs(0, &format!("annotate nodegroup gpu nodeherd.io/approve={}", codes.join(",")));
    site.reaches("nodegroups/gpu", "Ready");
    assert_eq!(site.carried("g1"), format!("2a {EVICTING}"));

    // A code is for one spec.
    site.sends(0, "apply", &gpu("2a", "dedicated=other:NoExecute"));
    site.reaches("nodegroups/gpu", "Held");
}

#[test]
fn approve_shows_the_plan_asks_and_writes_with_the_users_own_rights() {
    let site = Site::new();
    let _pod = site.serve();
    site.declare(&gpu("1a", TAINT));
    site.add_workloads();
    let user = site.user();
    assert_says(&user.fails(&["approve", "lab", "gpu"]), &["nothing to approve"]);
    assert_says(&user.fails(&["approve", "lab", "none"]), &["no NodeGroup, NodeRule or NodeOperation none"]);
    site.sends(0, "apply", &gpu("1a", EVICTING));
    site.reaches("nodegroups/gpu", "Held");

    assert_says(&user.fails(&["approve", "prod", "gpu", "--yes"]), &["leads to the cluster lab"]);
    assert_says(&user.ok(&["approve", "lab", "gpu", "--dry-run"]), &["add taint", "notebook", "train"]);
    assert_says(&user.fails(&["approve", "lab", "group/gpu"]), &["evicts pods", "--yes"]);
    site.api()
        .grant("viewer", json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]))
        .unwrap();
    let viewer = site.lab.kubeconfig_for("viewer", &[]);
    assert_says(
        &user.fails(&["approve", "lab", "gpu", "--yes", "--kubeconfig", viewer.to_str().unwrap()]),
        &["patch"],
    );

    // The yes is to the spec that was shown.
    let mut terminal = Terminal::start(&user, &["approve", "lab", "gpu"]);
    eventually(|| terminal.shown().contains("Go ahead?"), true);
    site.sends(0, "apply", &gpu("2a", EVICTING));
    terminal.types("y\n");
    eventually(|| terminal.shown().contains("has changed meanwhile"), true);
    site.reaches("nodegroups/gpu", "Held");
    assert_eq!(site.carried("g1"), format!("1a {TAINT}"));

    user.ok(&["approve", "lab", "gpu", "--yes"]);
    site.reaches("nodegroups/gpu", "Ready");
    assert_eq!(site.carried("g1"), format!("2a {EVICTING}"));
    assert!(!user.data_dir().exists());
}

#[test]
fn approve_shows_what_the_held_changes_do_together() {
    let site = Site::new();
    let _pod = site.serve();
    site.add_workloads();
    site.declare(&(group("from", "nodes: [g1], nodeLabels: {a: b}") + &group("to", "nodes: [w1]")));
    site.sends(
        0,
        "apply",
        &(group("to", "nodes: [w1, g1], priority: 1")
            + &rule("hot", "groups: [to], nodeTaints: ['hot:NoExecute']")),
    );
    site.reaches("nodegroups/to", "Held");
    site.reaches("noderules/hot", "Held");
    let said = site.user().exits(0, &["approve", "lab", "hot", "--dry-run"]);
    assert_says(&(said.stdout + &said.stderr), &["notebook", "what else is held", "group/to"]);
}

#[test]
fn an_object_that_is_made_anew_and_held_keeps_the_spec_in_force() {
    let site = Site::new();
    let pod = site.serve();
    site.declare(&gpu("1a", TAINT));
    site.sends(0, "replace --force", &gpu("2a", EVICTING));
    site.reaches("nodegroups/gpu", "Held");
    pod.server.stop();
    let _pod = site.serve();
    site.api().add_node("g2", &[("chip", "gpu")]).unwrap();
    eventually(|| site.carried("g2"), format!("1a {TAINT}"));
}
