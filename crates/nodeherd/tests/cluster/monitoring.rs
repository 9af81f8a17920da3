//! Metrics and logs.

use nodeherd_lab::{output, repo_root, tools};
use serde_json::{Value, json};

use crate::common::{Nodeherd, Server, assert_says, eventually, group};
use crate::world::{LATEST, World};

fn scrape(server: &Server) -> String {
    server.get("/metrics").as_str().unwrap().to_owned()
}

#[test]
fn the_metrics_follow_a_change_and_an_outage_and_have_all_that_the_alerts_read() {
    let world = World::disposable();
    world.node("n1", "").node("n2", "").annotate("n2", "nodeherd.io/paused", Some("true"));
    let server = world.user.serve(&["--allow-operations"]);
    let operation =
        crate::common::object("NodeOperation", "patch", "nodes: [none], image: tools, reboot: true");
    world.exits(0, "apply --yes", &(group("g", "nodes: ['n*'], nodeLabels: {a: x}") + &operation));
    server.request("GET", "/v1/clusters/some-users-text", None);
    eventually(|| scrape(&server).contains(r#"nodeherd_converge_seconds_count{cluster="lab"} 1"#), true);
    let text = scrape(&server);
    assert_says(
        &text,
        &[
            r#"nodeherd_nodes{cluster="lab"} 2"#,
            r#"nodeherd_nodes_out_of_step{cluster="lab",reason="paused"} 1"#,
            r#"nodeherd_node_writes_total{cluster="lab"} 1"#,
            r#"nodeherd_queue_depth{cluster="lab"} 0"#,
            r#"nodeherd_driver_errors_total{driver="kubernetes"} 0"#,
            r#"nodeherd_http_request_duration_seconds_count{method="GET",route="/v1/clusters/{cluster}",code="404"} 1"#,
        ],
    );
    assert!(!text.contains("some-users-text"), "{text}");
    let alerts = include_str!("../../../../deploy/prometheus/alerts.yaml");
    let read: Vec<_> = alerts
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .filter(|it| it.starts_with("nodeherd_"))
        .collect();
    assert!(
        read.len() > 5 && read.iter().all(|name| text.lines().any(|line| line.starts_with(name))),
        "{read:?}"
    );

    world.lab.restart_apiserver().unwrap();
    eventually(|| scrape(&server).contains(r#"nodeherd_driver_errors_total{driver="kubernetes"} 0"#), false);
    let tenant = server.request("POST", "/v1/tokens", Some(&json!({"name": "t", "project": "p"}))).1;
    assert_eq!(
        server
            .request_with(&[("X-Auth-Token", tenant["token"].as_str().unwrap())], "GET", "/metrics", None)
            .0,
        403
    );
    server.stop();
}

#[test]
fn a_requests_id_is_in_the_json_log_and_in_the_audit_log() {
    let world = World::new();
    world.apply(&group("g", "nodes: ['n*']"));
    let server = world.user.serve(&["--log-format", "json"]);
    let (path, patch) = (
        "/v1/clusters/lab/nodegroups/g?strict=true",
        json!([{"op": "add", "path": "/priority", "value": 1}]),
    );
    for id in ["from-proxy-1", "not \"harmless\""] {
        let headers = [("X-Auth-Token", server.token.as_str()), ("X-Request-Id", id), LATEST];
        assert_eq!(server.request_with(&headers, "PATCH", path, Some(&patch)).0, 202);
    }
    let audit = server.get("/v1/audit?limit=2")["entries"].take();
    assert_eq!((&audit[1]["request_id"], &audit[1]["by"]), (&json!("from-proxy-1"), &json!("admin")));
    assert_eq!(audit[1]["action"], "PATCH /v1/clusters/lab/nodegroups/g");
    assert!(!audit[0]["request_id"].as_str().unwrap().contains("harmless"));

    eventually(|| server.process.log().contains("holding the Lease"), true);
    let log = server.process.log();
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().any(|line| line["span"]["cluster"] == "lab"), "{log}");
    for entry in audit.as_array().unwrap() {
        let line = lines.iter().find(|line| line["span"]["request_id"] == entry["request_id"]).unwrap();
        assert_eq!((&line["method"], &line["status"]), (&json!("PATCH"), &json!(202)));
    }
    server.stop();
}

#[test]
fn each_example_alert_fires_in_prometheus_on_its_fault_and_not_without_it() {
    let slow = |bound| {
        format!(
            r#"nodeherd_http_request_duration_seconds_bucket{{route="/admission/{{cluster}}",le="{bound}"}}"#
        )
    };
    let faults = [
        ("NodeherdDown", r#"up{job="nodeherd"}"#, "0x60", "1x60"),
        ("NodeherdServerDown", r#"up{job="nodeherd"}"#, "0x60", "1x60"),
        ("NodeherdDatabaseDown", "nodeherd_database_up", "0x60", "1x60"),
        ("NodeherdClusterUnreachable", r#"nodeherd_cluster_up{cluster="lab"}"#, "0x60", "1x60"),
        (
            "NodeherdNodesFailing",
            r#"nodeherd_nodes_out_of_step{cluster="lab",reason="failed"}"#,
            "2x60",
            "0x60",
        ),
        ("NodeherdChangeHeld", r#"nodeherd_holds{cluster="lab",reason="evict"}"#, "1x60", "0x60"),
        ("NodeherdEvictionBlocked", r#"nodeherd_evictions_blocked{cluster="lab"}"#, "1x60", "0x60"),
        (
            "NodeherdOperationFailed",
            r#"nodeherd_operation_failed{cluster="lab",operation="patch"}"#,
            "1x60",
            "0x60",
        ),
        ("NodeherdQueueStuck", r#"nodeherd_queue_depth{cluster="lab"}"#, "500x60", "0x60"),
        ("NodeherdDriverErrors", r#"nodeherd_driver_errors_total{driver="lxd"}"#, "0+10x60", "7x60"),
        ("NodeherdWebhookSlow", &slow("0.5"), "0x60", "0+60x60"),
    ];
    let rules = repo_root().join("deploy/prometheus/alerts.yaml");
    assert_eq!(std::fs::read_to_string(&rules).unwrap().matches("- alert:").count(), faults.len());
    let case = |alert: &str, series: &str, values: &str, fires: bool| {
        let others = [slow("5"), slow("+Inf")].map(|series| json!({"series": series, "values": "0+60x60"}));
        let input: Vec<_> = [json!({"series": series, "values": values})].into_iter().chain(others).collect();
        let firing = format!(r#"count(ALERTS{{alertname="{alert}",alertstate="firing"}})"#);
        let expected = Vec::from_iter(fires.then(|| json!({"labels": "{}", "value": 1})));
        json!({"interval": "1m", "input_series": input, "promql_expr_test": [{"expr": firing, "eval_time": "45m", "exp_samples": expected}]})
    };
    let tests = faults.iter().flat_map(|(alert, series, faulty, sound)| {
        [case(alert, series, faulty, true), case(alert, series, sound, false)]
    });
    let user = Nodeherd::new();
    let file = user
        .write("test.yaml", json!({"rule_files": [rules], "tests": tests.collect::<Vec<_>>()}).to_string());
    output(tools::promtool().unwrap().args(["test", "rules"]).arg(file)).unwrap();
}
