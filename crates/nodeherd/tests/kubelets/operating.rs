//! Operations on three nodes with a Deployment under a disruption budget.
//!
//! These nodes share the file system and the kernel of the machine that runs the tests. So no operation here reboots,
//! and a step writes only under `/host/run`, which is the node's own.

use nodeherd_lab::{Kubelets, Process, tools};
use serde_json::{Value, json};

use crate::common::{Nodeherd, Output, Server, assert_says, eventually, group, object};

const NODES: [&str; 3] = ["w1", "w2", "w3"];
/// It logs its name, waits while a file holds it, and fails if another says so.
const STEP: &str = "echo $0 >>/host/run/steps; while [ -e /host/run/hold-$0 ]; do sleep 0.1; done; \
    if [ -e /host/run/fail-$0 ]; then echo $NODE_NAME: the disk is full; exit 3; fi";

struct Site {
    user: Nodeherd,
    /// Logs how many pods of the Deployment are healthy, at each change.
    budget: Process,
    lab: Kubelets,
}

fn files() -> String {
    let steps =
        ["check", "run", "verify"].map(|step| format!("{step}: [sh, -c, '{STEP}', {step}]")).join(", ");
    let spec = format!("groups: [web], image: '{}', {steps}, timeout: 100s", Kubelets::IMAGE);
    group("web", "nodes: ['w*']") + &object("NodeOperation", "patch", &spec)
}

impl Site {
    fn up() -> Self {
        let lab = Kubelets::up().unwrap();
        for node in NODES {
            lab.add_node(node, &[]).unwrap();
        }
        let selector = json!({"matchLabels": {"app": "web"}});
        let spread = json!([{"maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": selector}]);
        let pod = json!({"containers": [{"name": "main", "image": Kubelets::IMAGE}], "terminationGracePeriodSeconds": 1, "topologySpreadConstraints": spread});
        let objects = json!({"apiVersion": "v1", "kind": "List", "items": [
            {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"},
             "spec": {"replicas": 4, "selector": selector, "template": {"metadata": {"labels": {"app": "web"}}, "spec": pod}}},
            {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "web"}, "spec": {"minAvailable": 3, "selector": selector}},
        ]});
        lab.kubectl_stdin(&["create", "-f", "-"], &objects.to_string()).unwrap();
        let healthy = r#"jsonpath={.status.currentHealthy}{"\n"}"#;
        eventually(|| lab.kubectl(&["get", "pdb/web", "-o", healthy]).unwrap().trim().to_owned(), "4");
        let mut watch = lab.command(tools::program("kubectl").unwrap());
        watch.env("KUBECONFIG", lab.kubeconfig()).args(["get", "pdb/web", "--watch", "-o", healthy]);
        let budget = Process::spawn(&mut watch, lab.dir().join("budget.log")).unwrap();
        let user = Nodeherd::inside(&lab).env("KUBECONFIG", lab.kubeconfig());
        user.write("herd.yaml", files());
        Self { user, budget, lab }
    }

    fn serve(&self) -> Server {
        self.user.serve(&["--allow-operations"])
    }

    #[track_caller]
    fn runs(&self, code: i32, command: &str) -> Output {
        self.user.exits(code, &command.split(' ').collect::<Vec<_>>())
    }

    #[track_caller]
    fn kubectl(&self, command: &str) -> String {
        self.lab.kubectl(&command.split(' ').collect::<Vec<_>>()).unwrap().trim().to_owned()
    }

    /// Runs a line of shell in the node's own `/run`.
    fn on(&self, node: &str, line: &str) -> String {
        self.lab.on_node(node, &["sh", "-c", &format!("cd /run && {line}")]).unwrap()
    }

    fn steps(&self, node: &str) -> String {
        self.on(node, "touch steps && cat steps").split_whitespace().collect::<Vec<_>>().join(" ")
    }

    fn cordoned(&self) -> String {
        self.kubectl(
            "get nodes --field-selector=spec.unschedulable=true -o jsonpath={.items[*].metadata.name}",
        )
    }

    fn operation(&self) -> Value {
        self.user.json(&["operation", "show", "lab", "patch"])
    }

    /// No cordon, mark or pod is left, and the Deployment was never below its budget.
    #[track_caller]
    fn assert_unharmed(&self) {
        assert_eq!(
            (self.cordoned(), self.kubectl("get pods -A -l nodeherd.io/operation -o name")),
            Default::default()
        );
        let nodes = self.kubectl("get nodes -o jsonpath={.items[*].metadata.labels}{.items[*].metadata.annotations}{.items[*].spec.taints}");
        for mark in
            ["nodeherd.io/disruption", "nodeherd.io/cordoned", "draining", "load-balancers", "do-not-disrupt"]
        {
            assert!(!nodes.contains(mark), "{mark} in {nodes}");
        }
        assert_eq!(self.budget.log().lines().min(), Some("3"), "{}", self.budget.log());
    }
}

#[test]
fn a_failing_step_stops_it_and_neither_cancel_nor_retry_leaves_a_cordon_or_a_pod() {
    let site = Site::up();
    assert_says(&site.runs(1, "apply -f herd.yaml --yes").stderr, &["--allow-operations"]);
    let server = site.serve();
    assert_says(&site.runs(1, "apply -f herd.yaml").stderr, &["operation/patch", "3 nodes", "--yes"]);
    assert_eq!(site.steps("w1"), "");

    for node in NODES {
        site.on(node, "touch fail-run");
    }
    let said = site.runs(1, "apply -f herd.yaml --yes").stderr;
    let first = site.cordoned();
    let failure = format!("run failed on {first}: it exited with 3");
    let output = format!("{first}: the disk is full");
    assert_says(&said, &[&failure, &output, "operation retry lab patch"]);
    let steps = |of_first, of_others| NODES.map(|node| if node == first { of_first } else { of_others });
    eventually(|| NODES.map(|node| site.steps(node)), steps("check run", "check"));
    assert_says(&site.runs(1, "status").stdout, &["operation/patch", &failure]);
    assert_says(&site.runs(0, "operation show lab patch").stdout, &["run (failed)", &output]);
    assert_says(&site.runs(0, "operation list lab").stdout, &["patch", "failed", "0/3"]);
    assert_says(&site.kubectl(&format!("describe node {first}")), &["Draining", "OperationFailed"]);
    let metrics = server.request_on_socket("GET", "/metrics", None).1;
    assert_says(
        metrics.as_str().unwrap(),
        &[r#"nodeherd_operation_failed{cluster="lab",operation="patch"} 1"#],
    );

    for command in ["operation retry lab patch", "operation cancel lab patch", "operation delete lab patch"] {
        site.runs(0, &format!("{command} --dry-run"));
    }
    assert_says(&site.runs(1, "operation retry lab patch").stderr, &["--yes"]);
    assert_eq!((&site.cordoned(), &site.operation()["state"]), (&first, &json!("failed")));
    site.runs(0, "operation cancel lab patch --wait");
    site.assert_unharmed();

    for node in NODES {
        site.on(node, "rm fail-run");
    }
    assert_says(&site.runs(0, "operation retry lab patch --yes --wait").stderr, &["done on 3 nodes"]);
    assert_eq!(NODES.map(|node| site.steps(node)), steps("check run run verify", "check run verify"));
    site.assert_unharmed();
    site.runs(0, "status");
    site.runs(0, "plan -f herd.yaml --check");

    site.runs(0, "operation delete lab patch --wait");
    assert!(
        !site
            .kubectl("get nodes -o jsonpath={.items[*].metadata.annotations}")
            .contains("nodeherd.io/operations")
    );
    server.stop();
}

#[test]
fn a_server_that_is_killed_in_each_phase_goes_on_and_runs_no_step_twice() {
    let site = Site::up();
    site.on("w1", "touch hold-check hold-run hold-verify");
    for node in ["w2", "w3"] {
        site.on(node, "touch hold-check");
    }
    let budget = |least: u32| {
        site.kubectl(&format!(r#"patch pdb web --type=merge -p {{"spec":{{"minAvailable":{least}}}}}"#))
    };
    budget(4);
    let mut server = site.serve();
    site.runs(0, "apply -f herd.yaml --yes --no-wait");

    eventually(|| site.steps("w1"), "check");
    drop(server);
    site.on("w1", "rm hold-check");
    server = site.serve();

    eventually(|| site.operation()["message"].to_string().contains("disruption budget web"), true);
    drop(server);
    budget(3);
    for node in ["w2", "w3"] {
        site.on(node, "rm hold-check");
    }
    server = site.serve();

    // The step ends while no server runs, and then while the next one does.
    eventually(|| site.steps("w1"), "check run");
    drop(server);
    site.on("w1", "rm hold-run");
    eventually(
        || {
            site.kubectl("get pods -A -l nodeherd.io/operation --field-selector=spec.nodeName=w1 -o jsonpath={..phase}")
        },
        "Succeeded",
    );
    server = site.serve();
    eventually(|| site.steps("w1"), "check run verify");
    drop(server);
    server = site.serve();
    assert_eq!(site.cordoned(), "w1");
    site.on("w1", "rm hold-verify");

    site.runs(0, "wait -f herd.yaml");
    assert_eq!(NODES.map(|node| site.steps(node)), ["check run verify"; 3]);
    site.assert_unharmed();
    server.stop();
}
