//! A new installation of nodeherd, with two hosts and a cluster that has no Nodes.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use nodeherd_lab::{Joinable, output};
use serde_json::Value;

use crate::common::{Nodeherd, Output, assert_says, group, object};

pub static LAB: LazyLock<Joinable> = LazyLock::new(|| Joinable::up(3).unwrap());
static TURN: Mutex<()> = Mutex::new(());

pub fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

#[track_caller]
pub fn kubectl(line: &str) -> String {
    LAB.kubectl(&words(line)).unwrap()
}

/// The stock client, which goes around nodeherd.
#[track_caller]
pub fn lxc(line: &str) -> String {
    output(LAB.hosts().command("lxc").args(words(line))).unwrap()
}

/// Every instance on the hosts by name, with its host as its `location`.
pub fn instances() -> BTreeMap<String, Value> {
    let mut all = BTreeMap::new();
    for host in ["h1", "h2", "h3"] {
        let listed = lxc(&format!("query {host}:/1.0/instances?recursion=1&all-projects=true"));
        for mut instance in serde_json::from_str::<Vec<Value>>(&listed).unwrap() {
            instance["location"] = host.into();
            all.insert(instance["name"].as_str().unwrap().to_owned(), instance);
        }
    }
    all
}

pub fn names() -> Vec<String> {
    instances().into_keys().collect()
}

/// `HOST:NAME`, as `lxc` takes it.
pub fn remote(name: &str) -> String {
    format!("{}:{name}", instances()[name]["location"].as_str().unwrap())
}

pub fn nodes() -> Vec<String> {
    kubectl("get nodes -o jsonpath={.items[*].metadata.name}").split_whitespace().map(Into::into).collect()
}

pub fn tokens() -> usize {
    kubectl("-n kube-system get secrets --field-selector type=bootstrap.kubernetes.io/token -o name")
        .lines()
        .count()
}

/// Clears what the test before left, and waits for no other test to run.
pub fn take_turn() -> MutexGuard<'static, ()> {
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    for (name, instance) in instances() {
        lxc(&format!("delete --force {} --project {}", remote(&name), instance["project"].as_str().unwrap()));
    }
    kubectl("delete nodes,deployments,poddisruptionbudgets --all --wait=false");
    kubectl("-n kube-system delete secrets --field-selector type=bootstrap.kubernetes.io/token");
    kubectl("-n kube-system delete lease nodeherd --ignore-not-found");
    turn
}

pub struct User(Nodeherd);

impl User {
    /// An empty data directory in which both hosts are enrolled.
    pub fn new() -> Self {
        let nodeherd = Nodeherd::through(&LAB.hosts().command(env!("CARGO_BIN_EXE_nodeherd")));
        let user = Self(nodeherd.env("KUBECONFIG", LAB.kubeconfig()));
        for host in [1, 2] {
            user.enrol(host);
        }
        user
    }

    pub fn enrol(&self, host: usize) {
        let token = LAB.hosts().trust_token(host).unwrap();
        self.does(&format!("host add h{host} --url {} --token {token}", LAB.hosts().url(host)));
    }

    /// Writes `herd.yaml`: the cluster `lab`, the host group `gpu-hosts`, and the group `gpu` with these fields.
    pub fn declare(&self, cluster: &str, fields: &str) {
        let cluster = object(
            "Cluster",
            "lab",
            &format!("kubeconfig: {}, driver: {{lxd: {{}}}}, {cluster}", LAB.kubeconfig().display()),
        );
        self.write(
            "herd.yaml",
            cluster + &object("HostGroup", "gpu-hosts", "members: [h1, h2]") + &group("gpu", fields),
        );
    }

    #[track_caller]
    pub fn does(&self, line: &str) -> Output {
        self.exits(0, &words(line))
    }

    #[track_caller]
    pub fn is_refused(&self, line: &str, parts: &[&str]) {
        assert_says(&self.fails(&words(line)), parts);
    }
}

impl Deref for User {
    type Target = Nodeherd;

    fn deref(&self) -> &Nodeherd {
        &self.0
    }
}
