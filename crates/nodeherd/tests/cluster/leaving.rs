//! Facts flap, so a node that stops matching keeps its keys for a while.

use crate::common::{assert_says, eventually, rule};
use crate::world::{NONE, TAINT, World, gpu, gpu_with};

#[test]
fn a_selected_label_that_vanishes_for_a_while_costs_no_taint() {
    let world = World::new();
    let _server = world.user.serve(&[]);
    world.node("n1", "chip=gpu").apply(&gpu());
    let is_marked =
        || world.api().node("n1").unwrap()["metadata"]["annotations"].to_string().contains("left");

    world.label("n1", "chip", None);
    eventually(is_marked, true);
    assert_eq!(world.taints("n1"), [TAINT]);
    assert_says(&world.listed("n1")["notes"].to_string(), &["no longer matches group/gpu", "until"]);
    assert_says(&world.colleague().plan(&gpu()), &["no longer matches group/gpu", "No node needs a write"]);

    world.label("n1", "chip", Some("gpu"));
    eventually(is_marked, false);
    assert_eq!(world.listed("n1")["membership"], "selector");
    assert_eq!(world.taints("n1"), [TAINT]);
}

#[test]
fn the_keys_go_when_leave_after_has_passed() {
    let world = World::new();
    let _server = world.user.serve(&[]);
    let kept = rule("kept", "selector: chip, nodeLabels: {kept: x}, leaveAfter: never");
    world.node("n1", "chip=gpu").apply(&(gpu_with("leaveAfter: 2s") + &kept));
    world.label("n1", "chip", None);
    eventually(|| world.taints("n1"), NONE);
    assert_eq!(world.labels("n1"), "kept=x");
}

#[test]
fn a_change_to_the_file_takes_effect_at_once() {
    let world = World::new();
    world.node("n1", "chip=gpu").apply(&gpu());
    world.colleague().exits(0, "apply --yes", &gpu().replace("chip=gpu", "chip=tpu"));
    assert_eq!(world.taints("n1"), NONE);
}
