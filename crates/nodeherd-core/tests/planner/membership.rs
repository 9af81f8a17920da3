//! Which group and rules hold a Node.

use nodeherd_core::plan::{Membership, Note};
use serde_json::json;

use crate::world::{World, keys, node};

#[test]
fn a_name_beats_the_join_label_which_beats_priority_which_beats_the_alphabet() {
    let mut world = World::new();
    world.group("a", json!({"selector": "x"})).group("b", json!({"selector": "x"}));
    world.group("high", json!({"selector": "y", "priority": 1})).group("named", json!({"nodes": ["n-?"]}));
    for (name, labels, group) in [
        ("n-1", "x=1 y=1 nodeherd.io/join=b", "named"),
        ("m", "x=1 y=1 nodeherd.io/join=b", "b"),
        ("m", "x=1 y=1", "high"),
        ("m", "x=1", "a"),
        ("m", "nodeherd.io/join=default-master", "default-worker"),
        ("n-10", "", "default-worker"),
    ] {
        assert_eq!(world.plan(&node(name, labels)).group.as_str(), group, "{name} with {labels}");
    }
    let overlap = Note::Overlap {
        is_by_priority: false,
        winner: "group/a".parse().unwrap(),
        loser: "group/b".parse().unwrap(),
    };
    assert_eq!(world.plan(&node("m", "x=1")).notes, [overlap]);
}

#[test]
fn the_control_plane_is_reached_only_by_a_rule_that_says_so() {
    let mut world = World::new();
    world.group("all", json!({"nodes": ["*"], "node_labels": {"g": "1"}}));
    world.rule("shy", json!({"nodes": ["*"], "node_labels": {"shy": "1"}}));
    world.rule("bold", json!({"nodes": ["*"], "include_control_plane": true, "node_labels": {"bold": "1"}}));
    let mut master = node("cp", "node-role.kubernetes.io/master=");
    let plan = world.settle(&mut master);
    assert_eq!(keys(&master), "bold=1 node-role.kubernetes.io/master=");
    assert_eq!(master.labels.get("nodeherd.io/nodegroup").unwrap(), "default-master");
    assert!(plan.notes.contains(&Note::ControlPlane("group/all".parse().unwrap())));
}

fn flapping(leave_after: &str) -> (World, nodeherd_core::model::node::Node) {
    let mut world = World::new();
    world.group(
        "gpu",
        json!({"selector": "fact", "node_taints": ["t:NoSchedule"], "leave_after": leave_after}),
    );
    world.rule("with", json!({"groups": ["gpu"], "node_labels": {"r": "1"}}));
    let mut node = node("n", "fact=1");
    world.settle(&mut node);
    node.labels.set("fact", None);
    world.settle(&mut node);
    (world, node)
}

#[test]
fn a_node_whose_fact_vanishes_keeps_its_keys_for_ten_minutes() {
    let (mut world, mut node) = flapping("10m");
    world.pass(599);
    assert_eq!(world.settle(&mut node).recheck_at, Some(jiff::Timestamp::from_second(600).unwrap()));
    assert_eq!(keys(&node), "r=1 t:NoSchedule");
    world.pass(1);
    world.settle(&mut node);
    assert_eq!((node.labels.iter().count(), node.taints.len(), node.owned), (0, 0, None));
}

#[test]
fn a_fact_that_returns_starts_the_wait_anew() {
    let (mut world, mut node) = flapping("10m");
    world.pass(590);
    node.labels.set("fact", Some("1"));
    world.settle(&mut node);
    node.labels.set("fact", None);
    world.settle(&mut node);
    world.pass(590);
    assert!(matches!(world.plan(&node).membership, Membership::Leaving(_)));
}

#[test]
fn the_wait_can_be_none_or_endless() {
    assert_eq!(keys(&flapping("0s").1), "");
    let (mut world, mut node) = flapping("never");
    world.pass(1_000_000_000);
    assert_eq!(world.settle(&mut node).recheck_at, None);
    assert_eq!(keys(&node), "r=1 t:NoSchedule");
}

#[test]
fn a_changed_selector_or_another_group_ends_the_wait_at_once() {
    let (mut world, mut node) = flapping("10m");
    world.group("gpu", json!({"selector": "other", "node_taints": ["t:NoSchedule"]})).settle(&mut node);
    assert_eq!(keys(&node), "");
    let (mut world, mut node) = flapping("10m");
    world.group("cpu", json!({"selector": "!fact", "node_labels": {"c": "1"}})).settle(&mut node);
    assert_eq!(keys(&node), "c=1");
}

#[test]
fn a_selected_label_that_is_taken_off_by_hand_is_not_put_back() {
    let mut world = World::new();
    world.group("gpu", json!({"selector": "pool=gpu", "node_labels": {"pool": "gpu", "a": "1"}}));
    let mut node = node("n", "pool=gpu");
    world.settle(&mut node);
    node.labels.set("pool", None);
    world.settle(&mut node);
    assert_eq!(keys(&node), "a=1");
}

#[test]
fn a_label_given_by_name_is_selected_on_in_the_same_patch() {
    let mut world = World::new();
    world.group("gpu", json!({"nodes": ["n"], "selector": "pool=gpu", "node_labels": {"pool": "gpu"}}));
    world.rule("r", json!({"selector": "pool=gpu", "node_taints": ["t:NoSchedule"]}));
    let mut node = node("n", "");
    world.settle(&mut node);
    assert_eq!(keys(&node), "pool=gpu t:NoSchedule");
}

#[test]
fn a_kubelet_cannot_earn_a_restricted_label_by_joining_or_by_forging_its_record() {
    let mut world = World::new();
    let (proof, prize) = ("node-restriction.kubernetes.io/proof", "node-restriction.kubernetes.io/prize");
    world.group(
        "safe",
        json!({"selector": proof, "controller_labels": {prize: "1"}, "node_labels": {"a": "1"}}),
    );
    world.rule("r", json!({"groups": ["safe"], "node_labels": {"node-restriction.kubernetes.io/r": "1"}}));
    let mut honest = node("h", &format!("{proof}=1"));
    world.settle(&mut honest);
    assert_eq!(honest.labels.iter().filter(|(key, _)| key.starts_with("node-restriction")).count(), 3);

    let mut joiner = node("j", "nodeherd.io/join=safe");
    world.settle(&mut joiner);
    assert_eq!(keys(&joiner), "a=1 nodeherd.io/join=safe");
    let mut forger = nodeherd_core::model::node::Node { owned: honest.owned, ..node("f", "") };
    world.settle(&mut forger);
    assert_eq!(keys(&forger), "a=1");
}

#[test]
fn among_many_groups_the_winner_is_the_first_that_a_look_at_them_all_finds() {
    let selectors = ["a=1", "a in (1,2),b=1", "a=2,b!=1", "b", "!a", "a=1,b in (2,3),c=1", "c>0", "b=3"];
    let mut world = World::new();
    for (index, selector) in selectors.iter().enumerate() {
        world.group(&format!("g{index}"), json!({"selector": selector, "priority": index * 5 % 8}));
    }
    for number in 0..64 {
        let value = |(key, shift): (&str, u32)| {
            Some((number >> shift) % 4).filter(|it| *it > 0).map(|it| format!("{key}={it}"))
        };
        let labels: Vec<_> = [("a", 0), ("b", 2), ("c", 4)].into_iter().filter_map(value).collect();
        let node = node("n", &labels.join(" "));
        let matching = world
            .state
            .groups
            .values()
            .filter(|it| it.spec.selector.as_ref().is_some_and(|it| it.matches(&node.labels)));
        let (count, winner) = (matching.clone().count(), matching.max_by_key(|it| it.spec.priority));
        let plan = world.plan(&node);
        assert_eq!(plan.group.as_str(), winner.map_or("default-worker", |it| it.name.as_str()), "{labels:?}");
        assert_eq!(plan.notes.len(), count.saturating_sub(1), "{labels:?}");
    }
}
