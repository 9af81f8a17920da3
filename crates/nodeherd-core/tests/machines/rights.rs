//! What a tenant may change.

use nodeherd_core::model::access::{Caller, Grant};
use nodeherd_core::model::cluster::{ClusterState, Secret};
use nodeherd_core::{edit, validate};
use serde_json::{Value, json};

use crate::controller::{Controller, pool};

fn with(state: &ClusterState, group: &str, fields: &Value) -> ClusterState {
    let mut after = state.clone();
    edit::put_group(
        &mut after,
        &group.parse().unwrap(),
        serde_json::from_value(fields.clone()).unwrap(),
        jiff::Timestamp::MIN,
    );
    after
}

#[test]
fn a_tenant_sets_no_driver_target_or_token_even_by_way_of_a_group_that_is_not_in_force() {
    let Controller { mut state, mut fleet, .. } = Controller::new(&json!({"node_count": 0}));
    fleet.put_project("pool", String::new(), [("restricted".into(), "true".into())].into()).unwrap();
    state.cluster.project = pool();
    let tenant =
        Caller { grant: Grant { project: Some(pool()), read_only: false }, local: false, ..Caller::LOCAL };
    let refused = |before: &ClusterState, after: &ClusterState| {
        assert_eq!(validate::machines::change(Some(before), after, &fleet, &Caller::LOCAL), []);
        let problems = validate::machines::change(Some(before), after, &fleet, &tenant).into_iter();
        problems.map(|problem| problem.path.concat()).collect::<Vec<_>>()
    };
    let fields = json!({"driver": {"lxd": {}}, "target": "h1"});
    let mut malformed = fields.clone();
    malformed["malformed_labels"] = json!({"!": ""});
    let dormant = with(&state, "own", &malformed);
    assert_eq!(refused(&state, &dormant), ["driver", "target"]);
    assert_eq!(refused(&dormant, &with(&dormant, "own", &fields)), ["driver", "target"]);

    let admins = with(&state, "own", &fields);
    let mut changed = fields.clone();
    changed["node_count"] = json!(2);
    assert!(refused(&admins, &with(&admins, "own", &changed)).is_empty());
    changed["bootstrap"] = json!({"format": "k0s", "cloud_init": "#!/bin/sh"});
    assert_eq!(refused(&admins, &with(&admins, "own", &changed)), ["bootstrap"]);
    let mut with_token = admins.clone();
    with_token.credentials.insert("join/".into(), Secret::new("theirs"));
    assert_eq!(refused(&admins, &with_token), [""]);
}
