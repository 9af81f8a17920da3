//! The images, profiles, networks and pools of many hosts as one list, and what a tenant sees of them.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Project;

/// A kind of thing that hosts have and instances use.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Catalog {
    /// The names of images.
    ImageAliases,
    /// Images.
    Images,
    /// Storage pools.
    Pools,
    /// Networks, and the other interfaces of hosts.
    Networks,
    /// Profiles.
    Profiles,
}

fn lists(project: &Project, key: &str, name: &Value) -> bool {
    project.config.get(key).is_none_or(|names| names.split(',').any(|listed| name == listed.trim()))
}

impl Catalog {
    /// Every kind.
    pub const ALL: [Self; 5] =
        [Self::ImageAliases, Self::Images, Self::Pools, Self::Networks, Self::Profiles];

    /// Its path under `/1.0`.
    pub fn path(self) -> &'static [&'static str] {
        match self {
            Self::ImageAliases => &["images", "aliases"],
            Self::Images => &["images"],
            Self::Pools => &["storage-pools"],
            Self::Networks => &["networks"],
            Self::Profiles => &["profiles"],
        }
    }

    /// What people call one.
    pub fn noun(self) -> &'static str {
        match self {
            Self::ImageAliases | Self::Images => "image",
            Self::Pools => "storage pool",
            Self::Networks => "network",
            Self::Profiles => "profile",
        }
    }

    /// The project on a host that holds those which `project` uses.
    pub fn home(self, project: &Project) -> &str {
        let is_own = match self {
            Self::ImageAliases | Self::Images => project.has("features.images", "true"),
            Self::Pools => false,
            Self::Networks => project.has("features.networks", "true"),
            Self::Profiles => !project.has("features.profiles", "false"),
        };
        if is_own { &project.name } else { super::DEFAULT_PROJECT }
    }

    /// The name of one, in its URL.
    pub fn name_of(self, record: &Value) -> &str {
        record[if self == Self::Images { "fingerprint" } else { "name" }].as_str().unwrap_or_default()
    }

    /// Each once, as the first host has it, with the users and aliases that it has on any.
    pub fn merge(self, records: impl IntoIterator<Item = Value>) -> Vec<Value> {
        let mut merged = BTreeMap::<String, Value>::new();
        for record in records.into_iter().filter(Value::is_object) {
            let first = merged.entry(self.name_of(&record).into()).or_insert_with(|| record.clone());
            for field in ["used_by", "aliases"] {
                let Some(more) = record[field].as_array() else { continue };
                let mut all = first[field].as_array().cloned().unwrap_or_default();
                let new: Vec<_> = more.iter().filter(|item| !all.contains(item)).cloned().collect();
                all.extend(new);
                first[field] = all.into();
            }
        }
        merged.into_values().collect()
    }

    fn is_open_to(self, project: &Project, record: &Value) -> bool {
        let name = &record["name"];
        match self {
            Self::ImageAliases | Self::Images | Self::Profiles => true,
            Self::Pools => {
                lists(project, "restricted.storage-pools.access", name)
                    && !project.has(&format!("limits.disk.pool.{}", self.name_of(record)), "0")
            }
            Self::Networks => {
                let is_managed = record["managed"] == true && !project.has("restricted.devices.nic", "block");
                (is_managed || project.has("restricted.devices.nic", "allow"))
                    && lists(project, "restricted.networks.access", name)
            }
        }
    }

    /// What a tenant sees of one: nothing of the host's paths, and no user from another project. None if the
    /// project may not use it.
    pub fn for_tenant(self, project: &Project, record: &Value) -> Option<Value> {
        let fields: &[&str] = match self {
            Self::ImageAliases => &["name", "description", "target", "type"],
            Self::Images => &[
                "aliases",
                "architecture",
                "auto_update",
                "cached",
                "created_at",
                "expires_at",
                "fingerprint",
                "last_used_at",
                "properties",
                "public",
                "size",
                "type",
                "uploaded_at",
            ],
            Self::Pools => &["name", "description", "driver", "status"],
            Self::Networks => &["name", "description", "managed", "status", "type"],
            Self::Profiles => &["name", "description", "config", "devices", "project"],
        };
        let mut shown: Value =
            fields.iter().filter_map(|field| Some((*field, record.get(field)?.clone()))).collect();
        if let Some(users) = record["used_by"].as_array() {
            let own = format!("project={}", project.name);
            let is_own =
                |url: &&Value| url.as_str().is_some_and(|url| url.split(['?', '&']).any(|part| part == own));
            shown["used_by"] = json!(users.iter().filter(is_own).collect::<Vec<_>>());
        }
        if self == Self::Networks {
            let addresses = ["ipv4.address", "ipv6.address"].into_iter();
            shown["config"] =
                addresses.filter_map(|key| Some((key, record["config"].get(key)?.clone()))).collect();
        }
        self.is_open_to(project, record).then_some(shown)
    }
}
