//! `console`.

use anyhow::{Result, ensure};
use nodeherd_wire::v1::SignInLink;

use super::with_client;
use crate::data_dir::Access;
use crate::options::Options;
use crate::output;

#[derive(clap::Args)]
pub struct Args {}

impl Args {
    pub async fn run(self, options: &Options) -> Result<()> {
        let mut link: SignInLink = with_client(options, Access::Read, async |client| {
            ensure!(
                !client.is_in_process(),
                "no server runs on this data directory; start `nodeherd serve`, or name one with --server"
            );
            client.preview("/v1/sign-in", &serde_json::json!({})).await
        })
        .await?;
        // Through a tunnel or a proxy, the server's own URL may be out of the user's reach.
        if let Some(server) = &options.server {
            link.url = format!("{}{}", server.origin().ascii_serialization(), link.path);
        }
        options.output.print(&link, || link.url.clone())?;
        output::note(format_args!("It signs in with your rights, once, until {}.", link.expires_at));
        Ok(())
    }
}
