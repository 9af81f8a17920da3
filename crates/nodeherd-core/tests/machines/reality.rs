//! Hosts and a cluster as they really are. It knows nothing of the planner's ledger.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use nodeherd_core::disruption::{Job, JobOutcome};
use nodeherd_core::hosts::Id;
use nodeherd_core::machine::{
    MachineListing, Marks, ObservedMachine, Power, ProviderError, Step, StepAction, StepOutcome,
};
use nodeherd_core::model::machine::HostOrRegion;
use nodeherd_core::model::node::{Node, Readiness};
use nodeherd_core::model::pod::Pod;
use nodeherd_core::registration::JoinSettings;
use nodeherd_core::tracker::{NodeWrite, WriteOutcome};

use crate::pods::{Pods, store};

/// A machine of this image runs, and never joins.
pub const BAD_IMAGE: &str = "bad";
/// The driver refuses this image.
pub const NO_IMAGE: &str = "none";
const BOOT: SignedDuration = SignedDuration::from_secs(10);
const REBOOT: SignedDuration = SignedDuration::from_secs(60);
const GRACE: SignedDuration = SignedDuration::from_secs(40);
const TOKEN_LIFE: SignedDuration = SignedDuration::from_mins(20);

#[derive(Debug, Clone)]
pub struct Instance {
    pub seen: ObservedMachine,
    pub image: String,
    pub join: Option<JoinSettings>,
    pub started_at: Timestamp,
}

#[derive(Debug, Clone, Default)]
pub struct Reality {
    pub now: Timestamp,
    pub instances: BTreeMap<String, Instance>,
    pub nodes: BTreeMap<String, Node>,
    pub tokens: BTreeMap<String, Timestamp>,
    /// A Node's pod has the Node's name as its UID.
    pub pods: Pods,
    /// The Nodes whose pod a disruption budget protects.
    pub protected: BTreeSet<String>,
    /// Hosts whose API does not answer. Their instances run on.
    pub silent: BTreeSet<Id>,
    /// Every name that has been asked for.
    pub asked: Vec<String>,
    heard: BTreeMap<String, Timestamp>,
    /// The Nodes that are rebooting, each with the time at which it is back.
    rebooting: BTreeMap<String, Timestamp>,
    /// The Nodes as their versions last had them.
    published: BTreeMap<String, Node>,
}

pub fn serves(node: &Node) -> bool {
    let is_gated = node.taints.iter().any(|taint| taint.key.starts_with("startup-taint"));
    node.readiness == Readiness::Ready && !node.unschedulable && !is_gated
}

impl Reality {
    /// Lets machines join, pods land, and the Nodes of dead machines fall silent.
    pub fn pass(&mut self, seconds: i64) {
        self.now += SignedDuration::from_secs(seconds);
        let now = self.now;
        self.tokens.retain(|_, made| now.duration_since(*made) < TOKEN_LIFE);
        self.rebooting.extend(self.pods.run_steps(&self.nodes).into_iter().map(|node| (node, now + REBOOT)));
        for (name, _) in self.rebooting.extract_if(.., |_, back_at| *back_at <= now) {
            self.nodes.entry(name).and_modify(|node| node.boot_id.push('+'));
        }
        let is_up = |(name, instance): &(&String, &mut Instance)| {
            instance.seen.power == Power::Running && !self.rebooting.contains_key(*name)
        };
        for (name, instance) in self.instances.iter_mut().filter(is_up) {
            self.heard.insert(name.clone(), now);
            let can_join = instance.image != BAD_IMAGE && self.tokens.contains_key(name);
            if let Some(join) =
                instance.join.take_if(|_| can_join && now.duration_since(instance.started_at) >= BOOT)
            {
                let mut node = Node {
                    name: name.clone(),
                    uid: name.clone(),
                    created_at: now,
                    boot_id: "boot".into(),
                    ..Node::default()
                };
                node.labels.edit(join.labels.iter().map(|(key, value)| (key.as_str(), Some(value.as_str()))));
                node.taints = serde_json::from_value(serde_json::json!(join.taints)).unwrap();
                self.nodes.insert(name.clone(), node);
            }
        }
        for node in self.nodes.values_mut() {
            let is_alive = now.duration_since(self.heard[&node.name]) < GRACE;
            let readiness = if is_alive { Readiness::Ready } else { Readiness::Unknown };
            if node.readiness != readiness {
                (node.readiness, node.readiness_since) = (readiness, now);
            }
            let is_open = serves(node) && node.taints.iter().all(|taint| taint.effect == "PreferNoSchedule");
            if is_open && self.pods.on(&node.name).all(|pod| pod.operation.is_some()) {
                let pod = Pod {
                    namespace: "default".into(),
                    name: "web".into(),
                    uid: node.name.clone(),
                    created_at: now,
                    ..Pod::default()
                };
                self.pods.all.push((node.name.clone(), pod));
            }
        }
        self.pods.all.retain(|(node, _)| self.nodes.contains_key(node));
    }

    pub fn is_occupied(&self, node: &str) -> bool {
        self.pods.on(node).any(|pod| pod.operation.is_none())
    }

    /// Gives each Node that has changed a new version.
    pub fn publish(&mut self) {
        for node in self.nodes.values_mut() {
            if self.published.get(&node.name) != Some(node) {
                *node = store(&mut self.published, node.clone());
            }
        }
    }

    pub fn write(&mut self, write: &NodeWrite) -> WriteOutcome {
        match self.nodes.get(&write.node.name) {
            None => WriteOutcome::Gone,
            Some(node) if node.resource_version != write.node.resource_version => {
                WriteOutcome::Outdated(node.clone())
            }
            Some(node) => {
                let patched = node.patched(&write.patch);
                self.nodes.insert(patched.name.clone(), store(&mut self.published, patched));
                WriteOutcome::Written(self.nodes[&write.node.name].clone())
            }
        }
    }

    pub fn disrupt(&mut self, job: &Job) -> JobOutcome {
        let outcome = self.pods.perform(job, &mut self.nodes, &self.protected, self.now);
        if let JobOutcome::Written(node) = &outcome {
            self.published.insert(node.name.clone(), node.clone());
        }
        outcome
    }

    pub fn list(&self, hosts: impl Iterator<Item = Id>) -> MachineListing {
        let (silent, reached): (Vec<_>, Vec<_>) = hosts.partition(|host| self.silent.contains(host));
        let reached: BTreeSet<_> = reached.into_iter().map(HostOrRegion::Host).collect();
        let there = self.instances.values().filter(|it| reached.contains(&it.seen.location));
        MachineListing {
            capacities: BTreeMap::new(),
            fits: BTreeMap::new(),
            at: self.now,
            machines: there.map(|instance| instance.seen.clone()).collect(),
            errors: silent.iter().map(|host| format!("host {host} does not answer")).collect(),
            reached,
            rivals: Vec::new(),
        }
    }

    /// Puts a running instance with these marks on a host, behind the planner's back.
    pub fn plant(&mut self, marks: Marks, host: Id) {
        let (location, created_at, metadata) = (HostOrRegion::Host(host), self.now, BTreeMap::new());
        let seen = ObservedMachine {
            marks,
            location,
            zone: None,
            id: None,
            host_id: None,
            created_at,
            power: Power::Running,
            metadata,
        };
        let instance = Instance { seen, image: String::new(), join: None, started_at: self.now };
        self.instances.insert(instance.seen.marks.machine.clone(), instance);
    }

    pub fn perform(&mut self, Step { machine, action }: &Step) -> StepOutcome {
        let name = machine.name.to_string();
        match action {
            StepAction::FindNode if self.nodes.contains_key(&name) => {
                return StepOutcome::Waiting("it has a Node".into());
            }
            StepAction::FindNode => {}
            StepAction::DeleteNode(_) => drop(self.nodes.remove(&name)),
            StepAction::SetProviderId(_) => {
                if let Some(node) = self.nodes.get_mut(&name).filter(|node| node.provider_id.is_empty()) {
                    node.provider_id = machine.own_provider_id().unwrap();
                }
            }
            StepAction::DeleteToken => drop(self.tokens.remove(&name)),
            _ if matches!(machine.location, HostOrRegion::Host(host) if self.silent.contains(&host)) => {
                return StepOutcome::Failed(ProviderError::transient("its host does not answer"));
            }
            StepAction::Create(template) => {
                self.asked.push(name.clone());
                self.tokens.insert(name.clone(), self.now);
                let (HostOrRegion::Host(host), image) =
                    (machine.location.clone(), template.image.clone().unwrap())
                else {
                    panic!()
                };
                if image == NO_IMAGE {
                    return StepOutcome::Refused(ProviderError::config("no such image"));
                }
                self.plant(template.marks(machine), host);
                let instance = self.instances.get_mut(&name).unwrap();
                (instance.image, instance.join) = (image, Some(template.join.clone()));
                (instance.seen.power, instance.seen.metadata) = (Power::Unstarted, template.metadata.clone());
                return StepOutcome::Created(None);
            }
            _ => return self.on_instance(&name, action),
        }
        StepOutcome::Done
    }

    fn on_instance(&mut self, name: &str, action: &StepAction) -> StepOutcome {
        let Some(instance) = self.instances.get_mut(name) else { return StepOutcome::Absent };
        match action {
            StepAction::Start if instance.seen.power == Power::Unstarted => {
                (instance.seen.power, instance.started_at) = (Power::Running, self.now);
            }
            StepAction::SetMetadata(edit) => {
                instance.seen.metadata.retain(|key, _| !edit.remove.contains(key));
                instance.seen.metadata.extend(edit.set.clone());
                instance.seen.marks.keys.clone_from(&edit.keys);
            }
            StepAction::Delete => {
                self.instances.remove(name);
                return StepOutcome::Absent;
            }
            StepAction::Unmark => instance.seen.marks.cluster.clear(),
            StepAction::Probe if instance.seen.marks.cluster.is_empty() => return StepOutcome::Disowned,
            StepAction::Probe => return StepOutcome::Waiting("it exists".into()),
            _ => {}
        }
        StepOutcome::Done
    }
}
