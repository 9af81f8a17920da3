//! `bench crds`: how soon an edit of one object reaches its Node, beside the same edit through REST.

use std::fs;
use std::num::NonZeroUsize;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nodeherd_lab::{ControlPlane, free_port, output, peak_rss_kib, wait_for};
use reqwest::Method;
use serde_json::{Value, json};

use super::load::{Endpoint, Request, Until, block_on};
use super::product::Product;
use super::report::{Report, Table, Target, number};
use super::sample;
use super::stats::{alternate, cpu_once_idle, median, megabytes, millis, real};

const OVER_REST: Target = Target::Under(2.0);
const NODES: &str = "/api/v1/nodes";
const OBJECTS: &str = "/apis/nodeherd.io/v1";
const LABEL: &str = "example.com/edited";
const PATIENCE: Duration = Duration::from_mins(10);

#[derive(clap::Args)]
pub struct Args {
    /// The size of the cluster
    #[arg(long, default_value = "5000", value_name = "N")]
    nodes: NonZeroUsize,

    /// How many objects there are. They share the Nodes
    #[arg(long, default_value = "1000", value_name = "N")]
    objects: NonZeroUsize,

    /// Timed edits through each door
    #[arg(long, default_value = "21", value_name = "N")]
    rounds: NonZeroUsize,

    /// How long to watch it at rest
    #[arg(long, default_value = "70", value_name = "SECONDS")]
    rest: u64,
}

#[derive(Clone, Copy)]
enum Door {
    /// A group that was made through REST, with the header that has an edit judged.
    Rest,
    /// The same as Magnum's client sends it, which nobody judges.
    Magnum,
    Object,
}

impl Door {
    fn name(self) -> &'static str {
        match self {
            Self::Rest => "REST, judged",
            Self::Magnum => "REST, as Magnum's client",
            Self::Object => "an object",
        }
    }

    fn node(self) -> &'static str {
        match self {
            Self::Rest | Self::Magnum => "worker-00000",
            Self::Object => "worker-00001",
        }
    }
}

struct Lab {
    cluster: ControlPlane,
    kubernetes: Endpoint,
    nodeherd: Endpoint,
}

impl Args {
    pub fn run(self, product: &Product) -> Result<Report> {
        let (nodes, objects) = (self.nodes.get(), self.objects.get());
        let cluster = ControlPlane::start()?;
        let mut nodeherd = Endpoint::on_socket(product.file("data/unix.socket"));
        nodeherd.headers.insert("openstack-api-version", "container-infra latest".parse()?);
        let lab = Lab { kubernetes: Endpoint::from_kubeconfig(cluster.kubeconfig())?, nodeherd, cluster };
        lab.fill(product, nodes, objects)?;

        let started = Instant::now();
        let serve = |flags: &[&str]| {
            let server = product.serve(|command| {
                command.args(["--crds", "--kubeconfig"]).arg(lab.cluster.kubeconfig()).args(flags)
            })?;
            wait_for("every object to be Ready", PATIENCE, || Ok(lab.are_all_ready()?.then_some(())))?;
            cpu_once_idle(|| server.process.cpu_time())?;
            anyhow::Ok(server.process)
        };
        let server = serve(&[])?;
        let mut report = Report::new("crds");
        report.figure(
            &format!("{objects} new objects on {nodes} Nodes, until all are Ready"),
            started.elapsed().as_secs_f64(),
            " s",
        );
        output(&mut product.command(&[
            "nodegroup",
            "create",
            "lab",
            "by-rest",
            "--nodes",
            Door::Rest.node(),
            "--wait",
        ]))?;

        let doors = [Door::Rest, Door::Magnum, Door::Object];
        let mut edits = 0;
        let mut edit = |door: Door, server: &nodeherd_lab::Process| {
            cpu_once_idle(|| server.cpu_time())?;
            edits += 1;
            lab.time_edit(door, &format!("v{edits}")).map(millis)
        };
        let times = alternate(self.rounds.get(), &doors, |door| edit(*door, &server))?.map(median);
        let mut table = Table::new(&["Edit through", "Until the Node has it, ms"]);
        for (door, time) in doors.iter().zip(times) {
            table.row([door.name().to_owned(), number(time)]);
        }
        report.check("An object over REST, judged", times[2] / times[0], "×", OVER_REST);
        report.figure("An object over REST, as Magnum's client", times[2] / times[1], "×");

        eprintln!("resting");
        wait_for("every object to be Ready", PATIENCE, || Ok(lab.are_all_ready()?.then_some(())))?;
        let (writes, cpu) = (lab.status_writes()?, server.cpu_time()?);
        ensure!(writes >= objects as u64, "the API server's metrics do not count status writes");
        sleep(Duration::from_secs(self.rest));
        let at_rest = |measure| format!("{measure} in {} s at rest", self.rest);
        report.check(&at_rest("Status writes"), real(lab.status_writes()? - writes), "", Target::AtMost(0.0));
        report.figure(&at_rest("CPU"), millis(server.cpu_time()?.saturating_sub(cpu)), " ms");
        report.figure("Resident at its peak", megabytes(peak_rss_kib(server.pid())?), " MB");

        server.signal("TERM")?;
        server.wait(PATIENCE)?;
        let writes = lab.status_writes()?;
        let server = serve(&["--webhook-url", &format!("https://127.0.0.1:{}", free_port()?)])?;
        report.figure("Status writes for a restart", real(lab.status_writes()? - writes), "");
        let [reviewed] =
            alternate(self.rounds.get(), &[Door::Object], |door| edit(*door, &server))?.map(median);
        table.row(["an object, which the validating webhook judges first".to_owned(), number(reviewed)]);
        report.detail(table);
        report.note("Times are medians, from sending the edit until a watch shows it on the Node. One server takes all edits.");
        Ok(report)
    }
}

impl Lab {
    /// Registers the Nodes, installs the CRDs, and makes one group and many rules.
    fn fill(&self, product: &Product, nodes: usize, objects: usize) -> Result<()> {
        eprintln!("registering {nodes} Nodes and {objects} objects");
        let register = |index| Request::json(Method::POST, NODES, &sample::node(index, &[]), 201);
        self.kubernetes.load(16, Until::Sent(nodes), register, |_, _| Ok(()))?;
        let file = product.file("crds.yaml");
        fs::write(&file, output(&mut product.command(&["generate", "crds"]))?)?;
        self.cluster.kubectl(&["apply", "--server-side", "-f", &file.to_string_lossy()])?;
        self.cluster.kubectl(&["wait", "--for=condition=Established", "crds", "--all"])?;
        let create = |index: usize| {
            let (kind, name, spec) = if index == 0 {
                ("NodeGroup", "by-object".into(), json!({"nodes": [Door::Object.node()]}))
            } else {
                let share: Vec<_> =
                    (index..nodes).step_by(objects).map(|node| format!("worker-{node:05}")).collect();
                (
                    "NodeRule",
                    format!("row-{index}"),
                    json!({"nodes": share, "nodeLabels": {"example.com/row": format!("r{index}")}}),
                )
            };
            let object = json!({"apiVersion": "nodeherd.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
            Request::json(Method::POST, format!("{OBJECTS}/{}s", kind.to_lowercase()), &object, 201)
        };
        self.kubernetes.load(8, Until::Sent(objects), create, |_, _| Ok(())).map(drop)
    }

    fn are_all_ready(&self) -> Result<bool> {
        let is_ready = |object: &Value| {
            object["status"]["state"] == "Ready"
                && object["status"]["observedGeneration"] == object["metadata"]["generation"]
        };
        // A listing of them all is no small load beside what is waited for.
        sleep(Duration::from_secs(1));
        for plural in ["nodegroups", "noderules"] {
            let list = self.cluster.api().get(&format!("{OBJECTS}/{plural}"))?;
            if !list["items"].as_array().into_iter().flatten().all(is_ready) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn status_writes(&self) -> Result<u64> {
        self.cluster.api().requests(&[r#"group="nodeherd.io""#, r#"subresource="status""#, r#"verb="PATCH""#])
    }

    fn time_edit(&self, door: Door, value: &str) -> Result<Duration> {
        let mut server = self.nodeherd.clone();
        let patch = json!([{"op": "add", "path": "/node_labels", "value": {LABEL: value}}]);
        let mut request = Request::json(Method::PATCH, "/v1/clusters/lab/nodegroups/by-rest", &patch, 202);
        match door {
            Door::Rest => drop(server.headers.insert("nodeherd-consent", "ask".parse()?)),
            Door::Magnum => {}
            Door::Object => {
                server = self.kubernetes.clone();
                let patch = json!({"spec": {"nodeLabels": {LABEL: value}}});
                request = Request::merge_patch(format!("{OBJECTS}/nodegroups/by-object"), patch.to_string());
            }
        }
        block_on(async {
            let editor = server.connection()?;
            // No handshake is timed.
            editor.send(Request::get("/readyz")).await?.bytes().await?;
            let path =
                format!("{NODES}?watch=true&resourceVersion=0&fieldSelector=metadata.name={}", door.node());
            let mut watch = self.kubernetes.connection()?.send(Request::get(path)).await?;
            watch.chunk().await?;
            let started = Instant::now();
            editor.send(request).await?;
            let mut seen = String::new();
            while !seen.contains(&format!(r#""{LABEL}":"{value}""#)) {
                seen += &String::from_utf8_lossy(&watch.chunk().await?.context("the watch ended")?);
            }
            Ok(started.elapsed())
        })
    }
}
