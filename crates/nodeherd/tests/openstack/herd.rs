//! A cluster whose groups make servers. Its requests reach Nova through a relay, which a test can
//! meddle with, and which registers the Nodes.

use std::sync::Arc;

use nodeherd_lab::stub::{Reply, Request, Stub};
use nodeherd_lab::{ControlPlane, Joiner, OpenStack};
use serde_json::{Value, json};

use crate::cloud::{lab, nova};
use crate::common::{Nodeherd, group, object};

pub const APPLY: [&str; 4] = ["apply", "-f", "herd.yaml", "--yes"];
pub const CREATE: &str = "POST /v2.1/servers";

pub struct Herd {
    pub user: Nodeherd,
    pub relay: Stub,
    pub plane: ControlPlane,
    joiner: Arc<Joiner>,
    technical_id: &'static str,
}

pub fn forward(request: &Request) -> Option<Reply> {
    request.forward(lab().nova_url())
}

/// The inside of a `driver`, with `more` among its settings.
pub fn driver(more: &str) -> String {
    format!(
        "{{openstack: {{cloudsFile: clouds.yaml, cloud: lab, networks: [{}], {more}}}}}",
        OpenStack::NETWORK_ID
    )
}

impl Herd {
    pub fn new(technical_id: &'static str) -> Self {
        Self::with(technical_id, "demo", forward)
    }

    pub fn with(
        technical_id: &'static str,
        login: &str,
        relay: impl Fn(&Request) -> Option<Reply> + Send + Sync + 'static,
    ) -> Self {
        let (mut cloud, plane) = (lab().login(login, "demo"), ControlPlane::start().unwrap());
        let joiner = Arc::new(Joiner::new(plane.api()).unwrap());
        let reader = joiner.clone();
        let relay = Stub::start(move |request| relay(request).inspect(|reply| reader.notice(reply).unwrap()))
            .unwrap();
        cloud["compute_endpoint_override"] = json!(relay.url());
        let user = Nodeherd::new();
        let secure = json!({"auth": {"password": cloud["auth"]["password"].take()}});
        user.write("clouds.yaml", json!({"clouds": {"lab": cloud}}).to_string());
        user.write("secure.yaml", json!({"clouds": {"lab": secure}}).to_string());
        Self { user, relay, plane, joiner, technical_id }
    }

    /// The cluster `cloud`, and one group.
    pub fn file(&self, name: &str, spec: &str) -> String {
        let cluster = format!(
            "kubeconfig: {}, technicalId: {}, flavorId: m1.small, imageId: {}, driver: {}",
            self.plane.kubeconfig().display(),
            self.technical_id,
            OpenStack::IMAGE_ID,
            driver("")
        );
        object("Cluster", "cloud", &cluster) + &group(name, &format!("cluster: cloud, {spec}"))
    }

    pub fn declare(&self, name: &str, spec: &str) {
        self.user.write("herd.yaml", self.file(name, spec));
    }

    #[track_caller]
    pub fn apply(&self, name: &str, spec: &str) {
        self.declare(name, spec);
        self.user.ok(&APPLY);
    }

    /// The servers that bear the cluster's tag, newest first.
    pub fn servers(&self) -> Vec<Value> {
        self.joiner.servers(&nova("GET", "/servers/detail", &Value::Null))
    }

    #[track_caller]
    pub fn only_server(&self) -> Value {
        let [server] = self.servers().try_into().unwrap();
        server
    }

    /// What Nova has been asked to change.
    pub fn writes(&self) -> Vec<String> {
        let is_about_servers =
            |request: &&Request| request.method != "GET" && !request.target.contains("os-server-groups");
        self.relay.requests().iter().filter(is_about_servers).map(Request::line).collect()
    }

    pub fn nodes(&self) -> Vec<Value> {
        self.plane.api().nodes().unwrap().iter().map(|node| node["metadata"]["name"].clone()).collect()
    }
}
