//! `cargo xtask bench NAME`: measures nodeherd beside a peer, and holds it to its targets.
//!
//! A benchmark is a module whose `Args::run` returns a [`Report`]. Progress goes to standard error, and
//! the report, in Markdown, to standard output.

mod agent;
mod api;
mod autoscaler;
mod converge;
mod crds;
mod groups;
mod import;
mod input;
mod inventory;
mod load;
mod machine;
mod plan;
mod product;
mod report;
mod roll;
mod rules;
mod sample;
mod servers;
mod stats;
mod webhook;

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};
use nodeherd_lab::repo_root;

use self::product::Product;
use self::report::Report;
use crate::cargo;

/// Measures nodeherd beside a peer. Exits with 1 if a target is missed.
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
struct Cli {
    #[command(subcommand)]
    bench: Bench,

    /// Measure this nodeherd, and build none
    #[arg(long, global = true, value_name = "PATH")]
    binary: Option<PathBuf>,

    /// Where to make nodeherd's data directory; it must be on a disk [default: target]
    #[arg(long, global = true, value_name = "DIR")]
    disk: Option<PathBuf>,

    /// Do not rebuild the benchmark itself in release mode; the figures then prove nothing
    #[arg(long, global = true)]
    unoptimized: bool,
}

#[derive(Subcommand)]
enum Bench {
    /// `apply` beside the floor and kubectl, then `serve` at rest and repairing
    Converge(converge::Args),
    /// The nodegroup API beside the real Magnum
    Api(api::Args),
    /// The admission webhook's latency, with 500 groups
    Webhook(webhook::Args),
    /// The node agent's resident memory
    Agent(agent::Args),
    /// Host groups beside a real LXD cluster, and placement among 10,000 hosts; needs root
    Groups(groups::Args),
    /// Planning a roll of 5,000 machines
    Roll(roll::Args),
    /// What 200 OpenStack servers cost the real Nova at rest
    Servers(servers::Args),
    /// `import nodes` beside a bare listing of the Nodes
    Import(import::Args),
    /// Applying an inventory of 5,000 Nodes beside the floor, then editing one cell
    Inventory(inventory::Args),
    /// `plan` with its impact, beside a bare listing of the Nodes and pods
    Plan(plan::Args),
    /// A change to one Node, beside few and beside many unrelated rules
    Rules(rules::Args),
    /// An edit of one object in the Kubernetes API beside one through REST, then `serve --crds` at rest
    Crds(crds::Args),
    /// One loop of the autoscaler's calls, then a scale-up beside a bare launch; needs root
    Autoscaler(autoscaler::Args),
    /// The memory that it takes to refuse large, bad input
    Input,
    #[command(hide = true)]
    Floor(converge::floor::Args),
}

/// `args` starts with the word `bench`.
pub fn run(args: &[String]) -> Result<()> {
    let Cli { bench, binary, disk, unoptimized } = Cli::parse_from(args);
    // A slow floor or load generator would flatter nodeherd.
    if cfg!(debug_assertions) && !unoptimized {
        let mut optimized = Command::new(cargo::build_release("xtask")?);
        // The flag keeps a release profile that has debug assertions from coming back here.
        return Err(optimized.args(args).arg("--unoptimized").exec()).context("cannot run the release build");
    }
    let product = || Product::new(binary, &disk.unwrap_or_else(|| repo_root().join("target")));
    let report: Report = match bench {
        Bench::Converge(args) => args.run(&product()?)?,
        Bench::Api(args) => args.run(&product()?)?,
        Bench::Webhook(args) => args.run(&product()?)?,
        Bench::Agent(args) => args.run(&product()?)?,
        Bench::Groups(args) => args.run(&product()?)?,
        Bench::Roll(args) => args.run()?,
        Bench::Servers(args) => args.run(&product()?)?,
        Bench::Import(args) => args.run(&product()?)?,
        Bench::Plan(args) => args.run(&product()?)?,
        Bench::Rules(args) => args.run(&product()?)?,
        Bench::Crds(args) => args.run(&product()?)?,
        Bench::Autoscaler(args) => args.run(&product()?)?,
        Bench::Inventory(args) => args.run(&product()?)?,
        Bench::Input => input::run(&product()?)?,
        Bench::Floor(args) => return args.run(),
    };
    print!("{report}");
    report.verdict()
}
