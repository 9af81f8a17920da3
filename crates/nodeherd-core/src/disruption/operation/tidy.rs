//! Clearing away what an operation has left on a Node: its pods, its cordon, and in the end its record.

use jiff::SignedDuration;

use super::pod::pod_name;
use super::steps::POLL;
use crate::disruption::decision::Decision;
use crate::disruption::job::Action;
use crate::disruption::marks;
use crate::disruption::request::Request;
use crate::disruption::subject::Subject;
use crate::model::disruption::{DisruptionReason, DrainPhase};
use crate::model::name::{Name, Owner};
use crate::model::node::Readiness;
use crate::model::operation::{Run, Step};
use crate::model::pod::{Pod, PodPhase};
use crate::plan::Need;

/// For how long a Node that has been told to reboot may still go down.
const SHUTDOWN: SignedDuration = SignedDuration::from_mins(5);

impl Subject<'_> {
    /// The pods of an operation on this Node. None until they have been listed.
    pub(super) fn pods_of(&self, operation: &Name, run: &Run) -> Option<Vec<Pod>> {
        let label = operation.label_value();
        let is_own = |pod: &&Pod| {
            pod.operation.as_deref() == Some(label.as_str()) && Some(&pod.namespace) == run.namespace.as_ref()
        };
        Some(self.memory.listing.as_ref()?.pods.iter().filter(is_own).cloned().collect())
    }

    /// What to do about pods that have to go, unless none is left to wait for.
    #[expect(clippy::option_option, reason = "there may be pods to wait for, and nothing to do")]
    pub(super) fn delete_pods(&self, mut pods: Vec<Pod>) -> Option<Option<Action>> {
        // Only a working kubelet can finish a deletion.
        pods.retain(|pod| !pod.is_terminating() || self.node.readiness == Readiness::Ready);
        if pods.is_empty() {
            return None;
        }
        pods.retain(|pod| !pod.is_terminating());
        Some(if pods.is_empty() { self.poll(POLL) } else { self.act(Action::DeletePods(pods), POLL) })
    }

    /// Ends an operation's part in this Node, whether it is done, cancelled, changed or deleted.
    pub(in crate::disruption) fn abandon(&mut self, operation: &Name) -> Decision {
        let owner = Owner::Operation(operation.clone());
        let is_declared = self.context.desired.operation(operation).is_some();
        let ending =
            |text: &str| Decision { is_tidying: !is_declared, ..Decision::new(DrainPhase::Ending, text) };
        let run = self.node.runs.get(operation);
        if let Some(run) = run.filter(|run| run.namespace.is_some()) {
            let is_current = self.memory.listing.as_ref().is_some_and(|listing| {
                !listing.is_spent && self.context.now.duration_since(listing.at) <= POLL
            });
            let pods = self.pods_of(operation, run).unwrap_or_default();
            if self.may_yet_reboot(operation, run, &pods) {
                return ending("waiting for the reboot that it has been told to make").doing(self.poll(POLL));
            }
            if !is_current {
                return ending("deleting its pod").doing(self.poll(POLL));
            }
            if let Some(action) = self.delete_pods(pods) {
                return ending("deleting its pod").doing(action);
            }
        }
        let is_out_for_it =
            self.disruption.as_ref().is_some_and(|disruption| disruption.owner.as_ref() == Some(&owner));
        let mut after = if is_out_for_it { marks::back(self.node) } else { self.node.clone() };
        after.runs.remove(operation);
        // The step stays on record, so that a retry goes on from there.
        after.runs.extend(
            run.filter(|_| is_declared)
                .map(|run| (operation.clone(), Run { namespace: None, ..run.clone() })),
        );
        self.memory.steps.remove(operation.label_value().as_str());
        ending("putting it back").writing(after)
    }

    /// Pods must not come back to a Node that is about to go down.
    fn may_yet_reboot(&self, operation: &Name, run: &Run, pods: &[Pod]) -> bool {
        let name = pod_name(operation, self.node, run);
        let was_told = pods.iter().any(|pod| pod.name == name && !matches!(pod.phase, PodPhase::Pending(_)));
        let is_same_boot = run.boot_id.as_ref() == Some(&self.node.boot_id);
        run.step == Step::Reboot
            && run.failure.is_none()
            && was_told
            && is_same_boot
            && !self.context.has_passed(SHUTDOWN, run.since)
    }

    /// Clears away the first run that has no cordon and no further use for its pods.
    pub(in crate::disruption) fn tidy_runs(&mut self) -> Option<Decision> {
        let node = self.node;
        let (name, _) = node.runs.iter().find(|(name, run)| self.is_spent(name, run))?;
        let cause = Some((DisruptionReason::Operation, Some(Owner::Operation(name.clone()))));
        Some(Decision { cause, ..self.abandon(name) })
    }

    fn is_spent(&self, name: &Name, run: &Run) -> bool {
        let desired = self.context.desired;
        if !desired.answers_for(&Owner::Operation(name.clone())) {
            return false;
        }
        let Some(operation) = desired.operation(name) else { return true };
        let is_member = self
            .requests
            .iter()
            .any(|request| matches!(request, Request::Operation(own) if own.name() == name));
        let is_wanted =
            is_member && !operation.is_cancelled() && self.context.powers.operations_namespace.is_some();
        let keeps_pod = match operation.need(self.node, self.context.now) {
            Need::At(Step::Check) => self.disruption.is_none(),
            Need::Failed(_) => true,
            Need::Check { .. } | Need::At(_) => false,
        };
        run.namespace.is_some() && !(is_wanted && keeps_pod)
    }
}
