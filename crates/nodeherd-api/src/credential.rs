//! What a request offers as proof of who sent it.

use http::{HeaderMap, StatusCode};
use nodeherd_control::Control;
use nodeherd_core::model::access::{Caller, Consent};
use nodeherd_core::model::cluster::Secret;

use crate::Peer;
use crate::error::{Failure, Reply};

/// The fingerprint of the certificate that the client has proved to hold. It may be a stranger's.
#[derive(Debug, Clone)]
pub struct ClientCertificate(pub String);

/// A credential, kept so that a long-lived request can be judged again.
#[derive(Debug, Clone)]
pub enum Credential {
    Local,
    Token(Secret),
    Certificate(String),
    None,
}

impl Credential {
    pub fn of(peer: Peer, headers: &HeaderMap, certificate: Option<&ClientCertificate>) -> Self {
        let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let bearer = text("authorization")
            .and_then(|value| value.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let token = bearer.map(|(_, token)| token).or_else(|| text("x-auth-token")).map(str::trim);
        match (token.filter(|token| !token.is_empty()), certificate) {
            _ if peer == Peer::Local => Self::Local,
            (Some(token), _) => Self::Token(Secret::new(token)),
            (None, Some(ClientCertificate(fingerprint))) => Self::Certificate(fingerprint.clone()),
            (None, None) => Self::None,
        }
    }

    /// Whom it stands for at this moment.
    pub async fn caller(&self, control: &Control) -> Reply<Caller> {
        Ok(self.holder(control).await?.0)
    }

    /// The same, with what the audit log calls them.
    pub async fn holder(&self, control: &Control) -> Reply<(Caller, String)> {
        let unknown = |why| Failure::new(StatusCode::UNAUTHORIZED, why);
        let (grant, name) = match self {
            Self::Local => return Ok((Caller::LOCAL, "local".into())),
            Self::Token(token) => control.auth.authenticate(token.expose()).await?,
            Self::Certificate(fingerprint) => {
                let grant = control.auth.authenticate_certificate(fingerprint).await?;
                grant.ok_or_else(|| unknown("not authorized: this client certificate is not trusted"))?
            }
            Self::None => return Err(unknown("send a token as Authorization: Bearer or X-Auth-Token")),
        };
        Ok((Caller { grant, local: false, consent: Consent::CannotAsk }, name))
    }
}
