//! Placing a new instance, and handing it to its host.

use std::collections::btree_map;
use std::sync::Arc;

use http::Method;
use nodeherd_core::hosts::fit::{Fit, Fits};
use nodeherd_core::hosts::instance::{self, Entry};
use nodeherd_core::hosts::placement::{Choice, Placement};
use nodeherd_core::hosts::{Fleet, Host, Id, image, tenant};
use nodeherd_core::model::problem::Kind;
use nodeherd_core::model::text::quoted;
use nodeherd_drivers::lxd::{self, Path};
use nodeherd_store::Instances;
use serde_json::{Value, json};

use super::{HostClient, Hosts, Need, Operation, Scope};
use crate::Error;
use crate::auth::require_writer;
use crate::hosts::survey::local_image;

/// How many hosts are tried, where each turns out not to be eligible before anything is sent to it.
const ATTEMPTS: usize = 3;

impl Scope {
    pub(super) fn placement<'a>(&self, fleet: &'a Fleet, target: &str) -> Result<Placement<'a>, Error> {
        Ok(Placement::new(fleet, fleet.project(&self.name)?, target, !self.is_tenant())?)
    }

    /// The request to send, with the instance's name in it.
    fn request(&self, body: Value) -> Result<(Value, String), Error> {
        let mut body = if self.is_tenant() { tenant::launch(&self.project, &body)? } else { body };
        match body["source"]["type"].as_str() {
            Some("image" | "none") => {}
            Some("migration") => {
                let remedy = "instances come from no other server here; copy it to one of the hosts, where nodeherd finds it";
                return Err(Error::NotServed(remedy.into()));
            }
            _ => {
                return Err(Error::refused(
                    Kind::Malformed,
                    "an instance needs a source of the type image, copy or none",
                ));
            }
        }
        let name = match &body["name"] {
            Value::String(name) if !name.is_empty() => name.clone(),
            Value::String(_) | Value::Null => format!("i-{:.10}", uuid::Uuid::new_v4().simple().to_string()),
            _ => return Err(Error::refused(Kind::Malformed, "an instance's name must be a string")),
        };
        instance::check_name(&name)?;
        body["name"] = json!(name);
        // Clients send `start`, and then start the instance themselves, since we do not say that we would.
        if let Some(fields) = body.as_object_mut() {
            fields.remove("start");
        }
        // The two names are of one protocol. Incus takes both, and LXD only its own.
        if body["source"]["protocol"] == "incus" {
            body["source"]["protocol"] = json!("lxd");
        }
        Ok((body, name))
    }

    /// The hosts that are online, and that the project may use.
    pub(super) fn usable_hosts(&self, fleet: &Fleet) -> impl Iterator<Item = Id> + use<> {
        let is_usable = |host: &Host| {
            host.offline.is_none() && self.project.admits(host) && !self.project.is_shut_out_of(host)
        };
        fleet
            .hosts
            .iter()
            .filter(|(_, host)| is_usable(host))
            .map(|(id, _)| *id)
            .collect::<Vec<_>>()
            .into_iter()
    }
}

pub(super) fn require_free(fleet: &Fleet, namesakes: &[Entry]) -> Result<(), Error> {
    match namesakes
        .iter()
        .find(|entry| fleet.owns(entry) || fleet.move_of(&entry.address).is_some())
        .map(|entry| &entry.address)
    {
        Some((project, name)) => Err(Error::refused(
            Kind::Invalid,
            format!("an instance {name} already exists in project {project}"),
        )),
        None => Ok(()),
    }
}

impl Hosts {
    /// Says where an instance would go, and why each host is or is not eligible. It reserves nothing.
    pub async fn preview_launch(
        self: &Arc<Self>,
        scope: &Scope,
        target: &str,
        body: Value,
    ) -> Result<Choice, Error> {
        let (body, name) = scope.request(body)?;
        self.refresh_hosts().await?;
        let fleet = self.context.store.fleet().await?;
        let load = self.context.store.load_of_hosts().await?;
        require_free(&fleet, &self.context.store.instances(Instances::Named(&scope.name, &name)).await?)?;
        let placement = scope.placement(&fleet, target)?;
        let fits = self.survey(scope, placement.eligible().collect(), &body).await;
        Ok(placement.knowing(&fits).explain(&load))
    }

    /// Places an instance and has its host create it.
    pub async fn launch(
        self: &Arc<Self>,
        scope: &Scope,
        target: &str,
        body: Value,
    ) -> Result<Operation, Error> {
        require_writer(&scope.caller)?;
        if body["source"]["type"] == "copy" {
            return self.copy(scope, target, body).await;
        }
        let (mut body, name) = scope.request(body)?;
        self.refresh_hosts().await?;
        let mut attempts = 1;
        let mut fits = Fits::new();
        let (host, entry) = loop {
            let (fleet, entry) = self.reserve(scope, target, &name, &fits).await?;
            let host = self.host(&fleet, entry.host).await?;
            // Hosts are asked one by one, best first, since the first nearly always will do.
            let attempt = async {
                if let btree_map::Entry::Vacant(unasked) = fits.entry(host.id)
                    && *unasked.insert(self.fit(scope, &host, &body, &[]).await?) != Fit::Fits
                {
                    return Ok(false);
                }
                self.ready(scope, &fleet, &host, &mut body).await.map(|()| true)
            };
            let taken = attempt.await;
            if matches!(taken, Ok(true)) {
                break (host, entry);
            }
            self.record_instances(&[], &[entry]).await?;
            let Err(error) = taken else { continue };
            match host.client().health().await {
                Ok(_) => self.refresh_instances(&host).await,
                Err(why) => self.set_offline(&host, Some(why.to_string())).await?,
            }
            let now = self.context.store.fleet().await?;
            if attempts == ATTEMPTS || scope.placement(&now, target)?.eligible().any(|id| id == host.id) {
                return Err(error);
            }
            attempts += 1;
        };
        self.create(scope, host, entry, &body).await
    }

    /// Has the host make the instance for which it has a reservation.
    pub(super) async fn create(
        self: &Arc<Self>,
        scope: &Scope,
        host: HostClient,
        entry: Entry,
        body: &Value,
    ) -> Result<Operation, Error> {
        let entry = self.confirm(scope, entry).await?;
        let path = host.client().aimed(Path::new(&["instances"]).with("project", &scope.name));
        self.fill_reservation(scope, host, entry, &path, body).await
    }

    /// Posts the request by which a reserved name comes to exist.
    pub(super) async fn fill_reservation(
        self: &Arc<Self>,
        scope: &Scope,
        host: HostClient,
        entry: Entry,
        path: &Path,
        body: &Value,
    ) -> Result<Operation, Error> {
        match host.client().start(Method::POST, path, body).await {
            Ok(operation) => Ok(self.follow(host, scope, operation, Some(entry)).await),
            Err(error) => {
                // With no answer the host may be at work. The reservation stays until a listing knows.
                if matches!(error, lxd::Error::Refused(..)) {
                    self.record_instances(&[], &[entry]).await?;
                }
                Err(host.error(error))
            }
        }
    }

    /// Decides and reserves in one transaction, so that the next launch counts this one.
    pub(super) async fn reserve(
        &self,
        scope: &Scope,
        target: &str,
        name: &str,
        fits: &Fits,
    ) -> Result<(Arc<Fleet>, Entry), Error> {
        let mut write = self.context.store.begin().await?;
        let fleet = write.fleet().await?;
        let load = write.load_of_hosts().await?;
        let host = scope.placement(&fleet, target)?.knowing(fits).choose(&load)?;
        require_free(&fleet, &write.instances(Instances::Named(&scope.name, name)).await?)?;
        let entry =
            Entry { host, address: (scope.name.clone(), name.into()), reserved_at: Some(self.context.now()) };
        write.put_instance(&entry).await?;
        write.commit().await?;
        Ok((fleet, entry))
    }

    /// Renews a reservation just before the host is asked, since getting ready can outlast it. The
    /// request was judged by the project as it was then, so it is refused if that has changed.
    async fn confirm(&self, scope: &Scope, entry: Entry) -> Result<Entry, Error> {
        let mut write = self.context.store.begin().await?;
        write.drop_instance(&entry).await?;
        let fleet = write.fleet().await?;
        let namesakes = write.instances(Instances::Named(&scope.name, &entry.address.1)).await?;
        let renewed = match require_free(&fleet, &namesakes) {
            Ok(()) if fleet.projects.get(&scope.name) != Some(&scope.project) => {
                Err(Error::refused(Kind::Invalid, "the project has just changed; try again"))
            }
            free => free.map(|()| Entry { reserved_at: Some(self.context.now()), ..entry }),
        };
        if let Ok(entry) = &renewed {
            write.put_instance(entry).await?;
        }
        write.commit().await?;
        renewed
    }

    /// Does all that must come before the host is asked to create the instance.
    pub(crate) async fn ready(
        &self,
        scope: &Scope,
        fleet: &Fleet,
        host: &HostClient,
        body: &mut Value,
    ) -> Result<(), Error> {
        self.prepare(host, &scope.name, Need::Launch).await?;
        if body["source"]["server"].as_str().is_some_and(image::is_public_server) {
            let kind = host.client().server().await.map_err(|error| host.error(error))?.server;
            let server = image::public_server_of(&kind);
            if !scope.is_tenant() || scope.project.allows_image_server(server) {
                body["source"]["server"] = json!(server);
            }
        }
        let Some(image) = local_image(body).map(String::from) else { return Ok(()) };
        if let Some((holder, fingerprint)) = self.find_image(scope, fleet, host, body).await? {
            if holder.id == host.id {
                body["source"]["fingerprint"] = json!(fingerprint);
            } else {
                // Standalone hosts share no images, so this one pulls it from one that has it.
                let offer =
                    holder.client().offer_image(scope.project.image_project(&scope.name), &fingerprint).await;
                body["source"] = offer.map_err(|error| holder.error(error))?;
            }
            return Ok(());
        }
        let for_kind =
            if body["type"] == "virtual-machine" { " as an image for virtual machines" } else { "" };
        let remedy = "import it into one with `lxc image import` or `incus image import`";
        Err(Error::refused(
            Kind::Missing,
            format!("image {} is on no host{for_kind}; {remedy}", quoted(&image)),
        ))
    }
}
