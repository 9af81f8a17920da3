//! What anyone who may edit an object in the Kubernetes API can send: a custom resource with its status, its
//! admission review, the Lease, and a Node with the records of drains and operations.

use nodeherd_core::edit;
use nodeherd_core::model::cluster::ClusterState;
use nodeherd_core::model::node::Node;
use nodeherd_core::model::problem::Problem;
use nodeherd_core::plan::Desired;
use nodeherd_core::status::{CustomStatus, Reason};
use nodeherd_core::tracker::Tracker;
use nodeherd_core::validate;
use nodeherd_drivers::kubernetes::{NodeObject, StoredLease};
use nodeherd_wire::crd::{self, ObjectReview, ObjectStatus};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{NOW, assert_storable};

thread_local! {
    /// With the operation `patch`, on every Node.
    static STATE: ClusterState = {
        let mut state = super::cluster();
        let spec = json!({"nodes": ["*"], "image": "i", "run": ["r"], "reboot": true, "every": "1h"});
        let operation = json!({"kind": "NodeOperation", "metadata": {"name": "patch"}, "spec": spec});
        edit::declare(&mut state, &[crd::read(&operation).unwrap().declared], |_| false, NOW);
        state
    };
}

pub fn run(bytes: &[u8]) -> bool {
    let Ok(object) = serde_json::from_slice::<Value>(bytes) else { return false };
    [custom_resource(&object), review(&object), lease(&object), node(&object)].contains(&true)
}

/// Lets the controller decide all that it would do first.
fn track(state: &ClusterState, node: Node) {
    let mut tracker = Tracker::new(Desired::new(state), vec![node], NOW);
    tracker.allow_operations("operations");
    tracker.tick(NOW);
    while tracker.next_work(NOW).is_some() {}
    tracker.next_tick();
    tracker.status(0);
}

/// Any object gets a status that reads back. A valid one can be put in force.
fn custom_resource(object: &Value) -> bool {
    let (Some(owner), Some(resource)) = (crd::owner_of(object), crd::read(object)) else { return false };
    let mut state = STATE.with(ClusterState::clone);
    let message = resource.problems.iter().map(ToString::to_string).collect::<String>();
    let verdict = CustomStatus::unjudged(&state, &owner, Reason::InvalidSpec, &message);
    let status = ObjectStatus::of(object).updated(object, &state.cluster.name, &verdict, NOW);
    assert_eq!(ObjectStatus::of(&json!({"status": status})), status);
    if resource.problems.iter().any(Problem::is_error) {
        return false;
    }
    edit::declare(&mut state, &[resource.declared], |_| false, NOW);
    if !validate::together(&state).iter().any(Problem::is_error) {
        let node = json!({
            "metadata": {"name": "n1", "labels": {"pool": "web"}},
            "status": {"conditions": [{"type": "Ready", "status": "True"}]},
        });
        track(&state, NodeObject::deserialize(node).unwrap().into());
    }
    true
}

fn review(object: &Value) -> bool {
    ObjectReview::deserialize(object).is_ok_and(|review| review.subject().is_some_and(custom_resource))
}

fn lease(object: &Value) -> bool {
    StoredLease::from(object.clone()).record.inspect(assert_storable).is_some()
}

fn node(object: &Value) -> bool {
    let Ok(node) = NodeObject::deserialize(object).map(Node::from) else { return false };
    let has_record = node.disruption.is_some() || node.drain_request.is_some() || !node.runs.is_empty();
    STATE.with(|state| track(state, node));
    has_record
}
