//! The fuzz targets. Each gives every input to each of its parsers, and panics if a property fails.
//!
//! `fuzz/seeds/NAME.txt` holds a target's seeds, with a line `%%` between them. The `manual` tests
//! include this module and run the seeds, so it may use only what the `nodeherd` package depends on.

mod bodies;
mod credentials;
mod files;
mod nodes;
mod objects;
mod replies;
mod requests;
mod sheets;
mod stored;
mod words;

use jiff::Timestamp;
use nodeherd_core::edit::{self, Registration};
use nodeherd_core::model::cluster::{ClusterState, Secret};
use nodeherd_core::model::name::Name;

/// Returns whether any parser that can refuse took the input.
pub type Target = fn(&[u8]) -> bool;

pub const ALL: &[(&str, Target)] = &[
    ("words", words::run),
    ("files", files::run),
    ("bodies", bodies::run),
    ("nodes", nodes::run),
    ("credentials", credentials::run),
    ("stored", stored::run),
    ("requests", requests::run),
    ("replies", replies::run),
    ("sheets", sheets::run),
    ("objects", objects::run),
];

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

/// The cluster `default`, which has the group `gpu` and no way to be reached.
fn cluster() -> ClusterState {
    let (uuid, uid, api_address) = ("u".into(), "k".into(), "https://k".into());
    let (name, kubeconfig) = (Name::default_project(), Secret::new(""));
    let mut state = edit::register(Registration { uuid, name, uid, api_address, kubeconfig }, NOW);
    let spec = serde_json::json!({
        "selector": "pool in (gpu),cores>4",
        "node_labels": {"workload": "gpu"},
        "node_taints": [{"key": "dedicated", "value": "gpu", "effect": "NoExecute"}],
    });
    edit::create_group(&mut state, "gpu".parse().unwrap(), serde_json::from_value(spec).unwrap(), NOW)
        .unwrap();
    state
}

/// What is stored reads back whole.
#[track_caller]
fn assert_storable<T>(value: &T)
where
    T: serde::Serialize + serde::de::DeserializeOwned + PartialEq + std::fmt::Debug,
{
    let stored = serde_json::to_string(value).unwrap();
    assert_eq!(&serde_json::from_str::<T>(&stored).unwrap(), value);
}
