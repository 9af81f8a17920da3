//! Groups and rules as objects in a real API server, driven by kubectl.

#[path = "../common/mod.rs"]
mod common;
mod deleting;
mod following;
mod health;
mod holding;
mod pull_requests;
mod site;
mod webhook;
