//! What a pod asks of its Node, from a pod's `spec`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::objects::{Expression, LabelSelector, NodeSelector, TermObject, printable_name};
use crate::model::quantity::{CPU, PODS, Resources};
use crate::model::toleration::Toleration;

/// A port on the Node.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct HostPort {
    #[serde(rename = "hostPort")]
    pub number: u16,
    #[serde(rename = "hostIP")]
    address: String,
    protocol: String,
}

impl HostPort {
    pub fn protocol(&self) -> &str {
        if self.protocol.is_empty() { "TCP" } else { &self.protocol }
    }

    pub fn collides_with(&self, other: &Self) -> bool {
        let is_any = |port: &Self| matches!(port.address.as_str(), "" | "0.0.0.0");
        let is_same_port = self.number == other.number && self.protocol() == other.protocol();
        is_same_port && (is_any(self) || is_any(other) || self.address == other.address)
    }
}

/// A required term of pod affinity or anti-affinity. The API server has already merged its `matchLabelKeys`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PodTerm {
    pub label_selector: Option<LabelSelector>,
    pub namespaces: Vec<String>,
    pub namespace_selector: Option<LabelSelector>,
    #[serde(deserialize_with = "printable_name")]
    pub topology_key: String,
}

/// A topology spread constraint.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spread {
    pub max_skew: usize,
    pub min_domains: Option<usize>,
    #[serde(deserialize_with = "printable_name")]
    pub topology_key: String,
    pub label_selector: Option<LabelSelector>,
    pub node_affinity_policy: Option<String>,
    pub node_taints_policy: Option<String>,
    match_label_keys: Vec<String>,
    when_unsatisfiable: String,
}

/// What a pod has that no filter here can judge.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Unknown {
    Scheduler(String),
    DeviceClaims,
    NewVolume,
    InlineDisk,
}

/// What a pod asks of its Node: the part of a pod's `spec` that is judged.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "SpecObject")]
pub struct PodSpec {
    pub(super) node_name: String,
    pub(super) node_selector: BTreeMap<String, String>,
    /// The terms of its required node affinity.
    pub(super) terms: Option<Vec<TermObject>>,
    pub(super) tolerations: Vec<Toleration>,
    pub(super) host_network: bool,
    /// It includes one of `pods`.
    pub(super) requests: Resources,
    pub(super) ports: Vec<HostPort>,
    pub(super) affinity: Vec<PodTerm>,
    pub(super) anti_affinity: Vec<PodTerm>,
    /// Only those with `DoNotSchedule`.
    pub(super) spread: Vec<Spread>,
    pub(super) priority: i32,
    pub(super) may_preempt: bool,
    /// The names of its PersistentVolumeClaims.
    pub(super) claims: Vec<String>,
    pub(super) has_empty_dir: bool,
    pub(super) unknown: Option<Unknown>,
}

impl PodSpec {
    /// Narrows each spread to the pods that share this pod's values of its `matchLabelKeys`.
    pub(super) fn merge_label_keys(&mut self, labels: &BTreeMap<String, String>) {
        for Spread { label_selector, match_label_keys, .. } in &mut self.spread {
            let Some(selector) = label_selector else { continue };
            let own = match_label_keys.iter().filter_map(|key| labels.get_key_value(key));
            selector.match_expressions.extend(own.map(|(key, value)| Expression {
                key: key.clone(),
                operator: "In".into(),
                values: vec![value.clone()],
            }));
        }
    }

    /// The labels that a Node must have, whatever their values.
    pub(super) fn required_keys(&self) -> impl Iterator<Item = &str> {
        let of_affinity = self.affinity.iter().map(|term| term.topology_key.as_str());
        of_affinity.chain(self.spread.iter().map(|spread| spread.topology_key.as_str()))
    }

    pub(super) fn topology_keys(&self) -> impl Iterator<Item = &str> {
        self.required_keys().chain(self.anti_affinity.iter().map(|term| term.topology_key.as_str()))
    }

    pub(super) fn pod_terms(&self) -> impl Iterator<Item = &PodTerm> {
        self.affinity.iter().chain(&self.anti_affinity)
    }

    /// Whether it picks namespaces by their labels.
    pub(super) fn reads_namespaces(&self) -> bool {
        self.pod_terms()
            .filter_map(|term| term.namespace_selector.as_ref())
            .any(|selector| selector.keys().next().is_some())
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SpecObject {
    node_name: String,
    node_selector: BTreeMap<String, String>,
    affinity: Option<Affinity>,
    tolerations: Vec<Toleration>,
    host_network: bool,
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    overhead: Resources,
    resources: Requirements,
    topology_spread_constraints: Vec<Spread>,
    priority: i32,
    preemption_policy: String,
    #[serde(deserialize_with = "printable_name")]
    scheduler_name: String,
    resource_claims: Vec<IgnoredAny>,
    volumes: Vec<Volume>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Affinity {
    #[serde(rename = "nodeAffinity")]
    to_nodes: Option<Required<Option<NodeSelector>>>,
    #[serde(rename = "podAffinity")]
    to_pods: Required<Vec<PodTerm>>,
    #[serde(rename = "podAntiAffinity")]
    against_pods: Required<Vec<PodTerm>>,
}

#[derive(Default, Deserialize)]
struct Required<T> {
    #[serde(default, rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: T,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    resources: Requirements,
    ports: Vec<HostPort>,
    restart_policy: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Requirements {
    requests: BTreeMap<String, String>,
    limits: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Volume {
    persistent_volume_claim: Option<ClaimReference>,
    empty_dir: Option<IgnoredAny>,
    ephemeral: Option<IgnoredAny>,
    #[serde(
        alias = "gcePersistentDisk",
        alias = "azureDisk",
        alias = "cinder",
        alias = "iscsi",
        alias = "rbd",
        alias = "vsphereVolume",
        alias = "portworxVolume"
    )]
    aws_elastic_block_store: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimReference {
    #[serde(deserialize_with = "printable_name")]
    claim_name: String,
}

impl Container {
    fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }

    /// In a template, a limit still stands for the request that it lacks.
    fn take_requests(&mut self) -> Resources {
        let Requirements { requests, mut limits } = std::mem::take(&mut self.resources);
        limits.extend(requests);
        limits.into()
    }
}

impl SpecObject {
    /// The most that the pod needs at any time. An init container runs beside the sidecars that precede it.
    fn take_requests(&mut self) -> Resources {
        let mut total = Resources::default();
        let mut peak = Resources::default();
        for container in &mut self.init_containers {
            let mut requests = container.take_requests();
            requests.add(&total);
            peak.raise_to(&requests);
            if container.is_sidecar() {
                total = requests;
            }
        }
        for container in &mut self.containers {
            total.add(&container.take_requests());
        }
        total.raise_to(&peak);
        for (name, amount) in Resources::from(std::mem::take(&mut self.resources.requests)).iter() {
            if matches!(name, CPU | "memory") || name.starts_with("hugepages-") {
                total.set(name, amount);
            }
        }
        total.add(&self.overhead);
        total.set(PODS, 1);
        total
    }

    fn unknown(&self) -> Option<Unknown> {
        if !matches!(self.scheduler_name.as_str(), "" | "default-scheduler") {
            return Some(Unknown::Scheduler(self.scheduler_name.clone()));
        }
        let of_volume = |volume: &Volume| {
            volume
                .ephemeral
                .map(|_| Unknown::NewVolume)
                .or(volume.aws_elastic_block_store.map(|_| Unknown::InlineDisk))
        };
        self.resource_claims
            .first()
            .map(|_| Unknown::DeviceClaims)
            .or_else(|| self.volumes.iter().find_map(of_volume))
    }
}

impl From<SpecObject> for PodSpec {
    fn from(mut spec: SpecObject) -> Self {
        let requests = spec.take_requests();
        let unknown = spec.unknown();
        let Affinity { to_nodes, to_pods, against_pods } = spec.affinity.unwrap_or_default();
        let lasting = spec.init_containers.into_iter().filter(Container::is_sidecar).chain(spec.containers);
        spec.topology_spread_constraints.retain(|spread| spread.when_unsatisfiable == "DoNotSchedule");
        Self {
            node_name: spec.node_name,
            node_selector: spec.node_selector,
            terms: to_nodes.and_then(|affinity| affinity.required).map(NodeSelector::into_terms),
            tolerations: spec.tolerations,
            host_network: spec.host_network,
            requests,
            ports: lasting.flat_map(|container| container.ports).filter(|port| port.number > 0).collect(),
            affinity: to_pods.required,
            anti_affinity: against_pods.required,
            spread: spec.topology_spread_constraints,
            priority: spec.priority,
            may_preempt: spec.preemption_policy != "Never",
            has_empty_dir: spec.volumes.iter().any(|volume| volume.empty_dir.is_some()),
            claims: spec
                .volumes
                .into_iter()
                .filter_map(|volume| Some(volume.persistent_volume_claim?.claim_name))
                .collect(),
            unknown,
        }
    }
}
