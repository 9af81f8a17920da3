//! Explanations of Nodes and of the metadata of their machines.

#[allow(dead_code, reason = "the planner's tests use the rest")]
#[path = "planner/world.rs"]
mod world;

use jiff::Timestamp;
use nodeherd_core::hosts::Fleet;
use nodeherd_core::machine::metadata::key_mark;
use nodeherd_core::machine::{
    self, MachineListing, MachineListings, Marks, ObservedMachine, Power, StepHistory, Template,
    adopt_machines,
};
use nodeherd_core::model::machine::{HostOrRegion, ProviderScope};
use nodeherd_core::model::machine_name::{Namer, group_mark};
use nodeherd_core::model::node::Node;
use nodeherd_core::plan::Desired;
use nodeherd_core::plan::explain::{Explanation, KeyExplanation, KeyState, MatchExplanation, MatchVerdict};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::world::{World, name, node};

fn explain(world: &World, node: &Node) -> Explanation {
    Desired::new(&world.state).explain(&world.state, node, world.now)
}

#[track_caller]
fn verdict(all: &[MatchExplanation], name: &str) -> String {
    let found = all.iter().find(|it| it.name.as_str() == name).unwrap();
    format!("{}: {}", word(found.fit), found.reasons.join("; "))
}

#[track_caller]
fn account<'a>(all: &'a [KeyExplanation], key: &str) -> &'a KeyExplanation {
    all.iter().find(|it| it.key == key).unwrap()
}

/// Its state, its sources, and what it overrides.
#[track_caller]
fn story(all: &[KeyExplanation], key: &str) -> String {
    let KeyExplanation { arrival, origins, overrides, .. } = account(all, key);
    let from = origins.iter().map(|it| format!("{}.{}", it.owner, it.field.as_deref().unwrap_or("-")));
    let over = overrides.iter().map(|it| format!("over {}={}", it.key, it.value));
    [word(arrival)].into_iter().chain(from).chain(over).collect::<Vec<_>>().join(" ")
}

#[test]
fn each_other_group_says_which_requirement_fails_or_who_outranks_it() {
    let mut world = World::new();
    world
        .group("a", json!({"selector": "x=1", "priority": 5}))
        .group("b", json!({"selector": "x", "priority": 5}));
    world.group("c", json!({"selector": "x>0"})).group("d", json!({"nodes": ["m-*"]})).group("e", json!({}));
    world.group("f", json!({"selector": "x in (2,3),y,z notin (1,2)"}));
    let groups = explain(&world, &node("n", "x=1")).groups;
    assert_eq!(groups[0].name.as_str(), "a");
    let expected = [
        ("a", "holds: the node matches x=1"),
        ("b", "outranked: the node matches x; but a has the same priority, 5, and its name comes first"),
        ("c", "outranked: the node matches x>0; but a has the higher priority, 5 against 0"),
        ("d", "misses: the node's name does not match m-*"),
        ("e", "misses: the node lacks the label nodeherd.io/join=e"),
        ("f", "misses: x in (2,3) fails: the value is \"1\"; y fails: the node has no such label"),
    ];
    assert_eq!(
        expected.map(|(group, _)| (group, verdict(&groups, group))),
        expected.map(|(group, text)| (group, text.into()))
    );

    let groups = explain(&world, &node("m-1", "x=1 nodeherd.io/join=e")).groups;
    assert_eq!(verdict(&groups, "d"), "holds: the node's name matches m-*");
    assert!(verdict(&groups, "e").ends_with("but d claims it by name, which outranks a claim by join-label"));
}

#[test]
fn rules_say_how_they_match_and_the_control_plane_is_out_of_reach() {
    let mut world = World::new();
    world.group("gpu", json!({"nodes": ["*"], "node_labels": {"pool": "gpu"}}));
    world.rule("all", json!({"nodes": ["*"]})).rule("of", json!({"groups": ["gpu"]}));
    world.rule("other", json!({"groups": ["web"]})).rule("soon", json!({"selector": "pool=gpu"}));
    let rules = explain(&world, &node("n", "")).rules;
    assert_eq!(verdict(&rules, "of"), "holds: gpu is among its groups");
    assert_eq!(verdict(&rules, "other"), "misses: gpu is not among its groups: web");
    assert!(verdict(&rules, "soon").ends_with("with the labels that it is about to be given"));

    let master = explain(&world, &node("n", "node-role.kubernetes.io/control-plane="));
    assert!(verdict(&master.groups, "gpu").starts_with("excluded: "));
    assert!(verdict(&master.rules, "all").ends_with("only with includeControlPlane: true"));
}

#[test]
fn a_key_is_pending_then_arrived_then_removing_and_the_rest_is_not_ours() {
    let mut world = World::new();
    let labels = json!({"a": "1", "kubernetes.io/os": "linux"});
    let fields = json!({"nodes": ["n"], "node_labels": labels, "controller_labels": {"c": "1"}, "node_taints": ["t=1:NoSchedule"]});
    world.group("my pool", fields).rule("r", json!({"nodes": ["n"], "node_labels": {"c": "1"}}));
    let mut n = node("n", "a=theirs foreign=1 other=1:NoExecute");
    let before = explain(&world, &n);
    assert_eq!(story(&before.labels, "a"), "pending group/my pool.node_labels over a=theirs");
    assert_eq!(story(&before.labels, "kubernetes.io/os"), "not-written group/my pool.node_labels");
    assert_eq!(story(&before.taints, "t:NoSchedule"), "pending group/my pool.node_taints");
    assert_eq!(account(&before.labels, "nodeherd.io/nodegroup").sanitised_from.as_deref(), Some("my pool"));
    assert_eq!(
        account(&explain(&world, &Node { paused: true, ..n.clone() }).labels, "c").arrival,
        KeyState::Blocked
    );

    world.settle(&mut n);
    let after = explain(&world, &n);
    assert_eq!(story(&after.labels, "c"), "arrived group/my pool.controller_labels rule/r.node_labels");
    assert_eq!([story(&after.labels, "foreign"), story(&after.taints, "other:NoExecute")], ["foreign"; 2]);
    assert_eq!(story(&explain(&World::new(), &n).labels, "a"), "orphaned group/my pool.-");

    world.group("my pool", json!({"nodes": ["n"]}));
    assert_eq!(
        story(&explain(&world, &n).labels, "a"),
        "pending group/my pool.-",
        "it gets its old value back"
    );
    assert_eq!(story(&explain(&world, &n).taints, "t:NoSchedule"), "removing group/my pool.-");
    world.state.cluster.paused.insert(name("my pool"));
    assert_eq!(story(&explain(&world, &n).labels, "a"), "blocked group/my pool.-");
}

#[test]
fn a_conflict_and_a_withheld_label_are_blocked_with_the_planners_reason() {
    const RESTRICTED: &str = "node-restriction.kubernetes.io/x";
    let mut world = World::new();
    world.group(
        "g",
        json!({"selector": "s", "controller_labels": {RESTRICTED: "1"}, "node_labels": {"a": "1"}}),
    );
    world.rule("r", json!({"nodes": ["n"], "node_labels": {"a": "2"}}));
    let Explanation { labels, plan, .. } = explain(&world, &node("n", "s=1"));
    assert_eq!(story(&labels, "a"), "blocked group/g.node_labels rule/r.node_labels");
    assert_eq!(story(&labels, RESTRICTED), "blocked group/g.controller_labels");
    for key in ["a", RESTRICTED] {
        assert!(plan.notes.iter().any(|note| Some(note.to_string()) == account(&labels, key).remark));
    }
}

#[test]
fn a_source_that_the_node_is_leaving_says_until_when_and_is_overridden() {
    let mut world = World::new();
    world.group("g", json!({"selector": "s=1", "node_labels": {"a": "old"}}));
    world.rule("r", json!({"selector": "s=2", "node_labels": {"a": "new"}}));
    let mut n = node("n", "s=1");
    world.settle(&mut n);
    n.labels.set("s", Some("2"));
    world.settle(&mut n);
    let Explanation { groups, labels, .. } = explain(&world, &n);
    assert!(
        verdict(&groups, "g")
            .ends_with("(s=1 fails: the value is \"2\"), and stays until 1970-01-01T00:10:00Z")
    );
    assert_eq!(story(&labels, "a"), "arrived rule/r.node_labels over a=old");
}

fn pool(more: &Value) -> Value {
    let mut fields =
        json!({"driver": {"lxd": {}}, "image_id": "i", "node_labels": {"example.com/env": "a", "empty": ""}});
    fields.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    fields
}

#[test]
fn under_replace_a_new_value_awaits_the_next_machine() {
    let mut world = World::new();
    let fields =
        |value: &str| pool(&json!({"node_labels": {"a": value}, "rollout": {"strategy": "replace"}}));
    world.group("pool", fields("1"));
    let mut n = node(Namer::new("k", &name("pool")).name("seed").as_str(), "");
    world.settle(&mut n);
    world.group("pool", fields("2"));
    let Explanation { groups, labels, .. } = explain(&world, &n);
    assert_eq!(verdict(&groups, "pool"), "holds: the group made its machine");
    let KeyExplanation { value, wanted, arrival, .. } = account(&labels, "a");
    assert_eq!(
        (value.as_deref(), wanted.as_deref(), *arrival),
        (Some("1"), Some("2"), KeyState::AwaitsReplacement)
    );
}

#[test]
fn metadata_says_how_it_was_sanitised_what_it_beat_and_whether_it_is_there() {
    let mut world = World::new();
    let own = json!([{"name": "example.com env", "value": "b"}, {"name": "example.com:env", "value": "c"}, {"name": "example.com+env", "value": "d"}]);
    world.group("pool", pool(&json!({"machine_labels": own})));
    let template = Template::new(&world.state, world.state.group("pool").unwrap()).unwrap();
    let has =
        [("example.com-env", "d"), ("example.com env", "stale"), ("dropped", "1"), ("admin_pass", "secret")];
    let marks = Marks {
        cluster: "k".into(),
        group: group_mark(&name("pool")),
        machine: "m".into(),
        revision: template.revision,
        keys: has[..3].iter().map(|(key, _)| key_mark(key)).collect(),
    };
    let (location, created_at, metadata) =
        (HostOrRegion::Host(2), Timestamp::now(), has.map(|(k, v)| (k.into(), v.into())).into());
    let seen = ObservedMachine {
        marks,
        location: location.clone(),
        zone: None,
        host_id: None,
        id: None,
        created_at,
        power: Power::Running,
        metadata,
    };
    let listing =
        MachineListing { reached: [location].into(), machines: vec![seen], ..MachineListing::default() };
    let listings = MachineListings::from([(ProviderScope::Lxd("default".into()), listing)]);
    adopt_machines(&mut world.state, &listings);
    let explain = |world: &World, listings: &MachineListings| {
        machine::PlannerInput::new(listings, [], &Fleet::default(), &StepHistory::default(), created_at)
            .explain_metadata(&world.state, "m")
            .unwrap()
    };

    let all = explain(&world, &listings);
    assert_eq!(story(&all, "example.com-env"), "arrived group/pool.machine_labels over example.com/env=a");
    assert_eq!(account(&all, "example.com-env").sanitised_from.as_deref(), Some("example.com+env"));
    let states = ["example.com env", "example.com:env", "dropped", "empty", "admin_pass"]
        .map(|key| account(&all, key).arrival);
    assert_eq!(
        states,
        [KeyState::Pending, KeyState::Pending, KeyState::Removing, KeyState::NotWritten, KeyState::Foreign]
    );
    assert!(!format!("{all:?}").contains("secret"));
    assert_eq!(
        account(&explain(&world, &MachineListings::new()), "example.com-env").arrival,
        KeyState::Unknown
    );

    world.group("pool", pool(&json!({"image_id": "next"})));
    let all = explain(&world, &listings);
    assert_eq!(
        ["example.com-env", "dropped"].map(|key| account(&all, key).arrival),
        [KeyState::AwaitsReplacement; 2]
    );
}

fn source() -> impl Strategy<Value = Value> {
    let selector = prop::option::of(prop::sample::select(&["s=1", "s!=1", "t,s in (1,2)", "!t"][..]));
    let labels = prop::collection::btree_map("[abc]", "[12]", 0..3);
    (selector, prop::collection::vec("[mn]", 0..2), labels).prop_map(
        |(selector, nodes, labels)| json!({"selector": selector, "nodes": nodes, "node_labels": labels}),
    )
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(9), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn an_explanation_never_contradicts_the_plan(
        rounds in prop::collection::vec((prop::array::uniform4(source()), "(s=[12] )?(t=1 )?(a=[13])?"), 1..4),
    ) {
        let (mut world, mut n) = (World::new(), node("n", ""));
        for ([a, b, c, d], keys) in rounds {
            world.group("a", a).group("b", b).rule("c", c).rule("d", d);
            n.labels.edit(node("n", &keys).labels.iter().map(|(key, value)| (key, Some(value))));
            let Explanation { groups, rules, labels, .. } = explain(&world, &n);
            let (before, plan) = (n.clone(), world.settle(&mut n));
            let holding = |all: &[MatchExplanation]| all.iter().filter(|it| it.fit == MatchVerdict::Holds).map(|it| it.name.clone()).collect::<Vec<_>>();
            prop_assert_eq!((holding(&groups), holding(&rules)), (vec![plan.group], plan.rules));
            prop_assert!(groups.len() == 4 && groups.iter().all(|it| !it.reasons.is_empty()));
            prop_assert!(before.labels.iter().all(|(key, _)| labels.iter().any(|it| it.key == key)));
            for KeyExplanation { key, value, wanted, arrival, .. } in &labels {
                let end = match arrival {
                    KeyState::Pending | KeyState::Arrived => wanted,
                    KeyState::Removing => &None,
                    _ => value,
                };
                prop_assert_eq!(n.labels.get(key), end.as_deref(), "{} is {:?}", key, arrival);
            }
        }
    }
}

fn word(variant: impl std::fmt::Debug) -> String {
    heck::AsKebabCase(format!("{variant:?}")).to_string()
}
