//! Named values about the store itself. Those that are credentials are sealed here, by their names.

use nodeherd_core::model::cluster::Secret;

use crate::credentials::SEALED_SETTINGS;
use crate::sealed::Place;
use crate::{Error, Store, Write};

const SELECT: &str = "SELECT value FROM settings WHERE name = $1";

impl Store {
    /// Reads a setting.
    pub async fn setting(&self, name: &str) -> Result<Option<String>, Error> {
        self.opened(
            name,
            sqlx::query_scalar(SELECT).bind(name).fetch_optional(&mut self.pool.acquire().await?).await?,
        )
    }

    /// Reads a setting, which is first given the value `new` if it has none.
    pub async fn setting_or(&self, name: &str, new: String) -> Result<String, Error> {
        let mut write = self.begin().await?;
        if let Some(value) = write.setting(name).await? {
            return Ok(value);
        }
        write.set(name, &new).await?;
        write.commit().await?;
        Ok(new)
    }

    fn opened(&self, name: &str, stored: Option<String>) -> Result<Option<String>, Error> {
        match stored {
            Some(text) if SEALED_SETTINGS.contains(&name) => {
                Ok(Some(self.keys.open(&Place::Setting(name.into()), &text)?.expose().into()))
            }
            other => Ok(other),
        }
    }
}

impl Write<'_> {
    pub(crate) async fn setting(&mut self, name: &str) -> Result<Option<String>, Error> {
        let stored = self.stored_setting(name).await?;
        self.store.opened(name, stored)
    }

    /// Writes a setting.
    pub async fn set(&mut self, name: &str, value: &str) -> Result<(), Error> {
        if SEALED_SETTINGS.contains(&name) {
            let sealed = self.seal(&Place::Setting(name.into()), &Secret::new(value)).await?;
            return self.store_setting(name, &sealed).await;
        }
        self.store_setting(name, value).await
    }

    pub(crate) async fn stored_setting(&mut self, name: &str) -> Result<Option<String>, Error> {
        Ok(sqlx::query_scalar(SELECT).bind(name).fetch_optional(&mut self.transaction).await?)
    }

    pub(crate) async fn store_setting(&mut self, name: &str, value: &str) -> Result<(), Error> {
        let sql =
            "INSERT INTO settings (name, value) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2";
        sqlx::query(sql).bind(name).bind(value).execute(&mut self.transaction).await?;
        Ok(())
    }
}
