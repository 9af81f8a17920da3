//! The labs that the tests share.

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;
use nodeherd_core::edit::Registration;
use nodeherd_core::model::cluster::Secret;
use nodeherd_lab::{ControlPlane, Postgres};
use nodeherd_store::{KeyFile, Location, Store};
use serde_json::{Value, json};

use crate::common::{Nodeherd, assert_says, kubeconfig, permit};

pub const ADMISSION: &str = "/apis/admissionregistration.k8s.io/v1";
pub const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases";

pub static LAB: LazyLock<ControlPlane> = LazyLock::new(|| ControlPlane::start().unwrap());
pub static POSTGRES: LazyLock<Postgres> = LazyLock::new(|| Postgres::start().unwrap());

/// Has the cluster to itself, with one bare Node `n1` and nothing of nodeherd's.
pub fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    for kind in
        ["mutatingwebhookconfigurations", "validatingadmissionpolicybindings", "validatingadmissionpolicies"]
    {
        LAB.api().delete(&format!("{ADMISSION}/{kind}")).unwrap();
    }
    LAB.api().delete(&format!("{LEASES}/nodeherd")).ok();
    LAB.api().delete("/api/v1/nodes").unwrap();
    // A webhook that fails closed stays in force for a moment after its deletion.
    crate::common::eventually(|| LAB.api().add_node("n1", &[]).is_ok(), true);
    turn
}

pub fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

/// A kubeconfig's entry for the lab's cluster.
pub fn cluster() -> Value {
    json!({"server": LAB.url(), "certificate-authority": LAB.dir().join("ca.crt")})
}

/// A user with `admin.conf`, which holds the admin's token.
pub fn user() -> Nodeherd {
    let user = Nodeherd::new();
    user.write("admin.conf", kubeconfig(&cluster(), &json!({"token": LAB.admin_token()})));
    user
}

/// Registers the lab as `lab`.
pub fn registered(user: Nodeherd) -> Nodeherd {
    user.ok(&words("cluster add lab --kubeconfig admin.conf"));
    user
}

/// What `doctor` said.
pub struct Report(Value);

impl Report {
    /// Also asserts that the exit code goes with the findings.
    #[track_caller]
    pub fn of(user: &Nodeherd, flags: &str) -> Self {
        let output = user.run(&words(&format!("doctor -o json {flags}")));
        let body: Value = serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
        let report = Self(body);
        let is_healthy = report.with_status("failed").is_empty();
        assert_eq!((output.code, &report.0["healthy"]), (Some((!is_healthy).into()), &json!(is_healthy)));
        report
    }

    fn checks(&self) -> impl Iterator<Item = &Value> {
        self.0["checks"].as_array().unwrap().iter()
    }

    /// The names of the checks that came out so.
    pub fn with_status(&self, status: &str) -> Vec<String> {
        let checks = self.checks().filter(|check| check["status"] == status);
        checks.map(|check| check["check"].as_str().unwrap().to_owned()).collect()
    }

    /// Asserts how a check came out and what it says, and returns its remedy.
    #[track_caller]
    pub fn has(&self, name: &str, status: &str, parts: &[&str]) -> String {
        let check = self.checks().find(|check| check["check"] == name && check["status"] == status);
        let check = check.unwrap_or_else(|| panic!("{name} is not {status} in {:#}", self.0));
        let [message, remedy] = ["message", "remedy"].map(|field| check[field].as_str().unwrap_or_default());
        assert_eq!(remedy.is_empty(), status == "ok");
        assert_says(&format!("{message}\n{remedy}"), parts);
        remedy.into()
    }
}

/// Registers the cluster `lab` as an earlier release did where it had no key.
pub fn register_in_the_clear(database_url: &str) {
    let namespace = LAB.api().get("/api/v1/namespaces/kube-system").unwrap();
    let registration = Registration {
        uuid: "uuid-of-lab".into(),
        name: "lab".parse().unwrap(),
        uid: namespace["metadata"]["uid"].as_str().unwrap().into(),
        api_address: LAB.url().into(),
        kubeconfig: Secret::new(&std::fs::read_to_string(LAB.kubeconfig()).unwrap()),
    };
    let state = nodeherd_core::edit::register(registration, Timestamp::now());
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let store =
            Store::open_with(&Location::from_url(database_url).unwrap(), KeyFile::None).await.unwrap();
        let mut write = store.begin().await.unwrap();
        write.save(permit().cover(None, state).unwrap()).await.unwrap();
        write.commit().await.unwrap();
        store.close().await;
    });
}
