//! One group on three hosts with uneven load, through a shrink, a roll, and the loss of a host.

use nodeherd_lab::Joinable;
use serde_json::json;

use crate::common::{assert_says, eventually};
use crate::site::{LAB, User, instances, kubectl, lxc, names, take_turn, words};

const HOSTS: [&str; 3] = ["h1", "h2", "h3"];

fn nodes_per_host() -> [usize; 3] {
    HOSTS.map(|host| kubectl(&format!("get nodes -l nodeherd.io/host={host} -o name")).lines().count())
}

fn declare(user: &User, size: u32, generation: u32) {
    let trigger = format!("{{name: generation, value: '{generation}', triggerRollingOnUpdate: true}}");
    let fields = format!("nodeCount: {size}, rollout: {{maxSurge: 2}}, machineLabels: [{trigger}]");
    user.declare("imageId: node, flavorId: node", &fields);
}

fn a_deployment_spreads_by_the_label() {
    let labels = json!({"app": "web"});
    let constraint = json!({
        "maxSkew": 1, "topologyKey": "nodeherd.io/host", "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": labels},
    });
    let containers = json!([{"name": "web", "image": Joinable::POD_IMAGE}]);
    let pod =
        json!({"hostNetwork": true, "topologySpreadConstraints": [constraint], "containers": containers});
    let deployment = json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"},
        "spec": {"replicas": 3, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
    });
    LAB.kubectl_stdin(&["apply", "-f", "-"], &deployment.to_string()).unwrap();
    let machines = instances();
    let hosts_of_pods = || {
        let nodes = kubectl("get pods -l app=web -o jsonpath={.items[*].spec.nodeName}");
        let mut hosts: Vec<_> =
            nodes.split_whitespace().filter_map(|node| machines.get(node)?["location"].as_str()).collect();
        hosts.sort_unstable();
        hosts.join(" ")
    };
    eventually(hosts_of_pods, "h1 h2 h3");
    kubectl("delete deployment web");
}

fn grow_while_a_host_is_lost(user: &User) {
    let server = user.serve(&[]);
    LAB.hosts().set_connected(3, false).unwrap();
    eventually(|| user.json(&words("host show h3"))["status"].take(), "Offline");
    user.does("nodegroup resize lab gpu 6");
    eventually(|| nodes_per_host().iter().sum::<usize>(), 6);
    LAB.hosts().set_connected(3, true).unwrap();

    let attention = || {
        serde_json::from_str::<serde_json::Value>(&user.run(&words("status -o json")).stdout).unwrap()["attention"][0].take()
    };
    eventually(|| attention()["reason"].take(), "uneven");
    assert_says(
        &user.exits(1, &["status"]).stdout,
        &["group/gpu: its machines are spread unevenly", "h3 has 1"],
    );
    let remedy = attention()["remedy"].as_str().unwrap().split('`').nth(1).unwrap().replace("nodeherd ", "");
    user.does(&format!("{remedy} --yes --wait"));
    assert_eq!(nodes_per_host(), [2, 2, 2]);
    user.does("status");
    server.stop();
}

#[test]
fn a_group_is_spread_over_three_hosts_and_stays_so() {
    let _turn = take_turn();
    let user = User::new();
    for number in 0..6 {
        lxc(&format!("init --empty h{}:load{number}", 1 + number / 5));
    }
    user.enrol(3);

    declare(&user, 6, 1);
    user.does("apply -f herd.yaml");
    assert_eq!(nodes_per_host(), [2, 2, 2]);
    a_deployment_spreads_by_the_label();

    declare(&user, 3, 1);
    user.does("apply -f herd.yaml --yes");
    assert_eq!(nodes_per_host(), [1, 1, 1]);

    let before = names();
    declare(&user, 3, 2);
    user.does("apply -f herd.yaml --yes");
    assert_eq!(nodes_per_host(), [1, 1, 1]);
    assert_eq!(names().iter().filter(|name| !before.contains(name)).count(), 3);

    grow_while_a_host_is_lost(&user);
}
