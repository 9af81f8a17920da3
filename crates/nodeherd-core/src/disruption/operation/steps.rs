//! Taking one Node through the steps of an operation.

use jiff::SignedDuration;

use super::pod::{pod_name, step_pod};
use crate::disruption::decision::{Decision, Trouble};
use crate::disruption::drain::Progress;
use crate::disruption::job::Action;
use crate::disruption::marks;
use crate::disruption::memory::StepMemory;
use crate::disruption::pass::Pass;
use crate::disruption::request::Request;
use crate::disruption::subject::Subject;
use crate::model::disruption::{Disruption, DrainPhase, Wait};
use crate::model::event_reason::EventReason;
use crate::model::node::{Node, Readiness};
use crate::model::operation::{Failure, Run, Step};
use crate::model::pod::{Pod, PodPhase};
use crate::plan::{ActiveOperation, Need};

/// The time between two looks at a step's pod.
pub(super) const POLL: SignedDuration = SignedDuration::from_secs(1);
/// The time between two tries of `verify`.
const VERIFY_AGAIN: SignedDuration = SignedDuration::from_secs(5);

/// How a step stands.
enum StepState {
    /// It goes on with this step.
    Passed(Step),
    Failed(String),
    /// It waits for this.
    Working(String, Option<Action>),
}

fn with_run(node: &Node, operation: &ActiveOperation, run: Run) -> Node {
    let mut after = node.clone();
    after.runs.insert(operation.name().clone(), run);
    after
}

fn ending(code: Option<i32>) -> String {
    code.map_or("its pod was stopped".into(), |code| format!("it exited with {code}"))
}

impl Subject<'_> {
    /// What an operation does about a Node that is in service. None if it has nothing to do there.
    pub(in crate::disruption) fn approach(
        &mut self,
        operation: &ActiveOperation,
        pass: &mut Pass<'_>,
    ) -> Option<Decision> {
        let node = self.node;
        if !self.context.desired.answers_for(&operation.owner()) {
            return None;
        }
        let run = operation.run_on(node);
        let need = operation.need(node, self.context.now);
        match (need, run) {
            (Need::At(Step::Check), Some(run)) => return Some(self.step(operation, run, pass)),
            (Need::Failed(_), Some(run)) if !operation.is_cancelled() => {
                let failed = self.failed(operation, run, pass);
                return failed.action.is_some().then_some(failed);
            }
            (Need::At(Step::Done | Step::Skipped), Some(run)) => {
                self.context.review_at(operation.next_check(run)?);
                return None;
            }
            _ if pass.operations.is_stopped(operation) => return None,
            _ => {}
        }
        let is_up =
            node.readiness == Readiness::Ready && !node.is_gated() && !self.context.is_machine_down(node);
        Some(match need {
            _ if !is_up => Decision::waiting(
                Wait::Outage,
                format!("{} is not Ready; bring it back, or delete it", node.name),
            ),
            _ if node.paused || self.context.is_paused(self.group) => {
                self.start(Request::Operation(operation), pass)
            }
            Need::Check { is_repeat } if pass.operations.start_check(operation) => {
                let run = Run { is_repeat, ..self.run_at(operation, Step::Check) };
                Decision::new(DrainPhase::Acting, "check is starting").writing(with_run(node, operation, run))
            }
            Need::Check { .. } => Decision::waiting(Wait::Turn, "it waits for its check"),
            Need::At(_) | Need::Failed(_) => match pass.operations.turn_of(operation, node, self.group) {
                Some(text) => Decision::waiting(Wait::Turn, text),
                None => self.start_operation(operation, need, pass),
            },
        })
    }

    /// The write that takes the Node out also says where the operation is on it.
    fn start_operation(&mut self, operation: &ActiveOperation, need: Need, pass: &mut Pass<'_>) -> Decision {
        let mut decision = self.start(Request::Operation(operation), pass);
        if let Some(Action::Write(after)) = &mut decision.action {
            let step = if let Need::At(step) = need { step } else { Step::Drain };
            **after = with_run(after, operation, Run { namespace: None, ..self.run_at(operation, step) });
        }
        decision
    }

    /// The record of a step that begins now.
    fn run_at(&self, operation: &ActiveOperation, step: Step) -> Run {
        let earlier = operation.run_on(self.node);
        let boot_id = match step {
            // A reboot that came late still counts when its step is tried again.
            Step::Reboot => earlier
                .filter(|run| run.step == step)
                .and_then(|run| run.boot_id.clone())
                .or_else(|| Some(self.node.boot_id.clone())),
            Step::Drain if !operation.spec().check.is_empty() => Some(self.node.boot_id.clone()),
            _ => None,
        };
        Run {
            revision: operation.revision.clone(),
            attempt: operation.orders.retried_at,
            step,
            since: self.context.now,
            boot_id,
            namespace: self.context.powers.operations_namespace.clone(),
            failure: None,
            is_repeat: false,
        }
    }

    /// The next step of a Node that is out for an operation.
    pub(in crate::disruption) fn operate(
        &mut self,
        operation: &ActiveOperation,
        disruption: &Disruption,
        pass: &mut Pass<'_>,
    ) -> Decision {
        let is_allowed = self.context.powers.operations_namespace.is_some();
        let run = operation
            .run_on(self.node)
            .filter(|run| is_allowed && !operation.is_cancelled() && !run.step.is_final());
        let Some(run) = run else { return self.abandon(operation.name()) };
        if let Need::Failed(_) = operation.need(self.node, self.context.now) {
            return self.failed(operation, run, pass);
        }
        if run.failure.is_some() {
            // It may have been uncordoned by hand since, so it is drained again.
            let again = Disruption {
                since: self.context.now,
                is_drained: false,
                newest_pod: None,
                ..disruption.clone()
            };
            let after = marks::out(self.node, again, operation.spec().drain);
            let run = Run { namespace: run.namespace.clone(), ..self.run_at(operation, run.step) };
            return Decision::new(DrainPhase::Evicting, "cordoning it")
                .writing(with_run(&after, operation, run));
        }
        if disruption.is_drained {
            return self.step(operation, run, pass);
        }
        // Nothing has run here yet, and what has failed elsewhere must not.
        if pass.operations.is_stopped(operation) {
            return self.abandon(operation.name());
        }
        let progress = if operation.spec().drain {
            self.drain(Request::Operation(operation), disruption)
        } else {
            Progress::Drained
        };
        match progress {
            Progress::Working(decision) => decision,
            Progress::TimedOut(decision) => self.fail(operation, run, decision.text().into(), pass),
            Progress::Drained => {
                let step = if run.step.is_past_drain() {
                    run.step
                } else {
                    operation.spec().step_after(Step::Drain)
                };
                let after = marks::out(
                    self.node,
                    Disruption { is_drained: true, ..disruption.clone() },
                    operation.spec().drain,
                );
                Self::enter_step(operation, &after, self.run_at(operation, step))
            }
        }
    }

    fn enter_step(operation: &ActiveOperation, node: &Node, run: Run) -> Decision {
        let step = run.step;
        let owner = operation.owner();
        let decision = Decision::new(DrainPhase::Acting, format!("{step} is starting"))
            .writing(with_run(node, operation, run));
        match step {
            Step::Done => {
                decision.telling(EventReason::OperationSucceeded, format!("{owner}: every step has passed"))
            }
            Step::Run | Step::Reboot | Step::Verify => {
                decision.telling(EventReason::OperationStep, format!("{owner}: {step} has begun"))
            }
            Step::Check | Step::Drain | Step::Skipped => decision,
        }
    }

    /// Follows the step that is under way.
    fn step(&mut self, operation: &ActiveOperation, run: &Run, pass: &mut Pass<'_>) -> Decision {
        let timeout = operation.spec().timeout;
        let is_late = self.context.is_due(timeout.end(run.since));
        match self.step_state(operation, run) {
            StepState::Passed(step) => {
                // A rerun that was ordered meanwhile is still to come.
                let next = Run {
                    attempt: run.attempt,
                    is_repeat: run.is_repeat && step == Step::Skipped,
                    ..self.run_at(operation, step)
                };
                let mut node = self.node.clone();
                if let Some(disruption) = node.disruption.as_mut().filter(|_| step == Step::Reboot) {
                    // Someone may have uncordoned it meanwhile. It is then drained again first.
                    disruption.is_drained = self.node.unschedulable || !operation.spec().drain;
                }
                Decision {
                    state: Some((DrainPhase::Acting, format!("{} has passed", run.step))),
                    ..Self::enter_step(operation, &node, next)
                }
            }
            StepState::Failed(message) => self.fail(operation, run, message, pass),
            // A process that takes over looks first, since the step may have ended in time.
            StepState::Working(text, _) if is_late && self.memory.listing.is_some() => {
                self.fail(operation, run, format!("it has not passed within {timeout}: {text}"), pass)
            }
            StepState::Working(text, action) => {
                Decision::new(DrainPhase::Acting, format!("{}: {text}", run.step)).doing(action)
            }
        }
    }

    fn step_memory(&mut self, operation: &ActiveOperation, run: &Run) -> &mut StepMemory {
        let pod = pod_name(operation.name(), self.node, run);
        let memory = self.memory.steps.entry(operation.name().label_value().to_string()).or_default();
        if memory.pod != pod {
            *memory = StepMemory { pod, ..StepMemory::default() };
        }
        memory
    }

    /// The pod of the present step, among the operation's pods on the Node.
    fn own_pod(&self, operation: &ActiveOperation, run: &Run) -> Option<Pod> {
        let name = pod_name(operation.name(), self.node, run);
        self.pods_of(operation.name(), run)?.into_iter().find(|pod| pod.name == name)
    }

    fn step_state(&mut self, operation: &ActiveOperation, run: &Run) -> StepState {
        let node = self.node;
        let next = operation.spec().step_after(run.step);
        if run.step == Step::Reboot {
            match run.boot_id.as_deref().unwrap_or_default() {
                "" => {
                    return StepState::Failed(
                        "its kubelet reports no boot ID, so a reboot could not be seen".into(),
                    );
                }
                before if before == node.boot_id || node.boot_id.is_empty() => {}
                _ if node.readiness == Readiness::Ready => return StepState::Passed(next),
                _ => return StepState::Working("it has rebooted, and is not Ready".into(), self.poll(POLL)),
            }
        }
        let Some(pods) = self.pods_of(operation.name(), run) else {
            return StepState::Working("its pod is starting".into(), Some(Action::ListPods));
        };
        let Some(pod) = self.own_pod(operation, run) else { return self.without_pod(operation, run, pods) };
        let now = self.context.now;
        let memory = self.step_memory(operation, run);
        memory.has_seen_pod = true;
        let (code, output) = match &pod.phase {
            PodPhase::Ended { code, output } => (*code, output),
            PodPhase::Pending(Some(why)) => {
                return StepState::Working(format!("pod {pod} cannot start: {why}"), self.poll(POLL));
            }
            PodPhase::Pending(None) => {
                return StepState::Working("its pod is starting".into(), self.poll(POLL));
            }
            PodPhase::Running => return StepState::Working(format!("pod {pod} is running"), self.poll(POLL)),
        };
        memory.output = Some(output.clone())
            .filter(|output| !output.is_empty() && code != Some(0))
            .or(memory.output.take());
        match (run.step, code) {
            // The shutdown may be what ended it, so only the boot ID tells.
            (Step::Reboot, _) => StepState::Working("its boot ID has not changed".into(), self.poll(POLL)),
            (Step::Check, Some(0)) => StepState::Passed(Step::Drain),
            (Step::Check, Some(1)) => StepState::Passed(Step::Skipped),
            (_, Some(0)) if next == Step::Done && node.readiness != Readiness::Ready => {
                StepState::Working("the Node is not Ready".into(), self.poll(POLL))
            }
            (_, Some(0)) => StepState::Passed(next),
            (Step::Verify, _) => {
                let again_at = *memory.again_at.get_or_insert(now.checked_add(VERIFY_AGAIN).unwrap_or(now));
                let is_due = self.context.is_due(again_at) && !pod.is_terminating();
                let action =
                    if is_due { self.act(Action::DeletePods(vec![pod]), POLL) } else { self.poll(POLL) };
                StepState::Working(ending(code), action)
            }
            _ => StepState::Failed(ending(code)),
        }
    }

    /// Makes a step's pod, once those of earlier steps and tries are out of the way.
    fn without_pod(&mut self, operation: &ActiveOperation, run: &Run, earlier: Vec<Pod>) -> StepState {
        let memory = self.step_memory(operation, run);
        if let Some(refusal) = &memory.refusal {
            return StepState::Failed(format!("its pod was refused: {refusal}"));
        }
        memory.again_at = None;
        match run.step {
            Step::Run if memory.has_seen_pod => {
                return StepState::Failed("its pod was deleted before it was seen to end".into());
            }
            Step::Reboot if memory.has_seen_pod => {
                return StepState::Working("its boot ID has not changed".into(), self.poll(POLL));
            }
            _ => {}
        }
        let text = if memory.has_seen_pod && run.step == Step::Verify {
            "it has failed, and is tried again"
        } else {
            "its pod is starting"
        };
        let action = match self.delete_pods(earlier) {
            Some(deleting) => deleting,
            None => self
                .act(Action::CreatePod(step_pod(operation.name(), operation.spec(), self.node, run)), POLL),
        };
        StepState::Working(text.into(), action)
    }

    fn fail(
        &mut self,
        operation: &ActiveOperation,
        run: &Run,
        message: String,
        pass: &mut Pass<'_>,
    ) -> Decision {
        // The drain that a later step is resumed with can fail too.
        let is_draining = self.disruption.as_ref().is_some_and(|disruption| !disruption.is_drained);
        let step = if is_draining { Step::Drain } else { run.step };
        let failure = Failure { node: self.node.name.clone(), step, message: message.clone() };
        let told = format!("{}: {step} has failed: {message}", operation.owner());
        pass.operations.fail(operation, failure, self.step_memory(operation, run).output.clone());
        let failed = Run { attempt: operation.orders.retried_at, failure: Some(message), ..run.clone() };
        Decision::new(DrainPhase::Acting, format!("{step} is ending"))
            .writing(with_run(self.node, operation, failed))
            .telling(EventReason::OperationFailed, told)
    }

    /// A Node on which a step has failed stays as it is, with that step's pod, until someone retries or cancels.
    fn failed(&mut self, operation: &ActiveOperation, run: &Run, pass: &mut Pass<'_>) -> Decision {
        let message = run.failure.clone().unwrap_or_default();
        let text = format!("{} of {} has failed: {message}", run.step, operation.owner());
        let seen = self.own_pod(operation, run).and_then(|pod| match pod.phase {
            PodPhase::Ended { output, .. } => Some(output).filter(|output| !output.is_empty()),
            PodPhase::Pending(_) | PodPhase::Running => None,
        });
        let memory = self.step_memory(operation, run);
        memory.output = seen.or(memory.output.take());
        let output = memory.output.clone();
        pass.operations.fail(
            operation,
            Failure { node: self.node.name.clone(), step: run.step, message },
            output,
        );
        let look = (run.namespace.is_some() && self.memory.listing.is_none()).then_some(Action::ListPods);
        Decision::new(DrainPhase::Acting, text).with(Trouble::Failed).doing(look)
    }
}
