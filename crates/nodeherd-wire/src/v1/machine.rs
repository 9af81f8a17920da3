//! What is declared about machines, and how they stand.

use nodeherd_core::machine::Forecast;
use nodeherd_core::model::machine_spec::{Bootstrap, Healing, MachineLabel, Rollout, UnhealthyCondition};
use nodeherd_core::model::status::PoolStatus;
use nodeherd_core::model::window::Window;
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use super::words::MachineAction;

/// The word that serde gives a plain variant.
fn word(variant: impl Serialize) -> String {
    json!(variant).as_str().unwrap_or_default().into()
}

/// An entry of a machine's metadata.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct MachineLabelBody {
    /// Its key. Characters outside `a-zA-Z0-9-_:. ` become dashes.
    pub name: String,
    /// Its value.
    pub value: String,
    /// Whether a change to it replaces the machines.
    #[serde(default)]
    pub trigger_rolling_on_update: bool,
}

impl From<&MachineLabel> for MachineLabelBody {
    fn from(label: &MachineLabel) -> Self {
        let MachineLabel { name, value, trigger_rolling_on_update } = label.clone();
        Self { name, value, trigger_rolling_on_update }
    }
}

/// How a group's machines are replaced.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct RolloutBody {
    /// How a change of labels or taints is carried out.
    #[schema(pattern = "^(in-place|replace)$")]
    pub strategy: Option<String>,
    /// How many machines there may be beyond the size: a count, or a share such as `25%`.
    pub max_surge: Option<String>,
    /// How far the Nodes that take pods may fall below the size.
    pub max_unavailable: Option<String>,
    /// How long a drain may take.
    pub drain_timeout: Option<String>,
    /// Whether a machine whose drain has timed out is deleted with its pods.
    pub force_drain: Option<bool>,
    /// How many Nodes are changed in place at a time: a count or a share. With none, all are.
    pub batch: Option<String>,
    /// The pause between two batches.
    pub interval: Option<String>,
    /// When a Node may start to be taken out. With none, at any time.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub windows: Vec<WindowBody>,
    /// The age at which a machine is replaced.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_age: Option<String>,
}

/// A maintenance window.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct WindowBody {
    /// The days on which it opens, such as `Sat`. With none, it opens every day.
    #[serde(default)]
    pub days: Vec<String>,
    /// When it opens, such as `22:00`.
    pub start: String,
    /// How long it stays open.
    pub duration: String,
    /// Such as `Europe/Berlin`. The default is UTC.
    pub time_zone: Option<String>,
}

impl From<&Window> for WindowBody {
    fn from(window: &Window) -> Self {
        Self {
            days: window.days.iter().map(ToString::to_string).collect(),
            start: window.start.to_string(),
            duration: window.duration.to_string(),
            time_zone: Some(window.time_zone.to_string()),
        }
    }
}

impl From<&Rollout> for RolloutBody {
    fn from(rollout: &Rollout) -> Self {
        Self {
            strategy: Some(word(rollout.strategy)),
            max_surge: Some(rollout.max_surge.to_string()),
            max_unavailable: Some(rollout.max_unavailable.to_string()),
            drain_timeout: Some(rollout.drain_timeout.to_string()),
            force_drain: Some(rollout.force_drain),
            batch: rollout.batch.map(|batch| batch.to_string()),
            interval: rollout.interval.map(|interval| interval.to_string()),
            windows: rollout.windows.iter().map(Into::into).collect(),
            max_age: rollout.max_age.map(|age| age.to_string()),
        }
    }
}

/// When a machine counts as failed.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct HealingBody {
    /// How long a new machine has to become a Ready Node.
    pub join_timeout: Option<String>,
    /// How long a Node may stay not Ready.
    pub unready_timeout: Option<String>,
    /// The first pause after a machine that did not come up.
    pub backoff: Option<String>,
    /// The conditions of a Node for which its machine is replaced.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<UnhealthyConditionBody>,
}

/// A condition of a Node that calls for a new machine.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct UnhealthyConditionBody {
    /// Such as `KernelDeadlock`.
    #[serde(rename = "type")]
    pub kind: String,
    /// `True`, `False` or `Unknown`.
    pub status: String,
    /// How long that has to last.
    #[serde(rename = "for")]
    pub timeout: String,
}

impl From<&Healing> for HealingBody {
    fn from(healing: &Healing) -> Self {
        let [join_timeout, unready_timeout, backoff] =
            [healing.join_timeout, healing.unready_timeout, healing.backoff]
                .map(|wait| Some(wait.to_string()));
        let condition = |UnhealthyCondition { kind, status, timeout }| UnhealthyConditionBody {
            kind,
            status,
            timeout: timeout.to_string(),
        };
        Self {
            join_timeout,
            unready_timeout,
            backoff,
            conditions: healing.conditions.iter().cloned().map(condition).collect(),
        }
    }
}

/// How a machine joins.
#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct JoinBody {
    /// The program that joins.
    #[schema(pattern = "^(kubeadm|k3s|k0s|kairos)$")]
    pub format: Option<String>,
    /// The URL at which machines reach the cluster.
    pub server: Option<String>,
    /// The join token, for all but kubeadm. It is never returned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
    /// User data that runs before the join. It is not returned with a group.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cloud_init: Option<String>,
    /// More flags of the kubelet, without their dashes.
    #[serde(default, skip_serializing_if = "std::collections::BTreeMap::is_empty")]
    pub kubelet_args: std::collections::BTreeMap<String, String>,
}

impl std::fmt::Debug for JoinBody {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("JoinBody")
            .field("format", &self.format)
            .field("server", &self.server)
            .finish_non_exhaustive()
    }
}

impl From<&Bootstrap> for JoinBody {
    fn from(bootstrap: &Bootstrap) -> Self {
        Self {
            format: Some(word(bootstrap.format)),
            server: bootstrap.server.clone(),
            kubelet_args: bootstrap.kubelet_args.clone(),
            ..Self::default()
        }
    }
}

/// How a group's machines stand.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct PoolBody {
    /// Its size, once that is known.
    pub size: Option<usize>,
    /// How many machines exist.
    pub machines: usize,
    /// How many are Ready Nodes, and stay.
    pub ready: usize,
    /// How many are yet to be replaced.
    pub outdated: usize,
    /// How much is left to do. At 0 the group has converged.
    pub pending: usize,
    /// What is under way.
    pub activity: Option<String>,
    /// What is wrong, and may pass.
    pub fault: Option<String>,
    /// Why the group cannot converge as it is declared.
    pub stuck: Option<String>,
    /// Whether a machine is being made or deleted just now.
    pub working: bool,
    /// Set while all that is pending waits for a maintenance window: when that opens.
    #[serde(default)]
    pub next_window: Option<String>,
    /// Set if the machines are spread unevenly: the fewest whose replacement evens them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub uneven: Vec<String>,
}

impl From<&PoolBody> for PoolStatus {
    fn from(pool: &PoolBody) -> Self {
        let PoolBody {
            size,
            machines,
            ready,
            outdated,
            pending,
            activity,
            fault,
            stuck,
            working,
            next_window,
            uneven: _,
        } = pool.clone();
        let next_window = next_window.and_then(|time| time.parse().ok());
        Self {
            size,
            machines,
            ready,
            outdated,
            pending,
            activity,
            fault,
            stuck,
            is_working: working,
            imbalance: None,
            next_window,
        }
    }
}

impl From<&PoolStatus> for PoolBody {
    fn from(pool: &PoolStatus) -> Self {
        let PoolStatus {
            size,
            machines,
            ready,
            outdated,
            pending,
            activity,
            fault,
            stuck,
            is_working,
            next_window,
            imbalance,
        } = pool.clone();
        let uneven = imbalance.map(|imbalance| imbalance.surplus).unwrap_or_default();
        let next_window = next_window.map(|time| format!("{time:.0}"));
        Self {
            size,
            machines,
            ready,
            outdated,
            pending,
            activity,
            fault,
            stuck,
            working: is_working,
            uneven,
            next_window,
        }
    }
}

/// Machines of one group that share a fate and a reason.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct MachinePlan {
    /// The group.
    pub nodegroup: String,
    /// What happens to them.
    pub action: MachineAction,
    /// Why.
    pub reason: String,
    /// How many they are.
    pub count: usize,
    /// Their names, unless they are yet to be made.
    pub machines: Vec<String>,
}

impl MachinePlan {
    /// Whether machines are deleted, with or without others taking their place.
    pub fn deletes(&self) -> bool {
        matches!(self.action, MachineAction::Replace | MachineAction::Delete)
    }
}

impl From<Forecast> for MachinePlan {
    fn from(Forecast { group, fate, reason, count, machines }: Forecast) -> Self {
        Self { nodegroup: group.to_string(), action: fate.into(), reason, count, machines }
    }
}

/// A request to replace machines.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Replace {
    /// The machines, each by its Node's name or its id in the cloud. With none, all of the group's.
    pub nodes: Vec<String>,
}
