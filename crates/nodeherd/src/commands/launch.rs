//! `launch`.

use anyhow::{Result, bail};
use http::Method;
use nodeherd_wire::flags;
use nodeherd_wire::lxd::{Envelope, PlacementBody, url};
use serde_json::json;

use crate::client::Client;
use crate::consent::ConsentArgs;
use crate::output::{self, Format};

/// The public image servers, under the names that `lxc` gives them.
const REMOTES: [(&str, &str); 2] =
    [("images", "https://images.lxd.canonical.com"), ("ubuntu", "https://cloud-images.ubuntu.com/releases")];

#[derive(clap::Args)]
#[command(mut_arg("dry_run", |arg| arg.help("Only say which host would be chosen, and why each is or is not eligible")))]
pub struct Args {
    /// An alias or fingerprint that some host has, or images:ALIAS or ubuntu:ALIAS
    image: String,
    /// The instance's name
    name: String,
    /// Where it may run [default: any host that takes untargeted launches]
    #[arg(long, value_name = "HOST|@GROUP")]
    target: Option<String>,
    /// Its project [default: the token's, or default]
    #[arg(long)]
    project: Option<String>,
    /// A setting of the instance; repeatable
    #[arg(short, long, value_name = "KEY=VALUE")]
    config: Vec<String>,
    /// Make a virtual machine, and not a container
    #[arg(long)]
    vm: bool,
    #[command(flatten)]
    consent: ConsentArgs,
}

impl Args {
    pub async fn run(self, client: &Client, format: Format) -> Result<()> {
        let remote = self
            .image
            .split_once(':')
            .and_then(|(name, alias)| Some((REMOTES.iter().find(|(known, _)| *known == name)?.1, alias)));
        let source = match remote {
            Some((server, alias)) => {
                json!({"type": "image", "alias": alias, "server": server, "protocol": "simplestreams"})
            }
            None => json!({"type": "image", "alias": self.image}),
        };
        let body = json!({
            "name": self.name,
            "type": if self.vm { "virtual-machine" } else { "container" },
            "config": flags::pairs(self.config.iter().map(String::as_str))?,
            "source": source,
        });
        let query = serde_urlencoded::to_string([("project", &self.project), ("target", &self.target)])?;
        if self.consent.dry_run {
            let placement: Envelope<PlacementBody> =
                client.preview(&format!("/1.0/placement?{query}"), &body).await?;
            return explain(&placement.metadata.unwrap_or_default(), format);
        }
        let writer = self.consent.writer(client, format);
        let created = writer.lxd(Method::POST, &format!("/1.0/instances?{query}"), &body, None).await?;
        let host = client.finish_operation(created, &query).await?["location"].take();
        let start = async {
            let path = format!("{}?{query}", url(&["instances", &self.name, "state"]));
            client
                .finish_operation(
                    writer.lxd(Method::PUT, &path, &json!({"action": "start", "timeout": -1}), None).await?,
                    &query,
                )
                .await
        };
        let host = host.as_str().unwrap_or_default();
        start.await.map_err(|error| {
            error.context(format!("{} was created on {host}, but does not start", self.name))
        })?;
        format.print(&json!({"chosen": host, "name": self.name}), || {
            format!("{} is running on {host}.", self.name)
        })
    }
}

fn explain(placement: &PlacementBody, format: Format) -> Result<()> {
    let rows = placement.hosts.iter().cloned();
    let rows = rows.map(|candidate| {
        [
            candidate.name,
            candidate.instances.to_string(),
            if candidate.eligible { "yes" } else { "no" }.into(),
            candidate.reason,
        ]
    });
    format.print(placement, || output::table(["HOST", "INSTANCES", "ELIGIBLE", "WHY"], rows))?;
    placement.error.as_ref().map_or(Ok(()), |error| bail!("{error}"))
}
