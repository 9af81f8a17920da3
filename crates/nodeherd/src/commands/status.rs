//! `status`.

use anyhow::{Result, bail};
use nodeherd_core::model::text::count;
use nodeherd_wire::v1::{AttentionBody, AttentionReason, ClusterSeen, StatusBody};

use crate::client::Client;
use crate::output::Format;

#[derive(clap::Args)]
pub struct Args {
    /// Only this cluster
    cluster: Option<String>,
}

/// Has the API look at one cluster, or at all, just now.
pub async fn look(client: &Client, cluster: Option<&str>) -> Result<StatusBody> {
    client.get(&format!("/v1/status?{}", serde_urlencoded::to_string([("cluster", cluster)])?)).await
}

impl Args {
    pub async fn run(self, client: &Client, format: Format) -> Result<()> {
        let status = look(client, self.cluster.as_deref()).await?;
        if status.clusters.is_empty() && status.attention.is_empty() && status.hosts == 0 {
            bail!(
                "no cluster is registered here, and no host; add one with `nodeherd cluster add` or `nodeherd host add`, name a server with --server, or check files with `nodeherd plan --check`"
            );
        }
        format.print(&status, || text(&status))?;
        match status.attention.len() {
            0 => Ok(()),
            1 => bail!("1 thing needs attention"),
            things => bail!("{things} things need attention"),
        }
    }
}

fn text(status: &StatusBody) -> String {
    let items = |is_listed: &dyn Fn(&AttentionBody) -> bool| -> Vec<String> {
        status.attention.iter().filter(|item| is_listed(item)).map(item_text).collect()
    };
    let of_files = items(&|item| item.cluster.is_none() && item.object.is_none());
    let of_hosts = items(&|item| item.cluster.is_none() && item.object.is_some());
    let mut parts = Vec::from_iter(
        (!of_files.is_empty()).then(|| format!("The server's files\n{}", of_files.join("\n"))),
    );
    for cluster in &status.clusters {
        let items = items(&|item| item.cluster.as_ref() == Some(&cluster.name));
        let head = if items.is_empty() {
            format!(
                "Cluster {} is as declared: {} seen just now.",
                cluster.name,
                count(cluster.nodes, "node")
            )
        } else {
            format!("Cluster {} needs attention.", cluster.name)
        };
        let expiry = cluster
            .autoscaler_certificate_expires_at
            .as_ref()
            .map(|time| format!("  The autoscaler's certificate is good until {time}"));
        parts.push(
            [head]
                .into_iter()
                .chain(last_change(cluster))
                .chain(expiry)
                .chain(items)
                .collect::<Vec<_>>()
                .join("\n"),
        );
    }
    if status.hosts > 0 {
        let offline =
            items(&|item| item.cluster.is_none() && item.reason == AttentionReason::Unreachable).len();
        let head = format!("Hosts: {} of {} online.", status.hosts.saturating_sub(offline), status.hosts);
        parts.push([head].into_iter().chain(of_hosts).collect::<Vec<_>>().join("\n"));
    }
    parts.join("\n\n")
}

fn last_change(cluster: &ClusterSeen) -> Option<String> {
    let by = cluster.last_changed_by.as_ref()?;
    let objects = cluster.last_changed_objects.as_ref()?;
    Some(format!("  Last changed by {by} at {}: {objects}", cluster.last_changed_at.as_ref()?))
}

fn item_text(item: &AttentionBody) -> String {
    let object = item.object.as_ref().filter(|object| !item.message.starts_with(*object));
    let object = object.map(|object| format!("{object}: ")).unwrap_or_default();
    format!("  {}: {object}{}\n    -> {}", item.reason, item.message.replace('\n', "\n    "), item.remedy)
}
