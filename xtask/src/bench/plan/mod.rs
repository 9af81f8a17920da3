//! `bench plan`: a plan with its impact, beside listings whose bytes are only received.

mod workloads;

use std::fs::{self, File};
use std::num::NonZeroUsize;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use nodeherd_lab::ControlPlane;
use reqwest::Method;
use serde_json::{Value, json};

use self::workloads::{DAEMON_SETS, REPLICAS, TEAMS};
use super::load::{Endpoint, Request, Until};
use super::product::{Product, run_to_peak};
use super::report::{Report, Table, Target, number};
use super::sample;
use super::stats::{alternate, median, megabytes, real};

const OVER_LISTING: Target = Target::AtMost(1.5);
const MEMORY: Target = Target::AtMost(250.0);
/// As nodeherd asks for.
const PAGE: usize = 500;
const NODES: &str = "/api/v1/nodes";
const PODS: &str = "/api/v1/pods";

#[derive(clap::Args)]
pub struct Args {
    /// The size of the cluster
    #[arg(long, default_value_t = 5000, value_name = "N")]
    nodes: usize,

    /// Its pods, of which two on each Node are those of DaemonSets
    #[arg(long, default_value_t = 50_000, value_name = "N")]
    pods: usize,

    /// Timed runs of each reader
    #[arg(long, default_value = "3", value_name = "N")]
    rounds: NonZeroUsize,
}

#[derive(Clone, Copy)]
enum Reader {
    Listing,
    Plan,
}

impl Args {
    pub fn run(self, product: &Product) -> Result<Report> {
        let Self { nodes, pods, rounds } = self;
        ensure!(
            nodes >= TEAMS && pods > nodes * DAEMON_SETS,
            "give at least {TEAMS} Nodes, and more than {DAEMON_SETS} pods for each"
        );
        let app_pods = pods - nodes * DAEMON_SETS;
        // No controller is here to lift the first plugin's taint, and the others only slow the filling.
        let flag = "--disable-admission-plugins=TaintNodesByCondition,LimitRanger,ResourceQuota,PodSecurity";
        let cluster = ControlPlane::builder().apiserver_flag(flag).start()?;
        let api = Endpoint::from_kubeconfig(cluster.kubeconfig())?;
        fill(&api, nodes, app_pods)?;

        // Half of the Nodes are tainted, so half of every Deployment has to be placed on the others.
        let is_closed = |node: &usize| (node / TEAMS).is_multiple_of(2);
        let closed: Vec<_> = (0..nodes).filter(is_closed).map(|node| format!("worker-{node:05}")).collect();
        let moving = (0..app_pods).map(|number| workloads::node_of(number, nodes)).filter(is_closed).count();
        let spec = json!({"nodes": closed, "nodeTaints": ["example.com/out:NoExecute"]});
        let group = json!({"apiVersion": "nodeherd.io/v1", "kind": "NodeGroup", "metadata": {"name": "general"}, "spec": spec});
        fs::write(product.file("group.json"), group.to_string())?;
        let mut peak = 0;
        let mut pod_bytes = 0;
        let timings = alternate(rounds.get(), &[Reader::Listing, Reader::Plan], |reader| {
            let start = Instant::now();
            match reader {
                Reader::Listing => pod_bytes = api.paged(NODES, PAGE).and_then(|_| api.paged(PODS, PAGE))?,
                Reader::Plan => peak = peak.max(plan(product, cluster.kubeconfig())?),
            }
            let wall = start.elapsed().as_secs_f64();
            if matches!(reader, Reader::Plan) {
                verify(&product.file("plan.json"), app_pods, moving)?;
            }
            eprintln!("  {} s", number(wall));
            Ok(wall)
        })?;

        let mut report = Report::new("plan");
        let mut runs = Table::new(&["Reader", "Wall, s", "Each run, s"]);
        let walls = timings.each_ref().map(|timings| median(timings.iter().copied()));
        let names = ["GETs of 500 Nodes or pods each", "`nodeherd plan -o json`"];
        for ((name, wall), timings) in names.into_iter().zip(walls).zip(timings) {
            runs.row([
                name.into(),
                number(wall),
                timings.into_iter().map(number).collect::<Vec<_>>().join(", "),
            ]);
        }
        let [listing, plan] = walls;
        report.check(
            &format!("{nodes} Nodes and {pods} pods: `plan` over the listing"),
            plan / listing,
            "×",
            OVER_LISTING,
        );
        report.check("Its peak resident memory", megabytes(peak), " MB", MEMORY);
        report.detail(runs);
        let apps = app_pods.div_ceil(REPLICAS);
        let kilobytes = number(real(pod_bytes) / real(pods) / 1e3);
        report
            .note(format!("A pod is {kilobytes} KB as listed, with no kubelet's status. Times are medians."));
        report.note(format!(
            "The listing discards what it receives. The plan also lists {apps} each of Deployments, ReplicaSets and budgets, \
             and places {moving} evicted pods."
        ));
        Ok(report)
    }
}

fn fill(api: &Endpoint, nodes: usize, app_pods: usize) -> Result<()> {
    let create = |what: &str, count: usize, object: &dyn Fn(usize) -> (String, Value)| {
        eprintln!("making {count} {what}");
        let request = |index| {
            let (path, object) = object(index);
            Request::json(Method::POST, path, &object, 201)
        };
        api.load(16, Until::Sent(count), request, |_, _| Ok(())).map(drop)
    };
    let path = |group: &str, plural: &str| format!("/apis/{group}/v1/namespaces/default/{plural}");
    let pods = || "/api/v1/namespaces/default/pods".to_owned();
    create("Nodes", nodes, &|index| (NODES.into(), sample::node(index, &[])))?;
    create("DaemonSets", DAEMON_SETS, &|index| (path("apps", "daemonsets"), workloads::daemon_set(index)))?;
    create("Deployments, ReplicaSets and budgets", app_pods.div_ceil(REPLICAS) * 3, &|index| {
        let (group, plural, object) = &workloads::app(index / 3)[index % 3];
        (path(group, plural), object.clone())
    })?;
    create("pods of DaemonSets", nodes * DAEMON_SETS, &|index| (pods(), workloads::daemon_pod(index)))?;
    create("pods of Deployments", app_pods, &|index| (pods(), workloads::app_pod(index, nodes)))
}

/// Plans into a file, and returns the process's high-water mark in KiB as it was last seen.
fn plan(product: &Product, kubeconfig: &Path) -> Result<u64> {
    let mut command = product.command(&["plan", "-o", "json", "-f"]);
    command.arg(product.file("group.json")).arg("--kubeconfig").arg(kubeconfig);
    let (status, peak) = run_to_peak(command.stdout(File::create(product.file("plan.json"))?))?;
    ensure!(status.success(), "the plan ended with {status}");
    Ok(peak)
}

fn verify(plan: &Path, app_pods: usize, moving: usize) -> Result<()> {
    let plan: Value = serde_json::from_slice(&fs::read(plan)?)?;
    let list = |name: &str| plan["clusters"][0]["impact"][name].as_array().context("the plan has no impact");
    let evicted: usize =
        list("evictions")?.iter().filter_map(|value| Some(value["pods"].as_array()?.len())).sum();
    let found = [evicted, list("budgets")?.len(), list("unjudged")?.len()];
    let apps = app_pods.div_ceil(REPLICAS);
    ensure!(found == [moving, apps, 0], "the impact is wrong: {found:?} evicted, budgets and gaps");
    eprintln!("  {} workloads are not sure of a place", list("stranded")?.len());
    Ok(())
}
