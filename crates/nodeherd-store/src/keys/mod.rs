//! The keys that encrypt stored credentials.
//!
//! The file holds keys, and the database holds the id of the one in use. Every seal reads that id
//! inside its transaction, so no process can seal with another key, and all follow a rotation.

pub(crate) mod file;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use nodeherd_core::model::cluster::Secret;
use nodeherd_core::model::text::quoted;

use crate::sealed::{Fault, Key, Place, Stored};

/// The name of the key file in a data directory.
pub const KEY_FILE: &str = "nodeherd.key";

const WAY_ON: &str =
    "name the right file with --key-file, or if the key is lost see `nodeherd key reset --help`";

/// Where the keys are, and what becomes of a database that has none yet.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum KeyFile {
    /// The user named it. The database is tied to it as it opens.
    Named(PathBuf),
    /// It lasts as long as the database does, and is made for the first credential.
    Beside(PathBuf),
    /// It may vanish while the database lasts, so it serves only a database that is encrypted already.
    IfEncrypted(PathBuf),
    /// There is none.
    None,
}

impl KeyFile {
    /// Where it is, or would be.
    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::Named(path) | Self::Beside(path) | Self::IfEncrypted(path) => Some(path),
            Self::None => None,
        }
    }

    /// Whether a database that has no key is given one.
    pub fn encrypts(&self) -> bool {
        matches!(self, Self::Named(_) | Self::Beside(_))
    }
}

/// Why credentials cannot be encrypted or read. No message quotes a key file.
#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    /// There is no file, and the key with this id is needed.
    #[error("the credentials are encrypted with the key {}, and there is no key file {path}; {WAY_ON}", quoted(.1), path = .0.display())]
    Missing(PathBuf, String),
    /// The file lacks the key with this id.
    #[error("the credentials are encrypted with the key {}, which is not in {path}; {WAY_ON}", quoted(.1), path = .0.display())]
    Wrong(PathBuf, String),
    /// The file has no key with the id that was asked for.
    #[error("{path} has no key {}; `nodeherd key show` lists those that it has", quoted(.1), path = .0.display())]
    NoSuchKey(PathBuf, String),
    /// A key is needed, and no file was given.
    #[error("no key file is named for this database; pass --key-file")]
    Unnamed,
    /// A credential is to be stored, and the database has no key.
    #[error(
        "the database of --database-url has no key, and nodeherd stores no credential or user data in the clear; run \
         `(umask 077; openssl rand -base64 32 > nodeherd.key)` and `export NODEHERD_KEY_FILE=$PWD/nodeherd.key`, \
         and keep that file for as long as the database"
    )]
    Required,
    /// The file cannot be read.
    #[error("cannot read the key file {path}: {1}", path = .0.display())]
    Read(PathBuf, io::Error),
    /// The file cannot be made or added to.
    #[error("cannot write the key file {path}: {1}", path = .0.display())]
    Write(PathBuf, io::Error),
    /// The line with this number is no key.
    #[error("line {1} of the key file {path} is no key: that is 32 bytes in base64, as `openssl rand -base64 32` prints", path = .0.display())]
    Malformed(PathBuf, usize),
    /// The file has no key in it.
    #[error("the key file {} holds no key; put back its text, or delete it to have one made", .0.display())]
    Empty(PathBuf),
    /// One stored value cannot be read.
    #[error("{0} cannot be decrypted: {1}; restore a backup, or see `nodeherd key reset --help`")]
    Value(Place, Fault),
}

/// The keys that a process has read.
pub(crate) struct Keys {
    pub source: KeyFile,
    known: Mutex<Vec<Arc<Key>>>,
}

impl Keys {
    pub fn new(source: KeyFile) -> Self {
        Self { source, known: Mutex::default() }
    }

    pub fn path(&self) -> Result<&Path, KeyError> {
        self.source.path().ok_or(KeyError::Unnamed)
    }

    /// The key with this id. One that is not known yet may have come with a rotation, so the file is read again.
    pub fn get(&self, id: &str) -> Result<Arc<Key>, KeyError> {
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(key) = known.iter().find(|key| key.id() == id) {
            return Ok(key.clone());
        }
        let key = self.on_disk(id)?;
        known.push(key.clone());
        Ok(key)
    }

    /// The key with this id, if the file holds it now.
    pub fn on_disk(&self, id: &str) -> Result<Arc<Key>, KeyError> {
        let path = self.path()?;
        let keys = file::read(path)?;
        let lacking = if keys.is_empty() { KeyError::Missing } else { KeyError::Wrong };
        keys.into_iter().find(|key| key.id() == id).ok_or_else(|| lacking(path.into(), id.into()))
    }

    /// The credential that a stored value stands for.
    pub fn open(&self, place: &Place, text: &str) -> Result<Secret, KeyError> {
        let unreadable = |fault| KeyError::Value(place.clone(), fault);
        match Stored::parse(text).map_err(unreadable)? {
            Stored::Clear(secret) => Ok(secret),
            Stored::Sealed(sealed) => self.get(sealed.key_id)?.open(place, &sealed).map_err(unreadable),
        }
    }
}

/// The stored form of a credential, under a key or with none. An empty one stands for one that was lost.
pub(crate) fn stored_form(key: Option<&Key>, place: &Place, secret: &Secret) -> Result<String, KeyError> {
    match key.filter(|_| !secret.expose().is_empty()) {
        Some(key) => key.seal(place, secret).map_err(|fault| KeyError::Value(place.clone(), fault)),
        None => Ok(crate::sealed::in_the_clear(secret)),
    }
}
