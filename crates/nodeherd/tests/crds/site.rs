//! A cluster with the CRDs, and someone who has only kubectl.

use std::process::Command;

use nodeherd_lab::{ControlPlane, Kube, free_port, tools};
use serde_json::{Value, json};

use crate::common::{Nodeherd, Output, Server, eventually, group};

pub const FILE: &str = "objects.yaml";
pub const TAINT: &str = "dedicated=gpu:NoSchedule";
pub const EVICTING: &str = "dedicated=gpu:NoExecute";

/// The group of the Node `g1`.
pub fn gpu(version: &str, taint: &str) -> String {
    group("gpu", &format!("selector: chip=gpu, nodeLabels: {{v: {version}}}, nodeTaints: ['{taint}']"))
}

/// The cluster `lab`, with the Nodes `g1`, which has `chip=gpu`, and `w1`.
pub struct Site {
    pub kubectl: Nodeherd,
    pub lab: ControlPlane,
}

/// A server, with a store that ends with it.
pub struct Pod {
    pub server: Server,
    pub user: Nodeherd,
}

impl Site {
    pub fn new() -> Self {
        let site = Self::without_crds();
        site.install_crds();
        site
    }

    pub fn without_crds() -> Self {
        let lab = ControlPlane::start().unwrap();
        lab.api().add_node("g1", &[("chip", "gpu")]).unwrap();
        lab.api().add_node("w1", &[]).unwrap();
        let kubectl = Nodeherd::through(&Command::new(tools::program("kubectl").unwrap()));
        Self { kubectl: kubectl.env("KUBECONFIG", lab.kubeconfig()), lab }
    }

    pub fn install_crds(&self) {
        self.kubectl.write("crds.yaml", self.user().ok(&["generate", "crds"]));
        self.runs(0, "apply --server-side -f crds.yaml");
        eventually(
            || {
                ["nodegroups", "noderules", "nodeoperations"]
                    .map(|kind| self.kubectl.run(&["get", kind]).code)
            },
            [Some(0); 3],
        );
    }

    /// Someone with nodeherd, an admin's kubeconfig and an empty data directory.
    pub fn user(&self) -> Nodeherd {
        Nodeherd::new().env("KUBECONFIG", self.lab.kubeconfig())
    }

    pub fn serve(&self) -> Pod {
        Self::serve_as(self.user(), &[])
    }

    pub fn serve_as(user: Nodeherd, flags: &[&str]) -> Pod {
        Pod { server: user.serve(&[&["--crds", "--installation", "chart"], flags].concat()), user }
    }

    /// Returns once the API server asks the webhook.
    pub fn serve_with_webhook(&self) -> Pod {
        let url = format!("https://127.0.0.1:{}", free_port().unwrap());
        let pod = Self::serve_as(self.user(), &["--webhook-url", &url]);
        self.kubectl.write("probe.yaml", group("probe", "nodeTaints: [a]"));
        let probe = || self.kubectl.run(&["apply", "--dry-run=server", "-f", "probe.yaml"]).stderr;
        eventually(|| probe().contains("denied the request"), true);
        pod
    }

    /// Runs kubectl with words that have no spaces.
    #[track_caller]
    pub fn runs(&self, code: i32, command: &str) -> Output {
        self.kubectl.exits(code, &command.split(' ').collect::<Vec<_>>())
    }

    /// Saves objects, and runs a command of kubectl's on them.
    #[track_caller]
    pub fn sends(&self, code: i32, command: &str, objects: &str) -> Output {
        self.kubectl.write(FILE, objects);
        self.runs(code, &format!("{command} -f {FILE}"))
    }

    /// Applies objects, and waits until they are Ready.
    #[track_caller]
    pub fn declare(&self, objects: &str) {
        self.sends(0, "apply", objects);
        self.runs(0, &format!("wait --for=condition=Ready --timeout=100s -f {FILE}"));
    }

    /// An object such as `nodegroups/gpu`.
    pub fn object(&self, name: &str) -> Value {
        self.api().get(&format!("/apis/nodeherd.io/v1/{name}")).unwrap()
    }

    /// Waits until an object's present spec is in this state, and returns its message.
    #[track_caller]
    pub fn reaches(&self, name: &str, state: &str) -> String {
        let mut object = Value::Null;
        let mut look = || {
            object = self.object(name);
            let is_current = object["status"]["observedGeneration"] == object["metadata"]["generation"];
            (is_current && object["status"]["state"] == state).then_some(()).ok_or(object["status"].clone())
        };
        eventually(&mut look, Ok(()));
        object["status"]["conditions"][0]["message"].as_str().unwrap().to_owned()
    }

    /// A Node's label `v`, and its taints.
    pub fn carried(&self, node: &str) -> String {
        let version = self.api().labels(node).unwrap().remove("v");
        version.into_iter().chain(self.api().taints(node).unwrap()).collect::<Vec<_>>().join(" ")
    }

    pub fn node_writes(&self) -> u64 {
        self.api().node_writes().unwrap()
    }

    /// Waits for the server to renew its Lease twice, so that whatever it meant to do is done.
    pub fn settle(&self) {
        let path = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/nodeherd";
        let renewed = || self.api().get(path).unwrap_or_default()["spec"]["renewTime"].take();
        for _ in 0..2 {
            let before = renewed();
            eventually(|| renewed() != before, true);
        }
    }

    /// A Deployment that only Nodes with `v=1a` can run, and a pod on `g1`.
    pub fn add_workloads(&self) {
        let tolerations = json!([{"key": "dedicated", "operator": "Exists", "effect": "NoSchedule"}]);
        let pod = json!({"nodeSelector": {"v": "1a"}, "tolerations": tolerations, "containers": [{"name": "main", "image": "none"}]});
        let template = json!({"metadata": {"labels": {"app": "train"}}, "spec": pod});
        let spec = json!({"selector": {"matchLabels": {"app": "train"}}, "template": template});
        let deployments = "/apis/apps/v1/namespaces/default/deployments";
        self.api().create(deployments, &json!({"metadata": {"name": "train"}, "spec": spec})).unwrap();
        self.api()
            .add_pod("notebook", json!({"nodeName": "g1", "terminationGracePeriodSeconds": 0}))
            .unwrap();
    }

    pub fn api(&self) -> &Kube {
        self.lab.api()
    }
}
