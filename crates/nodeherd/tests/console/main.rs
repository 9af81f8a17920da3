//! The web console, in headless Chromium and over plain HTTP; and `node explain`.
//!
//! With `NODEHERD_SCREENSHOTS=DIR`, each page that the browser checks is saved there, light and dark.

mod attention;
#[path = "../common/mod.rs"]
mod common;
mod drafts;
mod explain;
mod guards;
mod machines;
mod pages;
mod rollouts;
mod scale;
mod sessions;
mod site;
mod stage;
mod tenants;
mod visitor;
mod what_if;
mod window;
