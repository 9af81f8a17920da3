//! Running as `kubectl nodeherd`, where every command is about kubectl's cluster.

use std::path::Path;

use clap::{Args, FromArgMatches, Subcommand};

use crate::commands::Request;
use crate::kubeconfig::Kubeconfig;

/// Whether this program was started under a plugin's name.
pub fn is_plugin() -> bool {
    std::env::args_os().next().is_some_and(|program| Path::new(&program).ends_with("kubectl-nodeherd"))
}

/// Parses the command line. The commands that otherwise read a store take kubectl's flags too.
pub fn parse<T: FromArgMatches>(command: clap::Command) -> (T, Kubeconfig) {
    let flags = Kubeconfig::augment_args(clap::Command::new("flags"));
    let with_flags = |command: clap::Command| {
        if Request::has_subcommand(command.get_name()) {
            command.args(flags.get_arguments().map(|flag| flag.clone().global(true)))
        } else {
            command
        }
    };
    let matches = command.bin_name("kubectl nodeherd").mut_subcommands(with_flags).get_matches();
    let kubeconfig = match matches.subcommand() {
        Some((name, own)) if Request::has_subcommand(name) => Kubeconfig::from_arg_matches(own),
        _ => Ok(Kubeconfig::default()),
    };
    let parsed = T::from_arg_matches(&matches).and_then(|command| Ok((command, kubeconfig?)));
    parsed.unwrap_or_else(|error| error.exit())
}
