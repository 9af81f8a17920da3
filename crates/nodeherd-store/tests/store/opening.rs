//! Opening a store: its schema, its file and its URL.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use anyhow::{Context, Result};
use nodeherd_lab::Postgres;
use nodeherd_store::{Error, Location, Store};
use tokio::task::JoinSet;

use crate::fixture::{Database, cluster, insert};

on_both_databases!(a_newer_schema_is_refused_and_left_untouched, concurrent_first_opens_all_succeed);

async fn a_newer_schema_is_refused_and_left_untouched(database: Database) -> Result<()> {
    let everything = "SELECT name || value FROM settings UNION SELECT stamp || body FROM clusters ORDER BY 1";
    let store = database.open().await?;
    insert(&store, cluster("prod")).await?;
    store.close().await;
    database.sql("UPDATE settings SET value = '999' WHERE name = 'schema_version'").await?;
    let (before, bytes) = (database.sql(everything).await?, database.bytes());

    let error = database.open().await.err().context("it opened")?.to_string();
    assert!(error.contains("schema version 999") && error.contains("upgrade nodeherd"), "{error}");
    assert!(database.bytes() == bytes);
    assert_eq!(database.sql(everything).await?, before);
    Ok(())
}

async fn concurrent_first_opens_all_succeed(database: Database) -> Result<()> {
    let (database, mut openers) = (Arc::new(database), JoinSet::new());
    for index in 0..8 {
        let database = database.clone();
        openers.spawn(async move { insert(&database.open().await?, cluster(&format!("c{index}"))).await });
    }
    openers.join_all().await.into_iter().collect::<Result<Vec<_>>>()?;
    assert_eq!(database.open().await?.clusters().await?.len(), 8);
    Ok(())
}

#[tokio::test]
async fn only_their_owner_can_read_the_files_of_sqlite() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let store = Store::open(&Location::File(dir.path().join("db"))).await?;
    insert(&store, cluster("prod")).await?;
    for file in ["db", "db-wal", "db-shm"] {
        assert_eq!(fs::metadata(dir.path().join(file))?.permissions().mode() & 0o777, 0o600, "{file}");
    }
    Ok(())
}

async fn is_stored_in_a_file_named(file: &OsStr) -> Result<()> {
    let dir = tempfile::tempdir()?;
    let location = Location::File(dir.path().join(file));
    let store = Store::open(&location).await.with_context(|| file.display().to_string())?;
    let saved = insert(&store, cluster("prod")).await?;
    store.close().await;
    assert!(fs::metadata(dir.path().join(file))?.len() > 0, "{} is empty", file.display());
    assert_eq!(Store::open(&location).await?.clusters().await?, [saved]);
    Ok(())
}

#[tokio::test]
async fn a_path_is_never_read_as_a_url() -> Result<()> {
    for file in ["a b", "a?mode=memory", "a#b", "100%", "%41", ":memory:", "file:a", "it's \"池\"", "a\\b\n"]
    {
        is_stored_in_a_file_named(file.as_ref()).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_path_that_cannot_be_used_is_named() -> Result<()> {
    let dir = tempfile::tempdir()?;
    for path in [dir.path().join("missing/db"), dir.path().join(OsStr::from_bytes(b"missing/\xff"))] {
        let error = Store::open(&Location::File(path.clone())).await.err().context("it opened")?;
        assert!(error.to_string().starts_with(&format!("cannot open {}: ", path.display())), "{error}");
    }
    Ok(())
}

#[tokio::test]
async fn a_file_that_is_no_database_is_refused_and_left_untouched() -> Result<()> {
    let (file, text) = (tempfile::NamedTempFile::new()?, "someone's notes\n".repeat(100));
    fs::write(&file, &text)?;
    assert!(Store::open(&Location::File(file.path().into())).await.is_err());
    assert_eq!(fs::read_to_string(&file)?, text);
    Ok(())
}

#[test]
fn a_url_of_another_database_is_refused() {
    for url in ["mysql://127.0.0.1/db", "nodeherd.db", ""] {
        assert!(matches!(Location::from_url(url), Err(Error::UnknownScheme)), "{url}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_store_carries_on_after_postgres_restarts() -> Result<()> {
    let postgres = Postgres::start()?;
    let store = Store::open(&Location::from_url(&postgres.new_database()?)?).await?;
    let before = insert(&store, cluster("before")).await?;
    postgres.restart()?;
    let after = insert(&store, cluster("after")).await?;
    assert_eq!(store.clusters().await?, [before, after]);
    Ok(())
}
