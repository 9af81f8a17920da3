//! Copying an instance, on its own host or to another.

use std::sync::Arc;

use nodeherd_core::hosts::fit::{Fit, Fits};
use nodeherd_core::hosts::requests::{CopySource, copy_request};
use nodeherd_core::hosts::{instance, tenant};
use serde_json::Value;

use super::instances::refuse_machine;
use super::{Hosts, Need, Operation, Scope};
use crate::error::Error;

impl Hosts {
    pub(super) async fn copy(
        self: &Arc<Self>,
        scope: &Scope,
        target: &str,
        body: Value,
    ) -> Result<Operation, Error> {
        let source = CopySource::read(&body["source"])?;
        let name = body["name"].as_str().unwrap_or_default();
        instance::check_name(name)?;
        let home =
            self.scope(scope.caller.clone(), Some(source.project.as_deref().unwrap_or(&scope.name))).await?;
        let located = self.locate(&home, &source.instance, Need::Restrictions).await?;
        located.require_changeable(&home).await?;
        let instance = located.get(&[], false).await?;
        refuse_machine(&instance, "resize its group to get another")?;
        let original = match &source.snapshot {
            Some(snapshot) => located.get(&["snapshots", snapshot], false).await?,
            None => instance.clone(),
        };
        let asked =
            if scope.is_tenant() { tenant::copy(&scope.project, &original, &body)? } else { body.clone() };
        let mut request = copy_request(&instance, &original, &asked);

        // With no target it stays beside the original if it may, since that copy is by far the cheapest.
        let mut eligible: Vec<_> = scope.placement(&scope.fleet, target)?.eligible().collect();
        let mut fits = Fits::new();
        if target.is_empty()
            && eligible.contains(&located.host.id)
            && !matches!(self.fit(scope, &located.host, &request, &[]).await?, Fit::Full(_))
        {
            eligible.retain(|id| *id != located.host.id);
            fits.extend(
                eligible.into_iter().map(|id| (id, Fit::Unfit("it does not have the original".into()))),
            );
        } else {
            fits = self.survey(scope, eligible, &request).await;
        }
        let (fleet, entry) = self.reserve(scope, target, name, &fits).await?;
        let host = self.host(&fleet, entry.host).await?;
        let find_source = async {
            self.prepare(&host, &scope.name, Need::Launch).await?;
            if host.client().shares_cluster_with(located.host.client()) {
                return Ok(source.on_same_host(&home.name));
            }
            let offer = located.host.client().offer_instance(
                &located.address,
                source.snapshot.as_deref(),
                source.with_snapshots,
            );
            offer.await.map_err(|error| located.host.error(error))
        };
        match find_source.await {
            Ok(source) => request["source"] = source,
            Err(error) => return self.record_instances(&[], &[entry]).await.and(Err(error)),
        }
        self.create(scope, host, entry, &request).await
    }
}
