//! The three promises, checked from the Nodes alone, with none of the planner's help.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use nodeherd_core::change::Harm;
use nodeherd_core::model::hold::HazardKind;
use nodeherd_core::model::node::Node;
use serde_json::Value;

use crate::cluster::Cluster;
use crate::requests::Request;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Violation {
    /// A key changed that the command's plan did not show.
    Unshown,
    /// Harm was done that the user did not agree to.
    Unapproved,
    /// A command said that the Nodes carry what they do not.
    FalseGreen,
}

/// What the user of one command has seen and said.
pub struct Understanding {
    pub request: Request,
    /// The Node, the key and its value afterwards, for each line of the plan.
    pub plan: BTreeSet<(String, String, Option<String>)>,
    pub agreed: Vec<Harm>,
}

/// A Node's labels and taints, but for nodeherd's own.
fn values(node: &Node) -> BTreeMap<String, String> {
    let taints =
        node.taints.iter().map(|taint| (format!("{}:{}", taint.key, taint.effect), taint.value.clone()));
    let all = BTreeMap::from(node.labels.clone()).into_iter().chain(taints);
    all.filter(|(key, _)| !key.starts_with("nodeherd.io/")).collect()
}

/// The groups and rules that a Node's annotation lists a key for.
fn owners(node: &Node, key: &str) -> Vec<String> {
    let record: Value = serde_json::from_str(node.owned.as_deref().unwrap_or("{}")).unwrap();
    let lists_it = |held: &Value| held["keys"].as_array().is_some_and(|keys| keys.contains(&key.into()));
    record["owners"]
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(_, held)| lists_it(held))
        .map(|(owner, _)| owner.clone())
        .collect()
}

impl Understanding {
    /// Checks a write that a command makes from `store`.
    pub fn check_write(&self, cluster: &mut Cluster, store: &str, before: &Node, after: &Node) {
        let old = values(before);
        let new = values(after);
        let changed: BTreeSet<_> =
            old.keys().chain(new.keys()).filter(|key| old.get(*key) != new.get(*key)).collect();
        for key in changed {
            let place = (before.name.clone(), key.clone());
            if !self.plan.contains(&(before.name.clone(), key.clone(), new.get(key).cloned())) {
                cluster.violations.push(Violation::Unshown);
            }
            let evicts = if key == "edge" {
                old.get(key).is_some_and(|value| value == "yes")
            } else {
                key.ends_with(":NoExecute") && !old.contains_key(key)
            };
            let is_anothers = cluster.writers.get(&place).is_some_and(|writer| writer != store);
            let undoes_another = match self.request {
                Request::Update(group, _) => {
                    is_anothers
                        && key != "note"
                        && old.contains_key(key)
                        && owners(before, key) == [format!("group/{group}")]
                }
                Request::Apply(..) | Request::Delete(_) => false,
            };
            let overwrites = undoes_another || (old.contains_key(key) && owners(before, key).is_empty());
            let was_agreed =
                |kind| self.agreed.iter().any(|harm| harm.kind == kind && harm.nodes.contains(&before.name));
            if (evicts && !was_agreed(HazardKind::Evict))
                || (overwrites && !was_agreed(HazardKind::Overwrite))
            {
                cluster.violations.push(Violation::Unapproved);
            }
            cluster.writers.insert(place, store.into());
        }
    }

    /// Checks a report of success. A hand edit since the Nodes were `listed_at` is nobody's to know of.
    pub fn check_green(&self, cluster: &mut Cluster, listed_at: Timestamp) {
        let mut seen = cluster
            .nodes
            .values()
            .filter(|node| cluster.edited_at.get(&node.name).is_none_or(|at| *at <= listed_at));
        let is_true = seen.all(|node| {
            let has = values(node);
            let is_in_pool = |pool: &str| node.labels.get("pool") == Some(pool);
            match &self.request {
                Request::Update(group, value) => !is_in_pool(group) || node.labels.get("note") == Some(value),
                Request::Delete(owner) => {
                    has.keys().all(|key| !owners(node, key).contains(&owner.to_string()))
                }
                Request::Apply(objects, _) => objects.as_object().unwrap().iter().all(|(object, spec)| {
                    let is_listed =
                        || ["n*", node.name.as_str()].iter().any(|name| spec["nodes"][0] == *name);
                    let mut labels = spec["node_labels"].as_object().unwrap().iter();
                    let mut taints = spec["node_taints"].as_array().unwrap().iter();
                    !object.strip_prefix("group/").map_or_else(is_listed, is_in_pool)
                        || (labels.all(|(key, value)| has.get(key).map(String::as_str) == value.as_str())
                            && taints.all(|taint| has.contains_key(taint.as_str().unwrap())))
                }),
            }
        });
        cluster.violations.extend((!is_true).then_some(Violation::FalseGreen));
    }
}
