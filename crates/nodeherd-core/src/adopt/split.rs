//! Making rules of keys that differ from Node to Node.

use std::collections::BTreeMap;

use serde_json::json;

use crate::model::name::Name;
use crate::model::spec::{NodeKeys, RuleSpec};
use crate::model::text::{Invalid, digest};

/// The bytes of entries that one rule has on average. `kubectl apply` keeps a copy of an object in an annotation, which
/// takes 256 KiB.
const RULE_SIZE: usize = 150_000;

/// One rule with these entries, or `NAME-1`, `NAME-2` and so on if one would be too large for a Kubernetes object.
///
/// A Node's name decides its rule, so that adding a Node moves no other until the number of rules doubles.
pub fn rules_of(name: &Name, per_node: BTreeMap<String, NodeKeys>) -> Result<Vec<(Name, RuleSpec)>, Invalid> {
    let count = json!(per_node).to_string().len().div_ceil(RULE_SIZE).next_power_of_two();
    let mut rules: BTreeMap<usize, RuleSpec> = BTreeMap::new();
    for (node, entry) in per_node {
        let number = usize::from_str_radix(&digest(&node, 4), 16).unwrap_or(0) % count;
        rules.entry(number).or_default().per_node.insert(node, entry);
    }
    let named = |(number, spec)| {
        Ok((if count == 1 { name.clone() } else { format!("{name}-{}", number + 1_usize).parse()? }, spec))
    };
    rules.into_iter().map(named).collect()
}
