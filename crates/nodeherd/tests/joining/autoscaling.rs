//! The autoscaler's calls, against real machines.

use nodeherd_lab::{Autoscaler, Joinable, Process, free_port};
use serde_json::{Value, json};

use crate::common::{Server, assert_says, eventually, rule};
use crate::site::{LAB, User, kubectl, names, nodes, take_turn, words};

/// Names a build of the stock cluster autoscaler.
const STOCK: &str = "NODEHERD_CLUSTER_AUTOSCALER";
const GROUP: &str = "autoscale: true, maxNodeCount: 3, imageId: node, flavorId: node, nodeTaints: ['dedicated=gpu:NoSchedule']";
const CAPACITY: &str = "capacity: {cpu: 2, memory: 4Gi}";

fn node_objects() -> Vec<Value> {
    serde_json::from_str::<Value>(&kubectl("get nodes -o json")).unwrap()["items"].as_array().unwrap().clone()
}

/// Serves a group at zero, and a rule that gives its Nodes `accelerator=a100`. The autoscaler's files are in `config`.
fn serve(user: &User) -> Server {
    user.declare("", &format!("{GROUP}, {CAPACITY}"));
    user.write("rule.yaml", rule("a100", "groups: [gpu], nodeLabels: {accelerator: a100}"));
    let listen = format!("127.0.0.1:{}", free_port().unwrap());
    let server = user.serve(&["-f", "herd.yaml", "-f", "rule.yaml", "--autoscaler-listen", &listen]);
    user.does("wait -f herd.yaml -f rule.yaml");
    user.does("autoscaler config lab --out config");
    server
}

#[test]
fn the_autoscalers_calls_take_a_group_from_zero_to_three_and_back() {
    let (_turn, user) = (take_turn(), User::new());
    user.declare("", GROUP);
    user.is_refused("apply -f herd.yaml", &["capacity", "CPU and memory"]);
    let server = serve(&user);
    let [old, new] = ["1.30", "1.36"].map(|release| {
        Autoscaler::new(&user.dir().join("config"), release, |program| LAB.hosts().command(program)).unwrap()
    });

    let at_zero = old.look(&[]).unwrap();
    assert_eq!(at_zero, new.look(&[]).unwrap());
    let template = &at_zero["gpu"].template;
    assert_eq!(template["metadata"]["labels"]["accelerator"], "a100");
    assert_eq!(
        template["status"]["allocatable"],
        json!({"cpu": {"text": "2"}, "memory": {"text": "4Gi"}, "pods": {"text": "110"}})
    );

    old.increase("gpu", 1).unwrap();
    new.increase("gpu", 2).unwrap();
    assert_says(&format!("{:#}", new.increase("gpu", 1).unwrap_err()), &["its maximum is 3"]);
    eventually(|| user.json(&words("nodegroup show lab gpu"))["machines"]["ready"].as_u64(), Some(3));
    eventually(|| new.look(&node_objects()).unwrap()["gpu"].nodes.clone(), names());
    let (joined, seen) = (node_objects(), old.look(&[]).unwrap());
    for node in &joined {
        let id = format!("nodeherd:///{}", node["metadata"]["name"].as_str().unwrap());
        assert_eq!(
            (&node["spec"]["providerID"], &seen["gpu"].instances[&id]["instanceState"]),
            (&json!(id), &json!("instanceRunning"))
        );
        assert_eq!(node["spec"]["taints"], template["spec"]["taints"]);
        let mut promised = seen["gpu"].template["metadata"]["labels"].as_object().unwrap().clone();
        promised.remove("kubernetes.io/hostname");
        assert!(
            promised.remove("nodeherd.io/host").is_some()
                && node["metadata"]["labels"]["nodeherd.io/host"].is_string()
        );
        assert!(
            promised.iter().all(|(key, value)| node["metadata"]["labels"][key] == *value),
            "{promised:?}\n{node}"
        );
    }

    // Files with another first size leave the autoscaler's as it is.
    user.declare("", &format!("{GROUP}, {CAPACITY}, nodeCount: 1"));
    user.does("wait -f herd.yaml -f rule.yaml");
    assert_eq!(names().len(), 3);

    let staying = names()[1..].to_vec();
    for client in [&old, &new] {
        client.delete("gpu", &joined[..1]).unwrap();
        assert_eq!(client.look(&[]).unwrap()["gpu"].target, 2);
    }
    eventually(names, staying);
    new.delete("gpu", &joined[1..]).unwrap();
    eventually(|| (names(), nodes()), (vec![], vec![]));
    assert_eq!(user.json(&words("nodegroup history lab gpu")).as_array().map(Vec::len), Some(2));
    assert_says(&user.does("audit").stdout, &["token/autoscaler-", "group/gpu resized to 3"]);
    server.stop();
}

#[test]
#[ignore = "needs a build of the cluster autoscaler, named by NODEHERD_CLUSTER_AUTOSCALER"]
fn the_stock_autoscaler_wakes_a_group_for_a_pending_pod_and_removes_the_machine_after_it() {
    let (_turn, user) = (take_turn(), User::new());
    let server = serve(&user);
    let mut command = LAB.hosts().command(std::env::var_os(STOCK).expect(STOCK));
    command
        .arg("--kubeconfig")
        .arg(LAB.kubeconfig())
        .arg("--cloud-config")
        .arg(user.dir().join("config/cloud-config.yaml"));
    command.args(words(
        "--cloud-provider=externalgrpc --leader-elect=false --address=127.0.0.1:0 --scan-interval=2s --scale-up-from-zero \
         --scale-down-unneeded-time=5s --scale-down-delay-after-add=5s --unremovable-node-recheck-timeout=2s --v=2",
    ));
    let autoscaler = Process::spawn(&mut command, user.dir().join("autoscaler.log")).unwrap();
    let until = |what: &str, is_done: &dyn Fn() -> bool| {
        autoscaler.wait_until(what, 2 * crate::common::TIMEOUT, is_done).unwrap();
    };

    let spec = json!({
        "hostNetwork": true, "nodeSelector": {"accelerator": "a100"}, "tolerations": [{"key": "dedicated", "operator": "Exists"}],
        "containers": [{"name": "main", "image": Joinable::POD_IMAGE, "resources": {"requests": {"cpu": "100m"}}}],
    });
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "train"}, "spec": spec});
    LAB.kubectl_stdin(&["create", "-f", "-"], &pod.to_string()).unwrap();
    until("the pod to run", &|| kubectl("get pod train -o jsonpath={.status.phase}") == "Running");
    assert_eq!([kubectl("get pod train -o jsonpath={.spec.nodeName}")], names()[..]);

    kubectl("delete pod train");
    until("the machine to go", &|| names().is_empty() && nodes().is_empty());
    assert_eq!(user.json(&words("nodegroup show lab gpu"))["node_count"], 0);
    server.stop();
}
