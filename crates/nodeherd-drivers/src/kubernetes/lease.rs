//! Reading and writing the Lease `kube-system/nodeherd`.

use http::Method;
use jiff::Timestamp;
use nodeherd_core::lease::{DURATION, Installation, Lease};
use nodeherd_core::record::ClusterRecord;
use serde_json::{Value, json};

use super::{Cluster, Error, JSON, MERGE_PATCH, optional};

const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases";
const NAME: &str = "nodeherd";
const INSTALLATION: &str = "nodeherd.io/installation";
const SERVER: &str = "nodeherd.io/server";
const FILES: &str = "nodeherd.io/files";
const RECORD: &str = "nodeherd.io/record";

/// The Lease as it was read.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct StoredLease {
    /// What it says.
    pub lease: Lease,
    /// Changes with each renewal. None if there is no Lease yet.
    pub resource_version: Option<String>,
    /// A hash of the declarations that a server last had in force from its files.
    pub files: Option<String>,
    /// What the cluster remembers, if anything.
    pub record: Option<ClusterRecord>,
    /// How often a new holder has taken it.
    pub transitions: u32,
}

impl From<Value> for StoredLease {
    fn from(object: Value) -> Self {
        let text = |value: &Value| value.as_str().filter(|text| !text.is_empty()).map(String::from);
        let annotations = &object["metadata"]["annotations"];
        let installation = text(&annotations[INSTALLATION]).map(|name| Installation {
            name,
            server: text(&annotations[SERVER]).unwrap_or_else(|| "URL".into()),
        });
        Self {
            lease: Lease { holder: text(&object["spec"]["holderIdentity"]), installation },
            resource_version: text(&object["metadata"]["resourceVersion"]),
            files: text(&annotations[FILES]),
            record: annotations[RECORD].as_str().and_then(|text| serde_json::from_str(text).ok()),
            transitions: object["spec"]["leaseTransitions"]
                .as_u64()
                .and_then(|count| count.try_into().ok())
                .unwrap_or(0),
        }
    }
}

impl Cluster {
    /// Reads the Lease.
    pub async fn lease(&self) -> Result<StoredLease, Error> {
        let object = optional(self.get::<Value>(&format!("{LEASES}/{NAME}")).await)?;
        Ok(object.map(StoredLease::from).unwrap_or_default())
    }

    /// Replaces the Lease. It fails with 409 if someone else has written it since `read`.
    pub async fn write_lease(&self, read: &StoredLease, lease: &Lease) -> Result<StoredLease, Error> {
        let installation = lease.installation.as_ref();
        let mut body = json!({
            "metadata": {"name": NAME, "resourceVersion": read.resource_version},
            "spec": {
                "holderIdentity": lease.holder,
                "leaseDurationSeconds": DURATION.as_secs(),
                "renewTime": format!("{:.6}", Timestamp::now()),
            },
        });
        if lease.holder.is_some() && lease.holder != read.lease.holder {
            body["spec"]["leaseTransitions"] = json!(read.transitions + 1);
        }
        if lease.installation != read.lease.installation {
            body["metadata"]["annotations"] = json!({INSTALLATION: installation.map(|installation| &installation.name), SERVER: installation.map(|installation| &installation.server)});
        }
        self.put_lease(read, &body).await
    }

    async fn put_lease(&self, read: &StoredLease, body: &Value) -> Result<StoredLease, Error> {
        let written = match read.resource_version {
            Some(_) => {
                self.write::<Value>(Method::PATCH, &format!("{LEASES}/{NAME}"), MERGE_PATCH, body).await
            }
            None => self.write(Method::POST, LEASES, JSON, body).await,
        };
        written.map(StoredLease::from)
    }

    /// Sets [`StoredLease::record`], and [`StoredLease::files`] if some are given. It fails with 409 if someone has
    /// written the Lease since `read`.
    pub async fn write_record(
        &self,
        read: &StoredLease,
        record: &ClusterRecord,
        files: Option<&str>,
    ) -> Result<StoredLease, Error> {
        let mut annotations = json!({RECORD: json!(record).to_string()});
        if let Some(digest) = files {
            annotations[FILES] = json!(digest);
        }
        let metadata =
            json!({"name": NAME, "resourceVersion": read.resource_version, "annotations": annotations});
        self.put_lease(read, &json!({"metadata": metadata})).await
    }

    /// Deletes the Lease. It fails with 409 if someone has written it since `read`.
    pub async fn delete_lease(&self, read: &StoredLease) -> Result<(), Error> {
        let body = json!({"preconditions": {"resourceVersion": read.resource_version}});
        optional(self.write::<Value>(Method::DELETE, &format!("{LEASES}/{NAME}"), JSON, &body).await)
            .map(drop)
    }
}
