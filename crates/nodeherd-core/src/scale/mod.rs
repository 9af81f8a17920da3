//! A group's size, which is state and not spec, and what the cluster autoscaler is told and may ask.
//!
//! The autoscaler decides, and sees only what is stored. So any replica answers it, and no answer asks a cloud.

mod calls;
mod groups;
mod instances;
mod pool;
mod template;

pub use self::calls::{NodeToDelete, decrease_target, delete_nodes, increase};
pub use self::groups::{ScaledGroup, ScaledGroups};
pub use self::instances::{Instance, InstanceState};
pub(crate) use self::pool::pool_of;
pub use self::template::{TemplateNode, template_node, unknown_capacities};
