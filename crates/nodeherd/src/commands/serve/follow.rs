//! Keeping a server's files, and the objects in a cluster's API, in force as they change.
//!
//! ```text
//! read -> the same twice? -> unreadable, damaged or still open: refused
//!                         -> add the objects -> apply all but what is held or invalid: in force | held | refused | failing
//! ```

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use nodeherd_control::{ApplyOptions, Control, Error, acting};
use nodeherd_core::gitops::{FileSync, FilesVerdict, Next, StoreVersion, SyncStatus};
use nodeherd_core::history::Actor;
use nodeherd_core::input::Input;
use nodeherd_core::model::access::{Caller, Consent};
use nodeherd_core::model::name::{Name, Owner};
use nodeherd_core::preview::Preview;
use nodeherd_wire::v1::{ApplyRequest, ProblemBody};

use super::crds::{Crds, NOT_INSTALLED, Outcome};
use super::files::{Asked, FileReader, Files, Reading};
use crate::manifests::Manifests;

/// Files are polled, since a mounted ConfigMap changes by a swap of links that a watch on a file misses.
const POLL: Duration = Duration::from_secs(1);

/// What has come of the files and the objects so far.
pub struct Follower {
    control: Arc<Control>,
    reader: FileReader,
    crds: Option<Crds>,
    take_over: bool,
    /// The cluster that the kubeconfig of the flags first led to. It is read anew, and must go on leading there.
    default_cluster: Option<Name>,
    schedule: FileSync<Asked>,
    /// The files as they were last judged. News of an object does not wait for them to be read again.
    judged: Option<Arc<Reading>>,
    /// What came of them. The objects say for themselves how they stand.
    verdict: FilesVerdict,
    /// What was stored then.
    store_version: StoreVersion,
}

/// What an apply came to.
struct Applied {
    of_files: FilesVerdict,
    /// With the objects.
    of_all: FilesVerdict,
}

impl Follower {
    /// Puts the files in force, and returns what keeps them so. None if there is nothing to follow.
    pub async fn start(files: Files, control: Arc<Control>, take_over: bool) -> Result<Option<Self>> {
        let Some(reader) = files.reader()? else {
            control.gitops.forget_holds().await?;
            return Ok(None);
        };
        // With something stored there is a last good state to serve; with nothing, a rollout must fail.
        control.gitops.set_awaits_files(control.clusters.list(&Caller::LOCAL).await?.is_empty());
        control.gitops.report_files(SyncStatus::default());
        let mut follower = Self {
            control,
            reader,
            crds: None,
            take_over,
            default_cluster: None,
            schedule: FileSync::default(),
            judged: None,
            verdict: FilesVerdict::Unread,
            store_version: StoreVersion::default(),
        };
        Box::pin(follower.poll_files()).await;
        Ok(Some(follower))
    }

    pub async fn run(mut self) {
        loop {
            let next_poll = tokio::time::Instant::now() + POLL;
            while let Some(crds) = &mut self.crds
                && tokio::time::Instant::now() < next_poll
                && tokio::time::timeout_at(next_poll, crds.news()).await.is_ok()
            {
                Box::pin(self.take_news()).await;
            }
            tokio::time::sleep_until(next_poll).await;
            Box::pin(self.poll_files()).await;
        }
    }

    async fn take_news(&mut self) {
        let Some(reading) = self.judged.clone() else { return };
        if self.control.gitops.applies_files().await {
            self.judge(reading).await;
        } else {
            self.stand_by(reading).await;
        }
    }

    async fn poll_files(&mut self) {
        let applies = self.control.gitops.applies_files().await;
        let Some(reading) = self.reader.read().await.map(Arc::new) else { return };
        if !applies {
            return self.stand_by(reading).await;
        }
        let is_due = match self.schedule.read(reading.asked.clone(), Instant::now()) {
            Next::ReadAgain => return,
            Next::Apply => true,
            Next::Wait => self.control.gitops.is_outdated(self.schedule.verdict(), &self.store_version).await,
        };
        if is_due {
            self.judge(reading).await;
        } else if self.reader.good_texts != *reading.manifests.texts() {
            // Objects can move between files, and comments change, with nothing to apply.
            self.report(&reading);
            self.judged = Some(reading);
        }
    }

    /// A standby reads along, so that it takes over with its kubeconfig pinned, can tell a cut file, and can answer
    /// the webhook.
    async fn stand_by(&mut self, reading: Arc<Reading>) {
        let in_force = self.control.gitops.files_in_force_elsewhere();
        if reading.asked.is_ok() && in_force.as_ref() == Some(&reading.manifests.digest()) {
            self.reader.good_texts.clone_from(reading.manifests.texts());
        }
        self.take_over &= in_force.is_none();
        if self.control.clusters.list(&Caller::LOCAL).await.is_ok_and(|stored| !stored.is_empty()) {
            self.control.gitops.set_awaits_files(false);
        }
        let is_the_same = self.judged.as_ref().is_some_and(|judged| judged.asked == reading.asked);
        let is_up_to_date = is_the_same && self.crds.as_ref().is_some_and(Crds::is_up_to_date);
        if let (Ok(request), true) = (&reading.asked, self.reader.follows_crds() && !is_up_to_date) {
            self.input(&reading.manifests, request).await.ok();
        }
        self.crds.iter().for_each(|crds| crds.report(None));
        self.schedule.stand_by(reading.asked.clone(), Instant::now());
        self.verdict = FilesVerdict::Unread;
        self.judged = Some(reading);
    }

    async fn judge(&mut self, reading: Arc<Reading>) {
        let started = Instant::now();
        let outcome = match &reading.asked {
            Ok(request) => self.apply(&reading.manifests, request).await,
            Err(reason) => Err(FilesVerdict::Refused(reason.clone())),
        };
        match (&self.crds, &outcome) {
            (Some(crds), Err(FilesVerdict::Failing(why))) => crds.report(Some(Outcome::Failing(why.clone()))),
            (Some(crds), Err(_)) => crds.report(Some(Outcome::Refused)),
            (None, _) | (_, Ok(_)) => {}
        }
        let is_refused_whole = matches!(outcome, Err(FilesVerdict::Refused(_)));
        let is_shown = self.control.gitops.show_refusal(is_refused_whole).await.is_ok();
        let applied =
            outcome.unwrap_or_else(|verdict| Applied { of_files: verdict.clone(), of_all: verdict });
        self.announce(&applied.of_all);
        self.verdict = applied.of_files;
        self.schedule.conclude(
            &reading.asked,
            applied.of_all,
            reading.asked.is_ok(),
            started.elapsed(),
            Instant::now(),
        );
        match self.control.gitops.store_version().await {
            Ok(version) if is_shown => self.store_version = version,
            _ => self.schedule.retry(Instant::now()),
        }
        self.report(&reading);
        self.judged = Some(reading);
    }

    fn report(&mut self, Reading { manifests, asked }: &Reading) {
        if matches!(self.verdict, FilesVerdict::InForce(_)) {
            self.reader.good_texts.clone_from(manifests.texts());
        }
        // Faulty files can hold the same objects as their mended form, so they go by their text.
        let (digest, file_digests) = match asked {
            Ok(_) => (manifests.digest(), manifests.file_digests()),
            Err(_) => (manifests.text_digest(), Vec::new()),
        };
        self.control.gitops.report_files(SyncStatus { digest, file_digests, verdict: self.verdict.clone() });
    }

    /// All that is declared, with the warnings of the files.
    async fn input(
        &mut self,
        manifests: &Manifests,
        request: &ApplyRequest,
    ) -> Result<(Input, Vec<ProblemBody>), FilesVerdict> {
        let (mut input, warnings) = request.decode_served().map_err(|problems| {
            let problems: Vec<_> =
                problems.iter().map(|problem| (problem.object, problem.to_problem())).collect();
            FilesVerdict::Refused(manifests.report(&problems))
        })?;
        if input.default_kubeconfig.is_some() && input.default_cluster.is_none() {
            input.default_cluster.clone_from(&self.default_cluster);
        }
        if self.reader.follows_crds() {
            let stored = self
                .control
                .clusters
                .list(&Caller::LOCAL)
                .await
                .map_err(|error| FilesVerdict::Failing(error.to_string()))?;
            let kubeconfig = input.kubeconfig_of_default(&stored).ok_or_else(|| {
                FilesVerdict::Refused(
                    "--crds needs the kubeconfig of one cluster; pass --kubeconfig or --in-cluster, or --cluster with a registered one".into(),
                )
            })?;
            let crds = match self.crds.take().filter(|crds| crds.kubeconfig == kubeconfig) {
                Some(crds) => crds,
                None => Crds::start(self.control.clone(), kubeconfig).await,
            };
            input =
                self.crds.insert(crds).read(input, manifests.len()).await.map_err(FilesVerdict::Failing)?;
        }
        Ok((input, warnings))
    }

    /// Stores all that may go ahead. An error says how the files stand where nothing was stored.
    async fn apply(
        &mut self,
        manifests: &Manifests,
        request: &ApplyRequest,
    ) -> Result<Applied, FilesVerdict> {
        let (input, warnings) = self.input(manifests, request).await?;
        // A Node can come to match two sources by its own labels, and must not stop all the others.
        let options =
            ApplyOptions { take_over: self.take_over, allow_conflicts: true, ..ApplyOptions::default() };
        let are_files_unchanged = self.reader.good_texts == *manifests.texts();
        let actor = if input.custom.is_some() && are_files_unchanged {
            Actor { name: "crds".into(), action: "serve --crds".into(), request_id: None }
        } else {
            Actor { name: self.reader.source(), action: "serve -f".into(), request_id: None }
        };
        let caller = Caller::LOCAL.with(Consent::Approvals);
        let (applied, _) =
            acting(actor, Box::pin(self.control.applier.apply(&caller, &input, &options))).await;
        let mut preview = applied.map_err(|error| match error {
            Error::Input(problems) => FilesVerdict::Refused(manifests.report(&problems)),
            Error::Refused(_) => FilesVerdict::Refused(error.to_string()),
            _ => FilesVerdict::Failing(error.to_string()),
        })?;
        if preview.clusters.iter().all(|cluster| cluster.summary.is_ok()) {
            self.control.gitops.set_awaits_files(false);
            self.take_over = false;
            self.reader.good_texts.clone_from(manifests.texts());
        }
        let stored = self.control.clusters.list(&Caller::LOCAL).await.unwrap_or_default();
        if self.default_cluster.is_none() {
            let found =
                stored.iter().find(|state| Some(&state.kubeconfig) == input.default_kubeconfig.as_ref());
            self.default_cluster = found.map(|state| state.cluster.name.clone());
        }
        if let Some(crds) = &self.crds {
            crds.report(Some(crds.outcome(&preview, &stored)));
        }
        if input.custom.as_ref().is_some_and(|custom| custom.definitions.is_none()) {
            let failing = FilesVerdict::Failing(NOT_INSTALLED.into());
            return Ok(Applied { of_files: failing.clone(), of_all: failing });
        }

        preview.problems.retain(|(index, _)| index.is_none_or(|index| index < manifests.len()));
        if preview.problems.iter().any(|(_, problem)| problem.is_error()) {
            let refused = FilesVerdict::Refused(manifests.errors(&preview.problems).join("\n  "));
            return Ok(Applied { of_files: refused.clone(), of_all: refused });
        }
        let of_all = FilesVerdict::of(&preview.clusters);
        for state in &stored {
            let is_custom = |owner: &Owner| state.cluster.managed.custom.contains_key(owner);
            for cluster in preview.clusters.iter_mut().filter(|cluster| cluster.name == state.cluster.name) {
                cluster.holds.retain(|hold| !hold.object.as_ref().is_some_and(is_custom));
            }
        }
        let of_files = FilesVerdict::of(&preview.clusters);
        if matches!(of_files, FilesVerdict::InForce(_)) {
            self.log_in_force(manifests, warnings, &preview).await;
        }
        Ok(Applied { of_files, of_all })
    }

    async fn log_in_force(&self, manifests: &Manifests, mut warnings: Vec<ProblemBody>, preview: &Preview) {
        for harm in preview.clusters.iter().flat_map(|cluster| &cluster.harms) {
            tracing::info!("approved by {}: {}", harm.approval, harm.message);
        }
        // Each change to an object comes this way too, and its status tells of that.
        let is_old_news =
            self.judged.as_ref().is_some_and(|judged| judged.manifests.texts() == manifests.texts());
        if self.crds.is_some() && is_old_news && matches!(self.verdict, FilesVerdict::InForce(_)) {
            return;
        }
        warnings.extend(preview.problems.iter().map(|(index, problem)| ProblemBody::new(*index, problem)));
        for warning in &warnings {
            tracing::warn!("{}", manifests.describe(warning));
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
                tracing::warn!("a change is held, and what is stored for it stays: {reason}");
            }
            FilesVerdict::Refused(reason) | FilesVerdict::Failing(reason) => {
                tracing::error!("the files are not in force, and what is stored stays: {reason}");
            }
            FilesVerdict::Unread | FilesVerdict::InForce(_) => {}
        }
    }
}
