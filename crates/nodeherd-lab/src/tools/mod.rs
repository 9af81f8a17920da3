//! Finds the programs that the labs need, and installs those that are missing.
//!
//! Installs go to [`cache_dir`]. Any number of threads and processes may ask at once.

mod cache;
mod conda;
pub mod debian;
mod download;
mod node_image;
mod python;
mod release;

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, bail};

pub use cache::cache_dir;
pub(crate) use node_image::node_image;
pub use python::openstack_services;
pub use release::{KUBERNETES_VARIABLE, KUBERNETES_VERSION, kubernetes_release};

/// What the labs that use real kubelets need.
pub const KUBERNETES_PROGRAMS: [&str; 7] =
    ["etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager", "kubectl", "kubelet", "kubeadm"];

/// The paths of all of [`KUBERNETES_PROGRAMS`], in that order.
pub fn kubernetes() -> Result<Vec<PathBuf>> {
    KUBERNETES_PROGRAMS.into_iter().map(program).collect()
}

/// Makes the directory `bin`, with a link to each of [`KUBERNETES_PROGRAMS`].
pub(crate) fn link_kubernetes(bin: &Path) -> Result<()> {
    fs::create_dir_all(bin)?;
    KUBERNETES_PROGRAMS.into_iter().try_for_each(|name| Ok(symlink(program(name)?, bin.join(name))?))
}

/// The path of one of [`KUBERNETES_PROGRAMS`], or of `helm`, `grpcurl`, `shellcheck`, `tsc`, `cargo-deny`, `ruff`,
/// `mypy`, `check-jsonschema`, `schemathesis` or `openstack`.
pub fn program(name: &str) -> Result<PathBuf> {
    let found = match name {
        _ if KUBERNETES_PROGRAMS.contains(&name) => kubernetes_program(name),
        "helm" => on_path_or_conda(name, "kubernetes-helm=4.2.0"),
        "grpcurl" => on_path_or_conda(name, "grpcurl=1.9.3"),
        "shellcheck" => on_path_or_conda(name, "shellcheck=0.11.0"),
        "tsc" => on_path_or_conda(name, "typescript=5.9.3"),
        "cargo-deny" => on_path_or_conda(name, "cargo-deny=0.19.0"),
        // Never from PATH: what these accept and report changes from release to release.
        "ruff" => python::program(name, &["ruff==0.17.8"]),
        "mypy" => python::program(name, &["mypy==2.5.0"]),
        "check-jsonschema" => python::program(name, &["check-jsonschema==0.39.0"]),
        "schemathesis" => python::program(name, &["schemathesis==4.32.5"]),
        "openstack" => python::openstack_client(),
        _ => bail!("the lab does not know how to get `{name}`"),
    };
    found.with_context(|| format!("cannot get {name}"))
}

/// The directory that holds PostgreSQL's `initdb`, `postgres`, `pg_isready` and `psql`.
pub fn postgres() -> Result<PathBuf> {
    let major = |dir: &PathBuf| dir.file_name()?.to_str()?.parse::<u32>().ok();
    let mut debian: Vec<PathBuf> = Path::new("/usr/lib/postgresql")
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .map(|e| e.path())
        .collect();
    debian.sort_by_key(major);
    let complete =
        |bin: &PathBuf| ["initdb", "postgres", "pg_isready", "psql"].iter().all(|p| bin.join(p).is_file());
    match debian.iter().rev().map(|dir| dir.join("bin")).chain(search_path()).find(complete) {
        Some(bin) => Ok(bin),
        None => conda::install("postgresql", "postgresql=18").context("cannot get PostgreSQL"),
    }
}

/// A command that runs PgBouncer.
pub fn pgbouncer() -> Result<Command> {
    on_path_or_unpacked("pgbouncer", "usr/sbin", "pgbouncer")
}

/// A command that runs Prometheus's `promtool`.
pub fn promtool() -> Result<Command> {
    on_path_or_unpacked("promtool", "usr/bin", "prometheus")
}

/// A command that runs Lua 5.1, which is the dialect of Argo CD's health checks.
pub fn lua() -> Result<Command> {
    on_path_or_unpacked("lua5.1", "usr/bin", "lua5.1")
}

/// Debian's package is unpacked and not installed, since installing it may start and enable a system service.
fn on_path_or_unpacked(name: &str, dir: &str, package: &str) -> Result<Command> {
    if let Some(path) = on_path(name) {
        return Ok(Command::new(path));
    }
    let root = debian::unpack(name, &[package]).with_context(|| format!("cannot get {name}"))?;
    let mut command = Command::new(root.join(dir).join(name));
    command.env("LD_LIBRARY_PATH", root.join(format!("usr/lib/{}-linux-gnu", env::consts::ARCH)));
    Ok(command)
}

/// The folder with `incus` and `incusd`: that on `PATH`, or else Debian's backport, unpacked.
pub fn incus() -> Result<PathBuf> {
    if let Some(dir) = on_path("incusd").as_deref().and_then(Path::parent) {
        return Ok(dir.into());
    }
    let script = crate::repo_root().join("lab/incus.sh");
    let fetch = |dir: &Path| crate::output(Command::new(&script).arg("fetch").arg(dir)).map(drop);
    Ok(cache::once("incus", &fs::read_to_string(&script)?, fetch).context("cannot get Incus")?.join("bin"))
}

/// Where `name` is on `PATH`.
pub fn on_path(name: &str) -> Option<PathBuf> {
    let executable =
        |path: &PathBuf| path.metadata().is_ok_and(|m| m.is_file() && m.permissions().mode() & 0o111 != 0);
    search_path().into_iter().map(|dir| dir.join(name)).find(executable)
}

/// Whether this process runs as root.
pub fn is_root() -> bool {
    nix::unistd::geteuid().is_root()
}

fn search_path() -> Vec<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).filter(|dir| dir.is_absolute()).collect()
}

fn on_path_or_conda(name: &str, package: &str) -> Result<PathBuf> {
    on_path(name).map_or_else(|| Ok(conda::install(name, package)?.join(name)), Ok)
}

fn kubernetes_program(name: &str) -> Result<PathBuf> {
    let picked = release::picked()?;
    // A kubectl or kubelet without an API server beside it belongs to some other cluster's release.
    let path_has_the_release = picked.is_none() && on_path("kube-apiserver").is_some();
    if let Some(path) = on_path(name).filter(|_| name == "etcd" || path_has_the_release) {
        return Ok(path);
    }
    let release = picked.as_deref().unwrap_or(KUBERNETES_VERSION);
    if conda::client().is_none() {
        return download::install(name, release);
    }
    let bin = match name {
        "etcd" => conda::install("etcd", "etcd>=3.4.16")?,
        "kubectl" => conda::install("kubectl", &format!("kubernetes-client={release}"))?,
        // The server package brings that of the node.
        _ => conda::install("kubernetes", &format!("kubernetes-server={release}"))?,
    };
    Ok(bin.join(name))
}
