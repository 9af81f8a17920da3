//! `nodeherd nodegroup`, which behaves the same with a server and without one.

use serde_json::json;

use crate::common::{Nodeherd, assert_says};
use crate::lab::{Lab, NOTHING};
use crate::site::assert_has;

on_both_databases!(
    flags_reach_the_nodes_with_no_server,
    flags_reach_the_nodes_through_the_socket,
    flags_reach_the_nodes_through_a_remote_server,
    mistakes_are_refused_with_no_server,
    mistakes_are_refused_through_the_socket,
    only_wait_waits_for_the_nodes,
);

/// The words of `nodegroup LINE`.
fn words(line: &str) -> Vec<&str> {
    std::iter::once("nodegroup").chain(line.split_whitespace()).collect()
}

fn flags_reach_the_nodes(lab: &Lab, user: &Nodeherd) {
    let group = user.json(&words(
        "create prod gpu --yes --wait --selector accelerator=nvidia --role gpu --labels b=9 --merge-labels \
         --node-labels a=1,b=2;c= --node-labels d=4 \
         --node-taints a=1:NoSchedule,b:NoExecute --node-taints c:PreferNoSchedule;d=:NoSchedule",
    ));
    assert_has(
        &group,
        &json!({"status": "CREATE_COMPLETE", "node_count": 2, "role": "gpu", "labels": {"a": "1", "b": "9"}}),
    );
    let taints = ["a=1:NoSchedule", "b:NoExecute", "c:PreferNoSchedule", "d:NoSchedule"];
    assert_eq!(lab.carried("gpu-1"), [["a=1", "b=2", "c=", "d=4"], taints].concat());

    let group = user.json(&words("update prod gpu --wait --node-labels e=5 --max-nodes 4"));
    assert_has(&group, &json!({"status": "UPDATE_COMPLETE", "max_node_count": 4}));
    assert_eq!(lab.carried("gpu-2"), [&["e=5"], &taints[..]].concat());

    user.ok(&words("update prod gpu --yes --wait --node-taints="));
    assert_eq!(lab.carried("gpu-1"), ["e=5"]);
    user.ok(&[words("update prod gpu --wait --node-taints f:NoSchedule --node-labels"), vec![""]].concat());
    assert_eq!(lab.carried("gpu-1"), ["f:NoSchedule"]);

    user.ok(&words("delete prod gpu --yes --wait"));
    assert_eq!(lab.carried("gpu-1"), NOTHING);
    assert_says(&user.fails(&words("show prod gpu")), &["gpu", "not be found"]);
}

fn mistakes_are_refused(user: &Nodeherd) {
    let before = user.json(&words("list prod"));
    for (line, code, part) in [
        ("create prod g --node-labels bad!=v", 1, "bad!"),
        ("create prod g --node-labels node-role.kubernetes.io/gpu=", 1, "restricted"),
        ("create prod g --node-labels a=1 --node-labels a=2", 1, "two values"),
        ("create prod g --node-labels a", 1, "KEY=VALUE"),
        ("create prod g --node-taints a=1", 1, "EFFECT"),
        ("create prod g --node-taints a:Never", 1, "NoSchedule"),
        ("create nope g", 1, "nope"),
        ("update prod default-worker --node-labels a=b!", 1, "b!"),
        ("update prod default-master --node-taints a:NoSchedule", 1, "worker"),
        ("update prod default-worker", 2, "--node-labels"),
        ("resize prod default-worker 5", 1, "others make its Nodes"),
    ] {
        assert_says(&user.exits(code, &words(line)).stderr, &[part]);
    }
    assert_eq!(user.json(&words("list prod")), before);
}

fn flags_reach_the_nodes_with_no_server(lab: &Lab) {
    flags_reach_the_nodes(lab, &lab.user);
    lab.user.ok(&words("update prod default-worker --node-labels waited=unasked"));
    assert_eq!(lab.carried("cpu-1"), ["waited=unasked"]);
}

fn flags_reach_the_nodes_through_the_socket(lab: &Lab) {
    let _site = lab.serve();
    flags_reach_the_nodes(lab, &lab.user);
}

fn flags_reach_the_nodes_through_a_remote_server(lab: &Lab) {
    let site = lab.serve();
    let tenant = Nodeherd::new().env("NODEHERD_SERVER", &site.server.url).env("NODEHERD_TOKEN_FILE", "token");
    tenant.write("token", site.add_token(&json!({"name": "tenant", "project": "ours"})));
    flags_reach_the_nodes(lab, &tenant);
    assert!(!tenant.data_dir().exists());
}

fn mistakes_are_refused_with_no_server(lab: &Lab) {
    mistakes_are_refused(&lab.user);
}

fn mistakes_are_refused_through_the_socket(lab: &Lab) {
    let _site = lab.serve();
    mistakes_are_refused(&lab.user);
}

fn only_wait_waits_for_the_nodes(lab: &Lab) {
    let site = lab.serve();
    lab.plane.pause_apiserver().unwrap();
    let group = lab.user.json(&words("create prod g --nodes cpu-1 --node-labels a=1 --yes"));
    assert_eq!(group["status"], "CREATE_IN_PROGRESS");
    lab.user.fails(&words("update prod g --node-labels a=2 --yes --wait --timeout 1"));

    lab.plane.resume_apiserver().unwrap();
    site.await_status("g", "UPDATE_COMPLETE");
    assert_eq!(lab.carried("cpu-1"), ["a=2"]);
}
