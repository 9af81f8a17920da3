//! Judging a restore, which a server carries out like any other change.

use std::sync::Arc;

use nodeherd_core::change::{Permit, can_move_machines};
use nodeherd_core::edit;
use nodeherd_core::history::{cluster_changes, fleet_changes, revised_since};
use nodeherd_core::hosts::Fleet;
use nodeherd_core::input::Proposal;
use nodeherd_core::model::access::Consent;
use nodeherd_core::model::cluster::ClusterState;
use nodeherd_core::preview::Preview;

use crate::changes::{Changes, ImpactWanted, Judged, Judging, admit};
use crate::connections::Purpose;
use crate::error::Error;

impl Changes {
    /// Judges the change from the `current` clusters and hosts to those of this store, which holds a backup.
    pub async fn admit_restore(
        &self,
        current: &[Arc<ClusterState>],
        hosts_before: &Fleet,
        consent: &Consent,
    ) -> Result<(Permit, Preview), Error> {
        let hosts_after = self.context.store.fleet().await?;
        let mut preview =
            Preview { changes: fleet_changes(hosts_before, &hosts_after), ..Preview::default() };
        let mut judgements = Vec::new();
        for restored in self.context.store.clusters().await? {
            let before = current.iter().find(|state| state.cluster.uid == restored.cluster.uid).cloned();
            let before =
                before.unwrap_or_else(|| Arc::new(edit::without_objects(&restored, self.context.now())));
            preview.changes.extend(cluster_changes(
                Some(&before),
                &restored,
                &revised_since(&restored, Some(&before)),
            ));
            let mut proposal = Proposal::of_edit(before.clone(), ClusterState::clone(&restored), []);
            let ends_pause = !before.cluster.paused.is_subset(&restored.cluster.paused);
            if ends_pause || can_move_machines(hosts_before, &hosts_after) {
                proposal.name_machine_groups();
            }
            if proposal.outcomes.is_empty() {
                continue;
            }
            let how = Judging {
                is_kept_in_force: true,
                impact: ImpactWanted::FromNow,
                ..self.judging(hosts_before, &hosts_after, consent)
            };
            let look = async {
                let observed = self.observe(&restored, Purpose::Read).await?;
                self.judge(&mut proposal, &observed, how).await
            };
            let looked = Box::pin(look).await;
            let mut judged = looked.unwrap_or_else(|error| Judged::unseen(&proposal, error.to_string()));
            // It is the database's own server that carries this out.
            judged.preview.managed_elsewhere = None;
            judgements.push(judged.judgement);
            preview.clusters.push(judged.preview);
        }
        Ok((admit(judgements, Some(&hosts_after), consent, || preview.clone())?, preview))
    }
}
