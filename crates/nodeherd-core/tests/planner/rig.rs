//! A tracker, and a cluster with pods that does what it asks.

use std::collections::{BTreeMap, BTreeSet};

use nodeherd_core::disruption::{Action, JobOutcome};
use nodeherd_core::edit;
use nodeherd_core::model::disruption::MachineDemands;
use nodeherd_core::model::node::{Node, Readiness};
use nodeherd_core::model::pod::Pod;
use nodeherd_core::model::status::ClusterStatus;
use nodeherd_core::model::toleration::PodFate;
use nodeherd_core::plan::Desired;
use nodeherd_core::retry::WriteFailure;
use nodeherd_core::tracker::{Tracker, Work, WriteOutcome};
use serde_json::Value;

use crate::pods::{Pods, store};
use crate::world::{World, keys, name, node};

pub struct Rig {
    pub world: World,
    pub tracker: Tracker,
    pub nodes: BTreeMap<String, Node>,
    pub pods: Pods,
    /// Pods whose eviction is refused, and Nodes whose writes are.
    pub refused: BTreeSet<String>,
    /// Pods that a NoExecute taint deleted at once.
    pub struck: Vec<String>,
    pub events: Vec<String>,
    pub most_cordoned: usize,
}

fn new_tracker(world: &World, nodes: &BTreeMap<String, Node>) -> Tracker {
    let mut tracker = Tracker::new(Desired::new(&world.state), nodes.values().cloned().collect(), world.now);
    tracker.allow_operations("ops");
    tracker
}

impl Rig {
    /// Old Nodes `n0`, `n1` and so on, with the label `pool=a`.
    pub fn new(count: usize) -> Self {
        let mut world = World::new();
        world.pass(3600);
        let ready = |index| Node {
            readiness: Readiness::Ready,
            boot_id: "boot".into(),
            ..node(&format!("n{index}"), "pool=a")
        };
        let nodes: BTreeMap<_, _> = (0..count).map(ready).map(|node| (node.name.clone(), node)).collect();
        let tracker = new_tracker(&world, &nodes);
        let (pods, refused, struck, events) = Default::default();
        Self { world, tracker, nodes, pods, refused, struck, events, most_cordoned: 0 }
    }

    /// The same with one pod each, `p0` on `n0` and so on.
    pub fn with_pods(count: usize) -> Self {
        let mut rig = Self::new(count);
        for index in 0..count {
            rig.pod(&format!("n{index}"), &format!("p{index}"));
        }
        rig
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
        let pod = Pod {
            namespace: "ns".into(),
            name: name.into(),
            uid: name.into(),
            created_at: self.world.now,
            ..Pod::default()
        };
        self.pods.all.push((node.into(), pod));
        &mut self.pods.all.last_mut().unwrap().1
    }

    /// Has a Node register, or change by another's hand.
    pub fn put(&mut self, node: Node) {
        self.tracker.see(store(&mut self.nodes, node), self.world.now);
    }

    pub fn edit(&mut self, node: &str, change: impl FnOnce(&mut Node)) -> &mut Self {
        let mut node = self.nodes[node].clone();
        change(&mut node);
        self.put(node);
        self
    }

    /// Another process takes over, with the last status.
    pub fn restart(&mut self) {
        let status = self.status();
        self.tracker = new_tracker(&self.world, &self.nodes);
        self.tracker.resume(&status.next_batches);
    }

    pub fn status(&self) -> ClusterStatus {
        self.tracker.status(self.world.state.cluster.generation)
    }

    fn names(&self, is_wanted: impl Fn(&Node) -> bool) -> String {
        self.nodes
            .values()
            .filter(|node| is_wanted(node))
            .map(|node| node.name.as_str())
            .collect::<Vec<_>>()
            .join(" ")
    }

    /// The Nodes that have a label or taint, as one string.
    pub fn with(&self, key: &str) -> String {
        self.names(|node| keys(node).split(' ').any(|own| own == key))
    }

    /// The Nodes that are cordoned, as one string.
    pub fn cordoned(&self) -> String {
        self.names(|node| node.unschedulable)
    }

    /// Does one piece of work, if there is any.
    pub fn step(&mut self) -> bool {
        let now = self.world.now;
        self.tracker.set_demands(MachineDemands::default(), now);
        let work = self.tracker.next_work(now);
        let has_worked = work.is_some();
        match work {
            None => {}
            Some(Work::Write(job)) if self.refused.contains(&job.node.name) => {
                self.tracker.finish(&job, WriteOutcome::Failed(WriteFailure::Refused, "no".into()), now);
            }
            Some(Work::Write(job)) => {
                let written = store(&mut self.nodes, job.node.patched(&job.patch));
                let is_struck = |(on, pod): &mut (String, Pod)| {
                    *on == written.name
                        && pod.operation.is_none()
                        && PodFate::of(&pod.tolerations, &written.taints) == PodFate::Now
                };
                self.struck.extend(self.pods.all.extract_if(.., is_struck).map(|(_, pod)| pod.name));
                self.events.extend(
                    job.event
                        .iter()
                        .map(|event| format!("{} {:?}: {}", event.name, event.reason, event.message)),
                );
                self.tracker.finish(&job, WriteOutcome::Written(written), now);
            }
            Some(Work::Disruption(job)) => {
                let outcome =
                    if matches!(job.action, Action::Write(_)) && self.refused.contains(&job.node.name) {
                        JobOutcome::Failed(WriteFailure::Refused, "no".into())
                    } else {
                        self.pods.perform(&job, &mut self.nodes, &self.refused, now)
                    };
                self.tracker.finish_job(&job, outcome, now);
            }
        }
        let told = std::iter::from_fn(|| self.tracker.next_event());
        self.events.extend(told.map(|event| format!("{} {:?}: {}", event.name, event.reason, event.message)));
        self.most_cordoned = self.most_cordoned.max(self.nodes.values().filter(|node| node.cordoned).count());
        has_worked
    }

    /// Does all that is due now, and in each of so many seconds after.
    pub fn run(&mut self, seconds: i64) -> &mut Self {
        for second in 0..=seconds {
            self.world.pass(second.min(1));
            if second > 0 {
                for node in self.pods.run_steps(&self.nodes) {
                    self.edit(&node, |node| node.boot_id.push('+'));
                }
            }
            self.tracker.tick(self.world.now);
            assert!((0..10_000).any(|_| !self.step()), "the work never ends");
        }
        self
    }
}
