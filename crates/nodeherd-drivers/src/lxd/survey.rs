//! Asking a host whether it can run an instance. It is asked only what the instance makes matter.

use nodeherd_core::hosts::Project;
use nodeherd_core::hosts::catalog::Catalog;
use nodeherd_core::hosts::fit::{Capabilities, Fit, Requirements, limits_in, profiles_of};
use serde_json::Value;

use super::{Error, Host, Path, optional};

fn free(usage: &Value) -> Option<u64> {
    Some(usage["total"].as_u64()?.saturating_sub(usage["used"].as_u64()?))
}

impl Host {
    async fn find(&self, project: &Project, kind: Catalog, name: &str) -> Result<Option<Value>, Error> {
        let path = Path::new(&[kind.path(), &[name]].concat()).with("project", kind.home(project));
        optional(self.get(&if kind == Catalog::Profiles { path } else { self.aimed(path) }).await)
    }

    /// How well this host suits the body of a `POST /1.0/instances`, once it has made those `planned` for it.
    pub async fn fit(&self, project: &Project, request: &Value, planned: &[Value]) -> Result<Fit, Error> {
        let mut host = Capabilities { limits: limits_in(&project.config), ..Capabilities::default() };
        let mut profiles = Vec::new();
        for name in profiles_of(request) {
            match self.find(project, Catalog::Profiles, name).await? {
                Some(profile) => profiles.push(profile),
                // It is made along with the project.
                None if name == "default" => {}
                None => host.missing.push((Catalog::Profiles.noun(), name.into())),
            }
        }
        let needs = Requirements::new(request, &profiles);
        if needs.is_virtual_machine || needs.architecture.is_some() {
            let server = self.get(&self.aimed(Path::new(&[]))).await?;
            let server: super::Server =
                serde_json::from_value(server["environment"].clone()).unwrap_or_default();
            host.architectures = server.architectures;
            host.drivers = server.driver;
        }
        for (kind, names) in [(Catalog::Pools, &needs.pools), (Catalog::Networks, &needs.networks)] {
            for name in names {
                if self.find(project, kind, name).await?.is_none() {
                    host.missing.push((kind.noun(), name.clone()));
                }
            }
        }
        if !host.limits.is_empty() {
            let state = optional(self.get(&Path::new(&["projects", &project.name, "state"])).await)?;
            let resources = state.iter().filter_map(|state| state["resources"].as_object()).flatten();
            let used =
                resources.filter_map(|(name, state)| Some((name.clone(), state["Usage"].as_u64()?.into())));
            let promised = planned.iter().flat_map(|other| Requirements::new(other, &profiles).demand);
            for (name, amount) in used.chain(promised) {
                let usage = host.usage.entry(name).or_default();
                *usage = usage.saturating_add(amount);
            }
        }
        // Some hosts cannot read their hardware, and run instances all the same.
        if needs.memory.is_some() {
            let resources = self.get(&self.aimed(Path::new(&["resources"]))).await;
            host.free_memory = resources.ok().and_then(|resources| free(&resources["memory"]));
        }
        if let Some((pool, _)) = &needs.disk {
            let resources = self.get(&self.aimed(Path::new(&["storage-pools", pool, "resources"]))).await;
            host.free_disk = resources.ok().and_then(|resources| free(&resources["space"]));
        }
        Ok(needs.fit(&host))
    }
}
