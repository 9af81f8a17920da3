//! Hosts, host groups and projects: where instances may run.
//!
//! Hosts and projects refer to groups by id, so a rename strands nothing and a reused name gains
//! nothing. Edits may pass through a state in which a host has no group; [`Fleet::check`] is the one
//! gate that every write passes.

pub mod attention;
pub mod catalog;
mod declare;
mod edit;
pub mod fit;
pub mod image;
pub mod instance;
pub mod moves;
pub mod placement;
mod project;
mod project_keys;
pub mod requests;
pub mod tenant;
mod topology;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::access::Caller;
use crate::model::problem::{Kind, Problem};
use crate::model::text::{quoted, some_of};

pub use self::declare::{FleetChange, FleetObject};
pub use self::edit::{GroupEdit, HostEdit};
pub use self::project::{DEFAULT_PROJECT, Devices, MARK, Project, is_marked};

/// The id of a host or a host group. One is never given out twice.
pub type Id = i64;
/// Keys and values, as LXD has them on hosts, projects and devices.
pub type Config = BTreeMap<String, String>;

/// The id of the group `default`, which can be neither deleted nor renamed.
pub const DEFAULT_GROUP: Id = 1;

/// The commands that print a trust token on a host, for messages.
pub const TRUST_TOKEN_COMMANDS: &str =
    "`lxc config trust add --name nodeherd` or `incus config trust add nodeherd`";

/// Which launches a host takes: its `scheduler.instance`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scheduling {
    /// Any.
    #[default]
    All,
    /// Those aimed at it or at one of its groups.
    Group,
    /// Only those aimed at it.
    Manual,
}

/// How to reach the API of an LXD or an Incus.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endpoint {
    /// The URL of its API.
    pub url: String,
    /// The SHA-256 of the only certificate that it may present.
    pub fingerprint: String,
    /// If it is an LXD cluster: the one member that this host stands for.
    pub member: Option<String>,
}

/// A machine whose own LXD or Incus runs instances.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Host {
    /// Its name.
    pub name: String,
    /// How to reach it.
    pub endpoint: Endpoint,
    /// Its kernel's architecture.
    pub architecture: String,
    /// Free text.
    pub description: String,
    /// Free text.
    pub failure_domain: String,
    /// `scheduler.instance` and `user.*`.
    pub config: Config,
    /// What `config` says of scheduling.
    pub scheduling: Scheduling,
    /// Why it failed its last health check, if it did.
    pub offline: Option<String>,
    /// Whether it takes no new instances, and groups move their machines off it.
    pub draining: bool,
    /// The projects on it, besides `default`, that are someone else's.
    pub foreign_projects: Vec<String>,
    /// The instances that are on their way from it to another host.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub moves: Vec<moves::Move>,
    /// The instances that a drain has moved off it, each by its [`moves::identity`].
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub evacuated: BTreeSet<instance::Address>,
    /// Its groups, in order of id. They are stored in a table of their own.
    #[serde(skip)]
    pub groups: Vec<Id>,
}

/// A named set of hosts.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HostGroup {
    /// Its name.
    pub name: String,
    /// Free text.
    pub description: String,
}

/// All hosts, host groups and projects. Cheap to clone.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fleet {
    /// The hosts.
    pub hosts: BTreeMap<Id, Arc<Host>>,
    /// The groups, always with `default`.
    pub groups: BTreeMap<Id, Arc<HostGroup>>,
    /// The projects, always with `default`.
    pub projects: BTreeMap<String, Arc<Project>>,
    /// The last id given out.
    pub last_id: Id,
}

impl Default for Fleet {
    fn default() -> Self {
        let group = HostGroup { name: "default".into(), description: "Default cluster group".into() };
        let project = Project {
            name: DEFAULT_PROJECT.into(),
            description: "Default LXD project".into(),
            ..Project::default()
        };
        Self {
            hosts: BTreeMap::new(),
            groups: [(DEFAULT_GROUP, Arc::new(group))].into(),
            projects: [(DEFAULT_PROJECT.into(), Arc::new(project))].into(),
            last_id: DEFAULT_GROUP,
        }
    }
}

/// That something does not exist, in the words that scripts around `lxc` look for.
pub fn missing(what: &str, name: &str) -> Problem {
    Problem::new(Kind::Missing, format!("{what} {} not found", quoted(name)))
}

/// The rule for the names of hosts, groups and projects. It is narrower than LXD's, so that a name
/// can stand in a comma list, after an `@` and in a URL.
pub fn check_name(what: &str, name: &str) -> Result<(), Problem> {
    let is_allowed =
        |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '.') || (c == '_' && what == "host");
    let fault = if name.starts_with('@') {
        "may not start with @, which marks a group as a target"
    } else if !(1..=63).contains(&name.len()) || !name.chars().all(is_allowed) || matches!(name, "." | "..") {
        "must be 1 to 63 letters, digits, '-' and '.'"
    } else {
        return Ok(());
    };
    Err(Problem::new(Kind::Malformed, format!("{what} name {} {fault}", quoted(name))))
}

impl Fleet {
    /// Finds a host by name.
    pub fn host(&self, name: &str) -> Result<(Id, &Arc<Host>), Problem> {
        let found = self.hosts.iter().find(|(_, host)| host.name == name);
        found.map(|(id, host)| (*id, host)).ok_or_else(|| missing("host", name))
    }

    /// Finds a group by name.
    pub fn group(&self, name: &str) -> Result<(Id, &Arc<HostGroup>), Problem> {
        let found = self.groups.iter().find(|(_, group)| group.name == name);
        found.map(|(id, group)| (*id, group)).ok_or_else(|| missing("host group", name))
    }

    /// Finds a project by name.
    pub fn project(&self, name: &str) -> Result<&Arc<Project>, Problem> {
        self.projects.get(name).ok_or_else(|| missing("project", name))
    }

    /// The names of some groups.
    pub fn group_names(&self, ids: &[Id]) -> Vec<&str> {
        ids.iter().filter_map(|id| self.groups.get(id)).map(|group| group.name.as_str()).collect()
    }

    /// The names of the hosts in each group that has any.
    pub fn members(&self) -> BTreeMap<Id, Vec<&str>> {
        let mut members: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for host in self.hosts.values() {
            for group in &host.groups {
                members.entry(*group).or_default().push(host.name.as_str());
            }
        }
        members
    }

    /// Whether an instance belongs to our project of that name, and not to a namesake on its host.
    pub fn owns(&self, entry: &instance::Entry) -> bool {
        let both = self.projects.get(&entry.address.0).zip(self.hosts.get(&entry.host));
        let is_spare = || {
            self.move_of(&entry.address)
                .is_some_and(|(from, under_way)| under_way.spare_host(from) == entry.host)
        };
        both.is_some_and(|(project, host)| !project.is_shut_out_of(host)) && !is_spare()
    }

    /// How many instances a project can have on all its hosts, if it has a limit. A cluster of hosts counts as one.
    pub fn most_instances(&self, project: &Project) -> Option<u64> {
        let limit: u64 = project.config.get("limits.instances")?.parse().ok()?;
        let open = self.hosts.values().filter(|host| project.admits(host) && !project.is_shut_out_of(host));
        let servers: BTreeSet<_> = open.map(|host| &host.endpoint.fingerprint).collect();
        Some(limit.saturating_mul(servers.len() as u64))
    }

    /// Refuses a state in which some host is in no group.
    pub fn check(&self) -> Result<(), Problem> {
        let alone: Vec<_> =
            self.hosts.values().filter(|host| host.groups.is_empty()).map(|host| &host.name).collect();
        if alone.is_empty() {
            return Ok(());
        }
        let message = format!(
            "{} would be in no group; a host needs at least one, so add it to another first",
            some_of(&alone, 6)
        );
        Err(Problem::new(Kind::Malformed, message))
    }

    /// The part that a caller may know of. A tenant sees their own project, the groups that it may
    /// use and the hosts in them, without addresses or settings.
    pub fn seen_by(self: Arc<Self>, caller: &Caller) -> Result<Arc<Self>, Problem> {
        let Some(name) = &caller.grant.project else { return Ok(self) };
        let project =
            self.projects.get(name.as_str()).filter(|project| project.is_restricted()).ok_or_else(|| {
                Problem::new(
                    Kind::Forbidden,
                    format!("tenants reach LXD only in a project with restricted=true, and {name} is none"),
                )
            })?;
        let hosts = self.hosts.iter().filter(|(_, host)| project.admits(host)).map(|(id, host)| {
            let host = Host {
                endpoint: Endpoint::default(),
                config: Config::new(),
                foreign_projects: Vec::new(),
                moves: Vec::new(),
                evacuated: BTreeSet::new(),
                offline: host.offline.as_ref().map(|_| "it does not answer".into()),
                groups: host.groups.iter().copied().filter(|group| project.allows(*group)).collect(),
                ..Host::clone(host)
            };
            (*id, Arc::new(host))
        });
        Ok(Arc::new(Self {
            hosts: hosts.collect(),
            groups: self
                .groups
                .iter()
                .filter(|(id, _)| project.allows(**id))
                .map(|(id, group)| (*id, group.clone()))
                .collect(),
            projects: [(name.to_string(), project.clone())].into(),
            last_id: self.last_id,
        }))
    }
}
