//! `history` and `undo` of groups and rules, and `audit`.

use anyhow::Result;
use nodeherd_wire::v1::{ApplyRequest, AuditList, RevisionAction, RevisionList, UndoBody};

use super::apply::ApplyFlags;
use crate::client::Client;
use crate::manifests::Manifests;
use crate::output::{self, Format};

/// The most differences of one revision that a table shows.
const SHOWN: usize = 20;
const PAGE: usize = 1000;

/// Prints the revisions at `path`, the latest last. `is_mixed` says that they are of a whole cluster.
pub async fn show(client: &Client, path: &str, is_mixed: bool, format: Format) -> Result<()> {
    let RevisionList { revisions } = client.get(&format!("{path}/history")).await?;
    let rows = revisions.iter().rev().map(|revision| {
        let mut lines =
            Vec::from_iter((revision.action != RevisionAction::Changed).then(|| revision.action.to_string()));
        if !matches!(revision.action, RevisionAction::Deleted | RevisionAction::Released) {
            lines.extend(revision.differences.iter().take(SHOWN).map(ToString::to_string));
            let more = revision.differences.len().saturating_sub(SHOWN);
            lines.extend((more > 0).then(|| format!("and {more} more; -o json has them all")));
        }
        let number = if is_mixed {
            format!("{} {}", revision.owner, revision.revision)
        } else {
            revision.revision.to_string()
        };
        [number, revision.at.clone(), revision.by.clone(), lines.join("\n")]
    });
    format.print(&revisions, || output::table(["REVISION", "WHEN", "BY", "WHAT"], rows))
}

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
#[group(skip)]
pub struct Undo {
    /// The revision to go back to [default: the latest that differs from the present one]
    #[arg(long, value_name = "NUMBER")]
    to: Option<u64>,

    #[command(flatten)]
    flags: ApplyFlags,
}

impl Undo {
    /// Applies an earlier revision of the group or rule at `path`, as if it came from a file.
    pub async fn run(self, client: &Client, path: &str, format: Format) -> Result<()> {
        let to = self.to.map(|number| format!("?to={number}")).unwrap_or_default();
        let UndoBody { revision, object } = client.get(&format!("{path}/undo{to}")).await?;
        let request = ApplyRequest { objects: vec![object], ..ApplyRequest::default() };
        let mood = if self.flags.consent.dry_run { " would do this" } else { "" };
        output::note(format_args!("Going back to revision {revision}{mood}."));
        self.flags.apply(client, &Manifests::default(), &request, format).await
    }
}

#[derive(clap::Args)]
pub struct Audit {
    /// How many of the latest entries to show
    #[arg(long, default_value_t = 50, value_name = "COUNT")]
    limit: usize,

    /// Only entries with a lower id
    #[arg(long, value_name = "ID")]
    before: Option<u64>,
}

impl Audit {
    pub async fn run(self, client: &Client, format: Format) -> Result<()> {
        let mut entries = Vec::new();
        let mut before = self.before;
        while entries.len() < self.limit {
            let size = PAGE.min(self.limit - entries.len());
            let earlier = before.map(|id| format!("&before={id}")).unwrap_or_default();
            let page: AuditList = client.get(&format!("/v1/audit?limit={size}{earlier}")).await?;
            before = page.entries.last().map(|entry| entry.id).filter(|_| page.entries.len() == size);
            entries.extend(page.entries);
            if before.is_none() {
                break;
            }
        }
        let rows =
            entries.iter().rev().cloned().map(|entry| {
                [entry.id.to_string(), entry.at, entry.by, entry.action, entry.changes.join("\n")]
            });
        format.print(&entries, || output::table(["ID", "WHEN", "BY", "REQUEST", "CHANGES"], rows))
    }
}
