//! Scaling and rolling. The checker holds every test here to the group's budget.

use std::collections::BTreeSet;

use nodeherd_core::hosts::GroupEdit;
use nodeherd_core::machine::{MachineFate, Marks};
use nodeherd_core::model::disruption::NodeOptOut;
use nodeherd_core::model::machine::HostOrRegion;
use nodeherd_core::model::name::Owner;
use nodeherd_core::model::scope::WriteScope;
use nodeherd_core::{edit, orders};
use serde_json::{Value, json};

use crate::controller::{Controller, pool};
use crate::reality::{BAD_IMAGE, serves};

fn label(name: &str, value: &str, rolls: bool) -> Value {
    json!({"name": name, "value": value, "trigger_rolling_on_update": rolls})
}

fn tiers(sim: &Controller) -> Vec<&str> {
    let mut tiers: Vec<_> = sim.reality.nodes.values().filter_map(|node| node.labels.get("tier")).collect();
    tiers.sort_unstable();
    tiers
}

#[test]
fn only_the_listed_changes_replace_machines() {
    let before = Controller::settled(
        &json!({"node_count": 2, "machine_labels": [label("a", "1", true), label("b", "1", true), label("c", "1", false)]}),
    );
    for (change, rolls) in [
        (json!({"image_id": "two"}), true),
        (json!({"flavor_id": "large"}), true),
        (json!({"bootstrap": {"cloud_init": "#cloud-config"}}), true),
        (json!({"machine_labels": [label("a", "2", true), label("b", "1", true)]}), true),
        (json!({"machine_labels": [label("a", "1", false), label("b", "1", true)]}), true),
        (json!({"machine_labels": [label("b", "1", true)]}), true),
        (
            json!({"machine_labels": [label("a", "1", true), label("b", "1", true), label("c", "1", true)]}),
            true,
        ),
        (json!({"rollout": {"strategy": "replace"}, "node_labels": {"tier": "b"}}), true),
        (
            json!({"machine_labels": [label("b", "1", true), label("a", "1", true), label("d", "2", false)]}),
            false,
        ),
        (json!({"node_labels": {"tier": "b"}, "node_taints": [{"key": "t", "effect": "NoSchedule"}]}), false),
        (json!({"rollout": {"strategy": "replace", "max_surge": "2"}}), false),
    ] {
        let mut sim = before.clone();
        sim.change(&change);
        let replaced: usize =
            sim.forecast().iter().filter(|it| it.0 == MachineFate::Replace).map(|it| it.1).sum();
        sim.settle();
        assert_eq!(replaced, if rolls { 2 } else { 0 }, "{change}");
        assert_eq!(sim.machines().difference(&before.machines()).count(), replaced, "{change}");
    }
}

#[test]
fn metadata_follows_in_place_and_foreign_keys_stay() {
    let mut sim =
        Controller::settled(&json!({"node_count": 1, "machine_labels": [label("old", "1", false)]}));
    sim.reality
        .instances
        .values_mut()
        .for_each(|it| drop(it.seen.metadata.insert("theirs".into(), "x".into())));
    sim.change(&json!({"machine_labels": [label("new/key", "2", false)]}));
    assert_eq!(sim.forecast(), [(MachineFate::Update, 1, "its metadata differs".into())]);
    sim.settle();
    let keys = sim.each(|it| it.seen.metadata.keys().cloned().collect::<Vec<_>>().join(" "));
    assert_eq!(keys, ["kubernetes.io-cluster-nodeherd--k kubernetes.io-role-node new-key theirs tier"]);
}

#[test]
fn under_replace_old_nodes_keep_their_labels_to_the_end() {
    let mut sim = Controller::settled(&json!({"node_count": 2, "rollout": {"strategy": "replace"}}));
    sim.change(&json!({"node_labels": {"tier": "b"}}));
    sim.run_until(|it| it.reality.nodes.len() == 3);
    assert_eq!(tiers(&sim), ["a", "a", "b"]);
    sim.settle();
    assert_eq!(tiers(&sim), ["b", "b"]);
}

#[test]
fn a_revision_that_does_not_come_up_stops_the_roll_and_a_change_redirects_it() {
    let mut sim = Controller::settled(&json!({"node_count": 3}));
    let old = sim.machines();
    sim.change(&json!({"image_id": BAD_IMAGE}));
    sim.run(3600);
    assert!(old.iter().all(|name| serves(&sim.reality.nodes[name])));
    let stuck = sim.status().stuck.clone().unwrap();
    assert!(
        stuck.contains("did not join within 20m") && stuck.contains("/var/log/cloud-init-output.log"),
        "{stuck}"
    );
    sim.change(&json!({"image_id": "one"}));
    sim.settle();
    assert_eq!(sim.machines(), old);
}

#[test]
fn a_drain_that_is_no_longer_wanted_is_taken_back() {
    let mut sim = Controller::settled(&json!({"node_count": 2}));
    let both = sim.machines();
    sim.reality.protected.clone_from(&both);
    sim.change(&json!({"node_count": 1}));
    sim.run_until(|it| it.reality.nodes.values().any(|node| node.unschedulable));
    sim.change(&json!({"node_count": 2}));
    sim.settle();
    assert_eq!(sim.machines(), both);
    assert!(sim.reality.nodes.values().all(serves));
}

#[test]
fn a_drain_that_times_out_names_the_pod_and_stops_unless_it_is_forced() {
    let mut sim =
        Controller::settled(&json!({"node_count": 2, "rollout": {"drain_timeout": "1m", "max_surge": "2"}}));
    sim.reality.protected = sim.machines();
    sim.change(&json!({"node_count": 1}));
    sim.run(120);
    assert!(sim.status().stuck.as_ref().unwrap().contains("default/web"));
    sim.reality.protected.clear();
    sim.run(60);
    assert_eq!(sim.machines().len(), 2, "it evicts nothing more by itself");

    sim.state.advance();
    sim.run(60);
    assert!(sim.status().stuck.is_some() && sim.machines().len() == 2, "nor after an unrelated write");

    let mut retried = sim.clone();
    edit::retry(&mut retried.state, &WriteScope::All, retried.reality.now);
    retried.settle();
    assert_eq!(retried.machines().len(), 1);

    sim.reality.protected = sim.machines();
    sim.change(&json!({"rollout": {"drain_timeout": "1m", "force_drain": true}}));
    sim.settle();
    assert_eq!(sim.machines().len(), 1);
}

/// Stores a revision that has a malformed label, and so is refused. The checker keeps its old bounds.
fn send_refused_revision(sim: &mut Controller, rollout: Value) {
    let mut spec = sim.state.groups[&pool()].spec.clone();
    spec.malformed_labels.insert("not a key".into(), "x".into());
    spec.rollout = serde_json::from_value(rollout).unwrap();
    edit::put_group(&mut sim.state, &pool(), spec, sim.reality.now);
    sim.state.advance();
}

#[test]
fn a_refused_revision_forces_no_drain() {
    for is_deleted in [false, true] {
        let mut sim = Controller::settled(&json!({"node_count": 2, "rollout": {"drain_timeout": "1m"}}));
        let before = sim.machines();
        sim.reality.protected = before.clone();
        sim.change(&json!({"node_count": 0}));
        if is_deleted {
            edit::delete_group(&mut sim.state, &pool(), sim.reality.now).unwrap();
        }

        send_refused_revision(&mut sim, json!({"drain_timeout": "1s", "force_drain": true}));
        sim.run(300);

        assert_eq!(sim.machines(), before);
        assert!(sim.status().stuck.as_ref().unwrap().contains("default/web"));
    }
}

#[test]
fn a_refused_revision_does_not_widen_the_budget_of_a_roll() {
    let mut sim = Controller::settled(&json!({"node_count": 4}));
    let before = sim.machines();
    sim.change(&json!({"image_id": "other"}));

    send_refused_revision(&mut sim, json!({"max_unavailable": "4", "max_surge": "4"}));
    sim.run(3600);

    assert_eq!(sim.machines().len(), 4);
    assert!(sim.machines().is_disjoint(&before));
}

#[test]
fn a_resize_removes_the_machines_that_it_names() {
    let mut sim = Controller::settled(&json!({"node_count": 3, "max_node_count": 4}));
    let (group, now) = (sim.state.groups[&pool()].clone(), sim.reality.now);
    assert!(
        orders::resize(&mut sim.state.clone(), &group, 5, &[], "someone", now)
            .unwrap_err()
            .message
            .contains("4 is less than")
    );
    assert!(
        orders::resize(&mut sim.state.clone(), &group, 2, &["other".into()], "someone", now)
            .unwrap_err()
            .message
            .contains("none of its")
    );
    for name in sim.machines() {
        let mut sim = sim.clone();
        let mut expected = sim.machines();
        orders::resize(&mut sim.state, &group, 2, &[expected.take(&name).unwrap()], "someone", now).unwrap();
        sim.change(&json!({"node_count": 2}));
        sim.settle();
        assert_eq!(sim.machines(), expected);
    }
    sim.change(&json!({"node_count": 0}));
    sim.settle();
    assert_eq!((sim.machines().len(), sim.reality.nodes.len(), sim.reality.tokens.len()), (0, 0, 0));
}

#[test]
fn a_paused_node_is_not_drained_and_another_goes_instead() {
    let before = Controller::settled(&json!({"node_count": 2}));
    for name in before.machines() {
        let mut sim = before.clone();
        sim.reality.nodes.get_mut(&name).unwrap().paused = true;
        sim.change(&json!({"node_count": 0}));
        sim.run(120);
        assert_eq!(sim.machines(), [name.clone()].into());
        assert_eq!(sim.status().stuck, Some(format!("paused, and so left alone: {name}")));
    }
}

fn hosts(sim: &Controller) -> BTreeSet<HostOrRegion> {
    sim.each(|it| it.seen.location.clone()).into_iter().collect()
}

#[test]
fn a_new_target_moves_only_the_machines_outside_it_and_a_rename_moves_none() {
    let mut sim = Controller::settled(&json!({"node_count": 3}));
    assert_eq!(hosts(&sim).len(), 3);
    let (before, members) = (sim.machines(), Some(vec!["h1".into(), "h2".into()]));
    sim.fleet.add_group("near", GroupEdit { members, description: None }).unwrap();
    sim.change(&json!({"target": "@near"}));
    sim.settle();
    assert_eq!(hosts(&sim), [HostOrRegion::Host(2), HostOrRegion::Host(3)].into());
    assert_eq!(sim.machines().difference(&before).count(), 1);
    sim.fleet.rename_group("near", "close").unwrap();
    sim.change(&json!({"target": "@close"}));
    assert_eq!(sim.forecast(), []);
}

#[test]
fn a_drained_host_keeps_its_machines_while_no_other_may_take_them() {
    let mut sim =
        Controller::settled(&json!({"node_count": 2, "target": "h1", "rollout": {"max_unavailable": "1"}}));
    sim.fleet.change_host(2, |host| host.draining = true);
    sim.run(120);
    assert!(sim.reality.nodes.values().filter(|node| serves(node)).count() == 2);
    assert!(sim.status().stuck.as_ref().unwrap().contains("h1: being drained"));
    sim.change(&json!({"target": null}));
    sim.settle();
    assert_eq!(hosts(&sim), [HostOrRegion::Host(3), HostOrRegion::Host(4)].into());
}

#[test]
fn a_group_without_a_size_keeps_what_it_is_found_with_even_in_mid_roll() {
    let mut sim = Controller::settled(&json!({"node_count": 3}));
    sim.change(&json!({"image_id": "two"}));
    sim.run_until(|it| it.machines().len() == 4);
    sim.change(&json!({"node_count": null}));
    let bounds =
        crate::checker::Bounds { most_machines: 4, least_serving: 3, open_minutes: 60, ..Default::default() };
    sim.checker.declare(bounds, sim.reality.now);
    sim.crash(true);
    sim.checker.declare(bounds, sim.reality.now);
    sim.settle();
    assert_eq!(sim.each(|it| it.image.clone()), ["two"; 3]);
}

#[test]
fn machines_of_another_hash_version_are_current() {
    let mut sim = Controller::settled(&json!({"node_count": 2}));
    sim.reality.instances.values_mut().for_each(|it| it.seen.marks.revision = "2.other".into());
    sim.crash(true);
    assert_eq!(sim.forecast(), []);
}

#[test]
fn machines_of_an_unknown_group_are_reported_and_go_only_when_it_is_pruned() {
    let mut sim = Controller::settled(&json!({"node_count": 0}));
    let marks =
        Marks { cluster: "k".into(), group: "pool-b".into(), machine: "pool-b-1".into(), ..Marks::default() };
    sim.reality.plant(marks, 2);
    sim.run(3600);
    assert_eq!(
        sim.forecast(),
        [(MachineFate::Keep, 1, "its group is not declared here; --prune deletes it".into())]
    );
    edit::retire(&mut sim.state, &Owner::Group("pool-b".parse().unwrap()), sim.reality.now);
    sim.settle();
    assert!(sim.reality.instances.is_empty());
}

#[test]
fn the_nodes_of_a_deleted_group_keep_their_keys_until_they_are_gone() {
    let mut sim = Controller::settled(&json!({"node_count": 2}));
    sim.reality.protected = sim.machines();
    sim.change(&json!({"node_count": 0}));
    edit::delete_group(&mut sim.state, &pool(), sim.reality.now).unwrap();
    sim.run(60);
    assert_eq!(tiers(&sim), ["a", "a"]);
    sim.reality.protected.clear();
    sim.settle();
    assert_eq!((sim.machines().len(), sim.reality.nodes.len()), (0, 0));
}

#[test]
fn a_paused_machine_that_is_to_be_removed_costs_no_other_and_is_in_the_plan() {
    let mut sim = Controller::settled(&json!({"node_count": 3}));
    let (before, paused) = (sim.machines(), sim.machines().pop_first().unwrap());
    sim.reality.nodes.get_mut(&paused).unwrap().paused = true;
    let group = sim.state.groups[&pool()].clone();
    orders::resize(&mut sim.state, &group, 2, &[paused], "someone", sim.reality.now).unwrap();
    sim.run(120);
    assert_eq!(sim.machines(), before);
    let reason = "its removal was asked for; it waits while its Node is paused";
    assert_eq!(sim.forecast(), [(MachineFate::Delete, 1, reason.into())]);
}

#[test]
fn a_roll_that_someone_elses_cordon_holds_up_says_so() {
    let mut sim = Controller::settled(&json!({"node_count": 2}));
    let [cordoned, old] = <[String; 2]>::try_from(Vec::from_iter(sim.machines())).unwrap();
    sim.reality.nodes.get_mut(&cordoned).unwrap().unschedulable = true;
    let group = sim.state.groups[&pool()].clone();
    orders::replace(&mut sim.state, &group, &[old]).unwrap();
    sim.run(120);
    assert!(sim.status().stuck.as_ref().unwrap().contains(&format!("others keep {cordoned} cordoned")));
    sim.reality.nodes.get_mut(&cordoned).unwrap().unschedulable = false;
    sim.settle();
    assert_eq!(sim.machines().len(), 2);
}

#[test]
fn a_paused_group_stops_rolling_and_still_scales() {
    let mut sim = Controller::settled(&json!({"node_count": 3}));
    let old = sim.machines();
    sim.change(&json!({"image_id": "two"}));
    sim.run_until(|it| it.machines().intersection(&old).count() == 2);
    sim.state.cluster.paused.insert(pool());
    sim.run(600);
    let kept = sim.machines();
    assert_eq!((kept.len(), sim.status().pending), (3, 0));
    assert_eq!(sim.status().outdated, kept.intersection(&old).count());
    assert!(sim.status().outdated > 0);
    sim.change(&json!({"node_count": 4}));
    sim.run(600);
    assert_eq!((sim.machines().len(), sim.machines().is_superset(&kept)), (4, true));
    sim.state.cluster.paused.clear();
    sim.settle();
    assert!(sim.machines().is_disjoint(&old));
}

#[test]
fn a_machine_is_replaced_once_it_is_older_than_max_age() {
    let mut sim = Controller::settled(&json!({"node_count": 2, "rollout": {"max_age": "1h"}}));
    let first = sim.machines();
    sim.run(3400);
    assert_eq!(sim.machines(), first);
    sim.run(600);
    assert_eq!((sim.machines().difference(&first).count(), sim.status().pending), (2, 0));
}

#[test]
fn a_roll_and_a_shrink_wait_for_the_window_and_make_no_machine_before_it() {
    for change in [json!({"image_id": "two"}), json!({"node_count": 1})] {
        let rollout = json!({"windows": [{"start": "01:00", "duration": "30m"}]});
        let mut sim = Controller::settled(&json!({"node_count": 2, "rollout": rollout}));
        let before = sim.machines();
        sim.change(&change);
        sim.run(3000);
        assert_eq!(sim.machines(), before);
        assert_eq!(sim.status().next_window.unwrap().to_string(), "1970-01-01T01:00:00Z");
        assert!(sim.reality.nodes.values().all(|node| node.taints.is_empty() && serves(node)));
        sim.run(900);
        assert!(sim.status().pending == 0 && sim.machines() != before);
    }
}

#[test]
fn a_shrink_passes_over_the_nodes_and_pods_that_have_opted_out() {
    let before = Controller::settled(&json!({"node_count": 3}));
    for spare in before.machines() {
        let mut sim = before.clone();
        let mut kept = sim.machines();
        kept.remove(&spare);
        let [by_node, by_pod] = <[String; 2]>::try_from(Vec::from_iter(kept.clone())).unwrap();
        sim.reality.nodes.get_mut(&by_node).unwrap().opt_outs.insert(NodeOptOut::ScaleDownDisabled, true);
        sim.run(10);
        let (_, pod) = sim.reality.pods.all.iter_mut().find(|(node, _)| *node == by_pod).unwrap();
        pod.safe_to_evict = Some("false".into());
        sim.change(&json!({"node_count": 2}));
        sim.settle();
        assert_eq!(sim.machines(), kept);
    }
}

#[test]
fn an_annotation_changes_in_place_even_where_a_label_would_replace_machines() {
    let mut sim = Controller::settled(
        &json!({"node_count": 2, "rollout": {"strategy": "replace"}, "node_annotations": {"note": "a"}}),
    );
    let machines = sim.machines();
    for node in sim.reality.nodes.values_mut() {
        node.annotations.insert("theirs".into(), "x".into());
    }
    sim.change(&json!({"node_annotations": {"note": "b"}}));
    assert_eq!(sim.forecast(), []);
    sim.settle();
    assert_eq!(sim.machines(), machines);
    assert!(sim.reality.nodes.values().all(|node| node.annotations["note"] == "b"));
    assert_eq!(sim.annotations_in_memory(), ["note", "note"]);
}
