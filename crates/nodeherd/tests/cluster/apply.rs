//! A one-shot `apply`, with no server and no set-up.

use nodeherd_lab::repo_root;
use serde_json::json;

use crate::common::{assert_says, group, rule};
use crate::world::{NONE, TAINT, World, gpu};

#[test]
fn the_example_puts_its_labels_and_taints_on_the_nodes() {
    let world = World::new();
    world.node("gpu-1", "accelerator=nvidia").node("web-2", "");
    let bystander = world.api().add_node("other", &[]).unwrap();
    let example = std::fs::read_to_string(repo_root().join("examples/groups.yaml")).unwrap();
    assert_says(&world.exits(0, "apply", &example).stderr, &["converged", "3 nodes"]);

    assert_eq!(
        world.labels("gpu-1"),
        "accelerator=nvidia,example.com/row=1,node-role.kubernetes.io/gpu=,workload=gpu"
    );
    assert_eq!(world.taints("gpu-1"), [TAINT]);
    assert_eq!(world.labels("web-2"), "workload=web");
    assert_eq!(["gpu-1", "web-2"].map(|node| world.group_of(node)), ["gpu", "web"]);
    assert_eq!(world.api().node("other").unwrap(), bystander);
    assert_eq!(world.names("nodegroup"), ["default-master", "default-worker", "gpu", "web"]);
    assert_eq!(world.names("rule"), ["first-row"]);
    assert_eq!(world.user.json(&["nodegroup", "show", "lab", "gpu"])["node_count"], 1);
    assert_eq!(world.listed("gpu-1")["rules"], json!(["first-row"]));
    assert_eq!(world.listed("other")["nodegroup"], "default-worker");
}

#[test]
fn each_node_takes_one_patch_and_a_second_apply_writes_nothing() {
    let world = World::new();
    world.node("n1", "chip=gpu").node("n2", "chip=gpu").node("n3", "");
    let file =
        gpu() + &rule("rack", "nodes: [n1], nodeLabels: {rack: a}, nodeTaints: ['slow:PreferNoSchedule']");
    let before = world.writes();
    world.apply(&file);
    assert_eq!(world.writes() - before, 2);
    assert_says(&world.apply(&file), &["No node needs a write"]);
    world.colleague().apply(&file);
    assert_eq!(world.writes() - before, 2);
}

#[test]
fn a_changed_value_is_patched_in_place() {
    let world = World::new();
    let before = world.api().add_node("n1", &[]).unwrap();
    for team in ["a", "b"] {
        world.apply(&group(
            "g",
            &format!("nodes: [n1], nodeLabels: {{team: {team}}}, nodeTaints: ['team={team}:NoSchedule']"),
        ));
        assert_eq!(world.labels("n1"), format!("team={team}"));
        assert_eq!(world.taints("n1"), [format!("team={team}:NoSchedule")]);
    }
    assert_eq!(world.api().node("n1").unwrap()["metadata"]["uid"], before["metadata"]["uid"]);
}

#[test]
fn a_node_moves_between_groups_in_one_patch() {
    let world = World::new();
    world.node("n1", "");
    let file = |a: &str, b: &str| {
        group("a", &format!("nodes: [{a}], nodeLabels: {{pool: a, old: x}}, nodeTaints: ['a:NoSchedule']"))
            + &group("b", &format!("nodes: [{b}], nodeLabels: {{pool: b}}, nodeTaints: ['b:NoSchedule']"))
    };
    world.apply(&file("n1", "n2"));
    let before = world.writes();
    assert_says(&world.exits(0, "apply --yes", &file("n2", "n1")).stdout, &["from group a: n1"]);
    assert_eq!(world.writes() - before, 1);
    assert_eq!([world.group_of("n1"), world.labels("n1")], ["b", "pool=b"]);
    assert_eq!(world.taints("n1"), ["b:NoSchedule"]);
}

#[test]
fn an_empty_data_directory_removes_the_keys_that_the_file_dropped() {
    let world = World::new();
    world.node("n1", "chip=gpu").apply(&gpu());
    world.colleague().exits(0, "apply --yes", &group("gpu", "selector: chip=gpu, nodeLabels: {new: x}"));
    assert_eq!(world.labels("n1"), "chip=gpu,new=x");
    assert_eq!(world.taints("n1"), NONE);
}

#[test]
fn contradicting_sources_are_refused_before_any_write() {
    let world = World::new();
    world.node("n1", "chip=gpu").node("n2", "chip=gpu");
    let file = gpu() + &rule("batch", "nodes: [n2], nodeLabels: {workload: batch}");
    let before = world.writes();
    for command in ["plan", "apply", "apply --yes"] {
        assert_says(&world.exits(1, command, &file).stderr, &["workload", "group/gpu", "rule/batch"]);
    }
    assert_eq!(world.writes(), before);
    assert_eq!(world.user.json(&["cluster", "list"]), json!([]));
}
