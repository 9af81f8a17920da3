//! `wait`: whether some files are in force and converged. It changes nothing.
//!
//! A server that follows files is asked what it made of them. Anywhere else, they are planned until
//! the plan is empty.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use http::StatusCode;
use indicatif::MultiProgress;
use nodeherd_core::model::text::{count, some_of};
use nodeherd_wire::v1::{
    AttentionBody, AttentionReason, ClusterPlan, Dropped, FilesBody, FilesState, MachineAction, ObjectAction,
    ObjectPlan, ObjectState, Plan, Severity,
};

use super::apply::Files;
use super::{status, with_client};
use crate::client::{Client, Refusal};
use crate::converge::{Goal, TimeoutArgs, verdict};
use crate::data_dir::Access;
use crate::manifests::Manifests;
use crate::options::Options;
use crate::{output, plan_holds};

const POLL: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    files: Files,

    /// Give up after this many seconds
    #[arg(long, default_value_t = 180, value_name = "SECONDS")]
    timeout: u32,
}

impl Args {
    pub async fn run(self, options: &Options) -> Result<()> {
        let manifests = Manifests::read_and_tell(&self.files.paths);
        manifests.validate()?;
        with_client(options, Access::Read, async |client| {
            let started = Instant::now();
            let mut said = None;
            loop {
                let asked = Instant::now();
                let Some(missing) = self.look(client, &manifests).await? else { return Ok(()) };
                if started.elapsed().as_secs() >= self.timeout.into() {
                    bail!("gave up after {} s (see --timeout): {missing}", self.timeout);
                }
                if said.is_none() {
                    output::note(format_args!("Waiting: {}", said.insert(missing)));
                }
                // A plan lists every Node, so on a large cluster it is made less often.
                tokio::time::sleep(POLL.max(asked.elapsed() * 4)).await;
            }
        })
        .await
    }

    /// What is still to come, if anything. An error is something that waiting will not mend.
    async fn look(&self, client: &Client, manifests: &Manifests) -> Result<Option<String>> {
        match client.get::<FilesBody>("/v1/files").await {
            Ok(files) if files.crds && !self.are_served(manifests, &files) => {
                let plan = self.files.plan(client, manifests).await?;
                if is_of_objects(&plan) {
                    by_plan(&plan, false)
                } else {
                    self.by_server(client, manifests, files).await
                }
            }
            Ok(files) => self.by_server(client, manifests, files).await,
            Err(error)
                if [StatusCode::NOT_FOUND, StatusCode::FORBIDDEN]
                    .iter()
                    .any(|status| Refusal::has(&error, *status)) =>
            {
                let plan = self.files.plan(client, manifests).await?;
                let missing = by_plan(&plan, client.is_in_process())?;
                // A plan counts a machine that is still booting as there.
                if missing.is_none() && !client.is_in_process() && !is_of_objects(&plan) {
                    self.converge(
                        client,
                        &plan.clusters.into_iter().map(|cluster| cluster.name).collect::<Vec<_>>(),
                    )
                    .await?;
                }
                Ok(missing)
            }
            // The change that is waited for may be what restarts the server.
            Err(error) if !error.is::<Refusal>() || Refusal::has(&error, StatusCode::SERVICE_UNAVAILABLE) => {
                Ok(Some(format!("{error:#}")))
            }
            Err(error) => Err(error),
        }
    }

    /// Whether these are the server's files, or some of them.
    fn are_served(&self, manifests: &Manifests, files: &FilesBody) -> bool {
        // A directory must match whole, or the deletion of a file in it would not be waited for.
        let is_part = !self.files.paths.iter().any(|path| path.is_dir())
            && manifests.file_digests().iter().all(|digest| files.file_digests.contains(digest));
        is_part || [manifests.digest(), manifests.text_digest()].contains(&files.digest)
    }

    async fn by_server(
        &self,
        client: &Client,
        manifests: &Manifests,
        files: FilesBody,
    ) -> Result<Option<String>> {
        let are_served = self.are_served(manifests, &files);
        let reason = files.reason.unwrap_or_default();
        if !are_served {
            let own =
                if reason.is_empty() { reason } else { format!(", and those are not in force: {reason}") };
            return Ok(Some(format!("the server's files are not these{own}")));
        }
        match files.state {
            FilesState::Unread => return Ok(Some("the server has yet to read its files".into())),
            FilesState::Failing => return Ok(Some(reason)),
            FilesState::Held => bail!("the files are held: {reason}"),
            FilesState::Refused => bail!("the files are refused: {reason}"),
            FilesState::InForce => {}
        }
        if !files.dropped.is_empty() {
            let name = |dropped: &Dropped| format!("{} of cluster {}", dropped.owner, dropped.cluster);
            bail!(
                "no longer in the files, but still in force: {}; put that back, delete or release it, or serve with --prune",
                some_of(&files.dropped.iter().map(name).collect::<Vec<_>>(), 6)
            );
        }
        self.converge(client, &files.clusters).await?;
        output::note("The files are in force.");
        Ok(None)
    }

    async fn converge(&self, client: &Client, clusters: &[String]) -> Result<()> {
        for cluster in clusters {
            self.see_converged(client, cluster).await.with_context(|| format!("cluster {cluster}"))?;
        }
        Ok(())
    }

    /// A server learns only after some seconds that it has lost a cluster, so its word is checked by a fresh look.
    async fn see_converged(&self, client: &Client, cluster: &str) -> Result<()> {
        let goal = Goal::present(cluster);
        let started = Instant::now();
        loop {
            let progress = TimeoutArgs::of(self.timeout).settle(client, &goal, &MultiProgress::new()).await?;
            let verdict = verdict(client, &goal, progress)?;
            let mut attention = status::look(client, Some(cluster)).await?.attention;
            attention.retain(|item| !item.is_custom_resource);
            let passes = |item: &AttentionBody| {
                matches!(item.reason, AttentionReason::InProgress | AttentionReason::Scheduled)
            };
            let Some(worst) = attention.iter().min_by_key(|item| passes(item)) else {
                output::note(verdict);
                return Ok(());
            };
            if !passes(worst) || started.elapsed().as_secs() >= self.timeout.into() {
                let object = worst.object.as_ref().map(|object| format!("{object}: ")).unwrap_or_default();
                bail!("{object}{}; {}", worst.message, worst.remedy);
            }
            tokio::time::sleep(POLL).await;
        }
    }
}

fn is_of_objects(plan: &Plan) -> bool {
    plan.clusters.iter().any(|cluster| cluster.objects.is_some())
}

/// What the objects in a cluster's API still lack.
fn missing_among(objects: &[ObjectPlan]) -> Result<Option<String>> {
    let told = |wanted: fn(Option<ObjectState>) -> bool| {
        let picked = objects.iter().filter(|object| wanted(object.state)).take(6);
        picked
            .map(|object| {
                let is_named = object.message.starts_with(&object.object);
                if is_named {
                    object.message.clone()
                } else {
                    format!("{}: {}", object.object, object.message)
                }
            })
            .reduce(|all, next| format!("{all}\n  {next}"))
    };
    match told(|state| matches!(state, Some(ObjectState::Held | ObjectState::Stalled))) {
        Some(stopped) => bail!("{stopped}"),
        None => Ok(told(|state| state != Some(ObjectState::Ready))),
    }
}

/// With no server, the store here says nothing of what is in force, and the Nodes alone are judged.
fn by_plan(plan: &Plan, nodes_only: bool) -> Result<Option<String>> {
    let fleet = plan.fleet.iter().filter(|object| !nodes_only && object.action != ObjectAction::None);
    let mut missing: Vec<_> =
        fleet.map(|object| format!("{} {} is not stored as declared", object.kind, object.name)).collect();
    for cluster in &plan.clusters {
        let lacks = missing_in(cluster, nodes_only)
            .map_err(|error| error.context(format!("cluster {}", cluster.name)))?;
        missing.extend(lacks.map(|what| format!("cluster {}: {what}", cluster.name)));
    }
    if missing.is_empty() {
        output::note("The nodes carry what the files declare.");
    }
    Ok(missing.into_iter().reduce(|one, other| format!("{one}\n  {other}")))
}

fn missing_in(cluster: &ClusterPlan, nodes_only: bool) -> Result<Option<String>> {
    if cluster.error.is_some() {
        return Ok(cluster.error.clone());
    }
    if let Some(missing) = missing_among(cluster.objects.as_deref().unwrap_or_default())? {
        return Ok(Some(missing));
    }
    let nodes_only = nodes_only && cluster.objects.is_none();
    if let Some(note) =
        cluster.notes.iter().find(|note| matches!(note.severity, Severity::Error | Severity::Failure))
    {
        bail!("{}: {}", some_of(&note.nodes, 6), note.message);
    }
    let changed = cluster.sources.iter().filter(|source| source.action != ObjectAction::None);
    let mut stale: Vec<_> = changed.map(|source| format!("{} {}", source.kind, source.name)).collect();
    stale.extend((cluster.action != ObjectAction::None).then(|| "its settings".into()));
    let what = match &cluster.nodes_to_write[..] {
        _ if !nodes_only && !stale.is_empty() => format!("not stored as declared: {}", some_of(&stale, 6)),
        [] => match cluster.machines.iter().find(|machines| machines.action != MachineAction::Keep) {
            Some(machines) => format!(
                "group {}: {} to {}",
                machines.nodegroup,
                count(machines.count, "machine"),
                machines.action
            ),
            None if cluster.nodes_stuck.is_empty() => match cluster.pending_operations().next() {
                Some(operation) => format!(
                    "operation {} has yet to finish on {}",
                    operation.name,
                    some_of(&operation.nodes, 6)
                ),
                None => return Ok(None),
            },
            None => format!("paused and out of step: {}", some_of(&cluster.nodes_stuck, 6)),
        },
        nodes => format!("{} to write: {}", count(nodes.len(), "node"), some_of(nodes, 6)),
    };
    Ok(Some([what].into_iter().chain(plan_holds::lines(cluster)).collect::<Vec<_>>().join("\n  ")))
}
