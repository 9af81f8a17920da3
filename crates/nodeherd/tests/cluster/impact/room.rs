//! What the commands say of a pod that has too little room.

use serde_json::json;

use crate::common::{assert_says, group, rule};
use crate::world::World;

/// Three Nodes of 4 CPU. `db-0` on `a1` needs 3, and the other two have 1 and 0.5 free.
fn crowded() -> World {
    let world = World::disposable();
    world.node("a1", "").node("a2", "").node("b1", "");
    world.apply(
        &(group("a", "nodes: ['a*'], nodeLabels: {disk: ssd}")
            + &group("b", "nodes: [b1], nodeTaints: ['own:NoSchedule']")),
    );
    for (name, node, cpu) in [("db-0", "a1", "3"), ("web-0", "a2", "3"), ("batch-0", "b1", "3500m")] {
        let app = name.trim_end_matches("-0");
        let owner = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": app, "uid": app, "controller": true});
        let container = json!({"name": "main", "image": "none", "resources": {"requests": {"cpu": cpu}}});
        let spec = json!({"nodeName": node, "containers": [container], "nodeSelector": {"disk": "ssd"}, "volumes": [{"name": "scratch", "emptyDir": {}}]});
        world
            .api()
            .create(
                "/api/v1/namespaces/default/pods",
                &json!({"metadata": {"name": name, "ownerReferences": [owner]}, "spec": spec}),
            )
            .unwrap();
    }
    world
}

#[test]
fn a_plan_names_the_workload_the_filter_and_the_figure_and_apply_asks() {
    let world = crowded();
    let finding = "1 of 1 pod will not fit: needs 3 CPU; the most free is 1, on a2 (NodeResourcesFit)";
    let evicting = rule("out", "nodes: [a1], nodeTaints: ['out:NoExecute']");
    assert_says(
        &world.plan(&evicting),
        &[
            &format!("StatefulSet default/db: {finding}, as taint out:NoExecute comes"),
            "emptyDir data is lost",
        ],
    );
    assert_says(
        &world.exits(0, "plan -o markdown", &evicting).stdout,
        &["**It strands 1 workload.**", finding],
    );
    assert_says(&world.runs(0, "node drain lab a1 --dry-run").stdout, &[finding]);

    let relabelled = group("a", "nodes: [a2], nodeLabels: {disk: ssd}");
    let asked = world.exits(1, "apply", &relabelled);
    assert_says(
        &asked.stdout,
        &[
            "will not fit, once made again",
            "1 pod left only until the kubelet restarts",
            "db-0 on a1, as label disk=ssd goes",
        ],
    );
    assert_says(&asked.stderr, &["leaves 1 workload with no node", "--yes"]);
}

#[test]
fn pod_explain_says_for_each_group_what_would_let_the_pod_in() {
    let world = crowded();
    let groups = world.user.json(&["pod", "explain", "lab", "default/db-0"])["nodegroups"].take();
    assert_eq!([&groups[0]["name"], &groups[0]["fitting"]], [&json!("a"), &json!(["a1"])]);
    let remedies = [
        "give it the label disk=ssd",
        "take the taint own:NoSchedule off it, or have the pod tolerate that",
        "add a node",
    ];
    assert_eq!(groups[1]["remedies"], json!(remedies));

    let huge = json!([{"name": "main", "image": "none", "resources": {"requests": {"cpu": "6"}}}]);
    world.api().add_pod("huge", json!({"containers": huge})).unwrap();
    let said = world.runs(0, "pod explain lab huge").stdout;
    assert_says(
        &said,
        &[
            "Pod default/huge has no node",
            "needs 6 CPU; the most free is 1, on a1",
            "give it nodes with at least 6 CPU",
        ],
    );
    assert_says(&world.runs(1, "pod explain lab default/none").stderr, &["default/none"]);
}
