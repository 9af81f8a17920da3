//! The first page, and the pages of a group and of an operation.

use serde_json::json;

use crate::common::{assert_says, eventually, group, object, rule};
use crate::stage::Stage;
use crate::window::Window;

#[test]
fn the_first_page_lists_what_status_lists_and_leads_to_the_cause() {
    let stage = Stage::new(3, &["-f", "served", "--allow-operations"]);
    let api = stage.lab.api();
    // No controller makes it here.
    api.create("/api/v1/namespaces/kube-system/serviceaccounts", &json!({"metadata": {"name": "default"}}))
        .unwrap();
    eventually(|| api.labels("web-00").unwrap().contains_key("served"), true);
    let window = Window::at(&stage.server, "/console");
    window.comes_to_say(Window::main, &["Nothing needs you"]);

    stage.run_pods("db", "web-01", 1);
    stage.protect("db");
    stage.user.write("served/none.yaml", rule("served", "nodes: [web-00], nodeTaints: ['a:NoExecute']"));
    stage.store(&group("web", "nodes: [web-01], nodeTaints: ['b:NoExecute']"));
    stage.store(&object(
        "NodeOperation",
        "patch",
        "nodes: [web-02], image: tools, run: [upgrade], drain: false",
    ));
    let pods = || {
        api.get("/api/v1/pods?fieldSelector=spec.nodeName=web-02").unwrap()["items"][0]["metadata"].clone()
    };
    eventually(|| pods().is_null(), false);
    let ended = json!({"terminated": {"exitCode": 100, "message": "dpkg: no space left"}});
    let container = json!({"name": "step", "image": "tools", "imageID": "", "ready": false, "restartCount": 0, "state": ended});
    let pod = pods();
    let path = format!(
        "/api/v1/namespaces/{}/pods/{}/status",
        pod["namespace"].as_str().unwrap(),
        pod["name"].as_str().unwrap()
    );
    api.merge_patch(&path, &json!({"status": {"phase": "Failed", "containerStatuses": [container]}}))
        .unwrap();

    window.comes_to_say(Window::main, &["3 things need you"]);
    window.check("overview");
    assert_says(&window.row("served"), &["held", "evicts pods", "nodeherd.io/approve: evict-"]);
    assert_says(&window.row("web-01"), &["blocked", "default/db"]);
    assert_says(&window.row("patch"), &["failed", "run failed on web-02"]);
    let status: serde_json::Value =
        serde_json::from_str(&stage.user.run(&["status", "-o", "json"]).stdout).unwrap();
    for item in status["attention"].as_array().unwrap() {
        assert_says(&window.main(), &[item["message"].as_str().unwrap()]);
    }

    window.follow("patch").unwrap();
    window.check("operation");
    assert_says(&window.row("web-02"), &["run failed"]);
    assert_says(&window.text("#output"), &["dpkg: no space left"]);

    window.open(&stage.url("/groups/web")).unwrap();
    assert_says(&window.check("draining-group"), &["used up", "out for group/web", "drain: evicting"]);

    window.open(&stage.url("/what-if?of=rule/served")).unwrap();
    assert_says(&window.preview(&[("labels", "a=b")]), &["Change it in the files that this server follows"]);
    assert!(!window.text("#result").contains("nodeherd apply"));
}

#[test]
fn a_groups_page_has_its_window_and_its_size_over_time() {
    let stage = Stage::new(0, &[]);
    let windows =
        "rollout: {windows: [{days: [Sat], start: '22:00', duration: 1h, timeZone: Europe/Berlin}]}";
    stage.store(&group("made", &format!("driver: {{lxd: {{}}}}, imageId: node, nodeCount: 2, {windows}")));
    stage.user.write("token", stage.run("token create ann"));
    stage.run(&format!("nodegroup resize lab made 5 --server {} --token-file token", stage.server.url));

    let window = stage.open("/groups/made");
    assert_says(&window.check("sizes"), &["Sat from 22:00 Europe/Berlin, for 1h", "1 of 5 nodes"]);
    let sizes = window.texts("#sizes tbody tr").unwrap();
    assert_eq!(sizes.len(), 2, "{sizes:?}");
    assert!(
        sizes[0].contains("by token/ann") && sizes[0].trim().ends_with('5') && sizes[1].trim().ends_with('2'),
        "{sizes:?}"
    );

    window.follow("Try a change").unwrap();
    assert!(
        !window.preview(&[("annotations", "example.com/contact=#ml on call, 24/7")]).contains("nodeCount")
    );
    assert_says(
        &window.preview(&[("size", "7")]),
        &["create 7 machines", "nodeCount: 7", "#ml on call, 24/7"],
    );
}
