//! The loop's memory: retries, stale events, fights, and when a deletion is done.

use nodeherd_core::model::node::Node;
use nodeherd_core::model::scope::WriteScope;
use nodeherd_core::model::status::Outage;
use nodeherd_core::plan::Desired;
use nodeherd_core::retry::WriteFailure;
use nodeherd_core::status::{Operation, count_nodes, group_condition, record_status};
use nodeherd_core::tracker::{Tracker, WriteOutcome};
use serde_json::json;

use crate::world::{World, keys, node};

fn tracking(names: &[&str]) -> (World, Tracker) {
    let mut world = World::new();
    world.group("g", json!({"nodes": ["*"], "node_labels": {"a": "1", "b": "1"}}));
    let nodes = names.iter().map(|name| node(name, "")).collect();
    let tracker = Tracker::new(Desired::new(&world.state), nodes, world.now);
    (world, tracker)
}

fn later(node: &Node) -> Node {
    Node { resource_version: (node.resource_version.parse::<u64>().unwrap() + 1).to_string(), ..node.clone() }
}

/// The next write. No test here has a NoExecute taint, so no pods are looked at.
fn next_write(tracker: &mut Tracker, now: jiff::Timestamp) -> Option<nodeherd_core::tracker::NodeWrite> {
    match tracker.next_work(now)? {
        nodeherd_core::tracker::Work::Write(job) => Some(*job),
        other @ nodeherd_core::tracker::Work::Disruption(_) => panic!("{other:?}"),
    }
}

/// Makes the next write, and returns the Node afterwards.
fn write(world: &World, tracker: &mut Tracker) -> Option<Node> {
    let job = next_write(tracker, world.now)?;
    let written = later(&job.node.patched(&job.patch));
    tracker.finish(&job, WriteOutcome::Written(written.clone()), world.now);
    Some(written)
}

#[test]
fn a_refused_node_is_reported_and_retried_while_the_rest_converge() {
    let (mut world, mut tracker) = tracking(&["bad", "good"]);
    let job = next_write(&mut tracker, world.now).unwrap();
    tracker.finish(&job, WriteOutcome::Failed(WriteFailure::Refused, "no".into()), world.now);
    assert_eq!(write(&world, &mut tracker).unwrap().name, "good");
    assert!(next_write(&mut tracker, world.now).is_none());
    let status = tracker.status(1);
    assert_eq!((status.all.pending, status.failure("bad").as_deref()), (0, Some("no")));
    world.pass(1);
    tracker.tick(world.now);
    assert_eq!(write(&world, &mut tracker).unwrap().name, "bad");
    assert_eq!(tracker.status(1).all.failed, 0);
}

#[test]
fn every_refused_node_shows_as_failed_though_only_some_reasons_are_kept() {
    let names: Vec<_> = (0..13).map(|index| format!("n{index:02}")).collect();
    let (world, mut tracker) = tracking(&names.iter().map(String::as_str).collect::<Vec<_>>());
    for _ in 0..12 {
        let job = next_write(&mut tracker, world.now).unwrap();
        tracker.finish(
            &job,
            WriteOutcome::Failed(WriteFailure::Refused, format!("no {}", job.node.name)),
            world.now,
        );
    }
    let status = tracker.status(1);
    assert_eq!(
        ["n09", "n11", "n12"].map(|node| status.failure(node)),
        [Some("no n09".into()), Some("no n11".into()), None]
    );
    assert_eq!(status.more_failures.len(), 1, "Nodes that fail alike share a reason");
}

#[test]
fn a_late_event_causes_no_write_and_a_late_reply_revives_no_node() {
    let (world, mut tracker) = tracking(&["n", "o"]);
    write(&world, &mut tracker);
    assert!(!tracker.see(node("n", ""), world.now));
    let job = next_write(&mut tracker, world.now).unwrap();
    tracker.forget(&job.node);
    tracker.finish(&job, WriteOutcome::Written(later(&job.node)), world.now);
    assert_eq!((next_write(&mut tracker, world.now).is_none(), tracker.status(1).all.nodes), (true, 1));
}

#[test]
fn a_node_that_joins_goes_ahead_of_the_bulk() {
    let (world, mut tracker) = tracking(&["a", "b"]);
    tracker.see(node("z", ""), world.now);
    assert_eq!(write(&world, &mut tracker).unwrap().name, "z");
}

#[test]
fn after_five_rewrites_in_a_minute_one_key_is_left_alone_and_the_rival_named() {
    let (mut world, mut tracker) = tracking(&["n"]);
    let mut current = write(&world, &mut tracker).unwrap();
    let mut rewrites = 0;
    loop {
        current = later(&current);
        current.labels.set("a", Some("theirs"));
        tracker.see(current.clone(), world.now);
        let Some(written) = write(&world, &mut tracker) else { break };
        (current, rewrites) = (written, rewrites + 1);
        assert!(rewrites <= 5);
    }
    assert_eq!(rewrites, 5);
    let (asked, key) = tracker.next_inquiry().unwrap();
    tracker.blame(&asked, key.as_ref(), "rival", world.now);
    assert!(
        tracker.status(1).failure("n").unwrap().contains("field manager \"rival\" keeps undoing label a")
    );

    current = later(&current);
    current.labels.set("b", None);
    tracker.see(current, world.now);
    assert_eq!(keys(&write(&world, &mut tracker).unwrap()), "a=theirs b=1");
    world.pass(300);
    tracker.tick(world.now);
    assert_eq!(keys(&write(&world, &mut tracker).unwrap()), "a=1 b=1");
}

#[test]
fn many_changes_of_mind_are_no_fight() {
    let (mut world, mut tracker) = tracking(&["n"]);
    for round in 0..20 {
        let value = (round % 2).to_string();
        world.group("g", json!({"nodes": ["*"], "node_labels": {"a": value}}));
        tracker.declare(Desired::new(&world.state), world.now);
        assert_eq!(write(&world, &mut tracker).unwrap().labels.get("a").unwrap(), value);
    }
}

#[test]
fn a_deleted_group_is_forgotten_only_on_a_full_and_current_view_without_its_keys() {
    let (mut world, mut tracker) = tracking(&["n"]);
    write(&world, &mut tracker);
    world.retire("group/g");
    let generation = world.state.cluster.generation;
    tracker.declare(Desired::new(&world.state), world.now);
    let blind = count_nodes(generation, []).during(Outage {
        generation,
        message: "down".into(),
        needs_new_plan: false,
    });
    for status in [tracker.status(generation), count_nodes(generation - 1, []), blind] {
        record_status(&mut world.state, status, &WriteScope::All, jiff::Timestamp::UNIX_EPOCH);
        assert_eq!(group_condition(&world.state, &world.state.groups["g"]).operation, Operation::Delete);
    }
    write(&world, &mut tracker);
    record_status(
        &mut world.state,
        tracker.status(generation),
        &WriteScope::All,
        jiff::Timestamp::UNIX_EPOCH,
    );
    assert_eq!((world.state.group("g"), world.state.cluster.retired.len()), (None, 0));
}

#[test]
fn an_edit_of_a_rule_is_no_leave_to_rewrite_the_keys_of_a_group_of_the_same_name() {
    let (world, mut tracker) = tracking(&["n1"]);
    let mut node = write(&world, &mut tracker).unwrap();
    node.labels.set("a", Some("from-newer-files"));
    let writes = |owner: &str| {
        let scope = WriteScope::of([owner.parse().unwrap()]);
        Desired::new(&world.state).limited_to(&scope).plan(&node, &[], world.now).patch.is_some()
    };
    assert_eq!([writes("group/g"), writes("rule/g")], [true, false]);
}

#[test]
fn an_edit_plans_only_the_nodes_that_it_can_affect() {
    let mut world = World::new();
    let names: Vec<_> = (0..50).map(|number| format!("n{number}")).collect();
    for name in &names {
        world.rule(name, json!({"nodes": [name], "node_labels": {"asset": name}}));
    }
    world.group("g", json!({"nodes": ["n1"], "node_labels": {"a": "1"}}));
    let nodes = names.iter().map(|name| node(name, "")).collect();
    let mut tracker = Tracker::new(Desired::new(&world.state), nodes, world.now);
    while write(&world, &mut tracker).is_some() {}

    world.group("g", json!({"nodes": ["n2"], "node_labels": {"a": "1"}}));
    assert_eq!(tracker.declare(tracker.desired().updated(&world.state), world.now), 2);
    let written: Vec<_> = std::iter::from_fn(|| write(&world, &mut tracker)).map(|node| node.name).collect();
    assert_eq!(written, ["n1", "n2"]);

    world.rule("n7", json!({"nodes": ["n7"], "node_labels": {"asset": "new"}}));
    assert_eq!(tracker.declare(tracker.desired().updated(&world.state), world.now), 1);
}
