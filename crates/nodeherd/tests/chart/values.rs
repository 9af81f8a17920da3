//! The chart as it renders, and its Secrets at work in a pod.

use anyhow::Result;
use serde_json::{Value, json};

use crate::common::{TIMEOUT, assert_says};
use crate::pod::Pod;
use crate::release::{Release, chart, helm};

const KEYS: [&str; 2] =
    ["AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=", "BBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBA="];

fn render(name: &str, mut values: Value) -> Result<Vec<Value>> {
    values["image"] = json!("example.com/nodeherd:test");
    let text = helm(&["template", name, &chart(), "--namespace", name, "--values=values.json"], &values)?;
    let (objects, faults) = nodeherd_wire::file::parse(text.as_bytes());
    assert_eq!(faults, []);
    Ok(objects.iter().map(nodeherd_wire::tree::Tree::to_json).collect())
}

fn only<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    let found: Vec<_> = objects.iter().filter(|object| object["kind"] == kind).collect();
    assert_eq!(found.len(), 1, "{kind}");
    found[0]
}

#[test]
fn helm_finds_no_fault_and_the_version_is_the_binarys() {
    let values = json!({"image": "x", "agent": {"enabled": true, "efiBootState": true}});
    helm(&["lint", "--strict", &chart(), "--values=values.json"], &values).unwrap();
    let about = helm(&["show", "chart", &chart()], &values).unwrap();
    assert_says(&about, &[concat!("appVersion: ", env!("CARGO_PKG_VERSION"), "\n")]);
}

#[test]
fn the_annotation_policy_is_the_one_that_a_server_installs() {
    let objects = render("nodeherd", json!({})).unwrap();
    assert_eq!(
        only(&objects, "ValidatingAdmissionPolicy")["spec"],
        nodeherd_drivers::kubernetes::annotation_policy()
    );
}

#[test]
fn by_default_nothing_is_pruned_there_is_no_agent_and_the_webhook_fails_open() {
    let objects = render("nodeherd", json!({})).unwrap();
    let spec = &only(&objects, "Deployment")["spec"];
    let args = [
        "serve",
        "--filename=/etc/nodeherd/objects",
        "--in-cluster",
        "--cluster=local",
        "--installation=nodeherd/nodeherd",
        "--advertise-url=https://nodeherd.nodeherd.svc",
        "--listen-tls=0.0.0.0:10250",
        "--log-level=info",
        "--no-install-policy",
        "--webhook-url=https://nodeherd.nodeherd.svc",
        "--webhook-configuration=nodeherd-node-registration",
        "--crds",
        "--validating-webhook-configuration=nodeherd-object-review",
    ];
    assert_eq!(spec["template"]["spec"]["containers"][0]["args"], json!(args));
    assert_eq!(spec["strategy"]["type"], "Recreate");
    assert_eq!(only(&objects, "MutatingWebhookConfiguration")["webhooks"][0]["failurePolicy"], "Ignore");
    assert!(objects.iter().all(|object| object["kind"] != "DaemonSet"));
}

#[test]
fn on_openshift_no_pod_names_a_user_or_a_group() {
    let database = json!({"url": "postgres://db/d", "caSecret": "db-ca"});
    let values =
        json!({"image": "x", "database": database, "key": {"text": KEYS[0]}, "agent": {"enabled": true}});
    let args =
        ["template", "nodeherd", &chart(), "--api-versions=security.openshift.io/v1", "--values=values.json"];
    let text = helm(&args, &values).unwrap();
    assert!(!["runAsUser:", "runAsGroup:", "fsGroup:"].iter().any(|field| text.contains(field)), "{text}");
    assert_says(&text, &["runAsNonRoot: true", "PGSSLROOTCERT", "secretName: \"db-ca\""]);
}

#[test]
fn the_values_of_an_earlier_install_still_do() {
    let earlier =
        json!({"crds": null, "database": null, "key": null, "replicas": null, "server": {"tlsSecret": null}});
    assert_eq!(render("nodeherd", earlier).unwrap(), render("nodeherd", json!({})).unwrap());
}

#[test]
fn the_crds_can_be_left_to_someone_else_or_left_out() {
    let text = |crds| json!(render("nodeherd", json!({"crds": crds})).unwrap()).to_string();
    let says = |text: String| {
        ["\"CustomResourceDefinition\"", "--crds", "nodegroups"].map(|part| text.contains(part))
    };
    assert_eq!(says(text(json!({}))), [true; 3]);
    assert_eq!(says(text(json!({"install": false}))), [false, true, true]);
    assert_eq!(says(text(json!({"enabled": false}))), [false; 3]);
}

#[test]
fn values_stay_text() {
    let text = "\u{feff}  a: 1.10\r\n---\nkind: Secret\n\t{{ fail \"x\" }} \\n 'é' # <&>\n";
    let objects = render("123", json!({"objects": text, "installation": "$(HOME)\nkind: x"})).unwrap();
    let map = only(&objects, "ConfigMap");
    assert_eq!(map["data"], json!({"objects.yaml": text}));
    assert_eq!([&map["metadata"]["name"], &map["metadata"]["namespace"]], ["nodeherd-123-objects", "123"]);
    let container = &only(&objects, "Deployment")["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(container["args"][4], "--installation=$$(HOME)\nkind: x");
}

#[test]
fn values_that_would_do_harm_or_nothing_are_refused() {
    for (values, message) in [
        (json!({"prune": true}), "prune with no objects"),
        (json!({"prune": "false", "objects": "x"}), "prune"),
        (json!({"objects": "x", "existingConfigMap": "y"}), "not both"),
        (json!({"objects": [{"kind": "NodeGroup"}]}), "objects"),
        (json!({"cluster": "a/b"}), "cluster"),
        (json!({"agent": {"enable": true}}), "enable"),
        (json!({"webhook": {"failurePolicy": "Fail"}}), "webhook.exemptNodes"),
        (json!({"replicas": 2}), "need a database"),
        (json!({"replicas": 0}), "replicas"),
        (json!({"server": {"hostNetwork": true}}), "the kubelet has port 10250"),
        (json!({"database": {"url": "postgres://db"}}), "openssl rand"),
        (json!({"key": {"text": KEYS[0]}}), "only with a database"),
        (json!({"database": {"url": "postgres://db", "existingSecret": "x"}}), "not both"),
        (json!({"database": {"url": "sqlite://db"}, "key": {"text": KEYS[0]}}), "postgres://"),
        (json!({"database": {"url": "postgres://db"}, "key": {"text": "hunter2"}}), "32 bytes"),
    ] {
        assert_says(&render("nodeherd", values).unwrap_err().to_string(), &[message]);
    }
    let error = helm(&["template", &chart()], &json!({})).unwrap_err();
    assert_says(&error.to_string(), &["build the Dockerfile"]);
}

#[test]
fn replicas_share_secrets_that_the_user_owns() {
    let values = json!({
        "replicas": 3,
        "database": {"existingSecret": "db"},
        "key": {"existingSecret": "k"},
        "server": {"tlsSecret": "t"},
    });
    let objects = render("nodeherd", values).unwrap();
    assert!(objects.iter().all(|object| object["kind"] != "Secret"));
    let spec = &only(&objects, "Deployment")["spec"];
    assert_eq!([&spec["replicas"], &spec["strategy"]["type"]], ["3", "RollingUpdate"]);
    let parts = [
        r#""name":"db""#,
        r#""secretName":"k""#,
        r#""secretName":"t""#,
        "--tls-cert=/etc/nodeherd/tls/tls.crt",
    ];
    assert_says(&spec.to_string(), &parts);
}

#[test]
fn a_pod_with_a_database_follows_a_key_that_is_added_to_its_secret_and_the_next_pod_finds_all() {
    let postgres = nodeherd_lab::Postgres::start().unwrap();
    let url = postgres.new_database().unwrap();
    let values =
        |keys: &[&str]| json!({"replicas": 2, "database": {"url": url}, "key": {"text": keys.join("\n")}});
    let release = Release::install("restricted", values(&KEYS[..1]));
    release.add_node("only", &[]);
    let start = || {
        let pod = Pod::of(&release, "deployments/nodeherd");
        let server = pod.start();
        server.wait_until("the Lease", TIMEOUT, || server.log().contains("holding the Lease")).unwrap();
        (pod, server)
    };
    let shown = |pod: &Pod| serde_json::from_str::<Value>(&pod.exec(&["key", "show", "-o", "json"])).unwrap();

    let (pod, server) = start();
    assert!(!pod.spec.to_string().contains(&url));
    pod.exec(&["token", "create", "kept"]);
    release.upgrade(values(&KEYS));
    pod.mount();
    let added = shown(&pod)["keys"][1].take();
    pod.exec(&["key", "rotate", "--to", added.as_str().unwrap()]);
    let report = pod.exec(&["doctor"]);
    assert_says(
        &report,
        &["ok       key", "ok       rights/impact", "ok       rights/webhook", "skipped  webhook/answer"],
    );
    server.signal("TERM").unwrap();
    server.wait(TIMEOUT).unwrap();

    let (next, _server) = start();
    assert_says(&next.exec(&["token", "list"]), &["kept"]);
    assert_eq!([&shown(&next)["in_use"], &shown(&next)["in_the_clear"]], [&added, &json!(0)]);
}

#[test]
fn the_autoscaler_is_answered_at_the_service_and_needs_a_database() {
    let mut values = json!({"autoscaler": {"enabled": true}});
    assert_says(
        &format!("{:#}", render("nodeherd", values.clone()).unwrap_err()),
        &["autoscaler.enabled needs a database"],
    );
    values["database"] = json!({"url": "postgres://db/nodeherd"});
    values["key"] = json!({"text": KEYS[0]});
    let objects = render("nodeherd", values).unwrap();
    assert_eq!(
        only(&objects, "Service")["spec"]["ports"][1],
        json!({"name": "autoscaler", "port": "8086", "targetPort": "autoscaler"})
    );
    let container = only(&objects, "Deployment")["spec"]["template"]["spec"]["containers"][0].to_string();
    assert_says(
        &container,
        &["--autoscaler-address=nodeherd.nodeherd.svc:8086", ":8086\"", "\"containerPort\":\"8086"],
    );
}
