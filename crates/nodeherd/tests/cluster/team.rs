//! Several people, each with a data directory of their own, and the cluster as their one record.

use serde_json::json;

use crate::common::{Nodeherd, TIMEOUT, Terminal, assert_says, eventually, group, object, rule};
use crate::world::{FILE, LEASE, NONE, TAINT, World, approved, gpu, gpu_with};

fn rack() -> String {
    rule("rack", "nodes: [n1], nodeLabels: {rack: a}")
}

/// Has the Lease look held by a process that never renews it, or frees it.
fn set_holder(world: &World, holder: Option<&str>) {
    world.api().merge_patch(LEASE, &json!({"spec": {"holderIdentity": holder}})).unwrap();
}

#[test]
fn a_command_writes_only_for_what_it_names_and_asks_before_it_undoes_a_colleague() {
    let world = World::new();
    let colleague = world.colleague();
    world.node("n1", "chip=gpu").apply(&gpu());
    colleague.apply(&gpu_with("controllerLabels: {theirs: x}").replace("']", "', 'new:NoSchedule']"));
    world.apply(&rack());
    assert_eq!(world.labels("n1"), "chip=gpu,rack=a,theirs=x,workload=gpu");
    assert_eq!(world.taints("n1"), [TAINT, "new:NoSchedule"]);
    assert_says(
        &world.runs(1, "nodegroup update lab gpu --priority 1").stderr,
        &["changes label theirs", "local/", "--yes"],
    );

    colleague.runs(0, "release lab");
    world.label("n1", "workload", Some("by-hand"));
    world.apply(&rack());
    assert_eq!(world.labels("n1"), "chip=gpu,rack=a,theirs=x,workload=by-hand");
}

#[test]
fn an_edit_asks_before_it_brings_back_what_a_colleague_removed_or_replaces_their_group() {
    let world = World::new();
    let colleague = world.colleague();
    world.node("n1", "chip=gpu").apply(&gpu_with("controllerLabels: {old: x}"));
    colleague.apply(&gpu());
    let edit = "nodegroup update lab gpu --max-unavailable 2";
    assert_says(&world.runs(1, edit).stderr, &["changes label old", "--yes"]);
    assert_says(&world.runs(1, "status").stdout, &["this store may be behind"]);

    let newcomer = world.colleague();
    newcomer.runs(0, "cluster add lab");
    let create = "nodegroup create lab gpu --selector chip=gpu --node-labels workload=other";
    assert_says(&newcomer.runs(1, create).stderr, &["overwrites label workload"]);
    assert_eq!(world.labels("n1"), "chip=gpu,workload=gpu");

    colleague.runs(0, "release lab");
    assert_says(&world.runs(1, edit).stderr, &["may undo what someone did"]);
}

#[test]
fn a_yes_covers_only_the_plan_that_was_shown() {
    let world = World::new();
    let web = |version: &str| group("web", &format!("nodes: [n2], nodeLabels: {{v: {version}}}"));
    world.node("n1", "chip=gpu").node("n2", "").apply(&(gpu() + &web("old")));
    world.user.write(FILE, gpu().replace(&format!("'{TAINT}'"), "") + &web("old"));
    let mut terminal = Terminal::start(&world.user, &["apply", "-f", FILE]);
    eventually(|| terminal.shown().matches("Go ahead?").count(), 1);
    world.colleague().apply(&web("new"));
    terminal.types("y\n");
    eventually(|| terminal.shown().matches("Go ahead?").count(), 2);
    assert_says(&terminal.shown(), &["change label v=old"]);
    assert_eq!((world.labels("n2"), world.taints("n1")), ("v=new".into(), vec![TAINT.into()]));
}

#[test]
fn a_drain_that_a_colleague_left_keeps_its_cordon() {
    let world = World::disposable();
    world.node("n1", "chip=gpu");
    world.api().add_pod("stays", json!({"nodeName": "n1", "terminationGracePeriodSeconds": 3600})).unwrap();
    world.patch("n1/status", &json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}}));
    let colleague = world.colleague();
    colleague.user.write(FILE, rule("out", "nodes: [n1], nodeTaints: ['out:NoExecute']"));
    let apply = colleague.user.spawn(&["apply", "--yes", "-f", FILE]);
    eventually(|| apply.log().contains("draining n1"), true);
    apply.signal("TERM").unwrap();
    apply.wait(TIMEOUT).unwrap();
    world.apply(&gpu());
    assert!(world.is_cordoned("n1") && world.taints("n1").contains(&TAINT.to_owned()));
}

#[test]
fn an_overwritten_value_returns_even_from_another_store() {
    let world = World::new();
    world.node("n1", "owner=ann").exits(
        0,
        "apply --yes",
        &rule("ml", "nodes: [n1], nodeLabels: {owner: ml}"),
    );
    assert_eq!(world.labels("n1"), "owner=ml");
    assert_says(&world.colleague().exits(0, "apply --prune", &rack()).stdout, &["give back label owner=ann"]);
    assert_eq!(world.labels("n1"), "owner=ann,rack=a");
}

#[test]
fn a_node_whose_annotations_are_full_is_refused_clearly_and_left_whole() {
    let world = World::new();
    world.node("n1", "").annotate("n1", "big", Some(&"x".repeat((256 << 10) - 20)));
    assert_says(&world.exits(1, "apply", &rack()).stderr, &["n1", "256 KiB"]);
    assert_eq!(world.labels("n1"), "");
}

#[test]
fn an_apply_that_has_waited_for_the_lease_plans_again_and_asks() {
    let world = World::new();
    world.node("n1", "").exits(0, "apply --yes", &rule("out", "nodes: [n1], nodeTaints: ['out:NoExecute']"));
    set_holder(&world, Some("another"));
    let apply = world.user.spawn(&["apply", "-f", FILE]);
    eventually(|| apply.log().contains("waiting for another"), true);
    world.patch("n1", &json!({"spec": {"taints": null}}));
    set_holder(&world, None);
    assert_eq!(apply.wait(TIMEOUT).unwrap().code(), Some(1), "{}", apply.log());
    assert_says(&apply.log(), &["No node needs a write", "a new one", "adds taint out:NoExecute", "--yes"]);
    assert_eq!(world.taints("n1"), NONE);
}

#[test]
fn an_apply_that_is_frozen_and_overtaken_stops() {
    let world = World::new();
    let versioned = |value: &str, rollout: &str| {
        group("g", &format!("nodes: ['n*'], nodeLabels: {{v: {value}}}, {rollout}"))
    };
    world
        .node("n1", "")
        .node("n2", "")
        .user
        .write(FILE, versioned("old", "rollout: {batch: 1, interval: 5s}"));
    let apply = world.user.spawn(&["apply", "--yes", "-f", FILE]);
    eventually(|| world.labels("n1"), "v=old");
    apply.signal("STOP").unwrap();
    world.colleague().apply(&versioned("new", ""));
    apply.signal("CONT").unwrap();
    assert_eq!(apply.wait(TIMEOUT).unwrap().code(), Some(1), "{}", apply.log());
    assert_says(&apply.log(), &["a later nodeherd command"]);
    assert_eq!([world.labels("n1"), world.labels("n2")], ["v=new"; 2]);
}

#[test]
fn files_for_another_cluster_are_refused_by_its_name_or_its_uid() {
    let world = World::new();
    let files = |name: &str, spec: &str| {
        object("Cluster", name, spec) + &rule("env", &format!("nodes: ['*'], nodeLabels: {{env: {name}}}"))
    };
    world.node("n1", "").exits(0, "apply --context lab", &files("prod", ""));
    let refusal = world.colleague().exits(1, "apply --context lab --yes", &files("staging", "")).stderr;
    assert_says(&refusal, &["leads to the cluster prod", "--take-over"]);
    assert_says(&world.colleague().runs(1, "cluster add staging").stderr, &["leads to the cluster prod"]);
    let by_flag = world.colleague().exits(1, "apply --context lab --cluster staging", &rack()).stderr;
    assert_says(&by_flag, &["leads to the cluster prod"]);
    assert_says(
        &world.colleague().exits(1, "apply --context lab --yes", &files("prod", "uid: another")).stderr,
        &["not for it"],
    );
    assert_eq!(world.labels("n1"), "env=prod");
    world.colleague().exits(0, "apply --context lab --take-over", &files("staging", ""));
    assert_says(
        &world.colleague().exits(1, "apply --context lab", &files("prod", "")).stderr,
        &["leads to the cluster staging"],
    );
}

#[test]
fn a_pause_from_another_data_directory_stops_a_rollout() {
    let world = World::new();
    let colleague = world.colleague();
    let paced = |value: &str| {
        group("g", &format!("nodes: ['n*'], nodeLabels: {{v: {value}}}, rollout: {{batch: 1, interval: 1h}}"))
    };
    colleague.apply(&paced("old"));
    world.node("n1", "").node("n2", "").user.write(FILE, paced("new"));
    let apply = world.user.spawn(&["apply", "-f", FILE]);
    eventually(|| world.labels("n1"), "v=new");
    colleague.runs(0, "nodegroup pause lab g");
    apply.wait(TIMEOUT).unwrap();
    assert_says(&apply.log(), &["has not converged, since group g is paused"]);
    assert_says(&world.runs(1, "status").stdout, &["paused: group/g", "nodegroup resume lab g"]);
    assert_eq!(world.labels("n2"), "");
}

#[test]
fn files_prune_only_what_files_declared() {
    let world = World::new();
    world.node("n1", "chip=gpu").node("n2", "").apply(&gpu());
    world.runs(0, "nodegroup create lab own --nodes n2 --node-labels a=b");
    world.exits(0, "apply --prune", &gpu());
    world.colleague().exits(0, "apply --prune", &gpu());
    assert_eq!(world.labels("n2"), "a=b");

    world.user.write("served/all.yaml", gpu());
    let _server = world.user.serve(&["-f", "served", "--prune"]);
    world.apply(&rack());
    world.user.write("served/all.yaml", gpu_with("priority: 1"));
    world.runs(0, "wait -f served");
    assert_eq!([world.labels("n1"), world.labels("n2")], ["chip=gpu,rack=a,workload=gpu", "a=b"]);
}

#[test]
fn history_names_who_did_what() {
    let world = World::disposable();
    let mut ann = world.colleague();
    ann.user = Nodeherd::new().env("KUBECONFIG", world.lab.kubeconfig()).env("SUDO_USER", "ann");
    ann.node("n1", "chip=gpu").apply(&(gpu() + &rack()));
    ann.runs(0, "release lab --rule rack");
    let history = ann.runs(0, "rule history lab rack").stdout;
    assert_says(&history, &["local/ann", "released"]);
    assert_says(&ann.runs(0, "audit").stdout, &["local/ann", "rule/rack released"]);
    assert!(!history.contains("deleted"), "{history}");
    assert_says(&ann.runs(0, "status").stdout, &["Last changed by local/ann"]);

    ann.user.write(FILE, gpu_with("priority: 1"));
    let _server = ann.user.serve(&["-f", FILE]);
    ann.runs(0, &format!("wait -f {FILE}"));
    assert_says(&ann.runs(0, "nodegroup history lab gpu").stdout, &["files/groups.yaml"]);
    let theirs = json!({"metadata": {"labels": {"workload": "theirs"}}});
    world.api().merge_patch("/api/v1/nodes/n1?fieldManager=rival", &theirs).unwrap();
    eventually(
        || world.events("Updated").contains(r#"workload=gpu (was "theirs"). Field manager "rival""#),
        true,
    );
}

#[test]
fn a_days_work_from_two_laptops_and_a_server() {
    let ann = World::disposable();
    let bob = ann.colleague();
    let web = |tier: &str, more: &str| {
        group("web", &format!("selector: pool=web, nodeLabels: {{tier: {tier}}}, {more}"))
    };
    let tiers = || ["w1", "w2", "w3"].map(|node| ann.labels(node).replace("pool=web,tier=", "")).join(" ");
    ann.node("n1", "chip=gpu,rack=old").node("w1", "pool=web").node("w2", "pool=web").node("w3", "pool=web");

    // In the morning, each applies a file of their own.
    ann.apply(&gpu());
    bob.apply(&web("a", ""));
    assert_says(&bob.exits(1, "apply", &rack()).stderr, &["overwrites label rack"]);
    bob.exits(0, "apply --yes", &rack());
    ann.apply(&gpu());
    assert_eq!((ann.labels("n1"), tiers()), ("chip=gpu,rack=a,workload=gpu".into(), "a a a".into()));

    // Then a server takes the files, and turns the laptops away.
    let start = |files: &str, account: &str| {
        let pod = ann.colleague();
        let revoke = pod.issue_kubeconfig("K", account);
        pod.user.write(FILE, files);
        (
            pod.user.serve(&["-f", FILE, "--kubeconfig", "K", "--prune", "--installation", "chart"]),
            pod,
            revoke,
        )
    };
    let wait = format!("wait -f {FILE}");
    let writes = ann.writes();
    let (server, pod, _) = start(&(gpu() + &rack() + &web("a", "")), "first");
    pod.runs(0, &wait);
    assert_eq!(ann.writes(), writes);
    assert_says(&bob.exits(1, "apply", &web("b", "")).stderr, &["chart", "--server"]);

    // One commit has a slow rollout and an eviction. The first starts and is paused, and the second is held.
    let slow = gpu() + &web("b", "rollout: {batch: 1, interval: 1h}");
    let evicting = rule("out", "nodes: [n1], nodeTaints: ['out:NoExecute']");
    let files = slow + &rack() + &evicting;
    pod.user.write(FILE, &files);
    eventually(tiers, "b a a");
    pod.runs(0, "nodegroup pause lab web");
    let attention = ["held: rule/out adds taint out:NoExecute", "paused: group/web"];
    eventually(|| attention.iter().all(|item| pod.runs(1, "status").stdout.contains(item)), true);

    // The pod restarts with an empty store, and knows all of that.
    server.stop();
    let (server, pod, account) = start(&files, "second");
    eventually(|| attention.iter().all(|item| pod.runs(1, "status").stdout.contains(item)), true);
    pod.runs(0, "nodegroup resume lab web");
    eventually(|| pod.runs(1, "status").stdout.contains("the next batch of group web starts at"), true);
    assert_eq!((tiers(), ann.taints("n1")), ("b a a".into(), vec![TAINT.into()]));

    // Its token is revoked. Nothing is green until a new one is in the file.
    let code = server.get("/v1/clusters/lab")["holds"][0]["approval"].take();
    ann.api().delete(&account).unwrap();
    eventually(|| pod.runs(1, "status").stdout.contains("unreachable"), true);
    pod.user.write(FILE, approved(&(gpu() + &web("b", "") + &evicting), "out", code.as_str().unwrap()));
    eventually(|| server.get("/v1/files")["state"].take(), "failing");
    assert_says(&pod.runs(1, &format!("{wait} --timeout 1")).stderr, &["401"]);
    pod.issue_kubeconfig("K", "third");
    eventually(|| pod.user.run(&["wait", "-f", FILE]).code, Some(0));
    assert_eq!((tiers(), ann.labels("n1")), ("b b b".into(), "chip=gpu,rack=old,workload=gpu".into()));
    assert_eq!(ann.taints("n1"), [TAINT, "out:NoExecute"]);
    assert_says(&pod.runs(0, "status").stdout, &["is as declared", "files/groups.yaml"]);
}
