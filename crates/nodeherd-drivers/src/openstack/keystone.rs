//! Signing in to Keystone, and having it validate other people's tokens.

use std::time::Duration;

use jiff::Timestamp;
use reqwest::header::HeaderValue;
use reqwest::{RequestBuilder, Response, StatusCode};
use serde::Deserialize;
use tokio::sync::Mutex;

use super::{Cloud, Error};
use crate::root_cause;

const TIMEOUT: Duration = Duration::from_secs(10);
/// Far above any token that Keystone issues, and below what its web server refuses as a header.
const LONGEST_TOKEN: usize = 4096;
pub(super) const SUBJECT: &str = "X-Subject-Token";

/// What a valid token stands for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Identity {
    /// The id of the project that it is scoped to.
    pub project_id: Option<String>,
    /// The id of its user.
    pub user_id: Option<String>,
    /// The names of its roles there.
    pub roles: Vec<String>,
    /// When it stops being valid.
    pub expires_at: Timestamp,
}

#[derive(Deserialize)]
struct Reply {
    token: Token,
}

#[derive(Deserialize)]
struct Token {
    expires_at: Timestamp,
    project: Option<Named>,
    user: Option<Named>,
    #[serde(default)]
    roles: Vec<Named>,
}

#[derive(Deserialize)]
struct Named {
    id: String,
    name: String,
}

/// A client of Keystone that keeps a token of its own.
pub struct Keystone {
    cloud: Cloud,
    url: String,
    http: reqwest::Client,
    own: Mutex<Option<HeaderValue>>,
}

impl Keystone {
    /// Makes a client. It signs in when it first needs to.
    pub fn new(cloud: Cloud) -> Result<Self, Error> {
        Ok(Self { url: cloud.identity_url(), http: cloud.http()?, cloud, own: Mutex::default() })
    }

    /// The address of the Identity API.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// What a token stands for, or `None` if it is unknown, expired or revoked.
    pub async fn validate(&self, token: &str) -> Result<Option<Identity>, Error> {
        let Some(subject) = HeaderValue::from_str(token).ok().filter(|_| token.len() <= LONGEST_TOKEN) else {
            return Ok(None);
        };
        let ask = |own: HeaderValue| {
            let request = self.http.get(format!("{}/auth/tokens?nocatalog", self.url));
            self.send(request.header("X-Auth-Token", own).header(SUBJECT, &subject))
        };
        let own = self.own_token(None).await?;
        let mut response = ask(own.clone()).await?;
        if response.status() == StatusCode::UNAUTHORIZED {
            response = ask(self.own_token(Some(own)).await?).await?;
        }
        match response.status() {
            StatusCode::OK => {
                let Reply { token } = response
                    .json()
                    .await
                    .map_err(|error| self.fault(format!("answered nonsense: {error}")))?;
                let roles = token.roles.into_iter().map(|role| role.name).collect();
                Ok(Some(Identity {
                    project_id: token.project.map(|project| project.id),
                    user_id: token.user.map(|user| user.id),
                    roles,
                    expires_at: token.expires_at,
                }))
            }
            StatusCode::NOT_FOUND | StatusCode::BAD_REQUEST => Ok(None),
            StatusCode::FORBIDDEN => {
                Err(self
                    .fault("does not let nodeherd validate tokens; give its user the role service".into()))
            }
            status => Err(self.fault(format!("answered {status}"))),
        }
    }

    /// Our own token. It is renewed if there is none, or if it is the one that was `refused`.
    async fn own_token(&self, refused: Option<HeaderValue>) -> Result<HeaderValue, Error> {
        let mut own = self.own.lock().await;
        if let Some(token) = own.clone().filter(|token| Some(token) != refused.as_ref()) {
            return Ok(token);
        }
        let response = self
            .send(self.http.post(format!("{}/auth/tokens?nocatalog", self.url)).json(&self.cloud.login()))
            .await?;
        let token = response.headers().get(SUBJECT).cloned();
        let refusal = || {
            self.fault(format!("answered {} to nodeherd's own sign-in; check clouds.yaml", response.status()))
        };
        Ok(own.insert(token.ok_or_else(refusal)?).clone())
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response, Error> {
        request
            .timeout(TIMEOUT)
            .send()
            .await
            .map_err(|error| self.fault(format!("cannot be reached: {}", root_cause(&error))))
    }

    fn fault(&self, fault: String) -> Error {
        Error::Keystone { url: self.url.clone(), fault }
    }
}
