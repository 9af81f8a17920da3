//! The binary, without a cluster.

mod bad_input;
#[path = "../common/mod.rs"]
mod common;
mod gardener;
mod inventory;
mod kubeconfigs;
mod limits;
mod machines;
mod managed;
mod schema;
mod serve;
mod usage;
mod validate;
