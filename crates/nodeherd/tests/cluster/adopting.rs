//! From a cluster that was labelled by hand, to files, and back out again.

use serde_json::{Value, json};

use crate::common::assert_says;
use crate::world::{FILE, LEASE, World};

const NODES: usize = 300;
const POOLS: [&str; 6] = ["gpu", "web", "007", "no", "", "default-worker"];

/// A Node that people, a cloud, Node Feature Discovery and Kairos have all been at.
fn messy(index: usize) -> Value {
    let (name, pool) = (format!("n{index:03}"), POOLS[index % POOLS.len()]);
    let mut labels = json!({
        "pool": pool,
        "env": "prod",
        "version": "1.10",
        "example.com/rack": format!("r{}", index / 20),
        "kubernetes.io/hostname": name,
        "kubernetes.io/os": "linux",
        "topology.kubernetes.io/region": "north",
        "eks.amazonaws.com/capacityType": "ON_DEMAND",
        "feature.node.kubernetes.io/cpu-cpuid.AVX": "true",
        "vendor.example/accelerated": "true",
        "kairos.io/flavor": "alpine",
        "node-restriction.kubernetes.io/pci": "yes",
    });
    let mut annotations = json!({
        "nfd.node.kubernetes.io/feature-labels": "cpu-cpuid.AVX,vendor.example/accelerated",
        "note": "<b>é</b>\n\"ours\"",
    });
    let mut taints = Vec::new();
    if index.is_multiple_of(7) {
        taints.push(json!({"key": "node.kubernetes.io/unreachable", "effect": "NoExecute", "timeAdded": "2025-01-01T00:00:00Z"}));
    }
    match pool {
        "gpu" => {
            labels["node-role.kubernetes.io/gpu"] = json!("");
            annotations["nfd.node.kubernetes.io/taints"] = json!("vendor.example/hot=true:NoSchedule");
            taints.push(json!({"key": "vendor.example/hot", "value": "true", "effect": "NoSchedule"}));
            taints.push(json!({"key": "spot", "effect": "PreferNoSchedule"}));
            taints.extend((index != 42).then(|| json!({"key": "dedicated", "value": "gpu", "effect": "NoSchedule"})));
        }
        "web" => labels["tier"] = json!(if index == 13 { "back" } else { "front" }),
        "007" => taints.push(json!({"key": "edge", "value": "null", "effect": "NoExecute", "timeAdded": "2025-02-02T00:00:00Z"})),
        _ => {}
    }
    match index {
        // It shares nothing with its pool, of which it is no member.
        1 => labels = json!({"pool": "web", "node-role.kubernetes.io/control-plane": ""}),
        3 | 4 => drop(labels.as_object_mut().unwrap().remove("pool")),
        9 => annotations = Value::Null,
        19 => taints.push(json!({"key": "broken-disk", "effect": "NoSchedule"})),
        _ => {}
    }
    json!({"metadata": {"name": name, "labels": labels, "annotations": annotations}, "spec": {"taints": taints}})
}

fn without_our_marks(mut keys: Value) -> Value {
    for field in ["labels", "annotations"] {
        let mut map = keys[field].as_object().cloned().unwrap_or_default();
        map.retain(|key, _| !key.starts_with("nodeherd.io/"));
        keys[field] = if map.is_empty() { Value::Null } else { map.into() };
    }
    keys
}

#[test]
fn a_messy_cluster_is_imported_applied_and_released_and_ends_exactly_as_it_began() {
    let world = World::new();
    for index in 0..NODES {
        world.api().create("/api/v1/nodes?fieldManager=kubelet", &messy(index)).unwrap();
    }
    let began = world.snapshot();

    let imported = world.user.exits(0, &["import", "nodes", "--by", "pool"]);
    assert_says(
        &imported.stderr,
        &[
            "6 groups with 297 nodes",
            "outlier: taint dedicated=gpu:NoSchedule is on 49 of 50, but missing on n042\n",
            "outlier: label tier=front is on 48 of 49, but tier=back on n013\n",
            "outlier: taint broken-disk:NoSchedule on n019 only\n",
            "differs from node to node: example.com/rack\n",
            "for want of the label pool: n003, n004\n",
            "as control plane: n001\n",
        ],
    );
    assert!(!world.user.data_dir().exists());

    assert_says(&imported.stdout, &["# Left out of gpu: taint dedicated=gpu:NoSchedule is on 49 of 50"]);

    // There is no terminal and no --yes, so this fails if the NoExecute taint counts as new.
    let plan: Value =
        serde_json::from_str(&world.exits(0, "apply -o json", &imported.stdout).stdout).unwrap();
    assert_eq!(plan["clusters"][0]["holds"], json!([]));
    assert_eq!(
        world.names("nodegroup"),
        ["007", "default-master", "default-worker", "gpu", "no", "pool-default-worker", "pool-empty", "web"]
    );
    let gpu = world.user.json(&["nodegroup", "show", "lab", "gpu"]);
    assert_eq!(gpu["node_labels"], json!({"env": "prod", "version": "1.10"}));
    assert_eq!(gpu["controller_labels"], json!({"node-role.kubernetes.io/gpu": ""}));
    assert_eq!(gpu["node_taints"], json!([{"key": "spot", "value": "", "effect": "PreferNoSchedule"}]));
    let managed = world.snapshot();
    assert_eq!(managed.iter().filter(|(name, keys)| began[*name] != **keys).count(), 297);
    for (name, keys) in managed {
        assert_eq!(without_our_marks(keys), began[&name], "{name}");
    }
    world.user.exits(0, &["plan", "--check", "-f", FILE]);

    assert_says(
        &world.user.exits(0, &["release", "lab"]).stderr,
        &["join settings may still carry the gate"],
    );
    assert_eq!(world.snapshot(), began);
    assert_eq!(world.api().request("GET", LEASE, "", None).unwrap().0, 404);
    assert_eq!(world.user.json(&["cluster", "list"]), json!([]));
}

#[test]
fn an_import_needs_only_list_takes_globs_and_names_a_mistyped_label() {
    let world = World::new();
    world.node("n1", "pool=a,team=x,ci.example/job=1,eksctl.io/ours=y");
    world
        .api()
        .grant("importer", json!([{"apiGroups": [""], "resources": ["nodes"], "verbs": ["list"]}]))
        .unwrap();
    let kubeconfig = world.lab.kubeconfig_for("importer", &[]);
    let flags = [
        "--exclude",
        "ci.example/*",
        "--include",
        "eksctl.io/*",
        "--kubeconfig",
        kubeconfig.to_str().unwrap(),
    ];
    let list = world.user.json(&[&["import", "nodes", "--by", "pool"], &flags[..]].concat());
    assert_eq!(
        list["items"][0]["spec"],
        json!({"selector": "pool=a", "nodeLabels": {"team": "x", "eksctl.io/ours": "y"}})
    );
    assert_eq!(list["leftOut"], json!({"excluded": ["ci.example/job"]}));
    assert_says(&world.plan(&list.to_string()), &["take over label team=x"]);

    let mistyped = world.user.exits(1, &["import", "nodes", "--by", "pol"]);
    assert_says(&mistyped.stderr, &["\"pol\"", "did you mean pool?"]);
    assert_eq!(mistyped.stdout, "");
}

#[test]
fn what_people_set_is_imported_and_what_controllers_set_is_left_whatever_its_name() {
    let world = World::new();
    let kubectl = |line: String| world.lab.kubectl(&line.split(' ').collect::<Vec<_>>()).unwrap();
    for number in 1..=3 {
        let name = format!("n{number}");
        world.node(&name, "pool=a,projectcalico.org/ds-ready=true");
        kubectl(format!("label node {name} team=ml rack=r{number} topology.kubernetes.io/zone=north"));
        kubectl(format!(
            r#"annotate node {name} team=#ml node.longhorn.io/default-disks-config=[{{"path":"/d{number}"}}]"#
        ));
        kubectl(format!("taint node {name} node.ocs.openshift.io/storage=true:NoSchedule"));
        let set = [
            ("ansible-operator", json!({"labels": {"example.com/disk": "ssd"}})),
            ("flanneld", json!({"annotations": {"flannel.alpha.coreos.com/backend-type": "vxlan"}})),
            ("kubelet", json!({"annotations": {"example.com/boot": "1"}})),
        ];
        for (manager, metadata) in set {
            world
                .api()
                .merge_patch(
                    &format!("/api/v1/nodes/{name}?fieldManager={manager}"),
                    &json!({"metadata": metadata}),
                )
                .unwrap();
        }
    }
    let began = world.snapshot();

    let list = world.user.json(&["import", "nodes", "--by", "pool"]);
    let shared = json!({
        "selector": "pool=a", "nodeLabels": {"team": "ml", "topology.kubernetes.io/zone": "north"}, "nodeAnnotations": {"team": "#ml"},
        "nodeTaints": ["node.ocs.openshift.io/storage=true:NoSchedule"],
    });
    assert_eq!(list["items"][0]["spec"], shared);
    let own = json!({"nodeLabels": {"rack": "r2"}, "nodeAnnotations": {"node.longhorn.io/default-disks-config": r#"[{"path":"/d2"}]"#}});
    assert_eq!(list["items"][1]["spec"]["perNode"]["n2"], own);

    let file = world.user.ok(&["import", "nodes", "--by", "pool"]);
    assert_says(
        &file,
        &[
            "# Left out, set by the field manager \"ansible-operator\":\n#   label example.com/disk\n",
            "#   label projectcalico.org/ds-ready\n",
        ],
    );
    world.apply(&file);
    for (name, keys) in world.snapshot() {
        let record = keys["annotations"]["nodeherd.io/owned"].as_str().unwrap().to_owned();
        assert!(
            record.contains("@team")
                && ["example.com", "flannel", "calico"].iter().all(|theirs| !record.contains(theirs)),
            "{record}"
        );
        assert_eq!(without_our_marks(keys), began[&name]);
    }
    world.runs(0, "release lab");
    assert_eq!(world.snapshot(), began);
}
