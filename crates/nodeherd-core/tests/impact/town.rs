//! A cluster with pods, and a change to it.

use nodeherd_core::change::{Harm, PodEvidence, Predecessor};
use nodeherd_core::impact::{Impact, NodeDiffs, PodIndex, ProjectedState, Resource};
use nodeherd_core::input::Proposal;
use nodeherd_core::machine::Forecast;
use nodeherd_core::model::hold::HazardKind;
use nodeherd_core::model::node::Node;
use nodeherd_core::plan::{Desired, Summary};
use serde_json::{Value, from_value, json};

use crate::world::{World, files, node};

pub const NONE: [&str; 0] = [];

pub struct Town {
    pub world: World,
    pub nodes: Vec<Node>,
    pub objects: Vec<(Resource, Value)>,
    /// What the change does to machines.
    pub machines: Vec<Forecast>,
    /// What happens to them anyway.
    pub due: Vec<Forecast>,
}

/// Metadata in the namespace `ns`, with a controller such as `apps/v1 ReplicaSet web`, or none.
fn metadata(name: &str, controller: &str) -> Value {
    let owners = match controller.split(' ').collect::<Vec<_>>()[..] {
        [version, kind, name] => {
            json!([{"apiVersion": version, "kind": kind, "name": name, "controller": true}])
        }
        _ => json!([]),
    };
    json!({"namespace": "ns", "name": name, "ownerReferences": owners})
}

/// A spec with these terms of required node affinity.
pub fn affinity(terms: &Value) -> Value {
    let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
    json!({"affinity": {"nodeAffinity": required}})
}

impl Town {
    /// Nodes by name and keys, as [`node`] takes them, in step with the groups and rules of `stored`.
    pub fn new(nodes: &[(&str, &str)], stored: &Value) -> Self {
        let allocatable = || from_value(json!({"cpu": "4", "memory": "8Gi", "pods": "110"})).unwrap();
        let nodes = nodes
            .iter()
            .map(|(name, keys)| Node { allocatable: allocatable(), ..node(name, keys) })
            .collect();
        let mut town =
            Self { world: World::new(), nodes, objects: Vec::new(), machines: Vec::new(), due: Vec::new() };
        town.store(stored);
        let desired = Desired::new(&town.world.state);
        for node in &mut town.nodes {
            if let Some(patch) = desired.plan(node, &[], town.world.now).patch {
                *node = node.patched(&patch);
            }
        }
        town
    }

    /// `objects` maps `group/NAME` and `rule/NAME` to specs.
    pub fn store(&mut self, objects: &Value) {
        for (owner, fields) in objects.as_object().unwrap() {
            match owner.split_once('/').unwrap() {
                ("group", group) => self.world.group(group, fields.clone()),
                (_, rule) => self.world.rule(rule, fields.clone()),
            };
        }
    }

    /// Adds a pod that is running and ready, and returns it.
    pub fn pod(&mut self, name: &str, controller: &str, node: &str, mut spec: Value) -> &mut Value {
        spec["nodeName"] = node.into();
        let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
        self.add(
            Resource::Pods,
            json!({"metadata": metadata(name, controller), "spec": spec, "status": status}),
        )
    }

    pub fn workload(&mut self, resource: Resource, name: &str, controller: &str, pod: &Value) -> &mut Value {
        let spec = json!({"template": {"spec": pod}});
        let spec = if resource == Resource::CronJobs { json!({"jobTemplate": {"spec": spec}}) } else { spec };
        self.add(resource, json!({"metadata": metadata(name, controller), "spec": spec}))
    }

    pub fn deployment(&mut self, name: &str, pod: &Value) {
        self.workload(Resource::Deployments, name, "", pod);
    }

    pub fn budget(&mut self, name: &str, selector: &Value, allowed: usize) -> &mut Value {
        let (spec, status) = (json!({"selector": selector}), json!({"disruptionsAllowed": allowed}));
        self.add(Resource::Budgets, json!({"metadata": metadata(name, ""), "spec": spec, "status": status}))
    }

    pub fn add(&mut self, resource: Resource, object: Value) -> &mut Value {
        self.objects.push((resource, object));
        &mut self.objects.last_mut().unwrap().1
    }

    pub fn propose(&self, objects: &Value) -> Proposal {
        self.approving(objects, "")
    }

    /// With a code on every object.
    pub fn approving(&self, objects: &Value, code: &str) -> Proposal {
        let mut input = files(objects);
        input.approvals =
            input.members.iter().map(|member| (member.index, [code.to_owned()].into())).collect();
        self.world.propose(&input)
    }

    pub fn node_diffs(&self, proposal: &Proposal, is_from_now: bool) -> NodeDiffs {
        let states = [&self.world.state, &proposal.after];
        let desired = states.map(Desired::new);
        let summary = Summary::new(&desired[1], &self.nodes, self.world.now);
        let [stored, proposed] = [0, 1].map(|it| {
            ProjectedState::new(states[it], &desired[it], self.world.now).given(
                &summary,
                &desired[1],
                &self.nodes,
            )
        });
        let all = [self.machines.clone(), self.due.clone()].concat();
        let projections = (proposal.before.as_ref().map(|_| &stored), &proposed);
        if is_from_now {
            NodeDiffs::from_now(&self.nodes, projections, (&all, &self.machines))
        } else {
            NodeDiffs::of_change(&self.nodes, projections, (&all, &self.machines), true)
        }
    }

    pub fn pod_index(&self) -> PodIndex {
        let mut pod_index = PodIndex::default();
        for (resource, object) in self.objects.iter().cloned() {
            match resource {
                Resource::Pods => pod_index.add_pod(from_value(object).unwrap()),
                Resource::Budgets => pod_index.add_budget(from_value(object).unwrap()),
                Resource::Claims => pod_index.storage.add_claim(from_value(object).unwrap()),
                Resource::Volumes => pod_index.storage.add_volume(from_value(object).unwrap()),
                Resource::CsiNodes => pod_index.storage.add_csi_node(from_value(object).unwrap()),
                _ => pod_index.add_workload(resource, from_value(object).unwrap()),
            }
        }
        pod_index
    }

    pub fn matters(&self, objects: &Value) -> bool {
        self.node_diffs(&self.propose(objects), true).matters()
    }

    pub fn impact(&self, objects: &Value) -> Impact {
        let node_diffs = self.node_diffs(&self.propose(objects), true);
        node_diffs.judge(&self.pod_index())
    }

    pub fn holds(&self, objects: &Value) -> Vec<Harm> {
        self.holds_after(&self.propose(objects), None)
    }

    /// The strandings of a proposal, given what came of the same files before.
    pub fn holds_after(&self, proposal: &Proposal, predecessor: Option<Predecessor<'_>>) -> Vec<Harm> {
        let node_diffs = self.node_diffs(proposal, false);
        let pods = PodEvidence { node_diffs: &node_diffs, pod_index: &self.pod_index() };
        let judgement = self.world.judge(proposal, &self.nodes, Some(pods), predecessor);
        judgement.harms().iter().filter(|harm| harm.kind == HazardKind::Strand).cloned().collect()
    }

    /// Each stranded workload, as `KIND NAME: CAUSE xNODES by OWNER, ...`.
    pub fn stranded(&self, objects: &Value) -> Vec<String> {
        let each = self.impact(objects).stranded.into_iter().map(|it| {
            let reasons: Vec<_> =
                it.reasons.iter().map(|it| format!("{} x{} by {}", it.cause, it.nodes, it.owner)).collect();
            format!("{} {}: {}", it.workload.kind, it.workload.name, reasons.join(", "))
        });
        each.collect()
    }

    /// The names alone.
    pub fn stranded_names(&self, objects: &Value) -> Vec<String> {
        self.impact(objects).stranded.into_iter().map(|it| it.workload.name).collect()
    }

    /// Each pod that goes, as `KIND NAME: POD MANNER`.
    pub fn going(&self, objects: &Value) -> Vec<String> {
        let each = self.impact(objects).evictions.into_iter().flat_map(|it| {
            let workload = format!("{} {}", it.workload.kind, it.workload.name);
            it.departures.into_iter().map(move |pod| format!("{workload}: {} {:?}", pod.name, pod.manner))
        });
        each.collect()
    }
}
