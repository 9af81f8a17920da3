//! `token`.

use anyhow::Result;
use clap::Subcommand;
use http::Method;
use nodeherd_wire::v1::{TokenBody, TokenList, TokenPost};

use crate::client::{Client, path};
use crate::consent::ConsentArgs;
use crate::output::{self, Format};

#[derive(Subcommand)]
pub enum Command {
    /// Make a token and print it, this once
    Create {
        /// The name to know it by
        name: String,
        /// The one project that it reaches [default: all]
        #[arg(long)]
        project: Option<String>,
        /// Let it only read and plan
        #[arg(long)]
        read_only: bool,
        /// Make it for `lxc remote add NAME TOKEN`; it needs a server with --listen-tls
        #[arg(long)]
        lxc: bool,
        #[command(flatten)]
        consent: ConsentArgs,
    },
    /// List the tokens
    List,
    /// Make a token stop working
    Revoke {
        /// Its name
        name: String,
        #[command(flatten)]
        consent: ConsentArgs,
    },
}

impl Command {
    pub async fn run(self, client: &Client, format: Format) -> Result<()> {
        match self {
            Self::Create { name, project, read_only, lxc, consent } => {
                let body = TokenPost { name, project, read_only: Some(read_only), lxc: Some(lxc) };
                let token: TokenBody =
                    consent.writer(client, format).send(Method::POST, "/v1/tokens", &body).await?;
                format.print(&token, || token.token.clone().unwrap_or_default())
            }
            Self::List => {
                let TokenList { tokens } = client.get("/v1/tokens").await?;
                let rows = tokens.iter().cloned().map(|token| {
                    let access = if token.read_only { "read-only" } else { "read-write" };
                    [
                        token.name,
                        token.project.unwrap_or_else(|| "(all)".into()),
                        access.into(),
                        match token.cluster.zip(token.expires_at) {
                            Some((cluster, expiry)) => format!("{} of {cluster}, until {expiry}", token.kind),
                            None => token.kind,
                        },
                        token.created_at,
                    ]
                });
                format
                    .print(&tokens, || output::table(["NAME", "PROJECT", "ACCESS", "KIND", "CREATED"], rows))
            }
            Self::Revoke { name, consent } => {
                consent.writer(client, format).delete(&path(&["tokens", &name])).await?;
                output::note(format_args!("Token {name} is revoked."));
                Ok(())
            }
        }
    }
}
