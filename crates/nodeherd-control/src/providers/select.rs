//! Choosing the driver of a scope.

use nodeherd_core::machine::{MachineListing, Template, flavors_to_look_up};
use nodeherd_core::model::cluster::ClusterState;
use nodeherd_core::model::machine::ProviderScope;

use super::lxd::LxdProvider;
use super::openstack::OpenstackProvider;
use super::{Provider, Providers};

impl Providers {
    /// The driver of a scope, or why there can be none.
    pub(crate) fn provider(
        &self,
        state: &ClusterState,
        scope: &ProviderScope,
    ) -> Result<Box<dyn Provider>, String> {
        match scope {
            ProviderScope::Lxd(project) => Ok(Box::new(LxdProvider {
                context: self.context.clone(),
                hosts: self.hosts.clone(),
                project: project.clone(),
                cluster: state.cluster.uid.clone(),
            })),
            ProviderScope::Openstack(cloud) => {
                Ok(Box::new(OpenstackProvider::new(&self.clouds, state, cloud)?))
            }
        }
    }

    /// Lists one scope.
    pub(crate) async fn list_scope(&self, state: &ClusterState, scope: &ProviderScope) -> MachineListing {
        let at = self.context.now();
        match self.provider(state, scope) {
            Ok(provider) => {
                let mut listing = MachineListing { at, ..provider.list().await };
                for flavor in flavors_to_look_up(state, scope) {
                    let capacity = provider.capacity(flavor.as_deref()).await;
                    listing.capacities.extend(capacity.map(|capacity| (flavor, capacity)));
                }
                let templates = state.groups.values().filter_map(|group| Template::new(state, group));
                for template in templates.filter(|template| template.scope == *scope).collect::<Vec<_>>() {
                    let fits = provider.fits(&template, &listing.reached).await;
                    listing.fits.insert(template.group, fits);
                }
                listing
            }
            Err(error) => MachineListing { at, errors: vec![error], ..MachineListing::default() },
        }
    }
}
