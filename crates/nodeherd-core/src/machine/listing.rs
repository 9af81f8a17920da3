//! What drivers report.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use crate::hosts::fit::Fits;
use crate::model::cluster::ClusterState;
use crate::model::machine::{HostOrRegion, ProviderScope};
use crate::model::name::Name;
use crate::model::text::{quoted, some_of};

/// What makes a machine ours. They go in the create call, and outlive the store.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Marks {
    /// The UID of its cluster.
    pub cluster: String,
    /// Its group; see [`super::group_mark`].
    pub group: String,
    /// Its generated name.
    pub machine: String,
    /// The hashes of what it was made from.
    pub revision: String,
    /// The metadata keys that nodeherd wrote; see [`super::metadata::key_mark`].
    pub keys: BTreeSet<String>,
}

/// What a machine is doing, as far as its driver can tell.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Power {
    /// It is being built.
    Building,
    /// It has been made and never started.
    Unstarted,
    /// It runs.
    Running,
    /// It has been stopped, paused or shelved.
    Stopped,
    /// It is broken, for this reason.
    Failed(String),
}

/// A machine that bears a cluster's marks.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ObservedMachine {
    /// Its marks.
    pub marks: Marks,
    /// Who has it.
    pub location: HostOrRegion,
    /// Its availability zone.
    pub zone: Option<String>,
    /// The id by which its cloud tells its hosts apart, once it has a host.
    pub host_id: Option<String>,
    /// Its id, where its driver gives one.
    pub id: Option<String>,
    /// When it was made.
    pub created_at: Timestamp,
    /// What it is doing.
    pub power: Power,
    /// All of its metadata, whoever wrote it.
    pub metadata: BTreeMap<String, String>,
}

/// One listing of a scope.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct MachineListing {
    /// When it began.
    pub at: Timestamp,
    /// The hosts or regions that were listed whole.
    pub reached: BTreeSet<HostOrRegion>,
    /// Why the others were not.
    pub errors: Vec<String>,
    /// The cluster's machines in those hosts or regions.
    pub machines: Vec<ObservedMachine>,
    /// The names of servers that carry the cluster's ownership metadata without its marks.
    pub rivals: Vec<String>,
    /// What a machine has of each of the [`super::flavors_to_look_up`], where the driver says.
    pub capacities: BTreeMap<Option<String>, crate::model::machine::Quantities>,
    /// For each group, how well the hosts suit its next machine.
    pub fits: BTreeMap<Name, Fits>,
}

/// The latest listing of each scope.
pub type MachineListings = BTreeMap<ProviderScope, MachineListing>;

/// Why no server may be made in a cloud, if another controller's carry this cluster's id.
pub fn ownership_conflict(state: &ClusterState, listing: &MachineListing) -> Option<String> {
    (!listing.rivals.is_empty()).then(|| {
        format!(
            "servers that nodeherd did not make carry the technicalId {} ({}), so another controller owns it; choose another",
            quoted(&state.technical_id()),
            some_of(&listing.rivals, 3)
        )
    })
}
