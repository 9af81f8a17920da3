//! What needs a person among the hosts.

use std::collections::BTreeMap;

use super::Fleet;
use super::instance::Entry;
use crate::model::text::{count, some_of};

/// Something about a host's instances that does not end by itself.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HostConcern {
    /// The host's name.
    pub host: String,
    /// What is wrong.
    pub message: String,
    /// What to do.
    pub remedy: String,
}

/// What to do about a host that is gone for good.
pub fn removal_advice(host: &str) -> String {
    format!("if it is gone for good, `nodeherd host remove {host}` forgets it")
}

/// Drained hosts that are not empty, and names that two hosts have. `instances` are all but the groups' machines.
pub fn concerns(fleet: &Fleet, instances: &[Entry]) -> Vec<HostConcern> {
    let name = |entry: &Entry| format!("{}/{}", entry.address.0, entry.address.1);
    let settled = || instances.iter().filter(|entry| entry.reserved_at.is_none());
    let mut all = Vec::new();
    for (id, host) in fleet.hosts.iter().filter(|(_, host)| host.draining && host.moves.is_empty()) {
        let left: Vec<_> = settled().filter(|entry| entry.host == *id).map(name).collect();
        all.extend((!left.is_empty()).then(|| HostConcern {
            host: host.name.clone(),
            message: format!("it is drained, and still has {}: {}", count(left.len(), "instance"), some_of(&left, 6)),
            remedy: format!(
                "`nodeherd host drain {} --move-instances` moves them or says why not; `--undo` opens it again",
                host.name
            ),
        }));
    }
    let mut homes = BTreeMap::new();
    for entry in settled().filter(|entry| fleet.owns(entry)) {
        let Some(host) = fleet.hosts.get(&entry.host) else { continue };
        all.extend(homes.insert(&entry.address, &host.name).map(|other| HostConcern {
            host: host.name.clone(),
            message: format!("{other} has an instance {} too, so neither can be used from here", name(entry)),
            remedy: "rename one on its host".into(),
        }));
    }
    all
}
