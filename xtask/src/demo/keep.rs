//! `cargo xtask demo --keep`: a cluster whose groups are Kubernetes objects, with a change that is held and
//! another that rolls out, and the console on it.

use std::net::TcpStream;
use std::time::Duration;
use std::{fs, iter};

use anyhow::{Context, Result, bail};
use nodeherd_lab::{ControlPlane, Process, free_port, output, tools, wait_for};

use super::{Nodeherd, town};
use crate::cargo;

const GROUPS: &str = include_str!("groups.yaml");
const CLUSTER: &str = "production";
const PATIENCE: Duration = Duration::from_mins(1);

struct Demo {
    // The server ends before its cluster does.
    server: Process,
    nodeherd: Nodeherd,
    cluster: ControlPlane,
    url: String,
}

impl Demo {
    fn start() -> Result<Self> {
        let binary = cargo::build_nodeherd()?;
        println!("\nStarting etcd and kube-apiserver on loopback, with Nodes and pods that have no kubelet.");
        let cluster = ControlPlane::start()?;
        town::register_nodes(cluster.api())?;
        town::add_workloads(cluster.api())?;
        let nodeherd = Nodeherd { binary, data_dir: cluster.dir().join("nodeherd") };
        let path = |name: &str| cluster.dir().join(name).display().to_string();

        fs::write(path("crds.yaml"), output(&mut nodeherd.command(&["generate", "crds"]))?)?;
        cluster.kubectl(&["apply", "--server-side", "-f", &path("crds.yaml")])?;
        cluster.kubectl(&["wait", "--for=condition=Established", "crds", "--all"])?;
        let kubeconfig = cluster.kubeconfig().display().to_string();
        output(&mut nodeherd.command(&["cluster", "add", CLUSTER, "--kubeconfig", &kubeconfig]))?;

        let address = format!("127.0.0.1:{}", free_port()?);
        let mut serve =
            nodeherd.command(&["serve", "--crds", "--kubeconfig", &kubeconfig, "--listen", &address]);
        let server = Process::spawn(&mut serve, path("serve.log"))?;
        let is_up = || nodeherd.data_dir.join("unix.socket").exists() && TcpStream::connect(&address).is_ok();
        server.wait_until("nodeherd to serve", PATIENCE, is_up)?;
        Ok(Self { server, nodeherd, cluster, url: format!("http://{address}") })
    }

    /// Leaves a rollout under way and a change held, and returns the code that approves that.
    fn make_history(&self) -> Result<String> {
        let file = self.cluster.dir().join("groups.yaml").display().to_string();
        let mut groups = GROUPS.to_owned();
        let mut apply = |what: &str, edits: &[(&str, &str)]| {
            println!("{what}");
            for (old, new) in edits {
                groups = groups.replace(old, new);
            }
            fs::write(&file, &groups)?;
            self.cluster.kubectl(&["apply", "-f", &file])
        };
        apply("Declaring four groups and a rule with kubectl.", &[])?;
        self.cluster.kubectl(&["wait", "--for=condition=Ready", "-f", &file, "--timeout=60s"])?;
        let slowly = [("proxy: v1", "proxy: v2"), ("batch: 100%, interval: 0s", "batch: 2, interval: 15s")];
        apply("Rolling a label out to web, two nodes every 15 s.", &slowly)?;
        let untainted =
            [(r#"nodeTaints: ["dedicated=database:NoSchedule"]"#, "rollout: {batch: 1, interval: 5s}")];
        apply("Taking the taint off database, which is held.", &untainted)?;
        wait_for("the change to be held", PATIENCE, || {
            let held = r#"jsonpath={.status.conditions[?(@.type=="Held")].message}"#;
            let message = self.cluster.kubectl(&["get", "nodegroup", "database", "-o", held])?;
            let mut words = message.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
            Ok(words.find(|word| word.starts_with("untaint-")).map(String::from))
        })
    }
}

fn approval(code: &str) -> [String; 4] {
    ["annotate".into(), "nodegroup".into(), "database".into(), format!("nodeherd.io/approve={code}")]
}

/// Goes through the demo as its user would, and ends it.
pub fn rehearse() -> Result<()> {
    let demo = Demo::start()?;
    let approval = approval(&demo.make_history()?);
    demo.cluster.kubectl(&approval.each_ref().map(String::as_str))?;
    let is_untainted = || Ok(demo.cluster.api().taints("db-01")?.is_empty().then_some(()));
    wait_for("the approved change to begin", PATIENCE, is_untainted).context(demo.server.log())
}

/// Runs until Ctrl-C.
pub fn keep() -> Result<()> {
    let demo = Demo::start()?;
    let approval = approval(&demo.make_history()?);
    let link = output(&mut demo.nodeherd.command(&["console"]))?;
    let kubectl = format!(
        "{} --kubeconfig {}",
        tools::program("kubectl")?.display(),
        demo.cluster.kubeconfig().display()
    );
    let nodeherd =
        format!("{} --data-dir {}", demo.nodeherd.binary.display(), demo.nodeherd.data_dir.display());
    let approve = iter::once("kubectl".to_owned()).chain(approval).collect::<Vec<_>>().join(" ");
    println!(
        "
1. Open this link. It signs you in once, within five minutes, and `nodeherd console` prints another.

       {link}

2. Preview a change that would evict pods. Edit it as you like: nothing is stored.

       {url}/console/clusters/{CLUSTER}/what-if?of=group/gpu&taints=maintenance:NoExecute

3. The first page says that a change to `database` is held, and why. Approve it in another terminal:

       alias kubectl='{kubectl}'
       alias nodeherd='{nodeherd}'
       kubectl get nodegroups
       {approve}

4. Watch it roll out, a node every 5 s, beside the slower rollout of `web`:

       {url}/console/clusters/{CLUSTER}
       nodeherd status

Ctrl-C stops it all and removes its files.",
        link = link.trim(),
        url = demo.url,
    );
    bail!("the server ended ({}):\n{}", demo.server.wait(Duration::MAX)?, demo.server.log())
}
