//! Ceasing to manage a cluster, a group, a rule or a key, and leaving what is there.
//!
//! An edit here says what is let go. The planner then takes it out of each Node's record, after which
//! it is as foreign as any other key.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use crate::capi::capi_groups;
use crate::edit;
use crate::model::cluster::{ClusterState, Group, Lifecycle};
use crate::model::keys::{Annotations, Key};
use crate::model::label::Labels;
use crate::model::name::{Name, Owner};
use crate::model::node::Node;
use crate::model::owned;
use crate::model::problem::{Kind, Problem};
use crate::model::spec::blank_spec;
use crate::model::taint::Taint;
use crate::model::text::{closest, count, quoted};
use crate::plan::{Change, Desired};

/// What to let go of. With neither field, it is the whole cluster.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Release {
    /// Only this group or rule.
    pub owner: Option<Owner>,
    /// Only this key. One with no effect stands for the taints and the annotation of that name too.
    pub key: Option<Key>,
}

impl Release {
    /// Whether it is of the whole cluster.
    pub fn is_whole(&self) -> bool {
        *self == Self::default()
    }

    fn covers(&self, key: &Key) -> bool {
        match (&self.key, key) {
            (Some(Key::Label(name)), other) => name == other.name(),
            (asked, _) => asked.as_ref().is_none_or(|asked| asked == key),
        }
    }

    fn take_from(&self, labels: &mut Labels, taints: &mut Vec<Taint>, annotations: &mut Annotations) {
        annotations.retain(|key, _| !self.covers(&Key::Annotation(key.clone())));
        labels.retain(|key, _| !self.covers(&Key::Label(key.clone())));
        taints.retain(|taint| !self.covers(&Key::Taint(taint.key.clone(), taint.effect)));
    }
}

/// Lets go of something, and returns the keys of each owner that this leaves on the Nodes. Owners
/// that only `nodes` know of count too, so this works from an empty store.
pub fn release_keys(
    state: &mut ClusterState,
    release: &Release,
    nodes: &[Node],
    now: Timestamp,
) -> Result<BTreeMap<Owner, BTreeSet<Key>>, Problem> {
    let mut held = keys_by_owner(state, nodes);
    if let Some(owner) = release.owner.as_ref().filter(|owner| !held.contains_key(owner)) {
        let names =
            held.keys().filter(|other| other.kind() == owner.kind()).map(|owner| owner.name().as_str());
        let hint = closest(owner.name().as_str(), names).map(|similar| format!("; did you mean {similar}?"));
        let kind = owner.kind();
        let name = quoted(owner.name().as_str());
        let message = format!("{kind} {name} is neither stored nor on any node{}", hint.unwrap_or_default());
        return Err(Problem::new(Kind::Missing, message));
    }
    held.retain(|owner, keys| {
        keys.retain(|key| release.covers(key));
        release.owner.as_ref().is_none_or(|asked| asked == owner)
            && (release.key.is_none() || !keys.is_empty())
    });
    if let Some(key) = release.key.as_ref().filter(|_| held.is_empty()) {
        let who = release
            .owner
            .as_ref()
            .map_or("no group or rule has".into(), |owner| format!("{owner} does not have"));
        return Err(Problem::new(Kind::Missing, format!("{who} the key {key}")));
    }
    state.advance();
    if release.is_whole() {
        state.cluster.released.cluster = true;
        state.cluster.pools.values_mut().for_each(|pool| pool.backoff = None);
        return Ok(held);
    }
    for (owner, keys) in &held {
        if release.key.is_some() {
            undeclare(state, owner, release, now);
        } else {
            forget_owner(state, owner, now);
        }
        state.cluster.released.keys.entry(owner.clone()).or_default().extend(keys.iter().cloned());
    }
    Ok(held)
}

/// The keys that each owner declares, or holds on some Node.
fn keys_by_owner(state: &ClusterState, nodes: &[Node]) -> BTreeMap<Owner, BTreeSet<Key>> {
    let stored =
        state.groups.values().map(|group| group.owner()).chain(state.rules.values().map(|rule| rule.owner()));
    let mut held: BTreeMap<_, BTreeSet<_>> =
        stored.map(|owner| (owner.clone(), state.declared_keys(&owner))).collect();
    for machine in state.live_machines() {
        held.entry(Owner::Group(machine.group.clone())).or_default();
    }
    let records: BTreeSet<_> = nodes.iter().filter_map(|node| node.owned.as_deref()).collect();
    for (owner, owned_keys) in records.into_iter().filter_map(|text| owned::read(text).ok()).flatten() {
        held.entry(owner).or_default().extend(owned_keys.keys);
    }
    held
}

fn undeclare(state: &mut ClusterState, owner: &Owner, release: &Release, now: Timestamp) {
    let name = owner.name();
    if let (Owner::Rule(_), Some(rule)) = (owner, state.rules.get(name)) {
        let mut spec = rule.spec.clone();
        release.take_from(&mut spec.node_labels, &mut spec.node_taints, &mut spec.node_annotations);
        for entry in spec.per_node.values_mut() {
            release.take_from(&mut entry.node_labels, &mut entry.node_taints, &mut entry.node_annotations);
        }
        edit::put_rule(state, name, spec, now);
    } else if let (Owner::Group(_), Some(group)) = (owner, state.groups.get(name))
        && let Some(mut spec) = group.in_force().filter(|_| group.life == Lifecycle::Declared).cloned()
    {
        release.take_from(&mut spec.node_labels, &mut spec.node_taints, &mut spec.node_annotations);
        release.take_from(&mut spec.controller_labels, &mut Vec::new(), &mut Annotations::new());
        edit::put_group(state, name, spec, now);
    }
}

/// Unlike a deletion, this leaves nothing to be shed.
fn forget_owner(state: &mut ClusterState, owner: &Owner, now: Timestamp) {
    match owner {
        Owner::Rule(name) => drop(Arc::make_mut(&mut state.rules).remove(name)),
        // It has no keys to leave, and so is never found among those to release.
        Owner::Operation(_) => return,
        Owner::Group(name) if !name.is_default_group() => drop(state.groups.remove(name)),
        Owner::Group(name) => {
            edit::put_group(state, name, blank_spec(name), now);
            if let Some(group) = state.groups.get_mut(name) {
                *group = Arc::new(Group { life: Lifecycle::Implied, ..Group::clone(group) });
            }
        }
    }
    state.cluster.retired.remove(owner);
    state.cluster.released.owners.insert(owner.clone());
}

/// Refuses a release that would leave a machine behind its gate, or with marks that cannot be reached.
/// This state must have the release, and have adopted what can be seen.
pub fn check_machines_can_go(state: &ClusterState, nodes: &[Node]) -> Result<(), Problem> {
    let refuse = |why: String| Err(Problem::new(Kind::Invalid, format!("{why}, or pass --yes to go ahead")));
    let joined: BTreeSet<_> = nodes.iter().map(|node| node.name.as_str()).collect();
    let mut going = state
        .live_machines()
        .filter(|machine| state.releases_machines_of(&machine.group) && !machine.is_gone());
    if let Some(machine) =
        going.find(|machine| !machine.has_joined && !joined.contains(machine.name.as_str()))
    {
        return refuse(format!(
            "the machine {} has yet to join, and would do so with the gate; wait for it",
            machine.name
        ));
    }
    let deployed = capi_groups(state);
    let was_made = |(owner, owned_keys): (Owner, owned::OwnedKeys)| {
        owned_keys.via.is_some_and(|via| via.starts_with("keys-"))
            && !deployed.contains(owner.name())
            && state.releases_machines_of(owner.name())
    };
    let is_unseen = |node: &&Node| {
        let record = node.owned.as_deref().and_then(|text| owned::read(text).ok());
        !state.machines.contains_key(node.name.as_str()) && record.into_iter().flatten().any(was_made)
    };
    nodes.iter().find(is_unseen).map_or(Ok(()), |node| {
        refuse(format!(
            "a group made {}, and its machine is not known here, so its marks would stay; first apply the files that made it",
            node.name
        ))
    })
}

/// Refuses an edit of a cluster that is on its way out.
pub fn check_not_released(state: &ClusterState) -> Result<(), Problem> {
    if state.cluster.released.cluster {
        let message = format!(
            "cluster {} is being released; finish that with `nodeherd release`, or call it off with `nodeherd apply`",
            state.cluster.name
        );
        return Err(Problem::new(Kind::Invalid, message));
    }
    Ok(())
}

/// Refuses to forget a released cluster while some Node may still have our marks.
pub fn check_release_is_done(state: &ClusterState) -> Result<(), Problem> {
    let status = &state.status;
    let all = &state.status.all;
    let is_marked = |group: &&Name| status.pools.get(*group).is_some_and(|pool| pool.pending > 0);
    let why = if !state.cluster.released.cluster {
        "it is not being released".into()
    } else if status.generation < state.cluster.generation || status.error.is_some() {
        "its nodes are yet to be checked".into()
    } else if all.paused > 0 {
        format!("{} paused; remove the annotation nodeherd.io/paused", count(all.paused, "node"))
    } else if all.pending + all.failed > 0 {
        format!("{} with nodeherd's marks still on", count(all.pending + all.failed, "node"))
    } else if let Some(machine) = state.live_machines().next() {
        format!("the machine {} still has nodeherd's marks", machine.name)
    } else if let Some(group) = capi_groups(state).into_iter().find(is_marked) {
        format!("the Cluster API objects of group {group} may still have nodeherd's marks")
    } else {
        return Ok(());
    };
    Err(Problem::new(Kind::Invalid, format!("cluster {} cannot be let go yet: {why}", state.cluster.name)))
}

/// Refuses a release that would change a value, as when a group's Nodes fall to another.
pub fn check_keeps_values(
    before: &Desired,
    after: &Desired,
    nodes: &[Node],
    now: Timestamp,
) -> Result<(), Problem> {
    for node in nodes {
        let is_write = |change: &Change| change.from != change.to && change.key != Key::gate();
        let mut writes = after.plan(node, &[], now).changes.into_iter().filter(is_write);
        let is_due = |change: &Change| before.plan(node, &[], now).changes.contains(change);
        if let Some(Change { key, owner, .. }) = writes.find(|change| !is_due(change)) {
            let message = format!(
                "{owner} would then change {} {key} on {}; release that first, or pass --yes to accept it",
                key.kind(),
                node.name
            );
            return Err(Problem::new(Kind::Invalid, message));
        }
    }
    Ok(())
}
