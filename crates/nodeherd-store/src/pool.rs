//! The connections to a database, and how long an answer on one is waited for.
//!
//! A PostgreSQL that is lost after it has taken a statement closes nothing, and its client would wait for ever.

use std::io;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};
use sqlx::any::{AnyPoolOptions, AnyQueryResult, AnyRow, AnyStatement, AnyTypeInfo};
use sqlx::pool::PoolConnection;
use sqlx::{Any, AnyConnection, AnyPool, Connection as _, Either, Execute, Executor, SqlStr, Transaction};

use crate::{Error, Location};

/// How long to wait for a connection, or for another writer.
pub(crate) const PATIENCE: Duration = Duration::from_secs(10);
/// How long a silence on a connection may last. It is more than PostgreSQL lets a statement wait for a lock.
const SILENCE: Duration = Duration::from_secs(20);
/// How long a connection that is given back has to show that it lives.
const PARTING: Duration = Duration::from_secs(3);

// A writer outlasts a frozen holder of the lock, whether that froze idle or in mid-answer.
const POSTGRES_SETUP: &str = "SET lock_timeout = '15s'; SET idle_in_transaction_session_timeout = '10s'; \
    SET tcp_user_timeout = '10s'; SET client_min_messages = warning";
const SQLITE_SETUP: &str = "PRAGMA busy_timeout = 10000; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; \
    PRAGMA temp_store = MEMORY";

type Outcome<T> = Result<T, sqlx::Error>;
type Answer = Either<AnyQueryResult, AnyRow>;

#[derive(Debug, Clone, Copy)]
struct Limit(Option<Duration>);

impl Limit {
    async fn on<T>(self, answer: impl Future<Output = Outcome<T>>) -> Outcome<T> {
        let Some(limit) = self.0 else { return answer.await };
        tokio::time::timeout(limit, answer).await.unwrap_or_else(|_| {
            let why = format!("it gave no answer within {} s", limit.as_secs());
            Err(io::Error::new(io::ErrorKind::TimedOut, why).into())
        })
    }

    fn on_each(self, answers: BoxStream<'_, Outcome<Answer>>) -> BoxStream<'_, Outcome<Answer>> {
        let next = stream::try_unfold(answers, move |mut answers| async move {
            Ok(self.on(answers.try_next()).await?.map(|answer| (answer, answers)))
        });
        next.boxed()
    }
}

#[derive(Debug)]
pub(crate) struct Pool {
    readers: AnyPool,
    /// An SQLite file has a connection just for writes, since one forgets the pages that it has read
    /// whenever another writes.
    writers: AnyPool,
    limit: Limit,
}

/// One connection, which may be in a transaction. Dropping it undoes that.
#[derive(Debug)]
pub(crate) struct Connection(Held, Limit);

#[derive(Debug)]
enum Held {
    Bare(PoolConnection<Any>),
    Within(Transaction<'static, Any>),
}

impl Pool {
    /// Its statements may take any time, as a migration or a restore can.
    pub async fn connect(location: &Location) -> Result<Self, Error> {
        sqlx::any::install_default_drivers();
        let is_postgres = matches!(location, Location::Postgres(_));
        let options = AnyPoolOptions::new().acquire_timeout(PATIENCE).test_before_acquire(is_postgres);
        let options = match location {
            // The pool's own ping has no limit, and a silent connection would keep its place for ever.
            Location::Postgres(_) => options.max_connections(8).after_release(|connection, _| {
                Box::pin(async { Limit(Some(PARTING)).on(connection.ping()).await.map(|()| true) })
            }),
            // A database in memory lasts as long as its connection.
            Location::Memory => options.max_connections(1).idle_timeout(None).max_lifetime(None),
            Location::File(_) => options.max_connections(3),
        };
        let setup = if is_postgres { POSTGRES_SETUP } else { SQLITE_SETUP };
        let options = options.after_connect(move |connection, _| {
            Box::pin(async move { connection.execute(setup).await.map(drop) })
        });
        let url = location.url()?;
        let readers = options.clone().connect(&url).await?;
        let writers = match location {
            Location::File(_) => options.max_connections(1).connect_lazy(&url)?,
            Location::Memory | Location::Postgres(_) => readers.clone(),
        };
        Ok(Self { readers, writers, limit: Limit(None) })
    }

    /// From now on a statement fails that meets with silence.
    pub fn limit_silence(&mut self) {
        self.limit = Limit(Some(SILENCE));
    }

    pub async fn acquire(&self) -> Outcome<Connection> {
        Ok(Connection(Held::Bare(self.readers.acquire().await?), self.limit))
    }

    pub async fn begin_to_read(&self, statement: &'static str) -> Outcome<Connection> {
        self.begin(&self.readers, statement).await
    }

    pub async fn begin_to_write(&self, statement: &'static str) -> Outcome<Connection> {
        self.begin(&self.writers, statement).await
    }

    async fn begin(&self, pool: &AnyPool, statement: &'static str) -> Outcome<Connection> {
        Ok(Connection(Held::Within(self.limit.on(pool.begin_with(statement)).await?), self.limit))
    }

    pub async fn close(&self) {
        self.writers.close().await;
        self.readers.close().await;
    }
}

impl Connection {
    pub async fn commit(self) -> Outcome<()> {
        match self.0 {
            Held::Bare(_) => Ok(()),
            Held::Within(transaction) => self.1.on(transaction.commit()).await,
        }
    }

    fn bare(&mut self) -> (&mut AnyConnection, Limit) {
        match &mut self.0 {
            Held::Bare(connection) => (connection, self.1),
            Held::Within(transaction) => (transaction, self.1),
        }
    }
}

/// Implements [`Executor`] by what `$parts` gives: sqlx's own, and the limit.
macro_rules! limited_executor {
    ($type:ty, |$own:ident| $parts:expr) => {
        impl<'c> Executor<'c> for $type {
            type Database = Any;

            fn fetch_many<'e, 'q: 'e, E>(self, query: E) -> BoxStream<'e, Outcome<Answer>>
            where
                'c: 'e,
                E: 'q + Execute<'q, Any>,
            {
                let $own = self;
                let (inner, limit) = $parts;
                limit.on_each(inner.fetch_many(query))
            }

            fn fetch_optional<'e, 'q: 'e, E>(self, query: E) -> BoxFuture<'e, Outcome<Option<AnyRow>>>
            where
                'c: 'e,
                E: 'q + Execute<'q, Any>,
            {
                let $own = self;
                let (inner, limit) = $parts;
                limit.on(inner.fetch_optional(query)).boxed()
            }

            fn prepare_with<'e>(
                self,
                sql: SqlStr,
                types: &'e [AnyTypeInfo],
            ) -> BoxFuture<'e, Outcome<AnyStatement>>
            where
                'c: 'e,
            {
                let $own = self;
                let (inner, limit) = $parts;
                limit.on(inner.prepare_with(sql, types)).boxed()
            }
        }
    };
}

limited_executor!(&'c Pool, |pool| (&pool.readers, pool.limit));
limited_executor!(&'c mut Connection, |connection| connection.bare());
