//! Clusters and nodes that will not cooperate end in a clear message, and hold up no others.

use serde_json::{Value, json};

use crate::common::{assert_says, eventually, kubeconfig, nowhere, object};
use crate::world::{NONE, TAINT, World, gpu, gpu_with};

const ADMISSION: &str = "/apis/admissionregistration.k8s.io/v1";

/// Has the API server refuse every change to the Node `stubborn`, or stop refusing.
fn refuse(world: &World, refuses: bool) {
    let bindings = format!("{ADMISSION}/validatingadmissionpolicybindings");
    if refuses {
        let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["nodes"]});
        let check = json!({"expression": "object.metadata.name != 'stubborn'", "message": "under audit"});
        let named = |spec: Value| json!({"metadata": {"name": "audit"}, "spec": spec});
        let policy = named(json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [check]}));
        world.api().create(&format!("{ADMISSION}/validatingadmissionpolicies"), &policy).unwrap();
        world
            .api()
            .create(&bindings, &named(json!({"policyName": "audit", "validationActions": ["Deny"]})))
            .unwrap();
    } else {
        world.api().delete(&format!("{bindings}/audit")).unwrap();
    }
    let probe = json!({"metadata": {"labels": {"probe": "x"}}});
    eventually(|| world.api().merge_patch("/api/v1/nodes/stubborn?dryRun=All", &probe).is_err(), refuses);
}

#[test]
fn a_node_that_refuses_its_patch_shows_the_error_and_the_others_converge() {
    let world = World::disposable();
    world.node("n1", "chip=gpu").node("stubborn", "chip=gpu").node("z1", "chip=gpu");
    refuse(&world, true);
    assert_says(&world.exits(1, "apply", &gpu()).stderr, &["1 of 3", "stubborn: ", "under audit"]);
    assert_eq!([world.taints("n1"), world.taints("z1")], [[TAINT], [TAINT]]);
    assert_eq!(world.listed("stubborn")["state"], "failed");
    assert_says(&world.listed("stubborn")["notes"].to_string(), &["under audit"]);

    let server = world.user.serve(&[]);
    eventually(|| server.process.log().contains("under audit"), true);
    refuse(&world, false);
    eventually(|| world.taints("stubborn"), [TAINT]);
}

#[test]
fn each_missing_right_is_named_and_the_least_rights_suffice() {
    let world = World::new();
    world.node("n1", "chip=gpu");
    let command = format!("apply --yes --kubeconfig {}", world.lab.kubeconfig_for("newcomer", &[]).display());
    for (group, resource, verbs) in [
        ("", "namespaces", &["get"][..]),
        ("", "nodes", &["get", "list"]),
        ("coordination.k8s.io", "leases", &["get"]),
        ("coordination.k8s.io", "leases", &["create", "patch"]),
        ("", "nodes", &["patch"]),
    ] {
        assert_says(&world.exits(1, &command, &gpu()).stderr, &["newcomer", resource, "grant"]);
        assert_eq!(world.taints("n1"), NONE);
        world
            .api()
            .grant("newcomer", json!([{"apiGroups": [group], "resources": [resource], "verbs": verbs}]))
            .unwrap();
    }
    world.exits(0, &command, &gpu());
    assert_eq!(world.taints("n1"), [TAINT]);
}

#[test]
fn a_wrong_token_is_explained() {
    let world = World::new();
    let command = format!("plan --kubeconfig {}", world.lab.kubeconfig_with_token("wrong").display());
    assert_says(&world.exits(1, &command, &gpu()).stderr, &["401", "expired"]);
}

#[test]
fn an_unreachable_cluster_does_not_hold_up_a_good_one() {
    let world = World::new();
    world.node("n1", "chip=gpu");
    world.user.write("bad.conf", kubeconfig(&nowhere(), &json!({"token": "t"})));
    let file = object("Cluster", "bad", "kubeconfig: bad.conf")
        + &object("Cluster", "good", &format!("kubeconfig: {}", world.lab.kubeconfig().display()))
        + &gpu_with("cluster: bad")
        + &gpu_with("cluster: good");
    assert_says(&world.exits(1, "apply", &file).stderr, &["cluster bad: cannot reach", "good has converged"]);
    assert_eq!(world.taints("n1"), [TAINT]);
}

#[test]
fn a_frozen_cluster_ends_in_an_error_loses_nothing_and_holds_up_no_other() {
    let (frozen, good) = (World::disposable(), World::new());
    frozen.node("n1", "chip=gpu").apply(&gpu());
    let server = frozen.user.serve(&[]);
    let cluster = object("Cluster", "good", &format!("kubeconfig: {}", good.lab.kubeconfig().display()));
    frozen.apply(&(cluster + &gpu()));

    frozen.lab.pause_apiserver().unwrap();
    let error = frozen.exits(1, "apply --prune --yes", &object("NodeGroup", "other", "cluster: lab")).stderr;
    assert_says(&error, &["cannot reach", frozen.lab.url()]);
    good.node("n1", "chip=gpu");
    eventually(|| good.taints("n1"), [TAINT]);
    assert_eq!(server.request("GET", "/readyz", None).0, 200);

    frozen.lab.resume_apiserver().unwrap();
    frozen.node("n2", "chip=gpu");
    eventually(|| frozen.taints("n2"), [TAINT]);
    assert_eq!(frozen.names("nodegroup"), ["default-master", "default-worker", "gpu"]);
}
