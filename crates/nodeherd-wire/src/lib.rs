//! The shapes of files and of the REST API, and their conversion to and from the core's types.
//!
//! ```text
//! bytes --file--> Tree --decode--> manifest --> core specs <--v1--> JSON
//! ```

pub mod admission;
pub mod adoption;
pub mod bootstrap;
pub mod crd;
pub mod decode;
pub mod externalgrpc;
pub mod file;
pub mod flags;
pub mod gardener;
pub mod inventory;
pub mod literal;
pub mod lxd;
pub mod manifest;
pub mod tree;
pub mod v1;

/// YAML with no long line folded, which reads better and survives being pasted into a template.
pub fn to_yaml(value: &impl serde::Serialize) -> Result<String, serde_saphyr::ser::Error> {
    serde_saphyr::to_string_with_options(value, serde_saphyr::ser_options! { prefer_block_scalars: false })
}
