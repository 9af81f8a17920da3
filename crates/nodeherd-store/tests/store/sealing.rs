//! Credentials in the rows, and the key file.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use anyhow::{Context, Result};
use nodeherd_core::model::cluster::Secret;
use nodeherd_store::sealed::{Key, Place, Stored};
use nodeherd_store::{HOST_IDENTITY, KeyFile, Store};
use tokio::task::JoinSet;

use crate::fixture::{CREDENTIALS, Database, cluster, insert, refusal, with_canaries};

on_both_databases!(
    no_row_shows_a_credential,
    a_missing_or_wrong_key_is_named_and_nothing_is_touched,
    a_value_that_is_moved_to_another_row_does_not_open,
    a_key_that_may_vanish_is_not_taken_and_naming_one_encrypts_all,
    a_process_that_started_without_the_key_cannot_store_a_credential,
);

async fn no_row_shows_a_credential(database: Database) -> Result<()> {
    let store = database.open().await?;
    assert!(!database.file("key").exists(), "it is made at first need");
    let saved = with_canaries(&store).await?;
    assert_eq!(fs::metadata(database.file("key"))?.permissions().mode() & 0o777, 0o600);
    let (stored, id) = (database.sql(CREDENTIALS).await?, store.key_id().await?);
    assert_eq!(stored.iter().map(|text| Stored::key_id(text)).collect::<Vec<_>>(), [id.as_deref(); 3]);
    assert!(!stored.concat().contains("canary"));

    let again = database.open().await?;
    assert_eq!(again.clusters().await?, [saved]);
    assert_eq!(again.setting(HOST_IDENTITY).await?.as_deref(), Some("canary-identity"));
    Ok(())
}

async fn a_missing_or_wrong_key_is_named_and_nothing_is_touched(database: Database) -> Result<()> {
    let store = database.open().await?;
    with_canaries(&store).await?;
    let id = store.key_id().await?.context("no key")?;
    store.close().await;
    let (before, bytes) = (database.sql(CREDENTIALS).await?, database.bytes());
    let (path, other) = (database.file("other"), Key::new_line()?);
    for (text, part) in [
        (None, format!("{id:?}, and there is no key file {}", path.display())),
        (Some(other.expose()), format!("{id:?}, which is not in {}", path.display())),
        (Some("# ours\nhunter2\n"), "line 2 of the key file".into()),
        (Some(""), "holds no key".into()),
    ] {
        text.map(|text| fs::write(&path, text)).transpose()?;
        let error = refusal(Store::open_with(&database.location(), KeyFile::Named(path.clone())).await);
        assert!(error.contains(&part) && !error.contains("hunter2"), "{error}");
        assert_eq!(fs::read_to_string(&path).ok().as_deref(), text);
    }
    assert!(database.bytes() == bytes);
    assert_eq!(database.sql(CREDENTIALS).await?, before);
    Ok(())
}

async fn a_value_that_is_moved_to_another_row_does_not_open(database: Database) -> Result<()> {
    let store = database.open().await?;
    with_canaries(&store).await?;
    insert(&store, cluster("test")).await?;
    database
        .script("UPDATE clusters SET kubeconfig = (SELECT kubeconfig FROM clusters WHERE name = 'prod') WHERE name = 'test'")
        .await?;
    let store = database.open().await?;
    let error = refusal(store.cluster("test").await);
    assert!(error.contains("uuid-of-test") && error.contains("copied from another row"), "{error}");
    assert!(store.cluster("prod").await?.is_some());
    Ok(())
}

async fn a_key_that_may_vanish_is_not_taken_and_naming_one_encrypts_all(database: Database) -> Result<()> {
    let (location, path) = (database.location(), database.file("key"));
    let unnamed = async || Store::open_with(&location, KeyFile::IfEncrypted(path.clone())).await;
    let mut lookalike = cluster("odd");
    lookalike.kubeconfig = Secret::new("nodeherd-sealed:1:0123456789abcdef:AAAA");
    assert!(refusal(insert(&unnamed().await?, cluster("prod")).await).contains("openssl rand"));
    // As an earlier release left them.
    let in_the_clear = Store::open_with(&location, KeyFile::None).await?;
    let saved = [with_canaries(&in_the_clear).await?, insert(&in_the_clear, lookalike).await?];
    assert!(!path.exists());
    assert_eq!(unnamed().await?.cluster("odd").await?.context("lost")?.kubeconfig, saved[1].kubeconfig);

    Store::open_with(&location, KeyFile::Named(path.clone())).await?;
    assert!(database.sql(CREDENTIALS).await?.iter().all(|text| Stored::key_id(text).is_some()));
    let store = unnamed().await?;
    assert_eq!([store.cluster("prod").await?, store.cluster("odd").await?], saved.map(Some));
    Ok(())
}

async fn a_process_that_started_without_the_key_cannot_store_a_credential(database: Database) -> Result<()> {
    let (location, own) = (database.location(), database.file("own"));
    let early = [
        Store::open_with(&location, KeyFile::Beside(own.clone())).await?,
        Store::open_with(&location, KeyFile::IfEncrypted(own.clone())).await?,
    ];
    database.open().await?.setting_or(HOST_IDENTITY, "first".into()).await?;
    for store in early {
        assert!(refusal(insert(&store, cluster("prod")).await).contains("there is no key file"));
    }
    assert!(!own.exists());
    assert_eq!(database.sql(CREDENTIALS).await?.len(), 1);
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 8)]
async fn databases_that_race_to_make_one_key_file_all_get_the_same_key() -> Result<()> {
    let (dir, start, mut openers) =
        (tempfile::tempdir()?, Arc::new(tokio::sync::Barrier::new(8)), JoinSet::new());
    for _ in 0..8 {
        let (keys, start) = (KeyFile::Beside(dir.path().join("key")), start.clone());
        openers.spawn(async move {
            let store = Store::open_with(&nodeherd_store::Location::Memory, keys).await?;
            start.wait().await;
            insert(&store, cluster("prod")).await?;
            store.key_id().await?.context("no key")
        });
    }
    let ids = openers.join_all().await.into_iter().collect::<Result<Vec<_>>>()?;
    assert!(ids.iter().all(|id| *id == ids[0]), "{ids:?}");
    assert_eq!(fs::read_dir(dir.path())?.count(), 1);
    Ok(())
}

#[test]
fn a_sealed_value_opens_only_whole_in_its_own_row_and_with_its_own_key() -> Result<()> {
    let new = || Key::from_line(Key::new_line()?.expose()).context("no key");
    let (key, secret, place) = (new()?, Secret::new("it's\0池"), Place::Credential("a".into(), "bc".into()));
    let open = |key: &Key, place: &Place, text: &str| match Stored::parse(text) {
        Ok(Stored::Sealed(sealed)) => key.open(place, &sealed).ok(),
        _ => None,
    };
    let text = key.seal(&place, &secret)?;
    assert_ne!(text, key.seal(&place, &secret)?, "a nonce is used twice");
    assert_eq!(open(&key, &place, &text), Some(secret));
    assert_eq!(open(&new()?, &place, &text), None);
    for other in [Place::Credential("ab".into(), "c".into()), Place::Kubeconfig("a".into())] {
        assert_eq!(open(&key, &other, &text), None);
    }
    for index in 0..text.len() {
        let (before, after) = text.split_at(index);
        let changed = format!("{before}{}{}", if after.starts_with('a') { 'b' } else { 'a' }, &after[1..]);
        assert_eq!([open(&key, &place, before), open(&key, &place, &changed)], [None, None], "{index}");
    }
    Ok(())
}
