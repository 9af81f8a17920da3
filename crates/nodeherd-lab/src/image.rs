//! nodeherd's container image, as an OCI archive. It takes no daemon, no registry and no root.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{Scratch, output};

const BINARY: &str = "/usr/local/bin/nodeherd";
const DATA_DIR: &str = "/var/lib/nodeherd";
const USER: u32 = 65532;
const PUBLIC_AUTHORITIES: &str = "/etc/ssl/certs/ca-certificates.crt";

/// What goes into an image.
#[derive(Debug)]
pub struct Image<'a> {
    /// A nodeherd for this machine's architecture. The libraries that it links come from this machine.
    pub binary: &'a Path,
    /// Such as `registry.example.com/nodeherd:0.1.0`.
    pub name: &'a str,
    /// The time of every file, in seconds since 1970, so that the same files give the same bytes.
    pub time: i64,
}

impl Image<'_> {
    /// Writes the archive.
    pub fn write(&self, archive: &Path) -> Result<()> {
        let stage = Scratch::new("image")?;
        let layout = stage.join("layout");
        fs::create_dir_all(layout.join("blobs/sha256"))?;
        let add_blob = |kind: &str, bytes: &[u8]| -> Result<Value> {
            let hash = hex::encode(Sha256::digest(bytes));
            fs::write(layout.join("blobs/sha256").join(&hash), bytes)?;
            let media_type = format!("application/vnd.oci.image.{kind}");
            Ok(json!({"mediaType": media_type, "digest": format!("sha256:{hash}"), "size": bytes.len()}))
        };
        let layer = add_blob("layer.v1.tar", &self.layer(&stage)?)?;
        let config = json!({
            "os": "linux",
            "architecture": std::env::consts::ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64"),
            "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]},
            "config": {
                "User": format!("{USER}:{USER}"),
                "Env": ["PATH=/usr/local/bin", format!("NODEHERD_DATA_DIR={DATA_DIR}")],
                // SQLite keeps its temporary files in the working directory where there is no /tmp.
                "WorkingDir": DATA_DIR,
                "Entrypoint": [BINARY],
                "Cmd": ["--help"],
            },
        });
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": "application/vnd.oci.image.manifest.v1+json",
            "config": add_blob("config.v1+json", config.to_string().as_bytes())?,
            "layers": [layer],
        });
        let mut entry = add_blob("manifest.v1+json", manifest.to_string().as_bytes())?;
        entry["annotations"] =
            json!({"org.opencontainers.image.ref.name": self.name, "io.containerd.image.name": self.name});
        fs::write(layout.join("index.json"), json!({"schemaVersion": 2, "manifests": [entry]}).to_string())?;
        fs::write(layout.join("oci-layout"), json!({"imageLayoutVersion": "1.0.0"}).to_string())?;
        self.tar("--create", archive, 0, &layout, &["oci-layout", "index.json", "blobs"])
    }

    /// The binary, its libraries, the public authorities and a data directory.
    fn layer(&self, stage: &Scratch) -> Result<Vec<u8>> {
        let root = stage.join("root");
        let copy = |from: &Path, to: &str| -> Result<()> {
            let to = root.join(to.trim_start_matches('/'));
            to.parent().map(fs::create_dir_all).transpose()?;
            fs::copy(from, to).map(drop).with_context(|| format!("cannot copy {}", from.display()))
        };
        copy(self.binary, BINARY)?;
        symlink("nodeherd", root.join("usr/local/bin/kubectl-nodeherd"))?;
        let libraries = output(Command::new("ldd").arg(self.binary))?;
        for file in
            libraries.split_whitespace().filter(|word| word.starts_with('/')).chain([PUBLIC_AUTHORITIES])
        {
            copy(Path::new(file), file)?;
        }
        fs::create_dir_all(root.join("var/lib"))?;
        let layer = stage.join("layer.tar");
        self.tar("--create", &layer, 0, &root, &["."])?;
        let data_dir = format!(".{DATA_DIR}");
        fs::create_dir(root.join(&data_dir))?;
        self.tar("--append", &layer, USER, &root, &[&data_dir])?;
        Ok(fs::read(layer)?)
    }

    fn tar(&self, verb: &str, archive: &Path, owner: u32, dir: &Path, members: &[&str]) -> Result<()> {
        let mut tar = Command::new("tar");
        tar.args([verb, "--sort=name", "--numeric-owner", "--mode=u=rwX,go=rX"]);
        tar.args([format!("--owner={owner}"), format!("--group={owner}"), format!("--mtime=@{}", self.time)]);
        output(tar.arg("--file").arg(archive).arg("--directory").arg(dir).args(members)).map(drop)
    }
}
