//! The Nodes that DaemonSets lose and gain, as their controller decides it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::cause::Cause;
use super::classes::Matcher;
use super::fit::{Constraints, SchedulerView};
use super::pod_index::WorkloadId;
use crate::model::name::Owner;
use crate::model::taint::Effect;

/// How the Nodes of one DaemonSet change. Nodes that are made or deleted are not among them.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DaemonShift {
    /// The DaemonSet.
    pub workload: WorkloadId,
    /// Nodes on which it runs no more.
    pub loses: Vec<String>,
    /// Nodes on which its pod stays under a new NoSchedule taint, and is not made again.
    pub lingers: Vec<String>,
    /// Nodes on which it starts to run.
    pub gains: Vec<String>,
    /// Why it loses them, or lingers.
    pub causes: BTreeSet<Cause>,
}

/// The pods that a DaemonSet's controller deletes since it no longer selects their Nodes, by their
/// places in the pod index.
pub(super) type Dropped = HashMap<usize, BTreeSet<Cause>>;

/// The pods that DaemonSets lose for the sake of one group or rule.
#[derive(Debug, Default)]
pub struct DaemonLoss {
    /// The DaemonSets.
    pub daemon_sets: BTreeSet<WorkloadId>,
    /// The Nodes that they no longer select.
    pub nodes: BTreeSet<String>,
}

fn may_stay(needs: &Constraints, shape: &SchedulerView) -> bool {
    needs.selects(shape) && needs.barred_by(shape).all(|taint| taint.effect != Effect::NoExecute.as_str())
}

impl Matcher<'_> {
    /// A DaemonSet has a pod on each Node that it fits, or is about to, so the pods themselves are not needed.
    pub(super) fn daemon_losses(&self) -> BTreeMap<Owner, DaemonLoss> {
        let mut losses = BTreeMap::<_, DaemonLoss>::new();
        for (id, spec) in self.pod_index.daemon_sets() {
            let needs = Constraints::of_daemon(spec);
            for kind in self.candidates(&needs) {
                let (Some(before), Some(after)) = (&kind.diff.before, &kind.diff.after) else { continue };
                // A pod that goes with its machine belongs to that hazard.
                if before.is_template() || before.name != after.name || !may_stay(&needs, before) {
                    continue;
                }
                for cause in needs.deselection(before, after) {
                    let loss = losses.entry(kind.diff.author(&cause)).or_default();
                    loss.daemon_sets.insert(id.clone());
                    let members = kind.members.iter().filter_map(|place| self.node_diffs.diffs.get(*place));
                    loss.nodes.extend(members.filter_map(|diff| Some(diff.before.as_ref()?.name.clone())));
                }
            }
        }
        losses
    }
    pub(super) fn daemon_sets(&self) -> (Vec<DaemonShift>, Dropped) {
        let mut running = HashMap::<_, Vec<_>>::new();
        let homes = self.node_diffs.homes_of(&self.pod_index.pods);
        for (place, (pod, home)) in self.pod_index.pods.iter().zip(homes).enumerate() {
            if let Some(home) = home.filter(|_| pod.controller.is_daemon()) {
                running.entry((&*pod.controller, home)).or_default().push(place);
            }
        }
        let mut shifts = Vec::new();
        let mut dropped = Dropped::new();
        for (id, spec) in self.pod_index.daemon_sets() {
            let needs = Constraints::of_daemon(spec);
            let mut lists = <[Vec<String>; 3]>::default();
            let mut causes = BTreeSet::new();
            let [loses, lingers, gains] = &mut lists;
            for kind in self.candidates(&needs) {
                let (Some(before), Some(after)) = (&kind.diff.before, &kind.diff.after) else { continue };
                let fitted = needs.fits(before);
                let fits = needs.fits(after);
                let stayed = may_stay(&needs, before);
                let stays = may_stay(&needs, after);
                if before.is_template() || (fitted, stayed) == (fits, stays) {
                    continue;
                }
                let why = needs.causes(before, Some(after));
                for (place, diff) in kind
                    .members
                    .iter()
                    .filter_map(|position| Some((*position, self.node_diffs.diffs.get(*position)?)))
                {
                    let (Some(before), Some(written)) = (&diff.before, &diff.written) else { continue };
                    let pods = running.get(&(id, place)).filter(|_| stayed);
                    let is_in_place = diff.after == diff.written;
                    let list = match (fitted || pods.is_some(), fits) {
                        (false, true) => &mut *gains,
                        (true, false) if !stays || !is_in_place => &mut *loses,
                        (true, false) if fitted => &mut *lingers,
                        _ => continue,
                    };
                    list.push(before.name.clone());
                    if !fits {
                        causes.extend(why.iter().cloned());
                    }
                    if let Some(pods) = pods.filter(|_| !needs.selects(written)) {
                        dropped.extend(pods.iter().map(|pod| (*pod, needs.deselection(before, written))));
                    }
                }
            }
            if lists.iter().any(|list| !list.is_empty()) {
                let [loses, lingers, gains] = lists.map(|mut list| {
                    list.sort();
                    list
                });
                shifts.push(DaemonShift { workload: id.clone(), loses, lingers, gains, causes });
            }
        }
        (shifts, dropped)
    }
}
