//! What must hold whenever a step takes effect. It looks at reality and at what the user has
//! declared, and shares no code with the planner.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use nodeherd_core::machine::{Power, Step, StepAction};
use nodeherd_core::model::disruption::DisruptionReason;
use nodeherd_core::model::machine::HostOrRegion;
use nodeherd_core::model::node::{Node, Readiness};

use crate::reality::{Reality, serves};

/// How long the loop may go on acting on what was true before. No simulated delay comes near it.
const LAG: SignedDuration = SignedDuration::from_secs(120);

/// What a user has declared, in plain numbers.
#[derive(Debug, Clone, Copy, Default)]
pub struct Bounds {
    pub most_machines: usize,
    /// While a Node is taken out that another is to replace.
    pub least_serving: usize,
    /// While one is taken out for any other reason.
    pub least_serving_without_surge: usize,
    /// For how many minutes of each hour a window is open.
    pub open_minutes: i64,
    pub may_kill_pods: bool,
}

#[derive(Debug, Clone, Default)]
pub struct Checker {
    /// Each declaration, and when it stopped being the latest.
    bounds: Vec<(Bounds, Timestamp)>,
    /// When something broke that the loop needs time to learn of.
    mishaps: Vec<Timestamp>,
    silences: Vec<(HostOrRegion, Timestamp)>,
    /// When someone last uncordoned each Node. A deletion that is on its way then cannot be called back.
    pub uncordons: std::collections::BTreeMap<String, Timestamp>,
}

impl Checker {
    pub fn declare(&mut self, bounds: Bounds, now: Timestamp) {
        if let Some((_, until)) = self.bounds.last_mut() {
            *until = now;
        }
        self.bounds.push((bounds, Timestamp::MAX));
    }

    pub fn note_mishap(&mut self, now: Timestamp) {
        self.mishaps.push(now);
    }

    pub fn watch(&mut self, reality: &Reality) {
        self.silences.retain(|(_, at)| reality.now.duration_since(*at) < LAG);
        self.silences.extend(reality.silent.iter().map(|host| (HostOrRegion::Host(*host), reality.now)));
    }

    fn recent_bounds(&self, now: Timestamp) -> Vec<Bounds> {
        self.bounds
            .iter()
            .filter(|(_, until)| now.duration_since(*until) < LAG)
            .map(|(bounds, _)| *bounds)
            .collect()
    }

    /// Panics if a Node may not be written so now. Returns why it is taken out, if this write does that.
    pub fn admit_write(&self, reality: &Reality, before: &Node, after: &Node) -> Option<DisruptionReason> {
        let name = &before.name;
        let is_theirs = before.unschedulable && !before.cordoned;
        assert!(
            !is_theirs || (after.unschedulable && !after.cordoned),
            "the cordon of {name} is someone else's"
        );
        let reason = after.disruption.as_ref().filter(|_| !before.is_out())?.reason;
        if !serves(before)
            || reality.instances.get(name).is_none_or(|instance| instance.seen.power != Power::Running)
        {
            return Some(reason);
        }
        let bounds = self.recent_bounds(reality.now);
        let is_open = bounds.iter().any(|bounds| reality.now.as_second() / 60 % 60 < bounds.open_minutes);
        let is_urgent = matches!(
            reason,
            DisruptionReason::Healing | DisruptionReason::Manual | DisruptionReason::Autoscaler
        );
        assert!(is_open || is_urgent, "{name} is taken out for {reason} outside a window");

        let is_replaced = matches!(
            reason,
            DisruptionReason::Drift
                | DisruptionReason::Expiry
                | DisruptionReason::Replace
                | DisruptionReason::ScaleDown
        );
        let least = |bounds: &Bounds| {
            if is_replaced { bounds.least_serving } else { bounds.least_serving_without_surge }
        };
        let least = bounds.iter().map(least).min().unwrap();
        let serving = reality.nodes.values().filter(|node| serves(node) && !node.is_out()).count();
        let excused = self.mishaps.iter().filter(|at| reality.now.duration_since(**at) < LAG).count();
        assert!(
            serving + excused > least,
            "taking {name} out for {reason} leaves {} serving, of at least {least}",
            serving - 1
        );
        Some(reason)
    }

    /// Panics if `step` may not take effect now.
    pub fn admit(&self, reality: &Reality, step: &Step) {
        let name = step.machine.name.as_str();
        let bounds = self.recent_bounds(reality.now);
        let (instance, node) = (reality.instances.get(name), reality.nodes.get(name));
        assert!(name.starts_with("pool-"), "{:?} on {name}, which is not ours", step.action);
        match &step.action {
            StepAction::Create(_) => {
                assert!(!reality.asked.iter().any(|asked| asked == name), "{name} is asked for twice");
                let unseen: BTreeSet<_> = self.silences.iter().map(|(location, _)| location).collect();
                let counts = |name: &&String| {
                    name.starts_with("pool-") && !unseen.contains(&reality.instances[*name].seen.location)
                };
                let (all, most) = (
                    reality.instances.keys().filter(counts).count(),
                    bounds.iter().map(|it| it.most_machines).max(),
                );
                assert!(Some(all) < most, "{name} makes {} machines, of at most {most:?}", all + 1);
            }
            StepAction::Delete
                if instance.is_some() && node.is_some_and(|node| node.readiness == Readiness::Ready) =>
            {
                let is_forced = bounds.iter().any(|it| it.may_kill_pods);
                // A Node that does not answer is not drained, and may come back as its deletion sets out.
                let came_back_at = node.and_then(|node| {
                    Some(node.readiness_since)
                        .filter(|at| node.disruption.as_ref().is_some_and(|out| out.since < *at))
                });
                let is_too_late = [self.uncordons.get(name).copied(), came_back_at]
                    .into_iter()
                    .flatten()
                    .any(|at| reality.now.duration_since(at) < SignedDuration::from_secs(60));
                assert!(
                    is_forced || is_too_late || !reality.is_occupied(name),
                    "{name} is deleted with a pod on it"
                );
            }
            StepAction::DeleteNode(_) => {
                let runs = instance.is_some_and(
                    |it| !matches!(it.seen.location, HostOrRegion::Host(host) if reality.silent.contains(&host)),
                );
                assert!(!runs || node.is_none(), "the Node {name} is deleted before its machine");
            }
            _ => {}
        }
    }
}
