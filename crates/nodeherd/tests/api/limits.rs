//! The stated limits on bodies, nesting and slow clients.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;

use nodeherd_lab::free_port;
use serde_json::{Value, json};

use crate::common::{TIMEOUT, assert_says};
use crate::lab::Lab;
use crate::site::{Ask, GROUPS, Site, rack_in, replace};

on_both_databases!(
    a_body_may_reach_its_limit_but_not_pass_it,
    a_body_that_is_no_json_object_or_nests_too_deeply_is_refused,
    lists_and_maps_may_reach_their_limits_but_not_pass_them,
);

const MIB: usize = 1 << 20;

fn connect(address: &str, sent: &str) -> TcpStream {
    let mut stream = TcpStream::connect(address.trim_start_matches("http://")).unwrap();
    stream.set_read_timeout(Some(TIMEOUT)).unwrap();
    stream.write_all(sent.as_bytes()).unwrap();
    stream
}

/// Starts a POST as the admin. `rest` is the last header and whatever follows it.
fn post(site: &Site, path: &str, rest: &str) -> TcpStream {
    let head = format!(
        "POST {path} HTTP/1.1\r\nHost: lab\r\nConnection: close\r\nX-Auth-Token: {}",
        site.server.token
    );
    connect(&site.server.url, &format!("{head}\r\n{rest}"))
}

/// All that the server sends before it hangs up, which it must.
fn last_words(mut stream: TcpStream) -> String {
    let mut text = String::new();
    if let Err(error) = stream.read_to_string(&mut text) {
        assert_eq!(error.kind(), ErrorKind::ConnectionReset, "after {text:?}");
    }
    text
}

fn a_body_may_reach_its_limit_but_not_pass_it(lab: &Lab) {
    let site = lab.serve();
    let padded = |text: &str, size: usize| text.to_owned() + &" ".repeat(size - text.len());
    site.admin("POST", GROUPS).body(padded(r#"{"name": "g"}"#, MIB)).reply().is(202);
    site.admin("POST", "/v1/plan").body(padded(&rack_in("prod").to_string(), 16 * MIB)).reply().is(200);
    for (path, rest, limit) in [
        (GROUPS, format!("Content-Length: {}\r\n\r\n", MIB + 1), "1 MiB"),
        (
            GROUPS,
            format!("Transfer-Encoding: chunked\r\n\r\n{:x}\r\n{}", MIB + 1, " ".repeat(MIB + 1)),
            "1 MiB",
        ),
        ("/v1/apply", format!("Content-Length: {}\r\n\r\n", 16 * MIB + 1), "16 MiB"),
    ] {
        assert_says(&last_words(post(&site, path, &rest)), &["HTTP/1.1 413", "\"title\"", limit]);
    }
    assert_says(
        &last_words(post(&site, GROUPS, &format!("Long: {}", "x".repeat(64 << 10)))),
        &["HTTP/1.1 431"],
    );
}

fn a_body_that_is_no_json_object_or_nests_too_deeply_is_refused(lab: &Lab) {
    let site = lab.serve();
    let before = site.stored();
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    for (body, part) in [
        (Vec::new(), "not valid JSON"),
        (b"{".into(), "not valid JSON"),
        (b"{\"name\": \"\xff\"}".into(), "not valid JSON"),
        (br#"{"name": "\ud800"}"#.into(), "not valid JSON"),
        (br#"{"name": "g", "node_count": 1e999}"#.into(), "not valid JSON"),
        (b"null".into(), "expected"),
        (nested(32).into_bytes(), "expected"),
        (nested(33).into_bytes(), "32 levels"),
        (nested(100_000).into_bytes(), "limit"),
    ] {
        site.admin("POST", GROUPS).body(body).reply().is_refusal(400, &[part]);
    }
    site.patch("default-worker", &replace("/node_labels", nested(100_000))).is_refusal(400, &["nesting"]);
    assert_eq!(site.stored(), before);
}

fn lists_and_maps_may_reach_their_limits_but_not_pass_them(lab: &Lab) {
    type Patch = fn(usize) -> Value;
    let site = lab.serve();
    site.create(&json!({"name": "g"})).is(202);
    let cases: [(usize, u16, Patch); 4] = [
        (256, 409, |size| {
            replace("/node_labels", (0..size).map(|n| (format!("k{n}"), "v")).collect::<Value>())
        }),
        (64, 409, |size| {
            replace("/node_taints", (0..size).map(|n| format!("k{n}:NoSchedule")).collect::<Value>())
        }),
        (5000, 409, |size| replace("/nodes", (0..size).map(|n| format!("n{n}")).collect::<Value>())),
        (1000, 400, |size| vec![json!({"op": "remove", "path": "/priority"}); size].into()),
    ];
    for (limit, status, patch) in cases {
        site.patch("g", &patch(limit)).is(202);
        site.patch("g", &patch(limit + 1)).is_refusal(status, &[&limit.to_string()]);
    }
}

#[test]
fn stalled_clients_are_cut_off_and_hold_nobody_up() {
    let lab = Lab::on_sqlite();
    let tls = format!("127.0.0.1:{}", free_port().unwrap());
    let site = lab.serve_with(&["--listen-tls", &tls]);
    let mut silent: Vec<_> = (0..100).map(|_| connect(&site.server.url, "")).collect();
    silent.extend([connect(&tls, ""), connect(&site.server.url, "GET /v1 HTTP/1.1\r\nHo")]);
    let mid_body = post(&site, GROUPS, "Content-Length: 100\r\n\r\n{\"name\": \"late\"}");

    site.add_gpu();
    let before = site.stored();
    for stream in silent {
        assert_eq!(last_words(stream), "");
    }
    assert_says(&last_words(mid_body), &["HTTP/1.1 408", "\"title\"", "30 s"]);
    assert_eq!(site.stored(), before);
}
