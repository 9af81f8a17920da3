//! Finding out how well hosts suit an instance.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use futures::StreamExt;
use nodeherd_core::hosts::fit::{Fit, Fits};
use nodeherd_core::hosts::{Fleet, Id};
use nodeherd_core::model::text::digest;
use serde_json::Value;

use super::{HostClient, HostPath, Hosts, Scope};
use crate::error::Error;
use crate::lock;

const HOSTS_AT_ONCE: usize = 32;

/// How long a host's fit for a group's machines is remembered. Their loop asks with every listing.
const REMEMBERED_FOR: Duration = Duration::from_secs(10);

/// The requests for one project's instances that a plan has for each host so far.
pub(super) type Planned = BTreeMap<Id, Vec<Value>>;

/// The alias or fingerprint of an image that is to come from one of the hosts.
pub(super) fn local_image(request: &Value) -> Option<&str> {
    let text = |field: &str| request["source"][field].as_str().filter(|text| !text.is_empty());
    text("fingerprint").or_else(|| text("alias")).filter(|_| text("server").is_none())
}

impl Hosts {
    /// The host from which `host` would get the request's image, and the fingerprint that it has there.
    /// One name can stand for an image of each architecture, so hosts of the same one are asked first.
    pub(super) async fn find_image(
        &self,
        scope: &Scope,
        fleet: &Fleet,
        host: &HostClient,
        request: &Value,
    ) -> Result<Option<(HostClient, String)>, Error> {
        let Some(image) = local_image(request) else { return Ok(None) };
        let kind = request["type"].as_str().unwrap_or_default();
        let project = scope.project.image_project(&scope.name);
        if let Some(fingerprint) =
            host.client().image(project, image, kind).await.map_err(|error| host.error(error))?
        {
            return Ok(Some((host.clone(), fingerprint)));
        }
        let mut others: Vec<_> = scope.usable_hosts(fleet).filter(|id| *id != host.id).collect();
        others.sort_by_key(|id| {
            fleet.hosts.get(id).is_none_or(|other| other.architecture != host.host.architecture)
        });
        for id in others {
            let other = self.host(fleet, id).await?;
            if let Ok(Some(fingerprint)) = other.client().image(project, image, kind).await {
                return Ok(Some((other, fingerprint)));
            }
        }
        Ok(None)
    }

    /// How well one host suits the body of a `POST /1.0/instances`, after those that are `planned` for it.
    pub(super) async fn fit(
        &self,
        scope: &Scope,
        host: &HostClient,
        request: &Value,
        planned: &[Value],
    ) -> Result<Fit, Error> {
        let mut request = request.clone();
        let has_other_architecture =
            scope.fleet.hosts.values().any(|other| other.architecture != host.host.architecture);
        if has_other_architecture
            && let Some((holder, fingerprint)) = self.find_image(scope, &scope.fleet, host, &request).await?
        {
            let path = HostPath::new(&["images", &fingerprint])
                .with("project", scope.project.image_project(&scope.name));
            request["architecture"] =
                holder.client().get(&path).await.unwrap_or_default()["architecture"].clone();
        }
        host.client().fit(&scope.project, &request, planned).await.map_err(|error| host.error(error))
    }

    /// The same for many hosts. One that gives no answer is left out.
    pub(super) async fn survey(&self, scope: &Scope, hosts: Vec<Id>, request: &Value) -> Fits {
        self.survey_after(scope, hosts, request, &Planned::new()).await
    }

    pub(super) async fn survey_after(
        &self,
        scope: &Scope,
        hosts: Vec<Id>,
        request: &Value,
        planned: &Planned,
    ) -> Fits {
        let each = hosts.into_iter().map(|id| async move {
            let planned = planned.get(&id).map_or(&[][..], Vec::as_slice);
            let host = self.host(&scope.fleet, id).await.ok()?;
            Some((id, self.fit(scope, &host, request, planned).await.ok()?))
        });
        let answers: Vec<_> =
            futures::stream::iter(each.collect::<Vec<_>>()).buffer_unordered(HOSTS_AT_ONCE).collect().await;
        answers.into_iter().flatten().collect()
    }

    /// The same, taking what a host has said in the last few seconds as still true.
    pub(crate) async fn survey_lately(&self, scope: &Scope, hosts: Vec<Id>, request: &Value) -> Fits {
        let key = digest(&format!("{} {request}", scope.name), 32);
        let mut fits = Fits::new();
        for (id, link) in lock(&self.links).iter().filter(|(id, _)| hosts.contains(id)) {
            let mut known = lock(&link.fits);
            known.retain(|_, (at, _)| at.elapsed() < REMEMBERED_FOR);
            fits.extend(known.get(&key).map(|(_, fit)| (*id, fit.clone())));
        }
        let unknown = hosts.into_iter().filter(|id| !fits.contains_key(id)).collect();
        for (id, fit) in self.survey(scope, unknown, request).await {
            if let Some(link) = lock(&self.links).get(&id) {
                lock(&link.fits).insert(key.clone(), (Instant::now(), fit.clone()));
            }
            fits.insert(id, fit);
        }
        fits
    }
}
