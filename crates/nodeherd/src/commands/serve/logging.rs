//! How a server logs.

use tracing::Level;

use crate::output::{start_json_logging, start_logging};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(clap::Args)]
pub struct Logging {
    /// error, warn, info or debug, which logs each read and each write to a node
    #[arg(long, default_value = "info", env = "NODEHERD_LOG", value_name = "LEVEL")]
    log_level: Level,

    /// How to write the log
    #[arg(long, value_enum, default_value = "text", env = "NODEHERD_LOG_FORMAT", value_name = "FORMAT")]
    log_format: Format,
}

impl Logging {
    pub fn start(&self) {
        match self.log_format {
            Format::Text => start_logging(self.log_level),
            Format::Json => start_json_logging(self.log_level),
        }
    }
}
