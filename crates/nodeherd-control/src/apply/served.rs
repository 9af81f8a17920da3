//! Judging a server's own files, of which all goes ahead but what is held.

use std::borrow::Cow;
use std::collections::HashSet;

use futures::future::join_all;
use nodeherd_core::change::{Harm, Holds, Predecessor, Trades, can_move_machines};
use nodeherd_core::gitops::managed::host_changes_wait;
use nodeherd_core::input::{Input, Proposal};
use nodeherd_core::model::hold::StoredHold;
use nodeherd_core::model::name::Owner;
use nodeherd_core::model::problem::{Located, Problem};
use nodeherd_core::plan::Summary;
use nodeherd_core::{record, validate};

use super::Applier;
use super::preview::{Request, Seen};
use crate::changes::{Judged, Judging, Observed};
use crate::error::Error;

impl Applier {
    /// The verdict on what goes ahead in each cluster, and whether the change of hosts does.
    pub(super) async fn judge_served(
        &self,
        seen: &[Seen],
        request: Request<'_>,
        problems: &[Located],
        how: Judging<'_>,
    ) -> (Vec<Result<Judged, String>>, bool) {
        let mut holds: Vec<_> = seen.iter().map(|_| Holds::new(self.context.now())).collect();
        for ((proposal, _), holds) in seen.iter().zip(&mut holds) {
            let own = problems.iter().filter(|(index, problem)| {
                problem.is_error() && request.input.is_member_of(*index, proposal)
            });
            holds.add_invalid(own.map(|(_, problem)| problem));
        }
        let mut hosts_go_ahead = true;
        if can_move_machines(how.hosts_before, how.hosts_after) {
            for ((proposal, observed), holds) in seen.iter().zip(&mut holds) {
                let mut harms: Option<Vec<Harm>> = None;
                if let Ok(observed) = observed {
                    let judged = self.judge_rest(proposal, observed, holds, request, how).await.1;
                    harms = judged.ok().map(|judged| judged.preview.harms);
                }
                hosts_go_ahead &= !host_changes_wait(harms.as_deref(), proposal.after.makes_machines());
                holds.add_unapproved(&harms.unwrap_or_default());
            }
        }
        let how = if hosts_go_ahead { how } else { Judging { hosts_after: how.hosts_before, ..how } };
        let each =
            seen.iter().zip(holds).map(|(seen, holds)| self.hold_until_safe(seen, holds, request, how));
        (join_all(each).await, hosts_go_ahead)
    }

    /// Withholds objects until what is left has no hazard that the files do not approve.
    async fn hold_until_safe(
        &self,
        (whole, observed): &Seen,
        mut holds: Holds,
        request: Request<'_>,
        how: Judging<'_>,
    ) -> Result<Judged, String> {
        let observed = observed.as_ref()?;
        let nodes = observed.nodes();
        let now = self.context.now();
        let mut trades = None;
        let mut whole = Cow::Borrowed(whole);
        let mut add_partners = |holds: &mut Holds, whole: &Proposal| {
            if !holds.all().is_empty() {
                let (whole, trades) = trades.get_or_insert_with(|| {
                    let mut pruned = whole.clone();
                    pruned.prune_orphans(
                        nodes,
                        |owner| self.prunes_orphan(owner, whole, observed, request.input),
                        now,
                    );
                    let trades = Trades::new(&pruned, nodes, now);
                    (pruned, trades)
                });
                holds.add_partners(whole, trades);
            }
        };
        add_partners(&mut holds, &whole);
        loop {
            let (rest, judged) = self.judge_rest(&whole, observed, &holds, request, how).await;
            match judged {
                Ok(mut judged) if judged.preview.harms.iter().all(|harm| harm.is_approved) => {
                    let orphans = judged.preview.summary.iter().flat_map(Summary::orphans);
                    for owner in orphans.filter(|owner| self.was_from_files(owner, observed)) {
                        holds.add_dropped(owner);
                    }
                    judged.preview.holds = holds.into_stored(&rest, nodes, earlier_holds(&whole, observed));
                    return Ok(judged);
                }
                Ok(judged) => holds.add_unapproved(&judged.preview.harms),
                Err(Error::Refused(problems)) if problems.iter().all(|problem| problem.owner.is_some()) => {
                    holds.add_invalid(&problems);
                    let owners = problems.iter().filter_map(|problem| problem.owner.as_ref());
                    if owners.filter(|owner| whole.to_mut().forget_in_force(owner)).count() > 0 {
                        continue;
                    }
                }
                Err(error) => return Err(error.to_string()),
            }
            add_partners(&mut holds, &whole);
            if !holds.stop_more_of(&rest) {
                holds.add_rest(&rest);
            }
            // Each round takes back at least one change, so the rounds end.
            if !holds.stop_more_of(&rest) {
                return Err(holds.all().iter().map(ToString::to_string).collect::<Vec<_>>().join("; "));
            }
        }
    }

    /// Judges a proposal without what is held.
    async fn judge_rest(
        &self,
        whole: &Proposal,
        observed: &Observed,
        holds: &Holds,
        request: Request<'_>,
        how: Judging<'_>,
    ) -> (Proposal, Result<Judged, Error>) {
        let mut rest = whole.clone();
        rest.withhold(holds.all(), self.context.now());
        // The whole has been checked, but a part can lack what it needs.
        let mut problems =
            validate::machines::change(rest.before.as_deref(), &rest.after, how.hosts_after, request.caller);
        if !holds.all().is_empty() {
            problems.extend(validate::together(&rest.after));
        }
        problems.retain(Problem::is_error);
        if !problems.is_empty() {
            return (rest, Err(Error::Refused(problems)));
        }
        let prunes = |owner: &Owner| self.prunes_orphan(owner, whole, observed, request.input);
        // Looking for orphans plans every Node, and an object can only leave one behind if the store lacks it.
        let may_have_orphans =
            request.input.prune || (request.input.custom.is_some() && !knows_all_custom(whole, observed));
        let how = Judging {
            prunes: if may_have_orphans { Some(&prunes) } else { None },
            predecessor: self.predecessor(whole, observed),
            ..how
        };
        let judged = self.changes.judge(&mut rest, observed, how).await;
        (rest, judged)
    }

    /// Whether a group or rule that only the Nodes know of is this source's to delete.
    fn prunes_orphan(&self, owner: &Owner, whole: &Proposal, observed: &Observed, input: &Input) -> bool {
        let stored = whole.before.as_ref().map(|state| &state.cluster.managed);
        let is_own = stored.is_some_and(|managed| managed.dropped.contains(owner))
            || self.was_from_files(owner, observed);
        let recorded = || observed.lease.record.as_ref()?.definition_of(owner);
        is_own && input.prunes(owner, stored.and_then(|managed| managed.custom.get(owner)).or_else(recorded))
    }

    /// Whether a group or rule that the store lacks came from a server's files, by the cluster's record.
    fn was_from_files(&self, owner: &Owner, observed: &Observed) -> bool {
        match observed.lease.record.as_ref().and_then(|known| known.from_files.as_ref()) {
            Some(marks) => marks.contains(&record::mark(owner)),
            // The Lease of an earlier release says only that this installation had files in force.
            None => self.is_our_lease(observed) && observed.lease.files.is_some(),
        }
    }

    fn is_our_lease(&self, observed: &Observed) -> bool {
        let lease = &observed.lease.lease;
        lease.installation.is_some() && self.context.lease_identity.refusal(lease).is_none()
    }

    /// What came of these very declarations before: by the store, or with an empty one by the cluster's record.
    fn predecessor<'a>(&self, whole: &'a Proposal, observed: &'a Observed) -> Option<Predecessor<'a>> {
        let digest = Some(whole.declarations.as_ref()?.digest());
        if let Some(stored) = &whole.before {
            return (stored.cluster.managed.digest == digest)
                .then_some(Predecessor { holds: &stored.cluster.holds });
        }
        let read = &observed.lease;
        match read.record.as_ref().filter(|known| known.held_files == digest) {
            _ if !self.is_our_lease(observed) => None,
            Some(known) => Some(Predecessor { holds: &known.holds }),
            None => (read.files == digest).then_some(Predecessor { holds: &[] }),
        }
    }
}

/// Whether each object that the cluster's record lists is one that the proposal names.
fn knows_all_custom(whole: &Proposal, observed: &Observed) -> bool {
    let named: HashSet<_> = whole.outcomes.keys().map(record::mark).collect();
    let mut recorded = observed.lease.record.iter().flat_map(|known| known.from_custom.values().flatten());
    recorded.all(|mark| named.contains(mark))
}

fn earlier_holds<'a>(whole: &'a Proposal, observed: &'a Observed) -> &'a [StoredHold] {
    match (&whole.before, &observed.lease.record) {
        (Some(stored), _) => &stored.cluster.holds,
        (None, Some(known)) => &known.holds,
        (None, None) => &[],
    }
}
