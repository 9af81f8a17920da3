//! Schema migrations. A released one is never edited; a change is a new entry.

use sqlx::Executor;

use crate::credentials::MADE_SEALED;
use crate::{Error, KeyFile, Store, Write};

/// One step, in each database's words.
struct Migration {
    sqlite: &'static str,
    postgres: &'static str,
}

const FIRST: &str = include_str!("../migrations/0001.sql");
const THIRD: &str = include_str!("../migrations/0003.sql");
const FOURTH: &str =
    concat!(include_str!("../migrations/0004-history.sql"), include_str!("../migrations/0004-replicas.sql"));
const MIGRATIONS: &[Migration] = &[
    Migration { sqlite: FIRST, postgres: FIRST },
    Migration {
        sqlite: concat!(
            include_str!("../migrations/0002-sqlite.sql"),
            include_str!("../migrations/0002.sql")
        ),
        postgres: concat!(
            include_str!("../migrations/0002-postgres.sql"),
            include_str!("../migrations/0002.sql")
        ),
    },
    Migration { sqlite: THIRD, postgres: THIRD },
    Migration { sqlite: FOURTH, postgres: FOURTH },
    // No table changes. An earlier release must not open the result, or it would replace every machine.
    Migration { sqlite: "SELECT 1", postgres: "SELECT 1" },
];

/// The version from which no body holds user data.
pub(crate) const USER_DATA_IS_SEALED: usize = 5;
/// The setting that says how many steps a database has had.
pub(crate) const VERSION: &str = "schema_version";
/// The version of the schema that this nodeherd uses.
pub const SCHEMA_VERSION: usize = MIGRATIONS.len();

impl Store {
    /// Runs the missing steps and seals what is in the clear, in one transaction. A database that is
    /// newer, or whose key is not at hand, is refused untouched.
    pub(crate) async fn migrate(&self) -> Result<(), Error> {
        let mut write = self.begin().await?;
        let is_new = write.migrate_to(SCHEMA_VERSION).await? == 0;
        if is_new && self.keys.source != KeyFile::None {
            write.set(MADE_SEALED, "true").await?;
        }
        write.group_stray_hosts().await?;
        write.secure().await?;
        write.commit().await?;
        self.tidy().await;
        Ok(())
    }

    /// What cannot be done in a transaction. If another process is in the way, a later start does it.
    pub(crate) async fn tidy(&self) {
        if !self.is_postgres {
            // It lasts in the file.
            self.pool.maintain("PRAGMA journal_mode = WAL").await.ok();
        }
        self.scrub().await.ok();
    }
}

impl Write<'_> {
    /// In a rolling upgrade a later release migrates under this one, whose writes would then drop the
    /// fields that it does not know.
    pub(crate) async fn check_not_newer(&mut self) -> Result<(), Error> {
        let found = self.setting(VERSION).await?.map_or(Ok(0), |version| serde_json::from_str(&version))?;
        if found > SCHEMA_VERSION { Err(Error::Newer { found, known: SCHEMA_VERSION }) } else { Ok(()) }
    }

    /// Runs the steps that are missing up to a version, and returns the version that it found.
    pub(crate) async fn migrate_to(&mut self, known: usize) -> Result<usize, Error> {
        self.transaction
            .execute("CREATE TABLE IF NOT EXISTS settings (name TEXT PRIMARY KEY, value TEXT NOT NULL)")
            .await?;
        let found = self.setting(VERSION).await?.map_or(Ok(0), |version| serde_json::from_str(&version))?;
        for migration in MIGRATIONS.get(found..known).ok_or(Error::Newer { found, known })? {
            self.transaction
                .execute(if self.store.is_postgres { migration.postgres } else { migration.sqlite })
                .await?;
        }
        if (1..USER_DATA_IS_SEALED).contains(&found) && known >= USER_DATA_IS_SEALED {
            self.move_user_data_out_of_bodies().await?;
        }
        if found < known {
            self.set(VERSION, &known.to_string()).await?;
        }
        Ok(found)
    }
}
