//! Machines that are let go, and the changes to machines that a server holds.

use std::sync::Arc;

use nodeherd_core::change::{Evidence, find_hazards};
use nodeherd_core::hosts::GroupEdit;
use nodeherd_core::input::{Input, MemberInput, Probes};
use nodeherd_core::machine::{MachineListings, Power, machine_losses};
use nodeherd_core::model::machine::ProviderScope;
use nodeherd_core::model::node::{Node, Readiness};
use nodeherd_core::model::scope::WriteScope;
use nodeherd_core::model::spec::Declared;
use nodeherd_core::plan::{Desired, Summary};
use nodeherd_core::release::{Release, check_machines_can_go, release_keys};
use serde_json::{Value, json};

use crate::controller::{Controller, pool};
use crate::dice::Dice;

fn nodes(controller: &Controller) -> Vec<Node> {
    controller.reality.nodes.values().cloned().collect()
}

fn release(controller: &mut Controller, owner: Option<&str>, key: Option<&str>) {
    let release =
        Release { owner: owner.map(|it| it.parse().unwrap()), key: key.map(|it| it.parse().unwrap()) };
    let (nodes, now) = (nodes(controller), controller.reality.now);
    release_keys(&mut controller.state, &release, &nodes, now).unwrap();
}

#[test]
fn released_machines_run_on_without_marks_even_in_mid_roll_and_under_faults() {
    let mut finished = 0;
    for (seed, owner) in (0..20).zip([None, Some("group/pool")].into_iter().cycle()) {
        let mut controller = Controller::settled(&json!({"node_count": 3}));
        controller.reality.protected = controller.machines();
        controller.change(&json!({"image_id": "two"}));
        controller.run_until(|it| it.reality.nodes.values().any(|node| node.cordoned));
        let (machines, metadata) = (controller.machines(), controller.each(|it| it.seen.metadata.clone()));
        release(&mut controller, owner, None);
        assert_eq!(check_machines_can_go(&controller.state, &nodes(&controller)), Ok(()));

        // A crash by chance may lose the store, and with it the release.
        let stored = controller.state.cluster.released.clone();
        (controller.dice, controller.fault_rate) = (Dice(seed), 10);
        controller.tick();
        while controller.state.live_machines().next().is_some() && controller.state.cluster.released == stored
        {
            controller.tick();
        }
        if controller.state.cluster.released != stored {
            continue;
        }
        controller.fault_rate = 0;
        controller.run(600);
        assert_eq!(
            (controller.machines(), controller.each(|it| it.seen.metadata.clone())),
            (machines, metadata)
        );
        assert_eq!(
            controller.each(|it| (it.seen.power.clone(), it.seen.marks.cluster.clone())),
            vec![(Power::Running, String::new()); 4]
        );
        assert!(controller.state.machines.is_empty() && controller.reality.tokens.is_empty());
        let is_free =
            |node: &&Node| node.owned.is_none() && !node.unschedulable && node.labels.get("tier").is_some();
        assert_eq!(controller.reality.nodes.values().filter(is_free).count(), 4);
        finished += 1;
    }
    assert!(finished >= 15, "{finished}");
}

#[test]
fn a_released_label_stays_in_the_metadata() {
    let mut controller = Controller::settled(&json!({"node_count": 1}));
    let (metadata, marks) =
        (controller.each(|it| it.seen.metadata.clone()), controller.each(|it| it.seen.marks.keys.len()));
    release(&mut controller, None, Some("tier"));
    controller.settle();
    assert_eq!(controller.each(|it| it.seen.metadata.clone()), metadata);
    assert_eq!(controller.each(|it| it.seen.marks.keys.len() + 1), marks);
}

#[test]
fn a_release_is_refused_while_a_machine_boots_or_cannot_be_seen() {
    let mut controller = Controller::new(&json!({"node_count": 1}));
    controller.run_until(|it| !it.machines().is_empty());
    let refusal = |mut controller: Controller| {
        release(&mut controller, None, None);
        check_machines_can_go(&controller.state, &nodes(&controller)).unwrap_err().message
    };
    assert!(refusal(controller.clone()).contains("has yet to join"));
    controller.settle();
    controller.crash(true);
    assert!(refusal(controller).contains("its marks would stay"));
}

/// The hazards of files that have one group, like `pool` but for these fields. Each is its kind and its reach.
fn hazards(controller: &Controller, group: &str, changes: &Value, prune: bool) -> Vec<String> {
    let mut fields = json!(controller.state.groups[&pool()].spec);
    fields.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    let declared = Declared::Group(group.parse().unwrap(), serde_json::from_value(fields).unwrap());
    let input = Input {
        members: vec![MemberInput { index: 0, cluster: Some(pool()), declared }],
        prune,
        ..Input::default()
    };
    let (mut before, now, nodes) = (controller.state.clone(), controller.reality.now, nodes(controller));
    before.cluster.managed.owners.insert("group/pool".parse().unwrap());
    let proposal = input
        .resolve(&[Arc::new(before.clone())], &Probes::default(), now)
        .proposals
        .remove(&pool())
        .unwrap();
    let listings = MachineListings::from([(
        ProviderScope::Lxd("default".into()),
        controller.reality.list(controller.fleet.hosts.keys().copied()),
    )]);
    let losses = machine_losses(
        &proposal.after,
        Some((&before, &controller.fleet)),
        (&listings, &nodes, &controller.fleet),
        &WriteScope::All,
        now,
    );
    let desired = Desired::new(&proposal.after);
    let summary = Summary::new(&desired, &nodes, now);
    let running = Some(&Desired::new(&before));
    let evidence = Evidence {
        nodes: &nodes,
        desired: &desired,
        summary: &summary,
        running,
        losses: &losses,
        pods: None,
        predecessor: None,
        missed: None,
        now,
    };
    find_hazards(&proposal, evidence)
        .harms()
        .iter()
        .map(|harm| format!("{} {}", harm.kind, harm.nodes.len()))
        .collect()
}

#[test]
fn shrinking_rolling_and_renaming_are_held_and_growing_is_not() {
    let controller = Controller::settled(&json!({"node_count": 3}));
    let held = |changes| hazards(&controller, "pool", &changes, false);
    assert_eq!(held(json!({"node_count": 5, "node_labels": {"tier": "b"}})), [""; 0]);
    assert_eq!(held(json!({"node_count": 1})), ["delete 2"]);
    assert_eq!(held(json!({"image_id": "two"})), ["replace 3"]);
    assert_eq!(hazards(&controller, "other", &json!({}), false), ["rename 3"]);
    assert_eq!(hazards(&controller, "other", &json!({}), true), ["rename 3", "delete 3"]);
}

#[test]
fn a_pause_or_an_outage_hides_no_deletion_and_a_roll_under_way_holds_nothing() {
    let mut controller = Controller::settled(&json!({"node_count": 3}));
    let mut troubled = controller.clone();
    for node in troubled.reality.nodes.values_mut() {
        (node.paused, node.readiness) = (true, Readiness::NotReady);
    }
    assert_eq!(hazards(&troubled, "pool", &json!({"image_id": "two"}), false), ["replace 3"]);
    controller.change(&json!({"image_id": "two"}));
    controller.run(10);
    assert_eq!(hazards(&controller, "pool", &json!({"priority": 1}), false), [""; 0]);
    let shrunk = hazards(&controller, "pool", &json!({"node_count": 1}), false);
    assert_eq!(shrunk, ["delete 2"], "a roll under way is no leave to shrink");
}

#[test]
fn a_host_that_leaves_a_host_group_is_a_loss_if_that_rolls_its_machine() {
    let mut controller = Controller::settled(&json!({"node_count": 3}));
    let members = |hosts: &[&str]| GroupEdit {
        members: Some(hosts.iter().map(ToString::to_string).collect()),
        description: None,
    };
    controller.fleet.add_group("fast", members(&["h1", "h2", "h3"])).unwrap();
    controller.change(&json!({"target": "@fast"}));
    let mut fewer = controller.fleet.clone();
    fewer.edit_group("fast", members(&["h1", "h2"])).unwrap();
    let listings = MachineListings::from([(
        ProviderScope::Lxd("default".into()),
        controller.reality.list(fewer.hosts.keys().copied()),
    )]);
    let (state, nodes) = (&controller.state, nodes(&controller));
    let losses = machine_losses(
        state,
        Some((state, &controller.fleet)),
        (&listings, &nodes, &fewer),
        &WriteScope::All,
        controller.reality.now,
    );
    assert_eq!(losses.iter().map(|loss| loss.count).collect::<Vec<_>>(), [1]);
}

#[test]
fn a_prune_spares_the_released_machines_of_a_default_group() {
    let mut controller = Controller::settled(&json!({"node_count": 1}));
    let (name, worker) = (controller.machines().pop_first().unwrap(), "default-worker".parse().unwrap());
    controller.state.change_machine(&name.parse().unwrap(), |machine| machine.group = worker);
    controller.state.cluster.released.owners.insert("group/default-worker".parse().unwrap());
    let declared = Declared::Group(pool(), Box::new(controller.state.groups[&pool()].spec.clone()));
    let input = Input {
        members: vec![MemberInput { index: 0, cluster: Some(pool()), declared }],
        prune: true,
        ..Input::default()
    };
    let now = controller.reality.now;
    let mut proposal = input
        .resolve(&[Arc::new(controller.state)], &Probes::default(), now)
        .proposals
        .remove(&pool())
        .unwrap();
    proposal.prune_orphans(&[], |_| true, now);
    assert!(proposal.after.releases_machines_of(&"default-worker".parse().unwrap()));
}
