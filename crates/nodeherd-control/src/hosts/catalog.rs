//! Reading the images, profiles, networks and pools that hosts have.

use futures::future::join_all;
use nodeherd_core::hosts::Id;
use nodeherd_core::hosts::catalog::Catalog;
use nodeherd_core::model::problem::Kind;
use nodeherd_core::model::text::quoted;
use serde_json::Value;

use super::{HostPath, Hosts, Need, Scope};
use crate::error::Error;

fn shown(scope: &Scope, kind: Catalog, record: Value) -> Option<Value> {
    if scope.is_tenant() { kind.for_tenant(&scope.project, &record) } else { Some(record) }
}

impl Hosts {
    async fn read_catalog(
        &self,
        scope: &Scope,
        id: Id,
        kind: Catalog,
        name: Option<&str>,
        need: Need,
    ) -> Option<Value> {
        let host = self.host(&scope.fleet, id).await.ok()?;
        let project = kind.home(&scope.project);
        if project == scope.name {
            self.prepare(&host, &scope.name, need).await.ok()?;
        }
        let path = HostPath::new(&[kind.path(), name.as_slice()].concat());
        host.client().get(&path.with("project", project).with("recursion", "1")).await.ok()
    }

    /// Reads one from the first host that has it, trying first those that a launch at `target` could go to.
    pub async fn look_up(
        &self,
        scope: &Scope,
        target: &str,
        kind: Catalog,
        name: &str,
    ) -> Result<Value, Error> {
        let eligible: Vec<_> = scope.placement(&scope.fleet, target)?.eligible().collect();
        let others: Vec<_> = scope.usable_hosts(&scope.fleet).filter(|id| !eligible.contains(id)).collect();
        let need = if scope.caller.grant.read_only { Need::Ownership } else { Need::Launch };
        for id in eligible.into_iter().chain(others) {
            let found = self.read_catalog(scope, id, kind, Some(name), need).await;
            if let Some(found) = found.and_then(|found| shown(scope, kind, found)) {
                return Ok(found);
            }
        }
        let message = format!(
            "no host that is online and open to the project has the {} {}",
            kind.noun(),
            quoted(name)
        );
        Err(Error::refused(Kind::Missing, message))
    }

    /// Lists those of all the hosts that the project may use.
    pub async fn catalog(&self, scope: &Scope, kind: Catalog) -> Vec<Value> {
        let each = scope
            .usable_hosts(&scope.fleet)
            .map(|id| self.read_catalog(scope, id, kind, None, Need::Ownership));
        let lists = join_all(each.collect::<Vec<_>>()).await.into_iter().flatten();
        let records = lists.filter_map(|list| serde_json::from_value::<Vec<Value>>(list).ok()).flatten();
        let mut all = kind.merge(records.filter_map(|record| shown(scope, kind, record)));
        if all.is_empty() && kind == Catalog::Profiles {
            // No host has the project yet.
            all.extend(self.look_up(scope, "", kind, "default").await);
        }
        all
    }
}
