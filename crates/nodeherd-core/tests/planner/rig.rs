//! A tracker, and a cluster with pods that does what it asks.

use std::collections::{BTreeMap, BTreeSet};

use nodeherd_core::edit;
use nodeherd_core::machine::drain::Pod;
use nodeherd_core::model::node::{Node, Readiness};
use nodeherd_core::model::status::ClusterStatus;
use nodeherd_core::model::toleration::PodFate;
use nodeherd_core::plan::Desired;
use nodeherd_core::tracker::{PodCheckResult, Tracker, Work, WriteFailure, WriteOutcome};
use serde_json::Value;

use crate::world::{World, keys, name, node};

pub const HOLD: &str = "nodeherd.io/draining:NoSchedule";

pub struct Rig {
    pub world: World,
    pub tracker: Tracker,
    pub nodes: BTreeMap<String, Node>,
    /// Each with its Node.
    pub pods: Vec<(String, Pod)>,
    /// Pods whose eviction is refused, and Nodes whose writes are.
    pub refused: BTreeSet<String>,
    pub evicted: Vec<String>,
    /// Pods that a NoExecute taint deleted at once.
    pub struck: Vec<String>,
    pub events: Vec<String>,
    pub most_held: usize,
}

impl Rig {
    /// Old Nodes `n0`, `n1` and so on, with the label `pool=a`.
    pub fn new(count: usize) -> Self {
        let mut world = World::new();
        world.pass(3600);
        let ready = |index| Node { readiness: Readiness::Ready, ..node(&format!("n{index}"), "pool=a") };
        let nodes: BTreeMap<_, _> = (0..count).map(ready).map(|it| (it.name.clone(), it)).collect();
        let tracker = Tracker::new(Desired::new(&world.state), nodes.values().cloned().collect(), world.now);
        let (pods, refused, evicted, struck, events) = Default::default();
        Self { world, tracker, nodes, pods, refused, evicted, struck, events, most_held: 0 }
    }

    pub fn declare(&mut self) -> &mut Self {
        self.tracker.declare(Desired::new(&self.world.state), self.world.now);
        self
    }

    /// Declares the group `g`, which selects the pool.
    pub fn group(&mut self, mut fields: Value) -> &mut Self {
        fields["selector"] = "pool=a".into();
        self.world.group("g", fields);
        self.declare()
    }

    pub fn pause(&mut self, is_paused: bool) -> &mut Self {
        let group = self.world.state.groups[&name("g")].clone();
        edit::set_paused(&mut self.world.state, &group, is_paused, self.world.now).unwrap();
        self.declare()
    }

    pub fn pod(&mut self, node: &str, name: &str) -> &mut Pod {
        self.pods.push((
            node.into(),
            Pod { namespace: "ns".into(), name: name.into(), uid: name.into(), ..Pod::default() },
        ));
        &mut self.pods.last_mut().unwrap().1
    }

    /// Has a Node register, or change by another's hand.
    pub fn put(&mut self, mut node: Node) {
        let version = self.nodes.get(&node.name).map_or(0, |old| old.resource_version.parse().unwrap());
        node.resource_version = (version + 1).to_string();
        self.nodes.insert(node.name.clone(), node.clone());
        self.tracker.see(node, self.world.now);
    }

    /// Another process takes over, with the last status.
    pub fn restart(&mut self) {
        let status = self.status();
        self.tracker = Tracker::new(
            Desired::new(&self.world.state),
            self.nodes.values().cloned().collect(),
            self.world.now,
        );
        self.tracker.resume(&status.next_batches);
    }

    pub fn status(&self) -> ClusterStatus {
        self.tracker.status(self.world.state.cluster.generation)
    }

    /// The Nodes that have a label or taint, as one string.
    pub fn with(&self, key: &str) -> String {
        let having = self.nodes.values().filter(|node| keys(node).split(' ').any(|it| it == key));
        having.map(|node| node.name.as_str()).collect::<Vec<_>>().join(" ")
    }

    /// Does one piece of work, if there is any.
    pub fn step(&mut self) -> bool {
        let now = self.world.now;
        match self.tracker.next_work(now) {
            None => return false,
            Some(Work::Write(job)) if self.refused.contains(&job.node.name) => {
                self.tracker.finish(&job, WriteOutcome::Failed(WriteFailure::Refused, "no".into()), now);
            }
            Some(Work::Write(job)) => {
                let mut written = job.node.patched(&job.patch);
                written.resource_version = (written.resource_version.parse::<u64>().unwrap() + 1).to_string();
                let is_struck = |(on, pod): &mut (String, Pod)| {
                    *on == written.name && PodFate::of(&pod.tolerations, &written.taints) == PodFate::Now
                };
                self.struck.extend(self.pods.extract_if(.., is_struck).map(|(_, pod)| pod.name));
                self.nodes.insert(written.name.clone(), written.clone());
                self.events.extend(
                    job.event.iter().map(|it| format!("{} {:?}: {}", it.name, it.reason, it.message)),
                );
                self.tracker.finish(&job, WriteOutcome::Written(written), now);
            }
            Some(Work::PodCheck(pod_check)) => {
                let there =
                    self.pods.iter().filter(|(on, _)| *on == pod_check.node.name).map(|(_, pod)| pod.clone());
                let (pods, mut refusal) = (pod_check.in_the_way(there.collect(), now), None);
                for pod in pods.iter().filter(|pod| pod_check.evicts && !pod.is_terminating) {
                    if self.refused.contains(&pod.name) {
                        refusal = Some(format!("pod {pod} cannot be evicted"));
                    } else {
                        self.pods.retain(|(_, it)| it.uid != pod.uid);
                        self.evicted.push(pod.name.clone());
                    }
                }
                self.tracker.finish_pod_check(&pod_check, PodCheckResult::Pods { pods, refusal }, now);
            }
        }
        let warnings = std::iter::from_fn(|| self.tracker.next_event());
        self.events.extend(warnings.map(|it| format!("{} {:?}: {}", it.name, it.reason, it.message)));
        self.most_held = self.most_held.max(self.with(HOLD).split_whitespace().count());
        true
    }

    /// Does all that is due now, and in each of so many seconds after.
    pub fn run(&mut self, seconds: i64) -> &mut Self {
        for second in 0..=seconds {
            self.world.pass(second.min(1));
            self.tracker.tick(self.world.now);
            assert!((0..10_000).any(|_| !self.step()), "the work never ends");
        }
        self
    }
}
