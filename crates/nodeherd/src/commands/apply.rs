//! `plan` and `apply`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use clap::Args;
use futures::future::join_all;
use http::{Method, StatusCode};
use indicatif::MultiProgress;
use nodeherd_wire::v1::{
    ApplyRequest, ClusterPlan, MachineAction, ObjectAction, Plan, Severity, SourceKind, SourcePlan,
};

use super::with_client;
use crate::client::{Call, Client, Refusal};
use crate::consent::ConsentArgs;
use crate::converge::{Goal, PlanOutdated, TimeoutArgs, verdict};
use crate::data_dir::Access;
use crate::manifests::{Manifests, Scope};
use crate::options::Options;
use crate::output::{self, Format};
use crate::plan_output::show;
use crate::{plan_text, waiting};

const CHANGES_PENDING: u8 = 3;
/// How often an apply plans, where the cluster keeps changing under it.
const MOST_PLANS: usize = 5;

#[derive(Args)]
pub struct Files {
    /// A file, a directory of .yaml, .yml and .json files, or - for standard input; repeatable
    #[arg(short = 'f', long = "filename", required = true, value_name = "FILE")]
    pub paths: Vec<PathBuf>,

    #[command(flatten)]
    scope: Scope,
}

#[derive(Args)]
pub struct PlanArgs {
    #[command(flatten)]
    files: Files,

    /// Exit with 3 if any node, machine, host group, project or object in the cluster's API would change
    #[arg(long)]
    check: bool,
}

#[derive(Args)]
pub struct ApplyArgs {
    #[command(flatten)]
    files: Files,

    /// Write to a cluster although another installation serves it, or files gave it another name
    #[arg(long)]
    take_over: bool,

    #[command(flatten)]
    flags: ApplyFlags,
}

/// How a set of objects is put in force.
#[derive(Args)]
#[command(about = None, long_about = None)]
pub struct ApplyFlags {
    #[command(flatten)]
    pub consent: ConsentArgs,

    /// Return once the change is stored, and leave the nodes to the server
    #[arg(long)]
    no_wait: bool,

    #[command(flatten)]
    timeout: TimeoutArgs,
}

impl Files {
    fn load(&self, options: &Options) -> Result<(Manifests, ApplyRequest)> {
        let manifests = Manifests::read_and_tell(&self.paths);
        let request = manifests.request(&self.scope, options.server.is_some())?;
        Ok((manifests, request))
    }

    /// Previews the files. A pull request has neither the credentials that they name nor the right to
    /// send one, so a remote server is then left to use its own.
    pub async fn plan(&self, client: &Client, manifests: &Manifests) -> Result<Plan> {
        let can_do_without = client.is_remote && !self.scope.names_kubeconfig();
        // A server of an earlier release refuses a field that it does not know.
        let against_objects = client.judges_changes().await?;
        let preview =
            async |request| preview(client, manifests, &ApplyRequest { against_objects, ..request }).await;
        match manifests.request(&self.scope, client.is_remote) {
            Ok(request) => match preview(request).await {
                Err(error) if can_do_without && Refusal::has(&error, StatusCode::FORBIDDEN) => {}
                outcome => return outcome,
            },
            Err(_) if can_do_without => drop(manifests.validate()?),
            Err(error) => return Err(error),
        }
        preview(manifests.request_without_credentials(&self.scope)).await
    }
}

async fn preview(client: &Client, manifests: &Manifests, request: &ApplyRequest) -> Result<Plan> {
    client.preview("/v1/plan", request).await.map_err(|error| manifests.explain(error))
}

/// Fails if some cluster could not be planned, or could not carry the plan.
fn check_plan(plan: &Plan) -> Result<()> {
    let error = |cluster: &ClusterPlan| {
        let conflict =
            cluster.notes.iter().find(|note| note.severity == Severity::Error).map(|note| &note.message);
        cluster.error.as_ref().or(conflict).map(|error| format!("cluster {}: {error}", cluster.name))
    };
    fail_if_any(&plan.clusters.iter().filter_map(error).collect::<Vec<_>>())
}

fn fail_if_any(errors: &[String]) -> Result<()> {
    if errors.is_empty() { Ok(()) } else { bail!("{}", errors.join("\nerror: ")) }
}

impl PlanArgs {
    pub async fn run(self, options: &Options) -> Result<ExitCode> {
        let manifests = Manifests::read_and_tell(&self.files.paths);
        let plan =
            with_client(options, Access::Read, async |client| self.files.plan(client, &manifests).await)
                .await?;
        show(&plan, &manifests, options.output)?;
        check_plan(&plan)?;
        let is_pending = plan.clusters.iter().any(|cluster| {
            !cluster.nodes_to_write.is_empty()
                || !cluster.nodes_stuck.is_empty()
                || cluster.pending_operations().next().is_some()
                || cluster.objects.iter().flatten().any(|object| object.state.is_none())
                || cluster.machines.iter().any(|machines| machines.action != MachineAction::Keep)
        }) || plan.fleet.iter().any(|object| object.action != ObjectAction::None);
        Ok(if self.check && is_pending { CHANGES_PENDING.into() } else { ExitCode::SUCCESS })
    }
}

impl ApplyArgs {
    pub async fn run(self, options: &Options) -> Result<()> {
        let (manifests, mut request) = self.files.load(options)?;
        request.take_over = self.take_over;
        with_client(options, self.flags.consent.access(), async |client| {
            self.flags.apply(client, &manifests, &request, options.output).await
        })
        .await
    }
}

impl ApplyFlags {
    /// Asks if there is cause to, commits, and waits. If the cluster changes meanwhile, it plans and asks again.
    pub async fn apply(
        &self,
        client: &Client,
        manifests: &Manifests,
        request: &ApplyRequest,
        format: Format,
    ) -> Result<()> {
        if self.consent.dry_run {
            // A plan needs only the right to read.
            let plan = preview(client, manifests, request).await?;
            show(&plan, manifests, format)?;
            return check_plan(&plan);
        }
        let writer = self.consent.writer(client, format).of_files(manifests);
        let mut failures = Vec::new();
        for round in 0..MOST_PLANS {
            if round > 0 {
                output::note("The cluster has changed since that plan, so here is a new one.");
            }
            let written = writer.write(Call::new(Method::POST, "/v1/apply", request)?).await;
            let written = written.map_err(|error| manifests.explain(error))?;
            let plan: Plan = written.answer.parse()?;
            if round > 0 && format != Format::Table {
                // Standard output has its one document.
                output::note(plan_text::render(&plan));
            } else if !written.was_shown {
                show(&plan, manifests, format)?;
            }
            failures = self.wait(client, &plan).await;
            if !failures.iter().any(anyhow::Error::is::<PlanOutdated>) {
                break;
            }
        }
        fail_if_any(&failures.iter().map(|error| format!("{error:#}")).collect::<Vec<_>>())
    }

    /// Waits for every cluster, and returns why some do not carry the change.
    async fn wait(&self, client: &Client, plan: &Plan) -> Vec<anyhow::Error> {
        if self.no_wait && client.is_in_process() {
            output::note(
                "No server is running to carry the change out, so this waits in spite of --no-wait.",
            );
        }
        let bars = MultiProgress::new();
        let waits = plan.clusters.iter().map(async |cluster| {
            self.wait_for(client, cluster, &bars)
                .await
                .with_context(|| format!("cluster {}", cluster.name))
                .err()
        });
        join_all(waits).await.into_iter().flatten().collect()
    }

    async fn wait_for(&self, client: &Client, cluster: &ClusterPlan, bars: &MultiProgress) -> Result<()> {
        if let Some(error) = &cluster.error {
            bail!("{error}");
        }
        if self.no_wait && !client.is_in_process() {
            return Ok(());
        }
        let named = cluster.sources.iter().filter(|source| source.named || !source.changes.is_empty());
        let goal = Goal {
            cluster: &cluster.name,
            generation: cluster.generation,
            writes: cluster.nodes_to_write.len(),
            named: Some(named.map(|source| format!("{}/{}", source.kind, source.name)).collect()),
        };
        let verdict = verdict(client, &goal, self.timeout.settle(client, &goal, bars).await?)?;
        bars.suspend(|| output::note(verdict));
        let is_declared_operation = |source: &&SourcePlan| {
            source.kind == SourceKind::Operation && source.named && source.action != ObjectAction::Delete
        };
        for source in cluster.sources.iter().filter(is_declared_operation) {
            let operation =
                waiting::operation(client, &cluster.name, &source.name, self.timeout, bars).await?;
            let verdict = waiting::operation_verdict(&cluster.name, &operation)?;
            bars.suspend(|| output::note(verdict));
        }
        Ok(())
    }
}
