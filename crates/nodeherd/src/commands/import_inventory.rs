//! `import inventory`.

use std::io::Read as _;
use std::path::PathBuf;

use anyhow::{Context as _, Result, anyhow, ensure};
use nodeherd_core::adopt::rules_of;
use nodeherd_core::model::name::Name;
use nodeherd_core::model::text::count;
use nodeherd_wire::file::{MAX_BYTES, encode};
use nodeherd_wire::inventory::{self, Options};
use nodeherd_wire::v1::Export;

use crate::output::{self, Format};

const MOST_FAULTS: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// A CSV file with a row for each node and a column for each key
    file: PathBuf,
    /// The heading of the column with the nodes' names [default: node, node name, hostname, name or host]
    #[arg(long, value_name = "NAME")]
    node_column: Option<String>,
    /// Put this before each heading that has no prefix, such as example.com/
    #[arg(long)]
    prefix: Option<String>,
    /// Make annotations of this column, which can hold any text; repeatable
    #[arg(long, value_name = "COLUMN")]
    annotate: Vec<String>,
    /// Give a column this key in place of its heading; repeatable
    #[arg(long, value_name = "COLUMN=KEY", value_parser = heading_and_key)]
    rename: Vec<(String, String)>,
    /// Leave this column out; repeatable
    #[arg(long, value_name = "COLUMN")]
    skip: Vec<String>,
    /// The name of the rule
    #[arg(long, value_name = "RULE", default_value = "inventory")]
    name: Name,
}

fn heading_and_key(text: &str) -> Result<(String, String), &'static str> {
    text.rsplit_once('=').map(|(heading, key)| (heading.into(), key.into())).ok_or("write COLUMN=KEY")
}

impl Args {
    pub fn run(self, format: Format) -> Result<()> {
        let Self { file, node_column, prefix, annotate, rename, skip, name } = self;
        let path = file.display();
        let mut bytes = Vec::new();
        let read = std::fs::File::open(&file)
            .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes));
        ensure!(
            read.with_context(|| format!("cannot read {path}"))? <= MAX_BYTES,
            "{path} is larger than the limit of {} MiB",
            MAX_BYTES >> 20
        );
        let options = Options { node_column, prefix: prefix.unwrap_or_default(), annotate, skip, rename };
        let per_node = inventory::read(&bytes, &options).map_err(|faults| {
            let first = &faults[..faults.len().min(MOST_FAULTS)];
            anyhow!("{} in {path}\n  {}", count(faults.len(), "problem"), first.join("\n  "))
        })?;
        let nodes = count(per_node.len(), "node");
        let items: Vec<_> =
            rules_of(&name, per_node)?.iter().map(|(name, spec)| encode::rule(None, name, spec)).collect();
        let why = if items.len() > 1 { ", since one would be too large for a Kubernetes object" } else { "" };
        let list = Export { items, ..Export::default() };
        format.print_file(&list, &list.items)?;
        output::note(format_args!("{nodes} in {}{why}.", count(list.items.len(), "rule")));
        Ok(())
    }
}
