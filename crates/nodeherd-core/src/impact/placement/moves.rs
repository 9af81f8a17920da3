//! What a change means to each pod: whether it stays, moves, or stays where it would not be let back.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::kinds::{Mount, PodKind, PodKinds};
use super::layout::{Layout, Side};
use super::neighbours::Neighbours;
use crate::impact::cause::Cause;
use crate::impact::classes::Matcher;
use crate::impact::fit::{HOSTNAME, SchedulerView};
use crate::impact::node_diffs::NodeDiff;
use crate::impact::pod_index::Pod;
use crate::impact::projection::Drain;
use crate::model::toleration::PodFate;
use crate::plan::UNBORN;

pub(super) const BEFORE: Side = |diff| diff.before.as_deref();
pub(super) const AFTER: Side = |diff| diff.lasting.as_deref();

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Move {
    Stays,
    /// It goes, and nothing takes its place.
    Ends,
    /// It needs a place, which is not this change's doing.
    Waits,
    /// This change has it need a place.
    Moves,
    /// It stays, but this change has its Node refuse its successor.
    Displaced,
    /// The same, for the sake of other pods.
    Estranged,
}

fn is_evicted(kind: &PodKind<'_>, before: &SchedulerView, after: &SchedulerView) -> bool {
    let fate = |view: &SchedulerView| PodFate::of(&kind.spec.tolerations, &view.taints);
    fate(before) == PodFate::Stays && fate(after) != PodFate::Stays
}

fn suits(kind: &PodKind<'_>, view: &SchedulerView) -> bool {
    let has_keys = || kind.spec.required_keys().all(|key| view.labels.get(key).is_some());
    kind.needs.suits(view)
        && has_keys()
        && kind.mounts.iter().all(|mount| mount.reaches(view) && mount.is_in_zone(view))
}

fn move_of(pod: &Pod, kinds: &PodKinds<'_>, kind: &PodKind<'_>, diff: &NodeDiff) -> Move {
    let comes_back = !pod.controller.is_bare() && !pod.controller.is_daemon() && !pod.is_mirror;
    let goes = |how| if comes_back { how } else { Move::Ends };
    let (Some(before), Some(after)) = (&diff.before, &diff.after) else { return goes(Move::Moves) };
    if pod.is_mirror {
        return Move::Stays;
    }
    if pod.controller.is_daemon() {
        let template = kinds.of_daemon_set.get(&*pod.controller).map(|kind| &kinds.all[*kind]);
        let is_dropped =
            template.is_some_and(|template| !template.needs.deselection(before, after).is_empty());
        return if is_dropped || is_evicted(kind, before, after) { Move::Ends } else { Move::Stays };
    }
    if diff.drain == Drain::Whole
        || diff.may_go
        || before.name != after.name
        || is_evicted(kind, before, after)
    {
        return goes(Move::Moves);
    }
    let is_displaced = before != after && comes_back && suits(kind, before) && !suits(kind, after);
    match diff.lasting.as_ref().is_none_or(|lasting| lasting.name == UNBORN) {
        true if is_displaced => Move::Moves,
        true => goes(Move::Waits),
        false if is_displaced => Move::Displaced,
        false => Move::Stays,
    }
}

/// The Node and the move of each pod of the index.
pub(super) struct Moves<'a> {
    matcher: &'a Matcher<'a>,
    kinds: &'a PodKinds<'a>,
    pub homes: Vec<Option<usize>>,
    pub all: Vec<Move>,
}

impl<'a> Moves<'a> {
    pub fn new(matcher: &'a Matcher<'a>, kinds: &'a PodKinds<'a>) -> Self {
        let pods = &matcher.pod_index.pods;
        let homes = matcher.node_diffs.homes_of(pods);
        let each = pods.iter().zip(&kinds.of_pod).zip(&homes).map(|((pod, kind), home)| match home {
            Some(home) => move_of(pod, kinds, &kinds.all[*kind], &matcher.node_diffs.diffs[*home]),
            None if pod.node.is_empty() && !pod.controller.is_daemon() => Move::Waits,
            None => Move::Ends,
        });
        let mut moves = Self { matcher, kinds, all: each.collect(), homes };
        moves.spare_outdated();
        moves.find_estranged();
        moves
    }

    /// The successor of a pod that runs on comes from its workload's present template, which may ask for other Nodes.
    fn spare_outdated(&mut self) {
        let index = self.matcher.pod_index;
        let workloads = index.workloads();
        for (own, kind) in
            self.all.iter_mut().zip(&self.kinds.of_pod).filter(|(own, _)| **own == Move::Displaced)
        {
            let PodKind { workload, spec, .. } = &self.kinds.all[*kind];
            let mut next = workloads
                .get(workload)
                .into_iter()
                .flat_map(|workload| &workload.specs)
                .map(|next| &index.specs[*next])
                .peekable();
            if next.peek().is_some()
                && !next.any(|next| next.node_selector == spec.node_selector && next.terms == spec.terms)
            {
                *own = Move::Stays;
            }
        }
    }

    /// Finds the pods that their own Nodes would refuse for the sake of other pods, since domains have changed or
    /// their company has gone.
    fn find_estranged(&mut self) {
        let mut staying = BTreeMap::<_, Vec<_>>::new();
        for (place, kind) in
            self.kinds.of_pod.iter().enumerate().filter(|(place, _)| self.all[*place] == Move::Stays)
        {
            let controller = &self.matcher.pod_index.pods[place].controller;
            if self.kinds.all[*kind].spec.topology_keys().next().is_some()
                && !controller.is_bare()
                && !controller.is_daemon()
            {
                staying.entry(*kind).or_default().extend(self.homes[place].map(|home| (place, home)));
            }
        }
        if staying.is_empty() {
            return;
        }
        // Those that move are left where they are, since it is not known where they land.
        let [before, after] = [BEFORE, AFTER].map(|side| self.layout(side, |_| true));
        for (kind, pods) in staying {
            let after = Neighbours::new(&after, kind);
            let refused: Vec<_> = pods.into_iter().filter(|(_, home)| !after.let_back(*home)).collect();
            let Some(before) = refused.first().map(|_| Neighbours::new(&before, kind)) else { continue };
            for (place, _) in refused.into_iter().filter(|(_, home)| before.let_back(*home)) {
                self.all[place] = Move::Estranged;
            }
        }
    }

    /// One side of the change, with those pods on their Nodes that `is_there` picks.
    pub fn layout(&self, side: Side, is_there: impl Fn(usize) -> bool) -> Layout<'a> {
        let mut layout = Layout::new(self.matcher, self.kinds, side);
        for (pod, home) in self.homes.iter().enumerate().filter(|(pod, _)| is_there(*pod)) {
            if let Some(home) = home {
                layout.add_pod(pod, *home);
            }
        }
        for &id in self.kinds.of_daemon_set.values() {
            let kind = layout.kind(id);
            for node in layout.suitable(kind) {
                let had_pod = BEFORE(layout.diff(node)).is_some_and(|before| kind.needs.fits(before));
                if !had_pod
                    && layout.residents[node]
                        .iter()
                        .all(|other| layout.kind(*other).workload != kind.workload)
                {
                    layout.add(id, node);
                }
            }
        }
        layout
    }

    /// How many pods of each kind make one of these moves.
    pub fn count(&self, moves: &[Move]) -> BTreeMap<usize, usize> {
        let mut counts = BTreeMap::new();
        for (kind, _) in self.kinds.of_pod.iter().zip(&self.all).filter(|(_, own)| moves.contains(own)) {
            *counts.entry(*kind).or_default() += 1;
        }
        counts
    }

    /// For each kind, the Nodes of its pods that make this move.
    pub fn origins(&self, wanted: Move) -> HashMap<usize, BTreeSet<usize>> {
        let mut origins = HashMap::<_, BTreeSet<_>>::new();
        for (place, kind) in
            self.kinds.of_pod.iter().enumerate().filter(|(place, _)| self.all[*place] == wanted)
        {
            origins.entry(*kind).or_default().extend(self.homes[place]);
        }
        origins
    }
}

/// What happens to a Node that matters to a kind.
pub(super) fn causes(kind: &PodKind<'_>, diff: &NodeDiff) -> BTreeSet<Cause> {
    let Some(before) = diff.before.as_deref() else { return BTreeSet::new() };
    let Some(after) = diff.after.as_deref().filter(|_| !diff.may_go) else { return [Cause::Deleted].into() };
    let mut causes = kind.needs.causes(before, Some(after));
    causes.extend((diff.drain == Drain::Whole).then_some(Cause::Drained));
    causes.extend((before.name != after.name).then_some(Cause::Replaced));
    let evicting = after.taints.iter().filter(|taint| {
        !before.has(taint)
            && PodFate::of(&kind.spec.tolerations, std::slice::from_ref(taint)) != PodFate::Stays
    });
    causes.extend(evicting.map(Cause::taint));
    for key in kind
        .spec
        .topology_keys()
        .chain(kind.mounts.iter().flat_map(Mount::keys))
        .filter(|key| *key != HOSTNAME)
    {
        let [from, to] = [before, after].map(|view| view.labels.get(key).map(String::from));
        causes.extend((from != to).then(|| Cause::Label { key: key.into(), from, to }));
    }
    causes
}
