//! Hosts, host groups, projects and placement.

mod changes;
mod fit;
mod fixture;
mod holds;
mod inventory;
mod moves;
mod placement;
mod projects;
mod properties;
mod tenants;
