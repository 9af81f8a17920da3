//! What the requests of one connection share about the server groups that nodeherd makes.

use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::{Mutex, RwLock};

/// The start of the fault of a server whose cloud has switched off the scheduler's soft anti-affinity.
const UNSUPPORTED: &str = "ServerGroup policy is not supported";

#[derive(Default)]
pub(super) struct Spreading {
    /// Nova allows two groups of one name, so only one request at a time looks for a group and makes it.
    pub making: Mutex<()>,
    /// Read while a server is about to join a group, which is then empty and must not be deleted.
    pub in_use: RwLock<()>,
    is_unsupported: AtomicBool,
}

impl Spreading {
    /// Such a cloud accepts the group and the server, and only then fails the server.
    pub fn learn_from(&self, fault: &str) {
        self.is_unsupported.fetch_or(fault.contains(UNSUPPORTED), Ordering::Relaxed);
    }

    pub fn is_supported(&self) -> bool {
        !self.is_unsupported.load(Ordering::Relaxed)
    }
}
