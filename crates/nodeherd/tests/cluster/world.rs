//! A cluster and its operator.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use nodeherd_lab::{ControlPlane, Kube};
use serde_json::{Value, json};

use crate::common::{Nodeherd, Output, eventually, group};

pub const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/nodeherd";
pub const FILE: &str = "groups.yaml";
pub const TAINT: &str = "dedicated=gpu:NoSchedule";
/// The header without which the API hides node groups, as Magnum's does.
pub const LATEST: (&str, &str) = ("OpenStack-API-Version", "container-infra latest");
pub const NONE: [&str; 0] = [];

/// Starting a control plane costs more than most tests, so they take turns on a few.
static IDLE: Mutex<Vec<Arc<ControlPlane>>> = Mutex::new(Vec::new());

/// The group that most tests declare.
pub fn gpu() -> String {
    gpu_with("")
}

pub fn gpu_with(more: &str) -> String {
    group(
        "gpu",
        &format!("selector: chip=gpu, nodeLabels: {{workload: gpu}}, nodeTaints: ['{TAINT}'], {more}"),
    )
}

/// A cluster that no other test is using, and a user whose `KUBECONFIG` names it. It is registered as `lab`.
pub struct World {
    pub user: Nodeherd,
    pub lab: Arc<ControlPlane>,
    is_reusable: bool,
}

impl World {
    /// For a test that changes only Nodes, the Lease and the rights of users that it alone names.
    pub fn new() -> Self {
        let idle = IDLE.lock().unwrap().pop();
        let lab = idle.unwrap_or_else(|| Arc::new(ControlPlane::start().unwrap()));
        lab.api().delete("/api/v1/nodes").unwrap();
        lab.api().request("DELETE", LEASE, "", None).unwrap();
        Self::on(lab, true)
    }

    /// For a test that needs an untouched cluster, or spoils it.
    pub fn disposable() -> Self {
        Self::on(Arc::new(ControlPlane::start().unwrap()), false)
    }

    pub fn on(lab: Arc<ControlPlane>, is_reusable: bool) -> Self {
        Self { user: Nodeherd::new().env("KUBECONFIG", lab.kubeconfig()), lab, is_reusable }
    }

    /// Another user of the same cluster, with an empty data directory.
    pub fn colleague(&self) -> Self {
        Self::on(self.lab.clone(), false)
    }

    /// The same cluster with no Nodes and no Lease, and a new user.
    pub fn start_over(&self) -> Self {
        self.api().delete("/api/v1/nodes").unwrap();
        self.api().request("DELETE", LEASE, "", None).unwrap();
        self.colleague()
    }

    /// Runs a command whose words have no spaces, and which must exit with `code`.
    #[track_caller]
    pub fn runs(&self, code: i32, command: &str) -> Output {
        self.user.exits(code, &command.split(' ').collect::<Vec<_>>())
    }

    /// Writes the file `name`: a kubeconfig with a new token of a service account that may do anything. Deleting
    /// the returned path revokes the token.
    pub fn issue_kubeconfig(&self, name: &str, account: &str) -> String {
        let accounts = "/api/v1/namespaces/default/serviceaccounts";
        self.api().create(accounts, &json!({"metadata": {"name": account}})).unwrap();
        let everything = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]);
        self.api().grant(&format!("system:serviceaccount:default:{account}"), everything).unwrap();
        let issued = self.api().create(&format!("{accounts}/{account}/token"), &json!({"spec": {}})).unwrap();
        let kubeconfig = self.lab.kubeconfig_with_token(issued["status"]["token"].as_str().unwrap());
        self.user.write(name, std::fs::read(kubeconfig).unwrap());
        format!("{accounts}/{account}")
    }

    /// The messages of the Events with this reason.
    pub fn events(&self, reason: &str) -> String {
        let events = self.api().get(&format!("/api/v1/events?fieldSelector=reason={reason}")).unwrap();
        events["items"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|event| [event["message"].as_str().unwrap(), "\n"])
            .collect()
    }

    /// A colleague with a file `token`, which is for the project `default`.
    pub fn tenant(&self) -> Self {
        let (tenant, made) =
            (self.colleague(), self.user.json(&["token", "create", "t", "--project", "default"]));
        tenant.user.write("token", made["token"].as_str().unwrap());
        tenant
    }

    pub fn api(&self) -> &Kube {
        self.lab.api()
    }

    /// Registers a Node, with labels written as `a=1,b=2`.
    pub fn node(&self, name: &str, labels: &str) -> &Self {
        let labels: Vec<_> = labels.split(',').filter_map(|pair| pair.split_once('=')).collect();
        self.api().add_node(name, &labels).unwrap();
        self
    }

    pub fn patch(&self, node: &str, changes: &Value) {
        self.api().merge_patch(&format!("/api/v1/nodes/{node}"), changes).unwrap();
    }

    pub fn label(&self, node: &str, key: &str, value: Option<&str>) {
        self.api().label(node, key, value).unwrap();
    }

    pub fn annotate(&self, node: &str, key: &str, value: Option<&str>) {
        self.patch(node, &json!({"metadata": {"annotations": {key: value}}}));
    }

    /// A Node's labels as `a=1,b=2`, without those under `nodeherd.io/`.
    pub fn labels(&self, node: &str) -> String {
        let labels = self.api().labels(node).unwrap();
        let plain = labels.iter().filter(|(key, _)| !key.starts_with("nodeherd.io/"));
        plain.map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(",")
    }

    /// A Node's taints, sorted.
    pub fn taints(&self, node: &str) -> Vec<String> {
        let mut taints = self.api().taints(node).unwrap();
        taints.sort();
        taints
    }

    pub fn is_cordoned(&self, node: &str) -> bool {
        self.api().get(&format!("/api/v1/nodes/{node}")).unwrap()["spec"]["unschedulable"] == true
    }

    /// Has a Node say that it is Ready, as its kubelet would.
    pub fn make_ready(&self, node: &str) {
        self.patch(
            &format!("{node}/status"),
            &json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}}),
        );
    }

    /// The group that a Node is labelled with, or nothing.
    pub fn group_of(&self, node: &str) -> String {
        self.api().labels(node).unwrap().remove("nodeherd.io/nodegroup").unwrap_or_default()
    }

    /// The Node's row in `node list`.
    pub fn listed(&self, node: &str) -> Value {
        let nodes = self.user.json(&["node", "list", "lab"]);
        nodes.as_array().unwrap().iter().find(|row| row["name"] == node).unwrap().clone()
    }

    /// The names that `NOUN list lab` shows.
    pub fn names(&self, noun: &str) -> Vec<String> {
        let rows = self.user.json(&[noun, "list", "lab"]);
        let mut names: Vec<_> =
            rows.as_array().unwrap().iter().map(|row| row["name"].as_str().unwrap().to_owned()).collect();
        names.sort();
        names
    }

    pub fn writes(&self) -> u64 {
        self.api().node_writes().unwrap()
    }

    /// Every Node's labels, annotations and taints, as the API server has them.
    pub fn snapshot(&self) -> BTreeMap<String, Value> {
        let entry = |node: &Value| {
            let (metadata, taints) = (&node["metadata"], &node["spec"]["taints"]);
            let keys = json!({"labels": metadata["labels"], "annotations": metadata["annotations"], "taints": taints});
            (metadata["name"].as_str().unwrap().to_owned(), keys)
        };
        self.api().nodes().unwrap().iter().map(entry).collect()
    }

    /// The Lease's `spec`, or null.
    pub fn lease(&self) -> Value {
        self.api().request("GET", LEASE, "", None).unwrap().1["spec"].take()
    }

    /// The Lease's holder, or nothing.
    pub fn holder(&self) -> String {
        self.lease()["holderIdentity"].as_str().unwrap_or_default().to_owned()
    }

    /// Waits for the holder to renew, which shows that it was alive in the meantime.
    pub fn await_renewal(&self) {
        let before = self.lease()["renewTime"].take();
        eventually(|| self.lease()["renewTime"] != before, true);
    }

    /// Saves `file`, and runs a command such as `apply --prune` on it, which must exit with `code`.
    #[track_caller]
    pub fn exits(&self, code: i32, command: &str, file: &str) -> Output {
        self.user.write(FILE, file);
        self.user.exits(code, &command.split(' ').chain(["-f", FILE]).collect::<Vec<_>>())
    }

    /// The plan that a successful apply printed.
    #[track_caller]
    pub fn apply(&self, file: &str) -> String {
        self.exits(0, "apply", file).stdout
    }

    #[track_caller]
    pub fn plan(&self, file: &str) -> String {
        self.exits(0, "plan", file).stdout
    }
}

/// Puts approval codes on an object of a file.
pub fn approved(file: &str, name: &str, codes: &str) -> String {
    file.replacen(
        &format!("{{name: {name}}}"),
        &format!("{{name: {name}, annotations: {{nodeherd.io/approve: '{codes}'}}}}"),
        1,
    )
}

impl Drop for World {
    fn drop(&mut self) {
        if self.is_reusable && !std::thread::panicking() {
            IDLE.lock().unwrap().push(self.lab.clone());
        }
    }
}
