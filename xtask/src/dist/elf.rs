//! What a binary needs of the machine that runs it. `readelf` reads those of any architecture.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail};
use nodeherd_lab::output;

/// The names of an architecture in `readelf`, Rust and Debian.
const ARCHITECTURES: [[&str; 3]; 2] = [["X86-64", "x86_64", "amd64"], ["AArch64", "aarch64", "arm64"]];

#[derive(Debug, PartialEq)]
pub struct Elf {
    pub machine: &'static str,
    pub debian: &'static str,
    /// The Debian packages of its libraries, as a `Depends` field.
    pub depends: String,
}

impl Elf {
    pub fn read(binary: &Path) -> Result<Self> {
        let mut readelf = Command::new("readelf");
        readelf.args(["--wide", "--file-header", "--dynamic", "--version-info"]).env("LC_ALL", "C");
        Self::from_listing(&output(readelf.arg(binary))?)
    }

    fn from_listing(listing: &str) -> Result<Self> {
        let after = |label| listing.lines().filter_map(move |line| Some(line.split_once(label)?.1));
        let named = after("Machine:").next().unwrap_or_default().trim();
        let [_, machine, debian] = ARCHITECTURES
            .into_iter()
            .find(|[name, ..]| named.ends_with(name))
            .with_context(|| format!("the binary is for {named}; only amd64 and arm64 are packed"))?;
        let minor = |rest: &str| rest.split(['.', ' ']).next()?.parse::<u32>().ok();
        let glibc = after("Name: GLIBC_2.").filter_map(minor).max().unwrap_or_default();
        let mut packages = BTreeSet::new();
        for library in after("Shared library: [") {
            packages.insert(match library.split(".so").next().unwrap_or_default() {
                "libgcc_s" => "libgcc-s1".to_owned(),
                name if name.starts_with("ld-linux")
                    || ["libc", "libm", "libdl", "libpthread", "librt"].contains(&name) =>
                {
                    format!("libc6 (>= 2.{glibc})")
                }
                other => bail!("the binary links {other}, whose Debian package is not known"),
            });
        }
        Ok(Self { machine, debian, depends: Vec::from_iter(packages).join(", ") })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ARM: &str = "  Machine:    AArch64
 0x1 (NEEDED)  Shared library: [libgcc_s.so.1]
 0x1 (NEEDED)  Shared library: [libm.so.6]
 0x1 (NEEDED)  Shared library: [libc.so.6]
  0x0010:   Name: GLIBC_2.34  Flags: none  Version: 3
  0x0020:   Name: GLIBC_2.9  Flags: none  Version: 2
  0x0030:   Name: GLIBC_2.2.5  Flags: none  Version: 4";

    #[test]
    fn the_package_depends_on_the_newest_glibc_that_the_binary_names() -> Result<()> {
        let depends = "libc6 (>= 2.34), libgcc-s1".into();
        assert_eq!(Elf::from_listing(ARM)?, Elf { machine: "aarch64", debian: "arm64", depends });
        Ok(())
    }

    #[test]
    fn an_unknown_library_or_machine_is_refused() {
        for (known, unknown) in [("libm.", "libssl"), ("AArch64", "RISC-V")] {
            let error = Elf::from_listing(&ARM.replace(known, &format!("{unknown}."))).unwrap_err();
            assert!(error.to_string().contains(unknown), "{error}");
        }
    }
}
