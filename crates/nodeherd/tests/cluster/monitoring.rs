//! Metrics and logs.

use serde_json::{Value, json};

use crate::common::{Server, assert_says, eventually, group};
use crate::world::{LATEST, World};

fn scrape(server: &Server) -> String {
    server.get("/metrics").as_str().unwrap().to_owned()
}

#[test]
fn the_metrics_follow_a_change_and_an_outage_and_have_all_that_the_alerts_read() {
    let world = World::disposable();
    world.node("n1", "").node("n2", "").annotate("n2", "nodeherd.io/paused", Some("true"));
    let server = world.user.serve(&[]);
    world.apply(&group("g", "nodes: ['n*'], nodeLabels: {a: x}"));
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
