//! Taking what has been released out of a Node's record, and changing none of it.

use jiff::Timestamp;

use super::{Change, Desired, Dispute, KeyAction, Membership, NodePlan, Note};
use crate::model::keys::{Key, NODEGROUP, REVISION};
use crate::model::name::{DEFAULT_MASTER, DEFAULT_WORKER, Name, Owner};
use crate::model::node::{Node, Patch};
use crate::model::owned::{self, Record, Unreadable};

impl Desired {
    /// The plan for a Node that a release reaches: our marks go, and the rest is planned as ever.
    pub(super) fn plan_release(&self, node: &Node, disputes: &[Dispute], now: Timestamp) -> Option<NodePlan> {
        let released = &self.released;
        if !released.cluster && released.owners.is_empty() && released.keys.is_empty() {
            return None;
        }
        let read = node.owned.as_deref().map_or(Ok(Record::new()), owned::read);
        let before = read.clone().unwrap_or_default();
        let is_whole = |owner: &Owner| released.cluster || released.owners.contains(owner);
        let mut after = before.clone();
        let mut changes = Vec::new();
        after.retain(|owner, owned_keys| {
            let count = owned_keys.keys.len();
            let goes = |key: &Key| {
                is_whole(owner) || released.keys.get(owner).is_some_and(|keys| keys.contains(key))
            };
            changes.extend(owned_keys.keys.extract_if(.., goes).filter_map(|key| {
                let value = Some(node.value(&key)?.to_owned());
                Some(Change {
                    key,
                    action: KeyAction::Release,
                    from: value.clone(),
                    to: value,
                    owner: owner.clone(),
                })
            }));
            owned_keys.keep.retain(|key| owned_keys.keys.contains(key));
            owned_keys.was.retain(|key, _| owned_keys.keys.contains(key));
            let is_spent = count > 0 && owned_keys.keys.is_empty() && matches!(owner, Owner::Rule(_));
            !is_whole(owner) && !is_spent
        });
        if after == before && !released.cluster {
            return None;
        }

        let mut patch = Patch { owned: owned::write(&after), ..Patch::default() };

        if released.cluster || before.keys().any(|owner| matches!(owner, Owner::Group(_)) && is_whole(owner))
        {
            patch.set(node, &Key::gate(), None);
        }
        let mut plan = if released.cluster {
            patch.set_label(node, NODEGROUP, None);
            patch.set_label(node, REVISION, None);
            unclaimed(node)
        } else {
            self.plan(&Node { paused: false, ..node.patched(&patch) }, disputes, now)
        };
        if let Some(then) = plan.patch.take() {
            patch = Patch { taints: then.taints.or(patch.taints), ..then };
        }
        plan.recorded = before.into_keys().chain(node.runs.keys().cloned().map(Owner::Operation)).collect();
        plan.changes.extend(changes);
        match read {
            _ if !patch.changes(node) => {}
            Err(Unreadable::Newer(version)) => plan.notes.push(Note::NewerRecord(version)),
            _ if node.paused => plan.notes.push(Note::Paused),
            _ => plan.patch = Some(patch),
        }
        if plan.patch.is_none() {
            plan.changes.clear();
        }
        Some(plan)
    }

    /// Whether some group or rule has let go of this key, so that a Node which registers with it keeps it.
    pub(super) fn is_released(&self, key: &Key) -> bool {
        self.released.keys.values().any(|keys| keys.contains(key))
    }
}

fn unclaimed(node: &Node) -> NodePlan {
    let (group, membership) = if node.is_control_plane() {
        (DEFAULT_MASTER, Membership::ControlPlane)
    } else {
        (DEFAULT_WORKER, Membership::Default)
    };
    let (rules, recorded, changes, notes) = Default::default();
    NodePlan {
        group: Name::fixed(group),
        membership,
        rules,
        recorded,
        changes,
        notes,
        patch: None,

        recheck_at: None,
    }
}
