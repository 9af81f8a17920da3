//! `doctor`: the store, reaching a cluster, rights, the Lease and certificates.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Timestamp};
use nodeherd_lab::stub::{Reply, Stub};
use serde_json::{Value, json};

use crate::common::{Nodeherd, assert_says, eventually, kubeconfig, nowhere};
use crate::site::{
    LAB, LEASES, POSTGRES, Report, cluster, register_in_the_clear, registered, take_turn, user, words,
};

/// The PEM of a certificate that ends in so many days, and of its key.
fn certificate(days: i64) -> (String, String) {
    let end = jiff::tz::Offset::UTC.to_datetime(Timestamp::now() + SignedDuration::from_hours(24 * days));
    let mut params = rcgen::CertificateParams::new(["127.0.0.1".into()]).unwrap();
    params.not_after =
        rcgen::date_time_ymd(end.year().into(), end.month().cast_unsigned(), end.day().cast_unsigned());
    let key = rcgen::KeyPair::generate().unwrap();
    (params.self_signed(&key).unwrap().pem(), key.serialize_pem())
}

#[test]
fn with_no_server_it_makes_migrates_and_seals_nothing() {
    let user = user();
    Report::of(&user, "--kubeconfig admin.conf --key-file new.key").has("database", "ok", &["none yet"]);
    assert!(!user.data_dir().exists() && !user.dir().join("new.key").exists());

    // The data directory of a release that kept credentials in the clear.
    user.write("data/nodeherd.db", "");
    register_in_the_clear(&format!("sqlite://{}/nodeherd.db", user.data_dir().display()));
    let before = fs::read(user.data_dir().join("nodeherd.db")).unwrap();
    Report::of(&user, "").has("key", "warning", &["1 credential in the clear"]);
    assert!(fs::read(user.data_dir().join("nodeherd.db")).unwrap() == before);
    assert!(!user.data_dir().join("nodeherd.key").exists());

    user.ok(&words("cluster list"));
    Report::of(&user, "").has("key", "ok", &["1 credential under the key"]);
    fs::set_permissions(user.data_dir().join("nodeherd.key"), fs::Permissions::from_mode(0o644)).unwrap();
    Report::of(&user, "").has("key", "warning", &["every user may read", "chmod 600"]);
}

#[test]
fn a_database_or_a_server_that_does_not_answer_is_a_finding() {
    let user = Nodeherd::new();
    let url = POSTGRES.new_database().unwrap() + "_absent";
    Report::of(&user, &format!("--database-url {url}")).has("database", "failed", &["does not exist"]);
    let server = format!("--server http://127.0.0.1:{}", nodeherd_lab::free_port().unwrap());
    Report::of(&user, &server).has("reachable", "failed", &["cannot reach the nodeherd server"]);
    assert_says(&user.fails(&words("doctor absent")), &["could not be found"]);
}

#[test]
fn a_cluster_that_is_down_refuses_the_token_or_is_another_one_fails() {
    let user = registered(user());
    let other = Stub::start(|_| Some(Reply::json(200, &json!({"metadata": {"uid": "another"}})))).unwrap();
    for (cluster, part) in
        [(nowhere(), "cannot reach"), (cluster(), "401"), (json!({"server": other.url()}), "another cluster")]
    {
        user.write("k", kubeconfig(&cluster, &json!({"token": "wrong"})));
        Report::of(&user, "lab --kubeconfig k").has("reachable", "failed", &[part]);
    }
    let output = user.exits(1, &words("doctor lab --kubeconfig k"));
    assert_says(&output.stdout, &["cluster/lab\n  FAILED   reachable", "-> use its own kubeconfig"]);
    assert_eq!(output.stderr, "error: 1 check failed\n");
}

#[test]
fn the_rules_in_the_remedies_are_all_that_a_server_lacks() {
    let (_turn, user) = (take_turn(), Nodeherd::new());
    let path = LAB.kubeconfig_for("newcomer", &[]);
    let flags = format!("--kubeconfig {}", path.display());
    let report = Report::of(&user, &flags);
    assert_eq!(report.with_status("failed"), ["rights/nodes", "rights/lease"]);
    assert_eq!(report.with_status("skipped"), ["lease", "policy", "webhook"]);
    let remedies = [
        report.has(
            "rights/nodes",
            "failed",
            &["get/list/patch nodes", "ClusterRole that is bound to \"newcomer\""],
        ),
        report.has("rights/lease", "failed", &["a Role in kube-system"]),
        report.has("rights/watch", "warning", &["watch nodes"]),
        report.has("rights/impact", "warning", &["list poddisruptionbudgets", "list cronjobs"]),
        report.has("rights/eviction", "warning", &["create pods/eviction"]),
        report.has("rights/events", "warning", &["create events"]),
    ];
    let grant = |remedy: &str| {
        let rules = remedy.lines().filter_map(|line| line.strip_prefix("- "));
        let rules = rules.map(|rule| nodeherd_wire::file::parse(rule.as_bytes()).0[0].to_json());
        LAB.api().grant("newcomer", rules.collect::<Value>()).unwrap();
    };
    grant(&remedies.join("\n"));
    assert_eq!(Report::of(&user, &flags).with_status("warning"), [""; 0]);

    user.write("herd.yaml", crate::common::group("web", "nodes: [n1], nodeLabels: {tier: web}"));
    let server = user.serve(&[]);
    user.ok(&words(&format!("apply -f herd.yaml {flags}")));
    let report = Report::of(&user, "");
    assert_eq!(report.with_status("failed"), [""; 0]);
    grant(&report.has("rights/policy", "warning", &["validatingadmissionpolicies"]));
    eventually(
        || LAB.kubectl(&words("get validatingadmissionpolicybinding nodeherd-annotations")).is_ok(),
        true,
    );

    let reader = user.json(&words("token create reader --read-only"))["token"].take();
    let headers = [("X-Auth-Token", reader.as_str().unwrap())];
    assert_eq!(server.request_with(&headers, "POST", "/v1/doctor", Some(&json!({}))).0, 403);
    let local = json!({"kubeconfig": fs::read_to_string(path).unwrap()});
    assert_says(
        &server.request("POST", "/v1/doctor", Some(&local)).1.to_string(),
        &["must be self-contained"],
    );
}

#[test]
fn the_lease_of_another_installation_or_of_a_server_that_has_stopped_is_told() {
    let (_turn, user) = (take_turn(), registered(user()));
    Report::of(&user, "").has("lease", "ok", &["free"]);
    let server = user.serve(&["--installation", "ours"]);
    eventually(|| server.process.log().contains("holding the Lease"), true);
    Report::of(&user, "").has("lease", "ok", &["\"ours\""]);
    let rival = registered(crate::site::user());
    Report::of(&rival, "").has(
        "lease",
        "failed",
        &["\"ours\"", &format!("--server {}", server.url), "--take-over"],
    );
    let turned_away = rival.serve(&[]);
    eventually(|| Report::of(&rival, "").with_status("failed").contains(&"nodes".to_owned()), true);
    drop((turned_away, server));

    let long_ago = json!({"spec": {"renewTime": "2020-01-01T00:00:00.000000Z"}});
    LAB.api().merge_patch(&format!("{LEASES}/nodeherd"), &long_ago).unwrap();
    Report::of(&user, "").has("lease", "warning", &["is not running", "nodeherd serve"]);
}

#[test]
fn certificates_that_have_run_out_fail_and_those_that_soon_will_are_warned_of() {
    let (user, encoded) = (Nodeherd::new(), |pem: &str| BASE64_STANDARD.encode(pem));
    for (days, status, part) in [(-2, "failed", "expired at"), (10, "warning", "expires within 10 days")] {
        let (pem, key) = certificate(days);
        let client = json!({"client-certificate-data": encoded(&pem), "client-key-data": encoded(&key)});
        user.write(
            "k",
            kubeconfig(&json!({"server": LAB.url(), "certificate-authority-data": encoded(&pem)}), &client),
        );
        let report = Report::of(&user, "--kubeconfig k");
        report.has("certificate/client", status, &[part]);
        report.has("certificate/ca", status, &[part]);

        user.write("tls.pem", pem + &key);
        let server = user.serve(&words("--listen-tls 127.0.0.1:0 --tls-cert tls.pem --tls-key tls.pem"));
        Report::of(&user, "").has("certificate", status, &[part, "--tls-cert"]);
        server.stop();
    }
}
