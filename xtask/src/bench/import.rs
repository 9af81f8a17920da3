//! `bench import`: `import nodes` beside a listing whose bytes are only received.

use std::num::NonZeroUsize;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use nodeherd_lab::{ControlPlane, output};
use reqwest::Method;
use serde_json::Value;

use super::load::{Endpoint, Request, Until};
use super::product::Product;
use super::report::{Report, Table, Target, number};
use super::sample;
use super::stats::{alternate, median, real};

const OVER_LISTING: Target = Target::AtMost(1.5);
const NODES: &str = "/api/v1/nodes";
/// The label of [`sample::node`] to import by, and how many values it has.
const BY: (&str, usize) = ("team", 12);

#[derive(clap::Args)]
pub struct Args {
    /// The size of the cluster
    #[arg(long, default_value = "5000", value_name = "N")]
    nodes: NonZeroUsize,

    /// Timed runs of each reader
    #[arg(long, default_value = "9", value_name = "N")]
    rounds: NonZeroUsize,
}

#[derive(Clone, Copy)]
enum Reader {
    /// With this `limit`. 0 is none.
    Listing(usize),
    Import,
}

impl Args {
    pub fn run(self, product: &Product) -> Result<Report> {
        let size = self.nodes.get();
        let cluster = ControlPlane::start()?;
        let api = Endpoint::from_kubeconfig(cluster.kubeconfig())?;
        eprintln!("registering {size} Nodes");
        let create = |index| {
            Request::json(
                Method::POST,
                format!("{NODES}?fieldManager=kubelet"),
                &sample::node(index, &[("dedicated", "batch")]),
                201,
            )
        };
        api.load(16, Until::Sent(size), create, |_, _| Ok(()))?;

        let import = |more: &[&str]| {
            let mut import = product.command(&["import", "nodes", "--by", BY.0, "--kubeconfig"]);
            output(import.arg(cluster.kubeconfig()).args(more))
        };
        let found: Value = serde_json::from_str(&import(&["-o", "json"])?)?;
        let items = found["items"].as_array().context("the import has no items")?;
        let groups: Vec<_> = items.iter().filter(|item| item["kind"] == "NodeGroup").collect();
        let is_whole = |group: &Value| group["spec"]["nodeTaints"][0] == "dedicated=batch:NoSchedule";
        ensure!(
            groups.len() == size.min(BY.1) && groups.into_iter().all(is_whole),
            "the import is wrong: {found}"
        );

        let readers = [Reader::Listing(0), Reader::Listing(500), Reader::Import];
        let timings = alternate(self.rounds.get(), &readers, |reader| {
            let start = Instant::now();
            match reader {
                Reader::Listing(limit) => drop(api.paged(NODES, *limit)?),
                Reader::Import => drop(import(&[])?),
            }
            Ok(start.elapsed().as_secs_f64())
        })?;

        let mut report = Report::new("import");
        let mut runs = Table::new(&["Reader", "Wall, s", "Each run, s"]);
        let walls = timings.each_ref().map(|timings| median(timings.iter().copied()));
        let names = ["One GET of all Nodes", "GETs of 500 Nodes each", "`nodeherd import nodes`"];
        for ((name, wall), timings) in names.into_iter().zip(walls).zip(timings) {
            runs.row([
                name.into(),
                number(wall),
                timings.into_iter().map(number).collect::<Vec<_>>().join(", "),
            ]);
        }
        let [whole, paged, import] = walls;
        let measure = format!("{size} Nodes: `import nodes` over the faster listing");
        report.check(&measure, import / whole.min(paged), "×", OVER_LISTING);
        report.detail(runs);
        let kilobytes = number(real(api.paged(NODES, 0)?) / real(size) / 1e3);
        report.note(format!("A Node is {kilobytes} KB as listed. Times are medians."));
        report.note(
            "A listing opens a connection and discards what it receives. The import is a process of its own.",
        );
        Ok(report)
    }
}
