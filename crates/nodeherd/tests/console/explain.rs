//! `node explain`, against a real API server.

use serde_json::{Value, json};

use crate::common::assert_says;
use crate::site::{SITE, SPELT, escaped, hostile};

fn entry<'a>(list: &'a Value, field: &str, name: &str) -> &'a Value {
    list.as_array()
        .unwrap()
        .iter()
        .find(|it| it[field] == name)
        .unwrap_or_else(|| panic!("no {name} in {list}"))
}

#[test]
fn it_agrees_with_the_list_and_with_the_node() {
    let (site, cluster) = (&*SITE, hostile("c"));
    let body = site.user.json(&["node", "explain", &cluster, "gpu-2"]);
    assert_eq!(&body["node"], entry(&site.user.json(&["node", "list", &cluster]), "name", "gpu-2"));
    assert_eq!(
        body["groups"][0],
        json!({"name": hostile("g"), "verdict": "holds", "reasons": ["the node matches chip=gpu"]})
    );
    for (key, value) in site.lab.api().labels("gpu-2").unwrap() {
        assert_eq!(entry(&body["labels"], "key", &key)["value"], value);
    }
    let taint = entry(&body["taints"], "key", "dedicated:NoSchedule");
    assert_eq!(
        taint["sources"],
        json!([{"owner": format!("group/{}", hostile("g")), "field": "node_taints"}])
    );
    assert_eq!(entry(&body["labels"], "key", "nodeherd.io/nodegroup")["sanitised_from"], hostile("g"));
}

#[test]
fn no_format_lets_a_name_drive_the_terminal() {
    let explain = |format: &str| SITE.user.ok(&["node", "explain", &hostile("c"), "cp", "-o", format]);
    assert_says(
        &explain("table"),
        &["Node cp is in group default-master by control-plane: in-step.", SPELT, "excluded", "not-ours"],
    );
    for format in ["table", "json", "yaml", "markdown"] {
        let text = explain(format);
        assert!(text.contains("202e") && !text.contains('\u{202e}'), "{text}");
    }
}

#[test]
fn what_is_not_there_or_not_the_callers_is_not_found() {
    let (site, cluster) = (&*SITE, hostile("c"));
    for name in ["gone", "a/../gpu-1", "gpu-1?x"] {
        assert_says(
            &site.user.fails(&["node", "explain", &cluster, name]),
            &[&format!("node {name:?} could not be found")],
        );
    }
    let path = format!("/v1/clusters/{}/nodes/gpu-1/explain", escaped(&cluster));
    let status = |project: &str| {
        let token = site.token(&format!("explains-{project}"), &["--project", project, "--read-only"]);
        site.server.request_with(&[("X-Auth-Token", &token)], "GET", &path, None).0
    };
    assert_eq!(["shop", "bank"].map(status), [200, 404]);
}
