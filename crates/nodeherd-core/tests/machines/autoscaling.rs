//! The autoscaler's calls, with lost replies, repeats and restarts. `NODEHERD_SEEDS=10000` runs that many seeds.

use std::collections::BTreeSet;

use nodeherd_core::model::node::NodeTaint;
use nodeherd_core::model::problem::Problem;
use nodeherd_core::model::scope::WriteScope;
use nodeherd_core::model::spec::Declared;
use nodeherd_core::scale::{self, InstanceState, NodeToDelete, ScaledGroup, ScaledGroups};
use nodeherd_core::{edit, orders};
use serde_json::{Value, json};

use crate::checker::Bounds;
use crate::controller::{Controller, pool};
use crate::dice::{Dice, seeds};
use crate::reality::NO_IMAGE;

const SEEDS: u64 = 40;
const MAX: u32 = 6;

/// A settled group. The checker holds it to its maximum and one surge, since its size is the autoscaler's.
fn autoscaled(first: u32, min: u32) -> Controller {
    let mut sim = Controller::new(
        &json!({"autoscale": true, "node_count": first, "min_node_count": min, "max_node_count": MAX}),
    );
    change(&mut sim, &json!({}));
    sim.settle();
    sim
}

fn change(sim: &mut Controller, fields: &Value) {
    sim.change(fields);
    sim.checker.declare(
        Bounds { most_machines: MAX as usize + 1, open_minutes: 60, ..Bounds::default() },
        sim.reality.now,
    );
}

fn offered(sim: &Controller) -> ScaledGroup {
    ScaledGroups::new(&sim.state).get("pool").unwrap().clone()
}

fn increase(sim: &mut Controller, delta: i32) -> Result<(), Problem> {
    scale::increase(&mut sim.state, "pool", delta, "autoscaler", sim.reality.now)
}

fn delete(sim: &mut Controller, ids: &[String]) -> Result<(), Problem> {
    let nodes: Vec<_> =
        ids.iter().map(|id| NodeToDelete { provider_id: id.clone(), is_paused: false }).collect();
    scale::delete_nodes(&mut sim.state, "pool", &nodes, "autoscaler", sim.reality.now)
}

fn failed(sim: &Controller) -> Vec<String> {
    let instances = offered(sim).instances.into_iter();
    instances
        .filter(|instance| matches!(instance.state, InstanceState::Failed { .. }))
        .map(|instance| instance.id)
        .collect()
}

fn provider_ids(sim: &Controller) -> BTreeSet<String> {
    sim.reality.nodes.values().map(|node| node.provider_id.clone()).collect()
}

fn play(seed: u64) {
    let mut dice = Dice(seed);
    let min = u32::from(dice.below(2) == 0);
    let mut sim = autoscaled(min, min);
    (sim.dice, sim.fault_rate, sim.keeps_store) = (Dice(!seed), 20, true);
    let mut served = BTreeSet::new();
    let mut named = BTreeSet::new();
    let mut unanswered: Vec<Vec<String>> = Vec::new();
    for _ in 0..150 {
        sim.tick();
        let group = offered(&sim);
        assert!((min..=MAX).contains(&group.size), "{group:?}");
        let running: Vec<_> = group
            .instances
            .iter()
            .filter(|it| it.state == InstanceState::Running)
            .map(|it| it.id.clone())
            .collect();
        served.extend(running.clone());
        let existing: BTreeSet<_> = sim.machines().iter().map(|name| format!("nodeherd:///{name}")).collect();
        assert_eq!(&(&served - &named) - &existing, BTreeSet::new(), "they were deleted, and never named");
        match dice.below(12) {
            0 | 1 => drop(increase(&mut sim, [1, 2][dice.below(2)])),
            2 | 3 => {
                let ids = if dice.below(2) == 0 {
                    failed(&sim)
                } else {
                    running.into_iter().filter(|_| dice.below(3) == 0).collect()
                };
                if delete(&mut sim, &ids).is_ok() {
                    assert_eq!(offered(&sim).size as usize, group.size as usize - ids.len());
                    named.extend(ids.clone());
                    unanswered.push(ids);
                }
            }
            4 if !unanswered.is_empty() => {
                let again = unanswered[dice.below(unanswered.len())].clone();
                delete(&mut sim, &again).ok();
                assert_eq!(offered(&sim).size, group.size, "a repeated call has shrunk it");
            }
            5 => drop(scale::decrease_target(&mut sim.state, "pool", -1, "autoscaler", sim.reality.now)),
            6 => sim.crash(false),
            _ => {}
        }
    }
    sim.fault_rate = 0;
    change(&mut sim, &json!({}));
    edit::retry(&mut sim.state, &WriteScope::All, sim.reality.now);
    sim.run(60);
    sim.settle();
    let group = offered(&sim);
    assert_eq!(sim.machines().len(), group.target as usize);
    assert_eq!(
        group.instances.into_iter().map(|instance| instance.id).collect::<BTreeSet<_>>(),
        provider_ids(&sim)
    );
    assert!(provider_ids(&sim).is_disjoint(&named) && (&served - &named).is_subset(&provider_ids(&sim)));
    sim.assert_at_rest();
}

#[test]
fn no_machine_leaks_none_goes_unnamed_and_the_size_stays_within_its_bounds() {
    let failing: Vec<_> =
        seeds(SEEDS).filter(|seed| std::panic::catch_unwind(|| play(*seed)).is_err()).collect();
    assert_eq!(failing, [0; 0]);
}

#[test]
fn neither_the_files_nor_a_lost_store_undo_the_autoscaler() {
    let mut sim = autoscaled(1, 0);
    increase(&mut sim, 2).unwrap();
    sim.settle();
    let machines = sim.machines();
    let spec = sim.state.groups[&pool()].spec.clone();
    edit::declare(&mut sim.state, &[Declared::Group(pool(), Box::new(spec))], |_| false, sim.reality.now);
    assert_eq!(offered(&sim).target, 3);
    sim.crash(true);
    sim.settle();
    assert_eq!((sim.machines(), offered(&sim).target), (machines, 3));
}

#[test]
fn a_files_node_count_ends_a_resize_and_a_file_without_one_does_not() {
    let mut sim = Controller::settled(&json!({"node_count": 1}));
    let group = sim.state.groups[&pool()].clone();
    orders::resize(&mut sim.state, &group, 2, &[], "someone", sim.reality.now).unwrap();
    assert_eq!(sim.state.groups[&pool()].spec, group.spec);
    let mut declare = |node_count| {
        let spec = nodeherd_core::model::spec::GroupSpec { node_count, ..group.spec.clone() };
        let outcome = edit::declare(
            &mut sim.state,
            &[Declared::Group(pool(), Box::new(spec))],
            |_| false,
            sim.reality.now,
        );
        (outcome[&group.owner()], sim.state.size_of(&sim.state.groups[&pool()]))
    };
    assert_eq!(declare(None), (edit::EditOutcome::Unchanged, Some(2)));
    assert_eq!(declare(Some(1)), (edit::EditOutcome::Updated, Some(1)));
}

#[test]
fn a_node_that_has_served_is_not_offered_until_it_has_a_provider_id_and_anothers_is_kept() {
    let mut sim = autoscaled(2, 0);
    let names = Vec::from_iter(sim.machines());
    let taint = json!({"key": "node.cloudprovider.kubernetes.io/uninitialized", "effect": "NoSchedule"});
    let taint: NodeTaint = serde_json::from_value(taint).unwrap();
    for (name, taints) in names.iter().zip([vec![], vec![taint]]) {
        let node = sim.reality.nodes.get_mut(name).unwrap();
        (node.provider_id, node.taints) = (String::new(), taints);
        sim.state.change_machine(&name.parse().unwrap(), |machine| machine.provider_id = None);
    }
    assert_eq!(offered(&sim).instances, []);
    sim.run(60);
    assert_eq!(provider_ids(&sim), [String::new(), format!("nodeherd:///{}", names[0])].into());
    assert_eq!((offered(&sim).instances.len(), offered(&sim).target, offered(&sim).size), (1, 1, 2));

    let node = sim.reality.nodes.get_mut(&names[1]).unwrap();
    (node.provider_id, node.taints) = ("k3s://theirs".into(), Vec::new());
    sim.settle();
    delete(&mut sim, &["k3s://theirs".into()]).unwrap();
    sim.settle();
    assert_eq!(Vec::from_iter(sim.machines()), names[..1]);
}

#[test]
fn a_deletion_during_a_roll_uses_up_the_surge_first() {
    let mut sim = autoscaled(3, 0);
    let old = provider_ids(&sim).pop_first().unwrap();
    change(&mut sim, &json!({"image_id": "two"}));
    sim.run_until(|it| it.machines().len() == 4);
    assert_eq!((offered(&sim).target, offered(&sim).instances.len()), (3, 4));
    delete(&mut sim, &[old]).unwrap();
    sim.settle();
    assert_eq!(sim.each(|instance| instance.image.clone()), ["two"; 3]);
}

#[test]
fn launches_that_the_minimum_asks_for_are_not_offered_for_deletion() {
    let mut sim = autoscaled(0, 0);
    change(&mut sim, &json!({"image_id": NO_IMAGE, "min_node_count": 1}));
    increase(&mut sim, 2).unwrap();
    sim.run_until(|it| failed(it).len() == 2);
    let ids = failed(&sim);
    delete(&mut sim, &ids).unwrap();
    assert_eq!((offered(&sim).size, failed(&sim)), (1, vec![]));
    // A target with nothing to show for it would have the autoscaler repair it in every loop.
    assert_eq!(offered(&sim).target, 0);
}

#[test]
fn a_node_that_is_paused_or_in_an_operation_is_spared() {
    let mut sim = autoscaled(2, 0);
    let provider_id = provider_ids(&sim).pop_first().unwrap();
    let paused = [NodeToDelete { provider_id, is_paused: true }];
    let refusal =
        scale::delete_nodes(&mut sim.state, "pool", &paused, "autoscaler", sim.reality.now).unwrap_err();
    assert!(refusal.message.contains("is paused"), "{refusal}");

    sim.operate(json!({"groups": ["pool"], "image": "tools", "run": ["patch"]}));
    sim.run_until(|it| it.reality.nodes.values().any(nodeherd_core::model::node::Node::is_in_operation));
    sim.state.status = sim.node_status().into();
    let busy = sim.reality.nodes.values().find(|node| node.is_in_operation()).unwrap().provider_id.clone();
    assert!(delete(&mut sim, &[busy]).unwrap_err().message.contains("is in an operation"));
    assert_eq!(offered(&sim).target, 2);
}

#[test]
fn a_node_that_the_autoscaler_drains_counts_against_the_budget() {
    let mut sim = autoscaled(3, 0);
    let taint = json!({"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"});
    let last = sim.machines().pop_last().unwrap();
    sim.reality.nodes.get_mut(&last).unwrap().taints.push(serde_json::from_value(taint).unwrap());
    sim.operate(json!({"nodes": [sim.machines().pop_first()], "image": "tools", "run": ["patch"]}));
    sim.run(300);
    assert_eq!(sim.taken_out, []);
    sim.reality.nodes.get_mut(&last).unwrap().taints.clear();
    sim.run_until(|it| !it.taken_out.is_empty());
}
