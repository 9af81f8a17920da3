//! Hosts, host groups and projects through the real server, with hosts that are offline.

/// Runs each named `fn(&Site)` as two tests: `NAME::sqlite` and `NAME::postgres`.
macro_rules! on_both_databases {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[test]
            fn sqlite() {
                super::$test(&crate::site::Site::on_sqlite());
            }

            #[test]
            fn postgres() {
                super::$test(&crate::site::Site::on_postgres());
            }
        }
    )+};
}

mod access;
mod bad_input;
mod commands;
#[path = "../common/mod.rs"]
mod common;
mod editing;
mod fake_host;
mod files;
mod groups;
mod hosts;
mod races;
mod releases;
mod replicas;
mod replicas_of_clusters;
mod reply;
mod site;
mod upstream_bugs;
