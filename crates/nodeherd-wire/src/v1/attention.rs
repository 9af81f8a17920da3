//! The reply of `/v1/status`, and the changes that are held.

use nodeherd_core::gitops::FilesVerdict;
use nodeherd_core::hosts::Fleet;
use nodeherd_core::hosts::attention::{HostConcern, removal_advice};
use nodeherd_core::model::cluster::{ClusterState, LastChange};
use nodeherd_core::model::hold::{HoldReason, StoredHold};
use nodeherd_core::status::needs_attention;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::v1::words::{AttentionReason, HazardKind, HeldReason};

/// A change in a server's files that is not in force.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct HeldBody {
    /// `group/NAME` or `rule/NAME`. It is null for the cluster's own settings, and for the files as a whole.
    pub object: Option<String>,
    /// Why it is held.
    pub reason: HeldReason,
    /// Its hazard, if that is why.
    pub hazard: Option<HazardKind>,
    /// The code that approves that hazard.
    pub approval: Option<String>,
    /// What it would do, or what is wrong with it.
    pub message: String,
    /// When it was first held.
    pub since: String,
}

impl From<&StoredHold> for HeldBody {
    fn from(hold: &StoredHold) -> Self {
        let (reason, hazard, approval) = match &hold.reason {
            HoldReason::Hazard { kind, approval, .. } => {
                (HeldReason::Hazard, Some((*kind).into()), Some(approval.clone()))
            }
            HoldReason::Unjudged => (HeldReason::Unjudged, None, None),
            HoldReason::Invalid => (HeldReason::Invalid, None, None),
            HoldReason::Dropped => (HeldReason::Dropped, None, None),
            HoldReason::Waits => (HeldReason::Waits, None, None),
            HoldReason::FilesRefused => (HeldReason::FilesRefused, None, None),
        };
        let object = hold.object.as_ref().map(ToString::to_string);
        Self {
            object,
            reason,
            hazard,
            approval,
            message: hold.message.clone(),
            since: format!("{:.0}", hold.since),
        }
    }
}

/// How clusters stand just now.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct StatusBody {
    /// The clusters that were looked at.
    pub clusters: Vec<ClusterSeen>,
    /// How many hosts were looked at.
    #[serde(default)]
    pub hosts: usize,
    /// All that needs attention. It is empty only if the Nodes were seen, just now, to carry what is declared.
    pub attention: Vec<AttentionBody>,
}

/// One cluster, as it was just seen.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ClusterSeen {
    /// Its name.
    pub name: String,
    /// How many Nodes it has.
    pub nodes: usize,
    /// Who last changed what is declared for it, from whichever store.
    pub last_changed_by: Option<String>,
    /// When.
    pub last_changed_at: Option<String>,
    /// The first few groups and rules that this changed.
    pub last_changed_objects: Option<String>,
    /// When the first of its autoscaler's certificates expires, if it has any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub autoscaler_certificate_expires_at: Option<String>,
}

/// One thing that needs attention.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct AttentionBody {
    /// The cluster. It is null for a host, and for the server's files as a whole.
    pub cluster: Option<String>,
    /// `group/NAME`, `rule/NAME`, `operation/NAME` or `host/NAME`, unless it is about the whole cluster.
    pub object: Option<String>,
    /// Whether that is an object in the cluster's API.
    #[serde(default)]
    pub is_custom_resource: bool,
    /// Why it is listed.
    pub reason: AttentionReason,
    /// What is missing or wrong.
    pub message: String,
    /// What to do.
    pub remedy: String,
}

impl StatusBody {
    /// Adds a cluster whose status is current, with the expiry of each of its autoscaler's certificates and the verdict.
    pub fn add_cluster(
        &mut self,
        state: &ClusterState,
        last_change: Option<LastChange>,
        certificates: &[(jiff::Timestamp, nodeherd_core::doctor::Finding)],
    ) {
        let name = state.cluster.name.to_string();
        self.attention.extend(certificates.iter().filter_map(|(_, finding)| {
            Some(AttentionBody {
                cluster: Some(name.clone()),
                object: None,
                is_custom_resource: false,
                reason: AttentionReason::Certificate,
                message: finding.message.clone(),
                remedy: finding.remedy.clone()?,
            })
        }));
        self.attention.extend(needs_attention(state).into_iter().map(|item| AttentionBody {
            cluster: Some(name.clone()),
            is_custom_resource:
                item.object.as_ref().is_some_and(|owner| state.cluster.managed.custom.contains_key(owner)),
            object: item.object.map(|owner| owner.to_string()),
            reason: item.reason.into(),
            message: item.message,
            remedy: item.remedy,
        }));
        self.clusters.push(ClusterSeen {
            name,
            nodes: state.status.all.nodes,
            autoscaler_certificate_expires_at: certificates
                .iter()
                .map(|(expiry, _)| *expiry)
                .min()
                .map(|expiry| format!("{expiry:.0}")),
            last_changed_at: last_change.as_ref().map(|change| format!("{:.0}", change.at)),
            last_changed_objects: last_change.as_ref().map(|change| change.objects.clone()),
            last_changed_by: last_change.map(|change| change.by),
        });
    }

    /// Adds the hosts that do not answer, and the concerns about their instances.
    pub fn add_hosts(&mut self, fleet: &Fleet, concerns: Vec<HostConcern>) {
        self.hosts = fleet.hosts.len();
        self.attention.extend(fleet.hosts.values().filter_map(|host| {
            Some(AttentionBody {
                cluster: None,
                object: Some(format!("host/{}", host.name)),
                is_custom_resource: false,
                reason: AttentionReason::Unreachable,
                message: host.offline.clone()?,
                remedy: format!("bring it back; {}", removal_advice(&host.name)),
            })
        }));
        self.attention.extend(concerns.into_iter().map(|HostConcern { host, message, remedy }| {
            AttentionBody {
                cluster: None,
                object: Some(format!("host/{host}")),
                is_custom_resource: false,
                reason: AttentionReason::Blocked,
                message,
                remedy,
            }
        }));
    }

    /// Adds what is wrong with a server's files.
    pub fn add_files(&mut self, verdict: FilesVerdict) {
        let (reason, message, remedy) = match verdict {
            FilesVerdict::InForce(_) | FilesVerdict::Held(_) => return,
            FilesVerdict::Unread => {
                (AttentionReason::InProgress, "the server has yet to read its files".into(), "wait")
            }
            FilesVerdict::Refused(why) => (AttentionReason::Files, why, "mend the files"),
            FilesVerdict::Failing(why) => {
                (AttentionReason::Files, why, "mend the cause; the server tries again by itself")
            }
        };
        self.attention.push(AttentionBody {
            cluster: None,
            object: None,
            is_custom_resource: false,
            reason,
            message,
            remedy: remedy.into(),
        });
    }
}
