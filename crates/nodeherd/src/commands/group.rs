//! `group`: host groups, with the arguments of `lxc cluster group`.

use anyhow::{Result, bail};
use clap::{Args, Subcommand};
use http::{Method, StatusCode};
use nodeherd_wire::lxd::{GroupBody, HostBody, url};
use serde_json::{Value, json};

use super::host;
use crate::client::{Client, Refusal};
use crate::consent::ConsentArgs;
use crate::editor;
use crate::output::{self, Format};

/// How often a change to a host's groups is tried, where others keep changing them first.
const ATTEMPTS: usize = 20;

#[derive(Subcommand)]
pub enum Command {
    /// Create a host group
    Create {
        /// Its name
        name: String,
        /// Free text
        #[arg(long)]
        description: Option<String>,
        #[command(flatten)]
        consent: ConsentArgs,
    },
    /// Delete a host group
    Delete {
        /// Its name
        name: String,
        #[command(flatten)]
        consent: ConsentArgs,
    },
    /// Show a host group
    Show {
        /// Its name
        name: String,
    },
    /// Change a host group in $EDITOR, or from YAML on standard input
    Edit {
        /// Its name
        name: String,
        #[command(flatten)]
        consent: ConsentArgs,
    },
    /// Replace all of a host's groups
    Assign(Membership),
    /// Put a host in more groups
    Add(Membership),
    /// Take a host out of groups
    Remove(Membership),
    /// Rename a host group
    Rename {
        /// Its name
        name: String,
        /// Its new name
        new_name: String,
        #[command(flatten)]
        consent: ConsentArgs,
    },
    /// List the host groups
    List,
}

#[derive(Args)]
pub struct Membership {
    /// The host's name
    host: String,
    /// The names of groups
    #[arg(value_name = "GROUP,...")]
    groups: String,
    #[command(flatten)]
    consent: ConsentArgs,
}

fn path(name: &str) -> String {
    url(&["cluster", "groups", name])
}

impl Membership {
    /// Gives the host the groups that `change` makes of its present ones and of those named.
    async fn change(
        &self,
        client: &Client,
        format: Format,
        change: impl Fn(Vec<String>, Vec<String>) -> Result<Vec<String>>,
    ) -> Result<()> {
        let named: Vec<_> =
            self.groups.split(',').map(str::trim).filter(|name| !name.is_empty()).map(String::from).collect();
        let path = host::path(&self.host);
        for _ in 0..ATTEMPTS {
            let (host, etag) = client.lxd_get::<HostBody>(&path).await?;
            let body = json!({"groups": change(host.groups, named.clone())?});
            match self
                .consent
                .writer(client, format)
                .lxd::<Value>(Method::PATCH, &path, &body, etag.as_deref())
                .await
            {
                Err(error)
                    if error.downcast_ref().is_some_and(|refusal: &Refusal| {
                        refusal.status == StatusCode::PRECONDITION_FAILED
                    }) => {}
                outcome => return outcome.map(drop),
            }
        }
        bail!("others keep changing host {}; try again", self.host)
    }
}

impl Command {
    pub async fn run(self, client: &Client, format: Format) -> Result<()> {
        match self {
            Self::Create { name, description, consent } => {
                consent
                    .writer(client, format)
                    .lxd_write(
                        Method::POST,
                        "/1.0/cluster/groups",
                        json!({"name": name, "description": description}),
                    )
                    .await
            }
            Self::Delete { name, consent } => {
                consent.writer(client, format).lxd_write(Method::DELETE, &path(&name), json!({})).await
            }
            Self::Show { name } => format.print_record(&client.lxd_get::<GroupBody>(&path(&name)).await?.0),
            Self::Edit { name, consent } => {
                editor::edit(consent.writer(client, format), &path(&name), &["description", "members"]).await
            }
            Self::Assign(membership) => membership.change(client, format, |_, named| Ok(named)).await,
            Self::Add(membership) => {
                membership.change(client, format, |present, named| Ok([present, named].concat())).await
            }
            Self::Remove(membership) => {
                let without = |present: Vec<String>, named: Vec<String>| match named
                    .iter()
                    .find(|name| !present.contains(name))
                {
                    Some(name) => bail!("host {} is not in the group {name}", membership.host),
                    None => Ok(present.into_iter().filter(|name| !named.contains(name)).collect()),
                };
                membership.change(client, format, without).await
            }
            Self::Rename { name, new_name, consent } => {
                consent
                    .writer(client, format)
                    .lxd_write(Method::POST, &path(&name), json!({"name": new_name}))
                    .await
            }
            Self::List => {
                let (groups, _) = client.lxd_get::<Vec<GroupBody>>("/1.0/cluster/groups?recursion=1").await?;
                let rows = groups.iter().cloned().map(|group| {
                    [group.name, group.members.join(","), group.used_by.len().to_string(), group.description]
                });
                format.print(&groups, || output::table(["NAME", "HOSTS", "USED BY", "DESCRIPTION"], rows))
            }
        }
    }
}
