//! Which keys nodeherd takes off again, and which it never touches.

use serde_json::json;

use crate::common::{assert_says, group, rule};
use crate::world::{World, gpu};

#[test]
fn a_dropped_key_goes_and_foreign_ones_stay() {
    let world = World::new();
    world.node("n1", "foreign=x");
    let foreign =
        json!({"key": "b", "value": "theirs", "effect": "NoExecute", "timeAdded": "2024-01-02T03:04:05Z"});
    world.patch("n1", &json!({"spec": {"taints": [foreign]}}));
    world.apply(&group(
        "g",
        "nodes: [n1], nodeLabels: {a: x, b: x}, nodeTaints: ['a:NoSchedule', 'b:NoSchedule']",
    ));
    assert_eq!(world.taints("n1"), ["a:NoSchedule", "b:NoSchedule", "b=theirs:NoExecute"]);

    world.exits(
        0,
        "apply --yes",
        &group("g", "nodes: [n1], nodeLabels: {a: x}, nodeTaints: ['a:NoSchedule']"),
    );
    assert_eq!(world.labels("n1"), "a=x,foreign=x");
    let taints = world.api().node("n1").unwrap()["spec"]["taints"].take();
    assert_eq!(taints, json!([foreign, {"key": "a", "effect": "NoSchedule"}]));
}

#[test]
fn a_key_that_is_selected_on_is_released_and_not_removed() {
    let world = World::new();
    world.node("n1", "pool=gpu").apply(&group("g", "selector: pool=gpu, nodeLabels: {pool: gpu, a: x}"));
    let plan = world.apply(&group("g", "selector: pool=gpu, nodeLabels: {a: x}"));
    assert_says(&plan, &["release label pool=gpu"]);
    assert_eq!(world.labels("n1"), "a=x,pool=gpu");
    world.user.ok(&["nodegroup", "delete", "lab", "g"]);
    assert_eq!(world.labels("n1"), "pool=gpu");
}

#[test]
fn a_key_with_two_owners_stays_until_both_drop_it() {
    let world = World::new();
    let spec = "nodes: [n1], nodeLabels: {a: x}";
    world.node("n1", "").apply(&(rule("one", spec) + &rule("two", spec)));
    world.user.ok(&["rule", "delete", "lab", "one"]);
    assert_eq!(world.labels("n1"), "a=x");
    world.user.ok(&["rule", "delete", "lab", "two"]);
    assert_eq!(world.labels("n1"), "");
}

#[test]
fn a_zone_is_never_removed_and_a_hostname_never_written() {
    let world = World::new();
    world.node("n1", "kubernetes.io/hostname=n1");
    let labels = "topology.kubernetes.io/zone: a, kubernetes.io/hostname: other";
    let output = world.exits(0, "apply", &group("g", &format!("nodes: [n1], nodeLabels: {{{labels}}}")));
    assert_says(&output.stderr, &["warning: groups.yaml:5:", "kubernetes.io/hostname", "never written"]);
    world.apply(&group("g", "nodes: [n1]"));
    assert_eq!(world.labels("n1"), "kubernetes.io/hostname=n1,topology.kubernetes.io/zone=a");
}

#[test]
fn a_damaged_record_is_rewritten_and_a_newer_one_is_left_alone() {
    let world = World::new();
    world.node("damaged", "chip=gpu").node("newer", "chip=gpu");
    world.annotate("damaged", "nodeherd.io/owned", Some("{oops"));
    world.annotate("newer", "nodeherd.io/owned", Some(r#"{"v":3}"#));
    let output = world.exits(1, "apply", &gpu());
    assert_says(&output.stdout, &["damaged: ", "unreadable"]);
    assert_says(&output.stderr, &["newer: ", "upgrade"]);
    assert_eq!([world.labels("damaged"), world.labels("newer")], ["chip=gpu,workload=gpu", "chip=gpu"]);
}
