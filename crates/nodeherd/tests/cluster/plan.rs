//! `plan` shows what would happen, and does none of it.

use serde_json::{Value, json};

use crate::common::{assert_says, eventually, group};
use crate::world::{World, gpu};

#[test]
fn a_plan_shows_what_is_added_changed_taken_over_and_removed() {
    let world = World::new();
    world.node("n1", "theirs=old").node("n2", "");
    world.apply(&group("g", "nodes: ['n*'], nodeLabels: {changed: old, removed: x}"));
    let file =
        group("g", "nodes: ['n*'], nodeLabels: {changed: new, theirs: new}, nodeTaints: ['t=1:NoSchedule']");
    assert_says(
        &world.plan(&file),
        &[
            "group g (changed): 2 nodes: n1, n2\n",
            "+ add taint t=1:NoSchedule\n",
            "+ add label theirs=new on n2\n",
            "~ change label changed=new (was \"old\")\n",
            "! take over label theirs=new (was \"old\") on n1\n",
            "- remove label removed=x\n",
            "2 nodes to write",
        ],
    );
    let plan: Value = serde_json::from_str(&world.exits(0, "plan -o json", &file).stdout).unwrap();
    assert_eq!(plan["clusters"][0]["nodes_to_write"], json!(["n1", "n2"]));
    assert_eq!(world.labels("n1"), "changed=old,removed=x,theirs=old");
    assert_eq!(world.user.json(&["nodegroup", "show", "lab", "g"])["node_labels"]["changed"], "old");
}

#[test]
fn a_plan_needs_only_get_and_list_and_leaves_no_trace() {
    let world = World::new();
    world.node("n1", "chip=gpu");
    let rights = json!([{"apiGroups": [""], "resources": ["nodes", "namespaces"], "verbs": ["get", "list"]}]);
    world.api().grant("viewer", rights).unwrap();
    let command = format!("plan --kubeconfig {}", world.lab.kubeconfig_for("viewer", &[]).display());
    let before_impact = |plan: String| plan.split_once("Impact on lab").unwrap().0.to_owned();
    assert_eq!(before_impact(world.exits(0, &command, &gpu()).stdout), before_impact(world.plan(&gpu())));
    assert_eq!(world.labels("n1"), "chip=gpu");
    assert_eq!(world.lease()["renewTime"], Value::Null);
    assert!(!world.user.data_dir().exists());
}

#[test]
fn check_exits_with_3_while_changes_are_pending() {
    let world = World::new();
    world.node("n1", "chip=gpu").exits(3, "plan --check", &gpu());
    world.apply(&gpu());
    world.exits(0, "plan --check", &gpu());
    world.colleague().exits(0, "plan --check", &gpu());
    world.label("n1", "workload", None);
    world.exits(3, "plan --check", &gpu());
}

#[test]
fn a_confirmed_apply_is_refused_once_the_declarations_have_changed() {
    let world = World::new();
    world.node("n1", "chip=gpu");
    let server = world.user.serve(&[]);
    world.apply(&gpu());
    let spec = json!({"selector": "chip=gpu", "nodeLabels": {"workload": "confirmed"}});
    let object = json!({"apiVersion": "nodeherd.io/v1", "kind": "NodeGroup", "metadata": {"name": "gpu"}, "spec": spec});
    let mut request = json!({"objects": [object], "cluster": "lab"});
    let post = |path, request: &Value| server.request("POST", path, Some(request));

    request["confirm"] = post("/v1/plan", &request).1["fingerprint"].take();
    world.exits(0, "apply --yes", &group("gpu", "selector: chip=gpu, nodeLabels: {workload: meanwhile}"));
    let (status, reply) = post("/v1/apply", &request);
    assert_eq!(status, 412);
    assert_says(&reply.to_string(), &["plan again"]);
    assert_eq!(world.user.json(&["nodegroup", "show", "lab", "gpu"])["node_labels"]["workload"], "meanwhile");

    request["confirm"] = post("/v1/plan", &request).1["fingerprint"].take();
    assert!((200..300).contains(&post("/v1/apply", &request).0));
    eventually(|| world.labels("n1"), "chip=gpu,workload=confirmed");
}

#[test]
fn a_server_plans_from_the_nodes_that_it_watches() {
    let world = World::new();
    world.node("n1", "chip=gpu");
    let _server = world.user.serve(&[]);
    world.apply(&gpu());
    world.node("n2", "chip=gpu");
    eventually(|| world.labels("n2"), "chip=gpu,workload=gpu");

    let before = world.api().node_listings().unwrap();
    assert!(before > 0, "the API server's metrics do not count listings");
    let changed = group("gpu", "selector: chip=gpu, nodeLabels: {workload: other}");
    assert_says(&world.plan(&changed), &["2 nodes: n1, n2"]);
    world.exits(0, "apply --yes", &changed);
    assert_eq!(world.api().node_listings().unwrap(), before);
    assert_eq!(world.labels("n2"), "chip=gpu,workload=other");
}
