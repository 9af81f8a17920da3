//! `serve`.

mod autoscaler;
mod console;
mod crds;
mod files;
mod follow;
mod logging;
mod sockets;
mod webhook;
mod writers;

use anyhow::Result;
use futures::future::{OptionFuture, join_all};
use nodeherd_api::listen;
use nodeherd_api::tls::Identity;
use nodeherd_control::{Clock, Control, ServerOptions, new_secret};
use nodeherd_core::model::cluster::Secret;
use nodeherd_core::model::name::Name;
use nodeherd_drivers::openstack::{Cloud, Keystone};
use tokio_util::sync::CancellationToken;

use self::console::Console;
use self::files::Files;
use self::follow::Follower;
use self::logging::Logging;
use self::sockets::{Bound, Sockets};
use self::webhook::Admission;
use super::stop_signal;
use crate::data_dir::{Access, DataDir, read_text};
use crate::options::Options;

const ADMIN_TOKEN: &str = "admin.token";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    sockets: Sockets,

    /// The name under which it claims clusters [default: the last one given, or the store's id]
    #[arg(long, value_name = "NAME")]
    installation: Option<Name>,

    /// Manage the registered clusters although another installation serves them
    #[arg(long)]
    take_over: bool,

    /// Run NodeOperations, which are root on their nodes
    #[arg(long)]
    allow_operations: bool,
    /// The namespace for their pods, which has to admit privileged ones
    #[arg(long, default_value = "kube-system", value_name = "NAMESPACE", requires = "allow_operations")]
    operations_namespace: String,
    /// Accept Keystone tokens, validated with the credentials of this cloud in clouds.yaml
    #[arg(long, value_name = "CLOUD")]
    keystone_cloud: Option<String>,

    #[command(flatten)]
    logging: Logging,

    #[command(flatten)]
    console: Console,

    #[command(flatten)]
    admission: Admission,
    #[command(flatten)]
    autoscaling: autoscaler::Autoscaling,

    #[command(flatten)]
    files: Files,
}

fn admin_token(directory: &DataDir) -> Result<Secret> {
    if !directory.file(ADMIN_TOKEN).exists() {
        directory.write_private(ADMIN_TOKEN, &format!("{}\n", new_secret().expose()))?;
    }
    Ok(Secret::new(&read_text(&directory.file(ADMIN_TOKEN))?))
}

impl Args {
    pub async fn run(self, options: &Options) -> Result<()> {
        self.logging.start();
        let stopped = stop_signal()?;
        let keystone =
            self.keystone_cloud.as_deref().map(|name| Keystone::new(Cloud::named(name)?)).transpose()?;
        let directory = DataDir::new(options)?;
        let _lock = directory.lock()?;
        let store = directory.store(options, Access::Write).await?;
        let admin_token = Some(admin_token(&directory)?);
        let autoscaler = self.autoscaling.bind().await?;
        let Bound { mut listeners, url, identity } =
            self.sockets.bind(&directory, self.admission.webhook_url.as_ref()).await?;
        let serving = ServerOptions {
            url: url.clone(),
            installation: self.installation.map(|name| name.to_string()),
            take_over: self.take_over,
            installs_policy: !self.admission.no_install_policy,
            webhook: self.admission.webhook(identity.as_ref().map(Identity::public_pem)),
            fingerprint: identity.as_ref().and_then(Identity::fingerprint),
            operations_namespace: self.allow_operations.then_some(self.operations_namespace),
            autoscaler_address: autoscaler.as_ref().map(|socket| socket.address.to_string()),
            admin_token,
            keystone,
        };
        let control = Control::start(store, Some(serving), Clock::system()).await?;
        let api = self.console.api(control.clone(), &url);
        let stop = CancellationToken::new();
        let serve = async {
            if let Some(socket) = autoscaler {
                listeners.push(socket.with_certificate(&control).await?);
            }
            // Before any request is answered, so that the webhook never speaks for an empty store.
            let started =
                stop.run_until_cancelled(Follower::start(self.files, control.clone(), self.take_over)).await;
            let Some(watcher) = started.transpose()? else { return Ok(()) };
            let listening = listeners
                .into_iter()
                .map(|listener| tokio::spawn(listen(listener, api.clone(), stop.clone())));
            let listening: Vec<_> = listening.collect();
            tracing::info!("ready; the admin token is in {}", directory.file(ADMIN_TOKEN).display());
            stop.run_until_cancelled(OptionFuture::from(watcher.map(Follower::run))).await;
            join_all(listening).await;
            Ok(())
        };
        tokio::spawn({
            let stop = stop.clone();
            async move {
                stopped.await;
                tracing::info!("stopping");
                stop.cancel();
            }
        });
        let outcome = serve.await;
        std::fs::remove_file(directory.socket()).ok();
        control.stop().await;
        outcome
    }
}
