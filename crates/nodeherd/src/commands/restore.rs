//! `restore`.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use futures::future::OptionFuture;
use nodeherd_control::{Clock, Control};
use nodeherd_core::change::Permit;
use nodeherd_core::hosts::Fleet;
use nodeherd_core::model::access::Consent;
use nodeherd_core::model::cluster::ClusterState;
use nodeherd_store::backup::{Backup, LARGEST, OPENING_LEN, check_opening};
use nodeherd_store::{Database, Error, KeyError, Store};
use serde_json::json;

use super::key::{audited, losses};
use crate::consent::{ConsentArgs, agree_to, end_dry_run};
use crate::data_dir::{Access, DataDir};
use crate::manifests::Manifests;
use crate::options::Options;
use crate::output::{self, Format};
use crate::plan_text;

#[derive(clap::Args)]
pub struct Args {
    /// The backup, or - for standard input
    file: PathBuf,

    /// Replace what the database holds. A running server then brings nodes and machines back to the backup
    #[arg(long)]
    replace: bool,

    /// Go on although the backup's key is lost, and leave out the credentials that it sealed
    #[arg(long)]
    lost_key: bool,
    #[command(flatten)]
    consent: ConsentArgs,
}

fn read(mut from: impl Read) -> Result<Backup> {
    let mut bytes = Vec::new();
    from.by_ref().take(OPENING_LEN as u64).read_to_end(&mut bytes)?;
    check_opening(&bytes)?;
    from.take(LARGEST as u64).read_to_end(&mut bytes)?;
    Ok(Backup::parse(&bytes)?)
}

/// The store's own advice is about a database, and here it is the backup that lacks its key.
fn for_a_backup(error: Error) -> anyhow::Error {
    match error {
        Error::Key(KeyError::Missing(path, id) | KeyError::Wrong(path, id)) => anyhow::anyhow!(
            "its credentials need the key {id}, which is not in {}; name the right file with --key-file, \
             or pass --lost-key to restore all the rest",
            path.display()
        ),
        other => other.into(),
    }
}

/// The clusters and hosts that a restore replaces. What cannot be read, as after the loss of its key, is not in force.
async fn stored(database: &Database) -> (Vec<Arc<ClusterState>>, Arc<Fleet>) {
    let Ok(copy) = Box::pin(database.copy()).await else { return Default::default() };
    (copy.clusters().await.unwrap_or_default(), copy.fleet().await.unwrap_or_default())
}

impl Args {
    /// Plans what a server would make of the backup, and asks about any hazard. `backup` is a store that holds it.
    async fn admit(&self, backup: Store, database: Option<&Database>, format: Format) -> Result<Permit> {
        // A restore may be all that can be done while the clusters are down, so with --yes none is contacted.
        if self.consent.first() == Consent::Yes {
            return Ok(nodeherd_core::change::admit(Vec::new(), None, &Consent::Yes)?);
        }
        let (clusters, hosts) = OptionFuture::from(database.map(stored)).await.unwrap_or_default();
        let control = Control::start(backup, None, Clock::system()).await?;
        let mut consent = self.consent.first();
        loop {
            match Box::pin(control.changes.admit_restore(&clusters, &hosts, &consent)).await {
                Ok((permit, preview)) => {
                    let was_shown = matches!(consent, Consent::Ask(Some(_)));
                    if !preview.clusters.is_empty() && self.replace && !was_shown {
                        output::note(plan_text::render(&preview.into()));
                    }
                    return Ok(permit);
                }
                Err(nodeherd_control::Error::DryRun(preview)) => {
                    return Err(end_dry_run(&(*preview).into(), format));
                }
                Err(nodeherd_control::Error::Unagreed(preview)) => {
                    consent = agree_to((*preview).into(), &Manifests::default(), format).await?;
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// The same for the database that the options name, which need not exist.
    async fn admit_into(&self, backup: Store, directory: &DataDir, options: &Options) -> Result<Permit> {
        let database =
            match Database::existing(&directory.database(options)?, directory.key_file(options)).await {
                Err(Error::Absent(_)) => return self.admit(backup, None, options.output).await,
                database => database?,
            };
        let permit = match database.contents().await?.filter(|_| !self.replace) {
            Some(contents) => Err(Error::Occupied(contents))
                .with_context(|| format!("cannot restore into {}", database.name())),
            None => self.admit(backup, Some(&database), options.output).await,
        };
        database.close().await;
        permit
    }
    pub async fn run(self, options: &Options) -> Result<()> {
        let directory = DataDir::of_database(options, "restore")?;
        let is_piped = self.file == Path::new("-");
        let keys = directory.key_file(options);
        let name = if is_piped { "standard input".into() } else { self.file.display().to_string() };
        let cannot = || format!("cannot restore {name}");
        let backup = if is_piped {
            read(std::io::stdin().lock())
        } else {
            File::open(&self.file).map_err(Into::into).and_then(read)
        };
        let backup = backup.with_context(cannot)?;
        let created_at = backup.created_at;
        let contents = backup.contents().unwrap_or_else(|| "nothing".into());
        let prepared = Box::pin(backup.prepare(keys.clone(), self.lost_key)).await;
        let prepared = prepared.map_err(for_a_backup).with_context(cannot)?;

        let copy = Box::pin(prepared.copy(keys.clone())).await?;
        let permit = Box::pin(self.admit_into(copy, &directory, options)).await?;
        let database = Database::connect(&directory.location(options, Access::Write)?, keys).await?;
        let restored = audited("restore", database.restore(prepared, &permit, self.replace)).await;
        database.close().await;
        let restored = restored.with_context(|| format!("cannot restore into {}", database.name()))?;
        let result = json!({
            "created_at": created_at,
            "key_id": restored.key_id,
            "lost": restored.lost,
        "still_revoked": restored.revoked,
            "needs_restart": restored.needs_restart,
        });
        options.output.print(&result, || {
            let mut lines =
                vec![format!("Restored the backup of {created_at:.0} into {}: {contents}.", database.name())];
            lines.push(match &restored.key_id {
                Some(id) => format!("Every nodeherd that uses it needs the key {id}."),
                None => "It is not encrypted.".into(),
            });
            lines.extend((!restored.lost.is_empty()).then(|| losses(&restored.lost)));
            if !restored.revoked.is_empty() {
                lines.push(format!(
                    "These tokens have been revoked since, and stay revoked: {}.",
                    restored.revoked.join(", ")
                ));
            }
            if restored.needs_restart {
                lines.push("Restart its servers: the installation's name or certificate has changed.".into());
            }
            lines.join("\n")
        })
    }
}
