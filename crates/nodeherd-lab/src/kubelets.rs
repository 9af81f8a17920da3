//! A cluster whose Nodes have real kubelets, by `lab/kubernetes.sh`.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use crate::command::output_with_input;
use crate::script::Script;
use crate::{output, tools};

/// A whole control plane and any number of kubelets, in namespaces with no route out.
///
/// Only what [`command`](Self::command) starts can reach the API server, and the API server can reach
/// that on 127.0.0.1.
#[derive(Debug)]
pub struct Kubelets {
    script: Script,
    kubeconfig: PathBuf,
}

impl Kubelets {
    /// The one image that nodes have at first. Its default command sleeps.
    pub const IMAGE: &str = "lab.local/busybox:1";

    /// Installs what the lab needs, or says why this machine cannot run it.
    pub fn prepare() -> Result<()> {
        ensure!(tools::is_root(), "real kubelets need root");
        ensure!(Path::new("/sys/fs/cgroup/memory").is_dir(), "the kubelet lab needs cgroup v1 or hybrid");
        tools::debian::ensure_installed(&[
            ("containerd", "containerd"),
            ("ctr", "containerd"),
            ("runc", "runc"),
            ("busybox", "busybox-static"),
            ("ip", "iproute2"),
            ("openssl", "openssl"),
        ])?;
        output(Command::new("unshare").args(["--net", "--mount", "--pid", "--fork", "true"]))?;
        tools::kubernetes().map(drop)
    }

    /// Starts the control plane, with no nodes.
    pub fn up() -> Result<Self> {
        Self::up_with(&[])
    }

    /// The same, with more flags for kube-apiserver.
    pub fn up_with(apiserver_flags: &[String]) -> Result<Self> {
        Self::prepare()?;
        let script = Script::new("kubernetes")?;
        tools::link_kubernetes(&script.dir().join("bin"))?;
        output(script.verb("up").args(apiserver_flags))?;
        Ok(Self { kubeconfig: script.dir().join("pki/admin.conf"), script })
    }

    /// Starts a node, or restarts it with new flags, and returns once it is Ready.
    pub fn add_node(&self, name: &str, kubelet_flags: &[&str]) -> Result<()> {
        output(self.script.verb("add-node").arg(name).args(kubelet_flags)).map(drop)
    }

    /// Runs a command on a node, such as `ctr`, and returns what it printed. What it mounts stays on that node.
    pub fn on_node(&self, name: &str, command: &[&str]) -> Result<String> {
        output(self.script.verb("on-node").arg(name).args(command))
    }

    /// Kills a node's kubelet and pods. Its Node object stays.
    pub fn stop_node(&self, name: &str) -> Result<()> {
        output(self.script.verb("stop-node").arg(name)).map(drop)
    }

    /// Runs kubectl as an admin and returns what it printed.
    pub fn kubectl(&self, args: &[&str]) -> Result<String> {
        self.kubectl_stdin(args, "")
    }

    /// The same, with `text` as its input.
    pub fn kubectl_stdin(&self, args: &[&str], text: &str) -> Result<String> {
        output_with_input(self.script.verb("kubectl").args(args), text)
    }

    /// An admin's kubeconfig, whose context is `lab`.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// Where the certificates and logs are. Tests may add files of their own.
    pub fn dir(&self) -> &Path {
        self.script.dir()
    }

    /// Runs `program` in the lab's network. Nothing forks on the way, so the child's pid is the program's.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.script.verb("run");
        command.arg(program);
        command
    }
}
