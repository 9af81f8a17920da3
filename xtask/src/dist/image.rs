//! `cargo xtask image`.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;
use nodeherd_lab::image::Image;
use nodeherd_lab::repo_root;

use super::{VERSION, source_date};
use crate::cargo;

/// Builds the container image for this machine's architecture, as an OCI archive. It needs only tar and ldd.
#[derive(Parser)]
#[command(bin_name = "cargo xtask image")]
struct Cli {
    /// The image's name
    #[arg(long, value_name = "NAME", default_value_t = format!("localhost/nodeherd:{VERSION}"))]
    tag: String,

    /// Pack this nodeherd, and build none
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,

    /// Where to write it [default: target/dist/nodeherd-VERSION-image.tar]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

/// `args` starts with the word `image`.
pub fn run(args: &[String]) -> Result<()> {
    let Cli { tag, binary, out } = Cli::parse_from(args);
    let binary = binary.map_or_else(|| cargo::build_release("nodeherd"), Ok)?;
    let default = || repo_root().join(format!("target/dist/nodeherd-{VERSION}-image.tar"));
    let out = std::path::absolute(out.unwrap_or_else(default))?;
    out.parent().map(fs::create_dir_all).transpose()?;
    Image { binary: &binary, name: &tag, time: source_date()?.as_second() }.write(&out)?;
    println!("{}", out.display());
    Ok(())
}
