//! The SQL store: SQLite by default, or PostgreSQL. One set of queries serves both.
//!
//! Every write goes through [`Store::begin`], which lets in one writer at a time across all
//! processes, so a use case can read, decide and save without thinking about races.

mod audit;
pub mod backup;
mod clusters;
mod credentials;
mod database;
mod fleet;
mod instances;
mod key_upkeep;
mod keys;
mod launches;
mod location;
mod migrate;
mod pool;
pub mod replicas;
mod revisions;
pub mod sealed;
mod sessions;
mod settings;
mod stamps;
mod tokens;
mod user_data;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use nodeherd_core::hosts::Fleet;
use nodeherd_core::model::cluster::ClusterState;
use sqlx::Executor;

use crate::keys::Keys;
use crate::pool::{Connection, PATIENCE, Pool};
use crate::stamps::StampReader;

pub use self::audit::{acting, actor};
pub use self::credentials::{AUTOSCALER_AUTHORITY, HOST_IDENTITY};
pub use self::database::Origin;
pub use self::instances::Instances;
pub use self::key_upkeep::Rotation;
pub use self::keys::{KEY_FILE, KeyError, KeyFile};
pub use self::location::Location;
pub use self::migrate::SCHEMA_VERSION;

/// Why the store cannot do what was asked.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The database failed or cannot be reached. A retry may help.
    #[error("the database failed: {}", cause(.0))]
    Database(sqlx::Error),
    /// The database file cannot be made or opened.
    #[error("cannot open {path}: {1}", path = .0.display())]
    File(PathBuf, std::io::Error),
    /// The database file is on a file system of this type.
    #[error(
        "{path} is on a network file system ({1}), where SQLite can corrupt it; move its directory to a local \
         disk and name that with --data-dir, or use PostgreSQL with --database-url",
        path = .0.display()
    )]
    NetworkFileSystem(PathBuf, &'static str),
    /// A stored value is not what this release writes.
    #[error("the database holds an unreadable value: {0}")]
    Unreadable(serde_json::Error),
    /// A later release has migrated the database.
    #[error(
        "the database has schema version {found}, and this nodeherd knows only up to {known}; upgrade nodeherd"
    )]
    Newer {
        /// The version in the database.
        found: usize,
        /// The latest version known here.
        known: usize,
    },
    /// The URL is of no database that nodeherd uses.
    #[error("the database URL must start with postgres:// or sqlite://")]
    UnknownScheme,
    /// Credentials cannot be encrypted or read.
    #[error(transparent)]
    Key(#[from] KeyError),
    /// There is no database of nodeherd's in this place.
    #[error("there is no nodeherd database in {0}; check --data-dir or --database-url")]
    Absent(String),
    /// A backup cannot be restored.
    #[error(transparent)]
    Backup(#[from] backup::Fault),
    /// A restore would replace this.
    #[error("it holds {0}; pass --replace to have the backup take its place")]
    Occupied(String),
    /// Servers are running, and may well have a key that is lost here.
    #[error("servers are using this database, and may have the key; copy their key file, or stop them first")]
    InUse,
}

fn cause(error: &sqlx::Error) -> String {
    match error {
        sqlx::Error::PoolTimedOut => {
            format!("it took no connection within {} s; is it running?", PATIENCE.as_secs())
        }
        other => {
            let text = other.to_string();
            let remedy = if text.contains("startup parameter: extra_float_digits") {
                "; give PgBouncer `ignore_startup_parameters = extra_float_digits`"
            } else if matches!(other, sqlx::Error::Tls(_)) || text.contains("invalid peer certificate") {
                "; a database on another host is reached over verified TLS, so add sslrootcert=FILE to its URL, \
                 or choose another sslmode there"
            } else {
                ""
            };
            text + remedy
        }
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        Self::Database(error)
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Unreadable(error)
    }
}

/// A cluster as it was under one stamp.
type Cached = (String, Arc<ClusterState>);

/// An open store.
pub struct Store {
    stamps: StampReader,
    pool: Pool,
    is_postgres: bool,
    /// Queues this process's writers, which SQLite would otherwise have poll for its lock.
    turn: tokio::sync::Mutex<()>,
    cache: Mutex<HashMap<String, Cached>>,
    fleet: Mutex<Option<(String, Arc<Fleet>)>>,

    keys: Keys,
    origin: Origin,
    /// Whether its schema has been brought up to date, so that every write can check that it still is.
    is_migrated: bool,
}

/// The one write transaction. Dropping it undoes it.
pub struct Write<'a> {
    store: &'a Store,
    transaction: Connection,
    saved: Vec<Cached>,
    saved_fleet: Option<(String, Arc<Fleet>)>,
    /// What its audit entry will say.
    changes: Vec<String>,
    _turn: tokio::sync::MutexGuard<'a, ()>,
}

impl Store {
    /// Opens a store and brings its schema up to date. An SQLite file has the [`KEY_FILE`] in its directory, and
    /// any other store no key.
    pub async fn open(location: &Location) -> Result<Self, Error> {
        let keys = match location {
            Location::File(path) => KeyFile::Beside(path.with_file_name(KEY_FILE)),
            Location::Memory | Location::Postgres(_) => KeyFile::None,
        };
        Self::open_with(location, keys).await
    }

    /// Opens a store, brings its schema up to date, and encrypts its credentials as `keys` says.
    pub async fn open_with(location: &Location, keys: KeyFile) -> Result<Self, Error> {
        let mut store = Self::connect(location, keys).await?;
        if let Err(error) = Box::pin(store.migrate()).await {
            store.close().await;
            return Err(error);
        }
        if store.is_postgres {
            store.pool.limit_silence();
        }
        Ok(Self { is_migrated: true, ..store })
    }

    async fn connect(location: &Location, keys: KeyFile) -> Result<Self, Error> {
        Ok(Self {
            pool: Pool::connect(location).await?,
            stamps: StampReader::open(location),
            is_postgres: matches!(location, Location::Postgres(_)),
            turn: tokio::sync::Mutex::default(),
            cache: Mutex::default(),
            fleet: Mutex::default(),

            keys: Keys::new(keys),
            origin: Origin::of(location),
            is_migrated: false,
        })
    }

    /// Waits for all other writers, and starts a transaction.
    pub async fn begin(&self) -> Result<Write<'_>, Error> {
        let turn = self.turn.lock().await;
        let mut transaction = self.pool.begin_to_write().await?;
        if self.is_postgres {
            // The key is "nodeherd" in ASCII.
            transaction.execute("SELECT 1 FROM pg_advisory_xact_lock(7957689453292909156)").await?;
        }
        let mut write = Write {
            store: self,
            transaction,
            saved: Vec::new(),
            saved_fleet: None,
            changes: Vec::new(),
            _turn: turn,
        };
        // Only replicas are upgraded while they run.
        if self.is_migrated && self.is_postgres {
            write.check_not_newer().await?;
        }
        Ok(write)
    }

    /// Closes every connection, which folds SQLite's log into its file.
    pub async fn close(&self) {
        // The last connection to close empties the write-ahead log, which a read-only one cannot.
        self.stamps.close();
        self.pool.close().await;
    }

    fn cache(&self) -> MutexGuard<'_, HashMap<String, Cached>> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Write<'_> {
    /// What has been changed so far, in the words of the audit log.
    pub fn changes(&self) -> &[String] {
        &self.changes
    }

    /// Makes the changes durable.
    pub async fn commit(mut self) -> Result<(), Error> {
        self.write_audit_entry().await?;
        self.transaction.commit().await?;
        if let Some((stamp, fleet)) = self.saved_fleet {
            self.store.remember_fleet(stamp, fleet);
        }
        self.store
            .cache()
            .extend(self.saved.into_iter().map(|cached| (cached.1.cluster.uuid.clone(), cached)));
        Ok(())
    }
}

/// A connection that has migrated, sealed and checked nothing.
pub struct Database(Store);
