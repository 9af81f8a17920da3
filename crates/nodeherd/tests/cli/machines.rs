//! What is wrong with the fields of a group that makes machines.

use crate::bad_input::refusal;
use crate::common::{assert_says, group, object};

#[test]
fn each_mistake_names_its_field_and_its_remedy() {
    for (fields, says) in [
        ("driver: lxc", &["spec.driver", "did you mean lxd?"][..]),
        ("driver: {lxd: {}, openstack: {}}", &["one driver"]),
        ("driver: {lxd: {type: vm}}", &["container or virtual-machine"]),
        ("nodeCount: -1", &["spec.nodeCount", "whole number"]),
        ("rollout: {maxSurge: 0, maxUnavailable: 0%}", &["`maxSurge` and `maxUnavailable` both 0"]),
        ("rollout: {maxSurge: 150%}", &["such as 25%"]),
        ("rollout: {drainTimeOut: 1h}", &["did you mean drainTimeout?"]),
        ("healing: {joinTimeout: 0s}", &["at least 1s"]),
        ("machineLabels: [{name: a}]", &["`value` is missing"]),
        ("bootstrap: {format: k3s}", &["`server` is missing"]),
        ("bootstrap: {server: 'https://a; reboot'}", &["https://HOST:PORT"]),
        ("bootstrap: {token: abc}", &["nodeherd makes a token for each machine"]),
        ("bootstrap: {format: k0s, tokenFile: absent}", &["spec.bootstrap", "cannot read", "absent"]),
        ("bootstrap: {cloudInit: 'runcmd: [reboot]'}", &["cloud-init would ignore it", "#cloud-config"]),
    ] {
        let error = refusal(group("gpu", fields));
        assert_says(&error, &[&["groups.yaml:5"], says].concat());
    }
}

#[test]
fn a_malformed_token_is_not_repeated() {
    let error = refusal(group("gpu", "bootstrap: {format: k0s, token: 'hunter2 hunter3'}"));
    assert!(error.contains("one word") && !error.contains("hunter"), "{error}");
}

#[test]
fn a_secret_in_the_wrong_shape_or_in_place_of_its_path_is_not_repeated() {
    let capi = |field: &str| {
        let template = "{apiGroup: a.example.com, kind: AMachineTemplate, name: t}";
        group(
            "gpu",
            &format!("driver: {{capi: {{clusterName: c, infrastructureTemplate: {template}, {field}}}}}"),
        )
    };
    let pasted = r#""users:\n- token: hunter2""#;
    for (file, says) in [
        (object("Cluster", "c", &format!("kubeconfig: {pasted}")), "not its contents"),
        (object("Cluster", "c", r#"kubeconfig: '{"token": "hunter2"}'"#), "not its contents"),
        (capi(&format!("kubeconfig: {pasted}")), "not its contents"),
        (
            group("gpu", &format!("driver: {{openstack: {{cloud: c, cloudsFile: {pasted}}}}}")),
            "not its contents",
        ),
        (
            group("gpu", &format!("bootstrap: {{format: k0s, tokenFile: {}}}", "hunter2".repeat(200))),
            "not its contents",
        ),
        (capi("preKubeadmCommands: curl -u me:hunter2"), "expected a list"),
        (group("gpu", "bootstrap: hunter2"), "expected a mapping"),
    ] {
        let error = refusal(file);
        assert!(error.contains(says) && !error.contains("hunter"), "{error}");
    }
}
