//! What kubectl says as it applies.

use serde_json::json;

use crate::common::{assert_says, group, rule};
use crate::site::{EVICTING, Site, TAINT, gpu};

#[test]
fn a_dry_run_warns_of_the_pods_evicted_and_the_workloads_stranded_and_gives_the_code() {
    let site = Site::new();
    let _pod = site.serve_with_webhook();
    site.declare(&gpu("1a", TAINT));
    site.add_workloads();
    assert_eq!(
        site.sends(0, "apply --dry-run=server", &rule("rack", "nodes: [w1], nodeLabels: {a: b}")).stderr,
        ""
    );

    let warned = site.sends(0, "apply --dry-run=server", &gpu("1a", EVICTING)).stderr;
    assert_says(
        &warned,
        &["Warning: evicts 1 pod", "notebook", "Warning: strands", "train", "it is held until"],
    );
    assert_eq!(site.object("nodegroups/gpu")["metadata"]["generation"], 1);

    let annotation = warned.split_whitespace().find(|word| word.starts_with("nodeherd.io/approve=")).unwrap();
    site.runs(0, &format!("annotate nodegroup gpu {annotation}"));
    let warned = site.sends(0, "apply", &gpu("1a", EVICTING)).stderr;
    assert!(warned.contains("evicts 1 pod") && !warned.contains("it is held"), "{warned}");
    site.reaches("nodegroups/gpu", "Ready");
}

#[test]
fn an_invalid_object_is_refused_in_our_words_and_with_the_webhook_down_it_harms_nothing() {
    let site = Site::new();
    let pod = site.serve_with_webhook();
    let invalid = group("web", "nodes: [w1], nodeLabels: {v: web}, nodeTaints: ['a:NoShedule']");
    assert_says(&site.sends(1, "apply", &invalid).stderr, &["spec.nodeTaints", "NoSchedule"]);
    assert_says(
        &site.sends(1, "apply", &group("web", "driver: lxd")).stderr,
        &["an admin sets it on the Cluster"],
    );
    // Its group may be the next object in the file.
    assert_says(
        &site.sends(0, "apply", &rule("early", "groups: [later], nodeLabels: {a: b}")).stderr,
        &["Stalled until"],
    );
    site.declare(&group("later", "nodes: [g1]"));
    site.reaches("noderules/early", "Ready");

    pod.server.stop();
    site.sends(0, "apply", &invalid);
    let _pod = site.serve_with_webhook();
    site.reaches("nodegroups/web", "Stalled");
    assert_eq!(site.carried("w1"), "");
    site.runs(0, "label nodegroup web team=a");
    site.runs(0, "delete nodegroup web");
}

#[test]
fn it_says_what_it_could_not_judge_and_answers_only_at_the_path_that_the_api_server_knows() {
    let site = Site::new();
    let groups =
        ["coordination.k8s.io", "nodeherd.io", "apiextensions.k8s.io", "admissionregistration.k8s.io"];
    let all_but_pods = json!([
        {"apiGroups": groups, "resources": ["*"], "verbs": ["*"]},
        {"apiGroups": [""], "resources": ["nodes", "namespaces", "events"], "verbs": ["*"]},
    ]);
    site.api().grant("blind", all_but_pods).unwrap();
    let url = format!("https://127.0.0.1:{}", nodeherd_lab::free_port().unwrap());
    let kubeconfig = site.lab.kubeconfig_for("blind", &[]);
    let pod =
        Site::serve_as(site.user(), &["--webhook-url", &url, "--kubeconfig", kubeconfig.to_str().unwrap()]);
    let warned = || site.sends(0, "apply --dry-run=server", &gpu("1a", EVICTING)).stderr;
    crate::common::eventually(|| warned().contains("could not judge all of it, since it cannot list"), true);

    let review = json!({"request": {"uid": "1"}});
    assert_eq!(pod.server.request_with(&[], "POST", "/admission/lab/objects", Some(&review)).0, 404);
}

#[test]
fn it_lets_an_object_through_with_a_warning_when_the_cluster_is_too_slow_to_judge_it() {
    let site = Site::new();
    let pod = site.serve_with_webhook();
    let path = format!("/admission/{}/objects", pod.server.get("/v1/clusters/lab")["uuid"].as_str().unwrap());
    let object = json!({"kind": "NodeGroup", "metadata": {"name": "web"}, "spec": {"nodes": ["w1"]}});
    site.lab.pause_apiserver().unwrap();
    let review = json!({"request": {"uid": "1", "object": object}});
    let response = pod.server.request_with(&[], "POST", &path, Some(&review)).1["response"].take();
    assert_eq!(response["allowed"], true);
    assert_says(&response["warnings"].to_string(), &["could not judge it now", "more than 7 s"]);
}
