//! Who is kept out of what. The routes come from the served OpenAPI document, so none can be forgotten.

use serde_json::{Value, json};

use crate::lab::Lab;
use crate::site::{Ask, Reply, Site, VERSION, rack_in, replace};

on_both_databases!(
    every_route_but_the_public_ones_refuses_a_missing_or_unknown_token,
    no_route_tells_another_project_that_the_cluster_exists,
    a_read_only_token_reads_and_plans_but_never_writes,
);

const PUBLIC: [&str; 6] = [
    "GET /",
    "GET /healthz",
    "GET /readyz",
    "GET /v1",
    "POST /admission/{cluster}",
    "POST /admission/{cluster}/objects",
];
/// What any tenant may ask for. Every other route must refuse one who owns nothing.
const FOR_ANY_TENANT: [&str; 5] =
    ["GET /v1/clusters", "GET /v1/export", "GET /v1/openapi.json", "GET /v1/status", "POST /v1/sign-in"];
const POSTS_THAT_ONLY_READ: [&str; 1] = ["POST /v1/plan"];

struct Route {
    /// Such as `GET /v1/clusters/{cluster}`.
    name: String,
    is_public: bool,
}

impl Route {
    /// A body that would be taken from the right caller, so that a refusal is not about the body.
    fn body(&self, cluster: &str) -> Option<Value> {
        Some(match self.name.as_str() {
            "POST /v1/plan" | "POST /v1/apply" => rack_in(cluster),
            "POST /v1/clusters" => json!({"name": cluster, "kubeconfig": "kind: Config"}),
            "POST /v1/clusters/{cluster}/actions/resize" => json!({"node_count": 1}),
            "POST /v1/clusters/{cluster}/nodegroups" | "POST /v1/tokens" => json!({"name": "new"}),
            name if name.starts_with("PATCH") => replace("/priority", 1),
            name if name.starts_with("GET") || name.starts_with("DELETE") => return None,
            _ => json!({}),
        })
    }

    fn ask(&self, site: &Site, token: Option<&str>, cluster: &str) -> Reply {
        let (method, template) = self.name.split_once(' ').unwrap();
        let segments = template.split('/').map(|segment| match segment {
            "{cluster}" => cluster,
            "{rule}" => "rack",
            "{operation}" => "patch",
            "{token}" => "spare",
            "{node}" => "gpu-1",
            _ if segment.starts_with('{') => "gpu",
            _ => segment,
        });
        let mut request = site.bare(method, &segments.collect::<Vec<_>>().join("/"));
        if let Some(token) = token {
            request = request.bearer_auth(token);
        }
        if let Some(body) = self.body(cluster) {
            request = request.json(&body);
        }
        request.header(VERSION, "container-infra latest").reply()
    }
}

/// Gives every route something to act on, checks each, and asserts that nothing was changed.
fn for_every_route(site: &Site, check: impl Fn(&Route)) {
    site.add_rack();
    let spec = json!({"nodes": ["none"], "image": "tools", "run": ["true"]});
    let operation = json!({"apiVersion": "nodeherd.io/v1", "kind": "NodeOperation", "metadata": {"name": "patch"}, "spec": spec});
    site.admin("POST", "/v1/apply").json(&json!({"cluster": "prod", "objects": [operation]})).reply().is(200);
    site.add_token(&json!({"name": "spare"}));
    let before = (site.add_gpu(), site.stored());
    for (path, item) in site.get("/v1/openapi.json")["paths"].as_object().unwrap() {
        for (method, operation) in item.as_object().unwrap() {
            let is_public = operation["security"] == json!([{}]);
            check(&Route { name: format!("{} {path}", method.to_uppercase()), is_public });
        }
    }
    assert_eq!((site.group("gpu"), site.stored()), before);
}

fn every_route_but_the_public_ones_refuses_a_missing_or_unknown_token(lab: &Lab) {
    let site = lab.serve_with(&["--allow-operations"]);
    for_every_route(&site, |route| {
        assert_eq!(route.is_public, PUBLIC.contains(&route.name.as_str()), "is {} public?", route.name);
        for token in [None, Some("nh_unknown")] {
            let reply = route.ask(&site, token, "prod");
            if route.is_public {
                assert_ne!(reply.status, 401, "{}", route.name);
            } else {
                reply.is_refusal(401, &["token"]);
                assert!(reply.header("www-authenticate").starts_with("Bearer"));
            }
        }
    });
}

fn no_route_tells_another_project_that_the_cluster_exists(lab: &Lab) {
    let site = lab.serve_with(&["--allow-operations"]);
    let token = site.add_token(&json!({"name": "stranger", "project": "theirs"}));
    let uuid = site.get("/v1/clusters/prod")["uuid"].as_str().unwrap().to_owned();
    for_every_route(&site, |route| {
        for cluster in ["prod", &uuid] {
            let reply = route.ask(&site, Some(&token), cluster);
            if route.is_public || FOR_ANY_TENANT.contains(&route.name.as_str()) {
                assert!(!reply.body.to_string().contains(&uuid), "{reply:?}");
                continue;
            }
            assert!((400..500).contains(&reply.status), "{reply:?}");
            if route.name.contains("{cluster}") && route.body(cluster) != Some(json!({})) {
                reply.is_refusal(404, &["cluster"]);
            }
            let absent = route.ask(&site, Some(&token), "no-such-cluster");
            let told = |mut body: Value| {
                body["errors"][0]["request_id"].take();
                body.to_string()
            };
            assert_eq!(told(reply.body), told(absent.body).replace("no-such-cluster", cluster));
        }
    });
    let status = site.bare("GET", "/v1/status?cluster=prod").bearer_auth(&token);
    status.header(VERSION, "container-infra latest").reply().is_refusal(404, &["cluster"]);
}

fn a_read_only_token_reads_and_plans_but_never_writes(lab: &Lab) {
    let site = lab.serve_with(&["--allow-operations"]);
    let tokens = [
        json!({"name": "all", "read_only": true}),
        json!({"name": "one", "read_only": true, "project": "ours"}),
    ];
    let tokens = tokens.map(|body| site.add_token(&body));
    for_every_route(&site, |route| {
        for token in tokens.iter().filter(|_| !route.is_public) {
            let reply = route.ask(&site, Some(token), "prod");
            match route.name.as_str() {
                "GET /v1/tokens" | "POST /v1/doctor" => reply.is_refusal(403, &["admin"]),
                "POST /v1/sign-in" => drop(reply.is(201)),
                name if name.ends_with("/undo") => reply.is_refusal(409, &["no earlier revision"]),
                // This server has no files, and a tenant may not learn even that.
                "GET /v1/files" | "GET /v1/audit" | "GET /metrics" if *token == tokens[1] => {
                    reply.is_refusal(403, &["tenant"]);
                }
                name if name.contains("{pod}") => reply.is_refusal(404, &["pod"]),
                "GET /v1/files" => reply.is_refusal(404, &["-f"]),
                name if name.starts_with("GET") || POSTS_THAT_ONLY_READ.contains(&name) => {
                    reply.is(200);
                }
                _ => reply.is_refusal(403, &["read-only"]),
            }
        }
    });
}
