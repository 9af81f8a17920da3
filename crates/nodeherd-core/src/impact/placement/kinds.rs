//! Pods sorted into kinds, within which the scheduler cannot tell one from another.

use std::collections::{BTreeSet, HashMap};

use crate::impact::fit::{Constraints, SchedulerView};
use crate::impact::objects::LabelSelector;
use crate::impact::pod_index::{Pod, PodIndex, WorkloadId};
use crate::impact::pod_spec::{PodSpec, PodTerm, Spread, Unknown};
use crate::impact::resource::Resource;
use crate::impact::storage::{Volume, ZONE_LABELS};
use crate::model::node::NodeLabels;
use crate::model::selector::Requirement;

/// Something that a Node has only so much of.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Supply<'a> {
    Resource(&'a str),
    /// Attachments of this CSI driver.
    Attachments(&'a str),
}

/// A selector, parsed. One that is missing or unreadable matches nothing.
pub(super) struct Selection(Option<Vec<Requirement>>);

impl Selection {
    fn new(selector: Option<&LabelSelector>) -> Self {
        Self(selector.and_then(LabelSelector::parsed))
    }

    pub fn matches(&self, labels: &NodeLabels) -> bool {
        self.0.as_ref().is_some_and(|all| all.iter().all(|requirement| requirement.holds(labels)))
    }

    pub fn is_empty(&self) -> bool {
        self.0.as_ref().is_some_and(Vec::is_empty)
    }
}

/// The pods that a term of affinity or anti-affinity is about.
pub(super) struct Term<'a> {
    pub key: &'a str,
    pods: Selection,
    namespaces: Vec<&'a str>,
    more_namespaces: Selection,
}

impl<'a> Term<'a> {
    fn new(term: &'a PodTerm, own_namespace: &'a str) -> Self {
        let mut namespaces: Vec<_> = term.namespaces.iter().map(String::as_str).collect();
        if namespaces.is_empty() && term.namespace_selector.is_none() {
            namespaces.push(own_namespace);
        }
        Self {
            key: &term.topology_key,
            pods: Selection::new(term.label_selector.as_ref()),
            namespaces,
            more_namespaces: Selection::new(term.namespace_selector.as_ref()),
        }
    }

    pub fn matches(&self, kind: &PodKind<'_>) -> bool {
        let is_in_namespace = self.namespaces.contains(&kind.namespace())
            || self.more_namespaces.matches(&kind.namespace_labels);
        is_in_namespace && self.pods.matches(&kind.labels)
    }
}

/// One of a pod's volumes.
pub(super) struct Mount<'a> {
    pub claim: &'a str,
    volume: &'a Volume,
    affinity: Constraints,
}

impl Mount<'_> {
    pub fn reaches(&self, node: &SchedulerView) -> bool {
        self.affinity.selects(node)
    }

    /// A Node that names no zone or region at all is taken to be in the volume's.
    pub fn is_in_zone(&self, node: &SchedulerView) -> bool {
        let is_zoneless = || ZONE_LABELS.iter().all(|(key, _)| node.labels.get(key).is_none());
        let agrees = |((key, successor), zones): (&(&str, &str), &Option<String>)| {
            let own = || node.labels.get(key).or(node.labels.get(successor));
            zones.as_ref().is_none_or(|zones| zones.split("__").any(|zone| Some(zone.trim()) == own()))
        };
        ZONE_LABELS.iter().zip(&self.volume.zones).all(agrees) || is_zoneless()
    }

    /// The labels of Nodes that it reads.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        let zoned = ZONE_LABELS.iter().zip(&self.volume.zones).filter(|(_, zones)| zones.is_some());
        self.affinity.keys().chain(zoned.flat_map(|((key, successor), _)| [*key, *successor]))
    }
}

/// Pods of one workload that ask for the same.
pub(super) struct PodKind<'a> {
    pub workload: &'a WorkloadId,
    pub spec: &'a PodSpec,
    pub labels: NodeLabels,
    namespace_labels: NodeLabels,
    pub needs: Constraints,
    pub mounts: Vec<Mount<'a>>,
    pub affinity: Vec<Term<'a>>,
    pub anti_affinity: Vec<Term<'a>>,
    pub spread: Vec<(&'a Spread, Selection)>,
    /// How much it takes of each of [`PodKinds::supplies`] that it takes any of.
    pub demand: Vec<(usize, u64)>,
    /// Why its place cannot be judged in full.
    pub doubt: Option<String>,
}

impl PodKind<'_> {
    pub fn namespace(&self) -> &str {
        &self.workload.namespace
    }

    pub fn takes(&self, supply: usize) -> u64 {
        self.demand.iter().find(|(own, _)| *own == supply).map_or(0, |(_, amount)| *amount)
    }

    /// Whether the other meets every term of its affinity, as one pod has to.
    pub fn is_drawn_to(&self, other: &PodKind<'_>) -> bool {
        !self.affinity.is_empty() && self.affinity.iter().all(|term| term.matches(other))
    }

    pub fn shares_a_port_with(&self, other: &PodKind<'_>) -> bool {
        self.spec.ports.iter().any(|own| other.spec.ports.iter().any(|port| own.collides_with(port)))
    }

    /// The topology keys by which the anti-affinity of either keeps the two apart.
    pub fn keys_apart<'k>(&'k self, other: &'k PodKind<'_>) -> impl Iterator<Item = &'k str> {
        let own = self.anti_affinity.iter().filter(|term| term.matches(other)).map(|term| term.key);
        own.chain(other.anti_affinity.iter().filter(|term| term.matches(self)).map(|term| term.key))
    }

    /// Whether a spread with this selector counts the other. The scheduler counts no pod for an empty one.
    pub fn counts(&self, selection: &Selection, other: &PodKind<'_>) -> bool {
        self.namespace() == other.namespace() && !selection.is_empty() && selection.matches(&other.labels)
    }
}

/// All kinds of a cluster.
pub(super) struct PodKinds<'a> {
    pub all: Vec<PodKind<'a>>,
    /// The kind of each pod of the index.
    pub of_pod: Vec<usize>,
    /// For each DaemonSet, the kind of the pods that it would make.
    pub of_daemon_set: HashMap<&'a WorkloadId, usize>,
    pub supplies: Vec<Supply<'a>>,
}

fn doubt_about(spec: &PodSpec, index: &PodIndex) -> Option<String> {
    let unknown = spec.unknown.as_ref().map(|unknown| match unknown {
        Unknown::Scheduler(name) => format!("the scheduler {name} places it"),
        Unknown::DeviceClaims => "it claims devices".into(),
        Unknown::NewVolume => "its ephemeral volume has to be made anew".into(),
        Unknown::InlineDisk => "its spec names a disk without a claim".into(),
    });
    unknown.or_else(|| {
        (spec.reads_namespaces() && index.lacks(Resource::Namespaces))
            .then(|| "namespaces cannot be listed".into())
    })
}

impl<'a> PodKinds<'a> {
    pub fn new(index: &'a PodIndex) -> Self {
        let selectors = index.specs.iter().flat_map(|spec| {
            let of_terms = spec.pod_terms().map(|term| &term.label_selector);
            of_terms.chain(spec.spread.iter().map(|spread| &spread.label_selector)).flatten()
        });
        let selected: BTreeSet<_> = selectors.flat_map(LabelSelector::keys).collect();
        let mut users = HashMap::<_, usize>::new();
        for claim in index.pods.iter().flat_map(|pod| index.claims_of(pod)).filter_map(|(_, claim)| claim) {
            *users.entry(claim.volume_name).or_default() += usize::from(claim.is_exclusive);
        }
        let mut kinds =
            Self { all: Vec::new(), of_pod: Vec::new(), of_daemon_set: HashMap::new(), supplies: Vec::new() };
        let mut known = HashMap::new();
        for pod in &index.pods {
            let labels: Vec<_> = pod.labels.iter().filter(|(key, _)| selected.contains(key)).collect();
            let volumes: Vec<_> =
                index.claims_of(pod).map(|(_, claim)| claim.map(|claim| claim.volume)).collect();
            let is_contested = index
                .claims_of(pod)
                .filter_map(|(_, claim)| claim)
                .any(|claim| users.get(claim.volume_name) > Some(&1));
            let identity = (index.root(&pod.controller), pod.spec, labels, volumes, is_contested);
            let kind = *known.entry(identity).or_insert_with(|| kinds.add_pod(index, pod, is_contested));
            kinds.of_pod.push(kind);
        }
        for (id, spec) in index.daemon_sets() {
            let kind = PodKind { needs: Constraints::of_daemon(spec), ..kinds.kind(index, id, spec) };
            kinds.of_daemon_set.insert(id, kinds.all.len());
            kinds.all.push(kind);
        }
        kinds
    }

    pub fn supply(&mut self, supply: Supply<'a>) -> usize {
        self.supplies.iter().position(|own| *own == supply).unwrap_or_else(|| {
            self.supplies.push(supply);
            self.supplies.len() - 1
        })
    }

    fn kind(&mut self, index: &'a PodIndex, workload: &'a WorkloadId, spec: &'a PodSpec) -> PodKind<'a> {
        let terms =
            |terms: &'a [PodTerm]| terms.iter().map(|term| Term::new(term, &workload.namespace)).collect();
        PodKind {
            workload,
            spec,
            labels: NodeLabels::default(),
            namespace_labels: index.namespaces.get(&workload.namespace).cloned().unwrap_or_default(),
            needs: Constraints::new(spec),
            mounts: Vec::new(),
            affinity: terms(&spec.affinity),
            anti_affinity: terms(&spec.anti_affinity),
            spread: spec
                .spread
                .iter()
                .map(|spread| (spread, Selection::new(spread.label_selector.as_ref())))
                .collect(),
            demand: spec
                .requests
                .iter()
                .map(|(name, amount)| (self.supply(Supply::Resource(name)), amount))
                .collect(),
            doubt: doubt_about(spec, index),
        }
    }

    fn add_pod(&mut self, index: &'a PodIndex, pod: &'a Pod, is_contested: bool) -> usize {
        let mut kind = PodKind {
            labels: pod.labels.clone(),
            ..self.kind(index, index.root(&pod.controller), &index.specs[pod.spec])
        };
        let unlisted =
            Resource::STORAGE.into_iter().find(|resource| index.lacks(*resource) && !pod.claims.is_empty());
        kind.doubt = kind.doubt.or(unlisted.map(|resource| format!("{resource} cannot be listed")));
        kind.doubt =
            kind.doubt.or(is_contested.then(|| "another pod wants its ReadWriteOncePod claim".into()));
        for (claim, bound) in index.claims_of(pod) {
            let Some(volume) = bound.map(|bound| bound.volume) else {
                kind.doubt.get_or_insert_with(|| format!("its claim {claim} is bound to no volume"));
                continue;
            };
            let affinity = Constraints::new(&PodSpec { terms: volume.terms.clone(), ..PodSpec::default() });
            kind.mounts.push(Mount { claim, volume, affinity });
            if let Some(driver) = &volume.driver {
                let supply = self.supply(Supply::Attachments(driver));
                let amount = kind.takes(supply) + 1;
                kind.demand.retain(|(own, _)| *own != supply);
                kind.demand.push((supply, amount));
            }
        }
        self.all.push(kind);
        self.all.len() - 1
    }
}
