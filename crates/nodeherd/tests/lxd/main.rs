//! The binary and the stock `lxc` and `incus` against real LXD and Incus daemons.

mod clients;
mod commands;
#[path = "../common/mod.rs"]
mod common;
mod day;
mod enrolment;
mod failures;
mod instances;
mod members;
mod moves;
mod placement;
mod projects;
mod remotes;
mod replicas;
mod site;
mod tenants;
