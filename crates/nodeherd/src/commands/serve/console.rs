//! The flags of the web console.

use std::sync::Arc;

use nodeherd_api::{Api, HostName};
use nodeherd_control::Control;

#[derive(clap::Args)]
pub struct Console {
    /// A name by which browsers reach the console, besides loopback and the server's own URL; repeatable
    #[arg(long, value_name = "NAME")]
    console_host: Vec<HostName>,

    /// Serve no web console
    #[arg(long, conflicts_with = "console_host")]
    no_console: bool,
}

impl Console {
    /// The API of a server that others reach at `url`, with its console.
    pub fn api(&self, control: Arc<Control>, url: &str) -> Api {
        let api = Api::new(control);
        if self.no_console {
            return api;
        }
        tracing::info!("the console is at {url}/console; `nodeherd console` prints a link that signs in");
        api.with_console(nodeherd_api::Console { url: url.into(), hosts: self.console_host.clone() })
    }
}
