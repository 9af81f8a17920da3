//! Whose key it is, where it is plainly not an operator's.

use crate::model::control_plane;
use crate::model::keys::{Key, Policy};
use crate::model::label::LabelKey;

pub(super) const DISCOVERY: &str = "Node Feature Discovery";
const KUBERNETES: &str = "Kubernetes";
const CLOUD: &str = "the cloud";

/// Each domain with its subdomains. The first that fits decides.
const DOMAINS: &[(&str, &[&str])] = &[
    ("nodeherd", &["nodeherd.io"]),
    ("Kairos", &["kairos.io"]),
    (DISCOVERY, &["feature.node.kubernetes.io", "nfd.node.kubernetes.io", "profile.node.kubernetes.io"]),
    (
        KUBERNETES,
        &[
            "kubernetes.io",
            "k8s.io",
            "x-k8s.io",
            "k3s.io",
            "k0sproject.io",
            "microk8s.io",
            "cattle.io",
            "openshift.io",
            "talos.dev",
            "cilium.io",
            "projectcalico.org",
        ],
    ),
    (
        CLOUD,
        &[
            "amazonaws.com",
            "aws.com",
            "k8s.aws",
            "eksctl.io",
            "karpenter.sh",
            "cloud.google.com",
            "gke.io",
            "azure.com",
            "openstack.org",
            "gardener.cloud",
            "alibabacloud.com",
            "digitalocean.com",
            "hetzner.cloud",
            "linode.com",
            "oraclecloud.com",
            "scaleway.com",
            "vmware.com",
        ],
    ),
];

/// Who sets a key, judged by its name. Roles and restricted labels are under `kubernetes.io`, but
/// it is operators who set them.
pub(super) fn setter(key: &Key) -> Option<&'static str> {
    let name = key.name();
    let is_label = matches!(key, Key::Label(_));
    match name.as_str() {
        text if control_plane::is_marking_key(text) => Some(KUBERNETES),
        _ if name.is_under("node-role.kubernetes.io") || key.is_restricted() => None,
        // The manual of OpenShift's storage has operators set it.
        "node.ocs.openshift.io/storage" => None,
        "ToBeDeletedByClusterAutoscaler" | "DeletionCandidateOfClusterAutoscaler" => Some(KUBERNETES),
        "agentpool" | "storageprofile" | "storagetier" if is_label => Some(CLOUD),
        // GPU Feature Discovery writes these labels, while the taint is an operator's.
        _ if is_label && name.is_under("nvidia.com") => Some(DISCOVERY),
        text => by_domain(name)
            .or((is_label && text.starts_with("topology.") && text.contains('/')).then_some(CLOUD)),
    }
}

fn by_domain(name: &LabelKey) -> Option<&'static str> {
    let fits = |domains: &[&str]| domains.iter().any(|domain| name.is_under(domain));
    DOMAINS.iter().find(|(_, domains)| fits(domains)).map(|(setter, _)| *setter)
}

/// What a field manager's name says of who set a key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Manager {
    /// A tool that people run.
    Person,
    /// A program that would set it again.
    Controller,
    /// Nothing. A kubelet passes on the labels of whoever wrote its flags.
    Unknown,
}

impl Manager {
    pub fn named(name: &str) -> Self {
        const TOOLS: [&str; 9] =
            ["kubectl", "k9s", "oc", "helm", "terraform", "hashicorp", "pulumi", "curl", "mozilla"];
        const SILENT: [&str; 7] = ["", "unknown", "before-first-apply", "kubelet", "k3s", "rke2", "nodeherd"];
        let name = name.to_lowercase();
        let is_tool = |tool: &&str| {
            name.strip_prefix(tool).is_some_and(|rest| rest.is_empty() || rest.starts_with(['-', '.', ' ']))
        };
        match name.as_str() {
            name if name.contains("operator") || name.contains("controller") => Self::Controller,
            _ if TOOLS.iter().any(is_tool) => Self::Person,
            name if SILENT.contains(&name) => Self::Unknown,
            _ => Self::Controller,
        }
    }
}

/// Whether a group can own a key at all.
pub(super) fn can_be_declared(key: &Key) -> bool {
    matches!(key.policy(), Policy::Ordinary | Policy::NeverRemoved)
}
