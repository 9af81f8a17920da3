//! `plan`, `wait` and the kubectl plugin, with a kubeconfig and nothing else.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use nodeherd_lab::{repo_root, tools};
use nodeherd_wire::tree::Tree;

use crate::common::{Nodeherd, assert_says, group, kubeconfig, nowhere, rule};
use crate::site::{EVICTING, FILE, Site, TAINT, gpu};

/// Has the rights of the example's read-only account.
fn reviewer(site: &Site) -> Nodeherd {
    let rights = fs::read(repo_root().join("examples/gitops/read-only-rights.yaml")).unwrap();
    let objects = nodeherd_wire::file::parse(&rights).0;
    let role = objects.iter().map(Tree::to_json).find(|object| object["kind"] == "ClusterRole").unwrap();
    site.api().grant("reviewer", role["rules"].clone()).unwrap();
    Nodeherd::new().env("KUBECONFIG", site.lab.kubeconfig_for("reviewer", &[]))
}

#[test]
fn a_plan_shows_the_difference_from_the_objects_and_its_code_is_the_servers() {
    let site = Site::new();
    let _pod = site.serve();
    let others = rule("idle", "nodes: [none], nodeLabels: {a: b}")
        + &group("web", "nodes: [w1], nodeLabels: {v: web}");
    site.declare(&(gpu("1a", TAINT) + &others));
    for ci in [reviewer(&site), site.user()] {
        let plan = |code, flags: &[&str], objects: &str| {
            ci.write(FILE, objects);
            ci.exits(code, &[&["plan", "--check", "-f", FILE], flags].concat()).stdout
        };
        let same = plan(0, &[], &gpu("1a", TAINT));
        assert!(same.contains("compared with the objects") && !same.contains("warning"), "{same}");
        // No Node shows either of these.
        assert_says(
            &plan(3, &[], &rule("idle", "nodes: [none], nodeLabels: {a: c}")),
            &["rule idle (changed)"],
        );
        assert_says(
            &plan(3, &["--prune"], &gpu("1a", TAINT)),
            &["rule idle (deleted)", "remove label v=web"],
        );
        assert_says(
            &plan(3, &[], &group("a", "nodes: [w1], priority: 9")),
            &["takes 1 node (w1) from group/web"],
        );
        assert!(!ci.data_dir().exists());
    }

    let ci = site.user();
    let taking = group("a", "nodes: [w1], priority: 9, nodeTaints: ['out:NoExecute']");
    ci.write(FILE, &taking);
    let codes = |holds: serde_json::Value| {
        holds.as_array().unwrap().iter().map(|hold| hold["approval"].clone()).collect::<Vec<_>>()
    };
    let planned = codes(ci.json(&["plan", "-f", FILE])["clusters"][0]["holds"].take());
    site.sends(0, "apply", &taking);
    site.reaches("nodegroups/a", "Held");
    assert_eq!((planned.len(), &planned), (2, &codes(site.object("nodegroups/a")["status"]["holds"].take())));
}

#[test]
fn wait_returns_once_the_objects_are_these_and_are_ready() {
    let site = Site::new();
    let pod = site.serve();
    site.settle();
    let first = site.user();
    first.write(FILE, rule("idle", "nodes: [none], nodeLabels: {a: b}"));
    assert_says(&first.fails(&["wait", "-f", FILE, "--timeout", "0"]), &["has not been applied"]);
    site.declare(&gpu("1a", TAINT));
    for (round, ci) in [&reviewer(&site), &pod.user].into_iter().enumerate() {
        let next = gpu(&format!("{round}b"), TAINT);
        ci.write(FILE, &next);
        assert_says(&ci.fails(&["wait", "-f", FILE, "--timeout", "0"]), &["has not been applied"]);
        site.sends(0, "apply", &next);
        ci.ok(&["wait", "-f", FILE]);
        assert_eq!(site.carried("g1"), format!("{round}b {TAINT}"));

        ci.write(FILE, gpu("1a", EVICTING));
        site.sends(0, "apply", &gpu("1a", EVICTING));
        assert_says(&ci.fails(&["wait", "-f", FILE]), &["group/gpu", "evicts pods"]);
    }

    // A status that is older than an approval is no verdict.
    pod.server.process.signal("STOP").unwrap();
    let user = site.user();
    user.write(FILE, gpu("1a", EVICTING));
    user.ok(&["approve", "lab", "gpu", "--yes"]);
    assert_says(&user.fails(&["wait", "-f", FILE, "--timeout", "0"]), &["no server has judged it yet"]);
    pod.server.process.signal("CONT").unwrap();
    user.ok(&["wait", "-f", FILE]);
}

#[test]
fn as_a_plugin_it_reads_kubectls_cluster_and_changes_nothing() {
    let site = Site::without_crds();
    let programs = site.kubectl.write("bin/.keep", "").with_file_name("");
    symlink(env!("CARGO_BIN_EXE_nodeherd"), programs.join("kubectl-nodeherd")).unwrap();
    let kubectl = Nodeherd::through(&Command::new(tools::program("kubectl").unwrap())).env("PATH", programs);
    let elsewhere = kubeconfig(&nowhere(), &serde_json::json!({"token": "t"})).replace("lab", "other");
    let paths =
        format!("{}:{}", kubectl.write("other", elsewhere).display(), site.lab.kubeconfig().display());
    let kubectl = kubectl.env("KUBECONFIG", paths);
    let plugin = |code, command: &str| {
        kubectl.exits(code, &["nodeherd"].into_iter().chain(command.split(' ')).collect::<Vec<_>>())
    };
    assert_says(&plugin(1, "status --context lab").stderr, &["no `nodeherd serve --crds` follows"]);
    site.install_crds();

    let _pod = site.serve();
    site.declare(&gpu("1a", TAINT));
    assert_says(&plugin(1, "status").stderr, &["127.0.0.1"]);
    assert_says(&plugin(0, "node explain lab g1 --context lab").stdout, &["gpu", "dedicated"]);
    kubectl.ok(&["config", "use-context", "lab"]);
    assert_says(&plugin(0, "status").stdout, &["Cluster lab is as declared"]);
    assert_says(&plugin(0, "nodegroup list lab").stdout, &["gpu", "COMPLETE"]);
    assert_says(&plugin(1, "nodegroup delete lab gpu --yes").stderr, &["change objects with kubectl"]);

    site.sends(0, "apply", &gpu("1a", EVICTING));
    site.reaches("nodegroups/gpu", "Held");
    crate::common::eventually(
        || kubectl.run(&["nodeherd", "status"]).stdout.contains("held: group/gpu"),
        true,
    );
    plugin(0, "approve lab gpu --yes");
    site.reaches("nodegroups/gpu", "Ready");
    assert!(!kubectl.data_dir().exists());
}
