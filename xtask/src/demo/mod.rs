//! `cargo xtask demo`: applies `examples/groups.yaml` to a throwaway cluster and shows where pods go.
//!
//! There is no signal handler: the lab cleans up after this process however it ends.

mod keep;
mod town;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, Result, anyhow, ensure};
use nodeherd_lab::{ControlPlane, Kube, repo_root, wait_for};
use serde_json::{Value, json};

pub use self::keep::{keep, rehearse};
use crate::cargo;

const GROUPS: &str = "examples/groups.yaml";
const RACK: &str = "example.com/rack";

const NODES: [(&str, &[(&str, &str)]); 5] = [
    ("cp-1", &[("node-role.kubernetes.io/control-plane", "")]),
    ("gpu-1", &[("accelerator", "nvidia"), (RACK, "a")]),
    ("gpu-2", &[("accelerator", "nvidia"), (RACK, "b")]),
    ("web-1", &[(RACK, "a")]),
    ("web-2", &[(RACK, "b")]),
];

struct Pod {
    name: &'static str,
    /// The value of `workload` in its node selector.
    workload: Option<&'static str>,
    tolerates_gpu: bool,
    /// How the name of its node must start. `None` if no node may take it.
    lands_on: Option<&'static str>,
}

const PODS: [Pod; 4] = [
    Pod { name: "trainer", workload: Some("gpu"), tolerates_gpu: true, lands_on: Some("gpu-") },
    Pod { name: "frontend", workload: Some("web"), tolerates_gpu: false, lands_on: Some("web-") },
    Pod { name: "anything", workload: None, tolerates_gpu: false, lands_on: Some("web-") },
    Pod { name: "intruder", workload: Some("gpu"), tolerates_gpu: false, lands_on: None },
];

pub fn run() -> Result<()> {
    // The first run also downloads Kubernetes, which need not wait for the compiler.
    let build = thread::spawn(cargo::build_nodeherd);
    println!("Building nodeherd, and starting etcd, kube-apiserver and kube-scheduler on loopback.");
    let cluster = ControlPlane::builder().scheduler(true).start();
    let binary = build.join().map_err(|_| anyhow!("the build panicked"))??;
    let cluster = cluster?;
    register_nodes(cluster.api())?;
    println!("Registered the Nodes {}.", NODES.map(|(name, _)| name).join(", "));
    println!("These Nodes have no kubelet: the real scheduler places pods on them, but nothing runs.");

    let nodeherd = Nodeherd { binary, data_dir: cluster.dir().join("nodeherd") };
    nodeherd.run(&["plan", "-f", GROUPS], Some(cluster.kubeconfig()))?;
    nodeherd.run(&["apply", "-f", GROUPS], Some(cluster.kubeconfig()))?;
    nodeherd.run(&["node", "list", "lab"], None)?;

    show_placement(cluster.api())?;
    drop(cluster);
    println!("\nStopped the cluster and removed its files.");
    Ok(())
}

fn register_nodes(api: &Kube) -> Result<()> {
    for (name, labels) in NODES {
        api.add_node(name, labels)?;
    }
    // As kubeadm leaves a control plane node.
    let taint = json!({"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"});
    api.merge_patch("/api/v1/nodes/cp-1", &json!({"spec": {"taints": [taint]}})).map(drop)
}

struct Nodeherd {
    binary: PathBuf,
    data_dir: PathBuf,
}

impl Nodeherd {
    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        command.args(args).current_dir(repo_root()).env("NO_PROXY", "127.0.0.1").env("no_proxy", "127.0.0.1");
        // The user's own settings could point nodeherd at a real server or cluster.
        for (name, _) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"NODEHERD_"))
        {
            command.env_remove(name);
        }
        command.env_remove("KUBECONFIG").arg("--data-dir").arg(&self.data_dir);
        command
    }

    fn run(&self, args: &[&str], kubeconfig: Option<&Path>) -> Result<()> {
        let mut command = self.command(args);
        let mut shown = format!("nodeherd {}", args.join(" "));
        if let Some(kubeconfig) = kubeconfig {
            command.arg("--kubeconfig").arg(kubeconfig);
            shown += " --kubeconfig $LAB_KUBECONFIG";
        }
        println!("\n$ {shown}");
        let status = command.status().context("cannot run nodeherd")?;
        ensure!(status.success(), "`{shown}` failed ({status})");
        Ok(())
    }
}

fn show_placement(api: &Kube) -> Result<()> {
    println!("\nCreating pods. The scheduler's choices:\n");
    for pod in &PODS {
        api.add_pod(pod.name, pod.spec())?;
    }
    println!("{:<10}{:<14}{:<15}NODE", "POD", "SELECTS", "TOLERATES");
    for pod in &PODS {
        let node = pod.verdict(api)?;
        let selects = pod.workload.map_or("-".to_owned(), |workload| format!("workload={workload}"));
        let tolerates = if pod.tolerates_gpu { "dedicated=gpu" } else { "-" };
        println!(
            "{:<10}{selects:<14}{tolerates:<15}{}",
            pod.name,
            node.as_deref().unwrap_or("none: unschedulable")
        );
        match pod.lands_on {
            Some(prefix) => {
                ensure!(
                    node.is_some_and(|node| node.starts_with(prefix)),
                    "{} belongs on a {prefix}* node",
                    pod.name
                );
            }
            None => ensure!(node.is_none(), "the taint should have kept {} off that node", pod.name),
        }
    }
    Ok(())
}

impl Pod {
    fn spec(&self) -> Value {
        let toleration = json!({"key": "dedicated", "value": "gpu", "effect": "NoSchedule"});
        json!({
            "nodeSelector": self.workload.map(|workload| json!({"workload": workload})),
            "tolerations": self.tolerates_gpu.then_some([toleration]),
        })
    }

    /// The node that the scheduler chose, or `None` if it found none.
    fn verdict(&self, api: &Kube) -> Result<Option<String>> {
        wait_for(&format!("the scheduler to place {}", self.name), Duration::from_mins(1), || {
            let pod = api.get(&format!("/api/v1/namespaces/default/pods/{}", self.name))?;
            if let Some(node) = pod["spec"]["nodeName"].as_str() {
                return Ok(Some(Some(node.to_owned())));
            }
            // A scheduler that has yet to see the new labels refuses a pod at first, and then places it.
            let refused = pod["status"]["conditions"][0]["reason"] == "Unschedulable";
            Ok((refused && self.lands_on.is_none()).then_some(None))
        })
    }
}
