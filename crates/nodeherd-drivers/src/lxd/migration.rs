//! Passing an instance from one host to another. The data goes straight between the two.

use std::time::Duration;

use nodeherd_core::hosts::instance::Address;
use reqwest::Method;
use serde_json::{Value, json};

use super::{Error, Host, Path, optional};

/// How long an instance has to shut down, in seconds, if it does not say. It is the hosts' own default.
const SHUTDOWN_TIMEOUT: u32 = 30;
const STOPPING_LOOKS: usize = 10;
const STOPPING_PAUSE: Duration = Duration::from_millis(500);

fn path((project, name): &Address, under: &[&str]) -> Path {
    Path::new(&[&["instances", name.as_str()], under].concat()).with("project", project)
}

impl Host {
    /// Whether the two are members of one cluster, which moves and copies instances by itself.
    pub fn shares_cluster_with(&self, other: &Self) -> bool {
        self.endpoint.fingerprint == other.endpoint.fingerprint
    }

    /// An instance with its snapshots and backups, if it is on this very host.
    pub async fn whole_instance(&self, address: &Address) -> Result<Option<Value>, Error> {
        let instance = optional(self.get(&path(address, &[]).with("recursion", "1")).await)?;
        Ok(instance.filter(|instance| {
            self.endpoint.member.as_ref().is_none_or(|member| instance["location"] == **member)
        }))
    }

    /// Shuts an instance down, and powers it off if that takes longer than it allows.
    pub async fn shut_down(&self, address: &Address, instance: &Value) -> Result<(), Error> {
        let own_timeout = instance["expanded_config"]["boot.host_shutdown_timeout"].as_str();
        let timeout = own_timeout.and_then(|seconds| seconds.parse().ok()).unwrap_or(SHUTDOWN_TIMEOUT);
        let body = json!({"action": "stop", "timeout": timeout});
        match self.finish(&address.0, self.start(Method::PUT, &path(address, &["state"]), &body).await?).await
        {
            Err(Error::Refused(..)) => self.power_off(address).await,
            stopped => stopped,
        }
    }

    /// A host refuses to power off an instance that has just gone down by itself, and calls it stopped a moment later.
    async fn power_off(&self, address: &Address) -> Result<(), Error> {
        let Err(refusal) = self.set_running(&address.0, &address.1, false).await else { return Ok(()) };
        for _ in 0..STOPPING_LOOKS {
            if self.get(&path(address, &[])).await?["status"] == "Stopped" {
                return Ok(());
            }
            tokio::time::sleep(STOPPING_PAUSE).await;
        }
        Err(refusal)
    }

    /// Has this member's cluster move a stopped instance to it.
    pub async fn take_from_cluster(&self, address: &Address) -> Result<(), Error> {
        let body = json!({"name": address.1, "migration": true});
        self.finish(&address.0, self.start(Method::POST, &self.aimed(path(address, &[])), &body).await?).await
    }

    /// Offers an instance, or one snapshot of it. Returns the `source` with which another host pulls that.
    pub async fn offer_instance(
        &self,
        address: &Address,
        snapshot: Option<&str>,
        with_snapshots: bool,
    ) -> Result<Value, Error> {
        let certificate = self.server().await?.certificate;
        let under = snapshot.map(|name| vec!["snapshots", name]).unwrap_or_default();
        let body =
            json!({"name": address.1, "migration": true, "live": false, "instance_only": !with_snapshots});
        let operation = self.start(Method::POST, &path(address, &under), &body).await?;
        Ok(json!({
            "type": "migration",
            "mode": "pull",
            "operation": format!("{}/1.0/operations/{}", self.endpoint.url, operation["id"].as_str().unwrap_or_default()),
            "secrets": operation["metadata"],
            "certificate": certificate,
            "instance_only": !with_snapshots,
        }))
    }

    /// Takes a setting off an instance, and changes nothing else.
    pub async fn unset(&self, address: &Address, key: &str) -> Result<(), Error> {
        let (mut instance, etag) = self.get_with_etag(&path(address, &[])).await?;
        if instance
            .get_mut("config")
            .and_then(Value::as_object_mut)
            .and_then(|config| config.remove(key))
            .is_none()
        {
            return Ok(());
        }
        self.finish(&address.0, self.start_replacing(&path(address, &[]), &instance, &etag).await?).await
    }
}
