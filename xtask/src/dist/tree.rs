//! The files of a package, under its prefix.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use nodeherd_lab::{output, repo_root};

use super::Build;

/// What differs between the two packages.
pub struct Layout {
    prefix: &'static str,
    zsh: &'static str,
}

pub const LOCAL: Layout = Layout { prefix: "/usr/local", zsh: "site-functions" };
pub const DEBIAN: Layout = Layout { prefix: "/usr", zsh: "vendor-completions" };

/// Fills `dir`, which will be the prefix.
pub fn lay_out(build: &Build, dir: &Path, layout: &Layout) -> Result<()> {
    let root = repo_root();
    put(&dir.join("bin/nodeherd"), fs::read(&build.binary)?)?;
    let generate = |args: &[&str]| {
        output(Command::new(&build.native).env_clear().current_dir(dir).arg("generate").args(args))
    };
    for (shell, path) in [
        ("bash", "share/bash-completion/completions/nodeherd"),
        ("zsh", &format!("share/zsh/{}/_nodeherd", layout.zsh)),
        ("fish", "share/fish/vendor_completions.d/nodeherd.fish"),
    ] {
        put(&dir.join(path), generate(&["completions", shell])?)?;
    }
    generate(&["man", "share/man/man1"])?;
    gzip(&dir.join("share/man"))?;
    for name in files(&root.join("deploy/systemd"))? {
        let unit = fs::read_to_string(root.join("deploy/systemd").join(&name))?;
        put(&dir.join("lib/systemd/system").join(name), unit.replace(LOCAL.prefix, layout.prefix))?;
    }
    let doc = dir.join("share/doc/nodeherd");
    let mut pages = vec![PathBuf::from("README.md"), PathBuf::from("LICENSE")];
    for folder in ["docs", "examples"].map(Path::new) {
        pages.extend(files(&root.join(folder))?.iter().map(|name| folder.join(name)));
    }
    pages.iter().try_for_each(|page| put(&doc.join(page), fs::read(root.join(page))?))?;
    put(&doc.join("THIRD-PARTY"), &build.notices)?;
    set_modes(dir)?;
    std::os::unix::fs::symlink("nodeherd", dir.join("bin/kubectl-nodeherd"))?;
    make_executable(&dir.join("bin/nodeherd"))
}

pub fn put(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    path.parent().map(fs::create_dir_all).transpose()?;
    fs::write(path, contents).with_context(|| format!("cannot write {}", path.display()))
}

/// Compresses a file, or each file in a directory.
pub fn gzip(path: &Path) -> Result<()> {
    output(Command::new("gzip").args(["-9", "--no-name", "--recursive"]).arg(path)).map(drop)
}

/// Whatever the umask is.
pub fn set_modes(dir: &Path) -> Result<()> {
    output(Command::new("chmod").args(["--recursive", "u=rwX,go=rX"]).arg(dir)).map(drop)
}

pub fn make_executable(path: &Path) -> Result<()> {
    Ok(fs::set_permissions(path, fs::Permissions::from_mode(0o755))?)
}

/// The files under a directory, relative to it and in order.
pub fn files(dir: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(dir).with_context(|| format!("cannot read {}", dir.display()))? {
        let entry = entry?;
        let name = PathBuf::from(entry.file_name());
        if entry.file_type()?.is_dir() {
            found.extend(files(&entry.path())?.iter().map(|inner| name.join(inner)));
        } else {
            found.push(name);
        }
    }
    found.sort();
    Ok(found)
}
