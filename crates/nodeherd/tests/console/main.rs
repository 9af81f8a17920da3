//! The web console, in headless Chromium and over plain HTTP; and `node explain`.
//!
//! With `NODEHERD_SCREENSHOTS=DIR`, each page that the browser checks is saved there, light and dark.

#[path = "../common/mod.rs"]
mod common;
mod site;
mod stage;
mod visitor;
mod window;

mod attention;
mod drafts;
mod explain;
mod guards;
mod machines;
mod pages;
mod rollouts;
mod scale;
mod sessions;
mod tenants;
mod what_if;
