//! Placing the pods that a change moves on paper, together, by kube-scheduler's default filters.
//!
//! ```text
//! pods -> kinds -> who moves -> the layout of those that stay -> worst case: sure of a place?
//!                                                            '-> best case: sure to find none? Else: may not fit
//! ```

mod best_case;
mod explain;
mod kinds;
mod layout;
mod moves;
mod neighbours;
mod obstacle;
mod queue;
mod verdict;
mod worst_case;

pub(super) use self::explain::explain;
pub use self::explain::{GroupFit, PodExplanation};

use std::collections::{BTreeMap, BTreeSet};

use self::kinds::{PodKind, PodKinds};
use self::moves::{AFTER, Move, Moves, causes};
use super::classes::Matcher;
use super::finding::{Outlook, Stranded, StrandingReason};
use super::node_diffs::NodeDiff;
use super::pod_index::WorkloadId;

fn reasons<'d>(kind: &PodKind<'_>, diffs: impl Iterator<Item = &'d NodeDiff>) -> Vec<StrandingReason> {
    let mut counts = BTreeMap::<_, usize>::new();
    for diff in diffs {
        for cause in causes(kind, diff) {
            *counts.entry((diff.author(&cause), cause)).or_default() += 1;
        }
    }
    counts.into_iter().map(|((owner, cause), nodes)| StrandingReason { cause, owner, nodes }).collect()
}

/// Puts a second finding about a workload beside the first. The graver one speaks for both.
fn merge(known: &mut Stranded, mut other: Stranded) {
    let gravity = |stranded: &Stranded| (!stranded.runs_on, stranded.finding.outlook);
    if gravity(&other) > gravity(known) {
        std::mem::swap(known, &mut other);
    } else if gravity(&other) == gravity(known) {
        known.finding.pods += other.finding.pods;
    }
    for reason in other.reasons {
        match known.reasons.iter_mut().find(|own| (&own.cause, &own.owner) == (&reason.cause, &reason.owner))
        {
            Some(own) => own.nodes = own.nodes.max(reason.nodes),
            None => known.reasons.push(reason),
        }
    }
}

/// The workloads whose pods are not sure of a place, but for `known`, which have no Node at all.
pub(super) fn unplaced(matcher: &Matcher<'_>, known: &BTreeSet<&WorkloadId>) -> Vec<Stranded> {
    let kinds = PodKinds::new(matcher.pod_index);
    let moves = Moves::new(matcher, &kinds);
    let diffs = &matcher.node_diffs.diffs;
    let workloads = matcher.pod_index.workloads();
    let mut found = BTreeMap::new();
    // Pods that are displaced keep their room until some later day, so those that move now must fit beside them.
    for judged in [Move::Moves, Move::Displaced, Move::Estranged] {
        let seeking = &[Move::Waits, Move::Moves, judged];
        let mut asked = moves.count(&[judged]);
        asked.retain(|kind, _| !known.contains(kinds.all[*kind].workload));
        if asked.is_empty() {
            continue;
        }
        let layout =
            moves.layout(AFTER, |pod| moves.all[pod] != Move::Ends && !seeking.contains(&moves.all[pod]));
        let origins = moves.origins(judged);
        for (id, mut finding) in verdict::judge(&layout, &moves.count(seeking), &asked) {
            let kind = &kinds.all[id];
            let origins = || origins.get(&id).into_iter().flatten().map(|node| &diffs[*node]);
            if origins().any(|diff| diff.may_go) {
                finding.outlook = finding.outlook.min(Outlook::MayNotFit);
            }
            // A pod can be displaced by what happens to other Nodes.
            let own = Some(reasons(kind, origins())).filter(|reasons| !reasons.is_empty());
            let stranded = Stranded {
                workload: kind.workload.clone(),
                pods: workloads.get(kind.workload).map_or(0, |workload| workload.pods),
                finding,
                runs_on: judged != Move::Moves,
                reasons: own.unwrap_or_else(|| reasons(kind, diffs.iter().filter(|diff| diff.changes()))),
                unavailable: 0,
            };
            match found.get_mut(kind.workload) {
                Some(known) => merge(known, stranded),
                None => _ = found.insert(kind.workload, stranded),
            }
        }
    }
    // With no reason, it comes only of what was under way before.
    found.into_values().filter(|stranded| !stranded.reasons.is_empty()).collect()
}
