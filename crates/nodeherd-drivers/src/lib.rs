//! Thin clients for the systems that nodeherd drives. They decide nothing.

pub mod host;
pub mod kubernetes;
pub mod lxd;
pub mod openstack;

/// Chooses the TLS provider for the process. Call it before making any client or listener.
#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds without cmake")]
pub fn install_tls() {
    // It fails only if a provider is already installed.
    rustls::crypto::ring::default_provider().install_default().ok();
}

/// The innermost cause of an error, which is the one that says what happened.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

/// The target under which the output of a failed exec plugin is logged.
pub const PLUGIN_LOG: &str = "nodeherd::exec_plugin";

/// Reads a file, unless it is larger than `limit` bytes. It may be a pipe or a device without end.
pub fn read_at_most(path: &std::path::Path, limit: u64) -> std::io::Result<Vec<u8>> {
    use std::io::Read;
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        return Err(std::io::Error::other(format!("it is larger than the limit of {} KiB", limit >> 10)));
    }
    Ok(bytes)
}
