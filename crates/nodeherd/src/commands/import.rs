//! `import`: files from what exists.

use anyhow::Result;
use clap::{Args, Subcommand};
use nodeherd_core::adopt::Options;
use nodeherd_core::model::label::LabelKey;
use nodeherd_drivers::kubernetes::{Cluster, kubeconfig};
use nodeherd_wire::adoption::Imported;

use crate::adoption_text;
use crate::kubeconfig::Kubeconfig;
use crate::output::{self, Format};

#[derive(Subcommand)]
pub enum Command {
    /// Print a NodeGroup for each value of a label, with the keys that people have set on its nodes
    Nodes(Nodes),
    /// Print a NodeRule from a spreadsheet that has a row for each node
    Inventory(super::import_inventory::Args),
    /// Print a NodeGroup for each worker pool of a Gardener Shoot, and list what could not be carried over
    Gardener(super::import_gardener::Args),
}

#[derive(Args)]
pub struct Nodes {
    /// The label whose values are the groups
    #[arg(long, value_name = "LABEL")]
    by: LabelKey,

    /// Leave out the keys that fit this glob, such as another controller's; repeatable
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,

    /// Take the keys that fit this glob, although they look like someone else's; repeatable
    #[arg(long, value_name = "GLOB")]
    include: Vec<String>,

    #[command(flatten)]
    kubeconfig: Kubeconfig,
}

impl Command {
    pub async fn run(self, format: Format) -> Result<()> {
        match self {
            Self::Nodes(args) => args.run(format).await,
            Self::Inventory(args) => args.run(format),
            Self::Gardener(args) => args.run(format),
        }
    }
}

impl Nodes {
    /// Nothing stored bears on this, so it asks the cluster itself and needs no service.
    async fn run(self, format: Format) -> Result<()> {
        let config = self.kubeconfig.require(false)?;
        let snapshot = Cluster::connect(&config).await?.snapshot().await?;
        let options = Options { by: self.by, include: self.include, exclude: self.exclude };
        let adoption = snapshot.adopt(&options)?;
        let imported = Imported::new(&adoption, &"per-node".parse()?)?;
        if matches!(format, Format::Table | Format::Yaml) && !adoption.left_out.is_empty() {
            output::print(&adoption_text::comment(&adoption))?;
        }
        format.print_file(&imported, &imported.items)?;
        output::note(adoption_text::render(&adoption, &options.by, &kubeconfig::describe(&config)?.server));
        Ok(())
    }
}
