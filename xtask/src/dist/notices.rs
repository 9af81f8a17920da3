//! The licences of the crates in the binary, most of which ask that their text goes with it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use nodeherd_lab::output;
use serde_json::Value;

use crate::cargo;

/// Each text once, under the crates that ship it.
pub fn of(target: &str) -> Result<String> {
    let run = |args: &[&str]| output(cargo::command().args(args).args([target, "--locked"]));
    let tree =
        run(&["tree", "--package=nodeherd", "--edges=normal,no-proc-macro", "--prefix=none", "--target"])?;
    let linked: BTreeSet<_> = tree.lines().map(|line| line.trim_end_matches(" (*)")).collect();
    let metadata: Value =
        serde_json::from_str(&run(&["metadata", "--format-version=1", "--filter-platform"])?)?;
    let mut texts: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for package in metadata["packages"].as_array().into_iter().flatten() {
        let field = |name: &str| package[name].as_str().unwrap_or_default();
        let id = format!("{} v{}", field("name"), field("version"));
        // Our own crates are listed with their paths, and so are not found.
        if linked.contains(id.as_str()) {
            let dir = Path::new(field("manifest_path")).parent().context("a manifest has no directory")?;
            let mut found = licence_texts(dir)?;
            if found.is_empty() {
                found.push("These crates name their licence, and ship no text of it.".into());
            }
            for text in found {
                texts.entry(text).or_default().push(format!("{id} ({})", field("license")));
            }
        }
    }
    let section = |(text, crates): (String, Vec<String>)| format!("{}\n\n{text}\n", crates.join("\n"));
    Ok(texts.into_iter().map(section).collect::<Vec<_>>().join(&format!("\n{}\n", "=".repeat(78))))
}

fn licence_texts(dir: &Path) -> Result<Vec<String>> {
    let mut texts = Vec::new();
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().to_uppercase();
        if ["LICEN", "COPYING", "NOTICE"].iter().any(|start| name.starts_with(start))
            && entry.path().is_file()
        {
            texts.push(String::from_utf8_lossy(&fs::read(entry.path())?).trim().to_owned());
        }
    }
    Ok(texts)
}
