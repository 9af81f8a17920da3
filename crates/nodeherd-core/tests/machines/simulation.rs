//! Random changes under random faults. `NODEHERD_SEEDS=10000` runs that many seeds.

use nodeherd_core::machine::Marks;
use serde_json::{Value, json};

use crate::controller::Controller;
use crate::dice::{Dice, seeds};
use crate::reality::{BAD_IMAGE, NO_IMAGE};

const SEEDS: u64 = 60;

fn random_change(dice: &mut Dice) -> Value {
    let word = ["one", "two", "three"][dice.below(3)];
    match dice.below(7) {
        0 | 1 => json!({"node_count": dice.below(7)}),
        2 => json!({"image_id": word}),
        3 => json!({"image_id": ([BAD_IMAGE, NO_IMAGE][dice.below(2)])}),
        4 => json!({"node_labels": {"tier": word}}),
        5 => {
            json!({"machine_labels": [{"name": word, "value": "1", "trigger_rolling_on_update": dice.below(2) == 0}]})
        }
        _ => json!({"machine_labels": []}),
    }
}

/// One user's day. The faults come from other dice than the changes, so both runs see the same changes.
fn play(seed: u64, fault_rate: usize, is_traced: bool) -> Controller {
    let mut script = Dice(seed);
    let (surge, unavailable) =
        [("1", "0"), ("0", "1"), ("2", "1"), ("50%", "25%"), ("0%", "10%")][script.below(5)];
    let strategy = ["in-place", "replace"][script.below(2)];
    let rollout = json!({"strategy": strategy, "max_surge": surge, "max_unavailable": unavailable});
    let mut sim = Controller::new(&json!({"node_count": 1 + script.below(5), "rollout": rollout}));
    (sim.dice, sim.fault_rate, sim.is_traced) = (Dice(!seed), fault_rate, is_traced);
    sim.trace(format_args!("{rollout}"));
    let stranger = |cluster: &str, name: &str| Marks {
        cluster: cluster.into(),
        group: "other".into(),
        machine: name.into(),
        ..Marks::default()
    };
    sim.reality.plant(stranger("another cluster", "theirs"), 2);
    sim.reality.plant(stranger("k", "undeclared"), 3);

    let mut has_killed = false;
    for _ in 0..5 {
        for _ in 0..=script.below(20) {
            sim.tick();
            let is_stormy = fault_rate > 0;
            match sim.dice.below(25) {
                0 if is_stormy => drop(sim.reality.silent.insert([2, 3, 4][sim.dice.below(3)])),
                1..4 => sim.reality.silent.clear(),
                // Only once: with more, a small group would rightly stop healing.
                4 if is_stormy && !has_killed => {
                    has_killed = sim
                        .machines()
                        .pop_first()
                        .and_then(|name| sim.reality.instances.remove(&name))
                        .is_some();
                    sim.trace(format_args!("the first machine is deleted behind its back"));
                    sim.checker.note_mishap(sim.reality.now);
                }
                _ => {}
            }
        }
        sim.change(&random_change(&mut script));
    }
    sim.change(&json!({"image_id": (["one", "two"][script.below(2)])}));
    sim.run(100);
    sim.fault_rate = 0;
    sim.reality.silent.clear();
    sim.run(60);
    sim.settle();
    sim
}

fn compare(seed: u64, is_traced: bool) {
    let (calm, mut stormy) = (play(seed, 0, false), play(seed, 20, is_traced));
    assert!(calm.reality.tokens.is_empty());
    // The Node of a machine that was deleted as the store was lost goes after the timeout.
    if stormy.end_state() != calm.end_state() {
        stormy.run(700);
    }
    assert_eq!(stormy.end_state(), calm.end_state());
    assert!(stormy.machines().iter().all(|name| !stormy.reality.tokens.contains_key(name)));
    stormy.assert_at_rest();
}

#[test]
fn once_faults_stop_the_end_state_is_the_fault_free_one() {
    let failing: Vec<_> =
        seeds(SEEDS).filter(|seed| std::panic::catch_unwind(|| compare(*seed, false)).is_err()).collect();
    if let Some(first) = failing.first() {
        println!("seeds {failing:?} fail; this is the first:");
        compare(*first, true);
    }
    assert!(failing.is_empty());
}

#[test]
fn a_crash_at_any_moment_doubles_and_leaks_nothing() {
    let play = |crash_at| {
        let mut sim = Controller::new(&json!({"node_count": 2}));
        sim.crash_at = crash_at;
        sim.settle();
        sim.change(&json!({"image_id": "two"}));
        sim.settle();
        sim.change(&json!({"node_count": 1}));
        sim.settle();
        sim
    };
    let calm = play(None);
    assert!(calm.moments > 40, "{}", calm.moments);
    for crash_at in (1..=calm.moments).flat_map(|moment| [(moment, false), (moment, true)]) {
        let mut sim = play(Some(crash_at));
        if crash_at.1 && sim.end_state() != calm.end_state() {
            sim.run(700);
        }
        assert_eq!(sim.end_state(), calm.end_state(), "after a crash at {crash_at:?}");
        assert_eq!(sim.reality.asked.len(), calm.reality.asked.len(), "after a crash at {crash_at:?}");
        assert!(sim.reality.tokens.is_empty(), "after a crash at {crash_at:?}");
        sim.assert_at_rest();
    }
}
