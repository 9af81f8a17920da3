//! Backups and restores.

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use nodeherd_core::edit;
use nodeherd_store::backup::{Backup, Cell, Fault};
use nodeherd_store::{KeyFile, SCHEMA_VERSION};

use crate::fixture::{
    CREDENTIALS, Database, cluster, edit, group, insert, name, now, permit, refusal, with_canaries,
};
use crate::schemas::load;

on_both_databases!(
    a_backup_is_of_one_moment_while_another_process_writes,
    a_backup_has_every_table_and_column_but_those_of_running_servers,
    a_restore_replaces_only_when_told_and_a_running_process_sees_it,
    a_restore_that_fails_at_its_end_changes_nothing,
    a_restore_without_its_key_keeps_the_credentials_that_the_database_can_still_read,
    an_encrypted_backup_whose_key_is_lost_does_not_become_a_database_in_the_clear,
    a_database_in_the_clear_gives_a_sealed_backup_and_stays_as_it_is,
);

type Change = fn(&mut Backup);

/// Its rows, but for what every restore renews.
fn lasting(backup: &Backup) -> Vec<(String, Vec<Cell>)> {
    let mut rows = Vec::new();
    for table in &backup.tables {
        for mut row in table.rows.clone() {
            if table.name == "clusters" {
                let Cell::Text(body) = &row[4] else { panic!("{row:?}") };
                let mut body: serde_json::Value = serde_json::from_str(body).unwrap();
                body["generation"].take();
                (row[3], row[4]) = (Cell::Null, Cell::Text(body.to_string()));
            }
            if !["fleet_stamp", "restored the backup"].iter().any(|part| format!("{row:?}").contains(part)) {
                rows.push((table.name.clone(), row));
            }
        }
    }
    rows
}

#[tokio::test(flavor = "multi_thread")]
async fn every_row_goes_from_sqlite_to_postgres_and_back() -> Result<()> {
    let (first, postgres, last) = (Database::sqlite()?, Database::postgres()?, Database::sqlite()?);
    load(&first, SCHEMA_VERSION).await?;
    let many: Vec<_> = (0..250).map(|number| format!("({}, 'g{number}', NULL)", 1000 + number)).collect();
    first.script(&format!("INSERT INTO cluster_groups VALUES {}", many.join(", "))).await?;
    for (from, to) in [(&first, &postgres), (&postgres, &last)] {
        std::fs::copy(from.file("key"), to.file("key"))?;
        to.restore(from.backup().await?, false).await?;
    }
    let backup = first.backup().await?;
    assert!(
        backup.tables.iter().all(|table| !table.rows.is_empty()),
        "the file of this version lacks a table's rows"
    );
    assert_eq!(lasting(&last.backup().await?), lasting(&backup));
    assert_eq!(postgres.open().await?.fleet().await?, first.open().await?.fleet().await?);
    Ok(())
}

async fn a_backup_is_of_one_moment_while_another_process_writes(database: Database) -> Result<()> {
    let (store, is_done) = (database.open().await?, AtomicBool::new(false));
    insert(&store, cluster("prod")).await?;
    let write = async {
        for number in (0..).take_while(|_| !is_done.load(Ordering::Relaxed)) {
            edit(&store, "prod", |state| {
                edit::put_group(state, &name(&format!("g{number}")), group("x"), now())
            })
            .await?;
        }
        anyhow::Ok(())
    };
    let read = async {
        let mut sizes = std::collections::BTreeSet::new();
        while sizes.len() < 5 {
            let backup = database.backup().await?;
            // Each write adds one row to each of these.
            let groups = backup.count("node_groups");
            assert_eq!([backup.count("revisions"), backup.count("audit")], [groups - 1, groups - 2]);
            sizes.insert(groups);
        }
        is_done.store(true, Ordering::Relaxed);
        Ok(())
    };
    tokio::try_join!(write, read).map(drop)
}

async fn a_backup_has_every_table_and_column_but_those_of_running_servers(database: Database) -> Result<()> {
    database.open().await?;
    let sql = if database.is_sqlite() {
        "SELECT t.name || '.' || c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.name NOT LIKE 'sqlite%'"
    } else {
        "SELECT table_name || '.' || column_name FROM information_schema.columns WHERE table_schema = 'public'"
    };
    let mut columns = database.sql(sql).await?;
    columns.retain(|it| {
        !["replicas.", "operations.", "surveys.", "sessions."].iter().any(|table| it.starts_with(table))
    });
    database.script("CREATE TABLE theirs (note TEXT); INSERT INTO theirs VALUES ('kept')").await?;
    let backup = database.backup().await?;
    let tables = backup.tables.iter();
    let mut found: Vec<_> =
        tables.flat_map(|it| it.columns.iter().map(|column| format!("{}.{column}", it.name))).collect();
    columns.sort();
    found.sort();
    assert_eq!(found, columns);
    database.restore(backup, true).await?;
    assert_eq!(database.sql("SELECT note FROM theirs").await?, ["kept"]);
    Ok(())
}

async fn a_restore_replaces_only_when_told_and_a_running_process_sees_it(database: Database) -> Result<()> {
    let (source, store) = (database.another()?, database.open().await?);
    let saved = with_canaries(&store).await?;
    let backup = database.backup().await?;
    let later =
        edit(&store, "prod", |state| edit::put_group(state, &name("late"), group("x"), now())).await?;
    insert(&store, cluster("test")).await?;
    let key = store.rotate_key(None).await?.to;
    let (log, fleet) = (store.audit(None, 99).await?, store.fleet().await?);
    assert!(
        refusal(database.restore(backup.clone(), false).await)
            .contains("it holds 2 clusters; pass --replace")
    );
    assert_eq!(store.clusters().await?.len(), 2);

    assert_eq!(
        database.restore(backup, true).await?.key_id,
        Some(key),
        "an old backup brings no old key back"
    );
    let [restored] = &store.clusters().await?[..] else { panic!("the cache is stale") };
    assert_eq!((&restored.groups, &restored.credentials), (&saved.groups, &saved.credentials));
    assert_eq!(restored.cluster.generation, later.cluster.generation + 1);
    assert!(!std::sync::Arc::ptr_eq(&fleet, &store.fleet().await?));
    let entries = store.audit(None, 99).await?;
    assert_eq!(entries[1..], log);
    assert!(entries[0].changes[0].ends_with("in place of 2 clusters"), "{entries:?}");

    // The log of another database follows this one's.
    std::fs::copy(database.file("key"), source.file("key"))?;
    insert(&source.open().await?, cluster("other")).await?;
    database.restore(source.backup().await?, true).await?;
    let merged = store.audit(None, 99).await?;
    assert_eq!((&merged[2..], merged[1].id), (&entries[..], entries[0].id + 1));
    assert!(merged[1].changes.concat().contains("other"), "{merged:?}");
    Ok(())
}

async fn a_restore_that_fails_at_its_end_changes_nothing(database: Database) -> Result<()> {
    let store = database.open().await?;
    insert(&store, cluster("first")).await?;
    let backup = database.backup().await?;
    with_canaries(&store).await?;
    let before = database.backup().await?.tables;
    let obstacle = if database.is_sqlite() {
        "CREATE TRIGGER obstacle BEFORE INSERT ON audit BEGIN SELECT RAISE(ABORT, 'disk_full'); END"
    } else {
        "ALTER TABLE audit ADD CONSTRAINT disk_full CHECK (id < 0) NOT VALID"
    };
    database.script(obstacle).await?;
    assert!(refusal(database.restore(backup, true).await).contains("disk_full"));
    assert_eq!(database.backup().await?.tables, before);
    Ok(())
}

async fn a_database_in_the_clear_gives_a_sealed_backup_and_stays_as_it_is(database: Database) -> Result<()> {
    load(&database, 3).await?;
    let before = (database.sql(CREDENTIALS).await?, database.bytes());
    let backup = database.backup().await?;
    assert!(backup.schema == 3 && !String::from_utf8(backup.to_bytes()?)?.contains("canary"));
    assert!((database.sql(CREDENTIALS).await?, database.bytes()) == before);

    // With no key file named, they would be in the clear again.
    let (target, keys) = (database.another()?, KeyFile::IfEncrypted(database.file("key")));
    let prepared = backup.prepare(keys.clone(), false).await?;
    let target = nodeherd_store::Database::connect(&target.location(), keys).await?;
    assert!(refusal(target.restore(prepared, &permit(), false).await).contains("openssl rand"));
    Ok(())
}

#[tokio::test]
async fn a_backup_that_is_cut_or_changed_anywhere_is_refused() -> Result<()> {
    let database = Database::sqlite()?;
    database.open().await?;
    let backup = database.backup().await?;
    let bytes = backup.to_bytes()?;
    let text = String::from_utf8(bytes.clone())?;
    for saved in [text.replace('\n', "\r\n"), format!("{text}\n"), text.trim_end().into(), text] {
        assert_eq!(Backup::parse(saved.as_bytes()).as_ref(), Ok(&backup));
    }
    assert_eq!(Backup::parse(&[0x1f, 0x8b, 8]), Err(Fault::Compressed));
    for index in 1..bytes.len() - 1 {
        assert_eq!(Backup::parse(&bytes[..index]), Err(Fault::Truncated), "cut at {index}");
        let mut changed = bytes.clone();
        changed[index] ^= 1;
        assert!(Backup::parse(&changed).is_err(), "changed at {index}");
    }
    assert!(Backup::parse(&bytes.repeat(2)).is_err());
    assert_eq!(
        [Backup::parse(b""), Backup::parse(b"SQLite format 3")],
        [Err(Fault::Foreign), Err(Fault::Foreign)]
    );
    Ok(())
}

#[tokio::test]
async fn a_backup_that_is_newer_or_would_not_open_is_refused_before_any_database_is_touched() -> Result<()> {
    let database = Database::sqlite()?;
    with_canaries(&database.open().await?).await?;
    let backup = database.backup().await?;
    let newer = Backup { schema: SCHEMA_VERSION + 1, ..backup.clone() }.to_bytes()?;
    let reformed = String::from_utf8(backup.to_bytes()?)?.replacen("\"version\":1", "\"version\":2", 1);
    for (bytes, part) in [(&newer[..], "schema version"), (reformed.as_bytes(), "format version 2")] {
        let error = refusal(Backup::parse(bytes));
        assert!(error.contains(part) && error.contains("upgrade nodeherd"), "{error}");
    }
    let changes: [(Change, &str); 4] = [
        (|it| drop(it.tables.pop()), "tables are not those"),
        (|it| it.tables[1].columns[0] = "x\"; DROP TABLE tokens; --".into(), "tables are not those"),
        (|it| it.tables[1].rows[0][4] = Cell::Text("{}".into()), "unreadable"),
        (|it| it.tables[1].rows.clear(), "FOREIGN KEY"),
    ];
    for (change, part) in changes {
        let mut changed = backup.clone();
        change(&mut changed);
        let error = refusal(changed.prepare(database.keys(), false).await);
        assert!(error.contains(part), "{error}");
    }
    Ok(())
}

async fn a_restore_without_its_key_keeps_the_credentials_that_the_database_can_still_read(
    database: Database,
) -> Result<()> {
    let store = database.open().await?;
    let (saved, backup) = (with_canaries(&store).await?, database.backup().await?);
    store.rotate_key(None).await?;
    let text = std::fs::read_to_string(database.file("key"))?;
    std::fs::write(database.file("key"), text.lines().last().context("no key")?)?;

    let prepared = backup.prepare(database.keys(), true).await?;
    assert_eq!(database.as_it_lies().await?.restore(prepared, &permit(), true).await?.lost, [""; 0]);
    let back = database.open().await?.cluster("prod").await?.context("no cluster")?;
    assert_eq!((&back.kubeconfig, &back.credentials), (&saved.kubeconfig, &saved.credentials));
    Ok(())
}

async fn an_encrypted_backup_whose_key_is_lost_does_not_become_a_database_in_the_clear(
    database: Database,
) -> Result<()> {
    with_canaries(&database.open().await?).await?;
    let target = database.another()?;
    let keys = KeyFile::IfEncrypted(target.file("key"));
    let prepared = database.backup().await?.prepare(keys.clone(), true).await?;
    let target = nodeherd_store::Database::connect(&target.location(), keys).await?;
    assert!(refusal(target.restore(prepared, &permit(), false).await).contains("--key-file"));
    Ok(())
}
