use nodeherd_core::impact::Resource;
use serde_json::{Value, json};

use crate::town::{NONE, Town};

fn gpu(members: &[&str], taints: &[&str]) -> Value {
    json!({"group/gpu": {"nodes": members, "node_labels": {"work": "gpu"}, "node_taints": taints}})
}

fn town(nodes: &[(&str, &str)], host_network: bool) -> Town {
    let mut town = Town::new(nodes, &gpu(&["n1"], &[]));
    let spec = json!({"nodeSelector": {"work": "gpu"}, "hostNetwork": host_network});
    town.workload(Resource::DaemonSets, "driver", "", &spec);
    town.pod("driver-1", "apps/v1 DaemonSet driver", "n1", spec);
    town
}

/// The Nodes that it loses, lingers on and gains.
fn shift(town: &Town, objects: &Value) -> [String; 3] {
    let shift = town.impact(objects).daemon_sets.pop();
    shift.map(|it| [it.loses, it.lingers, it.gains].map(|nodes| nodes.join(" "))).unwrap_or_default()
}

#[test]
fn it_follows_its_label_and_its_pod_is_deleted_where_that_goes() {
    let (town, moved) = (town(&[("n1", ""), ("n2", "")], false), gpu(&["n2"], &[]));
    assert_eq!(shift(&town, &moved), ["n1", "", "n2"]);
    assert_eq!(town.going(&moved), ["DaemonSet driver: driver-1 Deleted(0)"]);
    assert_eq!(town.impact(&moved).evictions[0].departures[0].causes[0].to_string(), "label work=gpu goes");
}

#[test]
fn its_pod_lingers_under_no_schedule_and_not_under_no_execute() {
    let town = town(&[("n1", "")], false);
    assert_eq!(shift(&town, &gpu(&["n1"], &["t:NoSchedule"])), ["", "n1", ""]);
    assert_eq!(town.going(&gpu(&["n1"], &["t:NoSchedule"])), NONE);
    assert_eq!(shift(&town, &gpu(&["n1"], &["t:NoExecute"])), ["n1", "", ""]);
}

#[test]
fn a_pod_that_lingers_is_lost_with_the_label_and_is_no_gain_without_the_taint() {
    let mut town = town(&[("n1", "t:NoSchedule")], false);
    assert_eq!(shift(&town, &gpu(&["none"], &[])), ["n1", "", ""]);
    town.objects.pop();
    assert_eq!(shift(&town, &gpu(&["none"], &[])), ["", "", ""]);

    let mut town = Town::new(&[("n1", ""), ("n2", "")], &gpu(&["n?"], &["t:NoSchedule"]));
    town.workload(Resource::DaemonSets, "log", "", &json!({}));
    town.pod("log-1", "apps/v1 DaemonSet log", "n1", json!({}));
    assert_eq!(shift(&town, &gpu(&["n?"], &[])), ["", "", "n2"]);
}

#[test]
fn it_has_the_tolerations_that_its_controller_adds() {
    let nodes = [
        ("n1", ""),
        ("n2", "node.kubernetes.io/unschedulable:NoSchedule node.kubernetes.io/disk-pressure:NoSchedule"),
        ("n3", "node.kubernetes.io/network-unavailable:NoSchedule"),
        ("n4", "theirs:NoSchedule"),
    ];
    let gains = |host_network| shift(&town(&nodes, host_network), &gpu(&["n?"], &[]))[2].clone();
    assert_eq!([gains(false), gains(true)], ["n2", "n2 n3"]);
}
