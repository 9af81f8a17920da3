//! Clusters.

use nodeherd_core::model::cluster::{ClusterState, Secret};
use nodeherd_core::model::name::{DEFAULT_MASTER, Name, Owner};
use nodeherd_core::model::problem::{Kind, Problem};
use nodeherd_core::model::spec::ClusterSpec;
use nodeherd_core::status::cluster_condition;
use nodeherd_core::validate::MAX_NAMES;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::common::time;
use super::drain::{DrainBody, WaitBody};
use super::status::magnum_status;
use super::{HeldBody, Link, PoolBody, Strings};
use crate::decode::{Place, Report};
use crate::manifest;

/// A cluster. Magnum's fields about making a cluster are null.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ClusterBody {
    /// Its id.
    pub uuid: String,
    /// Its name.
    pub name: String,
    /// The tenant that owns it.
    pub project_id: String,
    /// The address of its API server.
    pub api_address: String,
    /// The UID of its `kube-system` namespace.
    pub kubernetes_uid: String,
    /// Where its Nodes come from.
    pub driver: String,
    /// Its name in the metadata of its machines.
    pub technical_id: String,
    /// The image of the groups that name none.
    pub image_id: Option<String>,
    /// How many workers it has.
    pub node_count: usize,
    /// How many control-plane Nodes it has.
    pub master_count: usize,
    /// The settings that its groups inherit.
    pub labels: Strings,
    /// A new Node keeps the gate taint until it matches this selector.
    pub gate_until: Option<String>,
    /// How long after its creation a Node is let through without matching.
    pub gate_timeout: String,
    /// Such as `UPDATE_COMPLETE`.
    pub status: String,
    /// What is missing or wrong.
    pub status_reason: Option<String>,
    /// `HEALTHY`, `UNHEALTHY`, or `UNKNOWN` while it cannot be seen.
    pub health_status: String,
    /// Why, by Node or under `api`.
    pub health_status_reason: Strings,
    /// The changes in the server's files that are not in force.
    #[serde(default)]
    pub holds: Vec<HeldBody>,
    /// Always null.
    pub cluster_template_id: Option<String>,
    /// Always null.
    pub keypair: Option<String>,
    /// The flavor of the groups that name none.
    pub flavor_id: Option<String>,
    /// Always null.
    pub master_flavor_id: Option<String>,
    /// Links to it.
    pub links: Vec<Link>,
    /// When it was registered.
    pub created_at: String,
    /// When its settings last changed.
    pub updated_at: Option<String>,
}

impl ClusterBody {
    /// Shows a cluster, never its kubeconfig. `base` is the server's URL.
    pub fn new(state: &ClusterState, base: &str) -> Self {
        let cluster = &state.cluster;
        let status = &state.status;
        let condition = cluster_condition(state);
        let master_count = state.group(DEFAULT_MASTER).map_or(0, |group| status.members(&group.owner()));
        let (health, reasons) = match &status.error {
            Some(outage) => ("UNKNOWN", [("api".to_owned(), outage.message.clone())].into()),
            None if status.generation == 0 || status.waiting.is_some() => ("UNKNOWN", Strings::new()),
            None if status.all.failed > 0 => ("UNHEALTHY", status.all.failures.iter().cloned().collect()),
            None => ("HEALTHY", Strings::new()),
        };
        Self {
            uuid: cluster.uuid.clone(),
            name: cluster.name.to_string(),
            project_id: cluster.project.to_string(),
            api_address: cluster.api_address.clone(),
            kubernetes_uid: cluster.uid.clone(),
            driver: cluster.spec.driver.name().into(),
            technical_id: state.technical_id(),
            image_id: cluster.spec.image_id.clone(),
            node_count: status.all.nodes.saturating_sub(master_count),
            master_count,
            labels: cluster.spec.labels.clone(),
            gate_until: cluster.spec.gate_until.as_ref().map(ToString::to_string),
            gate_timeout: cluster.spec.gate_timeout.to_string(),
            status: magnum_status(condition.operation, condition.phase()),
            status_reason: condition.message,
            health_status: health.into(),
            health_status_reason: reasons,
            holds: cluster.holds.iter().map(Into::into).collect(),
            cluster_template_id: None,
            keypair: None,
            flavor_id: cluster.spec.flavor_id.clone(),
            master_flavor_id: None,
            links: Link::pair(base, &format!("/clusters/{}", cluster.uuid)),
            created_at: time(cluster.created_at),
            updated_at: cluster.updated_at.map(time),
        }
    }
}

/// A page of clusters.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ClusterList {
    /// The clusters.
    pub clusters: Vec<ClusterBody>,
    /// The URL of the next page, if there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
}

/// The registration of a cluster that already runs.
#[derive(Clone, Default, Serialize, ToSchema)]
pub struct ClusterPost {
    /// Its name.
    pub name: String,
    /// The text of a kubeconfig, whose current context is used. Over TCP it must be self-contained.
    pub kubeconfig: String,
    /// The tenant that owns it: with Keystone, a project id.
    pub project: Option<String>,
    /// The settings that its groups inherit.
    pub labels: Option<Strings>,
    /// A new Node keeps the gate taint until it matches this selector.
    pub gate_until: Option<String>,
    /// How long after its creation a Node is let through without matching.
    pub gate_timeout: Option<String>,
    /// The driver of its groups: `existing` or `lxd`. The others are declared in a file.
    #[schema(pattern = "^(existing|lxd)$")]
    pub driver: Option<String>,
    /// The flavor of the groups that name none.
    pub flavor_id: Option<String>,
    /// The image of the groups that name none.
    pub image_id: Option<String>,
}

impl ClusterPost {
    /// Reads a body of this shape: the name, kubeconfig, project and settings.
    pub fn decode(body: &Value) -> Result<(Name, Secret, Name, ClusterSpec), Vec<Problem>> {
        Report::body(body, |fields| {
            let name = fields.require("name").and_then(|name| name.parse(Kind::Malformed));
            // Read by hand, since a reader's message would quote what it found.
            let kubeconfig = fields.require("kubeconfig").and_then(|place| {
                let text = body.get("kubeconfig").and_then(Value::as_str).map(Secret::new);
                text.or_else(|| {
                    place.refuse(Kind::Malformed, "expected the text of a kubeconfig");
                    None
                })
            });
            let project = fields
                .read("project", |place| place.parse(Kind::Malformed))
                .unwrap_or_else(Name::default_project);
            let written: manifest::ClusterSpec =
                manifest::read(fields, &["kubeconfig", "context", "uid", "project"])?;
            let spec = written.finish(fields.place());
            if let Some(place) = fields.take_credentials().first().map(|_| fields.place()) {
                place.refuse(
                    Kind::Malformed,
                    "a cluster with credentials is declared in a file; use `nodeherd apply`",
                );
            }
            Some((name?, kubeconfig?, project, spec))
        })
    }
}

/// A request to change a group's size.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Resize {
    /// The new size.
    pub node_count: u32,
    /// The group, by name or uuid. The default is `default-worker`.
    pub nodegroup: Option<String>,
    /// The Nodes to remove first.
    pub nodes_to_remove: Option<Vec<String>>,
}

impl Resize {
    /// Reads a body of this shape.
    pub fn decode(body: &Value) -> Result<Self, Vec<Problem>> {
        Report::body(body, |fields| {
            let node_count = fields.require("node_count").and_then(|count| count.number(0));
            let nodegroup = fields.read("nodegroup", Place::text).map(Into::into);
            let nodes_to_remove = fields.read("nodes_to_remove", |place| {
                place.items(MAX_NAMES)?.iter().map(|node| node.text().map(Into::into)).collect()
            });
            Some(Self { node_count: node_count?, nodegroup, nodes_to_remove })
        })
    }
}

/// How far a cluster's Nodes are from what is declared.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Progress {
    /// The cluster's generation, which grows with each change and each apply.
    pub generation: u64,
    /// The generation that the counts below are about.
    pub observed_generation: u64,
    /// How many Nodes it has.
    pub nodes: usize,
    /// How many are yet to be written.
    pub pending: usize,
    /// How many of those wait for their batch, or for their turn to be drained.
    #[serde(default)]
    pub queued: usize,
    /// How many of the queued ones wait for a maintenance window.
    #[serde(default)]
    pub scheduled: usize,
    /// Some of the Nodes that are out of service or blocked on their way there, for whatever reason.
    #[serde(default)]
    pub drains: std::collections::BTreeMap<String, DrainBody>,
    /// The groups whose Nodes wait for a window or for the budget.
    #[serde(default)]
    pub waits: std::collections::BTreeMap<String, WaitBody>,
    /// Some of the Nodes that are being drained for a NoExecute taint, with what each waits for.
    #[serde(default)]
    pub draining: Strings,
    /// Those of them with an eviction that is refused.
    #[serde(default)]
    pub blocked: Vec<String>,
    /// Whether all that is pending waits behind a drain that has failed.
    #[serde(default)]
    pub jammed: bool,
    /// The groups that are paused with something still to change.
    #[serde(default)]
    pub paused_groups: Vec<String>,
    /// The groups that are between two batches, with the time of the next.
    #[serde(default)]
    pub next_batches: Strings,
    /// How many keep the gate until their facts arrive.
    pub gated: usize,
    /// How many are out of step and paused.
    pub paused: usize,
    /// How many cannot be brought into step.
    pub failed: usize,
    /// The first few of those, each with its reason.
    pub failures: Strings,
    /// The groups and rules that have any of those.
    #[serde(default)]
    pub failed_objects: Vec<String>,
    /// Whether a command with no server has stopped only since its plan is out of date.
    #[serde(default)]
    pub needs_new_plan: bool,
    /// Why the cluster cannot be seen or written.
    pub error: Option<String>,
    /// The generation that the error stopped.
    pub error_generation: Option<u64>,
    /// What is being waited for.
    pub waiting: Option<String>,
    /// Deleted groups and rules whose keys are not yet known to be off every Node.
    pub shedding: Vec<String>,
    /// How the machines of each group that makes them stand.
    #[serde(default)]
    pub machines: std::collections::BTreeMap<String, PoolBody>,
}

impl From<&ClusterState> for Progress {
    fn from(state: &ClusterState) -> Self {
        let status = &state.status;
        let all = &state.status.all;
        let has_more = |group: &&Name| {
            status.sources.get(&Owner::Group((*group).clone())).is_some_and(|counts| counts.paused > 0)
                || status.pools.get(*group).is_some_and(|pool| pool.outdated > 0)
        };
        Self {
            generation: state.cluster.generation,
            observed_generation: status.generation,
            nodes: all.nodes,
            pending: all.pending,
            queued: all.queued,
            jammed: status.is_blocked(None),
            paused_groups: state.cluster.paused.iter().filter(has_more).map(ToString::to_string).collect(),
            scheduled: all.scheduled,
            drains: status.drains.iter().map(|(node, drain)| (node.clone(), drain.into())).collect(),
            waits: status.waits.iter().map(|(group, waiting)| (group.to_string(), waiting.into())).collect(),
            draining: status.taint_drains().map(|(node, drain)| (node.clone(), drain.text.clone())).collect(),
            blocked: status
                .taint_drains()
                .filter(|(_, drain)| drain.is_blocked)
                .map(|(node, _)| node.clone())
                .collect(),
            next_batches: status
                .awaited_batches()
                .map(|(group, next)| (group.to_string(), format!("{:.0}", next.at)))
                .collect(),
            gated: all.gated,
            paused: all.paused,
            failed: all.failed,
            failures: all.failures.iter().cloned().collect(),
            failed_objects: status
                .sources
                .iter()
                .filter(|(_, counts)| counts.failed > 0)
                .map(|(owner, _)| owner.to_string())
                .collect(),
            needs_new_plan: status.error.as_ref().is_some_and(|outage| outage.needs_new_plan),
            error: status.error.as_ref().map(|outage| outage.message.clone()),
            error_generation: status.error.as_ref().map(|outage| outage.generation),
            waiting: status.waiting.clone(),
            shedding: state.cluster.retired.iter().map(ToString::to_string).collect(),
            machines: status.pools.iter().map(|(group, pool)| (group.to_string(), pool.into())).collect(),
        }
    }
}
