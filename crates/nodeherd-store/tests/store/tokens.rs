//! Tokens.

use anyhow::Result;
use nodeherd_core::model::access::{Grant, Token};

use crate::fixture::{Database, name, now};

on_both_databases!(a_token_is_found_by_its_hash_until_it_is_removed, a_taken_name_keeps_its_first_token);

fn token(called: &str) -> Token {
    Token {
        name: name(called),
        grant: Grant { project: Some(name("p")), read_only: true },
        created_at: now(),
        autoscaler: None,
        lxc: None,
    }
}

async fn a_token_is_found_by_its_hash_until_it_is_removed(database: Database) -> Result<()> {
    let (store, other) = (database.open().await?, database.open().await?);
    let (ci, bob) = (token("ci"), token("bob's"));
    let mut write = store.begin().await?;
    assert!(write.add_token(&ci, "hash-1").await? && write.add_token(&bob, "hash-2").await?);
    write.commit().await?;
    assert_eq!(other.token("hash-1").await?, Some(ci.clone()));
    assert_eq!(other.tokens().await?, [bob.clone(), ci.clone()]);

    let mut write = store.begin().await?;
    assert!(write.remove_token(&ci.name).await?);
    assert!(!write.remove_token(&ci.name).await?);
    write.commit().await?;
    assert_eq!(other.token("hash-1").await?, None);
    assert_eq!(other.tokens().await?, [bob]);
    Ok(())
}

async fn a_taken_name_keeps_its_first_token(database: Database) -> Result<()> {
    let (store, first) = (database.open().await?, token("ci"));
    let mut write = store.begin().await?;
    assert!(write.add_token(&first, "hash-1").await?);
    assert!(!write.add_token(&token("ci"), "hash-2").await?);
    write.commit().await?;
    assert_eq!((store.token("hash-1").await?, store.token("hash-2").await?), (Some(first), None));
    Ok(())
}
