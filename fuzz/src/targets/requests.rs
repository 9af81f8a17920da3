//! Whole requests, through the front of the API and the console: paths, queries, headers, cookies and forms.
//!
//! The one cluster has no kubeconfig and the token only reads, as a tenant, so nothing is connected to.

use std::sync::LazyLock;

use axum::body::Body;
use axum::extract::Request;
use nodeherd_api::{Api, Console, HostName, Peer};
use nodeherd_control::auth::Pass;
use nodeherd_control::{Clock, Control, ServerOptions};
use nodeherd_core::change::admit;
use nodeherd_core::model::access::{Caller, Consent, Grant};
use nodeherd_core::model::cluster::Secret;
use nodeherd_core::model::name::Name;
use nodeherd_store::{Location, Store};
use tokio::runtime::{Builder, Runtime};

/// No page may have it unescaped, whichever part of a request brought it.
const MARKUP: &str = "<script";
const OWN_SCRIPT: &str = "<script defer src=\"/console/live.js?";

struct Site {
    runtime: Runtime,
    api: Api,
    token: Secret,
    session: Secret,
}

static SITE: LazyLock<Site> = LazyLock::new(|| {
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    let (api, token, session) = runtime.block_on(Box::pin(start()));
    Site { runtime, api, token, session }
});

async fn start() -> (Api, Secret, Secret) {
    nodeherd_drivers::install_tls();
    let store = Store::open(&Location::Memory).await.unwrap();
    let mut write = store.begin().await.unwrap();
    let permit = admit(Vec::new(), None, &Consent::Yes).unwrap();
    write.save(permit.cover(None, super::cluster()).unwrap()).await.unwrap();
    write.commit().await.unwrap();
    let control = Control::start(store, Some(ServerOptions::default()), Clock::system()).await.unwrap();
    let token = async |name: &str| {
        let grant = Grant { project: Some(Name::default_project()), read_only: true };
        control.auth.create_token(&Caller::LOCAL, name.parse().unwrap(), grant, false).await.unwrap().1
    };
    // The session has a token of its own, since many sign-ins with one token end its oldest session.
    let (token, viewer) = (token("client").await, token("viewer").await);
    let credential = Secret::new(&format!("token:{}", viewer.expose()));
    let cookie = nodeherd_api::cookie_name(&control);
    let (session, _) = control.auth.issue_pass(Pass::Session, &credential).await.unwrap();
    let console = Console { url: "http://herd.test".into(), hosts: Vec::new() };
    (Api::new(control).with_console(console), token, Secret::new(&format!("{cookie}={}", session.expose())))
}

/// `METHOD URI`, a header a line, an empty line and the body. `$TOKEN` and `$SESSION` stand for a real token and cookie.
fn request(text: &str) -> Option<Request> {
    let (head, body) = text.split_once("\n\n").unwrap_or((text, ""));
    let mut lines = head.lines();
    let (method, uri) = lines.next()?.split_once(' ')?;
    // Either would end the session that later inputs need.
    let ends_session = method == "POST" && uri.contains("/console/sign-");
    let filled = |line: &str| {
        let line = line.replace("$TOKEN", SITE.token.expose());
        if ends_session { line } else { line.replace("$SESSION", SITE.session.expose()) }
    };
    let mut request = Request::builder().method(method).uri(uri);
    for (name, value) in lines.filter_map(|line| line.split_once(": ")) {
        request = request.header(name, filled(value));
    }
    request.body(Body::from(filled(body))).ok()
}

pub fn run(bytes: &[u8]) -> bool {
    let text = &*String::from_utf8_lossy(bytes);
    let is_host = text.parse::<HostName>().is_ok();
    let Some(request) = request(text) else { return is_host };
    let (status, is_page, body) = SITE.runtime.block_on(async {
        let (parts, body) = SITE.api.call(Peer::Tcp, request).await.into_parts();
        let is_page =
            parts.headers.get("content-type").is_some_and(|it| it.as_bytes().starts_with(b"text/html"));
        (parts.status.as_u16(), is_page, axum::body::to_bytes(body, usize::MAX).await.unwrap())
    });
    let body = String::from_utf8_lossy(&body);
    // A handler that panics is answered for with 500.
    assert_ne!(status, 500, "{body}");
    assert!(!(is_page && body.replacen(OWN_SCRIPT, "", 1).contains(MARKUP)), "{body}");
    if status < 400 && !text.contains("$TOKEN") && !text.contains("$SESSION") {
        assert!(!body.contains("dedicated") || text.contains("dedicated"), "a stranger is shown {body}");
    }
    status < 400
}
