//! Keeping a group even over hosts and racks.

use std::collections::BTreeMap;

use nodeherd_core::model::keys::{HOST, SPREAD_DOMAIN};
use nodeherd_core::orders;
use serde_json::json;

use crate::controller::{Controller, pool};

fn per_host(sim: &Controller) -> [usize; 3] {
    let hosts = sim.each(|instance| instance.seen.location.host().unwrap());
    let mut ids = sim.fleet.hosts.keys();
    std::array::from_fn(|_| ids.next().map_or(0, |id| hosts.iter().filter(|host| *host == id).count()))
}

fn difference(counts: [usize; 3]) -> usize {
    counts.iter().max().unwrap() - counts.iter().min().unwrap()
}

fn labelled(sim: &Controller, key: &str) -> Vec<(String, usize)> {
    let mut counts = BTreeMap::new();
    for node in sim.reality.nodes.values() {
        *counts.entry(node.labels.get(key).unwrap_or("-").to_owned()).or_default() += 1;
    }
    counts.into_iter().collect()
}

fn set_rack(sim: &mut Controller, host: &str, rack: &str) {
    let (id, _) = sim.fleet.host(host).unwrap();
    sim.fleet.change_host(id, |host| drop(host.config.insert("user.rack".into(), rack.into())));
}

#[test]
fn a_group_stays_within_one_of_even_at_every_size_and_through_every_kind_of_roll() {
    for rollout in [json!({}), json!({"max_surge": "0"}), json!({"max_surge": "3", "max_unavailable": "2"})] {
        let mut sim = Controller::settled(&json!({"node_count": 6, "rollout": rollout}));
        assert_eq!(per_host(&sim), [2, 2, 2]);
        for (size, image) in [(4, "one"), (4, "two"), (8, "two"), (5, "three"), (3, "three")] {
            sim.change(&json!({"node_count": size, "image_id": image}));
            sim.settle();
            assert!(difference(per_host(&sim)) <= 1, "{rollout}, {size} of {image}: {:?}", per_host(&sim));
            assert_eq!(sim.status().imbalance, None);
        }
    }
}

#[test]
fn a_roll_never_crowds_one_host() {
    let mut sim = Controller::settled(&json!({"node_count": 6}));
    sim.change(&json!({"image_id": "two"}));
    sim.run_until(|sim| {
        assert!(difference(per_host(sim)) <= 1, "{:?}", per_host(sim));
        sim.each(|instance| instance.image == "two") == [true; 6]
    });
}

#[test]
fn a_group_that_grew_without_a_host_is_left_uneven_and_names_the_fewest_machines_that_even_it() {
    let mut sim = Controller::settled(&json!({"node_count": 0}));
    let (lost, _) = sim.fleet.host("h3").unwrap();
    sim.reality.silent.insert(lost);
    sim.change(&json!({"node_count": 6}));
    sim.settle();
    assert_eq!((per_host(&sim), &sim.status().imbalance), ([3, 3, 0], &None));

    sim.reality.silent.clear();
    sim.run(600);
    let imbalance = sim.status().imbalance.clone().unwrap();
    assert_eq!(imbalance.to_string(), "its machines are spread unevenly: h1 has 3, h2 has 3, h3 has 0");
    assert_eq!((per_host(&sim), imbalance.surplus.len()), ([3, 3, 0], 2));

    let group = sim.state.groups[&pool()].clone();
    orders::replace(&mut sim.state, &group, &imbalance.surplus).unwrap();
    sim.settle();
    assert_eq!((per_host(&sim), &sim.status().imbalance), ([2, 2, 2], &None));
}

#[test]
fn a_group_spreads_over_the_values_of_a_host_setting_and_its_nodes_follow_the_setting_in_place() {
    let mut sim = Controller::new(&json!({"node_count": 4, "spread": "user.rack"}));
    for (host, rack) in [("h1", "a"), ("h2", "a"), ("h3", "row 2/b")] {
        set_rack(&mut sim, host, rack);
    }
    sim.run_until(|sim| sim.each(|_| ()).len() == 4);
    let at_registration = sim.each(|instance| {
        instance.join.as_ref().unwrap().labels.keys().any(|key| key.as_str() == SPREAD_DOMAIN)
    });
    assert_eq!(at_registration, [true; 4]);
    sim.settle();
    assert_eq!(per_host(&sim), [1, 1, 2]);
    assert_eq!(labelled(&sim, SPREAD_DOMAIN), [("a".into(), 2), ("row-2-b".into(), 2)]);

    let machines = sim.machines();
    set_rack(&mut sim, "h2", "c");
    sim.fleet.rename_host("h3", "door").unwrap();
    sim.run(30);
    assert_eq!(labelled(&sim, SPREAD_DOMAIN), [("a".into(), 1), ("c".into(), 1), ("row-2-b".into(), 2)]);
    assert_eq!(labelled(&sim, HOST), [("door".into(), 2), ("h1".into(), 1), ("h2".into(), 1)]);

    sim.change(&json!({"spread": "none"}));
    sim.run(30);
    assert_eq!(labelled(&sim, SPREAD_DOMAIN), [("-".into(), 4)]);
    assert_eq!(sim.machines(), machines);
}

#[test]
fn a_node_that_lacks_its_host_label_gets_it_in_place() {
    let mut sim = Controller::settled(&json!({"node_count": 3}));
    let machines = sim.machines();
    sim.reality.nodes.values_mut().for_each(|node| node.labels.set(HOST, None));
    sim.crash(true);
    sim.settle();
    sim.run(10);
    assert_eq!(labelled(&sim, HOST), ["h1", "h2", "h3"].map(|host| (host.to_owned(), 1)));
    assert_eq!(sim.machines(), machines);
}
