//! One cluster and one server for all tests, with hostile text wherever a user can put some.

use std::sync::LazyLock;

use nodeherd_core::hosts::instance::Entry;
use nodeherd_core::hosts::{Endpoint, Fleet, GroupEdit, HostEdit};
use nodeherd_lab::{ControlPlane, free_port};
use nodeherd_store::{Location, Store};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::common::{Nodeherd, Server, permit};

/// Markup that would run, a way out of an attribute, the syntax of URLs, and a right-to-left override.
pub const HOSTILE: &str =
    "\"'><img src=x onerror=alert(1)><script>alert(2)</script>&amp;/../?#%41\u{202e}gpj";
/// How that must read on a page.
pub const SPELT: &str =
    r#""'><img src=x onerror=alert(1)><script>alert(2)</script>&amp;/../?#%41\u{202e}gpj"#;
/// It stands in the user data of the group `made`.
pub const SECRET: &str = "hunter2-in-user-data";

/// The cluster `c HOSTILE` is in the project `shop`, and has these Nodes:
///
/// | Node | Group | Besides |
/// |---|---|---|
/// | `cp` | `default-master` | |
/// | `gpu-1`, `gpu-2` | `g HOSTILE` | `gpu-2` matches `spot` too, and has the pod `trainer` |
/// | `web-1`, `web-2` | `web` | `web-1` matches the rule `r HOSTILE` |
/// | `live-1`, `live-2` | `live` | Only the test of progress changes them |
pub struct Site {
    pub server: Server,
    pub user: Nodeherd,
    pub lab: ControlPlane,
}

pub static SITE: LazyLock<Site> = LazyLock::new(Site::start);

pub fn hostile(start: &str) -> String {
    format!("{start} {HOSTILE}")
}

pub fn escaped(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

/// The path of a page of the cluster.
pub fn page(rest: &str) -> String {
    format!("/console/clusters/{}{rest}", escaped(&hostile("c")))
}

pub fn object(kind: &str, name: &str, spec: Value) -> Value {
    let mut object = json!({"apiVersion": "nodeherd.io/v1", "kind": kind, "metadata": {"name": name}});
    object["spec"] = spec;
    object
}

/// Enrolling a host takes its LXD, so these go straight into the store. They are offline, and so their
/// instances are listed from the index.
async fn add_hosts(url: &str) {
    let store = Store::open(&Location::from_url(url).unwrap()).await.unwrap();
    let mut write = store.begin().await.unwrap();
    let before = write.fleet().await.unwrap();
    let mut after = Fleet::clone(&before);
    for (name, digits) in [("fast-1", "11"), ("slow-1", "22")] {
        let url = format!("https://127.0.0.1:{}", free_port().unwrap());
        after
            .add_host(name, Endpoint { url, fingerprint: digits.repeat(32), member: None }, "x86_64".into())
            .unwrap();
    }
    let fast = GroupEdit { description: Some(hostile("hg")), members: Some(vec!["fast-1".into()]) };
    after.add_group("fast", fast).unwrap();
    after.edit_host("fast-1", HostEdit { description: Some(hostile("h")), ..HostEdit::default() }).unwrap();
    let host = after.host("fast-1").unwrap().0;
    write.save_fleet(permit().cover_hosts(before, after).unwrap()).await.unwrap();
    for (project, name) in [("shop", "till"), ("default", "ledger")] {
        write
            .put_instance(&Entry { host, address: (project.into(), name.into()), reserved_at: None })
            .await
            .unwrap();
    }
    write.commit().await.unwrap();
    store.close().await;
}

impl Site {
    fn start() -> Self {
        let (lab, user) = (ControlPlane::start().unwrap(), Nodeherd::new());
        let nodes: [(&str, &[(&str, &str)]); 7] = [
            ("cp", &[("node-role.kubernetes.io/control-plane", ""), ("chip", "gpu")]),
            ("gpu-1", &[("chip", "gpu")]),
            ("gpu-2", &[("chip", "gpu"), ("capacity", "spot"), ("team", "ml")]),
            ("web-1", &[("rack", "a")]),
            ("web-2", &[("rack", "b")]),
            ("live-1", &[]),
            ("live-2", &[]),
        ];
        for (name, labels) in nodes {
            lab.api().add_node(name, labels).unwrap();
        }
        lab.api().add_pod("trainer", json!({"nodeName": "gpu-2"})).unwrap();
        let running = json!({"status": {"phase": "Running"}});
        lab.api().merge_patch("/api/v1/namespaces/default/pods/trainer/status", &running).unwrap();

        let url = format!("sqlite://{}/store.db", user.dir().display());
        let user = user.env("NODEHERD_DATABASE_URL", &url).env("NODEHERD_KEY_FILE", "nodeherd.key");
        let site = Self { server: user.serve(&[]), user, lab };
        let kubeconfig = site.lab.kubeconfig().to_str().unwrap();
        site.user.ok(&["project", "create", "shop"]);
        site.user.ok(&["cluster", "add", &hostile("c"), "--kubeconfig", kubeconfig, "--project", "shop"]);

        let gpu = |driver: &str| {
            let labels = json!({"workload": "gpu", "driver": driver});
            let spec = json!({"selector": "chip=gpu", "priority": 5, "nodeLabels": labels, "nodeTaints": ["dedicated=gpu:NoSchedule"]});
            object("NodeGroup", &hostile("g"), spec)
        };
        let made = json!({
            "driver": {"lxd": {}},
            "nodeCount": 0,
            "bootstrap": {"cloudInit": format!("#cloud-config\nruncmd: [echo {SECRET}]\n")},
            "machineLabels": [{"name": "note", "value": hostile("m")}],
        });
        site.apply(
            &[
                gpu("old"),
                object("NodeGroup", "spot", json!({"selector": "capacity=spot"})),
                object("NodeGroup", "web", json!({"nodes": ["web-*"], "nodeLabels": {"workload": "web"}})),
                object("NodeGroup", "live", json!({"nodes": ["live-*"], "nodeLabels": {"step": "one"}})),
                object("NodeRule", &hostile("r"), json!({"selector": "rack=a", "nodeLabels": {"row": "1"}})),
            ],
            &[],
        );
        site.apply(&[gpu("new")], &[]);
        site.apply(&[object("NodeGroup", "made", made)], &["--no-wait"]);
        // Only now, since a group that makes machines is not stored while a host has never been listed.
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(add_hosts(&url));
        site.user.ok(&["project", "set", "shop", "restricted=true", "restricted.cluster.groups=fast"]);
        site
    }

    pub fn apply(&self, objects: &[Value], flags: &[&str]) {
        let file = self.user.write(
            &format!("{}.json", free_port().unwrap()),
            json!({"kind": "List", "items": objects}).to_string(),
        );
        self.user
            .ok(&[&["apply", "-f", file.to_str().unwrap(), "--cluster", &hostile("c"), "--yes"], flags]
                .concat());
    }

    /// Makes a token and returns its secret.
    pub fn token(&self, name: &str, flags: &[&str]) -> String {
        self.user.ok(&[&["token", "create", name], flags].concat()).trim().into()
    }
}
