//! Revisions and the audit log.

use anyhow::{Context, Result};
use nodeherd_core::edit;
use nodeherd_core::history::Definition;
use nodeherd_core::model::spec::GroupSpec;
use nodeherd_store::Store;

use crate::fixture::{Database, cluster, edit, group, insert, name, now, refusal};

on_both_databases!(
    join_revisions_are_kept_for_as_long_as_the_history_is,
    only_entries_past_their_time_leave_the_audit_log,
    old_revisions_go_in_time,
);

async fn put(store: &Store, spec: GroupSpec) -> Result<()> {
    edit(store, "prod", |state| edit::put_group(state, &name("gpu"), spec, now())).await.map(drop)
}

async fn revisions(store: &Store) -> Result<Vec<(String, GroupSpec)>> {
    let state = store.cluster("prod").await?.context("no cluster")?;
    let all = store.revisions(&state, &"group/gpu".parse()?).await?.into_iter();
    Ok(all
        .filter_map(
            |it| if let Definition::Group(spec) = it.definition? { Some((it.by, *spec)) } else { None },
        )
        .collect())
}

async fn join_revisions_are_kept_for_as_long_as_the_history_is(database: Database) -> Result<()> {
    let store = database.open().await?;
    insert(&store, cluster("prod")).await?;
    for round in 2..=256 {
        put(&store, group(&round.to_string())).await?;
    }
    let uuid = store.cluster("prod").await?.context("no cluster")?.cluster.uuid.clone();
    let revision =
        |value| nodeherd_core::registration::revision(&nodeherd_core::registration::keys(&group(value)));
    assert!(store.launch(&uuid, &revision("156")).await?.is_none());
    assert!(store.launch(&uuid, &revision("157")).await?.is_some());
    // The default groups have one between them.
    assert_eq!(database.sql("SELECT revision FROM launches").await?.len(), 101);
    Ok(())
}

async fn only_entries_past_their_time_leave_the_audit_log(database: Database) -> Result<()> {
    let store = database.open().await?;
    insert(&store, cluster("prod")).await?;
    put(&store, group("second")).await?;
    let day = 86_400_000_000_i64;
    database.script(&format!("UPDATE audit SET at = at - {} + id * {}", 93 * day, 2 * day)).await?;
    for round in 0..30 {
        put(&store, group(&round.to_string())).await?;
    }
    let ids: Vec<_> = store.audit(None, 100).await?.iter().rev().map(|entry| entry.id).collect();
    assert_eq!(ids, (2..=32).collect::<Vec<_>>());
    Ok(())
}

async fn old_revisions_go_in_time(database: Database) -> Result<()> {
    let store = database.open().await?;
    insert(&store, cluster("prod")).await?;
    for round in 2..=113 {
        put(&store, group(&round.to_string())).await?;
    }
    let shown = revisions(&store).await?;
    assert_eq!((shown.len(), &shown[0].1, &shown[99].1), (100, &group("14"), &group("113")));
    assert_eq!(database.sql("SELECT body FROM revisions WHERE owner = 'group/gpu'").await?.len(), 101);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_running_replica_writes_nothing_once_a_later_release_has_migrated() -> Result<()> {
    let database = Database::postgres()?;
    let store = database.open().await?;
    insert(&store, cluster("prod")).await?;
    database.script("UPDATE settings SET value = '99' WHERE name = 'schema_version'").await?;
    assert!(refusal(put(&store, group("tin")).await).contains("schema version 99"));
    Ok(())
}
