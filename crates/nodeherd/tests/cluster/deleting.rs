//! Deleting and pruning groups, rules and clusters.

use serde_json::{Value, json};

use crate::common::{assert_says, eventually, group, object, rule};
use crate::world::{NONE, TAINT, World, gpu};

fn web() -> String {
    group("web", "nodes: [web], nodeLabels: {workload: web}")
}

#[test]
fn deleting_a_group_and_a_rule_leaves_the_node_as_it_was() {
    let world = World::new();
    world.node("n1", "chip=gpu").apply(&(gpu() + &rule("rack", "nodes: [n1], nodeLabels: {rack: a}")));
    world.user.ok(&["nodegroup", "delete", "lab", "gpu", "--yes"]);
    assert_eq!(world.labels("n1"), "chip=gpu,rack=a");
    assert_eq!(world.taints("n1"), NONE);

    world.user.ok(&["rule", "delete", "lab", "rack"]);
    let metadata = world.api().node("n1").unwrap()["metadata"].take();
    assert_eq!([&metadata["labels"], &metadata["annotations"]], [&json!({"chip": "gpu"}), &Value::Null]);
    assert_eq!(world.names("nodegroup"), ["default-master", "default-worker"]);
    assert_eq!(world.names("rule"), NONE);
    assert_says(&world.user.fails(&["rule", "show", "lab", "rack"]), &["rack"]);
}

#[test]
fn a_server_sheds_a_deleted_group_and_frees_its_name() {
    let world = World::new();
    let _server = world.user.serve(&[]);
    world.node("n1", "chip=gpu").apply(&gpu());
    world.user.ok(&["nodegroup", "delete", "lab", "gpu", "--yes"]);
    eventually(|| world.taints("n1"), NONE);
    eventually(|| world.names("nodegroup"), ["default-master", "default-worker"]);
    world.apply(&gpu());
    assert_eq!(world.taints("n1"), [TAINT]);
}

#[test]
fn a_default_group_and_one_that_a_rule_names_cannot_be_deleted() {
    let world = World::new();
    world.node("n1", "chip=gpu").apply(&(gpu() + &rule("costly", "groups: [gpu], nodeLabels: {cost: high}")));
    assert_says(&world.user.fails(&["nodegroup", "delete", "lab", "default-worker"]), &["default"]);
    assert_says(&world.user.fails(&["nodegroup", "delete", "lab", "gpu"]), &["costly"]);
    assert_eq!(world.taints("n1"), [TAINT]);
}

#[test]
fn a_stored_group_that_the_file_lacks_goes_only_with_prune() {
    let world = World::new();
    world.node("n1", "chip=gpu").node("web", "").apply(&(gpu() + &web()));
    world.apply(&web());
    assert_says(&world.exits(0, "plan --prune", &web()).stdout, &["group gpu (deleted)", "remove taint"]);
    assert_eq!(world.taints("n1"), [TAINT]);

    world.exits(0, "apply --prune --yes", &web());
    assert_eq!([world.labels("n1"), world.labels("web")], ["chip=gpu", "workload=web"]);
    assert_eq!(world.names("nodegroup"), ["default-master", "default-worker", "web"]);
}

#[test]
fn from_an_empty_data_directory_a_dropped_group_goes_only_with_prune() {
    let world = World::new();
    world.node("n1", "chip=gpu").node("web", "").apply(&(gpu() + &web()));
    let file = web() + &group("default-worker", "nodeLabels: {spare: x}");
    assert_says(&world.colleague().apply(&file), &["n1: group/gpu is not declared here", "--prune"]);
    assert_eq!([world.group_of("n1"), world.labels("n1")], ["gpu", "chip=gpu,workload=gpu"]);

    world.colleague().exits(0, "apply --prune --yes", &file);
    assert_eq!([world.group_of("n1"), world.labels("n1")], ["default-worker", "chip=gpu,spare=x"]);
    assert_eq!(world.taints("n1"), NONE);
}

#[test]
fn prune_spares_the_clusters_that_the_file_does_not_name() {
    let (world, other) = (World::new(), World::new());
    other.node("n1", "chip=gpu");
    let cluster = object("Cluster", "other", &format!("kubeconfig: {}", other.lab.kubeconfig().display()));
    world.apply(&(cluster + &gpu()));
    world.exits(0, "apply --prune", &web());
    assert_eq!(world.names("nodegroup"), ["default-master", "default-worker", "web"]);
    assert_eq!(world.user.json(&["nodegroup", "show", "other", "gpu"])["node_count"], 1);
    assert_eq!(other.taints("n1"), [TAINT]);
}

#[test]
fn a_removed_cluster_keeps_its_keys_and_is_free_for_others() {
    let world = World::new();
    let _server = world.user.serve(&[]);
    world.node("n1", "chip=gpu").apply(&gpu());
    world.user.ok(&["cluster", "remove", "lab"]);
    assert_eq!(world.user.json(&["cluster", "list"]), json!([]));
    eventually(|| world.holder(), "");
    assert_eq!(world.taints("n1"), [TAINT]);
    world.colleague().apply(&gpu());
}
