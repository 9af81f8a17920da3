//! Empty databases, and clusters to put in them.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result};
use jiff::Timestamp;
use nodeherd_core::change::{Permit, admit};
use nodeherd_core::edit::{self, Registration};
use nodeherd_core::model::access::Consent;
use nodeherd_core::model::cluster::{ClusterState, Secret};
use nodeherd_core::model::name::Name;
use nodeherd_core::model::spec::{GroupSpec, RuleSpec};
use nodeherd_lab::{PgBouncer, Postgres};
use nodeherd_store::backup::{Backup, Restored};
use nodeherd_store::{HOST_IDENTITY, KeyFile, Location, Store};
use serde_json::json;
use sqlx::{AnyConnection, AssertSqlSafe, Connection};
use tempfile::TempDir;

pub static POSTGRES: LazyLock<Postgres> = LazyLock::new(|| Postgres::start().expect("PostgreSQL starts"));
static PGBOUNCER: LazyLock<PgBouncer> = LazyLock::new(|| {
    PgBouncer::start(&POSTGRES, "ignore_startup_parameters = extra_float_digits").expect("PgBouncer starts")
});

/// Selects every stored credential.
pub const CREDENTIALS: &str = "SELECT kubeconfig FROM clusters UNION SELECT secret FROM credentials \
    UNION SELECT value FROM settings WHERE name = 'lxd_client_identity' ORDER BY 1";

/// A database that no store has opened yet.
pub struct Database {
    url: String,
    /// The URL that the store is given, if that is another.
    pooled_url: Option<String>,
    dir: TempDir,
}

impl Database {
    pub fn sqlite() -> Result<Self> {
        let dir = tempfile::tempdir()?;
        Ok(Self { url: format!("sqlite://{}/store.db", dir.path().display()), pooled_url: None, dir })
    }

    pub fn postgres() -> Result<Self> {
        Ok(Self { url: POSTGRES.new_database()?, pooled_url: None, dir: tempfile::tempdir()? })
    }

    pub fn behind_pgbouncer() -> Result<Self> {
        let direct = Self::postgres()?;
        Ok(Self { pooled_url: Some(PGBOUNCER.url_for(&direct.url)), ..direct })
    }

    pub fn serializable() -> Result<Self> {
        let database = Self::postgres()?;
        let name = database.url.rsplit('/').next().context("it has no name")?;
        let sql = format!("ALTER DATABASE {name} SET default_transaction_isolation = serializable");
        POSTGRES.query(&database.url, &sql)?;
        Ok(database)
    }

    /// A new handle. Its cache is empty, so what it reads comes from the rows.
    pub async fn open(&self) -> Result<Store> {
        Ok(Store::open_with(&self.location(), self.keys()).await?)
    }

    /// An empty one of the same kind.
    pub fn another(&self) -> Result<Self> {
        if self.is_sqlite() { Self::sqlite() } else { Self::postgres() }
    }

    pub fn is_sqlite(&self) -> bool {
        self.url.starts_with("sqlite")
    }

    /// SQLite's file and its log. Of PostgreSQL there is nothing.
    pub fn bytes(&self) -> Vec<u8> {
        ["store.db", "store.db-wal"].map(|name| std::fs::read(self.file(name)).unwrap_or_default()).concat()
    }

    pub async fn as_it_lies(&self) -> Result<nodeherd_store::Database> {
        Ok(nodeherd_store::Database::connect(&self.location(), self.keys()).await?)
    }

    /// A backup that has been through its bytes.
    pub async fn backup(&self) -> Result<Backup> {
        let database = self.as_it_lies().await?;
        let backup = database.backup().await;
        database.close().await;
        Ok(Backup::parse(&backup?.to_bytes()?)?)
    }

    pub async fn restore(&self, backup: Backup, replace: bool) -> Result<Restored> {
        let (prepared, database) = (backup.prepare(self.keys(), false).await?, self.as_it_lies().await?);
        let restored = database.restore(prepared, &permit(), replace).await;
        database.close().await;
        Ok(restored?)
    }

    pub async fn connect(&self) -> Result<AnyConnection> {
        sqlx::any::install_default_drivers();
        let mode = if self.is_sqlite() { "?mode=rwc" } else { "" };
        Ok(AnyConnection::connect(&format!("{}{mode}", self.url)).await?)
    }

    pub fn location(&self) -> Location {
        Location::from_url(self.pooled_url.as_ref().unwrap_or(&self.url)).unwrap()
    }

    /// A path in a directory of its own, which for SQLite also holds `store.db`.
    pub fn file(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn keys(&self) -> KeyFile {
        KeyFile::Beside(self.file("key"))
    }

    /// Runs a statement behind the store's back, and returns its column of text.
    pub async fn sql(&self, statement: &str) -> Result<Vec<String>> {
        let mut connection = self.connect().await?;
        let rows = sqlx::query_scalar(AssertSqlSafe(statement)).fetch_all(&mut connection).await?;
        connection.close().await?;
        Ok(rows)
    }

    /// Runs any number of statements behind the store's back.
    pub async fn script(&self, statements: &str) -> Result<()> {
        let mut connection = self.connect().await?;
        sqlx::raw_sql(AssertSqlSafe(statements)).execute(&mut connection).await?;
        Ok(connection.close().await?)
    }
}

/// Admits any change, as `--yes` does.
pub fn permit() -> Permit {
    admit(Vec::new(), None, &Consent::Yes).unwrap()
}

pub fn name(text: &str) -> Name {
    text.parse().unwrap()
}

pub fn now() -> Timestamp {
    Timestamp::now()
}

/// A group that gives its Nodes the label `tier` and a taint.
pub fn group(tier: &str) -> GroupSpec {
    GroupSpec {
        selector: "pool in (a, b), !spot".parse().ok(),
        node_labels: serde_json::from_value(json!({"tier": tier})).unwrap(),
        node_taints: vec!["dedicated=gpu:NoSchedule".parse().unwrap()],
        ..GroupSpec::default()
    }
}

/// A cluster with the group `gpu` and the rule `rack`. Its uuid is `uuid-of-NAME`.
pub fn cluster(called: &str) -> ClusterState {
    let registration = Registration {
        uuid: format!("uuid-of-{called}"),
        name: name(called),
        uid: format!("uid-of-{called}"),
        api_address: "https://127.0.0.1:6443".into(),
        kubeconfig: Secret::new("kind: Config\n"),
    };
    let mut state = edit::register(registration, now());
    edit::put_group(&mut state, &name("gpu"), group("gold"), now());
    let rule = RuleSpec { nodes: vec!["r1-*".parse().unwrap()], ..RuleSpec::default() };
    edit::put_rule(&mut state, &name("rack"), rule, now());
    state
}

/// Stores the cluster `prod`, and one credential of each kind that starts with `canary`.
pub async fn with_canaries(store: &Store) -> Result<Arc<ClusterState>> {
    let mut state = cluster("prod");
    state.kubeconfig = Secret::new("canary-kubeconfig");
    state.credentials.insert("join/".into(), Secret::new("canary-token"));
    store.setting_or(HOST_IDENTITY, "canary-identity".into()).await?;
    insert(store, state).await
}

/// The message of what must have failed.
#[track_caller]
pub fn refusal<T>(result: Result<T, impl std::fmt::Display>) -> String {
    result.err().expect("it succeeded").to_string()
}

pub async fn insert(store: &Store, state: ClusterState) -> Result<Arc<ClusterState>> {
    let mut write = store.begin().await?;
    let state = write.save(permit().cover(None, state)?).await?;
    write.commit().await?;
    Ok(state)
}

/// Reads, changes and saves a cluster in one transaction.
pub async fn edit<T>(
    store: &Store,
    id: &str,
    change: impl FnOnce(&mut ClusterState) -> T,
) -> Result<Arc<ClusterState>> {
    let mut write = store.begin().await?;
    let before = write.cluster(id).await?.context("no such cluster")?;
    let mut after = ClusterState::clone(&before);
    change(&mut after);
    let after = write.save(permit().cover(Some(before.clone()), after)?).await?;
    write.commit().await?;
    Ok(after)
}
