//! A server for a [`Lab`], and a client that sees headers too.

use reqwest::blocking::{Client, RequestBuilder};
use reqwest::header::HeaderMap;
use serde_json::{Value, json};

use crate::common::{Server, TIMEOUT, assert_says, eventually};
use crate::lab::Lab;

pub const CLUSTER: &str = "/v1/clusters/prod";
pub const GROUPS: &str = "/v1/clusters/prod/nodegroups";
pub const VERSION: &str = "OpenStack-API-Version";
/// What the Nodes of the group that [`Site::add_gpu`] makes carry.
pub const GPU_KEYS: [&str; 2] = ["tier=gold", "dedicated=gpu:NoSchedule"];

pub struct Site {
    pub server: Server,
    http: Client,
}

impl Lab {
    /// Starts a server, and returns once it has looked at the Nodes.
    pub fn serve(&self) -> Site {
        self.serve_with(&[])
    }

    pub fn serve_with(&self, flags: &[&str]) -> Site {
        let site = Site::new(self.user.serve(flags));
        site.await_status("default-master", "CREATE_COMPLETE");
        site
    }
}

pub fn group_path(group: &str) -> String {
    format!("{GROUPS}/{group}")
}

/// A patch of one `replace`.
pub fn replace(path: &str, value: impl Into<Value>) -> Value {
    json!([{"op": "replace", "path": path, "value": value.into()}])
}

/// A request to plan or apply the rule `rack`.
pub fn rack_in(cluster: &str) -> Value {
    let spec = json!({"nodes": ["cpu-1"], "nodeLabels": {"rack": "r1"}});
    let rule = json!({
        "apiVersion": "nodeherd.io/v1", "kind": "NodeRule", "metadata": {"name": "rack"}, "spec": spec,
    });
    json!({"cluster": cluster, "objects": [rule]})
}

/// One field of each item of a list.
pub fn column(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

/// Asserts that `body` has each field of `expected`, with that value.
#[track_caller]
pub fn assert_has(body: &Value, expected: &Value) {
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(body.get(field), Some(value), "{field} of {body}");
    }
}

impl Site {
    pub fn new(server: Server) -> Self {
        Self {
            server,
            http: Client::builder().no_proxy().tls_certs_only([]).timeout(TIMEOUT).build().unwrap(),
        }
    }

    /// A request with no token and no microversion.
    pub fn bare(&self, method: &str, path: &str) -> RequestBuilder {
        self.http.request(method.parse().unwrap(), format!("{}{path}", self.server.url))
    }

    pub fn with_token(&self, token: &str, method: &str, path: &str) -> RequestBuilder {
        self.bare(method, path).header("X-Auth-Token", token).header(VERSION, "container-infra latest")
    }

    pub fn admin(&self, method: &str, path: &str) -> RequestBuilder {
        self.with_token(&self.server.token, method, path)
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.admin("GET", path).reply().is(200)
    }

    #[track_caller]
    pub fn group(&self, group: &str) -> Value {
        self.get(&group_path(group))
    }

    pub fn create(&self, body: &Value) -> Reply {
        self.admin("POST", GROUPS).json(body).reply()
    }

    pub fn patch(&self, group: &str, operations: &Value) -> Reply {
        self.admin("PATCH", &group_path(group)).json(operations).reply()
    }

    pub fn delete(&self, group: &str) -> Reply {
        self.admin("DELETE", &group_path(group)).reply()
    }

    /// Makes the group `gpu` of the two GPU Nodes, and returns it once it is complete.
    pub fn add_gpu(&self) -> Value {
        self.create(&json!({
            "name": "gpu",
            "selector": "accelerator=nvidia",
            "node_labels": {"tier": "gold"},
            "node_taints": [{"key": "dedicated", "value": "gpu", "effect": "NoSchedule"}],
        }))
        .is(202);
        self.await_status("gpu", "CREATE_COMPLETE");
        self.group("gpu")
    }

    pub fn add_rack(&self) {
        self.admin("POST", "/v1/apply").json(&rack_in("prod")).reply().is(200);
    }

    /// Makes a token and returns its secret.
    pub fn add_token(&self, body: &Value) -> String {
        self.admin("POST", "/v1/tokens").json(body).reply().is(201)["token"].as_str().unwrap().into()
    }

    #[track_caller]
    pub fn await_status(&self, group: &str, status: &str) {
        eventually(|| self.group(group)["status"].take(), status);
    }

    #[track_caller]
    pub fn await_gone(&self, group: &str) {
        eventually(|| self.admin("GET", &group_path(group)).reply().status, 404);
    }

    /// Differs after any write: each one to a cluster raises its generation.
    pub fn stored(&self) -> Value {
        json!([
            self.get(&format!("{CLUSTER}/progress"))["generation"],
            column(&self.get("/v1/clusters")["clusters"], "uuid"),
            column(&self.get(GROUPS)["nodegroups"], "uuid"),
            self.get("/v1/tokens"),
        ])
    }
}

#[derive(Debug)]
pub struct Reply {
    /// The method, URL and start of the body, for the message of a failed assertion.
    pub request: String,
    pub status: u16,
    pub headers: HeaderMap,
    /// A string, if it is not JSON.
    pub body: Value,
}

pub trait Ask {
    fn reply(self) -> Reply;
}

impl Ask for RequestBuilder {
    fn reply(self) -> Reply {
        let (client, request) = self.build_split();
        let request = request.unwrap();
        let sent =
            String::from_utf8_lossy(request.body().and_then(|body| body.as_bytes()).unwrap_or_default());
        let shown = format!("{} {} {sent:.300}", request.method(), request.url());
        let response = client.execute(request).unwrap_or_else(|error| panic!("{shown}: {error:?}"));
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let text = response.text().unwrap();
        Reply { request: shown, status, headers, body: serde_json::from_str(&text).unwrap_or(text.into()) }
    }
}

impl Reply {
    /// The body of a reply that must have this status.
    #[track_caller]
    pub fn is(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}\n{}", self.request, self.body);
        self.body.clone()
    }

    /// Asserts a failure in Magnum's shape, whose title holds each of `parts`.
    #[track_caller]
    pub fn is_refusal(&self, status: u16, parts: &[&str]) {
        let error = &self.is(status)["errors"][0];
        let title = error["title"].as_str().unwrap_or_else(|| panic!("no title in {self:?}"));
        assert_has(error, &json!({"status": status, "code": "client", "links": []}));
        assert_ne!(error["request_id"], "");
        assert_says(title, parts);
    }

    /// All values of a header, one to a line.
    pub fn header(&self, name: &str) -> String {
        self.headers.get_all(name).iter().map(|value| value.to_str().unwrap()).collect::<Vec<_>>().join("\n")
    }
}
