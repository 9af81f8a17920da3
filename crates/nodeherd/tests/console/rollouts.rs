//! What an open page says while a rollout goes wrong, or a peer goes away.

use serde_json::json;

use crate::common::{assert_says, eventually, group, rule};
use crate::stage::Stage;
use crate::window::Window;

const SLOWLY: &str = "rollout: {batch: 2, interval: 1h}";

fn web(window: &Window) -> String {
    window.progress("web")
}

#[test]
fn members_and_leaving_nodes_are_counted_apart_and_a_pause_shows_beside_a_failure() {
    let stage = Stage::new(20, &[]);
    stage.store(&group(
        "web",
        "nodes: ['web-*'], nodeLabels: {tier: fast}, nodeTaints: [{key: spot, effect: NoSchedule}]",
    ));
    stage.settle();
    let window = stage.open("");
    stage.store(&group(
        "web",
        &format!("nodes: ['web-0*'], nodeLabels: {{tier: fast}}, {SLOWLY}, nodeTaints: ['spot:NoSchedule']"),
    ));
    window.comes_to_say(web, &["Rolling out 10 of 10 nodes in step, 8 leaving"]);

    stage.store(&rule("slow", "selector: late=yes, nodeLabels: {tier: slow}"));
    stage.lab.api().label("web-01", "late", Some("yes")).unwrap();
    stage.run("nodegroup pause lab web");
    window.comes_to_say(web, &["Failed Paused", "1 failed", "web-01"]);
    window.check("failed-and-paused");
    window.open(&stage.url("/nodes/web-01")).unwrap();
    assert_says(&window.row("tier"), &["fast", "blocked", "\"slow\" for rule/slow"]);
    assert!(!window.main().contains("to become"));
    window.open(&stage.url("/history")).unwrap();
    assert_says(&window.row("nodeTaints"), &["spot:NoSchedule"]);

    stage.lab.api().label("web-01", "late", None).unwrap();
    stage.run("nodegroup resume lab web");
    window.open(&stage.url("")).unwrap();
    stage.run("nodegroup delete lab web --yes");
    window.comes_to_say(web, &["Deleting 0 of 0 nodes in step", " leaving"]);
}

#[test]
fn every_node_that_refuses_its_patch_is_counted_and_has_its_reason() {
    const ADMISSION: &str = "/apis/admissionregistration.k8s.io/v1";
    let stage = Stage::new(16, &[]);
    let api = stage.lab.api();
    let named = |spec| json!({"metadata": {"name": "audit"}, "spec": spec});
    let updates =
        json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["nodes"]});
    let check = json!({"expression": "object.metadata.name >= 'web-12'", "message": "under audit"});
    let policy = json!({"matchConstraints": {"resourceRules": [updates]}, "validations": [check]});
    api.create(&format!("{ADMISSION}/validatingadmissionpolicies"), &named(policy)).unwrap();
    let binding = json!({"policyName": "audit", "validationActions": ["Deny"]});
    api.create(&format!("{ADMISSION}/validatingadmissionpolicybindings"), &named(binding)).unwrap();
    eventually(
        || {
            api.merge_patch("/api/v1/nodes/web-00?dryRun=All", &json!({"metadata": {"labels": {"a": "b"}}}))
                .is_err()
        },
        true,
    );

    stage.store(&group(
        "web",
        "nodes: ['web-*'], nodeLabels: {tier: fast}, rollout: {batch: 13, interval: 1h}",
    ));

    let window = stage.open("");
    window.comes_to_say(web, &["12 failed", "3 nodes to write", "under audit"]);
    window.open(&stage.url("/nodes/web-11")).unwrap();
    assert_says(&window.main(), &["\"web-11\"", "under audit"]);
}

#[test]
fn an_open_page_follows_changes_and_says_when_the_cluster_or_the_server_is_gone() {
    let mut stage = Stage::new(2, &[]);
    let declare = |tier: &str| group("web", &format!("nodes: ['web-*'], nodeLabels: {{tier: {tier}}}"));
    stage.store(&declare("old"));
    let window = stage.open("/groups/web");
    stage.store(&declare("new"));
    window.comes_to_say(Window::main, &["In step", "Labels tier=new"]);
    stage.run("nodegroup undo lab web");
    window.comes_to_say(Window::main, &["Labels tier=old", "Revision 3, an undo: back to revision 1"]);

    window.open(&stage.url("")).unwrap();
    stage.store(&group("added", "nodes: [none]"));
    window.comes_to_say(|window| window.progress("added"), &["In step"]);
    let patch = json!([{"op": "add", "path": "/node_labels/a b", "value": "c"}]);
    let headers =
        [("X-Auth-Token", &*stage.server.token), ("OpenStack-API-Version", "container-infra latest")];
    assert_eq!(
        stage.server.request_with(&headers, "PATCH", "/v1/clusters/lab/nodegroups/added", Some(&patch)).0,
        202
    );
    window.comes_to_say(|window| window.progress("All nodes"), &["Needs attention", "group/added"]);

    let address = stage.server.url.trim_start_matches("http://").to_owned();
    stage.server.process.signal("TERM").unwrap();
    window.comes_to_say(|window| window.text("#live"), &["Out of date", "the server does not answer"]);
    window.check("stale");
    stage.server.process = stage.user.spawn(&["serve", "--listen", &address]);
    eventually(|| window.text("#live span"), "Live");

    stage.run("nodegroup pause lab web");
    stage.lab.kill_apiserver();
    window.comes_to_say(web, &["Unreachable", "when last seen"]);
    assert_eq!(window.texts("main .good").unwrap(), [""; 0]);
    for path in ["/groups/web", "/groups/added", "/nodes", "/map", "/nodes/web-00", "/history", "/what-if"] {
        window.open(&stage.url(path)).unwrap();
        assert_says(&window.check("outage"), &["The cluster cannot be reached", "What if"]);
    }
    window.follow("Overview").unwrap();
    assert_says(&window.row("lab"), &["unreachable", "nodeherd doctor lab"]);
}

#[test]
fn history_and_the_audit_log_page_both_ways() {
    let stage = Stage::new(0, &[]);
    let rules: String =
        (0..120).map(|number| rule(&format!("r{number}"), "nodes: [none], nodeLabels: {a: b}")).collect();
    stage.store(&rules);
    let window = stage.open("/history");
    let rows = || window.texts("tbody tr").unwrap().len();
    assert_eq!(rows(), 100);
    window.follow("Earlier").unwrap();
    assert_eq!(rows(), 20);
    window.follow("Later").unwrap();
    assert_eq!(rows(), 100);
    window.open(&format!("{}/console/audit?before=2", stage.server.url)).unwrap();
    window.follow("Newest").unwrap();
    assert_says(&window.main(), &["rule/r119 created"]);
}
