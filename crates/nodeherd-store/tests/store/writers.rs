//! Transactions, and several handles on one database, as replicas have.

use std::sync::Arc;

use anyhow::{Context, Result};
use nodeherd_core::edit;
use nodeherd_core::model::cluster::ClusterState;
use tokio::task::JoinSet;

use crate::fixture::{Database, cluster, edit, group, insert, name, now, permit};

on_both_databases!(
    a_handle_sees_what_another_wrote_despite_its_cache,
    concurrent_writers_lose_nothing,
    a_write_is_unseen_until_committed_and_undone_when_dropped,
    a_setting_keeps_the_first_value_offered,
);

async fn a_handle_sees_what_another_wrote_despite_its_cache(database: Database) -> Result<()> {
    let (one, two) = (database.open().await?, database.open().await?);
    let first = insert(&one, cluster("prod")).await?;
    assert_eq!(two.cluster("prod").await?, Some(first));

    let second =
        edit(&two, "prod", |state| edit::put_group(state, &name("gpu"), group("silver"), now())).await?;
    assert_eq!(one.clusters().await?, [second]);

    let mut write = one.begin().await?;
    write.remove_cluster("uuid-of-prod").await?;
    write.commit().await?;
    assert_eq!(two.cluster("prod").await?, None);
    Ok(())
}

async fn concurrent_writers_lose_nothing(database: Database) -> Result<()> {
    let handles = [Arc::new(database.open().await?), Arc::new(database.open().await?)];
    let before = insert(&handles[0], cluster("prod")).await?;
    let mut writers = JoinSet::new();
    for (index, store) in handles.iter().cycle().take(40).cloned().enumerate() {
        let add = move |state: &mut ClusterState| {
            edit::put_group(state, &name(&format!("g{index}")), group("a"), now())
        };
        writers.spawn(async move { edit(&store, "prod", add).await });
    }
    writers.join_all().await.into_iter().collect::<Result<Vec<_>>>()?;

    let after = database.open().await?.cluster("prod").await?.context("it is gone")?;
    let mut ids: Vec<_> = after.groups.values().map(|group| group.id).collect();
    ids.sort_unstable();
    assert_eq!(ids, (1..=43).collect::<Vec<_>>());
    assert_eq!(after.cluster.generation, before.cluster.generation + 40);
    Ok(())
}

async fn a_write_is_unseen_until_committed_and_undone_when_dropped(database: Database) -> Result<()> {
    let store = database.open().await?;
    let before = insert(&store, cluster("prod")).await?;
    let mut after = ClusterState::clone(&before);
    edit::put_group(&mut after, &name("gpu"), group("silver"), now());

    let mut write = store.begin().await?;
    let after = write.save(permit().cover(Some(before.clone()), after)?).await?;
    write.save(permit().cover(None, cluster("new"))?).await?;
    write.set("colour", "red").await?;
    assert_eq!(write.cluster("prod").await?, Some(after));
    assert_eq!(store.clusters().await?, std::slice::from_ref(&before));
    drop(write);

    assert_eq!(store.begin().await?.clusters().await?, std::slice::from_ref(&before));
    assert_eq!(database.open().await?.clusters().await?, [before]);
    assert_eq!(store.setting("colour").await?, None);
    Ok(())
}

async fn a_setting_keeps_the_first_value_offered(database: Database) -> Result<()> {
    let (one, two) = (database.open().await?, database.open().await?);
    let (first, second) =
        tokio::try_join!(one.setting_or("id", "1".into()), two.setting_or("id", "2".into()))?;
    assert_eq!(first, second);
    assert_eq!(one.setting("id").await?, Some(first));
    Ok(())
}
