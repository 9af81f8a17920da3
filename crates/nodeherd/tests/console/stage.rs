//! A cluster and a server of a test's own, for what would disturb the shared ones.

use nodeherd_lab::{ControlPlane, free_port};
use serde_json::{Value, json};

use crate::common::{Nodeherd, Server, eventually};
use crate::window::Window;

pub struct Stage {
    pub server: Server,
    pub user: Nodeherd,
    pub lab: ControlPlane,
}

impl Stage {
    /// The cluster `lab`, with so many Nodes named `web-00` and up.
    pub fn new(nodes: usize, flags: &[&str]) -> Self {
        let lab = ControlPlane::builder().apiserver_flag("--allow-privileged").start().unwrap();
        for number in 0..nodes {
            lab.api().add_node(&format!("web-{number:02}"), &[("rack", "r1")]).unwrap();
        }
        let user = Nodeherd::new().env("KUBECONFIG", lab.kubeconfig());
        user.write(
            "served/none.yaml",
            crate::common::rule("served", "nodes: [web-00], nodeLabels: {served: one}"),
        );
        let server = user.serve(flags);
        if !flags.contains(&"-f") {
            user.ok(&["cluster", "add", "lab"]);
        }
        Self { server, user, lab }
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        self.user.ok(&line.split(' ').collect::<Vec<_>>())
    }

    /// Stores some objects, and does not wait for the Nodes.
    #[track_caller]
    pub fn store(&self, objects: &str) {
        let name = format!("{}.yaml", free_port().unwrap());
        self.user.write(&name, objects);
        self.run(&format!("apply -f {name} --cluster lab --yes --no-wait"));
    }

    pub fn settle(&self) {
        eventually(|| self.user.run(&["status"]).code, Some(0));
    }

    pub fn open(&self, path: &str) -> Window {
        Window::at(&self.server, &format!("/console/clusters/lab{path}"))
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}/console/clusters/lab{path}", self.server.url)
    }

    /// Runs pods of one ReplicaSet on a Node.
    pub fn run_pods(&self, app: &str, node: &str, count: usize) {
        let labels = json!({"app": app});
        let spec = json!({"nodeName": node, "containers": [{"name": "main", "image": "none"}]});
        let template = json!({"metadata": {"labels": labels}, "spec": {"containers": spec["containers"]}});
        let set = json!({"metadata": {"name": app}, "spec": {"selector": {"matchLabels": labels}, "template": template}});
        let set = self.lab.api().create("/apis/apps/v1/namespaces/default/replicasets", &set).unwrap();
        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": set["metadata"]["uid"], "controller": true});
        for number in 0..count {
            let name = format!("{app}-{number}");
            let pod = json!({"metadata": {"name": name, "labels": labels, "ownerReferences": [owner]}, "spec": spec});
            self.lab.api().create("/api/v1/namespaces/default/pods", &pod).unwrap();
            let running: Value =
                json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
            self.lab
                .api()
                .merge_patch(&format!("/api/v1/namespaces/default/pods/{name}/status"), &running)
                .unwrap();
        }
    }

    /// Has the API server refuse every eviction of these pods.
    pub fn protect(&self, app: &str) {
        let budget = json!({"metadata": {"name": app}, "spec": {"maxUnavailable": 0, "selector": {"matchLabels": {"app": app}}}});
        let path = "/apis/policy/v1/namespaces/default/poddisruptionbudgets";
        self.lab.api().create(path, &budget).unwrap();
        let status = json!({"observedGeneration": 1, "disruptionsAllowed": 0, "currentHealthy": 1, "desiredHealthy": 1, "expectedPods": 1});
        self.lab.api().merge_patch(&format!("{path}/{app}/status"), &json!({"status": status})).unwrap();
    }
}
