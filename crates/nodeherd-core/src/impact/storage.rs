//! Claims, volumes and attach limits: where a pod's storage lets it run.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;

use super::objects::{Metadata, NodeSelector, TermObject};

/// The labels by which older volumes name their zone and region, each with the label that has succeeded it.
pub(super) const ZONE_LABELS: [(&str, &str); 4] = [
    ("topology.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ("topology.kubernetes.io/region", "topology.kubernetes.io/region"),
    ("failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ("failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"),
];

/// The kinds of volume that Kubernetes has handed over to CSI drivers, whose limits they count against.
const MIGRATED: [(&str, &str); 6] = [
    ("awsElasticBlockStore", "ebs.csi.aws.com"),
    ("gcePersistentDisk", "pd.csi.storage.gke.io"),
    ("azureDisk", "disk.csi.azure.com"),
    ("cinder", "cinder.csi.openstack.org"),
    ("vsphereVolume", "csi.vsphere.vmware.com"),
    ("portworxVolume", "pxd.portworx.com"),
];

/// A PersistentVolumeClaim.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct ClaimObject {
    metadata: Metadata,
    spec: ClaimSpec,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimSpec {
    volume_name: String,
    access_modes: Vec<String>,
}

/// A PersistentVolume.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct VolumeObject {
    metadata: Metadata,
    spec: VolumeSpec,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct VolumeSpec {
    node_affinity: VolumeAffinity,
    csi: Option<CsiSource>,
    #[serde(flatten)]
    #[expect(clippy::zero_sized_map_values, reason = "only a map takes the remaining fields")]
    sources: BTreeMap<String, serde::de::IgnoredAny>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct VolumeAffinity {
    required: Option<NodeSelector>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct CsiSource {
    driver: String,
}

/// A CSINode.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct CsiNodeObject {
    metadata: Metadata,
    spec: CsiNodeSpec,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct CsiNodeSpec {
    drivers: Option<Vec<CsiDriver>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct CsiDriver {
    name: String,
    allocatable: BTreeMap<String, u64>,
}

/// What a volume asks of a Node.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Volume {
    /// The terms of its node affinity.
    pub terms: Option<Vec<TermObject>>,
    /// Its value for each of [`ZONE_LABELS`], in which `__` joins several.
    pub zones: [Option<String>; 4],
    /// The CSI driver that attaches it.
    pub driver: Option<String>,
}

/// A claim that is bound.
#[derive(Clone, Copy)]
pub(super) struct BoundClaim<'a> {
    pub volume_name: &'a str,
    pub volume: &'a Volume,
    /// Whether only one pod may use it at a time.
    pub is_exclusive: bool,
}

/// The storage of a cluster.
#[derive(Default)]
pub struct Storage {
    /// By namespace and name.
    claims: HashMap<(String, String), ClaimSpec>,
    volumes: HashMap<String, Volume>,
    /// By Node.
    drivers: HashMap<String, Vec<CsiDriver>>,
}

impl Storage {
    /// Takes in a claim.
    pub fn add_claim(&mut self, ClaimObject { metadata, spec }: ClaimObject) {
        self.claims.insert((metadata.namespace, metadata.name), spec);
    }

    /// Takes in a volume.
    pub fn add_volume(&mut self, VolumeObject { mut metadata, spec }: VolumeObject) {
        let migrated = MIGRATED.iter().find(|(source, _)| spec.sources.contains_key(*source));
        let volume = Volume {
            terms: spec.node_affinity.required.map(NodeSelector::into_terms),
            zones: ZONE_LABELS.map(|(key, _)| metadata.labels.remove(key)),
            driver: spec.csi.map(|csi| csi.driver).or(migrated.map(|(_, driver)| (*driver).into())),
        };
        self.volumes.insert(metadata.name, volume);
    }

    /// Takes in the attach limits of a Node.
    pub fn add_csi_node(&mut self, CsiNodeObject { metadata, spec }: CsiNodeObject) {
        self.drivers.insert(metadata.name, spec.drivers.unwrap_or_default());
    }

    pub(super) fn bound(&self, namespace: &str, claim: &str) -> Option<BoundClaim<'_>> {
        let spec = self.claims.get(&(namespace.into(), claim.into()))?;
        let is_exclusive = spec.access_modes.iter().any(|mode| mode == "ReadWriteOncePod");
        Some(BoundClaim {
            volume_name: &spec.volume_name,
            volume: self.volumes.get(&spec.volume_name)?,
            is_exclusive,
        })
    }

    pub(super) fn attach_limit(&self, node: &str, driver: &str) -> Option<u64> {
        self.drivers.get(node)?.iter().find(|own| own.name == driver)?.allocatable.get("count").copied()
    }
}
