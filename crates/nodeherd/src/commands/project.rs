//! `project`.

use anyhow::Result;
use clap::Subcommand;
use http::Method;
use nodeherd_core::hosts::Config;
use nodeherd_wire::flags;
use nodeherd_wire::lxd::{ProjectBody, url};
use serde_json::json;

use crate::client::Client;
use crate::consent::ConsentArgs;
use crate::output::{self, Format};

#[derive(Subcommand)]
pub enum Command {
    /// Create a project
    Create {
        /// Its name
        name: String,
        /// A setting; repeatable
        #[arg(short, long, value_name = "KEY=VALUE")]
        config: Vec<String>,
        /// Free text
        #[arg(long)]
        description: Option<String>,
        #[command(flatten)]
        consent: ConsentArgs,
    },
    /// Show a project
    Show {
        /// Its name
        name: String,
    },
    /// List the projects
    List,
    /// Delete a project that nothing uses
    Delete {
        /// Its name
        name: String,
        #[command(flatten)]
        consent: ConsentArgs,
    },
    /// Change settings, such as restricted=true restricted.cluster.groups=a,b
    Set {
        /// The project's name
        name: String,
        /// The settings
        #[arg(required = true, value_name = "KEY=VALUE")]
        settings: Vec<String>,
        #[command(flatten)]
        consent: ConsentArgs,
    },
    /// Remove settings
    Unset {
        /// The project's name
        name: String,
        /// The keys
        #[arg(required = true)]
        keys: Vec<String>,
        #[command(flatten)]
        consent: ConsentArgs,
    },
}

impl Command {
    pub async fn run(self, client: &Client, format: Format) -> Result<()> {
        let path = |name: &str| url(&["projects", name]);
        let pairs = |settings: &[String]| flags::pairs(settings.iter().map(String::as_str));
        match self {
            Self::Create { name, config, description, consent } => {
                consent
                    .writer(client, format)
                    .lxd_write(
                        Method::POST,
                        "/1.0/projects",
                        json!({"name": name, "description": description, "config": pairs(&config)?}),
                    )
                    .await
            }
            Self::Show { name } => format.print_record(&client.lxd_get::<ProjectBody>(&path(&name)).await?.0),
            Self::List => {
                let (projects, _) = client.lxd_get::<Vec<ProjectBody>>("/1.0/projects?recursion=1").await?;
                let rows = projects.iter().cloned().map(|project| {
                    let setting = |key: &str, default: &str| {
                        project.config.get(key).map_or(default, String::as_str).to_owned()
                    };
                    let groups = setting("restricted.cluster.groups", "(all)");
                    let restricted = setting("restricted", "false");
                    [project.name, restricted, groups, project.used_by.len().to_string(), project.description]
                });
                format.print(&projects, || {
                    output::table(["NAME", "RESTRICTED", "GROUPS", "INSTANCES", "DESCRIPTION"], rows)
                })
            }
            Self::Delete { name, consent } => {
                consent.writer(client, format).lxd_write(Method::DELETE, &path(&name), json!({})).await
            }
            Self::Set { name, settings, consent } => {
                consent
                    .writer(client, format)
                    .lxd_write(Method::PATCH, &path(&name), json!({"config": pairs(&settings)?}))
                    .await
            }
            Self::Unset { name, keys, consent } => {
                let config: Config = keys.into_iter().map(|key| (key, String::new())).collect();
                consent
                    .writer(client, format)
                    .lxd_write(Method::PATCH, &path(&name), json!({"config": config}))
                    .await
            }
        }
    }
}
