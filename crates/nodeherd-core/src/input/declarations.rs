//! What a set of objects declares for one cluster, as approval codes know it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::{Input, MemberInput};
use crate::model::name::{Name, Owner};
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
    /// For a rule, the labels of the groups that it names.
    pub(crate) groups: Option<BTreeSet<String>>,
    approvals: Approvals,
}

/// What an input declares for one cluster. Nothing here comes from a store, so a CI runner and a
/// server that read the same files agree on it.
#[derive(Debug, Clone, Default)]
pub struct Declarations {
    pub(crate) objects: BTreeMap<Owner, Declaration>,
    /// A hash of the cluster's own settings, if they are declared.
    pub(crate) cluster: Option<String>,
    pub(crate) prunes: bool,
    /// The approvals of all objects, since one that is dropped can carry none.
    all_approvals: Approvals,
}

impl Declarations {
    /// Takes note of the `members` that `input` has for a cluster.
    pub(crate) fn new(input: &Input, cluster: &Name, members: &[&MemberInput]) -> Self {
        let objects = members.iter().map(|member| {
            let (fields, groups) = match &member.declared {
                Declared::Group(_, spec) => (set_fields(&**spec, &GroupSpec::default()), None),
                Declared::Rule(_, spec) => {
                    let groups: BTreeSet<_> =
                        spec.groups.iter().map(|name| name.label_value().to_string()).collect();
                    (set_fields(spec, &RuleSpec::default()), Some(groups))
                }
            };
            let rests_on_groups = groups.as_ref().is_none_or(|groups| !groups.is_empty());
            let approvals = input.approvals.get(&member.index).cloned().unwrap_or_default();
            let digest = digest(&json!(fields).to_string(), 32);
            (member.declared.owner(), Declaration { digest, rests_on_groups, groups, approvals })
        });
        Self {
            objects: objects.collect(),
            cluster: (input.clusters.iter().find(|declared| declared.name == *cluster)).map(|cluster| {
                digest(
                    &json!([cluster.project, set_fields(&cluster.spec, &ClusterSpec::default())]).to_string(),
                    32,
                )
            }),
            prunes: input.prune,
            all_approvals: input.approvals.values().flatten().cloned().collect(),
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
