//! Why a Node is where it is, and has what it has; and links into the console, which shows that too.

use nodeherd_core::machine::MachineReport;
use nodeherd_core::model::node::Node;
use nodeherd_core::model::status::ClusterStatus;
use nodeherd_core::plan::explain::{Explanation, KeyExplanation, KeySource, MatchExplanation};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::words::{KeyState, MatchVerdict};
use super::{NodeBody, NodeList};

/// All that there is to say of one Node.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct ExplanationBody {
    /// The Node, as lists show it.
    pub node: NodeBody,
    /// Its own group, then each other one.
    pub groups: Vec<CandidacyBody>,
    /// Each rule, with those that match first.
    pub rules: Vec<CandidacyBody>,
    /// Each label that it has or is declared to have, with what needs a look first.
    pub labels: Vec<AccountBody>,
    /// Each such taint.
    pub taints: Vec<AccountBody>,
    /// Each annotation that is declared for it, or owned.
    #[serde(default)]
    pub annotations: Vec<AccountBody>,
    /// Each such metadata key of its machine, if an LXD or OpenStack group made it.
    pub metadata: Vec<AccountBody>,
}

/// Why a group or rule has a Node, or has not.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct CandidacyBody {
    /// Its name.
    pub name: String,
    /// Whether it has the Node.
    pub verdict: MatchVerdict,
    /// The grounds for that.
    pub reasons: Vec<String>,
}

/// The story of one label, taint or metadata key.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct AccountBody {
    /// The key. That of a taint is `KEY:EFFECT`.
    pub key: String,
    /// The value that is there now. That of someone else's metadata key is not given.
    pub value: Option<String>,
    /// The value that should be there.
    pub wanted: Option<String>,
    /// Whether it is as declared.
    pub state: KeyState,
    /// Who declares it, or did.
    pub sources: Vec<OriginBody>,
    /// The values that it wins over.
    pub overrides: Vec<OverriddenBody>,
    /// The text that the key or value was made from, if that had to be changed.
    pub sanitised_from: Option<String>,
    /// What else there is to know.
    pub remark: Option<String>,
}

/// Where a key is declared.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct OriginBody {
    /// `group/NAME` or `rule/NAME`.
    pub owner: String,
    /// The field, if the key is still declared there.
    pub field: Option<String>,
}

/// A value that gives way.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct OverriddenBody {
    /// Where it is declared. With none, someone else wrote it.
    pub source: Option<OriginBody>,
    /// Its key, as it was declared.
    pub key: String,
    /// The value.
    pub value: String,
}

/// A link that signs in to the console once.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct SignInLink {
    /// The link, under the server's own URL.
    pub url: String,
    /// Its path and query, for a server that is reached by another name.
    pub path: String,
    /// When it stops working.
    pub expires_at: String,
}

impl ExplanationBody {
    /// Shows a Node, its machine, or both.
    pub fn new(
        status: &ClusterStatus,
        node: Option<(Node, Explanation)>,
        machine: Option<(MachineReport, Vec<KeyExplanation>)>,
    ) -> Self {
        let (machine, metadata) = machine.unzip();
        let listed = node.iter().map(|(node, explanation)| {
            NodeBody::new(node, &explanation.plan, status.failure(&node.name).as_deref())
                .draining(status.drains.get(&node.name))
        });
        let mut body = Self {
            node: NodeList::new(listed, machine.into_iter().collect()).nodes.pop().unwrap_or_default(),
            metadata: all(metadata.unwrap_or_default()),
            ..Self::default()
        };
        if let Some((_, Explanation { groups, rules, labels, taints, annotations, .. })) = node {
            body.groups = all(groups);
            body.rules = all(rules);
            body.labels = all(labels);
            body.taints = all(taints);
            body.annotations = all(annotations);
        }
        body
    }
}

fn all<T: Into<U>, U>(items: Vec<T>) -> Vec<U> {
    items.into_iter().map(Into::into).collect()
}

impl From<MatchExplanation> for CandidacyBody {
    fn from(MatchExplanation { name, fit, reasons }: MatchExplanation) -> Self {
        Self { name: name.to_string(), verdict: fit.into(), reasons }
    }
}

impl From<KeySource> for OriginBody {
    fn from(KeySource { owner, field }: KeySource) -> Self {
        Self { owner: owner.to_string(), field }
    }
}

impl From<KeyExplanation> for AccountBody {
    fn from(account: KeyExplanation) -> Self {
        let overrides = account.overrides.into_iter().map(|overridden| OverriddenBody {
            source: overridden.origin.map(Into::into),
            key: overridden.key,
            value: overridden.value,
        });
        Self {
            key: account.key,
            value: account.value,
            wanted: account.wanted,
            state: account.arrival.into(),
            sources: all(account.origins),
            overrides: overrides.collect(),
            sanitised_from: account.sanitised_from,
            remark: account.remark,
        }
    }
}

impl AccountBody {
    /// What it was made from, what it wins over and its remark, as phrases.
    pub fn details(&self) -> Vec<String> {
        let quoted = |text: &str| format!("{text:?}");
        let overrides = self.overrides.iter().map(|lost| {
            let from = lost.source.as_ref().map_or("someone else".into(), ToString::to_string);
            format!("overrides {}={} from {from}", lost.key, quoted(&lost.value))
        });
        let sanitised = self.sanitised_from.iter().map(|text| format!("sanitised from {}", quoted(text)));
        sanitised.chain(overrides).chain(self.remark.clone()).collect()
    }
}

/// With the field as files spell it.
impl std::fmt::Display for OriginBody {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.field {
            Some(field) => {
                let (name, entry) = field.split_at(field.find('.').unwrap_or(field.len()));
                write!(f, "{} ({}{entry})", self.owner, heck::AsLowerCamelCase(name))
            }
            None => f.write_str(&self.owner),
        }
    }
}
