//! The stored credentials as a whole: which key seals them, and sealing them all anew.

use std::sync::Arc;

use nodeherd_core::model::cluster::Secret;
use sqlx::Executor;

use crate::keys::{KeyFile, file, stored_form};
use crate::pool::Connection;
use crate::sealed::{Key, Place, Stored};
use crate::{Error, KeyError, Store, Write};

/// The setting that holds the id of the key in use. A database without it is not encrypted.
pub(crate) const KEY_ID: &str = "key_id";
/// Set while the database's free space may still hold credentials in an earlier form.
pub(crate) const SCRUB_OWED: &str = "scrub_owed";
/// Set in a database that was made by a release which stores no credential in the clear.
pub(crate) const MADE_SEALED: &str = "made_sealed";

/// A table that a running server is reading at that instant is skipped.
const SCRUB_TRIES: usize = 5;
/// The setting that holds the private key by which hosts know nodeherd.
pub const HOST_IDENTITY: &str = "lxd_client_identity";
/// The setting that holds the private key by which cluster autoscalers know nodeherd.
pub const AUTOSCALER_AUTHORITY: &str = "autoscaler_authority";
/// The settings that are credentials.
pub(crate) const SEALED_SETTINGS: [&str; 2] = [HOST_IDENTITY, AUTOSCALER_AUTHORITY];

/// Every stored credential, in its stored form.
pub(crate) async fn all(connection: &mut Connection) -> Result<Vec<(Place, String)>, Error> {
    let sql = "SELECT 'kubeconfig', uuid, '', kubeconfig FROM clusters WHERE kubeconfig <> '' \
               UNION ALL SELECT 'credential', cluster_uuid, name, secret FROM credentials \
               UNION ALL SELECT 'setting', '', name, value FROM settings WHERE name IN ($1, $2)";
    let rows: Vec<(String, String, String, String)> =
        sqlx::query_as(sql).bind(HOST_IDENTITY).bind(AUTOSCALER_AUTHORITY).fetch_all(connection).await?;
    let placed = |(kind, uuid, name, text): (String, _, _, _)| match kind.as_str() {
        "kubeconfig" => (Place::Kubeconfig(uuid), text),
        "credential" => (Place::Credential(uuid, name), text),
        _ => (Place::Setting(name), text),
    };
    Ok(rows.into_iter().map(placed).collect())
}

impl Write<'_> {
    /// The form in which to store a credential. A database that can outlive the data directory takes none until it
    /// has been given a key.
    pub(crate) async fn seal(&mut self, place: &Place, secret: &Secret) -> Result<String, Error> {
        let key = self.key().await?;
        let needs_key =
            matches!(self.store.keys.source, KeyFile::IfEncrypted(_)) && !self.store.origin.is_copy;
        if key.is_none() && needs_key && !secret.expose().is_empty() {
            return Err(KeyError::Required.into());
        }
        Ok(stored_form(key.as_deref(), place, secret)?)
    }

    /// Stores one of a cluster's credentials, or with none deletes it.
    pub(crate) async fn save_credential(
        &mut self,
        cluster_uuid: &str,
        name: &str,
        secret: Option<&Secret>,
    ) -> Result<(), Error> {
        if let Some(secret) = secret {
            let place = Place::Credential(cluster_uuid.into(), name.into());
            let sealed = self.seal(&place, secret).await?;
            return self.put_credential(&place, &sealed).await;
        }
        let delete = sqlx::query("DELETE FROM credentials WHERE cluster_uuid = $1 AND name = $2");
        delete.bind(cluster_uuid).bind(name).execute(&mut self.transaction).await?;
        Ok(())
    }

    /// The key in use. A database that has none is given one, unless that could vanish before it does.
    async fn key(&mut self) -> Result<Option<Arc<Key>>, Error> {
        let keys = &self.store.keys;
        if let Some(id) = self.stored_setting(KEY_ID).await? {
            return Ok(Some(keys.get(&id)?));
        }
        if !keys.source.encrypts() || self.store.origin.is_copy {
            return Ok(None);
        }
        let key = file::newest(keys.path()?)?;
        self.use_key(&key).await?;
        // Read now, so that the process outlives a file that goes missing.
        Ok(Some(keys.get(key.id())?))
    }

    /// Checks that the key in use is at hand, and seals whatever is in the clear.
    pub(crate) async fn secure(&mut self) -> Result<(), Error> {
        let is_exposed = all(&mut self.transaction).await?.iter().any(|(_, text)| Stored::is_clear(text));
        let is_tied = matches!(self.store.keys.source, KeyFile::Named(_))
            || self.stored_setting(KEY_ID).await?.is_some();
        if (is_exposed || is_tied)
            && let Some(key) = self.key().await?
            && is_exposed
        {
            self.use_key(&key).await?;
        }
        Ok(())
    }

    /// Makes a key the one in use, and seals with it all that is not. Returns how many that was.
    pub(crate) async fn use_key(&mut self, key: &Key) -> Result<usize, Error> {
        let mut stored = all(&mut self.transaction).await?;
        stored.retain(|(_, text)| Stored::key_id(text) != Some(key.id()));
        for (place, text) in &stored {
            let secret = self.store.keys.open(place, text)?;
            self.put_credential(place, &stored_form(Some(key), place, &secret)?).await?;
        }
        let is_first_key = self.stored_setting(KEY_ID).await?.is_none();
        self.store_setting(KEY_ID, key.id()).await?;
        // Even with none stored now, one that was deleted earlier may lie in a free page. Only in a database that
        // has never had a credential is there nothing to scrub.
        let was_never_used =
            self.stored_setting(MADE_SEALED).await?.is_some() && is_first_key && stored.is_empty();
        if !was_never_used {
            self.store_setting(SCRUB_OWED, &uuid::Uuid::new_v4().to_string()).await?;
        }
        Ok(stored.len())
    }

    pub(crate) async fn put_credential(&mut self, place: &Place, text: &str) -> Result<(), Error> {
        let query = match place {
            Place::Kubeconfig(uuid) => {
                sqlx::query("UPDATE clusters SET kubeconfig = $1 WHERE uuid = $2").bind(text).bind(uuid)
            }
            Place::Credential(uuid, name) => {
                let sql = "INSERT INTO credentials (secret, cluster_uuid, name) VALUES ($1, $2, $3) \
                           ON CONFLICT (cluster_uuid, name) DO UPDATE SET secret = $1";
                sqlx::query(sql).bind(text).bind(uuid).bind(name)
            }
            Place::Setting(name) => return self.store_setting(name, text).await,
        };
        query.execute(&mut self.transaction).await?;
        Ok(())
    }
}

impl Store {
    /// The id of the key in use, if credentials are encrypted.
    pub async fn key_id(&self) -> Result<Option<String>, Error> {
        self.setting(KEY_ID).await
    }

    /// Rewrites the database's files without what was deleted from them, if that is owed. Another
    /// process can be in the way; the debt then stays on record, and the next opening tries again.
    pub(crate) async fn scrub(&self) -> Result<(), Error> {
        let Some(debt) = self.setting(SCRUB_OWED).await? else { return Ok(()) };
        if self.is_postgres {
            // Waiting for its lock would stall every reader. A table that is skipped, for that or since it
            // is another role's, keeps its file.
            let sql = "SELECT pg_relation_filenode(name::regclass)::TEXT FROM unnest(ARRAY['clusters', 'credentials', 'settings', 'node_groups', 'revisions']) name";
            let files = || async {
                sqlx::query_scalar::<_, String>(sql).fetch_all(&mut self.pool.acquire().await?).await
            };
            let before = files().await?;
            for _ in 0..SCRUB_TRIES {
                self.pool
                    .maintain(
                        "VACUUM (FULL, SKIP_LOCKED) clusters, credentials, settings, node_groups, revisions",
                    )
                    .await?;
                if files().await?.iter().all(|file| !before.contains(file)) {
                    return self.settle(debt).await;
                }
            }
            return Ok(());
        }
        // On one connection. One that has turned the log on and read nothing since blocks its own checkpoint.
        let mut connection = self.pool.acquire().await?;
        connection.execute("VACUUM").await?;
        let is_blocked: i64 =
            sqlx::query_scalar("PRAGMA wal_checkpoint(TRUNCATE)").fetch_one(&mut connection).await?;
        drop(connection);
        if is_blocked == 0 { self.settle(debt).await } else { Ok(()) }
    }

    async fn settle(&self, debt: String) -> Result<(), Error> {
        let paid = sqlx::query("DELETE FROM settings WHERE name = $1 AND value = $2");
        let mut write = self.begin().await?;
        paid.bind(SCRUB_OWED).bind(debt).execute(&mut write.transaction).await?;
        write.commit().await
    }
}
