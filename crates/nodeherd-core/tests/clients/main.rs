//! Several commands with stale, empty and foreign stores on one cluster, frozen and woken at any step.
//! `NODEHERD_SEEDS=10000` runs that many seeds.

mod checker;
mod client;
mod cluster;
#[path = "../machines/dice.rs"]
mod dice;
mod requests;
#[expect(dead_code, reason = "it is shared with the planner's tests")]
#[path = "../planner/world.rs"]
mod world;

use std::collections::BTreeMap;

use jiff::Timestamp;
use nodeherd_core::model::cluster::{ClusterState, LastChange};
use nodeherd_core::record::{self, ClusterRecord};

use self::checker::Violation;
use self::client::{Client, Guard};
use self::cluster::Cluster;
use self::dice::{Dice, seeds};
use self::world::World;

const SEEDS: u64 = 60;
const SECONDS: usize = 240;

/// Plays one seed, with every guard or all but one, and returns the cluster that it leaves.
fn play(seed: u64, without: Option<Guard>) -> Cluster {
    let mut dice = Dice(seed);
    let mut cluster = Cluster::new();
    let mut clients: Vec<_> = (0..3).map(|id| Client::new(id, without)).collect();
    let mut backups = Vec::new();
    for _ in 0..SECONDS {
        cluster.pass_a_second();
        let chosen = dice.below(clients.len());
        match dice.below(60) {
            0..6 => cluster.edit_by_hand(&mut dice),
            6..9 => clients[chosen].freeze(1 + dice.below(40)),
            9 => clients[chosen].crash(),
            10 => clients[chosen].lose_store(cluster.now),
            11 => backups.push(clients[chosen].store.clone()),
            // It may be an old one of its own, or another's.
            12 if !backups.is_empty() => clients[chosen].restore(backups[dice.below(backups.len())].clone()),
            _ => {}
        }
        for client in &mut clients {
            client.live_a_second(&mut cluster, &mut dice);
        }
    }
    cluster
}

#[test]
fn nothing_changes_unshown_no_hazard_passes_unapproved_and_green_is_true() {
    let seeds = seeds(SEEDS);
    let rarest = (seeds.end - seeds.start) / 20;
    let mut happenings = BTreeMap::<_, u64>::new();
    for seed in seeds {
        let cluster = play(seed, None);
        assert_eq!(cluster.violations, [], "seed {seed}:\n{}", cluster.log.join("\n"));
        for what in cluster.happenings {
            *happenings.entry(what).or_default() += 1;
        }
    }
    println!("{happenings:?}");
    for what in ["written", "agreed", "declined", "converged", "overtaken", "outdated", "lease lost"] {
        assert!(
            *happenings.get(what).unwrap_or(&0) >= rarest,
            "too few runs get to `{what}`: {happenings:?}"
        );
    }
}

#[test]
fn a_restored_store_does_not_hide_later_changes_from_its_copies() {
    let change = |by: &str, second| LastChange {
        by: by.into(),
        at: Timestamp::from_second(second).unwrap(),
        objects: String::new(),
    };
    let take_a_turn = |store: &mut ClusterState, found: &ClusterRecord| {
        record::adopt(store, Some(found));
        let written = record::updated(found, store, &BTreeMap::new(), false);
        record::note_written(store, &written);
        written
    };
    let mut original = World::new().state;
    original.cluster.last_change = Some((original.advance(), change("ada", 10)));
    let mut restored = original.clone();
    let after_ada = take_a_turn(&mut original, &ClusterRecord::default());
    assert_eq!(after_ada.missed_author(&original), None);

    let after_bob = ClusterRecord { last_change: Some(change("bob", 20)), ..after_ada };
    let after_restore = take_a_turn(&mut restored, &after_bob);
    assert!(after_restore.missed_author(&original).is_some());
}

#[test]
fn each_check_fails_once_its_guard_is_taken_out() {
    for (guard, violation) in [
        (Guard::Mandate, Violation::Unshown),
        (Guard::Admission, Violation::Unapproved),
        (Guard::Freshness, Violation::FalseGreen),
    ] {
        let is_caught = (0..2000).any(|seed| play(seed, Some(guard)).violations.contains(&violation));
        assert!(is_caught, "without {guard:?}, no seed shows {violation:?}");
    }
}
