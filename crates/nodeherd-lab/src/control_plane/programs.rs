//! How each program of a control plane is started.

use std::net::{Ipv4Addr, TcpStream};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;

use crate::command::without_proxy;
use crate::{Kube, Process, free_port, tools};

/// Generous, because tests start many control planes at once on few cores.
const TIMEOUT: Duration = Duration::from_mins(3);

/// Returns etcd and its client port.
pub(super) fn etcd(dir: &Path) -> Result<(Process, u16)> {
    let port = free_port()?;
    let client = format!("http://127.0.0.1:{port}");
    let peer = format!("http://127.0.0.1:{}", free_port()?);
    let mut command = command("etcd", dir)?;
    command
        .args(["--name=lab", "--data-dir=etcd", "--logger=zap", "--unsafe-no-fsync"])
        // A lone member still waits for an election, and each heartbeat wakes it.
        .args(["--heartbeat-interval=50", "--election-timeout=250"])
        .args(["--listen-client-urls", &client, "--advertise-client-urls", &client])
        .args(["--listen-peer-urls", &peer, "--initial-advertise-peer-urls", &peer])
        .arg(format!("--initial-cluster=lab={peer}"));
    let etcd = Process::spawn(&mut command, dir.join("etcd.log"))?;
    // An API server that finds the port closed backs off for a second.
    etcd.wait_until("etcd", TIMEOUT, || TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok())?;
    Ok((etcd, port))
}

pub(super) fn apiserver(dir: &Path, flags: &[String], api: &Kube) -> Result<Process> {
    let mut command = command("kube-apiserver", dir)?;
    command
        .args([
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
        ])
        .args(["--tls-cert-file=server.crt", "--tls-private-key-file=server.key"])
        .args(["--client-ca-file=ca.crt", "--token-auth-file=tokens.csv"])
        .args(["--authorization-mode=Node,RBAC", "--enable-admission-plugins=NodeRestriction"])
        .args(["--service-account-key-file=server.crt", "--service-account-signing-key-file=server.key"])
        .args(["--service-account-issuer=https://lab.invalid", "--service-cluster-ip-range=10.78.0.0/24"])
        .args(flags);
    let apiserver = Process::spawn(&mut command, dir.join("apiserver.log"))?;
    let paths = ["/readyz", "/api/v1/namespaces/kube-system", "/api/v1/namespaces/default"];
    apiserver.wait_until("the API server", TIMEOUT, || paths.iter().all(|path| api.get(path).is_ok()))?;
    Ok(apiserver)
}

/// It needs no waiting for: it binds whatever pods it finds once it is up.
pub(super) fn scheduler(dir: &Path, kubeconfig: &Path) -> Result<Process> {
    let mut command = command("kube-scheduler", dir)?;
    command
        .args([
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=1000",
            "--kube-api-burst=1000",
            "--kubeconfig",
        ])
        .arg(kubeconfig);
    Process::spawn(&mut command, dir.join("scheduler.log"))
}

fn command(program: &str, dir: &Path) -> Result<Command> {
    let mut command = without_proxy(Command::new(tools::program(program)?));
    command.current_dir(dir);
    Ok(command)
}
