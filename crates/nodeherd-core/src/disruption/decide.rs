//! Which of the wishes for a Node it follows.

use super::decision::{Decision, Trouble};
use super::marks;
use super::pass::Pass;
use super::request::Request;
use super::subject::Subject;
use crate::model::disruption::{Disruption, DisruptionReason, DrainPhase, Wait};
use crate::model::name::Owner;
use crate::model::scope::WriteScope;
use crate::model::taint::Effect;

impl Subject<'_> {
    pub fn decide(&mut self, pass: &mut Pass<'_>) -> Decision {
        let decision = match self.disruption.clone() {
            Some(disruption) => self.go_on(&disruption, pass),
            None => self.begin(pass),
        };
        let decision = if self.node.paused { self.left_alone(decision) } else { decision };
        self.memory.is_in_use =
            decision.state.is_some() || decision.action.is_some() || !self.memory.steps.is_empty();
        decision
    }

    fn left_alone(&self, decision: Decision) -> Decision {
        let phase =
            if self.disruption.is_some() { DrainPhase::Evicting } else { DrainPhase::Waiting(Wait::Pause) };
        match decision.state {
            Some(_) => {
                Decision { cause: decision.cause, ..Decision::new(phase, PAUSED).with(Trouble::Blocked) }
            }
            None => Decision::default(),
        }
    }

    /// Whether this process answers for a Node that is out in this way.
    fn is_ours(&self, disruption: &Disruption) -> bool {
        let desired = self.context.desired;
        match (disruption.reason, &disruption.owner) {
            (DisruptionReason::Manual, _) => self.context.serves_manual(self.node),
            (_, Some(owner @ Owner::Operation(_))) => desired.answers_for(owner),
            (reason, Some(owner)) if reason.is_removal() => {
                let is_decided =
                    self.context.demands.is_some_and(|demands| !demands.undecided.contains(owner.name()));
                is_decided && desired.scope().includes(owner)
            }
            (_, Some(owner)) => desired.scope().includes(owner),
            (_, None) => self
                .candidate
                .owners
                .iter()
                .chain(self.candidate.former)
                .any(|owner| desired.scope().includes(owner)),
        }
    }

    /// The next step of a Node that is out.
    fn go_on(&mut self, disruption: &Disruption, pass: &mut Pass<'_>) -> Decision {
        let own = self.requests.iter().copied().find(|request| request.continues(disruption));
        if let Some(decision) = self.take_over(disruption, pass) {
            return decision;
        }
        let is_asked_here = matches!(own, Some(Request::Removal(_) | Request::Taint(_)));
        let mut decision = match (own, &disruption.owner) {
            _ if !is_asked_here && !self.is_ours(disruption) => self.in_other_hands(disruption),
            (Some(Request::Operation(operation)), _) => self.operate(operation, disruption, pass),
            (Some(request), _) => self.drain_for(request, disruption, pass),
            (None, Some(Owner::Operation(name))) => self.abandon(name),
            (None, _) => self.put_back(disruption),
        };
        decision.cause = Some(own.map_or((disruption.reason, disruption.owner.clone()), |request| {
            (request.reason(), request.owner())
        }));
        // A Node that stays out for long has no pods left for a taint to strike.
        let is_empty = disruption.is_drained
            && self.node.unschedulable
            && self.context.next_window(self.group).is_none();
        decision.is_cleared |= is_empty && self.candidate.taint.is_some_and(|taint| !taint.is_held);
        // Pods of other operations must not be left behind meanwhile.
        if decision.action.is_none() && disruption.reason != DisruptionReason::Operation {
            decision.action = self.tidy_runs().and_then(|tidying| tidying.action);
        }
        decision
    }

    /// A removal or a person's drain need not wait for a Node that is out for a lesser reason.
    fn take_over(&mut self, disruption: &Disruption, pass: &mut Pass<'_>) -> Option<Decision> {
        let request = *self.requests.first().filter(|request| !request.continues(disruption))?;
        let may = match request {
            Request::Removal(_) => true,
            Request::Manual(_) => {
                self.context.serves_manual(self.node)
                    && (!disruption.reason.is_removal() || self.is_ours(disruption))
            }
            Request::Operation(_) | Request::Taint(_) => false,
        };
        if !may || self.node.is_in_operation() {
            return None;
        }
        Some(self.start(request, pass)).filter(|decision| decision.phase() == Some(DrainPhase::Evicting))
    }

    fn in_other_hands(&self, disruption: &Disruption) -> Decision {
        match self.node.drain_request.as_ref().filter(|_| disruption.is_drained) {
            Some(request) => Decision::new(DrainPhase::Drained, format!("drained, since {request}")),
            None => Decision::new(
                DrainPhase::Evicting,
                "another command began this, and a server would go on with it",
            ),
        }
    }

    /// Lifts the cordon of a Node that nothing wants out any more.
    fn put_back(&self, disruption: &Disruption) -> Decision {
        let mut after = marks::back(self.node);
        // A release leaves things as they are, so a person's cordon stays, as theirs.
        if disruption.reason == DisruptionReason::Manual && after.drain_request.take().is_some() {
            after.unschedulable = self.node.unschedulable;
        }
        Decision { is_tidying: true, ..Decision::new(DrainPhase::Ending, "putting it back").writing(after) }
    }

    /// The next step of a Node that is in service.
    fn begin(&mut self, pass: &mut Pass<'_>) -> Decision {
        if self.memory.may_be_out {
            let cause = self.requests.first().map(|request| (request.reason(), request.owner()));
            return Decision { cause, ..Decision::new(DrainPhase::Evicting, "cordoning it") };
        }
        if self.node.drain_request.is_some() && self.context.desired.is_released_whole() {
            return Decision {
                is_tidying: true,
                ..Decision::default().writing(marks::without_drain_request(self.node))
            };
        }
        self.survey();
        if let Some(tidying) = self.tidy_runs() {
            return tidying;
        }
        // The first request that is getting anywhere has the Node. Else the first says what it waits for.
        let mut first = None;
        for request in self.requests.clone() {
            let decision = match request {
                Request::Operation(operation) => self.approach(operation, pass),
                Request::Manual(_) if !self.context.serves_manual(self.node) => None,
                Request::Removal(removal) if removal.is_over => return Decision::default(),
                Request::Removal(_) | Request::Manual(_) | Request::Taint(_) => {
                    Some(self.start(request, pass))
                }
            };
            let Some(mut decision) = decision else { continue };
            decision.cause = Some((request.reason(), request.owner()));
            if !matches!(decision.phase(), Some(DrainPhase::Waiting(_))) || decision.action.is_some() {
                return decision;
            }
            first.get_or_insert(decision);
            if self.memory.is_busy {
                break;
            }
        }
        self.with_waiting_mark(first.unwrap_or_default())
    }

    /// Steers evicted pods away from a Node whose turn is coming, so that they move only once.
    fn with_waiting_mark(&self, decision: Decision) -> Decision {
        let is_outdated =
            self.context.demands.is_some_and(|demands| demands.outdated.contains(&self.node.name));
        let owner = match (decision.phase(), &decision.cause) {
            (Some(DrainPhase::Waiting(Wait::Budget | Wait::Outage)), Some((_, Some(owner)))) => {
                Some(owner.clone())
            }
            _ => is_outdated.then(|| Owner::Group(self.group.clone())),
        };
        let present = self.node.drain_taint(Effect::PreferNoSchedule);
        match (owner, present) {
            (Some(owner), None) => {
                decision.writing(marks::with_waiting_mark(self.node, Some(&crate::record::mark(&owner))))
            }
            // One that is about to start keeps it.
            (None, Some(taint))
                if decision.phase() != Some(DrainPhase::Waiting(Wait::Turn))
                    && self.is_our_mark(&taint.value) =>
            {
                Decision { is_tidying: true, ..decision.writing(marks::with_waiting_mark(self.node, None)) }
            }
            _ => decision,
        }
    }

    fn is_our_mark(&self, value: &str) -> bool {
        match self.context.desired.scope() {
            WriteScope::All => true,
            WriteScope::Named(owners) => owners.iter().any(|owner| crate::record::mark(owner) == value),
        }
    }
}
const PAUSED: &str = "it is left alone until its nodeherd.io/paused annotation is removed";
