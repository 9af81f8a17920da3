//! What `import nodes` prints.

use std::collections::BTreeMap;

use nodeherd_core::adopt::Adoption;
use nodeherd_core::model::name::Name;
use nodeherd_core::model::text::Invalid;
use serde::Serialize;
use serde_json::Value;

use crate::file::encode;
use crate::manifest::API_VERSION;
use crate::v1::texts;

/// A `List` that a file can hold, with all that the import found beside its items.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Imported {
    api_version: &'static str,
    kind: &'static str,
    /// The groups, and the rules for what differs from Node to Node.
    pub items: Vec<Value>,
    outliers: Vec<Outlier>,
    varying: BTreeMap<String, Vec<String>>,
    left_out: BTreeMap<String, Vec<String>>,
    ungrouped: Vec<String>,
    control_plane: Vec<String>,
}

/// Nodes that have `value` for a key, where most of their group has `usual`. Null is no such key.
#[derive(Debug, Serialize)]
struct Outlier {
    group: String,
    key: String,
    usual: Option<String>,
    value: Option<String>,
    nodes: Vec<String>,
}

impl Imported {
    /// The rules are named after `rule`.
    pub fn new(adoption: &Adoption, rule: &Name) -> Result<Self, Invalid> {
        let rules = nodeherd_core::adopt::rules_of(rule, adoption.per_node.clone())?;
        let rules = rules.iter().map(|(name, spec)| encode::rule(None, name, spec));
        let groups = &adoption.groups;
        let mut outliers = Vec::new();
        for (group, outlier) in
            groups.iter().flat_map(|group| group.outliers.iter().map(move |outlier| (group, outlier)))
        {
            outliers.extend(outlier.others.iter().map(|(value, nodes)| Outlier {
                group: group.name.to_string(),
                key: outlier.key.to_string(),
                usual: outlier.usual.clone(),
                value: value.clone(),
                nodes: nodes.clone(),
            }));
        }
        let varying = groups.iter().filter(|group| !group.varying.is_empty());
        let left_out = adoption.left_out.iter();
        Ok(Self {
            api_version: API_VERSION,
            kind: "List",
            items: groups
                .iter()
                .map(|group| encode::group(None, &group.name, &group.spec))
                .chain(rules)
                .collect(),
            outliers,
            varying: varying.map(|group| (group.name.to_string(), texts(&group.varying))).collect(),
            left_out: left_out
                .map(|(why, keys)| (why.clone(), keys.iter().map(ToString::to_string).collect()))
                .collect(),
            ungrouped: adoption.ungrouped.clone(),
            control_plane: adoption.control_plane.clone(),
        })
    }
}
