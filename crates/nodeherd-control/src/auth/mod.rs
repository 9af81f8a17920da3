//! Credentials: the admin token, stored tokens, and tokens that Keystone vouches for.

mod sessions;

pub use self::sessions::Pass;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use jiff::{SignedDuration, Timestamp};
use nodeherd_core::model::access::{Caller, Enrolment, Grant, Token};
use nodeherd_core::model::cluster::Secret;
use nodeherd_core::model::name::Name;
use nodeherd_core::model::problem::Kind;
use nodeherd_core::model::text::{digest, quoted};
use nodeherd_drivers::openstack::Keystone;

use crate::context::{Context, commit};
use crate::replicas::Replicas;
use crate::{Error, lock};

/// Marks our own tokens, so that they are never shown to Keystone.
const PREFIX: &str = "nh_";
/// These mark the stored hashes that are not those of bearer tokens, so that none can pass for one.
const ENROLMENT: &str = "enrolment:";
const CERTIFICATE: &str = "certificate:";
const ENROLMENT_OPEN_FOR: SignedDuration = SignedDuration::from_hours(24);
/// How long Keystone's word holds, and so how long a revoked token can still work.
const KEYSTONE_CACHE_TIME: SignedDuration = SignedDuration::from_mins(1);
const KEYSTONE_CACHE_SIZE: usize = 10_000;
const UNKNOWN: Error = Error::Unauthenticated("the token is unknown, expired or revoked");

/// What a Keystone token allows and who holds it, and until when that counts.
type KeystoneAnswer = ((Grant, String), Timestamp);

/// A new token, with 244 random bits.
pub fn new_secret() -> Secret {
    Secret::new(&format!("{PREFIX}{}{}", uuid::Uuid::new_v4().simple(), uuid::Uuid::new_v4().simple()))
}

/// Tokens are random and long, so a fast hash is enough. Comparing hashes also leaks no timing.
fn hash(token: &str) -> String {
    digest(token, 64)
}

fn holder(token: Token) -> (Grant, String) {
    (token.grant, format!("token/{}", token.name))
}

pub(crate) fn require_admin(caller: &Caller, why: &'static str) -> Result<(), Error> {
    if caller.is_admin() { Ok(()) } else { Err(Error::Forbidden(why)) }
}

pub(crate) fn require_writer(caller: &Caller) -> Result<(), Error> {
    if caller.grant.read_only { Err(Error::Forbidden("this token is read-only")) } else { Ok(()) }
}

/// Checks credentials, and manages tokens and console sessions.
pub struct Auth {
    context: Arc<Context>,
    replicas: Arc<Replicas>,
    /// Keystone's recent answers, by the token's hash.
    keystone_cache: Mutex<HashMap<String, KeystoneAnswer>>,
}

impl Auth {
    pub(crate) fn new(context: Arc<Context>, replicas: Arc<Replicas>) -> Self {
        Self { context, replicas, keystone_cache: Mutex::default() }
    }

    /// What a token allows, and what the audit log calls its holder.
    pub async fn authenticate(&self, token: &str) -> Result<(Grant, String), Error> {
        let hash = hash(token);
        let serving = self.context.serving.as_ref().ok_or(UNKNOWN)?;
        if serving.admin_token.as_ref().is_some_and(|admin| self::hash(admin.expose()) == hash) {
            return Ok((Grant::ADMIN, "admin".into()));
        }
        match &serving.keystone {
            Some(keystone) if !token.starts_with(PREFIX) => self.ask(keystone, token, hash).await,
            _ => match self.context.store.token(&hash).await? {
                Some(token) => Ok(holder(token)),
                None if self.replicas.is_admin_of_a_replica(&hash).await? => {
                    Ok((Grant::ADMIN, "admin".into()))
                }
                None => Err(UNKNOWN),
            },
        }
    }

    async fn ask(&self, keystone: &Keystone, token: &str, hash: String) -> Result<(Grant, String), Error> {
        let now = self.context.now();
        if let Some((grant, _)) = lock(&self.keystone_cache).get(&hash).filter(|(_, until)| now < *until) {
            return Ok(grant.clone());
        }
        let identity = keystone
            .validate(token)
            .await
            .map_err(|error| {
                // The caller is a stranger so far, so the details go only to the log.
                tracing::warn!("{error}");
                Error::Unavailable("Keystone cannot validate tokens at the moment".into())
            })?
            .ok_or(UNKNOWN)?;
        let project = identity.project_id.and_then(|id| id.parse().ok());
        let project = project.ok_or(Error::Forbidden("the Keystone token must be scoped to a project"))?;
        let grant = Grant::from_keystone(project, &identity.roles)
            .ok_or(Error::Forbidden("the Keystone token has neither the role member nor reader"))?;
        let grant = (grant, format!("keystone/{}", identity.user_id.unwrap_or_default()));
        let mut keystone_cache = lock(&self.keystone_cache);
        if keystone_cache.len() >= KEYSTONE_CACHE_SIZE {
            keystone_cache.clear();
        }
        keystone_cache.insert(hash, (grant.clone(), identity.expires_at.min(now + KEYSTONE_CACHE_TIME)));
        Ok(grant)
    }

    /// What an enrolled client certificate allows, and what the audit log calls its holder.
    pub async fn authenticate_certificate(
        &self,
        fingerprint: &str,
    ) -> Result<Option<(Grant, String)>, Error> {
        Ok(self.context.store.token(&format!("{CERTIFICATE}{fingerprint}")).await?.map(holder))
    }

    /// Spends the secret of a token for `lxc`, whose name and grant pass to a client certificate.
    pub async fn enrol_certificate(&self, secret: &str, fingerprint: &str) -> Result<(), Error> {
        let key = format!("{ENROLMENT}{}", hash(secret));
        let refused = Error::Forbidden(
            "the token is unknown, used or expired; `nodeherd token create NAME --lxc` makes one",
        );
        // Anyone can ask, so a wrong guess must not cost a turn at writing.
        if self.context.store.token(&key).await?.is_none() {
            return Err(refused);
        }
        let mut write = self.context.store.begin().await?;
        let is_open =
            |token: &Token| matches!(token.lxc, Some(Enrolment::OpenUntil(end)) if self.context.now() < end);
        let token = write.take_token(&key).await?.filter(is_open).ok_or(refused)?;
        let token = Token { lxc: Some(Enrolment::Certificate(fingerprint.into())), ..token };
        if !write.add_token(&token, &format!("{CERTIFICATE}{fingerprint}")).await? {
            return Err(Error::refused(
                Kind::Invalid,
                "this certificate is already trusted; revoke its token first",
            ));
        }
        write.note(format!("token {}: certificate enrolled", token.name));
        Ok(write.commit().await?)
    }

    /// Makes a token, or with `for_lxc` the secret by which one client certificate enrols. This is the
    /// only time that the secret is known.
    pub async fn create_token(
        &self,
        caller: &Caller,
        name: Name,
        grant: Grant,
        for_lxc: bool,
    ) -> Result<(Token, Secret), Error> {
        require_admin(caller, "only an admin manages tokens")?;
        if for_lxc && self.context.https().is_none() {
            return Err(Error::refused(
                Kind::Invalid,
                "lxc needs HTTPS; run `nodeherd serve` with --listen-tls, and ask it again",
            ));
        }
        let now = self.context.now();
        let secret = new_secret();
        let token = Token {
            name,
            grant,
            created_at: now,
            lxc: for_lxc.then(|| Enrolment::OpenUntil(now + ENROLMENT_OPEN_FOR)),
            autoscaler: None,
        };
        let key = format!("{}{}", if for_lxc { ENROLMENT } else { "" }, hash(secret.expose()));
        let mut write = self.context.store.begin().await?;
        if !write.add_token(&token, &key).await? {
            return Err(Error::refused(
                Kind::Invalid,
                format!("a token {} already exists", quoted(token.name.as_str())),
            ));
        }
        write.note(format!("token {}: created", token.name));
        commit(caller, write).await?;
        Ok((token, secret))
    }

    /// All stored tokens.
    pub async fn tokens(&self, caller: &Caller) -> Result<Vec<Token>, Error> {
        require_admin(caller, "only an admin manages tokens")?;
        Ok(self.context.store.tokens().await?)
    }

    /// Deletes a token. It stops working at once.
    pub async fn revoke_token(&self, caller: &Caller, name: &str) -> Result<(), Error> {
        require_admin(caller, "only an admin manages tokens")?;
        let parsed = name.parse().map_err(|_| Error::missing("token", name))?;
        let mut write = self.context.store.begin().await?;
        if !write.remove_token(&parsed).await? {
            return Err(Error::missing("token", name));
        }
        write.note(format!("token {parsed}: revoked"));
        commit(caller, write).await
    }
}
