//! Stored objects as files, the state of a server's own files, and the changes that it holds.

use nodeherd_core::change::Harm;
use nodeherd_core::gitops::{FilesVerdict, SyncStatus};
use nodeherd_core::hosts::Fleet;
use nodeherd_core::model::access::Caller;
use nodeherd_core::model::cluster::{ClusterState, Lifecycle};
use nodeherd_core::model::name::{Name, Owner};
use nodeherd_core::model::spec::GroupSpec;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::common::texts;
use super::words::HazardKind;
use crate::file::encode;
use crate::manifest::API_VERSION;

/// Stored objects, as a `List` that a file can hold.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Export {
    /// Always `nodeherd.io/v1`.
    pub api_version: String,
    /// Always `List`.
    pub kind: String,
    /// The objects.
    #[schema(value_type = Vec<Object>)]
    pub items: Vec<Value>,
    /// What is left out, or needs a look.
    pub warnings: Vec<String>,
}

impl Default for Export {
    fn default() -> Self {
        Self { api_version: API_VERSION.into(), kind: "List".into(), items: Vec::new(), warnings: Vec::new() }
    }
}

impl Export {
    /// Adds a cluster with its declared groups, rules and operations. A tenant gets only the groups and rules.
    pub fn add_cluster(&mut self, state: &ClusterState, caller: &Caller) {
        let cluster = &state.cluster.name;
        if caller.grant.project.is_none() {
            self.add(encode::cluster(&state.cluster), &format!("cluster {cluster}"), caller);
        }
        for group in state.groups.values().filter(|group| group.life != Lifecycle::Deleting) {
            let mut warn =
                |what: &str| self.warnings.push(format!("group {} of {cluster}: {what}", group.name));
            let spec = group.in_force().filter(|_| group.life == Lifecycle::Declared);
            match (group.spec.label_faults().next(), spec) {
                (Some(fault), Some(_)) => warn(&format!("its last valid revision is given, since {fault}")),
                (Some(fault), None) => warn(&format!("it is left out, since {fault}")),
                (None, _) => {}
            }
            for key in spec.iter().flat_map(|spec| encode::outdated_settings(spec)) {
                warn(&format!("{key} is left out of its labels, since the field of that name has changed"));
            }
            if let Some(spec) = spec {
                let what = format!("group {} of {cluster}", group.name);
                // Applied again, it must not undo a resize.
                let node_count = state.scale_of(&group.name).and(state.size_of(group)).or(spec.node_count);
                self.add(
                    encode::group(Some(cluster), &group.name, &GroupSpec { node_count, ..spec.clone() }),
                    &what,
                    caller,
                );
            }
        }
        self.items
            .extend(state.rules.values().map(|rule| encode::rule(Some(cluster), &rule.name, &rule.spec)));
        let operations = state.cluster.operations.values().filter(|_| caller.grant.project.is_none());
        self.items
            .extend(operations.map(|operation| encode::operation(cluster, &operation.name, &operation.spec)));
    }

    /// User data may hold secrets, and an object without it would replace every machine.
    fn add(&mut self, object: Value, what: &str, caller: &Caller) {
        for field in encode::user_data(&object).filter_map(|path| path.rsplit('.').next()) {
            if !caller.is_admin() {
                return self
                    .warnings
                    .push(format!("{what}: it is left out, since only an admin reads {field}"));
            }
            self.warnings.push(format!("{what}: check its {field} for secrets before you share it"));
        }
        self.items.push(object);
    }

    /// Adds the host groups and projects.
    pub fn add_fleet(&mut self, fleet: &Fleet) {
        self.items.extend(encode::fleet(fleet));
    }
}

/// A hazard of a change. A command asks about it, and `serve -f` holds the change until the files approve it.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct HoldBody {
    /// The group or rule that it is made for: `group/NAME` or `rule/NAME`.
    pub owner: String,
    /// What is dangerous about it.
    pub hazard: HazardKind,
    /// What it does.
    pub message: String,
    /// Where.
    pub nodes: Vec<String>,
    /// The code for the annotation `nodeherd.io/approve`. It is empty where no annotation can approve it.
    pub approval: String,
    /// Whether the files have the object. If not, any other can carry the annotation.
    pub declared: bool,
    /// Whether they carry it.
    pub approved: bool,
}

impl From<Harm> for HoldBody {
    fn from(Harm { owner, kind, message, nodes, approval, is_declared, is_approved }: Harm) -> Self {
        Self {
            owner: owner.to_string(),
            hazard: kind.into(),
            message,
            nodes,
            approval,
            declared: is_declared,
            approved: is_approved,
        }
    }
}

/// What has come of a server's files.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum FilesState {
    /// They have yet to be read.
    Unread,
    /// They are stored.
    InForce,
    /// They wait for approvals.
    Held,
    /// They are wrong.
    Refused,
    /// A cluster or the store is in the way, and they are tried again.
    Failing,
}

/// How the files of `serve -f` stand.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct FilesBody {
    /// A hash of the objects that were last judged, however they are spread over files. If the
    /// files are faulty by themselves, it is a hash of their text.
    pub digest: String,
    /// The same for each file.
    pub file_digests: Vec<String>,
    /// What came of them.
    pub state: FilesState,
    /// Why they are not in force.
    pub reason: Option<String>,
    /// The clusters for which they are.
    pub clusters: Vec<String>,
    /// Groups and rules that they no longer have, and that are still in force.
    pub dropped: Vec<Dropped>,
    /// Whether the server also follows the objects in a cluster's API. Those say for themselves how they stand.
    #[serde(default)]
    pub crds: bool,
}

/// A group or rule that has outlived its file.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Dropped {
    /// Its cluster.
    pub cluster: String,
    /// `group/NAME` or `rule/NAME`.
    pub owner: String,
}

impl FilesBody {
    /// Shows a reading.
    pub fn new(
        SyncStatus { digest, file_digests, verdict }: SyncStatus,
        dropped: &[(Name, Owner)],
        crds: bool,
    ) -> Self {
        let clusters =
            if let FilesVerdict::InForce(clusters) = &verdict { texts(clusters) } else { Vec::new() };
        let (state, reason) = match verdict {
            FilesVerdict::Unread => (FilesState::Unread, None),
            FilesVerdict::InForce(_) => (FilesState::InForce, None),
            FilesVerdict::Held(reason) => (FilesState::Held, Some(reason)),
            FilesVerdict::Refused(reason) => (FilesState::Refused, Some(reason)),
            FilesVerdict::Failing(reason) => (FilesState::Failing, Some(reason)),
        };
        let dropped = dropped
            .iter()
            .map(|(cluster, owner)| Dropped { cluster: cluster.to_string(), owner: owner.to_string() });
        Self { digest, file_digests, state, reason, clusters, dropped: dropped.collect(), crds }
    }
}
