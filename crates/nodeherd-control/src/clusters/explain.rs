//! Explaining one Node, as it is now.

use std::sync::Arc;

use nodeherd_core::machine::{MachineListings, MachineReport, PlannerInput, StepHistory};
use nodeherd_core::model::access::Caller;
use nodeherd_core::model::cluster::ClusterState;
use nodeherd_core::model::node::Node;
use nodeherd_core::plan::Desired;
use nodeherd_core::plan::explain::{Explanation, KeyExplanation};

use super::Clusters;
use crate::Error;
use crate::connections::Purpose;

/// A Node, its machine, or both.
#[derive(Debug)]
pub struct Explained {
    /// Its cluster.
    pub state: Arc<ClusterState>,
    /// The Node and why it is as it is. A machine that has yet to join has none.
    pub node: Option<(Node, Explanation)>,
    /// If a group made it: its machine, with the metadata.
    pub machine: Option<(MachineReport, Vec<KeyExplanation>)>,
}

impl Clusters {
    /// Reads a Node from its cluster and its machine from its driver, and explains them. It writes nothing.
    pub async fn explain(&self, caller: &Caller, cluster: &str, name: &str) -> Result<Explained, Error> {
        let state = self.context.cluster(caller, cluster).await?;
        // Other text could name no Node, and an empty name or `..` would be another path.
        let is_a_name = name.len() <= 253
            && name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '.'));
        if !is_a_name {
            return Err(Error::missing("node", name));
        }
        let read = async { self.connections.reach(&state, Purpose::Read).await?.node(name).await };
        let node = read.await.map_err(|error| Error::Unavailable(error.to_string()))?;
        let machine = self.explain_machine(&state, name, node.as_ref()).await?;
        if node.is_none() && machine.is_none() {
            return Err(Error::missing("node", name));
        }
        let state = self.with_current_drains(state, node.iter());
        let mut desired = Desired::new(&state);
        self.connections.load_launch_keys(&state, &mut desired, node.iter()).await?;
        let explanation = node.as_ref().map(|node| desired.explain(&state, node, self.context.now()));
        Ok(Explained { node: node.zip(explanation), machine, state })
    }

    async fn explain_machine(
        &self,
        state: &ClusterState,
        name: &str,
        node: Option<&Node>,
    ) -> Result<Option<(MachineReport, Vec<KeyExplanation>)>, Error> {
        let Some(machine) = state.machines.get(name) else { return Ok(None) };
        let listings = MachineListings::from([(
            machine.scope.clone(),
            self.providers.list_scope(state, &machine.scope).await,
        )]);
        let fleet = self.context.store.fleet().await?;
        let step_history = StepHistory::default();
        let world = PlannerInput::new(&listings, node, &fleet, &step_history, self.context.now());
        let report = world.machines(state).into_iter().find(|report| report.name == machine.name);
        Ok(report.zip(world.explain_metadata(state, name)))
    }
}
