//! System programs, for the labs that need root anyway.

use std::process::Command;
use std::sync::{Mutex, PoisonError};

use anyhow::{Result, ensure};

use super::{is_root, on_path};
use crate::output;

/// Makes sure of each `(program, Debian package)`, by installing the packages of missing programs.
pub fn ensure_installed(programs: &[(&str, &str)]) -> Result<()> {
    // Two runs of apt cannot overlap, and a program is on PATH before its package is whole.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let missing = || {
        let mut packages: Vec<&str> =
            programs.iter().filter(|(name, _)| !usable(name)).map(|pair| pair.1).collect();
        packages.dedup();
        packages
    };
    let packages = missing();
    if packages.is_empty() {
        return Ok(());
    }
    let list = packages.join(" ");
    ensure!(
        is_root() && on_path("apt-get").is_some(),
        "install these Debian packages, or their like: {list}"
    );
    eprintln!("installing {list} with apt-get");
    output(apt_get().arg("update"))?;
    output(apt_get().args(["install", "--yes", "--no-install-recommends"]).args(packages))?;
    ensure!(missing().is_empty(), "the programs of {} are still not on PATH", missing().join(" "));
    Ok(())
}

fn usable(program: &str) -> bool {
    // The labs' images hold busybox alone, so it must be a static one, on which ldd fails.
    on_path(program)
        .is_some_and(|path| program != "busybox" || output(Command::new("ldd").arg(path)).is_err())
}

fn apt_get() -> Command {
    let mut command = Command::new("apt-get");
    command.env("DEBIAN_FRONTEND", "noninteractive").args(["--quiet", "-o", "DPkg::Lock::Timeout=300"]);
    command
}
