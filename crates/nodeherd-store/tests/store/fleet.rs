//! Hosts, host groups, projects and the index of instances.

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use nodeherd_core::hosts::instance::Entry;
use nodeherd_core::hosts::{Config, DEFAULT_GROUP, Endpoint, Fleet, GroupEdit, HostEdit, Id};
use nodeherd_core::model::problem::Problem;
use nodeherd_store::{Instances, Store};

use crate::fixture::{Database, permit};

on_both_databases!(
    a_new_store_has_the_default_group_and_project,
    a_fleet_is_read_back_as_it_was_saved,
    a_handle_sees_what_another_saved_and_nothing_that_was_undone,
    deleting_a_groups_row_deletes_its_memberships_and_no_host,
    deleting_a_hosts_row_deletes_its_memberships_and_instances_and_no_group,
    the_tables_refuse_duplicates_and_dangling_memberships,
    the_id_of_a_deleted_group_is_not_given_out_again,
    a_host_stored_without_a_group_is_put_in_default_on_opening,
    a_late_drop_spares_an_instance_that_has_been_seen_since,
);

const MEMBERSHIPS: &str = "SELECT n.name || ' in ' || g.name FROM nodes_cluster_groups m \
    JOIN nodes n ON n.id = m.node_id JOIN cluster_groups g ON g.id = m.group_id ORDER BY 1";
/// It also counts the rows that a join would hide.
const MEMBERSHIP_COUNT: &str = "SELECT CAST(COUNT(*) AS TEXT) FROM nodes_cluster_groups";

async fn edit(store: &Store, change: impl FnOnce(&mut Fleet) -> Result<(), Problem>) -> Result<Arc<Fleet>> {
    let mut write = store.begin().await?;
    let before = write.fleet().await?;
    let mut after = Fleet::clone(&before);
    change(&mut after).unwrap();
    let after = write.save_fleet(permit().cover_hosts(before.clone(), after)?).await?;
    write.commit().await?;
    Ok(after)
}

fn members(hosts: &[&str]) -> GroupEdit {
    GroupEdit {
        description: Some("it's \"池\"".into()),
        members: Some(hosts.iter().map(ToString::to_string).collect()),
    }
}

fn config(pairs: &[(&str, &str)]) -> Config {
    pairs.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect()
}

/// `h1` is in `default` and `fast`, and `h2` only in `fast`.
async fn populate(store: &Store) -> Result<Arc<Fleet>> {
    edit(store, |fleet| {
        for host in ["h1", "h2"] {
            let endpoint =
                Endpoint { url: format!("https://{host}:8443"), fingerprint: host.into(), member: None };
            fleet.add_host(host, endpoint, "x86_64".into())?;
        }
        fleet.add_group("fast", members(&["h1", "h2"]))?;
        fleet.edit_group("default", members(&["h1"]))
    })
    .await
}

fn instance(host: Id, reserved_at: Option<Timestamp>) -> Entry {
    Entry { host, address: ("default".into(), "c1".into()), reserved_at }
}

async fn a_new_store_has_the_default_group_and_project(database: Database) -> Result<()> {
    assert_eq!(*database.open().await?.fleet().await?, Fleet::default());
    let groups = database.sql("SELECT name || ': ' || description FROM cluster_groups").await?;
    assert_eq!(groups, ["default: Default cluster group"]);
    Ok(())
}

async fn a_fleet_is_read_back_as_it_was_saved(database: Database) -> Result<()> {
    let store = database.open().await?;
    populate(&store).await?;
    let saved = edit(&store, |fleet| {
        let settings = config(&[("restricted", "true"), ("restricted.cluster.groups", "fast,default")]);
        fleet.add_project("p", "ours".into(), settings)?;
        let config = Some(config(&[("scheduler.instance", "group")]));
        fleet.edit_host("h2", HostEdit { config, ..HostEdit::default() })?;
        fleet.rename_host("h1", "first")?;
        fleet.rename_group("fast", "quick")
    })
    .await?;
    assert_eq!(database.open().await?.fleet().await?, saved);
    assert_eq!(database.sql(MEMBERSHIPS).await?, ["first in default", "first in quick", "h2 in quick"]);
    Ok(())
}

async fn a_handle_sees_what_another_saved_and_nothing_that_was_undone(database: Database) -> Result<()> {
    let (store, other) = (database.open().await?, database.open().await?);
    other.fleet().await?;
    let saved = populate(&store).await?;
    let mut write = store.begin().await?;
    write.save_fleet(permit().cover_hosts(saved.clone(), Fleet::default())?).await?;
    drop(write);
    assert_eq!((&store.fleet().await?, &other.fleet().await?), (&saved, &saved));
    Ok(())
}

async fn deleting_a_groups_row_deletes_its_memberships_and_no_host(database: Database) -> Result<()> {
    populate(&database.open().await?).await?;
    database.sql("DELETE FROM cluster_groups WHERE name = 'fast'").await?;
    assert_eq!(database.sql(MEMBERSHIPS).await?, ["h1 in default"]);
    assert_eq!(database.sql(MEMBERSHIP_COUNT).await?, ["1"]);
    assert_eq!(database.sql("SELECT name FROM nodes ORDER BY 1").await?, ["h1", "h2"]);
    Ok(())
}

async fn deleting_a_hosts_row_deletes_its_memberships_and_instances_and_no_group(
    database: Database,
) -> Result<()> {
    let store = database.open().await?;
    let hosts: Vec<_> = populate(&store).await?.hosts.keys().copied().collect();
    let mut write = store.begin().await?;
    for host in &hosts {
        write.put_instance(&instance(*host, None)).await?;
    }
    write.commit().await?;
    let remove_first = |fleet: &mut Fleet| {
        fleet.hosts.remove(&hosts[0]);
        Ok(())
    };
    edit(&store, remove_first).await?;
    assert_eq!(database.sql(MEMBERSHIPS).await?, ["h2 in fast"]);
    assert_eq!(database.sql(MEMBERSHIP_COUNT).await?, ["1"]);
    assert_eq!(database.sql("SELECT name FROM cluster_groups ORDER BY 1").await?, ["default", "fast"]);
    assert_eq!(store.instances(Instances::All).await?, [instance(hosts[1], None)]);
    Ok(())
}

async fn the_tables_refuse_duplicates_and_dangling_memberships(database: Database) -> Result<()> {
    populate(&database.open().await?).await?;
    for (statement, constraint) in [
        ("INSERT INTO cluster_groups (id, name) VALUES (99, 'fast')", "unique"),
        ("INSERT INTO nodes_cluster_groups SELECT * FROM nodes_cluster_groups", "unique"),
        ("INSERT INTO nodes_cluster_groups (node_id, group_id) VALUES (99, 1)", "foreign key"),
        ("INSERT INTO nodes_cluster_groups (node_id, group_id) SELECT id, 99 FROM nodes", "foreign key"),
    ] {
        let error = database.sql(statement).await.unwrap_err().to_string();
        assert!(error.to_lowercase().contains(constraint), "{statement}: {error}");
    }
    Ok(())
}

async fn the_id_of_a_deleted_group_is_not_given_out_again(database: Database) -> Result<()> {
    let store = database.open().await?;
    let first = edit(&store, |fleet| fleet.add_group("g", GroupEdit::default())).await?;
    edit(&store, |fleet| fleet.delete_group("g", &[])).await?;
    let second = edit(&database.open().await?, |fleet| fleet.add_group("g", GroupEdit::default())).await?;
    assert!(second.group("g").unwrap().0 > first.group("g").unwrap().0);
    Ok(())
}

async fn a_host_stored_without_a_group_is_put_in_default_on_opening(database: Database) -> Result<()> {
    let running = database.open().await?;
    populate(&running).await?;
    database.sql("INSERT INTO nodes (id, name, body) VALUES (99, 'stray', '{}')").await?;
    for store in [database.open().await?, running] {
        assert_eq!(store.fleet().await?.hosts[&99].groups, [DEFAULT_GROUP]);
    }
    assert_eq!(
        database.sql(MEMBERSHIPS).await?,
        ["h1 in default", "h1 in fast", "h2 in fast", "stray in default"]
    );
    Ok(())
}

async fn a_late_drop_spares_an_instance_that_has_been_seen_since(database: Database) -> Result<()> {
    let store = database.open().await?;
    let host = populate(&store).await?.host("h1").unwrap().0;
    let (reserved, seen) = (instance(host, Some(Timestamp::constant(1_000_000, 0))), instance(host, None));
    let mut write = store.begin().await?;
    write.put_instance(&reserved).await?;
    assert_eq!(write.load_of_hosts().await?, [(host, 1)].into());
    write.put_instance(&seen).await?;
    write.drop_instance(&reserved).await?;
    assert_eq!(write.instances(Instances::On(host)).await?, std::slice::from_ref(&seen));
    write.drop_instance(&seen).await?;
    assert_eq!(write.instances(Instances::All).await?, []);
    Ok(())
}
