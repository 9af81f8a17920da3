//! All that needs attention in a cluster, each with its remedy.

use super::condition::{Condition, Phase, Reason, cluster_condition, group_condition, rule_condition};
use super::operation_condition;
use crate::lease::SERVED_ELSEWHERE;
use crate::model::cluster::ClusterState;
use crate::model::disruption::{DisruptionReason, DrainPhase, Wait};
use crate::model::hold::merged;
use crate::model::name::Owner;

/// One thing that is not as declared.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Attention {
    /// The group or rule. With none, it is about the whole cluster.
    pub object: Option<Owner>,
    /// Why it is listed.
    pub reason: Reason,
    /// What is missing or wrong.
    pub message: String,
    /// What to do.
    pub remedy: String,
}

fn remedy(state: &ClusterState, object: Option<&Owner>, reason: Reason) -> String {
    let cluster = &state.cluster.name;
    let paused_group =
        object.filter(|owner| matches!(owner, Owner::Group(name) if state.cluster.paused.contains(name)));
    if let (Reason::NodesPending, Some(author)) = (reason, &state.cluster.other_author) {
        return format!(
            "{author} has changed the cluster from elsewhere, so this store may be behind; `nodeherd plan` the latest files before you apply any"
        );
    }
    match (reason, paused_group) {
        (Reason::Paused, Some(group)) => {
            format!("`nodeherd nodegroup resume {cluster} {}` goes on", group.name())
        }
        (Reason::Paused, None) => format!(
            "resume the group or remove the annotation nodeherd.io/paused; `nodeherd node list {cluster}` says which"
        ),
        (Reason::OperationFailed, _) => {
            let name = object.map_or("NAME", |owner| owner.name().as_str());
            format!(
                "`nodeherd operation show {cluster} {name}` has the step's output; mend the cause, then `operation retry` or `operation cancel`"
            )
        }
        (Reason::Cancelled, _) => "`nodeherd operation retry` goes on; or delete it".into(),
        (Reason::Uneven, _) => {
            let group = object.map_or("NAME", |owner| owner.name().as_str());
            let surplus = state.status.pools.get(group).and_then(|pool| pool.imbalance.as_ref());
            let nodes = surplus.map(|imbalance| imbalance.surplus.join(",")).unwrap_or_default();
            format!(
                "`nodeherd nodegroup replace {cluster} {group} --nodes {nodes}` evens it; `spread: none` accepts it"
            )
        }
        (Reason::OperationsOff, _) => "run `nodeherd serve --allow-operations`, or delete it".into(),
        (Reason::OperationPending, _) => "the server carries this out".into(),
        (Reason::DrainBlocked, _) => "`nodeherd node undrain` calls it off".into(),
        (Reason::WaitingForWindow, _) => {
            "a server carries this out then; to go ahead now, change rollout.windows".into()
        }
        (Reason::NodesFailed, _) => format!("`nodeherd node list {cluster}` gives the cause for each node"),
        (Reason::ClusterUnreachable, _)
            if state
                .status
                .error
                .as_ref()
                .is_some_and(|outage| outage.message.contains(SERVED_ELSEWHERE)) =>
        {
            format!(
                "ask that server, or `kubectl nodeherd status`; `nodeherd cluster remove {cluster}` forgets it here"
            )
        }
        (Reason::ClusterUnreachable, _) => {
            format!("`nodeherd doctor {cluster}` checks the credential and its rights")
        }
        (Reason::InvalidSpec, _) => "mend the label, or go back with `nodeherd nodegroup undo`".into(),
        (Reason::MachinesStuck, _) => "mend the cause; `nodeherd apply` then tries again at once".into(),
        (
            Reason::Converged
            | Reason::Held
            | Reason::NotObserved
            | Reason::NodesPending
            | Reason::MachinesPending
            | Reason::Deleting,
            _,
        ) => "a server carries this out; with none running, `nodeherd apply` does".into(),
    }
}

/// The changes in a server's files or objects that are not in force.
fn not_in_force(state: &ClusterState) -> Vec<Attention> {
    let held = merged(&state.cluster.holds).into_iter().map(|hold| {
        let has_no_carrier = hold.approval().is_some() && state.cluster.managed.owners.is_empty();
        let first = if has_no_carrier {
            "; none is left, so put this one back with that, and delete it again"
        } else {
            ""
        };
        Attention {
            remedy: hold.remedy() + first,
            object: hold.object,
            reason: Reason::Held,
            message: hold.message,
        }
    });
    let is_held =
        |owner: &&Owner| state.cluster.holds.iter().any(|hold| hold.object.as_ref() == Some(*owner));
    let dropped =
        state.cluster.managed.dropped.iter().filter(|owner| !is_held(owner)).map(|owner| Attention {
            object: Some(owner.clone()),
            reason: Reason::Held,
            message: format!("{owner} is no longer in the server's files or objects, and is still in force"),
            remedy: if state.cluster.managed.custom.contains_key(owner) {
                "its CRD was deleted; put both back, or delete or release it".into()
            } else {
                "put it back, delete or release it, or serve with --prune".into()
            },
        });
    held.chain(dropped).collect()
}

/// What keeps a cluster from being as declared. It is empty only if the Nodes carry everything.
pub fn needs_attention(state: &ClusterState) -> Vec<Attention> {
    let mut all = not_in_force(state);

    // A hold must not hide how the revision that is in force stands.
    let mut state = state.clone();
    state.cluster.holds.clear();
    let unready = |object: Option<Owner>, condition: Condition| {
        (condition.phase() != Phase::Ready).then(|| Attention {
            remedy: remedy(&state, object.as_ref(), condition.reason),
            reason: condition.reason,
            message: condition.message.unwrap_or_else(|| "it is being deleted".into()),
            object,
        })
    };
    let whole = unready(None, cluster_condition(&state));
    let is_unseen = whole
        .as_ref()
        .is_some_and(|whole| matches!(whole.reason, Reason::ClusterUnreachable | Reason::NotObserved));
    let groups =
        state.groups.values().map(|group| unready(Some(group.owner()), group_condition(&state, group)));
    let rules = state.rules.values().map(|rule| unready(Some(rule.owner()), rule_condition(&state, rule)));
    let operations = state
        .cluster
        .operations
        .values()
        .map(|operation| unready(Some(operation.owner()), operation_condition(&state, operation)));
    let asked =
        state.status.drains.iter().filter(|(_, drain)| {
            drain.reason == DisruptionReason::Manual && drain.phase != DrainPhase::Drained
        });
    let drains = asked.map(|(node, drain)| {
        let is_blocked = drain.is_blocked || drain.wait() == Some(Wait::Outage);
        let reason = if is_blocked { Reason::DrainBlocked } else { Reason::NodesPending };
        Some(Attention {
            object: None,
            reason,
            message: drain.about(node),
            remedy: remedy(&state, None, Reason::DrainBlocked),
        })
    });
    let blocked = state.status.drains.iter().filter(|(_, drain)| {
        drain.reason != DisruptionReason::Manual && drain.is_blocked && !drain.has_failed
    });
    let blocked = blocked.map(|(node, drain)| {
        let remedy = "it goes on by itself once that is mended, and fails after rollout.drainTimeout".into();
        Some(Attention {
            object: drain.owners.first().cloned(),
            reason: Reason::DrainBlocked,
            message: drain.about(node),
            remedy,
        })
    });
    let uneven = state.status.pools.iter().map(|(group, pool)| {
        let message = pool.imbalance.as_ref()?.to_string();
        let object = Some(Owner::Group(group.clone()));
        Some(Attention {
            remedy: remedy(&state, object.as_ref(), Reason::Uneven),
            reason: Reason::Uneven,
            message,
            object,
        })
    });
    let mut objects: Vec<_> = groups
        .chain(rules)
        .chain(operations)
        .chain(drains)
        .chain(blocked)
        .take_while(|_| !is_unseen)
        .flatten()
        .collect();
    all.extend(whole.filter(|_| objects.is_empty()));
    // Each group and rule of a Node tells of its drain, and once is enough.
    let blocks: Vec<_> = objects
        .iter()
        .filter(|item| item.reason == Reason::DrainBlocked)
        .map(|item| item.message.clone())
        .collect();
    objects.retain(|item| {
        item.reason != Reason::NodesPending || !blocks.iter().any(|block| item.message.contains(block))
    });
    all.extend(objects);
    all.extend(uneven.take_while(|_| !is_unseen).flatten());
    all
}
