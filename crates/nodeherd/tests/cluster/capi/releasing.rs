//! Holding changes that cost machines, and letting go of the objects.

use serde_json::{Value, json};

use super::management::Management;
use super::{DEPLOYMENT, TEMPLATE, join};
use crate::common::assert_says;
use crate::world::{TAINT, World};

#[test]
fn a_loss_of_machines_is_held_and_a_release_keeps_them() {
    let world = World::new();
    let management = Management::on(&world);
    let objects = &management.objects;
    let fields = format!("nodeCount: 3, nodeLabels: {{tier: a}}, nodeTaints: ['{TAINT}']");
    let (gpu, web) = (management.group("gpu", "", &fields), management.group("web", "", "nodeCount: 1"));
    let file = gpu + &web;
    world.apply(&file);
    join(&world, "n1", &objects.all(TEMPLATE)[0]);
    world.apply(&file);

    let ci = world.colleague();
    Management::give_kubeconfig(&ci);
    let held = |old, new| {
        let plan = ci.exits(0, "plan -o json", &file.replace(old, new)).stdout;
        serde_json::from_str::<Value>(&plan).unwrap()["clusters"][0]["holds"].take()
    };
    assert_eq!(held("nodeCount: 3", "nodeCount: 4"), json!([]));
    assert_eq!(
        held("nodeCount: 3", "nodeCount: 1")[0]["message"],
        "group/gpu deletes the machines of 2 nodes"
    );
    assert_eq!(held("tier: a", "tier: b")[0]["hazard"], "replace");
    assert_eq!(held("name: gpu", "name: other")[0]["hazard"], "rename");
    assert_says(
        &world.user.fails(&["release", "lab", "gpu", "--key", "tier"]),
        &["deletes the machines of 3 nodes"],
    );

    let machine_spec = || objects.get(DEPLOYMENT, "prod-gpu")["spec"]["template"]["spec"].take();
    let (machines, spec) = (objects.names("Machine"), machine_spec());
    let marked = || {
        let all = [objects.all(DEPLOYMENT), objects.all(TEMPLATE)].concat();
        let is_marked = |it: &&Value| {
            let places = [
                &it["metadata"]["labels"],
                &it["metadata"]["annotations"],
                &it["spec"]["template"]["metadata"],
            ];
            json!(places).to_string().contains("nodeherd.io")
        };
        (all.iter().filter(is_marked).count(), all.len())
    };
    assert_eq!(marked(), (4, 4));
    world.user.ok(&["release", "lab", "gpu"]);
    assert_eq!(marked(), (2, 4));
    world.user.ok(&["release", "lab"]);
    assert_eq!(marked(), (0, 4));
    assert_eq!((objects.names("Machine"), machine_spec()), (machines, spec));
    assert_eq!((world.labels("n1"), world.taints("n1")), ("tier=a".into(), vec![TAINT.into()]));
    assert_says(&world.user.fails(&["cluster", "show", "lab"]), &["lab"]);
}
