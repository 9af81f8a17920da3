//! The units. No systemd runs them here.

use std::fs;
use std::process::Command;

use nodeherd_lab::{ControlPlane, Scratch, repo_root, tools};

use crate::common::{Nodeherd, TIMEOUT, group};

const INSTALLED: &str = "/usr/local/bin/nodeherd";

fn unit(name: &str) -> String {
    fs::read_to_string(repo_root().join("deploy/systemd").join(name)).unwrap()
}

/// The arguments of a unit's command, after these replacements.
fn arguments(name: &str, replacements: &[(&str, &str)]) -> String {
    let unit = unit(name);
    let line =
        unit.lines().find_map(|line| line.strip_prefix("ExecStart=")?.strip_prefix(INSTALLED)).unwrap();
    replacements.iter().fold(line.to_owned(), |line, (from, to)| line.replace(from, to))
}

#[test]
fn systemd_finds_no_fault_in_the_units() {
    let Some(analyze) = tools::on_path("systemd-analyze") else {
        return eprintln!("skipped: there is no systemd-analyze");
    };
    let dir = Scratch::new("units").unwrap();
    for name in ["nodeherd.service", "nodeherd-agent.service"] {
        fs::write(dir.join(name), unit(name).replace(INSTALLED, env!("CARGO_BIN_EXE_nodeherd"))).unwrap();
        let output =
            Command::new(&analyze).args(["verify", "--man=no"]).arg(dir.join(name)).output().unwrap();
        // An unknown setting is only a warning, and the machine's own units may have some too.
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && !said.contains(name), "{said}");
    }
}

#[test]
fn the_commands_of_the_two_units_work_together() {
    let (lab, user) = (ControlPlane::start().unwrap(), Nodeherd::new().env("NODE_NAME", "n1"));
    lab.api().add_node("n1", &[]).unwrap();
    user.write("kubeconfig", fs::read(lab.kubeconfig()).unwrap());
    user.write(
        "objects/a.yaml",
        group("kairos", "selector: kairos.io/managed=true, nodeTaints: ['a:NoSchedule']"),
    );
    user.write("root/etc/kairos-release", "");
    let server = [
        ("/etc/nodeherd", "."),
        ("${CREDENTIALS_DIRECTORY}", "."),
        ("${NODEHERD_CLUSTER}", "local"),
        ("$NODEHERD_FLAGS", "--listen=127.0.0.1:0"),
    ];
    let agent = [("${KUBECONFIG}", "kubeconfig"), ("$NODEHERD_FLAGS", "--root=root")];
    let [server, _agent] =
        [arguments("nodeherd.service", &server), arguments("nodeherd-agent.service", &agent)]
            .map(|line| user.spawn(&line.split_whitespace().collect::<Vec<_>>()));
    server.wait_until("the taint", TIMEOUT, || lab.api().taints("n1").unwrap() == ["a:NoSchedule"]).unwrap();
}
