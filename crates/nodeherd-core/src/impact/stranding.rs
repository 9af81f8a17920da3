//! The workloads that a change leaves with no Node.

use std::collections::{BTreeMap, HashMap};

use super::cause::Cause;
use super::classes::Matcher;
use super::finding::{Filter, Finding, Outlook, Stranded, StrandingReason};
use super::fit::{Constraints, SchedulerView};

type Loss = (Vec<StrandingReason>, usize);

impl Matcher<'_> {
    pub(super) fn stranded(&self) -> Vec<Stranded> {
        let mut losses = HashMap::new();
        let each = self.pod_index.workloads().into_iter().filter_map(|(id, workload)| {
            let (reasons, unavailable) = workload.specs.iter().find_map(|spec| {
                let judged = || self.loss(&Constraints::with_topology_keys(self.pod_index.specs.get(*spec)?));
                losses.entry(*spec).or_insert_with(judged).clone()
            })?;
            let filter = reasons.first().map(|reason| match reason.cause {
                Cause::Taint { .. } => Filter::TaintToleration,
                Cause::Drained => Filter::NodeUnschedulable,
                Cause::Label { .. } | Cause::Deleted | Cause::Replaced => Filter::NodeAffinity,
            });
            let finding = Finding {
                outlook: Outlook::NoNode,
                filter,
                detail: "no node has the labels and taints that it needs".into(),
                pods: workload.pods,
            };
            Some(Stranded {
                workload: id.clone(),
                pods: workload.pods,
                finding,
                runs_on: false,
                reasons,
                unavailable,
            })
        });
        each.collect()
    }

    /// A cordon or an outage hides no stranding: neither that of a workload which waits for its Node to
    /// come back, nor that of one which is left with only such Nodes. A Node on its way out is no
    /// home, but its going is not held against a change that does not cause it.
    fn loss(&self, needs: &Constraints) -> Option<Loss> {
        let kinds = self.candidates(needs);
        let mut unavailable = 0;
        for (kind, after) in kinds.clone().filter_map(|kind| Some((kind, kind.diff.lasting.as_deref()?))) {
            if needs.fits(after) {
                return None;
            }
            unavailable += if needs.suits(after) { kind.members.len() } else { 0 };
        }
        let was_home =
            |before: &SchedulerView| if unavailable > 0 { needs.fits(before) } else { needs.suits(before) };
        let mut reasons = BTreeMap::<_, usize>::new();
        for kind in kinds {
            let Some(before) = kind.diff.before.as_deref().filter(|node| was_home(node)) else { continue };
            for cause in needs.causes(before, kind.diff.after.as_deref()) {
                let nodes = if before.is_template() { 0 } else { kind.members.len() };
                *reasons.entry((kind.diff.author(&cause), cause)).or_default() += nodes;
            }
        }
        let reasons: Vec<_> = reasons
            .into_iter()
            .map(|((owner, cause), nodes)| StrandingReason { cause, owner, nodes })
            .collect();
        (!reasons.is_empty()).then_some((reasons, unavailable))
    }
}
