//! The console's sessions and one-time links.
//!
//! A pass grants nothing by itself. It only brings back the credential that it was made from, which is
//! then judged as on any request. The store has that credential sealed under the pass's secret, and only
//! the browser has the secret, so neither a cookie nor a copy of the database gives a token away.

use jiff::{SignedDuration, Timestamp};
use nodeherd_core::model::cluster::Secret;
use nodeherd_core::model::text::digest;
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, Nonce, UnboundKey};
use ring::rand::{SecureRandom, SystemRandom};

use super::Auth;
use crate::Error;

/// What a secret is good for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pass {
    /// For starting one session.
    Link,
    /// For reading pages.
    Session,
    /// A link that has just been used, for a second press of the same button.
    Repeat,
}

impl Pass {
    /// How long it lasts.
    pub fn life(self) -> SignedDuration {
        match self {
            Self::Link => SignedDuration::from_mins(5),
            Self::Session => SignedDuration::from_hours(12),
            Self::Repeat => SignedDuration::from_secs(30),
        }
    }

    /// With the kind in it, so that neither can pass for the other.
    fn hash(self, text: &str) -> String {
        let kind = match self {
            Self::Link => "link",
            Self::Session => "session",
            Self::Repeat => "repeat",
        };
        digest(&format!("{kind}:{text}"), 64)
    }
}

/// The secret is the key. It seals one text only, so a fixed nonce is sound.
fn cipher(secret: &str) -> Option<(LessSafeKey, Nonce)> {
    let key = UnboundKey::new(&CHACHA20_POLY1305, &hex::decode(secret).ok()?).ok()?;
    Some((LessSafeKey::new(key), Nonce::assume_unique_for_key([0; 12])))
}

/// A new secret, and the credential sealed under it.
fn seal(credential: &Secret) -> Option<(String, String)> {
    let mut key = [0; 32];
    SystemRandom::new().fill(&mut key).ok()?;
    let secret = hex::encode(key);
    let sealed = seal_under(&secret, credential)?;
    Some((secret, sealed))
}

fn seal_under(secret: &str, credential: &Secret) -> Option<String> {
    let mut text = credential.expose().as_bytes().to_vec();
    let (key, nonce) = cipher(secret)?;
    key.seal_in_place_append_tag(nonce, Aad::empty(), &mut text).ok()?;
    Some(hex::encode(text))
}

fn unseal(secret: &str, sealed: &str) -> Option<Secret> {
    let (key, nonce) = cipher(secret)?;
    let mut text = hex::decode(sealed).ok()?;
    Some(Secret::new(str::from_utf8(key.open_in_place(nonce, Aad::empty(), &mut text).ok()?).ok()?))
}

impl Auth {
    /// Makes a pass that stands for a credential. Returns its secret and its end.
    pub async fn issue_pass(&self, pass: Pass, credential: &Secret) -> Result<(Secret, Timestamp), Error> {
        let (secret, sealed) = seal(credential)
            .ok_or_else(|| Error::Unavailable("the system gives no random numbers".into()))?;
        let now = self.context.now();
        let hash = pass.hash(&secret);
        let holder = pass.hash(credential.expose());
        let ends = now + pass.life();
        let mut write = self.context.store.begin().await?;
        write.add_session(&hash, &holder, &sealed, now, ends).await?;
        write.commit().await?;
        Ok((Secret::new(&secret), ends))
    }

    /// The credential that a pass stands for, unless it is unknown or has ended.
    pub async fn read_pass(&self, pass: Pass, secret: &str) -> Result<Option<Secret>, Error> {
        let sealed = self.context.store.session(&pass.hash(secret), self.context.now()).await?;
        Ok(sealed.and_then(|sealed| unseal(secret, &sealed)))
    }

    /// Ends a pass. Of all who try at once, on any replica, one gets its credential.
    pub async fn spend_pass(&self, pass: Pass, secret: &str) -> Result<Option<Secret>, Error> {
        // Anyone can ask, so a wrong guess must not cost a turn at writing.
        let Some(credential) = self.read_pass(pass, secret).await? else { return Ok(None) };
        let mut write = self.context.store.begin().await?;
        let was_there = write.remove_session(&pass.hash(secret)).await?;
        write.commit().await?;
        Ok(was_there.then_some(credential))
    }

    /// Uses a link up. `visit` is a random text of the one page that the button is on. A browser drops the answer
    /// to the first click of a double click, so that page alone may ask again for a short while.
    pub async fn spend_link(&self, code: &str, visit: &str) -> Result<Option<Secret>, Error> {
        let repeat = digest(&format!("{code} {visit}"), 64);
        if let Some(credential) = self.read_pass(Pass::Link, code).await? {
            let mut write = self.context.store.begin().await?;
            if write.remove_session(&Pass::Link.hash(code)).await? {
                if let Some(sealed) = seal_under(&repeat, &credential).filter(|_| !visit.is_empty()) {
                    let now = self.context.now();
                    let holder = Pass::Repeat.hash(credential.expose());
                    write
                        .add_session(
                            &Pass::Repeat.hash(&repeat),
                            &holder,
                            &sealed,
                            now,
                            now + Pass::Repeat.life(),
                        )
                        .await?;
                }
                write.commit().await?;
                return Ok(Some(credential));
            }
        }
        self.read_pass(Pass::Repeat, &repeat).await
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use nodeherd_store::{Location, Store};

    use super::*;
    use crate::{Clock, Control};

    #[tokio::test]
    async fn a_pass_works_until_its_end_and_no_longer() {
        let time = Arc::new(Mutex::new(Timestamp::UNIX_EPOCH));
        let clock = Clock::new({
            let time = time.clone();
            move || *time.lock().unwrap()
        });
        let control =
            Control::start(Store::open(&Location::Memory).await.unwrap(), None, clock).await.unwrap();
        let credential = Secret::new("token");
        let (pass, ends) = control.auth.issue_pass(Pass::Session, &credential).await.unwrap();
        assert_eq!(ends, Timestamp::UNIX_EPOCH + SignedDuration::from_hours(12));

        for (now, expected) in [(ends - SignedDuration::from_secs(1), Some(credential)), (ends, None)] {
            *time.lock().unwrap() = now;
            assert_eq!(control.auth.read_pass(Pass::Session, pass.expose()).await.unwrap(), expected);
        }
    }

    #[test]
    fn only_its_own_secret_opens_a_sealed_credential() {
        let credential = Secret::new("nh_token");
        let (secret, sealed) = seal(&credential).unwrap();
        let (other, _) = seal(&credential).unwrap();
        assert!(!sealed.contains(&hex::encode("nh_token")));
        assert_eq!(unseal(&secret, &sealed), Some(credential));
        assert_eq!(unseal(&other, &sealed), None);
        assert_eq!(unseal("short", &sealed), None);
    }
}
