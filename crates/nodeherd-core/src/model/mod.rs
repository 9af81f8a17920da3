//! What users declare and what is stored. Nothing here imports from the rest of the crate.
//!
//! The other modules are functions of these types. [`cluster::ClusterState`] holds one cluster, and its
//! methods only answer questions about it or change one field.

pub mod access;
pub mod capi;
pub mod cluster;
pub(crate) mod control_plane;
pub mod disruption;
pub mod event_reason;
pub mod hold;
pub mod keys;
pub mod label;
pub mod machine;
pub mod machine_name;
pub mod machine_spec;
pub mod name;
pub mod node;
mod node_labels;
pub mod operation;
pub mod owned;
pub mod pod;
pub mod problem;
pub mod quantity;
pub mod scope;
pub mod selector;
pub mod spec;
pub mod spread;
pub mod status;
pub mod taint;
pub mod text;
pub mod timeout;
pub mod toleration;
pub mod window;
