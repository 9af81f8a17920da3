//! What each test has to itself: a database with three hosts, and a server.

use std::path::PathBuf;
use std::sync::LazyLock;

use nodeherd_core::hosts::{Endpoint, Fleet};
use nodeherd_lab::{Postgres, free_port};
use nodeherd_store::{Location, Store};
use reqwest::blocking::{Client, RequestBuilder};
use serde_json::{Value, json};

use crate::common::{Nodeherd, Server, TIMEOUT, eventually, permit};
use crate::reply::{Ask, Reply};

pub const GROUPS: &str = "/1.0/cluster/groups";
pub const HOSTS: &str = "/1.0/cluster/members";
pub const PROJECTS: &str = "/1.0/projects";

static POSTGRES: LazyLock<Postgres> = LazyLock::new(|| Postgres::start().unwrap());
/// No LXD listens here.
pub static NOWHERE: LazyLock<String> =
    LazyLock::new(|| format!("https://127.0.0.1:{}", free_port().unwrap()));

/// The hosts are `h1`, `h2` and `h3`. They are in `default`, and offline.
pub struct Site {
    pub server: Server,
    pub user: Nodeherd,
    http: Client,
    /// What its replicas share: the database's URL, and the key file.
    shared: (String, PathBuf),
}

pub fn group(name: &str) -> String {
    format!("{GROUPS}/{name}")
}

pub fn host(name: &str) -> String {
    format!("{HOSTS}/{name}")
}

pub fn project(name: &str) -> String {
    format!("{PROJECTS}/{name}")
}

/// One field of each item of a list.
pub fn column(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

/// Enrolling a host takes its LXD, so these go straight into the store.
async fn add_hosts(url: &str) {
    let store = Store::open(&Location::from_url(url).unwrap()).await.unwrap();
    let mut write = store.begin().await.unwrap();
    let before = write.fleet().await.unwrap();
    let mut after = Fleet::clone(&before);
    for (name, digits) in [("h1", "11"), ("h2", "22"), ("h3", "33")] {
        let endpoint = Endpoint { url: NOWHERE.clone(), fingerprint: digits.repeat(32), member: None };
        after.add_host(name, endpoint, "x86_64".into()).unwrap();
    }
    write.save_fleet(permit().cover_hosts(before, after).unwrap()).await.unwrap();
    write.commit().await.unwrap();
    store.close().await;
}

impl Site {
    pub fn on_sqlite() -> Self {
        let user = Nodeherd::new();
        let url = format!("sqlite://{}/store.db", user.dir().display());
        Self::new(user, &url)
    }

    pub fn on_postgres() -> Self {
        Self::new(Nodeherd::new(), &POSTGRES.new_database().unwrap())
    }

    fn new(user: Nodeherd, url: &str) -> Self {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(add_hosts(url));
        let key = user.dir().join("key");
        let site = Self::serve(user, (url.into(), key), &[]);
        eventually(|| column(&site.list(HOSTS), "status"), Value::from(["Offline"; 3]));
        site
    }

    fn serve(user: Nodeherd, shared: (String, PathBuf), flags: &[&str]) -> Self {
        let user = user.env("NODEHERD_DATABASE_URL", &shared.0).env("NODEHERD_KEY_FILE", &shared.1);
        let user = user.env("EDITOR", "sh editor.sh");
        let server = user.serve(flags);
        Self {
            server,
            user,
            http: Client::builder().no_proxy().tls_certs_only([]).timeout(TIMEOUT).build().unwrap(),
            shared,
        }
    }

    /// Another server on the same database, with a data directory of its own.
    pub fn replica(&self, flags: &[&str]) -> Self {
        self.replica_of(Nodeherd::new(), flags)
    }

    /// The same, for a user who has files.
    pub fn replica_of(&self, user: Nodeherd, flags: &[&str]) -> Self {
        Self::serve(user, self.shared.clone(), flags)
    }

    /// A request with no credential.
    pub fn bare(&self, method: &str, path: &str) -> RequestBuilder {
        self.http.request(method.parse().unwrap(), format!("{}{path}", self.server.url))
    }

    pub fn admin(&self, method: &str, path: &str) -> RequestBuilder {
        self.bare(method, path).bearer_auth(&self.server.token)
    }

    pub fn send(&self, method: &str, path: &str, body: &Value) -> Reply {
        self.admin(method, path).json(body).reply()
    }

    pub fn send_if_match(&self, etag: &str, method: &str, path: &str, body: &Value) -> Reply {
        self.admin(method, path).header("If-Match", etag).json(body).reply()
    }

    pub fn delete(&self, path: &str) -> Reply {
        self.admin("DELETE", path).reply()
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.admin("GET", path).reply().is(200)
    }

    #[track_caller]
    pub fn list(&self, path: &str) -> Value {
        self.get(&format!("{path}?recursion=1"))
    }

    pub fn etag(&self, path: &str) -> String {
        self.admin("GET", path).reply().header("ETag").into()
    }

    /// The groups of `h1`, `h2` and `h3`, each as a comma list.
    pub fn memberships(&self) -> Vec<String> {
        let groups: Vec<Vec<String>> = serde_json::from_value(column(&self.list(HOSTS), "groups")).unwrap();
        groups.iter().map(|groups| groups.join(",")).collect()
    }

    #[track_caller]
    pub fn add_group(&self, name: &str, members: &[&str]) {
        self.send("POST", GROUPS, &json!({"name": name, "members": members})).is(201);
    }

    #[track_caller]
    pub fn assign(&self, name: &str, groups: &[&str]) {
        self.send("PATCH", &host(name), &json!({"groups": groups})).is(200);
    }

    /// Adds a project that is restricted to a comma list of groups.
    #[track_caller]
    pub fn add_project(&self, name: &str, groups: &str) {
        let config = json!({"restricted": "true", "restricted.cluster.groups": groups});
        self.send("POST", PROJECTS, &json!({"name": name, "config": config})).is(201);
    }

    /// Makes a token and returns its secret.
    #[track_caller]
    pub fn add_token(&self, name: &str, flags: &[&str]) -> String {
        self.user.ok(&[&["token", "create", name], flags].concat()).trim().into()
    }

    /// Does `work`, and asserts that it changed no host, group or project.
    #[track_caller]
    pub fn unchanged_by(&self, work: impl FnOnce()) {
        let stored = || [HOSTS, GROUPS, PROJECTS].map(|path| self.list(path));
        let before = stored();
        work();
        assert_eq!(stored(), before);
    }
}

/// A request for an instance.
pub fn instance() -> Value {
    json!({"name": "c1", "source": {"type": "image", "alias": "busybox"}})
}
