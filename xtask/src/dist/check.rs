//! The suite `package`: packs the debug build, unpacks it outside the checkout, and uses it there.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use nodeherd_lab::tools::debian;
use nodeherd_lab::{ControlPlane, Scratch, output};

use super::Cli;
use crate::cargo;

pub fn prepare() -> Result<()> {
    debian::ensure_installed(&[("dpkg-deb", "dpkg"), ("readelf", "binutils"), ("strip", "binutils")])
}

pub fn check() -> Result<()> {
    let binary = cargo::build_nodeherd()?;
    let dir = Scratch::new("package")?;
    let run = |program: &str, args: &[&str], file: &Path| {
        output(Command::new(program).args(args).arg(file).current_dir(dir.path()))
    };
    run("strip", &["-o", "stripped"], &binary)?;
    let binary = Some(dir.join("stripped"));
    let out = Some(dir.join("out"));
    let [tarball, deb] = super::pack(Cli { binary, out, uncompressed: true, ..Cli::parse_from(["dist"]) })?;
    let checked =
        output(Command::new("sha256sum").args(["--check", "SHA256SUMS"]).current_dir(dir.join("out")))?;
    ensure!(checked.lines().count() == 2, "SHA256SUMS should list two packages:\n{checked}");

    let from_tarball = dir.join("tarball");
    let from_deb = dir.join("deb");
    fs::create_dir_all(from_tarball.join("usr/local"))?;
    run("tar", &["--directory=tarball/usr/local", "--strip-components=1", "-xf"], &tarball)?;
    output(Command::new("dpkg-deb").arg("--extract").arg(&deb).arg(&from_deb))?;
    let depends = run("dpkg-deb", &["--showformat=${Depends}", "--show"], &deb)?;
    ensure!(depends.starts_with("libc6 (>= 2."), "the .deb depends on `{depends}`");

    let cluster = ControlPlane::start()?;
    for (root, prefix, node) in [(&from_tarball, "usr/local", "web-2"), (&from_deb, "usr", "web-3")] {
        check_files(root, prefix).with_context(|| format!("in {}", root.display()))?;
        cluster.api().add_node(node, &[])?;
        let mut apply = Command::new(root.join(prefix).join("bin/nodeherd"));
        apply.env_clear().env("HOME", root).env("KUBECONFIG", cluster.kubeconfig()).current_dir(root);
        let example = format!("{prefix}/share/doc/nodeherd/examples/groups.yaml");
        output(apply.args(["apply", "-f", &example]))?;
        let labels = cluster.api().labels(node)?;
        ensure!(labels.get("workload").is_some_and(|value| value == "web"), "{node} has {labels:?}");
        println!("/{prefix}/bin/nodeherd labelled {node}");
    }
    Ok(())
}

fn check_files(root: &Path, prefix: &str) -> Result<()> {
    let dir = root.join(prefix);
    for unit in ["nodeherd", "nodeherd-agent"] {
        let text = fs::read_to_string(dir.join(format!("lib/systemd/system/{unit}.service")))?;
        let word = |start| text.lines().find_map(|line| line.strip_prefix(start)?.split([' ', '(']).next());
        let program = word("ExecStart=/").context("a unit has no command")?;
        ensure!(root.join(program).is_file(), "{unit} runs /{program}, which is not installed");
        let page = word("Documentation=man:").context("a unit has no man page")?;
        ensure!(dir.join(format!("share/man/man1/{page}.1.gz")).is_file(), "there is no page {page}");
    }
    let script = "source share/bash-completion/completions/nodeherd
        COMP_WORDS=(nodeherd appl) COMP_CWORD=1; _nodeherd nodeherd appl nodeherd; echo \"${COMPREPLY[@]}\"";
    let completed = output(Command::new("bash").args(["-c", script]).current_dir(&dir))?;
    ensure!(completed.trim() == "apply", "bash completes `appl` to `{completed}`");
    let usage = output(Command::new(dir.join("bin/kubectl-nodeherd")).arg("--help"))?;
    ensure!(usage.contains("Usage: kubectl nodeherd"), "the plugin says:\n{usage}");
    let notices = fs::read_to_string(dir.join("share/doc/nodeherd/THIRD-PARTY"))?;
    ensure!(
        notices.contains("rustls v") && !notices.contains("proptest v"),
        "THIRD-PARTY lists the wrong crates"
    );
    Ok(())
}
