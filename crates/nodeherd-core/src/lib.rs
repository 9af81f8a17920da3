//! Types, validation and the planner. Pure and synchronous: no I/O, no clock, no randomness.
//!
//! ```text
//! specs --edit--> ClusterState --Desired::new--> Desired --plan(node, now)--> NodePlan --> Patch
//! ```
//!
//! [`model`] is at the bottom and imports nothing. The modules above it import each other in one direction only.

pub mod adopt;
pub mod capi;
pub mod change;
pub mod disruption;
pub mod doctor;
pub mod edit;
pub mod encoding;
pub mod evacuation;
pub mod facts;
pub mod gitops;
pub mod history;
pub mod hosts;
pub mod impact;
pub mod input;
pub mod lease;
pub mod machine;
pub mod model;
pub mod operation;
pub mod orders;
pub mod plan;
pub mod preview;
pub mod record;
pub mod registration;
pub mod release;
pub mod retry;
pub mod scale;
pub mod sparse;
pub mod status;
pub mod tracker;
pub mod validate;
