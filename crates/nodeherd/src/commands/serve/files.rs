//! `serve -f`: keeping files in force as they change.
//!
//! ```text
//! read -> the same twice? -> unreadable, damaged or still open: refused
//!                         -> apply all but what is held or invalid: in force | held | refused | failing
//! ```

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use nodeherd_control::{ApplyOptions, Control, Error, acting};
use nodeherd_core::gitops::{FileSync, FilesVerdict, Next, StoreVersion, SyncStatus, damage};
use nodeherd_core::history::Actor;
use nodeherd_core::model::access::{Caller, Consent};
use nodeherd_core::model::cluster::Secret;
use nodeherd_core::model::name::Name;
use nodeherd_core::preview::Preview;
use nodeherd_wire::v1::{ApplyRequest, ProblemBody};

use super::writers::OpenFiles;
use crate::manifests::{Manifests, Scope};

/// Files are polled, since a mounted ConfigMap changes by a swap of links that a watch on a file misses.
const POLL: Duration = Duration::from_secs(1);

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Files")]
pub struct Files {
    /// Keep a file or directory in force, reading it again when it changes; repeatable
    #[arg(short = 'f', long = "filename", value_name = "FILE")]
    paths: Vec<PathBuf>,

    #[command(flatten)]
    scope: Scope,
}

/// What one reading asks for, or why it is refused.
type Asked = Result<ApplyRequest, String>;

/// What has come of the files so far.
pub struct FileWatcher {
    files: Files,
    control: Arc<Control>,
    take_over: bool,
    /// The cluster that the kubeconfig of the flags first led to. It is read anew, and must go on leading there.
    default_cluster: Option<Name>,
    open_files: Option<OpenFiles>,
    schedule: FileSync<Asked>,
    /// The files as they were when they were last stored.
    good_texts: BTreeMap<PathBuf, Vec<u8>>,
    /// What was stored when the files were last applied.
    store_version: StoreVersion,
}

impl Files {
    /// Puts the files in force, and returns what keeps them so. None if there are no files.
    pub async fn start(self, control: Arc<Control>, take_over: bool) -> Result<Option<FileWatcher>> {
        match &self.paths[..] {
            [] if self.scope.is_given() => bail!(
                "--kubeconfig, --context, --cluster and --prune need -f; register a cluster with `nodeherd cluster add`"
            ),
            [] => return Ok(control.gitops.forget_holds().await.map(|()| None)?),
            paths if paths.iter().any(|path| path.as_os_str() == "-") => {
                bail!("standard input cannot be read again; give serve a file")
            }
            _ => {}
        }
        // With something stored there is a last good state to serve; with nothing, a rollout must fail.
        control.gitops.set_awaits_files(control.clusters.list(&Caller::LOCAL).await?.is_empty());
        control.gitops.report_files(SyncStatus::default());
        let open_files = OpenFiles::new().inspect_err(|error| {
            tracing::warn!("cannot tell whether a file is still being written, since inotify fails: {error}");
        });
        let mut watcher = FileWatcher {
            files: self,
            control,
            take_over,
            default_cluster: None,
            open_files: open_files.ok(),
            schedule: FileSync::default(),
            good_texts: BTreeMap::new(),
            store_version: StoreVersion::default(),
        };
        watcher.step().await;
        Ok(Some(watcher))
    }
}

impl FileWatcher {
    pub async fn run(mut self) {
        loop {
            tokio::time::sleep(POLL).await;
            self.step().await;
        }
    }

    async fn step(&mut self) {
        let applies = self.control.gitops.applies_files().await;
        let Some((manifests, asked)) = self.read().await else { return };
        let is_readable = asked.is_ok();
        // A standby reads along, so that it takes over with its kubeconfig pinned and can tell a cut file.
        if !applies {
            let in_force = self.control.gitops.files_in_force_elsewhere();
            if is_readable && in_force.as_ref() == Some(&manifests.digest()) {
                self.good_texts.clone_from(manifests.texts());
            }
            self.take_over &= in_force.is_none();
            if self.control.clusters.list(&Caller::LOCAL).await.is_ok_and(|stored| !stored.is_empty()) {
                self.control.gitops.set_awaits_files(false);
            }
            self.schedule.stand_by(asked, Instant::now());
            return;
        }
        let is_due = match self.schedule.read(asked.clone(), Instant::now()) {
            Next::ReadAgain => return,
            Next::Apply => true,
            Next::Wait => self.control.gitops.is_outdated(self.schedule.verdict(), &self.store_version).await,
        };
        if is_due {
            let started = Instant::now();
            let outcome = match &asked {
                Ok(request) => self.apply(&manifests, request).await,
                Err(reason) => Err(FilesVerdict::Refused(reason.clone())),
            };
            let is_refused_whole = matches!(outcome, Err(FilesVerdict::Refused(_)));
            let is_shown = self.control.gitops.show_refusal(is_refused_whole).await.is_ok();
            let verdict = outcome.unwrap_or_else(|verdict| verdict);
            self.announce(&verdict);
            self.schedule.conclude(verdict, is_readable, started.elapsed(), Instant::now());
            match self.control.gitops.store_version().await {
                Ok(version) if is_shown => self.store_version = version,
                _ => self.schedule.retry(Instant::now()),
            }
        }
        // Objects can move between files, and comments change, with nothing to apply.
        if is_due || self.good_texts != *manifests.texts() {
            if matches!(self.schedule.verdict(), FilesVerdict::InForce(_)) {
                self.good_texts.clone_from(manifests.texts());
            }
            // Faulty files can hold the same objects as their mended form, so they go by their text.
            let (digest, file_digests) = match asked {
                Ok(_) => (manifests.digest(), manifests.file_digests()),
                Err(_) => (manifests.text_digest(), Vec::new()),
            };
            self.control.gitops.report_files(SyncStatus {
                digest,
                file_digests,
                verdict: self.schedule.verdict().clone(),
            });
        }
    }

    async fn read(&mut self) -> Option<(Manifests, Asked)> {
        let files = self.files.clone();
        let read = tokio::task::spawn_blocking(move || {
            let manifests = Manifests::read(&files.paths);
            let request = manifests.request_to_serve(&files.scope);
            (manifests, request)
        });
        let (manifests, request) = read.await.ok()?;
        if let Some(path) =
            self.open_files.as_mut().and_then(|open| open.first_unclosed(manifests.texts().keys()))
        {
            let reason =
                format!("{}: it is still open for writing, and is read once it is closed", path.display());
            return Some((manifests, Err(reason)));
        }
        let asked = request.map_err(|error| format!("{error:#}")).and_then(|request| {
            for (path, text) in manifests.texts() {
                let before = self.good_texts.get(path).map(Vec::as_slice);
                if let Some(damage) = damage(before, text, self.files.scope.prunes()) {
                    return Err(format!("{}: {damage}", path.display()));
                }
            }
            if let Some(found) = &request.kubeconfig {
                self.files.scope.kubeconfig.pinned = Some(Secret::new(found));
            }
            Ok(request)
        });
        Some((manifests, asked))
    }

    /// Stores all that may go ahead, and says how the files stand. An error says so where nothing was stored.
    async fn apply(
        &mut self,
        manifests: &Manifests,
        request: &ApplyRequest,
    ) -> Result<FilesVerdict, FilesVerdict> {
        let (mut input, warnings) = request.decode_served().map_err(|problems| {
            let problems: Vec<_> =
                problems.iter().map(|problem| (problem.object, problem.to_problem())).collect();
            FilesVerdict::Refused(manifests.report(&problems))
        })?;
        if input.default_kubeconfig.is_some() && input.default_cluster.is_none() {
            input.default_cluster.clone_from(&self.default_cluster);
        }
        // A Node can come to match two sources by its own labels, and must not stop all the others.
        let options =
            ApplyOptions { take_over: self.take_over, allow_conflicts: true, ..ApplyOptions::default() };
        let paths: Vec<_> = self.files.paths.iter().map(|path| path.display().to_string()).collect();
        let name = format!("files/{}", paths.join(",").trim_start_matches('/'));
        let actor = Actor { name, action: "serve -f".into(), request_id: None };
        let caller = Caller::LOCAL.with(Consent::Approvals);
        let (applied, _) =
            acting(actor, Box::pin(self.control.applier.apply(&caller, &input, &options))).await;
        let preview = applied.map_err(|error| match error {
            Error::Input(problems) => FilesVerdict::Refused(manifests.report(&problems)),
            Error::Refused(_) => FilesVerdict::Refused(error.to_string()),
            _ => FilesVerdict::Failing(error.to_string()),
        })?;
        if preview.clusters.iter().all(|cluster| cluster.summary.is_ok()) {
            self.control.gitops.set_awaits_files(false);
            self.take_over = false;
            self.good_texts.clone_from(manifests.texts());
        }
        if self.default_cluster.is_none() {
            let stored = self.control.clusters.list(&Caller::LOCAL).await.unwrap_or_default();
            let found =
                stored.iter().find(|state| Some(&state.kubeconfig) == input.default_kubeconfig.as_ref());
            self.default_cluster = found.map(|state| state.cluster.name.clone());
        }
        if preview.problems.iter().any(|(_, problem)| problem.is_error()) {
            return Ok(FilesVerdict::Refused(manifests.errors(&preview.problems).join("\n  ")));
        }
        let verdict = FilesVerdict::of(&preview.clusters);
        if matches!(verdict, FilesVerdict::InForce(_)) {
            self.log_in_force(manifests, warnings, &preview).await;
        }
        Ok(verdict)
    }

    async fn log_in_force(&self, manifests: &Manifests, mut warnings: Vec<ProblemBody>, preview: &Preview) {
        warnings.extend(preview.problems.iter().map(|(index, problem)| ProblemBody::new(*index, problem)));
        for warning in &warnings {
            tracing::warn!("{}", manifests.describe(warning));
        }
        for harm in preview.clusters.iter().flat_map(|cluster| &cluster.harms) {
            tracing::info!("approved by {}: {}", harm.approval, harm.message);
        }
        let summaries = preview.clusters.iter().flat_map(|cluster| &cluster.summary);
        let writes: usize = summaries.map(|summary| summary.written.len()).sum();
        tracing::info!(objects = manifests.len(), nodes_to_write = writes, "the files are in force");
        for (cluster, owner) in
            self.control.gitops.files(&Caller::LOCAL).await.iter().flat_map(|files| &files.dropped)
        {
            tracing::warn!("{owner} of cluster {cluster} is no longer in the files, and stays in force");
        }
    }

    /// Logs a verdict if it is new.
    fn announce(&self, verdict: &FilesVerdict) {
        match verdict {
            _ if verdict == self.schedule.verdict() => {}
            FilesVerdict::Held(reason) => {
                tracing::warn!("a change in the files is held, and what is stored for it stays: {reason}");
            }
            FilesVerdict::Refused(reason) | FilesVerdict::Failing(reason) => {
                tracing::error!("the files are not in force, and what is stored stays: {reason}");
            }
            FilesVerdict::Unread | FilesVerdict::InForce(_) => {}
        }
    }
}
