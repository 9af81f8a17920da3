//! A NoExecute taint evicts pods, so it has to be agreed to.

use crate::common::{assert_says, group};
use crate::world::World;

fn draining() -> String {
    group("g", "nodes: ['n*'], nodeLabels: {a: x}, nodeTaints: ['drain:NoExecute']")
}

#[test]
fn without_a_terminal_no_execute_needs_yes() {
    let world = World::new();
    world.node("n1", "");
    assert_says(&world.plan(&draining()), &["evicts pods"]);
    assert_says(&world.exits(1, "apply", &draining()).stderr, &["drain:NoExecute", "1 node", "--yes"]);
    assert_eq!(world.labels("n1"), "");

    world.exits(0, "apply --yes", &draining());
    assert_eq!(world.taints("n1"), ["drain:NoExecute"]);
    world.apply(&draining());
    world.node("n2", "").exits(1, "apply", &draining());
}

#[test]
fn a_new_value_evicts_too_and_a_removal_does_not() {
    let world = World::new();
    world.node("n1", "").exits(0, "apply --yes", &draining());
    let changed = draining().replace("drain:", "drain=now:");
    assert_says(&world.exits(1, "apply", &changed).stderr, &["--yes"]);
    assert!(!world.exits(0, "apply --yes", &group("g", "nodes: ['n*']")).stdout.contains("evicts"));
    assert!(world.taints("n1").is_empty());
}
