//! The soft anti-affinity server group of each node group that spreads over hosts.
//!
//! A server group has no tags, so its name says whose it is.

use nodeherd_core::machine::Marks;
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use super::nova::{Nova, Request};
use super::{Error, Service};

const POLICY: &str = "soft-anti-affinity";
const PATH: &str = "os-server-groups";

#[derive(Deserialize)]
struct ServerGroup {
    id: String,
    name: String,
    #[serde(default)]
    members: Vec<String>,
}

#[derive(Deserialize)]
struct Listing {
    server_groups: Vec<ServerGroup>,
}

#[derive(Deserialize)]
struct Made {
    server_group: ServerGroup,
}

fn prefix(cluster: &str) -> String {
    format!("nodeherd-{cluster}-")
}

fn unusable(fault: String) -> Error {
    Error::Unanswered(Service::Nova, fault)
}

impl Nova {
    async fn list_server_groups(&self) -> Result<Vec<ServerGroup>, Error> {
        let reply = self.send(&Request::new(Method::GET, &[PATH])).await?;
        Ok(reply.json::<Listing>().map_err(unusable)?.server_groups)
    }

    async fn find_or_make_server_group(&self, name: &str) -> Result<String, Error> {
        let _turn = self.server_groups().making.lock().await;
        let namesakes = self.list_server_groups().await?.into_iter().filter(|group| group.name == name);
        if let Some(group) = namesakes.max_by_key(|group| group.members.len()) {
            return Ok(group.id);
        }
        let body = json!({"server_group": {"name": name, "policy": POLICY}});
        let request =
            Request { body: Some(&body), is_repeatable: false, ..Request::new(Method::POST, &[PATH]) };
        Ok(self.send(&request).await?.json::<Made>().map_err(unusable)?.server_group.id)
    }

    /// The id of the server group for a new machine. None if the cloud gives none.
    pub(super) async fn own_server_group(&self, marks: &Marks) -> Option<String> {
        if !self.server_groups().is_supported() {
            return None;
        }
        let found = self.find_or_make_server_group(&(prefix(&marks.cluster) + &marks.group)).await;
        found
            .inspect_err(|error| tracing::warn!(machine = marks.machine, "it gets no server group: {error}"))
            .ok()
    }

    /// Deletes the server groups that were made for a cluster, by its UID, and that have no servers left.
    pub async fn delete_empty_server_groups(&self, cluster: &str) -> Result<(), Error> {
        let _unused = self.server_groups().in_use.write().await;
        let own = prefix(cluster);
        for group in self.list_server_groups().await? {
            if group.name.starts_with(&own) && group.members.is_empty() {
                self.remove(&[PATH, &group.id]).await?;
            }
        }
        Ok(())
    }
}
