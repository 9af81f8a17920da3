//! `nodegroup`.

use anyhow::{Result, bail};
use clap::{Args, Subcommand};
use http::Method;
use nodeherd_wire::bootstrap::BootstrapBody;
use nodeherd_wire::flags::entries;
use nodeherd_wire::v1::{NodeGroupBody, NodeGroupList, Operation, Replace, Resize};
use serde_json::{Value, json};

use super::history;
use super::nodegroup_flags::{Fields, Fixed};
use crate::client::{Client, path};
use crate::consent::ConsentArgs;
use crate::converge::WaitArgs;
use crate::output::{self, Format};

#[derive(Subcommand)]
pub enum Command {
    /// Create a group
    Create {
        #[command(flatten)]
        group: Group,
        #[command(flatten)]
        fields: Fields,
        #[command(flatten)]
        fixed: Fixed,
        #[command(flatten)]
        waiting: WaitArgs,
        #[command(flatten)]
        consent: ConsentArgs,
    },
    /// Change a group; each flag replaces its whole field, and an empty value clears it
    Update {
        #[command(flatten)]
        group: Group,
        #[command(flatten)]
        fields: Fields,
        #[command(flatten)]
        waiting: WaitArgs,
        #[command(flatten)]
        consent: ConsentArgs,
    },
    /// List a cluster's groups
    List {
        /// The cluster's name or uuid
        cluster: String,
    },
    /// Show a group
    Show(Group),
    /// Delete a group: drain and delete its machines, and take its labels and taints off other nodes
    Delete {
        #[command(flatten)]
        group: Group,
        #[command(flatten)]
        waiting: WaitArgs,
        #[command(flatten)]
        consent: ConsentArgs,
    },
    /// Print the settings with which a node registers as a member, labelled and tainted
    Bootstrap {
        #[command(flatten)]
        group: Group,
        /// Who they are for
        #[arg(long, default_value = "kubelet", value_parser = ["kubelet", "kubeadm", "k3s", "k0s", "kairos", "autoscaler"])]
        format: String,
        /// Only the join label and the gate, which never go out of date [default for k3s and kairos]
        #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
        minimal: Option<bool>,
    },
    /// Set the number of a group's nodes; a group of nodes that others make refuses
    Resize {
        #[command(flatten)]
        group: Group,
        /// The new size
        count: u32,
        /// Nodes to remove first; repeatable
        #[arg(long, value_name = "NODE,...")]
        nodes_to_remove: Vec<String>,
        #[command(flatten)]
        waiting: WaitArgs,
        #[command(flatten)]
        consent: ConsentArgs,
    },
    /// Replace a group's machines within its budget, however many of them are unhealthy
    Replace {
        #[command(flatten)]
        group: Group,
        /// Only the machines of these nodes; repeatable
        #[arg(long, value_name = "NODE,...", value_parser = clap::builder::NonEmptyStringValueParser::new(), value_delimiter = ',')]
        nodes: Vec<String>,
        #[command(flatten)]
        waiting: WaitArgs,
        #[command(flatten)]
        consent: ConsentArgs,
    },
    /// Stop a group's rollout where it is; new nodes still get its keys
    Pause {
        #[command(flatten)]
        group: Group,
        #[command(flatten)]
        consent: ConsentArgs,
    },
    /// Let a group's rollout go on
    Resume {
        #[command(flatten)]
        group: Group,
        #[command(flatten)]
        waiting: WaitArgs,
        #[command(flatten)]
        consent: ConsentArgs,
    },
    /// Show a group's revisions: who, when, and what differed
    History {
        /// The cluster's name or uuid
        cluster: String,
        /// The group's name, even if it is deleted [default: the latest of all groups and rules]
        name: Option<String>,
    },
    /// Go back to an earlier revision of a group, even one that is deleted
    Undo {
        #[command(flatten)]
        group: Group,
        #[command(flatten)]
        undo: history::Undo,
    },
}

#[derive(Args)]
pub struct Group {
    /// The cluster's name or uuid
    cluster: String,
    /// The group's name
    name: String,
}

impl Group {
    fn path(&self) -> String {
        path(&["clusters", &self.cluster, "nodegroups", &self.name])
    }
}

impl Command {
    pub async fn run(self, client: &Client, format: Format) -> Result<()> {
        match self {
            Self::Create { group, fields, fixed, waiting, consent } => {
                let body = fixed.body(&group.name, &fields)?;
                let path = path(&["clusters", &group.cluster, "nodegroups"]);
                let written = consent
                    .writer(client, format)
                    .send(Method::POST, &format!("{path}?strict=true"), &body)
                    .await?;
                conclude(client, &group, written, waiting, format).await
            }
            Self::Update { group, fields, waiting, consent } => {
                let replace = |(field, value)| Operation {
                    op: "replace".into(),
                    path: format!("/{field}"),
                    value: Some(value),
                };
                let operations: Vec<_> = fields.given()?.into_iter().map(replace).collect();
                if operations.is_empty() {
                    clap::Error::raw(
                        clap::error::ErrorKind::MissingRequiredArgument,
                        "name a field to change, such as --node-labels\n",
                    )
                    .exit();
                }
                let written = consent
                    .writer(client, format)
                    .send(Method::PATCH, &format!("{}?strict=true", group.path()), &operations)
                    .await?;
                conclude(client, &group, written, waiting, format).await
            }
            Self::List { cluster } => list(client, &cluster, format).await,
            Self::Show(group) => format.print_object(&client.get::<NodeGroupBody>(&group.path()).await?),
            Self::Bootstrap { group, format: kind, minimal } => {
                let minimal = minimal.map(|minimal| format!("&minimal={minimal}")).unwrap_or_default();
                let body: BootstrapBody =
                    client.get(&format!("{}/bootstrap?format={kind}{minimal}", group.path())).await?;
                format.print(&body, || body.content.clone())
            }
            Self::Delete { group, waiting, consent } => {
                let name = client.get::<NodeGroupBody>(&group.path()).await?.item.name;
                consent.writer(client, format).delete(&group.path()).await?;
                waiting.shed(client, &group.cluster, &format!("group/{name}")).await
            }
            Self::Pause { group, consent } => {
                let path = format!("{}/actions/pause", group.path());
                let body: NodeGroupBody =
                    consent.writer(client, format).send(Method::POST, &path, &json!({})).await?;
                format.print(&body, || {
                    format!("Paused group {}; `nodeherd nodegroup resume` goes on.", body.item.name)
                })
            }
            Self::Resume { group, waiting, consent } => {
                let path = format!("{}/actions/resume", group.path());
                let body: NodeGroupBody =
                    consent.writer(client, format).send(Method::POST, &path, &json!({})).await?;
                if waiting.waits(client) {
                    return conclude(client, &group, body, waiting, format).await;
                }
                format.print(&body, || format!("Resumed group {}.", body.item.name))
            }
            Self::History { cluster, name: None } => {
                history::show(client, &path(&["clusters", &cluster]), true, format).await
            }
            Self::History { cluster, name: Some(name) } => {
                history::show(client, &Group { cluster, name }.path(), false, format).await
            }
            Self::Undo { group, undo } => undo.run(client, &group.path(), format).await,
            Self::Replace { group, nodes, waiting, consent } => {
                let written = consent
                    .writer(client, format)
                    .send(Method::POST, &format!("{}/actions/replace", group.path()), &Replace { nodes })
                    .await?;
                conclude(client, &group, written, waiting, format).await
            }
            Self::Resize { group, count, nodes_to_remove, waiting, consent } => {
                let nodes_to_remove = Some(entries(&nodes_to_remove).map(Into::into).collect());
                let body = Resize { node_count: count, nodegroup: Some(group.name.clone()), nodes_to_remove };
                consent
                    .writer(client, format)
                    .send::<Value>(
                        Method::POST,
                        &path(&["clusters", &group.cluster, "actions", "resize"]),
                        &body,
                    )
                    .await?;
                conclude(client, &group, client.get(&group.path()).await?, waiting, format).await
            }
        }
    }
}

async fn list(client: &Client, cluster: &str, format: Format) -> Result<()> {
    let path = path(&["clusters", cluster, "nodegroups"]);
    let groups = client.pages(&path, |page: NodeGroupList| (page.nodegroups, page.next)).await?;
    let rows = groups.iter().cloned().map(|group| {
        [
            group.name,
            group.role,
            group.node_count.to_string(),
            group.status,
            group.status_reason.unwrap_or_default(),
        ]
    });
    format.print(&groups, || output::table(["NAME", "ROLE", "NODES", "STATUS", "REASON"], rows))
}

/// Waits if need be, prints the group, and fails if the group has.
async fn conclude(
    client: &Client,
    group: &Group,
    mut body: NodeGroupBody,
    waiting: WaitArgs,
    format: Format,
) -> Result<()> {
    if waiting.settle(client, &group.cluster).await?.is_some() {
        body = client.get(&group.path()).await?;
    }
    format.print_object(&body)?;
    if body.item.failing {
        bail!("group {} has failed: {}", group.name, body.item.status_reason.unwrap_or_default());
    }
    Ok(())
}
