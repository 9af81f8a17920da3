//! Deleting an object is a change. Deleting its CRD is none.

use serde_json::json;

use crate::common::{Output, assert_says, eventually, group, rule};
use crate::site::{Site, TAINT, gpu};

fn both() -> String {
    gpu("1a", TAINT) + &rule("web", "nodes: [w1], nodeLabels: {v: web}")
}

#[test]
fn a_harmless_deletion_goes_ahead_even_if_no_server_saw_it() {
    let site = Site::new();
    let pod = site.serve();
    site.declare(&both());
    site.runs(0, "delete noderule web");
    eventually(|| site.carried("w1"), "");
    site.declare(&both());
    site.settle();
    pod.server.stop();
    site.runs(0, "delete noderule web");
    let _pod = site.serve();
    eventually(|| site.carried("w1"), "");
    assert_eq!(site.carried("g1"), format!("1a {TAINT}"));
}

#[test]
fn a_harmful_deletion_is_held_through_a_restart_until_it_is_approved() {
    let site = Site::new();
    let pod = site.serve();
    // It has always been there, so that its deletion is no revert.
    site.declare(&both());
    site.declare(&group("spare", "nodes: [none]"));
    site.runs(0, "delete nodegroup gpu");
    let is_held = |pod: &crate::site::Pod| {
        pod.user.run(&["status"]).stdout.contains("the deletion of group/gpu takes taint")
    };
    eventually(|| is_held(&pod), true);
    site.settle();
    pod.server.stop();
    let pod = site.serve();
    eventually(|| is_held(&pod), true);
    site.settle();
    assert_eq!(site.carried("g1"), format!("1a {TAINT}"));

    let user = site.user();
    user.write("left.yaml", rule("web", "nodes: [w1], nodeLabels: {v: web}"));
    assert_says(
        &user.exits(1, &["wait", "-f", "left.yaml"]).stderr,
        &["the deletion of group/gpu", "untaint-"],
    );

    let gate =
        json!({"key": "startup-taint.cluster-autoscaler.kubernetes.io/nodeherd", "effect": "NoSchedule"});
    site.api()
        .create("/api/v1/nodes", &json!({"metadata": {"name": "new"}, "spec": {"taints": [gate]}}))
        .unwrap();
    eventually(|| pod.user.run(&["status"]).stdout.contains("new: keeps the gate"), true);

    assert_says(&site.user().ok(&["approve", "lab", "gpu", "--yes"]), &["remove taint dedicated"]);
    eventually(|| site.carried("g1"), "");
    assert_eq!(site.carried("w1"), "web");

    // The code that is left behind does not cover other Nodes.
    site.api().add_node("g2", &[("chip", "gpu")]).unwrap();
    site.declare(&gpu("0a", TAINT));
    site.declare(&gpu("1a", TAINT));
    site.runs(0, "delete nodegroup gpu");
    eventually(|| is_held(&pod), true);
}

#[test]
fn an_object_can_approve_its_own_deletion() {
    let site = Site::new();
    let _pod = site.serve_with_webhook();
    site.declare(&gpu("0a", TAINT));
    site.declare(&gpu("1a", TAINT));
    let warned = site.runs(0, "delete --dry-run=server nodegroup gpu").stderr;
    let annotation = warned.split_whitespace().find(|word| word.starts_with("nodeherd.io/approve=untaint-"));
    site.runs(0, &format!("annotate nodegroup gpu {}", annotation.expect(&warned)));
    site.runs(0, "delete nodegroup gpu");
    eventually(|| site.carried("g1"), "");
}

#[test]
fn deleting_the_crds_changes_no_node_and_hangs_nothing() {
    let site = Site::new();
    let pod = site.serve_with_webhook();
    site.declare(&both());
    site.settle();
    let writes = site.node_writes();
    site.runs(0, "delete --timeout=100s -f crds.yaml");
    eventually(|| pod.user.run(&["status"]).stdout.contains("the CRDs are not installed"), true);

    // Nor do new CRDs with no objects, on this store or on an empty one.
    site.install_crds();
    eventually(|| pod.user.run(&["status"]).stdout.contains("the CRDs are not installed"), false);
    assert_says(&pod.user.exits(1, &["status"]).stdout, &["rule/web", "its CRD was deleted"]);
    site.settle();
    pod.server.stop();
    let pod = site.serve();
    eventually(|| pod.user.run(&["status"]).stdout.contains("rule/web is no longer declared"), true);
    site.settle();
    site.declare(&both());
    eventually(|| pod.user.run(&["status"]).code, Some(0));
    assert_eq!(site.node_writes(), writes);
}

#[test]
fn objects_and_keys_are_released_while_their_nodes_are_paused() {
    let site = Site::new();
    let pod = site.serve();
    let web = |labels| group("web", &format!("nodes: [w1], nodeLabels: {{{labels}}}"));
    site.declare(&(web("v: web, rack: r1") + &rule("row", "nodes: [w1], nodeLabels: {row: one}")));
    let run = |line: &str| pod.user.run(&line.split(' ').collect::<Vec<_>>());
    assert_says(&run("release lab web").stderr, &["pause its"]);
    assert_says(&run("release lab").stderr, &["`serve --crds`"]);

    let while_paused = |change: &dyn Fn() -> Output, release: &str| {
        site.runs(0, "annotate node w1 nodeherd.io/paused=true");
        change();
        eventually(|| run(release).code, Some(0));
        site.settle();
        site.runs(0, "annotate node w1 nodeherd.io/paused-");
        eventually(|| run("status").code, Some(0));
    };
    while_paused(&|| site.sends(0, "apply", &web("v: web")), "release lab web --key rack");
    while_paused(&|| site.runs(0, "delete noderule row"), "release lab --rule row");
    while_paused(&|| site.runs(0, "delete nodegroup web"), "release lab web");
    let labels = site.api().labels("w1").unwrap();
    let kept = ["v", "rack", "row", "nodeherd.io/nodegroup"].map(|key| labels.get(key).map(String::as_str));
    assert_eq!(kept, [Some("web"), Some("r1"), Some("one"), None]);
}

#[test]
fn a_change_with_two_hazards_asks_for_one_annotation() {
    let site = Site::new();
    let pod = site.serve();
    site.add_workloads();
    site.declare(&gpu("1a", TAINT));
    site.sends(0, "apply", &gpu("1a", "maint=y:NoExecute"));
    let codes =
        |message: String| message.rsplit_once("approve: ").unwrap().1.trim_end_matches('`').to_owned();
    let all = codes(site.reaches("nodegroups/gpu", "Held"));
    assert_eq!(pod.user.exits(1, &["status"]).stdout.matches(&all).count(), 1);

    let (first, _) = all.split_once(',').unwrap();
    site.runs(0, &format!("annotate nodegroup gpu nodeherd.io/approve={first}"));
    site.settle();
    assert_eq!(codes(site.reaches("nodegroups/gpu", "Held")), all);
    site.runs(0, &format!("annotate --overwrite nodegroup gpu nodeherd.io/approve={all}"));
    eventually(|| site.object("nodegroups/gpu")["status"]["state"] == "Held", false);
}
