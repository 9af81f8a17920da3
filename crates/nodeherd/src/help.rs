//! `--help`: the commands by task, each with an example.

use std::fmt::Write;

use clap::Command;

/// Each task, with its commands and an example of each. The first example stands for the task.
const TASKS: [(&str, &[(&str, &str)]); 7] = [
    (
        "Declare groups in files",
        &[
            ("plan", "plan -f groups.yaml"),
            ("apply", "apply -f groups.yaml"),
            ("wait", "wait -f groups.yaml --timeout 300"),
            ("approve", "approve prod gpu"),
            ("validate", "validate -f groups.yaml"),
            ("schema", "schema"),
        ],
    ),
    (
        "See how things stand",
        &[
            ("status", "status prod"),
            ("console", "console"),
            ("node", "node explain prod gpu-12"),
            ("pod", "pod explain prod default/trainer"),
            ("doctor", "doctor prod"),
            ("audit", "audit"),
        ],
    ),
    (
        "Change one thing at a time",
        &[
            ("nodegroup", "nodegroup update prod gpu --node-labels tier=1 --dry-run"),
            ("rule", "rule undo prod racks"),
            ("operation", "operation show prod patch"),
            ("cluster", "cluster add prod --kubeconfig prod.conf"),
        ],
    ),
    (
        "Adopt a cluster, or leave",
        &[
            ("import", "import nodes --by pool"),
            ("export", "export prod"),
            ("release", "release prod --dry-run"),
        ],
    ),
    (
        "Run instances on LXD or Incus hosts",
        &[
            ("host", "host add h1 --token TRUST_TOKEN"),
            ("group", "group add h1 gpu-hosts"),
            ("project", "project create team -c restricted=true"),
            ("launch", "launch images:debian/12 c1 --target @gpu-hosts"),
        ],
    ),
    (
        "Run the server",
        &[
            ("serve", "serve --crds"),
            ("token", "token create ci --read-only"),
            ("backup", "backup nodeherd.backup"),
            ("restore", "restore nodeherd.backup"),
            ("key", "key rotate"),
        ],
    ),
    (
        "Connect other programs",
        &[
            ("generate", "generate crds"),
            ("autoscaler", "autoscaler config prod --out autoscaler"),
            ("agent", "agent --node-name edge-1"),
        ],
    ),
];

/// Gives the root command its list by task, and each command its example. clap has only one flat list.
pub fn arranged(mut root: Command) -> Command {
    let heading = *root.get_styles().get_header();
    let literal = *root.get_styles().get_literal();
    let mut list = String::new();
    for (task, commands) in TASKS {
        writeln!(list, "{heading}{task}:{heading:#}").ok();
        for (name, example) in commands {
            let about = root.find_subcommand(name).and_then(Command::get_about).map(ToString::to_string);
            writeln!(list, "  {literal}{name:<10}{literal:#}  {}", about.unwrap_or_default()).ok();
            root = root
                .mut_subcommand(name, |command| command.after_help(format!("Example: nodeherd {example}")));
        }
        writeln!(list, "  For example: nodeherd {}\n", commands.first().map_or("", |(_, example)| example))
            .ok();
    }
    let options = format!("{heading}Options:{heading:#}\n{{options}}{{after-help}}");
    root.help_template(format!("{{about}}\n\n{{usage-heading}} {{usage}}\n\n{list}{options}"))
}

#[cfg(test)]
mod tests {
    use clap::{CommandFactory, Parser};

    use super::TASKS;
    use crate::Cli;

    #[test]
    fn every_command_is_under_one_task_and_has_an_example_that_parses() {
        let mut listed = Vec::new();
        for (name, example) in TASKS.iter().flat_map(|(_, commands)| *commands) {
            assert_eq!(example.split(' ').next(), Some(*name));
            Cli::try_parse_from(format!("nodeherd {example}").split(' '))
                .unwrap_or_else(|error| panic!("{error}"));
            listed.push((*name).to_owned());
        }
        let mut all: Vec<_> =
            Cli::command().get_subcommands().map(|command| command.get_name().to_owned()).collect();
        listed.sort();
        all.sort();
        assert_eq!(listed, all);
    }
}
