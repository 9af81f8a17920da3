//! A set of object changes to one cluster, which is what every door makes.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::custom::CustomResources;
use super::declarations::Declarations;
use crate::edit::{self, EditOutcome};
use crate::history::{definition_of, revised_since};
use crate::model::cluster::{ClusterState, Lifecycle};
use crate::model::hold::{HoldReason, StoredHold};
use crate::model::name::{Name, Owner};
use crate::model::node::Node;
use crate::model::scope::WriteScope;
use crate::model::spec::Declared;
use crate::plan::{Desired, Summary};
use crate::record::ClusterRecord;

/// What a request makes of one cluster.
#[derive(Debug, Clone)]
pub struct Proposal {
    /// What is stored now.
    pub before: Option<Arc<ClusterState>>,
    /// What would be stored.
    pub after: ClusterState,
    /// What happens to the cluster itself.
    pub outcome: EditOutcome,
    /// Each group and rule that the request names, with what happens to it.
    pub outcomes: BTreeMap<Owner, EditOutcome>,
    /// What the files say of the cluster, if the request is a set of objects.
    pub declarations: Option<Declarations>,
    /// The specs that are in force by their objects' own status, and that the store lacks.
    pub in_force: BTreeMap<Owner, Declared>,
    /// Why its kubeconfig did not answer.
    pub error: Option<String>,
}

impl Proposal {
    /// The proposal of a request that edits what is stored. It names these groups and rules, and any that differ.
    pub fn of_edit(
        before: Arc<ClusterState>,
        after: ClusterState,
        named: impl IntoIterator<Item = Owner>,
    ) -> Self {
        let mut outcomes: BTreeMap<_, _> =
            named.into_iter().map(|owner| (owner, EditOutcome::Unchanged)).collect();
        for owner in revised_since(&after, Some(&before)) {
            let outcome = match (definition_of(&before, &owner), definition_of(&after, &owner)) {
                (None, _) => EditOutcome::Created,
                (_, None) if !after.is_released(&owner) => EditOutcome::Deleted,
                _ => EditOutcome::Updated,
            };
            outcomes.insert(owner, outcome);
        }
        let is_same =
            before.cluster.spec == after.cluster.spec && before.cluster.project == after.cluster.project;
        let outcome = if is_same { EditOutcome::Unchanged } else { EditOutcome::Updated };
        let mut proposal = Self {
            before: Some(before),
            after,
            outcome,
            outcomes,
            declarations: None,
            in_force: BTreeMap::new(),
            error: None,
        };
        if !is_same {
            proposal.name_machine_groups();
        }
        proposal
    }

    /// Takes note of which of its groups and rules are objects in the cluster's API. One that is in force as it is,
    /// and that only the store has forgotten, is no change.
    pub(super) fn take_in_custom(&mut self, custom: &CustomResources) {
        if let Some(files) = &mut self.declarations {
            files.follows_crds = true;
        }
        for (owner, object) in &custom.objects {
            if let Some((files, definition)) = self.declarations.as_mut().zip(custom.definition_of(owner)) {
                files.custom.insert(owner.clone(), definition.clone());
            }
            let is_unknown =
                || self.before.as_ref().is_none_or(|stored| definition_of(stored, owner).is_none());
            if let Some(in_force) = object.in_force.as_ref().filter(|_| is_unknown()) {
                self.in_force.insert(owner.clone(), in_force.clone());
                if *in_force == object.declared {
                    self.outcomes.insert(owner.clone(), EditOutcome::Unchanged);
                }
            }
        }
    }

    /// Takes note of which of its deletions are those of objects, by the store or by the cluster's record.
    pub fn find_deleted_objects(&mut self, record: Option<&ClusterRecord>) {
        let Some(files) = &mut self.declarations else { return };
        let was_object = |owner: &Owner| {
            self.before.as_ref().is_some_and(|stored| stored.cluster.managed.custom.contains_key(owner))
                || record.is_some_and(|record| record.definition_of(owner).is_some())
        };
        let deleted = self
            .outcomes
            .iter()
            .filter(|(owner, outcome)| **outcome == EditOutcome::Deleted && was_object(owner));
        files.deleted_objects = deleted.map(|(owner, _)| owner.clone()).collect();
    }

    /// Gives up on a spec from a status, which the rest no longer allows. Returns whether there was one.
    pub fn forget_in_force(&mut self, owner: &Owner) -> bool {
        let was_there = self.in_force.remove(owner).is_some();
        self.outcomes.extend(was_there.then(|| (owner.clone(), EditOutcome::Created)));
        was_there
    }

    /// Takes back all changes but that of one group or rule.
    pub fn keep_only(&mut self, kept: &Owner, now: Timestamp) {
        let others = self.outcomes.keys().filter(|owner| *owner != kept && self.changes(owner));
        let hold = |object| StoredHold::new(object, HoldReason::Waits, String::new(), now);
        let holds: Vec<_> = others.cloned().map(Some).chain([None]).map(hold).collect();
        self.withhold(&holds, now);
    }

    /// Counts every group that makes machines as named, since the cluster's settings and the hosts reach them all.
    pub fn name_machine_groups(&mut self) {
        let state = &self.after;
        let declared = state.groups_in_force().filter(|(group, _)| group.life == Lifecycle::Declared);
        for (group, _) in declared.filter(|(group, spec)| state.driver_of(&group.name, spec).makes_machines())
        {
            self.outcomes.entry(group.owner()).or_insert(EditOutcome::Unchanged);
        }
    }

    /// The groups and rules that the request is about.
    pub fn named(&self) -> WriteScope {
        if self.after.cluster.released.cluster {
            WriteScope::All
        } else {
            WriteScope::of(self.outcomes.keys().cloned())
        }
    }

    /// Whether it makes, changes or deletes a group or rule.
    pub fn changes(&self, owner: &Owner) -> bool {
        self.outcomes.get(owner).is_some_and(|outcome| *outcome != EditOutcome::Unchanged)
    }

    /// Whether it changes or deletes a group or rule that is stored.
    pub fn edits(&self, owner: &Owner) -> bool {
        matches!(self.outcomes.get(owner), Some(EditOutcome::Updated | EditOutcome::Deleted))
    }

    /// Whether it makes or deletes a group or rule.
    pub fn adds_or_deletes(&self, owner: &Owner) -> bool {
        matches!(self.outcomes.get(owner), Some(EditOutcome::Created | EditOutcome::Deleted))
    }

    /// Has the keys and machines shed of owners that only the Nodes and the machines know of, if it `prunes` them.
    pub fn prune_orphans(&mut self, nodes: &[Node], prunes: impl Fn(&Owner) -> bool, now: Timestamp) {
        let summary = Summary::new(&Desired::new(&self.after), nodes, now);
        let state = &self.after;
        let is_unknown =
            |name: &&Name| state.groups.get(*name).is_none_or(|group| group.life == Lifecycle::Implied);
        let of_machines = state.live_machines().map(|machine| &machine.group).filter(is_unknown);
        let orphans = summary.orphans().cloned().chain(of_machines.cloned().map(Owner::Group));
        let orphans: Vec<_> = orphans.filter(|owner| prunes(owner) && !state.is_released(owner)).collect();
        // A deletion that was cut short is finished too.
        for owner in state.cluster.retired.iter().filter(|owner| prunes(owner)) {
            self.outcomes.entry(owner.clone()).or_insert(EditOutcome::Unchanged);
        }
        self.prune(orphans, now);
    }

    /// Deletes groups and rules that the request does not have yet, stored or not.
    pub fn prune(&mut self, owners: impl IntoIterator<Item = Owner>, now: Timestamp) {
        for owner in owners {
            if !self.outcomes.contains_key(&owner) {
                edit::retire(&mut self.after, &owner, now);
                self.outcomes.insert(owner, EditOutcome::Deleted);
            }
        }
    }

    /// Takes back the changes that are held. Each of their objects stays as it is in force, or stays unknown.
    pub fn withhold(&mut self, holds: &[StoredHold], now: Timestamp) {
        let blank;
        let before = if let Some(before) = &self.before {
            before.as_ref()
        } else {
            blank = edit::without_objects(&self.after, now);
            &blank
        };
        for hold in holds {
            match &hold.object {
                Some(owner) => {
                    // Named and unchanged, so that no later step prunes it.
                    let outcome = self.outcomes.insert(owner.clone(), EditOutcome::Unchanged);
                    if outcome.is_some_and(|outcome| outcome != EditOutcome::Unchanged) {
                        edit::take_back(&mut self.after, before, owner);
                        if let Some(in_force) = self.in_force.get(owner) {
                            edit::declare(&mut self.after, std::slice::from_ref(in_force), |_| false, now);
                        }
                    }
                }
                None if self.outcome == EditOutcome::Updated => {
                    self.after.cluster.spec = before.cluster.spec.clone();
                    self.after.cluster.project = before.cluster.project.clone();
                    self.after.cluster.updated_at = before.cluster.updated_at;
                    self.outcome = EditOutcome::Unchanged;
                }
                None => {}
            }
        }
        // With all taken back, it must equal what is stored, or each new try of the files would be a write.
        if self.before.is_some()
            && self.in_force.is_empty()
            && self.outcome == EditOutcome::Unchanged
            && !self.outcomes.keys().any(|owner| self.changes(owner))
        {
            self.after.cluster.generation = before.cluster.generation;
            self.after.cluster.last_group_id = before.cluster.last_group_id;
        }
    }
}
