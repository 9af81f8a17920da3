//! Who sets the replicas, and which machines go.

use nodeherd_core::capi::machines_to_remove;
use nodeherd_core::{edit, orders};
use serde_json::{Value, json};

use crate::world::{NOTHING, NOW, World, name};

fn autoscaled(count: u32) -> Value {
    json!({
        "labels": {"auto_scaling_enabled": "true"}, "node_count": count, "max_node_count": 9,
        "node_labels": {"a": "1"}, "controller_labels": {"b": ""}, "node_taints": [{"key": "t", "effect": "NoSchedule"}],
    })
}

fn resize(world: &mut World, size: u32, names: &[&str]) -> Result<(), String> {
    let (group, names) =
        (world.state.groups["gpu"].clone(), names.iter().map(ToString::to_string).collect::<Vec<_>>());
    let machines = machines_to_remove(&world.state, &group, &world.listings(), size, &names);
    machines
        .and_then(|machines| orders::resize(&mut world.state, &group, size, &machines, "someone", NOW))
        .map_err(|problem| problem.message)
}

#[test]
fn a_declared_size_is_kept_and_an_omitted_one_follows_the_deployment() {
    let mut world = World::with(&json!({"node_count": 2}));
    world.deployment()["spec"]["replicas"] = json!(5);
    assert_eq!(world.forecast(), ["Delete 3"]);
    world.declare("gpu", &json!({}));
    assert_eq!(world.settle(), NOTHING);
    assert_eq!(world.plan().status.size, Some(5));
    world.declare("gpu", &json!({"max_node_count": 4}));
    assert_eq!(world.forecast(), ["Delete 1"]);
}

#[test]
fn the_autoscaler_is_told_the_bounds_and_the_keys_of_a_complete_node() {
    let mut world = World::with(&autoscaled(0));
    let told = |world: &mut World| -> Vec<_> {
        let all = world.deployment()["metadata"]["annotations"].as_object().unwrap().iter();
        all.filter(|(key, _)| key.contains("autoscaler") && !key.starts_with("nodeherd.io/"))
            .map(|(key, value)| format!("{key} {}", value.as_str().unwrap()))
            .collect()
    };
    let mut annotations = told(&mut world);
    annotations.sort();
    assert_eq!(
        annotations,
        [
            "capacity.cluster-autoscaler.kubernetes.io/labels a=1,b=,nodeherd.io/join=gpu,nodeherd.io/nodegroup=gpu",
            "capacity.cluster-autoscaler.kubernetes.io/taints t:NoSchedule",
            "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size 9",
            "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size 0",
        ]
    );
    world.deployment()["metadata"]["annotations"]["capacity.cluster-autoscaler.kubernetes.io/cpu"] =
        json!("4");
    world.deployment()["spec"]["replicas"] = json!(7);
    world.declare("gpu", &json!({}));
    world.settle();
    assert_eq!(told(&mut world), ["capacity.cluster-autoscaler.kubernetes.io/cpu 4"]);
    assert_eq!(world.deployment()["spec"]["replicas"], 7, "turning it off keeps the size");
}

#[test]
fn the_autoscaler_is_told_of_rules_and_the_zone_and_keeps_what_users_told_it() {
    const LABELS: &str = "capacity.cluster-autoscaler.kubernetes.io/labels";
    const TAINTS: &str = "capacity.cluster-autoscaler.kubernetes.io/taints";
    let settings = json!({"auto_scaling_enabled": "true", "availability_zone": "east"});
    let mut world =
        World::with(&json!({"labels": settings, "max_node_count": 9, "node_labels": {"old": "1"}}));
    let annotations = &mut world.deployment()["metadata"]["annotations"];
    annotations[LABELS] =
        json!(format!("kubernetes.io/arch=arm64,{}", annotations[LABELS].as_str().unwrap()));

    world.declare("gpu", &json!({"labels": settings, "max_node_count": 9}));
    let taint = json!({"key": "ml", "value": "1", "effect": "NoSchedule"});
    let rule = json!({"groups": ["gpu"], "node_labels": {"team": "ml"}, "node_taints": [taint]});
    edit::put_rule(&mut world.state, &name("ml"), serde_json::from_value(rule).unwrap(), NOW);
    world.settle();

    let annotations = &world.deployment()["metadata"]["annotations"];
    let ours = "nodeherd.io/join=gpu,nodeherd.io/nodegroup=gpu,team=ml,topology.kubernetes.io/zone=east";
    assert_eq!(annotations[LABELS], format!("{ours},kubernetes.io/arch=arm64"));
    assert_eq!(annotations[TAINTS], "ml=1:NoSchedule");
}

#[test]
fn an_autoscaled_size_is_written_at_creation_and_once_for_each_resize() {
    let mut world = World::with(&autoscaled(2));
    assert_eq!(world.deployment()["spec"]["replicas"], 2);
    world.deployment()["spec"]["replicas"] = json!(6);
    world.declare("gpu", &autoscaled(3));
    assert_eq!(world.settle(), NOTHING);
    assert_eq!((world.state.size_of(&world.state.groups["gpu"]), world.plan().status.size), (None, Some(6)));
    for _ in 0..2 {
        resize(&mut world, 3, &[]).unwrap();
        assert_eq!(world.pass(), ["update MachineDeployment"]);
        assert_eq!(world.deployment()["spec"]["replicas"], 3);
        // The order is still on record here, as after a crash.
        world.deployment()["spec"]["replicas"] = json!(8);
        assert_eq!(world.settle(), NOTHING);
    }
}

#[test]
fn machines_to_remove_are_annotated_before_the_replicas_fall() {
    let mut world = World::with(&json!({"node_count": 4}));
    assert!(resize(&mut world, 3, &["node-9"]).unwrap_err().contains("\"node-9\" is none of its Machines"));
    assert!(resize(&mut world, 4, &["node-1"]).unwrap_err().contains("it shrinks by 0"));
    resize(&mut world, 1, &["node-0", "id-2", "machine-3", "node-3"]).unwrap();
    assert_eq!(world.plan().forecast[0].machines, ["node-0", "node-2", "node-3"]);
    assert_eq!(
        world.pass(),
        ["update Machine", "update Machine", "update Machine", "update MachineDeployment"]
    );
    let is_marked = |it: &Value| it["metadata"]["annotations"]["cluster.x-k8s.io/delete-machine"].is_string();
    assert_eq!(world.objects.machines.iter().map(is_marked).collect::<Vec<_>>(), [true, false, true, true]);
    assert_eq!(world.deployment()["spec"]["replicas"], 1);
}
