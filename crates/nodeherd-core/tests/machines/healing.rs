//! Machines that fail, and what is not taken for a failure.

use nodeherd_core::hosts::placement::Load;
use nodeherd_core::machine::{MachineFate, PlannerInput, Power, StepHistory};
use nodeherd_core::model::disruption::NodeOptOut;
use nodeherd_core::model::machine::HostOrRegion;
use nodeherd_core::model::node::{NodeCondition, Readiness};
use nodeherd_core::orders;
use serde_json::json;

use crate::controller::{Controller, pool};
use crate::reality::NO_IMAGE;

fn stop(sim: &mut Controller, count: usize, power: &Power) -> Vec<String> {
    let names: Vec<_> = sim.machines().into_iter().take(count).collect();
    for name in &names {
        sim.reality.instances.get_mut(name).unwrap().seen.power = power.clone();
    }
    names
}

#[test]
fn a_vanished_machine_is_replaced_at_once_and_is_not_drained() {
    let mut sim = Controller::settled(&json!({"node_count": 3}));
    let gone = sim.machines().pop_first().unwrap();
    sim.reality.instances.remove(&gone);
    sim.reality.protected.insert(gone.clone());
    sim.run(35);
    assert!(!sim.reality.nodes.contains_key(&gone));
    assert_eq!(sim.machines().len(), 3);
}

#[test]
fn a_node_that_is_not_ready_is_replaced_only_after_its_timeout() {
    let mut sim = Controller::settled(&json!({"node_count": 3}));
    let stopped = stop(&mut sim, 1, &Power::Stopped).remove(0);
    sim.reality.protected.insert(stopped.clone());
    sim.run(600);
    assert!(sim.machines().contains(&stopped));
    assert_eq!(sim.status().fault, Some(format!("not Ready: {stopped}")));
    sim.run(120);
    assert!(!sim.machines().contains(&stopped));
    assert_eq!(sim.status().pending, 0);
}

/// A Node whose machine is down may be taken out whatever the budget.
#[test]
fn a_listing_says_nothing_of_a_node_that_has_become_ready_since() {
    let mut sim = Controller::settled(&json!({"node_count": 3}));
    let stopped = stop(&mut sim, 1, &Power::Stopped).remove(0);
    sim.tick();
    let listings = sim.fresh_listings();
    let down = |sim: &Controller| {
        let history = StepHistory::default();
        let input =
            PlannerInput::new(&listings, sim.reality.nodes.values(), &sim.fleet, &history, sim.reality.now);
        input.plan(&mut sim.state.clone(), Load::new(), "seed").demands.down
    };
    assert_eq!(sim.reality.nodes[&stopped].readiness, Readiness::Ready);
    assert_eq!(down(&sim), [stopped.clone()].into());

    sim.run_until(|sim| sim.reality.nodes[&stopped].readiness != Readiness::Ready);
    sim.reality.instances.get_mut(&stopped).unwrap().seen.power = Power::Running;
    sim.run_until(|sim| sim.reality.nodes[&stopped].readiness == Readiness::Ready);
    assert_eq!(down(&sim), [].into());
}

#[test]
fn healing_stops_past_forty_percent_and_goes_ahead_on_demand() {
    let mut two_of_five = Controller::settled(&json!({"node_count": 5}));
    let mut sim = two_of_five.clone();
    let stopped = stop(&mut two_of_five, 2, &Power::Stopped);
    two_of_five.run(900);
    assert!(stopped.iter().all(|name| !two_of_five.machines().contains(name)));

    let (before, stopped) = (sim.machines(), stop(&mut sim, 3, &Power::Stopped));
    sim.run(3600);
    assert_eq!(sim.machines(), before);
    assert!(sim.status().stuck.as_ref().unwrap().starts_with("3 of 5 machines are unhealthy"));
    let mut changed = sim.clone();
    changed.change(&json!({"image_id": "two"}));
    assert_eq!(changed.forecast(), [(MachineFate::Replace, 5, "its image has changed".into())]);
    let group = sim.state.groups[&pool()].clone();
    orders::replace(&mut sim.state, &group, &stopped).unwrap();
    sim.settle();
    assert_eq!(sim.machines().intersection(&before).count(), 2);
}

#[test]
fn a_small_group_heals_whatever_its_share() {
    let mut sim = Controller::settled(&json!({"node_count": 2}));
    let before = sim.machines();
    stop(&mut sim, 2, &Power::Failed("broken".into()));
    sim.run(120);
    assert_eq!((sim.machines().difference(&before).count(), sim.status().pending), (2, 0));
}

#[test]
fn refusals_are_retried_ever_more_slowly_until_something_changes() {
    let mut sim = Controller::new(&json!({"node_count": 1, "image_id": NO_IMAGE}));
    sim.run(3600);
    // Pauses of 10 s to 320 s come to 630 s, and the rest of the hour has room for four of 640 s.
    assert_eq!(sim.reality.asked.len(), 11);
    assert!(sim.status().stuck.as_ref().unwrap().contains("no such image"));
    assert!(sim.reality.tokens.is_empty());
    sim.change(&json!({"image_id": "one"}));
    sim.run(10);
    assert_eq!(sim.machines().len(), 1);
}

#[test]
fn a_refusal_that_arrives_after_the_mending_change_is_not_held_against_it() {
    let mut sim = Controller::new(&json!({"node_count": 1, "image_id": NO_IMAGE}));
    sim.run_until(|it| !it.reality.asked.is_empty());
    sim.change(&json!({"image_id": "one"}));
    sim.tick();
    assert_eq!((&sim.status().stuck, sim.machines().len()), (&None, 1));
}

#[test]
fn a_silent_host_costs_no_machine_while_its_nodes_are_ready() {
    let mut sim = Controller::settled(&json!({"node_count": 3}));
    let before = sim.machines();
    sim.reality.silent.insert(2);
    sim.run(3600);
    assert_eq!(sim.machines(), before);
    assert!(sim.status().fault.as_ref().unwrap().contains("host 2 does not answer"));
}

#[test]
fn a_dead_hosts_machine_is_replaced_and_its_node_goes_once_it_is_written_off() {
    let mut sim = Controller::settled(&json!({"node_count": 3}));
    let dead = sim.reality.clone();
    sim.reality.silent.insert(2);
    sim.reality.instances.retain(|_, it| it.seen.location != HostOrRegion::Host(2));
    sim.run(900);
    assert_eq!((sim.machines().len(), sim.reality.nodes.len()), (3, 4));
    sim.fleet.remove_host("h1", &[]).unwrap();
    orders::write_off(&mut sim.state, 2, sim.reality.now);
    sim.settle();
    assert_eq!(sim.reality.nodes.len(), 3);

    // Should its Node come back, that costs no machine either.
    let before = sim.machines();
    sim.run(900);
    sim.reality
        .instances
        .extend(dead.instances.into_iter().filter(|(_, it)| it.seen.location == HostOrRegion::Host(2)));
    sim.reality.nodes.extend(dead.nodes.into_iter().filter(|(name, _)| !before.contains(name)));
    sim.run(120);
    assert!(sim.machines().is_superset(&before));
    assert!(sim.status().fault.as_ref().unwrap().starts_with("no host or cloud shows"));
}

#[test]
fn a_lost_store_makes_no_machine_while_a_host_is_silent_or_not_enrolled_again() {
    let before = Controller::settled(&json!({"node_count": 3}));
    for is_enrolled in [true, false] {
        let mut sim = before.clone();
        sim.reality.silent.insert(2);
        if !is_enrolled {
            sim.fleet.remove_host("h1", &[]).unwrap();
        }
        sim.crash(true);
        sim.run(3600);
        assert_eq!((sim.machines(), sim.reality.nodes.len()), (before.machines(), 3));
        assert!(sim.status().pending > 0 && sim.status().fault.is_some());
    }
}

#[test]
fn a_condition_that_lasts_has_its_machine_replaced_whatever_the_window_and_the_opt_outs() {
    let healing = json!({"conditions": [{"type": "KernelDeadlock", "status": "True", "for": "5m"}]});
    let rollout = json!({"windows": [{"start": "12:00", "duration": "1m"}]});
    let mut sim = Controller::settled(&json!({"node_count": 3, "healing": healing, "rollout": rollout}));
    let before = sim.machines();
    for (node, status) in sim.reality.nodes.values_mut().zip(["True", "False"]) {
        node.conditions.push(NodeCondition {
            kind: "KernelDeadlock".into(),
            status: status.into(),
            since: sim.reality.now,
        });
        node.opt_outs.insert(NodeOptOut::DoNotDisrupt, true);
    }
    sim.run(290);
    assert_eq!(sim.machines(), before);
    sim.run(120);
    assert_eq!(before.difference(&sim.machines()).collect::<Vec<_>>(), [before.first().unwrap()]);
    assert_eq!(sim.status().pending, 0);
}
