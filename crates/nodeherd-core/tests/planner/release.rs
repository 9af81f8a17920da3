//! Letting go of groups and keys.

use nodeherd_core::model::node::Node;
use nodeherd_core::model::scope::WriteScope;
use nodeherd_core::model::status::ClusterStatus;
use nodeherd_core::plan::{Desired, Note};
use nodeherd_core::registration;
use nodeherd_core::release::{Release, release_keys};
use nodeherd_core::status::record_status;
use serde_json::json;

use crate::world::{World, keys, node};

const CARRIED: &str = "a=1 b=2 t:NoSchedule";

fn managed() -> (World, Node) {
    let (mut world, mut node) = (World::new(), node("n", ""));
    world.group(
        "g",
        json!({"nodes": ["n"], "node_labels": {"a": "1", "b": "2"}, "node_taints": ["t:NoSchedule"]}),
    );
    world.settle(&mut node);
    (world, node)
}

fn release(world: &mut World, owner: Option<&str>, key: Option<&str>, node: &Node) {
    let release =
        Release { owner: owner.map(|it| it.parse().unwrap()), key: key.map(|it| it.parse().unwrap()) };
    release_keys(&mut world.state, &release, std::slice::from_ref(node), world.now).unwrap();
}

#[test]
fn a_key_that_is_declared_again_is_owned_again() {
    let (mut world, mut node) = managed();
    release(&mut world, None, Some("a"), &node);
    world.settle(&mut node);
    assert_eq!(keys(&node), CARRIED);
    world.group("g", json!({"nodes": ["n"], "node_labels": {"a": "1"}}));
    world.settle(&mut node);
    record_status(&mut world.state, ClusterStatus::default(), &WriteScope::All, jiff::Timestamp::UNIX_EPOCH);
    world.retire("group/g");
    world.settle(&mut node);
    assert_eq!(keys(&node), "");
}

#[test]
fn a_rule_keeps_its_hold_on_a_key_that_a_released_group_shared() {
    let (mut world, mut node) = managed();
    world.rule("r", json!({"nodes": ["n"], "node_labels": {"a": "1"}}));
    world.settle(&mut node);
    release(&mut world, Some("group/g"), None, &node);
    world.settle(&mut node);
    assert_eq!(keys(&node), CARRIED);
    world.retire("rule/r");
    world.settle(&mut node);
    assert_eq!((keys(&node).as_str(), node.owned), ("b=2 t:NoSchedule", None));
}

#[test]
fn a_paused_node_keeps_its_record_and_loses_nothing_once_resumed() {
    let (mut world, mut node) = managed();
    release(&mut world, Some("group/g"), None, &node);
    node.paused = true;
    assert_eq!(world.settle(&mut node).notes, [Note::Paused]);
    record_status(&mut world.state, ClusterStatus::default(), &WriteScope::All, jiff::Timestamp::UNIX_EPOCH);
    node.paused = false;
    world.settle(&mut node);
    assert_eq!((keys(&node).as_str(), node.owned), (CARRIED, None));
}

#[test]
fn a_node_that_joins_with_the_settings_of_a_released_group_keeps_them() {
    let (mut world, first) = managed();
    let launched = registration::keys(&world.state.group("g").unwrap().spec);
    let revision = registration::revision(&launched);
    release(&mut world, Some("group/g"), None, &first);
    let late = node("late", &format!("{CARRIED} nodeherd.io/revision={revision}"));
    let mut desired = Desired::new(&world.state);
    desired.remember(revision, launched);
    assert_eq!(keys(&late.patched(&desired.plan(&late, &[], world.now).patch.unwrap())), CARRIED);
}

#[test]
fn the_record_of_a_later_release_is_left_alone() {
    let (mut world, mut node) = managed();
    node.owned = Some(r#"{"v":3}"#.into());
    release(&mut world, None, None, &node);
    let plan = world.plan(&node);
    assert_eq!((plan.patch, plan.notes), (None, vec![Note::NewerRecord(3)]));
}
