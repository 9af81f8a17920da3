//! The `spec` of each kind of object, as users write it.
//!
//! ```text
//!                 .-> JSON Schema -> docs/fields.md, the fields that PATCH takes
//! these structs --+-> the reader of files and requests
//!                 '-> the writer of `export`
//! ```
//!
//! A field's type says what it accepts, and its doc comment is its description in the schema. `mirror!`
//! pairs each struct with the core's, and does not compile while either has a field that the other lacks.

mod cluster;
mod collections;
mod driver;
mod hosts;
mod labels;
mod machines;
mod mirror;
mod node_group;
mod node_operation;
mod node_rule;
mod per_node;
mod schema;
mod selector;
mod text;

use serde::de::DeserializeOwned;

pub(crate) use self::cluster::ClusterSpec;
pub(crate) use self::hosts::{HostGroupSpec, ProjectSpec};
pub(crate) use self::mirror::Mirror;
pub(crate) use self::node_group::NodeGroupSpec;
pub(crate) use self::node_operation::NodeOperationSpec;
pub(crate) use self::node_rule::NodeRuleSpec;
pub use self::schema::{API_VERSION, KINDS, SCHEMA};
pub(crate) use self::schema::{IGNORED_METADATA, fields_of, resolved, without_defaults};
pub use self::text::join_token;
use crate::decode::Fields;

/// Reads the fields that have not been taken as a spec, whose fields named in `except` count as unknown.
pub(crate) fn read<T: DeserializeOwned>(fields: &mut Fields<'_>, except: &[&str]) -> Option<T> {
    fields.deserialize(&SCHEMA["definitions"], except)
}
