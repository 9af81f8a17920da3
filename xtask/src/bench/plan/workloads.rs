//! Workloads like a web shop's. With its managed fields, a pod lists at about 5 KB.

use serde_json::{Value, json};

/// How many pods each Deployment has.
pub const REPLICAS: usize = 40;
/// The values of the label `team` of [`crate::bench::sample::node`].
pub const TEAMS: usize = 12;
/// Each has a pod on every Node, and tolerates every taint.
pub const DAEMON_SETS: usize = 2;

fn labels(app: &str) -> Value {
    json!({"app.kubernetes.io/name": app, "app.kubernetes.io/version": "1.2.3", "app.kubernetes.io/part-of": "shop"})
}

fn selector(app: &str) -> Value {
    json!({"matchLabels": {"app.kubernetes.io/name": app}})
}

fn owned(name: &str, app: &str, kind: &str) -> Value {
    let owner = json!({"apiVersion": "apps/v1", "kind": kind, "name": app, "uid": format!("{kind}-{app}"), "controller": true});
    json!({"name": name, "labels": labels(app), "ownerReferences": [owner]})
}

fn required(term: &Value) -> Value {
    json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}})
}

fn spec(app: &str) -> Value {
    let env = ["LOG_LEVEL", "DATABASE_HOST", "CACHE_HOST", "REGION", "TRACE_RATIO", "FEATURES"]
        .map(|name| json!({"name": name, "value": format!("{app}.shop.svc.cluster.local")}));
    let probe = json!({"httpGet": {"path": "/healthz", "port": 8080}});
    json!({"containers": [{
        "name": "main",
        "image": format!("registry.example.com/shop/{app}:1.2.3"),
        "env": env,
        "ports": [{"name": "http", "containerPort": 8080}],
        "resources": {"requests": {"cpu": "100m", "memory": "256Mi"}, "limits": {"memory": "512Mi"}},
        "livenessProbe": probe,
        "readinessProbe": probe,
    }]})
}

/// Each Deployment keeps to its team's Nodes, and has a toleration of its own, so no two share a constraint.
fn app_spec(index: usize) -> Value {
    let mut spec = spec(&format!("app-{index}"));
    spec["nodeSelector"] = json!({"team": format!("team-{}", index % TEAMS)});
    let zones = json!({"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["north-0", "north-1", "north-2"]});
    spec["affinity"] = required(&json!({"matchExpressions": [zones]}));
    spec["tolerations"] = json!([{"key": format!("example.com/app-{index}"), "operator": "Exists"}]);
    // A quarter of the Deployments have a fifth of all pods.
    let own = selector(&format!("app-{index}"));
    match index % 8 {
        0 => {
            let term = json!({"labelSelector": own, "topologyKey": "kubernetes.io/hostname"});
            spec["affinity"]["podAntiAffinity"] =
                json!({"requiredDuringSchedulingIgnoredDuringExecution": [term]});
        }
        1 => {
            let over = |key| json!({"labelSelector": own, "topologyKey": key, "maxSkew": 2, "whenUnsatisfiable": "DoNotSchedule", "nodeTaintsPolicy": "Honor"});
            spec["topologySpreadConstraints"] =
                json!(["topology.kubernetes.io/zone", "kubernetes.io/hostname"].map(over));
        }
        _ => {}
    }
    spec
}

fn daemon_spec(app: &str) -> Value {
    let mut spec = spec(app);
    spec["tolerations"] = json!([{"operator": "Exists"}]);
    spec
}

/// The Deployment numbered `index`, its ReplicaSet and its budget, each with its API group and resource.
pub fn app(index: usize) -> [(&'static str, &'static str, Value); 3] {
    let app = format!("app-{index}");
    let template = json!({"metadata": {"labels": labels(&app)}, "spec": app_spec(index)});
    let spec = json!({"replicas": REPLICAS, "selector": selector(&app), "template": template});
    let budget = json!({"maxUnavailable": 1, "selector": selector(&app)});
    [
        ("apps", "deployments", json!({"metadata": {"name": app}, "spec": spec})),
        ("apps", "replicasets", json!({"metadata": owned(&app, &app, "Deployment"), "spec": spec})),
        ("policy", "poddisruptionbudgets", json!({"metadata": {"name": app}, "spec": budget})),
    ]
}

pub fn daemon_set(index: usize) -> Value {
    let app = format!("daemon-{index}");
    let template = json!({"metadata": {"labels": labels(&app)}, "spec": daemon_spec(&app)});
    json!({"metadata": {"name": app}, "spec": {"selector": selector(&app), "template": template}})
}

fn pod(app: &str, kind: &str, number: usize, node: usize, mut spec: Value) -> Value {
    spec["nodeName"] = format!("worker-{node:05}").into();
    let mut metadata = owned(&format!("{app}-{number}"), app, kind);
    metadata["annotations"] = json!({"prometheus.io/scrape": "true", "checksum/config": "5e".repeat(32)});
    json!({"metadata": metadata, "spec": spec})
}

/// The Node of the pod numbered `number` among those of all Deployments. It is one of its team's.
pub fn node_of(number: usize, nodes: usize) -> usize {
    let index = number / REPLICAS;
    (index / TEAMS * REPLICAS + number % REPLICAS) % (nodes / TEAMS) * TEAMS + index % TEAMS
}

/// That pod.
pub fn app_pod(number: usize, nodes: usize) -> Value {
    let index = number / REPLICAS;
    pod(&format!("app-{index}"), "ReplicaSet", number, node_of(number, nodes), app_spec(index))
}

/// The pod numbered `number` among those of all DaemonSets, with the affinity that their controller gives it.
pub fn daemon_pod(number: usize) -> Value {
    let app = format!("daemon-{}", number % DAEMON_SETS);
    let node = number / DAEMON_SETS;
    let mut spec = daemon_spec(&app);
    let field = json!({"key": "metadata.name", "operator": "In", "values": [format!("worker-{node:05}")]});
    spec["affinity"] = required(&json!({"matchFields": [field]}));
    pod(&app, "DaemonSet", number, node, spec)
}
