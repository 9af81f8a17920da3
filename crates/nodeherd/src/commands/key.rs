//! `key`.

use anyhow::{Result, bail};
use nodeherd_core::doctor::Encryption;
use nodeherd_core::history::Actor;
use nodeherd_core::model::text::count;
use nodeherd_core::preview::Preview;
use nodeherd_store::{Database, KeyError, Store};
use serde_json::json;

use crate::client::local_user;
use crate::consent::{ConsentArgs, confirm, end_dry_run};
use crate::data_dir::{Access, DataDir};
use crate::options::Options;
use crate::output::{Format, table};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show the ids of the keys in the key file, and which is in use
    Show,
    /// Encrypt every credential with a new key, while servers run. Old keys stay in the file, for backups
    Rotate {
        /// Use this key of the file, and make none
        #[arg(long, value_name = "ID")]
        to: Option<String>,
        #[command(flatten)]
        consent: ConsentArgs,
    },
    /// Add a key to the file without using it, so that the file can be copied to other replicas first
    Add(ConsentArgs),
    /// Give up a lost key: delete the credentials that it sealed, keep all else, and take a new key
    Reset(ConsentArgs),
}

/// Puts what some work writes down to a command, in the audit log.
pub(super) async fn audited<T>(command: &str, work: impl Future<Output = T>) -> T {
    let name = local_user().map_or("local".into(), |user| format!("local/{user}"));
    let actor = Actor { name, action: format!("nodeherd {command}"), request_id: None };
    nodeherd_store::acting(actor, Box::pin(work)).await.0
}

/// Says which credentials are gone, and how to give them again.
pub(super) fn losses(lost: &[String]) -> String {
    format!(
        "These are gone:\n  {}\nGive them again with `nodeherd apply`, `cluster add` and `host add`; `nodeherd doctor` shows what is left to do.",
        lost.join("\n  ")
    )
}

impl Args {
    pub async fn run(self, options: &Options) -> Result<()> {
        let directory = DataDir::of_database(options, "key")?;
        let format = options.output;
        let database = Database::existing(&directory.database(options)?, directory.key_file(options)).await?;
        let outcome = match self.command {
            Command::Show => show(&database, format).await,
            Command::Reset(consent) => reset(&database, consent, format).await,
            Command::Add(consent) if consent.dry_run => rehearse(&database, None, false, format).await,
            Command::Rotate { to, consent } if consent.dry_run => rehearse(&database, to, true, format).await,
            Command::Add(_) => add(&directory.store(options, Access::Write).await?, format).await,
            Command::Rotate { to, .. } => {
                rotate(&directory.store(options, Access::Write).await?, to.as_deref(), format).await
            }
        };
        database.close().await;
        outcome
    }
}

async fn show(database: &Database, format: Format) -> Result<()> {
    let facts = Box::pin(database.copy()).await?.key_facts().await?;
    let in_use = if let Encryption::On(id) = &facts.encryption { Some(id) } else { None };
    let result = json!({
        "file": facts.file,
        "keys": facts.keys,
        "in_use": in_use,
        "credentials": facts.credentials,
        "in_the_clear": facts.in_the_clear,
    });
    format.print(&result, || {
        let position = facts.keys.iter().position(|id| Some(id) == in_use);
        let row = |(index, id): (usize, &String)| {
            let used = match position {
                Some(position) if index == position => "in use",
                Some(position) if index < position => "kept for backups",
                _ => "not in use",
            };
            [id.clone(), used.into()]
        };
        let all = count(facts.credentials, "credential");
        let file = facts.file.as_deref().unwrap_or_default();
        let summary = format!("{} holds {all}, {} in the clear.", database.name(), facts.in_the_clear);
        match &facts.keys[..] {
            [] => format!("{summary}\nThere is no key in {file}."),
            keys => format!(
                "{summary}\nThe keys in {file}:\n\n{}",
                table(["KEY", "STATE"], keys.iter().enumerate().map(row))
            ),
        }
    })?;
    facts.fault.map_or(Ok(()), |fault| bail!(fault))
}

/// The dry run of taking the key `to` or adding one, and of encrypting with it if it `rotates`.
async fn rehearse(database: &Database, to: Option<String>, rotates: bool, format: Format) -> Result<()> {
    let facts = Box::pin(database.copy()).await?.key_facts().await?;
    if let Some(fault) = facts.fault {
        bail!(fault);
    }
    if facts.encryption == Encryption::Off {
        bail!(KeyError::Unnamed);
    }
    let file = facts.file.unwrap_or_default();
    let mut changes = match &to {
        Some(id) if !facts.keys.contains(id) => bail!(KeyError::NoSuchKey(file.into(), id.clone())),
        Some(_) => Vec::new(),
        None => vec![format!("add a key to {file}")],
    };
    let key = to.map_or("that key".into(), |id| format!("the key {id}"));
    changes.extend(rotates.then(|| format!("encrypt {} with {key}", count(facts.credentials, "credential"))));
    Err(end_dry_run(&Preview { changes, ..Preview::default() }.into(), format))
}

async fn add(store: &Store, format: Format) -> Result<()> {
    let id = store.add_key().await;
    store.close().await;
    let id = id?;
    format.print(&json!({"id": id}), || {
        format!("Added the key {id}. Once every replica has the file, run `nodeherd key rotate --to {id}`.")
    })
}

async fn rotate(store: &Store, to: Option<&str>, format: Format) -> Result<()> {
    let rotation = audited("key rotate", store.rotate_key(to)).await;
    store.close().await;
    let rotation = rotation?;
    format.print(
        &json!({"from": rotation.from, "to": rotation.to, "credentials": rotation.credentials}),
        || {
            let credentials = count(rotation.credentials, "credential");
            format!(
                "Encrypted {credentials} with the key {}. Copy the key file anew to where you keep it.",
                rotation.to
            )
        },
    )
}

async fn reset(database: &Database, consent: ConsentArgs, format: Format) -> Result<()> {
    let Some(lost) = database.reset_key(false).await? else {
        bail!(
            "every credential can be read, so there is nothing to reset; `nodeherd key rotate` changes the key"
        );
    };
    if consent.dry_run {
        let changes = ["give up the key".to_owned()]
            .into_iter()
            .chain(lost.iter().map(|what| format!("delete for good: {what}")));
        return Err(end_dry_run(
            &Preview { changes: changes.collect(), ..Preview::default() }.into(),
            format,
        ));
    }
    if !consent.yes {
        confirm(&format!(
            "this would give up the key, and delete for good {}:\n{}A backup made now keeps them, should the key turn up.",
            count(lost.len(), "credential"),
            lost.iter().flat_map(|what| ["  ", what, "\n"]).collect::<String>()
        )).await?;
    }
    let lost = audited("key reset", database.reset_key(true)).await?.unwrap_or_default();
    format.print(&json!({"lost": lost}), || {
        if lost.is_empty() { "The key is reset.".into() } else { losses(&lost) }
    })
}
