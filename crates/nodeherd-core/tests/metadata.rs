//! Server metadata, against Gardener's rules for it and Nova's limits.

use std::collections::BTreeSet;

use jiff::Timestamp;
use nodeherd_core::machine::metadata::{Entries, Metadata, MetadataEdit, key_mark, sanitised};
use nodeherd_core::machine::{Marks, ObservedMachine, Power};
use nodeherd_core::model::machine::HostOrRegion;
use nodeherd_core::model::problem::{Kind, Problem};
use proptest::prelude::*;
use serde_json::{Value, json};

const ID: &str = "shoot--my-project--my-cluster";
const SYSTEM: [(&str, &str); 2] =
    [("kubernetes.io-cluster-shoot--my-project--my-cluster", "1"), ("kubernetes.io-role-node", "1")];

type Pairs<'a> = [(&'a str, &'a str)];

fn metadata(mut spec: Value, machine_labels: &Pairs<'_>) -> Metadata {
    spec["machine_labels"] =
        machine_labels.iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
    Metadata::new(&serde_json::from_value(spec).unwrap(), ID)
}

fn of_machine_labels(labels: &Pairs<'_>) -> Metadata {
    metadata(json!({}), labels)
}

fn entries(pairs: &Pairs<'_>) -> Entries {
    pairs.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect()
}

#[track_caller]
fn assert_declares(metadata: &Metadata, expected: &Pairs<'_>) {
    assert_eq!(metadata.entries(), entries(&[expected, &SYSTEM].concat()));
}

/// Asserts that there is one problem, of this kind, at this path, with these words.
#[track_caller]
fn assert_one(problems: &[Problem], kind: Kind, path: &[&str], words: &[&str]) {
    let [problem] = problems else { panic!("{problems:?}") };
    assert!(problem.kind == kind && problem.path == path, "{problem:?}");
    assert!(words.iter().all(|word| problem.message.contains(word)), "{problem:?}");
}

#[test]
fn gardeners_example_gives_exactly_its_five_entries() {
    let pool =
        json!({"node_labels": {"worker.gardener.cloud/pool": "production", "workload-type": "high-memory"}});
    let metadata = metadata(pool, &[("custom/label", "my-value")]);
    let own = [
        ("worker.gardener.cloud-pool", "production"),
        ("workload-type", "high-memory"),
        ("custom-label", "my-value"),
    ];
    assert_declares(&metadata, &own);
    assert_eq!((metadata.problems(), metadata.nova_refusals()), (vec![], vec![]));
}

#[test]
fn each_character_outside_novas_set_becomes_one_dash() {
    for (key, expected) in [
        ("worker.gardener.cloud/pool", "worker.gardener.cloud-pool"),
        ("kubernetes.io/role", "kubernetes.io-role"),
        ("my_label", "my_label"),
        ("label:with:colons", "label:with:colons"),
        (" Outer spaces ", " Outer spaces "),
        ("é€🙂", "---"),
        // These lie between the space and the underscore, which are not the ends of a range.
        ("!#+,/;=@[\\^", "-----------"),
        ("a\n", "a-"),
    ] {
        assert_eq!(sanitised(key), expected);
    }
}

#[test]
fn values_pass_unchanged() {
    let metadata = of_machine_labels(&[("a/b", " x/y é€\n"), ("empty", "")]);
    assert_declares(&metadata, &[("a-b", " x/y é€\n"), ("empty", "")]);
    assert_eq!(metadata.nova_refusals(), []);
}

#[test]
fn both_kinds_of_pool_label_count_and_magnums_settings_do_not() {
    let spec = json!({"node_labels": {"a": "1"}, "controller_labels": {"node-role.kubernetes.io/gpu": ""}, "labels": {"z": "1"}});
    assert_declares(&metadata(spec, &[]), &[("a", "1"), ("node-role.kubernetes.io-gpu", "")]);
}

#[test]
fn a_machine_label_beats_a_pool_label() {
    let metadata = metadata(json!({"node_labels": {"z/b": "pool"}}), &[("z-b", "machine")]);
    assert_declares(&metadata, &[("z-b", "machine")]);
    assert_one(
        &metadata.problems(),
        Kind::Warning,
        &["node_labels", "z/b"],
        &["\"z/b\" and \"z-b\"", "\"z-b\" wins"],
    );
}

#[test]
fn the_system_entries_beat_both() {
    let own = format!("kubernetes.io/cluster/{ID}");
    let metadata = metadata(json!({"controller_labels": {"kubernetes.io/role-node": "0"}}), &[(&own, "0")]);
    assert_declares(&metadata, &[]);
    assert_eq!(metadata.problems().iter().map(|it| it.kind).collect::<Vec<_>>(), [Kind::Warning; 2]);
}

#[test]
fn within_a_map_the_last_key_wins_and_within_a_list_the_last_entry() {
    for (first, second) in [("node_labels", "controller_labels"), ("controller_labels", "node_labels")] {
        assert_declares(
            &metadata(json!({first: {"a/b": "slash"}, second: {"a-b": "dash"}}), &[]),
            &[("a-b", "slash")],
        );
    }
    assert_declares(&of_machine_labels(&[("a/b", "1"), ("a-b", "2")]), &[("a-b", "2")]);
    assert_declares(&of_machine_labels(&[("a-b", "2"), ("a/b", "1")]), &[("a-b", "1")]);
}

#[test]
fn every_loser_is_told_the_key_that_holds_in_the_end() {
    let problems = of_machine_labels(&[("a/b", "1"), ("a+b", "2"), ("a=b", "3")]).problems();
    assert_eq!(problems.len(), 2);
    assert!(problems.iter().all(|it| it.message.ends_with("\"a=b\" wins")), "{problems:?}");
}

#[test]
fn keys_that_mariadb_confuses_collide_too() {
    for loser in ["Env", "env  "] {
        let metadata = of_machine_labels(&[(loser, "1"), ("env", "2"), (" env", "3")]);
        assert_declares(&metadata, &[("env", "2"), (" env", "3")]);
        assert_one(
            &metadata.problems(),
            Kind::Warning,
            &["machine_labels", "0"],
            &[loser, "\"env\"", "ignores case"],
        );
    }
}

#[test]
fn a_key_that_poses_as_another_clusters_mark_is_refused() {
    for key in ["kubernetes.io-cluster-other", "kubernetes.io/cluster/other", "Kubernetes.IO/cluster-other"] {
        assert_one(
            &of_machine_labels(&[(key, "1")]).problems(),
            Kind::Invalid,
            &["machine_labels", "0"],
            &[key],
        );
    }
}

#[test]
fn novas_limit_of_255_is_in_characters() {
    let (key, value) = ("é".repeat(255), "€".repeat(255));
    assert_eq!(of_machine_labels(&[(&key, &value)]).nova_refusals(), []);
    let refusals = of_machine_labels(&[("k", &(value + "x"))]).nova_refusals();
    assert_one(&refusals, Kind::Invalid, &["machine_labels", "0"], &["\"k\"", "255"]);

    let label = format!("{}/{}", ["a".repeat(60).as_str(); 4].join("."), "b".repeat(12));
    let refusals = metadata(json!({"node_labels": {&label: "1"}}), &[]).nova_refusals();
    assert_one(&refusals, Kind::Invalid, &["node_labels", &label], &["aaaa", "255"]);
}

#[test]
fn a_value_outside_the_basic_multilingual_plane_is_refused_unless_it_loses() {
    let refusals = of_machine_labels(&[("fine", "\u{ffff}"), ("mood", "a🙂")]).nova_refusals();
    assert_one(&refusals, Kind::Invalid, &["machine_labels", "1"], &["\"mood\"", "U+1F642"]);
    assert_eq!(of_machine_labels(&[("a/b", "🙂"), ("a-b", "ok")]).nova_refusals(), []);
}

#[test]
fn a_key_that_no_url_could_remove_again_is_refused() {
    for key in [".", ".."] {
        assert_one(
            &of_machine_labels(&[(key, "1")]).nova_refusals(),
            Kind::Invalid,
            &["machine_labels", "0"],
            &["URL"],
        );
    }
}

#[test]
fn the_quota_counts_the_system_entries_and_names_the_first_key_past_it() {
    let keys: Vec<_> = (0..127).map(|index| format!("k{index:03}")).collect();
    let labels: Vec<_> = keys.iter().map(|key| (key.as_str(), "v")).collect();
    assert_eq!(of_machine_labels(&labels[..126]).nova_refusals(), []);
    assert_one(
        &of_machine_labels(&labels).nova_refusals(),
        Kind::Invalid,
        &["machine_labels", "126"],
        &["k126", "129", "128"],
    );
}

fn marks(keys: &[&str]) -> BTreeSet<String> {
    keys.iter().map(|key| key_mark(key)).collect()
}

/// The edit of a server that `has` some entries, of which we wrote `ours`.
fn edit(has: &Pairs<'_>, ours: &[&str], wanted: &Pairs<'_>) -> Option<MetadataEdit> {
    let seen = ObservedMachine {
        marks: Marks { keys: marks(ours), ..Marks::default() },
        location: HostOrRegion::Cloud(String::new()),
        zone: None,
        host_id: None,
        id: None,
        created_at: Timestamp::UNIX_EPOCH,
        power: Power::Running,
        metadata: entries(has),
    };
    MetadataEdit::new(
        &entries(wanted),
        &marks(&wanted.iter().map(|(key, _)| *key).collect::<Vec<_>>()),
        &seen,
    )
}

#[test]
fn a_foreign_key_calls_for_no_edit_and_survives_one() {
    let has = [("a", "1"), ("old", "1"), ("backup", "daily")];
    assert_eq!(edit(&has, &["a", "old"], &has[..2]), None);
    let expected =
        MetadataEdit { set: entries(&[("a", "2")]), remove: vec!["old".into()], keys: marks(&["a"]) };
    assert_eq!(edit(&has, &["a", "old"], &[("a", "2")]), Some(expected));
}

#[test]
fn a_value_that_was_changed_or_removed_by_hand_is_put_back() {
    for has in [&[("a", "changed")][..], &[]] {
        assert_eq!(edit(has, &["a"], &[("a", "1")]).unwrap().set, entries(&[("a", "1")]));
    }
}

#[test]
fn an_edit_that_was_cut_short_is_finished() {
    let finish = edit(&[("new", "1")], &["old", "new"], &[("new", "1")]).unwrap();
    assert_eq!((finish.remove, finish.keys), (vec![], marks(&["new"])));
}

#[test]
fn our_key_stays_if_mariadb_would_remove_a_foreign_one_with_it() {
    assert_eq!(edit(&[("env", "ours"), ("Env", "theirs")], &["env"], &[]).unwrap().remove, [""; 0]);
    assert_eq!(edit(&[("Env", "ours")], &["Env"], &[("env", "ours")]).unwrap().remove, ["Env"]);
}

proptest! {
    #[test]
    fn any_labels_give_keys_that_nova_takes_and_mariadb_tells_apart(
        labels in prop::collection::vec(("[aA/ é-]{1,3}|.{1,8}", ".{0,4}"), 0..12),
    ) {
        let pairs: Vec<_> = labels.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect();
        let metadata = of_machine_labels(&pairs);
        let entries = metadata.entries();
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_:. ".contains(c);
        prop_assert!(entries.keys().all(|key| !key.is_empty() && key.chars().all(is_allowed)));
        let apart: BTreeSet<_> = entries.keys().map(|key| key.trim_end().to_lowercase()).collect();
        prop_assert_eq!(apart.len(), entries.len());
        // Nothing is dropped without a word.
        prop_assert_eq!(entries.len() + metadata.problems().len(), labels.len() + SYSTEM.len());
    }
}
