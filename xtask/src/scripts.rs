//! Lints the repository's shell and Python.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use nodeherd_lab::{repo_root, tools};

pub fn check() -> Result<()> {
    let root = repo_root();
    let shell = [vec![root.join(".ci/run")], find(&root, "sh")?].concat();
    let python = find(&root, "py")?;
    let results = [
        lint("shellcheck", &["--external-sources"], &shell),
        lint("ruff", &["check", "--config=lab/ruff.toml", "--no-cache"], &python),
        lint("ruff", &["format", "--check", "--config=lab/ruff.toml", "--no-cache"], &python),
        lint("mypy", &["--config-file=lab/mypy.ini", "--cache-dir=/dev/null"], &python),
        lint(
            "tsc",
            &["--allowJs", "--checkJs", "--strict", "--noEmit", "--target", "es2022"],
            &find(&root, "js")?,
        ),
    ];
    results.into_iter().collect()
}

fn lint(program: &str, args: &[&str], files: &[PathBuf]) -> Result<()> {
    println!("{program} {} ({} files)", args.join(" "), files.len());
    let path = tools::program(program)?;
    // A program that is itself a script has its interpreter beside it.
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    let search =
        std::env::join_paths(std::env::split_paths(&inherited).chain(path.parent().map(Into::into)))?;
    let mut command = Command::new(&path);
    // conda-forge's tsc finds its code by this.
    command.envs(path.ancestors().nth(2).map(|prefix| ("CONDA_PREFIX", prefix)));
    let status = command.env("PATH", search).args(args).args(files).current_dir(repo_root()).status()?;
    ensure!(status.success(), "{program} found problems");
    Ok(())
}

/// The files under `dir` with this extension, outside hidden folders and build output.
fn find(dir: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        let name = entry.file_name();
        let path = entry.path();
        if name == "target" || name.as_encoded_bytes().starts_with(b".") {
            continue;
        }
        if entry.file_type()?.is_dir() {
            found.extend(find(&path, extension)?);
        } else if path.extension().is_some_and(|actual| actual == extension) {
            found.push(path);
        }
    }
    found.sort();
    Ok(found)
}
