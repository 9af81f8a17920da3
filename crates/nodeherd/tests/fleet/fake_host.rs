//! A host that answers as one release of LXD or Incus does by its source, for those that cannot run here.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use nodeherd_lab::stub::{Reply, Request, Stub};
use nodeherd_wire::lxd::TrustToken;
use serde_json::{Value, json};

/// The releases in which something that nodeherd meets has changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Release {
    Incus7,
    Lxd5_0_9,
    /// It starts an instance if asked to, and takes `trust_token` and tokens of identities.
    Lxd5_21,
    /// The PUT of a profile is an operation.
    Lxd6_6,
    /// An operation lists only its project, and names its instance in `entity_url`.
    Lxd6_7,
    /// An operation lists nothing, those of a missing project are a 500, and a password is a 501.
    Lxd6_9,
}

impl Release {
    pub const ALL: [Self; 6] =
        [Self::Incus7, Self::Lxd5_0_9, Self::Lxd5_21, Self::Lxd6_6, Self::Lxd6_7, Self::Lxd6_9];
}

/// Longer than the one second for which nodeherd waits at a time.
const WORK: Duration = Duration::from_millis(1500);

struct Operation {
    project: String,
    /// The name of the instance that it makes.
    instance: Option<String>,
    /// The body of the request that started it.
    body: Value,
    ends: Instant,
    error: String,
    has_ended: bool,
}

pub struct State {
    release: Release,
    pub trusts: bool,
    /// Whether the identity that a token was made for is an admin.
    pub is_admin: bool,
    /// While it is set, no operation ends.
    pub is_paused: bool,
    pub projects: BTreeMap<String, Value>,
    profiles: BTreeMap<String, Value>,
    pub instances: Vec<Value>,
    operations: Vec<Operation>,
}

pub struct FakeHost {
    pub stub: Stub,
    state: Arc<Mutex<State>>,
}

fn done(metadata: &Value) -> Reply {
    Reply::json(200, &json!({"type": "sync", "status_code": 200, "metadata": metadata}))
}

fn error(code: u16, message: &str) -> Reply {
    Reply::json(code, &json!({"type": "error", "error_code": code, "error": message, "metadata": null}))
}

impl FakeHost {
    pub fn start(release: Release) -> Self {
        let root = json!({"root": {"type": "disk", "path": "/", "pool": "default"}});
        Self::serve(Arc::new(Mutex::new(State {
            release,
            trusts: false,
            is_admin: true,
            is_paused: false,
            projects: [("default".into(), json!({}))].into(),
            profiles: [("default".into(), root)].into(),
            instances: Vec::new(),
            operations: Vec::new(),
        })))
    }

    fn serve(state: Arc<Mutex<State>>) -> Self {
        let shared = state.clone();
        let (stub, _) = Stub::start_tls(move |request| Some(answer(&shared, request))).unwrap();
        Self { stub, state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// A trust token. With an `identity_type` it is one of `lxc auth identity create`.
    pub fn token(&self, identity_type: &str) -> String {
        let token = TrustToken {
            client_name: "nodeherd".into(),
            fingerprint: self.stub.fingerprint().into(),
            addresses: Some(vec![self.stub.url().replace("https://", "")]),
            secret: "secret".into(),
            expires_at: None,
            identity_type: identity_type.into(),
        };
        token.encode()
    }
}

fn answer(state: &Mutex<State>, request: &Request) -> Reply {
    let (path, query) = request.target.split_once('?').unwrap_or((&request.target, ""));
    let project = query.split('&').find_map(|pair| pair.strip_prefix("project=")).unwrap_or("default");
    let segments: Vec<_> = path.split('/').skip(2).collect();
    if let ["operations", id, "wait"] = segments[..] {
        return wait(state, id.parse().unwrap());
    }
    let mut state = state.lock().unwrap();
    state.advance();
    state.route(&request.method, &segments, project, serde_json::from_str(&request.body).unwrap_or_default())
}

/// `operationWaitGet` sends its 200 before it waits, so a timeout or a failure is only in the body.
fn wait(state: &Mutex<State>, id: usize) -> Reply {
    let left = state.lock().unwrap().operations[id].ends.saturating_duration_since(Instant::now());
    std::thread::sleep(left.min(Duration::from_secs(1)));
    let mut state = state.lock().unwrap();
    state.advance();
    let operation = &state.operations[id];
    match (operation.has_ended, operation.error.as_str()) {
        (true, "") => done(&state.show(id)),
        (true, reason) => Reply { status: 200, ..error(500, reason) },
        (false, _) => Reply { status: 200, ..error(500, "context deadline exceeded") },
    }
}

impl State {
    fn route(&mut self, method: &str, segments: &[&str], project: &str, body: Value) -> Reply {
        match (method, segments) {
            ("GET", []) => done(&self.server()),
            ("POST", ["certificates"]) => self.add_certificate(&body),
            ("POST", ["auth", "identities", "tls"]) if self.release >= Release::Lxd5_21 => {
                self.trusts = body["trust_token"].is_string();
                done(&Value::Null)
            }
            _ if !self.trusts => error(403, "not authorized"),
            ("GET", ["auth", "identities", "current"]) => {
                let entitlement = if self.is_admin { "admin" } else { "viewer" };
                let rights = json!([{"entity_type": "server", "url": "/1.0", "entitlement": entitlement}]);
                done(&json!({"type": "Client certificate", "effective_permissions": rights}))
            }
            ("DELETE", ["auth", "identities", "tls", _]) => {
                self.trusts = false;
                done(&Value::Null)
            }
            ("GET", ["projects"]) => done(
                &self.projects.iter().map(|(name, config)| json!({"name": name, "config": config})).collect(),
            ),
            ("GET", ["projects", name]) if self.projects.contains_key(*name) => {
                done(&json!({"name": name, "config": self.projects[*name]}))
            }
            ("POST", ["projects"]) => {
                let name = body["name"].as_str().unwrap();
                self.projects.insert(name.into(), body["config"].clone());
                self.profiles.insert(name.into(), json!({}));
                done(&Value::Null)
            }
            ("GET", ["profiles", "default"]) if self.profiles.contains_key(project) => {
                done(&json!({"devices": self.profiles[project]}))
            }
            ("PUT", ["profiles", "default"]) if self.release >= Release::Lxd6_6 => {
                self.begin(project, None, body)
            }
            ("PUT", ["profiles", "default"]) => {
                self.profiles.insert(project.into(), body["devices"].clone());
                done(&Value::Null)
            }
            ("GET", ["images", "aliases", "busybox"]) => done(&json!({"target": "abc", "type": "container"})),
            ("GET", ["instances"]) => done(&json!(self.instances)),
            ("POST", ["instances"]) if self.profiles[project].get("root").is_none() => {
                error(500, "Failed getting root disk: No root device could be found")
            }
            ("POST", ["instances"]) => {
                self.begin(project, body["name"].as_str().map(Into::into), body.clone())
            }
            ("GET", ["operations"]) if !self.projects.contains_key(project) => {
                error(if self.release == Release::Lxd6_9 { 500 } else { 404 }, "Project not found")
            }
            ("GET", ["operations"]) => {
                let running = (0..self.operations.len()).filter(|id| !self.operations[*id].has_ended);
                done(&json!({"running": running.map(|id| self.show(id)).collect::<Vec<_>>()}))
            }
            ("GET", ["operations", id]) => done(&self.show(id.parse().unwrap())),
            _ => error(404, "not found"),
        }
    }

    fn server(&self) -> Value {
        let extensions: &[&str] =
            if self.release >= Release::Lxd5_21 { &["explicit_trust_token"] } else { &[] };
        let kind = if self.release == Release::Incus7 { "incus" } else { "lxd" };
        json!({
            "auth": if self.trusts { "trusted" } else { "untrusted" },
            "api_extensions": extensions,
            "environment": {"server": kind, "kernel_architecture": "x86_64"},
        })
    }

    fn add_certificate(&mut self, body: &Value) -> Reply {
        if self.release == Release::Lxd6_9 && body["password"].is_string() {
            return error(501, "Password authentication is no longer supported, please update your client");
        }
        let field = if self.release == Release::Lxd5_0_9 { "password" } else { "trust_token" };
        let token = body[field].as_str().and_then(|text| TrustToken::decode(text).ok());
        self.trusts = token.is_some_and(|token| token.identity_type.is_empty());
        if self.trusts {
            done(&Value::Null)
        } else {
            error(403, "No matching certificate add operation found")
        }
    }

    fn begin(&mut self, project: &str, instance: Option<String>, body: Value) -> Reply {
        let error = if instance.as_deref() == Some("too-big") { "No space left on device" } else { "" };
        self.operations.push(Operation {
            project: project.into(),
            instance,
            body,
            ends: Instant::now() + WORK,
            error: error.into(),
            has_ended: false,
        });
        Reply::json(202, &json!({"type": "async", "metadata": self.show(self.operations.len() - 1)}))
    }

    /// Ends the operations whose time has come.
    fn advance(&mut self) {
        let is_due = |operation: &&mut Operation| !operation.has_ended && operation.ends <= Instant::now();
        for operation in self.operations.iter_mut().filter(is_due).filter(|_| !self.is_paused) {
            operation.has_ended = true;
            match &operation.instance {
                Some(_) if !operation.error.is_empty() => {}
                Some(name) => {
                    let is_started = operation.body["start"] == true && self.release != Release::Lxd5_0_9;
                    let status = if is_started { "Running" } else { "Stopped" };
                    let source = &operation.body["source"];
                    self.instances.push(
                        json!({"name": name, "project": operation.project, "status": status, "source": source}),
                    );
                }
                None => {
                    self.profiles.insert(operation.project.clone(), operation.body["devices"].clone());
                }
            }
        }
    }

    fn show(&self, id: usize) -> Value {
        let operation = &self.operations[id];
        let (status_code, err) = match (operation.has_ended, operation.error.as_str()) {
            (false, _) => (103, ""),
            (true, "") => (200, ""),
            (true, reason) => (400, reason),
        };
        let project = &operation.project;
        let url = operation.instance.as_ref().map(|name| format!("/1.0/instances/{name}?project={project}"));
        let (resources, metadata) = match self.release {
            Release::Lxd6_7 => {
                (json!({"project": [format!("/1.0/projects/{project}")]}), json!({"entity_url": url}))
            }
            Release::Lxd6_9 => (Value::Null, json!({"entity_url": url})),
            _ => (json!({"instances": Vec::from_iter(url)}), Value::Null),
        };
        json!({
            "id": id.to_string(), "class": "task", "status_code": status_code, "err": err,
            "resources": resources, "metadata": metadata,
        })
    }
}
