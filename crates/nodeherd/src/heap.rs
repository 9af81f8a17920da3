//! Keeps a server's memory at what its largest request needs.
//!
//! glibc gives each thread a heap of its own, and reuses what is freed only there. Requests move between
//! threads, so every one of them would come to hold room for the plan of a whole cluster.

use std::env;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

/// glibc reads this only as a program starts, and the call that sets it later needs `unsafe`.
const HEAPS: &str = "MALLOC_ARENA_MAX";
/// Ends what would be a loop: glibc drops the other variable for a program with file capabilities.
const AGAIN: &str = "NODEHERD_STARTED_ANEW";

/// Starts this process anew with one heap, unless its user has chosen a number. Call it before anything is
/// read or opened.
pub fn share_between_threads() -> Result<()> {
    let mut args = env::args_os();
    if cfg!(target_env = "gnu")
        && [HEAPS, AGAIN].iter().all(|name| env::var_os(name).is_none())
        && let (Ok(program), Some(name)) = (env::current_exe(), args.next())
        // They differ under a loader that was called by hand, and a link's name would be lost to `ps`.
        && program.file_name() == Path::new(&name).file_name()
    {
        let error = Command::new(program).arg0(name).args(args).env(HEAPS, "1").env(AGAIN, "1").exec();
        // A failed `exec` has already reset signals, so the server cannot go on.
        return Err(error).context(format!("cannot start anew with {HEAPS}=1; set that yourself"));
    }
    Ok(())
}
