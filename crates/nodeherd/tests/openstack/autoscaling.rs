//! The autoscaler's calls against the real Nova, its certificates, and sizes that are no part of a spec.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use nodeherd_lab::stub::Reply;
use nodeherd_lab::{Autoscaler, ControlPlane, free_port, tools};
use serde_json::{Value, json};

use crate::common::{Nodeherd, Server, assert_says, eventually, group};
use crate::herd::{CREATE, Herd, forward};

fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

fn serve(herd: &Herd) -> Server {
    herd.user.serve(&["--autoscaler-listen", &format!("127.0.0.1:{}", free_port().unwrap())])
}

fn connect(user: &Nodeherd, cluster: &str, flags: &str) -> (Autoscaler, String) {
    let token = user.json(&words(&format!("autoscaler config {cluster} --out {cluster}{flags}")));
    (
        Autoscaler::new(&user.dir().join(cluster), "1.36", Command::new).unwrap(),
        token["name"].as_str().unwrap().into(),
    )
}

fn refusal<T: std::fmt::Debug>(outcome: anyhow::Result<T>) -> String {
    format!("{:#}", outcome.unwrap_err())
}

#[test]
fn servers_come_and_go_as_the_autoscaler_asks_and_a_spent_quota_is_reported_with_its_class() {
    let is_spent = Arc::new(AtomicBool::new(false));
    let spent = is_spent.clone();
    let herd = Herd::with("autoscaled", "demo", move |request| {
        if request.line() == CREATE && spent.load(Ordering::SeqCst) {
            let message = "Quota exceeded for instances: Requested 1, but already used 3 of 3 instances";
            return Some(Reply::json(403, &json!({"forbidden": {"code": 403, "message": message}})));
        }
        forward(request)
    });
    let server = serve(&herd);
    herd.apply("web", "autoscale: true, maxNodeCount: 5, labels: {availability_zone: zone2}");
    let (autoscaler, _) = connect(&herd.user, "cloud", "");
    let nodes = || herd.plane.api().nodes().unwrap();
    let look = || autoscaler.look(&nodes()).unwrap().remove("web").unwrap();

    let template = look().template;
    let flavor =
        crate::cloud::nova("GET", &format!("/flavors/{}", nodeherd_lab::OpenStack::FLAVOR_ID), &Value::Null)
            ["flavor"]
            .take();
    assert_eq!(template["status"]["capacity"]["cpu"]["text"], flavor["vcpus"].to_string());
    assert_eq!(template["status"]["capacity"]["memory"]["text"], format!("{}Mi", flavor["ram"]));
    assert_eq!(template["metadata"]["labels"]["topology.kubernetes.io/zone"], "zone2");

    autoscaler.increase("web", 3).unwrap();
    eventually(|| nodes().iter().filter(|node| node["spec"]["providerID"].is_string()).count(), 3);
    eventually(|| look().nodes.len(), 3);
    for server in herd.servers() {
        let node = herd.plane.api().node(server["name"].as_str().unwrap()).unwrap();
        assert_eq!(node["spec"]["providerID"], format!("openstack:///{}", server["id"].as_str().unwrap()));
    }
    // A Node knows better than the flavor.
    eventually(|| look().template["status"]["capacity"]["cpu"]["text"].take(), "4000m");

    is_spent.store(true, Ordering::SeqCst);
    autoscaler.increase("web", 2).unwrap();
    let failed = || {
        look().instances.into_iter().filter(|(_, status)| !status["errorInfo"].is_null()).collect::<Vec<_>>()
    };
    eventually(|| failed().len(), 2);
    let (ids, statuses): (Vec<_>, Vec<_>) = failed().into_iter().unzip();
    assert_eq!(
        (&statuses[0]["instanceState"], &statuses[0]["errorInfo"]["instanceErrorClass"]),
        (&json!("instanceCreating"), &json!(1))
    );
    assert_says(&statuses[0].to_string(), &["Quota exceeded"]);
    let made_up: Vec<_> =
        ids.iter().map(|id| json!({"metadata": {"name": id}, "spec": {"providerID": id}})).collect();
    for _ in 0..2 {
        autoscaler.delete("web", &made_up).unwrap();
        assert_eq!(look().target, 3);
    }
    assert_says(
        &refusal(autoscaler.call("NodeGroupDecreaseTargetSize", &json!({"id": "web", "delta": -1}))),
        &["it has 3 machines"],
    );
    let stranger = json!({"metadata": {"name": "other"}, "spec": {"providerID": "openstack:///other"}});
    assert_says(
        &refusal(autoscaler.delete("web", &[nodes().remove(0), stranger])),
        &["none of its machines"],
    );
    assert_eq!(look().target, 3);

    autoscaler.delete("web", &nodes()).unwrap();
    eventually(|| (herd.servers().len(), nodes().len()), (0, 0));
    server.stop();
}

#[test]
fn a_certificate_is_good_for_one_cluster_at_any_replica_until_it_is_revoked() {
    let (herd, other) = (Herd::new("certified"), ControlPlane::start().unwrap());
    let user = &herd.user;
    herd.apply("web", "autoscale: true, maxNodeCount: 1");
    assert_says(&user.fails(&words("autoscaler config cloud --out cloud")), &["--autoscaler-listen"]);
    let server = serve(&herd);
    user.ok(&["cluster", "add", "other", "--kubeconfig", other.kubeconfig().to_str().unwrap()]);
    assert_says(&user.run(&words("doctor cloud")).stdout, &["no autoscaler has a certificate"]);
    user.ok(&words("autoscaler config cloud --out nowhere --dry-run"));
    assert_eq!((user.dir().join("nowhere").exists(), user.json(&words("token list"))), (false, json!([])));

    let ((mut ours, name), (theirs, _)) = (connect(user, "cloud", ""), connect(user, "other", " --days 3"));
    assert_eq!(theirs.look(&[]).unwrap().len(), 0);
    assert_says(&refusal(theirs.increase("web", 1)), &["NotFound"]);
    eventually(|| user.run(&words("status cloud")).code, Some(0));
    assert_says(&user.ok(&words("status cloud")), &["The autoscaler's certificate is good until"]);
    assert_says(
        &user.exits(1, &words("status other")).stdout,
        &["expires within 4 days", "nodeherd token revoke autoscaler-"],
    );
    assert_says(&user.run(&words("doctor cloud")).stdout, &["1 group on offer"]);
    let secret: Value = serde_json::from_str(&user.ok(&words("autoscaler config cloud --secret s"))).unwrap();
    assert_says(secret["stringData"]["cloud-config.yaml"].as_str().unwrap(), &["/etc/nodeherd/tls.key"]);

    // Another process on the same store, which holds nothing of the first in memory.
    server.stop();
    ours.address = format!("127.0.0.1:{}", free_port().unwrap());
    let server = user.serve(&["--autoscaler-listen", &ours.address]);
    assert_eq!(ours.look(&[]).unwrap().len(), 1);
    user.ok(&["token", "revoke", &name]);
    assert_says(&refusal(ours.call("Refresh", &json!({}))), &["Unauthenticated", "revoked"]);
    assert_says(&refusal(ours.increase("web", 1)), &["Unauthenticated"]);
    server.stop();
}

#[test]
fn a_resize_makes_no_revision_and_works_under_files_and_with_kubectl_scale() {
    let herd = Herd::new("scaled-by-hand");
    let user = &herd.user;
    let kubectl = Nodeherd::through(&Command::new(tools::program("kubectl").unwrap()))
        .env("KUBECONFIG", herd.plane.kubeconfig());
    kubectl.write("crds.yaml", user.ok(&["generate", "crds"]));
    kubectl.ok(&words("apply --server-side -f crds.yaml"));
    kubectl.ok(&words("wait --for=condition=Established -f crds.yaml"));
    herd.declare("web", "maxNodeCount: 2");
    let server =
        user.serve(&["-f", "herd.yaml", "--crds", "--kubeconfig", herd.plane.kubeconfig().to_str().unwrap()]);
    user.ok(&words("wait -f herd.yaml"));

    user.ok(&words("nodegroup resize cloud web 1 --yes --wait"));
    let shown = user.json(&words("nodegroup show cloud web"));
    assert_eq!((herd.servers().len(), &shown["node_count"]), (1, &json!(1)));
    assert_says(shown["resized_by"].as_str().unwrap(), &["local/"]);
    assert_eq!(user.json(&words("nodegroup history cloud web")).as_array().map(Vec::len), Some(1));
    assert_says(&user.ok(&["export"]), &["nodeCount: 1"]);

    kubectl.write("batch.yaml", group("batch", "nodeCount: 0"));
    kubectl.ok(&words("apply -f batch.yaml"));
    kubectl.ok(&words("scale nodegroup batch --replicas=1"));
    eventually(|| herd.servers().len(), 2);
    assert_says(&user.fails(&words("nodegroup resize cloud batch 2 --yes")), &["change it with kubectl"]);
    assert_eq!(user.json(&words("nodegroup show cloud web"))["node_count"], 1);
    server.stop();
}
