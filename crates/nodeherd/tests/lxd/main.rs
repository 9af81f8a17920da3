//! The binary and the stock `lxc` against real LXD daemons.

#[path = "../common/mod.rs"]
mod common;
mod site;

mod commands;
mod enrolment;
mod failures;
mod instances;
mod members;
mod placement;
mod projects;
mod remotes;
mod replicas;
mod tenants;
