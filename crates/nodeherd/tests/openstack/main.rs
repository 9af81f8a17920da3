//! The stock `openstack` client against `nodeherd serve`, and the `openstack` driver against the real
//! Keystone and Nova. Each test has an API server of its own, and all share one cloud.

mod admin_token;
mod autoscaling;
mod cloud;
#[path = "../common/mod.rs"]
mod common;
mod herd;
mod keystone;
mod life;
mod mishaps;
mod releasing;
mod resize;
mod servers;
mod site;
mod spreading;
