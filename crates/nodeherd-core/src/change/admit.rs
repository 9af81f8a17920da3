//! Whether a change may be stored, and the proof that it may.

use std::sync::Arc;

use serde_json::json;

use crate::change::find::Judgement;
use crate::history::revised_since;
use crate::hosts::Fleet;
use crate::model::access::Consent;
use crate::model::cluster::ClusterState;
use crate::model::spec::GroupSpec;
use crate::model::text::digest;

/// Why a change may not be stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum NotAdmitted {
    /// The caller only wants to see it.
    #[error("it is a dry run")]
    DryRun,
    /// It has a hazard that nobody has agreed to.
    #[error("it has a hazard that nobody has agreed to")]
    Unagreed,
    /// It is not the change that was judged.
    #[error("what is stored has changed since the plan was made; plan again")]
    Unjudged,
}

/// Leave to store the changes that were judged.
#[derive(Debug, Clone)]
pub struct Permit {
    judgements: Vec<Judgement>,
    /// The hosts that they were judged with, if those change too.
    hosts: Option<Fleet>,
    /// Whether the door takes any change, so that there is nothing to compare with.
    is_blanket: bool,
}

/// A change to one cluster that may be stored.
#[derive(Debug)]
pub struct Admitted {
    before: Option<Arc<ClusterState>>,
    after: ClusterState,
}

/// A change to the hosts, host groups and projects that may be stored.
#[derive(Debug)]
pub struct AdmittedHosts {
    before: Arc<Fleet>,
    after: Fleet,
}

/// Stands for all the hazards of a change and for its plan, as they were shown. None if it has none.
pub fn agreement<'a>(judgements: impl IntoIterator<Item = &'a Judgement>) -> Option<String> {
    let each = judgements.into_iter().flat_map(|judgement| {
        let harms = judgement.harms.iter().map(|harm| json!([judgement.cluster(), harm.message, harm.nodes]));
        // A yes is to the plan that was shown, and a question can stay open while a colleague works.
        let changes = judgement.changes.iter().filter(|_| !judgement.harms.is_empty());
        harms.chain(
            changes.map(|change| json!([change.owner, change.key.to_string(), change.from, change.to])),
        )
    });
    let harms: Vec<_> = each.collect();
    (!harms.is_empty()).then(|| digest(&json!(harms).to_string(), 32))
}

/// The one policy: says whether changes go ahead, given their hazards and the door's answer.
///
/// `hosts` are the hosts as the change leaves them, if every cluster with machines was judged with those.
pub fn admit(
    judgements: Vec<Judgement>,
    hosts: Option<&Fleet>,
    consent: &Consent,
) -> Result<Permit, NotAdmitted> {
    let is_agreed = match consent {
        Consent::DryRun => return Err(NotAdmitted::DryRun),
        Consent::CannotAsk | Consent::Yes => true,
        Consent::Ask(agreed) => {
            agreement(&judgements).is_none_or(|hazards| Some(&hazards) == agreed.as_ref())
        }
        Consent::Approvals => {
            judgements.iter().flat_map(|judgement| &judgement.harms).all(|harm| harm.is_approved)
        }
    };
    if !is_agreed {
        return Err(NotAdmitted::Unagreed);
    }
    let is_blanket = matches!(consent, Consent::CannotAsk | Consent::Yes);
    Ok(Permit { judgements, hosts: hosts.cloned(), is_blanket })
}

/// Whether two states declare the same. The loops change all else while a plan is looked at.
fn declare_the_same(one: Option<&ClusterState>, other: Option<&ClusterState>) -> bool {
    let (Some(one), Some(other)) = (one, other) else { return one.is_none() && other.is_none() };
    one.cluster.spec == other.cluster.spec
        && one.cluster.project == other.cluster.project
        && revised_since(one, Some(other)).is_empty()
        && one.groups.keys().all(|group| one.fixed_size(group) == other.fixed_size(group))
}

/// Whether going from one set of hosts to another can make groups replace their machines.
pub fn can_move_machines(before: &Fleet, after: &Fleet) -> bool {
    before.hosts.iter().any(|(id, old)| {
        after.hosts.get(id).is_none_or(|new| {
            let has_left = |group| after.groups.contains_key(group) && !new.groups.contains(group);
            (new.draining && !old.draining) || old.groups.iter().any(has_left)
        })
    })
}

impl Permit {
    /// Admits a change as it has been worked out again inside a transaction, if it is the one that was judged.
    pub fn cover(
        &self,
        before: Option<Arc<ClusterState>>,
        after: ClusterState,
    ) -> Result<Admitted, NotAdmitted> {
        let is_it = |judged: &Judgement| {
            judged.after.cluster.uuid == after.cluster.uuid
                && declare_the_same(judged.before.as_deref(), before.as_deref())
                && declare_the_same(Some(&judged.after), Some(&after))
        };
        if self.is_blanket || self.judgements.iter().any(is_it) {
            Ok(Admitted { before, after })
        } else {
            Err(NotAdmitted::Unjudged)
        }
    }

    /// The same for hosts. A change that can move no machine needs no judgement.
    pub fn cover_hosts(&self, before: Arc<Fleet>, after: Fleet) -> Result<AdmittedHosts, NotAdmitted> {
        let judged = self.hosts.as_ref().unwrap_or(&before);
        if self.is_blanket || !can_move_machines(judged, &after) {
            Ok(AdmittedHosts { before, after })
        } else {
            Err(NotAdmitted::Unjudged)
        }
    }
}

impl Admitted {
    /// Admits what has no hazard to look for, since it declares nothing new: a status, the ledger, a pause, a
    /// credential, or a cluster with no groups and rules. Anything else is refused.
    pub fn bookkeeping(before: Option<Arc<ClusterState>>, after: ClusterState) -> Result<Self, NotAdmitted> {
        let declares_nothing = match &before {
            Some(before) => declare_the_same(Some(before), Some(&after)),
            None => revised_since(&after, None).is_empty(),
        };
        if declares_nothing { Ok(Self { before, after }) } else { Err(NotAdmitted::Unjudged) }
    }

    /// Has the groups that target a host or host group follow it to its new name, which moves no machine. None if
    /// no group targets it.
    pub fn renamed_target(before: Arc<ClusterState>, old: &str, new: &str) -> Option<Self> {
        let mut after = ClusterState::clone(&before);
        let is_stale = |spec: &GroupSpec| spec.target.as_deref() == Some(old);
        for group in after.groups.values_mut() {
            if is_stale(&group.spec) || group.last_valid.as_deref().is_some_and(is_stale) {
                let group = Arc::make_mut(group);
                for spec in group.last_valid.as_deref_mut().into_iter().chain([&mut group.spec]) {
                    spec.target = if is_stale(spec) { Some(new.into()) } else { spec.target.take() };
                }
            }
        }
        (after.groups != before.groups).then_some(Self { before: Some(before), after })
    }

    /// What would be stored.
    pub fn after(&self) -> &ClusterState {
        &self.after
    }

    /// What is stored now, and what takes its place.
    pub fn into_states(self) -> (Option<Arc<ClusterState>>, ClusterState) {
        (self.before, self.after)
    }
}

impl AdmittedHosts {
    /// What is stored now, and what takes its place.
    pub fn into_states(self) -> (Arc<Fleet>, Fleet) {
        (self.before, self.after)
    }
}
