//! Showing, rotating and giving up keys.

use std::os::unix::fs::PermissionsExt;

use nodeherd_core::doctor::{Encryption, KeyFacts};
use nodeherd_core::model::text::{count, quoted};

use crate::credentials::{self, KEY_ID, SCRUB_OWED};
use crate::keys::{KeyError, KeyFile, file};
use crate::sealed::{Place, Stored};
use crate::{Database, Error, SCHEMA_VERSION, Store, Write};

/// What a change of key did.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Rotation {
    /// The id of the key that was in use.
    pub from: Option<String>,
    /// The id of the key in use now.
    pub to: String,
    /// How many credentials were sealed anew.
    pub credentials: usize,
}

impl Store {
    /// How the credentials and the key file stand. The file is read anew, as a restart would.
    pub async fn key_facts(&self) -> Result<KeyFacts, Error> {
        let source = &self.keys.source;
        let in_use = self.key_id().await?;
        let stored = credentials::all(&mut self.pool.acquire().await?).await?;
        let read = source.path().map_or(Ok(Vec::new()), file::read);
        let fault = match &in_use {
            Some(id) => (self.keys.on_disk(id).err())
                .or_else(|| stored.iter().find_map(|(place, text)| self.keys.open(place, text).err()))
                .map(|error| error.to_string()),
            None => read.as_ref().err().filter(|_| source.encrypts()).map(ToString::to_string),
        };
        let metadata = source.path().and_then(|path| path.metadata().ok());
        Ok(KeyFacts {
            encryption: match in_use {
                Some(id) => Encryption::On(id),
                None if source.encrypts() => Encryption::Due,
                None => Encryption::Off,
            },
            file: source.path().map(|path| path.display().to_string()),
            is_file_public: metadata.is_some_and(|metadata| metadata.permissions().mode() & 0o004 != 0),
            keys: read.unwrap_or_default().iter().map(|key| key.id().into()).collect(),
            credentials: stored.len(),
            in_the_clear: stored.iter().filter(|(_, text)| Stored::is_clear(text)).count(),
            is_scrub_owed: self.setting(SCRUB_OWED).await?.is_some(),
            fault,
        })
    }

    /// Adds a key to the file without using it, and returns its id.
    pub async fn add_key(&self) -> Result<String, Error> {
        self.check_key_file(self.key_id().await?.as_deref())?;
        Ok(file::add(self.keys.path()?)?.id().into())
    }

    /// Seals every credential with the key that has the id `to`, or with a new one.
    ///
    /// The key is on disk before the transaction that uses it, and none leaves the file. So after a
    /// crash at any point the database is wholly under one key, and the file has it.
    pub async fn rotate_key(&self, to: Option<&str>) -> Result<Rotation, Error> {
        let mut write = self.begin().await?;
        let from = write.stored_setting(KEY_ID).await?;
        let path = self.keys.path()?;
        self.check_key_file(from.as_deref())?;
        let key = match to {
            Some(id) => file::read(path)?.into_iter().find(|key| key.id() == id),
            None => Some(file::add(path)?),
        };
        let key = key.ok_or_else(|| KeyError::NoSuchKey(path.into(), to.unwrap_or_default().into()))?;
        file::flush(path);
        let credentials = write.use_key(&key).await?;
        write.note(format!("encrypted {} with the key {}", count(credentials, "credential"), key.id()));
        write.commit().await?;
        self.tidy().await;
        Ok(Rotation { from, to: key.id().into(), credentials })
    }

    fn check_key_file(&self, in_use: Option<&str>) -> Result<(), KeyError> {
        match in_use {
            Some(id) => self.keys.on_disk(id).map(drop),
            None if self.keys.source.encrypts() => Ok(()),
            None => Err(KeyError::Unnamed),
        }
    }
}

impl Database {
    /// Gives up a lost key: deletes the credentials that cannot be decrypted and nothing else, and takes
    /// the newest key in the file, which is made if need be. Returns what is lost, or nothing if the key
    /// is at hand and all is well. Unless it is `for_real`, nothing changes.
    pub async fn reset_key(&self, for_real: bool) -> Result<Option<Vec<String>>, Error> {
        // This database has not been migrated, so it may have no table of replicas.
        let is_in_use = self.0.replicas().await.is_ok_and(|live| !live.is_empty());
        let keys = &self.0.keys;
        let mut write = self.0.begin().await?;
        write.migrate_to(SCHEMA_VERSION).await?;
        let in_use = write.stored_setting(KEY_ID).await?.map(|id| keys.on_disk(&id));
        let is_key_lost = matches!(in_use, Some(Err(KeyError::Missing(..) | KeyError::Wrong(..))));
        // A flag that was forgotten is likelier than a key that was lost.
        if is_key_lost && matches!(keys.source, KeyFile::IfEncrypted(_)) {
            return Err(KeyError::Unnamed.into());
        }
        in_use.filter(|_| !is_key_lost).transpose()?;
        let lost = write.forget_unreadable().await?;
        if lost.is_empty() && !is_key_lost {
            return Ok(None);
        }
        if is_in_use {
            return Err(Error::InUse);
        }
        if for_real {
            if is_key_lost {
                write.use_key(&*file::newest(keys.path()?)?).await?;
            }
            write.note(format!("reset the key, and deleted {}", count(lost.len(), "unreadable credential")));
            write.commit().await?;
            self.0.tidy().await;
        }
        Ok(Some(lost.into_iter().map(|(what, _)| what).collect()))
    }
}

impl Write<'_> {
    /// Deletes the credentials that are damaged or whose key is not in the file, and says which they were.
    pub(crate) async fn forget_unreadable(&mut self) -> Result<Vec<(String, Place)>, Error> {
        let mut lost = Vec::new();
        for (place, text) in credentials::all(&mut self.transaction).await? {
            match self.store.keys.open(&place, &text) {
                Ok(_) => {}
                Err(KeyError::Missing(..) | KeyError::Wrong(..) | KeyError::Value(..)) => {
                    lost.push((self.forget(&place).await?, place));
                }
                // A file that cannot be read just now is not lost.
                Err(error) => return Err(error.into()),
            }
        }
        lost.sort_by(|one, other| one.0.cmp(&other.0));
        Ok(lost)
    }

    async fn forget(&mut self, place: &Place) -> Result<String, Error> {
        let (uuid, what) = match place {
            Place::Kubeconfig(uuid) => {
                self.put_credential(place, "").await?;
                (uuid, "its kubeconfig".into())
            }
            Place::Credential(uuid, name) => {
                let delete = sqlx::query("DELETE FROM credentials WHERE cluster_uuid = $1 AND name = $2");
                delete.bind(uuid).bind(name).execute(&mut self.transaction).await?;
                (uuid, format!("its credential {}", quoted(name)))
            }
            Place::Setting(name) => {
                let delete = sqlx::query("DELETE FROM settings WHERE name = $1");
                delete.bind(name).execute(&mut self.transaction).await?;
                let who = if name == credentials::HOST_IDENTITY { "hosts" } else { "autoscalers" };
                return Ok(format!("{who}: the certificate by which they know nodeherd"));
            }
        };
        let restamp = sqlx::query_scalar("UPDATE clusters SET stamp = $1 WHERE uuid = $2 RETURNING name");
        let restamp = restamp.bind(uuid::Uuid::new_v4().to_string()).bind(uuid);
        let names: Vec<String> = restamp.fetch_all(&mut self.transaction).await?;
        Ok(format!("cluster {}: {what}", names.concat()))
    }
}
