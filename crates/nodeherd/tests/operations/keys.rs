//! The key, as users meet it.

use std::fs;
use std::path::Path;

use nodeherd_lab::free_port;
use serde_json::json;

use crate::common::{Nodeherd, assert_says, eventually, group, object};
use crate::site::{LAB, POSTGRES, Report, register_in_the_clear, registered, take_turn, user, words};

const JOIN_TOKEN: &str = "canary-join-token";

fn files_under(path: &Path) -> Vec<(String, String)> {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().flat_map(|entry| files_under(&entry.unwrap().path())).collect();
    }
    let text = fs::read(path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    Vec::from_iter(text.ok().map(|text| (path.file_name().unwrap().to_string_lossy().into_owned(), text)))
}

/// Uses every kind of credential, and then looks for each in all that was written or answered.
fn shows_no_credential(user: &Nodeherd, more: &[&str]) {
    let _turn = take_turn();
    let bootstrap = "bootstrap: {format: k3s, server: 'https://k3s.example.com', tokenFile: join.conf}";
    user.write("join.conf", JOIN_TOKEN);
    let cluster = object("Cluster", "lab", &format!("kubeconfig: admin.conf, {bootstrap}"));
    user.write("herd.yaml", cluster + &group("web", "nodes: [n1], nodeLabels: {tier: web}"));
    let server = user.serve(&["--log-level", "debug"]);
    for line in ["plan -f herd.yaml -o json", "apply -f herd.yaml"] {
        user.ok(&words(line));
    }
    // It fails, but only once the certificate for hosts has been made.
    let trust =
        json!({"client_name": "x", "fingerprint": "11".repeat(32), "secret": "canary-trust"}).to_string();
    let trust = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, trust);
    user.fails(&words(&format!(
        "host add h1 --url https://127.0.0.1:{} --token {trust}",
        free_port().unwrap()
    )));
    assert_eq!(user.json(&words("key rotate"))["credentials"], 3);
    user.write("herd.yaml", group("web", "cluster: lab, nodes: [n1], nodeLabels: {tier: rotated}"));
    for line in [
        "apply -f herd.yaml",
        "export",
        "cluster show lab -o json",
        "doctor",
        "key show",
        "backup one",
        "backup -",
    ] {
        user.ok(&words(line));
    }
    assert_eq!(LAB.api().labels("n1").unwrap()["tier"], "rotated");
    let answers =
        ["/v1/audit", "/v1/clusters/lab/history"].map(|path| (path.into(), server.get(path).to_string()));
    assert_says(&answers[0].1, &["nodeherd key rotate"]);

    let mut written = files_under(user.dir());
    server.stop();
    written.extend(files_under(user.dir()).into_iter().chain(answers));
    let keys = written.iter().filter(|(name, _)| name == "nodeherd.key").flat_map(|(_, text)| text.lines());
    let keys: Vec<_> = keys.filter(|line| !line.starts_with('#')).collect();
    assert!(!keys.is_empty() && written.iter().any(|(_, text)| text.contains("DEBUG")));
    let canaries = [&[LAB.admin_token(), "canary", "PRIVATE KEY", &trust], more, &keys].concat();
    for (name, text) in &written {
        let is_source = ["admin.conf", "join.conf", "nodeherd.key"].contains(&name.as_str());
        let shown = canaries.iter().find(|canary| text.contains(**canary));
        assert!(is_source || shown.is_none(), "{name} shows {shown:?}");
    }
}

#[test]
fn on_sqlite_no_credential_is_in_any_output_log_answer_or_file() {
    shows_no_credential(&user(), &[]);
}

#[test]
fn on_postgres_neither_is_the_password_of_the_database() {
    let url = POSTGRES.new_database().unwrap();
    let password = url.split([':', '@']).nth(2).unwrap();
    let user = user().env("NODEHERD_DATABASE_URL", &url).env("NODEHERD_KEY_FILE", "nodeherd.key");
    shows_no_credential(&user, &[password]);
}

#[test]
fn no_error_about_a_database_url_shows_its_password() {
    let (url, user) = (POSTGRES.new_database().unwrap(), Nodeherd::new());
    let place = url.split_once('@').unwrap().1;
    for url in [
        format!("postgres://lab:canary@{place}"),
        format!("postgres://lab@{place}?password=canary&odd=canary"),
        format!("postgres://lab:canary@{place}?sslmode=odd"),
        format!("postgres://lab:canary#1@{place}"),
        format!("postgres://lab:canary/1@{place}"),
        format!("postgress://lab:canary@{place}"),
    ] {
        for line in ["serve --log-level debug --listen 127.0.0.1:0", "doctor", "backup one"] {
            let output = user.exits(1, &words(&format!("{line} --database-url {url}")));
            assert!(!format!("{output:?}").contains("canary"), "{output:?}");
        }
    }
}

#[test]
fn a_shared_database_with_no_key_takes_no_credential_and_still_opens_until_one_is_named() {
    let _turn = take_turn();
    let url = POSTGRES.new_database().unwrap();
    let runner = || user().env("NODEHERD_DATABASE_URL", &url);
    assert_says(
        &runner().fails(&words("cluster add lab --kubeconfig admin.conf")),
        &["openssl rand", "NODEHERD_KEY_FILE"],
    );
    register_in_the_clear(&url);
    assert_says(&runner().ok(&words("cluster show lab")), &[" HEALTHY"]);
    Report::of(&runner(), "").has("key", "warning", &["1 credential from before", "--key-file"]);
    assert_says(&runner().fails(&words("key rotate")), &["pass --key-file"]);

    let owner = runner();
    owner.ok(&words("cluster list --key-file shared.key"));
    assert_says(&runner().fails(&words("cluster list")), &["there is no key file", "--key-file"]);
    assert_says(&runner().fails(&words("key reset --yes")), &["pass --key-file"]);
    let other = runner().env("NODEHERD_KEY_FILE", owner.dir().join("shared.key"));
    assert_says(&other.ok(&words("cluster show lab")), &[" HEALTHY"]);
}

#[test]
fn after_a_lost_key_the_groups_are_kept_and_the_kubeconfig_is_given_again() {
    let (_turn, user) = (take_turn(), registered(user()));
    user.write("herd.yaml", group("web", "cluster: lab, nodes: [n1], nodeLabels: {tier: web}"));
    user.ok(&words("apply -f herd.yaml"));
    let server = user.serve(&[]);
    fs::remove_file(user.data_dir().join("nodeherd.key")).unwrap();
    Report::of(&user, "").has("key", "failed", &["there is no key file"]);
    server.stop();

    assert_says(&user.fails(&words("nodegroup list lab")), &["there is no key file", "key reset"]);
    Report::of(&user, "").has("key", "failed", &["there is no key file"]);
    assert_says(&user.fails(&words("key show")), &["there is no key file"]);
    assert_says(&user.fails(&words("key reset")), &["cluster lab: its kubeconfig", "--yes"]);
    assert_says(&user.ok(&words("key reset --dry-run")), &["delete for good: cluster lab: its kubeconfig"]);
    user.ok(&words("key reset --yes"));
    Report::of(&user, "").has("reachable", "failed", &["lost with the key", "cluster add lab"]);

    LAB.api().label("n1", "tier", None).unwrap();
    let _server = user.serve(&[]);
    user.ok(&words("cluster add lab --kubeconfig admin.conf"));
    eventually(|| LAB.api().labels("n1").unwrap().get("tier").cloned(), Some("web".to_owned()));
}

#[test]
fn a_rotation_that_is_killed_at_any_moment_loses_nothing() {
    let user = registered(user());
    let started = std::time::Instant::now();
    user.ok(&words("key rotate"));
    let whole = started.elapsed();
    for tenths in 1..=10 {
        let rotation = user.spawn(&words("key rotate"));
        std::thread::sleep(whole * tenths / 10);
        drop(rotation);
        // It decrypts every credential with the file as it is.
        assert_eq!(user.json(&words("key show"))["credentials"], 1);
    }
    assert_says(&user.ok(&words("key show")), &["kept for backups", "in use"]);
}
