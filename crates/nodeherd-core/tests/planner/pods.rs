//! A cluster's pods, and what its API server and kubelets make of the disruption engine's jobs.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use nodeherd_core::disruption::{Action, Job, JobOutcome, Refusal, StepPod};
use nodeherd_core::model::node::{Node, Readiness};
use nodeherd_core::model::pod::{Pod, PodPhase};

/// A step's pod that its kubelet has started.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Started {
    pub node: String,
    /// The first word of its command, or `reboot`.
    pub program: String,
    pub was_cordoned: bool,
    /// How many other pods were on the Node.
    pub bystanders: usize,
}

#[derive(Debug, Clone, Default)]
pub struct Pods {
    /// Each with its Node.
    pub all: Vec<(String, Pod)>,
    pub evicted: Vec<String>,
    pub started: Vec<Started>,
    /// By Node and program, the exit codes that are not 0. With None it never ends. A `reboot` in here has no effect.
    pub exit_codes: BTreeMap<(String, String), Option<i32>>,
    programs: BTreeMap<String, String>,
}

/// Stores a Node under its next version.
pub fn store(nodes: &mut BTreeMap<String, Node>, mut node: Node) -> Node {
    let version = nodes.get(&node.name).map_or(0, |old| old.resource_version.parse::<u64>().unwrap());
    node.resource_version = (version + 1).to_string();
    nodes.insert(node.name.clone(), node.clone());
    node
}

impl Pods {
    pub fn on<'a>(&'a self, node: &'a str) -> impl Iterator<Item = &'a Pod> {
        self.all.iter().filter(move |(on, _)| on == node).map(|(_, pod)| pod)
    }

    /// `protected` has the UIDs of the pods that a disruption budget keeps.
    pub fn perform(
        &mut self,
        job: &Job,
        nodes: &mut BTreeMap<String, Node>,
        protected: &BTreeSet<String>,
        now: Timestamp,
    ) -> JobOutcome {
        let Some(node) = nodes.get(&job.node.name) else { return JobOutcome::Gone };
        match &job.action {
            Action::Write(after) if node.resource_version == job.node.resource_version => {
                JobOutcome::Written(store(nodes, Node::clone(after)))
            }
            Action::Write(_) | Action::Read => JobOutcome::Seen(node.clone()),
            Action::ListPods => JobOutcome::Pods(self.on(&node.name).cloned().collect()),
            Action::Evict(pods) => {
                let (kept, evicted): (Vec<_>, Vec<_>) =
                    pods.iter().partition(|pod| protected.contains(&pod.uid));
                self.evicted.extend(evicted.iter().map(|pod| pod.name.clone()));
                self.all.retain(|(_, pod)| evicted.iter().all(|gone| gone.uid != pod.uid));
                let refusal = |pod: &&Pod| Refusal {
                    pod: Pod::clone(pod),
                    message: "no pod to spare".into(),
                    is_by_budget: false,
                };
                kept.first().map_or(JobOutcome::Done, |pod| JobOutcome::Refused(Box::new(refusal(pod))))
            }
            Action::CreatePod(pod) => {
                self.create(&node.name, pod, now);
                JobOutcome::Done
            }
            Action::DeletePods(pods) => {
                self.all.retain(|(_, pod)| pods.iter().all(|gone| gone.uid != pod.uid));
                JobOutcome::Done
            }
        }
    }

    fn create(&mut self, node: &str, step: &StepPod, now: Timestamp) {
        if self.all.iter().any(|(_, pod)| pod.name == step.name) {
            return;
        }
        let program = if step.command[0] == "chroot" { "reboot" } else { &step.command[0] };
        self.programs.insert(step.name.clone(), program.into());
        let pod = Pod {
            namespace: step.namespace.clone(),
            name: step.name.clone(),
            uid: format!("{} {now}", step.name),
            created_at: now,
            phase: PodPhase::Pending(None),
            operation: Some(step.operation.clone()),
            ..Pod::default()
        };
        self.all.push((node.into(), pod));
    }

    /// Has each working kubelet take its steps' pods one phase further. Returns the Nodes that are told to reboot.
    pub fn run_steps(&mut self, nodes: &BTreeMap<String, Node>) -> Vec<String> {
        let mut rebooting = Vec::new();
        let others: Vec<_> =
            self.all.iter().filter(|(_, pod)| pod.operation.is_none()).map(|(on, _)| on.clone()).collect();
        for (on, pod) in self.all.iter_mut().filter(|(_, pod)| pod.operation.is_some()) {
            let Some(node) = nodes.get(on).filter(|node| node.readiness == Readiness::Ready) else {
                continue;
            };
            let program = self.programs[&pod.name].clone();
            let exit_code = self.exit_codes.get(&(on.clone(), program.clone())).copied().unwrap_or(Some(0));
            match (&pod.phase, exit_code) {
                (PodPhase::Pending(_), _) => {
                    pod.phase = PodPhase::Running;
                    let bystanders = others.iter().filter(|other| *other == on).count();
                    self.started.push(Started {
                        node: on.clone(),
                        program,
                        was_cordoned: node.unschedulable,
                        bystanders,
                    });
                }
                (PodPhase::Running, Some(code)) => {
                    rebooting.extend((program == "reboot" && code == 0).then(|| on.clone()));
                    pod.phase =
                        PodPhase::Ended { code: Some(code), output: format!("{program} says {code}") };
                }
                (PodPhase::Running, None) | (PodPhase::Ended { .. }, _) => {}
            }
        }
        rebooting
    }
}
