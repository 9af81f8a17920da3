//! Looking at the machines that groups make. Only the cluster's loop changes them.

mod capi;
mod images;
mod lxd;
mod openstack;
mod provider;
mod select;

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::join_all;
use jiff::Timestamp;
use nodeherd_core::hosts::Fleet;
use nodeherd_core::hosts::placement::Load;
use nodeherd_core::machine::{
    Forecast, MachineListings, MachineReport, PlannerInput, StepHistory, adopt_machines, ownership_conflict,
};
use nodeherd_core::model::cluster::ClusterState;
use nodeherd_core::model::machine::ProviderScope;
use nodeherd_core::model::name::Name;
use nodeherd_core::model::node::Node;
use nodeherd_core::model::problem::Kind;
use nodeherd_core::model::scope::WriteScope;
use nodeherd_core::model::status::PoolStatus;
use nodeherd_core::model::text::{count, some_of};
use nodeherd_core::registration::is_made;

use crate::Error;
use crate::connections::Connections;
use crate::context::Context;
use crate::hosts::Hosts;

pub(crate) use self::capi::merge_pools;
pub(crate) use self::lxd::reservation;
pub(crate) use self::provider::Provider;

/// What happens to machines, for a state that has adopted these listings.
pub(crate) fn forecast(
    state: &ClusterState,
    listings: &MachineListings,
    nodes: &[Node],
    fleet: &Fleet,
    scope: &WriteScope,
    now: Timestamp,
) -> Vec<Forecast> {
    if !state.makes_machines() {
        return Vec::new();
    }
    PlannerInput::new(listings, nodes, fleet, &StepHistory::default(), now).limited_to(scope).forecast(state)
}

/// Reads from the hosts, clouds and management clusters where groups have machines.
pub struct Providers {
    context: Arc<Context>,
    connections: Arc<Connections>,
    hosts: Arc<Hosts>,
    clouds: openstack::Connections,
}

impl Providers {
    pub(crate) fn new(context: Arc<Context>, connections: Arc<Connections>, hosts: Arc<Hosts>) -> Self {
        Self { context, connections, hosts, clouds: openstack::Connections::default() }
    }

    /// Lists every scope of a cluster.
    pub(crate) async fn list_scopes(&self, state: &ClusterState) -> MachineListings {
        let each = state.scopes().into_iter().map(|scope| async move {
            let listing = self.list_scope(state, &scope).await;
            (scope, listing)
        });
        join_all(each).await.into_iter().collect()
    }

    /// Adopts the machines that exist. It fails where a change could make them a second time.
    pub(crate) async fn adopt_machines(
        &self,
        state: &mut ClusterState,
        nodes: &[Node],
    ) -> Result<MachineListings, Error> {
        let mut listings = self.list_scopes(state).await;
        // The files may have lost the only group that named the driver.
        let hosts = ProviderScope::Lxd(state.cluster.project.to_string());
        if !listings.contains_key(&hosts) && nodes.iter().any(is_made) {
            let listing = self.list_scope(state, &hosts).await;
            listings.extend(Some((hosts, listing)).filter(|(_, listing)| !listing.machines.is_empty()));
        }
        adopt_machines(state, &listings);
        for (scope, listing) in &listings {
            if !state.cluster.listed_scopes.contains(scope) {
                return Err(Error::Unavailable(format!(
                    "its machines cannot be listed: {}",
                    some_of(&listing.errors, 3)
                )));
            }
            ownership_conflict(state, listing)
                .map_or(Ok(()), |refusal| Err(Error::refused(Kind::Invalid, refusal)))?;
        }
        Ok(listings)
    }

    /// How each group's machines stand, where no loop says so.
    pub(crate) async fn pools_now(
        &self,
        state: &ClusterState,
        nodes: &[&Node],
    ) -> BTreeMap<Name, PoolStatus> {
        if !state.makes_machines() {
            return BTreeMap::new();
        }
        let listings = self.list_scopes(state).await;
        let fleet = self.context.store.fleet().await.unwrap_or_default();
        let step_history = StepHistory::default();
        let mut pools =
            PlannerInput::new(&listings, nodes.iter().copied(), &fleet, &step_history, self.context.now())
                .plan(&mut state.clone(), Load::new(), "")
                .pools;
        for pool in pools.values_mut().filter(|pool| pool.pending > 0) {
            let ready = pool.ready;
            let size = count(pool.size.unwrap_or(0), "machine");
            pool.activity = Some(format!(
                "{ready} of {size} ready; nothing goes on until `nodeherd apply` or `serve` runs"
            ));
            pool.is_working = false;
        }
        pools
    }

    /// The machines on record, judged by these Nodes.
    pub async fn machines(&self, state: &ClusterState, nodes: &[&Node]) -> Result<Vec<MachineReport>, Error> {
        let fleet = self.context.store.fleet().await?;
        let listings = MachineListings::new();
        let step_history = StepHistory::default();
        Ok(PlannerInput::new(&listings, nodes.iter().copied(), &fleet, &step_history, self.context.now())
            .machines(state))
    }
}
