//! Batches and pauses.

use nodeherd_core::model::keys::GATE;
use nodeherd_core::model::node::Node;
use nodeherd_core::model::scope::WriteScope;
use nodeherd_core::plan::Note;
use nodeherd_core::status::{Operation, Phase, Reason, group_condition, record_status};
use nodeherd_core::validate;
use serde_json::{Value, json};

use crate::rig::Rig;
use crate::world::{keys, name, node, spec};

fn paced(value: &str, batch: &str) -> Value {
    json!({"node_labels": {"v": value}, "rollout": {"batch": batch, "interval": "1m"}})
}

#[test]
fn a_change_goes_out_in_batches_an_interval_apart() {
    let mut rig = Rig::new(5);
    assert_eq!(rig.group(paced("1", "2")).run(59).with("v=1"), "n0 n1");
    let status = rig.status();
    assert_eq!((status.all.pending, status.all.queued), (3, 3));
    assert_eq!(status.delay(None).unwrap(), "the next batch of group g starts at 1970-01-01T01:01:00Z");
    assert_eq!(rig.run(1).with("v=1"), "n0 n1 n2 n3");
    assert_eq!(rig.run(60).with("v=1"), "n0 n1 n2 n3 n4");
    assert_eq!((rig.status().all.pending, rig.status().awaited_batches().count()), (0, 0));
}

#[test]
fn an_upgrade_does_not_cut_an_interval_short() {
    let status = Rig::new(5).group(paced("1", "2")).run(1).status();
    let advice = "this hashes the stored spec, so a new field of GroupSpec needs skip_serializing_if";
    assert_eq!(status.next_batches[&name("g")].version, 0x00a0_b801_9e8d, "{advice}");
}

#[test]
fn a_share_is_rounded_up() {
    assert_eq!(Rig::new(5).group(paced("1", "21%")).run(0).with("v=1"), "n0 n1");
}

#[test]
fn neither_a_restart_nor_another_change_nor_a_pause_cuts_an_interval_short() {
    let mut rig = Rig::new(3);
    rig.group(paced("1", "1")).run(10).restart();
    rig.run(10).world.rule("other", json!({"nodes": ["x"], "node_labels": {"r": "1"}}));
    rig.declare().run(10).pause(true).run(10).pause(false);
    assert_eq!(rig.run(19).with("v=1"), "n0");
    assert_eq!(rig.run(1).with("v=1"), "n0 n1");
}

#[test]
fn going_back_starts_at_once_and_touches_only_what_was_changed() {
    let mut rig = Rig::new(3);
    rig.group(json!({"node_labels": {"v": "1"}})).run(0).group(paced("2", "1")).run(5);
    assert_eq!(rig.with("v=2"), "n0");
    rig.events.clear();
    assert_eq!(rig.group(paced("1", "1")).run(0).with("v=1"), "n0 n1 n2");
    assert_eq!(rig.events, ["n0 Updated: group/g: set label v=1 (was \"2\")"]);
}

#[test]
fn new_nodes_and_repairs_wait_for_neither_batch_nor_pause() {
    let mut rig = Rig::new(3);
    rig.group(paced("1", "1")).run(5).pause(true).run(0);
    rig.put(Node { created_at: rig.world.now, ..node("fresh", "pool=a") });
    rig.put(node("gated", &format!("pool=a {GATE}:NoSchedule")));
    let mut drifted = rig.nodes["n0"].clone();
    drifted.labels.set("v", None);
    rig.put(drifted);
    assert_eq!(rig.run(600).with("v=1"), "fresh gated n0");
    assert_eq!((keys(&rig.nodes["gated"]).as_str(), rig.status().all.paused), ("pool=a v=1", 2));
    assert_eq!(rig.pause(false).run(60).with("v=1"), "fresh gated n0 n1 n2");
}

#[test]
fn a_rule_reaches_a_node_that_waits_and_is_shed_again() {
    let mut rig = Rig::new(1);
    rig.group(json!({"node_labels": {"old": "1"}}))
        .run(0)
        .pause(true)
        .group(json!({"node_labels": {"v": "1"}}));
    rig.world.rule("r", json!({"nodes": ["*"], "node_taints": ["sick:NoSchedule"]}));
    assert_eq!(keys(&rig.declare().run(0).nodes["n0"]), "old=1 pool=a sick:NoSchedule");
    rig.world.retire("rule/r");
    assert_eq!(keys(&rig.declare().run(0).nodes["n0"]), "old=1 pool=a");
    assert!(!rig.status().sources.contains_key(&"rule/r".parse().unwrap()));
    assert_eq!(keys(&rig.pause(false).run(0).nodes["n0"]), "pool=a v=1");
}

#[test]
fn a_taint_stays_until_the_one_that_follows_it_is_on() {
    let mut rig = Rig::new(1);
    rig.world.rule("r", json!({"nodes": ["*"], "node_taints": ["old:NoSchedule"]}));
    rig.group(json!({})).run(0).pause(true).world.retire("rule/r");
    assert_eq!(
        keys(&rig.group(json!({"node_taints": ["new:NoSchedule"]})).run(0).nodes["n0"]),
        "pool=a old:NoSchedule"
    );
    assert_eq!(keys(&rig.pause(false).run(0).nodes["n0"]), "pool=a new:NoSchedule");
}

#[test]
fn nodes_leave_a_deleted_group_at_its_pace_though_it_was_paused() {
    let mut rig = Rig::new(2);
    rig.group(paced("1", "1")).run(60).pause(true).world.retire("group/g");
    assert_eq!(rig.declare().run(59).with("v=1"), "n1");
    assert_eq!(rig.run(1).with("v=1"), "");
}

#[test]
fn a_refused_node_does_not_hold_up_the_next_batch() {
    let mut rig = Rig::new(2);
    rig.refused.insert("n0".into());
    assert_eq!(rig.group(paced("1", "1")).run(60).with("v=1"), "n1");
    assert_eq!(rig.events[0], "n0 OutOfStep: no");
}

#[test]
fn a_plan_and_the_status_say_what_waits() {
    let mut rig = Rig::new(2);
    rig.group(paced("1", "1")).run(0);
    assert_eq!(rig.world.plan(&rig.nodes["n1"]).notes, [Note::Paced(name("g"), "1, 1m apart".into())]);
    let status = rig.pause(true).run(0).status();
    assert_eq!(rig.world.plan(&rig.nodes["n1"]).notes, [Note::GroupPaused(name("g"))]);
    record_status(&mut rig.world.state, status, &WriteScope::All, jiff::Timestamp::UNIX_EPOCH);
    let condition = group_condition(&rig.world.state, &rig.world.state.groups["g"]);
    assert_eq!(
        (condition.operation, condition.phase(), condition.reason),
        (Operation::Create, Phase::Reconciling, Reason::Paused)
    );
    assert_eq!(condition.message.unwrap(), "paused, with 1 node still to change");
}

#[test]
fn a_pace_that_would_never_finish_is_refused() {
    for (rollout, words) in [
        (json!({"batch": "0%"}), "a batch of 0"),
        (json!({"batch": "1", "interval": "never"}), "never come"),
        (json!({"interval": "1m"}), "set `batch` too"),
    ] {
        let problems = validate::group(&name("g"), &spec(json!({"rollout": rollout})));
        assert!(problems.iter().any(|it| it.is_error() && it.message.contains(words)), "{problems:?}");
    }
}

#[test]
fn a_change_to_many_nodes_is_told_on_only_the_first_hundred() {
    let mut rig = Rig::new(150);
    rig.group(json!({"node_labels": {"v": "1"}})).run(0);
    assert_eq!((rig.with("v=1").split(' ').count(), rig.events.len()), (150, 100));
}

#[test]
fn a_node_whose_write_for_a_rule_is_refused_still_waits_for_its_batch() {
    let mut rig = Rig::new(3);
    rig.refused.insert("n2".into());
    rig.world.rule("r", json!({"nodes": ["*"], "node_labels": {"r": "1"}}));
    rig.group(paced("1", "1")).run(5).refused.clear();
    assert_eq!((rig.run(20).with("r=1"), rig.with("v=1")), ("n0 n1 n2".into(), "n0".into()));
}

#[test]
fn an_interval_outlasts_a_pause_with_no_server_and_a_resize() {
    let mut rig = Rig::new(2);
    rig.group(paced("1", "1")).run(1).pause(true).run(1).restart();
    let mut resized = paced("1", "1");
    resized["node_count"] = 7.into();
    assert_eq!(rig.run(1).pause(false).group(resized).run(50).with("v=1"), "n0");
}

#[test]
fn a_node_that_waits_leaves_a_rule_on_time() {
    let mut rig = Rig::new(0);
    rig.put(node("n", "pool=a sick=1"));
    rig.world.rule("r", json!({"selector": "sick", "node_taints": ["sick:NoSchedule"], "leave_after": "1m"}));
    rig.group(json!({})).run(0).pause(true).group(json!({"node_labels": {"v": "1"}})).run(0);
    let mut well = rig.nodes["n"].clone();
    well.labels.set("sick", None);
    rig.put(well);
    assert_eq!(rig.run(59).with("sick:NoSchedule"), "n");
    assert_eq!(keys(&rig.run(1).nodes["n"]), "pool=a");
}
