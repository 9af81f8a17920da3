//! Draining a Node before it gets a NoExecute taint.

use nodeherd_core::model::keys::GATE;
use nodeherd_core::model::node::{Node, Readiness};
use nodeherd_core::model::pod::PodPhase;
use nodeherd_core::model::scope::WriteScope;
use nodeherd_core::model::toleration::Toleration;
use nodeherd_core::status::{Operation, Phase, Reason, group_condition, record_status};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::rig::Rig;
use crate::world::{keys, node};

const TAINT: &str = "out:NoExecute";

fn evicting(rollout: &Value) -> Value {
    json!({"node_labels": {"v": "1"}, "node_taints": [TAINT], "rollout": rollout})
}

fn tolerating(key: &str, effect: &str, seconds: Option<i64>) -> Vec<Toleration> {
    let (key, effect, operator) = (key.into(), effect.into(), "Exists".into());
    vec![Toleration { key, effect, operator, toleration_seconds: seconds, ..Toleration::default() }]
}

#[test]
fn only_the_pods_that_the_taint_would_delete_at_once_are_evicted() {
    let mut rig = Rig::with_pods(1);
    rig.pod("n0", "daemon").is_fixture = true;
    rig.pod("n0", "done").phase = PodPhase::Ended { code: Some(0), output: String::new() };
    rig.pod("n0", "tolerant").tolerations = tolerating("out", "", None);
    rig.pod("n0", "lingering").tolerations = tolerating("", "NoExecute", Some(30));
    assert_eq!(keys(&rig.group(evicting(&json!({}))).run(1).nodes["n0"]), format!("pool=a v=1 {TAINT}"));
    assert_eq!(
        (rig.pods.evicted, rig.struck),
        (vec!["p0".to_owned()], ["daemon", "done"].map(String::from).to_vec())
    );
    assert_eq!(
        rig.events,
        [
            "n0 Draining: Evicting its pods, before group/g gives it a NoExecute taint",
            "n0 Updated: group/g: added label v=1, added taint out:NoExecute"
        ]
    );
}

#[test]
fn so_many_nodes_are_drained_at_a_time_and_at_least_one() {
    for (most, held) in [("0", 1), ("2", 2), ("50%", 3), ("1%", 1)] {
        let mut rig = Rig::with_pods(7);
        rig.group(evicting(&json!({"max_unavailable": most}))).run(10);
        assert_eq!(
            (rig.most_cordoned, rig.pods.evicted.len(), rig.cordoned()),
            (held, 7, String::new()),
            "{most}"
        );
    }
}

#[test]
fn a_blocked_eviction_is_named_and_holds_up_only_nodes_with_pods() {
    let mut rig = Rig::with_pods(2);
    rig.refused.insert("p0".into());
    rig.put(Node { readiness: Readiness::Ready, ..node("vacant", "pool=a") });
    rig.group(evicting(&json!({}))).run(30);
    rig.put(node("gated", &format!("pool=a {GATE}:NoSchedule")));
    rig.pod("gated", "early");
    assert_eq!((rig.run(0).cordoned(), rig.with(TAINT)), ("n0".into(), "gated vacant".into()));
    let status = rig.status();
    assert_eq!(status.delay(None).unwrap(), "draining n0: pod ns/p0 cannot be evicted: no pod to spare");
    assert_eq!((status.all.pending, status.all.draining, status.all.queued), (2, 1, 1));
    assert_eq!(rig.events.iter().filter(|event| event.contains("EvictionBlocked")).count(), 1);
    rig.refused.clear();
    assert_eq!(
        rig.edit("gated", |node| node.readiness = Readiness::Ready).run(5).with(TAINT),
        "gated n0 n1 vacant"
    );
}

#[test]
fn a_drain_that_times_out_fails_unless_it_may_be_forced_and_a_restart_keeps_its_clock() {
    let mut rig = Rig::with_pods(1);
    rig.refused.insert("p0".into());
    rig.group(evicting(&json!({"drain_timeout": "1m"}))).run(40).restart();
    assert_eq!(rig.run(15).status().all.failed, 0);
    assert!(rig.run(10).status().failure("n0").unwrap().contains("within 1m; pod ns/p0 cannot be evicted"));
    rig.group(evicting(&json!({"drain_timeout": "1m", "force_drain": true}))).run(0);
    assert_eq!((rig.with(TAINT), rig.struck), ("n0".into(), vec!["p0".to_owned()]));
}

#[test]
fn a_pod_that_comes_in_spite_of_the_cordon_is_not_waited_for() {
    let mut rig = Rig::with_pods(1);
    rig.group(evicting(&json!({}))).run(0).world.pass(1);
    rig.pod("n0", "again").tolerations = tolerating("", "NoSchedule", None);
    rig.refused.insert("again".into());
    assert_eq!(rig.run(1).with(TAINT), "n0");
}

#[test]
fn a_pod_that_is_ending_is_waited_for_until_its_grace_period_is_over() {
    let mut rig = Rig::with_pods(1);
    rig.refused.insert("p0".into());
    rig.group(evicting(&json!({}))).run(0);
    let pod = &mut rig.pods.all[0].1;
    pod.deadline = Some(rig.world.now + jiff::SignedDuration::from_secs(30));
    assert_eq!(rig.run(29).status().drains["n0"].text, "waiting for pod ns/p0 to end");
    assert_eq!(rig.run(1).with(TAINT), "n0");
}

#[test]
fn taking_the_change_back_drops_the_cordon_even_in_a_pause_which_stops_evictions() {
    let mut rig = Rig::with_pods(2);
    rig.refused.insert("p0".into());
    rig.group(evicting(&json!({}))).run(3).pause(true).refused.clear();
    assert_eq!((rig.run(30).cordoned(), rig.pods.evicted.len()), ("n0".into(), 0));
    assert_eq!(keys(&rig.group(json!({"node_labels": {"v": "2"}})).run(0).nodes["n0"]), "pool=a");
}

#[test]
fn a_rule_drains_by_the_budget_of_each_nodes_group() {
    let mut rig = Rig::with_pods(4);
    rig.group(json!({"rollout": {"max_unavailable": "2"}})).run(0);
    rig.world.rule("r", json!({"groups": ["g"], "node_taints": [TAINT]}));
    rig.declare().run(5);
    assert_eq!((rig.most_cordoned, rig.pods.evicted.len(), rig.struck.len()), (2, 4, 0));
}

#[test]
fn a_rival_that_keeps_taking_the_cordon_off_is_not_fought() {
    let mut rig = Rig::with_pods(1);
    rig.refused.insert("p0".into());
    rig.group(evicting(&json!({}))).run(0);
    for _ in 0..8 {
        let mut stripped = rig.nodes["n0"].clone();
        stripped.unschedulable = false;
        rig.put(stripped);
        rig.run(2);
    }
    assert_eq!(rig.cordoned(), "");
    assert!(rig.status().failure("n0").unwrap().contains("keeps lifting its cordon"));
}

#[test]
fn a_node_that_was_vacant_before_a_pause_is_looked_at_again() {
    let mut rig = Rig::new(1);
    assert!(rig.group(evicting(&json!({}))).step());
    rig.pause(true).run(5).pod("n0", "meanwhile");
    rig.pause(false).run(2);
    assert_eq!((rig.pods.evicted, rig.struck.len()), (vec!["meanwhile".to_owned()], 0));
}

#[test]
fn a_young_node_that_has_been_complete_is_drained() {
    let mut rig = Rig::new(0);
    rig.group(evicting(&json!({}))).run(5);
    let mut young = Node { created_at: rig.world.now, readiness: Readiness::Ready, ..node("young", "") };
    rig.put(young.clone());
    rig.run(60).pod("young", "p");
    young.labels.set("pool", Some("a"));
    rig.put(young);
    assert_eq!((rig.run(2).pods.evicted.len(), rig.struck.len()), (1, 0));
}

#[test]
fn a_young_node_is_not_struck_by_a_pause_or_a_restart_in_its_drain() {
    let mut rig = Rig::new(0);
    rig.group(evicting(&json!({}))).run(5);
    for name in ["held", "queued"] {
        let mut young = Node { created_at: rig.world.now, readiness: Readiness::Ready, ..node(name, "") };
        rig.put(young.clone());
        rig.run(5).pod(name, &format!("on-{name}"));
        rig.refused.insert(format!("on-{name}"));
        young.labels.set("pool", Some("a"));
        rig.put(young);
    }
    rig.run(5).pause(true).run(5).pause(false).run(5);
    assert_eq!((rig.cordoned(), rig.with(TAINT)), ("held".into(), String::new()));
    rig.restart();
    assert!(!rig.run(5).struck.contains(&"on-held".to_owned()));
}

#[test]
fn a_pause_does_not_count_against_the_timeout_of_a_drain() {
    let mut rig = Rig::with_pods(1);
    rig.refused.insert("p0".into());
    rig.group(evicting(&json!({"drain_timeout": "1m", "force_drain": true}))).run(10).pause(true).run(100);
    assert_eq!(rig.pause(false).run(55).with(TAINT), "");
    assert_eq!(rig.run(10).with(TAINT), "n0");
}

#[test]
fn a_process_that_takes_over_waits_for_the_pods_that_are_ending() {
    let mut rig = Rig::with_pods(1);
    rig.refused.insert("p0".into());
    rig.group(evicting(&json!({}))).run(0).restart();
    let pod = &mut rig.pods.all[0].1;
    pod.deadline = Some(rig.world.now + jiff::SignedDuration::from_secs(30));
    assert_eq!(rig.run(29).with(TAINT), "");
    assert_eq!(rig.run(1).with(TAINT), "n0");
}

#[test]
fn a_rule_drains_a_node_that_waits_for_its_batch_and_leaves_it_waiting() {
    let mut rig = Rig::with_pods(3);
    rig.group(json!({"node_labels": {"v": "1"}, "rollout": {"batch": "1", "interval": "1m"}})).run(1);
    rig.world.rule("r", json!({"nodes": ["n2"], "node_taints": [TAINT]}));
    assert_eq!(keys(&rig.declare().run(5).nodes["n2"]), format!("pool=a {TAINT}"));
    assert_eq!((rig.with("v=1"), rig.pods.evicted.len(), rig.struck.len()), ("n0".into(), 1, 0));
    assert_eq!(rig.run(120).with("v=1"), "n0 n1 n2");
}

#[test]
fn a_node_that_refuses_the_cordon_lets_others_be_drained_and_follows_later() {
    let mut rig = Rig::with_pods(3);
    rig.refused.insert("n0".into());
    assert_eq!(rig.group(evicting(&json!({}))).run(10).with(TAINT), "n1 n2");
    assert_eq!(rig.status().failure("n0").as_deref(), Some("no"));
    rig.refused.clear();
    assert_eq!((rig.run(20).with(TAINT), rig.most_cordoned, rig.struck.len()), ("n0 n1 n2".into(), 1, 0));
}

#[test]
fn a_vacant_node_that_is_refused_backs_off_and_lets_the_next_batch_by() {
    let mut rig = Rig::new(2);
    rig.refused.insert("n0".into());
    assert_eq!(rig.group(evicting(&json!({"batch": "1", "interval": "1m"}))).run(200).with(TAINT), "n1");
    assert_eq!(rig.events.iter().filter(|event| event.contains("OutOfStep")).count(), 1);
}

#[test]
fn a_group_whose_other_nodes_queue_behind_a_failed_drain_has_failed_and_says_why() {
    let mut rig = Rig::with_pods(3);
    rig.refused.insert("p0".into());
    let status = rig.group(evicting(&json!({"drain_timeout": "1m"}))).run(70).status();
    assert!(status.drains["n0"].is_blocked);
    record_status(&mut rig.world.state, status, &WriteScope::All, jiff::Timestamp::UNIX_EPOCH);
    let condition = group_condition(&rig.world.state, &rig.world.state.groups["g"]);
    assert_eq!(
        (condition.operation, condition.phase(), condition.reason),
        (Operation::Create, Phase::Stalled, Reason::NodesFailed)
    );
    assert!(condition.message.unwrap().contains("pod ns/p0 cannot be evicted"));
}

#[test]
fn a_drain_that_a_restart_takes_over_is_followed_by_its_interval() {
    let mut rig = Rig::with_pods(2);
    rig.refused.insert("p0".into());
    rig.group(evicting(&json!({"batch": "1", "interval": "1m"}))).run(3).restart();
    rig.run(3).refused.clear();
    assert_eq!(rig.run(50).with(TAINT), "n0");
    assert_eq!(rig.run(20).with(TAINT), "n0 n1");
}

#[test]
fn the_interval_of_an_earlier_change_is_not_what_a_blocked_drain_waits_for() {
    let mut rig = Rig::with_pods(2);
    rig.refused.insert("p0".into());
    rig.group(json!({"node_labels": {"v": "0"}, "rollout": {"batch": "1", "interval": "5m"}})).run(1);
    let status = rig.group(evicting(&json!({}))).run(1).status();
    assert_eq!((status.all.queued, status.awaited_batches().count()), (1, 0));
    record_status(&mut rig.world.state, status, &WriteScope::All, jiff::Timestamp::UNIX_EPOCH);
    assert!(
        nodeherd_core::doctor::progress(&rig.world.state).message.contains("pod ns/p0 cannot be evicted")
    );
}

proptest! {
    #![proptest_config(Config { cases: 150, rng_seed: RngSeed::Fixed(9), failure_persistence: None, ..Config::default() })]

    #[test]
    fn through_restarts_pauses_and_changes_of_mind_no_pod_is_struck_and_the_end_is_the_plan(
        moves in proptest::collection::vec((0..10_u8, 0..5_usize), 1..40),
    ) {
        let mut rig = Rig::with_pods(5);
        rig.group(json!({}));
        for (turn, (kind, number)) in moves.into_iter().enumerate() {
            let rollout = json!({"max_unavailable": "2", "batch": (number > 1).then(|| number.to_string())});
            let target = format!("n{number}");
            match kind {
                0 => drop(rig.group(evicting(&rollout))),
                1 => drop(rig.group(json!({"node_labels": {"v": number.to_string()}, "rollout": rollout}))),
                2 => drop(rig.pause(number % 2 == 0)),
                3 => rig.restart(),
                4 => rig.refused = [format!("p{number}")].into(),
                5 if !rig.run(0).nodes[&target].unschedulable && rig.nodes[&target].taints.is_empty() => _ = rig.pod(&target, &format!("q{turn}")),
                6 => (0..=number).for_each(|_| { rig.step(); }),
                7 => {
                    let taints = Vec::from_iter((number > 0).then_some("ruled:NoExecute"));
                    rig.world.rule("r", json!({"nodes": [target], "node_taints": taints}));
                    rig.declare();
                }
                8 => rig.refused = [target].into(),
                _ => drop(rig.run(number.try_into().unwrap())),
            }
        }
        rig.refused.clear();
        rig.pause(false).run(90);
        prop_assert!(rig.struck.is_empty() && rig.most_cordoned <= 2, "{:?}, {}", rig.struck, rig.most_cordoned);
        prop_assert_eq!(rig.status().all.pending, 0);
        for node in rig.nodes.values() {
            prop_assert_eq!(rig.world.plan(node).patch, None);
        }
    }
}
