//! What the life of a machine needs of its cluster: a bootstrap token, and its Node's deletion.

use http::Method;
use jiff::Timestamp;
use nodeherd_core::model::cluster::Secret;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{Cluster, Error, JSON, escaped, only, optional};

const SECRETS: &str = "/api/v1/namespaces/kube-system/secrets";
/// The label of a token's Secret that names its machine.
const MACHINE: &str = "nodeherd.io/machine";

impl Cluster {
    /// Makes a bootstrap token `id.secret` with which kubeadm can join until `expiry`.
    pub async fn create_token(
        &self,
        machine: &str,
        id: &str,
        secret: &Secret,
        expiry: Timestamp,
    ) -> Result<(), Error> {
        let body = json!({
            "metadata": {"name": format!("bootstrap-token-{id}"), "labels": {MACHINE: machine}},
            "type": "bootstrap.kubernetes.io/token",
            "stringData": {
                "description": format!("nodeherd: for the machine {machine}"),
                "token-id": id,
                "token-secret": secret.expose(),
                "expiration": format!("{expiry:.0}"),
                "usage-bootstrap-authentication": "true",
                "usage-bootstrap-signing": "true",
                "auth-extra-groups": "system:bootstrappers:kubeadm:default-node-token",
            },
        });
        self.write::<IgnoredAny>(Method::POST, SECRETS, JSON, &body).await.map(drop)
    }

    /// Deletes a bootstrap token, if it is that machine's.
    pub async fn delete_token(&self, machine: &str, id: &str) -> Result<(), Error> {
        let path = format!("{SECRETS}/bootstrap-token-{}", escaped(id));
        let found = optional(self.get::<Value>(&path).await)?;
        let Some(own) = found.filter(|secret| secret["metadata"]["labels"][MACHINE] == machine) else {
            return Ok(());
        };
        optional(self.write::<IgnoredAny>(Method::DELETE, &path, JSON, &only(&own["metadata"]["uid"])).await)
            .map(drop)
    }

    /// Deletes a Node, if it has this UID.
    pub async fn delete_node(&self, name: &str, uid: &str) -> Result<(), Error> {
        let path = format!("/api/v1/nodes/{}", escaped(name));
        optional(self.write::<IgnoredAny>(Method::DELETE, &path, JSON, &only(&json!(uid))).await).map(drop)
    }
}
