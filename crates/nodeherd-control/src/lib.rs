//! Use cases and the control loops.
//!
//! A use case validates, commits, then wakes the cluster's loop, which is the only writer of Nodes.
//! The loop reports back through the store, so any process can tell how far a change has come.
//!
//! ```text
//! use cases   Applier  Groups  Clusters  NodeDrains  Operations  Releases  HostMaintenance  Doctor  AuditLog
//! every door  Changes: judge, admit, store
//! the loops   Reconcilers
//! services    Providers  Hosts  Gitops  Admission  Auth  Connections  Replicas  Loops
//! shared      Context: the store, the clock, the metrics
//! ```
//!
//! Each holds only the ones that it uses. [`Control`] builds them, and is what the API is given.

mod admission;
mod apply;
mod audit;
pub mod auth;
mod autoscaler;
mod changes;
mod clock;
pub mod clusters;
mod connections;
mod context;
mod control;
mod custom;
pub mod doctor;
mod error;
mod gitops;
mod groups;
mod host_maintenance;
pub mod hosts;
mod loops;
pub mod metrics;
mod node_drains;
mod operations;
mod pods;
mod providers;
mod reconcile;
mod record;
mod release;
mod replicas;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use nodeherd_store::{Error as StoreError, KeyError, acting};

pub use self::admission::{CustomSource, ca_hashes};
pub use self::apply::{ApplyOptions, Review};
pub use self::auth::new_secret;
pub use self::autoscaler::ScaledCluster;
pub use self::clock::Clock;
pub use self::context::ServerOptions;
pub use self::control::Control;
pub use self::error::Error;
pub use self::gitops::FilesStatus;
pub use self::groups::{Written, find_group, find_rule};
pub use self::host_maintenance::{Drain, Occupants};
pub use self::operations::find_operation;
pub use self::release::{Kept, ReleaseOptions};

/// No lock here guards an invariant that a panic could break.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
