//! What an undo goes back to, and what the audit log says.

use jiff::Timestamp;
use nodeherd_core::history::{Definition, Revision, cluster_changes, revised_since, undo_target};
use nodeherd_core::model::cluster::Secret;
use serde_json::{Value, json};

use crate::world::{World, spec};

/// Revisions from specs, where null is a deletion.
fn revisions(specs: &[Value]) -> Vec<Revision> {
    let revision = |(fields, number): (&Value, u64)| Revision {
        is_release: false,
        owner: "group/g".parse().unwrap(),
        number,
        at: Timestamp::UNIX_EPOCH,
        by: "local".into(),
        definition: (!fields.is_null()).then(|| Definition::Group(spec(fields.clone()))),
    };
    specs.iter().zip(1..).map(revision).collect()
}

fn target(specs: &[Value], to: Option<u64>) -> Result<(u64, Option<u32>), String> {
    match undo_target(&revisions(specs), to).map_err(|problem| problem.message)? {
        (number, Definition::Group(spec)) => Ok((number, spec.node_count)),
        other => panic!("{other:?}"),
    }
}

#[test]
fn an_undo_passes_over_resizes_and_malformed_revisions_and_keeps_the_size() {
    let malformed = json!({"malformed_labels": {"a b": ""}});
    let specs = [
        json!({"node_count": 1}),
        malformed,
        json!({"priority": 1, "node_count": 1}),
        json!({"priority": 1, "node_count": 5}),
    ];
    assert_eq!(target(&specs, None), Ok((1, None)));
    assert!(target(&specs, Some(2)).unwrap_err().contains("never in force"));
    assert!(target(&specs, Some(9)).unwrap_err().contains("from 1 to 4"));
    assert!(target(&specs[2..], None).unwrap_err().contains("delete it"));
}

#[test]
fn a_deleted_group_comes_back_with_its_size() {
    let specs = [json!({"node_count": 3}), Value::Null];
    assert_eq!(target(&specs, None), Ok((1, Some(3))));
    assert!(target(&specs, Some(2)).unwrap_err().contains("its deletion"));
}

#[test]
fn the_audit_log_names_objects_and_fields_and_no_value() {
    let mut world = World::new();
    world.group("g", json!({})).group("same", json!({})).rule("r", json!({"nodes": ["a"]}));
    let before = world.state.clone();
    world
        .group("g", json!({"node_labels": {"k": "secret"}, "priority": 1}))
        .group("new", json!({}))
        .retire("rule/r");
    world.state.kubeconfig = Secret::new("secret");
    let revised = revised_since(&world.state, Some(&before));
    assert_eq!(
        cluster_changes(Some(&before), &world.state, &revised),
        [
            "cluster c: credentials replaced",
            "cluster c: group/g changed node_labels, priority",
            "cluster c: group/new created",
            "cluster c: rule/r deleted"
        ]
    );
}
