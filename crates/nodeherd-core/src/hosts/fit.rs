//! Whether a host can run an instance.
//!
//! What a host does not say counts for it: it is then the host that refuses.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{Config, Devices, Id};
use crate::model::quantity::thousandths;
use crate::model::text::quoted;

/// How well a host suits one instance.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Fit {
    /// Nothing speaks against it.
    Fits,
    /// It lacks the memory or disk that is asked for. Hosts may overcommit, so it only comes last.
    Short(String),
    /// The project has reached one of its limits there. It comes last of all, and will refuse.
    Full(String),
    /// It cannot run it, for this reason.
    Unfit(String),
}

/// The fit of each host that has been asked.
pub type Fits = BTreeMap<Id, Fit>;

/// Counts or bytes, by the last word of a project's limit, such as `instances` or `memory`.
pub type Amounts = BTreeMap<String, u128>;

/// What an instance needs of its host.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Requirements {
    /// Its own architecture, or its image's.
    pub architecture: Option<String>,
    /// Whether it is a virtual machine.
    pub is_virtual_machine: bool,
    /// The storage pools that its own devices name. Those of a host's profiles are sure to be there.
    pub pools: BTreeSet<String>,
    /// The same for networks and parent interfaces.
    pub networks: BTreeSet<String>,
    /// Its `limits.memory`.
    pub memory: Option<String>,
    /// The pool and the size of its root disk, if that has a size.
    pub disk: Option<(String, String)>,
    /// What it counts for against each of a project's `limits.*`.
    pub demand: Amounts,
}

/// What a host has, as far as an instance's requirements ask.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Capabilities {
    /// The architectures that it runs.
    pub architectures: Vec<String>,
    /// Its instance drivers, such as `lxc | qemu`.
    pub drivers: String,
    /// The kind and name of each profile, pool or network that is asked for, and that it lacks.
    pub missing: Vec<(&'static str, String)>,
    /// Bytes of memory that are not in use.
    pub free_memory: Option<u64>,
    /// Bytes that are free in the pool of the root disk.
    pub free_disk: Option<u64>,
    /// The project's limits.
    pub limits: Amounts,
    /// What the project's instances there count for.
    pub usage: Amounts,
}

/// The profiles that a request for an instance names.
pub fn profiles_of(request: &Value) -> Vec<&str> {
    match request["profiles"].as_array() {
        Some(names) => names.iter().filter_map(Value::as_str).collect(),
        None => vec!["default"],
    }
}

/// The bytes in a size such as `8GiB`. LXD's units are Kubernetes' with a `B` at the end.
fn bytes(size: &str) -> Option<u128> {
    thousandths(size.replace(' ', "").trim_end_matches('B')).map(|thousandths| thousandths / 1000)
}

/// Those of some settings' `limits.*` that are plain amounts.
pub fn limits_in(config: &Config) -> Amounts {
    let amount =
        |(key, value): (&String, &String)| Some((key.strip_prefix("limits.")?.into(), bytes(value)?));
    config.iter().filter_map(amount).collect()
}

fn field<T: serde::de::DeserializeOwned + Default>(object: &Value, name: &str) -> T {
    T::deserialize(&object[name]).unwrap_or_default()
}

impl Requirements {
    /// Of the body of `POST /1.0/instances`, given its profiles as one host has them.
    pub fn new(request: &Value, profiles: &[Value]) -> Self {
        let layers = || profiles.iter().chain([request]);
        let mut config: Config = layers().flat_map(|layer| field::<Config>(layer, "config")).collect();
        let devices: Devices = layers().flat_map(|layer| field::<Devices>(layer, "devices")).collect();
        let own: Devices = field(request, "devices");
        let named = |kind: &str, keys: &[&str]| {
            let of_kind = own.values().filter(|device| device.get("type").is_some_and(|own| own == kind));
            of_kind.flat_map(|device| keys.iter().filter_map(|key| device.get(*key).cloned())).collect()
        };
        let root = devices.values().find(|device| device.get("path").is_some_and(|path| path == "/"));
        let is_virtual_machine = request["type"] == "virtual-machine";
        let kind = if is_virtual_machine { "virtual-machines" } else { "containers" };
        let mut demand = limits_in(&config);
        demand.extend([("instances".into(), 1), (kind.into(), 1)]);
        demand.extend(root.and_then(|root| Some(("disk".into(), bytes(root.get("size")?)?))));
        Self {
            demand,
            architecture: request["architecture"].as_str().filter(|name| !name.is_empty()).map(Into::into),
            is_virtual_machine,
            pools: named("disk", &["pool"]),
            networks: named("nic", &["network", "parent"]),
            memory: config.remove("limits.memory").filter(|size| bytes(size).is_some()),
            disk: root.and_then(|root| root.get("pool").cloned().zip(root.get("size").cloned())),
        }
    }

    /// How well a host suits them.
    pub fn fit(&self, host: &Capabilities) -> Fit {
        let exceeds = |size: &str, free: Option<u64>| {
            bytes(size).zip(free).is_some_and(|(size, free)| size > free.into())
        };
        let is_past = |(name, limit): &(&String, &u128)| {
            let used = host.usage.get(*name).copied().unwrap_or_default();
            self.demand.get(*name).is_some_and(|demand| used.saturating_add(*demand) > **limit)
        };
        if let Some(architecture) = &self.architecture
            && !host.architectures.is_empty()
            && !host.architectures.contains(architecture)
        {
            Fit::Unfit(format!("it does not run the architecture {}", quoted(architecture)))
        } else if self.is_virtual_machine && !host.drivers.is_empty() && !host.drivers.contains("qemu") {
            Fit::Unfit("it runs no virtual machines".into())
        } else if let Some((kind, name)) = host.missing.first() {
            Fit::Unfit(format!("it has no {kind} {}", quoted(name)))
        } else if let Some((name, _)) = host.limits.iter().find(is_past) {
            Fit::Full(format!("the project has reached its limits.{name} there"))
        } else if let Some(size) = self.memory.as_ref().filter(|size| exceeds(size, host.free_memory)) {
            Fit::Short(format!("it has less than {size} of memory free"))
        } else if let Some((pool, size)) =
            self.disk.as_ref().filter(|(_, size)| exceeds(size, host.free_disk))
        {
            Fit::Short(format!("it has less than {size} free in the pool {}", quoted(pool)))
        } else {
            Fit::Fits
        }
    }
}
