//! `approve`. It writes with the user's own kubeconfig, so the cluster's RBAC decides and its audit log tells.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use nodeherd_control::{Clock, Control};
use nodeherd_core::model::cluster::Secret;
use nodeherd_core::model::hold::{APPROVE, HoldReason, StoredHold};
use nodeherd_core::model::name::{Name, Owner};
use nodeherd_core::model::text::some_of;
use nodeherd_drivers::kubernetes::Cluster;
use nodeherd_store::{Location, Store};
use nodeherd_wire::crd;
use nodeherd_wire::v1::{ApplyRequest, NOT_JUDGED, ObjectAction, ObjectState, Plan};
use serde_json::{Value, json};

use super::work_with;
use crate::client::Client;
use crate::consent::{ConsentArgs, confirm, end_dry_run};
use crate::kubeconfig::Kubeconfig;
use crate::manifests::Manifests;
use crate::options::Options;
use crate::{output, plan_output};

/// How many earlier codes an annotation keeps. A change can be held again for a hazard that shows later.
const MOST_KEPT: usize = 16;

#[derive(clap::Args)]
pub struct Args {
    /// What the server calls the cluster. If the kubeconfig leads to another, nothing is approved
    cluster: Name,
    /// The object's name, or group/NAME, rule/NAME or operation/NAME
    name: String,
    #[command(flatten)]
    kubeconfig: Kubeconfig,
    #[command(flatten)]
    consent: ConsentArgs,
}

/// A change that waits for an approval.
struct Held {
    owner: Owner,
    /// The object that is to carry the approval. For a deletion, that is another one.
    carrier: Arc<Value>,
    holds: Vec<StoredHold>,
}

impl Args {
    pub async fn run(self, options: &Options) -> Result<()> {
        let kubeconfig = self.kubeconfig.require(false)?;
        let control = Control::start(Store::open(&Location::Memory).await?, None, Clock::system()).await?;
        let cluster = control.connections.client(&kubeconfig).await?;
        let objects = cluster
            .list_custom()
            .await
            .context("cannot list the cluster's NodeGroups, NodeRules and NodeOperations")?;
        let held = self.find(&cluster, &objects).await?;
        let codes: Vec<_> = held.holds.iter().filter_map(StoredHold::approval).collect();

        let request = self.request(&cluster, &objects, &kubeconfig).await;
        let mut plan: Plan =
            work_with(Client::in_process(control), async |client| client.preview("/v1/plan", &request).await)
                .await?;
        for cluster in &mut plan.clusters {
            // They are named below, as the server has them.
            cluster.holds.clear();
            cluster.sources.iter_mut().for_each(|source| source.named = false);
            let changed = cluster.sources.iter().filter(|source| source.action != ObjectAction::None);
            let others: Vec<_> = changed
                .map(|source| format!("{}/{}", source.kind, source.name))
                .filter(|other| *other != held.owner.to_string())
                .collect();
            if !others.is_empty() {
                output::note(format_args!(
                    "The plan also has what else is held, since a code covers what they do together: {}.",
                    some_of(&others, 6)
                ));
            }
        }
        if self.consent.dry_run {
            output::note(format_args!("It would approve {}.", codes.join(", ")));
            return Err(end_dry_run(&plan, options.output));
        }
        plan_output::show(&plan, &Manifests::default(), options.output)?;
        if !self.consent.yes {
            let harms = held.holds.iter().flat_map(|hold| ["\n  ", &hold.message]);
            confirm(&format!("this can do harm:{}", harms.collect::<String>())).await?;
        }

        let metadata = &held.carrier["metadata"];
        let earlier = metadata["annotations"][APPROVE].as_str().unwrap_or_default().split(',').map(str::trim);
        let earlier = earlier.filter(|code| !code.is_empty() && !codes.contains(code)).take(MOST_KEPT);
        let value = codes.iter().copied().chain(earlier).collect::<Vec<_>>().join(",");
        let carrier = crd::owner_of(&held.carrier).context("the object has no name")?;
        match cluster.annotate_custom(&carrier, &held.carrier, APPROVE, &value).await {
            Err(error) if error.code() == Some(422) => {
                bail!("{carrier} has changed meanwhile, so nothing was approved; try again")
            }
            written => written?,
        }
        output::note(format_args!(
            "Approved the change to {}: {carrier} has {APPROVE}={value}.\n\
             That would approve the same change again, so once it is in force: kubectl annotate {} {} {APPROVE}-",
            held.owner,
            carrier.object_kind().to_lowercase(),
            carrier.name()
        ));
        Ok(())
    }

    fn names(&self, owner: &Owner) -> bool {
        owner.name().as_str() == self.name || owner.to_string() == self.name
    }

    async fn find(&self, cluster: &Cluster, objects: &[Arc<Value>]) -> Result<Held> {
        let read: Vec<_> = objects.iter().filter_map(|object| Some((object, crd::read(object)?))).collect();
        let mut reported = read.iter().filter_map(|(_, resource)| resource.reported.as_ref());
        if let Some(other) = reported.find(|reported| reported.cluster != self.cluster) {
            bail!(
                "the kubeconfig leads to the cluster {}, and not to {}; check --context",
                other.cluster,
                self.cluster
            );
        }
        let named: Vec<_> =
            read.iter().filter(|(_, resource)| self.names(&resource.declared.owner())).collect();
        let (object, resource) = match named[..] {
            [one] => one,
            [] => return self.find_deleted(cluster, objects).await,
            _ => bail!(
                "more than one object is called {0}; write group/{0}, rule/{0} or operation/{0}",
                self.name
            ),
        };
        let owner = resource.declared.owner();
        let Some(reported) = &resource.reported else { bail!("{owner}: {NOT_JUDGED}") };
        let holds: Vec<_> = reported.holds.iter().filter(|hold| hold.approval().is_some()).cloned().collect();
        if holds.is_empty() {
            bail!("{owner} has nothing to approve: {}", reported.message);
        }
        Ok(Held { owner, carrier: Arc::clone(object), holds })
    }

    /// An object that is gone has no status, so the hold on its deletion is in the cluster's record.
    async fn find_deleted(&self, cluster: &Cluster, objects: &[Arc<Value>]) -> Result<Held> {
        let record = cluster.lease().await?.record.unwrap_or_default();
        let is_it = |owner: &&Owner| self.names(owner) && record.definition_of(owner).is_some();
        let Some(owner) = record.holds.iter().filter_map(|hold| hold.object.as_ref()).find(is_it).cloned()
        else {
            bail!(
                "the cluster has no NodeGroup, NodeRule or NodeOperation {}, and holds no deletion of one",
                self.name
            );
        };
        let mut holds = record.holds;
        holds.retain(|hold| hold.object.as_ref() == Some(&owner) && hold.approval().is_some());
        match (objects.first(), holds.first().and_then(StoredHold::approval)) {
            (_, None) => bail!(
                "the deletion of {owner} has nothing to approve; `nodeherd status` says what it waits for"
            ),
            (None, Some(code)) => bail!(
                "no object is left to carry the approval; apply {owner} again with the annotation {APPROVE}={code}, and then delete it"
            ),
            (Some(carrier), _) => Ok(Held { owner, carrier: carrier.clone(), holds }),
        }
    }

    /// What to plan: every change that is held, since the server has judged them together.
    async fn request(&self, cluster: &Cluster, objects: &[Arc<Value>], kubeconfig: &Secret) -> ApplyRequest {
        let record = cluster.lease().await.ok().and_then(|read| read.record).unwrap_or_default();
        let is_gone =
            |owner: &Owner| objects.iter().all(|object| crd::owner_of(object).as_ref() != Some(owner));
        let is_deletion = |hold: &StoredHold| {
            hold.reason != HoldReason::Dropped && hold.object.as_ref().is_some_and(is_gone)
        };
        let as_file = |object: &Arc<Value>| {
            let is_held = object["status"]["state"] == json!(ObjectState::Held);
            let spec = if is_held { &object["spec"] } else { object["status"].get("specInForce")? };
            Some(crd::as_file_object(&crd::owner_of(object)?, spec))
        };
        ApplyRequest {
            objects: objects.iter().filter_map(as_file).collect(),
            cluster: Some(self.cluster.to_string()),
            kubeconfig: Some(kubeconfig.expose().into()),
            prune: record.holds.iter().any(is_deletion),
            against_objects: true,
            ..ApplyRequest::default()
        }
    }
}
