//! Replicas in front of real API servers. What a kill or a freeze does to them is in `cargo xtask soak`.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use nodeherd_lab::{ControlPlane, free_port};
use serde_json::{Value, json};

use crate::common::{Nodeherd, assert_says, eventually, group};
use crate::site::Site;

const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/nodeherd";
const WEBHOOK: &str =
    "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/nodeherd-registration";

fn register(site: &Site, name: &str) -> ControlPlane {
    let lab = ControlPlane::start().unwrap();
    lab.api().add_node("n1", &[]).unwrap();
    site.user.ok(&["cluster", "add", name, "--kubeconfig", lab.kubeconfig().to_str().unwrap()]);
    lab
}

fn lease(lab: &ControlPlane) -> Value {
    lab.api().get(LEASE).unwrap_or_default()
}

fn holds(site: &Site, lab: &ControlPlane) -> bool {
    lease(lab)["spec"]["holderIdentity"].to_string().contains(&format!("_{}_", site.server.process.pid()))
}

/// Applies a label, and returns what that printed beside its result.
fn apply(user: &Nodeherd, lab: &ControlPlane, value: &str, flags: &[&str]) -> String {
    user.write("g.yaml", group("g", &format!("nodes: [n1], nodeLabels: {{by: {value}}}")));
    let said = user.exits(0, &[&["apply", "-f", "g.yaml"], flags].concat()).stderr;
    assert_eq!(lab.api().labels("n1").unwrap()["by"], value);
    said
}

#[test]
fn clusters_are_shared_out_and_any_replica_changes_removes_or_releases_any_of_them() {
    let first = Site::on_postgres();
    let labs = [("a", register(&first, "a")), ("b", register(&first, "b"))];
    let held = |site: &Site| labs.iter().filter(|(_, lab)| holds(site, lab)).count();
    eventually(|| held(&first), 2);

    let second = first.replica(&[]);
    eventually(|| [held(&first), held(&second)], [1, 1]);
    for (site, value) in [(&first, "first"), (&second, "second")] {
        for (name, lab) in &labs {
            let said = apply(&site.user, lab, value, &["--cluster", name]);
            assert!(!said.to_lowercase().contains("lease"), "{said}");
        }
    }
    let log = first.server.process.log() + &second.server.process.log();
    assert!(!log.contains("waiting for"), "{log}");

    let third = first.replica(&[]);
    first.server.stop();
    eventually(|| [held(&second), held(&third)], [1, 1]);

    let stander_by = |lab| if holds(&second, lab) { &third } else { &second };
    stander_by(&labs[0].1).user.ok(&["cluster", "remove", "a"]);
    let left = lease(&labs[0].1);
    assert!(left["spec"]["holderIdentity"].is_null(), "{left}");
    assert!(left["metadata"]["annotations"]["nodeherd.io/installation"].is_null(), "{left}");
    stander_by(&labs[1].1).user.ok(&["release", "b", "--yes"]);
    assert_eq!(lease(&labs[1].1), Value::Null);
}

#[test]
fn a_take_over_stops_every_replica_and_one_take_over_brings_them_all_back() {
    let first = Site::on_postgres();
    let lab = register(&first, "lab");
    apply(&first.user, &lab, "replicas", &["--cluster", "lab"]);
    let second = first.replica(&[]);
    let logs = |site: &Site, words: &str| site.server.process.log().matches(words).count();
    eventually(|| logs(&second, "standing by"), 1);

    let flags = ["--take-over", "--kubeconfig", lab.kubeconfig().to_str().unwrap()];
    apply(&Nodeherd::new(), &lab, "outsider", &flags);
    eventually(|| [&first, &second].map(|site| logs(site, "took the cluster") > 0), [true; 2]);
    let reason = || second.user.json(&["cluster", "show", "lab"])["status_reason"].to_string();
    eventually(|| reason().contains("--take-over"), true);
    assert_eq!(lab.api().labels("n1").unwrap()["by"], "outsider");

    apply(&second.user, &lab, "replicas", &["--cluster", "lab", "--take-over"]);
    second.server.stop();
    eventually(|| holds(&first, &lab), true);
}

#[test]
fn the_webhook_trusts_the_certificate_of_each_live_replica_and_a_mismatch_is_logged() {
    let plain = Site::on_postgres();
    let with_webhook = || {
        let address = format!("127.0.0.1:{}", free_port().unwrap());
        let url = "https://localhost:1";
        plain.replica(&["--webhook-url", url, "--advertise-url", url, "--listen-tls", &address])
    };
    let (first, second) = (with_webhook(), with_webhook());
    assert_says(&second.server.process.log(), &["differs in --webhook-url", "the same --tls-cert"]);
    plain.server.stop();

    let lab = register(&first, "lab");
    let certificates = [&first, &second]
        .map(|site| std::fs::read_to_string(site.user.data_dir().join("server.crt")).unwrap());
    let trusted = || {
        let hook = lab.api().get(WEBHOOK).unwrap_or_default();
        let bundle = hook["webhooks"][0]["clientConfig"]["caBundle"].as_str().unwrap_or_default();
        let bundle = String::from_utf8(BASE64_STANDARD.decode(bundle).unwrap()).unwrap();
        certificates.each_ref().map(|certificate| bundle.contains(certificate.trim()))
    };
    eventually(trusted, [true, true]);
    second.server.stop();
    eventually(trusted, [true, false]);
}

#[test]
fn nodes_that_no_replica_may_list_are_an_outage_although_all_can_read_the_lease() {
    let first = Site::on_postgres();
    let (second, lab) = (first.replica(&[]), ControlPlane::start().unwrap());
    let rule =
        |group: &str, resource: &str| json!({"apiGroups": [group], "resources": [resource], "verbs": ["*"]});
    lab.api()
        .grant("narrow", json!([rule("", "namespaces"), rule("coordination.k8s.io", "leases")]))
        .unwrap();
    lab.api().add_node("n1", &[]).unwrap();
    first.user.ok(&[
        "cluster",
        "add",
        "a",
        "--kubeconfig",
        lab.kubeconfig_for("narrow", &[]).to_str().unwrap(),
    ]);
    let error = || second.server.get("/v1/clusters/a/progress")["error"].take();
    eventually(|| error().to_string().contains("cannot list"), true);

    lab.api().grant("narrow", json!([rule("", "nodes")])).unwrap();
    eventually(error, Value::Null);
    apply(&second.user, &lab, "mended", &["--cluster", "a"]);
}
