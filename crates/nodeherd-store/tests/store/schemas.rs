//! A database of each schema version. The files are what was once written, so they never change.

use anyhow::{Context, Result};
use nodeherd_core::model::machine_spec::Driver;
use nodeherd_store::backup::Backup;
use nodeherd_store::sealed::Stored;
use nodeherd_store::{HOST_IDENTITY, Instances, SCHEMA_VERSION, Store};
use serde_json::{Value, json};

use crate::fixture::{CREDENTIALS, Database, refusal};

on_both_databases!(
    every_version_opens_whole_and_ends_with_the_schema_of_a_new_database,
    a_backup_in_the_first_format_and_the_third_schema_is_restored_whole,
    a_newer_database_is_left_as_it_is_by_everything,
    user_data_of_the_fourth_schema_is_sealed_and_still_read_whole,
);

const VERSIONS: [&str; SCHEMA_VERSION] = [
    include_str!("schemas/1.sql"),
    include_str!("schemas/2.sql"),
    include_str!("schemas/3.sql"),
    include_str!("schemas/4.sql"),
    // Its tables are those of version 4, which it shares with the user data that has left the bodies.
    concat!(include_str!("schemas/4.sql"), include_str!("schemas/5.sql")),
];
/// The key of the sealed values in the files.
const KEY: &str = "bm9kZWhlcmQncyB0ZXN0IGtleSwgbm8gc2VjcmV0Li4=";

/// Fills an empty database with the file of a version.
pub async fn load(database: &Database, version: usize) -> Result<()> {
    std::fs::write(database.file("key"), KEY)?;
    let text = VERSIONS[version - 1];
    let counted = if database.is_sqlite() {
        "INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL"
    } else {
        "BIGINT PRIMARY KEY"
    };
    database.script(&text.replace("BIGINT PRIMARY KEY /* counted */", counted)).await
}

/// Whether all that `old` says is in `new`, which may have gained fields. A count of Nodes that is zero, and
/// a list of their failures that is empty, are written by leaving them out.
fn is_within(old: &Value, new: &Value) -> bool {
    match old {
        Value::Object(fields) => {
            let is_counts = fields.contains_key("gated");
            fields.iter().all(|(name, old)| match new.get(name) {
                Some(new) => is_within(old, new),
                None => is_counts && (*old == json!(0) || *old == json!([])),
            })
        }
        _ => old == new,
    }
}

/// The bodies in a database, which are all to be found in its store.
async fn bodies(database: &Database, version: usize) -> Result<Vec<Value>> {
    let tables = [
        (1, "clusters"),
        (1, "node_groups"),
        (1, "node_rules"),
        (1, "tokens"),
        (2, "nodes"),
        (2, "projects"),
        (3, "machines"),
    ];
    let mut bodies = database.sql("SELECT status FROM clusters").await?;
    for (_, table) in tables.iter().filter(|(since, _)| *since <= version) {
        let rows = database.sql(&format!("SELECT body FROM {table}")).await?;
        assert!(!rows.is_empty(), "version {version} has no {table}");
        bodies.extend(rows);
    }
    Ok(bodies.iter().map(|body| serde_json::from_str(body)).collect::<Result<_, _>>()?)
}

async fn assert_whole(store: &Store, version: usize, bodies: &[Value]) -> Result<()> {
    let (state, fleet) = (store.cluster("prod").await?.context("the cluster is lost")?, store.fleet().await?);
    let mut read = vec![json!(state.cluster), json!(state.status)];
    read.extend(state.groups.values().map(|it| json!(it)).chain(state.rules.values().map(|it| json!(it))));
    read.extend(
        state.machines.values().map(|it| json!(it)).chain(store.tokens().await?.iter().map(|it| json!(it))),
    );
    read.extend(fleet.hosts.values().map(|it| json!(it)).chain(fleet.projects.values().map(|it| json!(it))));
    for body in bodies {
        assert!(read.iter().any(|it| is_within(body, it)), "version {version} lost some of {body}");
    }
    let gpu = &state.groups["gpu"];
    assert_eq!((state.driver_of(&gpu.name, &gpu.spec), state.size_of(gpu)), (&Driver::Existing, None));
    let keys = nodeherd_core::registration::keys(&gpu.spec);
    assert_eq!(
        store.launch(&state.cluster.uuid, &nodeherd_core::registration::revision(&keys)).await?,
        Some(keys)
    );
    assert!(state.kubeconfig.expose().contains("canary-kubeconfig"));
    if version >= 2 {
        assert_eq!(store.setting(HOST_IDENTITY).await?.as_deref(), Some("canary-identity"));
        assert_eq!(fleet.hosts.values().map(|host| host.groups.len()).collect::<Vec<_>>(), [1, 2]);
    }
    if version >= 3 {
        assert_eq!(state.credentials["join/https://k3s.example.com:6443"].expose(), "canary-join-token");
        assert_eq!(
            (
                state.machines.len(),
                store.instances(Instances::On(*fleet.hosts.keys().last().unwrap())).await?.len()
            ),
            (2, 2)
        );
    }
    if version >= 4 {
        assert!(
            !store.audit(None, 9).await?.is_empty()
                && !store.latest_revisions(&state, 9, 0).await?.is_empty()
        );
    }
    Ok(())
}

async fn schema(database: &Database) -> Result<Vec<String>> {
    if database.is_sqlite() {
        let statements = database.sql("SELECT COALESCE(sql, name) FROM sqlite_master ORDER BY name").await?;
        let words = |sql: &String| {
            let code = sql.lines().map(|line| line.split("--").next().unwrap_or_default());
            code.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
        };
        return Ok(statements.iter().map(words).collect());
    }
    let sql = "SELECT concat_ws(' ', table_name, ordinal_position, column_name, data_type, is_nullable, column_default) \
               FROM information_schema.columns WHERE table_schema = 'public' \
               UNION SELECT indexdef FROM pg_indexes WHERE schemaname = 'public' \
               UNION SELECT conname || pg_get_constraintdef(oid) FROM pg_constraint WHERE connamespace = 'public'::regnamespace \
               ORDER BY 1";
    database.sql(sql).await
}

async fn every_version_opens_whole_and_ends_with_the_schema_of_a_new_database(fresh: Database) -> Result<()> {
    fresh.open().await?;
    for version in 1..=SCHEMA_VERSION {
        let database = fresh.another()?;
        load(&database, version).await?;
        let bodies = bodies(&database, version).await?;
        assert_whole(&database.open().await?, version, &bodies).await?;
        assert_eq!(schema(&database).await?, schema(&fresh).await?, "from version {version}");
        assert!(database.sql(CREDENTIALS).await?.iter().all(|text| Stored::key_id(text).is_some()));
    }
    Ok(())
}

async fn a_backup_in_the_first_format_and_the_third_schema_is_restored_whole(
    database: Database,
) -> Result<()> {
    let source = Database::sqlite()?;
    load(&source, 3).await?;
    let mut bodies = bodies(&source, 3).await?;
    for body in bodies.iter_mut().filter(|body| body.get("api_address").is_some()) {
        body["generation"] = json!(body["generation"].as_u64().context("no generation")? + 1);
    }
    std::fs::write(database.file("key"), KEY)?;
    database.restore(Backup::parse(include_bytes!("schemas/3.backup"))?, false).await?;
    assert_whole(&database.open().await?, 3, &bodies).await
}

async fn user_data_of_the_fourth_schema_is_sealed_and_still_read_whole(database: Database) -> Result<()> {
    load(&database, 4).await?;
    let with_password = r#"replace(body, '"cloud_init":null', '"cloud_init":"password: canary"')"#;
    let script = format!(
        "UPDATE clusters SET body = {with_password}; UPDATE node_groups SET body = {with_password}; \
         INSERT INTO revisions SELECT cluster_uuid, 'group/edge', 1, 0, \
         '{{\"owner\":\"group/edge\",\"number\":1,\"at\":\"2026-12-25T15:48:16Z\",\"by\":\"local\",\"definition\":\
         {{\"group\":{{\"bootstrap\":{{\"cloud_init\":\"old canary\"}}}}}}}}' FROM node_rules"
    );
    database.script(&script).await?;
    let bodies = bodies(&database, 4).await?;
    assert!(bodies.iter().any(|body| body.to_string().contains("canary")));
    let shows = |bytes: &[u8]| bytes.windows(6).any(|word| word == b"canary");
    assert!(!format!("{:?}", database.backup().await?).contains("canary"));

    let store = database.open().await?;
    assert_whole(&store, 4, &bodies).await?;
    let state = store.cluster("prod").await?.context("the cluster is lost")?;
    let revisions = store.revisions(&state, &"group/edge".parse()?).await?;
    assert!(json!(revisions).to_string().contains("old canary"));
    let rows = "SELECT body FROM clusters UNION SELECT body FROM node_groups UNION SELECT body FROM revisions UNION SELECT secret FROM credentials";
    assert!(!database.sql(rows).await?.concat().contains("canary") && !shows(&database.bytes()));
    Ok(())
}

async fn a_newer_database_is_left_as_it_is_by_everything(database: Database) -> Result<()> {
    load(&database, 3).await?;
    let backup = database.backup().await?;
    database.script("UPDATE settings SET value = '999' WHERE name = 'schema_version'").await?;
    let rows = "SELECT name || value FROM settings UNION SELECT stamp || body || kubeconfig FROM clusters ORDER BY 1";
    let before = (database.sql(rows).await?, schema(&database).await?, database.bytes());

    let raw = database.as_it_lies().await?;
    for error in [
        refusal(database.open().await),
        refusal(database.backup().await),
        refusal(database.restore(backup, true).await),
        refusal(raw.copy().await),
        refusal(raw.reset_key(true).await),
    ] {
        assert!(error.contains("schema version 999") && error.contains("upgrade nodeherd"), "{error}");
    }
    raw.close().await;
    assert!((database.sql(rows).await?, schema(&database).await?, database.bytes()) == before);
    Ok(())
}

#[tokio::test]
async fn sealing_a_released_database_leaves_no_credential_in_its_free_pages_or_its_log() -> Result<()> {
    let database = Database::sqlite()?;
    load(&database, 3).await?;
    // A server that was killed leaves its log, and this connection keeps it from being folded in.
    let mut other = database.connect().await?;
    let churn = format!(
        "PRAGMA journal_mode = WAL; INSERT INTO credentials SELECT uuid, 'old', '{}' FROM clusters; \
         PRAGMA wal_checkpoint; UPDATE clusters SET status = status || ' '; DELETE FROM credentials WHERE name = 'old'",
        "canary-deleted ".repeat(20_000)
    );
    sqlx::raw_sql(sqlx::AssertSqlSafe(churn)).execute(&mut other).await?;
    let shows = |what: &str| database.bytes().windows(what.len()).any(|bytes| bytes == what.as_bytes());
    assert!(shows("canary-deleted") && shows("canary-kubeconfig"));

    let store = database.open().await?;
    assert!(!shows("canary"));
    assert!(!store.key_facts().await?.is_scrub_owed);
    Ok(())
}

#[tokio::test]
async fn a_crash_between_sealing_and_scrubbing_is_made_good_at_the_next_start() -> Result<()> {
    let database = Database::sqlite()?;
    load(&database, 4).await?;
    let left = "canary ".repeat(20_000);
    database
        .script(&format!("INSERT INTO settings VALUES ('scrub_owed', 'x'), ('old', '{left}'); DELETE FROM settings WHERE name = 'old'"))
        .await?;
    let shows = || database.bytes().windows(6).any(|bytes| bytes == b"canary");
    assert!(shows());
    let _store = database.open().await?;
    assert!(!shows());
    Ok(())
}
