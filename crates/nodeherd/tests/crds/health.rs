//! What Flux, Helm and Argo CD make of each state.

use std::fs;

use nodeherd_lab::{output, repo_root, tools};
use serde_json::Value;

use crate::common::{assert_says, eventually, group};
use crate::site::{EVICTING, Site, TAINT, gpu};

/// The rules of kstatus, in its order.
fn kstatus(object: &Value) -> &'static str {
    let conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    let observed = &object["status"]["observedGeneration"];
    if object["metadata"]["deletionTimestamp"].is_string() {
        return "Terminating";
    }
    if !observed.is_null() && *observed != object["metadata"]["generation"] {
        return "InProgress";
    }
    let abnormal =
        conditions.clone().filter(|condition| condition["status"] == "True").find_map(|condition| {
            match condition["type"].as_str() {
                Some("Reconciling") => Some("InProgress"),
                Some("Stalled") => Some("Failed"),
                _ => None,
            }
        });
    let is_unready =
        conditions.into_iter().any(|condition| condition["type"] == "Ready" && condition["status"] != "True");
    abnormal.unwrap_or(if is_unready { "InProgress" } else { "Current" })
}

fn as_lua(value: &Value) -> String {
    let table = |entries: Vec<String>| format!("{{{}}}", entries.join(","));
    match value {
        Value::Null => "nil".into(),
        Value::Array(items) => table(items.iter().map(as_lua).collect()),
        Value::Object(map) => {
            table(map.iter().map(|(key, value)| format!("[{key:?}]={}", as_lua(value))).collect())
        }
        scalar => scalar.to_string(),
    }
}

/// Runs the script as Argo CD does: with the object in `obj`, and without Lua's libraries.
fn argo_cd(object: &Value) -> String {
    let script = repo_root().join("deploy/argocd/health.lua");
    let program = format!(
        "local health = setfenv(assert(loadfile({:?})), {{obj = {}, ipairs = ipairs}})() io.write(health.status, ': ', health.message)",
        script.to_str().unwrap(),
        as_lua(object)
    );
    output(tools::lua().unwrap().args(["-e", &program])).unwrap()
}

#[test]
fn kstatus_and_argo_cd_read_each_state_as_it_is_meant() {
    let site = Site::new();
    site.api().add_node("g2", &[("chip", "gpu")]).unwrap();
    let reads = |by_kstatus: &str, by_argo_cd: &[&str]| {
        let object = site.object("nodegroups/gpu");
        assert_eq!(kstatus(&object), by_kstatus, "{object:#}");
        assert_says(&argo_cd(&object), by_argo_cd);
    };
    site.sends(0, "apply", &gpu("1a", TAINT));
    reads("InProgress", &["Progressing: "]);
    let pod = site.serve();
    site.reaches("nodegroups/gpu", "Ready");
    reads("Current", &["Healthy: 2 nodes in step"]);

    pod.server.process.signal("STOP").unwrap();
    site.sends(0, "apply", &gpu("1a", EVICTING));
    reads("InProgress", &["Progressing: "]);
    pod.server.process.signal("CONT").unwrap();
    site.reaches("nodegroups/gpu", "Held");
    reads("Failed", &["Degraded: ", "evicts pods"]);

    site.sends(0, "apply", &gpu("1a", "a:Never"));
    site.reaches("nodegroups/gpu", "Stalled");
    reads("Failed", &["Degraded: ", "Never"]);

    let paced = format!(
        "selector: chip=gpu, nodeLabels: {{v: 2a}}, nodeTaints: ['{TAINT}'], rollout: {{batch: 1, interval: 1h}}"
    );
    site.sends(0, "apply", &group("gpu", &paced));
    eventually(|| site.reaches("nodegroups/gpu", "Reconciling").contains("the next batch"), true);
    reads("InProgress", &["Progressing: 1 node to write"]);
    pod.user.ok(&["nodegroup", "pause", "lab", "gpu"]);
    site.reaches("nodegroups/gpu", "Paused");
    reads("InProgress", &["Suspended: paused"]);
}

#[test]
fn the_component_puts_the_script_into_argo_cds_settings() {
    let user =
        crate::common::Nodeherd::through(&std::process::Command::new(tools::program("kubectl").unwrap()));
    for name in ["kustomization.yaml", "health.lua"] {
        user.write(
            &format!("health/{name}"),
            fs::read(repo_root().join("deploy/argocd").join(name)).unwrap(),
        );
    }
    user.write("argocd/install.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-cm}}");
    user.write("argocd/kustomization.yaml", "{resources: [install.yaml], components: [../health]}");
    let built = user.ok(&["kustomize", "argocd"]);
    assert_says(
        &built,
        &["health.nodeherd.io_NodeGroup: |", "health.nodeherd.io_NodeRule: |", "name: argocd-cm\n"],
    );
}
