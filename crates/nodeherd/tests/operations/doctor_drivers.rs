//! `doctor`: hosts, clouds and management clusters. Stubs stand in for LXD and for Keystone.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use nodeherd_core::edit;
use nodeherd_core::model::cluster::{ClusterState, Secret};
use nodeherd_core::model::machine_spec::{CapiDriver, Driver, LxdDriver, OpenstackDriver};
use nodeherd_core::model::spec::GroupSpec;
use nodeherd_drivers::openstack::Cloud;
use nodeherd_lab::stub::{Reply, Stub};
use nodeherd_store::{Location, Store};
use nodeherd_wire::lxd::TrustToken;
use serde_json::json;

use crate::common::{Nodeherd, assert_says, permit};
use crate::site::{LAB, Report, registered, user, words};

/// A host that trusts whoever has posted a token, and the command that enrols it.
fn host() -> (Stub, Arc<AtomicBool>, String) {
    let trusts = Arc::new(AtomicBool::new(false));
    let own = trusts.clone();
    let (stub, _) = Stub::start_tls(move |request| {
        own.fetch_or(request.method == "POST", Ordering::SeqCst);
        let auth = if own.load(Ordering::SeqCst) { "trusted" } else { "untrusted" };
        let metadata = match request.target.split('?').next() {
            Some("/1.0") => json!({"auth": auth, "environment": {"kernel_architecture": "x86_64"}}),
            Some("/1.0/operations") => json!({}),
            _ => json!([]),
        };
        Some(Reply::json(200, &json!({"type": "sync", "metadata": metadata})))
    })
    .unwrap();
    let token = TrustToken {
        client_name: "x".into(),
        fingerprint: stub.fingerprint().into(),
        identity_type: String::new(),
        addresses: None,
        secret: "x".into(),
        expires_at: None,
    };
    let add = format!("host add h1 --url {} --token {}", stub.url(), token.encode());
    (stub, trusts, add)
}

/// No request stores a driver that does not work, so this goes straight into the store.
fn give_group(user: &Nodeherd, driver: Driver, credential: Option<Secret>) {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let store = Store::open(&Location::File(user.data_dir().join("nodeherd.db"))).await.unwrap();
        let mut write = store.begin().await.unwrap();
        let before = write.cluster("lab").await.unwrap().unwrap();
        let mut after = ClusterState::clone(&before);
        after.credentials.extend(driver.credential().zip(credential));
        let spec = GroupSpec { driver: Some(driver), node_count: Some(1), ..GroupSpec::default() };
        edit::put_group(&mut after, &"made".parse().unwrap(), spec, jiff::Timestamp::now());
        write.save(permit().cover(Some(before), after).unwrap()).await.unwrap();
        write.commit().await.unwrap();
        store.close().await;
    });
}

#[test]
fn a_host_that_does_not_trust_us_or_is_down_fails() {
    let (user, (stub, trusts, add)) = (Nodeherd::new(), host());
    user.ok(&words(&add));
    Report::of(&user, "").has("reachable", "ok", &[stub.url()]);
    trusts.store(false, Ordering::SeqCst);
    Report::of(&user, "").has("reachable", "failed", &["does not trust", "host add h1"]);
    drop(stub);
    Report::of(&user, "").has("reachable", "failed", &["core.https_address"]);
}

#[test]
fn after_a_lost_key_a_host_is_enrolled_again_and_keeps_its_groups() {
    let (user, (_stub, trusts, add)) = (Nodeherd::new(), host());
    for line in [&add, "group create fast", "group add h1 fast"] {
        user.ok(&words(line));
    }
    assert_says(&user.fails(&words(&add)), &["already exists"]);
    std::fs::remove_file(user.data_dir().join("nodeherd.key")).unwrap();
    assert_says(&user.ok(&words("key reset --yes")), &["the certificate by which they know nodeherd"]);
    trusts.store(false, Ordering::SeqCst);

    user.ok(&words(&add));
    Report::of(&user, "").has("reachable", "ok", &[]);
    assert_says(&user.ok(&words("group show fast")), &["h1"]);
}

#[test]
fn each_driver_brings_its_own_checks() {
    let user = registered(user());
    let nobody = LAB.kubeconfig_for("nobody", &[]);
    give_group(&user, Driver::Lxd(LxdDriver::default()), None);
    let report = Report::of(&user, &format!("lab --kubeconfig {}", nobody.display()));
    report.has("rights/watch", "failed", &[]);
    report.has("rights/machines", "failed", &["delete nodes", "create pods/eviction"]);
    report.has("rights/tokens", "failed", &["get/create/delete secrets"]);

    let nova = Driver::Openstack(OpenstackDriver { cloud: "demo".into(), ..OpenstackDriver::default() });
    give_group(&user, nova.clone(), None);
    Report::of(&user, "").has("credentials", "failed", &["cloud/demo"]);
    let keystone = Stub::start(|_| Some(Reply::json(401, &json!({"error": {"message": "no"}})))).unwrap();
    let auth = json!({"auth_url": keystone.url(), "username": "u", "password": "p", "project_id": "1", "user_domain_id": "d"});
    let clouds = user.write("clouds.yaml", json!({"clouds": {"demo": {"auth": auth}}}).to_string());
    give_group(&user, nova, Some(Cloud::from_file("demo", &clouds).unwrap().to_secret()));
    let report = Report::of(&user, "");
    report.has("credentials", "ok", &[]);
    report.has("cloud/demo", "failed", &["Keystone"]);

    let capi = Driver::Capi(CapiDriver { namespace: "fleet".into(), ..CapiDriver::default() });
    give_group(&user, capi, Some(Secret::new(&std::fs::read_to_string(nobody).unwrap())));
    let report = Report::of(&user, "");
    report.has("capi/fleet", "failed", &["does not serve cluster.x-k8s.io"]);
    report.has("capi/fleet/rights/capi", "failed", &["a Role in fleet", "machinedeployments"]);
}
