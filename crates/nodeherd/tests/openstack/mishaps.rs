//! Crashes, lost answers, expired tokens, and servers that will not do as they are told.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};

use serde_json::{Value, json};

use crate::cloud::{lab, nova, path, show, stranger};
use crate::common::{TIMEOUT, assert_says, eventually};
use crate::herd::{APPLY, CREATE, Herd, driver, forward};

#[test]
fn a_kill_in_mid_create_and_a_lost_answer_make_no_second_server() {
    let ((made, is_made), (killed, is_killed)) = (mpsc::channel(), mpsc::channel::<()>());
    let is_killed = Mutex::new(is_killed);
    // Nova gets every create, and nodeherd never hears of it.
    let herd = Herd::with("crash", "demo", move |request| {
        let reply = forward(request);
        if request.line() != CREATE {
            return reply;
        }
        made.send(reply?.status).ok();
        is_killed.lock().unwrap().recv().ok();
        None
    });
    herd.declare("web", "nodeCount: 1");
    let first = herd.user.spawn(&APPLY);
    assert_eq!(is_made.recv_timeout(TIMEOUT), Ok(202), "{}", first.log());
    first.signal("KILL").unwrap();
    first.wait(TIMEOUT).unwrap();
    drop(killed);

    herd.apply("web", "nodeCount: 2");
    assert_eq!((herd.servers().len(), herd.nodes().len()), (2, 2));
    assert_eq!(herd.writes(), [CREATE; 2]);
}

#[test]
fn a_token_that_expires_on_the_way_is_renewed_and_a_vanished_server_is_replaced() {
    let (is_first, statuses) = (AtomicBool::new(true), Arc::new(Mutex::new(Vec::new())));
    let record = statuses.clone();
    let herd = Herd::with("expiry", "brief", move |request| {
        if is_first.swap(false, Ordering::SeqCst) {
            eventually(|| forward(request).unwrap().status, 401);
        }
        forward(request).inspect(|reply| record.lock().unwrap().push(reply.status))
    });
    herd.apply("api", "nodeCount: 1");
    assert_eq!(statuses.lock().unwrap()[..2], [401, 200]);
    assert_eq!(herd.writes(), [CREATE]);

    let old = herd.only_server();
    nova("DELETE", &path(&old, ""), &Value::Null);
    eventually(|| herd.servers().len(), 0);
    herd.user.ok(&APPLY);
    assert_eq!(herd.nodes(), [herd.only_server()["name"].take()]);
}

#[test]
fn a_rival_a_refusal_and_a_server_in_error_are_reported_in_novas_words() {
    let herd = Herd::new("taken");
    let rival = stranger("gardeners-worker", &json!({"kubernetes.io-cluster-taken": "1"}), &[]);
    herd.declare("fail", "nodeCount: 1, healing: {backoff: 1s}");
    assert_says(
        &herd.user.fails(&APPLY),
        &["technicalId \"taken\"", "gardeners-worker", "another controller"],
    );
    assert_eq!(herd.writes(), [""; 0]);
    nova("DELETE", &path(&rival, "/metadata/kubernetes.io-cluster-taken"), &Value::Null);

    herd.declare("fail", &format!("nodeCount: 1, driver: {}", driver("keyPair: lost")));
    assert_says(&herd.user.fails(&APPLY), &["Nova answered 400", "key_name"]);

    let server = herd.user.serve(&[]);
    herd.declare("fail", "nodeCount: 1, healing: {backoff: 1s}");
    assert_says(&herd.user.fails(&APPLY), &["in ERROR: Exceeded maximum number of retries", "failed tries"]);
    let deletes_then_creates = |writes: Vec<String>| {
        writes.iter().skip_while(|line| !line.starts_with("DELETE")).any(|line| line == CREATE)
    };
    eventually(|| deletes_then_creates(herd.writes()), true);

    let log = server.process.log() + &server.get("/v1/clusters/cloud").to_string();
    for request in herd.relay.requests().iter().filter(|request| request.line() == CREATE) {
        let sent: Value = serde_json::from_str(&request.body).unwrap();
        let secrets = [
            &request.headers["x-auth-token"],
            &sent["server"]["user_data"].as_str().unwrap()[..40],
            "password",
        ];
        assert!(secrets.iter().all(|secret| !log.contains(secret)), "{log}");
    }
}

#[test]
fn metadata_waits_for_a_build_and_a_lock_and_an_unmarked_server_is_let_go() {
    let (herd, hold) = (Herd::new("patient"), lab().dir().join("hold-builds"));
    fs::write(&hold, "").unwrap();
    let serving = herd.user.serve(&[]);
    let declare = |size: u32, value: &str| {
        herd.declare("held", &format!("nodeCount: {size}, machineLabels: [{{name: tier, value: {value}}}]"));
        herd.user.ok(&[&APPLY[..], &["--no-wait"]].concat());
    };
    let shows = |field: &str, words: &str| {
        let pool = || serving.get("/v1/clusters/cloud/progress")["machines"]["held"][field].to_string();
        eventually(|| Some(pool()).filter(|text| !text.contains(words)), None);
    };
    declare(1, "a");
    shows("activity", "booting");
    let server = herd.only_server();
    declare(1, "b");
    shows("activity", "Nova answered 409");
    fs::remove_file(hold).unwrap();
    eventually(|| show(&server)["metadata"]["tier"].take(), "b");

    nova("POST", &path(&server, "/action"), &json!({"lock": null}));
    declare(1, "c");
    shows("fault", "is locked");
    nova("POST", &path(&server, "/action"), &json!({"unlock": null}));
    eventually(|| show(&server)["metadata"]["tier"].take(), "c");

    nova("DELETE", &path(&server, "/tags"), &Value::Null);
    nova("PUT", &path(&server, "/metadata"), &json!({"metadata": {"mine": "now"}}));
    declare(0, "c");
    // Its Node serves on, with our cordon lifted, until someone deletes it.
    shows("fault", "or delete those Nodes");
    let node = format!("/api/v1/nodes/{}", server["name"].as_str().unwrap());
    eventually(|| herd.plane.api().get(&node).unwrap()["spec"]["unschedulable"].take(), Value::Null);
    herd.plane.api().delete(&node).unwrap();
    herd.apply("held", "nodeCount: 0");
    let left = show(&server);
    assert_eq!([&left["status"], &left["metadata"]], [&json!("ACTIVE"), &json!({"mine": "now"})]);
    assert!(!herd.writes().contains(&format!("DELETE /v2.1{}", path(&server, ""))));
}
