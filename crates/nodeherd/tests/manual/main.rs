//! The manual says what is so: `README.md` and `docs/*.md` are read as they are, and their examples run.
//!
//! | In a page | What is checked |
//! |---|---|
//! | A `yaml` block of objects, or of part of one: `metadata`, `spec`, or fields of a spec | `nodeherd validate` takes it, and kubectl each group and rule |
//! | `nodeherd ...` in an indented, `sh` or `console` block | It parses, so placeholders must be valid values. Put a synopsis in a `text` block |
//! | `cargo xtask ...` anywhere | The task and its suites exist |
//! | A relative link | The file and the heading exist |
//! | `<!-- file: NAME -->` before a block | It is written as that file, in the page's order |
//! | `<!-- run -->` before a block | Each `$ ` line runs against a real API server, and prints the lines below it |
//!
//! The README's first objects and the commands after them are run too. [`walks`] lists the Nodes.
//!
//! `docs/cli.md`, `docs/fields.md` and the chart's CRDs are generated: run these tests with `UPDATE_DOCS=1`.

#[path = "../common/mod.rs"]
mod common;
mod examples;
mod fields;
#[path = "../../../../fuzz/src/targets/mod.rs"]
mod fuzz_targets;
mod generated;
mod links;
mod page;
mod seeds;
mod shell;
mod walks;
