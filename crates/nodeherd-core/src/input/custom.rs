//! Groups and rules that are objects in a cluster's own API, as one more part of a server's input.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::declarations::Declarations;
use super::{Approvals, Input, MemberInput};
use crate::edit;
use crate::model::cluster::{ClusterState, Secret};
use crate::model::hold::{StoredHold, merged};
use crate::model::name::{Name, Owner};
use crate::model::problem::{Kind, Problem};
use crate::model::spec::Declared;
use crate::record::{self, ClusterRecord};
use crate::status::Reason;

/// One `NodeGroup`, `NodeRule` or `NodeOperation` in the Kubernetes API.
#[derive(Debug, Clone)]
pub struct CustomResource {
    /// Its spec, less whatever could not be read.
    pub declared: Declared,
    /// The cluster that its spec names.
    pub cluster: Option<Name>,
    /// What is wrong or doubtful about it by itself.
    pub problems: Vec<Problem>,
    /// The spec that its status says is in force.
    pub in_force: Option<Declared>,
    /// The codes in its annotation.
    pub approvals: Approvals,
    /// What its status says of its present spec, once a server has judged that.
    pub reported: Option<Reported>,
}

impl CustomResource {
    /// Whether it carries a code that its status still asks for.
    fn is_newly_approved(&self) -> bool {
        let mut holds = self.reported.iter().flat_map(|reported| &reported.holds);
        holds.any(|hold| hold.approval().is_some_and(|code| self.approvals.contains(code)))
    }
}

/// A server's word on an object's present spec.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reported {
    /// What the server calls the cluster.
    pub cluster: Name,
    /// Why the object is in its phase.
    pub reason: Reason,
    /// The same, for people.
    pub message: String,
    /// Why its spec is not in force.
    pub holds: Vec<StoredHold>,
}

/// The UID of the CRD of each kind.
pub type Definitions = BTreeMap<&'static str, String>;

/// All of them in one cluster.
#[derive(Debug, Clone, Default)]
pub struct CustomResources {
    /// The UIDs of the CRDs. None if any is missing or being deleted.
    pub definitions: Option<Definitions>,
    /// The objects.
    pub objects: BTreeMap<Owner, Arc<CustomResource>>,
    /// The codes that objects carried as they were deleted.
    pub parting_approvals: Approvals,
    /// The holds on objects that are deleted. Those have no status, so only the cluster's record has them.
    pub held_deletions: Vec<StoredHold>,
}

impl CustomResources {
    /// The UID of the CRD that this group or rule would be an object of.
    pub fn definition_of(&self, owner: &Owner) -> Option<&String> {
        self.definitions.as_ref()?.get(owner.object_kind())
    }

    /// Whether a command's files stand for these objects, as those of a pull request do. They may also be a
    /// server's own files, which its `record` lists.
    pub fn are_declared_by(&self, files: &Declarations, record: Option<&ClusterRecord>) -> bool {
        let mut declared = files.objects.keys();
        let Some(record) = record else { return !self.objects.is_empty() };
        let is_in_servers_files = |owner| {
            record.from_files.as_ref().is_some_and(|marks| marks.contains(&record::mark(owner)))
                && record.definition_of(owner).is_none()
        };
        !declared.any(is_in_servers_files)
    }

    /// What the server has stored for a cluster, as far as the objects' statuses tell.
    pub fn mirror(&self, cluster: &ClusterState, now: Timestamp) -> ClusterState {
        let mut state = edit::without_objects(cluster, now);
        edit::configure(&mut state, cluster.cluster.spec.clone(), cluster.cluster.project.clone(), now);
        state.credentials.clone_from(&cluster.credentials);
        let in_force: Vec<_> = self.objects.values().filter_map(|object| object.in_force.clone()).collect();
        edit::declare(&mut state, &in_force, |_| false, now);
        for (owner, object) in &self.objects {
            state.cluster.managed.owners.insert(owner.clone());
            state.cluster.managed.custom.insert(owner.clone(), String::new());
            state.cluster.holds.extend(object.reported.iter().flat_map(|reported| reported.holds.clone()));
        }
        state
    }

    /// Adds the holds that a cluster's record has on the deletion of objects.
    #[must_use]
    pub fn with_held_deletions(mut self, record: Option<&ClusterRecord>) -> Self {
        let Some(record) = record else { return self };
        let is_deleted =
            |owner: &Owner| record.definition_of(owner).is_some() && !self.objects.contains_key(owner);
        let holds = record.holds.iter().filter(|hold| hold.object.as_ref().is_some_and(is_deleted));
        self.held_deletions = holds.cloned().collect();
        self
    }

    /// The errors of objects that name another cluster than the one that they are in.
    pub(super) fn misplaced(&self, cluster: &Name) -> Vec<Problem> {
        let error = |(owner, object): (&Owner, &Arc<CustomResource>)| {
            let other = object.cluster.as_ref().filter(|other| *other != cluster)?;
            let message =
                format!("it is for the cluster {other}, and this one is {cluster}; leave `cluster` out");
            Some(Problem::new(Kind::Invalid, message).about(owner))
        };
        self.objects.iter().filter_map(error).collect()
    }
}

/// How one group or rule of some files stands as an object.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ObjectStanding {
    /// There is no such object, or it has another spec.
    NotApplied,
    /// No server has judged that spec yet.
    NotJudged,
    /// One has.
    Judged(Reason, String),
}

impl Input {
    /// How each group and rule for a cluster stands among its objects, if the input is compared with those.
    pub fn standings(&self, cluster: &Name) -> Option<BTreeMap<Owner, ObjectStanding>> {
        let CustomResources { objects, held_deletions, .. } = &**self.compared.get(cluster)?;
        // An approval makes no new generation, so a status cannot say whether it has been seen.
        let has_new_approval = objects.values().any(|object| object.is_newly_approved());
        let standing = |declared: &Declared| match objects.get(&declared.owner()) {
            Some(object) if object.declared == *declared => match object.reported.clone() {
                Some(reported) if reported.reason == Reason::Held && has_new_approval => {
                    ObjectStanding::NotJudged
                }
                Some(reported) => ObjectStanding::Judged(reported.reason, reported.message),
                None => ObjectStanding::NotJudged,
            },
            _ => ObjectStanding::NotApplied,
        };
        let members =
            self.members.iter().filter(|member| member.cluster.as_ref().is_none_or(|own| own == cluster));
        let is_approved = |hold: &StoredHold| {
            hold.approval().is_some_and(|code| objects.values().any(|object| object.approvals.contains(code)))
        };
        let deletions = merged(held_deletions).into_iter().filter_map(|hold| {
            let standing = if is_approved(&hold) || has_new_approval {
                ObjectStanding::NotJudged
            } else {
                ObjectStanding::Judged(Reason::Held, hold.to_string())
            };
            Some((hold.object?, standing))
        });
        Some(
            deletions
                .chain(members.map(|member| (member.declared.owner(), standing(&member.declared))))
                .collect(),
        )
    }

    /// The kubeconfig of the cluster of members that name none, if there is such a cluster.
    pub fn kubeconfig_of_default(&self, stored: &[Arc<ClusterState>]) -> Option<Secret> {
        if self.default_kubeconfig.is_some() {
            return self.default_kubeconfig.clone();
        }
        let name = match (&self.default_cluster, &self.clusters[..]) {
            (Some(name), _) => name,
            (None, [only]) => &only.name,
            (None, _) => return None,
        };
        let declared = self
            .clusters
            .iter()
            .find(|cluster| cluster.name == *name)
            .and_then(|cluster| cluster.kubeconfig.clone());
        declared.or_else(|| Some(stored.iter().find(|state| state.cluster.name == *name)?.kubeconfig.clone()))
    }

    /// Adds objects of the default cluster's API after the `count` objects of the files. One that the files also
    /// have is left out, since an admin wrote those.
    #[must_use]
    pub fn with_custom(mut self, mut custom: CustomResources, count: usize) -> Self {
        let in_files: BTreeSet<_> = self.members.iter().map(|member| member.declared.owner()).collect();
        custom.objects.retain(|owner, _| !in_files.contains(owner));
        for (index, object) in (count..).zip(custom.objects.values()) {
            self.members.push(MemberInput { index, cluster: None, declared: object.declared.clone() });
            self.approvals.extend((!object.approvals.is_empty()).then(|| (index, object.approvals.clone())));
            // With no path, an error stops its object alone, whichever field it is about.
            let errors = object.problems.iter().filter(|problem| problem.is_error());
            self.invalid.extend(errors.map(|error| (Some(index), error.clone().at(&[]))));
        }
        self.approvals.insert(count + custom.objects.len(), custom.parting_approvals.clone());
        Self { custom: Some(Arc::new(custom)), ..self }
    }

    /// Whether a group or rule that this source once declared, and now lacks, is to be deleted. `definition` is
    /// the UID of its CRD, if it was an object.
    ///
    /// Deleting a CRD deletes all its objects, and that is no wish to change any Node.
    pub fn prunes(&self, owner: &Owner, definition: Option<&String>) -> bool {
        match definition {
            Some(_) => self.custom.as_ref().and_then(|custom| custom.definition_of(owner)) == definition,
            None => self.prune,
        }
    }
}
