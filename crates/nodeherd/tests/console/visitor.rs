//! The console over plain HTTP, with a cookie that is kept by hand.

use reqwest::blocking::{Client, ClientBuilder, RequestBuilder};
use reqwest::header::HeaderMap;

use crate::common::TIMEOUT;

#[derive(Clone)]
pub struct Visitor {
    http: Client,
    pub url: String,
    /// `NAME=VALUE`.
    pub cookie: String,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Answer {
    pub fn of(request: RequestBuilder) -> Self {
        let reply = request.send().unwrap();
        Self {
            status: reply.status().as_u16(),
            headers: reply.headers().clone(),
            text: reply.text().unwrap(),
        }
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    /// The text of an answer that must have this status.
    #[track_caller]
    pub fn is(self, status: u16) -> String {
        assert_eq!(self.status, status, "{}", self.text);
        self.text
    }
}

pub fn client() -> ClientBuilder {
    nodeherd_drivers::install_tls();
    Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .timeout(TIMEOUT)
        .redirect(reqwest::redirect::Policy::none())
}

impl Visitor {
    pub fn of(url: &str) -> Self {
        Self::with(client(), url)
    }

    pub fn with(client: ClientBuilder, url: &str) -> Self {
        Self { http: client.build().unwrap(), url: url.into(), cookie: String::new() }
    }

    #[track_caller]
    pub fn signed_in(url: &str, token: &str) -> Self {
        let mut visitor = Self::of(url);
        visitor.sign_in(&[("token", token)]).is(303);
        visitor
    }

    /// Sends the sign-in form, and keeps the cookie if there is one.
    pub fn sign_in(&mut self, fields: &[(&str, &str)]) -> Answer {
        let answer = self.post("/console/sign-in", fields);
        if let Some((cookie, _)) = answer.header("set-cookie").split_once(';') {
            self.cookie = cookie.into();
        }
        answer
    }

    pub fn request(&self, method: &str, path: &str) -> RequestBuilder {
        self.http
            .request(method.parse().unwrap(), format!("{}{path}", self.url))
            .header("cookie", &self.cookie)
    }

    pub fn get(&self, path: &str) -> Answer {
        Answer::of(self.request("GET", path))
    }

    /// A form, with no Origin yet.
    pub fn form(&self, path: &str, fields: &[(&str, &str)]) -> RequestBuilder {
        self.request("POST", path).body(serde_urlencoded::to_string(fields).unwrap())
    }

    pub fn post(&self, path: &str, fields: &[(&str, &str)]) -> Answer {
        Answer::of(self.form(path, fields).header("origin", &self.url))
    }
}
