//! Batches, pauses, history and undo, as an operator uses them.

use serde_json::json;

use crate::common::{assert_says, eventually, group, rule};
use crate::world::{FILE, World};

fn three() -> World {
    let world = World::new();
    world.node("n1", "").node("n2", "").node("n3", "");
    world
}

fn labelled(value: &str, rollout: &str) -> String {
    group("g", &format!("nodes: ['n*'], nodeLabels: {{v: '{value}'}}, rollout: {{{rollout}}}"))
}

fn labels(world: &World) -> [String; 3] {
    ["n1", "n2", "n3"].map(|node| world.labels(node))
}

#[test]
fn apply_waits_out_intervals_that_are_longer_than_its_timeout() {
    let world = three();
    let output = world.exits(0, "apply --timeout 3", &labelled("1", "batch: 2, interval: 4s"));
    assert_says(&output.stdout, &["in batches of 2, 4s apart"]);
    assert_says(&output.stderr, &["group g: the next batch starts at", "3 nodes in step"]);
    assert_eq!(labels(&world), ["v=1"; 3]);
}

#[test]
fn a_canary_is_paused_taken_back_and_on_record() {
    let world = three();
    world.apply(&labelled("1", ""));
    let (server, user) = (world.user.serve(&[]), &world.user);
    user.ok(&["nodegroup", "update", "lab", "g", "--node-labels", "v=2", "--batch", "1", "--interval", "1h"]);
    eventually(|| labels(&world), ["v=2", "v=1", "v=1"]);
    user.ok(&["nodegroup", "pause", "lab", "g"]);
    eventually(
        || user.json(&["nodegroup", "show", "lab", "g"])["status_reason"].clone(),
        "paused, with 2 nodes still to change",
    );
    assert_eq!(world.listed("n2")["state"], "paused");
    world.node("n4", "");
    eventually(|| world.labels("n4"), "v=2");

    assert_says(
        &user.ok(&["nodegroup", "history", "lab", "g"]),
        &["local", "created", "~ nodeLabels.v: 1 -> 2", "+ rollout.batch: 1"],
    );
    assert_says(&user.ok(&["nodegroup", "undo", "lab", "g"]), &["group g is paused"]);
    assert_eq!(world.labels("n1"), "v=2");
    user.ok(&["nodegroup", "resume", "lab", "g", "--wait"]);
    assert_eq!((labels(&world), world.labels("n4")), (["v=1"; 3].map(String::from), "v=1".into()));
    assert_says(
        &user.ok(&["audit"]),
        &["PATCH /v1/clusters/lab/nodegroups/g", "group/g changed node_labels, rollout", "group/g resumed"],
    );
    server.stop();
}

#[test]
fn a_group_from_a_servers_files_can_be_paused_and_stays_so_but_is_undone_only_there() {
    let world = three();
    world.user.write(FILE, labelled("1", ""));
    let (server, user) = (world.user.serve(&["-f", FILE]), &world.user);
    eventually(|| labels(&world), ["v=1"; 3]);
    user.ok(&["nodegroup", "pause", "lab", "g"]);
    user.write(FILE, labelled("2", ""));
    eventually(|| world.listed("n1")["state"].clone(), "paused");
    assert_eq!(user.json(&["nodegroup", "history", "lab"])[0]["by"], "files/groups.yaml");
    assert_says(&user.fails(&["nodegroup", "undo", "lab", "g"]), &["managed by the files"]);
    user.ok(&["nodegroup", "resume", "lab", "g", "--wait"]);
    assert_eq!(labels(&world), ["v=2"; 3]);
    server.stop();
}

#[test]
fn with_no_server_a_deletion_is_undone_and_an_undo_that_evicts_is_asked_about() {
    let world = three();
    let user = &world.user;
    world.exits(
        0,
        "apply --yes",
        &(labelled("1", "") + &rule("r", "nodes: [n1], nodeTaints: ['out:NoExecute']")),
    );
    assert_says(&user.fails(&["nodegroup", "undo", "lab", "g"]), &["no earlier revision"]);
    user.ok(&["nodegroup", "delete", "lab", "g"]);
    user.ok(&["nodegroup", "undo", "lab", "g", "--dry-run"]);
    assert_eq!(labels(&world), [""; 3]);
    user.ok(&["nodegroup", "undo", "lab", "g"]);
    assert_eq!(labels(&world), ["v=1"; 3]);
    let actions: Vec<_> = user
        .json(&["nodegroup", "history", "lab", "g"])
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["action"].clone())
        .collect();
    assert_eq!(json!(actions), json!(["created", "deleted", "created"]));

    user.ok(&["rule", "delete", "lab", "r"]);
    assert_says(&user.fails(&["rule", "undo", "lab", "r"]), &["out:NoExecute", "--yes"]);
    user.ok(&["rule", "undo", "lab", "r", "--to", "1", "--yes"]);
    assert_eq!(world.taints("n1"), ["out:NoExecute"]);
    assert_says(&user.fails(&["rule", "history", "lab", "other"]), &["could not be found"]);
}

#[test]
fn a_release_says_that_it_leaves_a_rollout_half_done() {
    let world = three();
    world.apply(&labelled("1", ""));
    let server = world.user.serve(&[]);
    world.exits(0, "apply --no-wait", &labelled("2", "batch: 1, interval: 1h"));
    eventually(|| server.get("/v1/clusters/lab/progress")["next_batches"]["g"].is_string(), true);
    assert_says(&world.user.exits(0, &["release", "lab", "--yes"]).stderr, &["2 nodes never got its change"]);
    assert_eq!(labels(&world), ["v=2", "v=1", "v=1"]);
    server.stop();
}
