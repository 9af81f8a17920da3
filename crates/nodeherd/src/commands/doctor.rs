//! `doctor`.

use anyhow::{Result, bail};
use http::StatusCode;
use nodeherd_control::{Clock, Control};
use nodeherd_core::doctor::{self, CheckResult, Finding};
use nodeherd_core::model::text::count;
use nodeherd_store::{Database, Error, Store};
use nodeherd_wire::v1::{CheckBody, CheckStatus, DoctorBody, DoctorPost};

use crate::client::{Client, Refusal};
use crate::data_dir::DataDir;
use crate::kubeconfig::Kubeconfig;
use crate::options::Options;

#[derive(clap::Args)]
#[command(mut_arg("path", |arg| arg.help("Check with this kubeconfig in place of the stored one; its cluster need not be registered")))]
pub struct Args {
    /// Of the registered clusters, check only this one
    cluster: Option<String>,

    #[command(flatten)]
    kubeconfig: Kubeconfig,
}

impl Args {
    pub async fn run(self, options: &Options) -> Result<()> {
        let kubeconfig =
            self.kubeconfig.is_given().then(|| self.kubeconfig.require(options.server.is_some()));
        let kubeconfig = kubeconfig.transpose()?.map(|secret| secret.expose().into());
        let body = Box::pin(examine(options, &DoctorPost { cluster: self.cluster, kubeconfig })).await?;
        options.output.print(&body, || text(&body))?;
        match body.checks.iter().filter(|check| check.status == CheckStatus::Failed).count() {
            0 => Ok(()),
            failed => bail!("{} failed", count(failed, "check")),
        }
    }
}

async fn examine(options: &Options, request: &DoctorPost) -> Result<DoctorBody> {
    let only = |subject, finding| Ok(DoctorBody::from_iter([CheckBody::new(subject, finding)]));
    let client = match Client::to_server(options).await? {
        Some(client) => client,
        None => match copy_of_store(options).await? {
            Ok(store) => Client::in_process(Control::start(store, None, Clock::system()).await?),
            Err(error) => return only("store", doctor::database(Err(error.to_string()))),
        },
    };
    let body = client.preview("/v1/doctor", request).await;
    client.close().await;
    match body {
        Err(error) if !error.is::<Refusal>() || Refusal::has(&error, StatusCode::SERVICE_UNAVAILABLE) => {
            let remedy = "check --server and --ca-file, and see the server's log";
            only("server", Finding::new(CheckResult::Failed, "reachable", format!("{error:#}"), remedy))
        }
        body => body,
    }
}

/// With no server, the checks run on a copy in memory, so that nothing is made, migrated or sealed.
async fn copy_of_store(options: &Options) -> Result<Result<Store, Error>> {
    let directory = DataDir::new(options)?;
    let location = directory.database(options)?;
    let keys = directory.key_file(options);
    let copy = async {
        let database = Database::existing(&location, keys.clone()).await?;
        let copy = database.copy().await;
        database.close().await;
        copy
    };
    Ok(match copy.await {
        Err(Error::Absent(_)) => Store::stand_in(&location, keys).await,
        copy => copy,
    })
}

fn text(body: &DoctorBody) -> String {
    let width = body.checks.iter().map(|check| check.check.chars().count()).max().unwrap_or(0);
    let mut lines = Vec::new();
    let indent = " ".repeat(width + 13);
    for checks in body.checks.chunk_by(|one, other| one.subject == other.subject) {
        lines.push(checks[0].subject.clone());
        for CheckBody { check, status, message, remedy, .. } in checks {
            let status = match status {
                CheckStatus::Ok => "ok",
                CheckStatus::Skipped => "skipped",
                CheckStatus::Warning => "warning",
                CheckStatus::Failed => "FAILED",
            };
            // Others' text must not pass for a line of the report.
            lines.push(format!("  {status:7}  {check:width$}  {}", message.replace('\n', " ")));
            let remedy = remedy.iter().flat_map(|remedy| remedy.lines()).enumerate();
            lines.extend(
                remedy
                    .map(|(index, line)| format!("{indent}{} {line}", if index == 0 { "->" } else { "  " })),
            );
        }
    }
    lines.join("\n")
}
