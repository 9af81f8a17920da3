//! `autoscaler`.

use std::fs::DirBuilder;
use std::io::Write as _;
use std::os::unix::fs::DirBuilderExt as _;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use clap::Subcommand;
use http::Method;
use nodeherd_wire::v1::{AutoscalerBody, AutoscalerPost};
use serde_json::json;

use crate::client::{Client, path};
use crate::consent::ConsentArgs;
use crate::output::Format;

const SECRET_MOUNT: &str = "/etc/nodeherd";

#[derive(Subcommand)]
pub enum Command {
    /// Make a certificate, and write the autoscaler's cloud-config.yaml and the three files that it names
    Config {
        /// The cluster that it scales
        cluster: String,
        /// The directory for the files
        #[arg(long, value_name = "DIR", required_unless_present = "secret")]
        out: Option<PathBuf>,
        /// Print them as a Secret of this name, to be mounted at /etc/nodeherd
        #[arg(long, value_name = "NAME", conflicts_with = "out")]
        secret: Option<String>,
        /// For how long the certificate is good [default: 365]
        #[arg(long)]
        days: Option<u32>,
        #[command(flatten)]
        consent: ConsentArgs,
    },
}

/// Replaces a file whole. Only its owner can read it.
fn write(directory: &Path, name: &str, text: &str) -> Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(directory)?;
    file.write_all(text.as_bytes())?;
    file.persist(directory.join(name))?;
    Ok(())
}

impl Command {
    pub async fn run(self, client: &Client, format: Format) -> Result<()> {
        let Self::Config { cluster, out, secret, days, consent } = self;
        let directory = std::path::absolute(out.as_deref().unwrap_or(Path::new(SECRET_MOUNT)))?;
        let unwritable = || format!("cannot write to {}", directory.display());
        // First, so that no certificate is made whose key is then lost.
        if out.is_some() && !consent.dry_run {
            DirBuilder::new().recursive(true).mode(0o700).create(&directory).with_context(unwritable)?;
            tempfile::tempfile_in(&directory).with_context(unwritable)?;
        }
        let route = path(&["clusters", &cluster, "autoscaler", "certificates"]);
        let made: AutoscalerBody =
            consent.writer(client, format).send(Method::POST, &route, &AutoscalerPost { days }).await?;
        let config = json!({"address": made.address, "cert": directory.join("tls.crt"), "key": directory.join("tls.key"), "cacert": directory.join("ca.crt")});
        let files = [
            ("tls.crt", &made.certificate),
            ("tls.key", &made.key),
            ("ca.crt", &made.ca_certificate),
            ("cloud-config.yaml", &nodeherd_wire::to_yaml(&config)?),
        ];
        if let Some(name) = secret {
            let data = std::collections::BTreeMap::from(files);
            let secret =
                json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data});
            return crate::output::print(&format!("{secret:#}\n"));
        }
        for (name, text) in files {
            write(&directory, name, text).with_context(unwritable)?;
        }
        format.print(&made.token, || {
            format!(
                "Run the autoscaler with --cloud-provider=externalgrpc --cloud-config={}\n\
                 Its certificate is good until {}; `nodeherd token revoke {}` ends it sooner.",
                directory.join("cloud-config.yaml").display(),
                made.token.expires_at.as_deref().unwrap_or_default(),
                made.token.name,
            )
        })
    }
}
