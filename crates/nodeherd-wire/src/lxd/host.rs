//! Hosts, which LXD calls cluster members.

use nodeherd_core::hosts::placement::Load;
use nodeherd_core::hosts::{Config, Fleet, Host, HostEdit, Id};
use serde::{Deserialize, Serialize};
use serde_json::json;

/// A host.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct HostBody {
    /// Its name.
    pub server_name: String,
    /// Free text.
    pub description: String,
    /// `scheduler.instance` and `user.*`.
    pub config: Config,
    /// Its groups.
    pub groups: Vec<String>,
    /// Free text.
    pub failure_domain: String,
    /// The URL of its LXD.
    pub url: String,
    /// The member that it stands for, if that LXD is a cluster.
    pub member: Option<String>,
    /// `Online`, `Offline`, or `Evacuated` once it is being drained.
    pub status: String,
    /// Why it is offline.
    pub message: String,
    /// Its kernel's architecture.
    pub architecture: String,
    /// How many instances it has, in all of its projects.
    pub instance_count: usize,
    /// Always empty: no host holds nodeherd's database.
    pub roles: Vec<String>,
    /// Always false.
    pub database: bool,
}

impl HostBody {
    /// Shows a host.
    pub fn new(fleet: &Fleet, id: Id, host: &Host, load: &Load) -> Self {
        Self {
            server_name: host.name.clone(),
            description: host.description.clone(),
            config: host.config.clone(),
            groups: fleet.group_names(&host.groups).into_iter().map(Into::into).collect(),
            failure_domain: Some(&*host.failure_domain)
                .filter(|text| !text.is_empty())
                .unwrap_or("default")
                .into(),
            url: host.endpoint.url.clone(),
            member: host.endpoint.member.clone(),
            status: match (&host.offline, host.draining) {
                (Some(_), _) => "Offline",
                (None, true) => "Evacuated",
                (None, false) => "Online",
            }
            .into(),
            message: host.offline.clone().unwrap_or_else(|| {
                if host.draining { "Closed to new instances" } else { "Fully operational" }.into()
            }),
            architecture: host.architecture.clone(),
            instance_count: load.get(&id).copied().unwrap_or_default(),
            roles: Vec::new(),
            database: false,
        }
    }

    /// The ETag of what a PUT can change.
    pub fn etag(&self) -> String {
        super::etag(&json!([self.description, self.config, self.groups, self.failure_domain]))
    }
}

/// A change to a host.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct HostWrite {
    /// Free text.
    pub description: Option<String>,
    /// Its settings.
    pub config: Option<Config>,
    /// All of its groups.
    pub groups: Option<Vec<String>>,
    /// Free text.
    pub failure_domain: Option<String>,
}

impl HostWrite {
    /// The change. A PATCH keeps what it leaves out, key by key in `config`; a body that `is_whole` clears it.
    pub fn edit(self, host: &Host, is_whole: bool) -> HostEdit {
        let kept = if is_whole { Config::new() } else { host.config.clone() };
        HostEdit {
            description: self.description.or(is_whole.then(String::new)),
            failure_domain: self.failure_domain.or(is_whole.then(String::new)),
            config: Some(kept.into_iter().chain(self.config.unwrap_or_default()).collect()),
            groups: self.groups.or(is_whole.then(Vec::new)),
        }
    }
}

/// A request to enrol a host.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct HostPost {
    /// The name that it gets.
    pub server_name: String,
    /// The URL of its LXD. The default is the first address in the token.
    pub url: Option<String>,
    /// A trust token of that LXD. A further member of an enrolled cluster needs none.
    pub token: Option<String>,
    /// The member to enrol, if the LXD is a cluster.
    pub member: Option<String>,
}

/// What a host that is drained or written off has.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct OccupantsBody {
    /// The machines of groups, by cluster and then by group.
    pub machines: std::collections::BTreeMap<String, std::collections::BTreeMap<String, Vec<String>>>,
    /// The other instances, each as `PROJECT/NAME`.
    pub instances: Vec<String>,
    /// The instances that are being moved, in the same form, each with the host that it goes to.
    #[serde(skip_serializing_if = "std::collections::BTreeMap::is_empty")]
    pub moving: std::collections::BTreeMap<String, String>,
    /// The operation that moves them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operation: Option<serde_json::Value>,
    /// Whether a host that is removed could not be told to stop trusting nodeherd.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub still_trusts: bool,
}

/// What a new host already had.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct EnrolledBody {
    /// Its name.
    pub server_name: String,
    /// Whether it was enrolled before, and only the trust is new.
    #[serde(default)]
    pub renewed: bool,
    /// Its projects, each with the names of its instances.
    pub projects: std::collections::BTreeMap<String, Vec<String>>,
}

/// The body of `POST /1.0/cluster/members/NAME/state`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct HostStatePost {
    /// `evacuate` or `restore`.
    pub action: String,
    /// What is to become of the instances.
    pub mode: String,
}
