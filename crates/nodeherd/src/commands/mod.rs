//! The commands, a module for each noun.

mod agent;
mod apply;
mod approve;
mod autoscaler;
mod backup;
mod cluster;
mod console;
mod doctor;
mod export;
mod generate;
mod group;
mod history;
mod host;
mod import;
mod import_gardener;
mod import_inventory;
mod key;
mod launch;
mod node;
mod nodegroup;
mod nodegroup_flags;
mod operation;
mod pod;
mod project;
mod release;
mod restore;
mod rule;
mod serve;
mod status;
mod token;
mod validate;
mod wait;

use std::process::ExitCode;

use anyhow::{Result, anyhow};
use clap::Subcommand;
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{SignalKind, signal};

use crate::client::Client;
use crate::data_dir::Access;
use crate::options::Options;
use crate::output::Format;

#[derive(Subcommand)]
#[expect(clippy::large_enum_variant, reason = "there is one, parsed once")]
pub enum Command {
    /// Show what applying some files would do to the nodes
    Plan(apply::PlanArgs),
    /// Put some files in force, and wait until the nodes carry them
    Apply(apply::ApplyArgs),
    /// Wait until some files are in force and the nodes carry them, and change nothing
    Wait(wait::Args),
    /// Show what a held object in a cluster's API would do, and approve it
    Approve(approve::Args),
    /// Check some files, with no cluster
    Validate(validate::Args),
    /// Print the JSON Schema of files, for editors
    Schema,
    /// Make files from what exists
    #[command(subcommand)]
    Import(import::Command),
    /// Serve the API, and keep every registered cluster as declared
    Serve(Box<serve::Args>),
    #[command(flatten)]
    Request(Request),
    /// Report what this Kairos node booted, as labels and annotations on its Node
    Agent(agent::Args),
    /// Print a link that signs in to the web console once
    Console(console::Args),
    /// Check reachability, rights, certificates and the webhook, and say how to mend each
    Doctor(doctor::Args),
    /// Copy the database into a file, while servers go on using it
    Backup(backup::Args),
    /// Fill a database from a backup
    Restore(restore::Args),
    /// Show and rotate the key that encrypts stored credentials
    Key(key::Args),
    /// Print the CRDs, shell completions, man pages or the command reference
    Generate(generate::Args),
}

/// The commands that need nothing but a client.
#[derive(Subcommand)]
#[expect(clippy::large_enum_variant, reason = "there is one, parsed once")]
pub enum Request {
    /// List all that needs attention, with the remedy, and exit with 1 if there is any
    Status(status::Args),
    /// Print what is stored as files, without credentials
    Export(export::Args),
    /// Stop managing a cluster, a group or a key, and keep what is there
    Release(release::Args),
    /// Register, show and forget clusters
    #[command(subcommand)]
    Cluster(cluster::Command),
    /// Create, change, pause, undo, show and delete node groups
    #[command(subcommand)]
    Nodegroup(nodegroup::Command),
    /// Show, undo and delete node rules
    #[command(subcommand)]
    Rule(rule::Command),
    /// List, explain and drain nodes
    #[command(subcommand)]
    Node(node::Command),
    /// Say where a pod can run, and why not elsewhere
    #[command(subcommand)]
    Pod(pod::Command),
    /// Show, retry, cancel and delete node operations
    #[command(subcommand)]
    Operation(operation::Command),
    /// Connect the cluster autoscaler
    #[command(subcommand)]
    Autoscaler(autoscaler::Command),
    /// Enrol, change and forget the machines whose LXD runs instances
    #[command(subcommand)]
    Host(host::Command),
    /// Create, change, show and delete host groups
    #[command(subcommand)]
    Group(group::Command),
    /// Create, change, show and delete projects
    #[command(subcommand)]
    Project(project::Command),
    /// Place an instance on a host, and start it
    Launch(launch::Args),
    /// Make and revoke tokens for the API
    #[command(subcommand)]
    Token(token::Command),
    /// Show who wrote what, and when
    Audit(history::Audit),
}

impl Command {
    /// The work is waiting on sockets, so a few threads do, however many cores there are.
    pub fn runtime(&self) -> std::io::Result<Runtime> {
        if matches!(self, Self::Agent(_)) {
            return Builder::new_current_thread().enable_all().build();
        }
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        Builder::new_multi_thread()
            .worker_threads(threads.min(if matches!(self, Self::Serve(_)) { 4 } else { 2 }))
            .enable_all()
            .build()
    }

    pub async fn run(self, options: &Options) -> Result<ExitCode> {
        let is_node_list = matches!(self, Self::Request(Request::Node(node::Command::List { .. })));
        anyhow::ensure!(options.output != Format::Csv || is_node_list, "only `node list` prints CSV");
        if !matches!(self, Self::Serve(_) | Self::Agent(_)) {
            crate::output::start_plugin_logging();
        }
        match self {
            Self::Plan(args) => return args.run(options).await,
            Self::Apply(args) => args.run(options).await,
            Self::Wait(args) => args.run(options).await,
            Self::Validate(args) => args.run(options.output),
            Self::Schema => crate::output::print(&format!("{:#}\n", *nodeherd_wire::manifest::SCHEMA)),
            Self::Import(command) => command.run(options.output).await,
            Self::Serve(args) => args.run(options).await,
            Self::Agent(args) => args.run().await,
            Self::Console(args) => args.run(options).await,
            Self::Doctor(args) => args.run(options).await,
            Self::Backup(args) => args.run(options).await,
            Self::Restore(args) => args.run(options).await,
            Self::Key(args) => args.run(options).await,
            Self::Approve(args) => args.run(options).await,
            Self::Generate(args) => args.run(options.output),
            Self::Request(request) => {
                let client = match options.plugin.as_ref().filter(|_| options.server.is_none()) {
                    Some(kubeconfig) => Client::mirror(&kubeconfig.require(false)?).await?,
                    None => Client::connect(options, request.access()).await?,
                };
                work_with(client, async |client| Box::pin(request.run(client, options.output)).await).await
            }
        }?;
        Ok(ExitCode::SUCCESS)
    }
}

impl Request {
    /// Only what can succeed on an empty store makes one.
    fn access(&self) -> Access {
        match self {
            Self::Cluster(cluster::Command::Add { consent, .. })
            | Self::Host(host::Command::Add { consent, .. })
            | Self::Group(group::Command::Create { consent, .. } | group::Command::Edit { consent, .. })
            | Self::Project(
                project::Command::Create { consent, .. } | project::Command::Set { consent, .. },
            )
            | Self::Token(token::Command::Create { consent, .. }) => consent.access(),
            _ => Access::Read,
        }
    }

    async fn run(self, client: &Client, format: Format) -> Result<()> {
        match self {
            Self::Status(command) => command.run(client, format).await,
            Self::Export(command) => command.run(client, format).await,
            Self::Release(command) => Box::pin(command.run(client, format)).await,
            Self::Cluster(command) => command.run(client, format).await,
            Self::Nodegroup(command) => command.run(client, format).await,
            Self::Rule(command) => command.run(client, format).await,
            Self::Node(command) => command.run(client, format).await,
            Self::Pod(command) => command.run(client, format).await,
            Self::Operation(command) => command.run(client, format).await,
            Self::Autoscaler(command) => command.run(client, format).await,
            Self::Host(command) => command.run(client, format).await,
            Self::Group(command) => command.run(client, format).await,
            Self::Project(command) => command.run(client, format).await,
            Self::Launch(command) => command.run(client, format).await,
            Self::Token(command) => command.run(client, format).await,
            Self::Audit(command) => command.run(client, format).await,
        }
    }
}

/// Ends on SIGINT or SIGTERM. The handlers are in place once this returns, before it is awaited.
fn stop_signal() -> Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

/// Does some work with a client, and closes it however the work ends, so that no Lease is left held.
async fn with_client<T>(
    options: &Options,
    access: Access,
    work: impl AsyncFnOnce(&Client) -> Result<T>,
) -> Result<T> {
    work_with(Client::connect(options, access).await?, work).await
}

async fn work_with<T>(client: Client, work: impl AsyncFnOnce(&Client) -> Result<T>) -> Result<T> {
    let stopped = stop_signal()?;
    let outcome = tokio::select! {
        outcome = work(&client) => outcome,
        () = stopped => Err(anyhow!("interrupted; run the command again to finish it")),
    };
    client.close().await;
    outcome
}
