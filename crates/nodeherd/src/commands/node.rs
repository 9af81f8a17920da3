//! `node`.

use anyhow::{Context, Result};
use clap::Subcommand;
use http::Method;
use nodeherd_wire::v1::{
    AccountBody, CandidacyBody, DrainAccepted, DrainPost, ExplanationBody, NodeList, RuleList, Undrained,
};

use crate::client::{Client, path};
use crate::consent::ConsentArgs;
use crate::converge::TimeoutArgs;
use crate::output::{self, Format};
use crate::waiting;

#[derive(Subcommand)]
pub enum Command {
    /// List a cluster's nodes, with the group, rules and machine of each; -o csv gives the sheet of their perNode keys
    List {
        /// The cluster's name or uuid
        cluster: String,
    },
    /// Say why a node is in its group, and where each label, taint and metadata key comes from
    Explain {
        /// The cluster's name or uuid
        cluster: String,
        /// The node's name
        node: String,
    },
    /// Cordon a node and evict its pods, within its group's budget, and wait until it is empty
    Drain {
        /// The cluster's name or uuid
        cluster: String,
        /// The node's name
        node: String,
        /// Say why, for whoever finds the node cordoned
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
        /// Return once the drain is asked for, and leave it to the server
        #[arg(long)]
        no_wait: bool,
        #[command(flatten)]
        timeout: TimeoutArgs,
        #[command(flatten)]
        consent: ConsentArgs,
    },
    /// Take back `node drain`, and lift its cordon
    Undrain {
        /// The cluster's name or uuid
        cluster: String,
        /// The node's name
        node: String,
        #[command(flatten)]
        consent: ConsentArgs,
    },
}

impl Command {
    pub async fn run(self, client: &Client, format: Format) -> Result<()> {
        match self {
            Self::List { cluster } => list(client, format, &cluster).await,
            Self::Drain { cluster, node, reason, no_wait, timeout, consent } => {
                let route = path(&["clusters", &cluster, "nodes", &node, "actions", "drain"]);
                let DrainAccepted { generation } =
                    consent.writer(client, format).send(Method::POST, &route, &DrainPost { reason }).await?;
                let undo = format!("`nodeherd node undrain {cluster} {node}`");
                if no_wait && !client.is_in_process() {
                    output::note(format_args!("The server is draining {node}; {undo} takes that back."));
                    return Ok(());
                }
                let waited = waiting::drain(client, &cluster, &node, generation, timeout).await;
                waited
                    .with_context(|| format!("{node} is not drained (run this again to go on, or {undo})"))?;
                output::note(format_args!("Node {node} is drained; {undo} puts it back."));
                Ok(())
            }
            Self::Undrain { cluster, node, consent } => {
                let route = path(&["clusters", &cluster, "nodes", &node, "actions", "undrain"]);
                let Undrained { cordoned } =
                    consent.writer(client, format).send(Method::POST, &route, &serde_json::json!({})).await?;
                output::note(if cordoned {
                    format!(
                        "The drain of {node} is taken back. It stays cordoned, since that is not for this drain alone."
                    )
                } else {
                    format!("Node {node} takes pods.")
                });
                Ok(())
            }
            Self::Explain { cluster, node } => {
                let body = client.get(&path(&["clusters", &cluster, "nodes", &node, "explain"])).await?;
                format.print(&body, || explanation(&body))
            }
        }
    }
}

async fn list(client: &Client, format: Format, cluster: &str) -> Result<()> {
    let NodeList { nodes } = client.get(&path(&["clusters", cluster, "nodes"])).await?;
    if format == Format::Csv {
        let RuleList { rules } = client.get(&path(&["clusters", cluster, "rules"])).await?;
        let sheet = String::from_utf8(nodeherd_wire::inventory::write(
            nodes.iter().map(|node| node.name.as_str()),
            &rules,
        )?)?;
        return format.print(&nodes, || sheet);
    }
    let has_machines = nodes.iter().any(|node| node.machine.is_some());
    let table = || {
        let rows = nodes.iter().cloned().map(|node| {
            let rules = node.rules.join(",");
            let taints = node.taints.join(",");
            let notes = node.notes.join("; ");
            let [machine, host, revision, phase] =
                [node.machine, node.host, node.revision, node.phase.map(|phase| phase.to_string())]
                    .map(Option::unwrap_or_default);
            [
                node.name,
                node.nodegroup,
                node.membership,
                machine,
                host,
                revision,
                phase,
                rules,
                taints,
                node.state.to_string(),
                notes,
            ]
        });
        if has_machines {
            let headings = [
                "NAME", "GROUP", "BY", "MACHINE", "HOST", "REVISION", "PHASE", "RULES", "TAINTS", "STATE",
                "NOTES",
            ];
            return output::table(headings, rows);
        }
        let rows = rows.map(|[name, group, by, .., rules, taints, state, notes]| {
            [name, group, by, rules, taints, state, notes]
        });
        output::table(["NAME", "GROUP", "BY", "RULES", "TAINTS", "STATE", "NOTES"], rows)
    };
    format.print(&nodes, table)
}

fn explanation(body: &ExplanationBody) -> String {
    let node = &body.node;
    let mut head = vec![format!(
        "Node {} is in group {} by {}: {}.",
        node.name, node.nodegroup, node.membership, node.state
    )];
    if let Some((machine, phase)) = node.machine.as_ref().zip(node.phase.as_ref()) {
        let place = node.host.as_ref().map(|host| format!(" on {host}")).unwrap_or_default();
        head.push(format!("Its machine {machine}{place}: {phase}."));
    }
    head.extend(node.notes.iter().map(|note| format!("note: {note}")));
    let tables = [
        candidacies("GROUP", &body.groups),
        candidacies("RULE", &body.rules),
        accounts("LABEL", &body.labels),
        accounts("TAINT", &body.taints),
        accounts("ANNOTATION", &body.annotations),
        accounts("METADATA", &body.metadata),
    ];
    [head.join("\n")].into_iter().chain(tables.into_iter().flatten()).collect::<Vec<_>>().join("\n\n")
}

fn candidacies(kind: &str, all: &[CandidacyBody]) -> Option<String> {
    let rows = all.iter().map(|candidate| {
        [candidate.name.clone(), candidate.verdict.to_string(), candidate.reasons.join("\n")]
    });
    (!all.is_empty()).then(|| output::table([kind, "VERDICT", "WHY"], rows))
}

fn accounts(kind: &str, all: &[AccountBody]) -> Option<String> {
    // Metadata can be any text, and a line break in it must not pass for another row.
    let spelt = |text: &String| {
        if text.is_empty() || text.contains(['\n', '"']) { format!("{text:?}") } else { text.clone() }
    };
    let rows = all.iter().map(|account| {
        let wanted = account
            .wanted
            .as_ref()
            .filter(|_| account.wanted != account.value)
            .map(|wanted| format!("-> {}", spelt(wanted)));
        let value: Vec<_> = account.value.iter().map(spelt).chain(wanted).collect();
        let source: Vec<_> =
            account.sources.iter().map(ToString::to_string).chain(account.details()).collect();
        [spelt(&account.key), value.join(" "), account.state.to_string(), source.join("\n")]
    });
    (!all.is_empty()).then(|| output::table([kind, "VALUE", "STATE", "SOURCE"], rows))
}
