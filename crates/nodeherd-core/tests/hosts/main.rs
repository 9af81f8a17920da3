//! Hosts, host groups, projects and placement.

mod fixture;
mod holds;
mod inventory;
mod placement;
mod projects;
mod properties;
mod tenants;
