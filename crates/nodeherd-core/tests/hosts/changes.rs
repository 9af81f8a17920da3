//! What a tenant may do to an instance that exists, and see of its hosts.

use nodeherd_core::hosts::catalog::Catalog;
use nodeherd_core::hosts::requests::patched;
use nodeherd_core::hosts::{Project, tenant};
use nodeherd_core::model::problem::Kind;
use serde_json::{Value, json};

use crate::fixture::project;

fn restricted() -> Project {
    Project { name: "blue".into(), ..project("restricted=true") }
}

/// An admin has given it one setting and one device that its tenant could not.
fn instance() -> Value {
    json!({
        "architecture": "x86_64", "description": "", "ephemeral": false, "profiles": ["default"],
        "config": {"volatile.uuid": "1", "image.os": "x", "limits.cpu": "1", "limits.disk.priority": "1"},
        "devices": {"data": {"type": "disk", "path": "/mnt", "source": "/srv"}},
    })
}

#[test]
fn an_edit_a_restore_and_a_copy_refuse_whatever_a_launch_refuses() {
    let plain = json!({"config": {}, "devices": {}});
    for forbidden in [
        json!({"config": {"security.privileged": "true"}}),
        json!({"config": {"raw.lxc": "a"}}),
        json!({"config": {"user.nodeherd.machine": "a"}}),
        json!({"config": {"environment.A": "b\nc"}}),
        json!({"devices": {"out": {"type": "disk", "path": "/mnt", "source": "/"}}}),
        json!({"devices": {"eth0": {"type": "nic", "nictype": "physical", "parent": "eth0"}}}),
    ] {
        let mut launch = forbidden.clone();
        launch["source"] = json!({"type": "none"});
        let refusals = [
            tenant::launch(&restricted(), &launch).err(),
            tenant::edit(&restricted(), &plain, &forbidden).err(),
            tenant::check_restore(&restricted(), &plain, &forbidden).err(),
            tenant::copy(&restricted(), &plain, &forbidden).err(),
            tenant::copy(&restricted(), &forbidden, &plain).err(),
        ];
        assert_eq!(
            refusals.map(|problem| problem.map(|problem| problem.kind)),
            [Some(Kind::Forbidden); 5],
            "{forbidden}"
        );
    }
}

#[test]
fn what_an_admin_or_the_host_has_set_passes_an_edit_only_unchanged() {
    let edit = |patch: Value| tenant::edit(&restricted(), &instance(), &patched(&instance(), &patch));
    let edited = edit(json!({"config": {"limits.cpu": "", "user.a": "b"}, "architecture": "i686"})).unwrap();
    assert_eq!(
        edited["config"],
        json!({"volatile.uuid": "1", "image.os": "x", "limits.disk.priority": "1", "user.a": "b"})
    );
    assert_eq!((&edited["devices"], &edited["architecture"]), (&instance()["devices"], &json!("x86_64")));
    for patch in [
        json!({"config": {"limits.disk.priority": "9"}}),
        json!({"config": {"limits.disk.priority": ""}}),
        json!({"config": {"volatile.uuid": "2"}}),
        json!({"config": {"volatile.idmap.next": "[]"}}),
        json!({"devices": {"data": {"type": "none"}}}),
    ] {
        assert_eq!(edit(patch.clone()).unwrap_err().kind, Kind::Forbidden, "{patch}");
    }
}

#[test]
fn a_tenant_sees_only_the_networks_that_it_may_use_and_nothing_of_other_projects() {
    let network = |name, managed| {
        json!({
            "name": name, "managed": managed, "config": {"ipv4.address": "10.0.0.1/24", "tunnel.a.remote": "b"},
            "used_by": ["/1.0/instances/own?project=blue", "/1.0/instances/a?project=blue2", "/1.0/instances/b"],
        })
    };
    let shown = json!({
        "name": "lan", "managed": true, "config": {"ipv4.address": "10.0.0.1/24"},
        "used_by": ["/1.0/instances/own?project=blue"],
    });
    assert_eq!(Catalog::Networks.for_tenant(&restricted(), &network("lan", true)), Some(shown));
    assert_eq!(Catalog::Networks.for_tenant(&restricted(), &network("eth0", false)), None);
    let confined = project("restricted=true restricted.networks.access=dmz");
    assert_eq!(Catalog::Networks.for_tenant(&confined, &network("lan", true)), None);
}
