//! How far the Nodes and machines are from what is declared.
//!
//! ```text
//! each Node's plan --count_nodes--> ClusterStatus (stored) --> a Condition for each object
//! ```

mod attention;
mod condition;
mod counts;
mod custom;
mod progress;
mod record;

pub use self::attention::{Attention, needs_attention};
pub use self::condition::{
    Condition, Operation, Phase, Reason, cluster_condition, condition_of, group_condition,
    operation_condition, rule_condition,
};
pub use self::counts::{NodeStatus, SyncState, count_nodes};
pub use self::custom::CustomStatus;
pub use self::progress::{Observation, ProgressWatch, WaitOutcome, is_at_rest};
pub use self::record::record_status;
