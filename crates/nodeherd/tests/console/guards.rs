//! Host, Origin, headers and bad input. Other names appear only in headers, sent to the test's own server.

use crate::common::{Nodeherd, assert_says};
use crate::site::{SITE, page};
use crate::visitor::{Answer, Visitor};

#[test]
fn only_loopback_the_servers_url_and_the_given_names_are_answered() {
    let user = Nodeherd::new();
    let server = user.serve(&["--advertise-url", "https://herd.test", "--console-host", "Proxy.test"]);
    let admin = Visitor::signed_in(&server.url, &server.token);
    let as_host = |host: &str, path: &str| Answer::of(admin.request("GET", path).header("host", host));
    for host in ["localhost:1", "127.0.0.1", "[::1]:9511", "herd.test", "HERD.test.:8443", "proxy.test"] {
        assert_eq!(as_host(host, "/console").status, 200, "{host}");
    }
    for host in ["other.test", "localhost.other.test", "127.0.0.1.other.test", "a.herd.test", "192.0.2.1", ""]
    {
        for path in ["/console", "/console/sign-in", "/console/live.js"] {
            assert_says(&as_host(host, path).is(403), &["--console-host"]);
        }
    }
    as_host("other.test", "/healthz").is(200);
    assert!(user.ok(&["console"]).starts_with("https://herd.test/console/sign-in?code="));
    assert_says(&user.exits(2, &["serve", "--console-host", "https://a.test"]).stderr, &["no scheme"]);

    // Behind a proxy that ends TLS.
    let form = admin.form("/console/sign-in", &[("token", &server.token)]).header("host", "proxy.test");
    assert!(
        Answer::of(form.header("origin", "https://proxy.test")).header("set-cookie").ends_with("; Secure")
    );
}

#[test]
fn a_form_from_any_other_origin_is_refused() {
    let server = &SITE.server;
    let admin = Visitor::signed_in(&server.url, &server.token);
    for path in ["/console/sign-in", "/console/sign-out", &page("/what-if?of=group/web")] {
        let form = || admin.form(path, &[("token", &server.token)]);
        Answer::of(form()).is(403);
        for origin in
            ["null", "http://other.test", "http://127.0.0.1:1", &format!("{}.other.test", server.url)]
        {
            let answer = Answer::of(form().header("origin", origin));
            assert_eq!((answer.status, answer.header("set-cookie")), (403, ""), "{path} from {origin}");
        }
    }
    admin.get("/console/sign-out").is(405);
    admin.get("/console").is(200);
}

#[test]
fn signing_in_leads_only_to_the_console() {
    let server = &SITE.server;
    let lands = |next: &str| {
        Visitor::of(&server.url)
            .sign_in(&[("token", &server.token), ("next", next)])
            .header("location")
            .to_owned()
    };
    assert_eq!(lands("/console/hosts?page=2"), "/console/hosts?page=2");
    for next in [
        "//other.test/console",
        "https://other.test/console",
        "/\\other.test",
        "/consoles",
        "/console/\r\nA: b",
        "/console/é",
    ] {
        assert_eq!(lands(next), "/console", "{next}");
    }
}

#[test]
fn every_answer_has_the_policy() {
    let (admin, nobody) =
        (Visitor::signed_in(&SITE.server.url, &SITE.server.token), Visitor::of(&SITE.server.url));
    for answer in [
        admin.get("/console"),
        admin.get("/console/nothing"),
        nobody.get("/console"),
        nobody.post("/console/sign-out", &[]),
    ] {
        let policy = answer.header("content-security-policy");
        assert_says(
            policy,
            &[
                "default-src 'none'",
                "form-action 'self'",
                "base-uri 'none'",
                "frame-ancestors 'none'",
                "script-src 'self';",
            ],
        );
        assert!(!policy.contains("unsafe"), "{policy}");
        let rest = ["x-frame-options", "x-content-type-options", "referrer-policy", "cache-control"];
        assert_eq!(rest.map(|name| answer.header(name)), ["DENY", "nosniff", "same-origin", "no-store"]);
    }
}

#[test]
fn bad_input_gets_a_page_that_says_so() {
    let admin = Visitor::signed_in(&SITE.server.url, &SITE.server.token);
    let cases = [
        ("/what-if?of=x", 400),
        ("/what-if?of=rule/x", 404),
        ("/groups/%FF", 400),
        ("/nodes/a%2F..%2Fb", 404),
    ];
    for (path, status) in cases {
        assert_says(&admin.get(&page(path)).is(status), &["<!DOCTYPE html>", "role=\"alert\""]);
    }
    for number in ["0", "-1", "x", "18446744073709551615"] {
        assert_says(&admin.get(&page(&format!("/nodes?page={number}"))).is(200), &["web-1"]);
    }
    assert_says(&admin.post(&page("/what-if"), &[("labels", &"a".repeat(256 << 10))]).is(413), &["256 KiB"]);
}

#[test]
fn with_no_console_there_is_none_and_the_root_stays_json() {
    let user = Nodeherd::new();
    let server = user.serve(&["--no-console"]);
    let root = |url: &str, accept: &str| {
        Answer::of(Visitor::of(url).request("GET", "/").header("accept", accept)).status
    };
    let (browser, program) = ("text/html,application/xhtml+xml,*/*;q=0.8", "text/html, image/gif, */*; q=.2");
    assert_eq!(root(&server.url, browser), 200);
    assert_eq!(["*/*", program, browser].map(|accept| root(&SITE.server.url, accept)), [200, 200, 303]);
    assert_says(&Visitor::of(&server.url).get("/console/sign-in").is(404), &["--no-console"]);
    assert_says(&user.fails(&["console"]), &["--no-console"]);
}
