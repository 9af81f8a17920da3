//! Groups that autoscale, and have no Nodes just now.

use serde_json::{Value, json};

use crate::town::{NONE, Town};

const NODES: [(&str, &str); 2] = [
    ("g1", "kubernetes.io/os=linux kubernetes.io/arch=amd64 topology.kubernetes.io/zone=a"),
    ("g2", "kubernetes.io/os=linux kubernetes.io/arch=arm64 topology.kubernetes.io/zone=b"),
];

fn burst() -> Value {
    let template = json!({"api_group": "x.io", "kind": "XMachineTemplate", "name": "t"});
    json!({
        "driver": {"capi": {"namespace": "fleet", "cluster_name": "prod", "infrastructure_template": template}},
        "labels": {"auto_scaling_enabled": "true"}, "max_node_count": 5, "node_labels": {"pool": "burst"},
    })
}

fn with_rule(labels: &Value) -> Value {
    json!({
        "group/burst": burst(),
        "group/gpu": {"nodes": ["g*"]},
        "rule/r": {"groups": ["gpu", "burst"], "node_labels": labels},
    })
}

fn taint(selector: &str) -> Value {
    json!({"rule/t": {"selector": selector, "node_taints": ["t:NoSchedule"]}})
}

#[test]
fn a_plan_with_no_store_gives_the_servers_code_and_the_empty_group_is_not_blamed() {
    let mut town = Town::new(&NODES, &with_rule(&json!({"work": "gpu"})));
    town.deployment("train", &json!({"nodeSelector": {"work": "gpu"}}));
    for labels in [json!({"work": "cpu"}), json!({"other": "x"})] {
        let mut proposal = town.propose(&with_rule(&labels));
        let servers = town.holds_after(&proposal, None);
        assert_eq!(servers.iter().map(|it| it.owner.to_string()).collect::<Vec<_>>(), ["rule/r"]);
        proposal.before = None;
        assert_eq!(town.holds_after(&proposal, None), servers);
    }
}

#[test]
fn an_empty_group_hides_no_rule_that_selects_on_what_kubelets_say() {
    let mut town = Town::new(&NODES, &json!({"group/burst": burst()}));
    town.deployment("anywhere", &json!({}));
    town.deployment("arm", &json!({"nodeSelector": {"kubernetes.io/arch": "arm64"}}));
    for selector in ["kubernetes.io/os=linux", "topology.kubernetes.io/zone in (a,b)"] {
        assert_eq!(town.stranded_names(&taint(selector)), ["anywhere", "arm"]);
    }
    assert_eq!(town.stranded_names(&taint("kubernetes.io/arch=arm64")), ["arm"]);
    assert_eq!(town.stranded(&taint("kubernetes.io/arch=amd64")), NONE);
}

#[test]
fn an_empty_group_is_in_the_zone_that_it_names_and_may_have_what_no_node_has() {
    let mut zoned = burst();
    zoned["labels"]["availability_zone"] = "c".into();
    let mut town = Town::new(&NODES, &json!({"group/burst": zoned}));
    town.deployment("rare", &json!({"nodeSelector": {"kubernetes.io/arch": "s390x"}}));
    for zone in ["a", "d"] {
        town.deployment(zone, &json!({"nodeSelector": {"topology.kubernetes.io/zone": zone}}));
    }
    assert_eq!(town.stranded_names(&taint("topology.kubernetes.io/zone=a")), ["a"]);
    assert_eq!(town.stranded_names(&taint("topology.kubernetes.io/zone=c")), ["rare"]);
}
