//! What a kubelet cannot gain, and what the API does not give away.

use nodeherd_lab::Kube;
use serde_json::json;

use crate::common::{assert_says, eventually, group, rule};
use crate::world::{LATEST, TAINT, World, gpu};

const PCI: &str = "node-restriction.kubernetes.io/pci";

fn kubelet(world: &World, node: &str) -> Kube {
    Kube::from_kubeconfig(world.lab.kubeconfig_for(&format!("system:node:{node}"), &["system:nodes"]))
        .unwrap()
}

#[test]
fn once_served_a_kubelet_cannot_forge_our_annotations() {
    let world = World::disposable();
    world.node("n1", "chip=gpu").apply(&gpu());
    let kubelet = kubelet(&world, "n1");
    let annotate = |path: &str, key: &str, value: Option<&str>| {
        kubelet
            .merge_patch(&format!("{path}?dryRun=All"), &json!({"metadata": {"annotations": {key: value}}}))
    };
    annotate("/api/v1/nodes/n1", "nodeherd.io/owned", Some("{}")).unwrap();

    let _server = world.user.serve(&[]);
    eventually(|| annotate("/api/v1/nodes/n1", "nodeherd.io/owned", Some("{}")).is_err(), true);
    for path in ["/api/v1/nodes/n1", "/api/v1/nodes/n1/status"] {
        for (key, value) in [("owned", Some("{}")), ("owned", None), ("paused", Some(""))] {
            let error = annotate(path, &format!("nodeherd.io/{key}"), value).unwrap_err();
            assert_says(&error.to_string(), &["403", "may not change"]);
        }
        annotate(path, "example.com/own", Some("x")).unwrap();
    }
    let newcomer = self::kubelet(&world, "n2");
    let forged = json!({"metadata": {"name": "n2", "annotations": {"nodeherd.io/paused": ""}}});
    newcomer.create("/api/v1/nodes", &forged).unwrap_err();
    newcomer.create("/api/v1/nodes", &json!({"metadata": {"name": "n2"}})).unwrap();
}

#[test]
fn a_server_that_cannot_install_the_policy_warns_and_works() {
    let world = World::new();
    let rights = json!([{"apiGroups": ["", "coordination.k8s.io"], "resources": ["*"], "verbs": ["*"]}]);
    world.api().grant("modest", rights).unwrap();
    let server = world.user.serve(&[]);
    let command = format!("apply --yes --kubeconfig {}", world.lab.kubeconfig_for("modest", &[]).display());
    world.node("n1", "chip=gpu").exits(0, &command, &gpu());
    assert_eq!(world.taints("n1"), [TAINT]);
    eventually(|| server.process.log().contains("policy cannot be installed"), true);
}

#[test]
fn a_kubelet_cannot_join_its_way_to_a_restricted_label() {
    let world = World::new();
    world.node("vault", "").node("other", "");
    kubelet(&world, "other").label("other", "nodeherd.io/join", Some("pci")).unwrap();
    let plan = world.apply(&group("pci", &format!("nodes: [vault], controllerLabels: {{{PCI}: x}}")));
    assert_says(&plan, &["other: ", "withheld"]);
    assert_eq!([world.labels("vault"), world.labels("other")], [format!("{PCI}=x"), String::new()]);
}

#[test]
fn no_route_and_no_log_line_holds_a_credential() {
    let world = World::new();
    let server = world.user.serve(&["--log-level", "debug"]);
    let kubeconfig = world.lab.kubeconfig_with_token(world.lab.admin_token());
    let flag = format!("--kubeconfig {}", kubeconfig.display());
    let file = gpu() + &rule("rack", "nodes: [n1], nodeLabels: {rack: a}");
    world.node("n1", "chip=gpu");
    let mut said = vec![
        world.user.json(&["cluster", "add", "lab", "--kubeconfig", kubeconfig.to_str().unwrap()]).to_string(),
        world.exits(0, &format!("plan -o json {flag}"), &file).stdout,
        world.exits(0, &format!("apply -o json {flag}"), &file).stdout,
    ];
    // So that there is something to undo.
    world.apply(&file.replace("workload: gpu", "workload: ml").replace("rack: a", "rack: b"));
    // The list of routes comes from the server, so that a new one is covered too.
    let api = server.get("/v1/openapi.json");
    let routes = api["paths"].as_object().unwrap().iter().filter(|(_, methods)| methods.get("get").is_some());
    for (route, _) in routes {
        let path = route.replace("{cluster}", "lab").replace("{nodegroup}", "gpu").replace("{rule}", "rack");
        let path = path.replace("{node}", "n1");
        let (status, reply) =
            server.request_with(&[("X-Auth-Token", &server.token), LATEST], "GET", &path, None);
        assert!(status == 200 || path.contains('{') || !path.starts_with("/v1/clusters"), "{path}: {reply}");
        said.push(reply.to_string());
    }
    assert!(said.len() > 10);
    said.push(server.process.log());
    for text in said {
        for secret in [world.lab.admin_token(), &server.token, "certificate-authority-data"] {
            assert!(!text.contains(secret), "{text}");
        }
    }
}
