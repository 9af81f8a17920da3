//! `host`.

use anyhow::Result;
use clap::Subcommand;
use http::Method;
use nodeherd_core::model::text::{count, some_of};
use nodeherd_wire::flags;
use nodeherd_wire::lxd::{EnrolledBody, HostBody, HostPost, OccupantsBody, url};
use serde_json::json;

use crate::client::Client;
use crate::consent::ConsentArgs;
use crate::converge::{WaitArgs, fail_if_stuck};
use crate::editor;
use crate::output::{self, Format};

#[derive(Subcommand)]
pub enum Command {
    /// Enrol a machine that runs LXD or Incus, or trust one again; nothing on it is overwritten
    Add {
        /// The name that it gets
        name: String,
        /// The address of its API [default: the one it has here, or the first in the token]
        #[arg(long, required_unless_present = "token")]
        url: Option<String>,
        /// What `lxc config trust add --name nodeherd` or `incus config trust add nodeherd` prints on it
        #[arg(long, value_name = "TRUST_TOKEN")]
        token: Option<String>,
        /// If it is a cluster: the one member to enrol; a further one needs no token
        #[arg(long)]
        member: Option<String>,
        #[command(flatten)]
        consent: ConsentArgs,
    },
    /// Change settings, such as scheduler.instance=all|group|manual; an empty value unsets
    Set {
        /// The host's name
        name: String,
        /// The settings
        #[arg(required = true, value_name = "KEY=VALUE")]
        settings: Vec<String>,
        #[command(flatten)]
        consent: ConsentArgs,
    },
    /// List the hosts
    List,
    /// Show a host
    Show {
        /// Its name
        name: String,
    },
    /// Change a host in $EDITOR, or from YAML on standard input
    Edit {
        /// Its name
        name: String,
        #[command(flatten)]
        consent: ConsentArgs,
    },
    /// Rename a host
    Rename {
        /// Its name
        name: String,
        /// Its new name
        new_name: String,
        #[command(flatten)]
        consent: ConsentArgs,
    },
    /// Close a host to new instances; node groups' machines leave it, and others with --move-instances
    Drain {
        /// Its name
        name: String,
        /// Open it again; machines that were replaced elsewhere stay there
        #[arg(long)]
        undo: bool,
        /// Move its other instances too, stopping and starting those that run; with --undo, bring them back
        #[arg(long)]
        move_instances: bool,
        #[command(flatten)]
        waiting: WaitArgs,
        #[command(flatten)]
        consent: ConsentArgs,
    },
    /// Forget a host; its instances go on running
    Remove {
        /// Its name
        name: String,
        /// If it is dead and has machines of node groups: delete their Kubernetes nodes, and make new machines
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        waiting: WaitArgs,
        #[command(flatten)]
        consent: ConsentArgs,
    },
}

pub fn path(name: &str) -> String {
    url(&["cluster", "members", name])
}

fn welcome(host: &EnrolledBody) -> String {
    let projects = host.projects.iter().map(|(project, instances)| {
        format!("  project {project}: {} {}", count(instances.len(), "instance"), some_of(instances, 6))
            .trim_end()
            .to_owned()
    });
    let name = &host.server_name;
    let head = if host.renewed {
        format!("Host {name} is trusted again, and keeps its groups and settings. It has:")
    } else {
        format!("Host {name} is enrolled, in the group default. It already has, and keeps:")
    };
    [head].into_iter().chain(projects).collect::<Vec<_>>().join("\n")
}

fn machine_lines(found: &OccupantsBody) -> impl Iterator<Item = String> {
    found.machines.iter().flat_map(|(cluster, groups)| {
        groups
            .iter()
            .map(move |(group, names)| format!("{} of group {group} in {cluster}", some_of(names, 6)))
    })
}

fn farewell(name: &str, found: &OccupantsBody) -> String {
    let moving = machine_lines(found).map(|line| format!("  replaced elsewhere: {line}"));
    let staying = found.instances.iter().map(|instance| format!("  stays: {instance}"));
    let hint = (found.operation.is_none() && !found.instances.is_empty())
        .then(|| "With --move-instances, those move too.".into());
    [format!("Host {name} takes no new instances.")]
        .into_iter()
        .chain(moving)
        .chain(staying)
        .chain(hint)
        .collect::<Vec<_>>()
        .join("\n")
}

fn tell_of_removal(name: &str, lost: &OccupantsBody) {
    if lost.still_trusts {
        output::note(format_args!(
            "warning: {name} could not be told to stop trusting nodeherd; if it comes back, use `config trust remove` on it"
        ));
    }
    for line in machine_lines(lost) {
        output::note(format_args!("Written off: {line}"));
    }
}

async fn settle(client: &Client, found: &OccupantsBody, waiting: WaitArgs) -> Result<()> {
    for cluster in found.machines.keys() {
        waiting.settle(client, cluster).await?.as_ref().map_or(Ok(()), fail_if_stuck)?;
    }
    Ok(())
}

impl Command {
    pub async fn run(self, client: &Client, format: Format) -> Result<()> {
        match self {
            Self::Add { name, url, token, member, consent } => {
                let body = HostPost { server_name: name, url, token, member };
                let host: EnrolledBody = consent
                    .writer(client, format)
                    .lxd(Method::POST, "/1.0/cluster/members", &body, None)
                    .await?;
                format.print(&host, || welcome(&host))
            }
            Self::Set { name, settings, consent } => {
                consent
                    .writer(client, format)
                    .lxd_write(
                        Method::PATCH,
                        &path(&name),
                        json!({"config": flags::pairs(settings.iter().map(String::as_str))?}),
                    )
                    .await
            }
            Self::List => {
                let (hosts, _) = client.lxd_get::<Vec<HostBody>>("/1.0/cluster/members?recursion=1").await?;
                let rows = hosts.iter().cloned().map(|host| {
                    let scheduler =
                        host.config.get("scheduler.instance").map_or("all", String::as_str).to_owned();
                    [
                        host.server_name,
                        host.url,
                        host.groups.join(","),
                        scheduler,
                        host.instance_count.to_string(),
                        host.status,
                        host.message,
                    ]
                });
                format.print(&hosts, || {
                    output::table(
                        ["NAME", "URL", "GROUPS", "SCHEDULER", "INSTANCES", "STATUS", "MESSAGE"],
                        rows,
                    )
                })
            }
            Self::Show { name } => format.print_record(&client.lxd_get::<HostBody>(&path(&name)).await?.0),
            Self::Edit { name, consent } => {
                editor::edit(
                    consent.writer(client, format),
                    &path(&name),
                    &["description", "config", "groups", "failure_domain"],
                )
                .await
            }
            Self::Rename { name, new_name, consent } => {
                consent
                    .writer(client, format)
                    .lxd_write(Method::POST, &path(&name), json!({"server_name": new_name}))
                    .await
            }
            Self::Drain { name, undo, move_instances, waiting, consent } => {
                let method = if undo { Method::DELETE } else { Method::POST };
                let found: OccupantsBody = consent
                    .writer(client, format)
                    .lxd(
                        method,
                        &format!("{}/drain?move_instances={move_instances}", path(&name)),
                        &json!({}),
                        None,
                    )
                    .await?;
                format.print(&found, || {
                    let head = if undo {
                        format!("Host {name} takes instances again.")
                    } else {
                        farewell(&name, &found)
                    };
                    let moving = found
                        .moving
                        .iter()
                        .map(|(instance, host)| format!("\n  to move to {host}: {instance}"));
                    head + &moving.collect::<String>()
                })?;
                // First, since with no server the moves end with this command.
                let moved = match found.operation.clone() {
                    Some(operation) => client.finish_operation(operation, "").await.map(drop),
                    None => Ok(()),
                };
                settle(client, &found, waiting).await.and(moved)
            }
            Self::Remove { name, force, waiting, consent } => {
                let path = format!("{}?force={}", path(&name), u8::from(force));
                let lost: OccupantsBody =
                    consent.writer(client, format).lxd(Method::DELETE, &path, &json!({}), None).await?;
                tell_of_removal(&name, &lost);
                settle(client, &lost, waiting).await
            }
        }
    }
}
