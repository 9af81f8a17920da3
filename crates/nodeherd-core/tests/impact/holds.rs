use nodeherd_core::change::{Holds, Predecessor, needs_pods};
use nodeherd_core::edit;
use serde_json::{Value, json};

use crate::town::Town;
use crate::world::node;

fn labelled(value: &str) -> Value {
    json!({
        "group/a": {"nodes": ["a*"]},
        "group/b": {"nodes": ["b*"]},
        "rule/r": {"groups": ["a", "b"], "node_labels": {"work": value}},
    })
}

fn town() -> Town {
    let mut town = Town::new(&[("a1", "side=a"), ("a2", "side=a"), ("b1", "side=b")], &labelled("gpu"));
    town.deployment("left", &json!({"nodeSelector": {"work": "gpu", "side": "a"}}));
    town
}

#[test]
fn the_code_outlasts_workloads_and_nodes_that_come_and_go_but_not_an_edit() {
    let mut town = town();
    let first = town.holds(&labelled("cpu")).remove(0);
    assert_eq!(first.message, "rule/r leaves 1 workload with no node to run on: Deployment ns/left");
    assert!(first.approval.starts_with("strand-"));
    town.objects.clear();
    assert_eq!(town.holds(&labelled("cpu")), []);
    town.nodes.remove(0);
    town.pod(
        "right-0",
        "apps/v1 StatefulSet right",
        "b1",
        json!({"nodeSelector": {"work": "gpu", "side": "b"}}),
    );
    assert_eq!(town.holds(&labelled("cpu"))[0].approval, first.approval);
    assert_ne!(town.holds(&labelled("tpu"))[0].approval, first.approval);
}

#[test]
fn paused_nodes_count_and_writes_that_are_already_due_do_not() {
    let mut town = town();
    town.nodes[0].paused = true;
    assert_eq!((town.holds(&labelled("cpu")).len(), town.stranded(&labelled("cpu")).len()), (1, 0));
    town.nodes[0].paused = false;
    town.store(&labelled("cpu"));
    assert_eq!((town.holds(&labelled("cpu")).len(), town.stranded(&labelled("cpu")).len()), (0, 1));
}

#[test]
fn a_hold_outlasts_its_workload_until_it_is_approved_or_the_change_is_another() {
    let mut town = town();
    let first = town.holds(&labelled("cpu"));
    let mut held = Holds::new(town.world.now);
    held.add_unapproved(&first);
    let judge = |town: &Town, code: &str| {
        town.holds_after(&town.approving(&labelled("cpu"), code), Some(Predecessor { holds: held.all() }))
    };
    assert_eq!(judge(&town, ""), first);
    town.objects.clear();
    for (code, is_approved) in [("", false), (first[0].approval.as_str(), true), ("strand-0", false)] {
        let holds = judge(&town, code);
        assert_eq!((holds.len(), holds[0].is_approved), (1, is_approved));
        assert!(holds[0].message.ends_with("on: Deployment ns/left (as seen earlier)"));
    }
    town.store(&labelled("cpu"));
    assert_eq!(judge(&town, ""), []);
}

#[test]
fn a_restart_on_files_in_force_needs_no_pods_unless_it_has_something_to_prune() {
    let mut town = town();
    town.nodes.push(node("a3", &format!("{}:NoSchedule", nodeherd_core::model::keys::GATE)));
    let mut proposal = town.propose(&labelled("gpu"));
    proposal.before = None;
    let node_diffs = town.node_diffs(&proposal, false);
    let in_force = Some(Predecessor { holds: &[] });
    assert!(!needs_pods(&proposal, &node_diffs, in_force));
    assert!(needs_pods(&proposal, &node_diffs, None));

    let mut proposal = town.propose(&json!({"group/a": {"nodes": ["a*"]}}));
    proposal.before = None;
    edit::retire(&mut proposal.after, &"rule/r".parse().unwrap(), town.world.now);
    assert!(needs_pods(&proposal, &town.node_diffs(&proposal, false), in_force));
}

#[test]
fn a_key_that_was_yet_to_be_written_is_laid_to_the_rule_that_drops_it() {
    let rule = |labels: Value| json!({"rule/r": {"nodes": ["n1"], "node_labels": labels}});
    let mut town = Town::new(&[("n1", "")], &json!({}));
    town.store(&rule(json!({"work": "gpu"})));
    town.deployment("train", &json!({"nodeSelector": {"work": "gpu"}}));
    assert_eq!(town.holds(&rule(json!({"other": "x"})))[0].owner.to_string(), "rule/r");
}

#[test]
fn the_code_of_a_default_group_that_is_not_in_the_files_stands_for_all_that_is() {
    let mut town =
        Town::new(&[("n1", "")], &json!({"group/default-worker": {"node_labels": {"work": "any"}}}));
    town.deployment("web", &json!({"nodeSelector": {"work": "any"}}));
    let [one, other] = ["a", "b"]
        .map(|it| town.holds(&json!({"group/new": {"nodes": ["n1"], "node_labels": {"x": it}}})).remove(0));
    assert_eq!(one.owner.to_string(), "group/default-worker");
    assert_ne!(one.approval, other.approval);
}
