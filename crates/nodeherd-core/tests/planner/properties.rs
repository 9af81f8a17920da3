//! Seeded histories of declarations, hand edits and passing time, checked apart from the planner.

use std::collections::{BTreeMap, BTreeSet};

use nodeherd_core::disruption::{Action, JobOutcome};
use nodeherd_core::model::keys::GATE;
use nodeherd_core::model::node::Node;
use nodeherd_core::plan::{Desired, Membership, Note};
use nodeherd_core::tracker::{Tracker, Work, WriteOutcome};
use nodeherd_core::validate;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::world::{World, keys, name, node, spec};

const LABELS: [&str; 5] = ["a", "b", "pool", "fact", "topology.kubernetes.io/zone"];
const TAINTS: [&str; 3] = ["t:NoSchedule", "t:NoExecute", "u:NoSchedule"];

#[derive(Debug, Clone)]
enum Step {
    Group(&'static str, Value),
    Rule(&'static str, Value),
    Retire(&'static str),
    Label(&'static str, Option<&'static str>),
    Taint(&'static str),
    Pass(i64),
    LoseStore,
}

fn source() -> impl Strategy<Value = Value> {
    let selector =
        proptest::option::of(select(&["fact", "!fact", "pool=1", "pool=2", "pool=1,fact", "pool!=1"][..]));
    let labels = (subsequence(&LABELS[..], 0..3), select(&["1", "2"][..]));
    let taints = (subsequence(&TAINTS[..], 0..3), select(&["", "=1"][..]));
    let leave_after = select(&["0s", "10m"][..]);
    (selector, any::<bool>(), labels, taints, leave_after).prop_map(|(selector, named, (keys, value), (taints, suffix), leave_after)| {
        let labels: BTreeMap<_, _> = keys.into_iter().map(|key| (key, value)).collect();
        let taints: Vec<_> = taints.iter().map(|taint| taint.replace(':', &format!("{suffix}:"))).collect();
        let nodes = if named { vec!["n"] } else { vec![] };
        json!({"selector": selector, "nodes": nodes, "node_labels": labels, "node_taints": taints, "leave_after": leave_after})
    })
}

fn step() -> impl Strategy<Value = Step> {
    let edited = [&LABELS[..], &["nodeherd.io/join", "node-role.kubernetes.io/control-plane"]].concat();
    prop_oneof![
        4 => (select(&["1", "2"][..]), source()).prop_map(|(name, fields)| Step::Group(name, fields)),
        1 => source().prop_map(|it| Step::Group("default-worker", json!({"node_taints": it["node_taints"]}))),
        3 => (select(&["r", "s"][..]), source(), 0..4).prop_map(|(name, mut fields, variant)| {
            fields["groups"] = if variant == 0 { json!(["1"]) } else { json!([]) };
            fields["include_control_plane"] = json!(variant == 1);
            Step::Rule(name, fields)
        }),
        1 => select(&["group/1", "group/2", "rule/r", "rule/s"][..]).prop_map(Step::Retire),
        5 => (select(edited), proptest::option::of(select(&["1", "2"][..]))).prop_map(|(key, value)| Step::Label(key, value)),
        2 => select(&TAINTS[..]).prop_map(Step::Taint),
        1 => select(&[60, 600][..]).prop_map(Step::Pass),
        1 => Just(Step::LoseStore),
    ]
}

/// Carries a step out, unless the API would refuse it.
fn take(step: Step, world: &mut World, current: &mut Node) {
    let before = world.state.clone();
    match step {
        Step::Group(group, fields) if validate::group(&name(group), &spec(fields.clone())).is_empty() => {
            world.group(group, fields);
        }
        Step::Rule(rule, fields) if validate::rule(&name(rule), &spec(fields.clone())).is_empty() => {
            world.rule(rule, fields);
        }
        Step::Group(..) | Step::Rule(..) => {}
        Step::Retire(owner) => world.retire(owner),
        Step::Label(key, Some(value)) => current.labels.set(key, Some(value)),
        Step::Label(key, None) => current.labels.set(key, None),
        Step::Taint(taint) => {
            match current.taints.iter().position(|it| format!("{}:{}", it.key, it.effect) == taint) {
                Some(index) => drop(current.taints.remove(index)),
                None => current.taints.extend(node("", taint).taints),
            }
        }
        Step::Pass(seconds) => world.pass(seconds),
        Step::LoseStore => world.state = World::new().state,
    }
    if !validate::together(&world.state).is_empty() {
        world.state = before;
    }
}

/// Each label and taint of a Node, by the name that the annotation gives it.
fn values(node: &Node) -> BTreeMap<String, String> {
    let taints =
        node.taints.iter().map(|taint| (format!("{}:{}", taint.key, taint.effect), taint.value.clone()));
    BTreeMap::from(node.labels.clone())
        .into_iter()
        .chain(taints)
        .filter(|(key, _)| key != "nodeherd.io/nodegroup")
        .collect()
}

fn listed(node: &Node) -> BTreeSet<String> {
    let record: Value = serde_json::from_str(node.owned.as_deref().unwrap_or("{}")).unwrap();
    let holdings = record["owners"].as_object().into_iter().flatten();
    let keys = holdings.flat_map(|(_, holding)| holding["keys"].as_array().cloned().unwrap_or_default());
    keys.map(|key| key.as_str().unwrap().into()).collect()
}

/// Carries out all that a tracker has to do, on Nodes that have no pods.
fn run_dry(tracker: &mut Tracker, now: jiff::Timestamp) {
    while let Some(work) = tracker.next_work(now) {
        match work {
            Work::Write(job) => tracker.finish(
                &job,
                WriteOutcome::Written(with_next_version(job.node.patched(&job.patch))),
                now,
            ),
            Work::Disruption(job) => {
                assert_eq!(job.action, Action::ListPods, "an empty Node needs no cordon");
                tracker.finish_job(&job, JobOutcome::Pods(Vec::new()), now);
            }
        }
    }
}

fn with_next_version(node: Node) -> Node {
    Node { resource_version: (node.resource_version.parse::<u64>().unwrap() + 1).to_string(), ..node }
}

proptest! {
    #![proptest_config(Config { cases: 800, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_tracker_that_plans_only_affected_nodes_ends_where_a_new_one_starts(steps in proptest::collection::vec(step(), 1..24)) {
        let mut world = World::new();
        let nodes = vec![node("n", ""), node("o", "pool=1"), node("p", "nodeherd.io/join=2 fact=1")];
        let mut tracker = Tracker::new(Desired::new(&world.state), nodes, world.now);
        for step in steps {
            let mut edited = tracker.nodes().next().unwrap().clone();
            take(step, &mut world, &mut edited);
            // Long enough that no run of hand edits counts as a fight.
            world.pass(61);
            tracker.see(with_next_version(edited), world.now);
            tracker.declare(tracker.desired().updated(&world.state), world.now);
            tracker.tick(world.now);
            run_dry(&mut tracker, world.now);

            let fresh = Tracker::new(Desired::new(&world.state), tracker.nodes().cloned().collect(), world.now);
            prop_assert!(fresh.is_idle());
            prop_assert_eq!(fresh.status(1), tracker.status(1));
        }
    }

    #[test]
    fn one_patch_is_enough_and_it_touches_only_what_is_declared_or_recorded(steps in proptest::collection::vec(step(), 1..24)) {
        let (mut world, mut current) = (World::new(), node("n", &format!("foreign=1 foreign:NoExecute {GATE}:NoSchedule")));
        for step in steps {
            take(step, &mut world, &mut current);
            let before = current.clone();
            let plan = world.settle(&mut current);
            let group = world.state.groups.get(&plan.group).and_then(|group| group.in_force()).map(nodeherd_core::model::spec::GroupSpec::keys);
            let rules = plan.rules.iter().map(|rule| world.state.rules[rule].spec.keys());
            let declared: Vec<_> = group.into_iter().chain(rules).flatten().map(|(key, value)| (key.to_string(), value.to_string())).collect();

            let (old, new) = (values(&before), values(&current));
            for key in old.keys().chain(new.keys()).filter(|key| old.get(*key) != new.get(*key)) {
                match new.get(key) {
                    Some(value) if before.owned.as_ref().is_some_and(|record| record.contains(&format!("{key:?}:{value:?}"))) => {}
                    Some(value) => prop_assert!(declared.contains(&(key.clone(), value.clone())), "{key} was written unasked"),
                    None if key.starts_with(GATE) => {}
                    None => prop_assert!(listed(&before).contains(key) && !key.starts_with("topology"), "{key} was not ours to remove"),
                }
            }
            prop_assert!(keys(&current).contains("foreign=1") && current.taints[0].key == "foreign");
            let is_clear = !matches!(plan.membership, Membership::Leaving(_))
                && !plan.notes.iter().any(|note| matches!(note, Note::Conflict { .. } | Note::Leaving(..)));
            for (key, value) in declared.iter().filter(|_| is_clear) {
                prop_assert_eq!(new.get(key), Some(value));
                prop_assert!(listed(&current).contains(key), "{key} is carried but not recorded");
            }
        }
    }
}
