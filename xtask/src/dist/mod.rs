//! `cargo xtask dist`: the tarball and the .deb.
//!
//! ```text
//! binary --elf--> architecture, libraries      binary, docs, units --tree--> a prefix --> tar, dpkg-deb
//! ```

mod check;
mod deb;
mod elf;
pub mod image;
mod notices;
mod tree;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use clap::Parser;
use jiff::Timestamp;
use nodeherd_lab::{Scratch, output, repo_root};

pub use self::check::{check, prepare};
use self::elf::Elf;
use crate::cargo;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Builds a tarball and a .deb, and lists every package in the directory in SHA256SUMS.
///
/// It needs tar, gzip, readelf and dpkg-deb.
#[derive(Parser)]
#[command(bin_name = "cargo xtask dist")]
struct Cli {
    /// Pack this nodeherd, and build none
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,

    /// Cross-build for this target, such as aarch64-unknown-linux-gnu
    #[arg(long, value_name = "TRIPLE", conflicts_with = "binary")]
    target: Option<String>,

    /// Where to put the packages [default: target/dist]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,

    /// The Maintainer field of the .deb
    #[arg(long, value_name = "NAME <ADDRESS>", default_value = "nodeherd <nodeherd@example.com>")]
    maintainer: String,

    /// Make a plain .tar and an uncompressed .deb, which is quicker
    #[arg(long)]
    uncompressed: bool,
}

/// What goes into both packages.
struct Build {
    binary: PathBuf,
    elf: Elf,
    /// A nodeherd that runs on this machine, to write the man pages and completions.
    native: PathBuf,
    notices: String,
    /// Every file has this time, so that the same binary gives the same bytes.
    time: Timestamp,
    is_compressed: bool,
}

/// `args` starts with the word `dist`.
pub fn run(args: &[String]) -> Result<()> {
    for package in pack(Cli::parse_from(args))? {
        println!("{}", package.display());
    }
    Ok(())
}

/// Returns the tarball and the .deb.
fn pack(cli: Cli) -> Result<[PathBuf; 2]> {
    let binary = match (cli.binary, cli.target) {
        (Some(binary), _) => std::path::absolute(binary)?,
        (None, Some(target)) => cargo::build_release_for(&target)?,
        (None, None) => cargo::build_release("nodeherd")?,
    };
    let elf = Elf::read(&binary)?;
    let native =
        if elf.machine == std::env::consts::ARCH { binary.clone() } else { cargo::build_nodeherd()? };
    let notices = notices::of(&format!("{}-unknown-linux-gnu", elf.machine))?;
    let build =
        Build { binary, elf, native, notices, time: source_date()?, is_compressed: !cli.uncompressed };
    let out = std::path::absolute(cli.out.unwrap_or_else(|| repo_root().join("target/dist")))?;
    fs::create_dir_all(&out).with_context(|| format!("cannot make {}", out.display()))?;
    let packages = [tarball(&build, &out)?, deb::pack(&build, &cli.maintainer, &out)?];
    write_checksums(&out)?;
    Ok(packages)
}

/// `SOURCE_DATE_EPOCH`, else the time of the last commit, else now.
fn source_date() -> Result<Timestamp> {
    let commit = || output(Command::new("git").args(["log", "-1", "--format=%ct"]).current_dir(repo_root()));
    let Ok(seconds) = std::env::var("SOURCE_DATE_EPOCH").or_else(|_| commit()) else {
        return Ok(Timestamp::now());
    };
    Ok(Timestamp::from_second(seconds.trim().parse().context("SOURCE_DATE_EPOCH is no number")?)?)
}

/// One directory, laid out as `/usr/local` is.
fn tarball(build: &Build, out: &Path) -> Result<PathBuf> {
    let stage = Scratch::new("tarball")?;
    let name = format!("nodeherd-{VERSION}-linux-{}", build.elf.debian);
    tree::lay_out(build, &stage.join(&name), &tree::LOCAL)?;
    let path = out.join(format!("{name}.tar{}", if build.is_compressed { ".gz" } else { "" }));
    let mut tar = Command::new("tar");
    tar.args(["--create", "--sort=name", "--owner=0", "--group=0", "--numeric-owner"]);
    tar.args(build.is_compressed.then_some("--use-compress-program=gzip -9n"));
    tar.arg(format!("--mtime=@{}", build.time.as_second())).arg("--file").arg(&path);
    output(tar.arg(name).current_dir(stage.path()))?;
    Ok(path)
}

fn write_checksums(out: &Path) -> Result<()> {
    let packages =
        tree::files(out)?.into_iter().filter(|name| name.to_string_lossy().starts_with("nodeherd"));
    let sums = output(Command::new("sha256sum").args(packages).current_dir(out))?;
    Ok(fs::write(out.join("SHA256SUMS"), sums)?)
}
