//! What is written, kept, released and removed.

use nodeherd_core::plan::{KeyAction, Membership, Note, Severity};
use nodeherd_core::status::{Operation, Phase, Reason, group_condition};
use serde_json::json;

use crate::world::{World, keys, node};

#[test]
fn a_node_with_nothing_to_carry_is_not_written() {
    let mut world = World::new();
    world.group("empty", json!({"nodes": ["*"], "node_labels": {"kubernetes.io/hostname": "x"}}));
    assert_eq!(world.plan(&node("n", "kubernetes.io/hostname=n")).patch, None);
}

#[test]
fn keys_are_added_taken_over_changed_and_removed_around_foreign_ones() {
    let mut world = World::new();
    let mut node = node("n", "a=old mine=1 t=x:NoExecute");
    node.taints[0].rest.insert("timeAdded".into(), json!("2026-01-01T00:00:00Z"));
    let (foreign, actions) = (node.taints[0].clone(), |plan: nodeherd_core::plan::NodePlan| {
        plan.changes.iter().map(|change| change.action).collect::<Vec<_>>()
    });
    world.group(
        "g",
        json!({"nodes": ["n"], "node_labels": {"a": "1", "b": "1"}, "node_taints": ["t=1:NoSchedule"]}),
    );
    assert_eq!(actions(world.settle(&mut node)), [KeyAction::TakeOver, KeyAction::Add, KeyAction::Add]);
    world.group("g", json!({"nodes": ["n"], "node_labels": {"b": "2"}}));
    assert_eq!(actions(world.settle(&mut node)), [KeyAction::Change, KeyAction::Restore, KeyAction::Remove]);
    assert_eq!((keys(&node).as_str(), &node.taints[0]), ("a=old b=2 mine=1 t=x:NoExecute", &foreign));
}

#[test]
fn selected_and_topology_labels_stay_when_their_group_goes() {
    let mut world = World::new();
    let labels = json!({"pool": "gpu", "topology.kubernetes.io/zone": "z", "a": "1"});
    world.group("g", json!({"selector": "pool=gpu", "node_labels": labels}));
    let mut node = node("n", "pool=gpu");
    world.settle(&mut node);
    world.retire("group/g");
    world.settle(&mut node);
    assert_eq!((keys(&node).as_str(), node.owned), ("pool=gpu topology.kubernetes.io/zone=z", None));
}

#[test]
fn a_key_that_two_sources_share_goes_with_the_last() {
    let mut world = World::new();
    let both = json!({"nodes": ["n"], "node_labels": {"a": "1"}});
    let mut node = node("n", "");
    world.group("g", both.clone()).rule("r", both).settle(&mut node);
    world.retire("group/g");
    world.settle(&mut node);
    assert_eq!(keys(&node), "a=1");
    world.retire("rule/r");
    world.settle(&mut node);
    assert_eq!(keys(&node), "");
}

#[test]
fn a_conflict_keeps_the_value_and_the_ownership_and_is_an_error() {
    let mut world = World::new();
    let mut node = node("n", "");
    world.group("g", json!({"nodes": ["n"], "node_labels": {"a": "1"}})).settle(&mut node);
    let plan =
        world.rule("r", json!({"nodes": ["n"], "node_labels": {"a": "2", "b": "1"}})).settle(&mut node);
    assert_eq!((keys(&node).as_str(), plan.notes[0].severity()), ("a=1 b=1", Severity::Error));
    world.retire("group/g");
    world.retire("rule/r");
    world.settle(&mut node);
    assert_eq!(keys(&node), "");
}

#[test]
fn a_fresh_store_leaves_the_keys_of_unknown_owners_until_they_are_pruned() {
    for group in ["old", "default-worker"] {
        let mut node = node("n", "");
        let members = if group == "old" { json!(["n"]) } else { json!([]) };
        World::new().group(group, json!({"nodes": members, "node_labels": {"a": "1"}})).settle(&mut node);
        let mut fresh = World::new();
        let plan = fresh.plan(&node);
        assert_eq!(
            (plan.patch, plan.notes),
            (None, vec![Note::Orphan(format!("group/{group}").parse().unwrap())])
        );
        fresh.retire(&format!("group/{group}"));
        fresh.settle(&mut node);
        assert_eq!((node.labels.iter().count(), node.owned), (0, None));
    }
}

#[test]
fn default_worker_does_not_claim_the_node_of_an_unknown_group() {
    let mut node = node("n", "");
    World::new().group("old", json!({"nodes": ["n"], "node_labels": {"a": "1"}})).settle(&mut node);
    let plan = World::new().group("default-worker", json!({"node_taints": ["t:NoExecute"]})).plan(&node);
    assert_eq!((plan.group.as_str(), plan.membership, plan.patch), ("old", Membership::Recorded, None));
}

#[test]
fn a_paused_node_and_a_newer_record_are_left_alone() {
    let mut world = World::new();
    world.group("g", json!({"nodes": ["n"], "node_labels": {"a": "1"}}));
    let (mut paused, mut newer) = (node("n", ""), node("n", ""));
    paused.paused = true;
    newer.owned = Some(r#"{"v":3}"#.into());
    for (node, note) in [(paused, Note::Paused), (newer, Note::NewerRecord(3))] {
        let plan = world.plan(&node);
        assert_eq!((plan.patch, plan.notes), (None, vec![note]));
    }
}

#[test]
fn a_forged_record_cannot_have_reserved_keys_removed() {
    let mut world = World::new();
    world.group("g", json!({"nodes": ["other"]}));
    let theirs = "kairos.io/managed=true nodeherd.io/join=x node.kubernetes.io/unschedulable:NoSchedule";
    let mut node = node("n", theirs);
    let listed = ["kairos.io/managed", "nodeherd.io/join", "node.kubernetes.io/unschedulable:NoSchedule"];
    node.owned = Some(json!({"v": 1, "owners": {"group/g": {"keys": listed}}}).to_string());
    world.settle(&mut node);
    assert_eq!(keys(&node), theirs);
}

#[test]
fn a_malformed_label_leaves_the_last_valid_spec_in_force() {
    let mut world = World::new();
    let mut node = node("n", "");
    let broken = json!({"nodes": ["n"], "node_labels": {"b": "1"}, "malformed_labels": {"bad key": "v"}});
    assert_eq!(world.group("g", broken.clone()).plan(&node).group.as_str(), "default-worker");
    world.group("g", json!({"nodes": ["n"], "node_labels": {"a": "1"}})).group("g", broken).settle(&mut node);
    assert_eq!(keys(&node), "a=1");
    let condition = group_condition(&world.state, &world.state.groups["g"]);
    assert_eq!(
        (condition.operation, condition.phase(), condition.reason),
        (Operation::Update, Phase::Stalled, Reason::InvalidSpec)
    );
    assert!(condition.message.unwrap().contains("\"bad key\""));
}
