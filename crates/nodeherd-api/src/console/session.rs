//! Signing in and out. The cookie holds a random secret, which is no token.

use std::sync::Arc;

use axum::extract::{Query, State};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Extension, Router};
use http::uri::PathAndQuery;
use http::{HeaderMap, StatusCode, Uri, header};
use maud::{Markup, html};
use nodeherd_control::Control;
use nodeherd_control::auth::Pass;
use nodeherd_core::model::access::Caller;
use nodeherd_core::model::cluster::Secret;
use nodeherd_core::model::text::digest;
use serde::Deserialize;

use super::form::Form;
use super::view::layout;
use super::viewer::Viewer;
use super::{ROOT, SIGN_IN, SIGN_OUT, guard, serves};
use crate::Peer;
use crate::credential::Credential;
use crate::error::{Failure, Reply};

/// A browser shares cookies among the ports of a host, so each installation names its own.
pub fn cookie_name(control: &Control) -> String {
    format!("nodeherd_console_{}", digest(control.installation(), 8))
}
const SPENT: &str = "This link has been used or has expired. `nodeherd console` prints a new one.";

pub fn routes() -> Router<Arc<Control>> {
    Router::new().route(SIGN_IN, get(show).post(sign_in)).route(SIGN_OUT, post(sign_out))
}

/// A credential, as a pass keeps it.
pub fn packed(credential: &Credential) -> Secret {
    Secret::new(&match credential {
        Credential::Local => "local:".into(),
        Credential::Token(token) => format!("token:{}", token.expose()),
        Credential::Certificate(fingerprint) => format!("certificate:{fingerprint}"),
        Credential::None => String::new(),
    })
}

fn unpacked(text: &Secret) -> Credential {
    match text.expose().split_once(':') {
        Some(("local", _)) => Credential::Local,
        Some(("token", token)) => Credential::Token(Secret::new(token)),
        Some(("certificate", fingerprint)) => Credential::Certificate(fingerprint.into()),
        _ => Credential::None,
    }
}

/// Whom a credential stands for now, as the API judges it. None if it is not, or no longer, known.
async fn judge(control: &Control, credential: &Secret) -> Reply<Option<Viewer>> {
    match unpacked(credential).holder(control).await {
        // A browser is never on the socket, even if its link was asked for there.
        Ok((caller, name)) => {
            let sees_hosts = control.hosts.fleet(&caller).await.is_ok();
            Ok(Some(Viewer { caller: Caller { local: false, ..caller }, name, sees_hosts }))
        }
        Err(failure) if failure.clone().into_response().status() == StatusCode::UNAUTHORIZED => Ok(None),
        Err(failure) => Err(failure),
    }
}

fn secret_in<'a>(control: &Control, headers: &'a HeaderMap) -> Option<&'a str> {
    let name = cookie_name(control);
    let lines = headers.get_all(header::COOKIE).into_iter();
    // Another program on the same host may have set a cookie that is not ASCII.
    let mut cookies = lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    cookies.find_map(|cookie| str::from_utf8(cookie).ok()?.trim().strip_prefix(&name)?.strip_prefix('='))
}

/// Who sent a request, if they are signed in.
pub async fn viewer(control: &Control, headers: &HeaderMap) -> Reply<Option<Viewer>> {
    let Some(secret) = secret_in(control, headers) else { return Ok(None) };
    let Some(credential) = control.auth.read_pass(Pass::Session, secret).await? else { return Ok(None) };
    judge(control, &credential).await
}

fn set_cookie(
    control: &Control,
    value: &str,
    seconds: i64,
    is_secure: bool,
) -> [(header::HeaderName, String); 1] {
    let secure = if is_secure { "; Secure" } else { "" };
    let cookie = format!(
        "{}={value}; Path={ROOT}; Max-Age={seconds}; HttpOnly; SameSite=Strict{secure}",
        cookie_name(control)
    );
    [(header::SET_COOKIE, cookie)]
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    token: String,
    code: String,
    visit: String,
    /// The page that was asked for.
    next: String,
}

fn token_form(next: &str, fault: Option<&str>) -> Markup {
    html! {
        @if let Some(fault) = fault { p.alert.bad role="alert" { (layout::prose(fault)) } }
        form method="post" action=(SIGN_IN) {
            input type="hidden" name="next" value=(next);
            label for="token" { "Token" }
            input #token type="password" name="token" required autofocus autocomplete="off";
            button.primary { "Sign in" }
        }
        p.hint { (layout::prose("Or run `nodeherd console` for a link. You will see what the token may see, and nothing here changes a cluster.")) }
    }
}

fn refusal(body: &Markup) -> Response {
    let challenge = [(header::WWW_AUTHENTICATE, "Cookie realm=\"nodeherd\"")];
    (StatusCode::UNAUTHORIZED, challenge, layout::door(body)).into_response()
}

/// The sign-in form, in place of the page that was asked for.
pub fn ask_to_sign_in(uri: &Uri, headers: &HeaderMap) -> Response {
    let next = uri.path_and_query().map_or(ROOT, PathAndQuery::as_str);
    // A browser that follows a link from another site keeps a strict cookie to itself.
    let is_from_elsewhere = headers.get("sec-fetch-site").is_some_and(|site| site == "cross-site");
    refusal(&html! {
        (token_form(next, None))
        @if is_from_elsewhere { p.hint { "Signed in already? " a href=(next) { "Go on to the page" } "." } }
    })
}

/// A link is spent by a button, so that a chat's preview of it does not use it up.
async fn show(
    State(control): State<Arc<Control>>,
    headers: HeaderMap,
    Query(entry): Query<Entry>,
) -> Reply<Response> {
    if entry.code.is_empty() {
        return Ok(layout::door(&token_form(ROOT, None)).into_response());
    }
    let holder = match control.auth.read_pass(Pass::Link, &entry.code).await? {
        Some(credential) => judge(&control, &credential).await?,
        None => None,
    };
    let Some(viewer) = holder else {
        // The Back button leads here too.
        let is_signed_in = viewer(&control, &headers).await?.is_some();
        return Ok(if is_signed_in {
            Redirect::to(ROOT).into_response()
        } else {
            refusal(&token_form(ROOT, Some(SPENT)))
        });
    };
    let page = layout::door(&html! {
        p { "This link works once. It signs you in as " (layout::identity(&viewer)) "." }
        form method="post" action=(SIGN_IN) {
            input type="hidden" name="code" value=(entry.code);
            input type="hidden" name="visit" value=(uuid::Uuid::new_v4());
            button.primary autofocus { "Open the console" }
        }
    });
    Ok(page.into_response())
}

async fn sign_in(
    State(control): State<Arc<Control>>,
    Extension(peer): Extension<Peer>,
    headers: HeaderMap,
    Form(entry): Form<Entry>,
) -> Reply<Response> {
    let next =
        entry.next.parse::<PathAndQuery>().ok().filter(|path| serves(path.path()) && entry.next.is_ascii());
    let next = next.as_ref().map_or(ROOT, PathAndQuery::as_str);
    let (credential, fault) = if entry.code.is_empty() {
        let token = Some(entry.token.trim()).filter(|token| !token.is_empty());
        (
            token.map(|token| packed(&Credential::Token(Secret::new(token)))),
            "The token is unknown, expired or revoked.",
        )
    } else {
        (control.auth.spend_link(&entry.code, &entry.visit).await?, SPENT)
    };
    let credential = match credential {
        Some(credential) if judge(&control, &credential).await?.is_some() => credential,
        // The page of a used link can come back from the browser's cache.
        _ if !entry.code.is_empty() && viewer(&control, &headers).await?.is_some() => {
            return Ok(Redirect::to(next).into_response());
        }
        _ => return Ok(refusal(&token_form(next, Some(fault)))),
    };
    end_session(&control, &headers).await?;
    let (secret, _) = control.auth.issue_pass(Pass::Session, &credential).await?;
    let cookie = set_cookie(
        &control,
        secret.expose(),
        Pass::Session.life().as_secs(),
        guard::is_secure(peer, &headers),
    );
    Ok((cookie, Redirect::to(next)).into_response())
}

async fn end_session(control: &Control, headers: &HeaderMap) -> Result<(), Failure> {
    if let Some(secret) = secret_in(control, headers) {
        control.auth.spend_pass(Pass::Session, secret).await?;
    }
    Ok(())
}

async fn sign_out(
    State(control): State<Arc<Control>>,
    Extension(peer): Extension<Peer>,
    headers: HeaderMap,
) -> Reply<Response> {
    end_session(&control, &headers).await?;
    Ok((set_cookie(&control, "", 0, guard::is_secure(peer, &headers)), Redirect::to(SIGN_IN)).into_response())
}
