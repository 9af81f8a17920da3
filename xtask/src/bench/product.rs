//! The nodeherd under measurement.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result};
use nodeherd_lab::{LxdHosts, Process, Scratch, free_port, peak_rss_kib};

use super::load::{Endpoint, Request};
use super::machine;
use crate::cargo;

/// A binary, and a data directory on a disk.
pub struct Product {
    binary: PathBuf,
    dir: Scratch,
}

/// A running `nodeherd serve`.
pub struct Server {
    pub process: Process,
    /// `http://127.0.0.1:PORT`.
    pub url: String,
}

impl Product {
    /// Given no binary, this builds one in release mode.
    pub fn new(binary: Option<PathBuf>, disk: &Path) -> Result<Self> {
        fs::create_dir_all(disk).with_context(|| format!("cannot make {}", disk.display()))?;
        machine::require_disk(disk)?;
        let binary = binary.map_or_else(|| cargo::build_release("nodeherd"), Ok)?;
        // A copy, as an install makes. The linker's own output sits in the page cache in larger pieces,
        // which count as resident whole.
        let dir = Scratch::new_in(&disk.canonicalize()?, "bench")?;
        let installed = dir.join("nodeherd");
        fs::copy(&binary, &installed).with_context(|| format!("cannot copy {}", binary.display()))?;
        Ok(Self { binary: installed, dir })
    }

    /// A path for a file of the benchmark's own.
    pub fn file(&self, name: &str) -> PathBuf {
        self.dir.join(name)
    }

    /// The user's environment could point it at a real server, database, cloud or proxy, so it gets none.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        command.env_clear().env("NODEHERD_DATA_DIR", self.dir.join("data")).args(args);
        command
    }

    /// Starts `serve` on loopback, with whatever `configure` adds, and returns once it is ready.
    pub fn serve(&self, configure: impl FnOnce(&mut Command) -> &mut Command) -> Result<Server> {
        let address = format!("127.0.0.1:{}", free_port()?);
        let mut command = self.command(&["serve", "--listen", &address]);
        let process = Process::spawn(configure(&mut command), self.file("serve.log"))?;
        let endpoint = Endpoint { url: format!("http://{address}"), ..Endpoint::default() };
        let is_ready = || endpoint.bytes(Request::get("/readyz")).is_ok();
        process.wait_until("nodeherd", Duration::from_mins(1), is_ready)?;
        Ok(Server { process, url: endpoint.url })
    }

    /// Starts `serve` in the network of `lab`, and returns it with its unix socket once it is ready.
    pub fn serve_among(&self, lab: &LxdHosts, flags: &[&str]) -> Result<(Process, Endpoint)> {
        let data = self.file("data");
        let mut command = lab.command("env");
        command.arg("-i").arg(&self.binary).arg("serve").arg("--data-dir").arg(&data).args(flags);
        let process = Process::spawn(&mut command, self.file("serve.log"))?;
        let endpoint = Endpoint::on_socket(data.join("unix.socket"));
        let is_ready = || endpoint.bytes(Request::get("/readyz")).is_ok();
        process.wait_until("nodeherd", Duration::from_mins(1), is_ready)?;
        Ok((process, endpoint))
    }
}

/// Runs a command to its end. Returns how it ended, and its peak resident memory in KiB as last seen.
pub fn run_to_peak(command: &mut Command) -> Result<(ExitStatus, u64)> {
    let mut child = command.spawn()?;
    let mut peak = None;
    loop {
        peak = peak_rss_kib(child.id()).ok().or(peak);
        if let Some(status) = child.try_wait()? {
            return Ok((status, peak.context("the command ended before its memory could be read")?));
        }
        sleep(Duration::from_millis(2));
    }
}
