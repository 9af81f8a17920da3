//! The binary against a real API server.

mod adopting;
mod annotations;
mod apply;
mod capi;
#[path = "../common/mod.rs"]
mod common;
mod crashes;
mod deleting;
mod doors;
mod eviction;
mod exporting;
mod faults;
mod files;
mod gate;
mod gentle;
mod gitops;
mod green;
mod holds;
mod impact;
mod kubeconfigs;
mod kubectl_parity;
mod lease;
mod leaving;
mod membership;
mod mishaps;
mod monitoring;
mod other_writers;
mod ownership;
mod pacing;
mod plan;
mod pull_requests;
mod releasing;
mod security;
mod serve;
mod team;
mod world;
