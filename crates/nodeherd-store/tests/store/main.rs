//! The store, on SQLite and on a real PostgreSQL.

/// Runs each named `async fn(Database)` as two tests: `NAME::sqlite` and `NAME::postgres`.
macro_rules! on_both_databases {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[tokio::test(flavor = "multi_thread")]
            async fn sqlite() -> anyhow::Result<()> {
                super::$test(crate::fixture::Database::sqlite()?).await
            }

            #[tokio::test(flavor = "multi_thread")]
            async fn postgres() -> anyhow::Result<()> {
                super::$test(crate::fixture::Database::postgres()?).await
            }
        }
    )+};
}

mod backups;
mod clusters;
mod fixture;
mod fleet;
mod history;
mod machines;
mod opening;
mod rotation;
mod schemas;
mod sealing;
mod silence;
mod tokens;
mod writers;
