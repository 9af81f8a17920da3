//! The `nodeherd` command.
//!
//! Every command but `serve` is a client of the API. Where no server runs, it starts the same
//! service in its own process.

mod adoption_text;
mod client;
mod commands;
mod consent;
mod converge;
mod credentials;
mod data_dir;
mod editor;
mod help;
mod impact_text;
mod kubeconfig;
mod manifests;
mod markdown;
mod options;
mod output;
mod plan_holds;
mod plan_markdown;
mod plan_output;
mod plan_text;
mod plugin;
mod waiting;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

use crate::commands::Command;
use crate::options::Options;

/// A control plane for groups of machines: say once what a node group is, and every node carries it.
#[derive(Parser)]
#[command(
    version,
    max_term_width = 110,
    after_help = "Exit codes: 0 done, 1 failed, 2 bad usage, 3 changes pending (plan --check)."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: Options,
}

fn main() -> ExitCode {
    run(parse()).unwrap_or_else(|error| {
        output::note(format_args!("error: {error:#}"));
        ExitCode::FAILURE
    })
}

fn parse() -> Cli {
    let command = help::arranged(Cli::command());
    if !plugin::is_plugin() {
        return Cli::from_arg_matches(&command.get_matches()).unwrap_or_else(|error| error.exit());
    }
    let (mut cli, kubeconfig): (Cli, _) = plugin::parse(command);
    cli.options.plugin = Some(kubeconfig);
    cli
}

fn run(Cli { command, options }: Cli) -> anyhow::Result<ExitCode> {
    nodeherd_drivers::install_tls();
    let runtime = command.runtime()?;
    let outcome = runtime.block_on(command.run(&options));
    // An exec plugin that never returns, or a prompt, must not keep the process alive.
    runtime.shutdown_background();
    match outcome {
        Err(error) if error.is::<consent::DryRunEnded>() => Ok(ExitCode::SUCCESS),
        outcome => outcome,
    }
}
