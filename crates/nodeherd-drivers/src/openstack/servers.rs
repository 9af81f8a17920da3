//! Servers: listing, making, changing and deleting them.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use nodeherd_core::machine::metadata::{Entries, MetadataEdit};
use nodeherd_core::machine::{Marks, ObservedMachine, Power};
use nodeherd_core::model::cluster::Secret;
use nodeherd_core::model::machine::HostOrRegion;
use nodeherd_core::model::machine_spec::OpenstackDriver;
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::nova::{Item, Request};
use super::reply::presentable;
use super::{Error, Nova, Service, tags};

/// A server. One in a cell that is down has little more than its id.
#[derive(Debug, Clone, Deserialize)]
pub struct Server {
    /// Its id.
    pub id: String,
    /// Its name, which anyone can change.
    #[serde(default)]
    pub name: String,
    /// Whether it is locked.
    #[serde(default)]
    pub locked: bool,
    status: Option<String>,
    created: Timestamp,
    tags: Option<Vec<String>>,
    #[serde(default)]
    metadata: Entries,
    #[serde(rename = "OS-EXT-AZ:availability_zone")]
    zone: Option<String>,
    #[serde(rename = "OS-EXT-STS:task_state")]
    task: Option<String>,
    fault: Option<Fault>,
    #[serde(rename = "hostId")]
    host_id: Option<String>,
}

#[derive(Debug, Clone, Deserialize)]
struct Fault {
    message: Option<String>,
}

#[derive(Deserialize)]
struct One<T> {
    server: T,
}

#[derive(Deserialize)]
struct Made {
    id: String,
}

/// What a new server is made from.
pub struct Creation<'a> {
    /// Its marks. It is named as the machine is.
    pub marks: &'a Marks,
    /// A flavor, by id or name.
    pub flavor: &'a str,
    /// An image, by id or name.
    pub image: &'a str,
    /// Its availability zone.
    pub zone: Option<&'a str>,
    /// Its networks, security groups, key pair and boot volume.
    pub settings: &'a OpenstackDriver,
    /// Its metadata.
    pub metadata: &'a Entries,
    /// Whether it should keep off the hosts of its group's other servers, if the cloud allows.
    pub spreads: bool,
    /// Its user data.
    pub user_data: &'a Secret,
}

impl Item for Server {
    fn id(&self) -> &str {
        &self.id
    }
}

impl Server {
    fn tags(&self) -> &[String] {
        self.tags.as_deref().unwrap_or_default()
    }

    /// Without its tags, nobody can tell whose it is.
    fn whole(self) -> Result<Self, Error> {
        let fault = || format!("it cannot say whose server {} is, as when a cell is down", self.id);
        if self.tags.is_some() { Ok(self) } else { Err(Error::Unanswered(Service::Nova, fault())) }
    }

    /// Its marks, if it has them all.
    pub fn marks(&self) -> Option<Marks> {
        tags::marks(self.tags())
    }

    /// Whether its metadata has this key although no tag says that it is this cluster's.
    pub fn poses(&self, ownership_key: &str, cluster: &str) -> bool {
        self.metadata.contains_key(ownership_key) && !tags::name_cluster(self.tags(), cluster)
    }

    /// What it is doing.
    pub fn power(&self) -> Power {
        match self.status.as_deref().unwrap_or_default() {
            "BUILD" => Power::Building,
            "DELETED" | "SHUTOFF" | "PAUSED" | "SUSPENDED" | "RESCUE" | "SHELVED" | "SHELVED_OFFLOADED" => {
                Power::Stopped
            }
            "ERROR" => {
                let fault = self.fault.as_ref().and_then(|fault| fault.message.as_deref());
                Power::Failed(format!(
                    "its server is in ERROR: {}",
                    presentable(fault.unwrap_or("Nova names no fault"))
                ))
            }
            _ => Power::Running,
        }
    }

    /// Whether Nova is in the middle of building or changing it.
    pub fn is_busy(&self) -> bool {
        self.power() == Power::Building || self.task.is_some()
    }

    /// Why Nova will not change its tags, however long one waits.
    pub fn why_tags_are_fixed(&self) -> Option<String> {
        let status = self.status.as_deref()?;
        let remedy = match status {
            "SHELVED" | "SHELVED_OFFLOADED" => "unshelve it",
            "RESCUE" => "unrescue it",
            "VERIFY_RESIZE" => "confirm or revert its resize",
            "ERROR" => "reset its state, rebuild it or delete it",
            _ => return None,
        };
        Some(format!("its server is in the state {status}, in which Nova changes no tags; {remedy}"))
    }

    /// What the planner needs of it, if it is marked.
    pub fn observed_machine(self, location: HostOrRegion) -> Option<ObservedMachine> {
        Some(ObservedMachine {
            marks: self.marks()?,
            power: self.power(),
            location,
            zone: self.zone.filter(|zone| !zone.is_empty()),
            host_id: self.host_id.filter(|id| !id.is_empty()),
            id: Some(self.id),
            created_at: self.created,
            metadata: self.metadata,
        })
    }
}

fn unusable(fault: String) -> Error {
    Error::Unanswered(Service::Nova, fault)
}

/// Whether this is Nova's own word that the server does not exist, rather than a proxy's or a router's 404.
fn says_absent(error: &Error, id: &str) -> bool {
    matches!(error, Error::Status { code: 404, message: Some(message), .. } if message.contains(id))
}

impl Nova {
    /// Every server of the project. Any filter would have Nova hide that a cell is down.
    pub async fn servers(&self) -> Result<Vec<Server>, Error> {
        let servers: Vec<Server> = self.list(Service::Nova, &["servers", "detail"], &[]).await?;
        let faults = servers.iter().filter_map(|server| server.fault.as_ref()?.message.as_deref());
        faults.for_each(|fault| self.server_groups().learn_from(fault));
        servers.into_iter().map(Server::whole).collect()
    }

    /// One server, or `None` if Nova says that it is gone. A cloud that defers deletion goes on
    /// showing a deleted server, for days, to those who know its id.
    pub async fn server(&self, id: &str) -> Result<Option<Server>, Error> {
        let reply = match self.send(&Request::new(Method::GET, &["servers", id])).await {
            Err(error) if says_absent(&error, id) => return Ok(None),
            reply => reply?,
        };
        let One::<Server> { server } = reply.json().map_err(unusable)?;
        let is_deleted = server.status.as_deref() == Some("SOFT_DELETED");
        (!is_deleted).then(|| server.whole()).transpose()
    }

    /// Makes a server and returns its id. It is asked for again only after a definite "not now".
    /// Unless the error [leaves doubt](Error::leaves_doubt), there is no server.
    pub async fn create(&self, creation: &Creation<'_>) -> Result<String, Error> {
        let body = self.body(creation).await.map_err(|error| Error::Config(error.to_string()))?;
        if !creation.spreads || creation.settings.server_group.is_some() {
            return self.post_server(&body).await;
        }
        let _in_use = self.server_groups().in_use.read().await;
        let Some(group) = self.own_server_group(creation.marks).await else {
            return self.post_server(&body).await;
        };
        let mut hinted = body.clone();
        hinted["os:scheduler_hints"] = json!({"group": group});
        match self.post_server(&hinted).await {
            // By default a server group takes ten members.
            Err(error) if !error.leaves_doubt() && error.to_string().to_lowercase().contains("group") => {
                self.post_server(&body).await
            }
            made => made,
        }
    }

    async fn post_server(&self, body: &Value) -> Result<String, Error> {
        let request =
            Request { body: Some(body), is_repeatable: false, ..Request::new(Method::POST, &["servers"]) };
        Ok(self.send(&request).await?.json::<One<Made>>().map_err(unusable)?.server.id)
    }

    async fn body(&self, creation: &Creation<'_>) -> Result<Value, Error> {
        let settings = creation.settings;
        let mut networks = Vec::new();
        for network in &settings.networks {
            networks.push(json!({"uuid": self.network_id(network).await?}));
        }
        let image = self.image_id(creation.image).await?;
        let mut server = json!({
            "name": creation.marks.machine,
            "flavorRef": self.flavor_id(creation.flavor).await?,
            "networks": if networks.is_empty() { json!("auto") } else { json!(networks) },
            "metadata": creation.metadata,
            "tags": tags::of(creation.marks),
            "user_data": STANDARD.encode(creation.user_data.expose()),
        });
        let groups: Vec<_> = settings.security_groups.iter().map(|name| json!({"name": name})).collect();
        let volume = settings.boot_volume.as_ref().map(|volume| {
            json!([{
                "boot_index": 0, "source_type": "image", "uuid": image, "destination_type": "volume",
                "volume_size": volume.size, "volume_type": volume.kind, "delete_on_termination": true,
            }])
        });
        let optional = [
            ("imageRef", volume.is_none().then(|| json!(image))),
            ("block_device_mapping_v2", volume),
            ("availability_zone", creation.zone.map(Value::from)),
            ("key_name", settings.key_pair.as_deref().map(Value::from)),
            ("config_drive", settings.config_drive.then_some(Value::Bool(true))),
            ("security_groups", (!groups.is_empty()).then(|| json!(groups))),
        ];
        for (field, value) in optional.into_iter().filter_map(|(field, value)| Some((field, value?))) {
            server[field] = value;
        }
        let mut body = json!({"server": server});
        if let Some(group) = &settings.server_group {
            body["os:scheduler_hints"] = json!({"group": self.server_group_id(group).await?});
        }
        Ok(body)
    }

    /// Changes metadata and tags one by one, so that nobody else's are overwritten. Wherever it stops,
    /// each key of ours is still marked.
    pub async fn edit(&self, server: &Server, edit: &MetadataEdit) -> Result<(), Error> {
        let id = server.id.as_str();
        let (new_tags, old_tags) = tags::rewrite(server.tags(), &edit.keys);
        for tag in &new_tags {
            self.send(&Request::new(Method::PUT, &["servers", id, "tags", tag])).await?;
        }
        for key in edit.remove.iter().filter(|key| server.metadata.contains_key(*key)) {
            self.remove(&["servers", id, "metadata", key]).await?;
        }
        let path = ["servers", id, "metadata"];
        let body = json!({"metadata": edit.set});
        self.send(&Request { body: Some(&body), ..Request::new(Method::POST, &path) }).await?;
        for tag in &old_tags {
            self.remove(&["servers", id, "tags", tag]).await?;
        }
        Ok(())
    }

    /// Takes our tags off a server. The ownership key goes first: without the tags, it would make the
    /// server look like another manager's.
    pub async fn unmark(&self, server: &Server, ownership_key: &str) -> Result<(), Error> {
        if server.metadata.contains_key(ownership_key) {
            self.remove(&["servers", &server.id, "metadata", ownership_key]).await?;
        }
        for tag in tags::ours(server.tags()) {
            self.remove(&["servers", &server.id, "tags", tag]).await?;
        }
        Ok(())
    }

    /// Has Nova begin to delete a server. Asking again is harmless, and frees one whose host has died since.
    pub async fn delete(&self, server: &Server) -> Result<(), Error> {
        self.remove(&["servers", &server.id]).await
    }

    pub(super) async fn remove(&self, path: &[&str]) -> Result<(), Error> {
        match self.send(&Request::new(Method::DELETE, path)).await {
            Ok(_) | Err(Error::Status { code: 404, message: Some(_), .. }) => Ok(()),
            Err(error) => Err(error),
        }
    }
}
