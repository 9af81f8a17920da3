//! `rule`.

use anyhow::Result;
use clap::Subcommand;
use nodeherd_wire::v1::{RuleBody, RuleList};

use super::history;
use crate::client::{Client, path};
use crate::consent::ConsentArgs;
use crate::converge::WaitArgs;
use crate::output::{self, Format};

#[derive(Subcommand)]
pub enum Command {
    /// List a cluster's rules
    List {
        /// The cluster's name or uuid
        cluster: String,
    },
    /// Show a rule
    Show {
        /// The cluster's name or uuid
        cluster: String,
        /// The rule's name
        name: String,
    },
    /// Show a rule's revisions: who, when, and what differed
    History {
        /// The cluster's name or uuid
        cluster: String,
        /// The rule's name, even if it is deleted
        name: String,
    },
    /// Go back to an earlier revision of a rule, even one that is deleted
    Undo {
        /// The cluster's name or uuid
        cluster: String,
        /// The rule's name
        name: String,
        #[command(flatten)]
        undo: history::Undo,
    },
    /// Delete a rule, and take its labels and taints off the nodes
    Delete {
        /// The cluster's name or uuid
        cluster: String,
        /// The rule's name
        name: String,
        #[command(flatten)]
        waiting: WaitArgs,
        #[command(flatten)]
        consent: ConsentArgs,
    },
}

impl Command {
    pub async fn run(self, client: &Client, format: Format) -> Result<()> {
        match self {
            Self::List { cluster } => {
                let RuleList { rules } = client.get(&path(&["clusters", &cluster, "rules"])).await?;
                let rows = rules.iter().cloned().map(|rule| {
                    [
                        rule.name,
                        rule.node_count.to_string(),
                        rule.status,
                        rule.status_reason.unwrap_or_default(),
                    ]
                });
                format.print(&rules, || output::table(["NAME", "NODES", "STATUS", "REASON"], rows))
            }
            Self::Show { cluster, name } => format
                .print_object(&client.get::<RuleBody>(&path(&["clusters", &cluster, "rules", &name])).await?),
            Self::History { cluster, name } => {
                history::show(client, &path(&["clusters", &cluster, "rules", &name]), false, format).await
            }
            Self::Undo { cluster, name, undo } => {
                undo.run(client, &path(&["clusters", &cluster, "rules", &name]), format).await
            }
            Self::Delete { cluster, name, waiting, consent } => {
                consent.writer(client, format).delete(&path(&["clusters", &cluster, "rules", &name])).await?;
                waiting.shed(client, &cluster, &format!("rule/{name}")).await
            }
        }
    }
}
