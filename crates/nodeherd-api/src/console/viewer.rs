//! The person who is signed in to the console.

use nodeherd_core::model::access::Caller;

/// Who is looking, as judged for this request.
#[derive(Debug, Clone)]
pub struct Viewer {
    pub caller: Caller,
    /// What the audit log calls them.
    pub name: String,
    /// Whether the caller may see any hosts.
    pub sees_hosts: bool,
}
