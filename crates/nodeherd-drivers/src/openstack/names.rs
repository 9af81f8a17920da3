//! From the names of flavors, images and networks to the ids that Nova wants.

use nodeherd_core::model::machine::Quantities;
use nodeherd_core::model::text::{closest, quoted, some_of};
use reqwest::Method;
use serde::Deserialize;
use serde_json::Value;

use super::nova::{Item, Request};
use super::{Error, Nova, Service};

#[derive(Deserialize)]
struct Named {
    id: String,
    name: Option<String>,
    status: Option<String>,
}

impl Item for Named {
    fn id(&self) -> &str {
        &self.id
    }
}

fn is_uuid(text: &str) -> bool {
    let digits = text.replace('-', "");
    digits.len() == 32 && digits.bytes().all(|digit| digit.is_ascii_hexdigit())
}

/// Names are compared here, since a service may ignore case, or the filter.
fn only(what: &str, name: &str, listed: &[Named]) -> Result<String, Error> {
    let ids: Vec<_> =
        listed.iter().filter(|named| named.name.as_deref() == Some(name)).map(Item::id).collect();
    let fault = match ids[..] {
        [id] => return Ok(id.into()),
        [] => {
            let like = closest(name, listed.iter().filter_map(|named| named.name.as_deref()));
            let hint = like.map(|like| format!("; did you mean {}?", quoted(like))).unwrap_or_default();
            format!("the cloud has no {what} {}{hint}", quoted(name))
        }
        _ => format!(
            "more than one {what} is named {}; give the id of one: {}",
            quoted(name),
            some_of(&ids, 5)
        ),
    };
    Err(Error::Config(fault))
}

impl Nova {
    /// A flavor's id can be any text, so both are looked for, and the id wins.
    pub(super) async fn flavor_id(&self, flavor: &str) -> Result<String, Error> {
        let listed: Vec<Named> = self.list(Service::Nova, &["flavors"], &[]).await?;
        if listed.iter().any(|named| named.id == flavor) {
            return Ok(flavor.into());
        }
        if listed.iter().any(|named| named.name.as_deref() == Some(flavor)) {
            return only("flavor", flavor, &listed);
        }
        // The listing leaves out a flavor that is disabled.
        let shown = self.send(&Request::new(Method::GET, &["flavors", flavor])).await;
        match shown.ok().and_then(|reply| reply.json::<Value>().ok()) {
            Some(shown) if shown["flavor"]["OS-FLV-DISABLED:disabled"] == true => Err(Error::Config(
                format!("the cloud has disabled the flavor {}; choose another", quoted(flavor)),
            )),
            _ => only("flavor", flavor, &listed),
        }
    }

    /// What a server of this flavor has.
    pub async fn capacity(&self, flavor: &str) -> Result<Quantities, Error> {
        let id = self.flavor_id(flavor).await?;
        let reply = self.send(&Request::new(Method::GET, &["flavors", &id])).await?;
        let shown: Value = reply.json().map_err(|fault| Error::Unanswered(Service::Nova, fault))?;
        let quantity = |(resource, field, unit): (&str, &str, &str)| {
            let amount = shown["flavor"][field].as_u64().filter(|amount| *amount > 0)?;
            Some((resource.into(), format!("{amount}{unit}")))
        };
        Ok([("cpu", "vcpus", ""), ("memory", "ram", "Mi"), ("ephemeral-storage", "disk", "Gi")]
            .into_iter()
            .filter_map(quantity)
            .collect())
    }

    pub(super) async fn server_group_id(&self, group: &str) -> Result<String, Error> {
        #[derive(Deserialize)]
        struct Listing {
            server_groups: Vec<Named>,
        }
        if is_uuid(group) {
            return Ok(group.into());
        }
        let reply = self.send(&Request::new(Method::GET, &["os-server-groups"])).await?;
        let listing: Listing = reply.json().map_err(|fault| Error::Unanswered(Service::Nova, fault))?;
        only("server group", group, &listing.server_groups)
    }

    pub(super) async fn image_id(&self, image: &str) -> Result<String, Error> {
        if is_uuid(image) {
            return Ok(image.into());
        }
        // Glance takes what stands before a colon for an operator.
        let filter = if image.contains(':') { format!("eq:{image}") } else { image.into() };
        let is_usable =
            |named: &Named| named.name.as_deref() == Some(image) && named.status.as_deref() == Some("active");
        let mut listed = self.named(Service::Glance, "images", image, &[("name", &filter)]).await?;
        if !listed.iter().any(is_usable) {
            // Operators hide an image when they publish its successor. It still boots.
            let hidden = [("name", filter.as_str()), ("os_hidden", "true")];
            listed = self.named(Service::Glance, "images", image, &hidden).await?;
        }
        listed.retain(|named| named.status.as_deref() == Some("active"));
        only("active image", image, &listed)
    }

    pub(super) async fn network_id(&self, network: &str) -> Result<String, Error> {
        if is_uuid(network) {
            return Ok(network.into());
        }
        only(
            "network",
            network,
            &self.named(Service::Neutron, "networks", network, &[("name", network)]).await?,
        )
    }

    async fn named(
        &self,
        service: Service,
        kind: &str,
        name: &str,
        filter: &[(&str, &str)],
    ) -> Result<Vec<Named>, Error> {
        let listed = self.list(service, &[kind], filter).await;
        listed.map_err(|error| {
            Error::Config(format!("cannot look up {} among the {kind}: {error}", quoted(name)))
        })
    }
}
