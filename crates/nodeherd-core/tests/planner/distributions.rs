//! What the planner knows of other distributions and controllers.

use nodeherd_core::model::node::NodeTaint;
use nodeherd_core::model::scope::WriteScope;
use nodeherd_core::model::status::{ClusterStatus, Outage};
use nodeherd_core::model::toleration::Toleration;
use nodeherd_core::plan::Note;
use nodeherd_core::status::{Operation, Phase, Reason, group_condition, record_status};
use nodeherd_core::validate;
use serde_json::json;

use crate::world::{World, name, node, spec};

#[test]
fn no_distribution_s_server_counts_as_a_worker() {
    let mut world = World::new();
    world.group("all", json!({"nodes": ["*"], "node_taints": ["t:NoExecute"]}));
    for (labels, group) in [
        ("node-role.kubernetes.io/etcd=true", "default-master"),
        ("node-role.kubernetes.io/controlplane=true", "default-master"),
        ("node-role.kubernetes.io/arbiter=", "default-master"),
        ("node-role.kubernetes.io/api-server=", "default-master"),
        ("node.kubernetes.io/microk8s-controlplane=microk8s-controlplane", "default-master"),
        ("node.k0sproject.io/role=control-plane", "default-master"),
        ("kubernetes.io/role=master", "default-master"),
        ("node.kubernetes.io/microk8s-worker=microk8s-worker", "all"),
        ("kubernetes.io/role=agent node-role.kubernetes.io/worker=true", "all"),
    ] {
        assert_eq!(world.plan(&node("n", labels)).group.as_str(), group, "{labels}");
    }
}

#[test]
fn no_group_can_give_a_worker_the_mark_of_a_server() {
    let refusals = |labels| validate::group(&name("g"), &spec(json!({"controller_labels": labels}))).len();
    assert_eq!(refusals(json!({"node-role.kubernetes.io/etcd": "true"})), 1);
    assert_eq!(refusals(json!({"kubernetes.io/role": "master"})), 1);
    assert_eq!(refusals(json!({"kubernetes.io/role": "gpu"})), 0);
}

#[test]
fn the_out_of_service_taint_is_left_to_operators() {
    let fields = json!({"node_taints": ["node.kubernetes.io/out-of-service:NoExecute"]});
    assert!(validate::group(&name("g"), &spec(fields))[0].message.contains("an operator adds it"));
}

#[test]
fn a_taint_that_karpenter_does_not_know_of_is_warned_of() {
    let mut world = World::new();
    world.group("all", json!({"nodes": ["*"], "node_taints": ["t:NoSchedule"]}));
    let notes = |keys| world.plan(&node("n", keys)).notes;
    assert_eq!(notes("karpenter.sh/nodepool=a"), [Note::UnknownToKarpenter("t:NoSchedule".parse().unwrap())]);
    assert_eq!(notes("karpenter.sh/nodepool=a t:NoSchedule"), []);
    assert_eq!(notes(""), []);
}

#[test]
fn gt_and_lt_compare_the_taint_s_number_with_the_toleration_s() {
    for (taint, operator, own, tolerates) in [
        ("950", "Gt", "900", true),
        ("900", "Gt", "900", false),
        ("-5", "Lt", "10", true),
        ("950", "Lt", "900", false),
        ("0950", "Gt", "900", false),
        ("high", "Gt", "900", false),
    ] {
        let toleration = Toleration { operator: operator.into(), value: own.into(), ..Toleration::default() };
        let taint: NodeTaint =
            serde_json::from_value(json!({"key": "sla", "value": taint, "effect": "NoSchedule"})).unwrap();
        assert_eq!(toleration.tolerates(&taint), tolerates, "{taint} {operator} {own}");
    }
}

#[test]
fn magnum_s_clients_are_told_of_a_failure_only_once_it_has_lasted() {
    let mut world = World::new();
    world.group("g", json!({"nodes": ["*"]}));
    let outage =
        Outage { generation: world.state.cluster.generation, message: "down".into(), needs_new_plan: false };
    for (seconds, phase) in [(3600, Phase::Reconciling), (599, Phase::Reconciling), (1, Phase::Stalled)] {
        world.pass(seconds);
        record_status(
            &mut world.state,
            ClusterStatus::default().during(outage.clone()),
            &WriteScope::All,
            world.now,
        );
        let shown = group_condition(&world.state, &world.state.groups["g"]);
        assert_eq!((shown.operation, shown.lasting_phase(world.now)), (Operation::Create, phase));
        assert_eq!((shown.reason, shown.message.as_deref()), (Reason::ClusterUnreachable, Some("down")));
    }
}
