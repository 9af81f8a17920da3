//! Cookies, one-time links, and their end.

use std::fs;

use jiff::{SignedDuration, Timestamp};
use nodeherd_core::model::text::digest;
use nodeherd_lab::{Postgres, free_port};
use nodeherd_store::{Location, Store};
use reqwest::Certificate;

use crate::common::{Nodeherd, assert_says};
use crate::visitor::{Answer, Visitor, client};

fn code_in(link: &str) -> &str {
    link.trim().split_once("/console/sign-in?code=").unwrap().1
}

#[test]
fn the_cookie_is_no_token_and_ends_with_its_token() {
    let user = Nodeherd::new();
    let server = user.serve(&[]);
    let token = user.ok(&["token", "create", "ann"]);
    let mut ann = Visitor::of(&server.url);
    let cookie = ann.sign_in(&[("token", &token)]).header("set-cookie").to_owned();
    assert!(cookie.ends_with("; Path=/console; Max-Age=43200; HttpOnly; SameSite=Strict"), "{cookie}");
    ann.get("/console").is(200);

    let secret = ann.cookie.split_once('=').unwrap().1.to_owned();
    for path in ["/v1/clusters", "/1.0/projects"] {
        assert!(
            ann.get(path).status > 400
                && Answer::of(ann.request("GET", path).bearer_auth(&secret)).status > 400
        );
    }
    Answer::of(Visitor::of(&server.url).request("GET", "/console").bearer_auth(token.trim())).is(401);
    Visitor::of(&server.url).sign_in(&[("code", &secret)]).is(401);
    for file in ["nodeherd.db", "nodeherd.db-wal"] {
        let stored = String::from_utf8_lossy(&fs::read(user.data_dir().join(file)).unwrap()).into_owned();
        assert!(!stored.contains(token.trim()) && !stored.contains(&secret), "{file}");
    }

    user.ok(&["token", "revoke", "ann"]);
    ann.get("/console").is(401);
    user.ok(&["token", "create", "ann"]);
    ann.get("/console").is(401);
    assert!(!server.process.log().contains(&secret));
}

#[test]
fn a_link_has_the_callers_rights_and_works_once() {
    let user = Nodeherd::new();
    assert_says(&user.fails(&["console"]), &["start `nodeherd serve`"]);
    let server = user.serve(&[]);
    user.write("token", user.ok(&["token", "create", "bob", "--project", "shop", "--read-only"]));
    let link = || user.ok(&["console", "--server", &server.url, "--token-file", "token"]);
    let (first, second, mut bob) = (link(), link(), Visitor::of(&server.url));

    // A preview of the link does not spend it, and its code is no cookie.
    assert_says(&bob.get(first.trim().strip_prefix(&server.url).unwrap()).is(200), &["token/bob", "shop"]);
    bob.cookie = format!(
        "{}={}",
        Visitor::signed_in(&server.url, &server.token).cookie.split_once('=').unwrap().0,
        code_in(&first)
    );
    bob.get("/console").is(401);
    bob.sign_in(&[("code", code_in(&first)), ("visit", "his")]).is(303);
    bob.get("/console/audit").is(403);
    for visit in ["", "another"] {
        let again = Visitor::of(&server.url).sign_in(&[("code", code_in(&first)), ("visit", visit)]);
        assert_says(&again.is(401), &["has been used"]);
    }

    user.ok(&["token", "revoke", "bob"]);
    bob.sign_in(&[("code", code_in(&second))]).is(401);
    assert_eq!(server.request_with(&[], "POST", "/v1/sign-in", None).0, 401);
    assert!(!server.process.log().contains(code_in(&first)));
}

#[test]
fn links_and_sessions_expire_and_one_holder_keeps_only_so_many() {
    let user = Nodeherd::new();
    let server = user.serve(&[]);
    let link = user.ok(&["console"]);
    let first = Visitor::signed_in(&server.url, &server.token);
    let lasts = |kind: &str, secret: &str, minutes: i64| {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            let store = Store::open(&Location::File(user.data_dir().join("nodeherd.db"))).await.unwrap();
            let then = Timestamp::now() + SignedDuration::from_mins(minutes);
            store.session(&digest(&format!("{kind}:{secret}"), 64), then).await.unwrap().is_some()
        })
    };
    assert_eq!([0, 5].map(|minutes| lasts("link", code_in(&link), minutes)), [true, false]);
    let secret = first.cookie.split_once('=').unwrap().1;
    assert_eq!([700, 720].map(|minutes| lasts("session", secret, minutes)), [true, false]);

    let mut later = first.clone();
    for _ in 0..64 {
        later.cookie.clear();
        later.sign_in(&[("token", &server.token)]).is(303);
    }
    assert_eq!([first, later].map(|visitor| visitor.get("/console").status), [401, 200]);
}

#[test]
fn links_cookies_and_signing_out_work_through_any_replica() {
    let postgres = Postgres::start().unwrap();
    let database = postgres.new_database().unwrap();
    let users = [(); 2].map(|()| Nodeherd::new().env("NODEHERD_DATABASE_URL", &database));
    let [one, other] = users.each_ref().map(|user| user.serve(&[]));
    let (link, mut there) = (users[0].ok(&["console"]), Visitor::of(&other.url));
    there.sign_in(&[("code", code_in(&link))]).is(303);
    let mut here = there.clone();
    here.url = one.url.clone();
    here.get("/console").is(200);
    Visitor::of(&one.url).sign_in(&[("code", code_in(&link))]).is(401);

    assert_says(here.post("/console/sign-out", &[]).header("set-cookie"), &["=;", "Max-Age=0"]);
    there.get("/console").is(401);
}

#[test]
fn over_tls_the_cookie_is_secure() {
    let (user, address) = (Nodeherd::new(), format!("127.0.0.1:{}", free_port().unwrap()));
    let server = user.serve(&["--listen-tls", &address]);
    let certificate = Certificate::from_pem(&fs::read(user.data_dir().join("server.crt")).unwrap()).unwrap();
    let mut visitor = Visitor::with(client().tls_certs_only([certificate]), &format!("https://{address}"));
    assert!(user.ok(&["console"]).starts_with(&visitor.url));
    assert!(visitor.sign_in(&[("token", &server.token)]).header("set-cookie").ends_with("; Secure"));
    Answer::of(visitor.form("/console/sign-out", &[]).header("origin", format!("http://{address}"))).is(403);
}
