//! The flags that every command takes.

use std::path::PathBuf;

use clap::Args;

use crate::kubeconfig::Kubeconfig;
use crate::output::Format;

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub struct Options {
    /// Where the database, socket and admin token live [default: ~/.local/share/nodeherd]
    #[arg(long, global = true, env = "NODEHERD_DATA_DIR", value_name = "DIR")]
    pub data_dir: Option<PathBuf>,

    /// A postgres:// or sqlite:// URL, in place of the database in the data directory
    #[arg(long, global = true, env = "NODEHERD_DATABASE_URL", hide_env_values = true, value_name = "URL")]
    pub database_url: Option<String>,

    /// The key that encrypts stored credentials, made if need be [default: nodeherd.key in the data
    /// directory; with --database-url, a file has to be named before a credential is stored]
    #[arg(long, global = true, env = "NODEHERD_KEY_FILE", value_name = "FILE")]
    pub key_file: Option<PathBuf>,

    /// The URL of a remote server
    #[arg(long, global = true, env = "NODEHERD_SERVER", hide_env_values = true, value_name = "URL")]
    pub server: Option<reqwest::Url>,

    /// A file that holds the token for --server
    #[arg(long, global = true, env = "NODEHERD_TOKEN_FILE", value_name = "FILE")]
    pub token_file: Option<PathBuf>,

    /// The certificate to trust for --server, such as its server.crt
    #[arg(long, global = true, env = "NODEHERD_CA_FILE", value_name = "FILE")]
    pub ca_file: Option<PathBuf>,

    /// How to print results
    #[arg(short, long, global = true, value_enum, default_value_t, value_name = "FORMAT")]
    pub output: Format,
    /// As a kubectl plugin: the cluster that kubectl would use.
    #[arg(skip)]
    pub plugin: Option<Kubeconfig>,
}
