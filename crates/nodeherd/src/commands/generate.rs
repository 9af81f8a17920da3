//! `generate`: what is made from the definitions of the command line and of files.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Arg, Command, CommandFactory, Parser, Subcommand};
use clap_complete::Shell;
use serde_json::json;

use crate::Cli;
use crate::output::{self, Format};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    what: What,
}

#[derive(Subcommand)]
enum What {
    /// Print the completion script for a shell
    Completions {
        /// The shell
        shell: Shell,
    },
    /// Print the CustomResourceDefinitions of NodeGroup, NodeRule and NodeOperation, for `kubectl apply --server-side -f -`
    Crds,
    /// Write a man page for each command
    Man {
        /// Where to put them; it is made if it is missing
        dir: PathBuf,
    },
    /// Print every command and flag, as Markdown
    Reference,
    /// Check the usage of a command line, and do not run it
    #[command(hide = true)]
    Check {
        /// The line, from the word nodeherd on
        #[arg(last = true)]
        words: Vec<String>,
    },
}

impl Args {
    pub fn run(self, format: Format) -> Result<()> {
        match self.what {
            What::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "nodeherd", &mut script);
                output::print(&String::from_utf8_lossy(&script))
            }
            What::Man { dir } => std::fs::create_dir_all(&dir)
                .and_then(|()| clap_mangen::generate_to(Cli::command(), &dir))
                .with_context(|| format!("cannot write to {}", dir.display())),
            What::Crds => {
                let definitions = nodeherd_wire::crd::definitions();
                format.print_file(
                    &json!({"apiVersion": "v1", "kind": "List", "items": definitions}),
                    &definitions,
                )
            }
            What::Reference => output::print(&reference()),
            What::Check { words } => match Cli::try_parse_from(words) {
                Err(error) if error.use_stderr() => error.exit(),
                _ => Ok(()),
            },
        }
    }
}

fn reference() -> String {
    let mut root = Cli::command().disable_help_subcommand(true);
    root.build();
    let link = |command: &Command| {
        let first = leaves(command).first().map(|leaf| title(leaf).replace(' ', "-")).unwrap_or_default();
        format!("[{}](#{first})", command.get_name())
    };
    let mut parts = vec![
        "# Commands".into(),
        "This page is what `nodeherd generate reference` prints.".into(),
        shown(&root).map(link).collect::<Vec<_>>().join(", "),
        root.get_after_help().map(ToString::to_string).unwrap_or_default(),
        "Every command takes these:".into(),
        table(root.get_arguments().filter(|arg| arg.is_global_set())),
    ];
    for command in leaves(&root) {
        let usage =
            command.clone().render_usage().to_string().replace("Usage: ", "").replace(" [OPTIONS]", "");
        let about = command.get_about().map(ToString::to_string).unwrap_or_default();
        parts.extend([
            format!("## {}", title(command)),
            format!("`{}`", usage.split_whitespace().collect::<Vec<_>>().join(" ")),
            format!("{}.", as_text(&about)),
            table(command.get_arguments().filter(|arg| !arg.is_global_set())),
        ]);
    }
    parts.retain(|part| !part.is_empty());
    parts.join("\n\n")
}

fn shown(command: &Command) -> impl Iterator<Item = &Command> {
    command.get_subcommands().filter(|command| !command.is_hide_set())
}

/// The commands that can be run, from this one down.
fn leaves(command: &Command) -> Vec<&Command> {
    let own = (!command.is_subcommand_required_set()).then_some(command);
    own.into_iter().chain(shown(command).flat_map(leaves)).collect()
}

fn title(command: &Command) -> &str {
    command.get_bin_name().unwrap_or_default().trim_start_matches("nodeherd ")
}

/// Empty if there is nothing to list.
fn table<'a>(args: impl Iterator<Item = &'a Arg>) -> String {
    let rows: Vec<_> = args.filter(|arg| !arg.is_hide_set() && arg.get_id() != "help").map(row).collect();
    if rows.is_empty() {
        String::new()
    } else {
        format!("| Argument | Meaning |\n|---|---|\n{}", rows.join("\n"))
    }
}

fn row(arg: &Arg) -> String {
    let short = arg.get_short().filter(|_| arg.get_long().is_some()).map(|short| format!("-{short}, "));
    let help = arg.get_help().map(|help| format!("{}.", as_text(&help.to_string())));
    let list = |label: &str, values: Vec<String>| {
        (!values.is_empty()).then(|| format!("{label} `{}`.", values.join("`, `")))
    };
    let takes_value = arg.get_action().takes_values();
    let choices = arg.get_possible_values().into_iter().filter(|value| takes_value && !value.is_hide_set());
    let defaults = arg.get_default_values().iter().filter(|value| takes_value && !value.is_empty());
    let sentences = [
        help,
        list("One of", choices.map(|value| value.get_name().into()).collect()),
        list("Default:", defaults.map(|value| value.to_string_lossy().into()).collect()),
        list("Variable:", arg.get_env().iter().map(|name| name.to_string_lossy().into()).collect()),
    ];
    let meaning = sentences.into_iter().flatten().collect::<Vec<_>>().join(" ");
    let cells = [format!("`{}{arg}`", short.unwrap_or_default()), meaning];
    format!("| {} |", cells.map(|cell| cell.replace('|', "\\|")).join(" | "))
}

/// Help is plain text but for its code spans, so outside those nothing may act as Markdown.
fn as_text(help: &str) -> String {
    let escape = |(index, part): (usize, &str)| match index % 2 {
        0 => part.replace('*', "\\*").replace('<', "\\<").replace('~', "\\~"),
        _ => part.to_owned(),
    };
    help.trim_end_matches('.').split('`').enumerate().map(escape).collect::<Vec<_>>().join("`")
}
