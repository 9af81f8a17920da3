//! The flags that turn the admission webhook on.

use clap::ValueEnum;
use nodeherd_drivers::kubernetes::Webhook;
use reqwest::Url;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum FailurePolicy {
    /// Nodes register untainted
    Ignore,
    /// Nodes cannot register
    Fail,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Admission")]
pub struct Admission {
    /// Turn the webhook on: the https:// URL at which API servers reach this server, which listens on
    /// its port unless --listen-tls says otherwise
    #[arg(long, value_name = "URL", value_parser = https_origin)]
    pub webhook_url: Option<Url>,

    /// What happens while the webhook does not answer
    #[arg(
        long,
        value_enum,
        default_value = "ignore",
        ignore_case = true,
        requires = "webhook_url",
        value_name = "POLICY"
    )]
    webhook_failure_policy: FailurePolicy,

    /// Use this MutatingWebhookConfiguration, which something else owns, and keep only its CA bundle
    #[arg(long, requires = "webhook_url", conflicts_with = "webhook_failure_policy", value_name = "NAME")]
    webhook_configuration: Option<String>,

    /// With --crds: fill in this empty ValidatingWebhookConfiguration, which something else owns, and make none
    #[arg(long, requires_all = ["webhook_url", "crds"], value_name = "NAME")]
    validating_webhook_configuration: Option<String>,
    /// Install no admission policy in clusters, since something else, such as the chart, owns it
    #[arg(long)]
    pub no_install_policy: bool,
}

fn https_origin(text: &str) -> Result<Url, String> {
    let is_origin = |url: &Url| {
        url.scheme() == "https" && url.as_str() == format!("{}/", url.origin().ascii_serialization())
    };
    text.parse().ok().filter(is_origin).ok_or_else(|| "write https://HOST[:PORT], with no path".into())
}

impl Admission {
    /// The webhook, if it is on. `certificate` is the one that the server presents.
    pub fn webhook(&self, certificate: Option<String>) -> Option<Webhook> {
        Some(Webhook {
            url: self.webhook_url.as_ref()?.origin().ascii_serialization(),
            ca_bundle: certificate?,
            fails_closed: self.webhook_failure_policy == FailurePolicy::Fail,
            foreign_configuration: self.webhook_configuration.clone(),
            foreign_objects_configuration: self.validating_webhook_configuration.clone(),
        })
    }
}
