//! `pod`.

use anyhow::Result;
use clap::Subcommand;
use nodeherd_core::model::text::some_of;
use nodeherd_wire::v1::PodExplanationBody;

use crate::client::{Client, path};
use crate::output::{self, Format};

#[derive(Subcommand)]
pub enum Command {
    /// Say for each group why a pod can or cannot run there, and what would let it
    Explain {
        /// The cluster's name or uuid
        cluster: String,
        /// The pod. With no namespace, it is in `default`
        #[arg(value_name = "NAMESPACE/NAME")]
        pod: String,
    },
}

impl Command {
    pub async fn run(self, client: &Client, format: Format) -> Result<()> {
        let Self::Explain { cluster, pod } = self;
        let (namespace, name) = pod.split_once('/').unwrap_or(("default", &pod));
        let body = client.get(&path(&["clusters", &cluster, "pods", namespace, name, "explain"])).await?;
        format.print(&body, || text(&format!("{namespace}/{name}"), &body))
    }
}

fn text(pod: &str, body: &PodExplanationBody) -> String {
    let place = body.node.as_ref().map_or("has no node".into(), |node| format!("is on {node}"));
    let owner = if body.workload.kind == "Pod" { String::new() } else { format!(" of {}", body.workload) };
    let unjudged =
        body.unjudged.as_ref().map(|why| format!("\nNot judged in full: {why}.")).unwrap_or_default();
    let rows = body.nodegroups.iter().map(|group| {
        let filter = group.filter.as_ref().map(|filter| format!(" ({filter})")).unwrap_or_default();
        let why = group.reason.as_ref().map_or_else(
            || format!("it fits {}", some_of(&group.fitting, 3)),
            |reason| format!("{reason}{filter}"),
        );
        [
            group.name.clone(),
            format!("{}/{}", group.fitting.len(), group.node_count),
            why,
            group.remedies.join("\n"),
        ]
    });
    format!(
        "Pod {pod}{owner} {place}.{unjudged}\n\n{}",
        output::table(["GROUP", "NODES", "WHY", "TO LET IT"], rows)
    )
}
