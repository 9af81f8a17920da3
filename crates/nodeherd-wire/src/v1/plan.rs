//! The reply of `/v1/plan` and `/v1/apply`.

use nodeherd_core::edit::EditOutcome;
use nodeherd_core::hosts::FleetChange;
use nodeherd_core::input::ObjectStanding;
use nodeherd_core::model::name::Owner;
use nodeherd_core::plan::{Change, SourceSummary, Summary};
use nodeherd_core::preview::{ClusterPreview, Preview};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::words::{KeyAction, KeyKind, ObjectAction, Severity, SourceKind};
use super::{HoldBody, ImpactBody, MachinePlan, NOT_JUDGED, ObjectState, ProblemBody};

/// What a set of objects would do, or has set in motion.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Plan {
    /// Stands for what was stored when the plan was made, and for its hazards. See `confirm`.
    pub fingerprint: String,
    /// Stands for its hazards, if it has any. Send it back as `Nodeherd-Consent: agreed=AGREEMENT`.
    #[serde(default)]
    pub agreement: Option<String>,
    /// Of a write that is not a set of objects: what it would store, in the words of the audit log.
    #[serde(default)]
    pub changes: Vec<String>,
    /// The running instances that a drain would stop in order to move them, each as `PROJECT/NAME`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stops: Vec<String>,
    /// Doubtful things in the objects.
    pub warnings: Vec<ProblemBody>,
    /// Each cluster that the objects name.
    pub clusters: Vec<ClusterPlan>,
    /// Each host group and project that the objects declare.
    #[serde(default)]
    pub fleet: Vec<FleetPlan>,
}

impl From<Preview> for Plan {
    fn from(Preview { fingerprint, agreement, changes, stops, problems, clusters, fleet }: Preview) -> Self {
        Self {
            fingerprint,
            agreement,
            changes,
            stops,
            warnings: problems.iter().map(|(index, problem)| ProblemBody::new(*index, problem)).collect(),
            clusters: clusters.into_iter().map(Into::into).collect(),
            fleet: fleet.into_iter().map(Into::into).collect(),
        }
    }
}

/// The plan for one host group or project.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct FleetPlan {
    /// `HostGroup` or `Project`.
    pub kind: String,
    /// Its name.
    pub name: String,
    /// What happens to it.
    pub action: ObjectAction,
    /// The hosts, settings and description that it gains.
    pub added: Vec<String>,
    /// Those that it loses.
    pub removed: Vec<String>,
}

impl From<FleetChange> for FleetPlan {
    fn from(FleetChange { kind, name, outcome, added, removed }: FleetChange) -> Self {
        Self { kind: kind.into(), name, action: outcome.into(), added, removed }
    }
}

/// The plan for one cluster.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct ClusterPlan {
    /// Its name.
    pub name: String,
    /// The address of its API server.
    pub api_address: String,
    /// Why it could not be planned. Nothing is then stored for it, and the other clusters go on.
    pub error: Option<String>,
    /// Why an apply from here would be refused.
    pub managed_elsewhere: Option<String>,
    /// What happens to the stored cluster.
    pub action: ObjectAction,
    /// After an apply: the generation to wait for at `/v1/clusters/{cluster}/progress`.
    pub generation: Option<u64>,
    /// How many Nodes it has.
    pub node_count: usize,
    /// The Nodes that are written to.
    pub nodes_to_write: Vec<String>,
    /// The Nodes that are out of step and are not written to, since they are paused or at fault.
    #[serde(default)]
    pub nodes_stuck: Vec<String>,
    /// Its groups, then its rules, then its operations.
    pub sources: Vec<SourcePlan>,
    /// What there is to know about Nodes.
    pub notes: Vec<PlanNote>,
    /// The machines that are made, replaced and deleted.
    #[serde(default)]
    pub machines: Vec<MachinePlan>,
    /// Its hazards.
    #[serde(default)]
    pub holds: Vec<HoldBody>,
    /// What it does to pods. Null if no Node changes in a way that a pod can tell.
    #[serde(default)]
    pub impact: Option<ImpactBody>,
    /// How the request's groups and rules stand as objects in the cluster's API. Null unless it was compared with those.
    #[serde(default)]
    pub objects: Option<Vec<ObjectPlan>>,
}

impl ClusterPlan {
    /// The operations that the request names, and that have yet to finish on some Nodes.
    pub fn pending_operations(&self) -> impl Iterator<Item = &SourcePlan> {
        self.sources
            .iter()
            .filter(|source| source.kind == SourceKind::Operation && source.named && !source.nodes.is_empty())
    }
}

/// A group or rule of a request, as an object in the cluster's API.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ObjectPlan {
    /// `group/NAME` or `rule/NAME`.
    pub object: String,
    /// How it stands. Null unless the object has the request's spec.
    pub state: Option<ObjectState>,
    /// The same, for people.
    pub message: String,
}

impl ObjectPlan {
    fn new((owner, standing): (Owner, ObjectStanding)) -> Self {
        let (state, message) = match standing {
            ObjectStanding::NotApplied => (None, "it has not been applied to the cluster".into()),
            ObjectStanding::NotJudged => (Some(ObjectState::Reconciling), NOT_JUDGED.into()),
            ObjectStanding::Judged(reason, message) => (Some(reason.into()), message),
        };
        Self { object: owner.to_string(), state, message }
    }
}

/// The plan for one group or rule.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct SourcePlan {
    /// Whether it is a group, a rule or an operation.
    pub kind: SourceKind,
    /// Its name.
    pub name: String,
    /// What happens to the stored object.
    pub action: ObjectAction,
    /// Whether the request names it.
    #[serde(default)]
    pub named: bool,
    /// Whether Nodes carry it already. It is then not new to the cluster, even if it is to this store.
    #[serde(default)]
    pub on_nodes: bool,
    /// Its members. For an operation, the Nodes on which it has yet to finish.
    pub nodes: Vec<String>,
    /// Members that come from another group, by that group.
    pub arriving: std::collections::BTreeMap<String, Vec<String>>,
    /// What happens to keys for its sake.
    pub changes: Vec<PlanChange>,
}

/// One change, on some Nodes.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct PlanChange {
    /// What happens to the key.
    pub action: KeyAction,
    /// Whether it is a label, a taint or an annotation.
    pub kind: KeyKind,
    /// `KEY` for a label or an annotation, and `KEY:EFFECT` for a taint.
    pub key: String,
    /// The value before.
    pub from: Option<String>,
    /// The value afterwards.
    pub to: Option<String>,
    /// Whether it can evict running pods.
    pub evicts: bool,
    /// Where.
    pub nodes: Vec<String>,
}

/// One remark, about some Nodes.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct PlanNote {
    /// How much it matters.
    pub severity: Severity,
    /// The remark.
    pub message: String,
    /// The Nodes.
    pub nodes: Vec<String>,
}

impl From<ClusterPreview> for ClusterPlan {
    fn from(preview: ClusterPreview) -> Self {
        let notes = preview.summary.iter().flat_map(|summary| &summary.notes).map(|(note, nodes)| PlanNote {
            severity: preview.severity_of(note, nodes).into(),
            message: note.to_string(),
            nodes: nodes.clone(),
        });
        let notes = notes.collect();
        let ClusterPreview {
            name,
            api_address,
            outcome,
            outcomes,
            summary,
            harms,
            impact,
            machines,
            managed_elsewhere,
            generation,
            objects,
            ..
        } = preview;
        let (mut summary, error) =
            summary.map_or_else(|error| (Summary::default(), Some(error)), |summary| (summary, None));
        for owner in outcomes
            .keys()
            .cloned()
            .chain(machines.iter().map(|forecast| Owner::Group(forecast.group.clone())))
        {
            summary.sources.entry(owner).or_default();
        }

        let sources = summary.sources.into_iter().map(|(owner, source)| SourcePlan {
            on_nodes: summary.recorded.contains(&owner),
            ..SourcePlan::new(&owner, outcomes.get(&owner), source)
        });
        Self {
            name: name.to_string(),
            api_address,
            error,
            managed_elsewhere,
            action: outcome.into(),
            generation,
            node_count: summary.nodes,
            nodes_to_write: summary.written,
            sources: sources.collect(),
            nodes_stuck: summary.stuck,
            notes,
            machines: machines.into_iter().map(Into::into).collect(),
            holds: harms.into_iter().map(Into::into).collect(),
            impact: impact.map(Into::into),
            objects: objects.map(|objects| objects.into_iter().map(ObjectPlan::new).collect()),
        }
    }
}

impl SourcePlan {
    fn new(owner: &Owner, outcome: Option<&EditOutcome>, source: SourceSummary) -> Self {
        Self {
            kind: owner.into(),
            name: owner.name().to_string(),
            action: outcome.copied().map_or(ObjectAction::None, Into::into),
            named: outcome.is_some(),
            on_nodes: false,
            nodes: source.nodes,
            arriving: source.arriving,
            changes: source
                .changes
                .into_iter()
                .map(|(change, nodes)| PlanChange::new(change, nodes))
                .collect(),
        }
    }
}

impl PlanChange {
    /// The key with a value, as kubectl spells it. An annotation's is quoted, and whole.
    pub fn with_value(&self, value: &str) -> String {
        match self.key.split_once(':') {
            _ if self.kind == KeyKind::Annotation => format!("{}={value:?}", self.key),
            Some(_) if value.is_empty() => self.key.clone(),
            Some((key, effect)) => format!("{key}={value}:{effect}"),
            None => format!("{}={value}", self.key),
        }
    }
    fn new(change: Change, nodes: Vec<String>) -> Self {
        Self {
            action: change.action.into(),
            kind: (&change.key).into(),
            key: change.key.to_string(),
            evicts: change.evicts(),
            from: change.from,
            to: change.to,
            nodes,
        }
    }
}
