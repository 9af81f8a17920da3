//! Pods, workloads and budgets as the API server sends them, less all that is not judged.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::model::selector::Requirement;
use crate::model::text::is_unprintable;

/// The length of the longest name that most kinds allow.
pub(super) const NAME_LENGTH: usize = 253;

/// Text that the API server does not check, as one line of at most `most` characters.
pub(super) fn printable(text: String, most: usize) -> String {
    if text.len() <= most && !text.contains(is_unprintable) {
        return text;
    }
    let mut line = String::new();
    for c in text.chars().take(most) {
        if is_unprintable(c) { line.extend(c.escape_default()) } else { line.push(c) }
    }
    line.chars().take(most).collect()
}

pub(super) fn printable_name<'de, D: serde::Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    Ok(printable(String::deserialize(from)?, NAME_LENGTH))
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Metadata {
    #[serde(deserialize_with = "printable_name")]
    pub name: String,
    pub namespace: String,
    pub creation_timestamp: Option<Timestamp>,
    pub deletion_timestamp: Option<IgnoredAny>,
    pub labels: BTreeMap<String, String>,
    pub annotations: Annotations,
    pub owner_references: Vec<OwnerReference>,
}

#[derive(Debug, Default, Deserialize)]
pub(super) struct Annotations {
    #[serde(rename = "kubernetes.io/config.mirror")]
    pub mirror: Option<IgnoredAny>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct OwnerReference {
    pub api_version: String,
    pub kind: String,
    #[serde(deserialize_with = "printable_name")]
    pub name: String,
    pub controller: bool,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Status {
    pub phase: String,
    /// Of a StatefulSet: the revision of its present template.
    pub update_revision: Option<String>,
    conditions: Vec<Condition>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Condition {
    #[serde(rename = "type")]
    kind: String,
    status: String,
}

impl Status {
    pub fn is(&self, kind: &str) -> bool {
        self.conditions.iter().any(|condition| condition.kind == kind && condition.status == "True")
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub(super) struct Expression {
    pub key: String,
    pub operator: String,
    pub values: Vec<String>,
}

impl Expression {
    /// None if Kubernetes cannot parse it either.
    pub fn parsed(&self) -> Option<Requirement> {
        let values: Vec<_> = self.values.iter().map(String::as_str).collect();
        Requirement::from_parts(&self.key, &self.operator, &values).ok()
    }
}

/// Labels that must be equal, and then expressions. None if any cannot be parsed.
pub(super) fn requirements(
    labels: &BTreeMap<String, String>,
    expressions: &[Expression],
) -> Option<Vec<Requirement>> {
    let equal = labels.iter().map(|(key, value)| Requirement::from_parts(key, "In", &[value]).ok());
    equal.chain(expressions.iter().map(Expression::parsed)).collect()
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct TermObject {
    pub match_expressions: Vec<Expression>,
    pub match_fields: Vec<Expression>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct NodeSelector {
    node_selector_terms: Option<Vec<TermObject>>,
}

impl NodeSelector {
    pub fn into_terms(self) -> Vec<TermObject> {
        self.node_selector_terms.unwrap_or_default()
    }
}

/// A namespace.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct NamespaceObject {
    pub(super) metadata: Metadata,
}

/// A PodDisruptionBudget.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct BudgetObject {
    pub(super) metadata: Metadata,
    pub(super) spec: BudgetSpec,
    pub(super) status: BudgetStatus,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct BudgetSpec {
    /// With none it covers no pod, and with an empty one all.
    pub selector: Option<LabelSelector>,
    pub unhealthy_pod_eviction_policy: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct LabelSelector {
    pub match_labels: BTreeMap<String, String>,
    pub match_expressions: Vec<Expression>,
}

impl LabelSelector {
    /// None if Kubernetes cannot parse it either.
    pub fn parsed(&self) -> Option<Vec<Requirement>> {
        requirements(&self.match_labels, &self.match_expressions)
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.match_labels
            .keys()
            .chain(self.match_expressions.iter().map(|expression| &expression.key))
            .map(String::as_str)
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct BudgetStatus {
    pub disruptions_allowed: i64,
    pub current_healthy: i64,
    pub desired_healthy: i64,
}
