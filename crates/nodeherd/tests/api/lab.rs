//! What each test has to itself: an empty database, a user, and a cluster that is registered as `prod`.

use std::ops::Deref;
use std::sync::{LazyLock, Mutex};

use nodeherd_lab::{ControlPlane, Kube, Postgres};

use crate::common::Nodeherd;

static POSTGRES: LazyLock<Postgres> = LazyLock::new(|| Postgres::start().unwrap());
/// A cluster has one writer, so tests take turns at control planes rather than share one.
static IDLE: Mutex<Vec<ControlPlane>> = Mutex::new(Vec::new());

/// What a Node with no keys of ours [carries](Lab::carried).
pub const NOTHING: [&str; 0] = [];

/// The cluster is in the project `ours` and has the Magnum labels `a=1` and `b=2`. Its Nodes are `cp`,
/// which is of the control plane, `cpu-1`, and `gpu-1` and `gpu-2`, which have `accelerator=nvidia`.
pub struct Lab {
    pub user: Nodeherd,
    pub database_url: Option<String>,
    pub plane: Borrowed,
}

impl Lab {
    pub fn on_sqlite() -> Self {
        Self::new(None)
    }

    pub fn on_postgres() -> Self {
        Self::new(POSTGRES.new_database().unwrap().into())
    }

    fn new(database_url: Option<String>) -> Self {
        let user = database_url.iter().fold(Nodeherd::new(), |user, url| {
            user.env("NODEHERD_DATABASE_URL", url).env("NODEHERD_KEY_FILE", "key")
        });
        let lab = Self { user, database_url, plane: Borrowed::new() };
        lab.kube().add_node("cp", &[("node-role.kubernetes.io/control-plane", "")]).unwrap();
        lab.kube().add_node("cpu-1", &[]).unwrap();
        lab.add_gpu_node("gpu-1");
        lab.add_gpu_node("gpu-2");
        let kubeconfig = lab.plane.kubeconfig().to_str().unwrap();
        lab.user.ok(&[
            "cluster",
            "add",
            "prod",
            "--kubeconfig",
            kubeconfig,
            "--project=ours",
            "--labels=a=1,b=2",
        ]);
        lab
    }

    pub fn kube(&self) -> &Kube {
        self.plane.api()
    }

    pub fn add_gpu_node(&self, name: &str) {
        self.kube().add_node(name, &[("accelerator", "nvidia")]).unwrap();
    }

    /// A worker's labels and then its taints, each sorted, without `accelerator` and our bookkeeping.
    pub fn carried(&self, node: &str) -> Vec<String> {
        let labels = self.kube().labels(node).unwrap().into_iter();
        let labels = labels.filter(|(key, _)| key != "accelerator" && key != "nodeherd.io/nodegroup");
        let mut taints = self.kube().taints(node).unwrap();
        taints.sort();
        labels.map(|(key, value)| format!("{key}={value}")).chain(taints).collect()
    }
}

/// A control plane with no Nodes and no Lease. It goes back to the pool unless its test fails.
pub struct Borrowed(Option<ControlPlane>);

impl Borrowed {
    pub fn new() -> Self {
        let idle = IDLE.lock().unwrap().pop();
        let plane = idle.unwrap_or_else(|| ControlPlane::start().unwrap());
        plane.api().delete("/api/v1/nodes").unwrap();
        let leases = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases";
        plane.api().delete(&format!("{leases}?fieldSelector=metadata.name=nodeherd")).unwrap();
        Self(Some(plane))
    }
}

impl Deref for Borrowed {
    type Target = ControlPlane;

    fn deref(&self) -> &ControlPlane {
        self.0.as_ref().unwrap()
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            IDLE.lock().unwrap().extend(self.0.take());
        }
    }
}
