//! Looking at the management clusters of the `capi` driver, for use cases and for the loop.

use std::collections::BTreeMap;

use futures::future::join_all;
use nodeherd_core::capi::{CapiError, Listings, Plan, machines_to_remove};
use nodeherd_core::input::Proposal;
use nodeherd_core::machine::Forecast;
use nodeherd_core::model::capi::ManagementNamespace;
use nodeherd_core::model::cluster::{ClusterState, Group};
use nodeherd_core::model::name::{Name, Owner};
use nodeherd_core::model::problem::{Kind, Problem};
use nodeherd_core::model::status::PoolStatus;
use nodeherd_drivers::kubernetes::{self, Cluster};

use super::Providers;
use crate::Error;

/// Adds this driver's pools to the ledger's. A group is in both only while it changes its driver.
pub(crate) fn merge_pools(
    mut all: BTreeMap<Name, PoolStatus>,
    capi: BTreeMap<Name, PoolStatus>,
) -> BTreeMap<Name, PoolStatus> {
    for (group, pool) in capi {
        if pool.pending > 0 || (pool != PoolStatus::default() && !all.contains_key(&group)) {
            all.insert(group, pool);
        }
    }
    all
}

impl Providers {
    /// Runs `work` with a client for a place. `doing` says what it is, for the failure.
    pub(crate) async fn on_management<T, F: Future<Output = Result<T, kubernetes::Error>>>(
        &self,
        state: &ClusterState,
        place: &ManagementNamespace,
        doing: &str,
        work: impl FnOnce(Cluster) -> F,
    ) -> Result<T, CapiError> {
        let failure = |cause: &str, is_transient| CapiError {
            message: format!("cannot {doing} on the management cluster: {cause}"),
            is_transient,
        };
        let Some(kubeconfig) = state.credentials.get(&place.credential) else {
            return Err(failure("no kubeconfig is stored for it; set it in the driver", false));
        };
        let done = async { work(self.connections.client(kubeconfig).await?).await }.await;
        done.map_err(|error| {
            if matches!(error.code(), None | Some(401)) {
                self.connections.drop_client(kubeconfig);
            }
            match &error {
                // The client's own remedy is about the rights on a workload cluster.
                kubernetes::Error::Status { code: 403, message }
                | kubernetes::Error::Denied { message, .. } => failure(message, false),
                _ => failure(&error.to_string(), error.is_transient()),
            }
        })
    }

    /// Lists every place of a cluster.
    pub(crate) async fn capi_listings(&self, state: &ClusterState) -> Listings {
        let each = state.capi_places().into_iter().map(|place| async move {
            let namespace = &place.namespace;
            let uid = &state.cluster.uid;
            let list = |client: Cluster| async move { client.capi_objects(namespace, uid).await };
            let listing =
                self.on_management(state, &place, &format!("list the namespace {namespace}"), list).await;
            (place, listing)
        });
        join_all(each).await.into_iter().collect()
    }

    /// What a proposal does to machines, and the losses among that which no server has under way already. It fails
    /// where that cannot be told, or cannot be done.
    pub(crate) async fn capi_forecast(
        &self,
        proposal: &mut Proposal,
        prunes: Option<&(dyn Fn(&Owner) -> bool + Sync)>,
        is_kept_in_force: bool,
    ) -> Result<(Vec<Forecast>, Vec<Forecast>), Error> {
        if proposal.after.cluster.uid.is_empty() && !proposal.after.capi_places().is_empty() {
            let message = "its objects are marked with its UID; grant the kubeconfig's user get on the namespace kube-system";
            return Err(Error::Unavailable(message.into()));
        }
        let listings = self.capi_listings(&proposal.after).await;
        let now = self.context.now();
        let mut plan = Plan::new(&proposal.after, &listings, now);
        if let Some(prunes) = prunes {
            let orphans = plan
                .groups
                .into_iter()
                .filter(|(_, group)| group.is_orphan)
                .map(|(name, _)| Owner::Group(name));
            proposal.prune(orphans.filter(prunes), now);
            plan = Plan::new(&proposal.after, &listings, now);
        }
        if !is_kept_in_force {
            plan = plan.limited_to(&proposal.named());
        }
        if let Some((group, why)) =
            plan.groups.iter().find_map(|(name, group)| Some((name, group.refusal.as_ref()?)))
        {
            return Err(Problem::new(Kind::Invalid, why).about(&Owner::Group(group.clone())).into());
        }
        let running = proposal.before.as_deref().filter(|_| is_kept_in_force);
        let losses = plan.losses(running.map(|state| Plan::new(state, &listings, now)).as_ref());
        Ok((plan.groups.into_values().flat_map(|group| group.forecast).collect(), losses))
    }

    /// How this driver's groups stand, where no loop says so.
    pub(crate) async fn capi_pools_now(&self, state: &ClusterState) -> BTreeMap<Name, PoolStatus> {
        let mut plan = Plan::new(state, &self.capi_listings(state).await, self.context.now());
        for group in plan.groups.values_mut() {
            if let Some(write) = group.writes.first() {
                group.status.activity = Some(format!("the next `nodeherd apply` or `serve` will {write}"));
            }
        }
        plan.groups.into_iter().map(|(name, group)| (name, group.status)).collect()
    }

    /// What `nodes_to_remove` names: for this driver Machines, and for others the same as was given.
    pub(crate) async fn to_remove(
        &self,
        state: &ClusterState,
        group: &Group,
        size: u32,
        names: &[String],
    ) -> Result<Vec<String>, Error> {
        let Some(place) = state.capi_place(&group.name, group.effective_spec()).filter(|_| !names.is_empty())
        else {
            return Ok(names.to_vec());
        };
        let listings = self.capi_listings(state).await;
        if let Some(Err(failure)) = listings.get(&place) {
            return Err(Error::Unavailable(failure.message.clone()));
        }
        Ok(machines_to_remove(state, group, &listings, size, names)?)
    }
}
