//! `--dry-run` and `--yes`, and the one way in which a command writes.
//!
//! ```text
//! send, with `ask` --no hazard--> done
//!       '--hazards--> show the plan, ask --yes--> send again, with those hazards agreed
//! ```

use std::io::IsTerminal;

use anyhow::{Result, bail};
use http::Method;
use nodeherd_core::model::access::Consent;
use nodeherd_wire::v1::Plan;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::client::{Answer, Call, Client};
use crate::data_dir::Access;
use crate::manifests::Manifests;
use crate::output::{self, Format};
use crate::{plan_output, plan_text};

/// The flags of every command that changes something.
#[derive(clap::Args, Clone, Copy)]
#[command(about = None, long_about = None)]
pub struct ConsentArgs {
    /// Show what would happen, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Do not ask before a change that can do harm
    #[arg(short, long)]
    pub yes: bool,
}

/// Ends a command whose dry run has been printed. It is no failure.
#[derive(Debug, thiserror::Error)]
#[error("it is a dry run")]
pub struct DryRunEnded;

impl ConsentArgs {
    /// For a step that follows from a change which has been agreed to.
    pub const AGREED: Self = Self { dry_run: false, yes: true };

    /// What the first try of a change says to hazards.
    pub fn first(self) -> Consent {
        if self.dry_run {
            Consent::DryRun
        } else if self.yes {
            Consent::Yes
        } else {
            Consent::Ask(None)
        }
    }

    /// A dry run leaves no data directory behind.
    pub fn access(self) -> Access {
        if self.dry_run { Access::Read } else { Access::Write }
    }

    pub fn writer(self, client: &Client, format: Format) -> Writer<'_> {
        Writer { client, flags: self, format, manifests: None }
    }
}

/// Prints the plan of a dry run, and gives the error that ends the command.
pub fn end_dry_run(plan: &Plan, format: Format) -> anyhow::Error {
    if let Err(error) = plan_output::show(plan, &Manifests::default(), format) {
        return error;
    }
    output::note("This was a dry run, and nothing was written.");
    DryRunEnded.into()
}

/// Shows a plan that has hazards, and returns the user's agreement to them.
pub async fn agree_to(plan: Plan, manifests: &Manifests, format: Format) -> Result<Consent> {
    if format == Format::Table || !std::io::stdin().is_terminal() {
        plan_output::show(&plan, manifests, format)?;
    } else {
        // Standard output is for the one document that the change returns.
        output::note(plan_text::render(&plan));
    }
    let each = plan.clusters.iter().flat_map(|cluster| {
        cluster.holds.iter().map(|harm| format!("\n  in {}, {}", cluster.name, harm.message))
    });
    let stops = (!plan.stops.is_empty()).then(|| format!("\n  it stops {}", plan.stops.join(", ")));
    let each = each.chain(stops);
    confirm(&format!("this can do harm:{}", each.collect::<String>())).await?;
    Ok(Consent::Ask(plan.agreement))
}

/// Fails unless the user, on a terminal, accepts what a `warning` says.
pub async fn confirm(warning: &str) -> Result<()> {
    if !std::io::stdin().is_terminal() {
        bail!("{warning}\nNothing was written. There is no terminal to ask on, so pass --yes to go ahead");
    }
    output::note(format_args!("Careful: {warning}\nGo ahead? [y/N]"));
    let answer = tokio::task::spawn_blocking(|| std::io::stdin().lines().next().transpose()).await??;
    if !matches!(answer.unwrap_or_default().trim().to_lowercase().as_str(), "y" | "yes") {
        bail!("not confirmed; nothing was written");
    }
    Ok(())
}

/// Sends changes with the user's answer to their hazards.
#[derive(Clone, Copy)]
pub struct Writer<'a> {
    pub client: &'a Client,
    flags: ConsentArgs,
    format: Format,
    /// The files that the change comes from, for the lines of its warnings.
    manifests: Option<&'a Manifests>,
}

impl<'a> Writer<'a> {
    pub fn of_files(self, manifests: &'a Manifests) -> Self {
        Self { manifests: Some(manifests), ..self }
    }

    pub async fn send<T: DeserializeOwned>(
        self,
        method: Method,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T> {
        self.write(Call::new(method, path, body)?).await?.answer.parse()
    }

    pub async fn delete(self, path: &str) -> Result<()> {
        self.write(Call::bare(Method::DELETE, path)).await.map(drop)
    }

    /// Writes in LXD's dialect; with an ETag, only if the record still has it.
    pub async fn lxd<T: DeserializeOwned + Default>(
        self,
        method: Method,
        path: &str,
        body: &impl Serialize,
        etag: Option<&str>,
    ) -> Result<T> {
        self.write(Call { etag, ..Call::new(method, path, body)? }).await?.answer.parse_lxd()
    }

    /// Writes in LXD's dialect, where the answer tells nothing.
    pub async fn lxd_write(self, method: Method, path: &str, body: Value) -> Result<()> {
        self.lxd::<Value>(method, path, &body, None).await.map(drop)
    }

    /// Sends a change until it is stored or turned down. The user is asked anew if its hazards change meanwhile.
    pub async fn write(self, call: Call<'_>) -> Result<Written> {
        if self.client.is_mirror {
            bail!(
                "as a plugin, this command can only read; change objects with kubectl, or name the server with --server"
            );
        }
        let mut consent = self.flags.first();
        if consent != Consent::Yes && !self.client.judges_changes().await? {
            bail!(
                "the server is older than this command, and would carry the change out unseen; upgrade it, or pass only --yes"
            );
        }
        let no_files = Manifests::default();
        let mut was_shown = false;
        loop {
            let answer = self.client.exchange(&call, &consent).await?;
            let Some(plan) = answer.plan_instead()? else { return Ok(Written { answer, was_shown }) };
            if consent == Consent::DryRun {
                return Err(end_dry_run(&plan, self.format));
            }
            consent = agree_to(plan, self.manifests.unwrap_or(&no_files), self.format).await?;
            was_shown = self.format == Format::Table;
        }
    }
}

/// A change that has been stored.
pub struct Written {
    pub answer: Answer,
    /// Whether its plan is on standard output already.
    pub was_shown: bool,
}
