//! A PostgreSQL that falls silent and closes nothing, as when its host is lost and another takes over.

use anyhow::{Context, Result, bail};
use nodeherd_store::{Location, Store};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use crate::fixture::Database;

/// Relays to `address`. Each change of `era` silences the connections that are open, for good.
async fn relay(listener: TcpListener, address: String, era: watch::Sender<()>) -> Result<()> {
    loop {
        let ((mut client, _), mut era) = (listener.accept().await?, era.subscribe());
        let mut server = TcpStream::connect(&address).await?;
        tokio::spawn(async move {
            tokio::select! {
                biased;
                _ = era.changed() => drop(server),
                _ = tokio::io::copy_bidirectional(&mut client, &mut server) => return,
            }
            std::future::pending::<()>().await;
        });
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_write_that_meets_with_silence_fails_and_the_next_goes_through() -> Result<()> {
    let Location::Postgres(url) = Database::postgres()?.location() else { bail!("it is not PostgreSQL") };
    let address = url.split(['@', '/']).find(|part| part.starts_with("127.")).context("no address")?;
    let (listener, era) = (TcpListener::bind("127.0.0.1:0").await?, watch::Sender::new(()));
    let relayed = Location::Postgres(url.replace(address, &listener.local_addr()?.to_string()));
    tokio::spawn(relay(listener, address.into(), era.clone()));
    let store = Store::open(&relayed).await?;

    let mut write = store.begin().await?;
    write.set("colour", "red").await?;
    era.send_replace(());
    let error = write.commit().await.err().context("it was committed")?;
    assert!(error.to_string().contains("no answer within 20 s"), "{error}");

    // Each idle connection is found out once.
    let mut tries = 0;
    while store.setting_or("colour", "blue".into()).await.is_err() {
        tries += 1;
        assert!(tries < 8, "the store does not recover");
    }
    assert_eq!(store.setting("colour").await?.as_deref(), Some("blue"));
    Ok(())
}
