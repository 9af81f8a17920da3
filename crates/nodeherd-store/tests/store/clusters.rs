//! Saving and loading clusters with all that they hold.

use anyhow::Result;
use nodeherd_core::model::cluster::Secret;
use nodeherd_core::model::name::Owner;
use nodeherd_core::model::scope::WriteScope;
use nodeherd_core::model::spec::GroupSpec;
use nodeherd_core::model::status::{ClusterStatus, Outage};
use nodeherd_core::status::{NodeStatus, SyncState, count_nodes, record_status};
use nodeherd_core::{edit, registration};
use nodeherd_store::Error;

use crate::fixture::{Database, cluster, edit, group, insert, name, now};

on_both_databases!(
    a_cluster_is_loaded_as_it_was_saved,
    clusters_are_listed_in_order_of_registration,
    a_uuid_wins_over_a_name_that_looks_like_it,
    a_name_or_a_kubernetes_cluster_is_stored_only_once,
    only_what_differs_is_written,
    removing_a_cluster_takes_all_that_it_holds_and_nothing_else,
    every_revision_that_was_in_force_outlives_its_group,
    quotes_and_nul_in_text_come_back_unchanged,
    a_damaged_row_is_an_error_and_not_an_absence,
);

async fn a_cluster_is_loaded_as_it_was_saved(database: Database) -> Result<()> {
    let mut state = cluster("prod");
    let verdict = NodeStatus {
        owners: vec![Owner::Group(name("gpu"))],
        former: vec![Owner::Rule(name("old"))],
        sync_state: SyncState::Failed("forbidden".into()),
    };
    let outage = Outage { generation: 3, message: "down".into(), needs_new_plan: false };
    record_status(
        &mut state,
        count_nodes(2, [("n1", &verdict)]).during(outage),
        &WriteScope::All,
        jiff::Timestamp::UNIX_EPOCH,
    );
    let saved = insert(&database.open().await?, state).await?;

    let store = database.open().await?;
    assert_eq!(store.cluster("prod").await?, Some(saved.clone()));
    assert_eq!(store.cluster("uuid-of-prod").await?, Some(saved));
    assert_eq!(store.cluster("Prod").await?, None);
    Ok(())
}

async fn clusters_are_listed_in_order_of_registration(database: Database) -> Result<()> {
    let store = database.open().await?;
    let saved = [insert(&store, cluster("z")).await?, insert(&store, cluster("a")).await?];
    assert_eq!(database.open().await?.clusters().await?, saved);
    Ok(())
}

async fn a_uuid_wins_over_a_name_that_looks_like_it(database: Database) -> Result<()> {
    let store = database.open().await?;
    insert(&store, cluster("uuid-of-prod")).await?;
    let prod = insert(&store, cluster("prod")).await?;
    assert_eq!(store.cluster("uuid-of-prod").await?, Some(prod));
    Ok(())
}

async fn a_name_or_a_kubernetes_cluster_is_stored_only_once(database: Database) -> Result<()> {
    let store = database.open().await?;
    let prod = insert(&store, cluster("prod")).await?;
    let (mut same_name, mut same_uid) = (cluster("a"), cluster("b"));
    same_name.cluster.name = name("prod");
    same_uid.cluster.uid.clone_from(&prod.cluster.uid);
    assert!(insert(&store, same_name).await.is_err());
    assert!(insert(&store, same_uid).await.is_err());
    assert_eq!(store.clusters().await?, [prod]);
    Ok(())
}

async fn only_what_differs_is_written(database: Database) -> Result<()> {
    let store = database.open().await?;
    insert(&store, cluster("prod")).await?;
    // A trailing space means nothing to JSON, and is lost if the row is written again.
    database.sql("UPDATE node_groups SET body = body || ' '").await?;
    let saved = edit(&store, "prod", |state| {
        edit::put_group(state, &name("gpu"), group("silver"), now());
        edit::put_group(state, &name("new"), group("gold"), now());
        edit::retire(state, &Owner::Rule(name("rack")), now());
        state.kubeconfig = Secret::new("renewed");
    })
    .await?;

    let written = database.sql("SELECT name FROM node_groups WHERE body NOT LIKE '% ' ORDER BY name").await?;
    assert_eq!(written, ["gpu", "new"]);
    assert_eq!(database.open().await?.cluster("prod").await?, Some(saved));
    Ok(())
}

async fn removing_a_cluster_takes_all_that_it_holds_and_nothing_else(database: Database) -> Result<()> {
    let store = database.open().await?;
    insert(&store, cluster("gone")).await?;
    let kept = insert(&store, cluster("kept")).await?;
    let mut write = store.begin().await?;
    write.remove_cluster("uuid-of-gone").await?;
    write.commit().await?;

    let holders = "SELECT cluster_uuid FROM node_groups UNION SELECT cluster_uuid FROM node_rules \
                   UNION SELECT cluster_uuid FROM launches";
    assert_eq!(database.sql(holders).await?, ["uuid-of-kept"]);
    assert_eq!(store.cluster("gone").await?, None);
    assert_eq!(database.open().await?.clusters().await?, [kept]);
    Ok(())
}

async fn every_revision_that_was_in_force_outlives_its_group(database: Database) -> Result<()> {
    let store = database.open().await?;
    insert(&store, cluster("prod")).await?;
    insert(&store, cluster("other")).await?;
    let malformed = GroupSpec { malformed_labels: [("a b".into(), "c".into())].into(), ..group("never") };
    for spec in [group("silver"), malformed, group("gold")] {
        edit(&store, "prod", |state| edit::put_group(state, &name("gpu"), spec, now())).await?;
    }
    edit(&store, "prod", |state| state.groups.remove("gpu")).await?;

    for (uuid, tier, known) in [
        ("uuid-of-prod", "gold", true),
        ("uuid-of-prod", "silver", true),
        ("uuid-of-prod", "never", false),
        ("uuid-of-other", "silver", false),
    ] {
        let keys = registration::keys(&group(tier));
        assert_eq!(
            store.launch(uuid, &registration::revision(&keys)).await?,
            known.then_some(keys),
            "{tier}"
        );
    }
    Ok(())
}

async fn quotes_and_nul_in_text_come_back_unchanged(database: Database) -> Result<()> {
    let odd = r#"it's "é" \ 池 🐑 %_ $1 ?; --"#;
    let with_nul = format!("{odd}\0\n");
    let mut state = cluster(odd);
    state.kubeconfig = Secret::new(&format!("{odd}\r\n"));
    let labels = [(with_nul.clone(), with_nul.clone())];
    let spec =
        GroupSpec { labels: Some(labels.clone().into()), malformed_labels: labels.into(), ..group("a") };
    edit::put_group(&mut state, &name(odd), spec, now());
    record_status(
        &mut state,
        ClusterStatus::default().during(Outage {
            generation: 1,
            message: with_nul.clone(),
            needs_new_plan: false,
        }),
        &WriteScope::All,
        jiff::Timestamp::UNIX_EPOCH,
    );
    let saved = insert(&database.open().await?, state).await?;

    let store = database.open().await?;
    assert_eq!(store.cluster(odd).await?, Some(saved));
    for absent in [&with_nul, "%", "' OR ''='", ""] {
        assert_eq!(store.cluster(absent).await?, None, "{absent:?}");
    }
    Ok(())
}

async fn a_damaged_row_is_an_error_and_not_an_absence(database: Database) -> Result<()> {
    insert(&database.open().await?, cluster("prod")).await?;
    database.sql("UPDATE node_groups SET body = '{' WHERE name = 'gpu'").await?;
    assert!(matches!(database.open().await?.cluster("prod").await, Err(Error::Unreadable(_))));
    Ok(())
}
