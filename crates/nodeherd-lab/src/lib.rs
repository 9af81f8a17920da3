//! Starts the real programs that tests, benchmarks and the demo run against.
//!
//! Every lab has a directory and ports of its own. It ends when it is dropped or when the process
//! that started it ends, however that happens, so a lab may live in a `static`.
//!
//! Every call blocks. From async code, reach [`ControlPlane`] and [`Kube`] through `spawn_blocking`.

mod autoscaler;
pub mod browser;
mod command;
mod control_plane;
mod http;
pub mod image;
mod janitor;
mod joinable;
mod joiner;
mod kube;
mod kubelets;
mod lxd;
mod openstack;
mod paths;
mod pgbouncer;
mod port;
mod postgres;
mod process;
mod scratch;
mod script;
mod secret;
pub mod stub;
pub mod tools;
mod usage;
mod wait;

pub use autoscaler::{Autoscaler, SeenGroup};
pub use command::output;
pub use control_plane::{ControlPlane, ControlPlaneBuilder};
pub use joinable::Joinable;
pub use joiner::Joiner;
pub use kube::Kube;
pub use kubelets::Kubelets;
pub use lxd::{HostKind, LxdHosts};
pub use openstack::OpenStack;
pub use paths::{repo_root, shared_dir};
pub use pgbouncer::PgBouncer;
pub use port::free_port;
pub use postgres::Postgres;
pub use process::Process;
pub use scratch::Scratch;
pub use usage::{cpu_time, peak_rss_kib, rss_kib};
pub use wait::wait_for;
