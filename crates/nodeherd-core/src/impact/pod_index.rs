//! The pods and workloads of a cluster, taken in one at a time and in any order.
//!
//! Equal constraints are kept once.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use jiff::Timestamp;

use super::objects::{BudgetObject, Metadata, NAME_LENGTH, NamespaceObject, printable};
use super::pod_spec::PodSpec;
use super::resource::{Gap, Resource};
use super::storage::{BoundClaim, Storage};
use super::workload_objects::{PodObject, WorkloadObject};
use crate::model::node::NodeLabels;

const REVISION: &str = "controller-revision-hash";
const ERROR_LENGTH: usize = 1000;

/// Stands for what is only ever compared, in little room.
fn mark(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// What pods are grouped by: the last of their controllers that is worth naming, or a pod that has none.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WorkloadId {
    /// Its namespace.
    pub namespace: String,
    /// Its kind. One that is not Kubernetes' own has its API group: `Rollout.argoproj.io`.
    pub kind: String,
    /// Its name.
    pub name: String,
}

impl fmt::Display for WorkloadId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}

impl WorkloadId {
    fn of(resource: Resource, metadata: &Metadata) -> Self {
        Self {
            namespace: metadata.namespace.clone(),
            kind: resource.kind().into(),
            name: metadata.name.clone(),
        }
    }

    fn controller(metadata: &Metadata) -> Option<Self> {
        let owner = metadata.owner_references.iter().find(|owner| owner.controller)?;
        let kind = match owner.api_version.split_once('/') {
            None | Some(("apps" | "batch", _)) => owner.kind.clone(),
            Some((group, _)) => format!("{}.{group}", owner.kind),
        };
        let kind = printable(kind, NAME_LENGTH);
        Some(Self { namespace: metadata.namespace.clone(), kind, name: owner.name.clone() })
    }

    /// Whether it is a pod that nothing would make again.
    pub fn is_bare(&self) -> bool {
        self.kind == Resource::Pods.kind()
    }

    /// Whether it is of a kind whose templates are listed.
    fn is_listed(&self) -> bool {
        Resource::WORKLOADS.iter().any(|resource| resource.kind() == self.kind)
    }

    /// Whether its pods belong to their Nodes, which a drain leaves them on.
    pub(super) fn is_daemon(&self) -> bool {
        self.kind.split('.').next() == Some(Resource::DaemonSets.kind())
    }
}

/// A pod that has neither ended nor been deleted.
pub(super) struct Pod {
    pub name: String,
    /// It is empty until the pod is scheduled.
    pub node: Arc<str>,
    pub claims: Box<[String]>,
    /// Whether it stands for a static pod, which its kubelet runs whatever becomes of it.
    pub is_mirror: bool,
    pub controller: Arc<WorkloadId>,
    pub spec: usize,
    pub labels: NodeLabels,
    pub is_pending: bool,
    pub is_ready: bool,
}

/// The pods of one controller.
#[derive(Default)]
struct ControllerPods {
    pods: usize,
    /// The constraints of those that a scheduler has yet to place, or that would be made again.
    specs: BTreeSet<usize>,
    /// The constraints of those that are terminating.
    parting: BTreeSet<usize>,
    /// The newest pod of each revision, even if it has ended. It shows what admission adds.
    samples: Vec<Sample>,
}

struct Sample {
    /// The mark of its revision, if it is a StatefulSet's.
    revision: Option<u64>,
    newest: (Option<Timestamp>, usize),
}

impl ControllerPods {
    fn sample(&mut self, sample: Sample) {
        if let Some(old) = self.samples.iter_mut().find(|other| other.revision == sample.revision) {
            old.newest = old.newest.max(sample.newest);
        } else {
            self.samples.reserve_exact(1);
            self.samples.push(sample);
        }
    }
}

/// A workload, with the pods of all its controllers.
#[derive(Default)]
pub(super) struct Workload {
    pub pods: usize,
    /// What its next pods will ask for.
    pub specs: BTreeSet<usize>,
}

/// What has been listed of a cluster.
#[derive(Default)]
pub struct PodIndex {
    node_names: HashSet<Arc<str>>,
    /// Claims, volumes and attach limits.
    pub storage: Storage,
    /// The labels of each namespace.
    pub(super) namespaces: HashMap<String, NodeLabels>,
    spec_ids: HashMap<Arc<PodSpec>, usize>,
    pub(super) specs: Vec<Arc<PodSpec>>,
    by_controller: HashMap<Arc<WorkloadId>, ControllerPods>,
    /// The controllers of ReplicaSets, ReplicationControllers and Jobs, and the mark of the template
    /// that each was given.
    parents: HashMap<WorkloadId, (WorkloadId, Option<u64>)>,
    /// The mark of each StatefulSet's present revision.
    revisions: HashMap<WorkloadId, u64>,
    /// With None for one that makes no more pods.
    templates: HashMap<WorkloadId, Option<usize>>,
    pub(super) pods: Vec<Pod>,
    pub(super) budgets: Vec<BudgetObject>,
    gaps: BTreeSet<Gap>,
}

impl PodIndex {
    fn share(&mut self, spec: PodSpec) -> usize {
        if let Some(id) = self.spec_ids.get(&spec) {
            return *id;
        }
        let id = self.specs.len();
        let spec = Arc::new(spec);
        self.spec_ids.insert(spec.clone(), id);
        self.specs.push(spec);
        id
    }

    /// Takes in a pod. One that has ended or is terminating is past harm, and only tells what the next
    /// will ask for.
    pub fn add_pod(&mut self, PodObject { metadata, mut spec, status }: PodObject) {
        let has_ended = matches!(status.phase.as_str(), "Succeeded" | "Failed");
        let is_terminating = metadata.deletion_timestamp.is_some();
        let is_live = !has_ended && !is_terminating;
        let is_mirror = metadata.annotations.mirror.is_some();
        let controller = WorkloadId::controller(&metadata).filter(|_| !is_mirror);
        let tells = |workload: &WorkloadId| {
            !workload.is_daemon() && !workload.is_bare() && (is_terminating || workload.is_listed())
        };
        if !(is_live || controller.as_ref().is_some_and(tells)) {
            return;
        }
        let node = std::mem::take(&mut spec.node_name);
        let controller = Arc::new(controller.unwrap_or_else(|| WorkloadId::of(Resource::Pods, &metadata)));
        let is_settled = controller.is_daemon() || (controller.is_bare() && !node.is_empty());
        if controller.is_daemon() {
            // Each of its pods has an affinity of its own, which only names its Node.
            spec.terms = None;
        }
        spec.merge_label_keys(&metadata.labels);
        let claims = std::mem::take(&mut spec.claims).into();
        let spec = self.share(spec);
        let entry = self.by_controller.entry(controller);
        let controller = entry.key().clone();
        let siblings = entry.or_default();
        if !is_settled && controller.is_listed() {
            let is_revised = controller.kind == Resource::StatefulSets.kind();
            let revision = metadata.labels.get(REVISION).filter(|_| is_revised).map(mark);
            siblings.sample(Sample { revision, newest: (metadata.creation_timestamp, spec) });
        }
        if !is_live {
            siblings.parting.extend(is_terminating.then_some(spec));
            return;
        }
        siblings.pods += 1;
        siblings.specs.extend((!is_settled).then_some(spec));
        let node = self.node_names.get(node.as_str()).cloned().unwrap_or_else(|| node.into());
        self.node_names.insert(node.clone());
        let is_pending = status.phase == "Pending";
        let is_ready = status.is("Ready");
        self.pods.push(Pod {
            name: metadata.name,
            node,
            claims,
            is_mirror,
            controller,
            spec,
            labels: metadata.labels.into(),
            is_pending,
            is_ready,
        });
    }

    /// Takes in one of [`Resource::WORKLOADS`].
    pub fn add_workload(
        &mut self,
        resource: Resource,
        WorkloadObject { metadata, spec, status }: WorkloadObject,
    ) {
        let id = WorkloadId::of(resource, &metadata);
        let template = spec.into_pod();
        self.revisions.extend(status.update_revision.as_ref().map(|revision| (id.clone(), mark(revision))));
        let is_revision = matches!(resource, Resource::ReplicaSets | Resource::ReplicationControllers);
        if let Some(parent) =
            WorkloadId::controller(&metadata).filter(|_| is_revision || resource == Resource::Jobs)
        {
            self.parents.insert(id.clone(), (parent, template.as_ref().map(mark)));
            // Most are old revisions, which will never run again.
            if is_revision {
                return;
            }
        }
        let is_over = metadata.deletion_timestamp.is_some()
            || (resource == Resource::Jobs && (status.is("Complete") || status.is("Failed")));
        let template = template.filter(|_| !is_over).map(|spec| self.share(spec));
        self.templates.insert(id, template);
    }

    /// Takes in a disruption budget.
    pub fn add_budget(&mut self, budget: BudgetObject) {
        self.budgets.push(budget);
    }

    /// Takes note of a listing that failed, at once or part of the way.
    pub fn add_gap(&mut self, gap: Gap) {
        self.gaps.insert(Gap { error: gap.error.map(|error| printable(error, ERROR_LENGTH)), ..gap });
    }

    /// The listings that failed.
    pub fn gaps(&self) -> Vec<Gap> {
        self.gaps.iter().cloned().collect()
    }

    /// Takes in a namespace.
    pub fn add_namespace(&mut self, NamespaceObject { metadata }: NamespaceObject) {
        self.namespaces.insert(metadata.name, metadata.labels.into());
    }

    /// Whether any pod has a claim, so that [`Resource::STORAGE`] is needed.
    pub fn has_claims(&self) -> bool {
        self.pods.iter().any(|pod| !pod.claims.is_empty())
    }

    /// Whether any pod picks namespaces by their labels.
    pub fn needs_namespaces(&self) -> bool {
        self.specs.iter().any(|spec| spec.reads_namespaces())
    }

    pub(super) fn lacks(&self, resource: Resource) -> bool {
        self.gaps.iter().any(|gap| gap.resource == resource)
    }

    /// The claims of a pod, each with its volume if it is bound.
    pub(super) fn claims_of<'a>(
        &'a self,
        pod: &'a Pod,
    ) -> impl Iterator<Item = (&'a str, Option<BoundClaim<'a>>)> {
        pod.claims.iter().map(|claim| (claim.as_str(), self.storage.bound(&pod.controller.namespace, claim)))
    }

    pub(super) fn root<'a>(&'a self, controller: &'a WorkloadId) -> &'a WorkloadId {
        self.parents.get(controller).map_or(controller, |(parent, _)| parent)
    }

    pub(super) fn daemon_sets(&self) -> BTreeMap<&WorkloadId, &PodSpec> {
        let daemons = self.templates.iter().filter(|(id, _)| id.is_daemon());
        daemons.filter_map(|(id, spec)| Some((id, &**self.specs.get((*spec)?)?))).collect()
    }

    pub(super) fn workloads(&self) -> BTreeMap<&WorkloadId, Workload> {
        let mut all = BTreeMap::<_, Workload>::new();
        let mut newest = HashMap::new();
        for (controller, siblings) in &self.by_controller {
            let root = self.root(controller);
            let workload = all.entry(root).or_default();
            workload.pods += siblings.pods;
            if !self.templates.contains_key(root) && !self.templates.contains_key(&**controller) {
                workload.specs.extend(&siblings.specs);
            }
            let current = self.revisions.get(root).copied();
            let samples =
                siblings.samples.iter().filter(|sample| current.is_none() || sample.revision == current);
            let given = self.parents.get(&**controller).and_then(|(_, template)| *template);
            let latest = newest.entry((root, given)).or_insert(None);
            *latest = samples.map(|sample| sample.newest).max().max(*latest);
        }
        // An operator may be about to make its only pod again. With a template, that needs no guess.
        let unknown =
            self.by_controller.iter().map(|(controller, siblings)| (self.root(controller), siblings));
        let parting: Vec<_> = unknown
            .filter(|(root, _)| !root.is_listed() && all.get(root).is_some_and(|workload| workload.pods == 0))
            .collect();
        for (root, siblings) in parting {
            all.entry(root).or_default().specs.extend(&siblings.parting);
        }
        for (id, template) in self.templates.iter().filter(|(id, _)| !id.is_daemon()) {
            let (Some(template), root) = (*template, self.root(id)) else { continue };
            // A pod of another template is outdated, however much it looks like this one with more added.
            let sources = [self.specs.get(template).map(|spec| mark(&**spec)), None];
            let sample =
                sources.into_iter().find_map(|given| *newest.get(&(root, given))?).map(|(_, spec)| spec);
            let admitted = sample.filter(|pod| self.extends(*pod, template));
            all.entry(root).or_default().specs.insert(admitted.unwrap_or(template));
        }
        all
    }

    /// Whether a pod is its template with more added, as admission plugins and webhooks add it. The next
    /// pod will then get the same.
    fn extends(&self, pod: usize, template: usize) -> bool {
        let (Some(pod), Some(template)) = (self.specs.get(pod), self.specs.get(template)) else {
            return false;
        };
        template.node_name.is_empty()
            && template.node_selector.iter().all(|(key, value)| pod.node_selector.get(key) == Some(value))
            && template.tolerations.iter().all(|toleration| pod.tolerations.contains(toleration))
            && (template.terms.is_none() || template.terms == pod.terms)
    }
}
