use nodeherd_core::impact::Resource;
use serde_json::json;

use crate::town::{Town, affinity};

const NODES: usize = 2000;
const WORKLOADS: usize = 500;

/// The worst of each kind at once: every Node has a pod that is pinned to it, so no two are alike, and
/// every workload has a constraint of its own and is stranded, so no search ends early.
#[test]
fn judging_costs_constraints_times_kinds_and_never_nodes_times_pods() {
    let keys = |index| (format!("n{index}"), format!("kubernetes.io/hostname=n{index} zone=z{}", index % 4));
    let nodes: Vec<_> = (0..NODES).map(keys).collect();
    let nodes: Vec<_> = nodes.iter().map(|(name, keys)| (name.as_str(), keys.as_str())).collect();
    let mut town = Town::new(&nodes, &json!({}));
    town.workload(Resource::DaemonSets, "log", "", &json!({}));
    for (index, (node, _)) in nodes.iter().enumerate() {
        let by_name =
            json!([{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]);
        town.pod(&format!("log-{index}"), "apps/v1 DaemonSet log", node, affinity(&by_name));
        let pinned = json!({"nodeSelector": {"kubernetes.io/hostname": node}});
        town.pod(&format!("disk-{index}"), &format!("db.example/v1 Disk d{index}"), node, pinned);
        let team = index % WORKLOADS;
        let spec = json!({"nodeSelector": {"zone": format!("z{}", team % 4)}, "tolerations": [{"key": format!("t{team}")}]});
        for copy in 0..3 {
            town.pod(
                &format!("app-{index}-{copy}"),
                &format!("apps/v1 ReplicaSet app{team}"),
                node,
                spec.clone(),
            );
        }
    }
    let impact = town.impact(&json!({"rule/r": {"nodes": ["*"], "node_taints": ["out:NoExecute"]}}));
    assert_eq!(impact.stranded.len(), NODES + WORKLOADS);
    assert_eq!(impact.evictions.iter().map(|it| it.departures.len()).sum::<usize>(), 5 * NODES);
    assert_eq!(impact.daemon_sets[0].loses.len(), NODES);
    // Each is tried after the change and before: a pinned one on its Node, and any other on four zones.
    assert!((1..=2 * (NODES + 4 * (WORKLOADS + 1))).contains(&impact.trials), "{}", impact.trials);
}
