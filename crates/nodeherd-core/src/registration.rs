//! What a Node registers with, so that one which joins late can shed what its group has since dropped.
//!
//! The kubelet's flags carry the label `nodeherd.io/revision`, a hash of the keys beside it. The
//! store remembers the keys of every revision, and the Node's first patch consumes the label.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::model::cluster::Group;
use crate::model::keys::{JOIN, Key, KeySet, key_set};
use crate::model::label::{LabelKey, LabelValue, Labels};
use crate::model::problem::{Kind, Problem};
use crate::model::spec::{GroupSpec, MASTER_ROLE};
use crate::model::taint::Taint;
use crate::model::text::digest;
use crate::registration;

/// The keys of past and present revisions, by revision.
pub type Launches = BTreeMap<String, KeySet>;

/// The keys of a group that a kubelet can register with.
pub fn keys(spec: &GroupSpec) -> KeySet {
    key_set([&spec.node_labels], &spec.node_taints)
}

/// The revision of a set of keys. Join settings outlive releases, so this must not change.
pub fn revision(keys: &KeySet) -> String {
    let lines: Vec<_> = keys.iter().map(|(key, value)| key.with_value(value.as_str())).collect();
    digest(&lines.join("\n"), 16)
}

/// Where a Node finds the cluster.
#[derive(Debug, Clone)]
pub struct Discovery {
    /// The URL of the API server.
    pub api_address: String,
    /// The hex SHA-256 of the public key of each CA that it is trusted by.
    pub ca_hashes: Vec<String>,
}

/// What a kubelet registers with so as to join a group.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct JoinSettings {
    /// The labels, all of which a kubelet may set.
    pub labels: Labels,
    /// The taints, the gate among them.
    pub taints: Vec<Taint>,
}

impl JoinSettings {
    /// The settings of a group. The `minimal` ones are only the join label and the gate, and so never
    /// go out of date.
    pub fn new(group: &Group, minimal: bool) -> Result<Self, Problem> {
        let spec = joinable(group)?;
        let mut all = if minimal { KeySet::new() } else { keys(spec) };
        if !minimal {
            all.insert(Key::revision(), LabelValue::sanitised(&revision(&all)));
        }
        all.insert(Key::Label(LabelKey::fixed(JOIN)), group.name.label_value());
        all.insert(Key::gate(), LabelValue::default());
        Ok(all.into())
    }
}

/// The spec of a group that Nodes can join.
pub(crate) fn joinable(group: &Group) -> Result<&GroupSpec, Problem> {
    let why = match group.in_force() {
        Some(spec) if spec.role != MASTER_ROLE => return Ok(spec),
        Some(_) => "nodeherd joins no control planes",
        None => "it is being deleted or has never been valid, so no Node can join it",
    };
    Err(Problem::new(Kind::Invalid, why).about(&group.owner()))
}

impl From<KeySet> for JoinSettings {
    fn from(keys: KeySet) -> Self {
        let mut settings = Self { labels: Labels::new(), taints: Vec::new() };
        for (key, value) in keys {
            match key {
                Key::Label(key) => drop(settings.labels.insert(key, value)),
                Key::Taint(key, effect) => settings.taints.push(Taint { key, value: Some(value), effect }),
                Key::Annotation(_) => {}
            }
        }
        settings
    }
}

/// What a Node's annotation says of the labels and taints that it was given.
pub fn keys_stamp(keys: &KeySet) -> String {
    format!("keys-{}", registration::revision(keys))
}

/// Whether a Node's annotation says that some group made its machine.
pub fn is_made(node: &crate::model::node::Node) -> bool {
    node.owned.as_ref().is_some_and(|owned| owned.contains(r#""via":"keys-"#))
}

/// A version of kubeadm's configuration.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum KubeadmApi {
    /// The only one that kubeadm 1.30 reads.
    V1beta3,
    /// That of 1.31 and later.
    V1beta4,
}

impl KubeadmApi {
    /// The one for Kubernetes 1.`minor`.
    pub fn of(minor: u32) -> Self {
        if minor <= 30 { Self::V1beta3 } else { Self::V1beta4 }
    }
}

impl JoinSettings {
    /// The labels, each as `KEY=VALUE`.
    pub fn label_pairs(&self) -> Vec<String> {
        self.labels.iter().map(|(key, value)| format!("{key}={value}")).collect()
    }

    /// The taints, each as `KEY[=VALUE]:EFFECT`.
    pub fn taint_texts(&self) -> Vec<String> {
        self.taints.iter().map(ToString::to_string).collect()
    }

    /// The flags of k3s.
    pub fn k3s_flags(&self) -> Vec<String> {
        let labels = self.label_pairs().into_iter().map(|label| format!("--node-label={label}"));
        labels.chain(self.taint_texts().into_iter().map(|taint| format!("--node-taint={taint}"))).collect()
    }

    /// A `JoinConfiguration` of kubeadm.
    pub fn kubeadm(
        &self,
        api: KubeadmApi,
        discovery: &Discovery,
        token: &str,
        kubelet_args: &BTreeMap<String, String>,
    ) -> Value {
        let labels = self.label_pairs().join(",");
        let own = kubelet_args.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let args = [("node-labels", labels.as_str())].into_iter().chain(own);
        let (version, args): (_, Value) = match api {
            KubeadmApi::V1beta3 => ("kubeadm.k8s.io/v1beta3", args.collect()),
            KubeadmApi::V1beta4 => (
                "kubeadm.k8s.io/v1beta4",
                args.map(|(name, value)| json!({"name": name, "value": value})).collect(),
            ),
        };
        let host = discovery.api_address.split('/').nth(2).unwrap_or_default();
        let has_port = host.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
        let endpoint = if has_port { host.into() } else { format!("{host}:443") };
        let mut hashes: Vec<_> = discovery.ca_hashes.iter().map(|hash| format!("sha256:{hash}")).collect();
        if hashes.is_empty() {
            // One that fits no CA, so that a join fails rather than trust anyone.
            hashes.push(format!("sha256:{:064}", 0));
        }
        json!({
            "apiVersion": version,
            "kind": "JoinConfiguration",
            "discovery": {"bootstrapToken": {"apiServerEndpoint": endpoint, "token": token, "caCertHashes": hashes}},
            "nodeRegistration": {
                "kubeletExtraArgs": args,
                "taints": self.taints,
            },
        })
    }
}
