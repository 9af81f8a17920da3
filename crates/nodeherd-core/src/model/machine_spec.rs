//! What users declare about machines. These types are also the stored form.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::disruption::DisruptionReason;
use super::text::{Invalid, quoted, serde_as_text};
use super::timeout::Timeout;
use super::window::Window;

/// The largest size of a group.
pub const MAX_SIZE: u32 = 5000;

/// Stands in a stored spec for its user data, which is sealed apart from it. It remains if the key is lost.
pub const SEALED_USER_DATA: &str = "(user data that is sealed, or was lost with the key)";

/// Where a group's Nodes come from.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Driver {
    /// Others make them.
    #[default]
    Existing,
    /// Instances on the enrolled hosts, in the cluster's project.
    Lxd(LxdDriver),
    /// Nova servers.
    Openstack(OpenstackDriver),
    /// A MachineDeployment of Cluster API.
    Capi(CapiDriver),
}

/// The settings of the `lxd` driver.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct LxdDriver {
    /// Whether it makes VMs rather than containers.
    pub virtual_machines: bool,
}

/// The settings of the `openstack` driver.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct OpenstackDriver {
    /// The name of the cloud in `clouds.yaml`.
    pub cloud: String,
    /// Networks, by id or name. With none, Nova chooses.
    pub networks: Vec<String>,
    /// The zones to spread over.
    pub availability_zones: Vec<String>,
    /// Security groups.
    pub security_groups: Vec<String>,
    /// The name of a key pair.
    pub key_pair: Option<String>,
    /// The volume to boot from, in place of a local disk.
    pub boot_volume: Option<BootVolume>,
    /// Whether a server gets its user data on a drive, for networks with no metadata service.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub config_drive: bool,
    /// The server group that servers join, by id or name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server_group: Option<String>,
}

/// A volume that is made from the image and deleted with its server.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct BootVolume {
    /// Its size in GiB.
    pub size: u32,
    /// Its volume type.
    pub kind: Option<String>,
}

/// The settings of the `capi` driver.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct CapiDriver {
    /// The context of the management cluster, under which its kubeconfig is stored.
    pub context: Option<String>,
    /// The namespace of the objects there.
    pub namespace: String,
    /// The name of the workload cluster's `Cluster` object.
    pub cluster_name: String,
    /// The Kubernetes version of the machines.
    pub version: Option<String>,
    /// The template that machines are made from.
    pub infrastructure_template: TemplateRef,
    /// What a machine names its Node, such as `{{ local_hostname }}`.
    pub node_name: Option<String>,
    /// More flags of the kubelet, such as `cloud-provider`.
    pub kubelet_args: BTreeMap<String, String>,
    /// Commands that run before the join.
    pub pre_kubeadm_commands: Vec<String>,
}

/// A reference to an object of an infrastructure provider.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TemplateRef {
    /// Its API group.
    pub api_group: String,
    /// Its kind.
    pub kind: String,
    /// Its name.
    pub name: String,
}

impl Driver {
    /// The word for it in files.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Existing => "existing",
            Self::Lxd(_) => "lxd",
            Self::Openstack(_) => "openstack",
            Self::Capi(_) => "capi",
        }
    }

    /// Whether a group of it has a size.
    pub fn makes_machines(&self) -> bool {
        *self != Self::Existing
    }

    /// The name under which its credential is stored, if it needs one.
    pub fn credential(&self) -> Option<String> {
        match self {
            Self::Existing | Self::Lxd(_) => None,
            Self::Openstack(driver) => Some(cloud_credential(&driver.cloud)),
            Self::Capi(driver) => Some(management_credential(driver.context.as_deref())),
        }
    }
}

/// The name under which a cloud's credential is stored.
pub fn cloud_credential(cloud: &str) -> String {
    format!("cloud/{cloud}")
}

/// The name under which the kubeconfig of a management cluster is stored.
pub fn management_credential(context: Option<&str>) -> String {
    format!("management/{}", context.unwrap_or_default())
}

/// The program with which a machine joins.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum JoinFormat {
    /// `kubeadm join`, with a token that nodeherd makes.
    #[default]
    Kubeadm,
    /// The k3s agent.
    K3s,
    /// A k0s worker.
    K0s,
    /// Kairos with k3s.
    Kairos,
}

impl JoinFormat {
    /// Whether it sets a Node's labels at every start, and so would bring back old ones if it had them all.
    pub fn relabels_at_each_start(self) -> bool {
        matches!(self, Self::K3s | Self::Kairos)
    }
}

/// How a machine becomes a Node.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Bootstrap {
    /// The program that joins.
    pub format: JoinFormat,
    /// The URL at which machines reach the cluster. For kubeadm the default is the kubeconfig's.
    pub server: Option<String>,
    /// The user's own user data, which runs before the join.
    pub cloud_init: Option<String>,
    /// More flags of the kubelet, such as `cloud-provider`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub kubelet_args: BTreeMap<String, String>,
}

impl Bootstrap {
    /// The name under which the user's join token is stored, if one is needed.
    pub fn credential(&self) -> Option<String> {
        (self.format != JoinFormat::Kubeadm)
            .then(|| format!("join/{}", self.server.as_deref().unwrap_or_default()))
    }
}

/// An entry of a machine's metadata.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct MachineLabel {
    /// Its key, before it is sanitised.
    pub name: String,
    /// Its value.
    pub value: String,
    /// Whether a change to it replaces the machines.
    #[serde(default)]
    pub trigger_rolling_on_update: bool,
}

/// How a change of labels or taints reaches a group's Nodes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Strategy {
    /// The Nodes are patched.
    #[default]
    InPlace,
    /// The machines are replaced.
    Replace,
}

/// A number of machines, or a share of a group's size.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Amount {
    /// So many.
    Count(u32),
    /// So many in a hundred.
    Percent(u32),
}

impl Amount {
    /// Whether it is none at any size.
    pub fn is_zero(self) -> bool {
        matches!(self, Self::Count(0) | Self::Percent(0))
    }

    fn of(self, size: usize, rounds_up: bool) -> usize {
        match self {
            Self::Count(count) => count as usize,
            Self::Percent(percent) if rounds_up => (size * percent as usize).div_ceil(100),
            Self::Percent(percent) => size * percent as usize / 100,
        }
    }
}

impl FromStr for Amount {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let number = |digits: &str, most| digits.parse().ok().filter(|number| *number <= most);
        let amount = match text.strip_suffix('%') {
            Some(digits) => number(digits, 100).map(Self::Percent),
            None => number(text, MAX_SIZE).map(Self::Count),
        };
        amount.ok_or_else(|| {
            Invalid(format!("{} is neither a count up to {MAX_SIZE} nor a share such as 25%", quoted(text)))
        })
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Count(count) => write!(f, "{count}"),
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}

serde_as_text!(Amount);

/// How a change reaches a group's Nodes and machines.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rollout {
    /// How a change of labels or taints is carried out.
    pub strategy: Strategy,
    /// How many machines there may be beyond the size.
    pub max_surge: Amount,
    /// How far the Nodes that take pods may fall below the size.
    pub max_unavailable: Amount,
    /// How long a drain may take.
    pub drain_timeout: Timeout,
    /// Whether a machine whose drain has timed out is deleted with its pods.
    pub force_drain: bool,
    /// How many Nodes are changed in place at a time. With none, all are.
    // Approvals hash the stored form, so a field that is not set must not appear in it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub batch: Option<Amount>,
    /// The pause between the end of one batch and the start of the next.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval: Option<Timeout>,
    /// When a Node may start to be taken out. With none, at any time.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub windows: Vec<Window>,
    /// The age at which a machine is replaced.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_age: Option<Timeout>,
}

impl Default for Rollout {
    fn default() -> Self {
        Self {
            strategy: Strategy::InPlace,
            max_surge: Amount::Count(1),
            max_unavailable: Amount::Count(0),
            drain_timeout: Timeout::minutes(120),
            force_drain: false,
            batch: None,
            interval: None,
            windows: Vec::new(),
            max_age: None,
        }
    }
}

impl Rollout {
    /// The surge and the unavailable machines allowed at a size. As for a Deployment, the first is
    /// rounded up and the second down, and they are never both 0.
    pub fn budget(&self, size: usize) -> (usize, usize) {
        match (self.max_surge.of(size, true), self.max_unavailable.of(size, false)) {
            (0, 0) => (0, 1),
            budget => budget,
        }
    }

    /// How many Nodes make a batch. A share is rounded up, and only then is `size` asked.
    pub fn batch_size(&self, size: impl FnOnce() -> usize) -> usize {
        match self.batch {
            None => usize::MAX,
            Some(share @ Amount::Percent(_)) => share.of(size(), true).max(1),
            Some(count @ Amount::Count(_)) => count.of(0, true).max(1),
        }
    }

    /// How many Nodes of a group of this size have to stay in service while one is taken out for `reason`. With no
    /// surge to make room, a `maxUnavailable` of 0 counts as 1.
    pub fn least_in_service(&self, size: usize, reason: DisruptionReason) -> usize {
        let (_, unavailable) = self.budget(size);
        size.saturating_sub(if reason.has_surge() { unavailable } else { unavailable.max(1) })
    }
}

/// When a machine counts as failed, and how soon another is tried.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Healing {
    /// How long a new machine has to become a Ready Node.
    pub join_timeout: Timeout,
    /// How long a Node may stay not Ready.
    pub unready_timeout: Timeout,
    /// The pause after a machine that did not come up. It doubles six times.
    pub backoff: Timeout,
    /// The conditions for which a Node counts as failed, although it may be Ready.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<UnhealthyCondition>,
}

/// A Node's condition that calls for a new machine.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct UnhealthyCondition {
    /// Such as `KernelDeadlock`.
    #[serde(rename = "type")]
    pub kind: String,
    /// `True`, `False` or `Unknown`.
    pub status: String,
    /// How long it has to last.
    #[serde(rename = "for")]
    pub timeout: Timeout,
}

impl Default for Healing {
    fn default() -> Self {
        Self {
            join_timeout: Timeout::minutes(20),
            unready_timeout: Timeout::minutes(10),
            backoff: Timeout::seconds(10),
            conditions: Vec::new(),
        }
    }
}
