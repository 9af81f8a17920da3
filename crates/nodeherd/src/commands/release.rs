//! `release`.

use anyhow::{Result, anyhow, bail};
use http::{Method, StatusCode};
use indicatif::MultiProgress;
use nodeherd_control::{Clock, Control};
use nodeherd_core::model::access::Consent;
use nodeherd_core::model::keys::{GATE, PAUSED};
use nodeherd_core::model::text::{count, some_of};
use nodeherd_store::{Location, Store};
use nodeherd_wire::v1::{ClusterBody, ClusterPost, Progress, ReleaseBody, ReleaseEnd, ReleasePost};
use serde_json::json;

use crate::client::{Call, Client, Refusal, path};
use crate::consent::ConsentArgs;
use crate::converge::{Goal, TimeoutArgs, fail_if_stuck};
use crate::kubeconfig::Kubeconfig;
use crate::output::{self, Format};

#[derive(clap::Args)]
#[command(mut_arg("yes", |arg| arg.help("Go ahead although it can do harm, another group or rule would then change the nodes, or a machine is in the way")))]
pub struct Args {
    /// The cluster's name or uuid; with --kubeconfig or --context it need not be registered
    cluster: String,

    /// Only this group
    group: Option<String>,

    /// Only this rule
    #[arg(long, conflicts_with = "group", value_name = "NAME")]
    rule: Option<String>,

    /// Only this key: KEY:EFFECT for one taint, or KEY for a label and the taints of that key
    #[arg(long)]
    key: Option<String>,

    #[command(flatten)]
    consent: ConsentArgs,

    /// Write to the cluster although another installation serves it
    #[arg(long)]
    take_over: bool,

    #[command(flatten)]
    kubeconfig: Kubeconfig,

    #[command(flatten)]
    timeout: TimeoutArgs,
}

impl Args {
    pub async fn run(self, client: &Client, format: Format) -> Result<()> {
        let found = client.get::<Progress>(&path(&["clusters", &self.cluster, "progress"])).await;
        match found {
            Err(error) if !Refusal::has(&error, StatusCode::NOT_FOUND) => return Err(error),
            Err(error) if !self.kubeconfig.is_given() => {
                bail!("{error}; to release one that is not registered here, pass --kubeconfig")
            }
            Err(_) if self.consent.dry_run => {
                self.check_is_unknown(client).await?;
                // It has to be registered in order to be planned, and no real store may learn of it.
                let store = Store::open(&Location::Memory).await?;
                let scratch = Client::in_process(Control::start(store, None, Clock::system()).await?);
                self.register(&scratch, format).await?;
                return self.release(&scratch, format).await;
            }
            _ if self.kubeconfig.is_given() && !self.consent.dry_run => self.register(client, format).await?,
            _ => {}
        }
        self.release(client, format).await
    }

    async fn release(&self, client: &Client, format: Format) -> Result<()> {
        let cluster = self.cluster.as_str();
        let body = ReleasePost {
            nodegroup: self.group.clone(),
            rule: self.rule.clone(),
            key: self.key.clone(),
            take_over: self.take_over,
            allow_changes: self.consent.yes,
        };
        let release = body.decode().map_err(|problem| anyhow!("{}", problem.message))?;
        let action = |name| path(&["clusters", cluster, "actions"]) + name;
        let before = async { client.get::<Progress>(&path(&["clusters", cluster, "progress"])).await };
        let before = if release.is_whole() { before.await.unwrap_or_default() } else { Progress::default() };
        let ReleaseBody { generation, kept } =
            self.consent.writer(client, format).send(Method::POST, &action("/release"), &body).await?;
        let goal = Goal { generation: Some(generation), ..Goal::present(cluster) };
        let progress = self.timeout.settle(client, &goal, &MultiProgress::new()).await?;
        let mut end = ReleaseEnd::default();
        if release.is_whole() {
            if let Some(stragglers) = stragglers(&progress) {
                bail!("nodeherd's marks are still on {stragglers}; mend that, and run this again");
            }
            fail_if_stuck(&progress)?;
            end = ConsentArgs::AGREED
                .writer(client, format)
                .send(Method::POST, &action("/finish-release"), &json!({}))
                .await?;
        }

        let what = match (&release.key, &release.owner) {
            (Some(key), _) => format!("Key {key} in cluster {cluster}"),
            (None, Some(owner)) => format!("The {} {} of cluster {cluster}", owner.kind(), owner.name()),
            (None, None) => format!("Cluster {cluster}"),
        };
        format.print(&json!({"cluster": cluster, "kept": kept, "remains": end.remains}), || {
            let stays =
                kept.iter().map(|(owner, keys)| format!("\n  stays, from {owner}: {}", some_of(keys, 12)));
            format!("{what} is released.{}", stays.collect::<String>())
        })?;
        if before.queued > 0 || !before.draining.is_empty() || !before.paused_groups.is_empty() {
            let behind = count(before.pending + before.paused, "node");
            output::note(format_args!("warning: a rollout was under way, and {behind} never got its change"));
        }
        if let Some(stragglers) = stragglers(&progress) {
            output::note(format_args!("warning: nodeherd's marks may still be on {stragglers}"));
        }
        if release.key.is_none() && self.rule.is_none() {
            let then = if release.is_whole() {
                "Nothing lifts it any more"
            } else {
                "nodeherd lifts it only while it manages the cluster"
            };
            output::note(format_args!(
                "warning: join settings may still carry the gate taint {GATE}. {then}, so take it out of them."
            ));
        }
        if !end.remains.is_empty() {
            bail!("the nodes are clear, but these could not be deleted:\n  {}", end.remains.join("\n  "));
        }
        Ok(())
    }

    /// Fails as registering would, if the store has the cluster under another name.
    async fn check_is_unknown(&self, client: &Client) -> Result<()> {
        let (path, body) = self.registration(client)?;
        if client.judges_changes().await? {
            let answer = client.exchange(&Call::new(Method::POST, &path, &body)?, &Consent::DryRun).await?;
            if answer.plan_instead()?.is_none() {
                answer.parse::<ClusterBody>()?;
            }
        }
        Ok(())
    }

    fn registration(&self, client: &Client) -> Result<(String, ClusterPost)> {
        let kubeconfig = self.kubeconfig.require(client.is_remote)?.expose().into();
        let body = ClusterPost { name: self.cluster.clone(), kubeconfig, ..ClusterPost::default() };
        Ok((format!("/v1/clusters?take_over={}", self.take_over), body))
    }

    /// The Nodes record what nodeherd owns, so a kubeconfig is enough where no store knows the cluster.
    async fn register(&self, client: &Client, format: Format) -> Result<()> {
        let (path, body) = self.registration(client)?;
        // It changes no setting, and so has no hazard.
        ConsentArgs::AGREED
            .writer(client, format)
            .send::<ClusterBody>(Method::POST, &path, &body)
            .await
            .map(drop)
    }
}

/// The Nodes that could not be written.
fn stragglers(progress: &Progress) -> Option<String> {
    let paused = (progress.paused > 0).then(|| {
        format!("{} with the annotation {PAUSED} or in a paused group", count(progress.paused, "node"))
    });
    let failed = progress.failures.iter().next().map(|(node, reason)| {
        format!("{} that cannot be written ({node}: {reason})", count(progress.failed, "node"))
    });
    paused.into_iter().chain(failed).reduce(|one, other| format!("{one}, and {other}"))
}
