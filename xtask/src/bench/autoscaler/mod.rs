//! `bench autoscaler`: what a loop of the autoscaler costs, and how soon a machine that it asks for is Ready.

mod calls;
mod scale_up;

use std::fs;
use std::num::NonZeroUsize;

use anyhow::Result;
use serde_json::{Value, json};

use super::product::Product;
use super::report::Report;

#[derive(clap::Args)]
pub struct Args {
    /// Autoscaled groups, each of 20 servers
    #[arg(long, default_value = "50", value_name = "N")]
    groups: NonZeroUsize,
    /// How often a machine is launched each way
    #[arg(long, default_value = "5", value_name = "N")]
    launches: NonZeroUsize,
}

impl Args {
    pub fn run(self, product: &Product) -> Result<Report> {
        let mut report = Report::new("autoscaler");
        calls::measure(product, self.groups.get(), &mut report)?;
        fs::remove_dir_all(product.file("data"))?;
        scale_up::measure(product, self.launches.get(), &mut report)?;
        Ok(report)
    }
}

fn object(kind: &str, name: &str, spec: &Value) -> String {
    format!(
        "---\n{}\n",
        json!({"apiVersion": "nodeherd.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
    )
}
