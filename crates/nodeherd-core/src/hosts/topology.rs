//! The failure domains of hosts.

use super::{Fleet, Host};
use crate::model::label::LabelValue;
use crate::model::machine::HostOrRegion;
use crate::model::spread::{Spread, Topology};

fn topology(host: &Host, spread: &Spread) -> Topology {
    let value = match spread {
        Spread::Setting(key) => host.config.get(key),
        Spread::Hosts | Spread::None => None,
    };
    Topology {
        host: LabelValue::sanitised(&host.name),
        domain: value.map(|value| LabelValue::sanitised(value)),
    }
}

impl Fleet {
    /// What the Node of a machine on this host is labelled with.
    pub fn topology_at(&self, spread: &Spread, location: &HostOrRegion) -> Option<Topology> {
        Some(topology(self.hosts.get(&location.host()?)?, spread))
    }

    /// The name of the failure domain that a host is in, for a group that has any.
    pub fn domain_at(&self, spread: &Spread, location: &HostOrRegion) -> Option<String> {
        let host = self.hosts.get(&location.host()?)?;
        match spread {
            Spread::Hosts => Some(host.name.clone()),
            Spread::None => None,
            Spread::Setting(key) => Some(match topology(host, spread).domain {
                Some(value) => format!("{key}={value}"),
                None => format!("no {key}"),
            }),
        }
    }
}
