//! `operation`.

use anyhow::Result;
use clap::Subcommand;
use http::Method;
use indicatif::MultiProgress;
use nodeherd_wire::v1::{OperationBody, OperationList, OperationState, RetryPost};
use serde_json::json;

use crate::client::{Client, path};
use crate::consent::ConsentArgs;
use crate::converge::WaitArgs;
use crate::output::{self, Format};
use crate::waiting;

#[derive(Subcommand)]
pub enum Command {
    /// List a cluster's operations
    List {
        /// The cluster's name or uuid
        cluster: String,
    },
    /// Show each node's step, and the output of a step that has failed
    Show {
        #[command(flatten)]
        named: Named,
    },
    /// Go on from the step that failed or was cancelled
    Retry {
        #[command(flatten)]
        named: Named,
        /// Start again on the nodes that are done, too
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        waiting: WaitArgs,
        #[command(flatten)]
        consent: ConsentArgs,
    },
    /// Stop an operation, delete its pods and lift its cordons
    Cancel {
        #[command(flatten)]
        named: Named,
        #[command(flatten)]
        waiting: WaitArgs,
        #[command(flatten)]
        consent: ConsentArgs,
    },
    /// The same, and have the nodes forget that it has run
    Delete {
        #[command(flatten)]
        named: Named,
        #[command(flatten)]
        waiting: WaitArgs,
        #[command(flatten)]
        consent: ConsentArgs,
    },
}

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct Named {
    /// The cluster's name or uuid
    cluster: String,
    /// The operation's name
    name: String,
}

impl Named {
    fn path(&self, rest: &[&str]) -> String {
        path(&[&["clusters", &self.cluster, "operations", &self.name], rest].concat())
    }

    /// Follows the operation after an order, if that is asked for.
    async fn follow(&self, client: &Client, waiting: WaitArgs) -> Result<Option<OperationBody>> {
        if !waiting.waits(client) {
            output::note(format_args!(
                "The server takes it from here; `nodeherd operation show {} {}` says how far it is.",
                self.cluster, self.name
            ));
            return Ok(None);
        }
        waiting::operation(client, &self.cluster, &self.name, waiting.timeout, &MultiProgress::new())
            .await
            .map(Some)
    }
}

impl Command {
    pub async fn run(self, client: &Client, format: Format) -> Result<()> {
        match self {
            Self::List { cluster } => {
                let OperationList { operations } =
                    client.get(&path(&["clusters", &cluster, "operations"])).await?;
                let rows = operations.iter().cloned().map(|operation| {
                    let done = format!("{}/{}", operation.done + operation.skipped, operation.node_count);
                    [operation.name, operation.state.to_string(), done, operation.message.unwrap_or_default()]
                });
                format.print(&operations, || output::table(["NAME", "STATE", "DONE", "MESSAGE"], rows))
            }
            Self::Show { named } => {
                let operation: OperationBody = client.get(&named.path(&[])).await?;
                format.print(&operation, || text(&named.cluster, &operation))
            }
            Self::Retry { named, all, waiting, consent } => {
                let writer = consent.writer(client, format);
                writer
                    .send::<OperationBody>(
                        Method::POST,
                        &named.path(&["actions", "retry"]),
                        &RetryPost { all },
                    )
                    .await?;
                if let Some(operation) = named.follow(client, waiting).await? {
                    output::note(waiting::operation_verdict(&named.cluster, &operation)?);
                }
                Ok(())
            }
            Self::Cancel { named, waiting, consent } => {
                consent
                    .writer(client, format)
                    .send::<OperationBody>(Method::POST, &named.path(&["actions", "cancel"]), &json!({}))
                    .await?;
                match named.follow(client, waiting).await? {
                    Some(operation) if operation.state != OperationState::Cancelled => {
                        output::note(waiting::operation_verdict(&named.cluster, &operation)?);
                    }
                    Some(_) => output::note(format_args!(
                        "Cancelled operation/{}. It has no pod or cordon left.",
                        named.name
                    )),
                    None => {}
                }
                Ok(())
            }
            Self::Delete { named, waiting, consent } => {
                consent.writer(client, format).delete(&named.path(&[])).await?;
                waiting.shed(client, &named.cluster, &format!("operation/{}", named.name)).await
            }
        }
    }
}

fn text(cluster: &str, operation: &OperationBody) -> String {
    let message = operation.message.as_ref().map(|message| format!(": {message}")).unwrap_or_default();
    let mut parts = vec![format!(
        "Operation {} is {}{message}",
        operation.name,
        waiting::state_in_words(operation.state)
    )];
    let rows = operation.nodes.iter().flatten().cloned().map(|node| {
        let step = if node.failed { format!("{} (failed)", node.step) } else { node.step.to_string() };
        [node.name, node.nodegroup, step, node.since.unwrap_or_default(), node.message.unwrap_or_default()]
    });
    parts.push(output::table(["NODE", "GROUP", "STEP", "SINCE", "MESSAGE"], rows));
    parts.extend(waiting::failure_details(cluster, operation));
    parts.join("\n\n")
}
