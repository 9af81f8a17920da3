//! The binary and the stock `lxc` and `incus` against real LXD and Incus daemons.

#[path = "../common/mod.rs"]
mod common;
mod site;

mod clients;
mod commands;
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
mod tenants;
