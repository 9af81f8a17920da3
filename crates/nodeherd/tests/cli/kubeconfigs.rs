//! Kubeconfigs that are broken, lead nowhere, or ask too much of a server.

use serde_json::{Value, json};

use crate::common::{Nodeherd, assert_says, exec_user, group, kubeconfig, nowhere};

#[track_caller]
fn refusal(kubeconfig: &str, flags: &[&str]) -> String {
    let user = Nodeherd::new();
    user.write("groups.yaml", group("a", "nodes: [n]"));
    user.write("prod.conf", kubeconfig);
    user.fails(&[&["apply", "-f", "groups.yaml", "--kubeconfig", "prod.conf"], flags].concat())
}

#[test]
fn an_unreachable_cluster_is_named_by_its_address() {
    let cluster = nowhere();
    let error = refusal(&kubeconfig(&cluster, &json!({"token": "t"})), &[]);
    assert_says(&error, &["cannot reach", cluster["server"].as_str().unwrap()]);
}

#[test]
fn an_unknown_context_lists_the_known_ones() {
    assert_says(&refusal(&kubeconfig(&nowhere(), &json!({})), &["--context", "lba"]), &["lba", "\"lab\""]);
}

#[test]
fn a_broken_kubeconfig_is_named_and_not_quoted() {
    let error = refusal("users:\n- user: {token: hunter2\n", &[]);
    assert_says(&error, &["prod.conf"]);
    assert!(!error.contains("hunter2"), "{error}");
}

#[test]
fn a_missing_certificate_is_named() {
    let user = json!({"client-certificate": "gone.crt", "client-key": "gone.key"});
    assert_says(&refusal(&kubeconfig(&nowhere(), &user), &[]), &["gone.crt"]);
}

#[test]
fn a_failing_exec_plugin_shows_its_complaint_and_not_its_output() {
    let user = exec_user("echo hunter$((1+1)); echo please sign in >&2; exit 1");
    let error = refusal(&kubeconfig(&nowhere(), &user), &[]);
    assert_says(&error, &["exec plugin", "please sign in"]);
    assert!(!error.contains("hunter2"), "{error}");
}

#[test]
fn what_a_failing_exec_plugin_was_given_is_hidden_in_its_complaint() {
    let script = r#"echo "refused: $* with $KEY in $ZONE" >&2; exit 1"#;
    let mut user = exec_user(script);
    user["exec"]["args"] = json!([
        "-c",
        script,
        "sh",
        "--client-secret=hunter2-a",
        "--password",
        "-hunter2-a-b==",
        "-o",
        "json"
    ]);
    user["exec"]["env"] = json!([{"name": "KEY", "value": "hunter2-c\n"}, {"name": "ZONE", "value": "eu"}]);
    let error = refusal(&kubeconfig(&nowhere(), &user), &[]);
    assert_says(
        &error,
        &["refused: --client-secret=[hidden] --password [hidden] -o json with [hidden]", " in eu"],
    );
    assert!(!error.contains("hunter2"), "{error}");
}

/// Every way in which a kubeconfig can be sent.
fn requests(kubeconfig: &str) -> Vec<(&'static str, Value)> {
    let object =
        |kind| json!({"apiVersion": "nodeherd.io/v1", "kind": kind, "metadata": {"name": "c"}, "spec": {}});
    let mut requests = vec![("/v1/clusters", json!({"name": "c", "kubeconfig": kubeconfig}))];
    for path in ["/v1/plan", "/v1/apply"] {
        requests.push((path, json!({"objects": [object("NodeGroup")], "kubeconfig": kubeconfig})));
        requests.push((path, json!({"objects": [object("Cluster")], "kubeconfigs": {"c": kubeconfig}})));
    }
    requests
}

#[test]
fn over_tcp_a_kubeconfig_may_name_no_command_and_no_file() {
    let admin = Nodeherd::new();
    let server = admin.serve(&[]);
    let (mark, file) = (admin.dir().join("ran"), admin.write("file", "text"));
    let touch = format!("touch {}", mark.display());
    let provider = json!({"name": "gcp", "config": {"cmd-path": "touch", "cmd-args": mark}});
    let mut with_authority = nowhere();
    with_authority["certificate-authority"] = json!(file);
    for (field, cluster, user) in [
        ("exec", nowhere(), exec_user(&touch)),
        ("auth-provider", nowhere(), json!({"auth-provider": provider})),
        ("tokenFile", nowhere(), json!({"tokenFile": file})),
        ("client-certificate", nowhere(), json!({"client-certificate": file})),
        ("client-key", nowhere(), json!({"client-key": file})),
        ("certificate-authority", with_authority, json!({"token": "t"})),
    ] {
        for (path, body) in requests(&kubeconfig(&cluster, &user)) {
            let (status, reply) = server.request("POST", path, Some(&body));
            assert!((400..500).contains(&status), "{field} at {path}: {status} {reply}");
            assert_says(&reply.to_string(), &[field]);
        }
    }
    assert!(!mark.exists());
    assert_eq!(server.get("/v1/clusters")["clusters"], json!([]));

    // The same plugin does run for the owner of the socket, so the mark above would have shown.
    let body = json!({"name": "c", "kubeconfig": kubeconfig(&nowhere(), &exec_user(&touch))});
    server.request_on_socket("POST", "/v1/clusters", Some(&body));
    assert!(mark.exists());
}

#[test]
fn the_server_does_not_open_the_path_in_a_cluster_object() {
    let admin = Nodeherd::new();
    let server = admin.serve(&[]);
    let spec = json!({"kubeconfig": admin.write("prod.conf", kubeconfig(&nowhere(), &json!({})))});
    let cluster =
        json!({"apiVersion": "nodeherd.io/v1", "kind": "Cluster", "metadata": {"name": "c"}, "spec": spec});
    let (status, reply) = server.request("POST", "/v1/plan", Some(&json!({"objects": [cluster]})));
    assert!((400..500).contains(&status), "{status}");
    assert_says(&reply.to_string(), &["opens no paths"]);
}

#[test]
fn the_password_in_the_url_of_a_proxy_or_a_server_is_not_repeated() {
    let mut cluster = nowhere();
    let address = cluster["server"].as_str().unwrap().replace("https://", "me:hunter2@");
    cluster["proxy-url"] = format!("socks4://{address}").into();
    let of_proxy = refusal(&kubeconfig(&cluster, &json!({"token": "t"})), &[]);
    let user = Nodeherd::new();
    user.write("token", "t");
    let of_server =
        user.fails(&["cluster", "list", "--token-file", "token", "--server", &format!("http://{address}")]);
    for (error, says) in [(of_proxy, "must start with"), (of_server, "cannot reach")] {
        assert!(error.contains(says) && !error.contains("hunter2"), "{error}");
    }
}
