//! A whole set of objects, as `plan` and `apply` take it.
//!
//! ```text
//! Input --resolve(stored clusters, probed kubeconfigs)--> a Proposal for each cluster
//! ```

mod alone;
mod custom;
mod declarations;
mod proposal;
mod resolve;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::hosts::FleetObject;
use crate::model::cluster::{Cluster, Secret};
use crate::model::name::{Name, Owner};
use crate::model::problem::{Kind, Located, Problem};
use crate::model::spec::{ClusterSpec, Declared};
use crate::validate;

pub use self::custom::{CustomResource, CustomResources, Definitions, ObjectStanding, Reported};
pub use self::declarations::{Approvals, Declarations};
pub use self::proposal::Proposal;
pub use self::resolve::{Probe, Probes, Resolution};

/// A declared cluster.
#[derive(Debug, Clone)]
pub struct ClusterInput {
    /// Its place among the objects.
    pub index: usize,
    /// Its name.
    pub name: Name,
    /// How to reach it. With none, it is the registered cluster of that name, or the default one.
    pub kubeconfig: Option<Secret>,
    /// The UID that its `kube-system` namespace must have.
    pub uid: Option<String>,
    /// The tenant that owns it.
    pub project: Name,
    /// Its settings.
    pub spec: ClusterSpec,
}

impl ClusterInput {
    /// Takes each setting that is at its default from the stored cluster instead.
    pub fn fill_from(&mut self, stored: &Cluster) {
        fn fill<T: PartialEq + Clone>(own: &mut T, default: &T, stored: &T) {
            if own == default {
                own.clone_from(stored);
            }
        }
        let default = ClusterSpec::default();
        fill(&mut self.project, &Name::default_project(), &stored.project);
        fill(&mut self.spec.labels, &default.labels, &stored.spec.labels);
        fill(&mut self.spec.gate_until, &default.gate_until, &stored.spec.gate_until);
        fill(&mut self.spec.gate_timeout, &default.gate_timeout, &stored.spec.gate_timeout);
        fill(&mut self.spec.driver, &default.driver, &stored.spec.driver);
        fill(&mut self.spec.technical_id, &default.technical_id, &stored.spec.technical_id);
        fill(&mut self.spec.flavor_id, &default.flavor_id, &stored.spec.flavor_id);
        fill(&mut self.spec.image_id, &default.image_id, &stored.spec.image_id);
        fill(&mut self.spec.bootstrap, &default.bootstrap, &stored.spec.bootstrap);
    }
}

/// A declared group or rule.
#[derive(Debug, Clone)]
pub struct MemberInput {
    /// Its place among the objects.
    pub index: usize,
    /// The cluster that it names.
    pub cluster: Option<Name>,
    /// The group or rule.
    pub declared: Declared,
}

/// Where a credential comes from. Only the CLI opens a path, relative to the file that names it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum CredentialSource {
    /// It stands in the object itself.
    Inline,
    /// A file that holds a join token.
    TokenFile(String),
    /// A cloud of this `clouds.yaml`, or of the one that the stock client finds.
    Clouds {
        /// The file.
        path: Option<String>,
        /// The cloud.
        cloud: String,
    },
    /// The kubeconfig of a management cluster.
    Kubeconfig {
        /// The file.
        path: String,
        /// The context to take from it.
        context: Option<String>,
    },
}

/// A credential that an object names.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Credential {
    /// The name under which it is stored with the cluster.
    pub name: String,
    /// Where it comes from.
    pub origin: CredentialSource,
    /// The credential, once it has been read. With none, the stored one stays.
    pub secret: Option<Secret>,
}

/// Objects that are each sound by themselves.
#[derive(Debug, Clone, Default)]
pub struct Input {
    /// The clusters.
    pub clusters: Vec<ClusterInput>,
    /// The groups and rules.
    pub members: Vec<MemberInput>,
    /// The host groups and projects, each with its place among the objects.
    pub fleet: Vec<(usize, FleetObject)>,
    /// The credentials that clusters and groups name, each with the place of its object.
    pub credentials: Vec<(usize, Credential)>,
    /// The cluster of members that name none.
    pub default_cluster: Option<Name>,
    /// Or that cluster's kubeconfig.
    pub default_kubeconfig: Option<Secret>,
    /// Whether stored groups and rules that are missing here are deleted.
    pub prune: bool,
    /// Whether these are a server's own files, which it keeps in force with nobody watching.
    pub is_served: bool,
    /// Whether a prune leaves operations alone, as a tenant's does.
    pub spares_operations: bool,
    /// The errors of members that are invalid. Only a server's files go ahead with any.
    pub invalid: Vec<Located>,
    /// The approvals that objects carry, by their places.
    pub approvals: BTreeMap<usize, Approvals>,
    /// Of a server with `--crds`: those of the members that are objects in the default cluster's API.
    pub custom: Option<Arc<CustomResources>>,
    /// Of a plan: the objects in a cluster's API that the members would be applied over, by cluster.
    pub compared: BTreeMap<Name, Arc<CustomResources>>,
}

impl Input {
    /// Whether an error concerns one group or rule of a known cluster, so that the others can do without it.
    pub fn is_of_one_member(&self, (index, problem): &Located) -> bool {
        problem.owner.is_some()
            && problem.path.first().is_none_or(|field| field != "cluster")
            && self.members.iter().any(|member| Some(member.index) == *index)
    }

    /// Whether the object at `index` is a group or rule for this cluster.
    pub fn is_member_of(&self, index: Option<usize>, proposal: &Proposal) -> bool {
        let files = proposal.declarations.as_ref();
        self.members.iter().filter(|member| Some(member.index) == index).any(|member| {
            files.is_some_and(|files| files.objects.contains_key(&member.declared.owner()))
                && member.cluster.as_ref().is_none_or(|name| *name == proposal.after.cluster.name)
        })
    }

    /// Points each problem of a cluster at the object that it is about.
    pub fn locate(&self, cluster: &Name, problems: Vec<Problem>) -> Vec<Located> {
        if problems.is_empty() {
            return Vec::new();
        }
        let is_here = |member: &&MemberInput| member.cluster.as_ref().is_none_or(|own| own == cluster);
        locate(&self.members.iter().filter(is_here).collect::<Vec<_>>(), problems)
    }

    /// The problems among the objects that can be seen with no store and no cluster.
    pub fn check(&self) -> Vec<Located> {
        let mut problems = Vec::new();
        let mut names = BTreeSet::new();
        for cluster in self.clusters.iter().filter(|cluster| !names.insert(&cluster.name)) {
            let message = format!("Cluster {} is declared twice; keep one", cluster.name);
            problems
                .push((Some(cluster.index), Problem::new(Kind::Invalid, message).at(&["..", "metadata"])));
        }
        let mut by_cluster: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for member in &self.members {
            by_cluster.entry(member.cluster.as_ref()).or_default().push(member);
        }
        for members in by_cluster.values() {
            problems.extend(duplicates(members));
            problems.extend(locate(members, validate::among(members.iter().map(|member| &member.declared))));
        }
        problems
    }
}

/// The problem with an input that is empty, as a truncated file or a wrong directory is.
pub fn no_objects(prune: bool) -> Problem {
    let why = if prune { ", so --prune would delete everything; it is refused" } else { "" };
    Problem::new(Kind::Invalid, format!("the input holds no objects{why}"))
}

/// Every one of the declarations is reported, so that the user sees where the others are.
fn duplicates(members: &[&MemberInput]) -> Vec<Located> {
    let mut indexes: BTreeMap<Owner, Vec<usize>> = BTreeMap::new();
    for member in members {
        indexes.entry(member.declared.owner()).or_default().push(member.index);
    }
    let problem =
        Problem::new(Kind::Invalid, "it is declared twice for one cluster; keep one").at(&["..", "metadata"]);
    let repeated = indexes.iter().filter(|(_, indexes)| indexes.len() > 1);
    let each = repeated.flat_map(|(owner, indexes)| indexes.iter().map(move |index| (owner, *index)));
    each.map(|(owner, index)| (Some(index), problem.clone().about(owner))).collect()
}

fn locate(members: &[&MemberInput], problems: Vec<Problem>) -> Vec<Located> {
    let indexes: BTreeMap<_, _> =
        members.iter().map(|member| (member.declared.owner(), member.index)).collect();
    let index = |problem: &Problem| indexes.get(problem.owner.as_ref()?).copied();
    problems.into_iter().map(|problem| (index(&problem), problem)).collect()
}
