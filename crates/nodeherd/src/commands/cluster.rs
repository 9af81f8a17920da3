//! `cluster`.

use anyhow::Result;
use clap::Subcommand;
use http::Method;
use nodeherd_wire::flags;
use nodeherd_wire::v1::{ClusterBody, ClusterList, ClusterPost};

use crate::client::{Client, path};
use crate::consent::ConsentArgs;
use crate::kubeconfig::Kubeconfig;
use crate::output::{self, Format};

#[derive(Subcommand)]
#[expect(clippy::large_enum_variant, reason = "there is one, parsed once")]
pub enum Command {
    /// Register a cluster that already runs, or give a registered one a new kubeconfig
    Add {
        /// The name that it gets
        name: String,
        #[command(flatten)]
        kubeconfig: Kubeconfig,
        /// The tenant that owns it; with Keystone, a project id [default: default]
        #[arg(long)]
        project: Option<String>,
        /// Magnum labels that its groups inherit; repeatable
        #[arg(long, value_name = "KEY=VALUE,...")]
        labels: Vec<String>,
        /// Keep the gate taint on a new node until it matches this selector
        #[arg(long, value_name = "SELECTOR")]
        gate_until: Option<String>,
        /// Lift the gate all the same after this long [default: 2m]
        #[arg(long, value_name = "TIME")]
        gate_timeout: Option<String>,
        /// Where its groups' nodes come from; the other drivers are declared in a file [default: existing]
        #[arg(long, value_parser = ["existing", "lxd"])]
        driver: Option<String>,
        /// The flavor of the groups that name none; for lxd, a profile
        #[arg(long)]
        flavor: Option<String>,
        /// The image of the groups that name none
        #[arg(long)]
        image: Option<String>,
        /// Manage it although another installation serves it
        #[arg(long)]
        take_over: bool,
        #[command(flatten)]
        consent: ConsentArgs,
    },
    /// List the clusters
    List,
    /// Show a cluster
    Show {
        /// Its name or uuid
        name: String,
    },
    /// Forget a cluster that has no machines; its nodes keep their labels and taints
    Remove {
        /// Its name or uuid
        name: String,
        #[command(flatten)]
        consent: ConsentArgs,
    },
}

impl Command {
    pub async fn run(self, client: &Client, format: Format) -> Result<()> {
        match self {
            Self::Add {
                name,
                kubeconfig,
                project,
                labels,
                gate_until,
                gate_timeout,
                driver,
                flavor,
                image,
                take_over,
                consent,
            } => {
                let kubeconfig = kubeconfig.require(client.is_remote)?.expose().into();
                let labels = Some(flags::pairs(flags::entries(&labels))?);
                let body = ClusterPost {
                    name,
                    kubeconfig,
                    project,
                    labels,
                    gate_until,
                    gate_timeout,
                    driver,
                    flavor_id: flavor,
                    image_id: image,
                };
                let cluster: ClusterBody = consent
                    .writer(client, format)
                    .send(Method::POST, &format!("/v1/clusters?take_over={take_over}"), &body)
                    .await?;
                format.print(&cluster, || {
                    format!("Cluster {} at {} is registered.", cluster.name, cluster.api_address)
                })
            }
            Self::List => {
                let clusters =
                    client.pages("/v1/clusters", |page: ClusterList| (page.clusters, page.next)).await?;
                let rows = clusters.iter().cloned().map(|cluster| {
                    let nodes = (cluster.node_count + cluster.master_count).to_string();
                    [
                        cluster.name,
                        cluster.project_id,
                        cluster.api_address,
                        nodes,
                        cluster.status,
                        cluster.status_reason.unwrap_or_default(),
                    ]
                });
                format.print(&clusters, || {
                    output::table(["NAME", "PROJECT", "SERVER", "NODES", "STATUS", "REASON"], rows)
                })
            }
            Self::Show { name } => {
                format.print_object(&client.get::<ClusterBody>(&path(&["clusters", &name])).await?)
            }
            Self::Remove { name, consent } => {
                consent.writer(client, format).delete(&path(&["clusters", &name])).await?;
                output::note(format_args!(
                    "Cluster {name} is forgotten. Its nodes keep their labels and taints."
                ));
                Ok(())
            }
        }
    }
}
