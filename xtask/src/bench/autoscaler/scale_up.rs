//! From `IncreaseSize` to a Ready Node, beside a bare launch and join of the same image.

use std::fs;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use nodeherd_lab::{Autoscaler, Joinable, output, wait_for};
use serde_json::{Value, json};

use super::object;
use crate::bench::product::Product;
use crate::bench::report::{Report, Target};
use crate::bench::stats::median;

const TIMEOUT: Duration = Duration::from_mins(3);

fn nodes(lab: &Joinable) -> Result<Vec<Value>> {
    Ok(serde_json::from_value(
        serde_json::from_str::<Value>(&lab.kubectl(&["get", "nodes", "-o", "json"])?)?["items"].take(),
    )?)
}

/// The seconds from the start of `launch` until a Node is Ready. One watch sees that, whoever launches.
fn time(lab: &Joinable, launch: impl FnOnce() -> Result<()> + Send) -> Result<f64> {
    let began = Instant::now();
    thread::scope(|scope| {
        let launching = scope.spawn(launch);
        wait_for("a Node", TIMEOUT, || {
            Ok(nodes(lab)?.pop().or_else(|| {
                thread::sleep(Duration::from_millis(250));
                None
            }))
        })?;
        lab.kubectl(&["wait", "nodes", "--all", "--for=condition=Ready", "--timeout=3m"])?;
        let took = began.elapsed().as_secs_f64();
        launching.join().map_err(|_| anyhow!("the launch panicked"))??;
        Ok(took)
    })
}

pub fn measure(product: &Product, launches: usize, report: &mut Report) -> Result<()> {
    eprintln!("starting an LXD host and a cluster");
    let lab = Joinable::up(1)?;
    let _server = product.serve_among(lab.hosts(), &["--autoscaler-listen", "127.0.0.1:8086"])?;
    output(&mut product.command(&[
        "host",
        "add",
        "h1",
        "--url",
        &lab.hosts().url(1),
        "--token",
        &lab.hosts().trust_token(1)?,
    ]))?;
    let group = json!({"autoscale": true, "maxNodeCount": 1, "imageId": "node", "flavorId": "node", "capacity": {"cpu": "2", "memory": "4Gi"}});
    let cluster = object("Cluster", "lab", &json!({"kubeconfig": lab.kubeconfig(), "driver": {"lxd": {}}}));
    fs::write(product.file("lab.yaml"), cluster + &object("NodeGroup", "web", &group))?;
    output(product.command(&["apply", "--yes", "-f"]).arg(product.file("lab.yaml")))?;
    output(product.command(&["autoscaler", "config", "lab", "--out"]).arg(product.file("config")))?;
    let autoscaler =
        Autoscaler::new(&product.file("config"), "1.36", |program| lab.hosts().command(program))?;

    let (mut bare, mut ours) = (Vec::new(), Vec::new());
    // The first launch of each unpacks the image, and is not counted.
    for number in 0..=launches {
        eprintln!("launch {number} of {launches}");
        bare.push(time(&lab, || lab.add_node(1, "bare", "", "[]"))?);
        output(lab.hosts().command("lxc").args(["delete", "--force", "h1:bare"]))?;
        lab.kubectl(&["delete", "node", "bare"])?;
        ours.push(time(&lab, || autoscaler.increase("web", 1))?);
        wait_for("the deletion to be taken", TIMEOUT, || Ok(autoscaler.delete("web", &nodes(&lab)?).ok()))?;
        wait_for("the Node to go", TIMEOUT, || Ok(nodes(&lab)?.is_empty().then_some(())))?;
    }
    let [bare, ours] = [bare, ours].map(|times| median(times.into_iter().skip(1)));
    report.figure("A bare launch and join, to Ready", bare, " s");
    report.figure("IncreaseSize, to Ready", ours, " s");
    report.check("IncreaseSize over a bare launch and join", ours / bare, "×", Target::AtMost(1.1));
    report.note(format!(
        "The medians of {launches} launches of an LXD container each, in turn, with cloud-init and kubeadm."
    ));
    Ok(())
}
