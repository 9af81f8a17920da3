//! Backups: every row of a database at one moment, with its credentials sealed.
//!
//! ```text
//! backup:  one read transaction -> seal what is in the clear -> bytes
//! restore: bytes -> a store in memory, migrated and read whole -> one write transaction
//! ```

mod format;
mod merge;
mod restore;
mod rows;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::credentials::SEALED_SETTINGS;
use crate::keys::{Keys, file, stored_form};
use crate::migrate::USER_DATA_IS_SEALED;
use crate::sealed::{Key, Place, Stored};
use crate::{Database, Error, user_data};

pub use self::format::{Fault, LARGEST, OPENING_LEN, check_opening};
pub use self::restore::{Prepared, Restored};

/// The rows of a database.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Backup {
    /// The version of its schema.
    pub schema: usize,
    /// When it was read.
    pub created_at: Timestamp,
    /// Its tables.
    pub tables: Vec<Table>,
}

/// The rows of a table.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Table {
    /// Its name.
    pub name: String,
    /// The names of its columns.
    pub columns: Vec<String>,
    /// A cell for each column, in each row.
    pub rows: Vec<Vec<Cell>>,
}

/// A value in a row.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Cell {
    /// `NULL`.
    Null,
    /// A `BIGINT`.
    Number(i64),
    /// A `TEXT`.
    Text(String),
}

impl Cell {
    fn text(&self) -> &str {
        if let Self::Text(text) = self { text } else { "" }
    }
}

impl Table {
    fn cell<'r>(&self, row: &'r [Cell], column: &str) -> Option<&'r Cell> {
        row.get(self.position(column)?)
    }

    fn position(&self, column: &str) -> Option<usize> {
        self.columns.iter().position(|name| name == column)
    }

    /// Where a row's credential belongs and which cell holds it, if the row has one.
    fn credential(&self, row: &[Cell]) -> Option<(Place, usize)> {
        let text = |column| Some(self.cell(row, column)?.text().to_owned());
        let (place, column) = match self.name.as_str() {
            "clusters" => (Place::Kubeconfig(text("uuid")?), "kubeconfig"),
            "credentials" => (Place::Credential(text("cluster_uuid")?, text("name")?), "secret"),
            "settings" => (
                Place::Setting(text("name").filter(|name| SEALED_SETTINGS.contains(&name.as_str()))?),
                "value",
            ),
            _ => return None,
        };
        Some((place, self.position(column).filter(|index| *index < row.len())?))
    }
}

impl Backup {
    /// How many rows a table has.
    pub fn count(&self, table: &str) -> usize {
        self.table(table).map_or(0, |table| table.rows.len())
    }

    /// The id of the key that its credentials need, if it has any.
    pub fn key_id(&self) -> Option<&str> {
        self.credentials().find_map(Stored::key_id)
    }

    fn table(&self, name: &str) -> Option<&Table> {
        self.tables.iter().find(|table| table.name == name)
    }

    fn table_mut(&mut self, name: &str) -> Option<&mut Table> {
        self.tables.iter_mut().find(|table| table.name == name)
    }

    fn setting(&self, name: &str) -> Option<&str> {
        let table = self.table("settings")?;
        let row =
            table.rows.iter().find(|row| table.cell(row, "name").is_some_and(|cell| cell.text() == name))?;
        Some(table.cell(row, "value")?.text())
    }

    fn credentials(&self) -> impl Iterator<Item = &str> {
        let tables = self.tables.iter();
        tables
            .flat_map(|table| table.rows.iter().filter_map(|row| Some(row[table.credential(row)?.1].text())))
    }

    /// Gives the credentials that `which` picks their form under a key, or under none.
    fn reseal(&mut self, keys: &Keys, key: Option<&Key>, which: impl Fn(&str) -> bool) -> Result<(), Error> {
        for table in &mut self.tables {
            for index in 0..table.rows.len() {
                let Some((place, column)) = table.credential(&table.rows[index]) else { continue };
                let cell = &mut table.rows[index][column];
                if which(cell.text()) {
                    *cell = Cell::Text(stored_form(key, &place, &keys.open(&place, cell.text())?)?);
                }
            }
        }
        Ok(())
    }
}

impl Database {
    /// Every row as it is at one moment, while others go on writing. The database is only read. Where
    /// it holds credentials in the clear, they are sealed on the way, and the key file is made if need be.
    pub async fn backup(&self) -> Result<Backup, Error> {
        let mut backup = self.0.snapshot(&[]).await?;
        let keys = &self.0.keys;
        // Only the later schema can hold user data sealed. Without any, the release that made the database can
        // still restore its backup.
        let cells = || backup.tables.iter().flat_map(|table| table.rows.iter().flatten());
        if backup.schema < USER_DATA_IS_SEALED && cells().any(|cell| user_data::is_in(cell.text())) {
            let migrated = backup.in_memory(keys.source.clone()).await?;
            backup = migrated.snapshot(&[]).await?;
            migrated.close().await;
        }
        if backup.credentials().any(Stored::is_clear) {
            let key = match backup.setting(crate::credentials::KEY_ID) {
                Some(id) => keys.get(id)?,
                None => file::newest(keys.path()?)?,
            };
            backup.reseal(keys, Some(&key), Stored::is_clear)?;
        }
        Ok(backup)
    }

    /// A store in memory with what the database holds now, but for its history. Whatever is done to
    /// the copy, nothing is written to the database or to the key file.
    pub async fn copy(&self) -> Result<crate::Store, Error> {
        let snapshot = self.0.snapshot(&["audit", "revisions"]).await?;
        let mut copy = snapshot.in_memory(self.0.keys.source.clone()).await?;
        copy.origin = crate::Origin { schema: snapshot.schema, is_copy: true, ..self.0.origin.clone() };
        Ok(copy)
    }
}
