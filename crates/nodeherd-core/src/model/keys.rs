//! The keys on a Node: nodeherd's own, and what it may do with the rest.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use super::label::{LabelKey, LabelValue, Labels};
use super::taint::{Effect, Taint};
use super::text::{Invalid, quoted};

/// The prefix of nodeherd's own labels and annotations.
pub const OUR_PREFIX: &str = "nodeherd.io/";
/// The prefix of the facts that the node agent writes.
pub const FACTS_PREFIX: &str = "kairos.io/";
/// Annotation: the keys that nodeherd owns on this Node. See [`crate::model::owned`].
pub const OWNED: &str = "nodeherd.io/owned";
/// Annotation: leave this Node alone.
pub const PAUSED: &str = "nodeherd.io/paused";
/// Annotation: it was nodeherd that cordoned this Node, and so may uncordon it.
pub const CORDONED: &str = "nodeherd.io/cordoned";
/// Annotation: why nodeherd has taken this Node out. See [`crate::model::disruption::Disruption`].
pub const DISRUPTION: &str = "nodeherd.io/disruption";
/// Annotation: who wants this Node drained. See [`crate::model::disruption::DrainRequest`].
pub const DRAIN: &str = "nodeherd.io/drain";
/// Annotation: how far each operation is on this Node. See [`crate::model::operation::Run`].
pub const OPERATIONS: &str = "nodeherd.io/operations";
/// Label: cloud controllers keep this Node out of load balancers, whatever the value.
pub const EXCLUDE_FROM_LOAD_BALANCERS: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
/// The value of that label while it is there only for a drain.
pub const EXCLUDED_BY_DRAIN: &str = "nodeherd";
/// Label: the Node's group.
pub const NODEGROUP: &str = "nodeherd.io/nodegroup";
/// Label: the host that the Node's machine runs on.
pub const HOST: &str = "nodeherd.io/host";

/// Label: that host's value of the setting which the Node's group spreads by.
pub const SPREAD_DOMAIN: &str = "nodeherd.io/spread-domain";

/// Label: the group that the Node asks to join. Never removed.
pub const JOIN: &str = "nodeherd.io/join";
/// Label: the revision that the Node registered with. See [`crate::registration`].
pub const REVISION: &str = "nodeherd.io/revision";
/// The key of the gate taint. The cluster autoscaler ignores taints with this prefix.
pub const GATE: &str = "startup-taint.cluster-autoscaler.kubernetes.io/nodeherd";
/// The key of the taint that steers evicted pods away from the Nodes that are drained next.
pub const DRAINING: &str = "nodeherd.io/draining";
/// Label: the zone of a Node.
pub const ZONE: &str = "topology.kubernetes.io/zone";

/// The identity of a label or an annotation, or of a taint: its key and effect.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Key {
    /// A label.
    Label(LabelKey),
    /// A taint.
    Taint(LabelKey, Effect),
    /// An annotation. No pod is placed by it, and no kubelet registers with it.
    Annotation(LabelKey),
}

/// Annotations with their values, which can be any text.
pub type Annotations = BTreeMap<LabelKey, String>;

/// What marks an annotation in a stored key, and so tells it from a label of the same name.
pub(crate) const ANNOTATION_MARK: char = '@';

/// Labels and taints with their values.
pub type KeySet = BTreeMap<Key, LabelValue>;

/// The labels and taints that nodeherd would write for these declarations.
pub fn key_set<'a>(labels: impl IntoIterator<Item = &'a Labels>, taints: &[Taint]) -> KeySet {
    let labels = labels.into_iter().flatten().map(|(key, value)| (Key::Label(key.clone()), value.clone()));
    let taints = taints
        .iter()
        .map(|taint| (Key::Taint(taint.key.clone(), taint.effect), taint.value.clone().unwrap_or_default()));
    labels.chain(taints).filter(|(key, _)| key.policy() != Policy::NeverWritten).collect()
}

/// What nodeherd may do with a key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Policy {
    /// Written and removed as declared.
    Ordinary,
    /// The kubelet or the cloud sets it too, and volumes depend on it.
    NeverRemoved,
    /// A fact that only the kubelet knows.
    NeverWritten,
    /// It may not be declared, for the reason given.
    Refused(&'static str),
}

impl Key {
    /// The gate taint, which keeps pods off a Node until it is complete.
    pub fn gate() -> Self {
        Self::Taint(LabelKey::fixed(GATE), Effect::NoSchedule)
    }

    /// The taint of a Node that waits for its turn to be drained.
    pub fn draining() -> Self {
        Self::Taint(LabelKey::fixed(DRAINING), Effect::PreferNoSchedule)
    }

    /// Whether this key, with this value, is on a Node only for the sake of a drain.
    pub fn is_drain_mark(&self, value: &str) -> bool {
        match self {
            Self::Label(key) => key.as_str() == EXCLUDE_FROM_LOAD_BALANCERS && value == EXCLUDED_BY_DRAIN,
            Self::Taint(key, _) => key.as_str() == DRAINING,
            Self::Annotation(_) => false,
        }
    }

    /// The label that names the revision which a Node registered with.
    pub fn revision() -> Self {
        Self::Label(LabelKey::fixed(REVISION))
    }

    /// What nodeherd may do with this key.
    pub fn policy(&self) -> Policy {
        match self {
            Self::Label(key) => label_policy(key.as_str()),
            Self::Taint(key, _) => taint_policy(key.as_str()),
            Self::Annotation(key) => annotation_policy(key),
        }
    }

    /// The key without a taint's effect.
    pub fn name(&self) -> &LabelKey {
        let (Self::Label(name) | Self::Taint(name, _) | Self::Annotation(name)) = self;
        name
    }

    /// Whether it is a label or a taint.
    pub fn affects_scheduling(&self) -> bool {
        !matches!(self, Self::Annotation(_))
    }

    /// Whether this is a label that workloads trust because no kubelet can set it.
    pub fn is_restricted(&self) -> bool {
        matches!(self, Self::Label(key) if is_node_restriction(key))
    }

    /// `label`, `taint` or `annotation`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Label(_) => "label",
            Self::Taint(..) => "taint",
            Self::Annotation(_) => "annotation",
        }
    }

    /// The key with a value, as kubectl spells it. An annotation's is quoted, and cut if it is long.
    pub fn with_value(&self, value: &str) -> String {
        match self {
            Self::Label(key) => format!("{key}={value}"),
            Self::Annotation(key) => format!("{key}={}", quoted(value)),
            Self::Taint(..) if value.is_empty() => self.to_string(),
            Self::Taint(key, effect) => format!("{key}={value}:{effect}"),
        }
    }
}

/// Whether the NodeRestriction admission plugin reserves this key for administrators.
pub fn is_node_restriction(key: &LabelKey) -> bool {
    key.is_under("node-restriction.kubernetes.io")
}

/// Whether an agent reports this label some time after the Node registers.
pub fn is_fact(key: &LabelKey) -> bool {
    key.as_str().starts_with(FACTS_PREFIX) || key.is_under("feature.node.kubernetes.io")
}

/// The policy for a label key, which need not be well formed.
pub fn label_policy(key: &str) -> Policy {
    match key {
        _ if key.starts_with(OUR_PREFIX) => Policy::Refused("nodeherd keeps its own records there"),
        _ if key.starts_with(FACTS_PREFIX) => Policy::Refused("the node agent owns that prefix"),
        _ if crate::model::control_plane::is_marking_key(key) => {
            Policy::Refused("it marks the control plane")
        }
        "kubernetes.io/hostname"
        | "kubernetes.io/os"
        | "kubernetes.io/arch"
        | "beta.kubernetes.io/os"
        | "beta.kubernetes.io/arch" => Policy::NeverWritten,
        "topology.kubernetes.io/zone"
        | "topology.kubernetes.io/region"
        | "failure-domain.beta.kubernetes.io/zone"
        | "failure-domain.beta.kubernetes.io/region"
        | "node.kubernetes.io/instance-type"
        | "beta.kubernetes.io/instance-type" => Policy::NeverRemoved,
        _ => Policy::Ordinary,
    }
}

fn annotation_policy(key: &LabelKey) -> Policy {
    // Other prefixes under kubernetes.io, such as the autoscaler's, are for people to set.
    const OF_KUBERNETES: [&str; 9] = [
        "alpha.kubernetes.io",
        "csi.volume.kubernetes.io",
        "kubeadm.alpha.kubernetes.io",
        "kubectl.kubernetes.io",
        "kubelet.kubernetes.io",
        "node.alpha.kubernetes.io",
        "node.kubernetes.io",
        "storage.alpha.kubernetes.io",
        "volumes.kubernetes.io",
    ];
    match key.as_str() {
        text if text.starts_with(OUR_PREFIX) => Policy::Refused("nodeherd keeps its own records there"),
        text if text.starts_with(FACTS_PREFIX) => Policy::Refused("the node agent owns that prefix"),
        text if text.split_once('/').is_some_and(|(prefix, _)| OF_KUBERNETES.contains(&prefix)) => {
            Policy::Refused("Kubernetes sets it by itself")
        }
        _ => Policy::Ordinary,
    }
}

fn taint_policy(key: &str) -> Policy {
    if key == GATE || key.starts_with(OUR_PREFIX) {
        Policy::Refused("nodeherd sets and lifts it by itself")
    } else if key == "node.kubernetes.io/out-of-service" {
        Policy::Refused(
            "it detaches a Node's volumes by force, so an operator adds it with kubectl, and only to a Node that is shut down",
        )
    } else if key.starts_with("node.kubernetes.io/") || key.starts_with("node.cloudprovider.kubernetes.io/") {
        Policy::Refused("Kubernetes sets and lifts it by itself")
    } else {
        Policy::Ordinary
    }
}

/// `KEY` for a label or an annotation, and `KEY:EFFECT` for a taint. A label key cannot hold a colon.
impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Label(key) | Self::Annotation(key) => write!(f, "{key}"),
            Self::Taint(key, effect) => write!(f, "{key}:{effect}"),
        }
    }
}

impl FromStr for Key {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        Ok(match text.split_once(':') {
            Some((key, effect)) => Self::Taint(key.parse()?, effect.parse()?),
            None => Self::Label(text.parse()?),
        })
    }
}

impl serde::Serialize for Key {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Annotation(key) => serializer.collect_str(&format_args!("{ANNOTATION_MARK}{key}")),
            Self::Label(_) | Self::Taint(..) => serializer.collect_str(self),
        }
    }
}

impl<'de> serde::Deserialize<'de> for Key {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let key = text
            .strip_prefix(ANNOTATION_MARK)
            .map_or_else(|| text.parse(), |name| name.parse().map(Self::Annotation));
        key.map_err(serde::de::Error::custom)
    }
}

/// Annotation of pods and Nodes: Karpenter's opt-out.
pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
