//! `validate`.

use std::path::PathBuf;

use anyhow::Result;
use nodeherd_core::model::text::count;
use serde_json::json;

use crate::manifests::Manifests;
use crate::output::{self, Format};

#[derive(clap::Args)]
pub struct Args {
    /// A file, a directory of .yaml, .yml and .json files, or - for standard input; repeatable
    #[arg(short = 'f', long = "filename", required = true, value_name = "FILE")]
    paths: Vec<PathBuf>,
}

impl Args {
    pub fn run(self, format: Format) -> Result<()> {
        let manifests = Manifests::read_and_tell(&self.paths);
        let warnings = manifests.validate()?;
        for warning in &warnings {
            output::note(format_args!("warning: {warning}"));
        }
        let objects = manifests.len();
        let files = manifests.texts().len();
        format.print(&json!({"objects": objects, "files": files, "warnings": warnings}), || {
            format!("Valid: {} in {}.", count(objects, "object"), count(files, "file"))
        })
    }
}
