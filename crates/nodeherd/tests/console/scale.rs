//! The map and the list with 5,000 Nodes. A stand-in lists them, and refuses all else.

use nodeherd_lab::stub::{Reply, Stub};
use serde_json::{Value, json};

use crate::common::{Nodeherd, assert_says, kubeconfig};
use crate::site::object;
use crate::window::Window;

/// Each group and how many Nodes it has.
const POOLS: [(&str, usize); 6] =
    [("web", 2600), ("batch", 1700), ("gpu", 520), ("cache", 100), ("db", 60), ("edge", 20)];

/// One in 50 is yet to be written, and one in 500 is paused besides.
fn node(pool: &str, number: usize) -> Value {
    let owned = json!({"v": 1, "owners": {format!("group/{pool}"): {"keys": ["tier"]}}}).to_string();
    let mut annotations = json!({"nodeherd.io/owned": owned});
    if number.is_multiple_of(500) {
        annotations["nodeherd.io/paused"] = "".into();
    }
    let labels =
        json!({"nodeherd.io/nodegroup": pool, "tier": if number.is_multiple_of(50) { "old" } else { "new" }});
    json!({"metadata": {
        "name": format!("{pool}-{number:04}"),
        "uid": format!("{pool}{number}"),
        "resourceVersion": "1",
        "creationTimestamp": "2020-01-01T00:00:00Z",
        "labels": labels,
        "annotations": annotations,
    }})
}

#[test]
fn five_thousand_nodes_fit_two_screens_with_the_odd_ones_first_and_few_stops_for_the_keyboard() {
    let nodes: Vec<_> =
        POOLS.iter().flat_map(|(pool, size)| (1..=*size).map(|number| node(pool, number))).collect();
    let listing = Reply::json(200, &json!({"metadata": {"resourceVersion": "1"}, "items": nodes}));
    let cluster = Stub::start(move |request| {
        Some(match request.target.split('?').next()? {
            "/api/v1/nodes" => listing.clone(),
            "/api/v1/namespaces/kube-system" => Reply::json(200, &json!({"metadata": {"uid": "large"}})),
            _ => Reply::json(404, &json!({"kind": "Status", "code": 404, "message": "not here"})),
        })
    });
    let (cluster, user) = (cluster.unwrap(), Nodeherd::new());
    let server = user.serve(&[]);
    let request = json!({
        "kubeconfig": kubeconfig(&json!({"server": cluster.url()}), &json!({})),
        "objects": POOLS.map(|(pool, _)| object("NodeGroup", pool, json!({"nodes": [format!("{pool}-*")], "nodeLabels": {"tier": "new"}}))),
    });
    let (status, plan) = server.request("POST", "/v1/apply", Some(&request));
    assert!(status == 200 && plan["clusters"][0]["error"].is_null(), "{:.500}", plan.to_string());

    let window = Window::at(&server, "/console/clusters/lab/map");
    assert_says(&window.check("map-5000"), &["5,000 nodes", "4,901 in step", "90 pending", "9 paused"]);
    let measures = "[document.querySelectorAll('.marks a').length, document.body.scrollHeight < 2 * innerHeight, \
        document.querySelectorAll('a:not([tabindex]), button, input').length < 60, document.querySelector('.wide .marks a').title]";
    assert_eq!(window.evaluate(measures).unwrap(), json!([5000, true, true, "batch-0500: paused"]));

    window.follow("4,901 in step").unwrap();
    assert_says(&window.check("nodes-5000"), &["4,901 of 5,000 nodes match", "1 to 100 of 4,901"]);
    let next = window.evaluate("document.querySelector('[rel=next]').search");
    assert_eq!(next.unwrap(), "?state=in-step&page=2");
}
