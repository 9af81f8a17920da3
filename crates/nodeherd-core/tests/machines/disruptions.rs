//! Every reason to take a Node out at once, under faults and outside failures. `NODEHERD_SEEDS=10000` runs that many
//! seeds. The checker sees to the budget and the windows at each write.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use nodeherd_core::disruption::{with_drain_request, without_drain_request};
use nodeherd_core::machine::Power;
use nodeherd_core::model::disruption::{DisruptionReason, DrainRequest};
use nodeherd_core::operation;
use serde_json::{Value, json};

use crate::checker::Bounds;
use crate::controller::Controller;
use crate::dice::{Dice, seeds};

const SEEDS: u64 = 40;

/// Windows for the first minutes of every hour.
fn hourly(minutes: usize) -> Value {
    (0..24).map(|hour| json!({"start": format!("{hour:02}:00"), "duration": format!("{minutes}m")})).collect()
}

fn order(sim: &mut Controller, is_retry: bool) {
    sim.trace(format_args!("the operation is retried or cancelled: {is_retry}"));
    match sim.state.cluster.operations.get("patch").cloned() {
        Some(stored) if is_retry => operation::retry(&mut sim.state, &stored, false, sim.reality.now),
        Some(stored) => operation::cancel(&mut sim.state, &stored, sim.reality.now),
        None => {}
    }
}

fn user_acts(sim: &mut Controller, dice: &mut Dice) {
    let word = dice.pick(&["one", "two", "three"]);
    match dice.below(9) {
        0 | 1 => sim.change(&json!({"node_count": 2 + dice.below(5)})),
        2 => sim.change(&json!({"image_id": word})),
        3 | 4 => sim.change(&json!({"node_taints": [{"key": word, "effect": dice.pick(&["NoExecute", "NoExecute", "PreferNoSchedule"])}]})),
        5..8 => sim.operate(json!({
            "groups": ["pool"], "image": word, "check": Vec::from_iter(dice.pick(&[None, Some("check")])), "run": ["run"],
            "reboot": dice.below(2) == 0, "verify": ["verify"], "drain": dice.below(5) > 0, "timeout": "5m",
        })),
        _ => order(sim, dice.below(2) == 0),
    }
}

fn something_happens(sim: &mut Controller, dice: &mut Dice, has_broken: &mut bool) {
    let now = sim.reality.now;
    let names: Vec<_> = sim.reality.nodes.keys().cloned().collect();
    let Some(name) = names.get(dice.below(names.len().max(1))).cloned() else { return };
    let event = dice.below(9);
    sim.trace(format_args!("event {event} on {name}"));
    let reality = &mut sim.reality;
    let node = reality.nodes.get_mut(&name).unwrap();
    match event {
        // Only once: with more, a small group would rightly stop healing.
        0 | 1 if !std::mem::replace(has_broken, true) => {
            reality.instances.entry(name).and_modify(|instance| {
                instance.seen.power = if event == 0 { Power::Stopped } else { Power::Failed("broken".into()) }
            });
            sim.checker.note_mishap(now);
        }
        2 => {
            node.unschedulable = true;
            sim.checker.note_mishap(now);
        }
        3 => {
            node.unschedulable = false;
            sim.checker.uncordons.insert(name, now);
        }
        4 => reality.protected = [name].into(),
        5 => drop(reality.pods.exit_codes.insert(
            (name, dice.pick(&["check", "run", "reboot", "verify"]).into()),
            dice.pick(&[Some(1), Some(2), None]),
        )),
        6 => *node = with_drain_request(node, DrainRequest { by: "ada".into(), at: now, reason: None }),
        _ => *node = without_drain_request(node),
    }
}

/// People undo what they did by hand, and mend what was broken.
fn calm_down(sim: &mut Controller) {
    sim.trace(format_args!("all is mended"));
    sim.fault_rate = 0;
    sim.reality.protected.clear();
    sim.reality.pods.exit_codes.clear();
    for node in sim.reality.nodes.values_mut() {
        *node = without_drain_request(node);
        if node.unschedulable && !node.cordoned {
            node.unschedulable = false;
            sim.checker.uncordons.insert(node.name.clone(), sim.reality.now);
        }
    }
    // A machine that has stopped can still fail a step, and a short window takes many hours.
    for _ in 0..100 {
        sim.run(400);
        let nodes = sim.node_status();
        if nodes.operations.values().any(|operation| operation.failure.is_some())
            || sim.state.cluster.orders.values().any(|orders| orders.stop.is_some())
        {
            order(sim, true);
        } else if sim.status().pending + nodes.all.pending == 0
            && nodes.operations.values().all(|operation| operation.pending() == 0)
        {
            return;
        }
    }
}

fn play(seed: u64, is_traced: bool) -> Controller {
    let mut dice = Dice(seed);
    let (surge, unavailable) = dice.pick(&[("1", "0"), ("0", "1"), ("2", "1"), ("1", "2"), ("50%", "25%")]);
    let windows = if dice.below(2) == 0 { hourly(dice.pick(&[5, 10, 30])) } else { json!([]) };
    let rollout = json!({"max_surge": surge, "max_unavailable": unavailable, "windows": windows});
    let mut sim = Controller::settled(&json!({"node_count": 2 + dice.below(5), "rollout": rollout}));
    sim.dice = Dice(!seed);
    sim.fault_rate = dice.pick(&[0, 3, 10]);
    sim.is_traced = is_traced;
    sim.trace(format_args!("surge {surge}, unavailable {unavailable}, windows {}", windows[0]));
    let mut has_broken = false;
    for _ in 0..10 {
        user_acts(&mut sim, &mut dice);
        for _ in 0..dice.below(30) {
            sim.tick();
            if dice.below(15) == 0 {
                something_happens(&mut sim, &mut dice, &mut has_broken);
            }
        }
    }
    calm_down(&mut sim);
    sim.settle();
    // The Node of a machine that was deleted as the store was lost goes after the timeout.
    sim.run_until(|sim| {
        sim.reality.nodes.len() == sim.machines().len()
            && sim.reality.nodes.values().all(|node| !node.is_out())
    });
    sim.settle();
    for node in sim.reality.nodes.values() {
        let is_marked = node.taints.iter().any(|taint| taint.key.starts_with("nodeherd.io/"))
            || node.labels.iter().any(|(key, _)| key.contains("exclude"));
        assert!(!node.unschedulable && !node.is_out() && !is_marked && node.opt_outs.is_empty(), "{node:#?}");
    }
    assert!(
        sim.reality.pods.all.iter().all(|(_, pod)| pod.operation.is_none()),
        "{:#?}",
        sim.reality.pods.all
    );
    sim
}

#[test]
fn no_node_starts_past_the_budget_or_outside_a_window_and_no_cordon_is_left() {
    let seeds = seeds(SEEDS);
    let rarest = (seeds.end - seeds.start) / 20;
    let mut reasons = BTreeMap::<_, u64>::new();
    let mut failing = Vec::new();
    for seed in seeds {
        match catch_unwind(|| play(seed, false).taken_out) {
            Ok(taken_out) => {
                for reason in taken_out {
                    *reasons.entry(reason).or_default() += 1;
                }
            }
            Err(_) => failing.push(seed),
        }
    }
    if let Some(first) = failing.first() {
        println!("seeds {failing:?} fail; this is the first:");
        play(*first, true);
    }
    println!("{reasons:?}");
    assert!(failing.is_empty());
    for reason in ["manual", "healing", "drift", "scale-down", "operation", "taint"] {
        let reason: DisruptionReason = serde_json::from_value(json!(reason)).unwrap();
        assert!(*reasons.get(&reason).unwrap_or(&0) >= rarest, "too few Nodes go for {reason}: {reasons:?}");
    }
}

#[test]
fn the_checker_catches_a_node_too_many_and_a_closed_window() {
    let allowed = Bounds {
        most_machines: 4,
        least_serving: 2,
        least_serving_without_surge: 2,
        open_minutes: 60,
        may_kill_pods: false,
    };
    for (bounds, is_caught) in [
        (allowed, false),
        (Bounds { least_serving_without_surge: 3, ..allowed }, true),
        (Bounds { open_minutes: 0, ..allowed }, true),
    ] {
        let mut sim = Controller::settled(&json!({"node_count": 4, "rollout": {"max_unavailable": "2"}}));
        sim.run(10);
        sim.change(&json!({"node_taints": [{"key": "out", "effect": "NoExecute"}]}));
        sim.checker = crate::checker::Checker::default();
        sim.checker.declare(bounds, sim.reality.now);
        assert_eq!(catch_unwind(AssertUnwindSafe(|| sim.settle())).is_err(), is_caught, "{bounds:?}");
    }
}
