//! What keeps other sites out: the checks of Host and Origin, and the headers of every answer.

use std::net::IpAddr;
use std::str::FromStr;

use axum::extract::Request;
use http::uri::Authority;
use http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use nodeherd_core::model::text::{Invalid, quoted};
use reqwest::Url;

use super::Console;
use crate::Peer;
use crate::error::{Failure, Reply};

const POLICY: &str = "default-src 'none'; style-src 'self'; img-src 'self'; script-src 'self'; connect-src 'self'; \
    form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// A DNS name or an IP address, as a browser spells it, with no port.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HostName(String);

impl HostName {
    fn of_url(url: &str) -> Option<Self> {
        Some(Self(Url::parse(url).ok()?.host_str()?.trim_end_matches('.').into()))
    }

    fn is_loopback(&self) -> bool {
        self.0 == "localhost"
            || self.0.trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback())
    }
}

impl FromStr for HostName {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let bare = text.trim_matches(['[', ']']);
        let name = match bare.parse() {
            Ok(IpAddr::V6(address)) => Self::of_url(&format!("http://[{address}]")),
            _ if text.contains([':', '/', '\\', '*', '@', '?', '#', ',']) => None,
            _ => Self::of_url(&format!("http://{text}")),
        };
        name.ok_or_else(|| {
            Invalid(format!(
                "{} is no host name; write one such as herd.example.com, with no scheme, port or *",
                quoted(text)
            ))
        })
    }
}

fn text<'a>(headers: &'a HeaderMap, name: &header::HeaderName) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// Whether the browser speaks HTTPS, to us or to a proxy. Only a POST says so through a proxy.
pub fn is_secure(peer: Peer, headers: &HeaderMap) -> bool {
    peer == Peer::Tls || text(headers, &header::ORIGIN).is_some_and(|origin| origin.starts_with("https://"))
}

/// Refuses a request that another site could have had a browser send.
pub fn check(console: &Console, request: &Request) -> Reply<()> {
    let headers = request.headers();
    let refuse = |why: String| Err(Failure::new(StatusCode::FORBIDDEN, why));
    // A name that someone else controls can be pointed at this server, and is then its origin.
    let authority = text(headers, &header::HOST).unwrap_or_default();
    let host =
        authority.parse::<Authority>().ok().and_then(|authority| authority.host().parse::<HostName>().ok());
    let is_known = |host: &HostName| {
        host.is_loopback()
            || console.hosts.contains(host)
            || HostName::of_url(&console.url).as_ref() == Some(host)
    };
    if !host.as_ref().is_some_and(is_known) {
        let name = quoted(host.as_ref().map_or(authority, |host| &host.0));
        return refuse(format!(
            "the console does not answer to the name {name}; `nodeherd serve --console-host` adds one"
        ));
    }
    if matches!(*request.method(), Method::GET | Method::HEAD) {
        return Ok(());
    }
    // SameSite does not tell ports or sibling hosts apart.
    let is_own = match text(headers, &header::ORIGIN).and_then(|origin| origin.split_once("://")) {
        Some(("https", origin)) => origin.eq_ignore_ascii_case(authority),
        Some(("http", origin)) => {
            origin.eq_ignore_ascii_case(authority) && request.extensions().get() != Some(&Peer::Tls)
        }
        _ => false,
    };
    if !is_own {
        return refuse(
            "the form was not sent from this console; a proxy must pass Host and Origin unchanged".into(),
        );
    }
    Ok(())
}

/// Only a frame may be framed, and only by the console.
pub fn add_headers(headers: &mut HeaderMap) {
    for (name, value) in [
        ("content-security-policy", POLICY),
        ("x-frame-options", "DENY"),
        ("x-content-type-options", "nosniff"),
        // Under `no-referrer` a form would be sent with the Origin `null`.
        ("referrer-policy", "same-origin"),
        ("cross-origin-opener-policy", "same-origin"),
        ("cross-origin-resource-policy", "same-origin"),
        ("permissions-policy", "camera=(), geolocation=(), microphone=()"),
        ("cache-control", "no-store"),
    ] {
        headers.entry(name).or_insert(HeaderValue::from_static(value));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_name_is_spelt_as_a_browser_sends_it() {
        let name = |text: &str| text.parse::<HostName>().ok().map(|name| name.0);
        assert_eq!(name("Herd.Example.com.").as_deref(), Some("herd.example.com"));
        assert_eq!(name("fd00:0::1").as_deref(), Some("[fd00::1]"));
        for wrong in ["", "https://herd", "herd:443", "*.example.com", "a b", "a,b"] {
            assert_eq!(name(wrong), None, "{wrong}");
        }
    }
}
