//! Slips that must not lead to a write that nobody meant.

use std::fs;

use crate::common::{assert_says, eventually, group, object, rule};
use crate::world::{World, gpu};

#[test]
fn a_stray_flag_neither_sends_the_files_elsewhere_nor_prunes_their_own_cluster() {
    let (world, other) = (World::new(), World::new());
    other.node("n1", "chip=gpu");
    let cluster = object("Cluster", "prod", &format!("kubeconfig: '{}'", world.lab.kubeconfig().display()));
    let file = format!("{cluster}\n---\n{}", gpu());
    world.node("n1", "chip=gpu").apply(&file);
    let command = format!("apply --prune --kubeconfig {}", other.lab.kubeconfig().display());
    assert_says(&world.exits(1, &command, &file).stderr, &["declare cluster prod", "is for lab"]);
    assert_eq!([world.labels("n1"), other.labels("n1")], ["chip=gpu,workload=gpu", "chip=gpu"]);
}

#[test]
fn a_server_stays_with_its_cluster_when_the_kubeconfig_turns_to_another() {
    let (world, other) = (World::new(), World::new());
    other.node("n1", "chip=gpu");
    let link = world.user.dir().join("kubeconfig");
    let point_at = |world: &World| {
        let config = world.lab.kubectl(&["config", "view", "--flatten", "--raw"]).unwrap();
        let config = config.replace(": lab", &format!(": at{}", world.lab.url().rsplit(':').next().unwrap()));
        fs::write(&link, config).unwrap();
    };
    point_at(&world);
    world.node("n1", "chip=gpu").user.write("groups.yaml", gpu());
    let _server = world.user.serve(&["-f", "groups.yaml", "--kubeconfig", "kubeconfig"]);
    point_at(&other);
    world.user.write("groups.yaml", gpu().replace("workload: gpu", "workload: next"));
    eventually(|| world.labels("n1"), "chip=gpu,workload=next");
    assert_eq!(other.labels("n1"), "chip=gpu");
}

#[test]
fn one_conflicted_node_does_not_keep_a_server_from_its_files() {
    let world = World::new();
    world.node("n1", "chip=gpu").node("torn", "chip=gpu,x=1");
    let rival = rule("rival", "selector: x=1, nodeLabels: {workload: other}");
    world.user.write("groups.yaml", format!("{}\n---\n{rival}", gpu()));
    let _server = world.user.serve(&["-f", "groups.yaml"]);
    eventually(|| world.labels("n1"), "chip=gpu,workload=gpu");
    eventually(|| world.listed("torn")["state"].clone(), "failed");
    assert_eq!(world.labels("torn"), "chip=gpu,x=1");
}

#[test]
fn a_needless_take_over_is_not_kept_for_a_successor() {
    let world = World::new();
    let _old = world.user.serve(&["--installation", "old"]);
    world.node("n1", "chip=gpu").apply(&gpu());
    world.exits(0, "apply --take-over", &gpu());
    let colleague = world.colleague();
    let new = colleague.user.serve(&["--installation", "successor"]);
    colleague.exits(0, "apply --take-over", &gpu());
    assert_says(&world.user.fails(&["nodegroup", "create", "lab", "late", "--wait"]), &["successor"]);
    assert_says(&world.holder(), &[&format!("_{}_", new.process.pid())]);
}

#[test]
fn a_command_with_a_stale_store_does_not_roll_other_groups_back() {
    let world = World::new();
    world.node("n1", "chip=gpu").apply(&format!("{}\n---\n{}", gpu(), group("spare", "nodes: [none]")));
    world.colleague().apply(&gpu().replace("workload: gpu", "workload: next"));
    world.runs(0, "nodegroup delete lab spare");
    assert_eq!(world.labels("n1"), "chip=gpu,workload=next");
}
