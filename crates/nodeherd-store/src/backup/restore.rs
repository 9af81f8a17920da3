//! Putting a backup into a database.

use std::sync::Arc;

use jiff::Timestamp;
use nodeherd_core::change::Permit;
use nodeherd_core::model::text::count;

use super::rows::{Shape, shapes};
use super::{Backup, Cell, Table};
use crate::credentials::{self, KEY_ID, MADE_SEALED, SCRUB_OWED, SEALED_SETTINGS};
use crate::keys::{KeyError, KeyFile, file};
use crate::sealed::{Key, Place, Stored};
use crate::{Database, Error, SCHEMA_VERSION, Store, Write, fleet};

/// The tables that count as holding something, each with its noun and the rows that a new database has.
const CONTENTS: [(&str, &str, usize); 5] = [
    ("clusters", "cluster", 0),
    ("nodes", "host", 0),
    ("cluster_groups", "host group", 1),
    ("projects", "project", 0),
    ("tokens", "token", 0),
];

/// A backup in the present schema, which is known to open whole.
pub struct Prepared {
    backup: Backup,
    lost: Vec<(String, Place)>,
}

/// What a restore did.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Restored {
    /// The id of the key that the database has now, if it is encrypted.
    pub key_id: Option<String>,
    /// The credentials that were left out, since they could not be decrypted.
    pub lost: Vec<String>,
    /// The tokens that were left out, since they have been revoked since the backup.
    pub revoked: Vec<String>,
    /// Whether the name or the certificate that a running server read at its start has changed.
    pub needs_restart: bool,
}

impl Prepared {
    /// A store in memory with what the backup holds, from which to plan its effect.
    pub async fn copy(&self, keys: KeyFile) -> Result<Store, Error> {
        let mut copy = self.backup.in_memory(keys).await?;
        copy.origin.is_copy = true;
        Ok(copy)
    }
}

impl Backup {
    /// Migrates it in memory and reads it whole, so that no database is touched for one that does not
    /// open. With `may_lose`, the credentials that cannot be decrypted are left out.
    pub async fn prepare(self, keys: KeyFile, may_lose: bool) -> Result<Prepared, Error> {
        let store = self.in_memory(keys).await?;
        let created_at = self.created_at;
        drop(self);
        let mut write = store.begin().await?;
        let lost = if may_lose { write.forget_unreadable().await? } else { Vec::new() };
        write.clusters().await?;
        write.fleet().await?;
        write.tokens().await?;
        for name in SEALED_SETTINGS {
            write.setting(name).await?;
        }
        write.commit().await?;
        let backup = Self { created_at, ..store.snapshot(&[]).await? };
        store.close().await;
        Ok(Prepared { backup, lost })
    }

    /// What it holds, such as `2 clusters, 1 token`, leaving out what a new database has too.
    pub fn contents(&self) -> Option<String> {
        let some = CONTENTS.iter().filter(|(table, _, at_first)| self.count(table) > *at_first);
        let parts: Vec<_> = some.map(|(table, noun, _)| count(self.count(table), noun)).collect();
        (!parts.is_empty()).then(|| parts.join(", "))
    }

    fn remove_setting(&mut self, name: &str) {
        if let Some(settings) = self.table_mut("settings") {
            settings.rows.retain(|row| row.first().map(Cell::text) != Some(name));
        }
    }
}

impl Database {
    /// What it holds, as [`Backup::contents`] puts it.
    pub async fn contents(&self) -> Result<Option<String>, Error> {
        match self.0.snapshot(&["audit", "revisions"]).await {
            Err(Error::Absent(_)) => Ok(None),
            snapshot => Ok(snapshot?.contents()),
        }
    }
    /// Makes the database hold what the backup does, in one transaction. One that holds something is
    /// refused unless it is to be replaced. Its audit log is only added to.
    ///
    /// A server carries out what is restored, so it takes a [`Permit`] like any other change.
    pub async fn restore(
        &self,
        prepared: Prepared,
        _judged: &Permit,
        replace: bool,
    ) -> Result<Restored, Error> {
        let Prepared { mut backup, mut lost } = prepared;
        let shapes = shapes(SCHEMA_VERSION).await?;
        let mut write = self.0.begin().await?;
        write.migrate_to(SCHEMA_VERSION).await?;
        let old = write.what_a_restore_reads(&shapes).await?;
        if let Some(contents) = old.contents().filter(|_| !replace) {
            return Err(Error::Occupied(contents));
        }
        let key = write.key_after_restore(&old, &backup).await?;
        let id = key.as_ref().map(|key| key.id());
        if id.is_none()
            && self.0.keys.source != KeyFile::None
            && backup.credentials().any(|text| !text.is_empty())
        {
            return Err(KeyError::Required.into());
        }
        let revoked = backup.drop_revoked_tokens(&old);
        backup.reseal(&self.0.keys, key.as_deref(), |text| id.is_none() || Stored::key_id(text) != id)?;
        backup.remove_setting(KEY_ID);
        backup.remove_setting(SCRUB_OWED);
        backup.remove_setting(MADE_SEALED);
        old.table("clusters").map_or(Ok(()), |old| backup.advance_past(old))?;
        old.table("audit").map_or(Ok(()), |old| backup.follow_audit(old, Timestamp::now()))?;
        let mut identities = Vec::new();
        for name in SEALED_SETTINGS {
            identities.extend(write.setting(name).await.ok().flatten().map(|identity| (name, identity)));
        }
        // What the backup has lost, the database may still have.
        let mut spared = credentials::all(&mut write.transaction).await?;
        spared.retain(|(place, text)| {
            lost.iter().any(|entry| entry.1 == *place) && self.0.keys.open(place, text).is_ok()
        });
        lost.retain(|(_, place)| spared.iter().all(|entry| entry.0 != *place));

        for shape in shapes.iter().rev().filter(|shape| shape.name != "audit") {
            shape.clear(&mut write.transaction).await?;
        }
        for (shape, table) in shapes.iter().zip(&backup.tables) {
            shape.insert(&mut write.transaction, &table.rows).await?;
        }
        for (place, text) in &spared {
            write.put_credential(place, text).await?;
        }
        // A server keeps its way to a host by the host's id, so none may be given out twice.
        let last_id = |rows: &Backup| rows.setting(fleet::LAST_ID).and_then(|id| id.parse::<i64>().ok());
        write.set(fleet::LAST_ID, &last_id(&old).max(last_id(&backup)).unwrap_or(1).to_string()).await?;
        write.set(fleet::STAMP, &uuid::Uuid::new_v4().to_string()).await?;
        if let Some(key) = &key {
            write.use_key(key).await?;
        }
        let is_renamed =
            old.setting("installation").is_some_and(|name| Some(name) != backup.setting("installation"));
        let mut needs_restart = is_renamed;
        for (name, identity) in identities {
            needs_restart |= Some(identity) != write.setting(name).await?;
        }
        let replaced = old.contents().map(|contents| format!(", in place of {contents}")).unwrap_or_default();
        write.note(format!("restored the backup of {:.0}{replaced}", backup.created_at));
        write.commit().await?;
        self.0.tidy().await;
        Ok(Restored {
            key_id: id.map(Into::into),
            lost: lost.into_iter().map(|(what, _)| what).collect(),
            revoked,
            needs_restart,
        })
    }
}

impl Write<'_> {
    async fn what_a_restore_reads(&mut self, shapes: &[Shape]) -> Result<Backup, Error> {
        let is_read = |name: &str| {
            ["settings", "audit"].contains(&name) || CONTENTS.iter().any(|table| table.0 == name)
        };
        let mut tables = Vec::<Table>::new();
        for shape in shapes.iter().filter(|shape| is_read(&shape.name)) {
            tables.push(shape.read(&mut self.transaction).await?);
        }
        Ok(Backup { schema: SCHEMA_VERSION, created_at: Timestamp::now(), tables })
    }

    /// A database keeps the key that it has, since its servers have that one. With no key file named, an
    /// empty one becomes what the backup's source was.
    async fn key_after_restore(&mut self, old: &Backup, backup: &Backup) -> Result<Option<Arc<Key>>, Error> {
        let keys = &self.store.keys;
        if let Some(id) = old.setting(KEY_ID) {
            return Ok(Some(keys.on_disk(id)?));
        }
        if keys.source.encrypts() {
            return Ok(Some(file::newest(keys.path()?)?));
        }
        let is_used_in_the_clear = !credentials::all(&mut self.transaction).await?.is_empty();
        let Some(id) = backup.setting(KEY_ID).filter(|_| !is_used_in_the_clear) else { return Ok(None) };
        // Its credentials have been read or given up by now, so a key that is missing is a lost one.
        let unnamed = |error| {
            if matches!(error, KeyError::Missing(..) | KeyError::Wrong(..)) {
                KeyError::Unnamed
            } else {
                error
            }
        };
        Ok(Some(keys.on_disk(id).map_err(unnamed)?))
    }
}
