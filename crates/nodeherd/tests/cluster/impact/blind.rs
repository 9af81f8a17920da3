//! Listings that fail or are very long, from a stand-in for the API server.

use nodeherd_lab::stub::{Reply, Stub};
use serde_json::{Value, json};

use crate::common::{Nodeherd, assert_says, eventually, group, kubeconfig};

/// A cluster of one Node, whose pods come in two pages. `second` is the answer for the last.
fn cluster(second: Reply) -> (Stub, Nodeherd) {
    let stub = Stub::start(move |request| {
        let list = |items: Value, next: &str| {
            Reply::json(200, &json!({"metadata": {"continue": next}, "items": items}))
        };
        Some(match request.target.split_once('?') {
            Some(("/api/v1/nodes", _)) => list(json!([{"metadata": {"name": "n1"}}]), ""),
            Some(("/api/v1/pods", query)) if query.ends_with("continue=more") => second.clone(),
            Some(("/api/v1/pods", _)) => list(json!([]), "more"),
            Some(_) => list(json!([]), ""),
            None if request.target.ends_with("/kube-system") => {
                Reply::json(200, &json!({"metadata": {"uid": "u"}}))
            }
            None => Reply::json(404, &json!({"code": 404, "message": "not found"})),
        })
    });
    let (stub, user) = (stub.unwrap(), Nodeherd::new());
    let path = user.write("conf", kubeconfig(&json!({"server": stub.url()}), &json!({})));
    user.write("label.yaml", group("g", "nodes: [n1], nodeLabels: {a: b}"));
    (stub, user.env("KUBECONFIG", path))
}

#[test]
fn a_listing_that_fails_on_the_way_is_never_taken_for_no_pods() {
    for (second, cause) in [
        (Reply::json(410, &json!({"code": 410, "message": "the token is too old"})), "the token is too old"),
        (Reply::text(200, r#"{"metadata": {}, "items": [{"#), "unreadable"),
        (Reply::text(200, r#"{"metadata": {}}"#), "unreadable"),
    ] {
        let (stub, user) = cluster(second);
        let plan = user.ok(&["plan", "-f", "label.yaml"]);
        assert_says(&plan, &["not fully known", "Listing pods failed", cause]);
        assert_says(&user.fails(&["apply", "-f", "label.yaml"]), &["listing pods failed", "--yes"]);
        let server = user.spawn(&["serve", "--listen", "127.0.0.1:0", "-f", "label.yaml"]);
        eventually(|| server.log().contains("may harm workloads"), true);
        assert!(
            stub.requests()
                .iter()
                .all(|request| request.method == "GET" || !request.target.contains("/nodes"))
        );
    }
}

#[test]
fn text_is_cut_and_stays_text_and_json_is_whole() {
    let pod = |index| {
        let owner = json!({"apiVersion": "x/v1", "kind": "K\u{1b}[2J```", "name": format!("o{index}"), "controller": true});
        json!({"metadata": {"name": format!("p{index}"), "ownerReferences": [owner]}, "spec": {"nodeName": "n1"}})
    };
    let items: Vec<_> = (0..400).map(pod).collect();
    let (_stub, user) = cluster(Reply::json(200, &json!({"metadata": {}, "items": items})));
    user.write("taint.yaml", group("g", "nodes: [n1], nodeTaints: ['out:NoExecute']"));
    for format in ["table", "markdown"] {
        let plan = user.ok(&["plan", "-o", format, "-f", "taint.yaml"]);
        assert_says(&plan, &["400 pods removed from 1 node", "and 385 more; -o json has them all"]);
        assert!(plan.lines().count() < 80 && !plan.contains('\u{1b}'), "{plan}");
    }
    let impact = user.json(&["plan", "-f", "taint.yaml"])["clusters"][0]["impact"].take();
    assert_eq!(["evictions", "stranded"].map(|list| impact[list].as_array().unwrap().len()), [400, 400]);
}
