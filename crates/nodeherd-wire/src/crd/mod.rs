//! `NodeGroup`, `NodeRule` and `NodeOperation` as objects in the Kubernetes API.

mod definition;
mod review;
mod status;

use nodeherd_core::input::{Approvals, CustomResource};
use nodeherd_core::model::cluster::{ClusterState, Lifecycle};
use nodeherd_core::model::machine_spec::Driver;
use nodeherd_core::model::name::Owner;
use nodeherd_core::model::problem::{Kind, Problem};
use nodeherd_core::model::spec::{Declared, GroupSpec, RuleSpec, blank_spec};
use serde_json::{Value, json};

use crate::file::{self, Object};
use crate::manifest::API_VERSION;
use crate::tree::Tree;

pub use self::definition::definitions;
pub use self::review::{ObjectReview, warnings};
pub use self::status::ObjectStatus;

/// The group or rule that an object is, if it is one.
pub fn owner_of(object: &Value) -> Option<Owner> {
    let name = object["metadata"]["name"].as_str()?.parse().ok()?;
    match object["kind"].as_str()? {
        "NodeGroup" => Some(Owner::Group(name)),
        "NodeRule" => Some(Owner::Rule(name)),
        "NodeOperation" => Some(Owner::Operation(name)),
        _ => None,
    }
}

/// An object as a file would have it, with this spec.
pub fn as_file_object(owner: &Owner, spec: &Value) -> Value {
    let spec = if spec.is_null() { json!({}) } else { spec.clone() };
    json!({"apiVersion": API_VERSION, "kind": owner.object_kind(), "metadata": {"name": owner.name()}, "spec": spec})
}

/// Whether an edit can take a Node or a taint from its object. Another object may be about to take that over.
pub fn may_hand_over(before: &Value, after: &Value) -> bool {
    ["nodes", "selector", "groups", "priority", "includeControlPlane", "nodeTaints", "perNode"]
        .iter()
        .any(|field| before["spec"][field] != after["spec"][field])
}

/// The spec that a store has in force for a group or rule, if an object could have it.
pub fn stored_spec(state: &ClusterState, owner: &Owner) -> Option<Value> {
    state.cluster.managed.custom.get(owner)?;
    let mut object = match owner {
        Owner::Group(name) => {
            let group = state.groups.get(name).filter(|group| group.life == Lifecycle::Declared)?;
            let is_plain = |spec: &&GroupSpec| {
                spec.bootstrap.is_none()
                    && spec.driver.as_ref().is_none_or(|driver| *driver == Driver::Existing)
            };
            file::encode::group(None, name, group.in_force().filter(is_plain)?)
        }
        Owner::Rule(name) => {
            file::encode::rule(Some(&state.cluster.name), name, &state.rules.get(name)?.spec)
        }
        Owner::Operation(name) => {
            file::encode::operation(&state.cluster.name, name, &state.cluster.operations.get(name)?.spec)
        }
    };
    Some(object["spec"].take())
}

/// Reads an object as an API server gives it. Each problem's message names its field.
pub fn read(object: &Value) -> Option<CustomResource> {
    let owner = owner_of(object)?;
    let mut resource = read_spec(&owner, &object["spec"]);
    let annotated = json!({"metadata": {"annotations": object["metadata"]["annotations"]}});
    resource.approvals = file::approvals::read(&Tree::from(&annotated), &mut resource.problems);
    resource.in_force = match &object["status"]["specInForce"] {
        Value::Null => None,
        spec => Some(read_spec(&owner, spec))
            .filter(|old| !old.problems.iter().any(Problem::is_error))
            .map(|old| old.declared),
    };
    resource.reported = ObjectStatus::of(object).reported(&owner, object);
    Some(resource)
}

fn read_spec(owner: &Owner, spec: &Value) -> CustomResource {
    let mut object = as_file_object(owner, spec);
    // Taken out unread, so that no message can quote what they hold.
    let mut take = |field| object["spec"].as_object_mut()?.remove(field).filter(|value| !value.is_null());
    let bootstrap = take("bootstrap");
    let driver = take("driver");
    let is_existing =
        driver.as_ref().is_some_and(|driver| *driver == "existing" || *driver == json!({"existing": {}}));
    let refused = [("bootstrap", bootstrap.is_some()), ("driver", driver.is_some() && !is_existing)];

    let tree = Tree::from(&object);
    let (decoded, mut problems) = file::decode(&tree);
    problems.extend(refused.into_iter().filter(|(_, is_given)| *is_given).map(|(field, _)| {
        let message = "an object in the Kubernetes API cannot set it; an admin sets it on the Cluster, in the server's files";
        Problem::new(Kind::Forbidden, message).at(&[field])
    }));
    let (cluster, mut declared) = match (decoded, owner) {
        (Some(Object::Member(cluster, declared)), _) => (cluster, declared),
        (_, Owner::Group(name)) => (None, Declared::Group(name.clone(), Box::new(blank_spec(name)))),
        (_, Owner::Rule(name)) => (None, Declared::Rule(name.clone(), RuleSpec::default())),
        (_, Owner::Operation(name)) => (None, Declared::Operation(name.clone(), Box::default())),
    };
    if let (Declared::Group(_, spec), true) = (&mut declared, is_existing) {
        spec.driver = Some(Driver::Existing);
    }
    let worded = |problem: Problem| {
        let (_, message) = file::in_file_words(&tree, &Problem { owner: None, ..problem.clone() });
        Problem::new(problem.kind, message).about(owner)
    };
    CustomResource {
        declared,
        cluster,
        problems: problems.into_iter().map(worded).collect(),
        in_force: None,
        reported: None,
        approvals: Approvals::new(),
    }
}
