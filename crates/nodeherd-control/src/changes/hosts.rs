//! Judging a change to the hosts, which can make groups replace their machines.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use nodeherd_core::change::{Mandate, Permit, can_move_machines};
use nodeherd_core::history::fleet_changes;
use nodeherd_core::hosts::Fleet;
use nodeherd_core::input::Proposal;
use nodeherd_core::model::access::{Caller, Consent};
use nodeherd_core::model::cluster::ClusterState;
use nodeherd_core::model::machine::HostId;
use nodeherd_core::model::name::Owner;
use nodeherd_core::model::problem::Kind;
use nodeherd_core::orders;
use nodeherd_core::preview::Preview;

use super::{Changes, Judged, admit};
use crate::auth::require_admin;
use crate::connections::Purpose;
use crate::error::Error;

/// A change to the hosts that may go ahead.
pub(crate) struct AgreedHosts {
    pub permit: Permit,
    /// By the uuid of each cluster that has machines on a host which changes.
    judged: BTreeMap<String, Judged>,
}

impl AgreedHosts {
    /// With no server: what may be written in a cluster, now that `state` is stored.
    pub fn mandate(&self, state: &Arc<ClusterState>) -> Option<Mandate> {
        self.judged.get(&state.cluster.uuid)?.mandate(state)
    }
}

impl Changes {
    /// Judges what `change` does to the machines on the hosts, and admits it. `in_cluster` is what it does to a
    /// cluster that has some.
    ///
    /// With no server, this very command then moves the machines of the host that is `emptied`.
    pub(crate) async fn agree_to_hosts(
        &self,
        caller: &Caller,
        emptied: Option<HostId>,
        change: impl Fn(&mut Fleet) -> Result<(), Error>,
        in_cluster: impl Fn(&mut ClusterState),
    ) -> Result<AgreedHosts, Error> {
        require_admin(caller, "only an admin changes hosts, host groups and projects")?;
        let runs_loops = emptied.is_some() && !self.context.is_server();
        let mut judged = BTreeMap::new();
        if matches!(caller.consent, Consent::CannotAsk | Consent::Yes) && !runs_loops {
            return Ok(AgreedHosts {
                permit: admit(Vec::new(), None, &caller.consent, Preview::default)?,
                judged,
            });
        }
        let before = self.context.store.fleet().await?;
        let mut after = Fleet::clone(&before);
        change(&mut after)?;
        after.check()?;
        self.gitops.guard_fleet(&before, &after)?;

        let differing = before.hosts.iter().filter(|(id, host)| after.hosts.get(id) != Some(host));
        let moves_machines = can_move_machines(&before, &after);
        let hosts: BTreeSet<_> =
            differing.map(|(id, _)| *id).filter(|_| moves_machines).chain(emptied).collect();
        for stored in self.context.store.clusters().await? {
            let machines = hosts.iter().flat_map(|host| orders::machines_on(&stored, *host));
            let groups: Vec<_> = machines.map(|(_, group)| Owner::Group(group)).collect();
            if groups.is_empty() {
                continue;
            }
            let mut state = ClusterState::clone(&stored);
            in_cluster(&mut state);
            let mut proposal = Proposal::of_edit(stored.clone(), state, groups);
            let look = async {
                let observed = self.observe(&stored, Purpose::Write).await?;
                self.judge(&mut proposal, &observed, self.judging(&before, &after, &caller.consent)).await
            };
            let looked = Box::pin(look).await;
            let verdict = match looked {
                Err(Error::Unavailable(why)) if !runs_loops => Judged::unseen(&proposal, why),
                looked => looked?,
            };
            if let Some(refusal) = verdict.preview.managed_elsewhere.as_ref().filter(|_| runs_loops) {
                return Err(Error::refused(Kind::Invalid, refusal));
            }
            judged.insert(stored.cluster.uuid.clone(), verdict);
        }
        let preview = || Preview {
            changes: fleet_changes(&before, &after),
            clusters: judged.values().map(|judged| judged.preview.clone()).collect(),
            ..Preview::default()
        };
        let judgements = judged.values().map(|judged| judged.judgement.clone()).collect();
        Ok(AgreedHosts { permit: admit(judgements, Some(&after), &caller.consent, preview)?, judged })
    }
}
