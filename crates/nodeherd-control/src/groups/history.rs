//! The revisions of groups and rules, and pausing a rollout.

use std::sync::Arc;

use nodeherd_core::change::Admitted;
use nodeherd_core::edit;
use nodeherd_core::history::{Revision, SizeChange, size_history};
use nodeherd_core::model::access::Caller;
use nodeherd_core::model::cluster::{ClusterState, Group};
use nodeherd_core::model::name::Owner;
use nodeherd_core::record::{ClusterRecord, with_pauses};

use super::{Groups, Purpose};
use crate::auth::require_writer;
use crate::changes::Edit;
use crate::context::{commit, visible};
use crate::{Error, find_group, record};

impl Groups {
    /// The kept revisions of a group or rule, oldest first. It may have been deleted.
    pub async fn revisions(&self, state: &ClusterState, owner: &Owner) -> Result<Vec<Revision>, Error> {
        let revisions = self.context.store.revisions(state, owner).await?;
        let is_implied = matches!(owner, Owner::Group(name) if state.groups.contains_key(name));
        if revisions.is_empty() && !is_implied {
            let kind = if let Owner::Group(_) = owner { "node group" } else { "rule" };
            return Err(Error::missing(kind, owner.name().as_str()));
        }
        Ok(revisions)
    }

    /// The latest revisions in a cluster, newest first, each with the one that it replaced.
    pub async fn latest_revisions(
        &self,
        state: &ClusterState,
        limit: u32,
        skipped: u32,
    ) -> Result<Vec<(Revision, Option<Revision>)>, Error> {
        Ok(self.context.store.latest_revisions(state, limit, skipped).await?)
    }

    /// A group's size over time, oldest first.
    pub async fn sizes(
        &self,
        state: &ClusterState,
        group: &Group,
        revisions: &[Revision],
    ) -> Result<Vec<SizeChange>, Error> {
        Ok(size_history(state, group, revisions, &self.context.store.resizes().await?))
    }

    /// Stops a group's rollout, or lets it go on. A server takes a pause even while the cluster is out of reach.
    pub async fn set_paused(
        &self,
        caller: &Caller,
        cluster: &str,
        group: &str,
        is_paused: bool,
    ) -> Result<Arc<ClusterState>, Error> {
        if !is_paused {
            let resume = |edit: &mut Edit, group: &Group| {
                // A rule's NoExecute taint waits for the pause too.
                let waiting = edit.state.status.sources.iter().filter(|(_, counts)| counts.paused > 0);
                edit.named.extend(
                    waiting.map(|(owner, _)| owner.clone()).filter(|owner| matches!(owner, Owner::Rule(_))),
                );
                Ok(edit::set_paused(&mut edit.state, group, false, self.context.now())?)
            };
            return Ok(self.edit_group(caller, cluster, group, resume).await?.state);
        }
        let mut write = self.context.store.begin().await?;
        let before = visible(caller, write.cluster(cluster).await?, cluster)?;
        require_writer(caller)?;
        let group = find_group(&before, group)?;
        let mut after = ClusterState::clone(&before);
        edit::set_paused(&mut after, &group, true, self.context.now())?;
        // Another store may have ended an earlier pause of this one, so this counts as news whatever is stored.
        after.cluster.recorded_pauses.remove(&group.name);
        let after = write.save(Admitted::bookkeeping(Some(before), after)?).await?;
        commit(caller, write).await?;
        if self.context.is_server() {
            self.reconcilers.carry_out(&after, false, None);
            return Ok(after);
        }
        // The rollout may be another machine's, which reads only the cluster.
        let tell = async {
            let client = self.connections.reach(&after, Purpose::Write).await?;
            let update = |found: &ClusterRecord, state: &ClusterState| (with_pauses(found, state), None);
            record::sync(&self.context.store, &client, &after.cluster.uuid, update).await
        };
        let unrecorded = |error| {
            Error::Unavailable(format!(
                "it is paused only for this data directory, since the cluster cannot be told: {error}"
            ))
        };
        Ok(tell.await.map_err(unrecorded)?.state)
    }
}
