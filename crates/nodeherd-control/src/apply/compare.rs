//! Planning files against the objects in a cluster's API, which is what a pull request asks.

use std::sync::Arc;

use nodeherd_core::input::{CustomResources, Input, Proposal};
use nodeherd_core::model::access::Caller;
use nodeherd_core::preview::Preview;

use super::preview::Request;
use super::{Applier, ApplyOptions};
use crate::connections::Purpose;
use crate::custom::{self, ReadObject};
use crate::error::Error;

impl Applier {
    /// As [`Self::plan`]. But where a server follows a cluster's objects, it shows what that server would do once
    /// these were applied with kubectl.
    pub async fn plan_against_objects(
        &self,
        caller: &Caller,
        mut input: Input,
        read: ReadObject,
    ) -> Result<Preview, Error> {
        let now = self.context.now();
        let probes = self.connections.probes(caller, &input, Purpose::Read).await?;
        let mut stored = self.context.clusters(caller).await?;
        for (name, proposal) in input.resolve(&stored, &probes, now).proposals {
            let Some(objects) = self.objects_for(&proposal, read).await? else { continue };
            if !self.reconcilers.admission.follows_crds_of(&proposal.after) {
                stored.retain(|state| state.cluster.name != name);
                stored.push(Arc::new(objects.mirror(&proposal.after, now)));
            }
            input.compared.insert(name, Arc::new(objects));
        }
        let options = &ApplyOptions::default();
        let request = Request { caller, input: &input, probes: &probes, options, purpose: Purpose::Read };
        let mut preview = self.plan_all(request, &stored).await?.preview;
        for cluster in &mut preview.clusters {
            cluster.objects = input.standings(&cluster.name);
            cluster.managed_elsewhere.take_if(|_| cluster.objects.is_some());
        }
        Ok(preview)
    }

    /// The objects that a proposal's files stand for, if they stand for any.
    async fn objects_for(
        &self,
        proposal: &Proposal,
        read: ReadObject,
    ) -> Result<Option<CustomResources>, Error> {
        // The plan itself says why a cluster cannot be reached.
        let (None, Some(files)) = (&proposal.error, &proposal.declarations) else { return Ok(None) };
        let Ok(client) = self.connections.client(&proposal.after.kubeconfig).await else { return Ok(None) };
        let record = match client.lease().await {
            Ok(read) => {
                match read.record.filter(|record| read.lease.installation.is_some() && record.follows_crds) {
                    None => return Ok(None),
                    record => record,
                }
            }
            Err(error) if error.code() == Some(403) => None,
            Err(_) => return Ok(None),
        };
        match custom::list(&client, read).await {
            Ok(objects) => {
                let objects = objects.with_held_deletions(record.as_ref());
                Ok(Some(objects).filter(|objects| objects.are_declared_by(files, record.as_ref())))
            }
            Err(error)
                if error.code() == Some(403)
                    && record.as_ref().is_none_or(|record| record.from_custom.is_empty()) =>
            {
                Ok(None)
            }
            Err(error) => Err(Error::Unavailable(format!(
                "the groups of cluster {} are objects in its API, and those cannot be read: {error}",
                proposal.after.cluster.name
            ))),
        }
    }
}
