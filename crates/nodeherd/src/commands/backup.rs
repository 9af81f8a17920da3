//! `backup`.

use std::fs::File;
use std::io::{IsTerminal, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use nodeherd_store::backup::{OPENING_LEN, check_opening};
use nodeherd_store::{Database, KeyFile};
use serde_json::json;

use crate::data_dir::DataDir;
use crate::options::Options;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// The file to write, or - for standard output. Only an earlier backup is replaced
    file: PathBuf,
}

impl Args {
    pub async fn run(self, options: &Options) -> Result<()> {
        let is_piped = self.file == Path::new("-");
        if is_piped && std::io::stdout().is_terminal() {
            bail!("a backup is not for a terminal; name a file, or redirect it");
        }
        let directory = DataDir::of_database(options, "backup")?;
        let keys = directory.key_file(options);
        if matches!(keys, KeyFile::IfEncrypted(_)) {
            // Credentials in the clear are sealed on their way out, with a key that is then made there.
            directory.create()?;
        }
        let database = Database::existing(&directory.database(options)?, keys.clone()).await?;
        let backup = database.backup().await;
        database.close().await;
        let backup = backup?;
        let bytes = backup.to_bytes().context("cannot make the backup")?;

        let contents = backup.contents().unwrap_or_else(|| "nothing yet".into());
        let mut lines = vec![format!("Backed up {}: {contents}.", database.name())];
        if let Some((id, path)) = backup.key_id().zip(keys.path()) {
            lines.push(format!(
                "Its credentials need the key {id}. Keep a copy of {}, apart from it.",
                path.display()
            ));
        }
        if is_piped {
            let mut out = std::io::stdout().lock();
            out.write_all(&bytes).and_then(|()| out.flush()).context("cannot write to standard output")?;
            output::note(lines.join("\n"));
            return Ok(());
        }
        write_whole(&self.file, &bytes).with_context(|| format!("cannot write {}", self.file.display()))?;
        let result = json!({
            "bytes": bytes.len(),
            "created_at": backup.created_at,
            "schema_version": backup.schema,
            "key_id": backup.key_id(),
        });
        options.output.print(&result, || lines.join("\n"))
    }
}

/// Writes a file that only its owner can read, whole or not at all.
fn write_whole(path: &Path, bytes: &[u8]) -> Result<()> {
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    if let Ok(old) = path.metadata() {
        if !old.is_file() {
            bail!("it is not a regular file; - writes to standard output");
        }
        // A slip of the hand must not cost the database, the key or a kubeconfig.
        let mut opening = Vec::new();
        File::open(&path)?.take(OPENING_LEN as u64).read_to_end(&mut opening)?;
        if !opening.is_empty() && check_opening(&opening).is_err() {
            bail!("it exists and is not a backup; choose another name");
        }
    }
    let directory = path.parent().unwrap_or(&path);
    let opened = File::open(directory)?;
    let mut draft = tempfile::Builder::new().prefix(".nodeherd-backup-").tempfile_in(directory)?;
    draft.as_file_mut().write_all(bytes)?;
    draft.as_file().sync_all()?;
    draft.persist(&path)?;
    Ok(opened.sync_all()?)
}
