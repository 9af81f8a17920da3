//! The .deb: the common tree under `/usr`, and what `deploy/debian` adds.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use nodeherd_lab::{Scratch, output, repo_root};

use super::{Build, VERSION, tree};

const COPYRIGHT: &str = "Copyright 2026 the nodeherd authors.

nodeherd is under the Apache License 2.0: see /usr/share/common-licenses/Apache-2.0.
The licences of the crates in the binary are in THIRD-PARTY, beside this file.
";

pub fn pack(build: &Build, maintainer: &str, out: &Path) -> Result<PathBuf> {
    ensure!(!maintainer.contains('\n'), "--maintainer must be one line");
    let stage = Scratch::new("deb")?;
    let sources = repo_root().join("deploy/debian");
    let root = stage.join("root");
    // To Debian, 1.0.0~rc1 comes before 1.0.0, and 1.0.0-rc1 after it.
    let version = VERSION.replace('-', "~");
    tree::lay_out(build, &root.join("usr"), &tree::DEBIAN)?;
    fs::create_dir_all(root.join("etc/nodeherd/objects"))?;
    let doc = root.join("usr/share/doc/nodeherd");
    tree::put(&doc.join("copyright"), COPYRIGHT)?;
    let date = build.time.strftime("%a, %d %b %Y %T +0000");
    let entry = format!("  * Version {VERSION}.\n\n -- {maintainer}  {date}\n");
    tree::put(&doc.join("changelog"), format!("nodeherd ({version}) unstable; urgency=medium\n\n{entry}"))?;
    tree::gzip(&doc.join("changelog"))?;

    let mut files = tree::files(&root)?;
    files.retain(|file| !root.join(file).is_symlink());
    let mut kib = 0;
    for file in &files {
        kib += fs::metadata(root.join(file))?.len().div_ceil(1024);
    }
    let control = fs::read_to_string(sources.join("control.in"))?
        .replace("@VERSION@", &version)
        .replace("@ARCHITECTURE@", build.elf.debian)
        .replace("@SIZE@", &kib.to_string())
        .replace("@DEPENDS@", &build.elf.depends)
        .replace("Depends: \n", "")
        .replace("@MAINTAINER@", maintainer);
    tree::put(&root.join("DEBIAN/control"), control)?;
    tree::put(&root.join("DEBIAN/md5sums"), output(Command::new("md5sum").args(files).current_dir(&root))?)?;
    for name in ["postinst", "prerm", "postrm"] {
        let script = root.join("DEBIAN").join(name);
        tree::put(&script, fs::read(sources.join(format!("{name}.sh")))?)?;
        tree::make_executable(&script)?;
    }
    tree::set_modes(&root)?;

    let path = out.join(format!("nodeherd_{version}_{}.deb", build.elf.debian));
    let mut dpkg = Command::new("dpkg-deb");
    dpkg.env("SOURCE_DATE_EPOCH", build.time.as_second().to_string());
    dpkg.args(["--root-owner-group", if build.is_compressed { "-Zxz" } else { "-Znone" }, "--build"]);
    output(dpkg.arg(root).arg(&path))?;
    Ok(path)
}
