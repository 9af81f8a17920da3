//! `bench inventory`: giving every Node five labels of its own, from a sheet.

use std::fs;
use std::num::NonZeroUsize;
use std::time::Instant;

use anyhow::{Result, ensure};
use http::Method;
use nodeherd_lab::{ControlPlane, output};
use serde_json::{Map, json};

use super::load::{Endpoint, Request, Until};
use super::product::Product;
use super::report::{Report, Target};
use super::sample;
use super::stats::{median, real};

const NODES: &str = "/api/v1/nodes";
const COLUMNS: [&str; 5] = ["rack", "asset", "serial", "unit", "feed"];
const CONNECTIONS: usize = 16;

#[derive(clap::Args)]
pub struct Args {
    /// The size of the cluster
    #[arg(long, default_value = "5000", value_name = "N")]
    nodes: NonZeroUsize,
    /// Timed runs of each writer
    #[arg(long, default_value = "3", value_name = "N")]
    rounds: NonZeroUsize,
}

fn name(index: usize) -> String {
    format!("worker-{index:05}")
}

fn cell(column: &str, index: usize, round: usize) -> String {
    format!("{column}-{index}-{round}")
}

fn sheet(nodes: usize, round: usize) -> String {
    let rows = (0..nodes).map(|index| {
        format!("{},{}", name(index), COLUMNS.map(|column| cell(column, index, round)).join(","))
    });
    [format!("node,{}", COLUMNS.join(","))].into_iter().chain(rows).collect::<Vec<_>>().join("\n")
}

impl Args {
    pub fn run(self, product: &Product) -> Result<Report> {
        let nodes = self.nodes.get();
        eprintln!("registering {nodes} Nodes");
        let cluster = ControlPlane::start()?;
        let api = Endpoint::from_kubeconfig(cluster.kubeconfig())?;
        api.load(
            CONNECTIONS,
            Until::Sent(nodes),
            |index| Request::json(Method::POST, NODES, &sample::node(index, &[]), 201),
            |_, _| Ok(()),
        )?;

        let floor = |round| {
            let began = Instant::now();
            api.bytes(Request::get(NODES))?;
            let patch = |index| {
                let labels: Map<_, _> = COLUMNS
                    .iter()
                    .map(|column| (format!("floor.example/{column}"), json!(cell(column, index, round))))
                    .collect();
                Request::merge_patch(
                    format!("{NODES}/{}?fieldManager=floor", name(index)),
                    json!({"metadata": {"labels": labels}}).to_string(),
                )
            };
            api.load(CONNECTIONS, Until::Sent(nodes), patch, |_, _| Ok(()))?;
            anyhow::Ok(began.elapsed().as_secs_f64())
        };
        // The seconds that it took, and how many Nodes it wrote.
        let apply = |sheet: String| {
            fs::write(product.file("sheet.csv"), sheet)?;
            let rules = output(
                product
                    .command(&["import", "inventory", "--prefix", "sheet.example/"])
                    .arg(product.file("sheet.csv")),
            )?;
            fs::write(product.file("rules.yaml"), rules)?;
            let (writes, began) = (cluster.api().node_writes()?, Instant::now());
            output(
                product
                    .command(&["apply", "-f"])
                    .arg(product.file("rules.yaml"))
                    .arg("--kubeconfig")
                    .arg(cluster.kubeconfig()),
            )?;
            anyhow::Ok((began.elapsed().as_secs_f64(), cluster.api().node_writes()? - writes))
        };

        let (mut floors, mut applies) = (Vec::new(), Vec::new());
        // The first round adds the keys and their managers, and is not counted.
        for round in 0..=self.rounds.get() {
            floors.push(floor(round)?);
            let (seconds, writes) = apply(sheet(nodes, round))?;
            ensure!(writes == nodes as u64, "{writes} writes for {nodes} Nodes");
            eprintln!("  the floor: {:.2} s; apply: {seconds:.2} s", floors[round]);
            applies.push(seconds);
        }
        let last = self.rounds.get();
        let (seconds, writes) =
            apply(sheet(nodes, last).replace(&format!(",{},", cell("rack", 0, last)), ",edited,"))?;
        ensure!(
            cluster.api().labels(&name(0))?["sheet.example/rack"] == "edited",
            "the edit has not arrived"
        );

        let [floor, applied] = [floors, applies].map(|times| median(times.into_iter().skip(1)));
        let mut report = Report::new("inventory");
        report.figure(&format!("{nodes} Nodes, five columns: the floor"), floor, " s");
        report.figure("`apply`", applied, " s");
        report.check("`apply` over the floor", applied / floor, "×", Target::AtMost(1.2));
        report.check("Nodes written for one edited cell", real(writes), "", Target::AtMost(1.0));
        report.figure("`apply` of one edited cell", seconds, " s");
        report.note(format!("The floor lists the Nodes once, and sends each one unguarded patch, on {CONNECTIONS} connections."));
        Ok(report)
    }
}
