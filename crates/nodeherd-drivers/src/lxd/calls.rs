//! The calls whose answers nodeherd reads, rather than passes on.

use std::collections::BTreeMap;

use http::Method;
use nodeherd_core::hosts::instance::{Address, Inventory};
use nodeherd_core::hosts::{Config, Devices};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Error, Host, Path, optional};

/// What a host says of itself.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Server {
    /// `lxd` or `incus`.
    pub server: String,
    /// Its kernel's architecture.
    pub kernel_architecture: String,
    /// The architectures of the instances that it runs.
    pub architectures: Vec<String>,
    /// Its instance drivers, such as `lxc | qemu`.
    pub driver: String,
    /// Its name, in its cluster if it is in one.
    pub server_name: String,
    /// Whether it is a member of an LXD cluster.
    pub server_clustered: bool,
    /// Its certificate, in PEM.
    pub certificate: String,
}

fn shaped<T: DeserializeOwned + Default>(value: &Value) -> Result<T, Error> {
    let read = Option::<T>::deserialize(value)
        .map_err(|error| Error::Unreachable(format!("its answer is unreadable: {error}")));
    Ok(read?.unwrap_or_default())
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

impl Host {
    /// What it says of itself. It fails with 403 if it does not trust us.
    pub async fn server(&self) -> Result<Server, Error> {
        let server = self.get(&Path::new(&[])).await?;
        if server["auth"] != "trusted" {
            return Err(Error::Refused(403, "it does not trust nodeherd's certificate".into()));
        }
        shaped(&server["environment"])
    }

    /// Checks that it can take instances, and returns its architecture.
    pub async fn health(&self) -> Result<String, Error> {
        let Some(member) = &self.endpoint.member else { return Ok(self.server().await?.kernel_architecture) };
        let missing = || Error::Refused(404, format!("its cluster has no member {member:?}"));
        let member =
            optional(self.get(&Path::new(&["cluster", "members", member])).await)?.ok_or_else(missing)?;
        if member["status"] != "Online" {
            return Err(Error::Unreachable(format!(
                "its cluster says: {}: {}",
                text(&member["status"]),
                text(&member["message"])
            )));
        }
        Ok(text(&member["architecture"]))
    }

    /// Aims a path at the member that this host stands for. A standalone LXD refuses any target.
    pub fn aimed(&self, path: Path) -> Path {
        match &self.endpoint.member {
            Some(member) => path.with("target", member),
            None => path,
        }
    }

    /// Lists instances, with at least `recursion=1` in `path`, less those of a cluster's other members.
    pub async fn instances(&self, path: &Path) -> Result<Vec<Value>, Error> {
        let mut instances: Vec<Value> = shaped(&self.get(path).await?)?;
        instances.retain(|instance| {
            self.endpoint.member.as_ref().is_none_or(|member| instance["location"] == **member)
        });
        Ok(instances)
    }

    /// All of its instances, and which of the `reserved` ones an operation is still at work on.
    pub async fn inventory(&self, reserved: &[&Address]) -> Result<Inventory, Error> {
        let busy = self.busy(reserved).await?;
        let all = self
            .instances(&Path::new(&["instances"]).with("all-projects", "true").with("recursion", "1"))
            .await?;
        let present =
            all.iter().map(|instance| (text(&instance["project"]), text(&instance["name"]))).collect();
        Ok(Inventory { busy, present })
    }

    /// Its projects, each with its settings.
    pub async fn projects(&self) -> Result<BTreeMap<String, Config>, Error> {
        let projects: Vec<Value> =
            shaped(&self.get(&Path::new(&["projects"]).with("recursion", "1")).await?)?;
        projects.iter().map(|project| Ok((text(&project["name"]), shaped(&project["config"])?))).collect()
    }

    /// The settings of one of its projects, if it has that project.
    pub async fn project(&self, name: &str) -> Result<Option<Config>, Error> {
        optional(self.get(&Path::new(&["projects", name])).await)?
            .map(|project| shaped(&project["config"]))
            .transpose()
    }

    /// Creates a project, or replaces the settings of one that `exists`.
    pub async fn put_project(&self, name: &str, config: &Config, exists: bool) -> Result<(), Error> {
        let body = json!({"name": name, "config": config, "description": "Managed by nodeherd"});
        let (method, path) = if exists {
            (Method::PUT, Path::new(&["projects", name]))
        } else {
            (Method::POST, Path::new(&["projects"]))
        };
        self.send(method, &path, &body).await
    }

    /// Gives the default profile of a project the devices that `change` makes of its present ones and
    /// of those in the host's own default profile.
    pub async fn change_default_profile(
        &self,
        project: &str,
        change: impl FnOnce(&Devices, &Devices) -> Devices,
    ) -> Result<(), Error> {
        let own = Path::new(&["profiles", "default"]);
        let path = own.clone().with("project", project);
        let mut profile = self.get(&path).await?;
        let template = self.get(&own).await?;
        let now = shaped(&profile["devices"])?;
        let devices = change(&now, &shaped(&template["devices"])?);
        if let Some(fields) = profile.as_object_mut().filter(|_| devices != now) {
            fields.insert("devices".into(), json!(devices));
            self.send(Method::PUT, &path, &profile).await?;
        }
        Ok(())
    }

    /// The fingerprint of the image that a project knows here by an alias or by the start of a fingerprint.
    /// It must be for instances of this `kind`, unless that is empty.
    pub async fn image(&self, project: &str, name: &str, kind: &str) -> Result<Option<String>, Error> {
        let is_of_kind = |found: &Value| kind.is_empty() || found["type"] == kind;
        let alias = Path::new(&["images", "aliases", name]).with("project", project);
        if let Some(alias) = optional(self.get(&alias).await)? {
            return Ok(is_of_kind(&alias).then(|| text(&alias["target"])));
        }
        let image = optional(self.get(&Path::new(&["images", name]).with("project", project)).await)?;
        Ok(image.filter(is_of_kind).map(|image| text(&image["fingerprint"])))
    }

    /// Whether a project here has a profile.
    pub async fn has_profile(&self, project: &str, name: &str) -> Result<bool, Error> {
        Ok(optional(self.get(&Path::new(&["profiles", name]).with("project", project)).await)?.is_some())
    }

    /// The source from which another host can pull one of this host's images, once.
    pub async fn offer_image(&self, project: &str, fingerprint: &str) -> Result<Value, Error> {
        let path = Path::new(&["images", fingerprint, "secret"]).with("project", project);
        let operation = self.start(Method::POST, &path, &Value::Null).await?;
        Ok(json!({
            "type": "image", "mode": "pull", "protocol": "lxd", "fingerprint": fingerprint, "project": project,
            "server": self.endpoint.url, "certificate": self.server().await?.certificate, "secret": operation["metadata"]["secret"],
        }))
    }
}
