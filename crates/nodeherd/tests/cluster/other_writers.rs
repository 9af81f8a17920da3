//! Sharing nodes with people and with other controllers.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use serde_json::json;

use crate::common::{assert_says, eventually, group};
use crate::world::{FILE, NONE, TAINT, World, gpu, gpu_with};

/// Adds a taint as a careful controller does, and says whether it got through.
fn add_taint(world: &World, key: &str) -> bool {
    let node = world.api().node("n1").unwrap();
    let mut taints = node["spec"]["taints"].as_array().cloned().unwrap_or_default();
    taints.push(json!({"key": key, "effect": "NoSchedule"}));
    let guard = json!({"resourceVersion": node["metadata"]["resourceVersion"]});
    world
        .api()
        .merge_patch("/api/v1/nodes/n1", &json!({"metadata": guard, "spec": {"taints": taints}}))
        .is_ok()
}

#[test]
fn taints_that_another_writer_adds_at_the_same_time_all_survive() {
    let world = World::new();
    world.node("n1", "");
    let mut expected = vec!["ours-3:NoSchedule".to_owned()];
    for round in 0..4 {
        let file = group("g", &format!("nodes: [n1], nodeTaints: ['ours-{round}:NoSchedule']"));
        std::thread::scope(|scope| {
            let applying = scope.spawn(|| world.exits(0, "apply --yes", &file));
            // Writes begin once the Lease is held. The burst is finite, so a writer that retries gets through.
            eventually(|| applying.is_finished() || !world.holder().is_empty(), true);
            for key in (0..50).map(|n| format!("theirs-{round}-{n}")) {
                eventually(|| add_taint(&world, &key), true);
                expected.push(format!("{key}:NoSchedule"));
            }
        });
    }
    expected.sort();
    assert_eq!(world.taints("n1"), expected);
}

/// No guarded write is sure to get past such a writer, so the one allowed failure is the timeout.
#[test]
fn apply_keeps_trying_against_a_writer_that_never_rests() {
    let world = World::new();
    world.node("n1", "");
    let file = |round: usize| group("g", &format!("nodes: [n1], nodeTaints: ['ours-{round}:NoSchedule']"));
    let applies = || {
        for round in 0..4 {
            world.user.write("contested.yaml", file(round));
            let said = world.user.run(&["apply", "-f", "contested.yaml", "--yes", "--timeout", "4"]).stderr;
            assert!(said.contains("has converged") || said.contains("4 s without progress"), "{said}");
        }
    };
    let mut expected = vec!["ours-3:NoSchedule".to_owned()];
    std::thread::scope(|scope| {
        let applying = scope.spawn(applies);
        while !applying.is_finished() {
            let key = format!("theirs-{}", expected.len());
            if add_taint(&world, &key) {
                expected.push(format!("{key}:NoSchedule"));
            }
        }
    });
    world.exits(0, "apply --yes", &file(3));
    expected.sort();
    assert!(expected.len() > 1);
    assert_eq!(world.taints("n1"), expected);
}

#[test]
fn a_paused_node_is_left_alone_until_it_is_resumed() {
    let world = World::new();
    let _server = world.user.serve(&[]);
    world.node("n1", "chip=gpu").node("n2", "chip=gpu").annotate("n1", "nodeherd.io/paused", Some(""));
    assert_says(&world.exits(0, "apply", &gpu()).stderr, &["1 paused"]);
    assert_eq!(world.taints("n1"), NONE);
    assert_eq!(world.taints("n2"), [TAINT]);
    assert_eq!(world.listed("n1")["state"], "paused");

    world.annotate("n1", "nodeherd.io/paused", None);
    eventually(|| world.taints("n1"), [TAINT]);
}

#[test]
fn a_writer_that_keeps_undoing_a_label_is_named_and_left_to_win() {
    let world = World::new();
    let _server = world.user.serve(&[]);
    world.node("n1", "chip=gpu").apply(&gpu());
    let undo = json!({"metadata": {"labels": {"workload": "theirs"}}});
    let undo = || world.api().merge_patch("/api/v1/nodes/n1?fieldManager=rival", &undo).unwrap();
    for _ in 0..5 {
        undo();
        eventually(|| world.labels("n1"), "chip=gpu,workload=gpu");
    }
    undo();
    eventually(|| world.listed("n1")["notes"].to_string().contains("rival"), true);
    assert_says(&world.listed("n1")["notes"].to_string(), &["label workload"]);

    // The node's other keys are still looked after.
    world.patch("n1", &json!({"spec": {"taints": null}}));
    eventually(|| world.taints("n1"), [TAINT]);
    assert_eq!(world.labels("n1"), "chip=gpu,workload=theirs");
}

#[test]
fn against_a_controller_that_keeps_rewriting_a_key_it_backs_off_names_it_and_goes_on() {
    let world = World::new();
    world.node("n1", "chip=gpu").user.write(FILE, gpu());
    let _server = world.user.serve(&["-f", FILE]);
    eventually(|| world.labels("n1"), "chip=gpu,workload=gpu");
    let (is_over, rewrites) = (AtomicBool::new(false), AtomicUsize::new(0));
    let rival = || {
        let theirs = json!({"metadata": {"labels": {"workload": "theirs"}}});
        let reconcile = || {
            if !world.labels("n1").contains("workload=theirs") {
                world.api().merge_patch("/api/v1/nodes/n1?fieldManager=rival", &theirs).unwrap();
                rewrites.fetch_add(1, Ordering::Relaxed);
            }
            is_over.load(Ordering::Relaxed)
        };
        eventually(reconcile, true);
    };
    std::thread::scope(|scope| {
        scope.spawn(rival);
        eventually(|| world.listed("n1")["notes"].to_string().contains("rival"), true);
        world.user.write(FILE, gpu_with("controllerLabels: {later: x}"));
        world.node("n2", "chip=gpu");
        assert_says(&world.user.fails(&["wait", "-f", FILE]), &["n1", "\"rival\"", "label workload"]);
        is_over.store(true, Ordering::Relaxed);
    });
    assert_eq!(world.labels("n1"), "chip=gpu,later=x,workload=theirs");
    assert_eq!(world.labels("n2"), "chip=gpu,later=x,workload=gpu");
    assert!((5..=6).contains(&rewrites.into_inner()));
}
