//! From `kubectl apply` to the Nodes, and back to each object's status.

use nodeherd_lab::{Postgres, free_port};

use crate::common::{assert_says, eventually, group, object, rule};
use crate::site::{Site, TAINT, gpu};

fn status_writes(site: &Site) -> u64 {
    site.api().requests(&[r#"group="nodeherd.io""#, r#"subresource="status""#]).unwrap()
}

#[test]
fn kubectl_waits_until_the_nodes_carry_each_generation_and_at_rest_nothing_is_written() {
    let site = Site::new();
    site.sends(0, "apply", &gpu("1a", TAINT));
    site.runs(1, "wait --for=condition=Ready --timeout=1s nodegroup/gpu");
    let pod = site.serve();
    for version in ["1a", "2a", "3a"] {
        site.declare(&(gpu(version, TAINT) + &rule("all", "nodes: ['*'], nodeLabels: {rack: r1}")));
        assert_eq!(site.carried("g1"), format!("{version} {TAINT}"));
    }
    let table = site.runs(0, "get nodeherd").stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_says(&table, &["NAME NODES IN-STEP STATE AGE", "/gpu 1 1 Ready", "/all 2 2 Ready"]);
    eventually(|| site.runs(0, "describe nodegroup gpu").stdout.contains("nodeherd  1 node in step"), true);
    assert_says(
        &site.runs(0, "explain nodegroup.spec.rollout").stdout,
        &["maxUnavailable", "How long a drain may take"],
    );
    assert_says(&pod.user.fails(&["nodegroup", "delete", "lab", "gpu"]), &["change it with kubectl"]);
    assert_says(&pod.user.ok(&["nodegroup", "history", "lab", "gpu"]), &["crds"]);
    assert_says(&pod.user.run(&["doctor"]).stdout, &["ok       rights/crds"]);

    let before = (status_writes(&site), site.node_writes());
    site.settle();
    pod.server.stop();
    let _pod = site.serve();
    site.settle();
    assert_eq!((status_writes(&site), site.node_writes()), before);

    site.api().add_node("g2", &[("chip", "gpu")]).unwrap();
    eventually(|| site.object("nodegroups/gpu")["status"]["inStep"].take(), 2);
}

#[test]
fn an_invalid_object_is_stalled_and_its_last_spec_stays_in_force_even_on_an_empty_store() {
    let site = Site::new();
    let pod = site.serve();
    site.declare(&gpu("1a", TAINT));
    site.sends(0, "apply", &gpu("2a", "dedicated=gpu:Never"));
    assert_says(&site.reaches("nodegroups/gpu", "Stalled"), &["spec.nodeTaints", "Never"]);
    site.declare(&group("web", "nodes: [w1], nodeLabels: {v: web}"));

    pod.server.stop();
    let pod = site.serve();
    site.api().add_node("g2", &[("chip", "gpu")]).unwrap();
    eventually(|| site.carried("g2"), format!("1a {TAINT}"));
    assert_eq!(site.carried("g1"), format!("1a {TAINT}"));
    assert_says(&pod.user.exits(1, &["status"]).stdout, &["Never"]);
    site.declare(&gpu("2a", TAINT));
}

#[test]
fn an_object_brings_no_credential_path_driver_or_user_data_and_reaches_no_other_cluster() {
    let site = Site::new();
    let secret = site.kubectl.write("secret", "canary");
    let _pod = site.serve();
    for (spec, cause) in [
        (format!("driver: {{capi: {{kubeconfig: {}}}}}", secret.display()), "spec.driver"),
        ("driver: lxd".into(), "spec.driver"),
        (format!("bootstrap: {{tokenFile: {}}}", secret.display()), "spec.bootstrap"),
        ("bootstrap: {cloudInit: canary}".into(), "spec.bootstrap"),
        ("cluster: another".into(), "leave `cluster` out"),
    ] {
        site.sends(0, "apply", &group("sly", &format!("nodes: [w1], nodeLabels: {{v: sly}}, {spec}")));
        let message = site.reaches("nodegroups/sly", "Stalled");
        assert!(message.contains(cause) && !message.contains("canary"), "{spec}: {message}");
    }
    assert_eq!(site.carried("w1"), "");
    site.declare(&group("sly", "nodes: [w1], driver: existing"));
}

#[test]
fn a_cluster_moves_from_files_to_objects_without_a_write_to_any_node() {
    let site = Site::without_crds();
    let objects = gpu("1a", TAINT) + &rule("out", "nodes: [w1], nodeTaints: ['out:NoExecute']");
    let cluster = object("Cluster", "prod", "");
    let user = site.user();
    user.write("files/all.yaml", cluster.clone() + &objects);
    user.ok(&["apply", "--yes", "-f", "files", "--context", "lab"]);
    let flags = ["-f", "files", "--prune", "--context", "lab"];
    user.serve(&[&["--installation", "chart"], &flags[..]].concat()).stop();
    let writes = site.node_writes();

    // The new pod has an empty store, and starts before the CRDs are there.
    let user = site.user();
    user.write("files/all.yaml", cluster.clone() + &objects);
    let pod = Site::serve_as(user, &flags);
    assert_says(&pod.user.exits(1, &["status"]).stdout, &["generate crds"]);
    site.install_crds();
    site.sends(0, "apply", &objects);
    assert_says(&site.reaches("noderules/out", "Stalled"), &["the server's files declare it too"]);
    pod.user.write("files/all.yaml", cluster);
    site.declare(&objects);
    pod.user.ok(&["wait", "-f", "files"]);
    site.settle();
    assert_eq!(site.node_writes(), writes);
    assert_eq!(site.object("nodegroups/gpu")["status"]["cluster"], "prod");
}

#[test]
fn replicas_each_answer_the_webhook_and_one_takes_over_from_the_other() {
    let (site, postgres) = (Site::new(), Postgres::start().unwrap());
    let url = postgres.new_database().unwrap();
    let key = site.kubectl.write("key", "A".repeat(43) + "=");
    let webhook = format!("https://127.0.0.1:{}", free_port().unwrap());
    let start = |flags: &[&str]| {
        Site::serve_as(site.user().env("NODEHERD_DATABASE_URL", &url).env("NODEHERD_KEY_FILE", &key), flags)
    };
    let first =
        start(&["--webhook-url", &webhook, "--listen-tls", &format!("127.0.0.1:{}", free_port().unwrap())]);
    let _second = start(&["--webhook-url", &webhook]);
    site.declare(&gpu("1a", TAINT));
    site.kubectl.write("next.yaml", gpu("1a", "out:NoExecute"));
    eventually(
        || site.runs(0, "apply --dry-run=server -f next.yaml").stderr.contains("it is held until"),
        true,
    );
    first.server.stop();
    site.declare(&gpu("2a", TAINT));
    assert_eq!(site.carried("g1"), format!("2a {TAINT}"));
}

#[test]
fn a_node_that_one_apply_moves_between_groups_is_never_in_neither() {
    let site = Site::new();
    let _pod = site.serve();
    site.api().add_node("g2", &[]).unwrap();
    let pair = |giver: &str, taker: &str| {
        let tainted =
            |name: &str, nodes: &str| group(name, &format!("nodes: [{nodes}], nodeTaints: ['{TAINT}']"));
        tainted("giver", giver) + &tainted("taker", taker)
    };
    site.declare(&pair("g1, g2", "w1"));
    let writes = site.node_writes();
    site.declare(&pair("g1", "w1, g2"));
    assert_eq!(site.api().labels("g2").unwrap()["nodeherd.io/nodegroup"], "taker");
    assert_eq!(site.node_writes(), writes + 1);
}
