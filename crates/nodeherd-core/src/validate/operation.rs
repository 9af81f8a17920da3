//! The rules for operations, and for who may declare one.

use crate::history::revised_since;
use crate::model::access::Caller;
use crate::model::cluster::ClusterState;
use crate::model::name::{DEFAULT_MASTER, Name, Owner};
use crate::model::operation::{MAX_OPERATIONS, OperationSpec};
use crate::model::problem::{Kind, Problem};

/// The problems that an operation has by itself.
pub(super) fn alone(name: &Name, spec: &OperationSpec) -> Vec<Problem> {
    let lists_control_plane = spec.groups.iter().any(|group| group.as_str() == DEFAULT_MASTER);
    let faults: [(bool, &[&str], &str); 6] = [
        (
            spec.nodes.is_empty() && spec.selector.is_none() && spec.groups.is_empty(),
            &[],
            "it matches nothing; give it `nodes`, `selector` or `groups`",
        ),
        (
            lists_control_plane && !spec.include_control_plane,
            &["groups"],
            "default-master is reached only with `include_control_plane`: true",
        ),
        (
            spec.image.is_none(),
            &[],
            "it has no `image`; name one for its steps to run in, which for a reboot needs only chroot",
        ),
        (spec.run.is_empty() && !spec.reboot, &[], "it does nothing; give it `run`, or `reboot`: true"),
        (
            spec.timeout.whole_seconds().is_none(),
            &["timeout"],
            "a step that never times out would keep its Node out for good; give a length, such as 2h",
        ),
        (
            spec.every.is_some_and(|every| every.whole_seconds().is_none()),
            &["every"],
            "to run once on each Node, leave it out",
        ),
    ];
    let found = faults.into_iter().filter(|(is_wrong, ..)| *is_wrong);
    found
        .map(|(_, path, message)| {
            Problem::new(Kind::Invalid, message).about(&Owner::Operation(name.clone())).at(path)
        })
        .collect()
}

/// The problems with a change to a cluster's operations. `refusal` is why none may be declared here, if none may.
pub fn change(
    before: Option<&ClusterState>,
    after: &ClusterState,
    caller: &Caller,
    refusal: Option<&str>,
) -> Vec<Problem> {
    if after.cluster.operations.is_empty() && before.is_none_or(|before| before.cluster.operations.is_empty())
    {
        return Vec::new();
    }
    let problem = |owner: Owner| {
        let Owner::Operation(name) = &owner else { return None };
        let is_declared = after.cluster.operations.contains_key(name);
        let is_new = before.is_none_or(|before| !before.cluster.operations.contains_key(name));
        let problem = match refusal {
            _ if caller.grant.project.is_some() => Problem::new(
                Kind::Forbidden,
                "it is root on its Nodes, so only an admin declares or deletes it",
            ),
            Some(refusal) if is_declared => Problem::new(Kind::Invalid, refusal),
            _ if is_new && after.cluster.operations.len() > MAX_OPERATIONS => Problem::new(
                Kind::Invalid,
                format!("a cluster has at most {MAX_OPERATIONS} operations; delete those that are done"),
            ),
            _ => return None,
        };
        Some(problem.about(&owner))
    };
    revised_since(after, before).into_iter().filter_map(problem).collect()
}
