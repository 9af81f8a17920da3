//! `release` stops managing, and keeps what is there.

use serde_json::{Value, json};

use crate::common::{assert_says, eventually, group, object, rule};
use crate::world::{LEASE, TAINT, World, gpu, gpu_with};

const GATE: &str = "startup-taint.cluster-autoscaler.kubernetes.io/nodeherd";
const ADMISSION: &str = "/apis/admissionregistration.k8s.io/v1";

fn record(world: &World, node: &str) -> String {
    world.snapshot()[node]["annotations"]["nodeherd.io/owned"].as_str().unwrap_or_default().into()
}

#[test]
fn a_released_key_stays_and_is_no_longer_kept() {
    let world = World::new();
    let _server = world.user.serve(&[]);
    world.node("n1", "chip=gpu").apply(&gpu());
    assert_says(&world.user.fails(&["release", "lab", "gpu", "--key", "nothing"]), &["group/gpu", "nothing"]);
    assert_says(&world.user.fails(&["release", "lab", "gpus"]), &["did you mean gpu?"]);
    assert_says(&world.user.ok(&["release", "lab", "gpu", "--key", "dedicated"]), &["dedicated:NoSchedule"]);
    assert_eq!(world.taints("n1"), [TAINT]);
    assert!(!record(&world, "n1").contains("dedicated"));
    assert_eq!(world.user.json(&["nodegroup", "show", "lab", "gpu"])["node_taints"], json!([]));

    world.user.ok(&["nodegroup", "delete", "lab", "gpu", "--wait"]);
    assert_eq!((world.labels("n1"), world.taints("n1")), ("chip=gpu".into(), vec![TAINT.into()]));
}

#[test]
fn a_group_is_released_from_an_empty_store_and_the_others_are_left_as_they_are() {
    let world = World::new();
    world.node("n1", "chip=gpu").node("n2", "");
    world.apply(&(gpu() + &group("web", "nodes: [n2], nodeLabels: {tier: web}")));
    let (colleague, web) = (world.colleague(), record(&world, "n2"));
    assert_says(&colleague.user.fails(&["release", "lab", "gpu"]), &["--kubeconfig"]);
    let misnamed = world.user.fails(&["release", "other", "gpu", "--context", "lab", "--dry-run"]);
    assert_says(&misnamed, &["already registered as lab"]);
    colleague.user.ok(&["release", "lab", "gpu", "--context", "lab"]);
    assert_eq!(
        (world.labels("n1"), world.taints("n1")),
        ("chip=gpu,workload=gpu".into(), vec![TAINT.into()])
    );
    assert_eq!([record(&world, "n1"), world.group_of("n1"), record(&world, "n2")], ["", "", &web]);
    assert!(!colleague.user.data_dir().exists());
}

#[test]
fn a_release_that_would_hand_nodes_to_another_group_needs_yes() {
    let world = World::new();
    let others = group("default-worker", "nodeLabels: {workload: any}")
        + &rule("r", "groups: [gpu], nodeLabels: {r: x}");
    world.node("n1", "chip=gpu").apply(&(gpu() + &others));
    assert_says(&world.user.fails(&["release", "lab", "gpu"]), &["rule r", "gpu"]);
    world.user.ok(&["release", "lab", "--rule", "r"]);
    assert_says(
        &world.user.fails(&["release", "lab", "gpu"]),
        &["group/default-worker", "label workload", "--yes"],
    );
    assert_eq!(world.labels("n1"), "chip=gpu,r=x,workload=gpu");
    world.user.ok(&["release", "lab", "gpu", "--yes"]);
    assert_eq!(
        (world.labels("n1"), world.taints("n1")),
        ("chip=gpu,r=x,workload=any".into(), vec![TAINT.into()])
    );
}

#[test]
fn a_served_cluster_loses_its_gates_lease_webhook_and_policy_once_no_node_is_paused() {
    let world = World::disposable();
    let url = format!("--webhook-url=https://127.0.0.1:{}", nodeherd_lab::free_port().unwrap());
    world.node("n1", "chip=gpu").node("gated", "");
    let began = world.snapshot();
    world.patch("gated", &json!({"spec": {"taints": [{"key": GATE, "effect": "NoSchedule"}]}}));
    let server = world.user.serve(&[&url]);
    world.apply(
        &(object("Cluster", "lab", "gateUntil: ready, gateTimeout: 1h, kubeconfig: KUBECONFIG") + &gpu())
            .replace("KUBECONFIG", world.lab.kubeconfig().to_str().unwrap()),
    );
    let ours = || {
        let kinds = [
            "mutatingwebhookconfigurations",
            "validatingadmissionpolicies",
            "validatingadmissionpolicybindings",
        ];
        kinds.map(|kind| {
            world.api().get(&format!("{ADMISSION}/{kind}")).unwrap()["items"].as_array().map_or(0, Vec::len)
        })
    };
    eventually(ours, [1; 3]);
    assert_eq!(world.taints("gated").len(), 1);
    assert_says(&world.colleague().user.fails(&["release", "lab", "--context", "lab"]), &["--take-over"]);

    world.annotate("n1", "nodeherd.io/paused", Some(""));
    assert_says(&world.user.fails(&["release", "lab"]), &["1 node", "nodeherd.io/paused"]);
    assert_eq!(server.request("POST", "/v1/clusters/lab/actions/finish-release", None).0, 409);
    world.user.ok(&["cluster", "add", "lab"]);
    assert_says(&world.user.fails(&["nodegroup", "create", "lab", "late"]), &["being released"]);
    world.annotate("n1", "nodeherd.io/paused", None);
    world.user.ok(&["release", "lab"]);
    server.stop();

    assert_eq!(ours(), [0; 3]);
    assert_eq!(world.api().request("GET", LEASE, "", None).unwrap().0, 404);
    let ended = world.snapshot();
    assert_eq!(ended["gated"], began["gated"]);
    assert_eq!(ended["n1"]["labels"], json!({"chip": "gpu", "workload": "gpu"}));
    assert_eq!((&ended["n1"]["annotations"], world.taints("n1")), (&Value::Null, vec![TAINT.into()]));
}

#[test]
fn only_an_admin_calls_a_release_off() {
    let world = World::new();
    let server = world.user.serve(&[]);
    world.node("n1", "chip=gpu").apply(&gpu());
    world.annotate("n1", "nodeherd.io/paused", Some(""));
    assert_says(&world.user.fails(&["release", "lab"]), &["nodeherd.io/paused"]);
    let (file, tenant) = (gpu_with("cluster: lab"), world.tenant());
    let apply = format!("apply --no-wait --server {} --token-file token", server.url);
    assert_says(&tenant.exits(1, &apply, &file).stderr, &["being released"]);
    world.exits(0, "apply --no-wait", &file);
    tenant.exits(0, &apply, &file);
}

#[test]
fn what_may_not_be_deleted_is_named_and_a_second_run_with_more_rights_finishes() {
    let world = World::new();
    let rights = json!([{"apiGroups": ["", "coordination.k8s.io"], "resources": ["*"], "verbs": ["get", "list", "create", "patch"]}]);
    world.api().grant("no-deleter", rights).unwrap();
    let command =
        format!("apply --yes --kubeconfig {}", world.lab.kubeconfig_for("no-deleter", &[]).display());
    world.node("n1", "chip=gpu").exits(0, &command, &gpu());
    assert_says(&world.user.fails(&["release", "lab"]), &["nodes are clear", "Lease", "cannot delete"]);
    assert_eq!(record(&world, "n1"), "");
    world.user.ok(&["release", "lab", "--context", "lab"]);
    assert_eq!(world.api().request("GET", LEASE, "", None).unwrap().0, 404);
}
