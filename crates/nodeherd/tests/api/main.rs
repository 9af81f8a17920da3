//! `nodeherd serve` over HTTP, against a real API server.

/// Runs each named `fn(&Lab)` as two tests: `NAME::sqlite` and `NAME::postgres`.
macro_rules! on_both_databases {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[test]
            fn sqlite() {
                super::$test(&crate::lab::Lab::on_sqlite());
            }

            #[test]
            fn postgres() {
                super::$test(&crate::lab::Lab::on_postgres());
            }
        }
    )+};
}

mod access;
mod clusters;
mod commands;
#[path = "../common/mod.rs"]
mod common;
mod create;
mod history;
mod https;
mod lab;
mod limits;
mod lists;
mod malformed;
mod openapi;
mod patch;
mod site;
mod status;
mod tokens;
mod upstream_bugs;
mod versions;
