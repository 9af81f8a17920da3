//! One group from 0 to 2 and back. Machines take a while to join, so it is one story.

use std::collections::BTreeMap;

use nodeherd_lab::{Joinable, Process};
use serde_json::json;

use crate::common::{assert_says, eventually};
use crate::site::{LAB, User, instances, kubectl, lxc, names, nodes, remote, take_turn, tokens, words};

const EVENT: &str = "jsonpath={.type}|{.object.metadata.name}|{.object.metadata.labels.workload}|{.object.spec.taints[*].key}|\
    {.object.status.conditions[?(@.type==\"Ready\")].status}|{.object.spec.unschedulable}{\"\\n\"}";

fn declare(user: &User, size: &str, workload: &str, machine_labels: &str, drain_timeout: &str) {
    user.declare(
        "imageId: node, flavorId: node",
        &format!(
            "{size} target: '@gpu-hosts', nodeLabels: {{workload: {workload}}}, nodeTaints: ['dedicated=gpu:NoSchedule'], \
             controllerLabels: {{node-role.kubernetes.io/gpu: '', node-restriction.kubernetes.io/gpu: 'yes'}}, \
             machineLabels: [{machine_labels}], rollout: {{drainTimeout: {drain_timeout}}}, \
             bootstrap: {{cloudInit: \"#cloud-config\\nruncmd: ['test ! -e /etc/kubernetes/kubelet.conf && echo é > /own']\"}}"
        ),
    );
}

fn watch(user: &User, log: &str) -> Process {
    let mut command = LAB.kubectl_command();
    Process::spawn(
        command.args(["get", "nodes", "--watch", "--output-watch-events", "-o", EVENT]),
        user.dir().join(log),
    )
    .unwrap()
}

fn events(watch: &Process) -> Vec<Vec<String>> {
    let log = watch.log();
    log.lines()
        .map(|line| line.split('|').map(String::from).collect::<Vec<_>>())
        .filter(|fields| fields.len() == 6)
        .collect()
}

fn grow_from_nothing(user: &User) {
    declare(user, "nodeCount: 0,", "gpu", "{name: cost/centre, value: '007'}", "2h");
    user.does("apply -f herd.yaml");
    let watch = watch(user, "first.log");
    declare(user, "nodeCount: 2,", "gpu", "{name: cost/centre, value: '007'}", "2h");
    assert_says(&user.exits(3, &words("plan -f herd.yaml --check")).stdout, &["+ create 2 machines"]);
    assert!(names().is_empty());
    user.does("apply -f herd.yaml");

    assert_eq!((nodes(), tokens()), (names(), 0));
    eventually(|| events(&watch).iter().filter(|event| event[0] == "ADDED").count(), 2);
    for first in events(&watch).iter().filter(|event| event[0] == "ADDED") {
        assert!(first[2] == "gpu" && first[3].contains("dedicated"), "{first:?}");
    }
    let complete = kubectl(
        "get nodes -l node-role.kubernetes.io/gpu,node-restriction.kubernetes.io/gpu -o jsonpath={..taints[*].key}",
    );
    assert_eq!(complete, "dedicated dedicated");
    assert_eq!(lxc(&format!("exec {} -- cat /own", remote(&names()[0]))).trim(), "é");
    let mut listed: Vec<_> = (user.json(&words("node list lab")).as_array().unwrap().iter())
        .map(|node| format!("{} {} {}", node["host"], node["membership"], node["phase"]).replace('"', ""))
        .collect();
    listed.sort();
    assert_eq!(listed, ["h1 machine ready", "h2 machine ready"]);
}

fn relabel_in_place(user: &User) {
    let before = names();
    assert_eq!(instances()[&before[0]]["config"]["user.meta.cost-centre"], "007");
    lxc(&format!("config set {} user.meta.theirs=kept", remote(&before[0])));
    declare(user, "", "training", "", "2h");
    user.does("apply -f herd.yaml");
    assert_eq!(names(), before);
    assert_eq!(kubectl("get nodes -o jsonpath={.items[*].metadata.labels.workload}"), "training training");
    let config = &instances()[&before[0]]["config"];
    let meta = ["workload", "theirs", "cost-centre"].map(|key| config[format!("user.meta.{key}")].clone());
    assert_eq!(meta, [json!("training"), json!("kept"), json!(null)]);
}

/// One pod that a budget does not let go while it is the only one.
fn run_workload(replicas: u32) {
    let (labels, tolerations) = (json!({"app": "web"}), json!([{"key": "dedicated", "operator": "Exists"}]));
    let pod = json!({"hostNetwork": true, "tolerations": tolerations, "containers": [{"name": "web", "image": Joinable::POD_IMAGE}]});
    let objects = json!({"apiVersion": "v1", "kind": "List", "items": [
        {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"},
         "spec": {"replicas": replicas, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}},
        {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "web"},
         "spec": {"minAvailable": 1, "selector": {"matchLabels": labels}}},
    ]});
    LAB.kubectl_stdin(&["apply", "-f", "-"], &objects.to_string()).unwrap();
    let budget =
        "get poddisruptionbudget web -o jsonpath={.status.currentHealthy},{.status.disruptionsAllowed}";
    eventually(|| kubectl("get deployment web -o jsonpath={.status.replicas}"), replicas.to_string());
    eventually(|| kubectl(budget), format!("{replicas},{}", replicas - 1));
}

const TRIGGER: &str = "{name: environment, value: production, triggerRollingOnUpdate: true}";

fn roll_within_the_budget(user: &User) {
    run_workload(2);
    let (before, watch) = (names(), watch(user, "roll.log"));
    eventually(|| events(&watch).len() >= 2, true);
    declare(user, "", "training", TRIGGER, "2h");
    assert_says(
        &user.does("plan -f herd.yaml").stdout,
        &["! replace 2 machines", &before[0], "triggerRollingOnUpdate"],
    );
    user.is_refused("apply -f herd.yaml", &["group/gpu deletes the machines of 2 nodes", "--yes"]);
    user.does("apply -f herd.yaml --yes");
    assert!(names().len() == 2 && names().iter().all(|name| !before.contains(name)));
    assert_eq!(nodes(), names());

    eventually(|| events(&watch).iter().filter(|event| event[0] == "DELETED").count(), 2);
    let mut serving = BTreeMap::new();
    for (index, event) in events(&watch).into_iter().enumerate() {
        let serves = event[0] != "DELETED" && event[4] == "True" && event[5].is_empty();
        serving.insert(event[1].clone(), serves);
        serving.retain(|name, _| *name != event[1] || event[0] != "DELETED");
        let ready = serving.values().filter(|serves| **serves).count();
        assert!(index == 0 || (ready >= 2 && serving.len() <= 3), "{serving:?} in:\n{}", watch.log());
    }
}

fn heal(user: &User) {
    let (server, before) = (user.serve(&[]), names());
    lxc(&format!("delete --force {}", remote(&before[0])));
    eventually(|| nodes().len() == 2 && !nodes().contains(&before[0]), true);
    eventually(
        || server.request_on_socket("GET", "/v1/clusters/lab", None).1["status"].clone(),
        "UPDATE_COMPLETE",
    );
    // Until it is collected, a pod of the lost Node counts as healthy, and a scale-in may keep just that one.
    kubectl(&format!("delete pods --force --field-selector=spec.nodeName={}", before[0]));
    assert!(names().contains(&before[1]));
    assert_eq!(nodes(), names());
    server.stop();
}

fn start_again_from_the_files() -> User {
    let (user, before) = (User::new(), instances());
    declare(&user, "", "training", TRIGGER, "2s");
    user.does("apply -f herd.yaml --take-over");
    let birth = |all: BTreeMap<String, serde_json::Value>| {
        all.into_values().map(|it| it["created_at"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(birth(instances()), birth(before));
    assert_eq!(user.json(&words("nodegroup show lab gpu"))["node_count"], 2);
    user
}

fn shrink_to_nothing(user: &User) {
    user.is_refused("cluster remove lab", &["it has machines", "gpu"]);
    run_workload(1);
    let pod =
        kubectl("get pods -o jsonpath={range.items[*]}{.metadata.name},{.metadata.deletionTimestamp};{end}");
    let pod = pod.split(';').find_map(|pod| pod.strip_suffix(',')).unwrap();
    user.is_refused(
        "nodegroup resize lab gpu 0 --yes",
        &["its drain has not ended", &format!("default/{pod}")],
    );
    assert_eq!(kubectl(&format!("get pod {pod} -o jsonpath={{.status.phase}}")), "Running");
    kubectl("delete poddisruptionbudget web");
    declare(user, "", "training", TRIGGER, "2h");
    user.does("apply -f herd.yaml --yes");
    assert_eq!((names(), nodes(), tokens()), (vec![], vec![], 0));
    user.does("cluster remove lab");
}

#[test]
fn a_group_grows_is_relabelled_rolls_heals_is_adopted_and_shrinks_to_nothing() {
    let (_turn, user) = (take_turn(), User::new());
    grow_from_nothing(&user);
    crate::asking::no_door_moves_a_machine_unasked(&user);
    relabel_in_place(&user);
    roll_within_the_budget(&user);
    heal(&user);
    shrink_to_nothing(&start_again_from_the_files());
}
