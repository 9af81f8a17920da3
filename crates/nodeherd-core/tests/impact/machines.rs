use nodeherd_core::machine::{Forecast, MachineFate};
use nodeherd_core::model::machine_name::Namer;
use serde_json::{Value, json};

use crate::town::{NONE, Town};
use crate::world::name;

fn lxd(value: &str, strategy: &str) -> Value {
    json!({"group/pool": {
        "driver": {"lxd": {}}, "node_labels": {"work": value}, "rollout": {"strategy": strategy},
        "flavor_id": "f", "image_id": "i", "node_count": 1,
    }})
}

fn forecast(group: &str, fate: MachineFate, machines: &[&str]) -> Forecast {
    let machines = machines.iter().map(ToString::to_string).collect();
    Forecast { group: name(group), fate, reason: String::new(), count: 1, machines }
}

/// One machine of `pool`, and a Deployment that needs it.
fn town(strategy: &str) -> (Town, String) {
    let machine = Namer::new("k", &name("pool")).name("seed").to_string();
    let keys = format!("kubernetes.io/hostname={machine} kubernetes.io/os=linux");
    let mut town = Town::new(&[(&machine, &keys)], &lxd("gpu", strategy));
    town.deployment("train", &json!({"nodeSelector": {"work": "gpu", "kubernetes.io/os": "linux"}}));
    (town, machine)
}

#[test]
fn a_change_that_comes_by_new_machines_strands_as_well_and_drains_the_old_ones() {
    let (mut town, machine) = town("replace");
    town.pod("bare", "", &machine, json!({}));
    assert!(!town.matters(&lxd("gpu", "replace")));
    assert_eq!(
        town.stranded(&lxd("cpu", "replace")),
        ["Deployment train: label work=gpu becomes work=cpu x1 by group/pool"]
    );
    let mut tainted = lxd("gpu", "replace");
    tainted["group/pool"]["node_taints"] = json!(["out:NoExecute"]);
    assert_eq!((town.stranded_names(&tainted).len(), town.going(&tainted).len()), (1, 1));
}

#[test]
fn a_new_machine_has_the_old_ones_labels_but_not_its_name() {
    let (mut town, machine) = town("in-place");
    town.deployment("pinned", &json!({"nodeSelector": {"kubernetes.io/hostname": machine}}));
    town.machines = vec![forecast("pool", MachineFate::Replace, &[&machine])];
    assert_eq!(
        town.stranded(&lxd("gpu", "in-place")),
        ["Deployment pinned: the machine is replaced x1 by group/pool"]
    );
}

#[test]
fn deleting_the_last_machine_strands_unless_another_group_makes_one_that_fits() {
    let (mut town, machine) = town("in-place");
    town.machines = vec![forecast("pool", MachineFate::Delete, &[&machine])];
    let heir = |value| json!({"group/heir": lxd(value, "in-place")["group/pool"]});
    assert_eq!(town.stranded(&heir("gpu")), ["Deployment train: the machine is deleted x1 by group/pool"]);
    town.machines.push(forecast("heir", MachineFate::Create, &[]));
    assert_eq!(town.stranded(&heir("gpu")), NONE);
    assert_eq!(town.stranded_names(&heir("cpu")), ["train"]);
}

#[test]
fn a_group_that_autoscales_from_zero_is_a_home_with_no_node() {
    let template = json!({"api_group": "x.io", "kind": "XMachineTemplate", "name": "t"});
    let elastic = |value: &str, is_on: &str| {
        json!({"group/pool": {
            "driver": {"capi": {"namespace": "fleet", "cluster_name": "prod", "infrastructure_template": template}}, "node_labels": {"work": value},
            "labels": {"auto_scaling_enabled": is_on}, "max_node_count": 5,
        }})
    };
    let mut town = Town::new(&[], &elastic("gpu", "true"));
    town.deployment("train", &json!({"nodeSelector": {"work": "gpu", "kubernetes.io/arch": "amd64"}}));
    assert!(!town.matters(&elastic("gpu", "true")));
    assert_eq!(
        town.stranded(&elastic("cpu", "true")),
        ["Deployment train: label work=gpu becomes work=cpu x0 by group/pool"]
    );
    assert_eq!(town.stranded_names(&elastic("gpu", "false")), ["train"]);
}

#[test]
fn a_machine_whose_deletion_is_stored_is_no_home_and_strands_nothing_by_itself() {
    let (mut town, machine) = town("in-place");
    town.nodes.push(crate::world::node("spare", "work=gpu kubernetes.io/os=linux"));
    let taint = json!({"rule/r": {"nodes": ["spare"], "node_taints": ["t:NoSchedule"]}});
    assert_eq!(town.holds(&taint), []);
    town.due = vec![forecast("pool", MachineFate::Delete, &[&machine])];
    assert_eq!(town.holds(&taint)[0].owner.to_string(), "rule/r");
    town.nodes.pop();
    assert_eq!(town.holds(&taint), []);
}
