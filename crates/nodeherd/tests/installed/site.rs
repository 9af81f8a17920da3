//! Two nodes that have the image.

use std::fs;
use std::process::Command;

use nodeherd_lab::image::Image;
use nodeherd_lab::{Kubelets, Scratch, output, repo_root, tools};
use serde_json::{Value, json};

use crate::common::{Nodeherd, Output};

const IMAGE: &str = "example.com/nodeherd:test";
/// The server runs on the first. The second is a Kairos node.
const NODES: [&str; 2] = ["system", "gpu-1"];

pub struct Site {
    pub kubectl: Nodeherd,
    helm: Nodeherd,
    lab: Kubelets,
    dir: Scratch,
}

impl Site {
    pub fn up() -> Self {
        let dir = Scratch::new("installed").unwrap();
        let path = |name: &str| dir.join(name).to_str().unwrap().to_owned();
        let rule = json!({"level": "Metadata", "userGroups": ["system:serviceaccounts:herd"]});
        fs::write(
            path("audit.json"),
            json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [rule]}).to_string(),
        )
        .unwrap();
        let flags = [
            format!("--audit-policy-file={}", path("audit.json")),
            format!("--audit-log-path={}", path("audit.log")),
        ];
        let lab = Kubelets::up_with(&flags).unwrap();

        output(Command::new("strip").args(["-o", &path("nodeherd"), env!("CARGO_BIN_EXE_nodeherd")]))
            .unwrap();
        Image { binary: &dir.join("nodeherd"), name: IMAGE, time: 0 }.write(&dir.join("image.tar")).unwrap();
        for node in NODES {
            lab.add_node(node, &[]).unwrap();
            lab.on_node(node, &["ctr", "-n", "k8s.io", "images", "import", &path("image.tar")]).unwrap();
        }
        fs::create_dir(path("etc")).unwrap();
        fs::write(path("etc/kairos-release"), "KAIROS_FLAVOR=ubuntu\n").unwrap();
        let layers = format!("lowerdir={}:/etc", path("etc"));
        lab.on_node(NODES[1], &["mount", "-t", "overlay", "-o", &layers, "kairos", "/etc"]).unwrap();

        let program = |name| {
            Nodeherd::through(&lab.command(tools::program(name).unwrap())).env("KUBECONFIG", lab.kubeconfig())
        };
        Self { kubectl: program("kubectl"), helm: program("helm"), lab, dir }
    }

    /// Runs kubectl with words that have no spaces.
    #[track_caller]
    pub fn runs(&self, code: i32, command: &str) -> Output {
        self.kubectl.exits(code, &command.split(' ').collect::<Vec<_>>())
    }

    #[track_caller]
    pub fn helm(&self, args: &[&str]) -> String {
        self.helm.ok(&[args, &["--namespace=herd"]].concat())
    }

    /// Installs or upgrades the chart, and waits for its pods.
    #[track_caller]
    pub fn install(&self, allows_operations: bool) {
        let on = |node: &str| json!({"kubernetes.io/hostname": node});
        let values = json!({
            "image": IMAGE,
            "cluster": "prod",
            "operations": {"enabled": allows_operations},
            "server": {"hostNetwork": true, "port": 8443,  "nodeSelector": on(NODES[0])},
            "agent": {"enabled": true, "hostNetwork": true, "nodeSelector": on(NODES[1])},
        });
        self.helm.write("values.json", values.to_string());
        let chart = repo_root().join("deploy/chart");
        let args = [
            "upgrade",
            "--install",
            "--create-namespace",
            "--wait",
            "--timeout=100s",
            "--values=values.json",
            "nodeherd",
        ];
        let ended = self.helm.run(&[&args[..], &[chart.to_str().unwrap(), "--namespace=herd"]].concat());
        let about = |command: &[&str]| self.lab.kubectl(&[command, &["--namespace=herd"]].concat());
        assert_eq!(
            ended.code,
            Some(0),
            "{ended:?}\n{:?}\n{:?}",
            about(&["events"]),
            about(&["logs", "deploy/nodeherd"])
        );
    }

    /// Every request of the chart's accounts so far.
    pub fn audit_log(&self) -> Vec<Value> {
        fs::read_to_string(self.dir.join("audit.log"))
            .unwrap()
            .lines()
            .filter_map(|line| line.parse().ok())
            .collect()
    }
}
