//! Real LXD hosts, by `lab/lxd.sh`.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::script::Script;
use crate::{output, tools};

/// LXD daemons named `h1` to `hN`, in namespaces with no route out. Hosts are numbered from 1.
///
/// Each has the storage pool `default` and the image `busybox`.
#[derive(Debug)]
pub struct LxdHosts {
    script: Script,
    count: usize,
}

impl LxdHosts {
    /// Installs what the lab needs, or says why this machine cannot run it.
    pub fn prepare() -> Result<()> {
        ensure!(tools::is_root(), "LXD hosts need root");
        tools::debian::ensure_installed(&[
            ("lxd", "lxd"),
            ("lxc", "lxd-client"),
            ("newuidmap", "uidmap"),
            ("busybox", "busybox-static"),
            ("ip", "iproute2"),
            ("pgrep", "procps"),
        ])
    }

    /// Starts `count` standalone hosts.
    pub fn up(count: usize) -> Result<Self> {
        Self::start(count, "standalone")
    }

    /// Starts `count` hosts that are the members of one LXD cluster.
    pub fn cluster(count: usize) -> Result<Self> {
        Self::start(count, "cluster")
    }

    fn start(count: usize, mode: &str) -> Result<Self> {
        Self::prepare()?;
        let script = Script::new("lxd")?;
        // Containers reach their root file systems as unprivileged users.
        fs::set_permissions(script.dir(), Permissions::from_mode(0o711))?;
        output(script.verb("up").args([&count.to_string(), mode]))?;
        Ok(Self { script, count })
    }

    /// Where the logs are. Tests may add files of their own.
    pub fn dir(&self) -> &Path {
        self.script.dir()
    }

    /// Runs `program` in the lab's network, where `lxc` has a remote for each standalone host.
    /// Nothing forks on the way, so the child's pid is the program's.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.script.verb("run");
        command.arg(program);
        command
    }

    /// Runs a command line, such as `["lxc", "list"]`, on a host and returns what it printed.
    pub fn on(&self, host: usize, args: &[&str]) -> Result<String> {
        output(self.script.verb("on").arg(host.to_string()).args(args))
    }

    /// A host's API, as seen from [`command`](Self::command).
    pub fn url(&self, host: usize) -> String {
        format!("https://10.77.0.{}:8443", 10 + host)
    }

    /// A new token with which one client can have a host trust its certificate.
    pub fn trust_token(&self, host: usize) -> Result<String> {
        let printed = self.on(host, &["lxc", "config", "trust", "add", "--quiet", "--name", "nodeherd"])?;
        Ok(printed.lines().last().context("lxc printed no token")?.to_owned())
    }

    /// Plugs a host into the lab's network, or pulls its cable. Its daemon and containers run on.
    pub fn set_connected(&self, host: usize, is_connected: bool) -> Result<()> {
        let state = if is_connected { "up" } else { "down" };
        output(self.command("ip").args(["link", "set", &format!("v{host}"), state])).map(drop)
    }

    /// The pid of each host's daemon, for [`cpu_time`](crate::cpu_time).
    pub fn daemon_pids(&self) -> Result<Vec<u32>> {
        let pid =
            |host| Ok(fs::read_to_string(self.dir().join(format!("h{host}.daemon")))?.trim().parse()?);
        (1..=self.count).map(pid).collect()
    }
}
