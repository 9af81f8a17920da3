//! What a set of objects declares for one cluster, as approval codes know it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::{Input, MemberInput};
use crate::model::name::{Name, Owner};
use crate::model::operation::OperationSpec;
use crate::model::spec::{ClusterSpec, Declared, GroupSpec, RuleSpec};
use crate::model::text::digest;
use crate::sparse::set_fields;

/// The codes in one such annotation.
pub type Approvals = BTreeSet<String>;

/// One group or rule, as an approval knows it.
#[derive(Debug, Clone)]
pub(crate) struct Declaration {
    pub(crate) digest: String,
    /// Whether groups decide which Nodes it reaches.
    pub(crate) rests_on_groups: bool,
    /// Whether it is a group with a `nodeCount`.
    pub(crate) has_size: bool,
    /// For a rule, the labels of the groups that it names.
    pub(crate) groups: Option<BTreeSet<String>>,
    approvals: Approvals,
}

impl Declaration {
    fn new(declared: &Declared, approvals: Approvals) -> Self {
        let (fields, groups) = match declared {
            Declared::Group(_, spec) => (set_fields(&**spec, &GroupSpec::default()), None),
            Declared::Rule(_, spec) => {
                let groups: BTreeSet<_> =
                    spec.groups.iter().map(|name| name.label_value().to_string()).collect();
                (set_fields(spec, &RuleSpec::default()), Some(groups))
            }
            Declared::Operation(_, spec) => {
                (set_fields(&**spec, &OperationSpec::default()), Some(BTreeSet::new()))
            }
        };
        let rests_on_groups = groups.as_ref().is_none_or(|groups| !groups.is_empty());
        let has_size = matches!(declared, Declared::Group(_, spec) if spec.node_count.is_some());
        Self { digest: digest(&json!(fields).to_string(), 32), rests_on_groups, has_size, groups, approvals }
    }
}

/// What an input declares for one cluster. Nothing here comes from a store, so a CI runner and a
/// server that read the same files agree on it.
#[derive(Debug, Clone, Default)]
pub struct Declarations {
    pub(crate) objects: BTreeMap<Owner, Declaration>,
    /// A hash of the cluster's own settings, if they are declared.
    pub(crate) cluster: Option<String>,
    /// Whether the request gives the cluster's name, rather than leave that to a kubeconfig's context.
    pub is_cluster_named: bool,
    pub(crate) prunes: bool,
    /// Those of the objects that are in the cluster's API, each with the UID of its CRD.
    pub(crate) custom: BTreeMap<Owner, String>,
    /// Whether they are a server's that follows the objects in the cluster's API.
    pub(crate) follows_crds: bool,
    /// The groups and rules that are deleted since their objects were.
    pub(crate) deleted_objects: BTreeSet<Owner>,
    /// The approvals of all objects, since one that is dropped can carry none.
    all_approvals: Approvals,
}

impl Declarations {
    /// Takes note of the `members` that `input` has for a cluster.
    pub(crate) fn new(input: &Input, cluster: &Name, members: &[&MemberInput]) -> Self {
        let compared = input
            .compared
            .get(cluster)
            .iter()
            .flat_map(|compared| &compared.objects)
            .collect::<BTreeMap<_, _>>();
        // The server sees the files' objects among the rest, and makes its codes from them all.
        let others = compared.iter().filter(|_| !input.prune).map(|(owner, object)| {
            (Owner::clone(owner), Declaration::new(&object.declared, object.approvals.clone()))
        });
        let own = members.iter().map(|member| {
            let owner = member.declared.owner();
            let mut approvals = input.approvals.get(&member.index).cloned().unwrap_or_default();
            approvals.extend(compared.get(&owner).into_iter().flat_map(|object| object.approvals.clone()));
            (owner, Declaration::new(&member.declared, approvals))
        });
        let of_objects = compared.values().flat_map(|object| &object.approvals);
        Self {
            objects: others.chain(own).collect(),
            follows_crds: false,
            deleted_objects: BTreeSet::new(),
            cluster: (input.clusters.iter().find(|declared| declared.name == *cluster)).map(|cluster| {
                digest(
                    &json!([cluster.project, set_fields(&cluster.spec, &ClusterSpec::default())]).to_string(),
                    32,
                )
            }),
            is_cluster_named: input.default_cluster.as_ref() == Some(cluster),
            prunes: input.prune,
            custom: BTreeMap::new(),
            all_approvals: input.approvals.values().flatten().chain(of_objects).cloned().collect(),
        }
    }

    pub(crate) fn approves(&self, owner: &Owner, code: &str) -> bool {
        self.objects.get(owner).map_or(&self.all_approvals, |own| &own.approvals).contains(code)
    }

    /// Whether the files have a group or rule.
    pub fn has(&self, owner: &Owner) -> bool {
        self.objects.contains_key(owner)
    }

    /// Whether the files have a `Cluster` object for it.
    pub fn has_cluster(&self) -> bool {
        self.cluster.is_some()
    }

    /// A hash of it all, but for the approvals.
    pub fn digest(&self) -> String {
        let each: Vec<_> = self.objects.iter().map(|(owner, object)| (owner, &object.digest)).collect();
        digest(&json!([self.cluster, each]).to_string(), 32)
    }
}
